//! Validates PersistentVolumes.
//!
//! A volume has exactly one source, which `volume_source` checks. An update may not change the
//! source, the volume mode or an existing node affinity, apart from a few exceptions noted here.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/volume/validation/pv_validation.go`,
//! `k8s.io/kubernetes/pkg/api/persistentvolume/util.go`.

use serde_json::Value;

use super::pod::placement;
use super::volume_source::{self, Holder};
use super::{claim, node, resources, warn_of_annotation};
use crate::field::Field;
use crate::json::Json;
use crate::names;

const MOUNT_OPTIONS: &str = "volume.beta.kubernetes.io/mount-options";
const INLINE: &str = "in the context of inline volumes";

/// The kinds of source in the order in which Kubernetes looks at them. If a volume has several, all
/// but the first are refused.
const SOURCES: [&str; 22] = [
    "hostPath",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "glusterfs",
    "flocker",
    "nfs",
    "rbd",
    "quobyte",
    "cephfs",
    "iscsi",
    "cinder",
    "fc",
    "flexVolume",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "scaleIO",
    "local",
    "storageos",
    "csi",
];

/// The sources whose plugin reads the annotation for mount options.
const WITH_MOUNT_OPTIONS: [&str; 13] = [
    "awsElasticBlockStore",
    "azureDisk",
    "azureFile",
    "cephfs",
    "cinder",
    "gcePersistentDisk",
    "glusterfs",
    "iscsi",
    "nfs",
    "photonPersistentDisk",
    "quobyte",
    "rbd",
    "vsphereVolume",
];

pub(crate) fn volume(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    access_and_source(&spec);
    capacity(&spec.get("capacity"));
    spec.get("persistentVolumeReclaimPolicy")
        .one_of(&["Delete", "Recycle", "Retain"]);
    if let Some(affinity) = spec.find("nodeAffinity") {
        let required = affinity.get("required");
        if required.require_because("must specify required node constraints") {
            placement::node_selector(&required);
        }
    }
    if volume_source::is_long_iscsi_name(object.value.name(), &spec.get("iscsi")) {
        spec.get("iscsi.targetPortal")
            .renamed("iscsi.targetportal")
            .invalid(volume_source::LONG_ISCSI_NAME);
    }
    let is_host_root =
        spec.has("hostPath") && std::path::Path::new(spec.text("hostPath.path")) == "/";
    if is_host_root && spec.text("persistentVolumeReclaimPolicy") == "Recycle" {
        spec.get("persistentVolumeReclaimPolicy")
            .forbidden("may not be 'recycle' for a hostPath mount of '/'");
    }
    spec.get("storageClassName")
        .check_optional(names::dns_subdomain);
    spec.get("volumeMode")
        .optional_one_of(&["Block", "Filesystem"]);
    if let Some(class) = spec.find("volumeAttributesClassName") {
        if class.require_because("an empty string is disallowed") {
            class.check(names::dns_subdomain);
        }
        spec.get("csi")
            .require_because("has to be specified when using volumeAttributesClassName");
    }
    if object.value.annotation(MOUNT_OPTIONS).is_some()
        && !WITH_MOUNT_OPTIONS.iter().any(|kind| spec.has(kind))
    {
        let annotations = object.get("metadata.annotations");
        annotations
            .child(MOUNT_OPTIONS)
            .forbidden("may not specify mount options for this volume type");
    }
    if let Some(old) = old {
        update(&spec, &old["spec"]);
    }
    warn(object);
}

/// Checks the spec in a VolumeAttachment that stands for a pod's inline volume.
pub(super) fn inline(spec: &Field) {
    let unusable = ["claimRef", "capacity", "nodeAffinity", "storageClassName"];
    spec.forbid_all(&unusable, format_args!("may not be specified {INLINE}"));
    spec.get("csi")
        .require_because(format_args!("has to be specified {INLINE}"));
    access_and_source(spec);
    if let Some(policy) = spec
        .find("persistentVolumeReclaimPolicy")
        .filter(|policy| policy.str() != "Retain")
    {
        policy.forbidden(format_args!("may only be Retain {INLINE}"));
    }
    if let Some(mode) = spec
        .find("volumeMode")
        .filter(|mode| mode.str() != "Filesystem")
    {
        mode.forbidden(format_args!(
            "may not specify volumeMode other than Filesystem {INLINE}"
        ));
    }
}

