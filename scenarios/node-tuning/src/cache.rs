//! Copies of the cluster's objects that watches keep up to date.
//!
//! A [`Cache`] holds the objects of one kind, trimmed to the fields that its readers use. It
//! signals a shared channel only when a trimmed object changes, so a node's heartbeat, for example,
//! starts no pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

/// An object of a kind that is known at compile time.
pub(crate) trait Object:
    Resource<DynamicType = ()>
    + Clone
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = ()>
        + Clone
        + PartialEq
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// Objects by their name and then their namespace.
type Objects<K> = BTreeMap<(String, String), Arc<K>>;

/// Which objects of a kind to watch.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
}

impl<'a> Scope<'a> {
    pub const ALL: Self = Self {
        namespace: None,
        name: None,
    };
    /// The operator's own namespace.
    pub const OWN: Self = Self {
        namespace: Some(kubestage_openshift::names::NODE_TUNING_NAMESPACE),
        name: None,
    };

    pub fn named(self, name: &'a str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }
}

/// The objects of one kind, in order of name.
pub(crate) struct Cache<K> {
    /// `None` until the first list has arrived.
    objects: Arc<RwLock<Option<Objects<K>>>>,
}

impl<K: Object> Cache<K> {
    /// A cache, and the endless future that feeds it.
    ///
    /// `trim` clears the fields that nobody reads, so that changes to them wake nobody. A kind that
    /// the cluster does not have counts as empty.
    pub fn new(
        client: &Client,
        scope: Scope,
        trim: fn(&mut K),
        changes: &watch::Sender<()>,
    ) -> (Self, BoxFuture<'static, ()>) {
        let objects = Arc::new(RwLock::new(None));
        let cache = Self {
            objects: objects.clone(),
        };
        let changes = changes.clone();
        let mut listed = Objects::new();
        let on_event = move |event| {
            let mut objects = objects.write();
            let changed = match event {
                Event::Init => {
                    listed.clear();
                    false
                }
                Event::InitApply(object) => {
                    listed.extend(typed(&object, trim).map(|found| (key(&object), found)));
                    false
                }
                Event::InitDone => {
                    let before = objects.replace(std::mem::take(&mut listed));
                    before != *objects
                }
                Event::Apply(object) => match typed(&object, trim) {
                    Some(new) => {
                        let old = objects
                            .get_or_insert_default()
                            .insert(key(&object), new.clone());
                        old.is_none_or(|old| differs(old, &new))
                    }
                    None => false,
                },
                Event::Delete(object) => objects
                    .get_or_insert_default()
                    .remove(&key(&object))
                    .is_some(),
            };
            if changed {
                changes.send_replace(());
            }
        };
        (
            cache,
            follow(
                client.clone(),
                ApiResource::erase::<K>(&()),
                scope,
                Box::new(on_event),
            ),
        )
    }

    pub fn is_ready(&self) -> bool {
        self.objects.read().is_some()
    }

    /// The object of a name, where the scope has one namespace at most.
    pub fn get(&self, name: &str) -> Option<Arc<K>> {
        let objects = self.objects.read();
        let ((found, _), object) = objects
            .as_ref()?
            .range((name.to_owned(), String::new())..)
            .next()?;
        (found == name).then(|| object.clone())
    }

    pub fn list(&self) -> Vec<Arc<K>> {
        self.objects
            .read()
            .iter()
            .flat_map(|objects| objects.values().cloned())
            .collect()
    }
}

/// Runs the watch. It is untyped, so that one copy of its code serves all kinds, and an unreadable
/// object cannot stall it.
fn follow(
    client: Client,
    resource: ApiResource,
    scope: Scope,
    mut on_event: Box<dyn FnMut(Event<DynamicObject>) + Send>,
) -> BoxFuture<'static, ()> {
    let api: Api<DynamicObject> = match scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let field_selector = scope.name.map(|name| format!("metadata.name={name}"));
    let mut events = watcher(
        api,
        watcher::Config {
            field_selector,
            ..Default::default()
        },
    )
    .default_backoff()
    .boxed();
    let feed = async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(mut event) => {
                    if let Event::Apply(object) | Event::InitApply(object) = &mut event {
                        object.metadata.managed_fields = None;
                    }
                    on_event(event);
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 =>
                {
                    tracing::debug!("the cluster has no {}", resource.plural);
                    on_event(Event::InitDone);
                }
                Err(error) => tracing::warn!("watching {}: {error}", resource.plural),
            }
        }
    };
    feed.boxed()
}

fn key(object: &DynamicObject) -> (String, String) {
    (
        object.metadata.name.clone().unwrap_or_default(),
        object.metadata.namespace.clone().unwrap_or_default(),
    )
}

fn typed<K: Object>(object: &DynamicObject, trim: fn(&mut K)) -> Option<Arc<K>> {
    let mut typed = serde_json::to_string(object)
        .and_then(|json| serde_json::from_str::<K>(&json))
        .inspect_err(|error| {
            tracing::warn!("ignoring {} {:?}: {error}", K::kind(&()), key(object).0)
        })
        .ok()?;
    trim(&mut typed);
    Some(Arc::new(typed))
}

/// Whether the objects differ in more than their resource version.
fn differs<K: Object>(old: Arc<K>, new: &K) -> bool {
    let mut old = Arc::unwrap_or_clone(old);
    old.meta_mut()
        .resource_version
        .clone_from(&new.meta().resource_version);
    old != *new
}
