//! The cache behind an [`Informer`](super::Informer): the objects of one kind, with their indexes
//! and change handlers.
//!
//! The cache does not know the objects' Rust type, so that one copy of its code serves all kinds.
//! Each object has a numbered slot. The ordered maps hold those numbers, so an update leaves the
//! maps alone and a walk needs no look-ups.
//!
//! Upstream: `k8s.io/client-go/tools/cache/thread_safe_store.go`, `shared_informer.go`.
//!
//! Differences: lists are in key order, where client-go's have no fixed order. Handlers are called
//! during the change itself, where client-go gives each handler a queue of its own.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Header, Key, Sink};

/// An object of the cache's kind.
pub(super) type Item = Arc<dyn Any + Send + Sync>;
pub(super) type Handler = Arc<dyn Fn(Option<&Item>, Option<&Item>) + Send + Sync>;
/// Gives the values by which an index finds an object.
pub(super) type Indexer = Box<dyn Fn(&Item) -> Vec<String> + Send>;

type Slot = usize;

/// All that a cache needs of its Rust type.
pub(super) struct Reader {
    pub kind: String,
    pub parse: fn(&str) -> serde_json::Result<Item>,
    pub metadata: fn(&Item) -> &ObjectMeta,
}

pub(super) struct Cache {
    reader: Reader,
    state: Mutex<State>,
    /// True once the first list is in. Its receivers are also woken by each change of an object.
    pub synced: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    items: Vec<Option<Item>>,
    free: Vec<Slot>,
    /// For look-ups, which are far quicker in a hash map than in a tree. Walks use `order`.
    slots: HashMap<Key, Slot>,
    order: BTreeMap<Key, Slot>,
    handlers: Arc<Vec<Handler>>,
    indexes: Vec<Buckets>,
    /// Wakes those who wait for a change of one object.
    subscribers: HashMap<Key, watch::Sender<()>>,
}

/// One index: for each value, the objects that have it.
struct Buckets {
    name: &'static str,
    values: Indexer,
    members: HashMap<String, BTreeMap<Key, Slot>>,
}

impl Buckets {
    fn update(&mut self, key: &Key, slot: Slot, old: Option<&Item>, new: Option<&Item>) {
        let old = old.map(&self.values).unwrap_or_default();
        let new = new.map(&self.values).unwrap_or_default();
        if old == new {
            return;
        }
        for value in old {
            let Some(members) = self.members.get_mut(&value) else {
                continue;
            };
            members.remove(key);
            if members.is_empty() {
                self.members.remove(&value);
            }
        }
        for value in new {
            self.members
                .entry(value)
                .or_default()
                .insert(key.clone(), slot);
        }
    }
}

impl State {
    fn items_in<'a>(&self, slots: impl Iterator<Item = &'a Slot>) -> Vec<Item> {
        slots.filter_map(|slot| self.items[*slot].clone()).collect()
    }

    /// The slot of `key`, which gets an empty one if it has none.
    fn slot_for(&mut self, key: &Key) -> Slot {
        if let Some(slot) = self.slots.get(key) {
            return *slot;
        }
        let slot = self.free.pop().unwrap_or(self.items.len());
        if slot == self.items.len() {
            self.items.push(None);
        }
        self.slots.insert(key.clone(), slot);
        self.order.insert(key.clone(), slot);
        slot
    }

    /// Stores or removes an object, and gives the one that was there.
    fn replace(&mut self, key: &Key, new: Option<&Item>) -> Option<Item> {
        let slot = self.slot_for(key);
        let old = std::mem::replace(&mut self.items[slot], new.cloned());
        if new.is_none() {
            self.slots.remove(key);
            self.order.remove(key);
            self.free.push(slot);
        }
        for index in self.indexes.iter_mut() {
            index.update(key, slot, old.as_ref(), new);
        }
        if let Some(subscribers) = self.subscribers.get(key) {
            let sent = subscribers.send(());
            if sent.is_err() {
                // Nobody waits for this object any more.
                self.subscribers.remove(key);
            }
        }
        old
    }
}

