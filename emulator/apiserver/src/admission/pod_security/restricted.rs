//! The checks that the `restricted` level adds to `baseline`. Most demand that a pod gives
//! something up explicitly.
//!
//! Upstream: `k8s.io/pod-security-admission/policy/checks.go`, `check_capabilities_restricted.go`,
//! `check_runAsNonRoot.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::baseline;
use super::policy::Version;
use super::template::{Template, Violation, plural, quoted};
use crate::json::Json;

const VOLUME_TYPES: [&str; 9] = [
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

/// The checks that `pod` fails, in the order in which they are reported.
pub(super) fn violations(pod: Template, version: Version) -> impl Iterator<Item = Violation> {
    // A Windows pod may not even have the fields that three of the checks ask for.
    let is_excused = version.has(25) && pod.0.text("spec.os.name") == "windows";
    let found = [
        privilege_escalation(pod).filter(|_| version.has(8) && !is_excused),
        capabilities(pod).filter(|_| version.has(22) && !is_excused),
        volume_types(pod),
        non_root(pod),
        root_user(pod).filter(|_| version.has(23)),
        seccomp(pod).filter(|_| version.has(19) && !is_excused),
    ];
    found.into_iter().flatten()
}

fn privilege_escalation(pod: Template) -> Option<Violation> {
    let who =
        pod.containers_with_context(|context| context["allowPrivilegeEscalation"] != false)?;
    let detail = format!("{who} must set securityContext.allowPrivilegeEscalation=false");
    Some(Violation::new("allowPrivilegeEscalation != false", detail))
}

fn capabilities(pod: Template) -> Option<Violation> {
    let keeping = pod.containers_with_context(|context| !context.lists("capabilities.drop", "ALL"));
    let keeping =
        keeping.map(|who| format!("{who} must set securityContext.capabilities.drop=[\"ALL\"]"));
    let faults: Vec<_> = keeping
        .into_iter()
        .chain(pod.added_capabilities(&["NET_BIND_SERVICE"]))
        .collect();
    (!faults.is_empty()).then(|| Violation::new("unrestricted capabilities", faults.join("; ")))
}

fn volume_types(pod: Template) -> Option<Violation> {
    fn restricted_type(volume: &Value) -> Option<&str> {
        let source = volume
            .entries("")
            .map(|(key, _)| key.as_str())
            .find(|key| *key != "name");
        source.filter(|source| !VOLUME_TYPES.contains(source))
    }
    let who = pod.volumes_where(|volume| restricted_type(volume).is_some())?;
    let types: BTreeSet<_> = pod
        .0
        .list("spec.volumes")
        .iter()
        .filter_map(restricted_type)
        .collect();
    let what = format!(
        "{} {}",
        plural("restricted volume type", types.len()),
        quoted(&types)
    );
    Some(Violation::new("restricted volume types", who.using(&what)))
}

/// The complaint about containers that get `field` neither from their own security context nor from
/// the pod's.
fn unset(pod: Template, field: &str, wanted: &str) -> Option<String> {
    let who = pod
        .containers_with_context(|context| !context.has(field) && !pod.pod_context().has(field))?;
    Some(format!("pod or {who} must set securityContext.{wanted}"))
}

fn non_root(pod: Template) -> Option<Violation> {
    let detail = match pod.setters(|context| context["runAsNonRoot"] == false) {
        Some(who) => format!("{who} must not set securityContext.runAsNonRoot=false"),
        None => unset(pod, "runAsNonRoot", "runAsNonRoot=true")?,
    };
    Some(Violation::new("runAsNonRoot != true", detail))
}

fn root_user(pod: Template) -> Option<Violation> {
    let who = pod.setters(|context| context["runAsUser"] == 0)?;
    Some(Violation::new(
        "runAsUser=0",
        format_args!("{who} must not set runAsUser=0"),
    ))
}

fn seccomp(pod: Template) -> Option<Violation> {
    baseline::seccomp(pod).or_else(|| {
        let detail = unset(
            pod,
            "seccompProfile",
            r#"seccompProfile.type to "RuntimeDefault" or "Localhost""#,
        )?;
        Some(Violation::new("seccompProfile", detail))
    })
}
