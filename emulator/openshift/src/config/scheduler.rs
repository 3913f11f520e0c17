//! `Scheduler`: settings of the default scheduler.
//!
//! There is one, named `cluster`. The kube-scheduler operator reads its policy and profile, and the
//! Machine Config Operator reads whether masters run workloads.
//!
//! Upstream: `openshift/api/config/v1/types_scheduling.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OpenStatus;
use crate::{Other, is_default};

/// Settings of the default scheduler.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Scheduler",
    status = "OpenStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "Settings of the default scheduler."
)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulerSpec {
    /// A ConfigMap in `openshift-config` with a scheduler policy. Kubernetes 1.23 removed policies.
    #[serde(skip_serializing_if = "is_default")]
    pub policy: Option<ConfigMapName>,
    /// `LowNodeUtilization`, `HighNodeUtilization` or `NoScoring`.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: String,
    /// Whether masters also run workloads.
    pub masters_schedulable: bool,
    /// A node selector for pods that have none.
    #[serde(skip_serializing_if = "is_default")]
    pub default_node_selector: String,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// A reference to a ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMapName {
    /// Its name; empty for none.
    pub name: String,
}
