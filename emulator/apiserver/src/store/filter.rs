//! Which objects a list or a watch wants: a namespace, labels and fields.
//!
//! Names, labels, and a pod's node and phase are read without parsing the object. Any other field
//! needs the object parsed, once for each match.
//!
//! Upstream: `k8s.io/apiserver/pkg/storage/selection_predicate.go`.

use std::borrow::Cow;
use std::cell::LazyCell;

use serde_json::Value;

use super::Stored;
use crate::json::Json;
use crate::selector::LabelSelector;

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: Vec<FieldRequirement>,
    /// Whether the objects are pods, whose node and phase can be read without parsing them.
    pub(crate) of_pods: bool,
}

/// One term of a field selector, in terms of the stored object.
#[derive(Clone, Debug)]
pub(crate) struct FieldRequirement {
    pub(crate) source: FieldSource,
    pub(crate) value: String,
    /// Whether the field must have `value`, or must not have it.
    pub(crate) equal: bool,
}

/// Where a selectable field's value is in the stored object. A missing field reads as empty.
#[derive(Clone, Debug)]
pub(crate) enum FieldSource {
    Path(Cow<'static, str>),
    /// A field that Go leaves out when it is `zero`.
    PathOrZero {
        path: &'static str,
        zero: &'static str,
    },
    /// The first of two fields that is set.
    FirstOf([&'static str; 2]),
    /// The real server accepts the selector, but never gives the field a value.
    AlwaysEmpty,
}

impl FieldSource {
    pub(crate) const fn path(path: &'static str) -> Self {
        Self::Path(Cow::Borrowed(path))
    }

    fn as_path(&self) -> Option<&str> {
        if let Self::Path(path) = self {
            Some(path)
        } else {
            None
        }
    }

    fn read(&self, object: &Value) -> String {
        let text = |path: &str| match object.at(path) {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        match self {
            Self::Path(path) => text(path).unwrap_or_default(),
            Self::PathOrZero { path, zero } => text(path).unwrap_or_else(|| (*zero).to_owned()),
            Self::FirstOf(paths) => paths.iter().copied().find_map(text).unwrap_or_default(),
            Self::AlwaysEmpty => String::new(),
        }
    }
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
        Self {
            namespace: namespace.to_owned(),
            ..Self::default()
        }
    }

    /// The one value that the field at `path` must have, if the filter names one.
    pub(super) fn required(&self, path: &str) -> Option<&str> {
        let term = self
            .fields
            .iter()
            .find(|term| term.equal && term.source.as_path() == Some(path))?;
        Some(&term.value)
    }

    pub(super) fn node(&self) -> Option<&str> {
        self.required("spec.nodeName")
            .filter(|node| self.of_pods && !node.is_empty())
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
        let holds = |FieldRequirement {
                         source,
                         value: wanted,
                         ..
                     }: &FieldRequirement| match source.as_path() {
            Some("metadata.name") => object.name() == wanted,
            Some("metadata.namespace") => object.namespace() == wanted,
            Some("spec.nodeName") if self.of_pods => *object.node == **wanted,
            Some("status.phase") if self.of_pods => *object.phase == **wanted,
            _ => source.read(&value) == *wanted,
        };
        (self.namespace.is_empty() || self.namespace == object.namespace())
            && self.labels.matches(|key| object.label(key))
            && self.fields.iter().all(|term| holds(term) == term.equal)
    }
}
