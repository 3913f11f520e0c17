//! Containers: ports, environment, mounts, probes, resources and security contexts.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    PROTOCOLS, is_extended_resource, non_negative, port_number, port_or_name, relative_path, resource_quantity, unique,
};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::quantity;
use crate::names;

const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
const ENV_FIELDS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Regular,
    Init,
    Ephemeral,
}

/// `volumes` are the names of the pod's valid volumes.
pub(super) fn validate(container: &Field, role: Role, spec: &Value, volumes: &BTreeSet<String>) {
    container.get("name").check_required(names::dns_label);
    container.get("image").require();
    container.get("terminationMessagePolicy").required_one_of(&["File", "FallbackToLogsOnError"]);
    ports(&container.get("ports"));
    container.each("env", env);
    container.each("envFrom", env_from);
    mounts(container, volumes);
    container.get("imagePullPolicy").required_one_of(&["Always", "IfNotPresent", "Never"]);
    resources(&container.get("resources"), spec);
    container.each("resizePolicy", |policy| {
        let parent = container.get("resizePolicy");
        parent.with(&policy.value["resourceName"]).required_one_of(&["cpu", "memory"]);
        parent.with(&policy.value["restartPolicy"]).required_one_of(&["NotRequired", "RestartContainer"]);
    });
    container.find("securityContext").inspect(security_context);

    let is_sidecar = role == Role::Init && container.has("restartPolicy");

    if role == Role::Ephemeral {
        let refused = ["ports", "resources", "resizePolicy", "restartPolicy", "lifecycle"].into_iter().chain(PROBES);
        let refused = refused.map(|key| container.get(key)).filter(|field| !field.is_empty());
        refused.for_each(|field| field.forbidden("cannot be set for an Ephemeral Container"));
    } else if role == Role::Init && !is_sidecar {
        let refused = ["lifecycle"].into_iter().chain(PROBES).filter_map(|key| container.find(key));
        refused.for_each(|field| field.forbidden("may not be set for init containers without restartPolicy=Always"));
    } else {
        let hooks = ["lifecycle.postStart", "lifecycle.preStop"].into_iter().filter_map(|key| container.find(key));
        hooks.for_each(|hook| handler(&hook, spec));
        for key in PROBES {
            container.find(key).inspect(|field| probe(field, key == "readinessProbe", spec));
        }
    }
}

fn ports(ports: &Field) {
    unique(ports, "name");
    for port in ports.items() {
        port.get("name").check_optional(names::port_name);
        match port.get("containerPort") {
            number if number.int() == 0 => number.required(""),
            number => port_number(&number),
        }
        port.find("hostPort").inspect(port_number);
        port.get("protocol").required_one_of(&PROTOCOLS);
    }
}

fn env(variable: &Field) {
    variable.get("name").check_required(names::env_name);
    let Some(source) = variable.find("valueFrom") else { return };
    source.find("fieldRef").inspect(|reference| field_reference(reference, &ENV_FIELDS));
    source.find("resourceFieldRef").inspect(|reference| resource_reference(reference, false));
    for reference in ["configMapKeyRef", "secretKeyRef"].into_iter().filter_map(|key| source.find(key)) {
        reference.get("name").check(names::dns_subdomain);
        reference.get("key").check_required(names::config_key);
    }
    let problem = match source.len() {
        0 => "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`",
        _ if variable.has("value") => "may not be specified when `value` is not empty",
        1 => return,
        _ => "may not have more than one field specified at a time",
    };
    source.invalid_value("", problem);
}

pub(super) fn field_reference(reference: &Field, supported: &[&str]) {
    let path = reference.get("fieldPath");
    if !path.require() {
        return;
    }
    let known = [
        "metadata.annotations",
        "metadata.labels",
        "spec.restartPolicy",
        "spec.schedulerName",
        "status.phase",
        "spec.host",
    ];
    match path.str().strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some(("metadata.annotations", key)) => {
            reference.check_text(key, |key| names::qualified_name(&key.to_lowercase()))
        }
        Some(("metadata.labels", key)) => reference.check_text(key, names::qualified_name),
        None if path.str() == "spec.host" && supported.contains(&"spec.nodeName") => {}
        None if known.contains(&path.str()) || ENV_FIELDS.contains(&path.str()) => path.one_of(supported),
        None => path.invalid(format_args!("error converting fieldPath: field label not supported: {}", path.str())),
        Some(_) => path.invalid(format_args!(
            "error converting fieldPath: field label does not support subscript: {}",
            path.str()
        )),
    }
}

