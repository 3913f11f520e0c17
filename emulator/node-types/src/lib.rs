//! Rust types of a Kubernetes node's settings, which k8s-openapi lacks: cpusets and the kubelet's
//! configuration.
//!
//! The fake kubelet reads them, and OpenShift's APIs embed them. They have a crate of their own so
//! that neither of those has to know the other. Nothing here talks to a cluster.

mod cpuset;
pub mod kubelet;
mod manifest;

pub use cpuset::{CpuSet, CpuSetError};
pub use manifest::ManifestError;
#[doc(hidden)]
pub use manifest::read_as_go_does;