fn access_and_source(spec: &Field) {
    spec.get("accessModes").require();
    claim::access_modes(&spec.get("accessModes"));
    let check = |kind: &str, source: &Field| {
        volume_source::validate(kind, source, Holder::PersistentVolume)
    };
    // Kubernetes lets a flexVolume stand beside a source that it looks at earlier.
    let is_flex_exempt = SOURCES
        .iter()
        .take_while(|kind| **kind != "flexVolume")
        .any(|kind| spec.has(kind));
    let kinds: Vec<_> = SOURCES
        .into_iter()
        .filter(|kind| !is_flex_exempt || *kind != "flexVolume")
        .collect();
    if volume_source::only_one(spec, &kinds, check) == Some("local") {
        spec.get("nodeAffinity")
            .require_because("Local volume requires node affinity");
    }
    if is_flex_exempt && let Some(flex) = spec.find("flexVolume") {
        check("flexVolume", &flex);
    }
}

fn capacity(capacity: &Field) {
    capacity.require();
    if capacity.len() != 1 || !capacity.has("storage") {
        capacity.error(
            crate::field::Reason::NotSupported,
            Some(capacity.value),
            r#"supported values: "storage""#,
        );
    }
    for (_, size) in capacity.entries() {
        resources::size(&size);
        resources::positive(&size);
    }
}

fn update(spec: &Field, old: &Value) {
    // The old spec with the new source, which must equal the old spec. Only a Secret for expansion
    // may be added to the source.
    let mut changed = old.clone();
    for kind in &SOURCES {
        changed.copy_from(spec.value, kind);
    }
    if !old.has("csi.controllerExpandSecretRef") {
        changed.unset("csi.controllerExpandSecretRef");
    }
    if changed != *old {
        let changes = spec.changes(old, &changed);
        let problem = format!("spec.persistentvolumesource is immutable after creation\n{changes}");
        spec.get("persistentvolumesource").forbidden(problem);
    }
    spec.get("volumeMode")
        .moved_to("volumeMode")
        .unchanged_from(&old["volumeMode"]);
    let affinity = spec.get("nodeAffinity");
    if old.has("nodeAffinity") && !is_same_but_for_beta_labels(affinity.value, &old["nodeAffinity"])
    {
        affinity
            .moved_to("nodeAffinity")
            .invalid("field is immutable, except for updating from beta label to GA");
    }
    if old.has("volumeAttributesClassName") && !spec.has("volumeAttributesClassName") {
        spec.get("volumeAttributesClassName")
            .forbidden("update from non-nil value to nil is forbidden");
    }
}

fn is_same_but_for_beta_labels(affinity: &Value, old: &Value) -> bool {
    const TERMS: &str = "required.nodeSelectorTerms";
    let mut updated = old.clone();
    for (former_term, term) in updated.list_mut(TERMS).iter_mut().zip(affinity.list(TERMS)) {
        for (former, expression) in former_term
            .list_mut("matchExpressions")
            .iter_mut()
            .zip(term.list("matchExpressions"))
        {
            if node::successor_of_label(former.text("key")) == Some(expression.text("key")) {
                former.copy_from(expression, "key");
            }
        }
    }
    updated == *affinity
}

fn warn(object: &Field) {
    let spec = object.get("spec");
    claim::warn_of_class_annotation(object);
    warn_of_annotation(
        object,
        MOUNT_OPTIONS,
        r#"deprecated since v1.31; use "mountOptions" attribute instead"#,
    );
    if spec.text("persistentVolumeReclaimPolicy") == "Recycle" {
        let advice = "Instead, the recommended approach is to use dynamic provisioning.";
        spec.get("persistentVolumeReclaimPolicy").warn(format_args!(
            "The Recycle reclaim policy is deprecated. {advice}"
        ));
    }
    placement::warn_of_node_selector(&spec.get("nodeAffinity.required"));
    for (kind, _) in spec.entries() {
        volume_source::warn_if_deprecated(kind, &spec.get(kind), Holder::PersistentVolume);
    }
}
