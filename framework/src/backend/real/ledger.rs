//! Removes a run's objects from a cluster that outlives the run, and nothing else.
//!
//! The ledger notes the UID of each object that a request of the run creates. At the end it adds
//! what controllers have made for those objects, which it finds in the journal by owner references,
//! and deletes them all.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};
use tower::BoxError;

use super::{
    Residents, Server, items,
    objects::{self, Id},
    text,
};
use crate::journal::{Entry, Journal, OWN_GROUP, Verb};

/// The limit of the clean-up. It is below the time that a run's process is given to stop.
const PATIENCE: Duration = Duration::from_secs(50);
/// Longer than the journal lags behind the server.
const ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Ledger {
    created: Mutex<BTreeSet<String>>,
    writes: TaskTracker,
}

impl Ledger {
    /// Marks a write as under way, until the token is dropped. The clean-up waits for such writes
    /// first.
    pub(super) fn begin(&self) -> TaskTrackerToken {
        self.writes.token()
    }

    pub(super) fn note(&self, object: &Value) {
        self.created
            .lock()
            .extend(object["metadata"]["uid"].as_str().map(str::to_owned));
    }

    /// Deletes round after round, as the real controllers go on replacing what an owner still asks
    /// for.
    pub(super) async fn remove_all(
        &self,
        server: &Server,
        journal: &Journal,
        residents: &Residents,
    ) -> Result<(), BoxError> {
        let deadline = Instant::now() + PATIENCE;
        self.writes.close();
        let _ = tokio::time::timeout(PATIENCE / 2, self.writes.wait()).await;
        let mut ours = Ours {
            uids: self.created.lock().clone(),
            ..Ours::default()
        };
        let mut index = 0;
        let mut quiet_rounds = 0;
        while quiet_rounds < 2 {
            sleep(ROUND).await;
            while let Some(entry) = journal.next(None, index) {
                index = entry.index + 1;
                ours.follow(entry, residents);
            }
            let left = ours.left();
            quiet_rounds = if left.is_empty() { quiet_rounds + 1 } else { 0 };
            if let Some(stuck) = left.first()
                && Instant::now() > deadline
            {
                return Err(format!(
                    "{} objects of the run are still in the cluster, such as {}",
                    left.len(),
                    stuck.title()
                )
                .into());
            }
            // A webhook that nothing answers any more could refuse the other deletions.
            let (webhooks, others): (Vec<_>, Vec<_>) = left
                .iter()
                .partition(|it| it.kind.ends_with("WebhookConfiguration"));
            for batch in [webhooks, others] {
                futures::stream::iter(batch)
                    .for_each_concurrent(16, |entry| remove(server, entry))
                    .await;
            }
        }
        Ok(())
    }
}

/// The run's objects, what controllers have made for them, and the events about either.
#[derive(Default)]
struct Ours {
    uids: BTreeSet<String>,
    nodes: BTreeSet<String>,
    /// The latest entry of each object that exists, by UID.
    live: std::collections::BTreeMap<String, Arc<Entry>>,
    /// Each pair is an object's UID, and the UID of its owner or the name of its node. If that is
    /// the run's, so is the object.
    ties: BTreeSet<(String, String)>,
}

impl Ours {
    fn follow(&mut self, entry: Arc<Entry>, residents: &Residents) {
        let object = entry.value();
        let uid = text(&object, "/metadata/uid").to_owned();
        // Whatever has happened to it since, what was there before the run is never the run's to
        // remove.
        if entry.resource.group == OWN_GROUP || residents.was_there(&uid) {
            return;
        }
        if entry.resource.is("", "nodes") && self.uids.contains(&uid) {
            self.nodes.insert(entry.name.clone());
        }
        let owners = items(&object["metadata"]["ownerReferences"]).map(|owner| text(owner, "/uid"));
        let pod_node = if entry.resource.is("", "pods") {
            text(&object, "/spec/nodeName")
        } else {
            ""
        };
        let anchors = owners
            .chain([text(&object, "/involvedObject/uid"), pod_node])
            .filter(|it| !it.is_empty());
        self.ties
            .extend(anchors.map(|anchor| (uid.clone(), anchor.to_owned())));
        match entry.verb {
            Verb::Delete => self.live.remove(&uid),
            Verb::Create | Verb::Update => self.live.insert(uid, entry),
        };
    }

    /// The run's objects that still exist. Ownership is followed until it finds no more.
    fn left(&mut self) -> Vec<Arc<Entry>> {
        let mut known = 0;
        while known != self.uids.len() {
            known = self.uids.len();
            let tied = self
                .ties
                .iter()
                .filter(|(_, anchor)| self.uids.contains(anchor) || self.nodes.contains(anchor));
            let tied: Vec<_> = tied.map(|(uid, _)| uid.clone()).collect();
            self.uids.extend(tied);
        }
        self.live
            .iter()
            .filter(|(uid, _)| self.uids.contains(*uid))
            .map(|(_, entry)| entry.clone())
            .collect()
    }
}

/// Deletes one object. If that fails, the next round finds the object again.
async fn remove(server: &Server, entry: &Entry) {
    let object = entry.value();
    let id = Id::new(
        text(&object, "/apiVersion"),
        &entry.resource.plural,
        &object,
    );
    if let Err(error) = objects::remove(server, &id, &object).await {
        tracing::debug!(%id, %error, "a removal failed");
    }
}
