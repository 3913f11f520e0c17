//! `config.openshift.io/v1`: cluster-wide settings, and the cluster's version.
//!
//! Each kind has a file, and all are re-exported here. The mirror sets of this group are in
//! [`mirrors`](crate::mirrors).
//!
//! Upstream: `openshift/api/config/v1`.

mod cluster_operator;
mod cluster_version;
mod feature_gate;
mod image;
mod infrastructure;
mod node;
mod scheduler;
pub(crate) mod schemas;

pub use cluster_operator::*;
pub use cluster_version::*;
pub use feature_gate::*;
pub use image::*;
pub use infrastructure::*;
pub use node::*;
pub use scheduler::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Condition, Other, is_default};

/// A status of which kubestage names no field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenStatus {
    /// Conditions, where the cluster's release has them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    #[allow(missing_docs)]
    #[serde(flatten)]
    pub other: Other,
}
