//! One client's connection, and the path of a request through it.
//!
//! A request first gets the headers that impersonate the client's identity. It then waits at the
//! gate for its latency. When it is released, the transport decides whether a fault strikes it, and
//! the API server answers unless the fault prevents that. The body of a watch is wrapped, so that a
//! later fault can still reach it. Once the connection is revoked, its requests never complete, as
//! if their process had died.

use std::{
    io,
    sync::{Arc, OnceLock, Weak},
};

use futures::FutureExt;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use kube::client::retry::RetryPolicy;
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;
use tower::{BoxError, ServiceBuilder, ServiceExt, retry::RetryLayer};

use super::{
    ApiService, Effect, Identity, RequestKind, Transport, Verb, refused, reset, watch::WatchControl,
};
use crate::{
    Body, HttpService, linked,
    renewal::StandingRenewal,
    wire::{TokenRouter, kubeconfig},
};

/// A client's way to the API server. Dropping it revokes the client, with all its clones and
/// watches.
#[must_use = "the client is revoked when the connection is dropped"]
pub struct Connection {
    id: u64,
    link: Arc<Link>,
    /// Made when first asked for, as it is large and most fakes send their requests without one.
    client: OnceLock<kube::Client>,
    runtime: Handle,
}

/// The state that a [`Connection`] shares with its clients, and through which the transport reaches
/// it.
pub(super) struct Link {
    pub(super) identity: Identity,
    transport: Transport,
    revoked: CancellationToken,
    crashed: CancellationToken,
    watches: Mutex<Vec<Weak<WatchControl>>>,
    /// The client's latest offer to leave the renewals of its Lease unsent.
    renewal: Mutex<Option<StandingRenewal>>,
}

impl Connection {
    pub(super) fn open(transport: Transport, identity: Identity) -> Self {
        let link = Arc::new(Link {
            identity,
            transport,
            revoked: CancellationToken::new(),
            crashed: CancellationToken::new(),
            watches: Mutex::default(),
            renewal: Mutex::default(),
        });
        let id = {
            let mut state = link.transport.0.state.lock();
            state.next_link += 1;
            let id = state.next_link;
            state.links.insert(id, Arc::downgrade(&link));
            id
        };
        Self {
            id,
            link,
            client: OnceLock::new(),
            runtime: Handle::current(),
        }
    }

    /// The client. Like any built from a kubeconfig, it retries 429, 503 and 504.
    pub fn client(&self) -> kube::Client {
        self.client.get_or_init(|| self.make_client()).clone()
    }

    fn make_client(&self) -> kube::Client {
        // The client's task belongs to the connection's runtime, whoever asks first.
        let _inside = self.runtime.enter();
        let sender = self.link.clone();
        let service = ServiceBuilder::new()
            // Clients that are built from a kubeconfig have this layer too.
            .layer(RetryLayer::new(RetryPolicy::server_retry()))
            .service_fn(move |request: Request<kube::client::Body>| {
                sender.clone().send(request.map(Body::new)).boxed()
            });
        kube::Client::new(service, self.link.identity.namespace.clone())
    }

    /// The same connection as a tower service, for a client of any other make or version.
    pub fn service(&self) -> ApiService {
        ApiService::new(self.link.clone(), self.runtime.clone())
    }

    /// The text of a kubeconfig for this connection. Its server is a port on loopback, which the
    /// connection's runtime serves.
    ///
    /// The port stays open until that runtime ends. So when the connection is revoked, its clients
    /// hang like any other.
    pub fn kubeconfig(&self) -> io::Result<String> {
        let _inside = self.runtime.enter();
        self.runtime.spawn(async { linked::wait_for_io() });
        let mut opened = self.link.transport.0.router.lock();
        let router = match &mut *opened {
            Some(router) => router,
            closed => closed.insert(TokenRouter::open()?),
        };
        let token = router.admit(HttpService::new(self.service()));
        let mut document =
            kubeconfig::document(&router.front().url(), router.front().ca_pem(), &token);
        document["contexts"][0]["context"]["namespace"] =
            self.link.identity.namespace.as_str().into();
        Ok(document.to_string())
    }

    /// Sends one request as it is, with no retry. A refused eviction, for one, is a 429 that its
    /// sender wants to see.
    pub fn send(
        &self,
        request: Request<Body>,
    ) -> impl Future<Output = Result<Response<Body>, BoxError>> + use<> {
        self.link.clone().send(request)
    }

    /// Resolves when a fault has crashed this client. Its owner should then exit as a killed
    /// process would.
    pub fn crashed(&self) -> impl Future<Output = ()> + Send + use<> {
        self.link.crashed.clone().cancelled_owned()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.revoke();
        self.link.transport.0.state.lock().links.remove(&self.id);
    }
}

impl Link {
    pub(super) fn watches(&self) -> Vec<Arc<WatchControl>> {
        self.watches
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    pub(super) fn end_renewal(&self) {
        let renewal = self.renewal.lock().take();
        if let Some(renewal) = renewal {
            renewal.end();
        }
    }

    /// Ends what would go on without a further request: the standing renewal and the open watches.
    pub(super) fn interrupt(&self) {
        self.end_renewal();
        for watch in self.watches() {
            watch.disturb(&Effect::DropWatch);
        }
    }

    pub(super) fn crash(&self) {
        self.crashed.cancel();
        self.revoke();
    }

    fn revoke(&self) {
        self.revoked.cancel();
        self.interrupt();
    }

    pub(super) async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        // A dead process makes no progress. An error would let tasks that outlived it spin on
        // retries.
        if !self.revoked.is_cancelled() {
            let answer = self.exchange(request).await;
            if !self.revoked.is_cancelled() {
                return answer;
            }
        }
        std::future::pending().await
    }

