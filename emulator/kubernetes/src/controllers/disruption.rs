//! Works out how many evictions each PodDisruptionBudget allows.
//!
//! A budget expects as many pods as their workloads have replicas, or simply those that it selects
//! if `minAvailable` is a number. It allows as many evictions as there are healthy pods beyond
//! those that must stay. The API server lowers that count with each eviction that it grants, and
//! lists the pod in `disruptedPods`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/disruption/disruption.go`.
//!
//! Differences: only Deployments, ReplicaSets, ReplicationControllers and StatefulSets are asked
//! for their replicas, where the real controller also reads the `scale` subresource of any other
//! owner. Here the replicas of such an owner are known only if the cluster was restored from a
//! dump. A stale `DisruptionTarget` condition on a pod is not reset.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, ReplicationController};
use k8s_openapi::api::policy::v1::{
    PodDisruptionBudget, PodDisruptionBudgetSpec, PodDisruptionBudgetStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Controller, Round, count, gather, scaled};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Optional, conditions, labels};
use crate::pod::PodExt;

/// How long an eviction that was granted counts against the budget while its pod is not seen to go.
const EVICTION_SECONDS: i64 = 120;

const CONDITION: &str = "DisruptionAllowed";

/// How many pods a budget should have, and how many of them must stay healthy.
#[derive(Clone, Copy, Default)]
struct Expectation {
    pods: i32,
    healthy: i32,
}

/// The replicas of a pod's controller cannot be found out.
#[derive(Debug, thiserror::Error)]
#[error("found no controllers for pod \"{pod}\"")]
struct UnknownController {
    pod: String,
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "disruption-controller");
    let budgets = controller.follow::<PodDisruptionBudget>();
    let queue = controller.queue.clone();
    controller.pods.on_change(move |old, new| {
        let Some(pod) = new.or(old) else { return };
        for budget in budgets.in_namespace(pod.namespace_str()) {
            let Some(selector) = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref())
            else {
                continue;
            };
            if old
                .into_iter()
                .chain(new)
                .any(|pod| labels::matches(selector, pod.label_map()))
            {
                let size = budget
                    .status
                    .as_ref()
                    .and_then(|status| Option::<i32>::from(status.expected_pods));
                queue.add_after(
                    budget.key(),
                    gather(size.unwrap_or_default().unsigned_abs() as usize),
                );
            }
        }
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

#[allow(
    clippy::useless_conversion,
    reason = "which fields are optional depends on the version of k8s-openapi"
)]
async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(budget) = controller.cache::<PodDisruptionBudget>().await.get(&key) else {
        return Ok(());
    };
    let spec = budget.spec.clone().unwrap_or_default();
    let old = budget.status.clone().unwrap_or_default();
    let now = controller.now();
    let pods = spec
        .selector
        .as_ref()
        .map(|selector| controller.pods.select(key.namespace(), selector))
        .unwrap_or_default();
    let evicted = pending_evictions(controller, &key, &old, now);
    let is_healthy = |pod: &&Arc<Pod>| {
        pod.is_ready() && !pod.is_deleting() && !evicted.contains_key(pod.name_str())
    };
    let healthy = count(pods.iter().filter(is_healthy));
    let outcome = expectation(controller, &spec, &pods).await;
    // A budget that cannot be counted expects no pods, and so allows no eviction.
    let expected = outcome.as_ref().copied().unwrap_or_default();
    let allowed = if expected.pods > 0 {
        (healthy - expected.healthy).max(0)
    } else {
        0
    };

    let (status, reason, message) = match outcome {
        Err(error) => ("False", "SyncFailed", error.to_string()),
        Ok(_) if allowed > 0 => ("True", "SufficientPods", String::new()),
        Ok(_) => ("False", "InsufficientPods", String::new()),
    };
    let unchanged = conditions::with_status(&old.conditions, CONDITION, status);
    let condition = Condition {
        type_: CONDITION.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: budget.metadata.generation,
        last_transition_time: unchanged
            .map_or(meta::time(now), |old| old.last_transition_time.clone()),
    };
    let status = PodDisruptionBudgetStatus {
        observed_generation: budget.metadata.generation,
        expected_pods: expected.pods.into(),
        desired_healthy: expected.healthy.into(),
        current_healthy: healthy.into(),
        disruptions_allowed: allowed.into(),
        disrupted_pods: Some(evicted).filter(|evicted| !evicted.is_empty()),
        conditions: Some(vec![condition]),
    };
    if status != old {
        tracing::debug!(
            budget = %key,
            healthy,
            must_stay = expected.healthy,
            allowed,
            reason,
            "updating how many evictions the budget allows"
        );
        controller
            .api
            .update_status(&PodDisruptionBudget {
                status: Some(status),
                ..PodDisruptionBudget::clone(&budget)
            })
            .await?;
    }
    Ok(())
}

