//! Binds claims to the PersistentVolumes that exist, and keeps both from being deleted while they
//! are in use.
//!
//! A claim gets the volume that is reserved for it, or else the smallest one that fits. A claim
//! that no volume fits goes to [`provisioning`]. A volume's phase follows its claim. [`ephemeral`]
//! makes the claims that pods bring with them.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/volume/persistentvolume/pv_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/volume/pvcprotection/pvc_protection_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/volume/pvprotection/pv_protection_controller.go`.
//!
//! Differences: a claim is bound at once to a volume that fits, even if its class has
//! `WaitForFirstConsumer`. This controller neither deletes nor recycles a released volume.

mod ephemeral;
mod provisioning;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Object, labels};
use crate::pod::resources::Resources;
use crate::pod::{self, PodExt};
use crate::well_known::BIND_COMPLETED;

/// The only provisioner that is modelled. Plain Kubernetes runs it.
pub(crate) const PROVISIONER: &str = "storage.kubestage.io";
/// Marks a claim or a volume whose binding the controller has chosen, and not the user.
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

pub(super) fn start(context: &Context) {
    ephemeral::start(context);
    // A key with a namespace is a claim, and one without is a volume.
    let controller = Controller::new(context, "persistent-volume-binder")
        .reporting_as("persistentvolume-controller");
    let claims = controller.follow::<PersistentVolumeClaim>();
    let volumes = controller.follow::<PersistentVolume>();
    let queue = controller.queue.clone();
    claims.on_event(move |claim| {
        if let Some(name) = volume_name(claim) {
            queue.add(Key::cluster(name));
        }
    });
    let queue = controller.queue.clone();
    volumes.on_event(move |volume| {
        if let Some(claim) = holder(volume) {
            queue.add(key_of(claim));
        }
    });
    let queue = controller.queue.clone();
    let retry_unbound = move || {
        claims
            .list()
            .iter()
            .filter(|claim| !is_bound(claim))
            .for_each(|claim| queue.add(claim.key()))
    };
    let retry = retry_unbound.clone();
    volumes.on_event(move |_| retry());
    controller
        .context
        .informer::<StorageClass>()
        .on_event(move |_| retry_unbound());
    let queue = controller.queue.clone();
    controller.pods.on_event(move |pod| {
        pod::claim_names(pod).for_each(|name| queue.add(Key::new(pod.namespace_str(), &name)))
    });
    controller.run(|controller, key| {
        if key.namespace().is_empty() {
            sync_volume(controller, key).boxed()
        } else {
            sync_claim(controller, key).boxed()
        }
    });
}

fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim
        .spec
        .as_ref()?
        .volume_name
        .as_deref()
        .filter(|name| !name.is_empty())
}

/// The claim's class. It is `None` if the claim leaves that to the default, and empty if the claim
/// asks for no class.
pub(super) fn class_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    let in_spec = claim
        .spec
        .as_ref()
        .and_then(|spec| spec.storage_class_name.as_deref());
    claim
        .annotation("volume.beta.kubernetes.io/storage-class")
        .or(in_spec)
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim
        .status
        .as_ref()
        .is_some_and(|status| status.phase.as_deref() == Some("Bound"))
}

/// The claim that a volume is bound to, or kept for.
fn holder(volume: &PersistentVolume) -> Option<&ObjectReference> {
    volume.spec.as_ref()?.claim_ref.as_ref()
}

fn key_of(claim: &ObjectReference) -> Key {
    Key::new(
        claim.namespace.as_deref().unwrap_or_default(),
        claim.name.as_deref().unwrap_or_default(),
    )
}

fn is_kept_for(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> bool {
    holder(volume).is_some_and(|holder| {
        key_of(holder) == claim.key()
            && holder
                .uid
                .as_deref()
                .is_none_or(|uid| uid == claim.uid_str())
    })
}

fn size(volume: &PersistentVolume) -> i64 {
    Resources::of(volume.spec.as_ref().and_then(|spec| spec.capacity.as_ref())).get("storage")
}

/// Why `volume` cannot serve `claim`, whoever holds it.
fn mismatch(volume: &PersistentVolume, claim: &PersistentVolumeClaim) -> Option<String> {
    let offer = volume.spec.as_ref()?;
    let need = claim.spec.as_ref()?;
    let requests = need
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.as_ref());
    let is_offered = |mode: &String| {
        offer
            .access_modes
            .iter()
            .flatten()
            .any(|offered| offered == mode)
    };
    if volume.is_deleting() {
        return Some(format!(
            "the volume is marked for deletion {:?}",
            volume.name_str()
        ));
    }
    let cause = if size(volume) < Resources::of(requests).get("storage") {
        "requested PV is too small"
    } else if offer.storage_class_name.as_deref().unwrap_or_default()
        != class_name(claim).unwrap_or_default()
    {
        "storageClassName does not match"
    } else if offer.volume_mode != need.volume_mode {
        "incompatible volumeMode"
    } else if !need.access_modes.iter().flatten().all(is_offered) {
        "incompatible accessMode"
    } else {
        return None;
    };
    Some(cause.to_owned())
}

