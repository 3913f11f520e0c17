//! The validation of each built-in kind, in the API's own words.

pub(super) mod admission_policies;
pub(super) mod batch;
pub(super) mod cluster;
pub(super) mod config;
mod container;
mod cron;
pub(super) mod network;
mod placement;
pub(crate) mod pod;
pub(super) mod policy;
pub(super) mod storage;
mod volume;
pub(crate) mod webhooks;
pub(super) mod workloads;

use std::collections::BTreeSet;

use serde_json::Value;

use super::quantity;
use crate::field::Field;
use crate::json::Json;
use crate::names;

const PROTOCOLS: [&str; 3] = ["SCTP", "TCP", "UDP"];

/// Reports each item whose `key` repeats that of an earlier one.
fn unique(list: &Field, key: &str) {
    let mut seen = BTreeSet::new();
    for item in list.items() {
        let field = if key.is_empty() { item } else { item.get(key) };
        if !field.is_empty() && !seen.insert(field.str().to_owned()) {
            field.duplicate();
        }
    }
}

fn warn_of_odd_name(object: &Field, used_in: &str) {
    let name = object.get("metadata.name");
    if let problems @ [_, ..] = &names::dns_label(name.str())[..] {
        let advice = "which can result in surprising behavior; a DNS label is recommended";
        name.warn(format_args!("this is used in {used_in}, {advice}: [{}]", problems.join(" ")));
    }
}

fn non_negative(parent: &Field, keys: &[&str]) {
    keys.iter().for_each(|key| parent.get(key).non_negative());
}

fn port_number(port: &Field) {
    port.between(1, 65535);
}

fn port_or_name(port: &Field) {
    if port.value.is_string() { port.check(names::port_name) } else { port_number(port) }
}

/// The number in an amount such as `3` or `"25%"`.
fn amount(value: &Value) -> i64 {
    value.as_i64().unwrap_or_else(|| value.text("").trim_end_matches('%').parse().unwrap_or(0))
}

fn int_or_percent(field: &Field, at_most_all: bool) {
    field.non_negative();
    if field.value.is_string() {
        field.check(names::percent);
        if at_most_all && field.str().ends_with('%') && amount(field.value) > 100 {
            field.invalid("must not be greater than 100%");
        }
    }
}

fn non_negative_quantity(field: &Field) {
    if field.str().starts_with('-') {
        field.invalid("must be greater than or equal to 0");
    }
}

fn is_extended_resource(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

fn resource_quantity(name: &str, field: &Field) {
    non_negative_quantity(field);
    let counts = ["pods", "services", "secrets", "configmaps", "resourcequotas", "persistentvolumeclaims"];
    if (is_extended_resource(name) || counts.contains(&name)) && !quantity(field.value).is_whole() {
        field.invalid("must be an integer");
    }
}

fn no_backsteps(field: &Field) {
    if field.str().split('/').any(|part| part == "..") {
        field.invalid("must not contain '..'");
    }
}

fn relative_path(field: &Field) {
    if field.str().starts_with('/') {
        field.invalid("must be a relative path");
    }
    no_backsteps(field);
}

/// The `metav1.Condition`s of a status.
fn conditions(list: &Field) {
    unique(list, "type");
    for condition in list.items() {
        condition.get("type").check(names::qualified_name);
        condition.get("status").one_of(&["False", "True", "Unknown"]);
        condition.get("observedGeneration").non_negative();
        for key in ["lastTransitionTime", "reason"] {
            condition.get(key).require();
        }
    }
}
