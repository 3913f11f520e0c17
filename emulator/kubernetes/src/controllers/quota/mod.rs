//! Fills in the status of each ResourceQuota: its limits, and how much of each its namespace uses.
//!
//! The API server charges a quota as it admits an object, and only once this status is there. The
//! controller counts afresh when a quota changes, when an object comes, changes or goes, and every
//! five minutes. [`usage`] says what each object uses, [`scopes`] which objects a quota takes in,
//! and [`counter`] counts the kinds of which only the number matters.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/resourcequota/resource_quota_controller.go`.

mod counter;
mod scopes;
mod usage;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, Pod, ResourceQuota, ResourceQuotaStatus, Service,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use kubestage_sim::Quantity;
use parking_lot::Mutex;

use self::counter::ObjectCounter;
use self::scopes::Scopes;
use self::usage::{Source, Usage};
use super::discovery::Discovery;
use super::resource_claims::ResourceClaim;
use super::{Controller, gather};
use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Informer, Key, Object, Queue, Resource};
use crate::pod::PodExt;

/// How often every quota is counted afresh. That corrects the charges for objects that were
/// admitted and then not stored.
const RESYNC: Duration = Duration::from_secs(300);

/// Why a quota is counted again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// An object has come, perhaps before the quota could be charged for it. Others may be charged
    /// for and not yet in the caches, so this count never lowers anything.
    Addition,
    Other,
}

/// Queues the quotas that a change bears on.
#[derive(Clone)]
struct QuotaQueues {
    quotas: Informer<ResourceQuota>,
    pods: Informer<Pod>,
    additions: Queue<Key>,
    others: Queue<Key>,
}

impl QuotaQueues {
    fn queue_namespace(&self, namespace: &str, cause: Cause) {
        let queue = if cause == Cause::Addition {
            &self.additions
        } else {
            &self.others
        };
        for quota in self.quotas.in_namespace(namespace) {
            queue.add_after(quota.key(), gather(self.pods.count()));
        }
    }

    fn queue_all(&self) {
        for quota in self.quotas.list().iter() {
            self.others.add(quota.key());
        }
    }

    /// Queues a namespace's quotas when one of its objects comes, goes, or changes in a way that
    /// `matters`.
    fn follow<K: Object>(&self, objects: &Informer<K>, matters: fn(&K, &K) -> bool) {
        let queues = self.clone();
        objects.on_change(move |old, new| match (old, new) {
            (None, Some(new)) => queues.queue_namespace(new.namespace_str(), Cause::Addition),
            (Some(old), new) if new.is_none_or(|new| matters(old, new)) => {
                queues.queue_namespace(old.namespace_str(), Cause::Other)
            }
            _ => {}
        });
    }
}

struct QuotaController {
    discovery: Discovery,
    queues: QuotaQueues,
    /// A counter for each kind that a quota has ever counted.
    counters: Mutex<BTreeMap<Resource, Arc<ObjectCounter>>>,
}

pub(super) fn start(context: &Context, discovery: &Discovery) {
    let controller = Controller::new(context, "resourcequota-controller");
    let for_additions = controller.with_another_queue();
    let view = &controller.context;
    let queues = QuotaQueues {
        quotas: view.informer(),
        pods: controller.pods.clone(),
        additions: for_additions.queue.clone(),
        others: controller.queue.clone(),
    };
    let queue = controller.queue.clone();
    queues.quotas.on_change(move |old, new| {
        if let Some(quota) = new.filter(|new| old.is_none_or(|old| old.spec != new.spec)) {
            queue.add(quota.key());
        }
    });
    queues.follow::<Pod>(&controller.pods, |old, new| {
        old.has_ended() != new.has_ended() || old.metadata.generation != new.metadata.generation
    });
    queues.follow::<Service>(&view.informer(), |old, new| old.spec != new.spec);
    queues.follow::<PersistentVolumeClaim>(&view.informer(), |_, _| true);
    queues.follow::<ResourceClaim>(&view.informer(), |_, _| false);

    // A quota may count a kind whose CRD comes later.
    let mut kinds = discovery.changes();
    let on_discovery = queues.clone();
    context.spawn("quotas of new kinds", async move {
        while kinds.changed().await.is_ok() {
            on_discovery.queue_all();
        }
    });

    let quota_controller = Arc::new(QuotaController {
        discovery: discovery.clone(),
        queues,
        counters: Mutex::default(),
    });
    for (controller, cause) in [(controller, Cause::Other), (for_additions, Cause::Addition)] {
        let quota_controller = quota_controller.clone();
        controller.run(move |controller, key| {
            quota_controller
                .clone()
                .sync(controller, key, cause)
                .boxed()
        });
    }
}

