//! Every change of a run, in order. Checks follow it, and the trace and the timeline are drawn from it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use kubestage_sim::Clock;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};
use tokio::sync::Notify;

use crate::{
    packing::{Packer, Stored},
    redact::Redactor,
};

/// The group of the read-only kinds, which show what the API does not.
pub(crate) const OWN_GROUP: &str = "kubestage";

/// Names a resource in any version.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupResource {
    pub(crate) group: String,
    pub(crate) plural: String,
}

impl GroupResource {
    pub(crate) fn new(group: &str, plural: &str) -> Self {
        Self { group: group.to_owned(), plural: plural.to_owned() }
    }

    pub(crate) fn own(plural: &str) -> Self {
        Self::new(OWN_GROUP, plural)
    }

    /// The resource that holds its objects. Two groups serve the same Events.
    pub(crate) fn stored_as(&self) -> Self {
        if self.is("events.k8s.io", "events") { Self::new("", "events") } else { self.clone() }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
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

/// A [`Change`], with its place in the run. A large run has millions, so they share their texts.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) index: usize,
    pub(crate) time: Duration,
    pub(crate) verb: Verb,
    pub(crate) subresource: Arc<str>,
    pub(crate) author: Arc<str>,
    pub(crate) version: u64,
    pub(crate) object: Stored,
    /// Whether it is of somebody else's object. Only a check that names it sees it, and no report does.
    pub(crate) foreign: bool,
    subject: Arc<Subject>,
}

impl std::ops::Deref for Entry {
    type Target = Subject;

    fn deref(&self) -> &Subject {
        &self.subject
    }
}

/// A write as `trace.jsonl` and the `writes` kind show it.
#[derive(Serialize, schemars::JsonSchema)]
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
    pub(crate) fn value(&self) -> Value {
        self.read().unwrap_or_default()
    }

    /// The object with a Rust type. It is read from text, for which the fakes have the code of Kubernetes' types already.
    pub(crate) fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(str::from_utf8(&self.object.json()).ok()?).ok()
    }

    /// Whether it is one of the run's writes to the API, and neither a change of a read-only kind nor a dump's object.
    pub(crate) fn is_write(&self) -> bool {
        self.resource.group != OWN_GROUP && !self.foreign && &*self.author != crate::dump::RESTORER
    }

    /// Whether a healthy, idle cluster makes such changes too.
    pub(crate) fn is_heartbeat(&self) -> bool {
        // A real backend tells no authors.
        let by_kubelet = self.author.is_empty() || self.author.starts_with("system:node:");
        match (self.resource.group.as_str(), self.resource.plural.as_str()) {
            ("coordination.k8s.io", "leases") | ("" | "events.k8s.io", "events") | (OWN_GROUP, "requests") => true,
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

    fn trace_line_with(&self, object: &[u8]) -> TraceLine<'_> {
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
            object: serde_json::from_slice(object).unwrap_or_default(),
        }
    }
}

/// Seconds, to the millisecond.
pub(crate) fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1e3
}

/// A point in a run: before the entry at `index`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Position {
    pub(crate) index: usize,
    pub(crate) time: Duration,
}

impl Position {
    pub(crate) fn after(entry: &Entry) -> Self {
        Self { index: entry.index + 1, time: entry.time }
    }
}

/// An object's namespace and name.
pub(crate) type ObjectKey = (String, String);

#[derive(Clone)]
pub(crate) struct Journal(Arc<Shared>);

struct Shared {
    clock: Clock,
    grown: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    leaves_out_node_leases: bool,
    packer: Packer,
    texts: HashSet<Arc<str>>,
    all: Vec<Arc<Entry>>,
    by_resource: HashMap<GroupResource, History>,
}

#[derive(Default)]
struct History {
    all: Vec<Arc<Entry>>,
    by_object: HashMap<ObjectKey, Vec<Arc<Entry>>>,
}

impl State {
    fn shared(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn entries(&self, resource: Option<&GroupResource>) -> &[Arc<Entry>] {
        resource.map_or(&self.all, |resource| self.by_resource.get(resource).map_or(&[], |history| &history.all))
    }

    fn next(&self, resource: Option<&GroupResource>, index: usize) -> Option<Arc<Entry>> {
        let entries = self.entries(resource);
        // Every write wakes every reader, and most have nothing new.
        entries.last().filter(|last| last.index >= index)?;
        let place = if resource.is_none() { index } else { entries.partition_point(|entry| entry.index < index) };
        entries.get(place).cloned()
    }
}

impl Journal {
    pub(crate) fn new(clock: Clock) -> Self {
        Self(Arc::new(Shared { clock, grown: Notify::new(), state: Mutex::default() }))
    }

    /// From now on, it keeps none of the kubelets' heartbeats.
    pub(crate) fn leave_out_node_leases(&self) {
        self.0.state.lock().leaves_out_node_leases = true;
    }

    /// Appends a change. Any thread may call it.
    pub(crate) fn record(&self, change: Change) {
        self.record_as(change, false);
    }

