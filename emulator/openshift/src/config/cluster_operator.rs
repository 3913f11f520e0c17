//! `ClusterOperator`: an operator's health and version.
//!
//! Each of OpenShift's operators writes the status of its own. The Cluster Version Operator reads
//! them to know when an update may go on.
//!
//! Upstream: `openshift/api/config/v1/types_cluster_operator.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Other, is_default};

/// A ClusterOperator has no settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterOperator",
    shortname = "co"
)]
#[kube(
    status = "ClusterOperatorStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "What an operator tells the cluster about its health and version.")]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = r#".status.versions[?(@.name=="operator")].version"#
))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Available")].status"#
))]
#[kube(printcolumn(
    name = "Progressing",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
))]
#[kube(printcolumn(
    name = "Since",
    type_ = "date",
    json_path = r#".status.conditions[?(@.type=="Available")].lastTransitionTime"#
))]
pub struct ClusterOperatorSpec {}

/// An operator's health and version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterOperatorStatus {
    /// `Available`, `Progressing`, `Degraded` and `Upgradeable`.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// The versions that have fully rolled out; the operator's own is named `operator`.
    #[serde(skip_serializing_if = "is_default")]
    pub versions: Vec<OperandVersion>,
    /// Objects worth collecting when it fails.
    #[serde(skip_serializing_if = "is_default")]
    pub related_objects: Vec<RelatedObject>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

impl ClusterOperatorStatus {
    /// The version of an operand, or of `operator`.
    pub fn version(&self, name: &str) -> Option<&str> {
        self.versions
            .iter()
            .find(|operand| operand.name == name)
            .map(|operand| operand.version.as_str())
    }

    /// Records the version of an operand, or of `operator`.
    pub fn set_version(&mut self, name: &str, version: &str) {
        match self
            .versions
            .iter_mut()
            .find(|operand| operand.name == name)
        {
            Some(operand) => operand.version = version.into(),
            None => self.versions.push(OperandVersion {
                name: name.into(),
                version: version.into(),
            }),
        }
    }
}

/// The version of something that an operator runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    /// What it runs.
    pub name: String,
    /// The version.
    pub version: String,
}

/// An object, or with an empty name all objects of a resource.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    pub group: String,
    pub resource: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: String,
    pub name: String,
}
