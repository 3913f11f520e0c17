//! Turns a case, with what a real kubelet made of it, into a scenario.
//!
//! The scenario has one worker with the case's hardware and settings, and takes the same steps.
//! After each step it expects every pod in the state in which the real kubelet left it. On
//! OpenShift, the settings and the hugepages reach the node as manifests of the install.

use k8s_openapi::api::core::v1::Pod;
use kubestage_node_types::CpuSet;
use serde_json::{Value, json};

use super::case::{Case, MEMORY_GIB, Outcome, Placement, PodState, RELEASE, State, Step};
use super::runtime::STUBBORN;

const NODE: &str = "worker-0";

pub fn of(case: &Case, outcome: &Outcome) -> Value {
    json!({
        "name": format!("kubelet/{}", case.name),
        "description": "What a real kubelet did, as `cargo xtask kubelet` has recorded it.",
        // Some checks say that a pod stays as it was, so they held before their step. And not every
        // case uses the image below.
        "waive": ["already-held", "unused"],
        "images": {STUBBORN: {"stop": "1h"}},
        "cluster": cluster(case),
        "steps": steps(case, outcome),
    })
}

fn cluster(case: &Case) -> Value {
    let mut hardware = json!(case.hardware);
    hardware["memory"] = format!("{MEMORY_GIB}Gi").into();
    if !case.on_openshift {
        let worker = json!({"role": "worker", "hardware": hardware, "kubelet": case.settings});
        return json!({"kubernetes": format!("1.{}", case.minor), "nodes": [worker]});
    }
    let api_version = "machineconfiguration.openshift.io/v1";
    let pool =
        json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
    let mut day0 = vec![json!({
        "apiVersion": api_version,
        "kind": "KubeletConfig",
        "metadata": {"name": "case"},
        "spec": {"machineConfigPoolSelector": pool, "kubeletConfig": case.settings},
    })];
    day0.extend(case.hardware.hugepages.map(|pages| {
        let count = pages.on_each_node * u64::from(case.hardware.numa_nodes);
        json!({
            "apiVersion": api_version,
            "kind": "MachineConfig",
            "metadata": {
                "name": "50-case",
                "labels": {"machineconfiguration.openshift.io/role": "worker"}
            },
            "spec": {"kernelArguments": [format!(
                "hugepagesz={} hugepages={count}",
                pages.size.trim_end_matches('i')
            )]},
        })
    }));
    json!({
        "release": RELEASE,
        "day0": day0,
        "nodes": [{"role": "master"}, {"role": "worker", "hardware": hardware}]
    })
}

fn steps(case: &Case, outcome: &Outcome) -> Vec<Value> {
    let (allocatable, after_steps) = match outcome {
        Outcome::Ran {
            allocatable,
            after_steps,
        } => (allocatable, after_steps),
        Outcome::Exited(words) => {
            let log = format!("failed to run Kubelet: {}$", regex::escape(words));
            return vec![
                json!({"install": {}}),
                json!({"expect": {
                    "resource": format!("hosts/{NODE}"),
                    "log": log,
                    "within": "1h"
                }}),
            ];
        }
    };
    let offers = json!({"expect": {
        "resource": format!("node/{NODE}"),
        "matches": {"status": {"allocatable": allocatable}}
    }});
    let mut steps = vec![offers.clone()];
    for (step, states) in case.steps.iter().zip(after_steps) {
        let mut is_a_race = false;
        match step {
            Step::Create(pods) => {
                is_a_race = pods.len() > 1;
                steps.push(json!({"create": pods.iter().map(bound).collect::<Vec<_>>()}));
                steps.push(json!({"sleep": "40s"}));
            }
            Step::Delete(name) => steps.push(json!({"delete": format!("pod/{name}")})),
            Step::Reboot => steps.extend([
                json!({"reboot": NODE}),
                json!({"sleep": "4m"}),
                offers.clone(),
            ]),
        }
        steps.extend(states.iter().map(|state| check(case, state, is_a_race)));
    }
    steps
}

fn bound(pod: &Pod) -> Pod {
    let mut pod = pod.clone();
    pod.spec.get_or_insert_default().node_name = Some(NODE.to_owned());
    pod
}

/// The step that expects a pod's state. In a race either pod may get that state, so the step does
/// not name the pod.
fn check(case: &Case, pod: &PodState, is_a_race: bool) -> Value {
    let (kind, matches) = match &pod.state {
        State::Running(placements) => (
            "podresources",
            json!({"containers": placements.iter().map(|it| container(case, it)).collect::<Vec<_>>()}),
        ),
        State::Succeeded => ("pods", json!({"status": {"phase": "Succeeded"}})),
        State::Failed { reason, message } => (
            "pods",
            json!({"status": {
                "phase": "Failed",
                "reason": reason,
                "message": wording(case, reason, message)
            }}),
        ),
    };
    if is_a_race {
        return json!({"expect": {
            "resource": kind,
            "where": {"matches": matches},
            "count": 1,
            "within": "1s"
        }});
    }
    let mut check =
        json!({"resource": format!("{kind}/{}", pod.name), "matches": matches, "within": "1s"});
    if let State::Running(placements) = &pod.state {
        // A list matches one that has more elements, so the lengths are checked too.
        let lengths = |it: &Placement| format!("[{}, {}]", it.memory_nodes.len(), it.devices.len());
        let lengths: Vec<_> = placements.iter().map(lengths).collect();
        let found = "object.containers.map(c, [size(c.memoryNumaNodes), size(c.devices)])";
        check["cel"] = format!("{found} == [{}]", lengths.join(", ")).into();
    }
    json!({"expect": check})
}

/// What a refusal's message must match. OpenShift's own pods use some of a node's memory and the
/// real kubelet has none of them, so there the amount in use may be any.
fn wording(case: &Case, reason: &str, message: &str) -> Value {
    match message
        .split_once("used: ")
        .filter(|_| case.on_openshift && reason == "OutOfmemory")
    {
        Some((before, after)) => {
            let after = after.trim_start_matches(|c: char| c.is_ascii_digit());
            json!({"regex": format!(
                "^{}used: [0-9]+{}$",
                regex::escape(before),
                regex::escape(after)
            )})
        }
        None => message.into(),
    }
}

fn container(case: &Case, placement: &Placement) -> Value {
    let devices = placement
        .devices
        .iter()
        .map(|(resource, node)| json!({"resource": resource, "numaNode": node}));
    let mut container = json!({
        "name": placement.name,
        "memoryNumaNodes": placement.memory_nodes.iter().collect::<Vec<_>>(),
        "devices": devices.collect::<Vec<_>>(),
        "cpuShares": placement.cpu_shares,
        "cpuQuota": placement.cpu_quota,
        "oomScoreAdj": placement.oom_score_adj,
    });
    if let Some(cpus) = &placement.cpus {
        // With the shared pool used up, the runtime is given an empty cpuset, which holds a
        // container to nothing.
        let cpus = if cpus.is_empty() {
            &CpuSet::first(case.hardware.cpus)
        } else {
            cpus
        };
        container["cpus"] = cpus.to_string().into();
    }
    container
}