    /// Appends a change, which may be [foreign](Entry::foreign).
    pub(crate) fn record_as(&self, change: Change, foreign: bool) {
        let Change { verb, subject, subresource, author, version, object } = change;
        let mut state = self.0.state.lock();
        if state.leaves_out_node_leases && subject.namespace == "kube-node-lease" && subject.resource.plural == "leases"
        {
            return;
        }
        let index = state.all.len();
        let time = self.0.clock.elapsed();
        let subresource = state.shared(subresource);
        let author = state.shared(author);
        let object = state.packer.store(&subject.resource, object);
        let history = state.by_resource.entry(subject.resource.clone()).or_default();
        let own = history.by_object.entry(subject.key()).or_default();
        let known = own.last().filter(|last| *last.subject == subject);
        let subject = known.map_or_else(|| Arc::new(subject), |last| last.subject.clone());
        let entry = Arc::new(Entry { index, time, verb, subresource, author, version, object, foreign, subject });
        own.push(entry.clone());
        history.all.push(entry.clone());
        state.all.push(entry);
        drop(state);
        self.0.grown.notify_waiters();
    }

    pub(crate) fn end(&self) -> Position {
        Position { index: self.0.state.lock().all.len(), time: self.0.clock.elapsed() }
    }

    /// The first entry from `index` on, of one resource or of any.
    pub(crate) fn next(&self, resource: Option<&GroupResource>, index: usize) -> Option<Arc<Entry>> {
        self.0.state.lock().next(resource, index)
    }

    /// Like [`Self::next`], but waits for the entry until cluster time `deadline`.
    pub(crate) async fn wait(
        &self,
        resource: Option<&GroupResource>,
        index: usize,
        deadline: Duration,
    ) -> Option<Arc<Entry>> {
        self.wait_until(|state| state.next(resource, index), deadline).await
    }

    /// All entries of one resource, or of any.
    pub(crate) fn entries(&self, resource: Option<&GroupResource>) -> Vec<Arc<Entry>> {
        self.0.state.lock().entries(resource).to_vec()
    }

    /// The last entry before `index` of every object of a resource, deleted ones included.
    pub(crate) fn latest(&self, resource: &GroupResource, index: usize) -> Vec<Arc<Entry>> {
        let state = self.0.state.lock();
        let objects = state.by_resource.get(resource).into_iter().flat_map(|history| history.by_object.values());
        let mut latest: Vec<_> =
            objects.filter_map(|entries| entries.iter().rfind(|entry| entry.index < index).cloned()).collect();
        latest.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        latest
    }

    /// The last entry of an object, unless it has been deleted.
    pub(crate) fn get(&self, resource: &GroupResource, key: &ObjectKey) -> Option<Arc<Entry>> {
        let state = self.0.state.lock();
        state.by_resource.get(resource)?.by_object.get(key)?.last().filter(|last| last.verb != Verb::Delete).cloned()
    }

    /// The entries of an object before `entry`, in order.
    pub(crate) fn before(&self, entry: &Entry) -> Vec<Arc<Entry>> {
        let state = self.0.state.lock();
        let history = state.by_resource.get(&entry.resource).and_then(|history| history.by_object.get(&entry.key()));
        history.into_iter().flatten().take_while(|earlier| earlier.index < entry.index).cloned().collect()
    }

    /// The entries from `index` on, of any resource.
    pub(crate) fn since(&self, index: usize) -> Vec<Arc<Entry>> {
        self.0.state.lock().all.get(index..).unwrap_or_default().to_vec()
    }

    /// Every resource that has had an object, in order.
    pub(crate) fn resources(&self) -> BTreeSet<GroupResource> {
        self.0.state.lock().by_resource.keys().cloned().collect()
    }

    /// The run's objects of a resource that exist now.
    pub(crate) fn current(&self, resource: &GroupResource) -> impl Iterator<Item = Arc<Entry>> + use<> {
        self.latest(resource, usize::MAX).into_iter().filter(|entry| entry.verb != Verb::Delete && !entry.foreign)
    }

    /// Waits for the first change of one object that `wanted` accepts, until cluster time `deadline`.
    pub(crate) async fn wait_for_object(
        &self,
        resource: &GroupResource,
        key: &ObjectKey,
        wanted: impl Fn(&Entry) -> bool,
        deadline: Duration,
    ) -> Option<Arc<Entry>> {
        let find =
            |state: &State| state.by_resource.get(resource)?.by_object.get(key)?.iter().find(|it| wanted(it)).cloned();
        self.wait_until(find, deadline).await
    }

    async fn wait_until(&self, find: impl Fn(&State) -> Option<Arc<Entry>>, deadline: Duration) -> Option<Arc<Entry>> {
        let arrival = async {
            loop {
                let grown = self.0.grown.notified();
                let found = find(&self.0.state.lock());
                match found {
                    Some(entry) => return entry,
                    None => grown.await,
                }
            }
        };
        let entry = tokio::time::timeout(deadline.saturating_sub(self.0.clock.elapsed()), arrival).await.ok();
        entry.filter(|entry| entry.time <= deadline)
    }

    /// Writes the trace: a line of JSON for every write.
    pub(crate) fn write_trace(&self, redactor: &Redactor, mut out: impl Write) -> io::Result<()> {
        for entry in self.entries(None).iter().filter(|entry| entry.is_write()) {
            serde_json::to_writer(&mut out, &entry.trace_line_with(&redactor.json(entry)))?;
            out.write_all(b"\n")?;
        }
        out.flush()
    }
}
