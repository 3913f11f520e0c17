//! `Infrastructure`: the platform and the shape of the cluster.
//!
//! There is one, named `cluster`, whose status the installer writes. Operators read it to learn
//! whether the cluster is a single node, and whether workloads are partitioned.
//!
//! Upstream: `openshift/api/config/v1/types_infrastructure.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Other, is_default};

/// What the cluster runs on.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Infrastructure",
    status = "InfrastructureStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "What the cluster runs on."
)]
#[serde(default, rename_all = "camelCase")]
pub struct InfrastructureSpec {
    /// The platform that was asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub platform_spec: Platform,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// A cloud, bare metal or none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Platform {
    /// For example `AWS`, `BareMetal` or `None`.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: String,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// The shape that the installer gave the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InfrastructureStatus {
    /// How the control plane is replicated.
    pub control_plane_topology: TopologyMode,
    /// How services outside the control plane are replicated.
    pub infrastructure_topology: TopologyMode,
    /// Whether management pods are pinned to reserved CPUs.
    pub cpu_partitioning: CpuPartitioning,
    /// The platform in use.
    #[serde(skip_serializing_if = "is_default")]
    pub platform_status: Platform,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// How a part of the cluster is replicated.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TopologyMode {
    #[default]
    HighlyAvailable,
    HighlyAvailableArbiter,
    SingleReplica,
    DualReplica,
    External,
}

/// Where workload partitioning is on.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CpuPartitioning {
    #[default]
    None,
    AllNodes,
}
