//! Services: the addresses and node ports that the server hands out.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Value, json};

use super::validate;
use crate::field::{FieldError, Report};
use crate::json::Json;
use crate::names::Cidr;
use crate::registry::{Resource, stored_as};
use crate::rest::Call;
use crate::server::Server;
use crate::status::{ApiError, Result};
use crate::store::{ChangeKind, Store, Stored};

pub(crate) const CIDR: &str = "10.0.0.0/16";
pub(crate) const FIRST_IP: &str = "10.0.0.1";
/// The low end of each range is left for clients that choose their own.
const DYNAMIC_IPS: RangeInclusive<u32> =
    Ipv4Addr::new(10, 0, 1, 1).to_bits()..=Ipv4Addr::new(10, 0, 255, 254).to_bits();
const NODE_PORTS: RangeInclusive<u32> = 30000..=32767;
const DYNAMIC_NODE_PORTS: RangeInclusive<u32> = 30086..=32767;
const ADDRESSES: &str = "ipaddresses.networking.k8s.io";

/// What one service holds.
#[derive(Default)]
struct Claims {
    ip: Option<Ipv4Addr>,
    ports: Vec<u32>,
}

impl From<&Value> for Claims {
    fn from(service: &Value) -> Self {
        let ports = service.list("spec.ports").iter().map(|port| port.int("nodePort"));
        let holds = has_node_ports(&service["spec"]);
        let ports = ports
            .chain([service.int("spec.healthCheckNodePort")])
            .filter(|port| holds && *port > 0)
            .map(|port| port as u32);
        Self { ip: service.text("spec.clusterIP").parse().ok(), ports: ports.collect() }
    }
}

fn claims_of_others<'a>(store: &'a Store, key: &'a str) -> impl Iterator<Item = &'a Claims> {
    store.all("services", "").filter(move |other| *other.key != *key).map(|other| other.typed())
}

pub(super) fn collides(store: &Store, service: &Stored) -> bool {
    let own = Claims::from(&service.value());
    claims_of_others(store, &service.key).any(|other| {
        (own.ip.is_some() && own.ip == other.ip) || own.ports.iter().any(|port| other.ports.contains(port))
    })
}

pub(super) fn has_node_ports(spec: &Value) -> bool {
    matches!(spec.text("type"), "NodePort" | "LoadBalancer")
}

pub(super) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && spec.has("externalIPs"))
}

pub(super) fn needs_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

pub(super) fn prepare(call: &Call, service: &mut Value, old: Option<&Value>) -> Result<()> {
    if let Some(old) = old {
        carry_over(&mut service["spec"], &old["spec"]);
        if service.text("spec.type") != "LoadBalancer" {
            service.set("status.loadBalancer", json!({}));
        }
    }
    let spec = &mut service["spec"];
    let refuse = |error| call.resource.kind.subject(call.name).invalid(&[error]);
    let mut ips = BTreeSet::new();
    let mut ports = BTreeSet::new();
    for claims in claims_of_others(&call.server.store.lock(), &crate::store::key(call.namespace, call.name)) {
        ips.extend(claims.ip.map(Ipv4Addr::to_bits));
        ports.extend(&claims.ports);
    }
    if spec.has("clusterIP") {
        spec.set_default("clusterIPs", json!([spec["clusterIP"]]));
    }
    if spec["type"] != "ExternalName" {
        let report = Report::default();
        validate::service::cluster_ips(&report.root(spec).moved_to("spec"));
        call.resource.kind.subject(call.name).check(&report.errors.take())?;
        if old.is_some_and(|old| old.list("spec.ipFamilies").len() == 2)
            && spec.list("ipFamilies").len() == 1
            && spec["ipFamilyPolicy"] != "SingleStack"
        {
            let detail = "must be 'SingleStack' to release the secondary IP family";
            return Err(refuse(FieldError::invalid("spec.ipFamilyPolicy", spec["ipFamilyPolicy"].clone(), detail)));
        }
        choose_families(spec).map_err(refuse)?;
        // Validation refuses a change of address, with its own words.
        if old.is_none_or(|old| !old.has("spec.clusterIP")) {
            allocate_ip(call.server, spec, &ips)?.map_err(refuse)?;
        }
    }
    let keeps_health_check = old.is_some_and(|old| needs_health_check(&old["spec"]));
    allocate_node_ports(call, spec, ports, keeps_health_check)?.map_err(refuse)
}

/// A Service without addresses may be given a policy for its traffic, but never shows one.
pub(super) fn hide_traffic_policy(service: &mut Value) {
    if service.text("spec.type") == "ExternalName" {
        service.unset("spec.internalTrafficPolicy");
    }
}

