//! Runs the numbered pods of a StatefulSet, each with its own [`claims`], and updates them from the
//! highest down.
//!
//! A sync creates the missing pods from the lowest ordinal up, deletes the surplus ones from the
//! highest down, and then replaces one outdated pod. Unless the policy is `Parallel`, each pod must
//! be available, or gone, before the next is touched. A pod below the partition is made from the
//! revision that was last fully rolled out.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/statefulset/stateful_set.go`,
//! `stateful_set_control.go`.
//!
//! Differences: `maxUnavailable` is ignored, so an update replaces one pod at a time. The real
//! controller of 1.34 does the same unless the feature gate `MaxUnavailableStatefulSet` is on,
//! which by default it is not.

mod claims;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{
    ControllerRevision, StatefulSet, StatefulSetSpec, StatefulSetStatus,
};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};

use super::history::{self, REVISION_LABEL};
use super::ownership::Workload;
use super::pods::Parent;
use super::{Controller, count, nonzero};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Key, Optional};
use crate::pod::PodExt;

impl Workload for StatefulSet {
    fn selects(&self, labels: &Labels) -> bool {
        self.spec
            .given()
            .is_some_and(|spec| labels::matches(&spec.selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "statefulset-controller");
    controller.follow_with_children::<StatefulSet, Pod>();
    // A pod may be waiting for its old claim to go, or have lost its claim before it could start.
    let queue = controller.queue.clone();
    let sets = controller.context.informer::<StatefulSet>();
    controller
        .context
        .informer::<PersistentVolumeClaim>()
        .on_delete(move |gone| {
            for set in sets.in_namespace(gone.namespace_str()) {
                queue.add(set.key());
            }
        });
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// One sync of one StatefulSet.
struct StatefulSetSync<'a> {
    controller: &'a Controller,
    set: &'a StatefulSet,
    spec: &'a StatefulSetSpec,
    parent: Parent,
    /// The name of the revision that was last fully rolled out.
    current: String,
    /// The name of the revision of the present template.
    update: String,
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(set) = controller
        .cache::<StatefulSet>()
        .await
        .get(&key)
        .filter(|set| !set.is_deleting())
    else {
        return Ok(());
    };
    let Some(spec) = set.spec.given() else {
        return Ok(());
    };
    let pods = controller.claim::<_, Pod>(&*set).await?;
    let current = set
        .status
        .as_ref()
        .and_then(|status| status.current_revision.clone());
    let in_use = |revision: &ControllerRevision| {
        revision.metadata.name == current
            || pods
                .iter()
                .any(|pod| pod.label(REVISION_LABEL) == Some(revision.name_str()))
    };
    let hash = controller
        .record_revision(
            &*set,
            history::HASH_LABEL,
            &spec.template,
            spec.revision_history_limit,
            &in_use,
        )
        .await?;
    let update = history::revision_name(key.name(), &hash);
    let current = current.unwrap_or_else(|| update.clone());
    let run = StatefulSetSync {
        controller,
        set: &set,
        spec,
        parent: Parent::of(&*set),
        current,
        update,
    };
    let outcome = run.advance(&pods).await;

    let pods = controller.pods.by_controller().get(set.uid_str());
    let now = controller.now();
    let at = |revision: &str| {
        count(
            pods.iter()
                .filter(|pod| !pod.is_deleting() && pod.label(REVISION_LABEL) == Some(revision)),
        )
    };
    let ready = count(pods.iter().filter(|pod| pod.is_ready()));
    let min_ready = spec.min_ready_seconds.unwrap_or_default();
    let replicas = spec.replicas.unwrap_or(1);
    let complete = count(&pods) == replicas && ready == replicas && at(&run.update) == replicas;
    let current = if complete { &run.update } else { &run.current };
    let status = StatefulSetStatus {
        observed_generation: set.metadata.generation,
        replicas: count(&pods),
        ready_replicas: nonzero(ready),
        available_replicas: Some(count(
            pods.iter().filter(|pod| pod.is_available(min_ready, now)),
        )),
        current_replicas: nonzero(at(current)),
        updated_replicas: nonzero(at(&run.update)),
        current_revision: Some(current.clone()),
        update_revision: Some(run.update.clone()),
        collision_count: Some(0),
        conditions: None,
    };
    controller.await_availability(&key, &pods, min_ready);
    if set.status.as_ref() != Some(&status) {
        controller
            .api
            .update_status(&StatefulSet {
                status: Some(status),
                ..StatefulSet::clone(&set)
            })
            .await?;
    }
    outcome
}

impl StatefulSetSync<'_> {
    /// Creates what is missing, then removes what is surplus, then replaces one outdated pod.
    async fn advance(&self, pods: &[Arc<Pod>]) -> ApiResult {
        let spec = self.spec;
        let now = self.controller.now();
        let ordinal = |pod: &Pod| {
            pod.name_str()
                .strip_prefix(self.set.name_str())?
                .strip_prefix('-')?
                .parse::<i32>()
                .ok()
        };
        let pods: BTreeMap<_, _> = pods
            .iter()
            .filter_map(|pod| Some((ordinal(pod)?, pod)))
            .collect();
        let first = spec
            .ordinals
            .as_ref()
            .and_then(|ordinals| ordinals.start)
            .unwrap_or_default();
        let wanted = first..first.saturating_add(spec.replicas.unwrap_or(1));
        let in_order = spec.pod_management_policy.as_deref() != Some("Parallel");
        let healthy = |pod: &Pod| {
            pod.is_active() && pod.is_available(spec.min_ready_seconds.unwrap_or_default(), now)
        };
        let strategy = spec.update_strategy.as_ref();
        let partition = strategy
            .and_then(|strategy| strategy.rolling_update.as_ref()?.partition)
            .unwrap_or_default();
        let partition = first.saturating_add(partition);

        for (ordinal, pod) in &pods {
            self.apply_retention(pod, !wanted.contains(ordinal)).await?;
        }
        for ordinal in wanted.clone() {
            match pods.get(&ordinal) {
                Some(pod) if healthy(pod) => continue,
                Some(pod) if pod.has_ended() && !pod.is_deleting() => {
                    self.delete(pod, "it has ended and must be made again")
                        .await?
                }
                Some(pod) if pod.phase() == "Pending" && !pod.is_deleting() => {
                    // The pod may have lost a claim before it could start.
                    self.create_claims(pod.name_str()).await?;
                }
                Some(_) => {}
                None => {
                    self.create(
                        ordinal,
                        if ordinal < partition {
                            &self.current
                        } else {
                            &self.update
                        },
                    )
                    .await?
                }
            }
            if in_order {
                return Ok(());
            }
        }
        for (_, pod) in pods
            .iter()
            .rev()
            .filter(|(ordinal, _)| !wanted.contains(ordinal))
        {
            if !pod.is_deleting() {
                self.delete(pod, "its ordinal is beyond the replicas")
                    .await?;
            }
            if in_order {
                return Ok(());
            }
        }
        if strategy.is_some_and(|strategy| strategy.type_.as_deref() == Some("OnDelete")) {
            return Ok(());
        }
        for ordinal in (partition..wanted.end).rev() {
            match pods.get(&ordinal) {
                Some(pod)
                    if !pod.is_deleting() && pod.label(REVISION_LABEL) != Some(&self.update) =>
                {
                    return self.delete(pod, "it has an outdated template").await;
                }
                Some(pod) if healthy(pod) => {}
                _ => break,
            }
        }
        Ok(())
    }

    async fn delete(&self, pod: &Arc<Pod>, why: &str) -> ApiResult {
        tracing::debug!(
            stateful_set = %self.set.key(),
            pod = pod.name_str(),
            "deleting the pod, as {why}"
        );
        self.controller
            .delete_pods(&self.parent, std::slice::from_ref(pod))
            .await
    }

    async fn create(&self, ordinal: i32, revision: &str) -> ApiResult {
        let controller = self.controller;
        let set = self.set;
        let stored = controller
            .cache::<ControllerRevision>()
            .await
            .get(&Key::new(set.namespace_str(), revision));
        let template = match stored {
            Some(stored) if revision != self.update => history::template_of(&stored),
            _ => None,
        };
        let mut pod = self
            .parent
            .pod(template.as_ref().unwrap_or(&self.spec.template));
        let name = format!("{}-{ordinal}", set.name_str());
        pod.metadata.labels.get_or_insert_default().extend([
            (REVISION_LABEL.to_owned(), revision.to_owned()),
            (
                "statefulset.kubernetes.io/pod-name".to_owned(),
                name.clone(),
            ),
            (
                "apps.kubernetes.io/pod-index".to_owned(),
                ordinal.to_string(),
            ),
        ]);
        pod.metadata.name = Some(name.clone());
        let spec = pod.spec.get_or_insert_default();
        spec.hostname = Some(name.clone());
        spec.subdomain = self.spec.service_name.clone();
        self.mount_claims(&name, spec);
        let are_claims_usable = self.create_claims(&name).await?;
        if !are_claims_usable {
            tracing::debug!(
                stateful_set = %set.key(),
                pod = %name,
                "not creating the pod until its old claim has gone"
            );
            return Ok(());
        }
        controller
            .create_pods(&self.parent, std::iter::once(pod))
            .await
    }
}
