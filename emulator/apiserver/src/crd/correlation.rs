//! Matches the parts of an updated object with those of the old one.
//!
//! That gives a rule its `oldSelf`, and it decides ratcheting: a part that has not changed may stay
//! as it is, even if the schema has since become too strict for it.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/common/equality.go`.

use serde_json::Value;

use crate::schema::structural::Schema;

/// A part of the new object, and the part of the old one that it replaces.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub(super) schema: &'a Schema,
    pub(super) new: &'a Value,
    pub(super) old: &'a Value,
}

impl Pair<'_> {
    /// Only what the schema describes can be matched.
    pub(super) fn member(self, key: &str) -> Option<Self> {
        let schema = self.schema.member(key).filter(|member| !member.is_flag)?;
        Some(Self {
            schema,
            new: self.new.get(key)?,
            old: self.old.get(key)?,
        })
    }

    /// Only a list with keys can say which item another replaces.
    pub(super) fn item(self, index: usize) -> Option<Self> {
        let schema = self
            .schema
            .items
            .as_deref()
            .filter(|_| self.schema.list_type == "map")?;
        let new = self.new.get(index)?;
        let has_same_keys = |old: &&Value| {
            self.schema
                .list_keys
                .iter()
                .all(|key| new.get(key) == old.get(key))
        };
        Some(Self {
            schema,
            new,
            old: self.old.as_array()?.iter().find(has_same_keys)?,
        })
    }

    /// A list with keys may be in another order. An object with a field that cannot be matched
    /// counts as changed, and so does a whole resource, because of its metadata.
    pub(super) fn is_unchanged(self) -> bool {
        match (self.new, self.old) {
            (Value::Object(new), Value::Object(old)) => {
                new.len() == old.len()
                    && new
                        .keys()
                        .all(|key| self.member(key).is_some_and(Self::is_unchanged))
            }
            (Value::Array(new), Value::Array(old)) if self.schema.list_type == "map" => {
                new.len() == old.len()
                    && (0..new.len()).all(|index| self.item(index).is_some_and(Self::is_unchanged))
            }
            (new, old) => new == old,
        }
    }
}
