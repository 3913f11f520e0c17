//! Mends what a tool has spoilt that scrubs a dump of private data.
//!
//! Such tools replace text by pattern. They give all addresses one placeholder, and they take a CRD's property for the
//! secret that it is named after.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{Objects, Remarks};

/// Where new addresses start. This range is reserved, so no cluster has its Services there.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(240, 0, 0, 1);
/// Where a schema has another, other than under `properties`.
const INNER_SCHEMAS: [&str; 2] = ["items", "additionalProperties"];

/// Lets a property take any value if what stands for its schema is none.
pub(super) fn mend_schemas(objects: &mut Objects, remarks: &mut Remarks) {
    let mut mended = Vec::new();
    for (key, definition) in objects.raw_mut::<CustomResourceDefinition>() {
        let versions = definition.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten();
        let schemas = versions.filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema"));
        if schemas.map(mend).sum::<usize>() > 0 {
            mended.push(key.clone());
        }
    }
    remarks.assume("fields whose schema is spoilt take any value", mended);
}

/// Says how many properties it has mended.
fn mend(schema: &mut Value) -> usize {
    let mut count = 0;
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(|properties| properties.values_mut()) {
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

/// Gives a new address to each Service whose own is no address, or is another's too. The API server would not store it.
pub(super) fn mend_addresses(objects: &mut Objects, remarks: &mut Remarks) {
    let mut taken: BTreeSet<IpAddr> = BTreeSet::new();
    let mut mended = Vec::new();
    for (key, service) in objects.raw_mut::<Service>() {
        let address = service["spec"]["clusterIP"].as_str().unwrap_or_default();
        let is_headless = ["", "None"].contains(&address);
        if is_headless || address.parse().is_ok_and(|address| taken.insert(address)) {
            continue;
        }
        let new = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + mended.len() as u32);
        service["spec"]["clusterIP"] = json!(new);
        service["spec"]["clusterIPs"] = json!([new]);
        mended.push(key.clone());
    }
    remarks.assume("Services without an address of their own have a new one", mended);
}
