//! The checks of the `baseline` level, which keep a pod from reaching into its node.
//!
//! Each check returns a violation that names the containers or volumes at fault. Upstream has a
//! file for each.
//!
//! Upstream: `k8s.io/pod-security-admission/policy/checks.go`, `check_capabilities_baseline.go`,
//! `check_sysctls.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::policy::{Level, Standard, Version};
use super::template::{Template, Violation, plural, quoted};
use crate::json::Json;

/// The capabilities that a container runtime grants anyway, except for `NET_RAW`.
const CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

/// The safe sysctls, each with the minor version that first allowed it.
const SYSCTLS: [(&str, i64); 12] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
];

/// The safe SELinux types, each with the minor version that first allowed it.
const SELINUX_TYPES: [(&str, i64); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];

fn is_allowed(table: &[(&str, i64)], name: &str, version: Version) -> bool {
    table
        .iter()
        .any(|(each, since)| *each == name && version.has(*since))
}

/// The checks that `pod` fails, in the order in which they are reported. A check is left out where
/// `restricted` has a stricter one of its own.
pub(super) fn violations(
    pod: Template,
    Standard { level, version }: Standard,
) -> impl Iterator<Item = Violation> {
    let is_replaced_since = |minor| level == Level::Restricted && version.has(minor);
    let found = [
        app_armor(pod),
        capabilities(pod).filter(|_| !is_replaced_since(22)),
        host_namespaces(pod),
        host_paths(pod).filter(|_| !is_replaced_since(0)),
        host_ports(pod),
        probe_hosts(pod).filter(|_| version.has(34)),
        privileged(pod),
        proc_mount(pod),
        selinux(pod, version),
        seccomp_annotations(pod).filter(|_| !version.has(19)),
        seccomp(pod).filter(|_| version.has(19) && !is_replaced_since(19)),
        sysctls(pod, version),
        host_process(pod),
    ];
    found.into_iter().flatten()
}

fn app_armor(pod: Template) -> Option<Violation> {
    let is_confined = |profile: &str| {
        ["", "runtime/default"].contains(&profile) || profile.starts_with("localhost/")
    };
    let annotations: BTreeSet<_> = (pod.0.entries("metadata.annotations"))
        .filter(|(key, _)| key.starts_with("container.apparmor.security.beta.kubernetes.io/"))
        .filter(|(_, profile)| !is_confined(profile.text("")))
        .map(|(key, profile)| format!("{key}={profile}"))
        .collect();
    let mut setters = Vec::new();
    let mut profiles = Vec::new();
    if let Some((who, types)) = pod.unconfined("appArmorProfile") {
        setters.push(who);
        profiles.extend(types);
    }
    if !annotations.is_empty() {
        setters.push(plural("annotation", annotations.len()));
        profiles.extend(annotations.iter().map(String::as_str));
    }
    let reason = match profiles.len() {
        0 => return None,
        1 => "forbidden AppArmor profile",
        _ => "forbidden AppArmor profiles",
    };
    let who = setters.join(" and ");
    Some(Violation::new(
        reason,
        format_args!(
            "{who} must not set AppArmor profile type to {}",
            quoted(profiles)
        ),
    ))
}

fn capabilities(pod: Template) -> Option<Violation> {
    Some(Violation::new(
        "non-default capabilities",
        pod.added_capabilities(&CAPABILITIES)?,
    ))
}

fn host_namespaces(pod: Template) -> Option<Violation> {
    let shared = ["hostNetwork", "hostPID", "hostIPC"]
        .into_iter()
        .filter(|key| pod.0["spec"].flag(key));
    let shared: Vec<_> = shared.map(|key| format!("{key}=true")).collect();
    (!shared.is_empty()).then(|| Violation::new("host namespaces", shared.join(", ")))
}

fn host_paths(pod: Template) -> Option<Violation> {
    Some(Violation::new(
        "hostPath volumes",
        pod.volumes_where(|volume| volume.has("hostPath"))?,
    ))
}

fn host_ports(pod: Template) -> Option<Violation> {
    fn of(container: &Value) -> impl Iterator<Item = i64> {
        container
            .list("ports")
            .iter()
            .map(|port| port.int("hostPort"))
            .filter(|port| *port != 0)
    }
    let who = pod.containers_where(|container| of(container).next().is_some())?;
    // The real plugin sorts the ports as text.
    let ports: BTreeSet<_> = pod
        .containers()
        .flat_map(of)
        .map(|port| port.to_string())
        .collect();
    let ports = Vec::from_iter(ports);
    Some(Violation::new(
        "hostPort",
        who.using(&format!(
            "{} {}",
            plural("hostPort", ports.len()),
            ports.join(", ")
        )),
    ))
}

