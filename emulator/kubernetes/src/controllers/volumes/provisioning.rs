//! What becomes of a claim that no volume fits: it is handed to its class's provisioner, or an
//! event says why not.
//!
//! A claim without a class first gets the default one. Handing over means setting the annotations
//! that name the provisioner, which then makes a volume by itself. This is the work of
//! `syncUnboundClaim` and `provisionClaim`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/volume/persistentvolume/pv_controller.go`.
//!
//! Differences: the scheduler never selects a node for a claim of a `WaitForFirstConsumer` class.
//! Such a claim gets a `NotModelled` event once a pod waits for it, unless its provisioner is the
//! emulator's own, which needs no node.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::json;

use super::{PROVISIONER, class_name};
use crate::controllers::{Controller, unmodelled};
use crate::machinery::ApiResult;
use crate::machinery::meta::Meta;
use crate::pod::{self, PodExt};

const ASSIGNED_TO: &str = "volume.kubernetes.io/storage-provisioner";
const BETA_ASSIGNED_TO: &str = "volume.beta.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const DEFAULT_MARKS: [&str; 2] = [
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
];
/// The prefix of the provisioners that were once part of Kubernetes.
const BUILT_IN: &str = "kubernetes.io/";
/// Those of them that a CSI driver has taken over.
const MIGRATED: [(&str, &str); 7] = [
    ("aws-ebs", "ebs.csi.aws.com"),
    ("azure-disk", "disk.csi.azure.com"),
    ("azure-file", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gce-pd", "pd.csi.storage.gke.io"),
    ("portworx-volume", "pxd.portworx.com"),
    ("vsphere-volume", "csi.vsphere.vmware.com"),
];

pub(super) async fn request(controller: &Controller, claim: &PersistentVolumeClaim) -> ApiResult {
    let classes = controller.cache::<StorageClass>().await;
    let name = class_name(claim);
    if name.is_none() {
        let is_default = |class: &StorageClass| {
            DEFAULT_MARKS
                .iter()
                .any(|mark| class.annotation(mark) == Some("true"))
        };
        // Of several default classes, the newest holds, and then the first by name.
        let defaults = classes
            .list()
            .into_iter()
            .rev()
            .filter(|class| is_default(class));
        if let Some(default) = defaults.max_by_key(|class| class.created()) {
            let patch = json!({"spec": {"storageClassName": default.name_str()}});
            return controller
                .api
                .patch::<PersistentVolumeClaim>(&claim.key(), &patch)
                .await
                .map(drop);
        }
    }
    let Some(name) = name.filter(|name| !name.is_empty()) else {
        let message = "no persistent volumes available for this claim and no storage class is set";
        controller.recorder.normal(claim, "FailedBinding", message);
        return Ok(());
    };
    let Some(class) = classes.named(name) else {
        let message = format!("storageclass.storage.k8s.io {name:?} not found");
        controller
            .recorder
            .warning(claim, "ProvisioningFailed", message);
        return Ok(());
    };
    let is_delayed = class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer");
    if is_delayed && claim.annotation(SELECTED_NODE).is_none() {
        explain_delay(controller, claim, &class);
        return Ok(());
    }
    assign(controller, claim, &class.provisioner).await
}

/// Says in an event what a claim of a `WaitForFirstConsumer` class waits for.
fn explain_delay(controller: &Controller, claim: &PersistentVolumeClaim, class: &StorageClass) {
    let mut waiting = controller.pods.in_namespace(claim.namespace_str());
    waiting.retain(|pod| pod.node_name().is_none() && !pod.has_ended());
    waiting.retain(|pod| pod::claim_names(pod).any(|name| name == claim.name_str()));
    if waiting.is_empty() {
        let message = "waiting for first consumer to be created before binding";
        return controller
            .recorder
            .normal(claim, "WaitForFirstConsumer", message);
    }
    let names = waiting
        .iter()
        .map(|pod| pod.name_str())
        .collect::<Vec<_>>()
        .join(",");
    let noun = if waiting.len() == 1 { "pod" } else { "pods" };
    controller.recorder.normal(
        claim,
        "WaitForPodScheduled",
        format!("waiting for {noun} {names} to be scheduled"),
    );
    if class.provisioner != PROVISIONER {
        unmodelled::report(
            controller,
            claim,
            "the scheduler's choice of a node for a claim is not modelled",
        );
    }
}

/// Hands the claim to `provisioner`, or to the CSI driver that has replaced that.
async fn assign(
    controller: &Controller,
    claim: &PersistentVolumeClaim,
    provisioner: &str,
) -> ApiResult {
    let driver = match provisioner.strip_prefix(BUILT_IN) {
        Some(plugin) => MIGRATED
            .iter()
            .find(|(old, _)| *old == plugin)
            .map(|(_, driver)| *driver),
        None => Some(provisioner),
    };
    let Some(driver) = driver else {
        let message = format!("no volume plugin matched name: {provisioner}");
        controller
            .recorder
            .warning(claim, "ProvisioningFailed", message);
        return Ok(());
    };
    if claim.annotation(ASSIGNED_TO) != Some(driver) {
        tracing::debug!(
            claim = %claim.key(),
            provisioner = driver,
            "handing the claim to its provisioner, as no volume fits"
        );
        let patch =
            json!({"metadata": {"annotations": {ASSIGNED_TO: driver, BETA_ASSIGNED_TO: driver}}});
        controller
            .api
            .patch::<PersistentVolumeClaim>(&claim.key(), &patch)
            .await?;
    }
    let message = format!(
        "Waiting for a volume to be created either by the external provisioner '{driver}' or manually by the system \
         administrator. If volume creation is delayed, please verify that the provisioner is running and correctly \
         registered."
    );
    controller
        .recorder
        .normal(claim, "ExternalProvisioning", message);
    Ok(())
}
