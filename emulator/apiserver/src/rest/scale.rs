//! The `scale` subresource: a small view of an object, through which its replicas change.

use serde_json::json;

use super::Call;
use crate::field::Report;
use crate::json::Json;
use crate::ownership;
use crate::selector::LabelSelector;
use crate::status::{ApiError, Result};
use crate::store::Object;

/// The paths of the wanted and the actual replicas, and of a selector in text form.
fn paths<'a>(call: &Call<'a>) -> [&'a str; 3] {
    match call.resource.kind.custom() {
        Some(version) => ["specReplicasPath", "statusReplicasPath", "labelSelectorPath"]
            .map(|key| version.spec.at("subresources.scale").text(key).trim_start_matches('.')),
        None => ["spec.replicas", "status.replicas", ""],
    }
}

/// The Scale of `parent`. For a response, which has a `code`, the wanted replicas must be there.
pub(super) fn of(call: &Call, parent: &Object, code: u16) -> Result<Object> {
    let value = &parent.value;
    let [wanted, actual, selector] = paths(call);
    if code != 0 && !value.has(wanted) {
        return Err(ApiError::internal(format_args!("the spec replicas field \".{wanted}\" does not exist")));
    }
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
    for path in ["name", "namespace", "uid", "resourceVersion", "creationTimestamp"] {
        scale.copy_from(value, &format!("metadata.{path}"));
    }
    scale.set("spec.replicas", Some(value.int(wanted)).filter(|replicas| *replicas != 0));
    scale.set("status.selector", Some(selector).filter(|selector| !selector.is_empty()));
    Ok(Object {
        value: scale,
        managed: if code == 0 { ownership::to_scale(&parent.managed, wanted) } else { Vec::new() },
    })
}

pub(super) fn applied_to(call: &Call, scale: &Object, parent: &Object) -> Result<Object> {
    if call.resource.definition.is_none() {
        let report = Report::default();
        report.root(&scale.value).get("spec.replicas").non_negative();
        call.kind().subject(call.name).check(&report.errors.take())?;
    }
    let mut parent = parent.clone();
    let [wanted, ..] = paths(call);
    parent.value.set(wanted, scale.value.int("spec.replicas"));
    if scale.value.has("metadata.resourceVersion") {
        parent.value.copy_from(&scale.value, "metadata.resourceVersion");
    }
    ownership::from_scale(&mut parent.managed, &scale.managed, wanted, &call.resource.kind.api_version);
    Ok(parent)
}