/// A probe or hook with a host would have the kubelet connect to wherever the pod's author likes.
fn probe_hosts(pod: Template) -> Option<Violation> {
    const REASON: &str = "probe or lifecycle host";
    fn of(container: &Value) -> impl Iterator<Item = &str> {
        let handlers = [
            "livenessProbe",
            "readinessProbe",
            "startupProbe",
            "lifecycle.postStart",
            "lifecycle.preStop",
        ];
        let handlers = handlers.into_iter().map(|path| container.at(path));
        handlers
            .flat_map(|each| [each.text("httpGet.host"), each.text("tcpSocket.host")])
            .filter(|it| !it.is_empty())
    }
    let mut who = pod.containers_where(|container| of(container).next().is_some())?;
    who.names.sort_unstable();
    let hosts: BTreeSet<_> = pod.containers().flat_map(of).collect();
    Some(Violation::new(
        REASON,
        who.using(&format!(
            "{} {}",
            plural(REASON, hosts.len()),
            quoted(&hosts)
        )),
    ))
}

fn privileged(pod: Template) -> Option<Violation> {
    let who = pod.containers_with_context(|context| context.flag("privileged"))?;
    Some(Violation::new(
        "privileged",
        format_args!("{who} must not set securityContext.privileged=true"),
    ))
}

fn proc_mount(pod: Template) -> Option<Violation> {
    fn unusual(context: &Value) -> Option<&str> {
        context["procMount"]
            .as_str()
            .filter(|mount| *mount != "Default")
    }
    let who = pod.containers_with_context(|context| unusual(context).is_some())?;
    let mounts = quoted(pod.contexts().filter_map(unusual).collect::<BTreeSet<_>>());
    Some(Violation::new(
        "procMount",
        format_args!("{who} must not set securityContext.procMount to {mounts}"),
    ))
}

fn selinux(pod: Template, version: Version) -> Option<Violation> {
    let is_foreign = |of_type: &&str| !is_allowed(&SELINUX_TYPES, of_type, version);
    let sets = |context: &Value, field| !context["seLinuxOptions"].text(field).is_empty();
    let who = pod.setters(|context| {
        is_foreign(&context.text("seLinuxOptions.type"))
            || sets(context, "user")
            || sets(context, "role")
    })?;
    let mut faults = Vec::new();
    let types: BTreeSet<_> = pod
        .contexts()
        .map(|each| each.text("seLinuxOptions.type"))
        .filter(is_foreign)
        .collect();
    if !types.is_empty() {
        faults.push(format!(
            "{} {}",
            plural("type", types.len()),
            quoted(&types)
        ));
    }
    for field in ["user", "role"] {
        if pod.contexts().any(|context| sets(context, field)) {
            faults.push(format!("{field} may not be set"));
        }
    }
    let detail = format!(
        "{who} set forbidden securityContext.seLinuxOptions: {}",
        faults.join("; ")
    );
    Some(Violation::new("seLinuxOptions", detail))
}

/// Before 1.19, seccomp profiles were chosen by annotations.
fn seccomp_annotations(pod: Template) -> Option<Violation> {
    let of_containers = pod.containers().map(|each| {
        format!(
            "container.seccomp.security.alpha.kubernetes.io/{}",
            each.text("name")
        )
    });
    let unconfined = of_containers
        .chain(["seccomp.security.alpha.kubernetes.io/pod".to_owned()])
        .filter_map(|key| {
            let profile = pod.0.annotation(&key)?;
            let is_confined = ["runtime/default", "docker/default"].contains(&profile)
                || profile.starts_with("localhost/");
            (!is_confined).then(|| format!("{key}={profile:?}"))
        });
    let unconfined = Vec::from_iter(unconfined.collect::<BTreeSet<_>>());
    let detail = format!(
        "forbidden {} {}",
        plural("annotation", unconfined.len()),
        unconfined.join(", ")
    );
    (!unconfined.is_empty()).then(|| Violation::new("seccompProfile", detail))
}

pub(super) fn seccomp(pod: Template) -> Option<Violation> {
    let (who, types) = pod.unconfined("seccompProfile")?;
    let detail = format!(
        "{who} must not set securityContext.seccompProfile.type to {}",
        quoted(types)
    );
    Some(Violation::new("seccompProfile", detail))
}

fn sysctls(pod: Template, version: Version) -> Option<Violation> {
    let names = pod
        .pod_context()
        .list("sysctls")
        .iter()
        .map(|sysctl| sysctl.text("name"));
    let forbidden: Vec<_> = names
        .filter(|name| !is_allowed(&SYSCTLS, name, version))
        .collect();
    (!forbidden.is_empty()).then(|| Violation::new("forbidden sysctls", forbidden.join(", ")))
}

fn host_process(pod: Template) -> Option<Violation> {
    let who = pod.setters(|context| context.flag("windowsOptions.hostProcess"))?;
    let detail = format!("{who} must not set securityContext.windowsOptions.hostProcess=true");
    Some(Violation::new("hostProcess", detail))
}
