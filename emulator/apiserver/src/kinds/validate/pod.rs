//! Pods and pod templates.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::container::{self, Role};
use super::{placement, unique, volume};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const CONTAINER_LISTS: [(&str, Role); 3] =
    [("containers", Role::Regular), ("initContainers", Role::Init), ("ephemeralContainers", Role::Ephemeral)];

pub(crate) fn pod(pod: &Field, old: Option<&Value>) {
    let spec = pod.get("spec");
    if old.is_some_and(|old| old["spec"] == *spec.value) {
        return;
    }
    self::spec(&spec);
    for key in ["containers", "initContainers"] {
        spec.each(key, |container| {
            if container.text("image").trim() != container.text("image") {
                container.get("image").invalid("must not have leading or trailing whitespace");
            }
        });
    }
    spec.each("volumes", |volume| {
        volume.each("projected.sources", |source| {
            if let Some(token) = source.find("serviceAccountToken").filter(|_| !spec.has("serviceAccountName")) {
                token.forbidden("must not be specified when serviceAccountName is not set");
            }
        });
    });
    if spec.value.flag("hostNetwork") {
        spec.each("containers", |container| {
            container.each("ports", |port| {
                if port.value["hostPort"] != port.value["containerPort"] {
                    port.get("hostPort").invalid("must match `containerPort` when `hostNetwork` is true");
                }
            });
        });
    }
    match old {
        Some(old) => update(&spec, &old["spec"]),
        None if spec.has("ephemeralContainers") => spec.get("ephemeralContainers").forbidden("cannot be set on create"),
        None if spec.has("nodeName") && spec.has("schedulingGates") => {
            spec.get("nodeName").forbidden("cannot be set until all schedulingGates have been cleared");
        }
        None if pod.value.annotation("kubernetes.io/config.mirror").is_some() && !spec.has("nodeName") => {
            pod.get("metadata.annotations")
                .key("kubernetes.io/config.mirror")
                .invalid("must set spec.nodeName if mirror pod annotation is set");
        }
        None => {
            super::warn_of_odd_name(pod, "the Pod's hostname");
            warnings(&spec);
        }
    }
}

/// After a write to `ephemeralcontainers` or `resize`, which has already been confined to its own fields.
pub(crate) fn pod_part(pod: &Field, old: &Value) {
    let spec = pod.get("spec");
    self::spec(&spec);
    let list = spec.get("ephemeralContainers");
    for former in old.list("spec.ephemeralContainers") {
        match list.value.list("").iter().find(|each| each["name"] == former["name"]) {
            Some(current) if current == former => {}
            found => {
                let verb = if found.is_some() { "changed" } else { "removed" };
                list.forbidden(format_args!("existing ephemeral containers {} may not be {verb}\n", former["name"]));
            }
        }
    }
    if old.text("status.qosClass") != crate::kinds::prepare::qos_class(pod.value) {
        spec.invalid_value(old.text("status.qosClass"), "Pod QOS Class may not change as a result of resizing");
    }
}

pub(crate) fn template(object: &Field, _: Option<&Value>) {
    template_spec(&object.get("template"));
}

pub(super) fn template_spec(template: &Field) {
    meta::labels(&template.get("labels").with(template.value.at("metadata.labels")));
    meta::annotations(&template.get("annotations").with(template.value.at("metadata.annotations")));
    let spec = template.get("spec");
    self::spec(&spec);
    warnings(&spec);
    if spec.has("ephemeralContainers") {
        spec.get("ephemeralContainers").forbidden("ephemeral containers not allowed in pod template");
    }
}

