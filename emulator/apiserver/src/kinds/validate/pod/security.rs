//! Validates the security contexts of a pod and its containers, and the use of host namespaces.
//!
//! A pod that names its operating system may not set the fields that belong to the other one. These
//! checks refuse only what is malformed or contradictory: Pod Security admission decides what is
//! allowed.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::each_container;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::relative_path;
use crate::names;

const HOST_PROCESS: &str = "securityContext.windowsOptions.hostProcess";
const PROFILE_TYPES: [&str; 3] = ["Localhost", "RuntimeDefault", "Unconfined"];

/// The fields of a pod's or a container's security context that Windows does not have.
const LINUX_ONLY: [&str; 16] = [
    "allowPrivilegeEscalation",
    "appArmorProfile",
    "capabilities",
    "fsGroup",
    "fsGroupChangePolicy",
    "privileged",
    "procMount",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsUser",
    "seLinuxChangePolicy",
    "seLinuxOptions",
    "seccompProfile",
    "supplementalGroups",
    "supplementalGroupsPolicy",
    "sysctls",
];

pub(super) fn user_or_group(id: &Field) {
    id.between(0, i32::MAX.into());
}

pub(super) fn pod(spec: &Field) {
    let context = spec.get("securityContext");
    shared(&context);
    context.each("supplementalGroups", user_or_group);
    if spec.value.flag("shareProcessNamespace") && spec.value.flag("hostPID") {
        let problem = "ShareProcessNamespace and HostPID cannot both be enabled";
        context
            .get("shareProcessNamespace")
            .invalid_value(true, problem);
    }
    sysctls(&context.get("sysctls"), spec.value);
    context
        .get("fsGroupChangePolicy")
        .optional_one_of(&["Always", "OnRootMismatch"]);
    context
        .get("supplementalGroupsPolicy")
        .optional_one_of(&["Merge", "Strict"]);
    context
        .get("seLinuxChangePolicy")
        .optional_one_of(&["Recursive"]);
    host_processes(spec);
    if spec.value["hostUsers"] == false {
        user_namespace(spec);
    }
}

pub(super) fn container(context: &Field, spec: &Value) {
    shared(context);
    let proc_mount = context.get("procMount");
    proc_mount.optional_one_of(&["Default", "Unmasked"]);
    if proc_mount.str() == "Unmasked" && spec["hostUsers"] != false {
        proc_mount.invalid("`hostUsers` must be false to use `Unmasked`");
    }
    if context.value["allowPrivilegeEscalation"] == false {
        if context.value.flag("privileged") {
            context
                .invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
        }
        if context.value.lists("capabilities.add", "CAP_SYS_ADMIN") {
            context.invalid("cannot set `allowPrivilegeEscalation` to false and `capabilities.Add` CAP_SYS_ADMIN");
        }
    }
}

/// What the security contexts of pods and containers have in common.
fn shared(context: &Field) {
    for id in context.find_all(&["fsGroup", "runAsUser", "runAsGroup"]) {
        user_or_group(&id);
    }
    context.if_set("seccompProfile", seccomp);
    context.if_set("windowsOptions", windows_options);
    context.if_set("appArmorProfile", app_armor);
}

fn seccomp(profile: &Field) {
    let of_type = profile.get("type");
    if of_type.require_because("type is required when seccompProfile is set") {
        of_type.one_of(&PROFILE_TYPES);
    }
    let path = profile.get("localhostProfile");
    match (of_type.str() == "Localhost", path.is_set()) {
        (true, true) => relative_path(&path),
        (true, false) => path.required("must be set when seccomp type is Localhost"),
        (false, true) => path
            .with(profile.value)
            .invalid("can only be set when seccomp type is Localhost"),
        (false, false) => {}
    }
}

fn app_armor(profile: &Field) {
    let of_type = profile.get("type");
    let name = profile.get("localhostProfile");
    match of_type.str() {
        "Localhost" if name.str().trim() != name.str() => {
            name.invalid("must not be padded with whitespace")
        }
        "Localhost" => {
            name.require_because("must be set when AppArmor type is Localhost");
            name.at_most_bytes(4095);
        }
        "RuntimeDefault" | "Unconfined" if name.is_set() => {
            name.invalid("can only be set when AppArmor type is Localhost")
        }
        "" => of_type.required("type is required when appArmorProfile is set"),
        _ => of_type.one_of(&PROFILE_TYPES),
    }
}

fn sysctls(list: &Field, spec: &Value) {
    let mut seen = BTreeSet::new();
    for sysctl in list.items() {
        let name = sysctl.get("name");
        name.check_required(names::sysctl);
        if !seen.insert(sysctl.text("name")) && names::sysctl(name.str()).is_empty() {
            name.duplicate();
        }
        if let Some(shared) = host_namespace_of(name.str()).filter(|shared| spec.flag(shared)) {
            name.invalid(format_args!("may not be specified when '{shared}' is true"));
        }
    }
}

/// The field of a pod's spec that, if true, would make this sysctl change the host.
fn host_namespace_of(sysctl: &str) -> Option<&'static str> {
    const IPC: [&str; 10] = [
        "msg",
        "msgmax",
        "msgmnb",
        "msgmni",
        "sem",
        "shm",
        "shm_rmid_forced",
        "shmall",
        "shmmax",
        "shmmni",
    ];
    match sysctl.split_once(['.', '/'])? {
        ("net", _) => Some("hostNetwork"),
        ("kernel", name) if IPC.contains(&name) => Some("hostIPC"),
        ("fs", name) if name.starts_with("mqueue.") || name.starts_with("mqueue/") => {
            Some("hostIPC")
        }
        _ => None,
    }
}

