//! The emulated network: pods and mocks are tower Services under an address, and nothing is
//! dialled.
//!
//! A listener puts its service into a map, and a call looks the address up and runs the service on
//! the listener's runtime. A call to an unknown address is offered to the outlet, which is how it
//! reaches a real process in a sandbox. Otherwise it fails with the words of a Go client whose
//! connection was refused.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use futures::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::{runtime::Handle, sync::watch};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tower::{BoxError, ServiceExt};

use crate::{Body, HttpService};

/// Why a call got no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// Nothing listens at the address.
    #[error("dial tcp {0}: connect: connection refused")]
    Refused(String),
    /// The listener closed, or its handler panicked, before it answered.
    #[error("EOF")]
    Closed,
    /// The service failed.
    #[error("{0}")]
    Service(BoxError),
}

/// Routes calls to whatever listens at an emulated address.
#[derive(Clone, Default)]
pub struct Network {
    bindings: Arc<Mutex<HashMap<String, Binding>>>,
    changes: watch::Sender<()>,
    outlet: Arc<OnceLock<Box<Outlet>>>,
}

type Answer = BoxFuture<'static, Result<Response<Body>, BoxError>>;
type Outlet = dyn Fn(&str, Request<Body>) -> Option<Answer> + Send + Sync;

#[derive(Clone)]
struct Binding {
    service: HttpService,
    runtime: Handle,
    /// Cancelled when the listener is dropped. The pointer also tells one binding of an address
    /// from the next.
    closed: Arc<CancellationToken>,
}

/// Keeps an address bound. Dropping it also ends the calls in progress.
#[must_use = "the address is released when the listener is dropped"]
pub struct Listener {
    network: Network,
    address: String,
    closed: Arc<CancellationToken>,
}

impl Network {
    /// A network on which nothing listens.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves `address`, on the current runtime. It is `host:port`, or a bare host for every port.
    pub fn listen(&self, address: impl Into<String>, service: HttpService) -> Listener {
        let address = address.into();
        let closed = Arc::new(CancellationToken::new());
        let binding = Binding {
            service,
            runtime: Handle::current(),
            closed: closed.clone(),
        };
        self.bindings.lock().insert(address.clone(), binding);
        self.changes.send_replace(());
        Listener {
            network: self.clone(),
            address,
            closed,
        }
    }

    /// Sends a request to the host and port in its URI.
    pub async fn call(&self, request: Request<Body>) -> Result<Response<Body>, NetworkError> {
        let uri = request.uri();
        let default_port = if uri.scheme_str() == Some("https") {
            443
        } else {
            80
        };
        let port = uri.port_u16().unwrap_or(default_port);
        let address = format!("{}:{port}", uri.host().unwrap_or_default());
        self.call_at(&address, request).await
    }

    /// Sends a request to `address`, whatever its URI says.
    pub async fn call_at(
        &self,
        address: &str,
        request: Request<Body>,
    ) -> Result<Response<Body>, NetworkError> {
        let Some(Binding {
            service,
            runtime,
            closed,
        }) = self.find(address)
        else {
            let answer = self
                .outlet
                .get()
                .and_then(|outlet| outlet(address, request));
            let answer = answer.ok_or_else(|| NetworkError::Refused(address.to_owned()))?;
            return answer.await.map_err(NetworkError::Service);
        };
        // The handler belongs to the listener's runtime, whose clock may not be the caller's.
        let answer = runtime
            .spawn(async move { closed.run_until_cancelled(service.oneshot(request)).await });
        match AbortOnDropHandle::new(answer).await {
            Ok(Some(answer)) => answer.map_err(NetworkError::Service),
            Ok(None) | Err(_) => Err(NetworkError::Closed),
        }
    }

    /// Whether anything listens at `address`.
    pub fn serves(&self, address: &str) -> bool {
        self.find(address).is_some()
    }

    /// Every address that is being listened at.
    pub fn addresses(&self) -> Vec<String> {
        self.bindings.lock().keys().cloned().collect()
    }

    /// A receiver that is marked changed whenever [`addresses`](Self::addresses) may have.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Offers `outlet` each call to an address where nothing listens. Only the first outlet counts.
    pub fn set_outlet(
        &self,
        outlet: impl Fn(&str, Request<Body>) -> Option<Answer> + Send + Sync + 'static,
    ) {
        let _ = self.outlet.set(Box::new(outlet));
    }

    /// The binding of `host:port`, or else that of the bare host.
    fn find(&self, address: &str) -> Option<Binding> {
        let bindings = self.bindings.lock();
        bindings
            .get(address)
            .or_else(|| bindings.get(address.rsplit_once(':')?.0))
            .cloned()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.closed.cancel();
        let mut bindings = self.network.bindings.lock();
        // A later listener may have taken the address over.
        if bindings
            .get(&self.address)
            .is_some_and(|binding| Arc::ptr_eq(&binding.closed, &self.closed))
        {
            let released = bindings.remove(&self.address);
            // Unlock first, as the service may own listeners that take the lock when they are
            // dropped.
            drop(bindings);
            drop(released);
            self.network.changes.send_replace(());
        }
    }
}