/// The evictions that were granted, and whose pods are not terminating yet. The budget is queued
/// for when each expires.
fn pending_evictions(
    controller: &Controller,
    key: &Key,
    status: &PodDisruptionBudgetStatus,
    now: Timestamp,
) -> BTreeMap<String, Time> {
    let mut pending = BTreeMap::new();
    for (name, at) in status.disrupted_pods.iter().flatten() {
        let lingers = controller
            .pods
            .get(&Key::new(key.namespace(), name))
            .is_some_and(|pod| !pod.is_deleting());
        if lingers && let Some(left) = meta::remaining(now, at.0, EVICTION_SECONDS) {
            controller.queue.add_after(key.clone(), left);
            pending.insert(name.clone(), at.clone());
        }
    }
    pending
}

async fn expectation(
    controller: &Controller,
    spec: &PodDisruptionBudgetSpec,
    pods: &[Arc<Pod>],
) -> Result<Expectation, UnknownController> {
    match (&spec.min_available, &spec.max_unavailable) {
        (Some(IntOrString::Int(least)), _) => Ok(Expectation {
            pods: count(pods),
            healthy: *least,
        }),
        (Some(share), _) => {
            let total = total_scale(controller, pods).await?;
            Ok(Expectation {
                pods: total,
                healthy: scaled(share, total, Round::Up),
            })
        }
        (_, Some(most)) => {
            let total = total_scale(controller, pods).await?;
            Ok(Expectation {
                pods: total,
                healthy: (total - scaled(most, total, Round::Up)).max(0),
            })
        }
        (None, None) => Ok(Expectation::default()),
    }
}

/// The replicas of the workloads that `pods` belong to. A pod without a controller adds nothing.
async fn total_scale(controller: &Controller, pods: &[Arc<Pod>]) -> Result<i32, UnknownController> {
    let sets = controller.cache::<ReplicaSet>().await;
    let stateful = controller.cache::<StatefulSet>().await;
    let deployments = controller.cache::<Deployment>().await;
    let replicated = controller.cache::<ReplicationController>().await;
    // By the UID of the workload, so that each counts once.
    let mut scales = BTreeMap::new();
    for (pod, owner) in pods
        .iter()
        .filter_map(|pod| Some((pod, meta::controller(&pod.metadata)?)))
    {
        let key = |owner: &OwnerReference| Key::new(pod.namespace_str(), &owner.name);
        let scale = match owner.kind.as_str() {
            "StatefulSet" => stateful
                .get(&key(owner))
                .and_then(|set| Some((owner.uid.clone(), set.spec.given()?.replicas?))),
            "ReplicationController" => replicated
                .get(&key(owner))
                .and_then(|it| Some((owner.uid.clone(), it.spec.as_ref()?.replicas?))),
            "ReplicaSet" => {
                sets.get(&key(owner))
                    .and_then(|set| match meta::controller(&set.metadata) {
                        Some(above) if above.kind == "Deployment" => Some((
                            above.uid.clone(),
                            deployments.get(&key(above))?.spec.given()?.replicas?,
                        )),
                        _ => Some((owner.uid.clone(), set.spec.given()?.replicas?)),
                    })
            }
            _ => None,
        };
        let in_dump = || {
            Some((
                owner.uid.clone(),
                *controller.context.restored().scales.get(&owner.uid)?,
            ))
        };
        let (uid, replicas) = scale.or_else(in_dump).ok_or_else(|| UnknownController {
            pod: pod.name_str().to_owned(),
        })?;
        scales.insert(uid, replicas);
    }
    Ok(scales.into_values().fold(0, i32::saturating_add))
}
