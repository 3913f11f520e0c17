//! Validates regular, init and ephemeral containers: their names, ports, mounts and resources.
//!
//! All three roles share most rules, and one set of names. The role decides which fields a
//! container may have, and with which others its host ports can clash.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::volume::Volumes;
use super::{env, probe, security};
use crate::field::{Field, Reason};
use crate::json::Json;
use crate::kinds::validate::{
    PROTOCOLS, has_backsteps, port_number, relative_path, repeats, resources,
};
use crate::names;

const HOOKS_AND_PROBES: [&str; 4] = [
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Regular,
    Init,
    Ephemeral,
}

pub(super) fn validate_all(spec: &Field, volumes: &Volumes) {
    let lists = [
        ("containers", Role::Regular),
        ("initContainers", Role::Init),
        ("ephemeralContainers", Role::Ephemeral),
    ];
    let mut names = BTreeSet::new();
    let mut host_ports = BTreeSet::new();
    for (key, role) in lists {
        let list = spec.get(key);
        for (container, value) in list.items().zip(spec.value.list(key)) {
            common(&container, spec.value, volumes);
            if !names.insert(value.text("name")) {
                container.get("name").duplicate();
            }
            match role {
                Role::Regular => {
                    probe::validate_all(&container, spec.value);
                    claim_host_ports(&container, &mut host_ports);
                }
                Role::Init => {
                    init(&container, spec.value);
                    // Init containers run one at a time, so each has the host ports to itself.
                    // Kubernetes' errors always name the first container.
                    claim_host_ports(&list.index(0).with(value), &mut BTreeSet::new());
                }
                Role::Ephemeral => ephemeral(&container, spec.value),
            }
        }
    }
}

fn common(container: &Field, spec: &Value, volumes: &Volumes) {
    container.get("name").check_required(names::dns_label);
    container.get("image").require();
    container
        .get("terminationMessagePolicy")
        .required_one_of(&["File", "FallbackToLogsOnError"]);
    ports(&container.get("ports"));
    container.each("env", env::variable);
    container.each("envFrom", env::source);
    mounts(container, volumes);
    devices(container, volumes);
    container
        .get("imagePullPolicy")
        .required_one_of(&["Always", "IfNotPresent", "Never"]);
    resources::requirements(&container.get("resources"), resources::container_name);
    claims(&container.get("resources.claims"), spec);
    resize_policy(&container.get("resizePolicy"), spec);
    if let Some(context) = container.find("securityContext") {
        security::container(&context, spec);
    }
}

fn init(container: &Field, spec: &Value) {
    if container.text("restartPolicy") == "Always" {
        probe::validate_all(container, spec);
    } else {
        container.forbid_all(
            &HOOKS_AND_PROBES,
            "may not be set for init containers without restartPolicy=Always",
        );
    }
}

fn ephemeral(container: &Field, spec: &Value) {
    let refusal = "cannot be set for an Ephemeral Container";
    if let Some(target) = container.find("targetContainerName") {
        let mut others = spec
            .list("containers")
            .iter()
            .chain(spec.list("initContainers"));
        if !others.any(|other| other["name"] == *target.value) {
            target.not_found();
        }
    }
    if !container.get("resources").is_empty() {
        container.get("resources").forbidden(refusal);
    }
    container.forbid_all(
        &[
            "ports",
            "resizePolicy",
            "restartPolicy",
            "restartPolicyRules",
        ],
        refusal,
    );
    container.forbid_all(&HOOKS_AND_PROBES, refusal);
    container.each("volumeMounts", |mount| {
        mount.forbid_all(&["subPath", "subPathExpr"], refusal)
    });
}

fn ports(ports: &Field) {
    let mut names = BTreeSet::new();
    for port in ports.items() {
        let name = port.get("name");
        name.check_optional(names::port_name);
        // A name that is not valid is not also reported as a duplicate.
        if names::port_name(name.str()).is_empty() && !names.insert(port.text("name")) {
            name.duplicate();
        }
        match port.get("containerPort") {
            number if number.int() == 0 => number.required(""),
            number => port_number(&number),
        }
        port.if_set("hostPort", port_number);
        port.get("protocol").required_one_of(&PROTOCOLS);
    }
}

/// Adds the container's host ports to `taken`, and reports those that are there already.
fn claim_host_ports(container: &Field, taken: &mut BTreeSet<String>) {
    container.each("ports", |port| {
        let Some(number) = port.find("hostPort") else {
            return;
        };
        let identity = format!(
            "{}/{}/{}",
            port.text("protocol"),
            port.text("hostIP"),
            number.int()
        );
        if !taken.insert(identity.clone()) {
            number.with(&identity.into()).duplicate();
        }
    });
}

