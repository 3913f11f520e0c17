//! Deletes the pods that no kubelet will ever finish with: their node is gone or out of service, or they never had one.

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
        && node.taints().iter().any(|taint| taint.key == "node.kubernetes.io/out-of-service")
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
    controller.pods.on_event(move |pod| match pod.node_name().map(|name| (name, nodes.named(name))) {
        Some((name, None)) => queue.add_after(Key::cluster(name), QUARANTINE),
        Some((_, Some(node))) if pod.is_deleting() && is_out_of_service(&node) => queue.add(node.key()),
        None if pod.is_deleting() && !pod.has_ended() => queue.add(pod.key()),
        _ => {}
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    if !key.namespace().is_empty() {
        let unscheduled = controller.pods.get(&key).filter(|pod| pod.is_deleting() && pod.node_name().is_none());
        return futures::future::OptionFuture::from(unscheduled.as_deref().map(|pod| give_up(controller, pod)))
            .await
            .unwrap_or(Ok(()));
    }
    if controller.context.machines.get(key.name()).is_some_and(|machine| !machine.is_node) {
        return Ok(());
    }
    let node = controller.cache::<Node>().await.get(&key);
    for pod in pod::by_node(&controller.pods).get(key.name()) {
        if node.as_ref().is_none_or(|node| pod.is_deleting() && is_out_of_service(node)) {
            give_up(controller, &pod).await?;
        }
    }
    Ok(())
}

async fn give_up(controller: &Controller, pod: &Pod) -> ApiResult {
    if !pod.has_ended() {
        let patch = json!({"metadata": {"uid": pod.uid_str()}, "status": {"phase": "Failed"}});
        controller.api.merge_status::<Pod>(&pod.key(), &patch).await?;
    }
    controller.api.delete::<Pod>(&pod.key(), Deletion { grace_seconds: Some(0), ..Deletion::of(pod) }).await
}
