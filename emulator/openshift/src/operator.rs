//! `operator.openshift.io/v1`: the working state of the platform's operators.
//!
//! Only [`KubeScheduler`] is here. Its status records which revision of the scheduler's static pod
//! each master runs.
//!
//! Upstream: `openshift/api/operator/v1/types_scheduler.go`, `types.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Other, is_default};

/// Whether an operator acts on its operand.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ManagementState {
    Managed,
    Unmanaged,
    Force,
    Removed,
}

/// Settings of the kube-scheduler operator.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "operator.openshift.io",
    version = "v1",
    kind = "KubeScheduler",
    status = "KubeSchedulerStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "The settings and state of the kube-scheduler operator."
)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeSchedulerSpec {
    /// Whether the operator acts.
    #[serde(skip_serializing_if = "is_default")]
    pub management_state: Option<ManagementState>,
    /// A new value rolls out a new revision.
    #[serde(skip_serializing_if = "is_default")]
    pub force_redeployment_reason: String,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// How far the scheduler's static pods are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeSchedulerStatus {
    /// The conditions of the operator's controllers, from which its ClusterOperator's are built.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The newest revision of the pod and its inputs.
    #[serde(skip_serializing_if = "is_default")]
    pub latest_available_revision: i32,
    /// One entry for each master.
    #[serde(skip_serializing_if = "is_default")]
    pub node_statuses: Vec<NodeStatus>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// The revision on one master.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    /// The master.
    #[serde(skip_serializing_if = "is_default")]
    pub node_name: String,
    /// The last revision that became ready there.
    #[serde(skip_serializing_if = "is_default")]
    pub current_revision: i32,
    /// The revision being installed; 0 for none.
    #[serde(skip_serializing_if = "is_default")]
    pub target_revision: i32,
}
