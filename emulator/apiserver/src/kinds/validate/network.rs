//! Services, endpoints, ingresses and network policies.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};

use super::{PROTOCOLS, port_number, port_or_name, unique};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::{meta, service as allocation};
use crate::names::{self, Cidr};

/// An address that traffic may be sent to.
fn routable_ip(field: &Field) {
    field.check(names::ip);
    let Ok(ip) = field.str().parse::<IpAddr>() else { return };
    if ip.is_unspecified() {
        field.invalid(format_args!("may not be unspecified ({ip})"));
    } else if ip.is_loopback() {
        field.invalid("may not be in the loopback range (127.0.0.0/8, ::1/128)");
    } else if matches!(ip, IpAddr::V4(ip) if ip.is_link_local())
        || matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local())
    {
        field.invalid("may not be in the link-local range (169.254.0.0/16, fe80::/10)");
    }
}

fn named_ports(ports: &Field) {
    unique(ports, "name");
    for port in ports.items() {
        if ports.len() > 1 {
            port.get("name").require();
        }
        port.get("name").check_optional(names::dns_label);
        port_number(&port.get("port"));
        port.get("protocol").required_one_of(&PROTOCOLS);
        port.find("targetPort").inspect(port_or_name);
        port.get("appProtocol").check_optional(names::qualified_name);
    }
}

pub(crate) fn service(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let (of_type, ports, addresses) = (spec.text("type"), spec.get("ports"), spec.get("clusterIPs"));
    let is_headless = spec.text("clusterIP") == "None";
    if !is_headless && of_type != "ExternalName" {
        ports.require();
    }
    if is_headless && allocation::has_node_ports(spec.value) {
        addresses.index(0).invalid(format_args!("may not be set to 'None' for {of_type} services"));
    }
    if of_type == "ExternalName" {
        for field in ["clusterIPs", "ipFamilies", "ipFamilyPolicy"].into_iter().filter_map(|key| spec.find(key)) {
            field.forbidden("may not be set for ExternalName services");
        }
        let name = spec.get("externalName");
        if name.require() {
            name.check_text(name.str().trim_end_matches('.'), names::dns_subdomain);
        }
    } else if addresses.is_set() && addresses.value[0] != spec.value["clusterIP"] {
        addresses.invalid(if spec.has("clusterIP") {
            "first value must match `clusterIP`"
        } else {
            "must be empty when `clusterIP` is not specified"
        });
    }
    addresses.items().filter(|address| address.str() != "None").for_each(|address| address.check(names::ip));
    named_ports(&ports);
    let (mut seen, mut seen_on_nodes) = (BTreeSet::new(), BTreeSet::new());
    for port in ports.items() {
        let (protocol, node_port) = (port.text("protocol"), port.get("nodePort"));
        if of_type == "ClusterIP" && node_port.is_set() {
            node_port.forbidden("may not be used when `type` is 'ClusterIP'");
        }
        if node_port.is_set() && !seen_on_nodes.insert((protocol, node_port.int())) {
            node_port.duplicate();
        }
        if !seen.insert((protocol, port.value.int("port"))) {
            port.with(&json!({"Protocol": protocol, "Port": port.value["port"]})).duplicate();
        }
    }
    meta::labels(&spec.get("selector"));
    spec.get("sessionAffinity").required_one_of(&["ClientIP", "None"]);
    if let Some(timeout) = spec
        .find("sessionAffinityConfig.clientIP.timeoutSeconds")
        .filter(|timeout| !(1..=86400).contains(&timeout.int()))
    {
        timeout.invalid("must be greater than 0 and less than 86400");
    }
    spec.each("externalIPs", routable_ip);
    if is_headless && spec.has("externalIPs") {
        spec.report.warnings.borrow_mut().push("spec.externalIPs is ignored for headless services".to_owned());
    }
    spec.get("type").required_one_of(&["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"]);
    spec.get("ipFamilyPolicy").optional_one_of(&["PreferDualStack", "RequireDualStack", "SingleStack"]);
    spec.each("ipFamilies", |family| family.one_of(&["IPv4", "IPv6"]));
    spec.get("internalTrafficPolicy").optional_one_of(&["Cluster", "Local"]);
    spec.get("trafficDistribution").optional_one_of(&["PreferClose", "PreferSameZone", "PreferSameNode"]);
    external_traffic(&spec);
    if let Some(former) =
        old.map(|old| old.at("spec.clusterIP")).filter(|former| !former.is_null() && of_type != "ExternalName")
        && *former != addresses.value[0]
    {
        addresses.index(0).invalid_value(addresses.value.clone(), "may not change once set");
    }
}

