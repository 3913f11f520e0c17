//! Deletes the pods of an emulated node that do not tolerate its NoExecute taints, or do so only for a time.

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

/// Since when each pod has been living on borrowed time.
type Countdowns = Mutex<BTreeMap<Key, Timestamp>>;

fn evicting(node: &Node) -> impl Iterator<Item = &Taint> {
    node.taints().iter().filter(|taint| taint.effect == "NoExecute")
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "taint-eviction-controller");
    let countdowns = Arc::<Countdowns>::default();
    let queue = controller.queue.clone();
    let pods = pod::by_node(&controller.pods);
    controller.context.informer::<Node>().on_change(move |old, new| {
        if let Some(node) = new.filter(|new| !old.into_iter().flat_map(|old| evicting(old)).eq(evicting(new))) {
            pods.get(node.name_str()).iter().for_each(|pod| queue.add(pod.key()));
        }
    });
    let queue = controller.queue.clone();
    let nodes = controller.context.informer::<Node>();
    let counting = countdowns.clone();
    controller.pods.on_change(move |old, new| match new {
        Some(pod)
            if pod
                .node_name()
                .and_then(|node| nodes.named(node))
                .is_some_and(|node| evicting(&node).next().is_some()) =>
        {
            queue.add(pod.key());
        }
        Some(_) => {}
        None => old.into_iter().for_each(|gone| _ = counting.lock().remove(&gone.key())),
    });
    controller.run(move |controller, key| {
        let countdowns = countdowns.clone();
        async move { sync(controller, &countdowns, key).await }.boxed()
    });
}

/// For how many seconds the pod bears the node's taints; nothing for ever. For each taint the first toleration counts.
fn patience(pod: &Pod, node: &Node) -> Option<i64> {
    let bears = |taint| match pod
        .pod_spec()
        .tolerations
        .iter()
        .flatten()
        .find(|toleration| placement::tolerates(toleration, taint))
    {
        Some(toleration) => toleration.toleration_seconds,
        None => Some(0),
    };
    evicting(node).filter_map(bears).min()
}

async fn sync(controller: &Controller, countdowns: &Countdowns, key: Key) -> ApiResult {
    let Some(pod) = controller.pods.get(&key).filter(|pod| !pod.is_deleting()) else { return Ok(()) };
    let nodes = controller.cache::<Node>().await;
    let node = pod
        .node_name()
        .filter(|name| controller.context.machines.get(name).is_some())
        .and_then(|name| nodes.named(name));
    let Some(seconds) = node.and_then(|node| patience(&pod, &node)) else {
        if countdowns.lock().remove(&key).is_some() {
            controller.recorder.normal(&*pod, "TaintManagerEviction", format!("Cancelling deletion of Pod {key}"));
        }
        return Ok(());
    };
    let now = controller.now();
    let since = *countdowns.lock().entry(key.clone()).or_insert(now);
    if let Some(left) = meta::remaining(now, since, seconds) {
        controller.queue.add_after(key, left);
        return Ok(());
    }
    controller.recorder.normal(&*pod, "TaintManagerEviction", format!("Marking for deletion Pod {key}"));
    let why = ("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint");
    controller.api.merge_status::<Pod>(&key, &pod::condition_patch(&pod, "DisruptionTarget", "True", why, now)).await?;
    controller.api.delete::<Pod>(&key, Deletion::of(&*pod)).await
}
