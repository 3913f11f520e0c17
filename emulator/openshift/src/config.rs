//! `config.openshift.io/v1`: cluster-wide settings, and the cluster's version.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Other, is_default};

/// A status of which kubestage names no field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenStatus {
    /// Conditions, where the cluster's release has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// Settings for all nodes. The kind is `Node`, like the core one.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "Node", root = "NodeConfig", status = "OpenStatus")]
#[kube(derive = "Default", derive = "PartialEq", doc = "Settings for all nodes.")]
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

/// What the cluster runs on.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "Infrastructure", status = "InfrastructureStatus")]
#[kube(derive = "Default", derive = "PartialEq", doc = "What the cluster runs on.")]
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

/// Settings of the default scheduler.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "Scheduler", status = "OpenStatus")]
#[kube(derive = "Default", derive = "PartialEq", doc = "Settings of the default scheduler.")]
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

/// Which optional features are asked for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "FeatureGate", status = "FeatureGateStatus")]
#[kube(derive = "Default", derive = "PartialEq", doc = "The optional features of the cluster.")]
#[serde(default, rename_all = "camelCase")]
pub struct FeatureGateSpec {
    /// Empty, `TechPreviewNoUpgrade` or `CustomNoUpgrade`.
    #[serde(skip_serializing_if = "is_default")]
    pub feature_set: String,
    /// The features of `CustomNoUpgrade`.
    #[serde(skip_serializing_if = "is_default")]
    pub custom_no_upgrade: Option<CustomFeatures>,
}

/// Features picked one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CustomFeatures {
    /// Features that are on.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: Vec<String>,
    /// Features that are off.
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: Vec<String>,
}

/// Which features are in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FeatureGateStatus {
    /// One entry for each release that the cluster has run.
    #[serde(skip_serializing_if = "is_default")]
    pub feature_gates: Vec<ReleaseFeatures>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// The features of one release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseFeatures {
    /// The release.
    pub version: String,
    /// Features that are on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Vec<Feature>,
    /// Features that are off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disabled: Vec<Feature>,
}

/// An optional feature.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Feature {
    /// Its name.
    pub name: String,
}

/// A ClusterOperator has no settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "ClusterOperator", shortname = "co")]
#[kube(status = "ClusterOperatorStatus", derive = "Default", derive = "PartialEq")]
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
        self.versions.iter().find(|operand| operand.name == name).map(|operand| operand.version.as_str())
    }

    /// Records the version of an operand, or of `operator`.
    pub fn set_version(&mut self, name: &str, version: &str) {
        match self.versions.iter_mut().find(|operand| operand.name == name) {
            Some(operand) => operand.version = version.into(),
            None => self.versions.push(OperandVersion { name: name.into(), version: version.into() }),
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

/// The release that the cluster should run, and where it looks for updates.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "ClusterVersion", status = "ClusterVersionStatus")]
#[kube(derive = "Default", derive = "PartialEq", doc = "The release that the cluster runs, and its updates.")]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = r#".status.history[?(@.state=="Completed")].version"#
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
    name = "Since",
    type_ = "date",
    json_path = r#".status.conditions[?(@.type=="Progressing")].lastTransitionTime"#
))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].message"#
))]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersionSpec {
    /// A UUID that identifies the cluster to the update service.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    /// The update channel, such as `stable-4.15`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub channel: String,
    /// The URL of the update graph; empty for the default one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upstream: String,
    /// The release to move to.
    #[serde(skip_serializing_if = "is_default")]
    pub desired_update: Option<Update>,
    /// Objects of the release that are managed by hand.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overrides: Vec<ComponentOverride>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// A request to move to a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Update {
    /// A version among the available updates.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// A release image, which need not be among them.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// Goes ahead even if preconditions fail.
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    /// Empty, or `Multi`.
    #[serde(skip_serializing_if = "is_default")]
    pub architecture: String,
}

/// An object of the release that may be left alone.
#[allow(missing_docs)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentOverride {
    pub kind: String,
    pub group: String,
    pub namespace: String,
    pub name: String,
    pub unmanaged: bool,
}

/// The releases that the cluster has run, runs and could run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersionStatus {
    /// The release that the cluster works towards.
    pub desired: ReleaseRef,
    /// Newest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub history: Vec<UpdateHistory>,
    /// The generation that this status describes.
    pub observed_generation: i64,
    /// A digest of the release's manifests.
    pub version_hash: String,
    /// `Available`, `Failing`, `Progressing` and `RetrievedUpdates`; `Upgradeable` and `Invalid` only when bad.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// Where the update graph leads from here.
    pub available_updates: Option<Vec<ReleaseRef>>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}

/// A release of OpenShift.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReleaseRef {
    /// Its version.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// Its release image.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// Its release notes.
    #[serde(skip_serializing_if = "is_default")]
    pub url: String,
    /// The channels that it is in.
    #[serde(skip_serializing_if = "is_default")]
    pub channels: Vec<String>,
}

/// One attempt to reach a release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpdateHistory {
    /// Whether it got there.
    pub state: UpdateState,
    /// When it began.
    pub started_time: Time,
    /// When it ended, by getting there or by turning to another release.
    pub completion_time: Option<Time>,
    /// The release's version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: String,
    /// The release image.
    pub image: String,
    /// Whether the image's signature was checked.
    pub verified: bool,
    /// The failed preconditions that were forced past.
    #[serde(default, skip_serializing_if = "is_default")]
    pub accepted_risks: String,
}

/// Whether a release was fully applied.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdateState {
    Partial,
    Completed,
}
