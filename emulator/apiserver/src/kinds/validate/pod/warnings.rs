//! The warnings about a pod or a template that is valid.
//!
//! They cover what is deprecated, such as old labels and volume sources, and what is probably a
//! mistake, such as two ports that clash.
//!
//! Upstream: `k8s.io/kubernetes/pkg/api/pod/warnings.go`.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::annotations::{SECCOMP_OF_POD, SECCOMP_PREFIX};
use super::each_container;
use super::placement::{self, PREFERRED, REQUIRED};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::{
    address, claim, node, repeats, resources, volume_source, warn_of_annotation,
};

const NO_SELECTOR: &str = "a null labelSelector results in matching no pod";
const NO_SECCOMP: &str = r#"non-functional in v1.27+; use the "seccompProfile" field instead"#;
const NO_SYSCTLS: &str = r#"non-functional in v1.11+; use the "sysctls" field instead"#;
const DEAD_ANNOTATIONS: [(&str, &str); 3] = [
    (
        "scheduler.alpha.kubernetes.io/critical-pod",
        r#"non-functional in v1.16+; use the "priorityClassName" field instead"#,
    ),
    ("security.alpha.kubernetes.io/sysctls", NO_SYSCTLS),
    ("security.alpha.kubernetes.io/unsafe-sysctls", NO_SYSCTLS),
];

pub(super) fn warn(holder: &Field) {
    let spec = holder.get("spec");
    node_labels(&spec);
    for (key, advice) in &DEAD_ANNOTATIONS {
        warn_of_annotation(holder, key, advice);
    }
    spec.each("volumes", deprecated_source);
    spec.each("volumes", overlapping_files);
    for (list, key) in [("hostAliases", "ip"), ("imagePullSecrets", "name")] {
        for item in repeats(&spec.get(list), |item| item.text(key)) {
            item.get(key)
                .warn(format_args!("duplicate {key} {:?}", item.text(key)));
        }
    }
    for secret in spec
        .get("imagePullSecrets")
        .items()
        .filter(|secret| !secret.has("name"))
    {
        secret.get("name").warn("invalid empty name \"\"");
    }
    fractional_bytes(&spec, &["overhead"]);
    if !spec.has("securityContext.seccompProfile") {
        warn_of_annotation(holder, SECCOMP_OF_POD, NO_SECCOMP);
    }
    each_container(&spec, |container| {
        if holder.has("metadata.annotations") && !container.has("securityContext.seccompProfile") {
            warn_of_annotation(
                holder,
                &format!("{SECCOMP_PREFIX}{}", container.text("name")),
                NO_SECCOMP,
            );
        }
        fractional_bytes(container, &["resources.limits", "resources.requests"]);
        hidden_variables(&container.get("env"));
    });
    ports(&spec);
    if spec.value.int("terminationGracePeriodSeconds") < 0 {
        spec.get("terminationGracePeriodSeconds")
            .warn("must be >= 0; negative values are invalid and will be treated as 1");
    }
    for affinity in spec.find_all(&["affinity.podAffinity", "affinity.podAntiAffinity"]) {
        affinity.each(REQUIRED, missing_selector);
        affinity.each(PREFERRED, |term| {
            missing_selector(&term.get("podAffinityTerm"))
        });
    }
    spec.each("dnsConfig.nameservers", address::warn_of_ip);
    spec.each("hostAliases", |alias| address::warn_of_ip(&alias.get("ip")));
}

fn node_labels(spec: &Field) {
    for (key, label) in spec.get("nodeSelector").entries() {
        node::warn_of_label(&label, key);
    }
    let affinity = spec.get("affinity.nodeAffinity");
    placement::warn_of_node_selector(&affinity.get(REQUIRED));
    affinity.each(PREFERRED, |term| {
        placement::warn_of_preference(&term.get("preference"))
    });
    spec.each("topologySpreadConstraints", |constraint| {
        node::warn_of_label_key(&constraint.get("topologyKey"));
        missing_selector(constraint);
    });
}

fn missing_selector(term: &Field) {
    if !term.has("labelSelector") {
        term.get("labelSelector").warn(NO_SELECTOR);
    }
}

fn fractional_bytes(holder: &Field, lists: &[&str]) {
    for name in ["memory", "ephemeral-storage"] {
        for amounts in holder.find_all(lists) {
            resources::warn_of_fractional_bytes(&amounts.key(name));
        }
    }
}

fn deprecated_source(volume: &Field) {
    for (kind, _) in volume.entries() {
        volume_source::warn_if_deprecated(kind, &volume.get(kind), volume_source::Holder::Pod);
    }
    claim::warn_of_spec(&volume.get("ephemeral.volumeClaimTemplate.spec"));
}

