//! What the fakes of one cluster share.
//!
//! A [`Context`] gives a fake the clock, the seed, the machines, API clients, event recorders and
//! informers. Each fake starts by calling [`Context::of_fake`] with its identity. That picks the
//! informers that it reads from: usually the shared ones, but its own if a fault is aimed at its
//! watches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use std::sync::Arc;

use futures::FutureExt;

use kubestage_sim::{Clock, Identity, Network, Seed, Transport};
use parking_lot::Mutex;

use tokio::task::AbortHandle;

use crate::machinery::{
    Api, EventQueue, Informer, Informers, Object, Recorder, Selectors, StandingRenewals, View,
    Views,
};
use crate::pki::Authority;
use crate::restore::Restored;
use crate::tasks::Tasks;
use crate::{Distribution, ImageBehaviour, Machines};

/// What a [`Context`] is made from.
pub struct Parts {
    pub clock: Clock,
    pub seed: Seed,
    pub transport: Transport,
    pub network: Network,
    pub distribution: Arc<dyn Distribution>,
    /// What the scenario says of each image.
    pub images: BTreeMap<String, ImageBehaviour>,
    /// What a service account's volume holds beside the token, the namespace and the API server's
    /// authority.
    pub token_files: BTreeMap<String, String>,
    /// The fakes that do not share their informers.
    pub own_watches: BTreeSet<String>,
    /// Empty unless the cluster starts from a dump.
    pub restored: Arc<Restored>,
}

/// What all fakes share, with one fake's view of the API. Clones share both.
#[derive(Clone)]
pub struct Context {
    shared: Arc<Shared>,
    view: View,
}

/// The part of a [`Context`] that is the same for every fake.
pub struct Shared {
    pub clock: Clock,
    pub seed: Seed,
    pub transport: Transport,
    pub network: Network,
    pub machines: Machines,
    pub views: Views,
    pub tasks: Tasks,
    /// Signs the API server's certificate. Pods find it in `kube-root-ca.crt`.
    pub root_authority: Authority,
    pub token_files: BTreeMap<String, String>,
    pub images: BTreeMap<String, Arc<ImageBehaviour>>,
    pub(crate) standing_renewals: StandingRenewals,
    restored: Arc<Restored>,
    distribution: Mutex<Arc<dyn Distribution>>,
    events: EventQueue,
    users: Mutex<BTreeMap<String, User>>,
}

/// Who acts under a user name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum User {
    Fake,
    /// A linked program. A user name counts as a program's even if a fake has the same service
    /// account.
    Program,
}

impl Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Context {
    /// Starts nothing but the event writer, and has no machines yet. Call it inside the cluster's
    /// runtime.
    pub(crate) fn new(parts: Parts) -> Self {
        let Parts {
            clock,
            seed,
            transport,
            network,
            distribution,
            images,
            token_files,
            own_watches,
            restored,
        } = parts;
        let tasks = Tasks::new();
        let shared = Arc::new(Shared {
            machines: Machines::new(clock.clone(), seed, transport.clone(), tasks.clone()),
            views: Views::new(&transport, &tasks, own_watches),
            events: EventQueue::start(clock.clone(), tasks.clone()),
            images: images
                .into_iter()
                .map(|(image, behaviour)| (image, Arc::new(behaviour)))
                .collect(),
            root_authority: Authority::new(seed, "root-ca"),
            token_files,
            restored,
            distribution: Mutex::new(distribution),
            standing_renewals: StandingRenewals::default(),
            users: Mutex::default(),
            clock,
            seed,
            transport,
            network,
            tasks,
        });
        Self {
            view: shared.views.shared(),
            shared,
        }
    }

    /// The context for one start of `fake`. A fake reads only through this, or faults on its
    /// watches would miss it.
    pub fn of_fake(&self, fake: &Identity) -> Self {
        self.of_fake_selecting(fake, Selectors::new())
    }

    /// Like [`of_fake`](Self::of_fake), for a fake that needs only what `selectors` select. Shared
    /// informers ignore the selectors, so the fake must still expect other objects.
    pub fn of_fake_selecting(&self, fake: &Identity, selectors: Selectors) -> Self {
        self.users
            .lock()
            .entry(fake.name().to_owned())
            .or_insert(User::Fake);
        Self {
            shared: self.shared.clone(),
            view: self.views.open(fake, selectors),
        }
    }

    /// Notes that a linked program acts as `account`.
    pub fn note_program(&self, account: &Identity) {
        self.users
            .lock()
            .insert(account.name().to_owned(), User::Program);
    }

    /// Whether a fake acts as this user, and no linked program does.
    pub fn has_fake(&self, user: &str) -> bool {
        self.users.lock().get(user) == Some(&User::Fake)
    }

    /// A context that reads from the shared informers. It is for work that must not fall behind
    /// with the fake that asks for it, such as routing a call.
    pub fn shared_view(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            view: self.views.shared(),
        }
    }

    pub fn shares_informers(&self) -> bool {
        self.view.is_shared()
    }

    pub fn informers(&self) -> &Informers {
        &self.view.informers
    }

    /// The distribution that the control plane runs. Each machine has its own, which can differ
    /// during an upgrade.
    pub fn distribution(&self) -> Arc<dyn Distribution> {
        self.distribution.lock().clone()
    }

    pub fn set_distribution(&self, distribution: Arc<dyn Distribution>) {
        *self.distribution.lock() = distribution;
    }

    /// What is known of the dump that the cluster has started from. It is empty for any other
    /// cluster.
    pub fn restored(&self) -> &Arc<Restored> {
        &self.shared.restored
    }

    /// What the scenario says of exactly this image, or else of its repository.
    pub fn behaviour(&self, image: &str) -> Option<&Arc<ImageBehaviour>> {
        self.images
            .get(image)
            .or_else(|| self.images.get(crate::spec::repository(image)))
    }

    pub fn informer<K: Object>(&self) -> Informer<K> {
        self.informers().get()
    }

    /// A client that writes as `identity`, and owns fields as `manager`.
    pub fn api(&self, identity: Identity, manager: &'static str) -> Api {
        Api::new(
            &self.transport,
            identity,
            manager,
            Some(self.informers().clone()),
        )
    }

    /// A recorder whose events go out through `api` and name `component` as their source.
    pub fn recorder(&self, api: &Api, component: &str, host: Option<&str>) -> Recorder {
        self.events.recorder(api, component, host)
    }

    /// Runs `task` until it ends or the cluster shuts down. A panic is recorded under `name`.
    pub fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        // A fake's own informers stop when the last clone of its view is dropped. The task may hold
        // no other clone, so it keeps this one until it ends.
        let view = self.view.clone();
        self.tasks.spawn(name, task.map(move |()| drop(view)))
    }

    /// Stops every fake and container, and lets go of all that they hold.
    pub(crate) fn shut_down(&self) {
        self.tasks.stop();
        self.views.close();
        self.events.clear();
        self.machines.close();
    }
}
