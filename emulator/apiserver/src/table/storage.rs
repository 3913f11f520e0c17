//! The cells of volumes, of claims to volumes and devices, and of storage classes.
//!
//! A claim shows its capacity and access modes only once it has a volume.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::join;
use crate::json::Json;

pub(super) fn phase(object: &Value, _: Timestamp) -> Value {
    if object.is_terminating() {
        "Terminating"
    } else {
        object.text("status.phase")
    }
    .into()
}

/// The name of the storage class. The deprecated annotation wins over the field.
pub(super) fn class(object: &Value, _: Timestamp) -> Value {
    object
        .annotation("volume.beta.kubernetes.io/storage-class")
        .unwrap_or(object.text("spec.storageClassName"))
        .into()
}

fn access_modes(holder: &Value) -> Value {
    let known = [
        ("ReadWriteOnce", "RWO"),
        ("ReadOnlyMany", "ROX"),
        ("ReadWriteMany", "RWX"),
        ("ReadWriteOncePod", "RWOP"),
    ];
    join(
        known
            .into_iter()
            .filter(|(mode, _)| holder.lists("accessModes", mode))
            .map(|(_, short)| short),
        "",
    )
}

pub(super) fn volume_modes(volume: &Value, _: Timestamp) -> Value {
    access_modes(&volume["spec"])
}

pub(super) fn volume_claim(volume: &Value, _: Timestamp) -> Value {
    let claim = volume["spec"].get("claimRef");
    claim
        .map(|claim| format!("{}/{}", claim.text("namespace"), claim.text("name")))
        .unwrap_or_default()
        .into()
}

pub(super) fn claim_modes(claim: &Value, _: Timestamp) -> Value {
    if claim.has("spec.volumeName") {
        access_modes(&claim["status"])
    } else {
        "".into()
    }
}

pub(super) fn claim_capacity(claim: &Value, _: Timestamp) -> Value {
    if claim.has("spec.volumeName") {
        claim.at("status.capacity.storage").as_str().unwrap_or("0")
    } else {
        ""
    }
    .into()
}

pub(super) fn class_name(class: &Value, _: Timestamp) -> Value {
    let marks = [
        "storageclass.kubernetes.io/is-default-class",
        "storageclass.beta.kubernetes.io/is-default-class",
    ];
    let is_default = marks
        .into_iter()
        .any(|mark| class.annotation(mark) == Some("true"));
    format!(
        "{}{}",
        class.name(),
        if is_default { " (default)" } else { "" }
    )
    .into()
}

pub(super) fn device_claim_state(claim: &Value, _: Timestamp) -> Value {
    let is_allocated = claim.has("status.allocation");
    let states = [
        ("deleted", claim.is_terminating()),
        ("pending", !is_allocated && !claim.is_terminating()),
        ("allocated", is_allocated),
        ("reserved", is_allocated && claim.has("status.reservedFor")),
    ];
    join(
        states
            .into_iter()
            .filter(|(_, holds)| *holds)
            .map(|(state, _)| state),
        "",
    )
}