fn user_namespace(spec: &Field) {
    let refusal = "when `hostUsers` is false";
    for (key, spelt) in [
        ("hostNetwork", "hostNetwork"),
        ("hostPID", "HostPID"),
        ("hostIPC", "HostIPC"),
    ] {
        if spec.value.flag(key) {
            spec.get(spelt).forbidden(refusal);
        }
    }
    each_container(spec, |container| {
        container.forbid_all(&["volumeDevices"], refusal)
    });
}

pub(super) fn operating_system(spec: &Field) {
    let Some(os) = spec.find("os") else { return };
    let forbid_everywhere = |keys: &[&str], refusal: &str| {
        spec.get("securityContext").forbid_all(keys, refusal);
        each_container(spec, |container| {
            container.get("securityContext").forbid_all(keys, refusal)
        });
    };
    match os.text("name") {
        "" => os.get("name").required(""),
        "linux" => forbid_everywhere(
            &["windowsOptions"],
            "windows options cannot be set for a linux pod",
        ),
        "windows" => {
            let refusal = "cannot be set for a windows pod";
            spec.forbid_all(
                &["hostUsers", "hostPID", "hostIPC", "shareProcessNamespace"],
                refusal,
            );
            forbid_everywhere(&LINUX_ONLY, refusal);
        }
        _ => os
            .with(&os.value["name"])
            .unsupported(&["linux", "windows"]),
    }
}

/// Either all of a Windows pod's containers run as processes of the host, or none.
fn host_processes(spec: &Field) {
    let of_pod = spec.value.at(HOST_PROCESS).as_bool();
    let mut on_host = 0;
    let mut isolated = 0;
    each_container(spec, |container| {
        let own = container.value.at(HOST_PROCESS).as_bool();
        if let Some(of_pod) = of_pod
            && own == Some(!of_pod)
        {
            let problem = format!(
                "pod hostProcess value must be identical if both are specified, was {of_pod}"
            );
            container.get(HOST_PROCESS).invalid(problem);
        }
        if own.or(of_pod) == Some(true) {
            on_host += 1
        } else {
            isolated += 1
        }
    });
    if on_host > 0 && isolated > 0 {
        let problem = "If pod contains any hostProcess containers then all containers must be HostProcess containers";
        spec.invalid_value("", problem);
    }
    if on_host > 0 && !spec.value.flag("hostNetwork") {
        spec.get("hostNetwork")
            .invalid("hostNetwork must be true if pod contains any hostProcess containers");
    }
}

fn windows_options(options: &Field) {
    options
        .get("gmsaCredentialSpecName")
        .check_if_set(names::dns_subdomain);
    if let Some(credentials) = options.find("gmsaCredentialSpec") {
        if credentials.is_empty() {
            credentials.invalid("gmsaCredentialSpec cannot be an empty string");
        } else if credentials.len() > 64 << 10 {
            credentials.invalid("gmsaCredentialSpec size must be under 64 KiB");
        }
    }
    options.get("runAsUserName").check_if_set(windows_account);
}

/// A name such as `DOMAIN\user`.
fn windows_account(text: &str) -> Vec<String> {
    let (domain, user) = match text.split('\\').collect::<Vec<_>>()[..] {
        [""] => return vec!["runAsUserName cannot be an empty string".to_owned()],
        _ if text.contains(|c: char| c.is_ascii_control()) => {
            return vec!["runAsUserName cannot contain control characters".to_owned()];
        }
        [user] => (None, user),
        [domain, user] => (Some(domain), user),
        _ => return vec!["runAsUserName cannot contain more than one backslash".to_owned()],
    };
    let is_net_bios = |domain: &str| {
        let has_good_length = (1..=15).contains(&domain.chars().count());
        has_good_length
            && !domain.starts_with('.')
            && !domain.contains(|c| r#"/:*?"<>|"#.contains(c))
    };
    let is_dns = |domain: &str| {
        domain
            .split('.')
            .all(|label| names::dns_label(&label.to_lowercase()).is_empty())
    };
    let checks = [
        (
            domain.is_some_and(|domain| domain.len() >= 256),
            "Domain length must be under 256 characters",
        ),
        (
            domain.is_some_and(|domain| !is_net_bios(domain) && !is_dns(domain)),
            "Domain doesn't match the NetBios nor the DNS format",
        ),
        (user.is_empty(), "User cannot be empty"),
        (
            user.len() > 104,
            "User length must not be longer than 104 characters",
        ),
        (
            !user.is_empty() && user.chars().all(|c| c == '.' || c == ' '),
            "User cannot contain only periods or spaces",
        ),
        (
            user.contains(|c| r#""/\:;|=,+*?<>@[]"#.contains(c)),
            r#"User cannot contain the following characters: "/\:;|=,+*?<>@[]"#,
        ),
    ];
    checks
        .iter()
        .filter(|(failed, _)| *failed)
        .map(|(_, problem)| format!("runAsUserName's {problem}"))
        .collect()
}
