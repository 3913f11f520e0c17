//! The validation of each built-in kind, and its warnings, in the API's own words.
//!
//! Each kind has a function that gets the object as a [`Field`], and on an update the old object
//! too. It records errors and warnings against field paths, and `strategy` says which function a
//! resource uses. This file, `address`, `resources` and `volume_source` have the checks that
//! several kinds share.
//!
//! The rules are those of Kubernetes 1.34, with its default feature gates. Where Kubernetes blames
//! an odd path, so does this, as clients match on it. `cargo xtask spoil` compares all of it with
//! the real server.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/apimachinery/pkg/apis/meta/v1/validation/validation.go`.

mod address;
pub(crate) mod admission_policies;
pub(crate) mod api_service;
pub(crate) mod autoscaler;
pub(crate) mod certificates;
pub(crate) mod claim;
pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod cron_job;
pub(crate) mod device_claims;
pub(crate) mod device_slices;
pub(crate) mod endpoints;
pub(crate) mod event;
pub(crate) mod flow_control;
pub(crate) mod ingress;
pub(crate) mod job;
pub(crate) mod job_status;
pub(crate) mod network;
pub(crate) mod node;
pub(crate) mod persistent_volume;
pub(crate) mod pod;
pub(crate) mod quota;
pub(crate) mod rbac;
mod resources;
pub(crate) mod service;
pub(crate) mod storage;
mod volume_source;
pub(crate) mod webhooks;
pub(crate) mod workloads;

use std::collections::BTreeSet;

use serde_json::Value;

use super::meta;
use crate::field::Field;
use crate::json::Json;
use crate::names;

const PROTOCOLS: [&str; 3] = ["SCTP", "TCP", "UDP"];
const CONDITION_STATUSES: [&str; 3] = ["False", "True", "Unknown"];

/// The items of a list whose `key` repeats that of an earlier one.
fn repeats<'a, K: Ord>(
    list: &'a Field<'a>,
    key: impl Fn(&'a Value) -> K,
) -> impl Iterator<Item = Field<'a>> {
    let mut seen = BTreeSet::new();
    list.items()
        .filter(move |item| !seen.insert(key(item.value)))
}

/// Reports each item whose text at `key` repeats that of an earlier one, unless it is empty.
fn unique(list: &Field, key: &str) {
    report_repeats(list, key, |text| !text.is_empty());
}

/// Like [`unique`], but two empty texts also repeat each other.
fn strictly_unique(list: &Field, key: &str) {
    report_repeats(list, key, |_| true);
}

fn report_repeats(list: &Field, key: &str, counts: fn(&str) -> bool) {
    for item in repeats(list, |item| item.text(key)).filter(|item| counts(item.text(key))) {
        let field = if key.is_empty() { item } else { item.get(key) };
        field.duplicate();
    }
}

/// Runs `check`, and returns whether it recorded no error.
fn passes(field: &Field, check: impl FnOnce(&Field)) -> bool {
    let errors = field.report.count();
    check(field);
    field.report.count() == errors
}

/// Whether an object is new, or its generation has risen. Kubernetes repeats most warnings only
/// then.
fn is_new_generation(object: &Field, old: Option<&Value>) -> bool {
    old.is_none_or(|old| old.at("metadata.generation") != object.value.at("metadata.generation"))
}

/// Warns if the object's name is not a DNS label. `used_in` says what the name ends up in.
fn warn_of_odd_name(object: &Field, used_in: &str) {
    let name = object.get("metadata.name");
    let problems = names::dns_label(name.str());
    if !problems.is_empty() {
        let advice = "which can result in surprising behavior; a DNS label is recommended";
        name.warn(format_args!(
            "this is used in {used_in}, {advice}: [{}]",
            problems.join(" ")
        ));
    }
}

/// Warns of an annotation, if the object or template has it.
fn warn_of_annotation(object: &Field, key: &str, advice: &str) {
    if object.value.annotation(key).is_some() {
        object.get("metadata.annotations").key(key).warn(advice);
    }
}

fn non_negative(parent: &Field, keys: &[&str]) {
    for key in keys {
        parent.get(key).non_negative();
    }
}

fn port_number(port: &Field) {
    port.between(1, 65535);
}

fn port_or_name(port: &Field) {
    if port.value.is_string() {
        port.check(names::port_name)
    } else {
        port_number(port)
    }
}

/// The number in an amount such as `3` or `"25%"`. A malformed amount gives 0, and `int_or_percent`
/// reports it.
fn amount(value: &Value) -> i64 {
    value
        .as_i64()
        .unwrap_or_else(|| value.text("").trim_end_matches('%').parse().unwrap_or(0))
}

fn int_or_percent(field: &Field) {
    field.non_negative();
    if field.value.is_string() {
        field.check(names::percent);
    }
}

/// Requires a number, or a percentage of at most 100.
fn share(field: &Field) {
    int_or_percent(field);
    if field.str().ends_with('%') && amount(field.value) > 100 {
        field.invalid("must not be greater than 100%");
    }
}

fn has_backsteps(path: &str) -> bool {
    path.split('/').any(|part| part == "..")
}

fn no_backsteps(field: &Field) {
    if has_backsteps(field.str()) {
        field.invalid("must not contain '..'");
    }
}

fn relative_path(field: &Field) {
    if field.str().starts_with('/') {
        field.invalid("must be a relative path");
    }
    no_backsteps(field);
}

/// A name such as `example.com/controller`.
fn domain_prefixed_path(field: &Field) {
    if !field.require() {
        return;
    }
    match field
        .str()
        .split_once('/')
        .filter(|(domain, path)| !domain.is_empty() && !path.is_empty())
    {
        None => field.invalid("must be a domain-prefixed path (such as \"acme.io/foo\")"),
        Some((domain, path)) => {
            field.check_text(domain, names::dns_subdomain);
            field.check_text(path, names::url_path);
        }
    }
}

/// The name of a CSI or DRA driver, in which case does not matter.
fn driver_name(field: &Field) {
    driver_name_in(field, field.str());
}

fn driver_name_in(field: &Field, name: &str) {
    if name.is_empty() {
        field.required("");
    } else if name.len() > 63 {
        field.too_long(63);
    }
    field.check_text(name, |name| names::dns_subdomain(&name.to_lowercase()));
}

/// The lifetime of a service account token.
fn token_lifetime(seconds: &Field) {
    seconds.at_least(600, "may not specify a duration less than 10 minutes");
    seconds.at_most(
        1 << 32,
        "may not specify a duration larger than 2^32 seconds",
    );
}

/// The metadata in a template for claims, which has only labels and annotations.
fn template_metadata(metadata: &Field) {
    meta::annotations(&metadata.get("annotations"));
    meta::labels(&metadata.get("labels"));
    for (key, _) in metadata
        .entries()
        .filter(|(key, _)| !["annotations", "labels"].contains(key))
    {
        metadata
            .get(if key == "uid" { "uID" } else { key })
            .forbidden("cannot be set");
    }
}

/// The `metav1.Condition`s of a status.
fn conditions(list: &Field) {
    strictly_unique(list, "type");
    for condition in list.items() {
        condition.get("type").check(names::qualified_name);
        condition.get("status").one_of(&CONDITION_STATUSES);
        condition
            .get("observedGeneration")
            .at_least(0, "must be greater than or equal to zero");
        condition.get("lastTransitionTime").require();
        condition
            .get("reason")
            .check_required(names::condition_reason);
        condition.get("reason").at_most_bytes(1 << 10);
        condition.get("message").at_most_bytes(32 << 10);
    }
}
