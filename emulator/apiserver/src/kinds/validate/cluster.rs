//! Nodes, namespaces, and the classes that pods refer to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::placement::{self, EFFECTS};
use super::resource_quantity;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

pub(crate) fn node(object: &Field, old: Option<&Value>) {
    // Kubernetes reports taints under the metadata, where they once were.
    let (taints, mut seen) = (object.get("metadata.taints").with(object.value.at("spec.taints")), BTreeSet::new());
    for taint in taints.items() {
        taint.get("key").check(names::qualified_name);
        taint.get("value").check(names::label_value);
        taint.get("effect").required_one_of(&EFFECTS);
        if !seen.insert((taint.text("key"), taint.text("effect"))) {
            taint.error(
                crate::field::Reason::Duplicate,
                Some(taint.value),
                "taints must be unique by key and effect pair",
            );
        }
    }
    object.each("spec.podCIDRs", |range| range.check(names::cidr));
    let Some(old) = old else { return node_status(object, object.value) };
    for (path, name) in [("spec.podCIDRs", "podCIDR"), ("spec.providerID", "providerID")] {
        if old.has(path) && old.at(path) != object.value.at(path) {
            object.get(path).forbidden(format_args!("node updates may not change {name} except from \"\" to valid"));
        }
    }
}

pub(crate) fn node_status(object: &Field, _: &Value) {
    for list in [object.get("status.capacity"), object.get("status.allocatable")] {
        list.entries().for_each(|(name, _)| resource_quantity(name, &list.child(name)));
    }
    let (addresses, mut seen) = (object.get("status.addresses"), BTreeSet::new());
    addresses
        .items()
        .filter(|address| !seen.insert((address.text("type"), address.text("address"))))
        .for_each(|address| address.duplicate());
}

pub(crate) fn namespace(object: &Field, _: Option<&Value>) {
    let finalizers = object.get("spec.finalizers");
    for name in finalizers.value.texts("") {
        finalizers.check_text(name, names::qualified_name);
        if !name.contains('/') && !meta::STANDARD_FINALIZERS.contains(&name) {
            finalizers.invalid_value(name, "name is neither a standard finalizer name nor is it fully qualified");
        }
    }
}

pub(crate) fn namespace_status(object: &Field, _: &Value) {
    let phase = object.get("status.Phase").with(object.value.at("status.phase"));
    match (object.value.is_terminating(), phase.str()) {
        (false, "Active") | (true, "Terminating") => {}
        (false, _) => phase.invalid("may only be 'Active' if `deletionTimestamp` is empty"),
        (true, _) => phase.invalid("may only be 'Terminating' if `deletionTimestamp` is not empty"),
    }
}

pub(crate) fn priority_class(object: &Field, old: Option<&Value>) {
    let name = object.get("metadata.name");
    if old.is_none() && name.str().starts_with("system-") {
        let rule = "priority class names with 'system-' prefix are reserved for system use only";
        name.forbidden(format_args!("{rule}. error: {} is not a known system priority class", name.str()));
    } else if old.is_none() && object.value.int("value") > 1_000_000_000 {
        object.get("value").forbidden("maximum allowed value of a user defined priority is 1000000000");
    }
    object.get("preemptionPolicy").one_of(&["PreemptLowerPriority", "Never"]);
    if let Some(old) = old {
        if old["value"] != object.value["value"] {
            object.get("value").forbidden("may not be changed in an update.");
        }
        object.immutable("preemptionPolicy", old);
    }
}

pub(crate) fn runtime_class(object: &Field, old: Option<&Value>) {
    object.get("handler").check(names::dns_label);
    meta::labels(&object.get("scheduling.nodeSelector"));
    object.each("scheduling.tolerations", placement::toleration);
    old.inspect(|old| object.immutable("handler", old));
}