    /// Adds the identity's headers, and takes the request through the gate.
    async fn exchange(
        self: &Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, BoxError> {
        let headers = request.headers_mut();
        // A real process sends its own user agent, from which the server takes the name of its
        // field manager.
        headers
            .entry(header::USER_AGENT)
            .or_insert(HeaderValue::from_str(&self.identity.actor)?);
        headers.insert(
            "impersonate-user",
            HeaderValue::from_str(&self.identity.user)?,
        );
        for group in &self.identity.groups {
            headers.append("impersonate-group", HeaderValue::from_str(group)?);
        }
        let Some(gate) = &self.transport.0.gate else {
            return self.deliver(request).await;
        };
        let method = request.method().clone();
        let uri = request.uri().clone();
        let (sender, receiver) = oneshot::channel();
        let link = self.clone();
        let is_renewal = request.extensions().get::<StandingRenewal>().is_some();
        let node = self.identity.node.as_deref().unwrap_or_default();
        let delivery = async move { _ = sender.send(link.deliver(request).await) };
        gate.admit(
            [&self.identity.user, node, method.as_str(), uri.path()],
            is_renewal,
            delivery.boxed(),
        );
        receiver.await.map_err(|_| reset())?
    }

    /// Takes a request that has passed the gate through the faults to the API server.
    async fn deliver(&self, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        if self.crashed.is_cancelled() {
            return Err(reset());
        }
        let kind = RequestKind::of(&self.identity.actor, request.method(), request.uri());
        let effect = self.transport.count_and_strike(&self.identity, &kind);
        if let Some(offer) = request.extensions().get::<StandingRenewal>() {
            *self.renewal.lock() = Some(offer.clone());
            // A fault must be able to hit each renewal, so none may be left unsent under one.
            if effect.is_some() || self.transport.0.state.lock().faults.may_hit_leases() {
                self.end_renewal();
            }
        }
        match effect {
            Some(Effect::CrashBefore) => {
                self.crash();
                return Err(reset());
            }
            Some(Effect::Outage) => return Err(refused()),
            Some(Effect::Status(code)) => return failure(code),
            Some(Effect::Latency(latency)) => tokio::time::sleep(latency).await,
            Some(Effect::StaleList(version)) => {
                *request.uri_mut() = at_version(request.uri(), version)?
            }
            _ => {}
        }
        let response = self.transport.0.service.clone().oneshot(request).await?;
        match effect {
            Some(Effect::CrashAfter) => {
                self.crash();
                Err(reset())
            }
            Some(Effect::LoseAnswer) => Err(reset()),
            // A watch over a WebSocket starts with a 101.
            _ if kind.verb == Verb::Watch && response.status() < StatusCode::MULTIPLE_CHOICES => {
                Ok(response.map(|events| self.track(kind, events, effect)))
            }
            _ => Ok(response),
        }
    }

    /// Wraps the body of a new watch, so that faults can reach it while it is open.
    fn track(&self, kind: RequestKind, events: Body, effect: Option<Effect>) -> Body {
        let (control, body) = WatchControl::wrap(kind, events);
        if let Some(effect) = effect {
            control.disturb(&effect);
        }
        let mut watches = self.watches.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&control));
        body
    }
}

/// The server's refusal with `code`.
fn failure(code: u16) -> Result<Response<Body>, BoxError> {
    let (reason, message) = match code {
        409 => (
            "Conflict",
            "the object has been modified; please apply your changes to the latest version and try again",
        ),
        429 => (
            "TooManyRequests",
            "Too many requests, please try again later.",
        ),
        503 => (
            "ServiceUnavailable",
            "the server is currently unable to handle the request",
        ),
        504 => (
            "Timeout",
            "Timeout: request did not complete within the allotted timeout",
        ),
        _ => (
            "InternalError",
            "Internal error occurred: etcdserver: request timed out",
        ),
    };
    let status = serde_json::json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "reason": reason, "code": code,
    });
    let mut response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    if code == StatusCode::TOO_MANY_REQUESTS {
        response = response.header(header::RETRY_AFTER, "1");
    }
    Ok(response.body(status.to_string().into())?)
}

/// Rewrites a list request to ask for an earlier resource version. A request for a later page is
/// left alone, as its continue token fixes the version.
fn at_version(uri: &Uri, version: u64) -> Result<Uri, BoxError> {
    let query = uri.query().unwrap_or_default();
    if query.split('&').any(|pair| pair.starts_with("continue=")) {
        return Ok(uri.clone());
    }
    let kept = query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.starts_with("resourceVersion"));
    let kept: String = kept.flat_map(|pair| [pair, "&"]).collect();
    Ok(format!(
        "{}?{kept}resourceVersion={version}&resourceVersionMatch=Exact",
        uri.path()
    )
    .parse()?)
}
