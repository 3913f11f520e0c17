//! Decides how each pod of a dump goes on.
//!
//! A dump shows that a pod crashes or is not ready, but not why, and its image runs no code here.
//! Letting it recover would hide the commonest cause of a stuck drain, a budget with no healthy pod
//! to spare. So it stays as it is, unless it is so young that it may only be starting.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::{Found, Remarks, is_recent};
use crate::machinery::meta::Meta;
use crate::pod::{MIRROR_ANNOTATION, PodExt};

/// The reasons that a container waits with during a normal start.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// How the dump found each pod that is on a node, by UID. A pod that is not in the result has
/// ended, or is started anew.
pub(super) fn classify(
    pods: &[Pod],
    taken_at: Timestamp,
    remarks: &mut Remarks,
) -> BTreeMap<String, Found> {
    let on_nodes = pods
        .iter()
        .filter(|pod| pod.node_name().is_some() && !pod.has_ended());
    let found: Vec<_> = on_nodes
        .filter_map(|pod| Some((pod, state_of(pod, taken_at)?)))
        .collect();
    if !found.is_empty() {
        remarks.assumptions.push(
            "pods run no code, so an operator acts only if it has a fake or is a component".into(),
        );
    }
    let stuck = found
        .iter()
        .filter(|(_, state)| *state == Found::Stuck)
        .map(|(pod, _)| pod.key());
    remarks.assume(
        "pods that are not ready stay so, until they are replaced or their node reboots",
        stuck,
    );
    found
        .into_iter()
        .map(|(pod, state)| (pod.uid_str().to_owned(), state))
        .collect()
}

fn state_of(pod: &Pod, taken_at: Timestamp) -> Option<Found> {
    let status = pod.status.as_ref()?;
    let apps = status.container_statuses.as_deref().unwrap_or_default();
    let runs = |container: &ContainerStatus| {
        container
            .state
            .as_ref()
            .is_some_and(|state| state.running.is_some())
    };
    let is_running = pod.phase() == "Running" && apps.iter().all(runs);
    let ready = pod.condition("Ready");
    if pod.is_ready() || (is_running && ready.is_none()) {
        return Some(Found::Ready);
    }
    // The node controller marks the pods of a silent node, whose containers may well be fine.
    if is_running && !apps.is_empty() && apps.iter().all(|container| container.ready) {
        return Some(Found::Starting);
    }
    let all = status.init_container_statuses.iter().flatten().chain(apps);
    let mut reasons = all.filter_map(|container| {
        container
            .state
            .as_ref()?
            .waiting
            .as_ref()?
            .reason
            .as_deref()
    });
    let is_failing = reasons.any(|reason| !STARTING.contains(&reason));
    let since = ready.and_then(|ready| ready.last_transition_time.as_ref());
    if is_failing || since.is_some_and(|since| !is_recent(since, taken_at)) {
        return Some(Found::Stuck);
    }
    is_running.then_some(Found::Starting)
}

/// The pod that its kubelet read from a file, if this is the mirror of one.
pub(super) fn mirrored_by(mirror: &Pod) -> Option<Arc<Pod>> {
    let mut pod = Pod {
        status: None,
        ..mirror.clone()
    };
    pod.metadata.uid = Some(
        pod.metadata
            .annotations
            .as_mut()?
            .remove(MIRROR_ANNOTATION)?,
    );
    pod.metadata.resource_version = None;
    pod.metadata.owner_references = None;
    pod.metadata.deletion_timestamp = None;
    Some(Arc::new(pod))
}