/// A later variable with the same name wins. That is fine if it builds on the earlier one, as in
/// `PATH=$(PATH):/bin`.
fn hidden_variables(variables: &Field) {
    for variable in repeats(variables, |variable| variable.text("name")) {
        let name = variable.text("name");
        let reference = format!("$({name})");
        let value = variable.text("value");
        if value == reference || !value.contains(&reference) {
            variable.warn(format_args!(
                "hides previous definition of {name:?}, which may be dropped when using apply"
            ));
        }
    }
}

fn ports(spec: &Field) {
    // The path and the value of each port so far, in all containers.
    let mut earlier: Vec<(String, Value)> = Vec::new();
    // Kubernetes gives these warnings after all the others about ports.
    let mut name_clashes = Vec::new();
    each_container(spec, |container| {
        container.each("ports", |port| {
            host_ip_without_port(port);
            for (path, other) in &earlier {
                if let Some(adjective) = port_clash(port.value, other) {
                    port.warn(format_args!("{adjective} port definition with {path}"));
                }
            }
            name_clashes.extend(name_clash(port, &earlier));
            earlier.push((port.path.to_string(), port.value.clone()));
        });
    });
    for warning in name_clashes {
        spec.report.warn(warning);
    }
}

fn host_ip_without_port(port: &Field) {
    if port.has("hostIP") && !port.has("hostPort") {
        port.warn(format_args!(
            "hostIP set without hostPort: {{Name:{} HostPort:0 ContainerPort:{} Protocol:{} HostIP:{}}}",
            port.text("name"),
            port.value["containerPort"],
            port.text("protocol"),
            port.text("hostIP"),
        ));
    }
}

/// The warning for a port that has the name of an earlier one.
fn name_clash(port: &Field, earlier: &[(String, Value)]) -> Option<String> {
    let name = port.find("name")?.value;
    let (first, _) = earlier.iter().find(|(_, other)| other["name"] == *name)?;
    let effect = format!("services and probes that select ports by name will use {first}");
    Some(format!(
        "{}: duplicate port name {name} with {first}, {effect}",
        port.path
    ))
}

/// The word with which a warning describes how two ports clash, if they do.
fn port_clash(port: &Value, other: &Value) -> Option<&'static str> {
    let same = |key: &str| port[key] == other[key];
    if !same("containerPort") || !same("protocol") {
        None
    } else if same("hostIP") && same("hostPort") {
        Some("duplicate")
    } else if !port.has("hostPort") || !other.has("hostPort") {
        Some("overlapping")
    } else {
        (same("hostPort") && port.has("hostIP") != other.has("hostIP"))
            .then_some("dangerously ambiguous")
    }
}

/// A file that a volume will hold. In a projected volume it also says which source it comes from.
struct File<'a> {
    path: &'a str,
    source: Option<String>,
}

impl fmt::Display for File<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.path)?;
        if let Some(source) = &self.source {
            write!(f, " ({source})")?;
        }
        Ok(())
    }
}

/// How warnings name the source that a volume or a projection has, and the paths of its files.
fn files_of(holder: &Value) -> Option<(String, Vec<&str>)> {
    let (kind, source) = holder.entries("").find(|(_, source)| source.is_object())?;
    let name = source.get("secretName").unwrap_or(&source["name"]);
    let description = match kind.as_str() {
        "configMap" => format!("ConfigMap {name}"),
        "secret" => format!("Secret {name}"),
        "downwardAPI" => "DownwardAPI".to_owned(),
        "serviceAccountToken" => {
            return Some(("ServiceAccountToken".to_owned(), vec![source.text("path")]));
        }
        _ => return None,
    };
    Some((
        description,
        source
            .list("items")
            .iter()
            .map(|item| item.text("path"))
            .collect(),
    ))
}

fn overlapping_files(volume: &Field) {
    let name = volume.text("name");
    let mut files = Vec::new();
    let mut description = "Projected".to_owned();
    if let Some((source, paths)) = files_of(volume.value) {
        files.extend(paths.into_iter().map(|path| File {
            path: path.trim_end_matches('/'),
            source: None,
        }));
        description = source;
    }
    for projection in volume.value.list("projected.sources") {
        let Some((source, paths)) = files_of(projection) else {
            volume.report.warn(format_args!(
                "volume {name:?} (Projected) has no sources provided"
            ));
            continue;
        };
        files.extend(paths.into_iter().map(|path| File {
            path: path.trim_end_matches('/'),
            source: Some(source.clone()),
        }));
    }
    let is_inside = |inner: &str, outer: &str| {
        inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    let mut warned = BTreeSet::new();
    for (index, file) in files.iter().enumerate() {
        for other in files[..index]
            .iter()
            .filter(|other| is_inside(file.path, other.path) || is_inside(other.path, file.path))
        {
            let warning =
                format!("volume {name:?} ({description}): overlapping paths: {file} with {other}");
            if warned.insert(warning.clone()) {
                volume.report.warn(warning);
            }
        }
    }
}
