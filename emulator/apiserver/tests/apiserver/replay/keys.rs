//! Reads the keys of a step's `expect`, which are paths into a reply.
//!
//! Before a reply is compared, what differs from run to run is replaced by a placeholder: UIDs,
//! times, resource versions and allocated addresses.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

pub const ABSENT: &str = "<absent>";

/// Splits a path into its first step, which is `[index]`, `{fields}` or a name, and the rest.
static STEP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\.?(?:\[([^\]]*)\]|\{(.*)\}|([^.\[{]+))(.*)$").unwrap());
static UID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
static TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9:]{8}Z").unwrap());

/// Follows a path such as `items[*].status.conditions[type=Ready].{status,reason}`.
pub fn select(value: &Value, path: &str) -> Value {
    let Some(step) = STEP.captures(path) else {
        return value.clone();
    };
    let [bracket, fields, name, rest] =
        [1, 2, 3, 4].map(|index| step.get(index).map_or("", |part| part.as_str()));
    let key = if name.is_empty() { bracket } else { name };
    let next = match value {
        Value::Object(_) if !fields.is_empty() => {
            return fields
                .split(',')
                .map(|field| (field, select(value, field)))
                .filter(|(_, found)| found != ABSENT)
                .collect();
        }
        Value::Object(map) if key == "#" => return map.len().into(),
        Value::Array(items) if key == "#" => return items.len().into(),
        Value::String(text) if key == "#" => return text.chars().count().into(),
        Value::Object(map) => map.get(key),
        Value::Array(items) if bracket == "*" => {
            return items.iter().map(|item| select(item, rest)).collect();
        }
        Value::Array(items) => match bracket.split_once('=') {
            Some((field, wanted)) => items.iter().find(|item| select(item, field) == wanted),
            None => item_at(items, bracket),
        },
        _ => None,
    };
    next.map_or(ABSENT.into(), |next| select(next, rest))
}

/// The item at an index, which counts from the end if it is negative.
fn item_at<'a>(items: &'a [Value], index: &str) -> Option<&'a Value> {
    let index: isize = index.parse().ok()?;
    let position = if index < 0 {
        items.len().checked_add_signed(index)?
    } else {
        index as usize
    };
    items.get(position)
}
/// Replaces what differs from run to run.
pub struct Normalizer<'a> {
    /// The names and values of the built-in variables.
    pub variables: &'a [(&'static str, String)],
    pub keep_managed_fields: bool,
}

impl Normalizer<'_> {
    fn text(&self, text: &str) -> String {
        let text = self
            .variables
            .iter()
            .fold(text.to_owned(), |text, (name, value)| {
                text.replace(value, &format!("${{{name}}}"))
            });
        // UIDs and times that a case wrote itself are kept. Such a UID starts with zeros, and such
        // a time is before 2020.
        let text = UID.replace_all(&text, |uid: &Captures| {
            if uid[0].starts_with("00000000") {
                &uid[0]
            } else {
                "<uid>"
            }
            .to_owned()
        });
        TIME.replace_all(&text, |time: &Captures| {
            if &time[0] < "2020" {
                &time[0]
            } else {
                "<time>"
            }
            .to_owned()
        })
        .into_owned()
    }

    /// Normalizes a value that was found under `key`. Lists that have no fixed order are sorted.
    pub fn value(&self, value: &Value, key: &str) -> Value {
        let plain = || super::plain(value);
        let is_allocated = || match key {
            "resourceVersion" | "nodePort" => plain().parse::<u64>().is_ok_and(|number| number > 0),
            "clusterIP" | "clusterIPs" => plain().parse::<std::net::Ipv4Addr>().is_ok(),
            _ => key == "continue" && !plain().is_empty(),
        };
        match value {
            Value::Object(map) => {
                let kept = map
                    .iter()
                    .filter(|(key, _)| self.keep_managed_fields || *key != "managedFields");
                kept.map(|(key, value)| (self.text(key), self.value(value, key)))
                    .collect()
            }
            Value::Array(items) => {
                let mut items: Vec<_> = items.iter().map(|item| self.value(item, key)).collect();
                let order = match key {
                    "causes" => ["field", "reason", "message"],
                    "managedFields" => ["manager", "operation", "subresource"],
                    _ => return items.into(),
                };
                items.sort_by_cached_key(|item| {
                    order.map(|key| item[key].as_str().unwrap_or(ABSENT).to_owned())
                });
                items.dedup();
                items.into()
            }
            Value::String(_) if is_allocated() => format!("<{key}>").into(),
            Value::String(text) => self.text(text).into(),
            _ if is_allocated() => format!("<{key} number>").into(),
            other => other.clone(),
        }
    }
}
