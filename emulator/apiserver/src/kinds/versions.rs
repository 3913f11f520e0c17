//! The two built-in kinds that are served in two versions: Event and HorizontalPodAutoscaler.

use serde_json::{Value, json};

use crate::json::Json;
use crate::registry::Kind;

/// A field of a core Event, and its name in `events.k8s.io`.
const EVENT_NAMES: [(&str, &str); 7] = [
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

/// What `autoscaling/v1` has no field for travels in these annotations.
const CARRIED: [(&str, &str); 4] = [
    ("spec.metrics", "autoscaling.alpha.kubernetes.io/metrics"),
    ("spec.behavior", "autoscaling.alpha.kubernetes.io/behavior"),
    ("status.currentMetrics", "autoscaling.alpha.kubernetes.io/current-metrics"),
    ("status.conditions", "autoscaling.alpha.kubernetes.io/conditions"),
];

pub(crate) fn convert(object: &mut Value, target: &Kind) {
    match target.api_version.as_str() {
        same if object["apiVersion"] == same => return,
        "v1" => EVENT_NAMES.iter().for_each(|(core, new)| rename(object, new, core)),
        "events.k8s.io/v1" => EVENT_NAMES.iter().for_each(|(core, new)| rename(object, core, new)),
        "autoscaling/v1" => autoscaler_to_v1(object),
        _ => autoscaler_to_v2(object),
    }
    target.label(object);
    // Only a hand-edited annotation can fail to fit, and validation then reports what it left.
    let _ = target.normalize(object);
}

fn rename(object: &mut Value, from: &str, to: &str) {
    let value = object.unset(from);
    object.set(to, value);
}

fn autoscaler_to_v1(object: &mut Value) {
    let cpu = |metric: &Value, side: &str| {
        (metric.text("resource.name") == "cpu").then(|| metric["resource"][side]["averageUtilization"].as_i64())?
    };
    object.set(
        "spec.targetCPUUtilizationPercentage",
        object.list("spec.metrics").iter().find_map(|metric| cpu(metric, "target")),
    );
    let current = object.list("status.currentMetrics").iter().find_map(|metric| cpu(metric, "current"));
    object.set("status.currentCPUUtilizationPercentage", current);
    object.retain("spec.metrics", |metric| cpu(metric, "target").is_none());
    for (path, annotation) in CARRIED {
        if let Some(value) = object.unset(path).filter(|value| !value.is_null()) {
            object["metadata"]["annotations"][annotation] = value.to_string().into();
        }
    }
}

fn autoscaler_to_v2(object: &mut Value) {
    for (path, annotation) in CARRIED {
        let text = object.at_mut("metadata.annotations").and_then(|all| all.as_object_mut()?.remove(annotation));
        object.set(
            path,
            text.and_then(|text| crate::json::parse(text.text("").as_bytes()).ok()).map(|parsed| parsed.value),
        );
    }
    if let Some(percent) = object.unset("spec.targetCPUUtilizationPercentage") {
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        object.push("spec.metrics", json!({"type": "Resource", "resource": {"name": "cpu", "target": target}}));
    }
    if let Some(percent) = object.unset("status.currentCPUUtilizationPercentage") {
        let metric =
            json!({"type": "Resource", "resource": {"name": "cpu", "current": {"averageUtilization": percent}}});
        object.set_default("status.currentMetrics", json!([metric]));
    }
}
