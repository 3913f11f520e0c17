//! The state that all requests share, and the one way in which a change is stored.
//!
//! [`Server`] holds the store, the registry, the clock and the random numbers. Every write ends in
//! [`Server::commit`], which stores it only if no other write came first. `callbacks` has the types
//! through which the server calls its owner, and `own_writes` the writes that it makes on its own
//! account.

mod callbacks;
mod own_writes;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use kubestage_sim::Clock;
use kubestage_sim::renewal::StandingRenewal;
use parking_lot::{Mutex, ReentrantMutex, RwLock};
use serde_json::Value;

use self::callbacks::{Dialer, JournalSource, LogSource, Observer};
pub use self::callbacks::{JournalLine, LogQuery, WebhookCall, Write};
use crate::json;
use crate::registry::{Registry, ServedResource};
use crate::signing::SigningKey;
use crate::store::{ChangeKind, Store, Stored, key};

pub(crate) struct Server {
    pub(crate) clock: Clock,
    pub(crate) rng: Mutex<fastrand::Rng>,
    pub(crate) admits_service_accounts: bool,
    pub(crate) checks_policy_types: bool,
    pub(crate) dialer: Dialer,
    pub(crate) pod_logs: LogSource,
    pub(crate) node_journals: JournalSource,
    pub(crate) on_write: Observer,
    /// Whether an object claims something that another has taken since it was prepared. It runs
    /// under the store's lock.
    pub(crate) collides: fn(&ServedResource, &Store, &Stored) -> bool,
    /// The server's own reactions to a stored change. They run after the store's lock is released.
    pub(crate) after_write: fn(&Server, &ServedResource, Author, ChangeKind, &Arc<Stored>),
    /// The kubelets' renewals that stand, by the name of their Lease. It is `None` while every
    /// renewal must be sent.
    pub(crate) standing_renewals: Mutex<Option<BTreeMap<String, StandingRenewal>>>,
    pub(crate) store: Mutex<Store>,
    pub(crate) registry: RwLock<Registry>,
    /// Held while the server reacts to a write with writes of its own.
    pub(crate) controllers: ReentrantMutex<()>,
    pub(crate) token_key: OnceLock<SigningKey>,
    /// The token of each guarded service, for TokenReviews.
    pub(crate) admin_tokens: Mutex<Vec<Arc<str>>>,
    /// Whether an APIService has ever pointed at a Service.
    pub(crate) has_remote_apis: AtomicBool,
}

/// Who makes a write, and through what.
#[derive(Clone, Copy)]
pub(crate) struct Author<'a> {
    pub(crate) user: &'a str,
    pub(crate) subresource: &'a str,
}

impl Author<'_> {
    pub(crate) const SERVER: Author<'static> = Author {
        user: "system:apiserver",
        subresource: "",
    };
}

impl Server {
    pub(crate) fn now(&self) -> String {
        json::timestamp(self.clock.now())
    }

    pub(crate) fn new_uid(&self) -> String {
        let random = self.rng.lock().u128(..);
        uuid::Builder::from_random_bytes(random.to_be_bytes())
            .into_uuid()
            .to_string()
    }

    /// `prefix` and five random characters, which cannot spell a word.
    pub(crate) fn with_random_suffix(&self, prefix: &str) -> String {
        const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
        let mut rng = self.rng.lock();
        let mut name = prefix.to_owned();
        name.extend((0..5).map(|_| char::from(ALPHABET[rng.usize(..ALPHABET.len())])));
        name
    }

    pub(crate) fn get(&self, collection: &str, namespace: &str, name: &str) -> Option<Arc<Stored>> {
        self.store
            .lock()
            .get(collection, &key(namespace, name))
            .cloned()
    }

    /// The objects of a collection in `namespace`, or in all namespaces if that is empty.
    pub(crate) fn all(&self, collection: &str, namespace: &str) -> Vec<Arc<Stored>> {
        self.store
            .lock()
            .all(collection, namespace)
            .cloned()
            .collect()
    }

    pub(crate) fn values(&self, collection: &str, namespace: &str) -> Vec<Value> {
        self.all(collection, namespace)
            .iter()
            .map(|object| object.value())
            .collect()
    }

    /// Stores a change, unless the object is no longer at version `expected` (0 for absent).
    pub(crate) fn commit(
        &self,
        resource: &ServedResource,
        author: Author,
        change: ChangeKind,
        object: &Stored,
        expected: u64,
    ) -> Option<Arc<Stored>> {
        let mut store = self.store.lock();
        let current = store
            .get(&resource.collection, &object.key)
            .map_or(0, |current| current.resource_version);
        if current != expected {
            return None;
        }
        if change != ChangeKind::Deleted && (self.collides)(resource, &store, object) {
            return None;
        }
        let object = store.write(&resource.collection, change, object);
        let kind = resource.storage_kind();
        (self.on_write)(&Write {
            change,
            group: &kind.group,
            version: &kind.version,
            plural: &resource.plural,
            kind: &kind.name,
            namespace: object.namespace(),
            name: object.name(),
            subresource: author.subresource,
            resource_version: object.resource_version,
            user: author.user,
            object: &object.json,
        });
        drop(store);
        (self.after_write)(self, resource, author, change, &object);
        Some(object)
    }
}
