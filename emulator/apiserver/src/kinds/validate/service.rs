//! Validates Services.
//!
//! Validation runs after the Service has been given its cluster IPs and node ports. [`cluster_ips`]
//! also runs before they are allocated.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/api/service/warnings.go`.

use serde_json::{Value, json};

use super::{
    PROTOCOLS, address, passes, port_number, port_or_name, repeats, strictly_unique, unique,
};
use crate::field::Field;
use crate::helpers::{has_node_ports, is_external, needs_health_check};
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const TOPOLOGY_HINTS: &str = "service.kubernetes.io/topology-aware-hints";
const TOPOLOGY_MODE: &str = "service.kubernetes.io/topology-mode";
const SOURCE_RANGES: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";
const BALANCERS_ONLY: &str = "may only be used when `type` is 'LoadBalancer'";
const SET_ONCE: &str = "may not change once set";

fn is_headless(spec: &Value) -> bool {
    matches!(spec.list("clusterIPs"), [only] if only == "None")
}

/// The ports of a Service or of Endpoints.
pub(super) fn named_ports(ports: &Field) {
    for port in ports.items() {
        if ports.len() > 1 {
            port.get("name").require();
        }
        port.get("name").check_optional(names::dns_label);
        port_number(&port.get("port"));
        port.get("protocol").required_one_of(&PROTOCOLS);
        port.if_set("targetPort", port_or_name);
        port.get("appProtocol").check_if_set(names::qualified_name);
    }
}

pub(crate) fn service(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    if let Some(old) = old {
        update(&spec, &old["spec"]);
    }
    if let (Some(hints), Some(mode)) = (
        object.value.annotation(TOPOLOGY_HINTS),
        object.value.annotation(TOPOLOGY_MODE),
    ) && hints != mode
    {
        let problem = format!("must match annotations[{TOPOLOGY_HINTS}] when both are specified");
        object
            .get("metadata.annotations")
            .key(TOPOLOGY_MODE)
            .invalid(problem);
    }
    by_type(&spec);
    ports(&spec);
    meta::labels(&spec.get("selector"));
    spec.get("sessionAffinity")
        .required_one_of(&["ClientIP", "None"]);
    let timeout = spec.get("sessionAffinityConfig.clientIP.timeoutSeconds");
    if spec.text("sessionAffinity") == "ClientIP" && !(1..=86400).contains(&timeout.int()) {
        timeout.invalid("must be greater than 0 and less than 86400");
    }
    cluster_ips(&spec);
    spec.each("externalIPs", |ip| {
        if passes(ip, |ip| ip.check(address::ip)) {
            address::routable(ip);
        }
    });
    spec.get("type")
        .required_one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    load_balancer(object);
    traffic_policies(&spec);
    warn(object);
}

fn by_type(spec: &Field) {
    let of_type = spec.text("type");
    if of_type == "ExternalName" {
        spec.forbid_all(
            &["clusterIPs", "ipFamilies", "ipFamilyPolicy"],
            "may not be set for ExternalName services",
        );
        let name = spec.get("externalName");
        match name.str().strip_suffix('.').unwrap_or(name.str()) {
            "" => name.required(""),
            text => name.check_text(text, names::dns_subdomain),
        }
    } else if !is_headless(spec.value) {
        spec.get("ports").require();
    } else if has_node_ports(spec.value) {
        spec.get("clusterIPs").index(0).invalid(format_args!(
            "may not be set to 'None' for {of_type} services"
        ));
    }
}

fn ports(spec: &Field) {
    let ports = spec.get("ports");
    named_ports(&ports);
    unique(&ports, "name");
    if spec.text("type") == "ClusterIP" {
        for port in ports.items() {
            port.forbid_all(&["nodePort"], "may not be used when `type` is 'ClusterIP'");
        }
    }
    for port in repeats(&ports, |port| (port.text("protocol"), port.int("nodePort"))) {
        port.if_set("nodePort", |number| number.duplicate());
    }
    for port in repeats(&ports, |port| (port.text("protocol"), port.int("port"))) {
        port.with(&json!({"protocol": port.value["protocol"], "port": port.value["port"]}))
            .duplicate();
    }
}

/// The fields about the Service's own addresses and their families.
pub(crate) fn cluster_ips(spec: &Field) {
    if spec.text("type") == "ExternalName" {
        return;
    }
    let addresses = spec.get("clusterIPs");
    match spec.find("clusterIP") {
        Some(first) if addresses.value[0] != *first.value => {
            addresses.invalid("first value must match `clusterIP`")
        }
        None if addresses.is_set() => {
            addresses.invalid("must be empty when `clusterIP` is not specified")
        }
        _ => {}
    }
    let families = spec.get("ipFamilies");
    for family in families.items() {
        family.one_of(&["IPv4", "IPv6"]);
    }
    strictly_unique(&families, "");
    spec.get("ipFamilyPolicy").optional_one_of(&[
        "PreferDualStack",
        "RequireDualStack",
        "SingleStack",
    ]);
    let are_valid = passes(&addresses, |addresses| {
        let starts_with_none = addresses.value[0] == "None";
        if starts_with_none && addresses.len() > 1 {
            addresses.invalid("'None' must be the first and only value");
        }
        for ip in addresses.items().skip(starts_with_none.into()) {
            ip.check(address::ip);
        }
    });
    if addresses.len() > 2 {
        addresses.invalid("may only hold up to 2 values");
    }
    if !are_valid {
        return;
    }
    address::one_ip_per_family(&addresses, "");
    for (index, (ip, family)) in addresses.items().zip(families.value.texts("")).enumerate() {
        let Some(parsed) = address::parse_ip(ip.str()) else {
            continue;
        };
        let other_family = if parsed.is_ipv4() { "IPv6" } else { "IPv4" };
        if family == other_family {
            ip.invalid(format_args!(
                "expected an {family} value as indicated by `ipFamilies[{index}]`"
            ));
        }
    }
}

