//! `MachineConfigNode` of `machineconfiguration.openshift.io/v1`: how far one node's update is.
//!
//! Each node has one of its own name. Its status has a condition for each step of an update, such
//! as the drain and the reboot.
//!
//! Upstream: `openshift/api/machineconfiguration/v1/types_machineconfignode.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, is_default};

/// The node, and where it is to go.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigNode"
)]
#[kube(
    status = "MachineConfigNodeStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "How far one node's update is.")]
#[kube(printcolumn = r#"{"name":"PoolName","type":"string","jsonPath":".spec.pool.name"}"#)]
#[kube(
    printcolumn = r#"{"name":"DesiredConfig","type":"string","jsonPath":".spec.configVersion.desired"}"#
)]
#[kube(
    printcolumn = r#"{"name":"CurrentConfig","type":"string","jsonPath":".status.configVersion.current"}"#
)]
#[kube(
    printcolumn = r#"{"name":"Updated","type":"string","jsonPath":".status.conditions[?(@.type=='Updated')].status"}"#
)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigNodeSpec {
    /// It has the same name.
    pub node: Reference,
    /// The pool whose config the node gets.
    pub pool: Reference,
    /// Only `desired` is set here.
    pub config_version: ConfigVersion,
}

/// An object, by its name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reference {
    /// The name.
    pub name: String,
}

/// Names of rendered MachineConfigs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ConfigVersion {
    /// The one that the node runs.
    #[serde(skip_serializing_if = "is_default")]
    pub current: String,
    /// The one that it is to run.
    pub desired: String,
}

/// The steps of the update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigNodeStatus {
    /// One for each step, which is `Unknown` while it runs, and `Updated` and `NodeDegraded`.
    pub conditions: Vec<Condition>,
    /// The generation that this is of.
    pub observed_generation: i64,
    /// `desired` follows the spec's once the daemon has accepted that config.
    pub config_version: ConfigVersion,
}
