//! The hashes of pod templates, and the ControllerRevisions that keep old templates.
//!
//! DaemonSets and StatefulSets record each template as a revision that is named after its hash, and
//! label their pods with that. A template that comes back gets its old revision again, with a new
//! number. Deployments use only the hash.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/history/controller_history.go`,
//! `k8s.io/kubernetes/pkg/controller/controller_utils.go`.
//!
//! Differences: the hashes differ from those of the real controllers. Only a DaemonSet or
//! StatefulSet that was restored from a dump keeps the real hash, for the template that it had
//! there.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use kubestage_sim::Seed;
use serde_json::json;

use super::Controller;
use crate::machinery::meta::{self, Meta};
use crate::machinery::typed;
use crate::machinery::{ApiResult, Deletion, Key, Object, Optional};

/// The label on the pods of both kinds, and on a DaemonSet's revisions.
pub(super) const REVISION_LABEL: &str = "controller-revision-hash";
/// The label on a StatefulSet's revisions.
pub(super) const HASH_LABEL: &str = "controller.kubernetes.io/hash";

/// Ten characters that stand for `template`, and cannot spell a word.
pub(super) fn hash(template: &PodTemplateSpec, collisions: Option<i32>) -> String {
    const DIGITS: &[u8; 10] = b"456789bcdf";
    let text =
        serde_json::to_vec(&(template, collisions)).expect("API objects have string keys only");
    let number = Seed::default().derive(text).value();
    (0..10)
        .map(|place| char::from(DIGITS[(number / 10u64.pow(place) % 10) as usize]))
        .collect()
}

/// The name of the revision of the workload `name` with this hash. A long `name` is cut, so that
/// the whole has at most 253 characters.
pub(super) fn revision_name(name: &str, hash: &str) -> String {
    format!("{}-{hash}", &name[..name.floor_char_boundary(242)])
}

/// A revision's data, which is a strategic merge patch that puts `template` back.
fn as_patch(template: &PodTemplateSpec) -> RawExtension {
    let mut patch = json!({"spec": {"template": template}});
    patch["spec"]["template"]["$patch"] = json!("replace");
    RawExtension(patch)
}

pub(super) fn template_of(revision: &ControllerRevision) -> Option<PodTemplateSpec> {
    typed(&revision.data.given()?.0["spec"]["template"]).ok()
}

impl Controller {
    /// The hash of a workload's template. A template that was restored from a dump keeps the hash
    /// that the real controller gave it, even after a rollback to it. Otherwise its pods would be
    /// replaced.
    fn hash_of<K: Object>(&self, workload: &K, template: &PodTemplateSpec) -> String {
        let own = || hash(template, None);
        let Some(real) = self.context.restored().revisions.get(workload.uid_str()) else {
            return own();
        };
        let mut first_hashes = self.first_hashes.lock();
        if real.generation.unwrap_or(1) == workload.meta().generation.unwrap_or(1) {
            first_hashes
                .entry(workload.uid_str().to_owned())
                .or_insert_with(own);
            return real.hash.clone();
        }
        let own = own();
        if first_hashes.get(workload.uid_str()) == Some(&own) {
            real.hash.clone()
        } else {
            own
        }
    }

    /// Makes `template` the newest revision of a workload, and gives its hash. Of the revisions
    /// that are not `in_use`, it keeps the newest `limit`.
    pub(super) async fn record_revision<K: Object>(
        &self,
        workload: &K,
        hash_label: &str,
        template: &PodTemplateSpec,
        limit: Option<i32>,
        in_use: &(dyn Fn(&ControllerRevision) -> bool + Sync),
    ) -> ApiResult<String> {
        let namespace = workload.namespace_str();
        let owner = meta::controller_reference(workload);
        let revisions = self.cache::<ControllerRevision>().await;
        let mut history: Vec<Arc<ControllerRevision>> = revisions.by_controller().get(&owner.uid);
        history.sort_by_key(|revision| revision.revision);
        let hash = self.hash_of(workload, template);
        let key = Key::new(namespace, &revision_name(&owner.name, &hash));
        let next = history
            .last()
            .map_or(1, |newest| newest.revision.given().unwrap_or(&0) + 1);
        if history.last().is_none_or(|newest| newest.key() != key) {
            if revisions.get(&key).is_some() {
                // An old template is back, or an orphan of an earlier workload of this name has it.
                let patch = json!({"metadata": {"ownerReferences": [owner]}, "revision": next});
                self.api.patch::<ControllerRevision>(&key, &patch).await?;
            } else {
                tracing::debug!(
                    kind = %owner.kind,
                    workload = %workload.key(),
                    %hash,
                    revision = next,
                    "recording a new template as a revision"
                );
                let mut labels = template
                    .metadata
                    .as_ref()
                    .and_then(|metadata| metadata.labels.clone())
                    .unwrap_or_default();
                labels.insert(hash_label.to_owned(), hash.clone());
                let metadata = ObjectMeta {
                    labels: Some(labels),
                    // `kubectl rollout history` finds the change cause here.
                    annotations: workload.meta().annotations.clone(),
                    owner_references: Some(vec![owner]),
                    ..meta::named(namespace, key.name())
                };
                let revision = ControllerRevision {
                    metadata,
                    revision: Optional::of(next),
                    data: Optional::of(as_patch(template)),
                };
                self.api.ensure(&revision).await?;
            }
        }
        history.retain(|revision| revision.key() != key && !in_use(revision));
        let kept = limit.unwrap_or(10).try_into().unwrap_or(0);
        for old in &history[..history.len().saturating_sub(kept)] {
            self.api
                .delete::<ControllerRevision>(&old.key(), Deletion::of(&**old))
                .await?;
        }
        Ok(hash)
    }
}
