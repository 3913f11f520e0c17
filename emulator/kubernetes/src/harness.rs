//! Runs one fake by itself against an API server, for direct tests.
//!
//! [`Harness::run`] gives a test an API server on virtual time, with no controller, scheduler or
//! kubelet. The test starts the fake that it is about, and plays everybody else's part through the
//! API: it creates objects, and writes the statuses that other fakes would. It then waits for the
//! state that it expects. Every wait has a limit in virtual time, and every method panics on
//! failure, with what it saw.
//!
//! The fakes may not depend on the API server's crate, so the test passes the server in:
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kubestage_apiserver::ApiServer;
//! use kubestage_kubernetes::Publication;
//! use kubestage_kubernetes::harness::{Harness, seconds};
//!
//! Harness::run(
//!     |clock, seed| ApiServer::builder().clock(clock).seed(seed).build().admin_service(),
//!     async |cluster| {
//!         let data = [("greeting".to_owned(), "hello".to_owned())].into();
//!         let annotations = Default::default();
//!         Publication { publisher: "greeter", name: "motd", namespace: None, annotations, data }
//!             .start(cluster.context());
//!
//!         cluster.create("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}").await;
//!         cluster.wait_for("shop/motd", seconds(1), |map: &ConfigMap| map.data.is_some()).await;
//!     },
//! );
//! ```
//!
//! An object is named `NAMESPACE/NAME`, or just `NAME` if its kind is cluster-scoped.

use std::fmt::{self, Debug, Write};
use std::sync::Arc;
use std::time::Duration;

use kubestage_sim::{Clock, HttpService, Identity, Network, Seed, Simulation, Transport};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::field::Field;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::context::{Context, Parts};
use crate::host::Machine;
use crate::kubelet::Kubelets;
use crate::machinery::{Api, Deletion, Key, Mapper, Object};
use crate::plain::Plain;
use crate::{ManifestFile, NodeGroup, Programs};

/// A cluster that has an API server, and only the fakes that its test starts.
pub struct Harness {
    context: Context,
    api: Api,
    events: TracingEvents,
}

impl Harness {
    /// Runs `test` on plain Kubernetes 1.34, under a fixed seed. It fails if `test` or any fake
    /// panics.
    ///
    /// For another version or platform, call [`Context::set_distribution`] before starting the
    /// fake.
    pub fn run(
        api_server: impl FnOnce(Clock, Seed) -> HttpService + Send,
        test: impl AsyncFnOnce(&Self) + Send,
    ) {
        let seed = Seed::new(1);
        Simulation::new(seed).run(|clock| async move {
            let events = TracingEvents::default();
            let _subscriber = tracing::subscriber::set_default(
                tracing_subscriber::registry().with(events.clone()),
            );
            let context = Context::new(Parts {
                transport: Transport::new(api_server(clock.clone(), seed), &clock, seed),
                clock,
                seed,
                network: Network::new(),
                distribution: Plain::of_minor(34),
                images: Default::default(),
                token_files: Default::default(),
                own_watches: Default::default(),
                restored: Default::default(),
            });
            let api = context.api(Identity::admin("test"), "test");
            let harness = Self {
                context,
                api,
                events,
            };
            test(&harness).await;
            assert_eq!(harness.context.tasks.panics(), [], "a fake has panicked");
            harness.context.shut_down();
        });
    }

    /// What a fake is started with.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// An administrator's client, for requests that have no method here.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// Adds the machines of a group, given as in a scenario, such as `{role: worker}`. They are
    /// off, and have no kubelet.
    pub fn add_machines(&self, group: &str) -> Vec<Arc<Machine>> {
        let group: NodeGroup = serde_saphyr::from_str(group).expect("the group can be read");
        self.context
            .machines
            .add(&group, &self.context.distribution())
            .expect("the group is valid")
    }

    /// Runs a kubelet on each machine that has been added, whenever that machine is up.
    pub fn start_kubelets(&self, programs: &Programs) {
        let kubelets = Kubelets::new(&self.context, programs);
        for machine in self.context.machines.all() {
            kubelets.add(&machine);
        }
    }

