//! Binds claims to the PersistentVolumes that exist, and holds both while they are in use. It provisions nothing.

use futures::FutureExt;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Object, labels};
use crate::pod::resources::Resources;
use crate::pod::{self, BIND_COMPLETED, PodExt};

/// The only provisioner that is modelled. Plain Kubernetes runs it.
pub(crate) const PROVISIONER: &str = "storage.kubestage.io";

pub(super) fn start(context: &Context) {
    // A key with a namespace is a claim, and one without is a volume.
    let controller = Controller::new(context, "persistent-volume-binder");
    let (claims, volumes) = (controller.follow::<PersistentVolumeClaim>(), controller.follow::<PersistentVolume>());
    let queue = controller.queue.clone();
    claims.on_event(move |claim| volume_name(claim).into_iter().for_each(|name| queue.add(Key::cluster(name))));
    let queue = controller.queue.clone();
    volumes.on_event(move |_| {
        claims.list().iter().filter(|claim| !is_bound(claim)).for_each(|claim| queue.add(claim.key()))
    });
    let queue = controller.queue.clone();
    controller
        .pods
        .on_event(move |pod| pod::claim_names(pod).for_each(|name| queue.add(Key::new(pod.namespace_str(), name))));
    controller.run(|controller, key| {
        if key.namespace().is_empty() {
            sync_volume(controller, key).boxed()
        } else {
            sync_claim(controller, key).boxed()
        }
    });
}

fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref().filter(|name| !name.is_empty())
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

/// The size of `volume`, if it will do for `claim`, and whether it is still free rather than kept for that claim.
fn fit(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Option<(bool, i64)> {
    let (offer, need) = (volume.spec.as_ref()?, claim.spec.as_ref()?);
    let size = Resources::of(offer.capacity.as_ref()).get("storage");
    let kept_for_it = |holder: &k8s_openapi::api::core::v1::ObjectReference| {
        (&holder.namespace, &holder.name) == (&claim.metadata.namespace, &claim.metadata.name)
            && holder.uid.as_deref().is_none_or(|uid| uid == claim.uid_str())
    };
    let suits = !volume.is_deleting()
        && offer.claim_ref.as_ref().is_none_or(kept_for_it)
        && volume_name(claim).is_none_or(|name| name == volume.name_str())
        && size
            >= Resources::of(need.resources.as_ref().and_then(|resources| resources.requests.as_ref())).get("storage")
        && offer.storage_class_name.as_deref().unwrap_or_default()
            == need.storage_class_name.as_deref().unwrap_or_default()
        && offer.volume_mode == need.volume_mode
        && need
            .access_modes
            .iter()
            .flatten()
            .all(|mode| offer.access_modes.iter().flatten().any(|offered| offered == mode))
        && need.selector.as_ref().is_none_or(|selector| labels::matches(selector, volume.label_map()));
    suits.then_some((offer.claim_ref.is_none(), size))
}

async fn sync_claim(controller: &Controller, key: Key) -> ApiResult {
    let Some(claim) = controller.cache::<PersistentVolumeClaim>().await.get(&key) else { return Ok(()) };
    if claim.is_deleting() {
        let pods = controller.pods.in_namespace(key.namespace());
        let used =
            pods.iter().any(|pod| pod.node_name().is_some() && pod::claim_names(pod).any(|name| name == key.name()));
        return if used { Ok(()) } else { unprotect(controller, &*claim, "kubernetes.io/pvc-protection").await };
    }
    if is_bound(&claim) {
        return Ok(());
    }
    let volumes = controller.cache::<PersistentVolume>().await.list();
    let best = volumes.iter().filter_map(|volume| Some((fit(volume, &claim)?, volume))).min_by_key(|(rank, _)| *rank);
    let Some((volume, offer)) = best.and_then(|(_, volume)| Some((volume, volume.spec.as_ref()?))) else {
        let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or_default();
        let class = controller.cache::<StorageClass>().await.named(class);
        if class.is_none_or(|class| class.provisioner != PROVISIONER) {
            let message = "no PersistentVolume fits this claim, and provisioners are not modelled";
            super::unmodelled::report(controller, &*claim, message);
        }
        return Ok(());
    };
    let api = &controller.api;
    let patch = json!({"metadata": {"resourceVersion": volume.metadata.resource_version}, "spec": {"claimRef": meta::reference(&*claim)}});
    api.patch::<PersistentVolume>(&volume.key(), &patch).await?;
    let patch =
        json!({"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume.name_str()}});
    api.patch::<PersistentVolumeClaim>(&key, &patch).await?;
    let patch = json!({"status": {"phase": "Bound", "accessModes": offer.access_modes, "capacity": offer.capacity}});
    api.patch_status::<PersistentVolumeClaim>(&key, &patch).await.map(drop)
}

async fn sync_volume(controller: &Controller, key: Key) -> ApiResult {
    let Some(volume) = controller.cache::<PersistentVolume>().await.get(&key) else { return Ok(()) };
    let holder = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()).filter(|holder| holder.uid.is_some());
    let claims = controller.cache::<PersistentVolumeClaim>().await;
    let phase = holder.map_or("Available", |holder| {
        let key = Key::new(holder.namespace.as_deref().unwrap_or_default(), holder.name.as_deref().unwrap_or_default());
        if claims.get(&key).is_some_and(|claim| claim.metadata.uid == holder.uid) { "Bound" } else { "Released" }
    });
    if volume.is_deleting() && phase != "Bound" {
        return unprotect(controller, &*volume, "kubernetes.io/pv-protection").await;
    }
    if volume.status.as_ref().and_then(|status| status.phase.as_deref()) != Some(phase) {
        controller.api.patch_status::<PersistentVolume>(&key, &json!({"status": {"phase": phase}})).await?;
    }
    Ok(())
}

async fn unprotect<K: Object>(controller: &Controller, object: &K, finalizer: &str) -> ApiResult {
    if object.meta().finalizers.iter().flatten().any(|held| held == finalizer) {
        controller.api.patch::<K>(&object.key(), &meta::without_finalizer(object.meta(), finalizer)).await?;
    }
    Ok(())
}
