//! What a pod's persistent volume claims say about where it can run.
//!
//! Every claim must exist and be bound, or the pod can run nowhere yet. A bound volume's node
//! affinity then limits the nodes.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding/volume_binding.go`,
//! `binder.go`.
//!
//! Differences: the scheduler binds no claim, and selects no node for one. So it refuses a pod with
//! any unbound claim, even if the claim's class has `WaitForFirstConsumer`.

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod};

use crate::context::Context;
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::{self, ForeignClaim, PodExt};
use crate::well_known::BIND_COMPLETED;

/// Why a pod's volumes keep it from every node. The words go into the message of the refusal.
#[derive(Debug, thiserror::Error)]
pub(super) enum VolumeError {
    #[error("persistentvolumeclaim \"{0}\" not found")]
    NoClaim(String),
    #[error("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{0}\"")]
    NoEphemeralClaim(String),
    #[error(transparent)]
    ForeignClaim(#[from] ForeignClaim),
    #[error("persistentvolumeclaim \"{0}\" is being deleted")]
    ClaimIsTerminating(String),
    #[error("pod has unbound immediate PersistentVolumeClaims")]
    Unbound,
}

/// The node affinities of the pod's volumes.
pub(super) fn node_affinities(
    context: &Context,
    pod: &Pod,
) -> Result<Vec<NodeSelector>, VolumeError> {
    let mut selectors = Vec::new();
    for volume in pod.pod_spec().volumes.iter().flatten() {
        let Some(name) = pod::claim_name(pod, volume) else {
            continue;
        };
        let is_ephemeral = volume.ephemeral.is_some();
        let claim = context
            .informer::<PersistentVolumeClaim>()
            .get(&Key::new(pod.namespace_str(), &name));
        let Some(claim) = claim else {
            return Err(if is_ephemeral {
                VolumeError::NoEphemeralClaim(name)
            } else {
                VolumeError::NoClaim(name)
            });
        };
        if is_ephemeral {
            pod::check_owns_claim(pod, &claim)?;
        }
        if claim.is_deleting() {
            return Err(VolumeError::ClaimIsTerminating(name));
        }
        let bound = claim.annotation(BIND_COMPLETED).and(claim.spec.as_ref());
        let volume = bound.and_then(|spec| {
            context
                .informer::<PersistentVolume>()
                .named(spec.volume_name.as_ref()?)
        });
        let volume = volume.ok_or(VolumeError::Unbound)?;
        selectors.extend(
            volume
                .spec
                .as_ref()
                .and_then(|spec| spec.node_affinity.as_ref()?.required.clone()),
        );
    }
    Ok(selectors)
}
