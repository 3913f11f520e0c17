//! Delivers changes to watches.
//!
//! Watches are indexed by the name, node or namespace that they select, so a write is offered only
//! to those that could want it. Each has a bounded queue, and a write never waits for one.
//!
//! Upstream: `k8s.io/apiserver/pkg/storage/cacher/cacher.go`, `cache_watcher.go`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::filter::Index;
use super::{Change, ChangeKind, Filter, Stored};

/// A watch with more than this waiting is dropped. Its client resumes from what it last saw.
const QUEUE_BYTES: usize = 32 << 20;

pub(crate) type Event = (ChangeKind, Arc<Stored>);

pub(crate) struct Watcher {
    filter: Filter,
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<Event>,
    bytes: usize,
    closed: bool,
}

impl Watcher {
    pub(crate) fn new(filter: Filter) -> Arc<Self> {
        Arc::new(Self {
            filter,
            queue: Mutex::default(),
            wake: Notify::new(),
        })
    }

    /// Queues the event that this watch sees of `change`. An object that enters or leaves the
    /// selection counts as added or deleted.
    pub(super) fn offer(&self, change: &Change) {
        let matches_now = change.kind != ChangeKind::Deleted && self.filter.matches(&change.object);
        let event = match (
            change
                .previous
                .as_ref()
                .filter(|previous| self.filter.matches(previous)),
            matches_now,
        ) {
            (None, false) => return,
            (None, true) => (ChangeKind::Added, change.object.clone()),
            (Some(_), true) => (ChangeKind::Modified, change.object.clone()),
            (Some(_), false) if change.kind == ChangeKind::Deleted => {
                (ChangeKind::Deleted, change.object.clone())
            }
            (Some(previous), false) => (
                ChangeKind::Deleted,
                previous.with_version(change.object.resource_version),
            ),
        };
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        queue.bytes += event.1.json.len();
        queue.events.push_back(event);
        if queue.bytes > QUEUE_BYTES {
            *queue = Queue {
                closed: true,
                ..Queue::default()
            };
        }
        self.wake.notify_one();
    }

    /// Ends the watch once it has delivered what it holds.
    pub(crate) fn close(&self) {
        self.queue.lock().closed = true;
        self.wake.notify_one();
    }

    /// Whether the watch is open and has delivered everything.
    pub(crate) fn is_current(&self) -> bool {
        let queue = self.queue.lock();
        queue.events.is_empty() && !queue.closed
    }

    /// The next few events, or `None` once the watch has ended.
    pub(crate) async fn next(&self, most: usize) -> Option<Vec<Event>> {
        loop {
            {
                let mut queue = self.queue.lock();
                let count = queue.events.len().min(most);
                let events: Vec<_> = queue.events.drain(..count).collect();
                queue.bytes -= events
                    .iter()
                    .map(|(_, object)| object.json.len())
                    .sum::<usize>();
                if count > 0 || queue.closed {
                    return (count > 0).then_some(events);
                }
            }
            self.wake.notified().await;
        }
    }
}

/// The watches of one collection, by index and key.
#[derive(Default)]
pub(super) struct Watchers([BTreeMap<String, Vec<Arc<Watcher>>>; 3]);

impl Watchers {
    pub(super) fn add(&mut self, watcher: Arc<Watcher>) {
        let (index, key) = watcher.filter.index();
        self.0[index as usize]
            .entry(key.to_owned())
            .or_default()
            .push(watcher);
    }

    pub(super) fn remove(&mut self, watcher: &Arc<Watcher>) {
        let (index, key) = watcher.filter.index();
        let index = &mut self.0[index as usize];
        if let Some(watchers) = index.get_mut(key) {
            watchers.retain(|each| !Arc::ptr_eq(each, watcher));
            if watchers.is_empty() {
                index.remove(key);
            }
        }
    }

    pub(super) fn close_all(&mut self) {
        for watcher in std::mem::take(&mut self.0)
            .iter()
            .flat_map(BTreeMap::values)
            .flatten()
        {
            watcher.close();
        }
    }

    /// A pod never leaves its node, so the new object's keys reach every watch that saw the old
    /// one.
    pub(super) fn notify(&self, change: &Change) {
        let object = &change.object;
        let offer = |index: Index, key: &str| {
            for watcher in self.0[index as usize].get(key).into_iter().flatten() {
                watcher.offer(change);
            }
        };
        offer(Index::Name, object.name());
        offer(Index::Node, &object.node);
        offer(Index::Namespace, "");
        if !object.namespace().is_empty() {
            offer(Index::Namespace, object.namespace());
        }
    }
}
