//! Rolls a Deployment out through its ReplicaSets.
//!
//! A sync claims the ReplicaSets, and finds the one that has the present template. It then takes
//! one step: it shares out a changed replica count, or else moves the rollout on as [`plan`] works
//! out. The ReplicaSets' status changes bring the next sync. At the end it writes the [`status`],
//! and deletes old ReplicaSets once the rollout is complete.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/deployment/deployment_controller.go`, `sync.go`,
//! `rolling.go`, `recreate.go`.
//!
//! Differences: the hash of a template differs from the real controller's, so the ReplicaSets and
//! their pods have other names than on a real cluster.

mod plan;
mod status;

use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{
    Deployment, DeploymentSpec, DeploymentStatus, ReplicaSet, ReplicaSetSpec,
};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use self::plan::{Limits, Size};
use super::ownership::Workload;
use super::{Controller, history};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key, Optional};
use crate::pod::PodExt;

const HASH_LABEL: &str = "pod-template-hash";
const REVISION: &str = "deployment.kubernetes.io/revision";
/// The revisions that a ReplicaSet had before rollbacks gave it new ones.
const HISTORY: &str = "deployment.kubernetes.io/revision-history";
const HISTORY_LENGTH: usize = 2000;
/// The Deployment's replicas when the ReplicaSet was last scaled, without and with the surge.
const DESIRED: &str = "deployment.kubernetes.io/desired-replicas";
const MOST: &str = "deployment.kubernetes.io/max-replicas";

