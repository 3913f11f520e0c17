//! Which objects a list or a watch wants.

use std::cell::LazyCell;

use serde_json::Value;

use super::Stored;
use crate::json::Json;
use crate::selector::{FieldTerm, LabelSelector};

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) labels: LabelSelector,
    /// Each names a path in the stored object.
    pub(crate) fields: Vec<FieldTerm>,
    pub(crate) of_pods: bool,
}

/// The narrowest index that holds everything that a filter matches.
#[derive(Clone, Copy)]
pub(super) enum Index {
    Name,
    Node,
    Namespace,
}

impl Filter {
    pub(crate) fn in_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub(crate) fn required(&self, field: &str) -> Option<&str> {
        self.fields.iter().find(|term| term.equal && term.field == field).map(|term| term.value.as_str())
    }

    pub(super) fn node(&self) -> Option<&str> {
        self.required("spec.nodeName").filter(|node| self.of_pods && !node.is_empty())
    }

    /// An index and the key in it. The empty namespace stands for everything.
    pub(super) fn index(&self) -> (Index, &str) {
        match (self.required("metadata.name"), self.node()) {
            (Some(name), _) => (Index::Name, name),
            (None, Some(node)) => (Index::Node, node),
            (None, None) => (Index::Namespace, &self.namespace),
        }
    }

    pub(crate) fn is_selective(&self) -> bool {
        !self.labels.is_empty() || !self.fields.is_empty()
    }

    pub(crate) fn matches(&self, object: &Stored) -> bool {
        let value = LazyCell::new(|| object.value());
        let holds = |FieldTerm { field, value: wanted, .. }: &FieldTerm| match field.as_str() {
            "metadata.name" => object.name() == wanted,
            "metadata.namespace" => object.namespace() == wanted,
            "spec.nodeName" if self.of_pods => *object.node == **wanted,
            "status.phase" if self.of_pods => *object.phase == **wanted,
            // A field with a fallback is written `path|other.path` or `path|=literal`.
            paths => paths.split('|').find_map(|path| field_text(&value, path)).unwrap_or_default() == *wanted,
        };
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self.labels.matches(|key| object.label(key))
            && self.fields.iter().all(|term| holds(term) == term.equal)
    }
}

fn field_text(object: &Value, path: &str) -> Option<String> {
    match object.at(path) {
        Value::Null => path.strip_prefix('=').map(str::to_owned),
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