fn external_traffic(spec: &Field) {
    match spec.get("externalTrafficPolicy") {
        policy if allocation::is_external(spec.value) => policy.one_of(&["Cluster", "Local"]),
        policy if policy.is_set() => policy.invalid("may only be set for externally-accessible services"),
        _ => {}
    }
    if let Some(port) = spec.find("healthCheckNodePort").filter(|_| !allocation::needs_health_check(spec.value)) {
        port.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'");
    }
    let ranges = spec.get("LoadBalancerSourceRanges").with(&spec.value["loadBalancerSourceRanges"]);
    ranges.items().for_each(|range| range.check_text(range.str().trim(), names::cidr));
    let balancer_only = [ranges, spec.get("allocateLoadBalancerNodePorts"), spec.get("loadBalancerClass")];
    for field in balancer_only.iter().filter(|field| field.is_set() && spec.text("type") != "LoadBalancer") {
        field.forbidden("may only be used when `type` is 'LoadBalancer'");
    }
}

pub(crate) fn service_status(object: &Field, _: &Value) {
    let ingress = object.get("status.loadBalancer.ingress");
    if object.text("spec.type") != "LoadBalancer" && ingress.is_set() {
        return ingress.forbidden("may only be used when `spec.type` is 'LoadBalancer'");
    }
    for each in ingress.items() {
        each.get("ip").check_optional(names::ip);
        each.get("hostname").check_optional(names::dns_subdomain);
    }
}

pub(crate) fn endpoints(object: &Field, _: Option<&Value>) {
    object.each("subsets", |subset| {
        if !subset.has("addresses") && !subset.has("notReadyAddresses") {
            subset.required("must specify `addresses` or `notReadyAddresses`");
        }
        for key in ["addresses", "notReadyAddresses"] {
            subset.each(key, |address| {
                routable_ip(&address.get("ip"));
                address.get("hostname").check_optional(names::dns_label);
                address.get("nodeName").check_optional(names::dns_subdomain);
            });
        }
        named_ports(&subset.get("ports"));
    });
}

pub(crate) fn endpoint_slice(object: &Field, old: Option<&Value>) {
    let of_type = object.text("addressType");
    object.get("addressType").required_one_of(&["FQDN", "IPv4", "IPv6"]);
    old.inspect(|old| object.immutable("addressType", old));
    object.get("endpoints").at_most_items(1000);
    object.each("endpoints", |endpoint| {
        let addresses = endpoint.get("addresses");
        if addresses.is_empty() {
            addresses.required("must contain at least 1 address");
        }
        for address in addresses.items().filter(|_| of_type.starts_with("IPv")) {
            routable_ip(&address);
            if address.str().parse::<IpAddr>().is_ok_and(|ip| ip.is_ipv4() != (of_type == "IPv4")) {
                address.invalid(format_args!("must be an {of_type} address"));
            }
        }
        endpoint.get("hostname").check_optional(names::dns_label);
        endpoint.get("nodeName").check_optional(names::dns_subdomain);
    });
    let mut seen = BTreeSet::new();
    object.each("ports", |port| {
        port.get("name").check_optional(names::dns_label);
        if !seen.insert(port.text("name").to_owned()) {
            port.get("name").duplicate();
        }
        port.get("protocol").one_of(&PROTOCOLS);
    });
}

fn host(host: &Field) {
    host.check_optional(if host.str().contains('*') { names::wildcard_subdomain } else { names::dns_subdomain });
}