    /// Creates each object of a YAML text, in `default` unless it names a namespace.
    pub async fn create(&self, manifests: &str) {
        let mut mapper = Mapper::default();
        for object in ManifestFile::new("the test", manifests)
            .objects()
            .expect("the manifests can be read")
        {
            mapper.refresh(&self.api, &object).await;
            let (resource, key) = mapper.locate(&object).expect("the kind is served");
            let created = self
                .api
                .create_raw(resource, key.namespace(), object.to_string().into())
                .await;
            created.map(drop).expect("the object can be created");
        }
    }

    /// Sends a JSON merge patch.
    pub async fn patch<K: Object>(&self, name: &str, patch: Value) {
        self.api
            .patch::<K>(&key(name), &patch)
            .await
            .expect("the object can be patched");
    }

    /// Merges `status` into an object's status, as the fake that owns that status would.
    pub async fn set_status<K: Object>(&self, name: &str, status: Value) {
        self.api
            .patch_status::<K>(&key(name), &json!({"status": status}))
            .await
            .expect("the status can be patched");
    }

    /// Deletes an object with the default options of its kind.
    pub async fn delete<K: Object>(&self, name: &str) {
        self.api
            .delete::<K>(&key(name), Deletion::default())
            .await
            .expect("the object can be deleted");
    }

    /// Reads an object from the server.
    pub async fn get<K: Object>(&self, name: &str) -> Option<K> {
        self.api
            .get(&key(name))
            .await
            .expect("the object can be read")
    }

    /// Lets virtual time pass. Use it to show that something does not happen.
    pub async fn sleep(&self, duration: Duration) {
        self.context.clock.sleep(duration).await;
    }

    /// Waits until the object exists and `is_done`, and gives it.
    pub async fn wait_for<K: Object + Debug>(
        &self,
        name: &str,
        limit: Duration,
        is_done: impl Fn(&K) -> bool,
    ) -> Arc<K> {
        let key = key(name);
        let informer = self.context.informer::<K>();
        let reached = informer.wait_for(&key, |found| found.filter(|object| is_done(object)));
        match tokio::time::timeout(limit, reached).await {
            Ok(object) => object,
            Err(_) => self.time_out(limit, &informer.get(&key)),
        }
    }

    /// Waits until the list of all objects of a kind `is_done`, and gives it. It is in order of
    /// namespace and name.
    pub async fn wait_for_all<K: Object + Debug>(
        &self,
        limit: Duration,
        is_done: impl Fn(&[Arc<K>]) -> bool,
    ) -> Vec<Arc<K>> {
        let informer = self.context.informer::<K>();
        let mut changes = informer.changes();
        let reached = changes.wait_for(|is_synced| *is_synced && is_done(&informer.list()));
        if tokio::time::timeout(limit, reached).await.is_err() {
            self.time_out(limit, &informer.list());
        }
        informer.list()
    }

    /// The `tracing` events of the fakes so far, each as its message followed by ` name=value` for
    /// each field.
    pub fn tracing_events(&self) -> Vec<String> {
        self.events.0.lock().clone()
    }

    fn time_out(&self, limit: Duration, found: &dyn Debug) -> ! {
        let events = self.tracing_events().join("\n");
        let panics = self.context.tasks.panics();
        panic!(
            "the state was not reached within {limit:?}\nfound: {found:?}\npanics: {panics:?}\nevents:\n{events}"
        );
    }
}

/// Short for [`Duration::from_secs`].
pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn key(name: &str) -> Key {
    match name.split_once('/') {
        Some((namespace, name)) => Key::new(namespace, name),
        None => Key::cluster(name),
    }
}

/// A `tracing` layer that keeps the events of this project's crates.
#[derive(Clone, Default)]
struct TracingEvents(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> Layer<S> for TracingEvents {
    fn on_event(&self, event: &tracing::Event<'_>, _: tracing_subscriber::layer::Context<'_, S>) {
        if !event.metadata().target().starts_with("kubestage") {
            return;
        }
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let written = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
            written.expect("a string takes any text");
        });
        self.0.lock().push(line);
    }
}

/// Runs one of this crate's own direct tests.
#[cfg(test)]
pub(crate) fn run(test: impl AsyncFnOnce(&Harness) + Send) {
    Harness::run(
        |clock, seed| {
            kubestage_apiserver::ApiServer::builder()
                .clock(clock)
                .seed(seed)
                .build()
                .admin_service()
        },
        test,
    );
}
