//! Counts the objects of any one kind in each namespace, from their metadata alone.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Alarm, Cause};
use crate::machinery::{Header, Key, Sink};

/// A kind that cannot be listed, as when its conversion webhook is down, holds up the rest of a quota no longer than this.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Census {
    objects: Mutex<BTreeSet<Key>>,
    is_listed: watch::Sender<bool>,
    alarm: Alarm,
}

impl Census {
    pub fn new(alarm: Alarm) -> Self {
        Self { objects: Mutex::default(), is_listed: watch::Sender::new(false), alarm }
    }

    /// Nothing if the kind has not been listed yet.
    pub async fn count(&self, namespace: &str) -> Option<usize> {
        let mut is_listed = self.is_listed.subscribe();
        drop(tokio::time::timeout(PATIENCE, is_listed.wait_for(|is_listed| *is_listed)).await.ok()?);
        let objects = self.objects.lock();
        Some(objects.range(Key::new(namespace, "")..).take_while(|key| key.namespace() == namespace).count())
    }
}

impl Sink for Census {
    fn replace(&self, objects: &[Header<'_>]) {
        *self.objects.lock() = objects.iter().map(Header::key).collect();
        self.is_listed.send_replace(true);
        self.alarm.ring_all();
    }

    fn apply(&self, object: &Header<'_>) {
        if self.objects.lock().insert(object.key()) {
            self.alarm.ring(object.metadata.namespace, Cause::Addition);
        }
    }

    fn delete(&self, object: &Header<'_>) {
        self.objects.lock().remove(&object.key());
        self.alarm.ring(object.metadata.namespace, Cause::Other);
    }
}
