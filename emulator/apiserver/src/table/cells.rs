//! The ways in which a cell is read from an object, and the wording that cells share.
//!
//! A [`Cell`] is data, so that most columns need no function of their own.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use std::borrow::Borrow;

use jiff::Timestamp;
use serde_json::Value;

use self::Cell::*;
use super::age;
use crate::json::Json;
use crate::selector::LabelSelector;

pub(super) const NONE: &str = "<none>";
pub(super) const UNSET: &str = "<unset>";

/// Where a cell comes from.
#[derive(Clone, Copy)]
pub(super) enum Cell {
    /// The text at a path, or a fallback.
    Text(&'static str, &'static str),
    Number(&'static str),
    /// Whatever is at a path, or else a text.
    Raw(&'static str, &'static str),
    /// The number at a path, or else `<none>`.
    Optional(&'static str),
    /// The texts in a list, joined by commas, or a fallback.
    Texts(&'static str, &'static str),
    Flag(&'static str),
    Count(&'static str),
    /// One key of each item of a list, joined by commas, or a fallback.
    Joined(&'static str, &'static str, &'static str),
    /// `first/second`.
    Pair(&'static str, &'static str),
    Since(&'static str),
    Selector(&'static str),
    Labels(&'static str),
    Computed(fn(&Value, Timestamp) -> Value),
}

/// A string as it is, and anything else as an integer.
pub(super) fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.as_i64().unwrap_or(0).to_string(), str::to_owned)
}

fn or(text: String, fallback: &str) -> Value {
    if text.is_empty() {
        fallback.into()
    } else {
        text.into()
    }
}

pub(super) fn join(parts: impl Iterator<Item = impl Into<String>>, fallback: &str) -> Value {
    or(
        parts.map(Into::into).collect::<Vec<_>>().join(","),
        fallback,
    )
}

impl Cell {
    pub(super) fn of(self, object: &Value, now: Timestamp) -> Value {
        match self {
            Text(path, fallback) => or(object.text(path).to_owned(), fallback),
            Number(path) => object.int(path).into(),
            Raw(path, fallback) => {
                if object.has(path) {
                    plain(object.at(path)).into()
                } else {
                    fallback.into()
                }
            }
            Optional(path) => object.at(path).as_i64().map_or(NONE.into(), Value::from),
            Texts(path, fallback) => join(object.texts(path), fallback),
            Flag(path) => object.flag(path).into(),
            Count(path) => (object.list(path).len() + object.entries(path).count()).into(),
            Joined(path, key, fallback) => join(
                object
                    .list(path)
                    .iter()
                    .filter_map(|item| item.get(key))
                    .map(plain),
                fallback,
            ),
            Pair(first, second) => {
                format!("{}/{}", plain(object.at(first)), plain(object.at(second))).into()
            }
            Since(path) => age(object.at(path), now).into(),
            Selector(path) => or(LabelSelector::from_json(object.at(path)).to_string(), NONE),
            Labels(path) => join(
                object
                    .entries(path)
                    .map(|(key, value)| format!("{key}={}", value.text(""))),
                NONE,
            ),
            Computed(compute) => compute(object, now),
        }
    }
}

/// At most `most` of the parts, and how many more there are.
pub(super) fn abridged(
    parts: &[impl Borrow<str>],
    most: usize,
    separator: &str,
    fallback: &str,
) -> Value {
    match parts.split_at_checked(most) {
        Some((shown, hidden @ [_, ..])) => {
            format!("{} + {} more...", shown.join(separator), hidden.len()).into()
        }
        _ => or(parts.join(separator), fallback),
    }
}
