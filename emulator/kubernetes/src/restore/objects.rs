//! The objects of a dump, by kind and name.
//!
//! They stay JSON, so that the fields which no Rust type names are kept. Code that edits an object
//! must first make sure, with [`Objects::keep_readable`], that it has the shape of its kind.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kubestage_sim::Seed;
use serde_json::{Value, json};

use super::{Remarks, scrubbed};
use crate::host::uuid;
use crate::machinery::typed;
use crate::machinery::{Key, Object};
use crate::pod::NodeExt;

/// The start of 2100. A later time in a dump is a mistake, and a clock that started there could
/// overflow.
const LATEST: Timestamp = Timestamp::constant(4_102_444_800, 0);

/// A kind in any version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
        }
    }

    fn of<K: Object>() -> Self {
        Self::new(&K::group(&()), &K::kind(&()))
    }

    fn of_object(object: &Value) -> Self {
        let group = object["apiVersion"]
            .as_str()
            .and_then(|version| version.split_once('/'));
        Self::new(
            group.map_or("", |(group, _)| group),
            object["kind"].as_str().unwrap_or_default(),
        )
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.kind, self.group)
    }
}

/// The objects of a dump. Each has metadata that can be read, and a UID.
#[derive(Debug, Default)]
pub struct Objects(BTreeMap<GroupKind, BTreeMap<Key, Value>>);

impl Objects {
    pub fn new(all: Vec<Value>, remarks: &mut Remarks) -> Self {
        let mut objects = Self::default();
        for mut object in all {
            scrubbed::mend_times(&mut object);
            match typed::<ObjectMeta>(&object["metadata"]) {
                Ok(_) => objects.add(object),
                Err(_) => leave_out(&object, remarks),
            }
        }
        objects
    }

    /// Adds an object, unless there is one of its kind and name.
    pub fn add(&mut self, mut object: Value) {
        let metadata = &object["metadata"];
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let kind = GroupKind::of_object(&object);
        let key = Key::new(text("namespace"), text("name"));
        if text("uid").is_empty() {
            object["metadata"]["uid"] =
                uuid(&mut Seed::default().rng(format!("{kind} {key}"))).into();
        }
        self.0.entry(kind).or_default().entry(key).or_insert(object);
    }

    /// Like [`add`](Self::add), for an object with a Rust type.
    pub fn ensure<K: Object>(&mut self, object: &K) {
        self.add(json!(object));
    }

    pub fn has<K: Object>(&self, key: &Key) -> bool {
        self.0
            .get(&GroupKind::of::<K>())
            .is_some_and(|objects| objects.contains_key(key))
    }

    pub fn get<K: Object>(&self, key: &Key) -> Option<K> {
        typed::<K>(self.0.get(&GroupKind::of::<K>())?.get(key)?).ok()
    }

    /// The objects of a kind that fit its Rust type, in order of namespace and name.
    pub fn list<K: Object>(&self) -> Vec<K> {
        let objects = self
            .0
            .get(&GroupKind::of::<K>())
            .into_iter()
            .flat_map(BTreeMap::values);
        objects
            .filter_map(|object| typed::<K>(object).ok())
            .collect()
    }

    pub fn raw_mut<K: Object>(&mut self) -> &mut BTreeMap<Key, Value> {
        self.of_kind_mut(GroupKind::of::<K>())
    }

    pub fn of_kind_mut(&mut self, kind: GroupKind) -> &mut BTreeMap<Key, Value> {
        self.0.entry(kind).or_default()
    }

    /// Each kind that has objects, with them.
    pub fn by_kind(&self) -> impl Iterator<Item = (&GroupKind, &BTreeMap<Key, Value>)> {
        self.0.iter().filter(|(_, objects)| !objects.is_empty())
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// Takes out the objects of a kind that do not fit its Rust type, each with a warning.
    pub fn keep_readable<K: Object>(&mut self, remarks: &mut Remarks) {
        let fits = |object: &Value| typed::<K>(object).is_ok();
        let unreadable = self.raw_mut::<K>().extract_if(.., |_, object| {
            if fits(object) {
                return false;
            }
            // Go writes an empty list as null.
            remove_nulls(object);
            !fits(object)
        });
        for (_, object) in unreadable {
            leave_out(&object, remarks);
        }
    }

    /// The last moment that the dump tells of, which is about when it was made.
    pub fn newest_time(&self) -> Option<Timestamp> {
        let creations = self.all().filter_map(|object| {
            object["metadata"]["creationTimestamp"]
                .as_str()?
                .parse()
                .ok()
        });
        let nodes = self.list::<Node>();
        let heartbeats = nodes
            .iter()
            .filter_map(|node| Some(node.condition("Ready")?.last_heartbeat_time.as_ref()?.0));
        creations
            .chain(heartbeats)
            .filter(|time| (Timestamp::UNIX_EPOCH..LATEST).contains(time))
            .max()
    }
}

fn remove_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(remove_nulls);
        }
        _ => {}
    }
}

/// Warns that an object is left out. The warning omits the parser's error, which quotes a value
/// that may be a secret.
fn leave_out(object: &Value, remarks: &mut Remarks) {
    let text = |pointer| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    let key = Key::new(text("/metadata/namespace"), text("/metadata/name"));
    let kind = text("/kind");
    remarks.warnings.push(format!(
        "{kind} {key} is left out, as it does not fit the schema of its kind"
    ));
}
