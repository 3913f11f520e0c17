//! Rust types and CRDs of the OpenShift APIs that kubestage emulates.
//!
//! A type names the fields that kubestage reads or writes. Where real manifests carry more, the
//! rest is kept in a field called `other`, and the CRD does not prune it. Nothing here talks to a
//! cluster.
//!
//! [`config`] has the cluster's settings and what the Cluster Version Operator (CVO) works with.
//! [`machineconfig`], [`ignition`] and [`mirrors`] are for the Machine Config Operator (MCO), and
//! [`performance`] and [`tuned`] for the node tuning operator. [`crds`] makes the CRDs from the
//! types, so the doc comment of a type or a field is also its description in the API, line breaks
//! included.

// clippy takes the keys of two printer columns for one attribute that is repeated.
#![allow(clippy::duplicated_attributes)]

mod condition;
pub mod config;
#[doc(hidden)]
pub mod config_node;
mod crd;
#[doc(hidden)]
pub mod disruption;
pub mod ignition;
pub mod machineconfig;
mod manifest;
pub mod mirrors;
pub mod names;
pub mod operator;
#[doc(hidden)]
pub mod outlines;
pub mod performance;
mod schema;
pub mod tuned;
#[doc(hidden)]
pub mod unmodelled;

pub use condition::{Condition, ConditionStatus, Conditions};
pub use crd::{crds, is_modelled, node_tuning_crds};
pub use kubestage_node_types::{CpuSet, CpuSetError, ManifestError, kubelet};
pub use manifest::from_manifest;

/// Labels, annotations and the plain maps that select on them.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The fields of an object that its type does not name.
pub type Other = serde_json::Map<String, serde_json::Value>;

/// Go's `omitempty`.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
