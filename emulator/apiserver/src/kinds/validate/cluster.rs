//! Validates Namespaces, and the classes that pods refer to: PriorityClasses and RuntimeClasses.
//!
//! A namespace's phase must agree with its deletion timestamp. The names that start with `system-`
//! are kept for the two built-in priorities.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/scheduling/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/node/validation/validation.go`.

use serde_json::Value;

use super::pod::placement;
use super::{node, repeats, resources};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const SYSTEM_PRIORITIES: [(&str, i64); 2] = [
    ("system-cluster-critical", 2_000_000_000),
    ("system-node-critical", 2_000_001_000),
];

pub(crate) fn namespace(object: &Field, _: Option<&Value>) {
    object.each("spec.finalizers", |name| finalizer(&name.on_parent()));
}

/// A write to the subresource `finalize`.
pub(crate) fn namespace_finalizers(object: &Field, _: &Value) {
    object.each("spec.finalizers", finalizer);
}

fn finalizer(name: &Field) {
    name.check(names::qualified_name);
    if !name.str().contains('/') && !meta::STANDARD_FINALIZERS.contains(&name.str()) {
        name.invalid("name is neither a standard finalizer name nor is it fully qualified");
    }
}

pub(crate) fn namespace_status(object: &Field, _: &Value) {
    let phase = object
        .get("status.Phase")
        .with(object.value.at("status.phase"));
    match (object.value.is_terminating(), phase.str()) {
        (false, "Active") | (true, "Terminating") => {}
        (false, _) => phase.invalid("may only be 'Active' if `deletionTimestamp` is empty"),
        (true, _) => phase.invalid("may only be 'Terminating' if `deletionTimestamp` is not empty"),
    }
}

pub(crate) fn priority_class(object: &Field, old: Option<&Value>) {
    let value = object.get("value");
    if let Some(old) = old {
        if old["value"] != *value.value {
            value.forbidden("may not be changed in an update.");
        }
        return object.immutable("preemptionPolicy", old);
    }
    if object.value.name().starts_with("system-") {
        system_priority_class(object);
    } else if value.int() > 1_000_000_000 {
        value.forbidden("maximum allowed value of a user defined priority is 1000000000");
    }
    object
        .get("preemptionPolicy")
        .required_one_of(&["PreemptLowerPriority", "Never"]);
}

fn system_priority_class(object: &Field) {
    let name = object.value.name();
    let problem = match SYSTEM_PRIORITIES.iter().find(|(known, _)| *known == name) {
        None => format!("{name} is not a known system priority class"),
        Some((_, value)) if object.value["value"] != *value => {
            format!("value of {name} PriorityClass must be {value}")
        }
        Some(_) if object.value.flag("globalDefault") => {
            format!("globalDefault of {name} PriorityClass must be false")
        }
        Some(_) => return,
    };
    let rule = "priority class names with 'system-' prefix are reserved for system use only";
    object
        .get("metadata.name")
        .forbidden(format_args!("{rule}. error: {problem}"));
}

pub(crate) fn runtime_class(object: &Field, old: Option<&Value>) {
    object.get("handler").check(names::dns_label);
    resources::overhead(&object.get("overhead"), &object.get("overhead.podFixed"));
    let selector = object.get("scheduling.nodeSelector");
    meta::labels(&selector);
    for (key, _) in selector.entries() {
        node::warn_of_label(&selector, key);
    }
    let tolerations = object.get("scheduling.tolerations");
    for toleration in tolerations
        .get("tolerations")
        .with(tolerations.value)
        .items()
    {
        placement::toleration(&toleration);
    }
    let repeated = repeats(&tolerations, |each| {
        ["key", "operator", "value", "effect"].map(|key| each.text(key))
    });
    for toleration in repeated {
        toleration.duplicate();
    }
    if let Some(old) = old {
        object.immutable("handler", old);
    }
}
