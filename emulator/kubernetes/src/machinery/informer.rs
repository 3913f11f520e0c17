//! Typed caches, with change handlers and indexes. [`views`](super::views) says which fakes share them.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::feed::Surroundings;
use super::{Api, Feed, Header, Key, Object, Resource, Selectors, Sink, labels};
use crate::context::Tasks;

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
    typed: Mutex<BTreeMap<TypeId, Box<dyn Any + Send>>>,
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
        Self { registry, read: KindsRead::default() }
    }

    /// The same informers, for a fake whose kinds are noted in `read`.
    pub(super) fn noting_in(&self, read: KindsRead) -> Self {
        Self { registry: self.registry.clone(), read }
    }

    fn note(&self, plural: &str) {
        let mut read = self.read.lock();
        if !read.contains(plural) {
            read.insert(plural.to_owned());
        }
    }

    pub fn get<K: Object>(&self) -> Informer<K> {
        self.note(&K::plural(&()));
        let mut typed = self.registry.typed.lock();
        let entry = typed.entry(TypeId::of::<K>()).or_insert_with(|| {
            let informer = Informer::<K>::new();
            self.feed(Resource::of::<K>()).attach(informer.0.clone());
            Box::new(informer)
        });
        entry.downcast_ref::<Informer<K>>().expect("informers are stored under their own type").clone()
    }

    /// The untyped feed of a kind, for caches of metadata.
    pub fn feed(&self, resource: Resource) -> Arc<Feed> {
        self.note(&resource.plural);
        self.registry.feed(resource)
    }

    pub(super) fn running(&self, resource: &Resource) -> Option<Arc<Feed>> {
        self.registry.feeds.lock().get(resource).cloned()
    }

    /// Calls `changed` whenever a CRD is created, changed or deleted.
    pub fn on_crd_change(&self, changed: impl Fn() + Send + Sync + 'static) {
        self.feed(Resource::of::<CustomResourceDefinition>()).attach(Arc::new(AnyChange(changed)));
    }

    /// Has those that are backing off from an error try again at once.
    pub fn retry_now(&self) {
        self.registry.retry.notify_waiters();
    }

    /// Ends every watch and drops every cache. Handlers hold their fakes and fakes hold informers, so this frees them.
    pub(super) fn close(&self) {
        self.registry.closed.cancel();
        let feeds = std::mem::take(&mut *self.registry.feeds.lock());
        let typed = std::mem::take(&mut *self.registry.typed.lock());
        feeds.values().for_each(|feed| feed.close());
        drop(typed);
    }
}

impl Registry {
    fn feed(&self, resource: Resource) -> Arc<Feed> {
        let mut feeds = self.feeds.lock();
        let feed = feeds.entry(resource).or_insert_with_key(|resource| {
            let feed = Arc::new(Feed::new(resource.clone(), self.selectors.get(resource).cloned()));
            if let Some(registry) = self.this.upgrade() {
                let feed = feed.clone();
                self.tasks.spawn("informer", async move {
                    registry.closed.run_until_cancelled(feed.run(&registry.api, &*registry)).await;
                });
            }
            feed
        });
        feed.clone()
    }
}

impl Surroundings for Registry {
    fn retry(&self) -> &Notify {
        &self.retry
    }

    fn kind_is_missing(&self) {
        self.watching_crds.call_once(|| {
            let retry = self.retry.clone();
            let wake = AnyChange(move || retry.notify_waiters());
            self.feed(Resource::of::<CustomResourceDefinition>()).attach(Arc::new(wake));
        });
    }
}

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

type Handler<K> = Arc<dyn Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync>;

/// The cached objects of one kind. A kind that is not served yet counts as empty.
pub struct Informer<K>(Arc<Cache<K>>);

impl<K> Clone for Informer<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Cache<K> {
    state: Mutex<State<K>>,
    /// True once the first list is in. Also marked changed at each change.
    synced: watch::Sender<bool>,
}

struct State<K> {
    /// Only for look-ups, which are far quicker than in a tree. `order` is for walking.
    objects: HashMap<Key, Arc<K>>,
    order: BTreeSet<Key>,
    handlers: Arc<Vec<Handler<K>>>,
    indexes: Vec<Buckets<K>>,
    subscribers: HashMap<Key, watch::Sender<()>>,
}

