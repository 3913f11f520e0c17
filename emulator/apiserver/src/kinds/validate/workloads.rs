//! Validates the controllers that keep pods running, their revisions, and PodDisruptionBudgets.
//!
//! A workload's selector must match its template, whose pods must always restart. Except in a
//! ReplicationController, the selector is immutable.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/apps/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/policy/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::{Value, json};

use super::{
    amount, claim, conditions, int_or_percent, is_new_generation, non_negative, passes, pod, share,
};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;
use crate::selector::LabelSelector;

/// What the name of a workload ends up in.
pub(super) const POD_NAMES: &str = "Pod names and hostnames";

/// Requires the selector to match the template's labels. A missing selector selects nothing.
pub(super) fn matches_template(selector: &Value, template: &Field) {
    if selector.is_null() || !LabelSelector::from_json(selector).selects(template.value) {
        template
            .get("metadata.labels")
            .invalid("`selector` does not match template `labels`");
    }
}

/// Checks the selector of a workload against its template. Returns whether the selector itself is
/// valid.
fn selector(spec: &Field, noun: &str) -> bool {
    let selector = spec.get("selector");
    let is_readable = passes(&selector, meta::label_selector);
    if selector.is_set() && selector.is_empty() {
        selector.invalid(format_args!("empty selector is invalid for {noun}"));
    }
    if is_readable {
        matches_template(selector.value, &spec.get("template"));
    }
    is_readable
}

fn always_restarts(template: &Field, kind: &str) {
    template.get("spec.restartPolicy").one_of(&["Always"]);
    template.forbid_all(
        &["spec.activeDeadlineSeconds"],
        format_args!("activeDeadlineSeconds in {kind} is not Supported"),
    );
}

fn warn(object: &Field, old: Option<&Value>) {
    if old.is_none() {
        super::warn_of_odd_name(object, POD_NAMES);
    }
    if is_new_generation(object, old) {
        pod::warn_of_template(&object.get("spec.template"));
    }
}

pub(crate) fn replica_set(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    non_negative(&spec, &["replicas", "minReadySeconds"]);
    spec.get("selector").require();
    let has_valid_selector = selector(&spec, "deployment");
    if has_valid_selector {
        pod::template(&spec.get("template"));
        always_restarts(&spec.get("template"), "ReplicaSet");
    } else {
        spec.get("selector").invalid("invalid label selector");
    }
    if let Some(old) = old {
        object.immutable("spec.selector", old);
    }
    warn(object, old);
}

pub(crate) fn deployment(object: &Field, old: Option<&Value>) {
    replica_set(object, old);
    let spec = object.get("spec");
    let strategy = spec.get("strategy");
    match strategy.text("type") {
        "Recreate" => strategy.forbid_all(
            &["rollingUpdate"],
            "may not be specified when strategy `type` is 'Recreate'",
        ),
        "RollingUpdate" => {
            let unavailable = strategy.get("rollingUpdate.maxUnavailable");
            let surge = strategy.get("rollingUpdate.maxSurge");
            share(&unavailable);
            int_or_percent(&surge);
            if amount(unavailable.value) == 0 && amount(surge.value) == 0 {
                unavailable.invalid("may not be 0 when `maxSurge` is 0");
            }
        }
        _ => strategy.unsupported(&["Recreate", "RollingUpdate"]),
    }
    non_negative(&spec, &["revisionHistoryLimit", "progressDeadlineSeconds"]);
    let shortest = spec.value.int("minReadySeconds") + 1;
    spec.get("progressDeadlineSeconds")
        .at_least(shortest, "must be greater than minReadySeconds");
}

pub(crate) fn replication_controller(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    non_negative(&spec, &["replicas", "minReadySeconds"]);
    spec.get("selector").require();
    let template = spec.get("template");
    if template.require() {
        matches_template(&json!({"matchLabels": spec.value["selector"]}), &template);
        pod::template(&template);
        always_restarts(&template, "ReplicationController");
    }
    match old {
        None => warn(object, old),
        // On an update, Kubernetes swaps the old and the new object, and so warns of the old
        // template.
        Some(former) => warn(&object.with(former), Some(object.value)),
    }
}

pub(crate) fn daemon_set(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let template = spec.get("template");
    if let Some(old) = old {
        object.immutable("spec.selector", old);
    }
    selector(&spec, "daemonset");
    pod::template(&template);
    always_restarts(&template, "DaemonSet");
    non_negative(&spec, &["minReadySeconds", "revisionHistoryLimit"]);
    daemon_set_strategy(&spec.get("updateStrategy"));
    if old.is_none_or(|old| old.at("spec.template") != template.value) {
        pod::warn_of_template(&template);
    }
}

fn daemon_set_strategy(strategy: &Field) {
    let unavailable = strategy.get("rollingUpdate.maxUnavailable");
    let surge = strategy.get("rollingUpdate.maxSurge");
    match strategy.text("type") {
        "OnDelete" => return,
        "RollingUpdate" => {}
        _ => return strategy.unsupported(&["RollingUpdate", "OnDelete"]),
    }
    share(&unavailable);
    share(&surge);
    match (amount(unavailable.value), amount(surge.value)) {
        (0, 0) => unavailable.required("cannot be 0 when maxSurge is 0"),
        (0, _) | (_, 0) => {}
        _ => surge.invalid("may not be set when maxUnavailable is non-zero"),
    }
}

