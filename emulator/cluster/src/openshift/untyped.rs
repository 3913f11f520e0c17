//! Follows a kind that has no Rust type, and so no informer.

use kubestage_kubernetes::machinery::{Header, Key, Queue, Sink};

/// Queues the key of each object that something happens to.
pub(super) struct Enqueuer {
    /// Those that come or change.
    pub changed: Queue<Key>,
    pub deleted: Option<Queue<Key>>,
}

impl Sink for Enqueuer {
    fn replace(&self, objects: &[Header<'_>]) {
        objects.iter().for_each(|object| self.apply(object));
    }

    fn apply(&self, object: &Header<'_>) {
        self.changed.add(object.key());
    }

    fn delete(&self, object: &Header<'_>) {
        self.deleted.iter().for_each(|queue| queue.add(object.key()));
    }
}