impl Cache {
    pub fn new(reader: Reader) -> Self {
        Self {
            reader,
            state: Mutex::default(),
            synced: watch::Sender::new(false),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Item> {
        let state = self.state.lock();
        state.items[*state.slots.get(key)?].clone()
    }

    pub fn count(&self) -> usize {
        self.state.lock().slots.len()
    }

    /// All objects in key order. The other lists have that order too.
    pub fn list(&self) -> Vec<Item> {
        let state = self.state.lock();
        state.items_in(state.order.values())
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Item> {
        let state = self.state.lock();
        let from = state.order.range(Key::new(namespace, "")..);
        state.items_in(
            from.take_while(|(key, _)| key.namespace() == namespace)
                .map(|(_, slot)| slot),
        )
    }

    /// The position of the index called `name`, which is built from `values` the first time it is
    /// asked for.
    pub fn index(&self, name: &'static str, values: Indexer) -> usize {
        let mut state = self.state.lock();
        if let Some(position) = state.indexes.iter().position(|index| index.name == name) {
            return position;
        }
        let mut buckets = Buckets {
            name,
            values,
            members: HashMap::new(),
        };
        for (key, slot) in &state.order {
            buckets.update(key, *slot, None, state.items[*slot].as_ref());
        }
        state.indexes.push(buckets);
        state.indexes.len() - 1
    }

    pub fn indexed(&self, index: usize, value: &str) -> Vec<Item> {
        let state = self.state.lock();
        state.indexes[index]
            .members
            .get(value)
            .map(|members| state.items_in(members.values()))
            .unwrap_or_default()
    }

    pub fn count_indexed(&self, index: usize, value: &str) -> usize {
        self.state.lock().indexes[index]
            .members
            .get(value)
            .map_or(0, BTreeMap::len)
    }

    /// Also calls `handler` at once for the objects that are already cached.
    pub fn add_handler(&self, handler: Handler) {
        Arc::make_mut(&mut self.state.lock().handlers).push(handler.clone());
        for item in self.list().iter() {
            handler(None, Some(item));
        }
    }

    pub fn changes_of(&self, key: &Key) -> watch::Receiver<()> {
        self.state
            .lock()
            .subscribers
            .entry(key.clone())
            .or_default()
            .subscribe()
    }

    fn set(&self, key: &Key, new: Option<Item>) {
        let mut state = self.state.lock();
        let old = state.replace(key, new.as_ref());
        let handlers = state.handlers.clone();
        // A handler may read this cache.
        drop(state);
        if old.is_some() || new.is_some() {
            for handler in handlers.iter() {
                handler(old.as_ref(), new.as_ref());
            }
            self.synced.send_modify(|_| {});
        }
    }
}

impl Sink for Cache {
    fn replace(&self, objects: &[Header<'_>]) {
        let present: BTreeSet<Key> = objects.iter().map(Header::key).collect();
        let gone: Vec<Key> = self
            .state
            .lock()
            .order
            .keys()
            .filter(|key| !present.contains(key))
            .cloned()
            .collect();
        for key in &gone {
            self.set(key, None);
        }
        for object in objects {
            self.apply(object);
        }
        self.synced.send_replace(true);
    }

    fn apply(&self, object: &Header<'_>) {
        let key = object.key();
        let cached = self.get(&key);
        if let Some(cached) = cached.as_ref().map(self.reader.metadata) {
            if cached.resource_version.as_deref() == Some(object.metadata.resource_version) {
                return;
            }
            // An object with another UID is a new one, so handlers must see the old one go first.
            if cached.uid.as_deref() != Some(object.metadata.uid) {
                self.set(&key, None);
            }
        }
        match (self.reader.parse)(&object.without_managed_fields()) {
            Ok(parsed) => self.set(&key, Some(parsed)),
            Err(error) => {
                tracing::warn!(kind = %self.reader.kind, %key, %error, "the fakes cannot read this object")
            }
        }
    }

    fn delete(&self, object: &Header<'_>) {
        self.set(&object.key(), None);
    }

    fn close(&self) {
        let handlers = std::mem::take(&mut self.state.lock().handlers);
        drop(handlers);
    }
}
