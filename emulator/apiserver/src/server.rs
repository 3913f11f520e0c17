//! The server's public face, and the state that requests share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use kubestage_sim::{Body, Clock, HttpService, Seed};
use parking_lot::{Mutex, ReentrantMutex, RwLock};
use serde_json::Value;
use tower::BoxError;

use crate::auth::Credentials;
use crate::auth::signing::SigningKey;
use crate::node_leases::{LEASES, NodeLeases};
use crate::registry::{Registry, Resource};
use crate::store::{ChangeKind, Store, Stored, key};
use crate::webhook::WebhookCall;
use crate::{aggregation, bootstrap, https, json, web};

type Dialer = Box<dyn Fn(WebhookCall) -> BoxFuture<'static, Result<Response<Body>, BoxError>> + Send + Sync>;
type LogSource = Box<dyn Fn(&LogQuery) -> Option<String> + Send + Sync>;
type JournalSource = Box<dyn Fn(&str) -> Option<Vec<JournalLine>> + Send + Sync>;
type Observer = Box<dyn Fn(&Write) + Send + Sync>;

/// One stored change.
#[derive(Debug)]
#[non_exhaustive]
pub struct Write<'a> {
    /// What happened.
    pub change: ChangeKind,
    /// The API group that the object is stored in; empty for the core group.
    pub group: &'a str,
    /// The API version that the object is stored in.
    pub version: &'a str,
    /// The resource, such as `pods`.
    pub plural: &'a str,
    /// The kind, such as `Pod`.
    pub kind: &'a str,
    /// Empty at the cluster scope.
    pub namespace: &'a str,
    /// The object's name.
    pub name: &'a str,
    /// The subresource that was written, or empty.
    pub subresource: &'a str,
    /// One more than that of the write before.
    pub resource_version: u64,
    /// The author, after impersonation.
    pub user: &'a str,
    /// The object as JSON. After a deletion, its last state.
    pub object: &'a Bytes,
}

/// Whose log a client asks for.
#[derive(Debug)]
#[non_exhaustive]
pub struct LogQuery<'a> {
    /// The pod's namespace.
    pub namespace: &'a str,
    /// The pod's name.
    pub pod: &'a str,
    /// One of the pod's containers.
    pub container: &'a str,
    /// Whether the run before the current one is meant.
    pub previous: bool,
}

/// One line of a node's journal.
#[derive(Debug)]
pub struct JournalLine {
    /// When it was written.
    pub time: jiff::Timestamp,
    /// Who wrote it, such as `kubelet`.
    pub unit: String,
    /// What it says.
    pub message: String,
}

/// Configures an [`ApiServer`].
#[must_use]
pub struct Builder(Server);

impl Builder {
    /// Where timestamps come from. The default is the real clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.0.clock = clock;
        self
    }

    /// Decides UIDs, generated names, service addresses and node ports. The default is 0.
    pub fn seed(mut self, seed: Seed) -> Self {
        self.0.rng = Mutex::new(seed.rng("apiserver"));
        self
    }

    /// Turns on the ServiceAccount admission plugin: a pod's account must exist, and the pod gets
    /// its token's volume. It is off by default, as in envtest, because it takes a controller to
    /// give each namespace its `default` account.
    pub fn service_account_admission(mut self, on: bool) -> Self {
        self.0.admits_service_accounts = on;
        self
    }

    /// Fills in the `status.typeChecking` of each ValidatingAdmissionPolicy. It is off by default,
    /// as in envtest, because on a real cluster that is the work of kube-controller-manager.
    pub fn policy_type_checking(mut self, on: bool) -> Self {
        self.0.checks_policy_types = on;
        self
    }

    /// How webhooks are reached. The default is [`https::dial`].
    pub fn webhook_dialer<F>(mut self, dial: impl Fn(WebhookCall) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
    {
        self.0.dialer = Box::new(move |call| dial(call).boxed());
        self
    }

    /// Where `kubectl logs` reads from. `None` means that the container has not run.
    pub fn pod_logs(mut self, source: impl Fn(&LogQuery) -> Option<String> + Send + Sync + 'static) -> Self {
        self.0.pod_logs = Box::new(source);
        self
    }

    /// Where `oc adm node-logs` reads from. `None` means that the node of this name has no journal
    /// to show.
    #[doc(hidden)]
    pub fn node_journals(mut self, source: impl Fn(&str) -> Option<Vec<JournalLine>> + Send + Sync + 'static) -> Self {
        self.0.node_journals = Box::new(source);
        self
    }

    /// Lets the emulated kubelets leave out the renewals of their Leases that no client could see.
    /// It is off by default.
    #[doc(hidden)]
    pub fn standing_renewals(mut self, on: bool) -> Self {
        self.0.node_leases = if on { NodeLeases::accepting() } else { NodeLeases::default() };
        self
    }

    /// Called for every stored change in order, from the initial objects on. It must not call the
    /// server.
    pub fn on_write(mut self, observer: impl Fn(&Write) + Send + Sync + 'static) -> Self {
        self.0.on_write = Box::new(observer);
        self
    }

    /// A server with the objects that kube-apiserver starts with.
    pub fn build(self) -> ApiServer {
        bootstrap::populate(&self.0);
        ApiServer(Arc::new(self.0))
    }
}

