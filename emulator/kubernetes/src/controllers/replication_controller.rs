//! Keeps the number of pods that a ReplicationController asks for.
//!
//! It is a [ReplicaSet](super::replica_set) with a simpler selector, and the same code runs both.
//! Only the types of the status differ.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/replication/replication_controller.go`.

use futures::FutureExt;
use k8s_openapi::api::core::v1::{
    Pod, ReplicationController, ReplicationControllerCondition, ReplicationControllerStatus,
};

use super::ownership::Workload;
use super::replica_set::{Desired, FAILURE};
use super::{Controller, nonzero};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta;
use crate::machinery::{ApiResult, Key};

impl Workload for ReplicationController {
    fn selects(&self, labels: &Labels) -> bool {
        let selector = self.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        selector.is_some() && labels::contains(labels, selector)
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "replication-controller");
    controller.follow_with_children::<ReplicationController, Pod>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(workload) = controller.cache::<ReplicationController>().await.get(&key) else {
        return Ok(());
    };
    let Some(spec) = &workload.spec else {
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
    let actual = desired.manage_replicas(controller, &*workload).await?;

    let conditions = actual.refusal().map(|(reason, message)| {
        workload
            .status
            .as_ref()
            .and_then(|status| status.conditions.clone())
            .unwrap_or_else(|| {
                vec![ReplicationControllerCondition {
                    type_: FAILURE.to_owned(),
                    status: "True".to_owned(),
                    reason: Some(reason.to_owned()),
                    message: Some(message),
                    last_transition_time: Some(meta::time(controller.now())),
                }]
            })
    });
    let status = ReplicationControllerStatus {
        replicas: actual.replicas,
        fully_labeled_replicas: nonzero(actual.fully_labeled),
        ready_replicas: nonzero(actual.ready),
        available_replicas: nonzero(actual.available),
        observed_generation: workload.metadata.generation,
        conditions,
    };
    if workload.status.as_ref() != Some(&status) {
        let updated = ReplicationController {
            status: Some(status),
            ..ReplicationController::clone(&workload)
        };
        controller.api.update_status(&updated).await?;
    }
    actual.outcome
}
