//! The RuntimeClass admission plugin: gives a pod the overhead and the scheduling constraints of
//! its class.
//!
//! A pod is refused if its class does not exist, or if the pod contradicts it.
//!
//! Upstream: `k8s.io/kubernetes/plugin/pkg/admission/runtimeclass/admission.go`.

use serde_json::Value;

use super::plugins::forbidden;
use super::resources::Amounts;
use crate::call::Call;
use crate::json::Json;
use crate::names;
use crate::status::{ApiError, Result};

/// The pod's RuntimeClass, or null if it names none.
fn class_of(call: &Call, pod: &Value) -> Result<Value> {
    let Some(name) = pod.at("spec.runtimeClassName").as_str() else {
        return Ok(Value::Null);
    };
    // The real plugin asks through a client, which refuses a name that cannot be part of a path.
    match &names::path_segment(name)[..] {
        _ if name.is_empty() => {
            return Err(ApiError::unclassified("resource name may not be empty"));
        }
        [] => {}
        problems => {
            return Err(ApiError::unclassified(format_args!(
                "invalid resource name {name:?}: [{}]",
                problems.join(" ")
            )));
        }
    }
    match call.server.get("runtimeclasses.node.k8s.io", "", name) {
        Some(class) => Ok(class.value()),
        None => Err(forbidden(
            call,
            pod,
            format_args!("pod rejected: RuntimeClass {name:?} not found"),
        )),
    }
}

pub(super) fn admit(call: &Call, pod: &mut Value) -> Result<()> {
    let class = class_of(call, pod)?;
    if class.has("overhead") {
        if pod.has("spec.overhead") {
            check_overhead(call, pod, &class)?;
        }
        pod.set("spec.overhead", class.at("overhead.podFixed").clone());
    }
    if !class.has("scheduling") {
        return Ok(());
    }
    for (key, value) in class.entries("scheduling.nodeSelector") {
        if let Some(own) = pod["spec"]["nodeSelector"][key]
            .as_str()
            .filter(|own| value != own)
        {
            let class_side = format!(
                "runtimeClass.scheduling.nodeSelector[{key}] = {}",
                value.text("")
            );
            let cause = format!("conflict: {class_side}; pod.spec.nodeSelector[{key}] = {own}");
            return Err(forbidden(call, pod, cause));
        }
        pod["spec"]["nodeSelector"][key] = value.clone();
    }
    let tolerations = without_redundant(
        &[
            pod.list("spec.tolerations"),
            class.list("scheduling.tolerations"),
        ]
        .concat(),
    );
    pod.set(
        "spec.tolerations",
        Some(tolerations).filter(|tolerations| !tolerations.is_empty()),
    );
    Ok(())
}

/// Looks again after the webhooks, which may have changed the overhead or the class.
pub(super) fn validate(call: &Call, pod: &Value) -> Result<()> {
    check_overhead(call, pod, &class_of(call, pod)?)
}

fn check_overhead(call: &Call, pod: &Value, class: &Value) -> Result<()> {
    let is_stray = pod.has("spec.overhead") && !class.has("overhead");
    if !is_stray
        && Amounts::read(pod.at("spec.overhead")).0
            == Amounts::read(class.at("overhead.podFixed")).0
    {
        return Ok(());
    }
    let cause = match class.has("overhead") {
        true => "Pod's Overhead doesn't match RuntimeClass's defined Overhead",
        false => "Pod Overhead set without corresponding RuntimeClass defined Overhead",
    };
    Err(forbidden(call, pod, format_args!("pod rejected: {cause}")))
}

/// Leaves out each toleration that another makes needless. Of equal ones, the first stays.
fn without_redundant(tolerations: &[Value]) -> Vec<Value> {
    let mut kept: Vec<Value> = Vec::new();
    for (index, toleration) in tolerations.iter().enumerate() {
        let later = tolerations[index..]
            .iter()
            .filter(|later| *later != toleration);
        if !kept
            .iter()
            .chain(later)
            .any(|other| covers(other, toleration))
        {
            kept.push(toleration.clone());
        }
    }
    kept
}

/// Whether `wide` tolerates all that `narrow` does, for at least as long.
fn covers(wide: &Value, narrow: &Value) -> bool {
    let any_value = wide["operator"] == "Exists";
    let seconds = |toleration: &Value| toleration["tolerationSeconds"].as_i64().unwrap_or(i64::MAX);
    let key = wide["key"] == narrow["key"] || (any_value && !wide.has("key"));
    let effect = wide["effect"] == narrow["effect"] || !wide.has("effect");
    let time = wide["effect"] != "NoExecute" || seconds(wide) >= seconds(narrow);
    let value = any_value || (narrow["operator"] == "Equal" && wide["value"] == narrow["value"]);
    wide == narrow || (key && effect && time && value)
}
