//! Keeps the number of pods that a ReplicaSet asks for.

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetCondition, ReplicaSetStatus};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::ownership::Workload;
use super::pods::{Parent, sort_for_deletion};
use super::{Controller, count, nonzero};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key, Optional, labels};
use crate::pod::PodExt;

/// A sync creates no more than this, or than there already are, so that a changed spec is soon noticed.
const BURST: usize = 500;

impl Workload for ReplicaSet {
    fn selector(&self) -> Option<&LabelSelector> {
        Some(&self.spec.given()?.selector)
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "replicaset-controller");
    controller.follow_family::<ReplicaSet, Pod>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(set) = controller.cache::<ReplicaSet>().await.get(&key) else { return Ok(()) };
    let Some((spec, template)) = set.spec.given().and_then(|spec| Some((spec, spec.template.as_ref()?))) else {
        return Ok(());
    };
    let mut pods = controller.claim::<_, Pod>(&*set).await?;
    pods.retain(|pod| pod.is_active());

    let (parent, wanted) = (Parent::of(&*set), usize::try_from(spec.replicas.unwrap_or(1)).unwrap_or_default());
    let (outcome, reason) = if set.is_deleting() || pods.len() == wanted {
        (Ok(()), "")
    } else if pods.len() < wanted {
        let missing = (wanted - pods.len()).min(BURST.max(pods.len()));
        drop(std::mem::take(&mut pods));
        (controller.create_pods(&parent, std::iter::repeat_n(parent.pod(template), missing)).await, "FailedCreate")
    } else {
        sort_for_deletion(&mut pods);
        (controller.delete_pods(&parent, &pods[..pods.len() - wanted]).await, "FailedDelete")
    };
    if !reason.is_empty() {
        pods = controller.pods.by_controller().get(set.uid_str());
        pods.retain(|pod| pod.is_active());
    }

    let (now, min_ready) = (controller.now(), spec.min_ready_seconds.unwrap_or_default());
    let template_labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let failure = outcome.as_ref().err().filter(|error| error.code().is_some()).map(|error| {
        set.status.as_ref().and_then(|status| status.conditions.clone()).unwrap_or_else(|| {
            vec![ReplicaSetCondition {
                type_: Optional::of("ReplicaFailure".to_owned()),
                status: Optional::of("True".to_owned()),
                reason: Some(reason.to_owned()),
                message: Some(error.message()),
                last_transition_time: Some(meta::time(now)),
            }]
        })
    });
    let status = ReplicaSetStatus {
        replicas: count(&pods),
        fully_labeled_replicas: nonzero(count(
            pods.iter().filter(|pod| labels::contains(pod.label_map(), template_labels)),
        )),
        ready_replicas: nonzero(count(pods.iter().filter(|pod| pod.is_ready()))),
        available_replicas: nonzero(count(pods.iter().filter(|pod| pod.is_available(min_ready, now)))),
        observed_generation: set.metadata.generation,
        conditions: failure,
        ..ReplicaSetStatus::default()
    };
    controller.await_availability(&key, &pods, min_ready);
    drop(pods);
    if set.status.as_ref() != Some(&status) {
        controller.api.update_status(&ReplicaSet { status: Some(status), ..ReplicaSet::clone(&set) }).await?;
    }
    outcome
}
