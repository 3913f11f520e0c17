//! Creating and deleting the pods of a workload.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::{Controller, gather};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key, Object, Resource};
use crate::pod::PodExt;

const LARGEST_BATCH: usize = 500;

/// A workload as its pods and its events refer to it.
pub(super) struct Parent {
    reference: ObjectReference,
    owner: OwnerReference,
}

impl Parent {
    pub fn of<K: Object>(workload: &K) -> Self {
        Self { reference: meta::reference(workload), owner: meta::controller_reference(workload) }
    }

    /// The name of the StatefulSet that this is, whose controller words its events in its own way.
    fn stateful_set(&self) -> Option<&str> {
        (self.owner.kind == "StatefulSet").then_some(self.owner.name.as_str())
    }

    fn says_created(&self, pod: &str) -> String {
        match self.stateful_set() {
            Some(set) => format!("create Pod {pod} in StatefulSet {set} successful"),
            None => format!("Created pod: {pod}"),
        }
    }

    fn says_not_created(&self, pod: &str, cause: &str) -> String {
        match self.stateful_set() {
            Some(set) => format!("create Pod {pod} in StatefulSet {set} failed error: {cause}"),
            None => format!("Error creating: {cause}"),
        }
    }

    fn says_deleted(&self, pod: &str) -> String {
        match self.stateful_set() {
            Some(set) => format!("delete Pod {pod} in StatefulSet {set} successful"),
            None => format!("Deleted pod: {pod}"),
        }
    }

    /// A pod of `template` that the server will name after the workload.
    pub fn pod(&self, template: &PodTemplateSpec) -> Pod {
        let ObjectMeta { labels, annotations, finalizers, .. } = template.metadata.clone().unwrap_or_default();
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", self.owner.name)),
            namespace: self.reference.namespace.clone(),
            owner_references: Some(vec![self.owner.clone()]),
            labels,
            annotations,
            finalizers,
            ..ObjectMeta::default()
        };
        Pod { metadata, spec: template.spec.clone(), status: None }
    }
}

impl Controller {
    /// Creates pods in batches that double, so that a template which is refused costs one request and not all.
    pub(super) async fn create_pods(&self, parent: &Parent, mut pods: impl Iterator<Item = Pod> + Send) -> ApiResult {
        // A watch that is behind holds up the next sync, as upstream's expectations do, but not the next batch.
        let api = self.api.unsynced();
        let create = async |pod: Pod| {
            let created = api.create(&pod);
            let given_name = pod.name_str().to_owned();
            drop(pod);
            let created = created.await;
            let revision = created.as_ref().ok().and_then(|created| created.revision());
            let created = created.and_then(|created| Ok(created.header()?.metadata.name.into_owned()));
            let (kind, reason, message) = match &created {
                Ok(name) => ("Normal", "SuccessfulCreate", parent.says_created(name)),
                Err(error) => ("Warning", "FailedCreate", parent.says_not_created(&given_name, &error.message())),
            };
            self.recorder.record(parent.reference.clone(), kind, reason, message, None);
            created.map(|_| revision)
        };
        let mut size = 1;
        let mut newest = None;
        let mut result = Ok(());
        while result.is_ok() {
            let batch: Vec<_> = pods.by_ref().take(size).map(&create).collect();
            if batch.is_empty() {
                break;
            }
            for created in join_all(batch).await {
                result = result.and(created.map(|revision| newest = newest.max(revision)));
            }
            size = (size * 2).min(LARGEST_BATCH);
        }
        self.api.await_cached(&Resource::of::<Pod>(), newest).await;
        result
    }

    pub(super) async fn delete_pods(&self, parent: &Parent, pods: &[Arc<Pod>]) -> ApiResult {
        let delete = async |pod: &Arc<Pod>| {
            self.api.delete::<Pod>(&pod.key(), Deletion::of(&**pod)).await?;
            let message = parent.says_deleted(pod.name_str());
            self.recorder.record(parent.reference.clone(), "Normal", "SuccessfulDelete", message, None);
            Ok(())
        };
        for batch in pods.chunks(LARGEST_BATCH) {
            let batch: Vec<_> = batch.iter().map(&delete).collect();
            join_all(batch).await.into_iter().collect::<ApiResult>()?;
        }
        Ok(())
    }

    /// Queues `key` again for when the next of `pods` has been ready for `min_ready` seconds.
    pub(super) fn await_availability(&self, key: &Key, pods: &[Arc<Pod>], min_ready: i32) {
        if min_ready <= 0 {
            return;
        }
        let now = self.now();
        let waits =
            pods.iter().filter_map(|pod| pod.available_in(min_ready, now)).filter(|wait| *wait > Duration::ZERO);
        if let Some(wait) = waits.min() {
            self.queue.add_after(key.clone(), wait.max(gather(pods.len())));
        }
    }
}

/// Puts first the pods that are least worth keeping: not started, not ready, cheap, crowded together, new.
pub(super) fn sort_for_deletion(pods: &mut [Arc<Pod>]) {
    let mut crowding = BTreeMap::<Option<String>, usize>::new();
    pods.iter().for_each(|pod| *crowding.entry(pod.pod_spec().node_name.clone()).or_default() += 1);
    pods.sort_by_cached_key(|pod| {
        let cost: i32 = pod
            .annotation("controller.kubernetes.io/pod-deletion-cost")
            .and_then(|cost| cost.parse().ok())
            .unwrap_or(0);
        let ready_since =
            pod.condition("Ready").filter(|_| pod.is_ready()).and_then(|ready| ready.last_transition_time.clone());
        let progress = (pod.node_name().is_some(), pod.phase() == "Running", pod.is_ready());
        (progress, cost, Reverse((crowding[&pod.pod_spec().node_name], ready_since, pod.created())))
    });
}