pub(crate) fn stateful_set(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let template = spec.get("template");
    stateful_set_policies(&spec);
    non_negative(&spec, &["replicas", "minReadySeconds", "ordinals.start"]);
    spec.get("selector").require();
    let has_valid_selector = selector(&spec, "statefulset");
    if has_valid_selector {
        pod::stateful_template(&template, spec.value.list("volumeClaimTemplates"));
    } else {
        spec.get("selector").invalid("");
    }
    always_restarts(&template, "StatefulSet");
    let fixed = [
        "selector",
        "serviceName",
        "podManagementPolicy",
        "volumeClaimTemplates",
    ];
    match old {
        None => {
            spec.each("volumeClaimTemplates", |each| claim::spec(&each.get("spec")));
            spec.get("serviceName").check_optional(names::dns_label);
        }
        Some(old) if fixed.iter().any(|key| spec.value[key] != old["spec"][key]) => spec.forbidden(
            "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', \
             'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden",
        ),
        Some(_) => {}
    }
    if is_new_generation(object, old) {
        pod::warn_of_template(&template);
    }
    spec.each("volumeClaimTemplates", |each| {
        let claim = each.get("spec");
        claim::warn_of_spec(&if old.is_none() {
            claim.on_parent()
        } else {
            claim.renamed("Spec")
        });
    });
    if spec.value.int("revisionHistoryLimit") < 0 {
        let advice =
            "a negative value retains all historical revisions; a value >= 0 is recommended";
        spec.get("revisionHistoryLimit").warn(advice);
    }
}

fn stateful_set_policies(spec: &Field) {
    if !["OrderedReady", "Parallel"].contains(&spec.text("podManagementPolicy")) {
        spec.get("podManagementPolicy")
            .invalid("must be 'OrderedReady' or 'Parallel'");
    }
    match (
        spec.text("updateStrategy.type"),
        spec.get("updateStrategy.rollingUpdate"),
    ) {
        ("OnDelete", rolling) if rolling.is_set() => {
            rolling.invalid("only allowed for updateStrategy 'RollingUpdate'")
        }
        ("OnDelete" | "RollingUpdate", rolling) => rolling.get("partition").non_negative(),
        _ => spec
            .get("updateStrategy")
            .invalid("must be 'RollingUpdate' or 'OnDelete'"),
    }
    for key in ["whenDeleted", "whenScaled"] {
        spec.get("persistentVolumeClaimRetentionPolicy")
            .get(key)
            .one_of(&["Retain", "Delete"]);
    }
}

/// The counts in the status of any of these kinds.
pub(crate) fn status(object: &Field, old: &Value) {
    let status = object.get("status");
    for (key, _) in status.entries() {
        status.get(key).non_negative();
    }
    let collisions = status.get("collisionCount");
    if old
        .at("status.collisionCount")
        .as_i64()
        .is_some_and(|former| !collisions.is_set() || collisions.int() < former)
    {
        collisions.invalid_value(collisions.int(), "cannot be decremented");
    }
    let parts: &[&str] = match object.text("kind") {
        "DaemonSet" => return,
        "Deployment" => &["updatedReplicas", "readyReplicas", "availableReplicas"],
        "StatefulSet" => &[
            "readyReplicas",
            "currentReplicas",
            "updatedReplicas",
            "availableReplicas",
        ],
        _ => &["fullyLabeledReplicas", "readyReplicas", "availableReplicas"],
    };
    for key in parts {
        status.get(key).at_most(
            status.value.int("replicas"),
            "cannot be greater than status.replicas",
        );
    }
    let prefix = if object.text("kind") == "StatefulSet" {
        "status."
    } else {
        ""
    };
    let problem = format_args!("cannot be greater than {prefix}readyReplicas");
    status
        .get("availableReplicas")
        .at_most(status.value.int("readyReplicas"), problem);
}

pub(crate) fn controller_revision(object: &Field, old: Option<&Value>) {
    object.get("revision").non_negative();
    let data = object.get("data");
    match old {
        Some(old) => object.immutable("data", old),
        None if !data.is_set() => data.required("data is mandatory"),
        None if !data.value.is_object() => data.required("data must be a valid JSON object"),
        None => {}
    }
}

pub(crate) fn disruption_budget(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    if spec.has("minAvailable") && spec.has("maxUnavailable") {
        spec.invalid("minAvailable and maxUnavailable cannot be both set");
    }
    for bound in spec.find_all(&["minAvailable", "maxUnavailable"]) {
        share(&bound);
    }
    meta::label_selector(&spec.get("selector"));
    spec.get("unhealthyPodEvictionPolicy")
        .optional_one_of(&["AlwaysAllow", "IfHealthyBudget"]);
}

pub(crate) fn disruption_budget_status(object: &Field, _: &Value) {
    conditions(&object.get("status.conditions"));
    non_negative(
        &object.get("status"),
        &[
            "disruptionsAllowed",
            "currentHealthy",
            "desiredHealthy",
            "expectedPods",
        ],
    );
}
