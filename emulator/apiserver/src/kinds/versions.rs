//! The two built-in kinds that are served in two versions: Event and HorizontalPodAutoscaler.

use serde_json::Value;

use super::autoscaler_v1;
use crate::json::Json;
use crate::registry::{BUILTIN, Kind};

/// A field of a core Event, and its name in `events.k8s.io`.
pub(super) const EVENT_NAMES: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

pub(super) const CORE_EVENT_FIELDS: &[&str] = &[
    "involvedObject.kind",
    "involvedObject.namespace",
    "involvedObject.name",
    "involvedObject.uid",
    "involvedObject.apiVersion",
    "involvedObject.resourceVersion",
    "involvedObject.fieldPath",
    "reason",
    "reportingComponent",
    "source: source.component|reportingComponent",
    "type",
];

pub(super) const EVENT_FIELDS: &[&str] = &[
    "regarding.kind: involvedObject.kind",
    "regarding.namespace: involvedObject.namespace",
    "regarding.name: involvedObject.name",
    "regarding.uid: involvedObject.uid",
    "regarding.apiVersion: involvedObject.apiVersion",
    "regarding.resourceVersion: involvedObject.resourceVersion",
    "regarding.fieldPath: involvedObject.fieldPath",
    "reason",
    "reportingController: reportingComponent",
    "type",
];

/// A built-in kind in one of its versions.
pub(crate) fn kind(api_version: &str, name: &str) -> Option<&'static Kind> {
    BUILTIN.iter().map(|resource| &*resource.kind).find(|kind| kind.api_version == api_version && kind.name == name)
}

pub(crate) fn convert(object: &mut Value, target: &Kind) {
    match target.api_version.as_str() {
        same if object["apiVersion"] == same => return,
        "v1" => EVENT_NAMES.iter().for_each(|(core, new)| rename(object, new, core)),
        "events.k8s.io/v1" => EVENT_NAMES.iter().for_each(|(core, new)| rename(object, core, new)),
        "autoscaling/v1" => autoscaler_v1::from_v2(object),
        _ => autoscaler_v1::to_v2(object),
    }
    target.label(object);
    // Only a hand-edited annotation can fail to fit, and validation then reports what it left.
    let _ = target.normalize(object);
}

fn rename(object: &mut Value, from: &str, to: &str) {
    let value = object.unset(from);
    object.set(to, value);
}
