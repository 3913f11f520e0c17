//! Keeps the number of pods that a ReplicaSet asks for.
//!
//! A sync claims the pods that the selector matches, creates or deletes the difference, and counts
//! what there then is. If the API server refuses a pod, the status gets the condition
//! `ReplicaFailure`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/replicaset/replica_set.go`, `replica_set_utils.go`.
//!
//! Differences: the real controller creates or deletes at most 500 pods in one sync. This one may
//! create as many as there already are, if that is more, and deletes any number.

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{ReplicaSet, ReplicaSetCondition, ReplicaSetStatus};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};

use super::ownership::Workload;
use super::pods::{Parent, sort_for_deletion};
use super::{Controller, count, nonzero};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key, Optional};
use crate::pod::PodExt;

/// The type of the condition which says that pods cannot be created or deleted.
pub(super) const FAILURE: &str = "ReplicaFailure";
/// One sync creates no more pods than this, or than there already are if that is more. So a changed
/// spec is soon noticed.
const BURST: usize = 500;

impl Workload for ReplicaSet {
    fn selects(&self, labels: &Labels) -> bool {
        self.spec
            .given()
            .is_some_and(|spec| labels::matches(&spec.selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "replicaset-controller");
    controller.follow_with_children::<ReplicaSet, Pod>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(set) = controller.cache::<ReplicaSet>().await.get(&key) else {
        return Ok(());
    };
    let Some(spec) = set.spec.given() else {
        return Ok(());
    };
    let Some(template) = &spec.template else {
        return Ok(());
    };
    let desired = Desired {
        replicas: spec.replicas,
        min_ready_seconds: spec.min_ready_seconds,
        template,
    };
    let actual = desired.manage_replicas(controller, &*set).await?;

    // The condition stays as it is for as long as the failures go on.
    let conditions = actual.refusal().map(|(reason, message)| {
        set.status
            .as_ref()
            .and_then(|status| status.conditions.clone())
            .unwrap_or_else(|| {
                vec![ReplicaSetCondition {
                    type_: Optional::of(FAILURE.to_owned()),
                    status: Optional::of("True".to_owned()),
                    reason: Some(reason.to_owned()),
                    message: Some(message),
                    last_transition_time: Some(meta::time(controller.now())),
                }]
            })
    });
    let status = ReplicaSetStatus {
        replicas: actual.replicas,
        fully_labeled_replicas: nonzero(actual.fully_labeled),
        ready_replicas: nonzero(actual.ready),
        available_replicas: nonzero(actual.available),
        observed_generation: set.metadata.generation,
        conditions,
        ..ReplicaSetStatus::default()
    };
    if set.status.as_ref() != Some(&status) {
        controller
            .api
            .update_status(&ReplicaSet {
                status: Some(status),
                ..ReplicaSet::clone(&set)
            })
            .await?;
    }
    actual.outcome
}

/// What a ReplicaSet or a ReplicationController asks for.
pub(super) struct Desired<'a> {
    pub replicas: Option<i32>,
    pub min_ready_seconds: Option<i32>,
    pub template: &'a PodTemplateSpec,
}

/// The counts of such a workload's pods, after an attempt to make them as many as it asks for.
pub(super) struct Actual {
    pub replicas: i32,
    pub fully_labeled: i32,
    pub ready: i32,
    pub available: i32,
    pub outcome: ApiResult,
    /// The reason for the condition, should the attempt have failed.
    failure_reason: &'static str,
}

impl Actual {
    /// The reason and the message, if the server has refused the attempt.
    pub fn refusal(&self) -> Option<(&'static str, String)> {
        let error = self
            .outcome
            .as_ref()
            .err()
            .filter(|error| error.code().is_some())?;
        Some((self.failure_reason, error.message()))
    }
}

impl Desired<'_> {
    pub async fn manage_replicas<W: Workload>(
        &self,
        controller: &Controller,
        workload: &W,
    ) -> ApiResult<Actual> {
        let mut pods = controller.claim::<_, Pod>(workload).await?;
        pods.retain(|pod| pod.is_active());

        let parent = Parent::of(workload);
        let wanted = usize::try_from(self.replicas.unwrap_or(1)).unwrap_or(0);
        let mut outcome = Ok(());
        let mut failure_reason = "";
        if pods.len() != wanted && !workload.is_deleting() {
            tracing::debug!(
                kind = %W::kind(&()),
                workload = %workload.key(),
                active = pods.len(),
                wanted,
                "scaling the pods to the wanted replicas"
            );
            if pods.len() < wanted {
                let missing = (wanted - pods.len()).min(BURST.max(pods.len()));
                // The pods may change during the requests, and their old states should not be kept
                // in memory.
                drop(pods);
                outcome = controller
                    .create_pods(
                        &parent,
                        std::iter::repeat_n(parent.pod(self.template), missing),
                    )
                    .await;
                failure_reason = "FailedCreate";
            } else {
                sort_for_deletion(&mut pods);
                outcome = controller
                    .delete_pods(&parent, &pods[..pods.len() - wanted])
                    .await;
                failure_reason = "FailedDelete";
            }
            pods = controller.pods.by_controller().get(workload.uid_str());
            pods.retain(|pod| pod.is_active());
        }

        let now = controller.now();
        let min_ready = self.min_ready_seconds.unwrap_or_default();
        let template_labels = self
            .template
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.labels.as_ref());
        controller.await_availability(&workload.key(), &pods, min_ready);
        Ok(Actual {
            replicas: count(&pods),
            fully_labeled: count(
                pods.iter()
                    .filter(|pod| labels::contains(pod.label_map(), template_labels)),
            ),
            ready: count(pods.iter().filter(|pod| pod.is_ready())),
            available: count(pods.iter().filter(|pod| pod.is_available(min_ready, now))),
            outcome,
            failure_reason,
        })
    }
}
