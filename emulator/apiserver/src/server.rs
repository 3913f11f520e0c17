//! The server's public face: its builder, and the services that take requests.
//!
//! The builder fills in the shared `state`, and `build` adds the objects that every cluster starts
//! with. Each service hands its requests to `web`.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use http::{Request, Response};
use kubestage_sim::{Body, Clock, HttpService, Seed};
use parking_lot::{Mutex, ReentrantMutex, RwLock};
use tower::BoxError;

use crate::auth::Credentials;
use crate::state::{JournalLine, LogQuery, Server, WebhookCall, Write};
use crate::{bootstrap, https, reactions, web};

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
    pub fn webhook_dialer<F>(
        mut self,
        dial: impl Fn(WebhookCall) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Response<Body>, BoxError>> + Send + 'static,
    {
        self.0.dialer = Box::new(move |call| dial(call).boxed());
        self
    }

    /// Where `kubectl logs` reads from. `None` means that the container has not run.
    pub fn pod_logs(
        mut self,
        source: impl Fn(&LogQuery) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.0.pod_logs = Box::new(source);
        self
    }

    /// Where `oc adm node-logs` reads from. `None` means that the node of this name has no journal
    /// to show.
    #[doc(hidden)]
    pub fn node_journals(
        mut self,
        source: impl Fn(&str) -> Option<Vec<JournalLine>> + Send + Sync + 'static,
    ) -> Self {
        self.0.node_journals = Box::new(source);
        self
    }

    /// Lets the emulated kubelets leave out the renewals of their Leases that no client could see.
    /// It is off by default.
    #[doc(hidden)]
    pub fn standing_renewals(mut self, on: bool) -> Self {
        self.0.standing_renewals = Mutex::new(on.then(BTreeMap::new));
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
            collides: reactions::collides,
            after_write: reactions::after_write,
            standing_renewals: Mutex::default(),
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
