//! The kinds that name mirrors of image registries.
//!
//! They are `ImageDigestMirrorSet` and `ImageTagMirrorSet` of `config.openshift.io/v1`, and their
//! forerunner, `ImageContentSourcePolicy` of `operator.openshift.io/v1alpha1`. The Machine Config
//! Operator turns them into `registries.conf`.
//!
//! Upstream: `openshift/api/config/v1/types_image_digest_mirror_set.go`,
//! `types_image_tag_mirror_set.go`,
//! `openshift/api/operator/v1alpha1/types_image_content_source_policy.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

macro_rules! host_label {
    () => {
        "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?"
    };
}

macro_rules! repository {
    () => {
        concat!(
            host_label!(),
            r"(\.",
            host_label!(),
            ")*(:[0-9]+)?(/[a-z0-9]+(([._]|__|-*)[a-z0-9]+)*)*"
        )
    };
}

/// The regular expression of a mirror: a host, with a port and a path or without.
#[doc(hidden)]
pub const MIRROR_PATTERN: &str = concat!("^", repository!(), "$");
/// The regular expression of a source, which may also be a wildcard such as `*.example.com`.
#[doc(hidden)]
pub const SOURCE_PATTERN: &str = concat!(r"^\*(\.", host_label!(), ")+$|^", repository!(), "$");

/// Mirrors for images that are pulled by digest.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ImageDigestMirrorSet",
    shortname = "idms"
)]
#[kube(status = "MirrorSetStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Mirrors for images that are pulled by digest.")]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageDigestMirrorSetSpec {
    /// The mirrors of each source.
    #[serde(skip_serializing_if = "is_default")]
    pub image_digest_mirrors: Vec<Mirrors>,
}

/// Mirrors for images that are pulled by tag.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "ImageTagMirrorSet",
    shortname = "itms"
)]
#[kube(status = "MirrorSetStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Mirrors for images that are pulled by tag.")]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageTagMirrorSetSpec {
    /// The mirrors of each source.
    #[serde(skip_serializing_if = "is_default")]
    pub image_tag_mirrors: Vec<Mirrors>,
}

/// A mirror set reports nothing, not even that it was refused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct MirrorSetStatus {}

/// Where else the images of one source can be had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Mirrors {
    /// A registry, a repository or a part of its path, or a wildcard such as `*.example.com`.
    #[schemars(regex(pattern = SOURCE_PATTERN))]
    pub source: String,
    /// In the order in which they are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(inner(regex(pattern = MIRROR_PATTERN)), extend("x-kubernetes-list-type" = "set"))]
    pub mirrors: Vec<String>,
    /// By default the source is tried last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirror_source_policy: Option<MirrorSourcePolicy>,
}

/// Whether the source is tried when no mirror has an image.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum MirrorSourcePolicy {
    NeverContactSource,
    AllowContactingSource,
}

/// Mirrors for images that are pulled by digest, as they were given before 4.13.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "operator.openshift.io",
    version = "v1alpha1",
    kind = "ImageContentSourcePolicy"
)]
#[kube(
    plural = "imagecontentsourcepolicies",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "Mirrors for images that are pulled by digest.")]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageContentSourcePolicySpec {
    /// The mirrors of each source.
    #[serde(skip_serializing_if = "is_default")]
    pub repository_digest_mirrors: Vec<RepositoryMirrors>,
}

/// Where else the images of one repository can be had. The API server does not check the names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RepositoryMirrors {
    /// The repository that images name.
    pub source: String,
    /// In the order in which they are tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mirrors: Vec<String>,
}

impl From<RepositoryMirrors> for Mirrors {
    fn from(RepositoryMirrors { source, mirrors }: RepositoryMirrors) -> Self {
        Self {
            source,
            mirrors,
            mirror_source_policy: None,
        }
    }
}
