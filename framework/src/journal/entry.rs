//! One entry of the journal: a change of one object, with its time and its author.
//!
//! An entry holds the whole object after the change, as JSON, and parses it only when asked.
//! Besides the API's resources there are the read-only kinds, in the group [`OWN_GROUP`], which
//! show what the API does not.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::packing::Stored;

/// The group of the read-only kinds.
pub(crate) const OWN_GROUP: &str = "kubestage";
/// The author of the steps' writes, and their field manager.
pub(crate) const USER: &str = "kubestage";
/// The author of the writes that put a dump's objects into the store.
pub(crate) const RESTORER: &str = "system:kubestage:dump";

/// Gives the log of an entry's object: a pod, a host or the install. Logs are not in the journal
/// themselves.
pub(crate) type Logs = Arc<dyn Fn(&Entry) -> String + Send + Sync>;

/// Names a resource in any version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupResource {
    pub(crate) group: String,
    pub(crate) plural: String,
}

impl GroupResource {
    pub(crate) fn new(group: &str, plural: &str) -> Self {
        Self {
            group: group.to_owned(),
            plural: plural.to_owned(),
        }
    }

    pub(crate) fn own(plural: &str) -> Self {
        Self::new(OWN_GROUP, plural)
    }

    /// The resource that holds its objects. Two groups serve the same Events.
    pub(crate) fn stored_as(&self) -> Self {
        if self.is("events.k8s.io", "events") {
            Self::new("", "events")
        } else {
            self.clone()
        }
    }

    pub(crate) fn is(&self, group: &str, plural: &str) -> bool {
        self.plural == plural && self.group == group
    }
}

impl std::fmt::Display for GroupResource {
    /// As kubectl takes it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.group.as_str() {
            "" | OWN_GROUP => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verb {
    Create,
    Update,
    Delete,
}

/// One change of one object.
pub(crate) struct Change<'a> {
    pub(crate) verb: Verb,
    pub(crate) subject: Subject,
    pub(crate) subresource: &'a str,
    /// Empty where the backend cannot tell.
    pub(crate) author: &'a str,
    /// The resource version; 0 for the read-only kinds.
    pub(crate) version: u64,
    /// JSON. After a deletion, the last state.
    pub(crate) object: Bytes,
}

/// The object that a change is of.
#[derive(Debug, PartialEq)]
pub(crate) struct Subject {
    pub(crate) resource: GroupResource,
    pub(crate) kind: String,
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Subject {
    pub(crate) fn key(&self) -> ObjectKey {
        (self.namespace.clone(), self.name.clone())
    }
}

/// A [`Change`], with its place in the run. A large run has millions of entries, so they share
/// their texts.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) index: usize,
    pub(crate) time: Duration,
    pub(crate) verb: Verb,
    pub(crate) subresource: Arc<str>,
    pub(crate) author: Arc<str>,
    pub(crate) version: u64,
    pub(crate) object: Stored,
    /// Whether it is of somebody else's object. Only a check that names it sees it, and no report
    /// does.
    pub(crate) foreign: bool,
    pub(super) subject: Arc<Subject>,
}

impl std::ops::Deref for Entry {
    type Target = Subject;

    fn deref(&self) -> &Subject {
        &self.subject
    }
}

/// A write as `trace.jsonl` and the `writes` kind show it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct TraceLine<'a> {
    /// Cluster seconds since power-on.
    time: f64,
    author: &'a str,
    verb: Verb,
    group: &'a str,
    resource: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    subresource: &'a str,
    #[schemars(with = "Value")]
    object: Box<RawValue>,
}

impl Entry {
    /// The object as JSON. It is null only for an object that is nested too deeply to be parsed.
    pub(crate) fn value(&self) -> Value {
        self.read().unwrap_or(Value::Null)
    }

    /// The object with a Rust type, if it fits that. It is parsed from a `str`, as the fakes parse
    /// it, so that the compiler makes the code for Kubernetes' types only once.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(str::from_utf8(&self.object.json()).ok()?).ok()
    }

    /// Whether it is one of the run's writes to the API, and neither a change of a read-only kind
    /// nor a dump's object.
    pub(crate) fn is_write(&self) -> bool {
        self.resource.group != OWN_GROUP && !self.foreign && &*self.author != RESTORER
    }

    /// Whether a healthy, idle cluster makes such changes too.
    pub(crate) fn is_heartbeat(&self) -> bool {
        // A real backend tells no authors.
        let by_kubelet = self.author.is_empty() || self.author.starts_with("system:node:");
        match (self.resource.group.as_str(), self.resource.plural.as_str()) {
            ("coordination.k8s.io", "leases")
            | ("" | "events.k8s.io", "events")
            | (OWN_GROUP, "requests") => true,
            ("", "nodes") if &*self.subresource == "status" && by_kubelet => true,
            _ => self.foreign,
        }
    }

    /// `Kind/name`, with the namespace if there is one.
    pub(crate) fn title(&self) -> String {
        match self.namespace.as_str() {
            "" => format!("{}/{}", self.kind, self.name),
            namespace => format!("{}/{} in {namespace}", self.kind, self.name),
        }
    }

    pub(crate) fn trace_line(&self) -> TraceLine<'_> {
        self.trace_line_with(&self.object.json())
    }

    /// The line with other JSON for the object, such as the redacted one.
    pub(crate) fn trace_line_with(&self, object: &[u8]) -> TraceLine<'_> {
        TraceLine {
            time: seconds(self.time),
            author: &self.author,
            verb: self.verb,
            group: &self.resource.group,
            resource: &self.resource.plural,
            kind: &self.kind,
            namespace: &self.namespace,
            name: &self.name,
            subresource: &self.subresource,
            object: serde_json::from_slice(object).expect("the journal holds only JSON"),
        }
    }
}

/// Seconds, to the millisecond.
pub(crate) fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1e3
}

/// An object's namespace and name.
pub(crate) type ObjectKey = (String, String);

/// A call to a mock, as the `requests` kind shows it.
#[derive(Serialize, JsonSchema)]
pub(crate) struct RecordedRequest {
    /// The mock's name, without `.mock`.
    pub(crate) mock: String,
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) query: BTreeMap<String, String>,
    /// By lowercase name.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
    /// The body, if it is JSON.
    pub(crate) json: Value,
    /// The status of the answer: 404 if no rule matched.
    pub(crate) status: u16,
}
