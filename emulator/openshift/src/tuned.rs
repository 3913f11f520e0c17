//! `tuned.openshift.io/v1`: TuneD profiles, and which node gets which.
//!
//! Users write a [`Tuned`], with the texts of profiles and rules that recommend them. The node
//! tuning operator derives a [`Profile`] for each node, in which that node's agent reports.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/apis/tuned/v1/tuned_types.go`.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::operator::ManagementState;
use crate::{Condition, Labels, is_default};

/// TuneD profiles, and rules for the nodes that get them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuned.openshift.io",
    version = "v1",
    kind = "Tuned",
    plural = "tuneds",
    namespaced
)]
#[kube(
    status = "crate::config::OpenStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "TuneD profiles, and rules for the nodes that get them.")]
#[kube(printcolumn(
    name = "Valid",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Valid")].status"#
))]
#[kube(printcolumn(
    name = "Age",
    type_ = "date",
    json_path = ".metadata.creationTimestamp"
))]
#[serde(default, rename_all = "camelCase")]
pub struct TunedSpec {
    /// Whether the operator acts. It counts only on the Tuned named `default`.
    #[serde(skip_serializing_if = "is_default")]
    pub management_state: Option<ManagementState>,
    /// The profiles.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Vec<TunedProfile>,
    /// The rules.
    #[serde(skip_serializing_if = "is_default")]
    pub recommend: Vec<Recommend>,
}

/// A TuneD profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TunedProfile {
    /// The name that rules and other profiles know it by.
    pub name: String,
    /// The text of its `tuned.conf`.
    pub data: String,
}

/// A rule that gives nodes a profile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recommend {
    /// The profile.
    pub profile: String,
    /// Lower numbers are tried first.
    #[schemars(range(min = 0))]
    pub priority: i64,
    /// Takes the nodes that satisfy any of these.
    #[serde(rename = "match", default, skip_serializing_if = "is_default")]
    pub match_: Vec<Match>,
    /// Takes the nodes of the pool that selects these labels, and gives that pool the profile's kernel arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_labels: Option<Labels>,
    /// Settings of the node agent.
    #[serde(skip_serializing_if = "is_default")]
    pub operand: Option<Operand>,
}

/// A label that a node, or a pod on it, must have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    /// The label's key.
    pub label: String,
    /// The label's value; any if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// Whose label it is; the node's if unset.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_: Option<MatchType>,
    /// One of these must be satisfied too.
    #[serde(
        rename = "match",
        default,
        skip_serializing_if = "is_default",
        deserialize_with = "nested_matches"
    )]
    #[schemars(schema_with = "nested_matches_schema")]
    pub match_: Vec<Match>,
}

/// A CRD's schema cannot be recursive, so the server does not check nested matches.
fn nested_matches_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": crate::schema::any_object(generator)})
}

/// A malformed nested match becomes one that no node satisfies; an error would make the whole list
/// of Tuneds unreadable.
fn nested_matches<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Match>, D::Error> {
    let items = Vec::<serde_json::Value>::deserialize(deserializer)?;
    Ok(items
        .iter()
        .map(|item| crate::manifest::from_embedded(item).unwrap_or_default())
        .collect())
}

/// Whose labels a match looks at.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MatchType {
    Node,
    Pod,
}

/// Settings of the node agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Operand {
    /// Logs each setting as it is applied.
    #[serde(skip_serializing_if = "is_default")]
    pub debug: bool,
    /// Settings of TuneD itself.
    pub tuned_config: TunedConfig,
}

/// Settings of TuneD itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TunedConfig {
    /// Whether the machine's own `sysctl.d` files win over the profile. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub reapply_sysctl: Option<bool>,
}

/// What one node's agent should apply. It has the node's name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "tuned.openshift.io",
    version = "v1",
    kind = "Profile",
    namespaced,
    status = "ProfileStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "The TuneD profile of one node."
)]
#[kube(printcolumn(name = "Tuned", type_ = "string", json_path = ".status.tunedProfile"))]
#[kube(printcolumn(
    name = "Applied",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Applied")].status"#
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Applied")].message"#
))]
#[kube(printcolumn(
    name = "Age",
    type_ = "date",
    json_path = ".metadata.creationTimestamp"
))]
#[serde(default)]
pub struct ProfileSpec {
    /// The choice made for the node.
    #[serde(skip_serializing_if = "is_default")]
    pub config: ProfileConfig,
    /// Every profile of every Tuned.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Vec<TunedProfile>,
}

/// The choice made for a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProfileConfig {
    /// The profile to apply.
    #[serde(skip_serializing_if = "is_default")]
    pub tuned_profile: String,
    /// Logs each setting as it is applied.
    #[serde(skip_serializing_if = "is_default")]
    pub debug: bool,
    /// Settings of TuneD itself.
    #[serde(skip_serializing_if = "is_default")]
    pub tuned_config: TunedConfig,
    /// The node's cloud provider.
    #[serde(skip_serializing_if = "is_default")]
    pub provider_name: String,
}

/// What a node's agent applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ProfileStatus {
    /// The profile that the conditions are about.
    #[serde(skip_serializing_if = "is_default")]
    pub tuned_profile: String,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// `Applied` and `Degraded`.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}
