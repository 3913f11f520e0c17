//! The cells of Services, endpoints, Ingresses and addresses.
//!
//! Long lists of addresses and ports are cut off after three.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{NONE, UNSET, abridged, join};
use crate::json::Json;
use crate::status::Subject;

fn balancers(object: &Value) -> BTreeSet<&str> {
    let points = object.list("status.loadBalancer.ingress").iter();
    points
        .filter_map(|point| point["ip"].as_str().or(point["hostname"].as_str()))
        .collect()
}

pub(super) fn external_address(service: &Value, _: Timestamp) -> Value {
    let own = service.texts("spec.externalIPs");
    match service.text("spec.type") {
        "ExternalName" => service.text("spec.externalName").into(),
        "LoadBalancer" => join(balancers(service).into_iter().chain(own), "<pending>"),
        _ => join(own, NONE),
    }
}

pub(super) fn service_ports(service: &Value, _: Timestamp) -> Value {
    let ports = service
        .list("spec.ports")
        .iter()
        .map(|port| match port["nodePort"].as_i64() {
            Some(node_port) => format!("{}:{node_port}/{}", port["port"], port.text("protocol")),
            None => format!("{}/{}", port["port"], port.text("protocol")),
        });
    join(ports, NONE)
}

pub(super) fn endpoints(endpoints: &Value, _: Timestamp) -> Value {
    let mut shown = Vec::new();
    for subset in endpoints.list("subsets") {
        let addresses = || {
            subset
                .list("addresses")
                .iter()
                .map(|address| address.text("ip"))
        };
        if !subset.has("ports") {
            shown.extend(addresses().map(str::to_owned));
        }
        for port in subset.list("ports") {
            shown.extend(addresses().map(|ip| match ip.contains(':') {
                true => format!("[{ip}]:{}", port["port"]),
                false => format!("{ip}:{}", port["port"]),
            }));
        }
    }
    abridged(
        &shown,
        3,
        ",",
        if endpoints.has("subsets") { "" } else { NONE },
    )
}

pub(super) fn slice_ports(slice: &Value, _: Timestamp) -> Value {
    let ports = slice
        .list("ports")
        .iter()
        .map(|port| match port["port"].as_i64() {
            Some(number) => number.to_string(),
            None => port["name"].as_str().unwrap_or("*").to_owned(),
        });
    abridged(&Vec::from_iter(ports), 3, ",", UNSET)
}

pub(super) fn slice_endpoints(slice: &Value, _: Timestamp) -> Value {
    let addresses = slice
        .list("endpoints")
        .iter()
        .flat_map(|endpoint| endpoint.texts("addresses"));
    abridged(&Vec::from_iter(addresses), 3, ",", UNSET)
}

pub(super) fn ingress_hosts(ingress: &Value, _: Timestamp) -> Value {
    let rules = ingress.list("spec.rules");
    let hosts = || {
        rules
            .iter()
            .enumerate()
            .filter_map(|(place, rule)| Some((place, rule["host"].as_str()?)))
    };
    let shown = join(hosts().take(3).map(|(_, host)| host), "*");
    // Upstream counts what it leaves out in rules, whether they have a host or not.
    match hosts().nth(2) {
        Some((place, _)) if place + 1 < rules.len() => {
            format!("{} + {} more...", shown.text(""), rules.len() - 3).into()
        }
        _ => shown,
    }
}

pub(super) fn ingress_address(ingress: &Value, _: Timestamp) -> Value {
    join(balancers(ingress).into_iter(), "")
}

pub(super) fn ingress_ports(ingress: &Value, _: Timestamp) -> Value {
    if ingress.has("spec.tls") {
        "80, 443"
    } else {
        "80"
    }
    .into()
}

pub(super) fn class_parameters(class: &Value, _: Timestamp) -> Value {
    let Some(parameters) = class["spec"].get("parameters") else {
        return NONE.into();
    };
    let kind = Subject::new(parameters.text("apiGroup"), parameters.text("kind"), "").qualified();
    format!("{kind}/{}", parameters.text("name")).into()
}

pub(super) fn address_parent(address: &Value, _: Timestamp) -> Value {
    let Some(parent) = address["spec"].get("parentRef") else {
        return NONE.into();
    };
    let resource = Subject::new(parent.text("group"), parent.text("resource"), "")
        .qualified()
        .to_lowercase();
    format!(
        "{resource}/{}",
        crate::store::key(parent.text("namespace"), parent.text("name"))
    )
    .into()
}
