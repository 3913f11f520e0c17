//! The PerformanceProfile with every field of the newest release.
//!
//! The spec here dereferences to [the spec of 4.15](super::PerformanceProfileSpec), and the CRD is
//! made from it.

use std::ops::Deref;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PerformanceProfileStatus;
use crate::is_default;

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
#[non_exhaustive]
pub struct PerformanceProfileSpec {
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub common: super::PerformanceProfileSpec,
    /// The highest frequencies of the CPUs. From 4.16.
    #[serde(skip_serializing_if = "is_default")]
    pub hardware_tuning: Option<HardwareTuning>,
    /// The size of the kernel's pages: `4k`, or on Arm also `64k`. From 4.18.
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_page_size: Option<String>,
}

impl Deref for PerformanceProfileSpec {
    type Target = super::PerformanceProfileSpec;

    fn deref(&self) -> &Self::Target {
        &self.common
    }
}

impl From<super::PerformanceProfile> for PerformanceProfile {
    fn from(profile: super::PerformanceProfile) -> Self {
        let spec = PerformanceProfileSpec {
            common: profile.spec,
            ..PerformanceProfileSpec::default()
        };
        Self {
            metadata: profile.metadata,
            spec,
            status: profile.status,
        }
    }
}

/// The highest frequencies of the CPUs, in kHz. The webhook asks for both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HardwareTuning {
    /// Of the isolated CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub isolated_cpu_freq: Option<i64>,
    /// Of the reserved CPUs.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_cpu_freq: Option<i64>,
}