async fn sync_claim(controller: &Controller, key: Key) -> ApiResult {
    let Some(claim) = controller.cache::<PersistentVolumeClaim>().await.get(&key) else {
        return Ok(());
    };
    if claim.is_deleting() {
        let pods = controller.pods.in_namespace(key.namespace());
        let used = pods.iter().any(|pod| {
            pod.node_name().is_some() && pod::claim_names(pod).any(|name| name == key.name())
        });
        return if used {
            Ok(())
        } else {
            unprotect(controller, &*claim, "kubernetes.io/pvc-protection").await
        };
    }
    let volumes = controller.cache::<PersistentVolume>().await;
    if let Some(name) = volume_name(&claim) {
        return sync_naming_claim(controller, &claim, volumes.named(name).as_deref()).await;
    }
    let selector = claim.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    let mut fitting = volumes.list();
    fitting.retain(|volume| {
        let is_selected =
            selector.is_none_or(|selector| labels::matches(selector, volume.label_map()));
        (is_kept_for(volume, &claim) || (holder(volume).is_none() && is_selected))
            && mismatch(volume, &claim).is_none()
    });
    match fitting
        .iter()
        .min_by_key(|volume| (holder(volume).is_none(), size(volume)))
    {
        Some(volume) => bind(controller, &claim, volume).await,
        None => provisioning::request(controller, &claim).await,
    }
}

/// Syncs a claim that has a `volumeName`. `volume` is the one of that name, if there is one.
async fn sync_naming_claim(
    controller: &Controller,
    claim: &PersistentVolumeClaim,
    volume: Option<&PersistentVolume>,
) -> ApiResult {
    let warn = |reason: &str, message: String| controller.recorder.warning(claim, reason, message);
    match volume {
        None if is_bound(claim) => {
            let patch = json!({"status": {"phase": "Lost", "accessModes": null, "capacity": null}});
            controller
                .api
                .patch_status::<PersistentVolumeClaim>(&claim.key(), &patch)
                .await?;
            warn(
                "ClaimLost",
                "Bound claim has lost its PersistentVolume. Data on the volume is lost!".to_owned(),
            );
        }
        Some(volume) if !is_bound(claim) => {
            let name = volume.name_str();
            if is_kept_for(volume, claim) {
                bind(controller, claim, volume).await?;
            } else if holder(volume).is_some() {
                warn(
                    "FailedBinding",
                    format!("volume {name:?} already bound to a different claim."),
                );
            } else if let Some(cause) = mismatch(volume, claim) {
                warn(
                    "VolumeMismatch",
                    format!("Cannot bind to requested volume {name:?}: {cause}"),
                );
            } else {
                bind(controller, claim, volume).await?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// Points the volume at the claim, then the claim at the volume, and then marks the claim as bound.
async fn bind(
    controller: &Controller,
    claim: &PersistentVolumeClaim,
    volume: &PersistentVolume,
) -> ApiResult {
    tracing::debug!(
        claim = %claim.key(),
        volume = volume.name_str(),
        "binding the claim to the volume"
    );
    let api = &controller.api;
    let version = &volume.metadata.resource_version;
    let mut patch = json!({
        "metadata": {"resourceVersion": version},
        "spec": {"claimRef": meta::reference(claim)}
    });
    if holder(volume).is_none() {
        patch["metadata"]["annotations"] = json!({BOUND_BY_CONTROLLER: "yes"});
    }
    api.patch::<PersistentVolume>(&volume.key(), &patch).await?;

    let mut patch = json!({
        "metadata": {"annotations": {BIND_COMPLETED: "yes"}},
        "spec": {"volumeName": volume.name_str()}
    });
    if volume_name(claim).is_none() {
        patch["metadata"]["annotations"][BOUND_BY_CONTROLLER] = json!("yes");
    }
    api.patch::<PersistentVolumeClaim>(&claim.key(), &patch)
        .await?;

    let offer = volume.spec.clone().unwrap_or_default();
    let patch = json!({"status": {
        "phase": "Bound",
        "accessModes": offer.access_modes,
        "capacity": offer.capacity
    }});
    api.patch_status::<PersistentVolumeClaim>(&claim.key(), &patch)
        .await
        .map(drop)
}

async fn sync_volume(controller: &Controller, key: Key) -> ApiResult {
    let Some(volume) = controller.cache::<PersistentVolume>().await.get(&key) else {
        return Ok(());
    };
    let holder = holder(&volume).filter(|holder| holder.uid.is_some());
    let claims = controller.cache::<PersistentVolumeClaim>().await;
    let phase = holder.map_or("Available", |holder| {
        let key = key_of(holder);
        if claims
            .get(&key)
            .is_some_and(|claim| claim.metadata.uid == holder.uid)
        {
            "Bound"
        } else {
            "Released"
        }
    });
    if volume.is_deleting() && phase != "Bound" {
        return unprotect(controller, &*volume, "kubernetes.io/pv-protection").await;
    }
    if volume
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        != Some(phase)
    {
        controller
            .api
            .patch_status::<PersistentVolume>(&key, &json!({"status": {"phase": phase}}))
            .await?;
    }
    Ok(())
}

/// Lets an object that is being deleted go, as nothing uses it.
async fn unprotect<K: Object>(controller: &Controller, object: &K, finalizer: &str) -> ApiResult {
    if object
        .meta()
        .finalizers
        .iter()
        .flatten()
        .any(|held| held == finalizer)
    {
        tracing::debug!(
            object = %object.key(),
            finalizer,
            "removing the protection, as the object is not in use"
        );
        controller
            .api
            .patch::<K>(
                &object.key(),
                &meta::without_finalizer(object.meta(), finalizer),
            )
            .await?;
    }
    Ok(())
}
