//! Stands in for those controllers of a dump's pods that have no fake, such as an operator that
//! makes pods itself.
//!
//! It knows only the pods that the dump had. When one of those has been evicted, it makes the same
//! pod again. Otherwise a drain would lose the pod for good, and its budget would block the next
//! drain. A pod that somebody deletes stays gone.
//!
//! Upstream: none. A real cluster has the controllers that this stands in for.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key};
use crate::pod::{NodeExt, PodExt};
use crate::restore::KeptPod;

pub(super) fn start(context: &Context) {
    let kept = &context.restored().kept_pods;
    if kept.is_empty() {
        return;
    }
    let controller = Controller::new(context, "stand-in-controller");
    let deleted: Arc<Mutex<BTreeSet<Key>>> = Arc::default();
    let restored = context.restored().clone();
    let queue = controller.queue.clone();
    let given_up = deleted.clone();
    controller.pods.on_delete(move |gone| {
        if !restored.kept_pods.contains_key(&gone.key()) {
            return;
        }
        if gone.condition("DisruptionTarget").is_some() {
            queue.add(gone.key());
        } else {
            given_up.lock().insert(gone.key());
        }
    });
    // A pinned pod comes back when its node is uncordoned.
    let pinned = kept.iter().filter(|(_, kept)| kept.is_pinned);
    let pinned: Vec<(Key, Key)> = pinned
        .map(|(key, kept)| {
            (
                Key::cluster(kept.pod.node_name().unwrap_or_default()),
                key.clone(),
            )
        })
        .collect();
    let queue = controller.queue.clone();
    controller.context.informer::<Node>().on_event(move |node| {
        let on_node = pinned.iter().filter(|(own, _)| *own == node.key());
        for (_, pod) in on_node {
            queue.add(pod.clone());
        }
    });
    controller.run(move |controller, key| {
        let is_wanted = !deleted.lock().contains(&key);
        async move {
            if is_wanted {
                sync(controller, key).await
            } else {
                Ok(())
            }
        }
        .boxed()
    });
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(KeptPod { pod, is_pinned }) = controller.context.restored().kept_pods.get(&key) else {
        return Ok(());
    };
    let node = controller
        .cache::<Node>()
        .await
        .named(pod.node_name().unwrap_or_default());
    let has_to_wait = *is_pinned && node.is_none_or(|node| node.is_cordoned());
    if has_to_wait || controller.pods.get(&key).is_some() {
        return Ok(());
    }
    let metadata = ObjectMeta {
        labels: pod.metadata.labels.clone(),
        annotations: pod.metadata.annotations.clone(),
        owner_references: pod.metadata.owner_references.clone(),
        ..meta::named(key.namespace(), key.name())
    };
    let mut spec = pod.pod_spec().clone();
    if !is_pinned {
        spec.node_name = None;
    }
    // Admission fills these in, and refuses a pod that brings others.
    spec.priority = None;
    spec.preemption_policy = None;
    spec.overhead = None;
    tracing::debug!(pod = %key, "making the evicted pod again, in place of its controller");
    match controller
        .api
        .ensure(&Pod {
            metadata,
            spec: Some(spec),
            status: None,
        })
        .await
    {
        // The pod's namespace has gone.
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome,
    }
}
