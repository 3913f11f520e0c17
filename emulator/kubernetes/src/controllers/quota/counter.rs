//! Counts the objects of any one kind in each namespace, from their metadata alone.
//!
//! This serves the quota limits of the form `count/RESOURCE.GROUP`. A counter is attached to the
//! kind's feed when a quota first names that kind, and queues the quotas of a namespace whenever an
//! object comes or goes there.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/resourcequota/resource_quota_monitor.go`.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Cause, QuotaQueues};
use crate::machinery::{Header, Key, Sink};

/// A kind that cannot be listed, as when its conversion webhook is down, holds up the rest of a
/// quota no longer than this.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct ObjectCounter {
    objects: Mutex<BTreeSet<Key>>,
    is_listed: watch::Sender<bool>,
    queues: QuotaQueues,
}

impl ObjectCounter {
    pub fn new(queues: QuotaQueues) -> Self {
        Self {
            objects: Mutex::default(),
            is_listed: watch::Sender::new(false),
            queues,
        }
    }

    /// How many objects `namespace` has, or `None` if the kind could not be listed in time.
    pub async fn count(&self, namespace: &str) -> Option<usize> {
        let mut is_listed = self.is_listed.subscribe();
        drop(
            tokio::time::timeout(PATIENCE, is_listed.wait_for(|is_listed| *is_listed))
                .await
                .ok()?,
        );
        let objects = self.objects.lock();
        Some(
            objects
                .range(Key::new(namespace, "")..)
                .take_while(|key| key.namespace() == namespace)
                .count(),
        )
    }
}

impl Sink for ObjectCounter {
    fn replace(&self, objects: &[Header<'_>]) {
        *self.objects.lock() = objects.iter().map(Header::key).collect();
        self.is_listed.send_replace(true);
        self.queues.queue_all();
    }

    fn apply(&self, object: &Header<'_>) {
        let is_new = self.objects.lock().insert(object.key());
        if is_new {
            self.queues
                .queue_namespace(object.metadata.namespace, Cause::Addition);
        }
    }

    fn delete(&self, object: &Header<'_>) {
        self.objects.lock().remove(&object.key());
        self.queues
            .queue_namespace(object.metadata.namespace, Cause::Other);
    }
}
