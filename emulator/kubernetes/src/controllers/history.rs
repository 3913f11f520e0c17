//! The hashes of pod templates, and the ControllerRevisions that keep old templates.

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

/// On the pods of both kinds, and on a DaemonSet's revisions.
pub(super) const REVISION_LABEL: &str = "controller-revision-hash";
/// On a StatefulSet's revisions.
pub(super) const HASH_LABEL: &str = "controller.kubernetes.io/hash";

/// Ten characters that stand for `template`, and cannot spell a word.
pub(super) fn hash(template: &PodTemplateSpec, collisions: Option<i32>) -> String {
    const DIGITS: &[u8; 10] = b"456789bcdf";
    let text = serde_json::to_vec(&(template, collisions)).unwrap_or_default();
    let number = Seed::default().derive(text).value();
    (0..10).map(|place| char::from(DIGITS[(number / 10u64.pow(place) % 10) as usize])).collect()
}

/// The name of the revision of the workload `name` with this hash.
pub(super) fn revision_name(name: &str, hash: &str) -> String {
    format!("{}-{hash}", &name[..name.floor_char_boundary(242)])
}

pub(super) fn template_of(revision: &ControllerRevision) -> Option<PodTemplateSpec> {
    typed(&revision.data.given()?.0["spec"]["template"]).ok()
}

impl Controller {
    /// The template that a dump has keeps the hash that the real controller gave it, or else its pods would be replaced.
    fn hash_of<K: Object>(&self, workload: &K, template: &PodTemplateSpec) -> String {
        let own = || hash(template, None);
        let Some(real) = self.context.restored().revisions.get(workload.uid_str()) else { return own() };
        let mut first_hashes = self.first_hashes.lock();
        if real.generation.unwrap_or(1) == workload.meta().generation.unwrap_or(1) {
            first_hashes.entry(workload.uid_str().to_owned()).or_insert_with(own);
            return real.hash.clone();
        }
        let own = own();
        if first_hashes.get(workload.uid_str()) == Some(&own) { real.hash.clone() } else { own }
    }

    /// Makes `template` the newest revision of a workload, and gives its hash. Of the revisions that are not
    /// `in_use`, it keeps the newest `limit`.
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
        let next = history.last().map_or(1, |newest| newest.revision.given().unwrap_or(&0) + 1);
        if history.last().is_none_or(|newest| newest.key() != key) {
            if revisions.get(&key).is_some() {
                // An old template is back, or an orphan of an earlier workload of this name has it.
                let patch = json!({"metadata": {"ownerReferences": [owner]}, "revision": next});
                self.api.patch::<ControllerRevision>(&key, &patch).await?;
            } else {
                let mut labels =
                    template.metadata.as_ref().and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
                labels.insert(hash_label.to_owned(), hash.clone());
                let mut data = json!({"spec": {"template": template}});
                data["spec"]["template"]["$patch"] = json!("replace");
                let metadata = ObjectMeta {
                    labels: Some(labels),
                    // `kubectl rollout history` finds the change cause here.
                    annotations: workload.meta().annotations.clone(),
                    owner_references: Some(vec![owner]),
                    ..meta::named(namespace, key.name())
                };
                self.api
                    .ensure(&ControllerRevision {
                        metadata,
                        revision: Optional::of(next),
                        data: Optional::of(RawExtension(data)),
                    })
                    .await?;
            }
        }
        history.retain(|revision| revision.key() != key && !in_use(revision));
        for old in &history[..history.len().saturating_sub(limit.unwrap_or(10).try_into().unwrap_or_default())] {
            self.api.delete::<ControllerRevision>(&old.key(), Deletion::of(&**old)).await?;
        }
        Ok(hash)
    }
}
