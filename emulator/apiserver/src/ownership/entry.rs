//! The entries of `metadata.managedFields`, kept beside an object and not in its JSON tree.
//!
//! They are read at every write and are often half of an object, so each set of fields is parsed
//! once and then shared.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/managedfields/internal/managedfields.go`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::set::FieldSet;
use crate::json;

/// A set of fields with its JSON. Objects of one kind mostly share a few of these.
#[derive(Debug)]
pub(super) struct Fields {
    pub(super) set: FieldSet,
    json: Box<RawValue>,
}

/// A cache that saves parsing the same sets again at every write. It is only looked up, so its
/// order has no effect.
static PARSED: LazyLock<Mutex<HashMap<Box<str>, Arc<Fields>>>> = LazyLock::new(Mutex::default);
const PARSED_SETS: usize = 2048;
const PARSED_SET_BYTES: usize = 16 << 10;

impl Fields {
    pub(super) fn new(set: FieldSet) -> Arc<Self> {
        let mut json = Vec::with_capacity(128);
        set.write(&mut json);
        Arc::new(Self {
            set,
            json: serde_json::from_slice(&json).expect("a set is written as JSON"),
        })
    }

    fn parse(json: &str) -> Option<Arc<Self>> {
        if let Some(known) = PARSED.lock().get(json) {
            return Some(known.clone());
        }
        let fields = Self::new(FieldSet::from_json(&serde_json::from_str(json).ok()?)?);
        if json.len() <= PARSED_SET_BYTES {
            let mut parsed = PARSED.lock();
            if parsed.len() >= PARSED_SETS {
                parsed.clear();
            }
            parsed.insert(json.into(), fields.clone());
        }
        Some(fields)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// The fields that one manager owns.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(super) manager: String,
    pub(super) operation: Operation,
    pub(super) api_version: String,
    pub(super) time: Option<String>,
    pub(super) subresource: String,
    pub(super) fields: Arc<Fields>,
}

/// An entry as it is written in `managedFields`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Encoded<'a> {
    #[serde(default, skip_serializing_if = "str::is_empty")]
    manager: std::borrow::Cow<'a, str>,
    operation: Operation,
    api_version: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<&'a str>,
    fields_type: &'a str,
    #[serde(borrow, rename = "fieldsV1")]
    fields: Option<&'a RawValue>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    subresource: &'a str,
}

/// Parses a list of entries, or returns `None` if any is malformed.
pub(crate) fn parse(json: &[u8]) -> Option<Vec<Entry>> {
    let entries = serde_json::from_slice::<Vec<Encoded>>(json)
        .ok()?
        .into_iter()
        .map(|entry| {
            if entry.fields_type != "FieldsV1" {
                return None;
            }
            Some(Entry {
                manager: entry.manager.into_owned(),
                operation: entry.operation,
                api_version: entry.api_version.to_owned(),
                time: entry.time.map(str::to_owned),
                subresource: entry.subresource.to_owned(),
                fields: Fields::parse(entry.fields.map_or("{}", RawValue::get))?,
            })
        });
    entries.collect()
}

pub(crate) fn write(entries: &[Entry], out: &mut Vec<u8>) {
    let encoded = entries.iter().map(|entry| Encoded {
        manager: entry.manager.as_str().into(),
        operation: entry.operation,
        api_version: &entry.api_version,
        time: entry.time.as_deref(),
        fields_type: "FieldsV1",
        fields: Some(&entry.fields.json),
        subresource: &entry.subresource,
    });
    json::write(out, &encoded.collect::<Vec<_>>());
}

/// The entries as a JSON list, or null if there are none.
pub(crate) fn to_json(entries: &[Entry]) -> Value {
    if entries.is_empty() {
        return Value::Null;
    }
    let mut bytes = Vec::new();
    write(entries, &mut bytes);
    // Only a set that is nested too deeply cannot be read back. The entries are then left out.
    serde_json::from_slice(&bytes).unwrap_or_default()
}

impl Entry {
    /// Whether two entries belong to the same manager. An updater is a different one in each API
    /// version.
    pub(super) fn same_manager(&self, other: &Self) -> bool {
        (&self.manager, self.operation, &self.subresource)
            == (&other.manager, other.operation, &other.subresource)
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }
}

pub(crate) fn equal_but_for_times(ours: &[Entry], theirs: &[Entry]) -> bool {
    let equal = |a: &Entry, b: &Entry| {
        a.same_manager(b) && a.api_version == b.api_version && a.fields.set == b.fields.set
    };
    ours.len() == theirs.len() && ours.iter().all(|a| theirs.iter().any(|b| equal(a, b)))
}
