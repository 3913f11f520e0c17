//! The claims that a StatefulSet makes from its `volumeClaimTemplates`, one of each for every pod.
//!
//! The controller never deletes a claim. It carries out the retention policy by choosing the
//! claim's owner, and the garbage collector does the rest.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/statefulset/stateful_pod_control.go`,
//! `stateful_set_utils.go`.

use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimVolumeSource, Pod, PodSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::json;

use super::StatefulSetSync;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key};

impl StatefulSetSync<'_> {
    fn templates(&self) -> &[PersistentVolumeClaim] {
        self.spec
            .volume_claim_templates
            .as_deref()
            .unwrap_or_default()
    }

    fn claim_key(&self, template: &PersistentVolumeClaim, pod: &str) -> Key {
        Key::new(
            self.set.namespace_str(),
            &format!("{}-{pod}", template.name_str()),
        )
    }

    /// Puts a volume for each claim ahead of the template's own, and in place of any of the same
    /// name.
    pub(super) fn mount_claims(&self, pod: &str, spec: &mut PodSpec) {
        for template in self.templates().iter().rev() {
            let claim_name = self.claim_key(template, pod).name().to_owned();
            let volume = Volume {
                name: template.name_str().to_owned(),
                persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                    claim_name,
                    read_only: None,
                }),
                ..Volume::default()
            };
            let volumes = spec.volumes.get_or_insert_default();
            volumes.retain(|own| own.name != volume.name);
            volumes.insert(0, volume);
        }
    }

    /// Creates those of a pod's claims that are missing. Returns whether the pod can use them all,
    /// which it cannot if one is about to go.
    pub(super) async fn create_claims(&self, pod: &str) -> ApiResult<bool> {
        let claims = self.controller.cache::<PersistentVolumeClaim>().await;
        let mut are_usable = true;
        for template in self.templates() {
            let key = self.claim_key(template, pod);
            let Some(claim) = claims.get(&key) else {
                self.create_claim(template, &key, pod).await?;
                continue;
            };
            let goes_with_earlier_pod =
                meta::controller(&claim.metadata).is_some_and(|owner| names_pod(owner, pod));
            are_usable &= !claim.is_deleting() && !goes_with_earlier_pod;
        }
        Ok(are_usable)
    }

    async fn create_claim(
        &self,
        template: &PersistentVolumeClaim,
        key: &Key,
        pod: &str,
    ) -> ApiResult {
        let mut labels = template.label_map().clone();
        labels.extend(self.spec.selector.match_labels.clone().unwrap_or_default());
        let metadata = ObjectMeta {
            labels: Some(labels),
            annotations: template.metadata.annotations.clone(),
            finalizers: template.metadata.finalizers.clone(),
            owner_references: self.owner_while_kept().map(|owner| vec![owner]),
            ..meta::named(key.namespace(), key.name())
        };
        let claim = PersistentVolumeClaim {
            metadata,
            spec: template.spec.clone(),
            status: None,
        };
        let recorder = &self.controller.recorder;
        let place = format!("Pod {pod} in StatefulSet {}", self.set.name_str());
        match self.controller.api.create(&claim).await {
            Ok(_) => {
                tracing::debug!(
                    stateful_set = %self.set.key(),
                    claim = key.name(),
                    "created a claim that a pod needs"
                );
                recorder.normal(
                    self.set,
                    "SuccessfulCreate",
                    format!("create Claim {} {place} success", key.name()),
                )
            }
            Err(error) if error.is_already_exists() => {}
            Err(error) => {
                let message = format!(
                    "create Claim {} for {place} failed error: {}",
                    key.name(),
                    error.message()
                );
                recorder.warning(self.set, "FailedCreate", message);
                return Err(error);
            }
        }
        Ok(())
    }

    /// The owner of a claim that does not go with its pod: the StatefulSet if the claim is to go
    /// with that, and otherwise none.
    fn owner_while_kept(&self) -> Option<OwnerReference> {
        let policy = self
            .spec
            .persistent_volume_claim_retention_policy
            .as_ref()?;
        (policy.when_deleted.as_deref() == Some("Delete"))
            .then(|| meta::controller_reference(self.set))
    }

    /// Gives the claims of `pod` the owner that the retention policy asks for.
    pub(super) async fn apply_retention(&self, pod: &Pod, is_surplus: bool) -> ApiResult {
        let policy = self.spec.persistent_volume_claim_retention_policy.as_ref();
        let goes_with_pod = is_surplus
            && policy.is_some_and(|policy| policy.when_scaled.as_deref() == Some("Delete"));
        for template in self.templates() {
            let key = self.claim_key(template, pod.name_str());
            let Some(claim) = self
                .controller
                .cache::<PersistentVolumeClaim>()
                .await
                .get(&key)
            else {
                continue;
            };
            let owners = claim
                .metadata
                .owner_references
                .as_deref()
                .unwrap_or_default();
            let mut wanted = owners.to_vec();
            wanted.retain(|owner| owner.uid != self.set.uid_str() && owner.uid != pod.uid_str());
            let owner = if goes_with_pod {
                Some(meta::controller_reference(pod))
            } else {
                self.owner_while_kept()
            };
            if wanted.iter().all(|other| other.controller != Some(true)) {
                wanted.extend(owner);
            } else if owner.is_some() {
                // The misspelling is upstream's.
                let message = format!(
                    "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a manging controller, \
                     the retention policy is ignored for this claim",
                    key.name()
                );
                self.controller
                    .recorder
                    .warning(self.set, "ConflictingController", message);
            }
            if wanted.len() != owners.len() || wanted.iter().any(|owner| !owners.contains(owner)) {
                let version = &claim.metadata.resource_version;
                let patch =
                    json!({"metadata": {"resourceVersion": version, "ownerReferences": wanted}});
                self.controller
                    .api
                    .patch::<PersistentVolumeClaim>(&key, &patch)
                    .await?;
            }
        }
        Ok(())
    }
}

fn names_pod(owner: &OwnerReference, pod: &str) -> bool {
    owner.kind == "Pod" && owner.name == pod
}
