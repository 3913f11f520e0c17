//! Validates NetworkPolicies, IPAddresses and ServiceCIDRs.
//!
//! A policy's ranges may have the old spellings, with a warning. The other two kinds are newer, and
//! take only canonical addresses.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/networking/validation/validation.go`.

use serde_json::Value;

use super::{address, port_number, port_or_name};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

pub(crate) fn policy(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    meta::label_selector(&spec.get("podSelector"));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        spec.each(direction, |rule| {
            rule.each("ports", port);
            rule.each(peers, peer);
        });
    }
    let types = spec.get("policyTypes");
    if types.len() > 2 {
        types.invalid("may not specify more than two policyTypes");
    } else {
        for of_type in types.items() {
            of_type.one_of(&["Ingress", "Egress"]);
        }
    }
}

fn port(port: &Field) {
    port.get("protocol").one_of(&["TCP", "UDP", "SCTP"]);
    port.if_set("port", port_or_name);
    let Some(end) = port.find("endPort") else {
        return;
    };
    match port.value["port"].as_i64() {
        Some(start) => {
            if end.int() < start {
                end.invalid_value(start, "must be greater than or equal to `port`");
            }
            port_number(&end);
        }
        None if port.has("port") => end.invalid("may not be specified when `port` is non-numeric"),
        None => end.invalid("may not be specified when `port` is not specified"),
    }
}

fn peer(peer: &Field) {
    for selector in peer.find_all(&["podSelector", "namespaceSelector"]) {
        meta::label_selector(&selector);
    }
    peer.if_set("ipBlock", ip_block);
    if peer.is_empty() {
        peer.required("must specify a peer");
    } else if peer.len() > 1 && peer.has("ipBlock") {
        peer.forbidden("may not specify both ipBlock and another peer");
    }
}

fn ip_block(block: &Field) {
    if block.get("cidr").require() {
        address::check_cidr(&block.get("cidr"));
    }
    let Some(outer) = address::parse_cidr(block.text("cidr")) else {
        return;
    };
    block.each("except", |except| {
        address::check_cidr(except);
        let Some(inner) = address::parse_cidr(except.str()) else {
            return;
        };
        if inner.prefix <= outer.prefix || !outer.contains(inner.network()) {
            except.invalid("must be a strict subset of `cidr`");
        }
    });
}

pub(crate) fn ip_address_name(name: &str) -> Vec<String> {
    address::strict_ip(name)
}

pub(crate) fn ip_address(object: &Field, old: Option<&Value>) {
    let parent = object.get("spec.parentRef");
    if parent.require() {
        parent.get("group").check_optional(names::dns_subdomain);
        parent.get("resource").check_required(names::path_segment);
        parent.get("name").check_required(names::path_segment);
        parent.get("namespace").check_optional(names::path_segment);
    }
    if let Some(old) = old {
        object.immutable("spec.parentRef", old);
    }
}

pub(crate) fn service_cidr(object: &Field, old: Option<&Value>) {
    let ranges = object.get("spec.cidrs");
    let Some(old) = old.map(|old| old.list("spec.cidrs")) else {
        return service_ranges(object);
    };
    // The one change that is allowed adds a range of the other family.
    let gains_one = old.len() == 1 && ranges.len() == 2;
    if old.len() != ranges.len() && !gains_one {
        return ranges.invalid("field is immutable");
    }
    for (range, former) in ranges.items().zip(old) {
        range.unchanged_from(former);
    }
    if gains_one {
        service_ranges(object);
    }
}

fn service_ranges(object: &Field) {
    let ranges = object.get("spec.cidrs");
    if ranges.len() > 2 {
        return ranges
            .with(&object.value["spec"])
            .invalid("may only hold up to 2 values");
    }
    ranges.require_because("at least one CIDR required");
    for range in ranges.items() {
        range.check(address::strict_cidr);
    }
    let families: Vec<_> = ranges
        .value
        .texts("")
        .filter_map(address::parse_cidr)
        .map(|cidr| cidr.address.is_ipv4())
        .collect();
    if matches!(families[..], [first, second] if first == second) {
        ranges.invalid("may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64");
    }
}
