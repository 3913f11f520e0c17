//! Pod Security Admission: the `baseline` and `restricted` standards, as a namespace's labels ask for them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::plugins::forbidden;
use crate::field::Report;
use crate::json::Json;
use crate::rest::Call;
use crate::status::Result;

const PREFIX: &str = "pod-security.kubernetes.io/";
const BASELINE_CAPABILITIES: [&str; 13] = [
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
const RESTRICTED_VOLUMES: [&str; 10] = [
    "name",
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

pub(super) fn check_labels(call: &Call, namespace: &Value) -> Result<()> {
    let report = Report::default();
    for (key, label) in report.root(namespace).get("metadata.labels").entries() {
        match key.strip_prefix(PREFIX) {
            Some("enforce" | "audit" | "warn") if !["privileged", "baseline", "restricted"].contains(&label.str()) => {
                label.invalid("must be one of privileged, baseline, restricted");
            }
            Some("enforce-version" | "audit-version" | "warn-version")
                if label.str() != "latest" && !label.str().starts_with("v1.") =>
            {
                label.invalid(r#"must be "latest" or "v1.x""#);
            }
            _ => {}
        }
    }
    call.resource.kind.subject(namespace.name()).check(&report.errors.take())
}

/// Refuses a pod, and warns about anything else that holds a pod's spec.
pub(super) fn check(call: &Call, object: &Value) -> Result<()> {
    let path = match call.resource.collection.as_str() {
        "pods" => "spec",
        "podtemplates" => "template.spec",
        "cronjobs.batch" => "spec.jobTemplate.spec.template.spec",
        "replicationcontrollers"
        | "deployments.apps"
        | "replicasets.apps"
        | "daemonsets.apps"
        | "statefulsets.apps"
        | "jobs.batch" => "spec.template.spec",
        _ => return Ok(()),
    };
    let Some(namespace) = call.server.get("namespaces", "", call.namespace) else { return Ok(()) };
    let label = |key: &str| namespace.label(&[PREFIX, key].concat());
    let verdict = |mode: &str| {
        let level = label(mode).filter(|level| *level != "privileged")?;
        let found = violations(object.at(path), level == "restricted");
        let version = label(&format!("{mode}-version")).unwrap_or("latest");
        (!found.is_empty()).then(|| format!("PodSecurity \"{level}:{version}\": {}", found.join(", ")))
    };
    if let Some(violation) = (path == "spec").then(|| verdict("enforce")).flatten() {
        return Err(forbidden(call, object, format_args!("violates {violation}")));
    }
    if let Some(violation) = verdict(if label("warn").is_some() { "warn" } else { "enforce" }) {
        call.warn(format!("would violate {violation}"));
    }
    Ok(())
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// `container "a"` or `containers "a", "b"`, unless none is guilty.
fn naming<'a>(noun: &str, items: impl Iterator<Item = &'a Value>, guilty: impl Fn(&Value) -> bool) -> Option<String> {
    let names: Vec<_> = items.filter(|item| guilty(item)).map(|item| item.text("name")).collect();
    (!names.is_empty()).then(|| format!("{noun}{} {}", if names.len() == 1 { "" } else { "s" }, quoted(names)))
}

fn violations(spec: &Value, restricted: bool) -> Vec<String> {
    let all = || ["initContainers", "containers", "ephemeralContainers"].into_iter().flat_map(|key| spec.list(key));
    let containers =
        |guilty: &dyn Fn(&Value) -> bool| naming("container", all(), |container| guilty(&container["securityContext"]));
    let with_pod = |guilty: &dyn Fn(&Value) -> bool| {
        let pod = guilty(&spec["securityContext"]).then(|| "pod".to_owned());
        pod.into_iter().chain(containers(guilty)).reduce(|pod, containers| format!("{pod} and {containers}"))
    };
    let additions = |allowed: &[&str]| {
        let added = all()
            .flat_map(|container| container.texts("securityContext.capabilities.add"))
            .filter(|name| !allowed.contains(name));
        let who = containers(&|context| context.texts("capabilities.add").any(|name| !allowed.contains(&name)))?;
        Some(format!(
            "{who} must not include {} in securityContext.capabilities.add",
            quoted(added.collect::<BTreeSet<_>>())
        ))
    };
    let unless_pod_sets = |path: &str, wanted: &str| {
        let who = containers(&|context| !context.has(path) && !spec["securityContext"].has(path))?;
        Some(format!("pod or {who} must set securityContext.{wanted}"))
    };
    let joined = |parts: Vec<String>, separator| Some(parts.join(separator)).filter(|text| !text.is_empty());
    let shared =
        ["hostNetwork", "hostPID", "hostIPC"].into_iter().filter(|key| spec.flag(key)).map(|key| format!("{key}=true"));
    let ports: BTreeSet<_> =
        all().flat_map(|each| each.list("ports")).filter_map(|port| Some(port.get("hostPort")?.to_string())).collect();
    let port_users =
        naming("container", all(), |container| container.list("ports").iter().any(|port| port.has("hostPort")));
    let verb = |who: &str| if who.contains("s \"") { "use" } else { "uses" };
    let plural = |count| if count == 1 { "" } else { "s" };
    let unconfined = with_pod(&|context| context.text("seccompProfile.type") == "Unconfined")
        .map(|who| format!("{who} must not set securityContext.seccompProfile.type to \"Unconfined\""));

    let mut checks = vec![
        ("non-default capabilities", additions(&BASELINE_CAPABILITIES).filter(|_| !restricted)),
        ("host namespaces", joined(shared.collect(), ", ")),
        (
            "hostPath volumes",
            naming("volume", spec.list("volumes").iter(), |volume| !restricted && volume.has("hostPath")),
        ),
        (
            "hostPort",
            port_users.map(|who| {
                format!("{who} {} hostPort{} {}", verb(&who), plural(ports.len()), Vec::from_iter(ports).join(", "))
            }),
        ),
        (
            "privileged",
            containers(&|context| context.flag("privileged"))
                .map(|who| format!("{who} must not set securityContext.privileged=true")),
        ),
        ("seccompProfile", unconfined.clone().filter(|_| !restricted)),
    ];
    if restricted {
        let escalating = containers(&|context| context["allowPrivilegeEscalation"] != false);
        let undropped = containers(&|context| !context.lists("capabilities.drop", "ALL"));
        let undropped = undropped.map(|who| format!("{who} must set securityContext.capabilities.drop=[\"ALL\"]"));
        let types = |volume: &Value| {
            volume
                .entries("")
                .map(|(key, _)| key.clone())
                .filter(|key| !RESTRICTED_VOLUMES.contains(&key.as_str()))
                .collect::<Vec<_>>()
        };
        let used: BTreeSet<_> = spec.list("volumes").iter().flat_map(types).collect();
        let volumes = naming("volume", spec.list("volumes").iter(), |volume| !types(volume).is_empty());
        let as_root = with_pod(&|context| context["runAsNonRoot"] == false)
            .map(|who| format!("{who} must not set securityContext.runAsNonRoot=false"));
        checks.extend([
            (
                "allowPrivilegeEscalation != false",
                escalating.map(|who| format!("{who} must set securityContext.allowPrivilegeEscalation=false")),
            ),
            (
                "unrestricted capabilities",
                joined(undropped.into_iter().chain(additions(&["NET_BIND_SERVICE"])).collect(), "; "),
            ),
            (
                "restricted volume types",
                volumes.map(|who| {
                    format!(
                        "{who} {} restricted volume type{} {}",
                        verb(&who),
                        plural(used.len()),
                        quoted(used.iter().map(String::as_str))
                    )
                }),
            ),
            ("runAsNonRoot != true", as_root.or_else(|| unless_pod_sets("runAsNonRoot", "runAsNonRoot=true"))),
            (
                "runAsUser=0",
                with_pod(&|context| context["runAsUser"] == 0).map(|who| format!("{who} must not set runAsUser=0")),
            ),
            (
                "seccompProfile",
                unconfined.or_else(|| {
                    unless_pod_sets("seccompProfile", r#"seccompProfile.type to "RuntimeDefault" or "Localhost""#)
                }),
            ),
        ]);
    }
    checks.into_iter().filter_map(|(reason, detail)| Some(format!("{reason} ({})", detail?))).collect()
}
