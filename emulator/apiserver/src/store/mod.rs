//! The store: serialized objects in key order, a bounded history of changes, and their watches.
//!
//! It stands in for etcd and for the watch cache. One counter gives every write its resource
//! version. The history lets a watch resume, and lets a list show an earlier version by undoing
//! later changes.
//!
//! `object` is the stored form, whose fields `order` sorts. `filter` selects objects, and
//! `watchers` delivers changes.
//!
//! Upstream: `k8s.io/apiserver/pkg/storage/etcd3/store.go`,
//! `k8s.io/apiserver/pkg/storage/cacher/cacher.go`, `watch_cache.go`.
//!
//! Differences: History is bounded by its number of changes and its bytes, and not by its age.

mod filter;
mod object;
mod order;
mod watchers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

pub(crate) use self::filter::{FieldRequirement, FieldSource, Filter};
pub(crate) use self::object::{Stored, key};
use self::watchers::Watchers;
pub(crate) use self::watchers::{Event, Watcher};

/// How much of each resource's past is kept, for watches that resume and lists that are paged.
const HISTORY_CHANGES: usize = 10_000;
const HISTORY_BYTES: usize = 16 << 20;

/// What a write did to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It was created.
    Added,
    /// It was changed.
    Modified,
    /// It was removed.
    Deleted,
}

pub(crate) struct Change {
    pub(crate) kind: ChangeKind,
    /// For a deletion, the last state under the version of the deletion.
    pub(crate) object: Arc<Stored>,
    pub(crate) previous: Option<Arc<Stored>>,
}

/// The version asked for is older than the history, which starts after this one.
pub(crate) struct Expired(pub(crate) u64);

/// The objects of one resource, in all its API versions.
#[derive(Default)]
pub(crate) struct Collection {
    objects: BTreeMap<Arc<str>, Arc<Stored>>,
    /// The keys of the pods on each node.
    by_node: BTreeMap<Box<str>, BTreeSet<Arc<str>>>,
    history: VecDeque<Change>,
    history_bytes: usize,
    /// The version of the last change that was dropped from the history.
    forgotten_until: u64,
    watchers: Watchers,
}

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) resource_version: u64,
    collections: BTreeMap<String, Collection>,
}

impl Store {
    /// The collection with a name such as `pods` or `deployments.apps`.
    pub(crate) fn collection(&mut self, name: &str) -> &mut Collection {
        if !self.collections.contains_key(name) {
            self.collections
                .insert(name.to_owned(), Collection::default());
        }
        self.collections.get_mut(name).expect("it was just added")
    }

    pub(crate) fn get(&self, collection: &str, key: &str) -> Option<&Arc<Stored>> {
        self.collections.get(collection)?.objects.get(key)
    }

    /// The objects of a namespace, or all of them if it is empty.
    pub(crate) fn all<'a>(
        &'a self,
        collection: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Stored>> + use<'a> {
        let filled = self
            .collections
            .get(collection)
            .filter(|collection| !collection.objects.is_empty());
        filled
            .map(|collection| collection.range(namespace, ""))
            .into_iter()
            .flatten()
    }

    /// Stores `object` under the next resource version, or removes it, and tells the watches.
    pub(crate) fn write(
        &mut self,
        collection: &str,
        kind: ChangeKind,
        object: &Stored,
    ) -> Arc<Stored> {
        self.resource_version += 1;
        let object = object.with_version(self.resource_version);
        self.collection(collection).record(kind, object.clone());
        object
    }

    pub(crate) fn close_watches(&mut self) {
        for collection in self.collections.values_mut() {
            collection.close_watches();
        }
    }
}

