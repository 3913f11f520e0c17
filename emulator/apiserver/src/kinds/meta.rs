//! Validation that all kinds share: metadata, labels and label selectors.
//!
//! Templates and the objects inside custom resources have metadata too, and use the parts of this
//! that apply to them.
//!
//! Upstream: `k8s.io/apimachinery/pkg/api/validation/objectmeta.go`,
//! `k8s.io/apimachinery/pkg/apis/meta/v1/validation/validation.go`.

use serde_json::Value;

use crate::field::Field;
use crate::json::Json;
use crate::names;
use crate::registry::ServedResource;

const ANNOTATION_BYTES: usize = 256 << 10;
pub(super) const STANDARD_FINALIZERS: [&str; 3] = ["kubernetes", "orphan", "foregroundDeletion"];
/// The groups in which a finalizer must be a standard one or have a domain.
const STRICT_FINALIZERS: [&str; 13] = [
    "",
    "apps",
    "autoscaling",
    "batch",
    "certificates",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Validates the metadata of an object whose names follow `rule`. On an update, `old` is the
/// metadata before it.
pub(crate) fn validate(
    meta: &Field,
    resource: &ServedResource,
    rule: names::Rule,
    old: Option<&Value>,
) {
    meta.get("generateName")
        .check_optional(names::prefix_of(rule));
    match meta.get("name") {
        name if name.is_empty() => name.required("name or generateName is required"),
        name if old.is_none() => name.check(rule),
        _ => {}
    }
    meta.get("generation").non_negative();
    content(meta);
    finalizer_domains(meta, resource, old);
    if let Some(old) = old {
        update(meta, old);
    }
}

/// Most built-in kinds refuse a finalizer without a domain, unless it is a standard one. Custom
/// resources only warn of it.
fn finalizer_domains(meta: &Field, resource: &ServedResource, old: Option<&Value>) {
    let is_strict = match resource.kind.group.trim_end_matches(".k8s.io") {
        "" if resource.collection == "events" => false,
        group => STRICT_FINALIZERS.contains(&group),
    };
    let is_new = |finalizer: &str| old.is_none_or(|old| !old.lists("finalizers", finalizer));
    meta.each("finalizers", |finalizer| {
        let name = finalizer.str();
        if name.contains('/') || STANDARD_FINALIZERS.contains(&name) {
            return;
        }
        if is_strict && resource.definition.is_none() {
            finalizer
                .invalid("name is neither a standard finalizer name nor is it fully qualified");
        } else if resource.definition.is_some() && is_new(name) {
            let path = if name.contains('.') {
                " including a path (/)"
            } else {
                ""
            };
            meta.get("finalizers").warn(format_args!(
                "{name:?}: prefer a domain-qualified finalizer name{path} to avoid accidental \
                 conflicts with other finalizer writers"
            ));
        }
    });
}

fn update(meta: &Field, old: &Value) {
    let is_new = |finalizer: &str| !old.lists("finalizers", finalizer);
    let mut added: Vec<_> = meta
        .value
        .texts("finalizers")
        .filter(|name| is_new(name))
        .map(|name| format!("{name:?}"))
        .collect();
    if old.has("deletionTimestamp") && !added.is_empty() {
        added.sort();
        meta.get("finalizers").forbidden(format_args!(
            "no new finalizers can be added if the object is being deleted, found new finalizers []string{{{}}}",
            added.join(", ")
        ));
    }
    for path in [
        "name",
        "namespace",
        "uid",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        meta.immutable(path, old);
    }
}

/// The parts of metadata that embedded objects have too.
pub(crate) fn content(meta: &Field) {
    labels(&meta.get("labels"));
    annotations(&meta.get("annotations"));
    owners(&meta.get("ownerReferences"));
    let finalizers = meta.get("finalizers");
    for name in finalizers.value.texts("") {
        finalizers.check_text(name, names::qualified_name);
    }
    if finalizers.value.lists("", "orphan") && finalizers.value.lists("", "foregroundDeletion") {
        finalizers.invalid("finalizer orphan and foregroundDeletion cannot be both set");
    }
}

pub(crate) fn labels(labels: &Field) {
    for (key, value) in labels.value.entries("") {
        labels.check_text(key, names::qualified_name);
        labels.check_text(value.text(""), names::label_value);
    }
}

pub(crate) fn annotations(annotations: &Field) {
    let mut size = 0;
    for (key, value) in annotations.value.entries("") {
        annotations.check_text(key, |key| names::qualified_name(&key.to_lowercase()));
        size += key.len() + value.text("").len();
    }
    if size > ANNOTATION_BYTES {
        annotations.too_long(ANNOTATION_BYTES);
    }
}

fn owners(owners: &Field) {
    let mut controller = None;
    for owner in owners.value.list("") {
        let reference = owners.with(owner);
        let api_version = owner.text("apiVersion");
        if api_version.is_empty()
            || api_version.ends_with('/')
            || api_version.matches('/').count() > 1
        {
            reference
                .get("apiVersion")
                .invalid("version must not be empty");
        }
        for key in ["kind", "name", "uid"]
            .into_iter()
            .filter(|key| owner.text(key).is_empty())
        {
            reference.get(key).invalid("must not be empty");
        }
        if api_version == "v1" && owner["kind"] == "Event" {
            reference.invalid("/v1, Kind=Event is disallowed from being an owner");
        }
        let name = || format!("{}/{}", owner.text("kind"), owner.text("name"));
        match &controller {
            _ if !owner.flag("controller") => {}
            None => controller = Some(name()),
            Some(first) => owners.invalid(format_args!(
                "Only one reference can have Controller set to true. Found \"true\" in references for {first} and {}",
                name()
            )),
        }
    }
}

pub(crate) fn label_selector(selector: &Field) {
    labels(&selector.get("matchLabels"));
    selector.each("matchExpressions", |expression| {
        let values = expression.get("values");
        match expression.text("operator") {
            "In" | "NotIn" if values.is_empty() => {
                values.required("must be specified when `operator` is 'In' or 'NotIn'")
            }
            "Exists" | "DoesNotExist" if !values.is_empty() => {
                values.forbidden(
                    "may not be specified when `operator` is 'Exists' or 'DoesNotExist'",
                );
            }
            "In" | "NotIn" | "Exists" | "DoesNotExist" => {}
            _ => expression
                .get("operator")
                .invalid("not a valid selector operator"),
        }
        expression.get("key").check(names::qualified_name);
        for value in values.items() {
            value.check(names::label_value);
        }
    });
}
