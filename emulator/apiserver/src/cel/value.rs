//! The values of CEL, with their equality and order.
//!
//! A value borrows from the JSON that it was made from, and an object is converted only as far as
//! an expression reads it. The schema decides what a JSON value becomes: a string of the format
//! `date-time` is a timestamp, and a list can be a set.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/common/valuesunstructured.go`.
//!
//! Differences: through `dyn()`, a rule can read fields that the schema does not declare.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::IpAddr;
use std::rc::Rc;

use jiff::SignedDuration;
use serde_json::Value;

use super::Error;
use super::library::authorizer::{self, Access, Decision, Stage};
use super::library::formats::{self, Format};
use super::library::versions::{self, Version};
use super::library::{network, quantities};
use super::types::unescape;
use crate::golang::net::Cidr;
use crate::golang::url::Url;
use crate::golang::{float_text, time};
use crate::json::{self, Map};
use crate::schema::structural::Schema;

#[derive(Clone)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    List(Rc<Vec<Val<'a>>>, ListType<'a>),
    Map(Rc<Vec<(Val<'a>, Val<'a>)>>),
    Object(&'a Map, Option<&'a Schema>),
    Timestamp(time::Time),
    Duration(SignedDuration),
    Optional(Option<Rc<Val<'a>>>),
    Type(&'a str),
    Quantity(quantities::Amount),
    Ip(IpAddr),
    Cidr(Cidr),
    /// A parsed URL with its text.
    Url(Rc<Url>, Cow<'a, str>),
    Version(Rc<Version>),
    Format(&'static Format),
    /// An authorization check, as far as it has been built.
    Access(Stage, Rc<Access>),
    Decision(Rc<Decision>),
    /// Data that a rule fails on as soon as it reads it.
    Unreadable(Rc<Error>),
    /// A policy's `variables`, each of which is worked out when it is first selected.
    Variables,
}

/// A list's `x-kubernetes-list-type`, which says how it compares and what adding to it means.
#[derive(Clone, Copy)]
pub(crate) enum ListType<'a> {
    Atomic,
    Set,
    /// With the names of the keys.
    Map(&'a [String]),
}

impl<'a> Val<'a> {
    pub(crate) fn from_json(value: &'a Value, schema: Option<&'a Schema>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => {
                match number
                    .as_i64()
                    .filter(|_| schema.is_none_or(|schema| schema.r#type != "number"))
                {
                    Some(whole) => Self::Int(whole),
                    None => Self::Double(number.as_f64().unwrap_or_default()),
                }
            }
            Value::String(text) => match schema.map_or("", |schema| &schema.format) {
                "date-time" => time::parse_rfc3339(text).map(Self::Timestamp),
                "date" => time::parse_rfc3339(&format!("{text}T00:00:00Z")).map(Self::Timestamp),
                "duration" => crate::schema::formats::parse_duration(text).map(Self::Duration),
                "byte" => Some(Self::from_base64(text)),
                _ => None,
            }
            .unwrap_or(Self::String(text.into())),
            Value::Array(items) => {
                let items = items.iter().map(|item| {
                    Self::from_json(item, schema.and_then(|schema| schema.items.as_deref()))
                });
                let list_type = match schema {
                    Some(schema) if schema.list_type == "set" => ListType::Set,
                    Some(schema) if schema.list_type == "map" => ListType::Map(&schema.list_keys),
                    _ => ListType::Atomic,
                };
                Self::List(Rc::new(items.collect()), list_type)
            }
            Value::Object(map) => Self::Object(map, schema),
        }
    }

    /// Decodes a string of the format `byte`. The schema's format wants the standard alphabet, but
    /// rules decode with the one for URLs, so they fail on a `+` or a `/`.
    fn from_base64(text: &str) -> Self {
        let decoded = match text.find(['+', '/']) {
            Some(at) => Err(json::Base64Error { position: at }),
            None => json::decode_base64(text),
        };
        let failure = |cause| {
            Error::new(format_args!(
                "Invalid byte formatted string {text}: {cause}"
            ))
        };
        decoded.map_or_else(
            |cause| Self::Unreadable(Rc::new(failure(cause))),
            |bytes| Self::Bytes(bytes.into()),
        )
    }

    /// The value, or the error that reading it gives.
    pub(super) fn readable(self) -> Result<Self, Error> {
        if let Self::Unreadable(error) = self {
            Err(Error::clone(&error))
        } else {
            Ok(self)
        }
    }

    pub(super) fn to_json(&self) -> Value {
        match self {
            Self::Null | Self::Optional(None) => Value::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Int(number) => (*number).into(),
            Self::Uint(number) => (*number).into(),
            Self::Double(number) => (*number).into(),
            Self::List(items, _) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| (key.text(), value.to_json()))
                .collect(),
            Self::Object(map, _) => Value::Object((*map).clone()),
            Self::Optional(Some(inner)) => inner.to_json(),
            other => other.text().into(),
        }
    }

    /// What `string()` gives.
    pub(super) fn text(&self) -> String {
        match self {
            Self::String(text) | Self::Url(_, text) => text.to_string(),
            Self::Version(version) => version.text.clone(),
            Self::Format(format) => format.name.to_owned(),
            Self::Access(..) | Self::Decision(_) | Self::Unreadable(_) | Self::Variables => {
                self.type_name().to_owned()
            }
            Self::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Self::Double(number) => float_text(*number),
            Self::Timestamp(time) => time.to_string(),
            Self::Duration(span) => format!("{}s", span.as_secs_f64()),
            Self::Type(name) => (*name).to_owned(),
            Self::Quantity(amount) => amount.quantity.to_string(),
            Self::Ip(ip) => ip.to_string(),
            Self::Cidr(cidr) => format!("{}/{}", cidr.address, cidr.prefix),
            other => other.to_json().to_string(),
        }
    }

    pub(super) fn string(text: impl Into<String>) -> Self {
        Self::String(text.into().into())
    }

    pub(super) fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(Rc::new(items.into_iter().collect()), ListType::Atomic)
    }

    pub(crate) fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Rc::new))
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::String(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::List(..) => "list",
            Self::Map(_) | Self::Object(..) => "map",
            Self::Timestamp(_) => "google.protobuf.Timestamp",
            Self::Duration(_) => "google.protobuf.Duration",
            Self::Optional(_) => "optional_type",
            Self::Type(_) => "type",
            Self::Quantity(_) => quantities::QUANTITY,
            Self::Ip(_) => network::IP,
            Self::Cidr(_) => network::CIDR,
            Self::Url(..) => network::URL,
            Self::Version(_) => versions::SEMVER,
            Self::Format(_) => formats::FORMAT,
            Self::Access(stage, _) => stage.type_name(),
            Self::Decision(_) => authorizer::DECISION,
            Self::Unreadable(_) => "error",
            Self::Variables => "kubernetes.variables",
        }
    }

    /// What `size()` gives.
    pub(super) fn size(&self) -> Option<usize> {
        match self {
            Self::String(text) => Some(text.chars().count()),
            Self::Bytes(bytes) => Some(bytes.len()),
            Self::List(items, _) => Some(items.len()),
            Self::Map(entries) => Some(entries.len()),
            Self::Object(map, _) => Some(map.len()),
            _ => None,
        }
    }

    /// The keys and values of a map or an object.
    pub(super) fn entries(&self) -> Option<Vec<(Self, Self)>> {
        match self {
            Self::Map(entries) => Some(entries.to_vec()),
            Self::Object(map, schema) => {
                let entry = |(key, value): (&'a String, _)| {
                    (
                        Self::String(key.into()),
                        Self::from_json(value, schema.and_then(|schema| schema.member(key))),
                    )
                };
                Some(map.iter().map(entry).collect())
            }
            _ => None,
        }
    }

    /// The value under a key of a map, or a field of an object. A struct's null field counts as not
    /// set.
    pub(super) fn lookup(&self, key: &Val) -> Option<Self> {
        match (self, key) {
            (Self::Map(entries), _) => entries
                .iter()
                .find(|(each, _)| each.equals(key))
                .map(|(_, value)| value.clone()),
            (Self::Object(map, schema), Val::String(name)) => {
                let is_struct = schema.is_some_and(|schema| {
                    schema.values.as_ref().is_none_or(|values| values.is_flag)
                });
                let name = if is_struct {
                    unescape(name)
                } else {
                    name.as_ref().into()
                };
                let value = map
                    .get(&*name)
                    .filter(|value| !(is_struct && value.is_null()))?;
                Some(Self::from_json(
                    value,
                    schema.and_then(|schema| schema.member(&name)),
                ))
            }
            _ => None,
        }
    }

    pub(super) fn compare(&self, other: &Val) -> Option<Ordering> {
        let float = |value: &Val| match *value {
            Val::Int(number) => Some(number as f64),
            Val::Uint(number) => Some(number as f64),
            Val::Double(number) => Some(number),
            _ => None,
        };
        Some(match (self, other) {
            (Self::Int(a), Val::Int(b)) => a.cmp(b),
            (Self::Uint(a), Val::Uint(b)) => a.cmp(b),
            (Self::Bool(a), Val::Bool(b)) => a.cmp(b),
            (Self::String(a), Val::String(b)) => a.cmp(b),
            (Self::Bytes(a), Val::Bytes(b)) => a.cmp(b),
            (Self::Timestamp(a), Val::Timestamp(b)) => a.instant.cmp(&b.instant),
            (Self::Duration(a), Val::Duration(b)) => a.cmp(b),
            (Self::Quantity(a), Val::Quantity(b)) => a.quantity.cmp(&b.quantity),
            (Self::Version(a), Val::Version(b)) => a.compare(b),
            (Self::Int(a), Val::Uint(b)) => i128::from(*a).cmp(&i128::from(*b)),
            (Self::Uint(a), Val::Int(b)) => i128::from(*a).cmp(&i128::from(*b)),
            _ => float(self)?.partial_cmp(&float(other)?)?,
        })
    }

    pub(super) fn equals(&self, other: &Val) -> bool {
        match (self, other) {
            (Self::Null, Val::Null) | (Self::Optional(None), Val::Optional(None)) => true,
            (Self::Optional(Some(a)), Val::Optional(Some(b))) => a.equals(b),
            (Self::List(a, _), Val::List(b, _)) if a.len() != b.len() => false,
            (Self::List(a, ListType::Atomic), Val::List(b, _)) => {
                a.iter().zip(b.iter()).all(|(a, b)| a.equals(b))
            }
            (Self::List(a, _), Val::List(b, _)) => b.iter().all(|b| a.iter().any(|a| a.equals(b))),
            (Self::Unreadable(a), Val::Unreadable(b)) => a == b,
            (Self::Object(a, _), Val::Object(b, _)) if a == b => true,
            (Self::Object(a, _), Val::Object(b, _)) if a.len() != b.len() => false,
            // The keys of both are in the same order.
            (Self::Object(..), Val::Object(..)) => {
                let mut pairs = self
                    .entries()
                    .into_iter()
                    .flatten()
                    .zip(other.entries().into_iter().flatten());
                pairs.all(|(ours, theirs)| ours.0.equals(&theirs.0) && ours.1.equals(&theirs.1))
            }
            (Self::Map(_) | Self::Object(..), _) => self
                .entries()
                .zip(other.entries())
                .is_some_and(|(ours, theirs)| {
                    ours.len() == theirs.len()
                        && theirs.iter().all(|(key, value)| {
                            ours.iter().any(|(k, v)| k.equals(key) && v.equals(value))
                        })
                }),
            (Self::Type(_) | Self::Ip(_) | Self::Cidr(_) | Self::Url(..) | Self::Format(_), _) => {
                self.type_name() == other.type_name() && self.text() == other.text()
            }
            _ => self.compare(other) == Some(Ordering::Equal),
        }
    }

    /// About how many bytes were allocated to make the value.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::String(Cow::Owned(text)) => text.len(),
            Self::Bytes(Cow::Owned(bytes)) => bytes.len(),
            Self::List(items, _) => items.len() * size_of::<Self>(),
            _ => 0,
        }
    }
}
