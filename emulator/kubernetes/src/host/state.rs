//! What checks may read of a machine, which the API does not show.
//!
//! These types are copies of a moment's state. Scenarios see [`HostState`] as the kind `hosts` and
//! [`PodResources`] as `podresources`, so the field names are part of the scenario language, and
//! the doc comments go into its schema.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Architecture, ByteSize, Role};

/// Whether a machine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[non_exhaustive]
pub enum Power {
    /// It is switched off.
    Off,
    /// It is on, but its kubelet has not started.
    Booting,
    /// It has booted.
    Running,
}

/// A version of the kernel's control groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CgroupMode {
    /// A tree for each controller.
    V1,
    /// The unified tree.
    V2,
}

/// A machine. What a boot decides is as of its last one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HostState {
    /// The name of its node.
    pub name: String,
    /// What it is installed as.
    pub role: Role,
    /// The labels that its node registers with.
    pub labels: BTreeMap<String, String>,
    /// The kind of its processors.
    pub architecture: Architecture,
    /// Its address on the emulated network.
    pub address: String,
    /// Whether it runs.
    pub power: Power,
    /// False while it is cut off from the network.
    pub connected: bool,
    /// How often it has booted after the first time.
    pub reboots: u32,
    /// Why it rebooted the last time, in one line. It changes together with `reboots`, and is
    /// absent before the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot_cause: Option<String>,
    /// Different at each boot; empty before the first.
    pub boot_id: String,
    /// The release that its operating system and its kubelet are from.
    pub release: String,
    /// The image of its operating system.
    pub os_image: String,
    /// `default`, `realtime` or `64k-pages`.
    pub kernel_type: String,
    /// What `uname -r` prints.
    pub kernel_release: String,
    /// What `/proc/cmdline` holds.
    pub kernel_cmdline: String,
    /// The arguments that its config added, in order.
    pub kernel_arguments: Vec<String>,
    /// Its version of control groups.
    pub cgroup_mode: CgroupMode,
    /// The CPUs of the system's cpusets, by path.
    pub cpusets: BTreeMap<String, CpuSet>,
    /// The CPUs that run.
    pub online_cpus: CpuSet,
    /// The CPUs that are switched off.
    pub offline_cpus: CpuSet,
    /// The CPUs of `isolcpus`.
    pub isolated_cpus: CpuSet,
    /// Its NUMA nodes, in order.
    pub numa_nodes: Vec<NumaNodeState>,
    /// How many hugepages there are of each size that its kernel has, such as `2Mi` and `1Gi`.
    pub hugepages: BTreeMap<String, i64>,
    /// The kernel parameters that have been set since the boot.
    pub sysctls: BTreeMap<String, String>,
    /// Its files, by path.
    pub files: BTreeMap<String, FileState>,
    /// The units that start at boot.
    pub enabled_units: Vec<String>,
    /// Why each unit that failed at the last boot did.
    pub failed_units: BTreeMap<String, String>,
    /// The enabled units whose effect is not emulated.
    pub unmodelled_units: Vec<String>,
}

/// A NUMA node of a machine.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NumaNodeState {
    /// Its number.
    pub id: u32,
    /// Its online CPUs.
    pub cpus: CpuSet,
    /// Its memory, hugepages included.
    pub memory: ByteSize,
    /// How many hugepages it has of each size.
    pub hugepages: BTreeMap<String, i64>,
}

/// A file on a machine.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct FileState {
    /// Its permissions in octal, such as `0644`.
    pub mode: String,
    /// What it holds, with anything that is not UTF-8 replaced.
    pub contents: String,
}

/// What the kubelet has given to a pod.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodResources {
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The pod's labels.
    pub labels: BTreeMap<String, String>,
    /// The node that it runs on.
    pub node: String,
    /// `Guaranteed`, `Burstable` or `BestEffort`.
    pub qos_class: String,
    /// The NUMA nodes of all its containers.
    pub numa_nodes: Vec<u32>,
    /// Its app containers and sidecars that have started.
    pub containers: Vec<ContainerResources>,
}

/// What a container runs with.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContainerResources {
    /// The container's name.
    pub name: String,
    /// The CPUs that it may run on.
    pub cpus: CpuSet,
    /// Whether they are its own, and not the shared pool.
    pub exclusive: bool,
    /// The NUMA nodes of its CPUs, its pinned memory and its devices together. One node means that
    /// it is aligned.
    pub numa_nodes: Vec<u32>,
    /// The NUMA nodes that its memory is pinned to, if it is.
    pub memory_numa_nodes: Vec<u32>,
    /// Its devices.
    pub devices: Vec<AssignedDevice>,
    /// The path of its control group.
    pub cgroup: String,
    /// Its weight against other containers.
    pub cpu_shares: i64,
    /// The microseconds of CPU that it may use in each 100,000, if it is held to a limit.
    pub cpu_quota: Option<i64>,
    /// How readily the kernel kills it, from -997 to 1000.
    pub oom_score_adj: i64,
}

/// A device that a container holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AssignedDevice {
    /// The resource, such as `example.com/nic`.
    pub resource: String,
    /// Its name among the machine's devices.
    pub id: String,
    /// The NUMA node that it is attached to, if any.
    pub numa_node: Option<u32>,
}
