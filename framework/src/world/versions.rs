//! Gives checks a kind in the version that they name, as in `dials.v1.example.com`.
//!
//! The journal has objects as they are stored, and only the API server can convert them, perhaps
//! through a webhook. So the first check that names a version starts a watch in it. What that shows
//! goes into the journal under a name of its own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event, watcher},
};
use kubestage_sim::{Connection, Identity, Transport};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    check::ServedKind,
    journal::{Entry, GroupResource, Journal, Position, USER, Watched},
};

const RETRY: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(10);

pub(crate) struct Versions {
    transport: Transport,
    journal: Journal,
    watches: Mutex<BTreeMap<GroupResource, Watch>>,
}

/// Why the journal does not have a kind in the version that a check names.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum NotShown {
    #[error("the API server has not answered")]
    NoAnswer,
    #[error(transparent)]
    Watch(Arc<watcher::Error>),
    #[error("its watch does not show the latest changes")]
    Behind,
}
struct Watch {
    /// `Ok` once a list has come in full, and until the next error.
    state: Arc<Mutex<Result<(), NotShown>>>,
    _task: AbortOnDropHandle<()>,
}

impl Versions {
    pub(crate) fn new(transport: &Transport, journal: &Journal) -> Self {
        Self {
            transport: transport.clone(),
            journal: journal.clone(),
            watches: Mutex::default(),
        }
    }

    /// Starts to watch `resource`, if it is in a version of its own and is not watched yet.
    pub(crate) fn follow(&self, resource: &ServedKind) {
        if resource.is_pinned {
            self.watches
                .lock()
                .entry(resource.followed_as())
                .or_insert_with(|| {
                    let state = Arc::new(Mutex::new(Err(NotShown::NoAnswer)));
                    let connection = self.transport.connect(Identity::admin(USER).spared());
                    let task = tokio::spawn(watch(
                        resource.clone(),
                        connection,
                        self.journal.clone(),
                        state.clone(),
                    ));
                    Watch {
                        state,
                        _task: AbortOnDropHandle::new(task),
                    }
                });
        }
    }

    /// Waits until the watch has shown all that is stored now, and gives that position. The error
    /// is the server's last.
    pub(crate) async fn catch_up(
        &self,
        resource: &ServedKind,
        deadline: Duration,
    ) -> Result<Position, NotShown> {
        self.follow(resource);
        let followed = resource.followed_as();
        let stored = self.journal.latest(&resource.stored_as(), usize::MAX);
        let is_shown = |entry: &Arc<Entry>| match self.journal.get(&followed, &entry.key()) {
            Some(shown) => shown.version >= entry.version,
            None => self.journal.get(&entry.resource, &entry.key()).is_none(),
        };
        loop {
            let state = self
                .watches
                .lock()
                .get(&followed)
                .map_or(Ok(()), |watch| watch.state.lock().clone());
            let now = self.journal.end();
            if state.is_ok() && stored.iter().all(is_shown) {
                return Ok(now);
            }
            if now.time >= deadline {
                return Err(state.err().unwrap_or(NotShown::Behind));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

async fn watch(
    resource: ServedKind,
    connection: Connection,
    journal: Journal,
    state: Arc<Mutex<Result<(), NotShown>>>,
) {
    let kind = GroupVersionKind::gvk(&resource.id.group, &resource.versions[0], &resource.kind);
    let served = ApiResource::from_gvk_with_plural(&kind, &resource.id.plural);
    let api = Api::<DynamicObject>::all_with(connection.client(), &served);
    let mut watched = Watched::new(resource.followed_as(), served);
    let mut events = watcher(api, watcher::Config::default()).boxed();
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                let is_current =
                    matches!(event, Event::InitDone | Event::Apply(_) | Event::Delete(_));
                for (change, _) in watched.take(event) {
                    let stored = journal.get(&resource.stored_as(), &change.subject.key());
                    journal.record_as(change, stored.is_some_and(|stored| stored.foreign));
                }
                if is_current {
                    *state.lock() = Ok(());
                }
            }
            Err(error) => {
                *state.lock() = Err(NotShown::Watch(Arc::new(error)));
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}