pub(crate) fn ingress(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    if !spec.has("rules") && !spec.has("defaultBackend") {
        spec.invalid_value(Value::Null, "either `defaultBackend` or `rules` must be specified");
    }
    if object.value.annotation("kubernetes.io/ingress.class").is_some() && !spec.has("ingressClassName") {
        let warning =
            r#"annotation "kubernetes.io/ingress.class" is deprecated, please use 'spec.ingressClassName' instead"#;
        object.report.warnings.borrow_mut().push(warning.to_owned());
    }
    spec.find("defaultBackend").inspect(backend);
    spec.get("ingressClassName").check_optional(names::dns_subdomain);
    spec.each("tls", |tls| tls.each("hosts", host));
    spec.each("rules", |rule| {
        if rule.text("host").parse::<IpAddr>().is_ok() {
            rule.get("host").invalid("must be a DNS name, not an IP address");
        }
        host(&rule.get("host"));
        rule.find("http").inspect(|http| _ = http.get("paths").require());
        rule.each("http.paths", |route| {
            let (of_type, path) = (route.get("pathType"), route.get("path"));
            if !of_type.is_set() {
                return of_type.required("pathType must be specified");
            }
            of_type.one_of(&["Exact", "ImplementationSpecific", "Prefix"]);
            if !path.str().starts_with('/') && (path.is_set() || ["Exact", "Prefix"].contains(&of_type.str())) {
                path.invalid_value(path.str(), "must be an absolute path");
            }
            backend(&route.get("backend"));
        });
    });
}

fn backend(backend: &Field) {
    let port = backend.get("service.port");
    match (backend.has("resource"), backend.has("service")) {
        (true, true) => return backend.invalid_value("", "cannot set both resource and service backends"),
        (false, false) => return backend.invalid_value("", "resource or service backend is required"),
        (true, false) => return,
        (false, true) => backend.get("service.name").check_required(names::dns_1035_label),
    }
    match (port.find("name"), port.find("number")) {
        (Some(_), Some(_)) => backend.invalid_value("", "cannot set both port name & port number"),
        (Some(either), None) | (None, Some(either)) => port_or_name(&either),
        (None, None) => backend.required("port name or number is required"),
    }
}

pub(crate) fn ingress_class(object: &Field, old: Option<&Value>) {
    let controller = object.get("spec.controller");
    if controller.require() && !controller.str().contains('/') {
        controller.invalid("must be a domain-prefixed path (such as \"acme.io/foo\")");
    }
    old.inspect(|old| object.immutable("spec.controller", old));
}

pub(crate) fn network_policy(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    meta::label_selector(&spec.get("podSelector"));
    spec.each("policyTypes", |of_type| of_type.one_of(&["Ingress", "Egress"]));
    for (direction, peers) in [("ingress", "from"), ("egress", "to")] {
        spec.each(direction, |rule| {
            rule.each(peers, peer);
            rule.each("ports", |port| {
                port.get("protocol").one_of(&["TCP", "UDP", "SCTP"]);
                port.find("port").inspect(port_or_name);
                let Some(end) = port.find("endPort") else { return };
                match port.value["port"].as_i64() {
                    Some(start) if end.int() < start => {
                        end.invalid_value(start, "must be greater than or equal to `port`")
                    }
                    Some(_) => port_number(&end),
                    None if port.has("port") => end.invalid("may not be specified when `port` is non-numeric"),
                    None => end.invalid("may not be specified when `port` is not specified"),
                }
            });
        });
    }
}

fn peer(peer: &Field) {
    ["podSelector", "namespaceSelector"].into_iter().for_each(|key| meta::label_selector(&peer.get(key)));
    if peer.is_empty() {
        peer.required("must specify a peer");
    }
    let Some(block) = peer.find("ipBlock") else { return };
    if peer.len() > 1 {
        peer.forbidden("may not specify both ipBlock and another peer");
    }
    block.get("cidr").check_required(names::cidr);
    let Some(outer) = Cidr::parse(block.text("cidr")) else { return };
    block.each("except", |except| match Cidr::parse(except.str()) {
        Some(inner) if inner.prefix <= outer.prefix || !outer.contains(inner.address) => {
            except.invalid("must be a strict subset of `cidr`")
        }
        _ => except.check(names::cidr),
    });
}
