//! The controllers of kube-controller-manager.
//!
//! Each module has a `start` function that makes a [`Controller`], adds handlers that queue keys,
//! and runs a `sync` function on those keys. A controller acts under its own service account, as
//! with `--use-service-account-credentials`. The workload controllers share [`ownership`] to claim
//! their children, [`pods`] to create and delete pods, and [`history`] for revisions. Those that
//! work on every kind share [`discovery`]. [`stand_in`] and [`unmodelled`] have no original: they
//! make up for controllers that have no fake.
//!
//! Upstream: `k8s.io/kubernetes/cmd/kube-controller-manager/app/controllermanager.go`.
//!
//! Differences: there is no leader election. Certificate requests are not signed or approved, and
//! volumes are not attached or expanded.

mod aggregation;
mod autoscaler;
mod cron_job;
mod daemon_set;
mod deployment;
mod discovery;
mod disruption;
mod endpoints;
mod garbage;
mod history;
mod job;
mod mirroring;
mod namespace;
mod node_lifecycle;
mod ownership;
mod pod_gc;
mod pods;
mod publisher;
mod quota;
mod replica_set;
mod replication_controller;
mod resource_claims;
mod stand_in;
mod stateful_set;
mod taint_eviction;
#[cfg(test)]
mod tests;
mod tokens;
mod unmodelled;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubestage_sim::Identity;
pub use publisher::Publication;
use tracing::Instrument;
pub(crate) use volumes::PROVISIONER;

use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Api, ApiResult, Informer, Key, Object, Queue, Recorder};

/// How many keys one controller syncs at once.
const WORKERS: usize = 32;

/// Starts every controller.
pub(crate) fn start(context: &Context) {
    let discovery = discovery::Discovery::start(context);
    garbage::start(context, &discovery);
    namespace::start(context, &discovery);
    unmodelled::start(context, &discovery);
    autoscaler::start(context, &discovery);
    quota::start(context, &discovery);
    aggregation::start(context);
    cron_job::start(context);
    daemon_set::start(context);
    deployment::start(context);
    disruption::start(context);
    endpoints::start(context);
    job::start(context);
    mirroring::start(context);
    node_lifecycle::start(context);
    pod_gc::start(context);
    publisher::start(context);
    replica_set::start(context);
    replication_controller::start(context);
    resource_claims::start(context);
    stand_in::start(context);
    stateful_set::start(context);
    taint_eviction::start(context);
    tokens::start(context);
    volumes::start(context);
}

type SyncFn = dyn for<'a> Fn(&'a Controller, Key) -> BoxFuture<'a, ApiResult> + Send + Sync;
/// What each controller has: an identity of its own, its view of the API, and a queue of the
/// objects to look at.
#[derive(Clone)]
struct Controller {
    name: &'static str,
    /// The context to read through, which has this controller's view.
    context: Context,
    api: Api,
    recorder: Recorder,
    queue: Queue<Key>,
    pods: Informer<Pod>,
    /// For each workload that was restored from a dump, by its UID, the emulator's own hash of the
    /// template that it had there. [`history`] recognizes that template by it.
    first_hashes: Arc<parking_lot::Mutex<std::collections::HashMap<String, String>>>,
}

impl Controller {
    fn new(context: &Context, name: &'static str) -> Arc<Self> {
        let identity = Identity::admin(format!("system:serviceaccount:kube-system:{name}"));
        let context = context.of_fake(&identity);
        let api = context.api(identity, "kube-controller-manager");
        let recorder = context.recorder(&api, name, None);
        Arc::new(Self {
            name,
            api,
            recorder,
            queue: Queue::new(),
            pods: context.informer(),
            first_hashes: Arc::default(),
            context,
        })
    }

    /// The same controller, for one whose events name another source than its service account.
    fn reporting_as(self: Arc<Self>, source: &str) -> Arc<Self> {
        let recorder = self.context.recorder(&self.api, source, None);
        Arc::new(Self {
            recorder,
            ..Arc::unwrap_or_clone(self)
        })
    }

    /// The same controller with the same view, for keys of another kind.
    fn with_another_queue(&self) -> Arc<Self> {
        Arc::new(Self {
            queue: Queue::new(),
            ..self.clone()
        })
    }

    /// Queues each object of kind `K` whenever it changes.
    fn follow<K: Object>(&self) -> Informer<K> {
        let informer = self.context.informer::<K>();
        let queue = self.queue.clone();
        informer.on_event(move |object| queue.add(Key::of(object.meta())));
        informer
    }

    /// Queues each object of kind `K` whenever something of kind `C` that it controls changes.
    fn follow_owned<K: Object, C: Object>(&self) {
        let queue = self.queue.clone();
        self.context.informer::<C>().on_change(move |old, new| {
            for child in old.into_iter().chain(new) {
                if let Some(owner) =
                    meta::controller(child.meta()).filter(|owner| owner.kind == K::kind(&()))
                {
                    queue.add(Key::new(child.namespace_str(), &owner.name));
                }
            }
        });
    }

    /// Runs `sync` on each queued key, once the pods are known.
    fn run(
        self: Arc<Self>,
        sync: impl for<'a> Fn(&'a Self, Key) -> BoxFuture<'a, ApiResult> + Send + Sync + 'static,
    ) {
        self.run_boxed(Box::new(sync));
    }

    /// The body of [`Controller::run`]. It takes `sync` boxed, so that its code exists only once.
    fn run_boxed(self: Arc<Self>, sync: Box<SyncFn>) {
        let context = self.context.clone();
        let name = self.name;
        let work = async move {
            self.pods.synced().await;
            self.queue.run(WORKERS, |key| sync(&self, key)).await;
        };
        context.spawn(
            name,
            work.instrument(tracing::debug_span!(parent: None, "controller", name)),
        );
    }

    /// The cache of `K`, once it is filled.
    async fn cache<K: Object>(&self) -> Informer<K> {
        let informer = self.context.informer::<K>();
        informer.synced().await;
        informer
    }

    fn now(&self) -> Timestamp {
        self.context.clock.now()
    }
}

/// How long to gather changes before a sync that reads `size` objects. Without this, a sync for
/// each change would make a large workload cost the square of its size.
fn gather(size: usize) -> Duration {
    Duration::from_millis(50 + size as u64 / 10)
}

/// A count as Go's `omitempty` writes it, which leaves zero out.
fn nonzero(count: i32) -> Option<i32> {
    (count != 0).then_some(count)
}

fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

/// Which way a percentage is rounded.
#[derive(Clone, Copy)]
enum Round {
    Up,
    Down,
}

/// A number, or a percentage of `total`. The API server refuses any other text, and one from a dump
/// counts as 0%.
fn scaled(value: &IntOrString, total: i32, round: Round) -> i32 {
    match value {
        IntOrString::Int(number) => *number,
        IntOrString::String(text) => {
            let percent = text
                .trim_end_matches('%')
                .parse::<i32>()
                .map_or(0, i64::from);
            let hundredths = percent * i64::from(total);
            let whole = match round {
                Round::Up => (hundredths + 99) / 100,
                Round::Down => hundredths / 100,
            };
            whole.try_into().unwrap_or(i32::MAX)
        }
    }
}
