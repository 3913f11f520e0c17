//! Whether a workload has rolled out, as its status tells.
//!
//! Installers and operators wait with these tests. For a Deployment and a DaemonSet, a status
//! counts only once its controller has seen the present generation.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};

use super::Optional;

/// Whether all its pods are of the present template, and available.
pub fn deployment_is_up(deployment: &Deployment) -> bool {
    let wanted = deployment
        .spec
        .given()
        .and_then(|spec| spec.replicas)
        .unwrap_or(1);
    deployment.status.as_ref().is_some_and(|status| {
        let counts = [
            status.replicas,
            status.updated_replicas,
            status.available_replicas,
        ];
        status.observed_generation >= deployment.metadata.generation
            && counts.map(Option::unwrap_or_default) == [wanted; 3]
    })
}

/// Whether all its pods are of the present template. They need not be available, as a node may be
/// down.
pub fn daemon_set_is_updated(daemon_set: &DaemonSet) -> bool {
    daemon_set.status.as_ref().is_some_and(|status| {
        status.observed_generation >= daemon_set.metadata.generation
            && status.updated_number_scheduled.unwrap_or_default()
                >= status.desired_number_scheduled
    })
}

/// Whether all its pods are ready.
pub fn stateful_set_is_up(stateful_set: &StatefulSet) -> bool {
    let wanted = stateful_set
        .spec
        .given()
        .and_then(|spec| spec.replicas)
        .unwrap_or(1);
    stateful_set
        .status
        .as_ref()
        .is_some_and(|status| status.ready_replicas.unwrap_or_default() >= wanted)
}
