//! What a scenario says about machines and images.

mod hardware;
mod image;
mod kubelet;
mod kubelet_fields;
mod layout;
mod nodes;
mod processor;

pub use hardware::{Architecture, ByteSize, Device, Hardware};
pub(crate) use hardware::{MAX_CPUS, MAX_NUMA_NODES};
pub(crate) use image::repository;
pub use image::{Call, ImageBehaviour};
pub use kubelet::KubeletSettings;
pub(crate) use kubelet_fields::{Further, Gate};
pub use layout::{Cpu, Layout};
pub(crate) use nodes::Namer;
pub use nodes::{NodeGroup, NodeTaint, Role, Topology};
pub use processor::CpuVendor;

/// Why a description of machines or of an image cannot be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct SpecError {
    /// The key at fault, as a scenario file spells it.
    pub field: &'static str,
    /// What is wrong with it.
    pub message: String,
}

impl SpecError {
    #[doc(hidden)]
    pub fn new(field: &'static str, message: impl Into<String>) -> Self {
        Self { field, message: message.into() }
    }

    pub(crate) fn name_taken(name: &str) -> Self {
        Self::new("names", format!("there is already a node called `{name}`"))
    }
}

fn require(holds: bool, field: &'static str, message: impl FnOnce() -> String) -> Result<(), SpecError> {
    if holds { Ok(()) } else { Err(SpecError { field, message: message() }) }
}

/// Whether `key` has the form of a label key or a resource name.
fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').unwrap_or(("a", key));
    let dns = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    prefix.split('.').all(|part| !part.is_empty() && part.chars().all(dns)) && !name.is_empty() && is_label_value(name)
}

fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && value.trim_matches(['-', '_', '.']) == value
}
