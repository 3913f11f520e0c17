//! Validates HorizontalPodAutoscalers.
//!
//! An `autoscaling/v1` object is converted first, so errors name the fields of `autoscaling/v2` in
//! either version.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/autoscaling/validation/validation.go`.

use serde_json::Value;

use super::{non_negative, resources};
use crate::field::{Field, Typed};
use crate::helpers::quantity;
use crate::registry::builtin_kind;
use crate::{names, versions};

const METRIC_TYPES: [&str; 5] = [
    "ContainerResource",
    "External",
    "Object",
    "Pods",
    "Resource",
];
/// Each type of metric with the field for its source, in the order in which Kubernetes looks at
/// them.
const SOURCES: [(&str, &str); 5] = [
    ("Object", "object"),
    ("External", "external"),
    ("Pods", "pods"),
    ("Resource", "resource"),
    ("ContainerResource", "containerResource"),
];

/// Validates an `autoscaling/v1` object by converting it to `v2`.
pub(crate) fn v1(object: &Field, old: Option<&Value>) {
    let kind =
        builtin_kind("autoscaling/v2", object.text("kind")).expect("autoscaling/v2 is served");
    let mut value = object.value.clone();
    versions::convert(&mut value, kind);
    v2(
        &object.report.built_in(&Typed {
            value: &value,
            shape: kind.shape(),
        }),
        old,
    );
}

pub(crate) fn v2(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let least = spec.get("minReplicas");
    let most = spec.get("maxReplicas");
    least.at_least(1, "must be greater than or equal to 1");
    most.at_least(1, "must be greater than 0");
    most.at_least(
        least.int(),
        "must be greater than or equal to `minReplicas`",
    );
    let target = spec.get("scaleTargetRef");
    reference(&target);
    let is_as_before = |old: &Value| {
        ["apiVersion", "kind"]
            .iter()
            .all(|key| old["spec"]["scaleTargetRef"][key] == target.value[key])
    };
    if !old.is_some_and(is_as_before) {
        api_version(
            &target.get("apiVersion"),
            target.text("kind") != "ReplicationController",
        );
    }
    let metrics = spec.get("metrics");
    for each in metrics.items() {
        metric(&each);
    }
    if least.int() == 0
        && !metrics
            .items()
            .any(|each| matches!(each.text("type"), "Object" | "External"))
    {
        metrics.forbidden("must specify at least one Object or External metric to support scaling to zero replicas");
    }
    for rules in spec.find_all(&["behavior.scaleUp", "behavior.scaleDown"]) {
        scaling_rules(&rules);
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    non_negative(
        object,
        &["status.currentReplicas", "status.desiredReplicas"],
    );
}

fn reference(reference: &Field) {
    reference.get("kind").check_required(names::path_segment);
    reference.get("name").check_required(names::path_segment);
}

fn api_version(field: &Field, needs_group: bool) {
    if field.str().matches('/').count() > 1 {
        field.invalid(format_args!(
            "unexpected GroupVersion string: {}",
            field.str()
        ));
    } else if needs_group
        && field
            .str()
            .split_once('/')
            .is_none_or(|(group, _)| group.is_empty())
    {
        field.invalid("apiVersion must specify API group");
    }
}

fn metric(metric: &Field) {
    let of_type = metric.get("type");
    of_type.require_because("must specify a metric source type");
    of_type.one_of(&METRIC_TYPES);
    let present: Vec<_> = SOURCES.iter().filter(|(_, key)| metric.has(key)).collect();
    if let Some((_, first)) = present.first() {
        source(first, &metric.get(first));
    }
    if let Some((_, expected)) = SOURCES.iter().find(|(name, _)| *name == of_type.str()) {
        metric
            .get(expected)
            .require_because("must populate information for the given metric source");
    }
    for (_, surplus) in present
        .iter()
        .filter(|(name, _)| present.len() > 1 && *name != of_type.str())
    {
        metric
            .get(surplus)
            .forbidden("must populate the given metric source only");
    }
}

/// Checks the source of a metric, which is in the metric's field `key`.
fn source(key: &str, source: &Field) {
    let target = source.get("target");
    let average = target.get("averageValue");
    if key == "resource" || key == "containerResource" {
        let name = source.get("name");
        if name.require_because("must specify a resource name") && key == "containerResource" {
            resources::container_name(&name, name.str());
        }
    } else if source
        .get("metric.name")
        .require_because("must specify a metric name")
    {
        source.get("metric.name").check(names::path_segment);
    }
    if key == "containerResource"
        && source
            .get("container")
            .require_because("must specify a container")
    {
        source.get("container").check(names::dns_label);
    }
    if let Some(object) = source.find("describedObject") {
        reference(&object);
        api_version(&object.get("apiVersion"), false);
    }
    metric_target(&target);
    let utilization = target.get("averageUtilization");
    match (
        key,
        average.is_set(),
        target.has("value"),
        utilization.is_set(),
    ) {
        ("object", false, false, _) => {
            average.required("must set either a target value or averageValue")
        }
        ("external", false, false, _) => {
            average.required("must set either a target value for metric or a per-pod target")
        }
        ("external", true, true, _) => {
            target
                .get("value")
                .forbidden("may not set both a target value for metric and a per-pod target");
        }
        ("pods", false, ..) => average.required("must specify a positive target averageValue"),
        ("resource" | "containerResource", false, _, false) => {
            utilization.required("must set either a target raw value or a target utilization");
        }
        ("resource" | "containerResource", true, _, true) => {
            average.forbidden("may not set both a target raw value and a target utilization");
        }
        _ => {}
    }
}

fn metric_target(target: &Field) {
    let of_type = target.get("type");
    of_type.require_because("must specify a metric target type");
    if !["Utilization", "Value", "AverageValue"].contains(&of_type.str()) {
        of_type.invalid("must be either Utilization, Value, or AverageValue");
    }
    for amount in target
        .find_all(&["value", "averageValue"])
        .filter(|amount| quantity(amount.value).as_f64() <= 0.0)
    {
        amount.invalid("must be positive");
    }
    if let Some(percent) = target.find("averageUtilization") {
        percent.at_least(1, "must be greater than 0");
    }
}

fn scaling_rules(rules: &Field) {
    let window = rules.get("stabilizationWindowSeconds");
    window.at_least(0, "must be greater than or equal to zero");
    window.at_most(3600, "must be less than or equal to 3600");
    rules
        .get("selectPolicy")
        .optional_one_of(&["Disabled", "Max", "Min"]);
    rules
        .get("policies")
        .require_because("must specify at least one Policy");
    rules.each("policies", |policy| {
        policy.get("type").one_of(&["Percent", "Pods"]);
        policy.get("value").positive();
        policy.get("periodSeconds").positive();
        policy
            .get("periodSeconds")
            .at_most(1800, "must be less than or equal to 1800");
    });
}