pub(super) fn resource_reference(reference: &Field, in_volume: bool) {
    let resource = reference.get("resource");
    if in_volume && !reference.has("containerName") {
        reference.get("containerName").required("");
    } else if resource.require() && !resource.str().contains(".hugepages-") {
        resource.one_of(&[
            "limits.cpu",
            "limits.ephemeral-storage",
            "limits.memory",
            "requests.cpu",
            "requests.ephemeral-storage",
            "requests.memory",
        ]);
    }
    if resource.str().ends_with(".cpu") && !["0", "1", "1m"].contains(&reference.text("divisor")) {
        reference
            .get("divisor")
            .invalid_value(resource.str(), "only divisor's values 1m and 1 are supported with the cpu resource");
    }
}

fn env_from(source: &Field) {
    source.get("prefix").check_optional(names::env_name);
    let references: Vec<_> = ["configMapRef", "secretRef"].into_iter().filter_map(|key| source.find(key)).collect();
    references.iter().for_each(|reference| reference.get("name").check_required(names::dns_subdomain));
    let list = Field { path: *source.path.parent(), ..*source };
    match references.len() {
        0 => list.invalid_value("", "must specify one of: `configMapRef` or `secretRef`"),
        1 => {}
        _ => list.invalid_value("", "may not have more than one field specified at a time"),
    }
}

fn mounts(container: &Field, volumes: &BTreeSet<String>) {
    let (list, mut paths) = (container.get("volumeMounts"), BTreeSet::new());
    for mount in list.items() {
        let (name, path) = (mount.get("name"), mount.get("mountPath"));
        name.require();
        if !volumes.contains(name.str()) {
            name.not_found();
        }
        path.require();
        if !paths.insert(mount.text("mountPath")) {
            path.invalid("must be unique");
        }
        // These errors name the list, and not the item.
        let unindexed = list.with(mount.value);
        ["subPath", "subPathExpr"].into_iter().for_each(|key| relative_path(&unindexed.get(key)));
        if mount.has("subPath") && mount.has("subPathExpr") {
            mount.get("subPathExpr").invalid("subPathExpr and subPath are mutually exclusive");
        }
        let propagation = unindexed.get("mountPropagation");
        propagation.optional_one_of(&["Bidirectional", "HostToContainer", "None"]);
        if propagation.str() == "Bidirectional" && !container.value.flag("securityContext.privileged") {
            propagation.forbidden("Bidirectional mount propagation is available only to privileged containers");
        }
        if !["", "Disabled"].contains(&mount.text("recursiveReadOnly")) && !mount.value.flag("readOnly") {
            unindexed.get("recursiveReadOnly").forbidden("may only be specified when readOnly is true");
        }
    }
    container.each("volumeDevices", |device| {
        device.get("devicePath").require();
        if device.get("name").require() && !volumes.contains(device.text("name")) {
            device.get("name").not_found();
        }
    });
}

fn handler(handler: &Field, spec: &Value) {
    let mut actions =
        ["exec", "httpGet", "tcpSocket", "grpc", "sleep"].into_iter().filter_map(|key| Some((key, handler.find(key)?)));
    match actions.next() {
        None => handler.required("must specify a handler type"),
        Some(("exec", action)) => _ = action.get("command").require(),
        Some(("sleep", action)) => {
            let (seconds, grace) = (action.value.int("seconds"), spec.int("terminationGracePeriodSeconds"));
            if !(0..=grace).contains(&seconds) {
                action.invalid_value(
                    seconds,
                    format_args!("must be non-negative and less than terminationGracePeriodSeconds ({grace})"),
                );
            }
        }
        Some((_, action)) => {
            port_or_name(&action.get("port"));
            action.get("scheme").optional_one_of(&["HTTP", "HTTPS"]);
            let headers = action.get("httpHeaders");
            headers
                .value
                .list("")
                .iter()
                .for_each(|header| headers.check_text(header.text("name"), names::header_name));
        }
    }
    actions.for_each(|(_, action)| action.forbidden("may not specify more than 1 handler type"));
}

