//! Names that Kubernetes gives a meaning to, where one fake writes them and another reads them.
//!
//! They are here so that neither fake has to import the other. A name that only one module uses
//! stays in that module.

/// The annotation that names the service account of a token Secret.
pub(crate) const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// The annotation with the UID of that account.
pub(crate) const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";
/// The annotation of a PersistentVolumeClaim that is bound to its volume.
pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// The annotation that says where the kubelet found a static pod.
pub(crate) const CONFIG_SOURCE: &str = "kubernetes.io/config.source";
/// The namespace of the nodes' Leases.
pub(crate) const LEASE_NAMESPACE: &str = "kube-node-lease";
/// The start of the name of the token volume that ServiceAccount admission adds to a pod.
pub(crate) const TOKEN_VOLUME: &str = "kube-api-access-";
