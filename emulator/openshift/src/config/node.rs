//! `Node` of `config.openshift.io`: settings for all nodes.
//!
//! There is one, named `cluster`. It chooses the cgroup version and the worker latency profile. The
//! Rust type is [`NodeConfig`], to tell it from Kubernetes' own Node.
//!
//! Upstream: `openshift/api/config/v1/types_node.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OpenStatus;
use crate::{Other, is_default};

/// Settings for all nodes. The kind is `Node`, like the core one.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Node",
    root = "NodeConfig",
    status = "OpenStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "Settings for all nodes."
)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeConfigSpec {
    /// The cgroup version that nodes boot with.
    #[serde(skip_serializing_if = "is_default")]
    pub cgroup_mode: CgroupMode,
    /// How patient the control plane is with slow nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub worker_latency_profile: String,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// A cgroup version. Unset leaves the choice to the release.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CgroupMode {
    V1,
    V2,
    #[default]
    #[serde(rename = "")]
    Unset,
}