struct Buckets<K> {
    name: &'static str,
    values: fn(&K) -> Vec<String>,
    keys: HashMap<String, BTreeSet<Key>>,
}

impl<K> Buckets<K> {
    fn update(&mut self, key: &Key, old: Option<&K>, new: Option<&K>) {
        let (old, new) = (old.map(self.values).unwrap_or_default(), new.map(self.values).unwrap_or_default());
        if old == new {
            return;
        }
        for value in old {
            if self.keys.get_mut(&value).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.keys.remove(&value);
            }
        }
        for value in new {
            self.keys.entry(value).or_default().insert(key.clone());
        }
    }
}

/// Finds the objects of an informer by a value derived from each.
pub struct Index<K> {
    informer: Informer<K>,
    position: usize,
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { informer: self.informer.clone(), position: self.position }
    }
}

impl<K> Index<K> {
    /// In key order.
    pub fn get(&self, value: &str) -> Vec<Arc<K>> {
        let state = self.informer.0.state.lock();
        let keys = state.indexes[self.position].keys.get(value);
        keys.into_iter().flatten().filter_map(|key| state.objects.get(key).cloned()).collect()
    }

    pub fn count(&self, value: &str) -> usize {
        self.informer.0.state.lock().indexes[self.position].keys.get(value).map_or(0, BTreeSet::len)
    }
}

impl<K: Object> Informer<K> {
    fn new() -> Self {
        let state = State {
            objects: HashMap::new(),
            order: BTreeSet::new(),
            handlers: Arc::default(),
            indexes: Vec::new(),
            subscribers: HashMap::new(),
        };
        Self(Arc::new(Cache { state: Mutex::new(state), synced: watch::Sender::new(false) }))
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.state.lock().objects.get(key).cloned()
    }

    /// The cluster-scoped object of this name.
    pub fn named(&self, name: &str) -> Option<Arc<K>> {
        self.get(&Key::cluster(name))
    }

    /// In key order.
    pub fn list(&self) -> Vec<Arc<K>> {
        let state = self.0.state.lock();
        state.order.iter().map(|key| state.objects[key].clone()).collect()
    }

    pub fn count(&self) -> usize {
        self.0.state.lock().objects.len()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        let state = self.0.state.lock();
        let from = state.order.range(Key::new(namespace, "")..);
        from.take_while(|key| key.namespace() == namespace).map(|key| state.objects[key].clone()).collect()
    }

    /// The objects of `namespace` (empty for a cluster-scoped kind) that `selector` matches, found through an index.
    pub fn select(&self, namespace: &str, selector: &LabelSelector) -> Vec<Arc<K>> {
        let index = self.index("labels", |object| {
            let namespace = object.meta().namespace.as_deref().unwrap_or_default();
            object.meta().labels.iter().flatten().map(|(key, value)| format!("{namespace}/{key}={value}")).collect()
        });
        let required = selector.match_labels.iter().flatten().map(|(key, value)| format!("{namespace}/{key}={value}"));
        let mut found = match required.min_by_key(|label| index.count(label)) {
            Some(rarest) => index.get(&rarest),
            None => self.in_namespace(namespace),
        };
        found.retain(|object| labels::matches(selector, labels::of(object.meta())));
        found
    }

    /// The index called `name`, which is built from `values` the first time it is asked for.
    pub fn index(&self, name: &'static str, values: fn(&K) -> Vec<String>) -> Index<K> {
        let mut state = self.0.state.lock();
        let position = state.indexes.iter().position(|index| index.name == name).unwrap_or_else(|| {
            let mut buckets = Buckets { name, values, keys: HashMap::new() };
            state.objects.iter().for_each(|(key, object)| buckets.update(key, None, Some(object)));
            state.indexes.push(buckets);
            state.indexes.len() - 1
        });
        Index { informer: self.clone(), position }
    }

    /// Finds objects by the UID of their controlling owner.
    pub fn by_controller(&self) -> Index<K> {
        self.index("controller", |object| {
            super::meta::controller(object.meta()).map(|owner| owner.uid.clone()).into_iter().collect()
        })
    }

