//! Every change of a run, in order.
//!
//! Whatever the backend, each write to the API server becomes an [`Entry`] here, and so does each
//! change of a read-only kind such as `hosts`. Checks follow the journal and never ask the server,
//! so they miss no change, however brief. The trace, the timeline and plans are drawn from it too.
//!
//! The [`Journal`] indexes its entries by resource and by object. `packing` keeps a large one
//! small, and `watched` makes entries out of a watch's events.

mod entry;
mod packing;
mod watched;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

pub(crate) use entry::{
    Change, Entry, GroupResource, Logs, OWN_GROUP, ObjectKey, RESTORER, RecordedRequest, Subject,
    TraceLine, USER, Verb, seconds,
};
use kubestage_sim::Clock;
use packing::Packer;
use parking_lot::Mutex;
use tokio::sync::Notify;
pub(crate) use watched::Watched;

/// A point in a run: before the entry at `index`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Position {
    pub(crate) index: usize,
    pub(crate) time: Duration,
}

impl Position {
    pub(crate) fn after(entry: &Entry) -> Self {
        Self {
            index: entry.index + 1,
            time: entry.time,
        }
    }
}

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
    /// The one copy of `text` that entries share.
    fn shared(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn entries(&self, resource: Option<&GroupResource>) -> &[Arc<Entry>] {
        resource.map_or(&self.all, |resource| {
            self.by_resource
                .get(resource)
                .map_or(&[], |history| &history.all)
        })
    }

    fn next(&self, resource: Option<&GroupResource>, index: usize) -> Option<Arc<Entry>> {
        let entries = self.entries(resource);
        // Every write wakes every reader, and most have nothing new. So look at the last entry
        // before searching.
        entries.last().filter(|last| last.index >= index)?;
        let place = if resource.is_none() {
            index
        } else {
            entries.partition_point(|entry| entry.index < index)
        };
        entries.get(place).cloned()
    }
}

impl Journal {
    pub(crate) fn new(clock: Clock) -> Self {
        Self(Arc::new(Shared {
            clock,
            grown: Notify::new(),
            state: Mutex::default(),
        }))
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
        let Change {
            verb,
            subject,
            subresource,
            author,
            version,
            object,
        } = change;
        let mut state = self.0.state.lock();
        if state.leaves_out_node_leases
            && subject.namespace == "kube-node-lease"
            && subject.resource.plural == "leases"
        {
            return;
        }
        let index = state.all.len();
        let time = self.0.clock.elapsed();
        let subresource = state.shared(subresource);
        let author = state.shared(author);
        let object = state.packer.store(&subject.resource, object);
        let history = state
            .by_resource
            .entry(subject.resource.clone())
            .or_default();
        let own = history.by_object.entry(subject.key()).or_default();
        let known = own.last().filter(|last| *last.subject == subject);
        let subject = known.map_or_else(|| Arc::new(subject), |last| last.subject.clone());
        let entry = Arc::new(Entry {
            index,
            time,
            verb,
            subresource,
            author,
            version,
            object,
            foreign,
            subject,
        });
        own.push(entry.clone());
        history.all.push(entry.clone());
        state.all.push(entry);
        drop(state);
        self.0.grown.notify_waiters();
    }

    pub(crate) fn end(&self) -> Position {
        Position {
            index: self.0.state.lock().all.len(),
            time: self.0.clock.elapsed(),
        }
    }

    /// The first entry from `index` on, of one resource or of any.
    pub(crate) fn next(
        &self,
        resource: Option<&GroupResource>,
        index: usize,
    ) -> Option<Arc<Entry>> {
        self.0.state.lock().next(resource, index)
    }

    /// Like [`Self::next`], but waits for the entry until cluster time `deadline`.
    pub(crate) async fn wait(
        &self,
        resource: Option<&GroupResource>,
        index: usize,
        deadline: Duration,
    ) -> Option<Arc<Entry>> {
        self.wait_until(|state| state.next(resource, index), deadline)
            .await
    }

    /// All entries of one resource, or of any.
    pub(crate) fn entries(&self, resource: Option<&GroupResource>) -> Vec<Arc<Entry>> {
        self.0.state.lock().entries(resource).to_vec()
    }

    /// The last entry before `index` of every object of a resource, deleted ones included.
    pub(crate) fn latest(&self, resource: &GroupResource, index: usize) -> Vec<Arc<Entry>> {
        let state = self.0.state.lock();
        let objects = state
            .by_resource
            .get(resource)
            .into_iter()
            .flat_map(|history| history.by_object.values());
        let mut latest: Vec<_> = objects
            .filter_map(|entries| entries.iter().rfind(|entry| entry.index < index).cloned())
            .collect();
        latest.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        latest
    }

    /// The last entry of an object, unless it has been deleted.
    pub(crate) fn get(&self, resource: &GroupResource, key: &ObjectKey) -> Option<Arc<Entry>> {
        let state = self.0.state.lock();
        state
            .by_resource
            .get(resource)?
            .by_object
            .get(key)?
            .last()
            .filter(|last| last.verb != Verb::Delete)
            .cloned()
    }

    /// The entries of an object before `entry`, in order.
    pub(crate) fn before(&self, entry: &Entry) -> Vec<Arc<Entry>> {
        let state = self.0.state.lock();
        let history = state
            .by_resource
            .get(&entry.resource)
            .and_then(|history| history.by_object.get(&entry.key()));
        history
            .into_iter()
            .flatten()
            .take_while(|earlier| earlier.index < entry.index)
            .cloned()
            .collect()
    }

    /// The entries from `index` on, of any resource.
    pub(crate) fn since(&self, index: usize) -> Vec<Arc<Entry>> {
        self.0
            .state
            .lock()
            .all
            .get(index..)
            .unwrap_or_default()
            .to_vec()
    }

    /// Every resource that has had an object, in order.
    pub(crate) fn resources(&self) -> BTreeSet<GroupResource> {
        self.0.state.lock().by_resource.keys().cloned().collect()
    }

    /// The run's objects of a resource that exist now.
    pub(crate) fn current(
        &self,
        resource: &GroupResource,
    ) -> impl Iterator<Item = Arc<Entry>> + use<> {
        self.latest(resource, usize::MAX)
            .into_iter()
            .filter(|entry| entry.verb != Verb::Delete && !entry.foreign)
    }

    /// Waits for the first change of one object that `wanted` accepts, until cluster time
    /// `deadline`.
    pub(crate) async fn wait_for_object(
        &self,
        resource: &GroupResource,
        key: &ObjectKey,
        wanted: impl Fn(&Entry) -> bool,
        deadline: Duration,
    ) -> Option<Arc<Entry>> {
        let find = |state: &State| {
            state
                .by_resource
                .get(resource)?
                .by_object
                .get(key)?
                .iter()
                .find(|it| wanted(it))
                .cloned()
        };
        self.wait_until(find, deadline).await
    }

    async fn wait_until(
        &self,
        find: impl Fn(&State) -> Option<Arc<Entry>>,
        deadline: Duration,
    ) -> Option<Arc<Entry>> {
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
        let entry = tokio::time::timeout(deadline.saturating_sub(self.0.clock.elapsed()), arrival)
            .await
            .ok();
        entry.filter(|entry| entry.time <= deadline)
    }
}