impl Workload for Deployment {
    fn selects(&self, labels: &Labels) -> bool {
        self.spec
            .given()
            .is_some_and(|spec| labels::matches(&spec.selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "deployment-controller");
    controller.follow_with_children::<Deployment, ReplicaSet>();
    // Under Recreate, the new pods wait for the last old one to be gone.
    let queue = controller.queue.clone();
    let sets = controller.context.informer::<ReplicaSet>();
    controller.pods.on_change(move |old, new| {
        let Some(pod) = old else { return };
        if new.is_some_and(|new| !new.has_ended()) {
            return;
        }
        let Some(owner) = meta::controller(&pod.metadata) else {
            return;
        };
        let Some(set) = sets.get(&Key::new(pod.namespace_str(), &owner.name)) else {
            return;
        };
        if size(&set).wanted == 0
            && let Some(owner) = meta::controller(&set.metadata)
        {
            queue.add(Key::new(pod.namespace_str(), &owner.name));
        }
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

fn size(set: &ReplicaSet) -> Size {
    Size {
        wanted: set.spec.given().and_then(|spec| spec.replicas).unwrap_or(1),
        present: set.status.as_ref().map_or(0, |status| status.replicas),
        available: set
            .status
            .as_ref()
            .and_then(|status| status.available_replicas)
            .unwrap_or_default(),
    }
}

fn revision(set: &ReplicaSet) -> Option<i64> {
    set.annotation(REVISION)?.parse().ok()
}

/// The value of an annotation that holds a number.
fn number(set: &ReplicaSet, annotation: &str) -> Option<i32> {
    set.annotation(annotation)?.parse().ok()
}

/// Adds `revision` to a list with commas, and drops the oldest entries that no longer fit.
fn extended_history(history: &str, revision: i64) -> String {
    let extended = format!("{history},{revision}");
    let mut kept = extended.trim_start_matches(',');
    while kept.len() > HISTORY_LENGTH
        && let Some((_, rest)) = kept.split_once(',')
    {
        kept = rest;
    }
    kept.to_owned()
}

/// Whether a ReplicaSet has `template`, apart from the label with its hash.
fn has_template(set: &ReplicaSet, template: &PodTemplateSpec) -> bool {
    let without_hash = |template: &PodTemplateSpec| {
        let mut metadata = template.metadata.clone().unwrap_or_default();
        metadata.labels.get_or_insert_default().remove(HASH_LABEL);
        (metadata.labels, metadata.annotations)
    };
    let its = set.spec.given().and_then(|spec| spec.template.as_ref());
    its.is_some_and(|its| its.spec == template.spec && without_hash(its) == without_hash(template))
}

/// One sync of one Deployment.
struct Rollout<'a> {
    controller: &'a Controller,
    deployment: &'a Deployment,
    spec: &'a DeploymentSpec,
    limits: Limits,
    /// The ReplicaSet of the present template.
    new: Option<Arc<ReplicaSet>>,
    /// The others, oldest first.
    old: Vec<Arc<ReplicaSet>>,
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(deployment) = controller.cache::<Deployment>().await.get(&key) else {
        return Ok(());
    };
    let Some(spec) = deployment.spec.given() else {
        return Ok(());
    };
    let mut old = controller.claim::<_, ReplicaSet>(&*deployment).await?;
    old.sort_by_key(|set| (set.created(), revision(set)));
    let position = old.iter().position(|set| has_template(set, &spec.template));
    let new = position.map(|position| old.remove(position));
    let mut rollout = Rollout {
        controller,
        deployment: &deployment,
        spec,
        limits: Limits::of(spec),
        new,
        old,
    };

    let is_paused = spec.paused == Some(true);
    let mut has_created = false;
    if !deployment.is_deleting() {
        if is_paused || rollout.was_scaled() {
            rollout.rescale().await?;
        } else {
            let existed = rollout.new.is_some();
            rollout.advance().await?;
            has_created = !existed && rollout.new.is_some();
        }
    }
    let status = rollout.status(has_created);
    if !deployment.is_deleting() && (is_paused || status::is_complete(&status, &rollout.limits)) {
        rollout.trim_history().await?;
    }
    rollout.write_status(status).await
}

impl Rollout<'_> {
    fn all(&self) -> impl Iterator<Item = &Arc<ReplicaSet>> + Clone {
        self.old.iter().chain(&self.new)
    }

    /// Whether the Deployment's replicas have changed since one of the ReplicaSets with pods was
    /// last scaled.
    fn was_scaled(&self) -> bool {
        let mut with_pods = self.all().filter(|set| size(set).wanted > 0);
        with_pods.any(|set| number(set, DESIRED).is_some_and(|was| was != self.limits.replicas))
    }

    /// Writes the status, and the new ReplicaSet's revision, if either has changed.
    async fn write_status(&self, status: DeploymentStatus) -> ApiResult {
        let deployment = self.deployment;
        let revision = self.new.as_ref().and_then(|set| set.annotation(REVISION));
        let has_new_revision = revision.is_some() && deployment.annotation(REVISION) != revision;
        if deployment.status.as_ref() == Some(&status) && !has_new_revision {
            return Ok(());
        }
        let mut updated = Deployment {
            status: Some(status),
            ..deployment.clone()
        };
        // A Deployment's annotations can be written through its status, which leaves its generation
        // alone.
        if let Some(revision) = revision {
            updated
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(REVISION.to_owned(), revision.to_owned());
        }
        self.controller.api.update_status(&updated).await.map(drop)
    }

    /// Takes one step of the rollout.
    async fn advance(&mut self) -> ApiResult {
        let new = self.new.as_deref().map(size).unwrap_or_default();
        let old: Vec<_> = self.old.iter().map(|set| size(set)).collect();
        // A `new_size` of `None` leaves the new ReplicaSet as it is, or puts off its creation.
        let (new_size, old_sizes) = if self.limits.recreate {
            let new_size = if self.has_old_pods() {
                None
            } else {
                Some(self.limits.replicas)
            };
            (new_size, vec![0; old.len()])
        } else {
            let (new_size, old_sizes) = self.limits.roll(new, &old);
            (Some(new_size), old_sizes)
        };
        if let Some(set) = self.new.clone() {
            self.new = Some(
                self.resize(&set, new_size.unwrap_or(new.wanted), true)
                    .await?,
            );
        } else if let Some(replicas) = new_size {
            self.new = Some(self.create(replicas).await?);
        }
        for (index, replicas) in old_sizes.into_iter().enumerate() {
            if replicas != old[index].wanted {
                self.old[index] = self.resize(&self.old[index], replicas, false).await?;
            }
        }
        Ok(())
    }

    /// Whether an old ReplicaSet still wants a pod, or has one that has not ended.
    fn has_old_pods(&self) -> bool {
        let pods = self.controller.pods.by_controller();
        self.old.iter().any(|set| {
            size(set).wanted > 0 || pods.get(set.uid_str()).iter().any(|pod| !pod.has_ended())
        })
    }

    /// Shares a changed replica count among the ReplicaSets that have pods, without moving the
    /// rollout on.
    async fn rescale(&mut self) -> ApiResult {
        let mut sets: Vec<_> = self
            .all()
            .filter(|set| size(set).wanted > 0)
            .cloned()
            .collect();
        if sets.is_empty() {
            sets.extend(self.all().last().cloned());
        }
        let sizes = self.limits.share(
            &sets
                .iter()
                .map(|set| (size(set).wanted, number(set, MOST)))
                .collect::<Vec<_>>(),
        );
        for (set, replicas) in sets.iter().zip(sizes) {
            let resized = self.resize(set, replicas, false).await?;
            if let Some(known) = self
                .old
                .iter_mut()
                .chain(&mut self.new)
                .find(|known| Arc::ptr_eq(known, set))
            {
                *known = resized;
            }
        }
        Ok(())
    }

    fn next_revision(&self) -> i64 {
        self.old
            .iter()
            .filter_map(|set| revision(set))
            .max()
            .unwrap_or_default()
            .saturating_add(1)
    }

    /// The annotations that a ReplicaSet should have. The new one also takes the Deployment's own,
    /// and a revision.
    fn annotations(&self, set: Option<&ReplicaSet>, replicas: i32, is_new: bool) -> Labels {
        let mut annotations = set
            .and_then(|set| set.metadata.annotations.clone())
            .unwrap_or_default();
        if is_new {
            let own = self
                .deployment
                .metadata
                .annotations
                .iter()
                .flatten()
                .filter(|(key, _)| {
                    !key.starts_with("deployment.kubernetes.io/")
                        && *key != "kubectl.kubernetes.io/last-applied-configuration"
                });
            annotations.extend(own.map(|(key, value)| (key.clone(), value.clone())));
            let next = self.next_revision();
            let earlier = set.and_then(revision);
            if let Some(earlier) = earlier.filter(|earlier| *earlier < next) {
                let history = annotations.entry(HISTORY.to_owned()).or_default();
                *history = extended_history(history, earlier);
            }
            annotations.insert(
                REVISION.to_owned(),
                next.max(earlier.unwrap_or_default()).to_string(),
            );
        }
        // A ReplicaSet that was adopted gets these only when it is first scaled.
        if set.is_none_or(|set| size(set).wanted != replicas || set.annotation(DESIRED).is_some()) {
            annotations.insert(DESIRED.to_owned(), self.limits.replicas.to_string());
            annotations.insert(MOST.to_owned(), self.limits.most().to_string());
        }
        annotations
    }

    /// Brings a ReplicaSet's replicas and annotations up to date, and gives it as it is then
    /// stored.
    async fn resize(
        &self,
        set: &Arc<ReplicaSet>,
        replicas: i32,
        is_new: bool,
    ) -> ApiResult<Arc<ReplicaSet>> {
        let mut updated = ReplicaSet::clone(set);
        updated.metadata.annotations =
            Some(self.annotations(Some(set), replicas, is_new)).filter(|all| !all.is_empty());
        let mut spec = set.spec.given().cloned().unwrap_or_default();
        spec.replicas = Some(replicas);
        if is_new {
            spec.min_ready_seconds = self.spec.min_ready_seconds;
        }
        updated.spec = Optional::of(spec);
        if updated == **set {
            return Ok(set.clone());
        }
        let stored = self.controller.api.update(&updated).await?.parse()?;
        self.announce(set.name_str(), size(set).wanted, replicas);
        Ok(Arc::new(stored))
    }

    /// Creates the ReplicaSet of the present template. If another has its name, the collision count
    /// is raised, so that the next try has another hash.
    async fn create(&self, replicas: i32) -> ApiResult<Arc<ReplicaSet>> {
        let controller = self.controller;
        let deployment = self.deployment;
        let collisions = deployment
            .status
            .as_ref()
            .and_then(|status| status.collision_count);
        let hash = history::hash(&self.spec.template, collisions);
        let mut template = self.spec.template.clone();
        let mut selector = self.spec.selector.clone();
        let labels = template
            .metadata
            .get_or_insert_default()
            .labels
            .get_or_insert_default();
        labels.insert(HASH_LABEL.to_owned(), hash.clone());
        selector
            .match_labels
            .get_or_insert_default()
            .insert(HASH_LABEL.to_owned(), hash.clone());
        let metadata = ObjectMeta {
            labels: Some(labels.clone()),
            annotations: Some(self.annotations(None, replicas, true)),
            owner_references: Some(vec![meta::controller_reference(deployment)]),
            ..meta::named(
                deployment.namespace_str(),
                &history::revision_name(deployment.name_str(), &hash),
            )
        };
        let spec = ReplicaSetSpec {
            replicas: Some(replicas),
            min_ready_seconds: self.spec.min_ready_seconds,
            selector,
            template: Some(template),
        };
        let set = ReplicaSet {
            metadata,
            spec: Optional::of(spec),
            status: None,
        };
        match controller.api.create(&set).await {
            Ok(created) => {
                tracing::debug!(
                    deployment = %deployment.key(),
                    replica_set = set.name_str(),
                    "created a replica set for the present template"
                );
                self.announce(set.name_str(), 0, replicas);
                Ok(Arc::new(created.parse()?))
            }
            Err(error) if error.is_conflict() => {
                // If the ReplicaSet of that name is this Deployment's own, only the answer to an
                // earlier try was lost.
                let holder = controller.api.get::<ReplicaSet>(&set.key()).await?;
                if holder.is_some_and(|holder| {
                    holder.metadata.owner_references != set.metadata.owner_references
                }) {
                    let patch =
                        json!({"status": {"collisionCount": collisions.unwrap_or_default() + 1}});
                    controller
                        .api
                        .patch_status::<Deployment>(&deployment.key(), &patch)
                        .await?;
                }
                Err(error)
            }
            Err(error) => {
                let message = format!(
                    "Failed to create new replica set \"{}\": {}",
                    set.name_str(),
                    error.message()
                );
                controller
                    .recorder
                    .warning(deployment, "ReplicaSetCreateError", message);
                Err(error)
            }
        }
    }

    fn announce(&self, set: &str, from: i32, to: i32) {
        if from != to {
            tracing::debug!(
                deployment = %self.deployment.key(),
                replica_set = set,
                from,
                to,
                "scaled a replica set"
            );
            let message = format!(
                "Scaled {} replica set {set} from {from} to {to}",
                if to > from { "up" } else { "down" }
            );
            self.controller
                .recorder
                .normal(self.deployment, "ScalingReplicaSet", message);
        }
    }

    /// Deletes the oldest empty ReplicaSets beyond `revisionHistoryLimit`.
    async fn trim_history(&self) -> ApiResult {
        let mut history: Vec<_> = self.old.iter().filter(|set| !set.is_deleting()).collect();
        history.sort_by_key(|set| revision(set));
        let limit = self
            .spec
            .revision_history_limit
            .unwrap_or(10)
            .try_into()
            .unwrap_or(0);
        for set in &history[..history.len().saturating_sub(limit)] {
            if size(set).wanted == 0
                && set
                    .status
                    .as_ref()
                    .is_none_or(|status| status.replicas == 0)
            {
                tracing::debug!(
                    deployment = %self.deployment.key(),
                    replica_set = set.name_str(),
                    "deleting an old replica set, as the history is full"
                );
                self.controller
                    .api
                    .delete::<ReplicaSet>(&set.key(), Deletion::of(&***set))
                    .await?;
            }
        }
        Ok(())
    }
}
