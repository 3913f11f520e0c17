//! The cells that sum up a pod: how many containers are ready, its status and its restarts.
//!
//! The status is not the pod's phase. It is the first reason why a container is not running, if
//! there is one.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use jiff::Timestamp;
use serde_json::Value;

use super::age;
use super::cells::NONE;
use crate::json::Json;

fn is_sidecar(pod: &Value, status: &Value) -> bool {
    pod.list("spec.initContainers")
        .iter()
        .any(|each| each["name"] == status["name"] && each["restartPolicy"] == "Always")
}

/// The statuses that the cells sum up. While a pod initializes, those are of the init containers so
/// far. Later they are of the sidecars and the containers.
fn counted(pod: &Value) -> Vec<&Value> {
    let reached = unfinished(pod).map_or(usize::MAX, |(index, _)| index + 1);
    let init = pod
        .list("status.initContainerStatuses")
        .iter()
        .take(reached);
    if is_initializing(pod) {
        return init.collect();
    }
    init.filter(|status| is_sidecar(pod, status))
        .chain(pod.list("status.containerStatuses"))
        .collect()
}

fn is_ready(status: &Value) -> bool {
    status.flag("ready") && status.has("state.running")
}

pub(super) fn ready(pod: &Value, _: Timestamp) -> Value {
    let sidecars = pod
        .list("spec.initContainers")
        .iter()
        .filter(|each| each["restartPolicy"] == "Always")
        .count();
    let is_init = |status: &Value| {
        pod.list("spec.initContainers")
            .iter()
            .any(|each| each["name"] == status["name"])
    };
    let ready = counted(pod)
        .into_iter()
        .filter(|status| match is_init(status) {
            true => is_sidecar(pod, status) && status.flag("started") && status.flag("ready"),
            false => is_ready(status),
        });
    format!(
        "{}/{}",
        ready.count(),
        sidecars + pod.list("spec.containers").len()
    )
    .into()
}

/// Why a container is not running.
fn trouble(status: &Value) -> Option<String> {
    let waiting = status.at("state.waiting");
    let ended = status.at("state.terminated");
    match (
        waiting["reason"].as_str().or(ended["reason"].as_str()),
        ended.int("signal"),
    ) {
        (Some(reason), _) => Some(reason.to_owned()),
        _ if ended.is_null() => None,
        (None, 0) => Some(format!("ExitCode:{}", ended.int("exitCode"))),
        (None, signal) => Some(format!("Signal:{signal}")),
    }
}

/// The index and status of the first init container that has neither finished nor, as a sidecar,
/// started.
fn unfinished(pod: &Value) -> Option<(usize, &Value)> {
    let is_done = |status: &Value| {
        *status.at("state.terminated.exitCode") == 0
            || (is_sidecar(pod, status) && status.flag("started"))
    };
    pod.list("status.initContainerStatuses")
        .iter()
        .enumerate()
        .find(|(_, status)| !is_done(status))
}

/// A sidecar that fails later does not make a pod start over.
fn is_initializing(pod: &Value) -> bool {
    unfinished(pod).is_some() && pod.condition("Initialized")["status"] != "True"
}

pub(super) fn status(pod: &Value, _: Timestamp) -> Value {
    let phase = pod.text("status.phase");
    let statuses = pod.list("status.containerStatuses");
    if pod.is_terminating() && pod.text("status.reason") == "NodeLost" {
        return "Unknown".into();
    } else if pod.is_terminating() && !["Succeeded", "Failed"].contains(&phase) {
        return "Terminating".into();
    }
    let of_containers = statuses
        .iter()
        .find_map(trouble)
        .filter(|_| !is_initializing(pod));
    let of_init_containers = unfinished(pod).map(|(index, status)| {
        let progress = || format!("{index}/{}", pod.list("spec.initContainers").len());
        format!(
            "Init:{}",
            trouble(status)
                .filter(|reason| reason != "PodInitializing")
                .unwrap_or_else(progress)
        )
    });
    match of_containers.or(of_init_containers) {
        Some(reason) if reason == "Completed" && statuses.iter().any(is_ready) => {
            if pod.condition("Ready")["status"] == "True" {
                "Running"
            } else {
                "NotReady"
            }
            .into()
        }
        Some(reason) => reason.into(),
        None if pod.condition("PodScheduled")["reason"] == "SchedulingGated" => {
            "SchedulingGated".into()
        }
        None => pod.at("status.reason").as_str().unwrap_or(phase).into(),
    }
}

pub(super) fn restarts(pod: &Value, now: Timestamp) -> Value {
    let statuses = counted(pod);
    let count: i64 = statuses
        .iter()
        .map(|status| status.int("restartCount"))
        .sum();
    match statuses
        .iter()
        .map(|status| status.at("lastState.terminated.finishedAt"))
        .max_by_key(|time| time.as_str())
    {
        Some(last @ Value::String(_)) if count > 0 => {
            format!("{count} ({} ago)", age(last, now)).into()
        }
        _ => count.to_string().into(),
    }
}

pub(super) fn gates(pod: &Value, _: Timestamp) -> Value {
    let gates = pod.list("spec.readinessGates");
    let open = gates
        .iter()
        .filter(|gate| pod.condition(gate.text("conditionType"))["status"] == "True")
        .count();
    if gates.is_empty() {
        NONE.into()
    } else {
        format!("{open}/{}", gates.len()).into()
    }
}

pub(super) fn row_conditions(pod: &Value) -> Option<Value> {
    let phase = pod.text("status.phase");
    let message = match phase {
        "Succeeded" => "The pod has completed successfully.",
        "Failed" => "The pod failed.",
        _ => return None,
    };
    Some(serde_json::json!([{
        "type": "Completed",
        "status": "True",
        "reason": phase,
        "message": message
    }]))
}
