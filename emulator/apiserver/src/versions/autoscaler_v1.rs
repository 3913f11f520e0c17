//! Converts HorizontalPodAutoscalers between `autoscaling/v2` and `v1`.
//!
//! v1 has a field only for a CPU target. The rest travels as JSON in annotations: metrics in the
//! form that they had in v2's alpha, and the scaling behavior with Go's field names.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/autoscaling/v1/conversion.go`.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::json::{self, Json};
use crate::schema::builtin;
use crate::schema::quote::Quoted;

const METRICS: &str = "autoscaling.alpha.kubernetes.io/metrics";
const CURRENT_METRICS: &str = "autoscaling.alpha.kubernetes.io/current-metrics";
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";
const CONDITIONS: &str = "autoscaling.alpha.kubernetes.io/conditions";

/// The fields of one source of metrics, in their order in v1: the name there, the path in v2, and
/// what v1 shows if it is unset.
type Fields = &'static [(&'static str, &'static str, Unset)];

#[derive(Clone, Copy, PartialEq)]
enum Unset {
    Omitted,
    /// The field is a quantity that is not behind a pointer.
    Zero,
}

fn target_fields(source: &str) -> Fields {
    match source {
        "object" => &[
            ("target", "describedObject", Unset::Omitted),
            ("metricName", "metric.name", Unset::Omitted),
            ("targetValue", "target.value", Unset::Zero),
            ("selector", "metric.selector", Unset::Omitted),
            ("averageValue", "target.averageValue", Unset::Omitted),
        ],
        "pods" => &[
            ("metricName", "metric.name", Unset::Omitted),
            ("targetAverageValue", "target.averageValue", Unset::Zero),
            ("selector", "metric.selector", Unset::Omitted),
        ],
        "external" => &[
            ("metricName", "metric.name", Unset::Omitted),
            ("metricSelector", "metric.selector", Unset::Omitted),
            ("targetValue", "target.value", Unset::Omitted),
            ("targetAverageValue", "target.averageValue", Unset::Omitted),
        ],
        _ => &[
            ("name", "name", Unset::Omitted),
            (
                "targetAverageUtilization",
                "target.averageUtilization",
                Unset::Omitted,
            ),
            ("targetAverageValue", "target.averageValue", Unset::Omitted),
            ("container", "container", Unset::Omitted),
        ],
    }
}

fn current_fields(source: &str) -> Fields {
    match source {
        "object" => &[
            ("target", "describedObject", Unset::Omitted),
            ("metricName", "metric.name", Unset::Omitted),
            ("currentValue", "current.value", Unset::Zero),
            ("selector", "metric.selector", Unset::Omitted),
            ("averageValue", "current.averageValue", Unset::Omitted),
        ],
        "pods" => &[
            ("metricName", "metric.name", Unset::Omitted),
            ("currentAverageValue", "current.averageValue", Unset::Zero),
            ("selector", "metric.selector", Unset::Omitted),
        ],
        "external" => &[
            ("metricName", "metric.name", Unset::Omitted),
            ("metricSelector", "metric.selector", Unset::Omitted),
            ("currentValue", "current.value", Unset::Zero),
            (
                "currentAverageValue",
                "current.averageValue",
                Unset::Omitted,
            ),
        ],
        _ => &[
            ("name", "name", Unset::Omitted),
            (
                "currentAverageUtilization",
                "current.averageUtilization",
                Unset::Omitted,
            ),
            ("currentAverageValue", "current.averageValue", Unset::Zero),
            ("container", "container", Unset::Omitted),
        ],
    }
}

/// A JSON object with its members in the given order, and without those that are null.
fn ordered<'a>(members: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut text = String::new();
    for (key, value) in members.into_iter().filter(|(_, value)| value != "null") {
        let _ = write!(text, ",\"{key}\":{value}");
    }
    format!("{{{}}}", text.trim_start_matches(','))
}

fn in_order(value: &Value, keys: &[&str]) -> String {
    ordered(keys.iter().map(|key| (*key, value[key].to_string())))
}

fn metric_to_v1(metric: &Value, fields_of: fn(&str) -> Fields) -> String {
    let sources = metric
        .entries("")
        .filter(|(_, source)| source.is_object())
        .map(|(key, source)| {
            let members = fields_of(key).iter().map(|&(name, path, unset)| {
                let text = match source.at(path) {
                    Value::Null if unset == Unset::Zero => json!("0").to_string(),
                    target @ Value::Object(_) if name == "target" => {
                        in_order(target, &["kind", "name", "apiVersion"])
                    }
                    selector @ Value::Object(_) => {
                        in_order(selector, &["matchLabels", "matchExpressions"])
                    }
                    value => value.to_string(),
                };
                (name, text)
            });
            (key.as_str(), ordered(members))
        });
    ordered(
        [("type", metric["type"].to_string())]
            .into_iter()
            .chain(sources),
    )
}

