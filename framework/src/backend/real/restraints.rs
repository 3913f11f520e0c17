//! Changes a run's objects on their way into somebody else's cluster, so that they have no hold on
//! what is there.
//!
//! Emulated nodes get a taint that only the run's pods tolerate. Webhooks and admission policies
//! get a condition that leaves other people's requests alone. ClusterRoles lose the labels that
//! would add them to the cluster's own roles.

use serde_json::{Value, json};

use super::{
    Residents, Target, Write,
    fence::{EMULATED, pod_spec},
    items,
};
use crate::journal::GroupResource;

/// Every request of the run is made in this group too.
pub(super) const RUN_GROUP: &str = "kubestage:run";
const CONDITION: &str = "kubestage.io/only-the-run";
const ADMISSION: &str = "admissionregistration.k8s.io";

/// Restrains one write, and says whether that changed it. A JSON patch is a list and not a map, so
/// it stays as it is.
pub(super) fn apply(write: &mut Write, residents: &Residents) -> bool {
    let Write {
        target,
        body,
        whole,
        ..
    } = write;
    if !body.is_object() || !target.subresource.is_empty() {
        return false;
    }
    let before = body.clone();
    // A patch that does not mention a list leaves it as it is.
    let add = |holder: Option<&mut Value>, list: &str, key: &str, item: Value| {
        let Some(Value::Object(holder)) = holder else {
            return;
        };
        if *whole || holder.contains_key(list) {
            let others = holder
                .get(list)
                .into_iter()
                .flat_map(items)
                .filter(|other| other[key] != item[key]);
            let all: Value = others.cloned().chain([item.clone()]).collect();
            holder.insert(list.to_owned(), all);
        }
    };
    match (target.group.as_str(), target.plural.as_str()) {
        ("", "nodes") => {
            if *whole && body["spec"].is_null() {
                body["spec"] = json!({});
            }
            add(
                body.get_mut("spec"),
                "taints",
                "key",
                json!({"key": EMULATED, "effect": "NoSchedule"}),
            );
        }
        (ADMISSION, "validatingadmissionpolicies" | "mutatingadmissionpolicies") => {
            add(
                body.get_mut("spec"),
                "matchConditions",
                "name",
                only_the_run(residents),
            );
        }
        (ADMISSION, _) => {
            for webhook in body
                .get_mut("webhooks")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                // A merge patch replaces the whole list, so each webhook needs it again.
                if webhook.is_object() && webhook["matchConditions"].is_null() {
                    webhook["matchConditions"] = json!([]);
                }
                add(
                    Some(webhook),
                    "matchConditions",
                    "name",
                    only_the_run(residents),
                );
            }
        }
        ("rbac.authorization.k8s.io", "clusterroles") => {
            if let Some(Value::Object(labels)) = body.pointer_mut("/metadata/labels") {
                labels.retain(|label, _| !residents.is_aggregating(label));
            }
        }
        _ => {
            // A pod that names its node needs no scheduler, and a static pod's mirror must equal
            // its file.
            let spec = pod_spec(target)
                .and_then(|spec| body.pointer_mut(spec))
                .filter(|spec| spec["nodeName"].is_null());
            add(
                spec,
                "tolerations",
                "key",
                json!({"key": EMULATED, "operator": "Exists", "effect": "NoSchedule"}),
            );
        }
    }
    *body != before
}

/// A match condition for the run's own requests, and for what controllers do in its namespaces.
fn only_the_run(residents: &Residents) -> Value {
    let own = format!("has(request.userInfo.groups) && '{RUN_GROUP}' in request.userInfo.groups");
    let foreign = json!(residents.foreign_namespaces());
    let nearby = format!(
        "has(request.namespace) && request.namespace != '' && !(request.namespace in {foreign})"
    );
    json!({"name": CONDITION, "expression": format!("({own}) || ({nearby})")})
}

/// Takes out of an object what [`apply`] has added, so that checks and reports show it as on any
/// other backend. Says whether the object is of a kind that gets restraints.
pub(super) fn conceal(resource: &GroupResource, object: &mut Value) -> bool {
    let target = Target {
        group: resource.group.clone(),
        plural: resource.plural.clone(),
        ..Target::default()
    };
    let remove = |holder: &mut Value, list: &str, key: &str, added: &str| {
        let Value::Object(holder) = holder else {
            return;
        };
        let Some(Value::Array(entries)) = holder.get_mut(list) else {
            return;
        };
        entries.retain(|entry| entry[key] != added);
        if entries.is_empty() {
            holder.remove(list);
        }
    };
    if resource.group == ADMISSION {
        if let Some(spec) = object.get_mut("spec") {
            remove(spec, "matchConditions", "name", CONDITION);
        }
        for webhook in object
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            remove(webhook, "matchConditions", "name", CONDITION);
        }
    } else if resource.is("", "nodes") {
        remove(&mut object["spec"], "taints", "key", EMULATED);
    } else if let Some(spec) = pod_spec(&target).and_then(|spec| object.pointer_mut(spec)) {
        remove(spec, "tolerations", "key", EMULATED);
    } else {
        return false;
    }
    true
}

/// Whether the taint of the emulated nodes fails to keep a pod with this spec away.
pub(super) fn tolerates_emulated_nodes(spec: &Value) -> bool {
    let is = |value: &Value, wanted: &str| {
        value
            .as_str()
            .is_none_or(|text| text.is_empty() || text == wanted)
    };
    items(&spec["tolerations"]).any(|toleration| {
        is(&toleration["key"], EMULATED) && is(&toleration["effect"], "NoSchedule")
    })
}
