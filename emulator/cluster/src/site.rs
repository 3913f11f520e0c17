//! What a cluster is told beforehand about the objects that its user will bring after the install.
//!
//! A stock install creates namespaces and outlines of CRDs. If the user's files create the same
//! ones later, they would collide, so the installer leaves those out.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// The user's own CRDs and namespaces, and the CRDs that stand in for the catalog of operators.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Site {
    /// The names of the CRDs that the user brings. The installer makes no outline of such a kind.
    pub later_crds: BTreeSet<String>,
    /// The names of the CRDs that the user's own files have, at Day 0 or later. They stand in place
    /// of the platform's, which an update or a repair would otherwise bring back.
    pub own_crds: BTreeSet<String>,
    /// The namespaces that the user creates. The installer makes no stock namespace of such a name.
    pub later_namespaces: BTreeSet<String>,
    /// What a Subscription installs beside the known kinds of its package.
    pub operator_crds: Vec<CustomResourceDefinition>,
}
