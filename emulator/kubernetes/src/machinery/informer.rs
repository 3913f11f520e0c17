//! Typed caches of API objects, with change handlers and indexes.
//!
//! [`Informers`] starts one [`Feed`] for each kind when that kind is first asked for. An
//! [`Informer`] is a typed handle on the cache which that feed fills. [`views`](super::views) says
//! which fakes share a set of informers.
//!
//! Upstream: `k8s.io/client-go/tools/cache/shared_informer.go`.
//!
//! Differences: there is no periodic resync. No cached object has managed fields, which upstream
//! drops only in some components, such as the controller manager and the scheduler.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::cache::{Cache, Item, Reader};
use super::feed::RetrySignals;
use super::{Api, Feed, Header, Key, Object, Resource, Selectors, Sink, labels};
use crate::tasks::Tasks;

/// The plural names of the kinds that a fake has asked for.
pub(super) type KindsRead = Arc<Mutex<BTreeSet<String>>>;

/// A set of informers. Each starts when it is first asked for.
#[derive(Clone)]
pub struct Informers {
    registry: Arc<Registry>,
    read: KindsRead,
}

struct Registry {
    this: Weak<Registry>,
    api: Api,
    selectors: Selectors,
    tasks: Tasks,
    closed: CancellationToken,
    feeds: Mutex<BTreeMap<Resource, Arc<Feed>>>,
    typed: Mutex<BTreeMap<TypeId, Arc<Cache>>>,
    retry: Arc<Notify>,
    watching_crds: std::sync::Once,
}

impl Informers {
    pub(super) fn new(api: Api, selectors: Selectors, tasks: Tasks) -> Self {
        let registry = Arc::new_cyclic(|this| Registry {
            this: this.clone(),
            api,
            selectors,
            tasks,
            closed: CancellationToken::new(),
            feeds: Mutex::default(),
            typed: Mutex::default(),
            retry: Arc::default(),
            watching_crds: std::sync::Once::new(),
        });
        Self {
            registry,
            read: KindsRead::default(),
        }
    }

    /// The same informers, for a fake whose kinds are noted in `read`.
    pub(super) fn noting_in(&self, read: KindsRead) -> Self {
        Self {
            registry: self.registry.clone(),
            read,
        }
    }

    fn note(&self, plural: &str) {
        let mut read = self.read.lock();
        if !read.contains(plural) {
            read.insert(plural.to_owned());
        }
    }

    pub fn get<K: Object>(&self) -> Informer<K> {
        self.note(&K::plural(&()));
        Informer(
            self.cache(TypeId::of::<K>(), Resource::of::<K>, reader::<K>),
            PhantomData,
        )
    }

    fn cache(
        &self,
        of_type: TypeId,
        resource: fn() -> Resource,
        reader: fn() -> Reader,
    ) -> Arc<Cache> {
        let mut caches = self.registry.typed.lock();
        let cache = caches.entry(of_type).or_insert_with(|| {
            let cache = Arc::new(Cache::new(reader()));
            self.feed(resource()).attach(cache.clone());
            cache
        });
        cache.clone()
    }

    /// The untyped feed of a kind, for caches of metadata.
    pub fn feed(&self, resource: Resource) -> Arc<Feed> {
        self.note(&resource.plural);
        self.registry.feed(resource)
    }

    /// The feed of a kind, if something has asked for it.
    pub(super) fn running(&self, resource: &Resource) -> Option<Arc<Feed>> {
        self.registry.feeds.lock().get(resource).cloned()
    }

    /// Calls `changed` whenever a CRD is created, changed or deleted.
    pub fn on_crd_change(&self, changed: impl Fn() + Send + Sync + 'static) {
        self.feed(Resource::of::<CustomResourceDefinition>())
            .attach(Arc::new(AnyChange(changed)));
    }

    /// Makes the feeds that are backing off from an error try again at once.
    pub fn retry_now(&self) {
        self.registry.retry.notify_waiters();
    }

    /// Ends every watch and drops every cache. Handlers hold their fakes and fakes hold informers,
    /// so only this frees them.
    pub(super) fn close(&self) {
        self.registry.closed.cancel();
        let feeds = std::mem::take(&mut *self.registry.feeds.lock());
        let typed = std::mem::take(&mut *self.registry.typed.lock());
        for feed in feeds.values() {
            feed.close();
        }
        drop(typed);
    }
}

impl Registry {
    fn feed(&self, resource: Resource) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        let feed = feeds.entry(resource).or_insert_with_key(|resource| {
            let feed = Arc::new(Feed::new(
                resource.clone(),
                self.selectors.get(resource).cloned(),
            ));
            if let Some(registry) = self.this.upgrade() {
                let feed = feed.clone();
                self.tasks.spawn("informer", async move {
                    registry
                        .closed
                        .run_until_cancelled(feed.run(&registry.api, &*registry))
                        .await;
                });
            }
            feed
        });
        feed.clone()
    }
}

impl RetrySignals for Registry {
    fn retry(&self) -> &Notify {
        &self.retry
    }

    fn kind_is_missing(&self) {
        self.watching_crds.call_once(|| {
            let retry = self.retry.clone();
            let wake = AnyChange(move || retry.notify_waiters());
            self.feed(Resource::of::<CustomResourceDefinition>())
                .attach(Arc::new(wake));
        });
    }
}

/// A sink that calls a function at each change, and keeps nothing.
struct AnyChange<F>(F);