fn spec(spec: &Field) {
    let volumes = volume::validate(&spec.get("volumes"));
    spec.get("containers").require();
    let (mut seen, mut host_ports) = (BTreeSet::new(), BTreeSet::new());
    for (key, role) in CONTAINER_LISTS {
        spec.each(key, |container| {
            container::validate(container, role, spec.value, &volumes);
            if !seen.insert(container.text("name").to_owned()) {
                container.get("name").duplicate();
            }
            for port in container.get("ports").items().filter(|port| role == Role::Regular && port.has("hostPort")) {
                let identity = format!("{}/{}/{}", port.text("protocol"), port.text("hostIP"), port.value["hostPort"]);
                if !host_ports.insert(identity.clone()) {
                    port.get("hostPort").with(&identity.into()).duplicate();
                }
            }
        });
    }
    spec.get("restartPolicy").required_one_of(&["Always", "OnFailure", "Never"]);
    spec.get("dnsPolicy").required_one_of(&["ClusterFirstWithHostNet", "ClusterFirst", "Default", "None"]);
    meta::labels(&spec.get("nodeSelector"));
    security_context(spec);
    placement::affinity(&spec.get("affinity"));
    dns_config(spec);
    spec.each("readinessGates", |gate| gate.get("conditionType").check(names::qualified_name));
    let (gates, mut seen) = (spec.get("schedulingGates"), BTreeSet::new());
    for gate in gates.items() {
        gate.check_text(gate.text("name"), names::qualified_name);
        if !seen.insert(gate.text("name")) {
            gate.with(&gate.value["name"]).duplicate();
        }
    }
    placement::spread(&spec.get("topologySpreadConstraints"));
    for key in ["serviceAccountName", "nodeName", "priorityClassName", "runtimeClassName"] {
        spec.get(key).check_optional(names::dns_subdomain);
    }
    spec.find("activeDeadlineSeconds").inspect(|seconds| seconds.between(1, i32::MAX.into()));
    ["hostname", "subdomain"].into_iter().for_each(|key| spec.get(key).check_optional(names::dns_label));
    spec.each("tolerations", placement::toleration);
    spec.each("hostAliases", |alias| {
        alias.get("ip").check(names::ip);
        alias.each("hostnames", |name| name.check(names::dns_subdomain));
    });
    spec.get("preemptionPolicy").optional_one_of(&["PreemptLowerPriority", "Never"]);
    spec.find("resources").inspect(|resources| container::resources(resources, spec.value));
    unique(&spec.get("resourceClaims"), "name");
    if let Some(os) = spec.find("os.name").filter(|os| !["linux", "windows"].contains(&os.str())) {
        spec.get("os").with(os.value).unsupported(&["linux", "windows"]);
    }
}

fn security_context(spec: &Field) {
    let context = spec.get("securityContext");
    container::identity_and_profiles(&context);
    context.each("supplementalGroups", |id| id.between(0, i32::MAX.into()));
    context.get("fsGroupChangePolicy").optional_one_of(&["Always", "OnRootMismatch"]);
    context.get("supplementalGroupsPolicy").optional_one_of(&["Merge", "Strict"]);
    unique(&context.get("sysctls"), "name");
    if spec.value.flag("shareProcessNamespace") && spec.value.flag("hostPID") {
        context
            .get("shareProcessNamespace")
            .invalid_value(true, "ShareProcessNamespace and HostPID cannot both be enabled");
    }
}

fn dns_config(spec: &Field) {
    let (config, stands_alone) = (spec.get("dnsConfig"), spec.text("dnsPolicy") == "None");
    let servers = config.get("nameservers");
    if stands_alone && !config.is_set() {
        config.required("must provide `dnsConfig` when `dnsPolicy` is None");
    } else if stands_alone && servers.is_empty() {
        servers.required("must provide at least one DNS nameserver when `dnsPolicy` is None");
    } else if servers.len() > 3 {
        servers.invalid("must not have more than 3 nameservers");
    }
    servers.items().for_each(|server| server.check(names::ip));
}

