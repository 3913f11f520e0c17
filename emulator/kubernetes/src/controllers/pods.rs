//! Creates and deletes the pods of a workload, with an event for each.
//!
//! Pods are created in batches that double in size, and deleted in large batches. When a workload
//! has too many, [`sort_for_deletion`] says which go first.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/controller_utils.go`,
//! `k8s.io/kubernetes/pkg/controller/replicaset/replica_set.go`.
//!
//! Differences: the order of deletion ignores restart counts. The real ReplicaSet controller
//! compares ages on a logarithmic scale, and counts the pods of a Deployment's other ReplicaSets
//! when it looks for crowded nodes. Here ages are compared exactly, and only the workload's own
//! pods count.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::{Controller, gather};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Api, ApiResult, Deletion, ErrorExt, Key, Object, Resource};
use crate::pod::PodExt;

const LARGEST_BATCH: usize = 500;

/// A workload as its pods and its events refer to it.
pub(super) struct Parent {
    reference: ObjectReference,
    owner: OwnerReference,
}

impl Parent {
    pub fn of<K: Object>(workload: &K) -> Self {
        Self {
            reference: meta::reference(workload),
            owner: meta::controller_reference(workload),
        }
    }

    fn key(&self) -> Key {
        Key::new(
            self.reference.namespace.as_deref().unwrap_or_default(),
            &self.owner.name,
        )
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
        let ObjectMeta {
            labels,
            annotations,
            finalizers,
            ..
        } = template.metadata.clone().unwrap_or_default();
        let metadata = ObjectMeta {
            generate_name: Some(format!("{}-", self.owner.name)),
            namespace: self.reference.namespace.clone(),
            owner_references: Some(vec![self.owner.clone()]),
            labels,
            annotations,
            finalizers,
            ..ObjectMeta::default()
        };
        Pod {
            metadata,
            spec: template.spec.clone(),
            status: None,
        }
    }
}

impl Controller {
    /// Creates pods in batches that double, so that a template which is refused costs one request
    /// and not all.
    pub(super) async fn create_pods(
        &self,
        parent: &Parent,
        mut pods: impl Iterator<Item = Pod> + Send,
    ) -> ApiResult {
        // The batches do not wait for the informer. Only the end does, so a watch that is behind
        // holds up the next sync, as upstream's expectations do.
        let api = self.api.unsynced();
        let mut size = 1;
        let mut newest = None;
        let mut first_error = None;
        while first_error.is_none() {
            let batch: Vec<_> = pods
                .by_ref()
                .take(size)
                .map(|pod| self.create_pod(&api, parent, pod))
                .collect();
            if batch.is_empty() {
                break;
            }
            for created in join_all(batch).await {
                match created {
                    Ok(revision) => newest = newest.max(revision),
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            size = (size * 2).min(LARGEST_BATCH);
        }
        self.api.await_cached(&Resource::of::<Pod>(), newest).await;
        first_error.map_or(Ok(()), Err)
    }

    /// Creates one pod, and records how that went. Returns the pod's resource version.
    async fn create_pod(&self, api: &Api, parent: &Parent, pod: Pod) -> ApiResult<Option<u64>> {
        let request = api.create(&pod);
        let given_name = pod.name_str().to_owned();
        // A large batch should not keep every pod twice while it waits.
        drop(pod);
        let created = request.await.and_then(|answer| {
            let metadata = answer.header()?.metadata;
            Ok((
                metadata.name.into_owned(),
                metadata.resource_version.parse().ok(),
            ))
        });
        let object = parent.reference.clone();
        match created {
            Ok((name, revision)) => {
                tracing::debug!(
                    kind = %parent.owner.kind,
                    workload = %parent.key(),
                    pod = %name,
                    "created a pod"
                );
                self.recorder.record(
                    object,
                    "Normal",
                    "SuccessfulCreate",
                    parent.says_created(&name),
                    None,
                );
                Ok(revision)
            }
            Err(error) => {
                let message = parent.says_not_created(&given_name, &error.message());
                self.recorder
                    .record(object, "Warning", "FailedCreate", message, None);
                Err(error)
            }
        }
    }

    pub(super) async fn delete_pods(&self, parent: &Parent, pods: &[Arc<Pod>]) -> ApiResult {
        let delete = async |pod: &Arc<Pod>| {
            self.api
                .delete::<Pod>(&pod.key(), Deletion::of(&**pod))
                .await?;
            tracing::debug!(
                kind = %parent.owner.kind,
                workload = %parent.key(),
                pod = pod.name_str(),
                "deleted a pod"
            );
            let message = parent.says_deleted(pod.name_str());
            self.recorder.record(
                parent.reference.clone(),
                "Normal",
                "SuccessfulDelete",
                message,
                None,
            );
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
        let waits = pods
            .iter()
            .filter_map(|pod| pod.available_in(min_ready, now))
            .filter(|wait| *wait > Duration::ZERO);
        if let Some(wait) = waits.min() {
            self.queue
                .add_after(key.clone(), wait.max(gather(pods.len())));
        }
    }
}

/// Puts first the pods that are least worth keeping. In order of weight, those are the ones that
/// are not scheduled, not running, not ready, cheap to delete, crowded on their node, only lately
/// ready, and new.
pub(super) fn sort_for_deletion(pods: &mut [Arc<Pod>]) {
    let mut crowding = BTreeMap::<Option<String>, usize>::new();
    for pod in pods.iter() {
        *crowding
            .entry(pod.pod_spec().node_name.clone())
            .or_default() += 1;
    }
    pods.sort_by_cached_key(|pod| {
        let cost: i32 = pod
            .annotation("controller.kubernetes.io/pod-deletion-cost")
            .and_then(|cost| cost.parse().ok())
            .unwrap_or(0);
        let ready_since = pod
            .condition("Ready")
            .filter(|ready| ready.status == "True")
            .and_then(|ready| ready.last_transition_time.clone());
        let progress = (
            pod.node_name().is_some(),
            pod.phase() == "Running",
            pod.is_ready(),
        );
        (
            progress,
            cost,
            Reverse((
                crowding[&pod.pod_spec().node_name],
                ready_since,
                pod.created(),
            )),
        )
    });
}