impl<F: Fn() + Send + Sync> Sink for AnyChange<F> {
    fn replace(&self, _: &[Header<'_>]) {
        self.0();
    }

    fn apply(&self, _: &Header<'_>) {
        self.0();
    }

    fn delete(&self, _: &Header<'_>) {
        self.0();
    }
}

/// The cached objects of one kind. A kind that is not served yet counts as empty.
pub struct Informer<K>(Arc<Cache>, PhantomData<fn() -> K>);

impl<K> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

const OWN_TYPE: &str = "a cache holds only what its own reader has parsed";

fn reader<K: Object>() -> Reader {
    Reader {
        kind: K::kind(&()).into_owned(),
        // The clone has no spare capacity in its lists, which saves a third of a pod's memory.
        parse: |json| Ok(Arc::new(serde_json::from_str::<K>(json)?.clone())),
        metadata: |item| borrowed::<K>(item).meta(),
    }
}

fn borrowed<K: Object>(item: &Item) -> &K {
    item.downcast_ref().expect(OWN_TYPE)
}

fn shared<K: Object>(item: Item) -> Arc<K> {
    item.downcast().expect(OWN_TYPE)
}

fn all_shared<K: Object>(items: Vec<Item>) -> Vec<Arc<K>> {
    items.into_iter().map(shared).collect()
}

/// Finds the objects of an informer by a value derived from each.
pub struct Index<K> {
    informer: Informer<K>,
    position: usize,
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self {
            informer: self.informer.clone(),
            position: self.position,
        }
    }
}

impl<K: Object> Index<K> {
    /// The objects that have this value, in key order.
    pub fn get(&self, value: &str) -> Vec<Arc<K>> {
        all_shared(self.informer.0.indexed(self.position, value))
    }

    pub fn count(&self, value: &str) -> usize {
        self.informer.0.count_indexed(self.position, value)
    }
}

impl<K: Object> Informer<K> {
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.get(key).map(shared)
    }

    /// The cluster-scoped object of this name.
    pub fn named(&self, name: &str) -> Option<Arc<K>> {
        self.get(&Key::cluster(name))
    }

    /// All objects, in key order.
    pub fn list(&self) -> Vec<Arc<K>> {
        all_shared(self.0.list())
    }

    pub fn count(&self) -> usize {
        self.0.count()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        all_shared(self.0.in_namespace(namespace))
    }

    /// The objects of `namespace` (empty for a cluster-scoped kind) that `selector` matches, found
    /// through an index.
    pub fn select(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<K>> {
        let index = self.index("labels", |object| {
            let namespace = object.meta().namespace.as_deref().unwrap_or_default();
            object
                .meta()
                .labels
                .iter()
                .flatten()
                .map(|(key, value)| format!("{namespace}/{key}={value}"))
                .collect()
        });
        let required = selector
            .match_labels
            .iter()
            .flatten()
            .map(|(key, value)| format!("{namespace}/{key}={value}"));
        let mut found = match required.min_by_key(|label| index.count(label)) {
            Some(rarest) => index.get(&rarest),
            None => self.in_namespace(namespace),
        };
        found.retain(|object| labels::matches(selector, labels::of(object.meta())));
        found
    }

    /// The index called `name`, which is built from `values` the first time it is asked for.
    pub fn index(&self, name: &'static str, values: fn(&K) -> Vec<String>) -> Index<K> {
        let position = self
            .0
            .index(name, Box::new(move |item| values(borrowed(item))));
        Index {
            informer: self.clone(),
            position,
        }
    }

    /// Finds objects by the UID of their controlling owner.
    pub fn by_controller(&self) -> Index<K> {
        self.index("controller", |object| {
            super::meta::controller(object.meta())
                .map(|owner| owner.uid.clone())
                .into_iter()
                .collect()
        })
    }

    /// Calls `handler` with the old and the new object at each change, and at once for those
    /// already cached. An object that was replaced by another of the same name is deleted, then
    /// added. Handlers stay for good.
    pub fn on_change(
        &self,
        handler: impl Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync + 'static,
    ) {
        self.0.add_handler(Arc::new(move |old, new| {
            handler(
                old.cloned().map(shared).as_ref(),
                new.cloned().map(shared).as_ref(),
            );
        }));
    }

    /// Calls `handler` at each change with the newest state of the object, which may be deleted.
    pub fn on_event(&self, handler: impl Fn(&Arc<K>) + Send + Sync + 'static) {
        self.on_change(move |old, new| new.or(old).into_iter().for_each(&handler));
    }

    /// Calls `handler` with the last state of each object that is deleted.
    pub fn on_delete(&self, handler: impl Fn(&Arc<K>) + Send + Sync + 'static) {
        self.on_change(move |old, new| {
            if let Some(gone) = old
                && new.is_none()
            {
                handler(gone);
            }
        });
    }

    pub fn is_synced(&self) -> bool {
        *self.0.synced.borrow()
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        drop(self.0.synced.subscribe().wait_for(|synced| *synced).await);
    }

    /// A receiver that is marked changed at each change of any object. Unlike a handler, it ends
    /// when it is dropped.
    pub fn changes(&self) -> watch::Receiver<bool> {
        self.0.synced.subscribe()
    }

    /// A receiver that is marked changed when the object at `key` is added, changed or deleted.
    pub fn changes_of(&self, key: &Key) -> watch::Receiver<()> {
        self.0.changes_of(key)
    }

    /// Waits until `test` gives something for the object at `key`, or for its absence.
    pub async fn wait_for<T>(
        &self,
        key: &Key,
        mut test: impl FnMut(Option<Arc<K>>) -> Option<T>,
    ) -> T {
        self.synced().await;
        let mut changes = self.changes_of(key);
        loop {
            if let Some(found) = test(self.get(key)) {
                return found;
            }
            drop(changes.changed().await);
        }
    }
}
