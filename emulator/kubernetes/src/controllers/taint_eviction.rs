//! Deletes the pods of a node that do not tolerate its `NoExecute` taints, or tolerate them only
//! for a time.
//!
//! A pod's time runs from when the controller first finds it under such a taint, and is cancelled
//! if the taint goes. Before its deletion a pod gets the condition `DisruptionTarget`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/tainteviction/taint_eviction.go`,
//! `timed_workers.go`.
//!
//! Differences: the pods of a Node that has no emulated machine are left alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use parking_lot::Mutex;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, Key};
use crate::pod::{self, NodeExt, PodExt, placement};

/// Since when each pod's `tolerationSeconds` have been running.
type Countdowns = Mutex<BTreeMap<Key, Timestamp>>;

fn evicting(node: &Node) -> impl Iterator<Item = &Taint> {
    node.taints()
        .iter()
        .filter(|taint| taint.effect == "NoExecute")
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "taint-eviction-controller");
    let countdowns = Arc::<Countdowns>::default();
    let queue = controller.queue.clone();
    let pods = pod::by_node(&controller.pods);
    controller
        .context
        .informer::<Node>()
        .on_change(move |old, new| {
            let Some(node) = new else { return };
            let old_taints = old.into_iter().flat_map(|old| evicting(old));
            if !old_taints.eq(evicting(node)) {
                for pod in pods.get(node.name_str()).iter() {
                    queue.add(pod.key());
                }
            }
        });
    let queue = controller.queue.clone();
    let nodes = controller.context.informer::<Node>();
    let counting = countdowns.clone();
    controller.pods.on_change(move |old, new| {
        if let Some(pod) = new {
            let node = pod.node_name().and_then(|name| nodes.named(name));
            if node.is_some_and(|node| evicting(&node).next().is_some()) {
                queue.add(pod.key());
            }
        } else if let Some(gone) = old {
            counting.lock().remove(&gone.key());
        }
    });
    controller.run(move |controller, key| {
        let countdowns = countdowns.clone();
        async move { sync(controller, &countdowns, key).await }.boxed()
    });
}

/// For how many seconds the pod tolerates the node's taints, or `None` if for ever. For each taint
/// the first toleration that matches counts.
fn tolerated_seconds(pod: &Pod, node: &Node) -> Option<i64> {
    let seconds = |taint| {
        let mut tolerations = pod.pod_spec().tolerations.iter().flatten();
        match tolerations.find(|toleration| placement::tolerates(toleration, taint)) {
            Some(toleration) => toleration.toleration_seconds,
            None => Some(0),
        }
    };
    evicting(node).filter_map(seconds).min()
}

async fn sync(controller: &Controller, countdowns: &Countdowns, key: Key) -> ApiResult {
    let Some(pod) = controller.pods.get(&key).filter(|pod| !pod.is_deleting()) else {
        return Ok(());
    };
    let nodes = controller.cache::<Node>().await;
    let node = pod
        .node_name()
        .filter(|name| controller.context.machines.get(name).is_some())
        .and_then(|name| nodes.named(name));
    let Some(seconds) = node.and_then(|node| tolerated_seconds(&pod, &node)) else {
        let countdown = countdowns.lock().remove(&key);
        if countdown.is_some() {
            tracing::debug!(
                pod = %key,
                "cancelling the eviction, as the pod's node has no taint that limits its stay"
            );
            controller.recorder.normal(
                &*pod,
                "TaintManagerEviction",
                format!("Cancelling deletion of Pod {key}"),
            );
        }
        return Ok(());
    };
    let now = controller.now();
    let since = *countdowns.lock().entry(key.clone()).or_insert(now);
    if let Some(left) = meta::remaining(now, since, seconds) {
        controller.queue.add_after(key, left);
        return Ok(());
    }
    tracing::debug!(
        pod = %key,
        tolerated_seconds = seconds,
        "evicting the pod, as it does not tolerate its node's taint any longer"
    );
    controller.recorder.normal(
        &*pod,
        "TaintManagerEviction",
        format!("Marking for deletion Pod {key}"),
    );
    let why = (
        "DeletionByTaintManager",
        "Taint manager: deleting due to NoExecute taint",
    );
    controller
        .api
        .merge_status::<Pod>(
            &key,
            &pod::condition_patch(&pod, "DisruptionTarget", "True", why, now),
        )
        .await?;
    controller
        .api
        .delete::<Pod>(&key, Deletion::of(&*pod))
        .await
}
