//! What a pod's persistent volume claims say about where it can run.

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod};

use crate::context::Context;
use crate::machinery::Key;
use crate::machinery::meta::{self, Meta};
use crate::pod::{self, PodExt};
use crate::well_known::BIND_COMPLETED;

/// The node affinities of its volumes, or why it cannot run anywhere yet.
pub(super) fn reach(context: &Context, pod: &Pod) -> Result<Vec<NodeSelector>, String> {
    let mut selectors = Vec::new();
    for volume in pod.pod_spec().volumes.iter().flatten() {
        let Some(name) = pod::claim_name(pod, volume) else { continue };
        let is_ephemeral = volume.ephemeral.is_some();
        let claim = context.informer::<PersistentVolumeClaim>().get(&Key::new(pod.namespace_str(), &name));
        let claim = claim.ok_or_else(|| match is_ephemeral {
            true => format!("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{name}\""),
            false => format!("persistentvolumeclaim \"{name}\" not found"),
        })?;
        if is_ephemeral && !meta::is_controlled_by(&*claim, pod) {
            return Err(pod::not_its_claim(pod, &claim));
        }
        if claim.is_deleting() {
            return Err(format!("persistentvolumeclaim \"{name}\" is being deleted"));
        }
        let bound = claim.annotation(BIND_COMPLETED).and(claim.spec.as_ref());
        let volume = bound.and_then(|spec| context.informer::<PersistentVolume>().named(spec.volume_name.as_ref()?));
        let volume = volume.ok_or("pod has unbound immediate PersistentVolumeClaims")?;
        selectors.extend(volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.clone()));
    }
    Ok(selectors)
}
