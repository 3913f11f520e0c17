//! Reads the spec of a pod, or of a workload's template, from its JSON.
//!
//! The runner uses it to tell which images a run has asked for.

use serde_json::Value;

/// The image of each container, init containers first.
pub(crate) fn images(spec: &Value) -> impl Iterator<Item = &str> {
    let lists = ["initContainers", "containers"]
        .into_iter()
        .filter_map(|list| spec[list].as_array());
    lists
        .flatten()
        .filter_map(|container| container["image"].as_str())
}
