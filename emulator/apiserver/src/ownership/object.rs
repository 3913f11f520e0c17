//! An object while a request works on it: a JSON tree, with its owners beside it.
//!
//! The store turns this into bytes and back.

use serde_json::Value;

use super::entry::{self, Entry};
use crate::json::{self, Json};

/// An object being written. Its `managedFields` are often half of it, and are kept out of the tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct Object {
    pub(crate) value: Value,
    pub(crate) managed: Vec<Entry>,
}

impl Object {
    pub(crate) fn new(value: Value) -> Self {
        Self {
            value,
            managed: Vec::new(),
        }
    }

    /// Splits a whole object. Malformed `managedFields` are dropped.
    pub(crate) fn from_json(mut value: Value) -> Self {
        let managed = value
            .unset("metadata.managedFields")
            .and_then(|list| entry::parse(&json::to_bytes(&list)));
        Self {
            value,
            managed: managed.unwrap_or_default(),
        }
    }

    /// The whole object.
    pub(crate) fn to_json(&self) -> Value {
        let mut value = self.value.clone();
        value.set("metadata.managedFields", entry::to_json(&self.managed));
        value
    }
}
