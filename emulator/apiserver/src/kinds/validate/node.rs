//! Validates Nodes. A node's pod CIDRs and provider ID can be set once, and not changed.
//!
//! This also knows which labels of nodes are deprecated, for the warnings about any object that
//! selects nodes by one.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/api/node/util.go`.

use serde_json::Value;

use super::pod::placement::{self, EFFECTS};
use super::{address, repeats, resources};
use crate::field::{Field, Reason};
use crate::json::{self, Json};
use crate::names;

const TAINTS_ANNOTATION: &str = "scheduler.alpha.kubernetes.io/taints";

/// Beta labels, since when they are deprecated, and what replaces them.
const RENAMED_LABELS: [(&str, &str, &str); 5] = [
    ("beta.kubernetes.io/arch", "1.14", "kubernetes.io/arch"),
    ("beta.kubernetes.io/os", "1.14", "kubernetes.io/os"),
    (
        "beta.kubernetes.io/instance-type",
        "1.17",
        "node.kubernetes.io/instance-type",
    ),
    (
        "failure-domain.beta.kubernetes.io/region",
        "1.17",
        "topology.kubernetes.io/region",
    ),
    (
        "failure-domain.beta.kubernetes.io/zone",
        "1.17",
        "topology.kubernetes.io/zone",
    ),
];

pub(crate) fn node(object: &Field, old: Option<&Value>) {
    // Kubernetes reports errors in taints under the metadata, as taints were once an annotation.
    taints(&object.get("spec.taints").moved_to("metadata.taints"));
    annotations(&object.get("metadata.annotations"));
    amounts(object);
    if let Some(swap) = object.find("status.nodeInfo.swap.capacity") {
        swap.moved_to("metadata.nodeSwapStatus.capacity").positive();
    }
    if object.has("spec.externalID") {
        object
            .get("spec.externalID")
            .warn("this field is deprecated, and is unused by Kubernetes");
    }
    object.each("spec.podCIDRs", address::check_cidr);
    address::one_cidr_per_family(&object.get("spec.podCIDRs"));
    let Some(old) = old else { return };
    addresses(object);
    for (path, name) in [
        ("spec.podCIDRs", "podCIDR"),
        ("spec.providerID", "providerID"),
    ] {
        if old.has(path) && old.at(path) != object.value.at(path) {
            object.get(path).forbidden(format_args!(
                "node updates may not change {name} except from \"\" to valid"
            ));
        }
    }
    if old.at("spec.externalID") != object.value.at("spec.externalID") {
        object
            .get("spec.externalID")
            .forbidden("may not be updated");
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    annotations(&object.get("metadata.annotations"));
    amounts(object);
    addresses(object);
}

fn annotations(annotations: &Field) {
    let annotation = annotations.child(TAINTS_ANNOTATION);
    if !annotation.is_empty() {
        match json::parse(annotation.str().as_bytes()) {
            Ok(list) => taints(&annotation.with(&list.value)),
            Err(cause) => annotations.invalid_value(TAINTS_ANNOTATION, cause),
        }
    }
}

fn taints(taints: &Field) {
    for taint in taints.items() {
        taint.get("key").check(names::qualified_name);
        taint.get("value").check(placement::taint_value);
        taint.get("effect").required_one_of(&EFFECTS);
    }
    for taint in repeats(taints, |taint| (taint.text("key"), taint.text("effect"))) {
        taint.error(
            Reason::Duplicate,
            Some(taint.value),
            "taints must be unique by key and effect pair",
        );
    }
}

fn amounts(object: &Field) {
    for list in object.find_all(&["status.capacity", "status.allocatable"]) {
        for (name, _) in list.entries() {
            resources::amount(&list.child(name), name);
        }
    }
}

fn addresses(object: &Field) {
    let addresses = object.get("status.addresses");
    for again in repeats(&addresses, |address| {
        (address.text("type"), address.text("address"))
    }) {
        again.duplicate();
    }
}

pub(super) fn successor_of_label(key: &str) -> Option<&'static str> {
    RENAMED_LABELS
        .iter()
        .find(|(beta, ..)| *beta == key)
        .map(|(.., successor)| *successor)
}

fn advice_on_label(key: &str) -> Option<String> {
    if let Some((_, since, successor)) = RENAMED_LABELS.iter().find(|(beta, ..)| *beta == key) {
        return Some(format!(
            "deprecated since v{since}; use {successor:?} instead"
        ));
    }
    let advice = match key {
        "app.kubernetes.io/created-by" => "deprecated since v1.9",
        "scheduler.alpha.kubernetes.io/preferAvoidPods" => {
            "deprecated since v1.22; use Taints and Tolerations instead"
        }
        "node-role.kubernetes.io/master" => {
            r#"use "node-role.kubernetes.io/control-plane" instead"#
        }
        _ => return None,
    };
    Some(advice.to_owned())
}

/// Warns at `field` if `key` is a deprecated label.
pub(super) fn warn_of_label(field: &Field, key: &str) {
    if let Some(advice) = advice_on_label(key) {
        field.warn(advice);
    }
}

/// Warns if the field's own value is a deprecated label.
pub(super) fn warn_of_label_key(key: &Field) {
    if let Some(advice) = advice_on_label(key.str()) {
        key.warn(format_args!("{} is {advice}", key.str()));
    }
}
