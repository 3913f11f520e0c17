//! `ClusterVersion`: the release that the cluster runs, and its updates.
//!
//! There is one, named `version`. An administrator asks for an update in its spec, and the Cluster
//! Version Operator reports the progress and the history in its status.
//!
//! Upstream: `openshift/api/config/v1/types_cluster_version.go`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Other, is_default};

/// The release that the cluster should run, and where it looks for updates.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ClusterVersion",
    status = "ClusterVersionStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "The release that the cluster runs, and its updates."
)]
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
    /// The preconditions that warned, or were forced past.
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