/// A Kubernetes API server in memory. Clones share it, and any runtime may call it.
#[derive(Clone)]
pub struct ApiServer(pub(crate) Arc<Server>);

impl ApiServer {
    /// Starts to configure a server.
    pub fn builder() -> Builder {
        Builder(Server {
            clock: Clock::real(),
            rng: Mutex::new(Seed::new(0).rng("apiserver")),
            admits_service_accounts: false,
            checks_policy_types: false,
            dialer: Box::new(|call| https::dial(call).boxed()),
            pod_logs: Box::new(|_| None),
            node_journals: Box::new(|_| None),
            on_write: Box::new(|_| {}),
            node_leases: NodeLeases::default(),
            store: Mutex::default(),
            registry: RwLock::default(),
            controllers: ReentrantMutex::default(),
            token_key: OnceLock::new(),
            admin_tokens: Mutex::default(),
            has_remote_apis: AtomicBool::new(false),
        })
    }

    /// The API for callers in this process, who are all administrators. They may impersonate
    /// others.
    pub fn admin_service(&self) -> HttpService {
        self.service(Credentials::Admin)
    }

    /// The API for callers who must bear `admin_token` or a service account's token.
    /// Without one, they get only `/healthz`, `/livez`, `/readyz` and `/version`.
    pub fn guarded_service(&self, admin_token: &str) -> HttpService {
        self.0.admin_tokens.lock().push(admin_token.into());
        self.service(Credentials::Bearer(admin_token.into()))
    }

    fn service(&self, credentials: Credentials) -> HttpService {
        let server = self.0.clone();
        HttpService::new(tower::service_fn(move |request: Request<Body>| {
            let server = server.clone();
            let credentials = credentials.clone();
            async move { Ok(web::handle(&server, &credentials, request).await) }
        }))
    }

    /// Ends every open watch, as a restart would.
    pub fn close_watches(&self) {
        self.0.store.lock().close_watches();
    }
}

pub(crate) struct Server {
    pub(crate) clock: Clock,
    pub(crate) rng: Mutex<fastrand::Rng>,
    pub(crate) admits_service_accounts: bool,
    pub(crate) checks_policy_types: bool,
    pub(crate) dialer: Dialer,
    pub(crate) pod_logs: LogSource,
    pub(crate) node_journals: JournalSource,
    on_write: Observer,
    pub(crate) node_leases: NodeLeases,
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
    pub(crate) const SERVER: Author<'static> = Author { user: "system:apiserver", subresource: "" };
}

impl Server {
    pub(crate) fn now(&self) -> String {
        json::timestamp(self.clock.now())
    }

    pub(crate) fn new_uid(&self) -> String {
        let random = self.rng.lock().u128(..);
        uuid::Builder::from_random_bytes(random.to_be_bytes()).into_uuid().to_string()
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
        self.store.lock().get(collection, &key(namespace, name)).cloned()
    }

    pub(crate) fn all(&self, collection: &str, namespace: &str) -> Vec<Arc<Stored>> {
        self.store.lock().all(collection, namespace).cloned().collect()
    }

    pub(crate) fn values(&self, collection: &str, namespace: &str) -> Vec<Value> {
        self.all(collection, namespace).iter().map(|object| object.value()).collect()
    }

    /// Stores a change, unless the object is no longer at version `expected` (0 for absent).
    pub(crate) fn commit(
        &self,
        resource: &Resource,
        author: Author,
        change: ChangeKind,
        object: &Stored,
        expected: u64,
    ) -> Option<Arc<Stored>> {
        let mut store = self.store.lock();
        let current = store.get(&resource.collection, &object.key).map_or(0, |current| current.resource_version);
        if current != expected || (change != ChangeKind::Deleted && (resource.rules.collides)(&store, object)) {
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
        self.node_leases.after_write(resource);
        if change != ChangeKind::Modified || resource.collection != LEASES {
            self.clock.note_write();
        }
        (resource.rules.after_write)(self, resource, change, &object);
        if author.user != Author::SERVER.user {
            aggregation::after_write(self, &resource.collection, &object);
        }
        Some(object)
    }
}
