//! What a cluster is told beforehand of the objects that its user will bring after the install.

use std::collections::BTreeSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// It keeps OpenShift's stock objects out of the user's way, and stands for the catalog of operators.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Site {
    /// The names of the CRDs that the user brings. The installer makes no outline of such a kind.
    pub later_crds: BTreeSet<String>,
    /// The names of the CRDs that the user's own files have, at Day 0 or later. They stand in place of the platform's,
    /// which an update or a repair would otherwise bring back.
    pub own_crds: BTreeSet<String>,
    /// The namespaces that the user creates. The installer makes no stock namespace of such a name.
    pub later_namespaces: BTreeSet<String>,
    /// What a Subscription installs beside the known kinds of its package.
    pub operator_crds: Vec<CustomResourceDefinition>,
}
