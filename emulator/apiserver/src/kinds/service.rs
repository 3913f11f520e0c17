//! Allocates the cluster IPs and node ports of Services.
//!
//! There is no separate allocator: what is taken is read from the stored Services. Two requests may
//! therefore pick the same number, which [`collides`] catches at the commit, and the later one
//! picks again.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/service/storage/alloc.go`, `storage.go`,
//! `k8s.io/kubernetes/pkg/registry/core/service/strategy.go`.
//!
//! Differences: Addresses are IPv4 only, from 10.0.0.0/16.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::{Value, json};

use super::validate;
use crate::call::Call;
use crate::field::{FieldError, Report};
use crate::golang::net::Cidr;
use crate::helpers::{has_node_ports, is_external, needs_health_check};
use crate::json::Json;
use crate::registry::{ServedResource, stored_as};
use crate::state::Server;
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

/// The address and the node ports that one Service holds.
#[derive(Default)]
struct Claims {
    ip: Option<Ipv4Addr>,
    ports: Vec<u32>,
}

impl From<&Value> for Claims {
    fn from(service: &Value) -> Self {
        let mut ports = Vec::new();
        if has_node_ports(&service["spec"]) {
            let of_ports = service
                .list("spec.ports")
                .iter()
                .map(|port| port.int("nodePort"));
            let all = of_ports.chain([service.int("spec.healthCheckNodePort")]);
            ports.extend(all.filter(|port| *port > 0).map(|port| port as u32));
        }
        Self {
            ip: service.text("spec.clusterIP").parse().ok(),
            ports,
        }
    }
}

fn claims_of_others<'a>(store: &'a Store, key: &'a str) -> impl Iterator<Item = &'a Claims> {
    store
        .all("services", "")
        .filter(move |other| *other.key != *key)
        .map(|other| other.typed())
}

pub(crate) fn collides(store: &Store, service: &Stored) -> bool {
    let own = Claims::from(&service.value());
    claims_of_others(store, &service.key).any(|other| {
        (own.ip.is_some() && own.ip == other.ip)
            || own.ports.iter().any(|port| other.ports.contains(port))
    })
}

pub(crate) fn prepare(call: &Call, service: &mut Value, old: Option<&Value>) -> Result<()> {
    if let Some(old) = old {
        carry_over(&mut service["spec"], &old["spec"]);
        if service.text("spec.type") != "LoadBalancer" {
            service.set("status.loadBalancer", json!({}));
        }
    }
    let spec = &mut service["spec"];
    let mut ips = BTreeSet::new();
    let mut ports = BTreeSet::new();
    for claims in claims_of_others(
        &call.server.store.lock(),
        &crate::store::key(call.namespace, call.name),
    ) {
        ips.extend(claims.ip.map(Ipv4Addr::to_bits));
        ports.extend(&claims.ports);
    }
    if spec.has("clusterIP") {
        spec.set_default("clusterIPs", json!([spec["clusterIP"]]));
    }
    if spec["type"] != "ExternalName" {
        let report = Report::default();
        validate::service::cluster_ips(&report.root(spec).moved_to("spec"));
        call.resource
            .kind
            .subject(call.name)
            .check(&report.errors.take())?;
        if old.is_some_and(|old| old.list("spec.ipFamilies").len() == 2)
            && spec.list("ipFamilies").len() == 1
            && spec["ipFamilyPolicy"] != "SingleStack"
        {
            let detail = "must be 'SingleStack' to release the secondary IP family";
            return Err(invalid(
                call,
                FieldError::invalid(
                    "spec.ipFamilyPolicy",
                    spec["ipFamilyPolicy"].clone(),
                    detail,
                ),
            ));
        }
        choose_families(spec).map_err(|error| invalid(call, error))?;
        // Validation refuses a change of address, with its own words.
        if old.is_none_or(|old| !old.has("spec.clusterIP")) {
            allocate_ip(call, spec, &ips)?;
        }
    }
    let keeps_health_check = old.is_some_and(|old| needs_health_check(&old["spec"]));
    allocate_node_ports(call, spec, ports, keeps_health_check)
}

fn invalid(call: &Call, error: FieldError) -> ApiError {
    call.resource.kind.subject(call.name).invalid(&[error])
}

/// A Service without addresses may be given a policy for its traffic, but never shows one.
pub(crate) fn hide_traffic_policy(service: &mut Value) {
    if service.text("spec.type") == "ExternalName" {
        service.unset("spec.internalTrafficPolicy");
    }
}

/// Keeps what was allocated when an update leaves it out, and lets go of what a new type cannot
/// have.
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
        if spec.text("ipFamilyPolicy") == "SingleStack"
            && spec.at("ipFamilies") == old.at("ipFamilies")
        {
            spec.set(
                "ipFamilies",
                old.list("ipFamilies").first().map(|family| json!([family])),
            );
        }
    }
    carry_over_node_ports(spec, old);
    drop_obsolete_fields(spec, old);
}