fn update(spec: &Field, old: &Value) {
    let mut allowed = old.clone();
    for key in ["containers", "initContainers"] {
        if spec.get(key).len() != old.list(key).len() {
            return spec.get(key).forbidden("pod updates may not add or remove containers");
        }
        allowed
            .list_mut(key)
            .iter_mut()
            .zip(spec.value.list(key))
            .for_each(|(former, current)| former.copy_from(current, "image"));
    }
    match (spec.get("activeDeadlineSeconds"), old["activeDeadlineSeconds"].as_i64()) {
        (deadline, Some(_)) if !deadline.is_set() => {
            deadline.invalid("must not update from a positive integer to nil value")
        }
        (deadline, Some(former)) if deadline.int() > former => {
            return deadline.invalid("must be less than or equal to previous value");
        }
        _ => {}
    }
    let is_kept = |former: &Value| {
        spec.value
            .list("tolerations")
            .iter()
            .any(|each| ["key", "operator", "value", "effect"].iter().all(|key| each[key] == former[key]))
    };
    if !old.list("tolerations").iter().all(is_kept) {
        spec.get("tolerations").forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    spec.each("schedulingGates", |gate| {
        if !old.list("schedulingGates").contains(gate.value) {
            gate.get("name").forbidden(format_args!(
                "only deletion is allowed, but found new scheduling gate '{}'",
                gate.text("name")
            ));
        }
    });
    // While a pod is gated, its placement may still be narrowed.
    let gated: &[_] = if old.has("schedulingGates") { &["nodeSelector", "affinity"] } else { &[] };
    if !gated.is_empty() && old.entries("nodeSelector").any(|(key, value)| spec.value["nodeSelector"][key] != *value) {
        spec.get("nodeSelector").invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    ["activeDeadlineSeconds", "tolerations", "schedulingGates"]
        .iter()
        .chain(gated)
        .for_each(|key| allowed.copy_from(spec.value, key));
    if allowed != *spec.value {
        spec.forbidden(format_args!(
            "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,\
             `spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),\
             `spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n{}",
            json_patch::diff(&allowed, spec.value)
        ));
    }
}

pub(crate) fn status(pod: &Field, old: &Value) {
    let status = pod.get("status");
    status.immutable("qosClass", &old["status"]);
    status.get("nominatedNodeName").check_optional(names::dns_subdomain);
    status.get("observedGeneration").non_negative();
    status.each("conditions", |condition| {
        condition.get("Type").check_text(condition.text("type"), names::qualified_name)
    });
    for key in ["podIPs", "hostIPs"] {
        status.each(key, |address| address.check_text(address.text("ip"), names::ip));
    }
    // A container that has ended for good cannot come back.
    let policy = old.text("spec.restartPolicy");
    for former in old.list("status.containerStatuses").iter().filter(|former| former.has("state.terminated")) {
        let is_final = policy == "Never" || (policy == "OnFailure" && former.int("state.terminated.exitCode") == 0);
        status.each("containerStatuses", |current| {
            if is_final && current.value["name"] == former["name"] && !current.has("state.terminated") {
                current.get("state").forbidden("may not be transitioned to non-terminated state");
            }
        });
    }
}

/// Node labels that are on their way out, and what to say about each.
fn deprecated_label(key: &str) -> Option<&'static str> {
    Some(match key {
        "beta.kubernetes.io/arch" => r#"deprecated since v1.14; use "kubernetes.io/arch" instead"#,
        "beta.kubernetes.io/os" => r#"deprecated since v1.14; use "kubernetes.io/os" instead"#,
        "beta.kubernetes.io/instance-type" => {
            r#"deprecated since v1.17; use "node.kubernetes.io/instance-type" instead"#
        }
        "failure-domain.beta.kubernetes.io/region" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/region" instead"#
        }
        "failure-domain.beta.kubernetes.io/zone" => {
            r#"deprecated since v1.17; use "topology.kubernetes.io/zone" instead"#
        }
        "node-role.kubernetes.io/master" => r#"use "node-role.kubernetes.io/control-plane" instead"#,
        _ => return None,
    })
}

fn warnings(spec: &Field) {
    for (key, label) in spec.get("nodeSelector").entries() {
        deprecated_label(key).inspect(|advice| label.warn(advice));
    }
    spec.each("imagePullSecrets", |secret| {
        if *secret.value == json!({}) {
            secret.get("name").warn("invalid empty name \"\"");
        }
    });
    for (key, _) in CONTAINER_LISTS {
        spec.each(key, |container| {
            for side in ["resources.limits", "resources.requests"] {
                let side = container.get(side);
                let fractional = side.entries().filter(|(name, amount)| {
                    ["memory", "ephemeral-storage"].contains(name) && amount.str().ends_with('m')
                });
                fractional.for_each(|(_, amount)| {
                    amount.warn(format_args!("fractional byte value {} is invalid, must be an integer", amount.value))
                });
            }
            let ports = container.get("ports");
            for (index, port) in ports.items().enumerate() {
                let same = |other: &Field| {
                    ["containerPort", "protocol", "hostPort", "hostIP"]
                        .iter()
                        .all(|key| other.value[key] == port.value[key])
                };
                if let Some(first) = ports.items().take(index).find(same) {
                    port.warn(format_args!("duplicate port definition with {}", first.path));
                }
            }
            let (variables, mut seen) = (container.get("env"), BTreeSet::new());
            for variable in variables.items().filter(|variable| !seen.insert(variable.text("name"))) {
                variable.warn(format_args!(
                    "hides previous definition of {:?}, which may be dropped when using apply",
                    variable.text("name")
                ));
            }
        });
    }
}
