//! The `conditions` of a check, such as `conditions: {Available: "True"}`.
//!
//! Each entry becomes a pattern for the object's condition of that type. Two things could make such
//! a check pass or fail for the wrong reason, and this module finds both: a type that is misspelt,
//! and a condition that is older than the object's spec.

use serde_json::Value;

use super::{
    ServedKind, Verdict,
    pattern::{At, Pattern},
};
use crate::{
    input::{Diagnostic, Node, is_deferred, nearest, schema_only},
    object::conditions,
};

schema_only!(Condition, |_| schemars::json_schema!({
    "anyOf": [
        {"enum": ["True", "False", "Unknown", true, false]},
        {"type": "string", "pattern": "\\$\\("},
        {"type": "object", "additionalProperties": false, "properties": {"status": {}, "reason": {}, "message": {}}},
    ],
}));
const STATUSES: [&str; 3] = ["True", "False", "Unknown"];
const CONDITION_KEYS: [&str; 3] = ["status", "reason", "message"];
/// Types that many custom kinds have.
const COMMON_TYPES: &str = "Available Complete Completed Degraded Error Failed Healthy Progressing Ready Reconciling \
    Stalled Succeeded Synced Upgradeable";

/// The types that the platform gives a kind. Many appear only when something goes wrong.
fn platform_types(resource: &ServedKind) -> Option<&'static str> {
    Some(match (resource.id.group.as_str(), resource.kind.as_str()) {
        ("", "Pod") => {
            "PodScheduled PodReadyToStartContainers Initialized ContainersReady Ready DisruptionTarget \
             PodResizePending PodResizeInProgress"
        }
        ("", "Node") => "Ready MemoryPressure DiskPressure PIDPressure NetworkUnavailable",
        ("", "Namespace") => {
            "NamespaceDeletionDiscoveryFailure NamespaceDeletionContentFailure \
             NamespaceDeletionGroupVersionParsingFailure NamespaceContentRemaining NamespaceFinalizersRemaining"
        }
        ("", "PersistentVolumeClaim") => {
            "Resizing FileSystemResizePending ControllerResizeError NodeResizeError ModifyVolumeError ModifyingVolume"
        }
        ("", "ReplicationController") | ("apps", "ReplicaSet") => "ReplicaFailure",
        ("apps", "Deployment") => "Available Progressing ReplicaFailure",
        ("apps", "DaemonSet" | "StatefulSet") => "",
        ("batch", "Job") => "Complete Failed Suspended FailureTarget SuccessCriteriaMet",
        ("policy", "PodDisruptionBudget") => "DisruptionAllowed",
        ("autoscaling", "HorizontalPodAutoscaler") => "AbleToScale ScalingActive ScalingLimited",
        ("certificates.k8s.io", "CertificateSigningRequest") => "Approved Denied Failed",
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            "Established NamesAccepted NonStructuralSchema Terminating KubernetesAPIApprovalPolicyConformant"
        }
        ("config.openshift.io", "ClusterOperator") => {
            "Available Progressing Degraded Upgradeable EvaluationConditionsDetected"
        }
        ("config.openshift.io", "ClusterVersion") => {
            "Available Failing Progressing Upgradeable RetrievedUpdates ReleaseAccepted Invalid \
             ImplicitlyEnabledCapabilities UpgradeableClusterOperators UpgradeableClusterVersionOverrides \
             UpgradeableAdminAckRequired UpgradeableDeletesInProgress UpgradeableUpgradeInProgress"
        }
        ("machineconfiguration.openshift.io", "MachineConfigPool") => {
            "Updated Updating Degraded NodeDegraded RenderDegraded"
        }
        ("machineconfiguration.openshift.io", "KubeletConfig" | "ContainerRuntimeConfig") => {
            "Success Failure"
        }
        _ => return None,
    })
}

/// Decides whether a condition type that no object has had is likely to be misspelt. If so, the
/// error holds the type that may have been meant.
pub(super) fn vet_type<'a>(
    name: &str,
    resource: &ServedKind,
    seen: &[&'a str],
) -> Result<(), Option<&'a str>> {
    let platform = platform_types(resource);
    let known = platform.unwrap_or(COMMON_TYPES).split_whitespace();
    // Anybody may add a type under a domain of their own, as a readiness gate does.
    if known.clone().any(|its| its == name) || name.contains('/') {
        return Ok(());
    }
    let near = nearest(name, known.chain(seen.iter().copied()));
    // Only its operator knows the types of a custom kind.
    if platform.is_none() && near.is_none() {
        Ok(())
    } else {
        Err(near)
    }
}

/// A status, or a map of status, reason and message, as a pattern for the condition.
pub(super) fn compile(node: &Node) -> Result<Pattern, Diagnostic> {
    if let Some((key, _)) = node
        .entries()
        .find(|(key, _)| !CONDITION_KEYS.contains(key))
    {
        return Err(node
            .key_error(key, format!("unknown key `{key}` in a condition"))
            .suggest(key, CONDITION_KEYS));
    }
    let status = node.near("status");
    let known = |text: &str| {
        STATUSES.contains(&text) || status.to_value().is_boolean() || is_deferred(text)
    };
    if let Some(text) = status.text().filter(|text| !known(text)) {
        return Err(status
            .error(format!("`{text}` is not the status of a condition"))
            .suggest(text, STATUSES));
    }
    match Pattern::compile(node)? {
        status @ Pattern::Scalar(..) => Ok(Pattern::Map(vec![("status".to_owned(), status)])),
        Pattern::Map(fields) if !fields.is_empty() => Ok(Pattern::Map(fields)),
        _ => Err(node.error("expected a status, or a map with `status`, `reason` or `message`")),
    }
}

/// Some kinds keep a history of conditions, with the newest last.
pub(super) fn latest<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    conditions::of(object).rfind(|condition| condition["type"] == name)
}

/// Judges a condition as it stands, however old it is.
pub(super) fn judge(name: &str, pattern: &Pattern, object: &Value) -> Verdict {
    match latest(object, name) {
        None => Verdict::Missing(format!("it has no {name} condition")),
        Some(condition) if pattern.judge(condition, At::root(name)) == Verdict::Pass => {
            Verdict::Pass
        }
        Some(condition) => Verdict::Fail(conditions::describe(condition)),
    }
}

/// A condition whose `observedGeneration` is behind its object's generation.
pub(super) enum Lag {
    /// It is from before the last change of the spec. The text says so.
    Stale(String),
    /// It has changed since, as when a controller reports a failure and leaves `observedGeneration`
    /// as it was.
    Rewritten,
}

/// How the condition `name` lags, if it does. `earlier` gives the object as it last was before a
/// generation.
pub(super) fn lag(
    name: &str,
    object: &Value,
    earlier: impl Fn(i64) -> Option<Value>,
) -> Option<Lag> {
    let condition = latest(object, name)?;
    let generation = object["metadata"]["generation"].as_i64()?;
    let of_status = object["status"]["observedGeneration"].as_i64();
    // A pod's conditions each record the generation at which they last changed, so only its status
    // as a whole can lag.
    let own = condition["observedGeneration"]
        .as_i64()
        .filter(|_| object["kind"] != "Pod");
    let observed = own
        .or(of_status)
        .filter(|observed| (1..generation).contains(observed))?;
    let is_rewritten = own.is_none()
        && earlier(generation).is_some_and(|old| latest(&old, name) != Some(condition));
    Some(match is_rewritten {
        true => Lag::Rewritten,
        false => Lag::Stale(format!(
            "its status is of generation {observed}, and the object is at {generation}"
        )),
    })
}
