//! What a kubelet is given, and what it makes of that.
//!
//! A [`Case`] is a machine, the kubelet's settings, and steps in which pods come and go. An
//! [`Outcome`] is what the real kubelet did after each step: which pods it refused, and where the
//! others got their CPUs, memory and devices.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kubestage_node_types::CpuSet;
use serde::Serialize;
use serde_json::Value;

/// The minor version of Kubernetes that random cases are for.
pub const MINOR: u32 = 34;
/// A release of OpenShift with that version.
pub const RELEASE: &str = "4.21";
/// The kubelet evicts by what the real machine uses, so the made-up one has much more.
pub const MEMORY_GIB: u64 = 128;

/// The amount of each resource that a node offers to pods.
pub type Allocatable = BTreeMap<String, String>;

pub struct Case {
    pub name: String,
    /// The minor version of the real kubelet, and so of the emulated cluster.
    pub minor: u32,
    /// Whether the emulated cluster is OpenShift, where a machine can have hugepages and a kubelet
    /// any setting.
    pub on_openshift: bool,
    pub hardware: Hardware,
    /// Fields of a KubeletConfiguration.
    pub settings: Value,
    pub steps: Vec<Step>,
}

/// A machine, with the fields that a scenario's `hardware` has.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hardware {
    pub cpus: u32,
    pub sockets: u32,
    pub numa_nodes: u32,
    pub threads_per_core: u32,
    pub devices: Vec<Devices>,
    #[serde(skip)]
    pub hugepages: Option<Hugepages>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Devices {
    pub name: &'static str,
    pub count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numa_node: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Hugepages {
    /// `2Mi` or `1Gi`.
    pub size: &'static str,
    pub on_each_node: u64,
}

pub enum Step {
    /// Several pods are all admitted before any of them starts.
    Create(Vec<Pod>),
    Delete(String),
    /// The machine loses power and boots again, without a drain.
    Reboot,
}

pub enum Outcome {
    /// The kubelet refused to start, with these words.
    Exited(String),
    Ran {
        allocatable: Allocatable,
        /// For each step, the pods that it may have had an effect on.
        after_steps: Vec<Vec<PodState>>,
    },
}

pub struct PodState {
    pub name: String,
    pub state: State,
}

pub enum State {
    /// With its app containers and sidecars.
    Running(Vec<Placement>),
    Failed {
        reason: String,
        message: String,
    },
    /// Only a preempted pod comes to this.
    Succeeded,
}

/// Where a container runs, and what it is held to.
pub struct Placement {
    pub name: String,
    /// `None` without the CPU manager.
    pub cpus: Option<CpuSet>,
    pub memory_nodes: CpuSet,
    /// Each device's resource and NUMA node. The device itself is left out, as the real kubelet
    /// picks among a node's devices by chance.
    pub devices: Vec<(String, Option<u32>)>,
    pub cpu_shares: i64,
    pub cpu_quota: Option<i64>,
    pub oom_score_adj: i64,
}

impl Hardware {
    pub fn cores(&self) -> u32 {
        self.cpus / self.threads_per_core
    }

    /// CPUs are numbered as on x86: the first thread of every core, then the second.
    pub fn core_of(&self, cpu: u32) -> u32 {
        cpu % self.cores()
    }

    pub fn socket_of(&self, cpu: u32) -> u32 {
        self.core_of(cpu) * self.sockets / self.cores()
    }

    pub fn numa_node_of(&self, cpu: u32) -> u32 {
        self.core_of(cpu) * self.numa_nodes / self.cores()
    }
}

/// How often each kind of result came up, which shows what the cases have covered.
pub fn tally(played: &[(&Case, &Outcome)]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for (_, outcome) in played {
        let Outcome::Ran { after_steps, .. } = outcome else {
            *counts.entry("kubelets that exited").or_default() += 1;
            continue;
        };
        for pod in after_steps.iter().flatten() {
            let result = match &pod.state {
                State::Running(_) => "Running",
                State::Succeeded => "Succeeded",
                State::Failed { reason, .. } => reason,
            };
            *counts.entry(result).or_default() += 1;
        }
    }
    let counts: Vec<_> = counts
        .iter()
        .map(|(result, count)| format!("{count} {result}"))
        .collect();
    format!(
        "the real kubelet's results in {} random cases: {}",
        played.len(),
        counts.join(", ")
    )
}