fn probe(probe: &Field, is_readiness: bool, spec: &Value) {
    handler(probe, spec);
    non_negative(
        probe,
        &["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"],
    );
    if let Some(grace) = probe.find("terminationGracePeriodSeconds") {
        if grace.int() <= 0 {
            grace.invalid("must be greater than 0");
        }
        if is_readiness {
            grace.invalid("must not be set for readinessProbes");
        }
    }
    if !is_readiness && probe.value.int("successThreshold") != 1 {
        probe.get("successThreshold").invalid("must be 1");
    }
}

fn resource(name: &str, amount: &Field) {
    amount.check_text(name, names::qualified_name);
    let is_standard = ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-");
    if !name.contains('/') && !is_standard {
        if !["storage", "pods"].contains(&name) && names::qualified_name(name).is_empty() {
            amount.invalid_value(name, "must be a standard resource type or fully qualified");
        }
        amount.invalid_value(name, "must be a standard resource for containers");
    }
    resource_quantity(name, amount);
    if let Some(size) = name.strip_prefix("hugepages-") {
        let size = size.parse::<kubestage_sim::Quantity>().map_or(0, |size| size.value());
        if size <= 0 || quantity(amount.value).value() % size != 0 {
            amount.invalid(format_args!("{} is not positive integer multiple of {name}", amount.str()));
        }
    }
}

pub(super) fn resources(resources: &Field, spec: &Value) {
    let (limits, requests) = (resources.get("limits"), resources.get("requests"));
    limits.entries().for_each(|(name, amount)| resource(name, &amount));
    for (name, request) in requests.entries() {
        resource(name, &request);
        let (limit, exact) = (&limits.value[name], is_extended_resource(name) || name.starts_with("hugepages-"));
        if limit.is_null() {
            if exact {
                limits.required("Limit must be set for non overcommitable resources");
            }
        } else if exact && quantity(request.value) != quantity(limit) {
            requests.invalid_value(request.str(), format_args!("must be equal to {name} limit of {}", limit.text("")));
        } else if quantity(request.value) > quantity(limit) {
            requests.invalid_value(
                request.str(),
                format_args!("must be less than or equal to {name} limit of {}", limit.text("")),
            );
        }
    }
    let names = || limits.entries().chain(requests.entries()).map(|(name, _)| name);
    if names().any(|name| name.starts_with("hugepages-")) && !names().any(|name| name == "cpu" || name == "memory") {
        resources.forbidden("HugePages require cpu or memory");
    }
    resources.each("claims", |claim| {
        if !spec.list("resourceClaims").iter().any(|known| known["name"] == claim.value["name"]) {
            let known: Vec<_> = spec.list("resourceClaims").iter().map(|known| known.text("name")).collect();
            let known = if known.is_empty() { " which is empty".to_owned() } else { format!(": {}", known.join(", ")) };
            let detail = format!("must be one of the names in pod.spec.resourceClaims{known}");
            claim.error(crate::field::Reason::NotFound, Some(&claim.value["name"]), detail);
        }
    });
}

/// What the security contexts of pods and containers have in common.
pub(super) fn identity_and_profiles(context: &Field) {
    ["runAsUser", "runAsGroup", "fsGroup"]
        .into_iter()
        .filter_map(|key| context.find(key))
        .for_each(|id| id.between(0, i32::MAX.into()));
    for (key, label) in [("seccompProfile", "seccomp"), ("appArmorProfile", "AppArmor")] {
        let Some(profile) = context.find(key) else { continue };
        match profile.get("type") {
            of_type if of_type.is_empty() => of_type.required(format_args!("type is required when {key} is set")),
            of_type => of_type.one_of(&["Localhost", "RuntimeDefault", "Unconfined"]),
        }
        match (profile.text("type") == "Localhost", profile.get("localhostProfile")) {
            (true, path) if !path.is_set() => path.required(format_args!("must be set when {label} type is Localhost")),
            (true, path) => relative_path(&path),
            (false, path) if path.is_set() => {
                path.invalid(format_args!("can only be set when {label} type is Localhost"))
            }
            _ => {}
        }
    }
}

fn security_context(context: &Field) {
    identity_and_profiles(context);
    context.get("procMount").optional_one_of(&["Default", "Unmasked"]);
    if context.value["allowPrivilegeEscalation"] == false {
        if context.value.flag("privileged") {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }
        if context.value.lists("capabilities.add", "CAP_SYS_ADMIN") {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
        }
    }
}