impl Collection {
    fn record(&mut self, kind: ChangeKind, object: Arc<Stored>) {
        let key = &object.key;
        let previous = match kind {
            ChangeKind::Deleted => self.objects.remove(key),
            _ => self.objects.insert(key.clone(), object.clone()),
        };
        if kind == ChangeKind::Deleted {
            if let Some(keys) = self.by_node.get_mut(&object.node) {
                keys.remove(key);
            }
        } else if !object.node.is_empty()
            && previous
                .as_ref()
                .is_none_or(|previous| previous.node.is_empty())
        {
            self.by_node
                .entry(object.node.clone())
                .or_default()
                .insert(key.clone());
        }
        let change = Change {
            kind,
            object,
            previous,
        };
        self.watchers.notify(&change);
        self.history_bytes += change.object.json.len();
        self.history.push_back(change);
        while self.history.len() > HISTORY_CHANGES || self.history_bytes > HISTORY_BYTES {
            let Some(oldest) = self.history.pop_front() else {
                break;
            };
            self.history_bytes -= oldest.object.json.len();
            self.forgotten_until = oldest.object.resource_version;
        }
    }

    /// The objects of a namespace whose keys sort after `after`.
    fn range<'a>(
        &'a self,
        namespace: &str,
        after: &str,
    ) -> impl Iterator<Item = &'a Arc<Stored>> + use<'a> {
        // `0` is the character after `/`, so all the keys of the namespace lie between these two.
        let first = [namespace, "/"].concat();
        let end = [namespace, "0"].concat();
        let bounds = match namespace {
            "" => (Bound::Excluded(after), Bound::Unbounded),
            _ => (
                Bound::Excluded(after.clamp(first.as_str(), end.as_str())),
                Bound::Included(end.as_str()),
            ),
        };
        self.objects
            .range::<str, _>(bounds)
            .map(|(_, object)| object)
    }

    fn since(&self, version: u64) -> Result<impl DoubleEndedIterator<Item = &Change>, Expired> {
        if version < self.forgotten_until {
            return Err(Expired(self.forgotten_until));
        }
        Ok(self.history.range(
            self.history
                .partition_point(|change| change.object.resource_version <= version)..,
        ))
    }

    /// The matching objects as they were at `version`, in key order, after the key `after`.
    pub(crate) fn list<'a>(
        &'a self,
        filter: &'a Filter,
        version: u64,
        after: &'a str,
    ) -> Result<impl Iterator<Item = &'a Arc<Stored>>, Expired> {
        // Undo the changes since `version`, newest first. That leaves the old state of each object
        // that has changed.
        let mut undone = BTreeMap::new();
        for change in self.since(version)?.rev() {
            undone.insert(&change.object.key, change.previous.as_ref());
        }
        let mut past = undone.into_values().flatten().peekable();
        let candidates: Box<dyn Iterator<Item = _>> =
            match (filter.required("metadata.name"), filter.node()) {
                (Some(name), _) if !filter.namespace.is_empty() => Box::new(
                    self.objects
                        .get(key(&filter.namespace, name).as_str())
                        .into_iter(),
                ),
                (_, Some(node)) => Box::new(
                    self.by_node
                        .get(node)
                        .into_iter()
                        .flatten()
                        .filter_map(|key| self.objects.get(key)),
                ),
                _ => Box::new(self.range(&filter.namespace, after)),
            };
        // Merge those with the objects that have not changed. Both are in key order.
        let mut unchanged = candidates
            .filter(move |object| object.resource_version <= version)
            .peekable();
        let merged = std::iter::from_fn(move || match unchanged.peek() {
            Some(next) => past
                .next_if(|old| old.key < next.key)
                .or_else(|| unchanged.next()),
            None => past.next(),
        });
        Ok(merged.filter(move |object| *object.key > *after && filter.matches(object)))
    }

    /// Starts a watch with the changes after `version`.
    pub(crate) fn watch(&mut self, watcher: &Arc<Watcher>, version: u64) -> Result<(), Expired> {
        for change in self.since(version)? {
            watcher.offer(change);
        }
        self.watchers.add(watcher.clone());
        Ok(())
    }

    pub(crate) fn unwatch(&mut self, watcher: &Arc<Watcher>) {
        self.watchers.remove(watcher);
    }

    pub(crate) fn close_watches(&mut self) {
        self.watchers.close_all();
    }
}