fn load_balancer(object: &Field) {
    let spec = object.get("spec");
    let ranges = spec
        .get("loadBalancerSourceRanges")
        .renamed("LoadBalancerSourceRanges");
    let annotations = object.get("metadata.annotations");
    let annotated = annotations.key(SOURCE_RANGES);
    for range in ranges.items() {
        range.check_text(range.str().trim(), address::cidr);
    }
    if !ranges.is_set() && !annotated.str().trim().is_empty() {
        for range in annotated.str().split(',') {
            annotated.check_text(range.trim(), address::cidr);
        }
    }
    if spec.text("type") == "LoadBalancer" {
        return spec
            .get("loadBalancerClass")
            .check_if_set(names::qualified_name);
    }
    if let Some(given) = [ranges, annotated].iter().find(|field| field.is_set()) {
        given.forbidden(BALANCERS_ONLY);
    }
    spec.forbid_all(
        &["allocateLoadBalancerNodePorts", "loadBalancerClass"],
        BALANCERS_ONLY,
    );
}

fn traffic_policies(spec: &Field) {
    match spec.get("externalTrafficPolicy") {
        policy if is_external(spec.value) => policy.one_of(&["Cluster", "Local"]),
        policy if policy.is_set() => {
            policy.invalid("may only be set for externally-accessible services")
        }
        _ => {}
    }
    match spec.get("healthCheckNodePort") {
        port if needs_health_check(spec.value) => port_number(&port),
        port if port.is_set() => {
            port.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
        }
        _ => {}
    }
    spec.get("internalTrafficPolicy")
        .optional_one_of(&["Cluster", "Local"]);
    spec.get("trafficDistribution").optional_one_of(&[
        "PreferClose",
        "PreferSameZone",
        "PreferSameNode",
    ]);
}

fn update(spec: &Field, old: &Value) {
    let addresses = spec.get("clusterIPs");
    if spec.text("type") != "ExternalName" && old["type"] != "ExternalName" {
        if addresses.value[0] != old["clusterIPs"][0] {
            addresses.index(0).with(addresses.value).invalid(SET_ONCE);
        }
        let families = spec.get("ipFamilies");
        if !is_headless(spec.value)
            && !is_headless(old)
            && families.value[0] != old["ipFamilies"][0]
        {
            families.index(0).with(families.value).invalid(SET_ONCE);
        }
    }
    let class = spec.get("loadBalancerClass");
    if spec.text("type") == "LoadBalancer"
        && old["type"] == "LoadBalancer"
        && *class.value != old["loadBalancerClass"]
    {
        class.invalid(SET_ONCE);
    }
    let port = spec.get("healthCheckNodePort");
    let keeps_health_check = needs_health_check(spec.value) && needs_health_check(old);
    if keeps_health_check && *port.value != old["healthCheckNodePort"] {
        port.forbidden("field is immutable");
    }
}

fn warn(object: &Field) {
    let spec = object.get("spec");
    let report = object.report;
    if object.value.annotation(TOPOLOGY_HINTS).is_some() {
        report.warn(format_args!(
            "annotation {TOPOLOGY_HINTS} is deprecated, please use {TOPOLOGY_MODE} instead"
        ));
    }
    spec.each("clusterIPs", address::warn_of_ip);
    if spec.text("type") == "ClusterIP" && is_headless(spec.value) {
        for key in ["loadBalancerIP", "externalIPs"]
            .into_iter()
            .filter(|key| spec.has(key))
        {
            report.warn(format_args!("spec.{key} is ignored for headless services"));
        }
        if spec.text("sessionAffinity") != "None" {
            report.warn("spec.SessionAffinity is ignored for headless services");
        }
    }
    spec.each("externalIPs", address::warn_of_ip);
    address::warn_of_ip(&spec.get("loadBalancerIP"));
    spec.each("loadBalancerSourceRanges", address::warn_of_cidr);
    match spec.text("type") {
        "ExternalName" if spec.has("externalIPs") => {
            report.warn(r#"spec.externalIPs is ignored when spec.type is "ExternalName""#)
        }
        "ExternalName" => {}
        _ if spec.has("externalName") => {
            report.warn(r#"spec.externalName is ignored when spec.type is not "ExternalName""#)
        }
        _ => {}
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    let ingress = object.get("status.loadBalancer.ingress");
    if object.text("spec.type") != "LoadBalancer" && ingress.is_set() {
        return ingress.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }
    for entry in ingress.items() {
        entry_point(&entry);
        if entry.has("ip") {
            entry.get("ipMode").one_of(&["Proxy", "VIP"]);
        } else {
            entry.forbid_all(&["ipMode"], "may not be specified when `ip` is not set");
        }
    }
}

/// Where a load balancer can be reached, in the status of a Service or an Ingress.
pub(super) fn entry_point(entry: &Field) {
    entry.get("ip").check_optional(address::ip);
    address::warn_of_ip(&entry.with(&entry.value["ip"]));
    entry.get("hostname").check_optional(names::dns_subdomain);
    address::not_an_ip(&entry.get("hostname"));
}
