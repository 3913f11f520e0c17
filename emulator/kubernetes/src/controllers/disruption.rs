//! Works out how many evictions each PodDisruptionBudget allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec, PodDisruptionBudgetStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Controller, count, gather, scaled};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Optional, labels};
use crate::pod::PodExt;

/// How long an eviction that was granted counts against the budget while its pod is not seen to go.
const EVICTION_SECONDS: i64 = 120;

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "disruption-controller");
    let budgets = controller.follow::<PodDisruptionBudget>();
    let queue = controller.queue.clone();
    controller.pods.on_change(move |old, new| {
        for budget in new.or(old).map(|pod| budgets.in_namespace(pod.namespace_str())).unwrap_or_default() {
            let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
            if old
                .into_iter()
                .chain(new)
                .any(|pod| selector.is_some_and(|selector| labels::matches(selector, pod.label_map())))
            {
                let size = budget.status.as_ref().and_then(|status| Option::<i32>::from(status.expected_pods));
                queue.add_after(budget.key(), gather(size.unwrap_or_default().unsigned_abs() as usize));
            }
        }
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

#[allow(clippy::useless_conversion, reason = "which fields are optional depends on the version of k8s-openapi")]
async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(budget) = controller.cache::<PodDisruptionBudget>().await.get(&key) else { return Ok(()) };
    let spec = budget.spec.clone().unwrap_or_default();
    let old = budget.status.clone().unwrap_or_default();
    let now = controller.now();
    let pods =
        spec.selector.as_ref().map(|selector| controller.pods.select(key.namespace(), selector)).unwrap_or_default();
    let mut evicted = old.disrupted_pods.clone().unwrap_or_default();
    evicted.retain(|name, at| {
        let lingers = controller.pods.get(&Key::new(key.namespace(), name)).is_some_and(|pod| !pod.is_deleting());
        let left = meta::remaining(now, at.0, EVICTION_SECONDS).filter(|_| lingers);
        left.map(|left| controller.queue.add_after(key.clone(), left)).is_some()
    });
    let healthy =
        count(pods.iter().filter(|pod| pod.is_ready() && !pod.is_deleting() && !evicted.contains_key(pod.name_str())));
    let counts = expectation(controller, &spec, &pods).await;
    let (expected, desired) = counts.clone().unwrap_or_default();
    let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };

    let (status, reason, message) = match counts {
        Err(why) => ("False", "SyncFailed", why),
        Ok(_) if allowed > 0 => ("True", "SufficientPods", String::new()),
        Ok(_) => ("False", "InsufficientPods", String::new()),
    };
    let unchanged =
        old.conditions.iter().flatten().find(|old| old.type_ == "DisruptionAllowed" && old.status == status);
    let condition = Condition {
        type_: "DisruptionAllowed".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: budget.metadata.generation,
        last_transition_time: unchanged.map_or(meta::time(now), |old| old.last_transition_time.clone()),
    };
    let status = PodDisruptionBudgetStatus {
        observed_generation: budget.metadata.generation,
        expected_pods: expected.into(),
        desired_healthy: desired.into(),
        current_healthy: healthy.into(),
        disruptions_allowed: allowed.into(),
        disrupted_pods: Some(evicted).filter(|evicted| !evicted.is_empty()),
        conditions: Some(vec![condition]),
    };
    if status != old {
        controller
            .api
            .update_status(&PodDisruptionBudget { status: Some(status), ..PodDisruptionBudget::clone(&budget) })
            .await?;
    }
    Ok(())
}

/// How many pods there should be, and how many of them must stay healthy.
async fn expectation(
    controller: &Controller,
    spec: &PodDisruptionBudgetSpec,
    pods: &[Arc<Pod>],
) -> Result<(i32, i32), String> {
    match (&spec.min_available, &spec.max_unavailable) {
        (Some(IntOrString::Int(least)), _) => Ok((count(pods), *least)),
        (Some(share), _) => total_scale(controller, pods).await.map(|total| (total, scaled(share, total, true))),
        (_, Some(most)) => {
            total_scale(controller, pods).await.map(|total| (total, (total - scaled(most, total, true)).max(0)))
        }
        (None, None) => Ok((0, 0)),
    }
}

/// The replicas of the workloads that `pods` belong to.
async fn total_scale(controller: &Controller, pods: &[Arc<Pod>]) -> Result<i32, String> {
    let sets = controller.cache::<ReplicaSet>().await;
    let stateful = controller.cache::<StatefulSet>().await;
    let deployments = controller.cache::<Deployment>().await;
    let replicated = controller.cache::<ReplicationController>().await;
    let mut scales = BTreeMap::new();
    for (pod, owner) in pods.iter().filter_map(|pod| Some((pod, meta::controller(&pod.metadata)?))) {
        let key = |owner: &OwnerReference| Key::new(pod.namespace_str(), &owner.name);
        let scale = match owner.kind.as_str() {
            "StatefulSet" => {
                stateful.get(&key(owner)).and_then(|set| Some((owner.uid.clone(), set.spec.given()?.replicas?)))
            }
            "ReplicationController" => {
                replicated.get(&key(owner)).and_then(|it| Some((owner.uid.clone(), it.spec.as_ref()?.replicas?)))
            }
            "ReplicaSet" => sets.get(&key(owner)).and_then(|set| match meta::controller(&set.metadata) {
                Some(above) if above.kind == "Deployment" => {
                    Some((above.uid.clone(), deployments.get(&key(above))?.spec.given()?.replicas?))
                }
                _ => Some((owner.uid.clone(), set.spec.given()?.replicas?)),
            }),
            _ => None,
        };
        let in_dump = || Some((owner.uid.clone(), *controller.context.restored().scales.get(&owner.uid)?));
        let scale = scale.or_else(in_dump);
        scales.extend([scale.ok_or_else(|| format!("found no controllers for pod \"{}\"", pod.name_str()))?]);
    }
    Ok(scales.into_values().fold(0, i32::saturating_add))
}
