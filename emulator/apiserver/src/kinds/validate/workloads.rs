//! Deployments, daemon sets, stateful sets, replica sets, and what scales and protects them.

use serde_json::{Value, json};

use super::{amount, conditions, int_or_percent, non_negative, pod, storage};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;
use crate::selector::LabelSelector;

pub(super) fn matches_template(selector: &Value, template: &Field) {
    if selector.is_null() || !LabelSelector::from_json(selector).selects(template.value) {
        template.get("metadata.labels").invalid("`selector` does not match template `labels`");
    }
}

/// The selector and template of something that keeps pods running.
fn keeps_running(object: &Field, old: Option<&Value>, noun: &str, kind: &str) {
    let spec = object.get("spec");
    let (selector, template, errors) = (spec.get("selector"), spec.get("template"), spec.report.count());
    meta::label_selector(&selector);
    let parses = spec.report.count() == errors;
    if !selector.is_set() && kind != "DaemonSet" {
        selector.required("");
    } else if selector.is_set() && selector.is_empty() {
        selector.invalid(format_args!("empty selector is invalid for {noun}"));
    }
    if parses {
        matches_template(selector.value, &template);
    } else if kind != "DaemonSet" {
        selector.invalid("invalid label selector");
    }
    if kind == "StatefulSet" {
        // Its pods also get a volume for each claim template.
        let mut completed = template.value.clone();
        for claim in spec.value.list("volumeClaimTemplates") {
            completed.retain("spec.volumes", |volume| volume["name"] != claim.name());
            completed.push(
                "spec.volumes",
                json!({"name": claim.name(), "persistentVolumeClaim": {"claimName": claim.name()}}),
            );
        }
        pod::template_spec(&template.with(&completed));
    } else {
        pod::template_spec(&template);
    }
    always_restarts(&template, kind);
    if old.is_none() && kind == "ReplicaSet" {
        super::warn_of_odd_name(object, "Pod names and hostnames");
    }
    non_negative(&spec, &["replicas", "minReadySeconds", "revisionHistoryLimit"]);
    old.filter(|_| kind != "StatefulSet").inspect(|old| object.immutable("spec.selector", old));
}

fn always_restarts(template: &Field, kind: &str) {
    template.get("spec.restartPolicy").one_of(&["Always"]);
    if let Some(deadline) = template.find("spec.activeDeadlineSeconds") {
        deadline.forbidden(format_args!("activeDeadlineSeconds in {kind} is not Supported"));
    }
}

pub(crate) fn deployment(object: &Field, old: Option<&Value>) {
    keeps_running(object, old, "deployment", "ReplicaSet");
    let spec = object.get("spec");
    let (strategy, rolling) = (spec.get("strategy"), spec.get("strategy.rollingUpdate"));
    match strategy.text("type") {
        "Recreate" if rolling.is_set() => rolling.forbidden("may not be specified when strategy `type` is 'Recreate'"),
        "Recreate" => {}
        "RollingUpdate" => {
            let (unavailable, surge) = (rolling.get("maxUnavailable"), rolling.get("maxSurge"));
            int_or_percent(&unavailable, true);
            int_or_percent(&surge, false);
            if amount(unavailable.value) == 0 && amount(surge.value) == 0 {
                unavailable.invalid("may not be 0 when `maxSurge` is 0");
            }
        }
        _ => strategy.unsupported(&["Recreate", "RollingUpdate"]),
    }
    let deadline = spec.get("progressDeadlineSeconds");
    deadline.non_negative();
    if deadline.int() <= spec.value.int("minReadySeconds") {
        deadline.invalid("must be greater than minReadySeconds");
    }
}

pub(crate) fn replica_set(object: &Field, old: Option<&Value>) {
    keeps_running(object, old, "deployment", "ReplicaSet");
}

pub(crate) fn replication_controller(object: &Field, old: Option<&Value>) {
    if old.is_none() {
        super::warn_of_odd_name(object, "Pod names and hostnames");
    }
    let spec = object.get("spec");
    non_negative(&spec, &["replicas", "minReadySeconds"]);
    spec.get("selector").require();
    let template = spec.get("template");
    if template.require() {
        matches_template(&json!({"matchLabels": spec.value["selector"]}), &template);
        pod::template_spec(&template);
        always_restarts(&template, "ReplicationController");
    }
}

pub(crate) fn daemon_set(object: &Field, old: Option<&Value>) {
    keeps_running(object, old, "daemonset", "DaemonSet");
    let (strategy, rolling) = (object.get("spec.updateStrategy"), object.get("spec.updateStrategy.rollingUpdate"));
    let (unavailable, surge) = (rolling.get("maxUnavailable"), rolling.get("maxSurge"));
    match strategy.text("type") {
        "OnDelete" => return,
        "RollingUpdate" => [unavailable, surge].iter().for_each(|field| int_or_percent(field, true)),
        _ => return strategy.unsupported(&["RollingUpdate", "OnDelete"]),
    }
    match (amount(unavailable.value), amount(surge.value)) {
        (0, 0) => unavailable.required("cannot be 0 when maxSurge is 0"),
        (0, _) | (_, 0) => {}
        _ => surge.invalid("may not be set when maxUnavailable is non-zero"),
    }
}

