//! Watches a kind that has no Rust type, and so no informer.
//!
//! An [`Enqueuer`] is attached to the kind's feed and queues the key of each object that changes.
//! It keeps no objects, only their keys, so the controller reads each object from the API server.

use std::collections::BTreeSet;

use kubestage_kubernetes::machinery::{Header, Key, Queue, Sink};
use parking_lot::Mutex;

/// Queues the key of each object that something happens to.
pub(super) struct Enqueuer {
    /// Gets the keys of the objects that are created or changed.
    changed: Queue<Key>,
    deleted: Option<Queue<Key>>,
    /// What it has seen to exist. If a new list lacks one of these, the watch has missed its
    /// deletion.
    known: Mutex<BTreeSet<Key>>,
}

impl Enqueuer {
    pub fn new(changed: Queue<Key>, deleted: Option<Queue<Key>>) -> Self {
        Self {
            changed,
            deleted,
            known: Mutex::default(),
        }
    }

    /// Notes an object that the caller has made. It may be deleted before any watch has shown it.
    pub fn note(&self, key: Key) {
        self.known.lock().insert(key);
    }

    fn report_deletion(&self, key: Key) {
        if let Some(queue) = &self.deleted {
            queue.add(key);
        }
    }
}

impl Sink for Enqueuer {
    fn replace(&self, objects: &[Header<'_>]) {
        let mut missing = std::mem::take(&mut *self.known.lock());
        for object in objects {
            missing.remove(&object.key());
            self.apply(object);
        }
        missing
            .into_iter()
            .for_each(|key| self.report_deletion(key));
    }

    fn apply(&self, object: &Header<'_>) {
        self.note(object.key());
        self.changed.add(object.key());
    }

    fn delete(&self, object: &Header<'_>) {
        self.known.lock().remove(&object.key());
        self.report_deletion(object.key());
    }
}
