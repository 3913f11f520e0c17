//! What a pod's persistent volume claims say about where it can run.

use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, Pod};

use crate::context::Context;
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::{BIND_COMPLETED, claim_names};

/// The node affinities of its volumes, or why it cannot run anywhere yet.
pub(super) fn reach(context: &Context, pod: &Pod) -> Result<Vec<NodeSelector>, String> {
    let mut selectors = Vec::new();
    for name in claim_names(pod) {
        let claim = context.informer::<PersistentVolumeClaim>().get(&Key::new(pod.namespace_str(), name));
        let claim = claim.ok_or_else(|| format!("persistentvolumeclaim \"{name}\" not found"))?;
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
