//! The fields of the kubelet's configuration that only the kubelet reads.
//!
//! [`KubeletConfiguration`] has typed fields for what the platforms' fakes and operators also read,
//! and keeps the rest as JSON. [`ExtraFields`] gives types to the part of that rest which matters
//! to the fake kubelet. A field that is `None` has the real kubelet's default.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/apis/config/v1beta1/defaults.go`.

use std::collections::BTreeMap;

use kubestage_node_types::kubelet::KubeletConfiguration;
use kubestage_node_types::{ManifestError, read_as_go_does};
use serde::Deserialize;

/// What [`KubeletConfiguration`] keeps under `other`, as far as it matters here.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ExtraFields {
    pub allowed_unsafe_sysctls: Vec<String>,
    pub container_log_max_files: Option<i64>,
    #[serde(rename = "cpuCFSQuota")]
    pub cpu_cfs_quota: Option<bool>,
    pub enforce_node_allocatable: Vec<String>,
    pub eviction_soft: BTreeMap<String, String>,
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    pub feature_gates: BTreeMap<String, bool>,
    #[serde(rename = "imageGCHighThresholdPercent")]
    pub image_gc_high: Option<i64>,
    #[serde(rename = "imageGCLowThresholdPercent")]
    pub image_gc_low: Option<i64>,
    pub kube_reserved_cgroup: String,
    pub max_parallel_image_pulls: Option<i64>,
    pub pods_per_core: i64,
    pub serialize_image_pulls: Option<bool>,
    pub system_reserved_cgroup: String,
    pub topology_manager_policy_options: BTreeMap<String, String>,
}

/// A feature gate that changes what the fake does.
#[derive(Clone, Copy)]
pub(crate) enum Gate {
    AlphaCpuOptions,
    NoQuotaForExclusiveCpus,
}

impl Gate {
    pub const ALL: [Self; 2] = [Self::AlphaCpuOptions, Self::NoQuotaForExclusiveCpus];

    pub fn name(self) -> &'static str {
        match self {
            Self::AlphaCpuOptions => "CPUManagerPolicyAlphaOptions",
            Self::NoQuotaForExclusiveCpus => "DisableCPUQuotaWithExclusiveCPUs",
        }
    }
}

impl ExtraFields {
    pub fn of(config: &KubeletConfiguration) -> Result<Self, ManifestError> {
        read_as_go_does(&config.other.clone().into(), &[])
    }

    /// Whether `gate` is on, if the configuration says.
    pub fn gate(&self, gate: Gate) -> Option<bool> {
        self.feature_gates.get(gate.name()).copied()
    }
}
