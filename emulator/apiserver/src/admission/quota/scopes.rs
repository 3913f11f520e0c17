//! A quota's scopes, which narrow it to some of the pods or claims of its namespace.
//!
//! An object must be within all of them. A quota with any scope covers no other kind.
//!
//! Upstream: `k8s.io/kubernetes/pkg/quota/v1/evaluator/core/pods.go`,
//! `persistent_volume_claims.go`.

use serde_json::{Value, json};

use super::usage::Meter;
use crate::helpers::qos_class;
use crate::json::Json;

/// Whether `object` is within every scope of `quota`.
pub(super) fn cover(quota: &Value, meter: Meter, object: &Value) -> bool {
    let is_within = |term: &Value| match meter {
        Meter::Pod => pod_is_within(term, object),
        Meter::VolumeClaim => claim_is_within(term, object),
        _ => false,
    };
    quota
        .texts("spec.scopes")
        .all(|scope| is_within(&json!({"scopeName": scope, "operator": "Exists"})))
        && quota
            .list("spec.scopeSelector.matchExpressions")
            .iter()
            .all(is_within)
}

fn pod_is_within(term: &Value, pod: &Value) -> bool {
    match term.text("scopeName") {
        "Terminating" => pod.has("spec.activeDeadlineSeconds"),
        "NotTerminating" => !pod.has("spec.activeDeadlineSeconds"),
        "BestEffort" => qos_class(pod) == "BestEffort",
        "NotBestEffort" => qos_class(pod) != "BestEffort",
        "PriorityClass" => selects(term, &[pod.text("spec.priorityClassName")]),
        "CrossNamespacePodAffinity" => looks_at_other_namespaces(pod),
        _ => false,
    }
}

fn claim_is_within(term: &Value, claim: &Value) -> bool {
    let classes = [
        "spec.volumeAttributesClassName",
        "status.currentVolumeAttributesClassName",
        "status.modifyVolumeStatus.targetVolumeAttributesClassName",
    ];
    term["scopeName"] == "VolumeAttributesClass"
        && selects(term, &classes.map(|path| claim.text(path)))
}

/// Whether a term selects an object that has these classes. An empty name stands for none.
fn selects(term: &Value, classes: &[&str]) -> bool {
    let classes: Vec<_> = classes.iter().filter(|class| !class.is_empty()).collect();
    match term.text("operator") {
        "Exists" => !classes.is_empty(),
        "DoesNotExist" => classes.is_empty(),
        "In" => classes.iter().any(|class| term.lists("values", class)),
        _ => classes.is_empty() || classes.iter().any(|class| !term.lists("values", class)),
    }
}

fn looks_at_other_namespaces(pod: &Value) -> bool {
    ["spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"]
        .into_iter()
        .any(|path| {
            let required = pod
                .at(path)
                .list("requiredDuringSchedulingIgnoredDuringExecution");
            let preferred = pod
                .at(path)
                .list("preferredDuringSchedulingIgnoredDuringExecution");
            let mut terms = required.iter().chain(
                preferred
                    .iter()
                    .map(|weighted| &weighted["podAffinityTerm"]),
            );
            terms.any(|term| term.has("namespaces") || term.has("namespaceSelector"))
        })
}
