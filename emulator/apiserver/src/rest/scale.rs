//! The `scale` subresource: a small view of an object, through which its replicas change.
//!
//! An update edits that view, and the new replicas and their owners are then copied to the object.
//! A custom resource's definition says where its replicas are.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/apps/deployment/storage/storage.go`,
//! `k8s.io/apiextensions-apiserver/pkg/registry/customresource/etcd.go`.

use serde_json::{Value, json};

use crate::call::Call;
use crate::field::Report;
use crate::json::Json;
use crate::ownership::{self, Object};
use crate::selector::LabelSelector;
use crate::status::{ApiError, Result};

/// The paths of the wanted and the actual replicas, and of a selector in text form.
fn paths<'a>(call: &Call<'a>) -> [&'a str; 3] {
    match call.resource.kind.custom() {
        Some(version) => [
            "specReplicasPath",
            "statusReplicasPath",
            "labelSelectorPath",
        ]
        .map(|key| {
            version
                .spec
                .at("subresources.scale")
                .text(key)
                .trim_start_matches('.')
        }),
        None => ["spec.replicas", "status.replicas", ""],
    }
}

/// The Scale of `parent` as a response shows it. It fails if the parent has no wanted replicas.
pub(super) fn for_response(call: &Call, parent: &Object) -> Result<Object> {
    let [wanted, ..] = paths(call);
    if !parent.value.has(wanted) {
        return Err(ApiError::internal(format_args!(
            "the spec replicas field \".{wanted}\" does not exist"
        )));
    }
    Ok(Object::new(scale_of(call, &parent.value)))
}

/// The Scale of `parent` as an update starts from it, with the owners of its replicas.
pub(super) fn for_update(call: &Call, parent: &Object) -> Object {
    let [wanted, ..] = paths(call);
    Object {
        value: scale_of(call, &parent.value),
        managed: ownership::to_scale(&parent.managed, wanted),
    }
}

fn scale_of(call: &Call, value: &Value) -> Value {
    let [wanted, actual, selector] = paths(call);
    let selector = match (call.resource.collection.as_str(), selector) {
        ("replicationcontrollers", _) => {
            LabelSelector::from_json(&json!({"matchLabels": value.at("spec.selector")})).to_string()
        }
        (_, "") if call.resource.definition.is_none() => {
            LabelSelector::from_json(value.at("spec.selector")).to_string()
        }
        (_, path) => value.text(path).to_owned(),
    };
    let mut scale = json!({
        "kind": "Scale", "apiVersion": "autoscaling/v1",
        "spec": {}, "status": {"replicas": value.int(actual)},
    });
    for path in [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
    ] {
        scale.copy_from(value, &format!("metadata.{path}"));
    }
    scale.set(
        "spec.replicas",
        Some(value.int(wanted)).filter(|replicas| *replicas != 0),
    );
    scale.set_non_empty("status.selector", &selector);
    scale
}

/// `parent` with the replicas of `scale`, and with their owners.
pub(super) fn applied_to(call: &Call, scale: &Object, parent: &Object) -> Result<Object> {
    if call.resource.definition.is_none() {
        let report = Report::default();
        report
            .root(&scale.value)
            .get("spec.replicas")
            .non_negative();
        call.kind()
            .subject(call.name)
            .check(&report.errors.take())?;
    }
    let mut parent = parent.clone();
    let [wanted, ..] = paths(call);
    parent.value.set(wanted, scale.value.int("spec.replicas"));
    if scale.value.has("metadata.resourceVersion") {
        parent
            .value
            .copy_from(&scale.value, "metadata.resourceVersion");
    }
    ownership::from_scale(
        &mut parent.managed,
        &scale.managed,
        wanted,
        &call.resource.kind.api_version,
    );
    Ok(parent)
}