/// Keeps what was allocated when an update leaves it out, and lets go of what a new type cannot have.
fn carry_over(spec: &mut Value, old: &Value) {
    if spec["type"] != "ExternalName" {
        if spec.has("clusterIP")
            && spec["clusterIP"] != old["clusterIP"]
            && spec.at("clusterIPs") == old.at("clusterIPs")
        {
            spec.set("clusterIPs", json!([spec["clusterIP"]]));
        }
        for key in ["clusterIP", "clusterIPs", "ipFamilyPolicy"] {
            spec.set_default(key, old[key].clone());
        }
        // Going back to a single stack lets go of the second family.
        if spec.text("ipFamilyPolicy") == "SingleStack" && spec.at("ipFamilies") == old.at("ipFamilies") {
            spec.set("ipFamilies", old.list("ipFamilies").first().map(|family| json!([family])));
        }
    }
    let taken: Vec<_> = spec.list("ports").iter().map(|port| port["nodePort"].clone()).collect();
    let old_ports: Vec<_> = old.list("ports").iter().map(|port| port["nodePort"].clone()).collect();
    let keeps = has_node_ports(spec);
    let unchanged = taken.iter().all(|port| port.is_null() || old_ports.contains(port));
    for port in spec.list_mut("ports").iter_mut().filter(|_| has_node_ports(old)) {
        let former =
            old.list("ports").iter().find(|each| each["name"] == *port.at("name")).map(|each| &each["nodePort"]);
        match former.filter(|former| !taken.contains(former)) {
            Some(former) if keeps => port.set_default("nodePort", former.clone()),
            _ if !keeps && unchanged => drop(port.unset("nodePort")),
            _ => {}
        }
    }
    if needs_health_check(spec) {
        spec.set_default("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
    let obsolete: [(bool, &[&str]); 4] = [
        (
            spec["type"] == "ExternalName",
            &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"],
        ),
        (!needs_health_check(spec), &["healthCheckNodePort"]),
        (spec["type"] != "LoadBalancer", &["allocateLoadBalancerNodePorts", "loadBalancerClass"]),
        (!is_external(spec), &["externalTrafficPolicy"]),
    ];
    for key in obsolete.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, keys)| keys) {
        if *spec.at(key) == old[key] {
            spec.unset(key);
        }
    }
}

/// The cluster has IPv4 alone. Only a headless service without a selector may name both families.
fn choose_families(spec: &mut Value) -> Result<(), FieldError> {
    let is_free = *spec.at("clusterIP") == "None" && !spec.has("selector");
    spec.set_default("ipFamilyPolicy", if is_free { "RequireDualStack" } else { "SingleStack" });
    for (key, plural) in [("clusterIPs", "cluster IPs"), ("ipFamilies", "IP families")] {
        if spec["ipFamilyPolicy"] == "SingleStack" && spec.list(key).len() == 2 {
            let detail =
                format!("must be 'RequireDualStack' or 'PreferDualStack' when multiple {plural} are specified");
            return Err(FieldError::invalid("spec.ipFamilyPolicy", "SingleStack", detail));
        }
    }
    let ipv6 = spec.texts("clusterIPs").position(|ip| ip.contains(':'));
    if let Some(index) = ipv6.filter(|index| *index >= spec.list("ipFamilies").len()) {
        let detail = "IPv6 is not configured on this cluster";
        return Err(FieldError::invalid(format!("spec.clusterIPs[{index}]"), spec["clusterIPs"].clone(), detail));
    }
    spec.set_default("ipFamilies", json!(["IPv4"]));
    if is_free {
        if spec["ipFamilyPolicy"] != "SingleStack" && spec.list("ipFamilies").len() == 1 {
            spec.push("ipFamilies", if spec.lists("ipFamilies", "IPv4") { "IPv6" } else { "IPv4" });
        }
        return Ok(());
    }
    if spec["ipFamilyPolicy"] == "RequireDualStack" {
        let detail = "this cluster is not configured for dual-stack services";
        return Err(FieldError::invalid("spec.ipFamilyPolicy", "RequireDualStack", detail));
    }
    match spec.texts("ipFamilies").position(|family| family == "IPv6") {
        Some(index) => {
            Err(FieldError::invalid(format!("spec.ipFamilies[{index}]"), "IPv6", "not configured on this cluster"))
        }
        None => Ok(()),
    }
}

fn pick(server: &Server, range: RangeInclusive<u32>, taken: &BTreeSet<u32>, what: &str) -> Result<u32> {
    let start = server.rng.lock().u32(range.clone());
    let free = (start..=*range.end()).chain(*range.start()..start).find(|candidate| !taken.contains(candidate));
    free.ok_or_else(|| ApiError::internal(format_args!("failed to allocate a {what}: range is full")))
}

