//! `FeatureGate`: the optional features that are asked for, and those in force.
//!
//! There is one, named `cluster`. Its spec picks a feature set, and its status lists the resulting
//! gates for each release.
//!
//! Upstream: `openshift/api/config/v1/types_feature.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Other, is_default};

/// Which optional features are asked for.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "FeatureGate",
    status = "FeatureGateStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "The optional features of the cluster."
)]
#[serde(default, rename_all = "camelCase")]
pub struct FeatureGateSpec {
    /// Empty, `TechPreviewNoUpgrade`, `DevPreviewNoUpgrade` or `CustomNoUpgrade`.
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