    /// Calls `handler` with the old and the new object at each change, and at once for those already cached.
    /// An object that was replaced by another of the same name is deleted, then added. Handlers stay for good.
    pub fn on_change(&self, handler: impl Fn(Option<&Arc<K>>, Option<&Arc<K>>) + Send + Sync + 'static) {
        self.add_handler(Arc::new(handler));
    }

    /// Calls `handler` at each change with the newest state of the object, which may be deleted.
    pub fn on_event(&self, handler: impl Fn(&Arc<K>) + Send + Sync + 'static) {
        self.on_change(move |old, new| new.or(old).into_iter().for_each(&handler));
    }

    fn add_handler(&self, handler: Handler<K>) {
        Arc::make_mut(&mut self.0.state.lock().handlers).push(handler.clone());
        self.list().iter().for_each(|object| handler(None, Some(object)));
    }

    pub fn is_synced(&self) -> bool {
        *self.0.synced.borrow()
    }

    /// Waits for the first list.
    pub async fn synced(&self) {
        drop(self.0.synced.subscribe().wait_for(|synced| *synced).await);
    }

    /// A receiver that is marked changed at each change of any object. For waits that end, unlike handlers.
    pub fn changes(&self) -> watch::Receiver<bool> {
        self.0.synced.subscribe()
    }

    /// A receiver that is marked changed when the object at `key` is added, changed or deleted.
    pub fn changes_of(&self, key: &Key) -> watch::Receiver<()> {
        self.0.state.lock().subscribers.entry(key.clone()).or_insert_with(|| watch::Sender::new(())).subscribe()
    }

    /// Waits until `test` gives something for the object at `key`, or for its absence.
    pub async fn wait_for<T>(&self, key: &Key, mut test: impl FnMut(Option<Arc<K>>) -> Option<T>) -> T {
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

impl<K: Object> Cache<K> {
    fn set(&self, key: Key, new: Option<Arc<K>>) {
        let (old, handlers) = {
            let mut state = self.state.lock();
            let old = match &new {
                Some(new) => state.objects.insert(key.clone(), new.clone()),
                None => state.objects.remove(&key),
            };
            match (&old, &new) {
                (None, Some(_)) => drop(state.order.insert(key.clone())),
                (Some(_), None) => drop(state.order.remove(&key)),
                _ => {}
            }
            state.indexes.iter_mut().for_each(|index| index.update(&key, old.as_deref(), new.as_deref()));
            if state.subscribers.get(&key).is_some_and(|subscribers| subscribers.send(()).is_err()) {
                state.subscribers.remove(&key);
            }
            (old, state.handlers.clone())
        };
        if old.is_some() || new.is_some() {
            handlers.iter().for_each(|handler| handler(old.as_ref(), new.as_ref()));
            self.synced.send_modify(|_| {});
        }
    }
}

impl<K: Object> Sink for Cache<K> {
    fn replace(&self, objects: &[Header<'_>]) {
        let present: BTreeSet<Key> = objects.iter().map(Header::key).collect();
        let gone: Vec<Key> = self.state.lock().order.iter().filter(|key| !present.contains(key)).cloned().collect();
        gone.into_iter().for_each(|key| self.set(key, None));
        objects.iter().for_each(|object| self.apply(object));
        self.synced.send_replace(true);
    }

    fn apply(&self, object: &Header<'_>) {
        let key = object.key();
        let cached = self.state.lock().objects.get(&key).cloned();
        if let Some(cached) = cached.as_deref().map(K::meta) {
            if cached.resource_version.as_deref() == Some(object.metadata.resource_version) {
                return;
            }
            if cached.uid.as_deref() != Some(object.metadata.uid) {
                self.set(key.clone(), None);
            }
        }
        match serde_json::from_str::<K>(&object.without_managed_fields()) {
            // A copy has no spare capacity in its lists, which saves a third of a pod.
            Ok(parsed) => self.set(key, Some(Arc::new(parsed.clone()))),
            Err(error) => tracing::warn!(kind = %K::kind(&()), %key, %error, "the fakes cannot read this object"),
        }
    }

    fn delete(&self, object: &Header<'_>) {
        self.set(object.key(), None);
    }

    fn close(&self) {
        let handlers = std::mem::take(&mut self.state.lock().handlers);
        drop(handlers);
    }
}
