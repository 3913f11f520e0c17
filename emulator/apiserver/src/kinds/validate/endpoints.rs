//! Validates Endpoints and EndpointSlices.
//!
//! Every IP address must be one that traffic may be sent to. Objects that Kubernetes' own
//! controllers manage get no warnings about the spelling of addresses.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/discovery/validation/validation.go`.

use serde_json::Value;

use super::{PROTOCOLS, address, passes, service, strictly_unique};
use crate::field::Field;
use crate::json::Json;
use crate::names;

pub(crate) fn endpoints(object: &Field, _: Option<&Value>) {
    let is_from_controller = object.value["metadata"]["labels"]["endpoints.kubernetes.io/managed-by"]
        == "endpoint-controller";
    object.each("subsets", |subset| {
        if !subset.has("addresses") && !subset.has("notReadyAddresses") {
            subset.required("must specify `addresses` or `notReadyAddresses`");
        }
        for key in ["addresses", "notReadyAddresses"] {
            subset.each(key, |endpoint| {
                let ip = endpoint.get("ip");
                ip.check(address::ip);
                endpoint.get("hostname").check_optional(names::dns_label);
                endpoint.get("nodeName").check_if_set(names::dns_subdomain);
                address::routable(&ip);
                if !is_from_controller {
                    address::warn_of_ip(&ip);
                }
            });
        }
        service::named_ports(&subset.get("ports"));
    });
}

pub(crate) fn slice(object: &Field, old: Option<&Value>) {
    let of_type = object.get("addressType");
    of_type.required_one_of(&["FQDN", "IPv4", "IPv6"]);
    let ports = object.get("ports");
    ports.at_most_items(20_000);
    strictly_unique(&ports, "name");
    for port in ports.items() {
        port.get("name").check_optional(names::dns_label);
        port.get("protocol").one_of(&PROTOCOLS);
        port.get("appProtocol").check_if_set(names::qualified_name);
    }
    let endpoints = object.get("endpoints");
    let are_unchanged = old.is_some_and(|old| old["endpoints"] == *endpoints.value);
    if !are_unchanged && passes(&endpoints, |list| list.at_most_items(1000)) {
        for each in endpoints.items() {
            endpoint(&each, of_type.str());
        }
    }
    match old {
        Some(old) => object.immutable("addressType", old),
        None if of_type.str() == "FQDN" => object
            .get("spec.addressType")
            .warn("FQDN endpoints are deprecated"),
        None => {}
    }
    let manager =
        object.value["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"].text("");
    if ![
        "endpointslice-controller.k8s.io",
        "endpointslicemirroring-controller.k8s.io",
    ]
    .contains(&manager)
    {
        for each in endpoints.items() {
            each.each("addresses", address::warn_of_ip);
        }
    }
}

fn endpoint(endpoint: &Field, of_type: &str) {
    let addresses = endpoint.get("addresses");
    addresses.require_because("must contain at least 1 address");
    addresses.at_most_items(100);
    for each in addresses.items() {
        match of_type {
            "IPv4" | "IPv6" => ip_of_family(&each, of_type),
            "FQDN" => domain_name(&each),
            _ => {}
        }
    }
    endpoint.get("nodeName").check_if_set(names::dns_subdomain);
    endpoint.get("hostname").check_if_set(names::dns_label);
    let hints: [(_, names::Rule); 2] = [
        ("hints.forZones", names::label_value),
        ("hints.forNodes", names::dns_subdomain),
    ];
    for (path, rule) in hints {
        let list = endpoint.get(path);
        if !passes(&list, |list| list.at_most_items(8)) {
            return;
        }
        strictly_unique(&list, "name");
        for hint in list.items() {
            hint.get("name").check(rule);
        }
    }
}

fn ip_of_family(ip: &Field, family: &str) {
    if !passes(ip, |ip| {
        ip.check(if family == "IPv4" {
            address::ip
        } else {
            address::strict_ip
        })
    }) {
        return;
    }
    if address::parse_ip(ip.str()).is_some_and(|parsed| parsed.is_ipv4() != (family == "IPv4")) {
        ip.on_parent()
            .invalid(format_args!("must be an {family} address"));
    }
    address::routable(ip);
}

fn domain_name(field: &Field) {
    if !field.require() {
        return;
    }
    let name = field.str().strip_suffix('.').unwrap_or(field.str());
    let problems = names::dns_subdomain(name);
    if !problems.is_empty() {
        field.invalid_value(name, problems.join(","));
    } else if !name.contains('.') {
        field.invalid_value(
            name,
            "should be a domain with at least two segments separated by dots",
        );
    } else if let Some(label) = name.split('.').find(|label| label.len() > 63) {
        field.check_text(label, names::dns_label);
    }
}