pub(crate) fn stateful_set(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    if !["OrderedReady", "Parallel"].contains(&spec.text("podManagementPolicy")) {
        spec.get("podManagementPolicy").invalid("must be 'OrderedReady' or 'Parallel'");
    }
    match (spec.text("updateStrategy.type"), spec.get("updateStrategy.rollingUpdate")) {
        ("OnDelete", rolling) if rolling.is_set() => rolling.invalid("only allowed for updateStrategy 'RollingUpdate'"),
        ("OnDelete" | "RollingUpdate", rolling) => rolling.get("partition").non_negative(),
        _ => spec.get("updateStrategy").invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
    for key in ["whenDeleted", "whenScaled"] {
        spec.get("persistentVolumeClaimRetentionPolicy").get(key).one_of(&["Retain", "Delete"]);
    }
    spec.get("ordinals.start").non_negative();
    keeps_running(object, old, "statefulset", "StatefulSet");
    let Some(old) = old else {
        spec.get("serviceName").check_optional(names::dns_label);
        return spec.each("volumeClaimTemplates", |claim| storage::claim_spec(&claim.get("spec")));
    };
    if ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"]
        .iter()
        .any(|key| spec.value[key] != old["spec"][key])
    {
        spec.forbidden(
            "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', \
             'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden",
        );
    }
}

/// The counts in the status of any of these kinds.
pub(crate) fn status(object: &Field, _: &Value) {
    let status = object.get("status");
    status.entries().for_each(|(key, _)| status.get(key).non_negative());
    if object.text("kind") == "DaemonSet" {
        return;
    }
    for key in ["updatedReplicas", "fullyLabeledReplicas", "currentReplicas", "readyReplicas", "availableReplicas"] {
        if status.value.int(key) > status.value.int("replicas").max(0) {
            status.get(key).invalid("cannot be greater than status.replicas");
        }
    }
    if status.value.int("availableReplicas") > status.value.int("readyReplicas").max(0) {
        let prefix = if object.text("kind") == "StatefulSet" { "status." } else { "" };
        status.get("availableReplicas").invalid(format_args!("cannot be greater than {prefix}readyReplicas"));
    }
}

pub(crate) fn controller_revision(object: &Field, old: Option<&Value>) {
    if !object.has("data") {
        object.get("data").required("data is mandatory");
    }
    object.get("revision").non_negative();
    old.inspect(|old| object.immutable("data", old));
}

pub(crate) fn disruption_budget(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    if spec.has("minAvailable") && spec.has("maxUnavailable") {
        spec.invalid("minAvailable and maxUnavailable cannot be both set");
    }
    ["minAvailable", "maxUnavailable"].into_iter().for_each(|key| int_or_percent(&spec.get(key), true));
    meta::label_selector(&spec.get("selector"));
    spec.get("unhealthyPodEvictionPolicy").optional_one_of(&["AlwaysAllow", "IfHealthyBudget"]);
}

pub(crate) fn disruption_budget_status(object: &Field, _: &Value) {
    conditions(&object.get("status.conditions"));
    non_negative(&object.get("status"), &["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"]);
}

pub(crate) fn autoscaler(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    let (least, most) = (spec.get("minReplicas"), spec.get("maxReplicas"));
    if least.int() < 1 {
        least.invalid("must be greater than or equal to 1");
    }
    if most.int() < 1 {
        most.invalid("must be greater than 0");
    }
    if most.int() < least.int() {
        most.invalid("must be greater than or equal to `minReplicas`");
    }
    ["scaleTargetRef.kind", "scaleTargetRef.name"]
        .into_iter()
        .for_each(|key| spec.get(key).check_required(names::path_segment));
    spec.each("metrics", |metric| {
        let of_type = metric.get("type");
        of_type.one_of(&["ContainerResource", "External", "Object", "Pods", "Resource"]);
        let key =
            of_type.str().get(..1).unwrap_or_default().to_lowercase() + of_type.str().get(1..).unwrap_or_default();
        let source = metric.get(&key);
        if !source.is_set() {
            return source.required("must populate information for the given metric source");
        }
        let target = source.get("target");
        if key == "resource" && !target.has("averageUtilization") && !target.has("averageValue") {
            target.get("averageUtilization").required("must set either a target raw value or a target utilization");
        }
        target
            .find("averageUtilization")
            .filter(|percent| percent.int() < 1)
            .inspect(|percent| percent.invalid("must be greater than 0"));
    });
}