fn mounts(container: &Field, volumes: &Volumes) {
    let list = container.get("volumeMounts");
    let devices = container.value.list("volumeDevices");
    let mut paths = BTreeSet::new();
    for mount in list.items() {
        let name = mount.get("name");
        let path = mount.get("mountPath");
        name.require();
        if !volumes.contains_key(name.str()) {
            name.not_found();
        }
        path.require();
        if !paths.insert(mount.text("mountPath")) {
            path.invalid("must be unique");
        }
        if devices.iter().any(|device| device["name"] == *name.value) {
            name.invalid("must not already exist in volumeDevices");
        }
        if devices
            .iter()
            .any(|device| device["devicePath"] == *path.value)
        {
            path.invalid("must not already exist as a path in volumeDevices");
        }
        if mount.has("subPath") && mount.has("subPathExpr") {
            mount
                .get("subPathExpr")
                .invalid("subPathExpr and subPath are mutually exclusive");
        }
        // These errors name the list, and not the item.
        mount_options(
            &mount.on_parent(),
            container.value.flag("securityContext.privileged"),
        );
    }
}

fn mount_options(mount: &Field, is_privileged: bool) {
    for path in mount.find_all(&["subPath", "subPathExpr"]) {
        relative_path(&path);
    }
    let propagation = mount.get("mountPropagation");
    propagation.optional_one_of(&["Bidirectional", "HostToContainer", "None"]);
    if propagation.str() == "Bidirectional" && !is_privileged {
        propagation.forbidden(
            "Bidirectional mount propagation is available only to privileged containers",
        );
    }
    let recursive = mount.get("recursiveReadOnly");
    recursive.optional_one_of(&["Disabled", "Enabled", "IfPossible"]);
    if matches!(recursive.str(), "Enabled" | "IfPossible") {
        if !mount.value.flag("readOnly") {
            recursive.forbidden("may only be specified when readOnly is true");
        }
        if propagation.is_set() && propagation.str() != "None" {
            recursive
                .forbidden("may only be specified when mountPropagation is None or not specified");
        }
    }
}

fn devices(container: &Field, volumes: &Volumes) {
    let list = container.get("volumeDevices");
    let mounts = container.value.list("volumeMounts");
    for key in ["name", "devicePath"] {
        for device in repeats(&list, |device| device.text(key)) {
            device.get(key).invalid("must be unique");
        }
    }
    for device in list.items() {
        let name = device.get("name");
        let path = device.get("devicePath");
        name.require();
        match volumes.get(name.str()).copied() {
            None => name.not_found(),
            Some("persistentVolumeClaim" | "ephemeral") => {}
            Some(_) => {
                name.invalid("can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
            }
        }
        path.require();
        if has_backsteps(path.str()) {
            path.invalid("can not contain backsteps ('..')");
        }
        if mounts.iter().any(|mount| mount["name"] == *name.value) {
            name.invalid("must not already exist in volumeMounts");
        }
        if mounts.iter().any(|mount| mount["mountPath"] == *path.value) {
            path.invalid("must not already exist as a path in volumeMounts");
        }
    }
}

/// Checks references to the pod's resource claims. Each takes a whole claim, or one request of it.
pub(super) fn claims(claims: &Field, spec: &Value) {
    let mut earlier: Vec<(&str, &str)> = Vec::new();
    for claim in claims.items() {
        let name = claim.text("name");
        let request = claim.text("request");
        if name.is_empty() {
            claim.required("");
            continue;
        }
        claim.get("request").check_optional(names::dns_label);
        let overlaps_whole = |&(other, other_request): &(&str, &str)| {
            other == name && (other_request.is_empty() || request.is_empty())
        };
        if earlier.iter().any(overlaps_whole) {
            claim.with(&name.into()).duplicate();
        } else if earlier.contains(&(name, request)) {
            claim.with(&format!("{name}/{request}").into()).duplicate();
        }
        earlier.push((name, request));
        let known = spec
            .list("resourceClaims")
            .iter()
            .map(|known| known.text("name"));
        let known: BTreeSet<_> = known.filter(|name| !name.is_empty()).collect();
        if !known.contains(name) {
            let known = Vec::from_iter(known).join(", ");
            let known = if known.is_empty() {
                " which is empty".to_owned()
            } else {
                format!(": {known}")
            };
            let detail = format!("must be one of the names in pod.spec.resourceClaims{known}");
            claim.error(Reason::NotFound, Some(&name.into()), detail);
        }
    }
}

fn resize_policy(list: &Field, spec: &Value) {
    for policy in repeats(list, |policy| policy.text("resourceName")) {
        policy.with(&policy.value["resourceName"]).duplicate();
    }
    for policy in list.value.list("") {
        list.with(&policy["resourceName"])
            .required_one_of(&["cpu", "memory"]);
        let restart = list.with(&policy["restartPolicy"]);
        restart.required_one_of(&["NotRequired", "RestartContainer"]);
        if spec["restartPolicy"] == "Never" && restart.str() != "NotRequired" {
            restart.invalid("must be 'NotRequired' when `restartPolicy` is 'Never'");
        }
    }
}
