//! Limits what one scenario file may grow to.
//!
//! Variants, includes and references multiply each other, so a small file can ask for more memory
//! than any machine has. The budget is spent while the file is expanded, and stops that early.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use crate::input::{Diagnostic, Node};

pub(super) const MAX_VARIANTS: usize = 1_000;
/// The most steps in one run.
pub(super) const MAX_STEPS: usize = 10_000;
/// The most steps in all variants together, with each `include` counted as one too.
const MAX_STEPS_IN_FILE: usize = 50_000;
/// The text of all variants together, with references, includes and manifests in place.
const MAX_MIB_IN_FILE: usize = 64;
/// What a value is taken to need besides its text.
const BYTES_PER_VALUE: usize = 16;

/// Shared by all variants of a file.
#[derive(Clone, Debug, Default)]
pub(super) struct Budget(Arc<Spent>);

#[derive(Debug, Default)]
struct Spent {
    steps: AtomicUsize,
    bytes: AtomicUsize,
}

impl Budget {
    pub(super) fn spend_step(&self, step: &Node) -> Result<(), Diagnostic> {
        if self.0.steps.fetch_add(1, Ordering::Relaxed) < MAX_STEPS_IN_FILE {
            return Ok(());
        }
        let error = step.error(format!(
            "the limit is {MAX_STEPS_IN_FILE} steps in all the variants of a file"
        ));
        Err(error.help("split the file"))
    }

    /// Counts a copy of `node`, which is made for the sake of `cause`.
    pub(super) fn spend_copy(&self, node: &Node, cause: &Node) -> Result<(), Diagnostic> {
        self.spend_bytes(size(node), cause)
    }

    pub(super) fn spend_bytes(&self, bytes: usize, cause: &Node) -> Result<(), Diagnostic> {
        if self.0.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_MIB_IN_FILE << 20 {
            return Ok(());
        }
        let error = cause.error(format!(
            "the file grows past the limit of {MAX_MIB_IN_FILE} MiB here"
        ));
        Err(error.help("that counts every variant, with its values, includes and manifests in place; split the file"))
    }
}

fn size(node: &Node) -> usize {
    let pairs = node.pairs().iter().flat_map(|(key, value)| [key, value]);
    let inside: usize = node.items().iter().chain(pairs).map(size).sum();
    BYTES_PER_VALUE + node.text().map_or(0, str::len) + inside
}
