//! Deletes the pods that no kubelet will ever finish with.
//!
//! Those are the pods of a node that has been missing for a minute, the terminating pods of a node
//! that is out of service, and terminating pods that were never scheduled. Each is marked as
//! failed, and deleted without a grace period.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/podgc/gc_controller.go`.
//!
//! Differences: this controller acts on changes, where the real one polls every twenty seconds. It
//! has no `--terminated-pod-gc-threshold`, so pods that have ended stay however many there are. The
//! pods of a missing node get no `DisruptionTarget` condition.

use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use serde_json::json;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Deletion, Key};
use crate::pod::{self, NodeExt, PodExt};

/// How long a node may be missing before its pods are given up.
const QUARANTINE: Duration = Duration::from_secs(60);

fn is_out_of_service(node: &Node) -> bool {
    node.status_of("Ready") != "True"
        && node
            .taints()
            .iter()
            .any(|taint| taint.key == "node.kubernetes.io/out-of-service")
}

pub(super) fn start(context: &Context) {
    // The queue holds nodes, and the pods that have none.
    let controller = Controller::new(context, "pod-garbage-collector");
    let queue = controller.queue.clone();
    let nodes = controller.context.informer::<Node>();
    nodes.on_change(move |old, new| match (old, new) {
        (Some(gone), None) => queue.add_after(gone.key(), QUARANTINE),
        (_, Some(node)) if is_out_of_service(node) => queue.add(node.key()),
        _ => {}
    });
    let queue = controller.queue.clone();
    controller.pods.on_event(move |pod| {
        let Some(name) = pod.node_name() else {
            if pod.is_deleting() && !pod.has_ended() {
                queue.add(pod.key());
            }
            return;
        };
        match nodes.named(name) {
            None => queue.add_after(Key::cluster(name), QUARANTINE),
            Some(node) if pod.is_deleting() && is_out_of_service(&node) => queue.add(node.key()),
            Some(_) => {}
        }
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    if !key.namespace().is_empty() {
        return match controller.pods.get(&key) {
            Some(pod) if pod.is_deleting() && pod.node_name().is_none() => {
                give_up(controller, &pod, "it is terminating and has no node").await
            }
            _ => Ok(()),
        };
    }
    // The standalone machine runs pods without having a Node.
    if controller
        .context
        .machines
        .get(key.name())
        .is_some_and(|machine| !machine.is_node)
    {
        return Ok(());
    }
    let node = controller.cache::<Node>().await.get(&key);
    for pod in pod::by_node(&controller.pods).get(key.name()) {
        match &node {
            None => give_up(controller, &pod, "its node has gone").await?,
            Some(node) if pod.is_deleting() && is_out_of_service(node) => {
                give_up(controller, &pod, "its node is out of service").await?
            }
            Some(_) => {}
        }
    }
    Ok(())
}

async fn give_up(controller: &Controller, pod: &Pod, why: &str) -> ApiResult {
    tracing::debug!(pod = %pod.key(), "deleting the pod by force, as {why}");
    if !pod.has_ended() {
        let patch = json!({"metadata": {"uid": pod.uid_str()}, "status": {"phase": "Failed"}});
        controller
            .api
            .merge_status::<Pod>(&pod.key(), &patch)
            .await?;
    }
    controller
        .api
        .delete::<Pod>(
            &pod.key(),
            Deletion {
                grace_seconds: Some(0),
                ..Deletion::of(pod)
            },
        )
        .await
}