impl QuotaController {
    async fn sync(self: Arc<Self>, controller: &Controller, key: Key, cause: Cause) -> ApiResult {
        let Some(quota) = self.queues.quotas.get(&key) else {
            return Ok(());
        };
        self.queues.others.add_after(key.clone(), RESYNC);
        let spec = quota.spec.clone().unwrap_or_default();
        let scopes = Scopes::of(&spec);
        let old = quota.status.clone().unwrap_or_default();

        let mut totals = BTreeMap::new();
        let mut used = BTreeMap::new();
        for name in spec.hard.iter().flat_map(BTreeMap::keys) {
            let source = Source::of(name);
            let total = match totals.entry(source) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(
                    self.total(controller, key.namespace(), source, &scopes)
                        .await,
                ),
            };
            let counted = total.as_ref().map(|total| total.get(name));
            let charged = old
                .used
                .as_ref()
                .and_then(|used| used.get(name)?.0.parse::<Quantity>().ok());
            // A limit that this controller cannot count keeps the usage that somebody else has
            // reported.
            let amount = if cause == Cause::Addition {
                counted.max(charged)
            } else {
                counted.or(charged)
            };
            // An equal amount keeps its spelling, so that it causes no write.
            let amount = if amount == charged { charged } else { amount };
            if let Some(amount) = amount {
                used.insert(name.clone(), Text(amount.to_string()));
            }
        }
        let status = ResourceQuotaStatus {
            hard: spec.hard.clone(),
            used: Some(used).filter(|used| !used.is_empty()),
        };
        if status != old {
            tracing::debug!(
                quota = %key,
                used = ?status.used,
                "updating the quota's status, as its limits or its usage have changed"
            );
            controller
                .api
                .update_status(&ResourceQuota {
                    status: Some(status),
                    ..ResourceQuota::clone(&quota)
                })
                .await?;
        }
        Ok(())
    }

    /// What the objects of `source` in `namespace` use, if that can be known.
    async fn total(
        &self,
        controller: &Controller,
        namespace: &str,
        source: Source<'_>,
        scopes: &Scopes,
    ) -> Option<Usage> {
        let mut total = Usage::default();
        match source {
            Source::Pods => {
                let pods = controller.pods.in_namespace(namespace);
                for pod in pods.iter().filter(|pod| scopes.take_pod(pod)) {
                    total.add_pod(pod, controller.now());
                }
            }
            Source::VolumeClaims => {
                let claims = controller
                    .cache::<PersistentVolumeClaim>()
                    .await
                    .in_namespace(namespace);
                for claim in claims.iter().filter(|claim| scopes.take_claim(claim)) {
                    total.add_volume_claim(claim);
                }
            }
            // No scope takes in any other kind.
            Source::Services | Source::ResourceClaims if !scopes.is_empty() => {}
            Source::Services => {
                let services = controller.cache::<Service>().await.in_namespace(namespace);
                for service in &services {
                    total.add_service(service);
                }
            }
            Source::ResourceClaims => {
                let claims = controller
                    .cache::<ResourceClaim>()
                    .await
                    .in_namespace(namespace);
                for claim in &claims {
                    total.add_resource_claim(claim);
                }
            }
            Source::Objects {
                limit,
                group,
                plural,
            } => {
                let objects = self
                    .counter(controller, group, plural)?
                    .count(namespace)
                    .await?;
                total.add_count(limit, if scopes.is_empty() { objects } else { 0 });
            }
            Source::Unknown => return None,
        }
        Some(total)
    }

    fn counter(
        &self,
        controller: &Controller,
        group: &str,
        plural: &str,
    ) -> Option<Arc<ObjectCounter>> {
        let is_events = plural == "events" && ["", "events.k8s.io"].contains(&group);
        let kind = self
            .discovery
            .kind_with_plural(group, plural)
            .filter(|kind| kind.namespaced && !is_events)?;
        let mut counters = self.counters.lock();
        let counter = counters.entry(kind.resource.clone()).or_insert_with(|| {
            let counter = Arc::new(ObjectCounter::new(self.queues.clone()));
            controller
                .context
                .informers()
                .feed(kind.resource.clone())
                .attach(counter.clone());
            counter
        });
        Some(counter.clone())
    }
}
