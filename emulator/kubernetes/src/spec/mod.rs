//! What a scenario says about machines and images.
//!
//! A [`NodeGroup`] describes machines that are alike, with their [`Hardware`] and
//! [`KubeletSettings`]. An [`ImageBehaviour`] says what the containers of an image do. These types
//! are read from scenario files, and their doc comments go into the scenario schema. Each has a
//! `validate` method, whose [`SpecError`] names the key at fault.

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
pub(crate) use kubelet_fields::{ExtraFields, Gate};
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
        Self {
            field,
            message: message.into(),
        }
    }

    pub(crate) fn name_taken(name: &str) -> Self {
        Self::new("names", format!("there is already a node called `{name}`"))
    }
}

/// Fails with `message` about `field`, unless the condition `holds`.
fn require(
    holds: bool,
    field: &'static str,
    message: impl FnOnce() -> String,
) -> Result<(), SpecError> {
    if holds {
        Ok(())
    } else {
        Err(SpecError {
            field,
            message: message(),
        })
    }
}

/// Whether `key` has the form of a label key or a resource name.
fn is_qualified_name(key: &str) -> bool {
    let (prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, key),
    };
    let has_valid_prefix = prefix.is_none_or(|prefix| prefix.split('.').all(has_only_dns_letters));
    has_valid_prefix && !name.is_empty() && is_label_value(name)
}

/// Whether `part` is one or more small letters, digits and dashes.
fn has_only_dns_letters(part: &str) -> bool {
    !part.is_empty()
        && part
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && value.trim_matches(['-', '_', '.']) == value
}