fn carry_over_node_ports(spec: &mut Value, old: &Value) {
    let taken: Vec<_> = spec
        .list("ports")
        .iter()
        .map(|port| port["nodePort"].clone())
        .collect();
    let old_ports: Vec<_> = old
        .list("ports")
        .iter()
        .map(|port| port["nodePort"].clone())
        .collect();
    let keeps = has_node_ports(spec);
    let unchanged = taken
        .iter()
        .all(|port| port.is_null() || old_ports.contains(port));
    for port in spec
        .list_mut("ports")
        .iter_mut()
        .filter(|_| has_node_ports(old))
    {
        let former = old
            .list("ports")
            .iter()
            .find(|each| each["name"] == *port.at("name"))
            .map(|each| &each["nodePort"]);
        match former.filter(|former| !taken.contains(former)) {
            Some(former) if keeps => port.set_default("nodePort", former.clone()),
            _ if !keeps && unchanged => drop(port.unset("nodePort")),
            _ => {}
        }
    }
    if needs_health_check(spec) {
        spec.set_default("healthCheckNodePort", old["healthCheckNodePort"].clone());
    }
}

/// Drops the fields that the new type cannot have. One that the update changes stays, for
/// validation to refuse.
fn drop_obsolete_fields(spec: &mut Value, old: &Value) {
    let mut obsolete = Vec::new();
    if spec["type"] == "ExternalName" {
        obsolete.extend([
            "clusterIP",
            "clusterIPs",
            "ipFamilies",
            "ipFamilyPolicy",
            "internalTrafficPolicy",
        ]);
    }
    if !needs_health_check(spec) {
        obsolete.push("healthCheckNodePort");
    }
    if spec["type"] != "LoadBalancer" {
        obsolete.extend(["allocateLoadBalancerNodePorts", "loadBalancerClass"]);
    }
    if !is_external(spec) {
        obsolete.push("externalTrafficPolicy");
    }
    for key in obsolete {
        if *spec.at(key) == old[key] {
            spec.unset(key);
        }
    }
}

/// The cluster has IPv4 alone. Only a headless service without a selector may name both families.
fn choose_families(spec: &mut Value) -> Result<(), FieldError> {
    let is_free = *spec.at("clusterIP") == "None" && !spec.has("selector");
    spec.set_default(
        "ipFamilyPolicy",
        if is_free {
            "RequireDualStack"
        } else {
            "SingleStack"
        },
    );
    for (key, plural) in [("clusterIPs", "cluster IPs"), ("ipFamilies", "IP families")] {
        if spec["ipFamilyPolicy"] == "SingleStack" && spec.list(key).len() == 2 {
            let detail = format!(
                "must be 'RequireDualStack' or 'PreferDualStack' when multiple {plural} are specified"
            );
            return Err(FieldError::invalid(
                "spec.ipFamilyPolicy",
                "SingleStack",
                detail,
            ));
        }
    }
    let ipv6 = spec.texts("clusterIPs").position(|ip| ip.contains(':'));
    if let Some(index) = ipv6.filter(|index| *index >= spec.list("ipFamilies").len()) {
        let detail = "IPv6 is not configured on this cluster";
        return Err(FieldError::invalid(
            format!("spec.clusterIPs[{index}]"),
            spec["clusterIPs"].clone(),
            detail,
        ));
    }
    spec.set_default("ipFamilies", json!(["IPv4"]));
    if is_free {
        if spec["ipFamilyPolicy"] != "SingleStack" && spec.list("ipFamilies").len() == 1 {
            spec.push(
                "ipFamilies",
                if spec.lists("ipFamilies", "IPv4") {
                    "IPv6"
                } else {
                    "IPv4"
                },
            );
        }
        return Ok(());
    }
    if spec["ipFamilyPolicy"] == "RequireDualStack" {
        let detail = "this cluster is not configured for dual-stack services";
        return Err(FieldError::invalid(
            "spec.ipFamilyPolicy",
            "RequireDualStack",
            detail,
        ));
    }
    match spec.texts("ipFamilies").position(|family| family == "IPv6") {
        Some(index) => Err(FieldError::invalid(
            format!("spec.ipFamilies[{index}]"),
            "IPv6",
            "not configured on this cluster",
        )),
        None => Ok(()),
    }
}

/// The first free number in `range` from a random start on, wrapping around.
fn pick(
    server: &Server,
    range: RangeInclusive<u32>,
    taken: &BTreeSet<u32>,
    what: &str,
) -> Result<u32> {
    let start = server.rng.lock().u32(range.clone());
    let free = (start..=*range.end())
        .chain(*range.start()..start)
        .find(|candidate| !taken.contains(candidate));
    free.ok_or_else(|| {
        ApiError::internal(format_args!("failed to allocate a {what}: range is full"))
    })
}

