//! The kubelet's configuration file.
//!
//! [`KubeletConfiguration`] has fields for the settings of CPUs, memory, topology and reservations,
//! which the fake kubelet acts on. All other settings are kept as they are, so a file survives a
//! round trip.
//!
//! Upstream: `k8s.io/kubelet/config/v1beta1/types.go`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ManifestError, read_as_go_does};

/// A `kubelet.config.k8s.io/v1beta1` KubeletConfiguration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletConfiguration {
    /// `none` or `static`.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_manager_policy: Option<String>,
    /// Options of the static policy, such as `full-pcpus-only`.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_manager_policy_options: BTreeMap<String, String>,
    /// How often containers' cpusets are brought up to date, such as `5s`.
    #[serde(skip_serializing_if = "is_default")]
    pub cpu_manager_reconcile_period: Option<String>,
    /// The cpuset that pods get no exclusive CPUs from.
    #[serde(rename = "reservedSystemCPUs", skip_serializing_if = "is_default")]
    pub reserved_system_cpus: Option<String>,
    /// `none`, `best-effort`, `restricted` or `single-numa-node`.
    #[serde(skip_serializing_if = "is_default")]
    pub topology_manager_policy: Option<String>,
    /// `container` or `pod`.
    #[serde(skip_serializing_if = "is_default")]
    pub topology_manager_scope: Option<String>,
    /// `None` or `Static`.
    #[serde(skip_serializing_if = "is_default")]
    pub memory_manager_policy: Option<String>,
    /// The memory held back on each NUMA node.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_memory: Vec<MemoryReservation>,
    /// Resources held back for Kubernetes' daemons.
    #[serde(skip_serializing_if = "is_default")]
    pub kube_reserved: BTreeMap<String, String>,
    /// Resources held back for the operating system.
    #[serde(skip_serializing_if = "is_default")]
    pub system_reserved: BTreeMap<String, String>,
    /// Thresholds at which pods are evicted at once.
    #[serde(skip_serializing_if = "is_default")]
    pub eviction_hard: BTreeMap<String, String>,
    /// The most pods that the node runs.
    #[serde(skip_serializing_if = "is_default")]
    pub max_pods: Option<i32>,
    /// Everything else, `apiVersion` and `kind` included.
    #[serde(flatten)]
    pub other: serde_json::Map<String, Value>,
}

/// Memory held back on one NUMA node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemoryReservation {
    /// The NUMA node.
    pub numa_node: i32,
    /// Quantities by resource: `memory` or `hugepages-<size>`.
    pub limits: BTreeMap<String, k8s_openapi::apimachinery::pkg::api::resource::Quantity>,
}

impl KubeletConfiguration {
    /// Reads a whole configuration or a fragment of one.
    pub fn parse(document: &Value) -> Result<Self, ManifestError> {
        read_as_go_does(document, &[])
    }

    /// The configuration as a document.
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("a configuration has only string keys")
    }
}

/// Go's `omitempty`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
