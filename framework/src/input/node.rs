//! [`Node`]: a YAML value that knows its place in its file.
//!
//! It is much like a JSON value, with two additions. A map keeps its keys in the order written,
//! each with a place of its own. And a number or a boolean keeps its spelling, as `4.10` and `no`
//! may have been meant as text.

use std::{borrow::Cow, collections::BTreeMap};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Number, Value};

use super::{Diagnostic, Place};

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) place: Place,
    pub(crate) data: Data,
}

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Null,
    /// With its spelling, for where text was meant: `no`, `True`.
    Bool(bool, String),
    /// With its spelling, for where text was meant: `4.10`.
    Number(Number, String),
    Text(String),
    List(Vec<Node>),
    /// In the order written. The keys are text.
    Map(Vec<(Node, Node)>),
}

impl Node {
    /// `value`, as if all of it stood at `place`.
    pub(crate) fn from_value(value: &Value, place: &Place) -> Self {
        let node = |data| Self {
            place: place.clone(),
            data,
        };
        node(match value {
            Value::Null => Data::Null,
            Value::Bool(flag) => Data::Bool(*flag, flag.to_string()),
            Value::Number(number) => Data::Number(number.clone(), number.to_string()),
            Value::String(text) => Data::Text(text.clone()),
            Value::Array(items) => Data::List(
                items
                    .iter()
                    .map(|item| Self::from_value(item, place))
                    .collect(),
            ),
            Value::Object(map) => {
                let entry = |(key, value): (&String, _)| {
                    (
                        node(Data::Text(key.clone())),
                        Self::from_value(value, place),
                    )
                };
                Data::Map(map.iter().map(entry).collect())
            }
        })
    }

    pub(crate) fn to_value(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Bool(flag, _) => (*flag).into(),
            Data::Number(number, _) => number.clone().into(),
            Data::Text(text) => text.clone().into(),
            Data::List(items) => items.iter().map(Self::to_value).collect(),
            Data::Map(_) => self
                .entries()
                .map(|(key, value)| (key, value.to_value()))
                .collect(),
        }
    }

    /// Reads the node as a `T`. An error points at the part that does not fit.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        T::deserialize(self).map_err(|error| error.at(&self.place))
    }

    /// Reads the value under `key` as a `T`, if the map has that key.
    pub(crate) fn read_key<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Diagnostic> {
        self.get(key).map(Self::read).transpose()
    }

    /// The pairs of a node that must be a map. A key with nothing after it counts as an empty map.
    pub(crate) fn map(&self) -> Result<&[(Self, Self)], Diagnostic> {
        self.read::<BTreeMap<String, IgnoredAny>>()?;
        Ok(self.pairs())
    }
    /// A scalar as it was spelt.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.data {
            Data::Bool(_, text) | Data::Number(_, text) | Data::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar as it was spelt, or anything else as JSON.
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        self.text()
            .map_or_else(|| self.to_value().to_string().into(), Cow::Borrowed)
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data {
            items
        } else {
            &[]
        }
    }

    pub(crate) fn pairs(&self) -> &[(Self, Self)] {
        if let Data::Map(pairs) = &self.data {
            pairs
        } else {
            &[]
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.pairs()
            .iter()
            .map(|(key, value)| (key.text().unwrap_or_default(), value))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries()
            .find(|(its, _)| *its == key)
            .map(|(_, value)| value)
    }

    /// The value under `key`, or else this node, as the nearest thing to point at.
    pub(crate) fn near(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(self)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Data::Map(pairs) = &mut self.data else {
            return None;
        };
        pairs
            .iter_mut()
            .find(|(its, _)| its.text() == Some(key))
            .map(|(_, value)| value)
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        let Data::Map(pairs) = &mut self.data else {
            return None;
        };
        let index = pairs.iter().position(|(its, _)| its.text() == Some(key))?;
        Some(pairs.remove(index).1)
    }

    pub(crate) fn error(&self, message: impl std::fmt::Display) -> Diagnostic {
        Diagnostic::new(message).at(&self.place)
    }

    /// An error that points at `key` itself, and not at its value.
    pub(crate) fn key_error(&self, key: &str, message: impl std::fmt::Display) -> Diagnostic {
        self.pairs()
            .iter()
            .map(|(its, _)| its)
            .find(|its| its.text() == Some(key))
            .unwrap_or(self)
            .error(message)
    }
}