fn allocate_ip(server: &Server, spec: &mut Value, taken: &BTreeSet<u32>) -> Result<Result<(), FieldError>> {
    if !spec.has("clusterIP") && !spec.has("clusterIPs") {
        let ip = Ipv4Addr::from_bits(pick(server, DYNAMIC_IPS, taken, "serviceIP")?).to_string();
        spec.set("clusterIPs", json!([ip]));
        spec.set("clusterIP", ip);
    }
    let Ok(ip) = spec.text("clusterIP").parse::<Ipv4Addr>() else { return Ok(Ok(())) };
    let cause = if !Cidr::parse(CIDR).is_some_and(|range| range.contains(IpAddr::V4(ip))) {
        "the provided network does not match the current range"
    } else if taken.contains(&ip.to_bits()) {
        "provided IP is already allocated"
    } else {
        return Ok(Ok(()));
    };
    Ok(Err(FieldError::invalid(
        "spec.clusterIPs",
        spec["clusterIPs"].clone(),
        format_args!("failed to allocate IP {ip}: {cause}"),
    )))
}

/// A dry run does not look at the range.
fn refusal_of_node_port(call: &Call, port: i64, taken: &BTreeSet<u32>) -> Option<&'static str> {
    match u32::try_from(port).ok().filter(|port| NODE_PORTS.contains(port)) {
        None if call.dry_run => None,
        None => Some("provided port is not in the valid range. The range of valid ports is 30000-32767"),
        Some(port) => taken.contains(&port).then_some("provided port is already allocated"),
    }
}

/// A port for health checks that the Service `keeps_health_check` from before is for validation to judge.
fn allocate_node_ports(
    call: &Call,
    spec: &mut Value,
    mut taken: BTreeSet<u32>,
    keeps_health_check: bool,
) -> Result<Result<(), FieldError>> {
    if !has_node_ports(spec) {
        return Ok(Ok(()));
    }
    let asked: Vec<_> = spec.list("ports").iter().map(|port| port.int("nodePort")).collect();
    for (index, port) in asked.iter().enumerate().filter(|(_, port)| **port != 0) {
        if let Some(refusal) = refusal_of_node_port(call, *port, &taken) {
            return Ok(Err(FieldError::invalid(format!("spec.ports[{index}].nodePort"), *port, refusal)));
        }
    }
    taken.extend(asked.iter().map(|port| *port as u32));
    let for_checks = spec.int("healthCheckNodePort");
    let is_new = for_checks != 0 && needs_health_check(spec) && !keeps_health_check;
    if let Some(refusal) = refusal_of_node_port(call, for_checks, &taken).filter(|_| is_new) {
        return Err(ApiError::internal(format_args!(
            "failed to allocate requested HealthCheck NodePort {for_checks}: {refusal}"
        )));
    }
    taken.insert(for_checks as u32);
    let mut allocate =
        || pick(call.server, DYNAMIC_NODE_PORTS, &taken, "nodePort").inspect(|port| taken.extend([*port]));
    let wanted = *spec.at("allocateLoadBalancerNodePorts") != false;
    let ports = spec.list_mut("ports");
    for index in (0..ports.len()).filter(|_| wanted) {
        if !ports[index].has("nodePort") {
            // One port over two protocols gets one node port.
            let twin = ports.iter().find(|other| other["port"] == ports[index]["port"] && other.has("nodePort"));
            let port = twin.map_or_else(&mut allocate, |twin| Ok(twin.int("nodePort") as u32))?;
            ports[index].set("nodePort", port);
        }
    }
    if needs_health_check(spec) && !spec.has("healthCheckNodePort") {
        spec.set("healthCheckNodePort", allocate()?);
    }
    Ok(Ok(()))
}

/// Keeps the IPAddress object that stands for a service's address.
pub(super) fn record_address(server: &Server, _: &Resource, change: ChangeKind, service: &Arc<Stored>) {
    let parent = json!({"group": "", "resource": "services", "namespace": service.namespace(), "name": service.name()});
    let parent = parent
        .entries("")
        .filter(|(_, text)| *text != "")
        .map(|(key, text)| (key.clone(), text.clone()))
        .collect::<Value>();
    match service.typed::<Claims>().ip.map(|ip| ip.to_string()) {
        Some(ip) if change == ChangeKind::Deleted => server.remove(stored_as(ADDRESSES), "", &ip),
        Some(ip) if server.get(ADDRESSES, "", &ip).is_none() => {
            let labels = json!({
                "ipaddress.kubernetes.io/ip-family": "IPv4", "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io",
            });
            server
                .insert(ADDRESSES, json!({"metadata": {"name": ip, "labels": labels}, "spec": {"parentRef": parent}}));
        }
        None if change == ChangeKind::Modified => {
            for address in server.values(ADDRESSES, "").iter().filter(|address| *address.at("spec.parentRef") == parent)
            {
                server.remove(stored_as(ADDRESSES), "", address.name());
            }
        }
        _ => {}
    }
}