fn allocate_ip(call: &Call, spec: &mut Value, taken: &BTreeSet<u32>) -> Result<()> {
    if !spec.has("clusterIP") && !spec.has("clusterIPs") {
        let ip =
            Ipv4Addr::from_bits(pick(call.server, DYNAMIC_IPS, taken, "serviceIP")?).to_string();
        spec.set("clusterIPs", json!([ip]));
        spec.set("clusterIP", ip);
    }
    let Ok(ip) = spec.text("clusterIP").parse::<Ipv4Addr>() else {
        return Ok(());
    };
    let cause = if !Cidr::parse(CIDR).is_some_and(|range| range.contains(IpAddr::V4(ip))) {
        "the provided network does not match the current range"
    } else if taken.contains(&ip.to_bits()) {
        "provided IP is already allocated"
    } else {
        return Ok(());
    };
    let detail = format!("failed to allocate IP {ip}: {cause}");
    Err(invalid(
        call,
        FieldError::invalid("spec.clusterIPs", spec["clusterIPs"].clone(), detail),
    ))
}

/// Why a Service cannot have the node port that it asks for. A dry run does not check the range.
fn refusal_of_node_port(call: &Call, port: i64, taken: &BTreeSet<u32>) -> Option<&'static str> {
    match u32::try_from(port)
        .ok()
        .filter(|port| NODE_PORTS.contains(port))
    {
        None if call.dry_run => None,
        None => {
            Some("provided port is not in the valid range. The range of valid ports is 30000-32767")
        }
        Some(port) => taken
            .contains(&port)
            .then_some("provided port is already allocated"),
    }
}

/// Checks the node ports that a Service asks for, and picks the others. With `keeps_health_check`,
/// the Service already had a port for health checks, and validation judges any change to it.
fn allocate_node_ports(
    call: &Call,
    spec: &mut Value,
    mut taken: BTreeSet<u32>,
    keeps_health_check: bool,
) -> Result<()> {
    if !has_node_ports(spec) {
        return Ok(());
    }
    let asked: Vec<_> = spec
        .list("ports")
        .iter()
        .map(|port| port.int("nodePort"))
        .collect();
    for (index, port) in asked.iter().enumerate().filter(|(_, port)| **port != 0) {
        if let Some(refusal) = refusal_of_node_port(call, *port, &taken) {
            return Err(invalid(
                call,
                FieldError::invalid(format!("spec.ports[{index}].nodePort"), *port, refusal),
            ));
        }
    }
    taken.extend(asked.iter().map(|port| *port as u32));
    let for_checks = spec.int("healthCheckNodePort");
    let is_new = for_checks != 0 && needs_health_check(spec) && !keeps_health_check;
    if is_new && let Some(refusal) = refusal_of_node_port(call, for_checks, &taken) {
        return Err(ApiError::internal(format_args!(
            "failed to allocate requested HealthCheck NodePort {for_checks}: {refusal}"
        )));
    }
    taken.insert(for_checks as u32);
    let mut allocate = || -> Result<u32> {
        let port = pick(call.server, DYNAMIC_NODE_PORTS, &taken, "nodePort")?;
        taken.insert(port);
        Ok(port)
    };
    let wanted = *spec.at("allocateLoadBalancerNodePorts") != false;
    let ports = spec.list_mut("ports");
    for index in 0..ports.len() {
        if wanted && !ports[index].has("nodePort") {
            // One port over two protocols gets one node port.
            let twin = ports
                .iter()
                .find(|other| other["port"] == ports[index]["port"] && other.has("nodePort"));
            let port = twin.map_or_else(&mut allocate, |twin| Ok(twin.int("nodePort") as u32))?;
            ports[index].set("nodePort", port);
        }
    }
    if needs_health_check(spec) && !spec.has("healthCheckNodePort") {
        spec.set("healthCheckNodePort", allocate()?);
    }
    Ok(())
}

/// Keeps the IPAddress object that stands for a service's address.
pub(crate) fn record_address(
    server: &Server,
    _: &ServedResource,
    change: ChangeKind,
    service: &Arc<Stored>,
) {
    let mut parent = json!({"resource": "services"});
    parent.set_non_empty("namespace", service.namespace());
    parent.set_non_empty("name", service.name());
    match service.typed::<Claims>().ip.map(|ip| ip.to_string()) {
        Some(ip) if change == ChangeKind::Deleted => server.remove(stored_as(ADDRESSES), "", &ip),
        Some(ip) if server.get(ADDRESSES, "", &ip).is_none() => {
            let labels = json!({
                "ipaddress.kubernetes.io/ip-family": "IPv4", "ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io",
            });
            server.insert(
                ADDRESSES,
                json!({"metadata": {"name": ip, "labels": labels}, "spec": {"parentRef": parent}}),
            );
        }
        // The Service has given up its address, as it does when it becomes an ExternalName.
        None if change == ChangeKind::Modified => {
            for address in server
                .values(ADDRESSES, "")
                .iter()
                .filter(|address| *address.at("spec.parentRef") == parent)
            {
                server.remove(stored_as(ADDRESSES), "", address.name());
            }
        }
        _ => {}
    }
}
