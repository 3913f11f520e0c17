//! Reads Kubernetes objects of any kind, as JSON.
//!
//! Scenarios name kinds that have no Rust type here, so checks, reports and the explorer all work
//! on JSON. These are the helpers that they share.

pub(crate) mod conditions;
pub(crate) mod leaves;
pub(crate) mod pod_spec;

use serde_json::Value;

const BRIEF_CHARS: usize = 300;

/// A value as JSON, cut short if it is long.
pub(crate) fn brief(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(BRIEF_CHARS) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text,
    }
}
