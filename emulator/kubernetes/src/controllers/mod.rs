//! The controllers of kube-controller-manager.

mod aggregation;
mod autoscaler;
mod catalog;
mod cron_job;
mod daemon_set;
mod deployment;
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
pub(crate) use volumes::PROVISIONER;

use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Api, ApiResult, Informer, Key, Object, Queue, Recorder};

const WORKERS: usize = 32;

/// Starts every controller.
pub(crate) fn start(context: &Context) {
    let catalog = catalog::Catalog::start(context);
    garbage::start(context, &catalog);
    namespace::start(context, &catalog);
    unmodelled::start(context, &catalog);
    autoscaler::start(context, &catalog);
    quota::start(context, &catalog);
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

/// What each controller has: an identity of its own, its view of the API, and a queue of the
/// objects to look at.
#[derive(Clone)]
struct Controller {
    name: &'static str,
    /// The one to read through.
    context: Context,
    api: Api,
    recorder: Recorder,
    queue: Queue<Key>,
    pods: Informer<Pod>,
    /// For each workload of a dump, by its UID, our own hash of the template that the dump has.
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
        Arc::new(Self { recorder, ..Arc::unwrap_or_clone(self) })
    }

    /// The same controller with the same view, for keys of another kind.
    fn with_another_queue(&self) -> Arc<Self> {
        Arc::new(Self { queue: Queue::new(), ..self.clone() })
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
                if let Some(owner) = meta::controller(child.meta()).filter(|owner| owner.kind == K::kind(&())) {
                    queue.add(Key::new(child.namespace_str(), &owner.name));
                }
            }
        });
    }

    /// Runs `sync` on each queued key, once the pods are known.
    fn run(self: Arc<Self>, sync: impl for<'a> Fn(&'a Self, Key) -> BoxFuture<'a, ApiResult> + Send + Sync + 'static) {
        self.run_boxed(Box::new(sync));
    }

    #[allow(clippy::type_complexity)]
    fn run_boxed(self: Arc<Self>, sync: Box<dyn for<'a> Fn(&'a Self, Key) -> BoxFuture<'a, ApiResult> + Send + Sync>) {
        self.context.clone().spawn(self.name, async move {
            self.pods.synced().await;
            self.queue.run(WORKERS, |key| sync(&self, key)).await;
        });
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

/// A count as Go's `omitempty` leaves it.
fn nonzero(count: i32) -> Option<i32> {
    (count != 0).then_some(count)
}

fn count<T>(items: impl IntoIterator<Item = T>) -> i32 {
    items.into_iter().count().try_into().unwrap_or(i32::MAX)
}

/// A number, or a percentage of `total`.
fn scaled(value: &IntOrString, total: i32, round_up: bool) -> i32 {
    match value {
        IntOrString::Int(number) => *number,
        IntOrString::String(text) => {
            let hundredths = text.trim_end_matches('%').parse::<i32>().map_or(0, i64::from) * i64::from(total);
            ((hundredths + if round_up { 99 } else { 0 }) / 100).try_into().unwrap_or(i32::MAX)
        }
    }
}