fn metric_to_v2(metric: &Value, fields_of: fn(&str) -> Fields) -> Value {
    let mut converted = json!({"type": metric["type"]});
    for (key, source) in metric.entries("").filter(|(_, source)| source.is_object()) {
        let result = &mut converted[key];
        for (name, path, _) in fields_of(key) {
            result.set(path, source[name].clone());
        }
        if result.has("target") {
            let of_type = match key.as_str() {
                _ if result.has("target.averageUtilization") => "Utilization",
                "object" if !result.has("target.averageValue") => "Value",
                "external" if result.has("target.value") => "Value",
                _ => "AverageValue",
            };
            result.set("target.type", of_type);
        }
    }
    converted
}

/// Moves the list at `path` into an annotation, as JSON.
fn annotate_list(
    object: &mut Value,
    annotation: &str,
    path: &str,
    convert: impl Fn(&Value) -> String,
) {
    let items: Vec<_> = object
        .unset(path)
        .unwrap_or_default()
        .list("")
        .iter()
        .map(convert)
        .collect();
    if !items.is_empty() {
        object["metadata"]["annotations"][annotation] = format!("[{}]", items.join(",")).into();
    }
}

/// Removes an annotation and returns its JSON. One that is missing or malformed gives null.
fn take_annotation(object: &mut Value, annotation: &str) -> Value {
    let text = object
        .at_mut("metadata.annotations")
        .and_then(|all| all.as_object_mut()?.remove(annotation));
    let parsed = text.and_then(|text| json::parse(text.text("").as_bytes()).ok());
    parsed.map(|parsed| parsed.value).unwrap_or_default()
}

pub(super) fn from_v2(object: &mut Value) {
    let cpu = |metric: &Value, side: &str| {
        (metric.text("resource.name") == "cpu")
            .then(|| metric["resource"][side]["averageUtilization"].as_i64())?
    };
    let target = object
        .list("spec.metrics")
        .iter()
        .find_map(|metric| cpu(metric, "target"));
    let current = object
        .list("status.currentMetrics")
        .iter()
        .find_map(|metric| cpu(metric, "current"));
    object.set("spec.targetCPUUtilizationPercentage", target);
    object.set("status.currentCPUUtilizationPercentage", current);
    object.retain("spec.metrics", |metric| cpu(metric, "target").is_none());
    annotate_list(object, METRICS, "spec.metrics", |metric| {
        metric_to_v1(metric, target_fields)
    });
    annotate_list(object, CURRENT_METRICS, "status.currentMetrics", |metric| {
        metric_to_v1(metric, current_fields)
    });
    let keys = ["type", "status", "lastTransitionTime", "reason", "message"];
    annotate_list(object, CONDITIONS, "status.conditions", |condition| {
        in_order(condition, &keys)
    });
    if let Some(value) = object.unset("spec.behavior") {
        let shape = builtin::shape("io.k8s.api.autoscaling.v2.HorizontalPodAutoscalerBehavior");
        object["metadata"]["annotations"][BEHAVIOR] = Quoted {
            shape: &shape,
            value: &value,
        }
        .to_string()
        .into();
    }
}

pub(super) fn to_v2(object: &mut Value) {
    for metric in take_annotation(object, METRICS).list("") {
        object.push("spec.metrics", metric_to_v2(metric, target_fields));
    }
    for metric in take_annotation(object, CURRENT_METRICS).list("") {
        object.push(
            "status.currentMetrics",
            metric_to_v2(metric, current_fields),
        );
    }
    let behavior = with_json_names(&take_annotation(object, BEHAVIOR));
    object.set("spec.behavior", behavior);
    let conditions = take_annotation(object, CONDITIONS);
    object.set("status.conditions", conditions);
    if let Some(percent) = object.unset("spec.targetCPUUtilizationPercentage") {
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        object.push(
            "spec.metrics",
            json!({"type": "Resource", "resource": {"name": "cpu", "target": target}}),
        );
    }
    if let Some(percent) = object.unset("status.currentCPUUtilizationPercentage") {
        let metric = json!({
            "type": "Resource",
            "resource": {"name": "cpu", "current": {"averageUtilization": percent}}
        });
        object.set_default("status.currentMetrics", json!([metric]));
    }
}

/// Turns Go's `ScaleUp` into `scaleUp`, at every level.
fn with_json_names(value: &Value) -> Value {
    let lowered = |key: &str| {
        key.char_indices()
            .map(|(at, c)| if at == 0 { c.to_ascii_lowercase() } else { c })
            .collect::<String>()
    };
    match value {
        Value::Array(items) => items.iter().map(with_json_names).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, item)| (lowered(key), with_json_names(item)))
            .collect(),
        other => other.clone(),
    }
}
