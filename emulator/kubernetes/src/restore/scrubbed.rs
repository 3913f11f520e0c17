//! Mends the damage that tools do when they scrub a dump of private data.
//!
//! Such tools replace text by pattern. They put a placeholder for each address, and they overwrite
//! the schema of a CRD's property whose name sounds like a secret. Some also write times in YAML's
//! way. The API server would refuse every write of such an object, so each of these is replaced by
//! something valid.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Service};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{GroupKind, Objects, Remarks};

/// Stands for the address of a node or a pod. Services get the addresses after it. No cluster uses
/// this range, as it is reserved.
const PLACEHOLDER: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 1);
/// The fields of pods and of their templates that hold an address.
const ADDRESS_FIELDS: [&str; 3] = ["hostIP", "podIP", "nameservers"];
/// The fields that hold a list of entries, each with an `ip`.
const ADDRESS_LISTS: [&str; 3] = ["hostIPs", "podIPs", "hostAliases"];
/// The endings of the names of fields that hold a time.
const TIME_FIELDS: [&str; 4] = ["Time", "Timestamp", "At", "timeAdded"];
/// The keys under which a schema has another schema, besides `properties`.
const INNER_SCHEMAS: [&str; 2] = ["items", "additionalProperties"];

/// Lets each property whose schema has been overwritten take any value.
pub(super) fn mend_schemas(objects: &mut Objects, remarks: &mut Remarks) {
    let mut mended = Vec::new();
    for (key, definition) in objects.raw_mut::<CustomResourceDefinition>() {
        let versions = definition
            .pointer_mut("/spec/versions")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        let schemas = versions.filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema"));
        let count: usize = schemas.map(mend).sum();
        if count > 0 {
            mended.push(key.clone());
        }
    }
    remarks.assume("fields whose schema is spoilt take any value", mended);
}

/// Mends a schema and those inside it. Returns how many properties it has mended.
fn mend(schema: &mut Value) -> usize {
    let mut count = 0;
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties
        .into_iter()
        .flat_map(|properties| properties.values_mut())
    {
        if property.is_object() {
            count += mend(property);
        } else {
            *property = json!({"x-kubernetes-preserve-unknown-fields": true});
            count += 1;
        }
    }
    for field in INNER_SCHEMAS {
        count += schema.get_mut(field).map_or(0, mend);
    }
    count
}

/// Puts the `T` back into times such as `2024-05-02 08:00:00+00:00`.
pub(super) fn mend_times(object: &mut Value) {
    each_field(object, &mut |name, value| {
        let Some(text) = value.as_str().filter(|text| text.get(10..11) == Some(" ")) else {
            return;
        };
        if TIME_FIELDS.iter().any(|ending| name.ends_with(ending))
            && text.parse::<Timestamp>().is_ok()
        {
            *value = text.replacen(' ', "T", 1).into();
        }
    });
}

/// Calls `visit` with the name and the value of every field at any depth, the inner ones first.
fn each_field(value: &mut Value, visit: &mut dyn FnMut(&str, &mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_field(item, visit)),
        Value::Object(fields) => {
            for (name, value) in fields {
                each_field(value, visit);
                visit(name, value);
            }
        }
        _ => {}
    }
}

/// Replaces the addresses of pods, nodes and Services that are not valid.
pub(super) fn mend_addresses(objects: &mut Objects, remarks: &mut Remarks) {
    let mut kinds = BTreeSet::new();
    let with_pods = objects
        .by_kind()
        .map(|(kind, _)| kind.clone())
        .filter(has_pod_specs);
    for kind in with_pods.collect::<Vec<_>>() {
        for object in objects.of_kind_mut(kind.clone()).values_mut() {
            if mend_pod(object) {
                kinds.insert(kind.kind.clone());
            }
        }
    }
    for node in objects.raw_mut::<Node>().values_mut() {
        if mend_node(node) {
            kinds.insert("Node".to_owned());
        }
    }
    if mend_services(objects) {
        kinds.insert("Service".to_owned());
    }
    remarks.assume(
        "addresses that are none, or that Services share, are replaced. The kinds",
        kinds,
    );
}

fn has_pod_specs(kind: &GroupKind) -> bool {
    match kind.group.as_str() {
        "" => ["Pod", "ReplicationController"].contains(&kind.kind.as_str()),
        group => ["apps", "batch"].contains(&group),
    }
}

/// Returns whether it has replaced anything, as do the functions below.
fn mend_address(value: &mut Value) -> bool {
    let is_spoilt = value
        .as_str()
        .is_some_and(|text| !text.is_empty() && text.parse::<IpAddr>().is_err());
    if is_spoilt {
        *value = json!(PLACEHOLDER);
    }
    is_spoilt
}

/// Mends the addresses of a pod, or of a workload with a template.
fn mend_pod(object: &mut Value) -> bool {
    let mut is_mended = false;
    let mut mend_field = |name: &str, value: &mut Value| match value {
        Value::Array(entries) if ADDRESS_LISTS.contains(&name) => {
            for address in entries.iter_mut().filter_map(|entry| entry.get_mut("ip")) {
                is_mended |= mend_address(address);
            }
            // The two addresses of a pod may now be the same.
            entries.dedup();
        }
        _ if !ADDRESS_FIELDS.contains(&name) => {}
        Value::Array(addresses) => {
            for address in addresses {
                is_mended |= mend_address(address);
            }
        }
        address => is_mended |= mend_address(address),
    };
    for part in ["spec", "status"] {
        if let Some(fields) = object.get_mut(part) {
            each_field(fields, &mut mend_field);
        }
    }
    is_mended
}

fn mend_node(node: &mut Value) -> bool {
    let mut is_mended = false;
    if let Some(addresses) = node
        .pointer_mut("/status/addresses")
        .and_then(Value::as_array_mut)
    {
        for entry in addresses
            .iter_mut()
            .filter(|entry| entry["type"] == "InternalIP" || entry["type"] == "ExternalIP")
        {
            is_mended |= mend_address(&mut entry["address"]);
        }
        addresses.dedup();
    }
    let network = node["spec"]["podCIDR"]
        .as_str()
        .and_then(|range| range.split('/').next());
    let has_spoilt_range = network.is_some_and(|network| network.parse::<IpAddr>().is_err());
    if has_spoilt_range && let Some(spec) = node.get_mut("spec").and_then(Value::as_object_mut) {
        spec.retain(|name, _| !name.starts_with("podCIDR"));
    }
    is_mended || has_spoilt_range
}

/// Gives each Service a valid address of its own, without which the API server would not store it.
fn mend_services(objects: &mut Objects) -> bool {
    let mut taken: BTreeSet<IpAddr> = BTreeSet::new();
    let mut count = 0;
    for service in objects.raw_mut::<Service>().values_mut() {
        let address = service["spec"]["clusterIP"].as_str().unwrap_or_default();
        let is_headless = ["", "None"].contains(&address);
        if is_headless {
            continue;
        }
        if let Ok(address) = address.parse::<IpAddr>()
            && !taken.contains(&address)
        {
            taken.insert(address);
            continue;
        }
        count += 1;
        let new = Ipv4Addr::from_bits(PLACEHOLDER.to_bits() + count);
        service["spec"]["clusterIP"] = json!(new);
        service["spec"]["clusterIPs"] = json!([new]);
    }
    count > 0
}
