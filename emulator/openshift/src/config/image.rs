//! `Image`: which registries the nodes may pull from, and how.
//!
//! There is one, named `cluster`. The Machine Config Operator turns its `registrySources` into
//! files on the nodes. The Rust type is [`ImageConfig`].
//!
//! Upstream: `openshift/api/config/v1/types_image.go`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OpenStatus;
use crate::is_default;

/// Settings for images and their registries. The kind is `Image`.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Image",
    root = "ImageConfig",
    status = "OpenStatus"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "Settings for images and their registries."
)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ImageConfigSpec {
    /// How the container runtime treats registries.
    #[serde(skip_serializing_if = "is_default")]
    pub registry_sources: RegistrySources,
}

/// Lists of registries. An entry may also be a repository, or a wildcard such as `*.example.com`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RegistrySources {
    /// Those that need no valid certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub insecure_registries: Vec<String>,
    /// Those that nothing may be pulled from.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked_registries: Vec<String>,
    /// The only ones that may be pulled from. It cannot be set together with the blocked ones.
    #[serde(skip_serializing_if = "is_default")]
    pub allowed_registries: Vec<String>,
    /// Where an image whose name has no registry is looked for, in order.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub container_runtime_search_registries: Vec<String>,
}
