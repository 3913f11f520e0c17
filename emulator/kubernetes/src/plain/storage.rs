//! The default StorageClass, and the provisioner that makes and deletes its volumes.
//!
//! For each unbound claim of a class that names it, the provisioner makes a volume that is reserved
//! for that claim. It leaves the binding to the controller manager. It deletes a volume that has
//! been released, unless the class says to retain it.
//!
//! Upstream: `kubernetes-sigs/sig-storage-lib-external-provisioner/controller/controller.go`.
//!
//! Differences: no storage stands behind a volume, though the runtime gives an executable a folder
//! for each claim. Every node can reach every volume. A volume is provisioned at once, whatever its
//! class's `volumeBindingMode` says.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use kubestage_sim::Identity;
use serde_json::{Value, json};

use crate::context::Context;
use crate::controllers::PROVISIONER;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Api, ApiResult, Deletion, ErrorExt, Key, Queue, Resource};

const NAME: &str = "storage-provisioner";
const CLASS: &str = "kubestage";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const WORKERS: usize = 4;

/// The manifest of the StorageClass.
pub(super) fn class(is_default: bool) -> Value {
    let annotations =
        json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": CLASS, "annotations": annotations},
        "provisioner": PROVISIONER,
    })
}

pub(super) fn start(context: &Context) {
    let identity = Identity::admin(format!("system:serviceaccount:kube-system:{NAME}"));
    let own = context.of_fake(&identity);
    let api = own.api(identity, NAME);
    // A key with a namespace is a claim, and one without is a volume.
    let queue = Queue::new();
    let claims = own.informer::<PersistentVolumeClaim>();
    let keys = queue.clone();
    claims.on_event(move |claim| keys.add(claim.key()));
    let keys = queue.clone();
    own.informer::<PersistentVolume>()
        .on_event(move |volume| keys.add(volume.key()));
    let keys = queue.clone();
    own.informer::<StorageClass>()
        .on_event(move |_| claims.list().iter().for_each(|claim| keys.add(claim.key())));
    context.spawn(NAME, async move {
        let sync = async |key: Key| match key.namespace() {
            "" => reclaim(&own, &api, &key).await,
            _ => provision(&own, &api, &key).await,
        };
        queue.run(WORKERS, sync).await;
    });
}

async fn provision(context: &Context, api: &Api, key: &Key) -> ApiResult {
    let Some(claim) = context.informer::<PersistentVolumeClaim>().get(key) else {
        return Ok(());
    };
    let Some(spec) = &claim.spec else {
        return Ok(());
    };
    let is_bound = spec
        .volume_name
        .as_ref()
        .is_some_and(|name| !name.is_empty());
    if is_bound || claim.is_deleting() {
        return Ok(());
    }
    let class = spec
        .storage_class_name
        .as_ref()
        .and_then(|name| context.informer::<StorageClass>().named(name));
    let Some(class) = class.filter(|class| class.provisioner == PROVISIONER) else {
        return Ok(());
    };
    let name = format!("pvc-{}", claim.uid_str());
    if context
        .informer::<PersistentVolume>()
        .named(&name)
        .is_some()
    {
        return Ok(());
    }
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {PROVISIONED_BY: PROVISIONER}},
        "spec": {
            "accessModes": spec.access_modes,
            "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
            "claimRef": meta::reference(&*claim),
            "csi": {"driver": PROVISIONER, "volumeHandle": name},
            "persistentVolumeReclaimPolicy": class.reclaim_policy,
            "storageClassName": class.name_str(),
            "volumeMode": spec.volume_mode,
        },
    });
    tracing::debug!(claim = %key, volume = %name, "provisioning a volume for the claim");
    match api
        .create_raw(
            Resource::of::<PersistentVolume>(),
            "",
            volume.to_string().into(),
        )
        .await
    {
        Err(error) if !error.is_already_exists() => Err(error),
        _ => Ok(()),
    }
}

/// Deletes a volume of this provisioner whose claim has gone, unless the volume is to be retained.
async fn reclaim(context: &Context, api: &Api, key: &Key) -> ApiResult {
    let Some(volume) = context.informer::<PersistentVolume>().get(key) else {
        return Ok(());
    };
    let is_own = volume.annotation(PROVISIONED_BY) == Some(PROVISIONER);
    let phase = volume
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref());
    let policy = volume
        .spec
        .as_ref()
        .and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    if is_own && phase == Some("Released") && policy == Some("Delete") && !volume.is_deleting() {
        tracing::debug!(volume = %key, "deleting the volume, as its claim has gone");
        api.delete::<PersistentVolume>(key, Deletion::of(&*volume))
            .await?;
    }
    Ok(())
}
