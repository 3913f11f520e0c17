//! The cells that sum up a pod.

use jiff::Timestamp;
use serde_json::Value;

use super::age;
use super::builtin::NONE;
use crate::json::Json;

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    pod.list("spec.initContainers")
        .iter()
        .any(|each| each["name"] == status["name"] && each["restartPolicy"] == "Always")
}

/// The statuses of the containers that run for as long as the pod does.
fn lasting(pod: &Value) -> impl Iterator<Item = &Value> {
    let sidecars = pod.list("status.initContainerStatuses").iter().filter(|status| is_sidecar(pod, status));
    sidecars.chain(pod.list("status.containerStatuses"))
}

fn is_ready(status: &Value) -> bool {
    status.flag("ready") && status.has("state.running")
}

pub(super) fn ready(pod: &Value, _: Timestamp) -> Value {
    let sidecars = pod.list("spec.initContainers").iter().filter(|each| each["restartPolicy"] == "Always").count();
    format!(
        "{}/{}",
        lasting(pod).filter(|status| is_ready(status)).count(),
        sidecars + pod.list("spec.containers").len()
    )
    .into()
}

/// Why a container is not running.
fn trouble(status: &Value) -> Option<String> {
    let (waiting, ended) = (status.at("state.waiting"), status.at("state.terminated"));
    match (waiting["reason"].as_str().or(ended["reason"].as_str()), ended.int("signal")) {
        (Some(reason), _) => Some(reason.to_owned()),
        _ if ended.is_null() => None,
        (None, 0) => Some(format!("ExitCode:{}", ended.int("exitCode"))),
        (None, signal) => Some(format!("Signal:{signal}")),
    }
}

/// The first init container that holds the pod up, and its place.
fn initializing(pod: &Value) -> Option<(usize, &Value)> {
    let is_done = |status: &Value| {
        *status.at("state.terminated.exitCode") == 0 || (is_sidecar(pod, status) && status.flag("started"))
    };
    let first = pod.list("status.initContainerStatuses").iter().enumerate().find(|(_, status)| !is_done(status));
    first.filter(|_| pod.condition("Initialized")["status"] != "True")
}

pub(super) fn status(pod: &Value, _: Timestamp) -> Value {
    let (phase, statuses) = (pod.text("status.phase"), pod.list("status.containerStatuses"));
    if pod.is_terminating() && !["Succeeded", "Failed"].contains(&phase) {
        return if pod.text("status.reason") == "NodeLost" { "Unknown" } else { "Terminating" }.into();
    }
    if let Some((index, status)) = initializing(pod) {
        let progress = || format!("{index}/{}", pod.list("spec.initContainers").len());
        return format!(
            "Init:{}",
            trouble(status).filter(|reason| reason != "PodInitializing").unwrap_or_else(progress)
        )
        .into();
    }
    match statuses.iter().find_map(trouble) {
        Some(reason) if reason == "Completed" && statuses.iter().any(is_ready) => {
            if pod.condition("Ready")["status"] == "True" { "Running" } else { "NotReady" }.into()
        }
        Some(reason) => reason.into(),
        None if pod.condition("PodScheduled")["reason"] == "SchedulingGated" => "SchedulingGated".into(),
        None => pod.at("status.reason").as_str().unwrap_or(phase).into(),
    }
}

pub(super) fn restarts(pod: &Value, now: Timestamp) -> Value {
    let statuses: Vec<_> = match initializing(pod) {
        Some(_) => pod.list("status.initContainerStatuses").iter().collect(),
        None => lasting(pod).collect(),
    };
    let count: i64 = statuses.iter().map(|status| status.int("restartCount")).sum();
    match statuses.iter().map(|status| status.at("lastState.terminated.finishedAt")).max_by_key(|time| time.as_str()) {
        Some(last @ Value::String(_)) if count > 0 => format!("{count} ({} ago)", age(last, now)).into(),
        _ => count.to_string().into(),
    }
}

pub(super) fn gates(pod: &Value, _: Timestamp) -> Value {
    let gates = pod.list("spec.readinessGates");
    let open = gates.iter().filter(|gate| pod.condition(gate.text("conditionType"))["status"] == "True").count();
    if gates.is_empty() { NONE.into() } else { format!("{open}/{}", gates.len()).into() }
}

pub(super) fn row_conditions(pod: &Value) -> Option<Value> {
    let phase = pod.text("status.phase");
    let message = match phase {
        "Succeeded" => "The pod has completed successfully.",
        "Failed" => "The pod failed.",
        _ => return None,
    };
    Some(serde_json::json!([{"type": "Completed", "status": "True", "reason": phase, "message": message}]))
}
