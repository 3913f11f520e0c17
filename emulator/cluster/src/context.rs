//! What the fakes of one cluster share.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubestage_sim::{Clock, Identity, Network, Seed, Transport};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

use crate::machinery::{Api, EventQueue, Informer, Informers, Object, Recorder, Selectors, View, Views};
use crate::pki::Authorities;
use crate::runtime::Runtime;
use crate::{Component, ImageBehaviour, Machines, NodeGroup, Release};

/// What a [`Context`] is made from.
pub(crate) struct Parts {
    pub clock: Clock,
    pub seed: Seed,
    pub transport: Transport,
    pub network: Network,
    pub release: Release,
    /// Already validated.
    pub nodes: Vec<NodeGroup>,
    pub images: BTreeMap<String, ImageBehaviour>,
    pub components: Vec<Arc<dyn Component>>,
    pub runtime: Option<Arc<Runtime>>,
    pub own_watches: BTreeSet<String>,
}

/// The surroundings of a fake: what all of them share, and its view of the API. Clones share both.
#[derive(Clone)]
pub(crate) struct Context {
    shared: Arc<Shared>,
    view: View,
}

pub(crate) struct Shared {
    pub clock: Clock,
    pub seed: Seed,
    pub transport: Transport,
    pub network: Network,
    pub machines: Machines,
    pub views: Views,
    pub tasks: Tasks,
    pub authorities: Authorities,
    pub images: BTreeMap<String, Arc<ImageBehaviour>>,
    /// Only in a run that has executables.
    pub runtime: Option<Arc<Runtime>>,
    release: Mutex<Release>,
    components: Mutex<Vec<Arc<dyn Component>>>,
    events: EventQueue,
    users: Mutex<BTreeMap<String, User>>,
}

/// Who acts under a user name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum User {
    Fake,
    /// A linked program. It counts as one even if a fake has the same service account.
    Program,
}

impl Deref for Context {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Context {
    /// Starts nothing but the event writer, and leaves every machine off. Call it inside the cluster's runtime.
    pub fn new(parts: Parts) -> Self {
        let Parts { clock, seed, transport, network, release, nodes, images, components, runtime, own_watches } = parts;
        let tasks = Tasks::new();
        let shared = Arc::new(Shared {
            machines: Machines::new(&nodes, &release, clock.clone(), seed, transport.clone(), tasks.clone()),
            views: Views::new(&transport, &tasks, own_watches),
            events: EventQueue::start(clock.clone(), tasks.clone()),
            images: images.into_iter().map(|(image, behaviour)| (image, Arc::new(behaviour))).collect(),
            authorities: Authorities::new(seed),
            release: Mutex::new(release),
            components: Mutex::new(components),
            users: Mutex::default(),
            clock,
            seed,
            transport,
            network,
            runtime,
            tasks,
        });
        Self { view: shared.views.shared(), shared }
    }

    /// The context for one start of `fake`. A fake reads only through this, or faults on its watches would miss it.
    pub fn of_fake(&self, fake: &Identity) -> Self {
        self.of_fake_selecting(fake, Selectors::new())
    }

    /// As [`of_fake`](Self::of_fake), for a fake that needs only what `selectors` select. Shared informers hold more.
    pub fn of_fake_selecting(&self, fake: &Identity, selectors: Selectors) -> Self {
        self.users.lock().entry(fake.name().to_owned()).or_insert(User::Fake);
        Self { shared: self.shared.clone(), view: self.views.open(fake, selectors) }
    }

    /// Notes that a linked program acts as `account`.
    pub fn note_program(&self, account: &Identity) {
        self.users.lock().insert(account.name().to_owned(), User::Program);
    }

    /// Whether a fake acts as this user, and no linked program does.
    pub fn has_fake(&self, user: &str) -> bool {
        self.users.lock().get(user) == Some(&User::Fake)
    }

    /// The context for what must not fall behind with the fake that makes use of it, such as the network.
    pub fn shared_view(&self) -> Self {
        Self { shared: self.shared.clone(), view: self.views.shared() }
    }

    pub fn shares_informers(&self) -> bool {
        self.view.is_shared()
    }

    pub fn informers(&self) -> &Informers {
        &self.view.informers
    }

    /// The release that the control plane runs now. Each host knows its own.
    pub fn release(&self) -> Release {
        self.release.lock().clone()
    }

    pub fn set_release(&self, release: Release) {
        *self.release.lock() = release;
    }

    pub fn components(&self) -> Vec<Arc<dyn Component>> {
        self.components.lock().clone()
    }

    /// Registers a component that could not exist before this context did.
    pub fn add_component(&self, component: Arc<dyn Component>) {
        self.components.lock().push(component);
    }

    pub fn informer<K: Object>(&self) -> Informer<K> {
        self.informers().get()
    }

    /// A client that writes as `identity`, and owns fields as `manager`.
    pub fn api(&self, identity: Identity, manager: &'static str) -> Api {
        Api::new(&self.transport, identity, manager, Some(self.informers().clone()))
    }

    /// A recorder whose events go out through `api` and name `component` as their source.
    pub fn recorder(&self, api: &Api, component: &str, host: Option<&str>) -> Recorder {
        self.events.recorder(api, component, host)
    }

    /// Runs `task` until it ends or the cluster shuts down. A panic is recorded under `name`.
    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.tasks.spawn(name, task)
    }

    /// Stops every fake and container, and lets go of all that they hold.
    pub fn shut_down(&self) {
        self.tasks.stop.cancel();
        self.views.close();
        self.events.clear();
        self.machines.close();
        let components = std::mem::take(&mut *self.components.lock());
        drop(components);
    }
}

/// A panic in a component's program or in a fake.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panic {
    /// The container or the fake that panicked.
    pub source: String,
    /// What it said.
    pub message: String,
}

/// The tasks of one cluster.
#[derive(Clone)]
pub(crate) struct Tasks {
    runtime: Handle,
    stop: CancellationToken,
    panics: Arc<Mutex<Vec<Panic>>>,
}

impl Tasks {
    fn new() -> Self {
        Self { runtime: Handle::current(), stop: CancellationToken::new(), panics: Arc::default() }
    }

    pub fn spawn(&self, name: &'static str, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        self.spawn_boxed(name, task.boxed())
    }

    fn spawn_boxed(&self, name: &'static str, task: BoxFuture<'static, ()>) -> AbortHandle {
        let tasks = self.clone();
        let supervised = async move {
            if let Some(Err(panic)) = tasks.stop.run_until_cancelled(AssertUnwindSafe(task).catch_unwind()).await {
                tasks.record_panic(name.to_owned(), &*panic);
            }
        };
        self.runtime.spawn(supervised).abort_handle()
    }

    /// Records a caught panic, and returns its message.
    pub fn record_panic(&self, source: String, panic: &(dyn Any + Send)) -> String {
        let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        let message = text.unwrap_or("a panic without a message").to_owned();
        self.panics.lock().push(Panic { source, message: message.clone() });
        message
    }

    pub fn panics(&self) -> Vec<Panic> {
        self.panics.lock().clone()
    }
}

/// Aborts a task when dropped.
pub(crate) struct TaskGuard(pub AbortHandle);

impl Drop for TaskGuard {
    fn drop(&mut self) {
        self.0.abort();
    }
}
