//! The syntax of references: `$(name)`, `$(name.path[0])`, and the escape `$$(`.
//!
//! `scenario/values.rs` replaces them. Everything else only needs to know two things: whether a
//! text still has a reference, and how to write text so that it is not taken for one.

use std::sync::LazyLock;

use regex::Regex;

use super::{Data, Node};

const SEGMENT: &str = r#"\.([A-Za-z0-9_-]+)|\[([0-9]+)\]|\['([^']*)'\]|\["([^"]*)"\]"#;
/// Finds each step of a path.
pub(crate) static SEGMENTS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(SEGMENT).expect("a valid pattern"));
/// Finds an escape, or a reference with its `name` and its `path`.
pub(crate) static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r"\$\$\(|\$\((?<name>[A-Za-z_][A-Za-z0-9_-]*)(?<path>(?:{SEGMENT})*)\)");
    Regex::new(&pattern).expect("a valid pattern")
});

/// `text` with everything that looks like a reference escaped, so that it reads back as it is.
pub(crate) fn escape(text: &str) -> String {
    text.replace("$(", "$$(")
}

/// Whether `text` still has a reference. Once the values are in, that is one to a saved object,
/// which only the run can fill in. Such a text cannot be checked before the run.
pub(crate) fn is_deferred(text: &str) -> bool {
    text.contains("$(")
        && REFERENCE
            .captures_iter(text)
            .any(|reference| reference.name("name").is_some())
}

/// `node` with everything that looks like a reference escaped, so that it reads back as it is.
pub(crate) fn escaped(node: &Node) -> Node {
    let data = match &node.data {
        Data::Text(text) => Data::Text(escape(text)),
        Data::List(items) => Data::List(items.iter().map(escaped).collect()),
        Data::Map(pairs) => Data::Map(
            pairs
                .iter()
                .map(|(key, value)| (escaped(key), escaped(value)))
                .collect(),
        ),
        other => other.clone(),
    };
    Node {
        place: node.place.clone(),
        data,
    }
}
