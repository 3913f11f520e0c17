//! Validates a pod's spec, in a pod or in a template.
//!
//! Volumes come first, because a container may mount only the valid ones. The larger parts have
//! modules of their own.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::Value;

use super::{Holder, annotations, container, placement, security, volume};
use crate::field::Field;
use crate::helpers::{aggregate_of_containers, quantity};
use crate::json::Json;
use crate::kinds::meta;
use crate::kinds::validate::{address, repeats, resources, unique};
use crate::names;

pub(super) fn validate(spec: &Field, holder: Holder) {
    let volumes = volume::validate(&spec.get("volumes"), holder);
    resource_claims(&spec.get("resourceClaims"), holder);
    spec.get("containers").require();
    container::validate_all(spec, &volumes);
    if spec.has("resources") {
        pod_resources(spec);
    }
    if spec.value.flag("hostNetwork") {
        host_network_ports(spec, holder);
    }
    spec.get("restartPolicy")
        .required_one_of(&["Always", "OnFailure", "Never"]);
    spec.get("dnsPolicy").required_one_of(&[
        "ClusterFirstWithHostNet",
        "ClusterFirst",
        "Default",
        "None",
    ]);
    meta::labels(&spec.get("nodeSelector"));
    security::pod(spec);
    placement::affinity(&spec.get("affinity"));
    dns_config(spec);
    gates(spec);
    placement::spread(&spec.get("topologySpreadConstraints"));
    for key in ["serviceAccountName", "nodeName", "priorityClassName"] {
        spec.get(key).check_optional(names::dns_subdomain);
    }
    if let Some(seconds) = spec.find("activeDeadlineSeconds") {
        seconds.between(1, i32::MAX.into());
    }
    // The StatefulSet controller overwrites these two.
    if !matches!(holder, Holder::Template(Some(_))) {
        for name in spec.find_all(&["hostname", "subdomain"]) {
            name.check(names::dns_label);
        }
    }
    spec.each("tolerations", placement::toleration);
    spec.each("hostAliases", |alias| {
        alias.get("ip").check(address::ip);
        alias.each("hostnames", |name| name.check(names::dns_subdomain));
    });
    spec.get("runtimeClassName")
        .check_if_set(names::dns_subdomain);
    if let Some(policy) = spec.find("preemptionPolicy") {
        policy.required_one_of(&["PreemptLowerPriority", "Never"]);
    }
    resources::overhead(&spec.get("overhead"), &spec.get("overhead"));
    security::operating_system(spec);
}

fn resource_claims(claims: &Field, holder: Holder) {
    if claims.is_set()
        && matches!(holder, Holder::Pod(pod) if pod.annotation(annotations::MIRROR).is_some())
    {
        return claims
            .moved_to("[]")
            .forbidden("static pods do not support resource claims");
    }
    unique(claims, "name");
    for claim in claims.items() {
        claim.get("name").check_required(names::dns_label);
        let sources = ["resourceClaimName", "resourceClaimTemplateName"];
        match claim.find_all(&sources).count() {
            0 => claim.invalid("must specify one of: `resourceClaimName`, `resourceClaimTemplateName`"),
            1 => {}
            _ => claim.invalid("at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified"),
        }
        for name in claim.find_all(&sources) {
            name.check(names::dns_subdomain);
        }
    }
}

/// The resources of the pod as a whole, which must cover those of its containers.
fn pod_resources(spec: &Field) {
    let whole = spec.get("resources");
    if spec.text("os.name") == "windows" {
        return whole.forbidden("may not be set for a windows pod");
    }
    whole.forbid_all(
        &["claims"],
        "claims may not be set for Resources at pod-level",
    );
    resources::requirements(&whole, resources::pod_name);
    container::claims(&whole.get("claims"), spec.value);
    for side in ["requests", "limits"] {
        let amounts = whole.get(side);
        // The limits of containers may add up to more than the pod's, except for huge pages.
        for (name, amount) in amounts
            .entries()
            .filter(|(name, _)| side == "requests" || resources::is_huge_pages(name))
        {
            let needed = aggregate_of_containers(spec.value, side, name);
            if let Some(needed) = needed.filter(|needed| *needed > quantity(amount.value)) {
                amount.invalid(format_args!(
                    "must be greater than or equal to aggregate container {side} of {needed}"
                ));
            }
        }
    }
    for container in whole
        .get("containers")
        .with(&spec.value["containers"])
        .items()
    {
        for (name, limit) in container.value.entries("resources.limits") {
            let of_pod: &Value = &whole.value["limits"][name];
            if !of_pod.is_null() && quantity(limit) > quantity(of_pod) {
                let problem = format!(
                    "must be less than or equal to pod limits of {}",
                    of_pod.text("")
                );
                container
                    .key(name)
                    .get("limits")
                    .with(limit)
                    .invalid(problem);
            }
        }
    }
}

/// A template may leave host ports out, as a pod's defaults fill them in.
fn host_network_ports(spec: &Field, holder: Holder) {
    spec.each("containers", |container| {
        container.each("ports", |port| {
            let host_port = port.get("hostPort");
            let is_checked = host_port.is_set() || matches!(holder, Holder::Pod(_));
            if is_checked && host_port.int() != port.value.int("containerPort") {
                host_port.invalid("must match `containerPort` when `hostNetwork` is true");
            }
        });
    });
}

fn dns_config(spec: &Field) {
    let config = spec.get("dnsConfig");
    let servers = config.get("nameservers");
    if spec.text("dnsPolicy") == "None" {
        let is_complete = config
            .require_because("must provide `dnsConfig` when `dnsPolicy` is None")
            && servers.require_because(
                "must provide at least one DNS nameserver when `dnsPolicy` is None",
            );
        if !is_complete {
            return;
        }
    }
    if servers.len() > 3 {
        servers.invalid("must not have more than 3 nameservers");
    }
    for server in servers.items() {
        server.check(address::ip);
    }
    let searches = config.get("searches");
    if searches.len() > 32 {
        searches.invalid("must not have more than 32 search paths");
    }
    if searches.value.texts("").collect::<Vec<_>>().join(" ").len() > 2048 {
        searches.invalid(
            "must not have more than 2048 characters (including spaces) in the search list",
        );
    }
    for domain in searches.items().filter(|domain| domain.str() != ".") {
        domain.check_text(
            domain.str().strip_suffix('.').unwrap_or(domain.str()),
            names::search_domain,
        );
    }
    config.each("options", |option| {
        if !option.has("name") {
            option.required("must not be empty");
        }
    });
}

fn gates(spec: &Field) {
    spec.each("readinessGates", |gate| {
        gate.get("conditionType").check(names::qualified_name)
    });
    let gates = spec.get("schedulingGates");
    for gate in gates.items() {
        gate.check_text(gate.text("name"), names::qualified_name);
    }
    for gate in repeats(&gates, |gate| gate.text("name")) {
        gate.with(&gate.value["name"]).duplicate();
    }
}
