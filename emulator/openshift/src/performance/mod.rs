//! `performance.openshift.io/v2`: the PerformanceProfile.
//!
//! Cpusets, page sizes and policies are plain strings here, as in the real schema. The webhook
//! checks them, and a profile that got past it must still be readable.
//!
//! [`PerformanceProfile`] has the fields of OpenShift 4.15. [`latest::PerformanceProfile`] adds
//! those that came later.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/apis/performanceprofile/v2/performanceprofile_types.go`.

pub mod latest;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Labels, is_default};

/// Low-latency tuning for the nodes of one pool.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "performance.openshift.io",
    version = "v2",
    kind = "PerformanceProfile"
)]
#[kube(
    status = "PerformanceProfileStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "Low-latency tuning for the nodes of one pool.")]
#[serde(rename_all = "camelCase")]
pub struct PerformanceProfileSpec {
    /// How the CPUs are divided.
    pub cpu: Cpu,
    /// Huge pages to set aside at boot.
    #[serde(skip_serializing_if = "is_default")]
    pub hugepages: Option<HugePages>,
    /// The one node label that picks the pool.
    pub node_selector: Labels,
    /// The label of the generated MachineConfig. The default is the role in the node selector's key.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_label: Option<Labels>,
    /// The pool selector of the generated KubeletConfig. The default is the pool's labels.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_pool_selector: Option<Labels>,
    /// Whether to boot the real-time kernel.
    #[serde(skip_serializing_if = "is_default")]
    pub real_time_kernel: Option<RealTimeKernel>,
    /// Further kernel arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub additional_kernel_args: Vec<String>,
    /// How pods are aligned to NUMA nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub numa: Option<Numa>,
    /// Tuning of network devices.
    #[serde(skip_serializing_if = "is_default")]
    pub net: Option<Net>,
    /// Keeps interrupts off all isolated CPUs, not only off those of pods that ask.
    #[serde(skip_serializing_if = "is_default")]
    pub globally_disable_irq_load_balancing: Option<bool>,
    /// The trade between latency and power.
    #[serde(skip_serializing_if = "is_default")]
    pub workload_hints: Option<WorkloadHints>,
}

/// The sets that a node's CPUs are divided into.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cpu {
    /// CPUs for the system's own work.
    pub reserved: String,
    /// CPUs for pods.
    pub isolated: String,
    /// Whether the kernel balances load among the isolated CPUs. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub balance_isolated: Option<bool>,
    /// CPUs to switch off.
    #[serde(skip_serializing_if = "is_default")]
    pub offlined: Option<String>,
    /// CPUs that guaranteed pods may share on top of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: Option<String>,
}

/// Huge pages to set aside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HugePages {
    /// Such as `1G` or `2M`.
    #[serde(skip_serializing_if = "is_default")]
    pub default_hugepages_size: Option<String>,
    /// The pages.
    #[serde(skip_serializing_if = "is_default")]
    pub pages: Vec<HugePage>,
}

/// Pages of one size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HugePage {
    /// Such as `1G` or `2M`.
    #[serde(skip_serializing_if = "is_default")]
    pub size: String,
    /// How many.
    #[serde(skip_serializing_if = "is_default")]
    pub count: i32,
    /// The NUMA node. Without one, the kernel spreads them.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<i32>,
}

/// The choice of kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RealTimeKernel {
    /// Whether to boot the real-time kernel.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
}

/// NUMA alignment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Numa {
    /// The kubelet's topology manager policy. The default is `best-effort`.
    #[serde(skip_serializing_if = "is_default")]
    pub topology_policy: Option<String>,
}

/// Tuning of network devices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Net {
    /// Cuts the devices' queues down to the number of reserved CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub user_level_networking: Option<bool>,
    /// The devices; all if empty.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Vec<Device>,
}

/// Network devices that match every field given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Device {
    /// A name, in which `*` is a wildcard and a leading `!` negates.
    #[serde(rename = "interfaceName", skip_serializing_if = "is_default")]
    pub interface_name: Option<String>,
    /// A PCI vendor, such as `0x8086`.
    #[serde(rename = "vendorID", skip_serializing_if = "is_default")]
    pub vendor_id: Option<String>,
    /// A PCI device of that vendor.
    #[serde(rename = "deviceID", skip_serializing_if = "is_default")]
    pub device_id: Option<String>,
}

/// The trade between latency and power.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadHints {
    /// Tunes for bounded latency. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub real_time: Option<bool>,
    /// Keeps CPUs out of deep sleep.
    #[serde(skip_serializing_if = "is_default")]
    pub high_power_consumption: Option<bool>,
    /// Lets each pod choose its CPUs' power settings.
    #[serde(skip_serializing_if = "is_default")]
    pub per_pod_power_management: Option<bool>,
    /// Lets pods use the shared CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub mixed_cpus: Option<bool>,
}

/// Whether the profile's objects are in place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PerformanceProfileStatus {
    /// `Available`, `Upgradeable`, `Progressing` and `Degraded`.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The generated Tuned, as `namespace/name`.
    #[serde(skip_serializing_if = "is_default")]
    pub tuned: Option<String>,
    /// The generated RuntimeClass.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime_class: Option<String>,
}
