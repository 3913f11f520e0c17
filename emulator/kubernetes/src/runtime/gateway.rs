//! The way from a process to the API server.
//!
//! The gateway ends TLS, finds the [`Caller`] by its bearer token, and sends the request on through
//! that caller's connection of the transport. So RBAC, faults and the order of requests hold for a
//! process as for a linked program. It speaks HTTP/1.1 only, so that a fault that breaks a request
//! breaks the connection, as a client would see it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Weak};

use http::{HeaderMap, Request, Response, StatusCode, header};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kubestage_process::Listener;
use kubestage_sim::wire::Acceptor;
use kubestage_sim::{Body, Connection, HttpService, Identity, Transport};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::BoxError;
use crate::machinery::Optional;

/// Serves the API to processes. Clones are the same gateway.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    transport: Transport,
    /// The newest comes last.
    callers: Mutex<Vec<Weak<Caller>>>,
    /// Every user that a process has acted as.
    users: Mutex<BTreeSet<String>>,
}

/// One start of a process. When it is dropped, its tokens stop working and its watches end.
pub struct Caller {
    transport: Transport,
    /// Its own identity. Any other user that it acts as has the same actor and node.
    identity: Identity,
    address: Ipv4Addr,
    tokens: Mutex<BTreeMap<String, Identity>>,
    connections: Mutex<Vec<UserConnection>>,
    crashed: CancellationToken,
}

/// A caller's connection under one of the identities that it acts as.
struct UserConnection {
    identity: Identity,
    connection: Arc<Connection>,
    /// Passes a crash of this connection on to the caller.
    _crash: AbortOnDropHandle<()>,
}

impl Caller {
    /// Lets `token` stand for its own identity.
    pub fn accept(&self, token: String) {
        self.accept_as(token, self.identity.clone());
    }

    /// Resolves when a fault has crashed it. Its process should then be killed.
    pub async fn crashed(&self) {
        self.crashed.cancelled().await;
    }

    pub(super) fn accept_as(&self, token: String, identity: Identity) {
        self.tokens.lock().insert(token, identity);
    }

    /// The same process, as another user.
    pub(super) fn acting_as(&self, user: &str, groups: &[String]) -> Identity {
        self.identity.clone().as_user(user, groups)
    }

    fn connection(&self, identity: &Identity) -> Arc<Connection> {
        let mut connections = self.connections.lock();
        if let Some(known) = connections.iter().find(|known| known.identity == *identity) {
            return known.connection.clone();
        }
        let connection = Arc::new(self.transport.connect(identity.clone()));
        let crash = connection.crashed();
        let crashed = self.crashed.clone();
        let _crash = AbortOnDropHandle::new(tokio::spawn(async move {
            crash.await;
            crashed.cancel();
        }));
        connections.push(UserConnection {
            identity: identity.clone(),
            connection: connection.clone(),
            _crash,
        });
        connection
    }
}

impl Gateway {
    /// A gateway that nobody may use yet.
    pub fn new(transport: Transport) -> Self {
        Self(Arc::new(Shared {
            transport,
            callers: Mutex::default(),
            users: Mutex::default(),
        }))
    }

    /// Whether a process has made a request as `user`.
    pub fn has_served(&self, user: &str) -> bool {
        self.0.users.lock().contains(user)
    }

    /// Admits a process that connects from `address`. It has no token until it
    /// [accepts](Caller::accept) one.
    pub fn admit(&self, identity: Identity, address: Ipv4Addr) -> Arc<Caller> {
        let caller = Arc::new(Caller {
            transport: self.0.transport.clone(),
            identity,
            address,
            tokens: Mutex::default(),
            connections: Mutex::default(),
            crashed: CancellationToken::new(),
        });
        // A `crash` fault must find it even before its first request.
        caller.connection(&caller.identity);
        let mut callers = self.0.callers.lock();
        callers.retain(|caller| caller.strong_count() > 0);
        callers.push(Arc::downgrade(&caller));
        caller
    }

    /// The task that serves `listener`, under a certificate and key in PEM.
    pub fn serve(
        self,
        listener: Listener,
        certificate: &str,
        key: &str,
    ) -> Result<impl Future<Output = ()> + Send + use<>, BoxError> {
        let acceptor = Acceptor::new(certificate, key, false)?;
        Ok(super::services::accept_all(
            listener,
            move |stream, peer| {
                let gateway = self.clone();
                let service =
                    tower::service_fn(move |request| gateway.clone().pass_on(request, peer));
                acceptor.clone().serve(stream, HttpService::new(service))
            },
        ))
    }

    async fn pass_on(
        self,
        mut request: Request<Body>,
        peer: IpAddr,
    ) -> Result<Response<Body>, BoxError> {
        let Some((caller, identity)) = self.authenticate(request.headers(), peer).await? else {
            return refusal(StatusCode::UNAUTHORIZED, "Unauthorized");
        };
        self.0.users.lock().insert(identity.name().to_owned());
        let mut connection = caller.connection(&identity);
        if let Some(user) = texts(request.headers(), "impersonate-user").pop() {
            let groups = texts(request.headers(), "impersonate-group");
            if let Some(message) =
                forbids_impersonation(&connection, identity.name(), &user, &groups).await?
            {
                return refusal(StatusCode::FORBIDDEN, &message);
            }
            connection = caller.connection(&caller.acting_as(&user, &groups));
        }
        // The transport sets the identity itself.
        let headers = request.headers_mut();
        let claims: Vec<_> = headers
            .keys()
            .filter(|name| name.as_str().starts_with("impersonate-"))
            .cloned()
            .collect();
        for name in claims
            .into_iter()
            .chain([header::AUTHORIZATION, header::HOST])
        {
            headers.remove(name);
        }
        let answer = connection.send(request);
        // A request in flight must not keep a process's connections open after its end.
        drop((caller, connection));
        answer.await
    }

    /// Finds the caller and the identity for a request's token. `None` means that the request is
    /// unauthorized.
    async fn authenticate(
        &self,
        headers: &HeaderMap,
        peer: IpAddr,
    ) -> Result<Option<(Arc<Caller>, Identity)>, BoxError> {
        let credentials = texts(headers, "authorization").pop().unwrap_or_default();
        let token = credentials
            .split_once(' ')
            .map_or("", |(_, token)| token.trim());
        let callers: Vec<_> = self
            .0
            .callers
            .lock()
            .iter()
            .rev()
            .filter_map(Weak::upgrade)
            .collect();
        let mut here = callers.iter().filter(|caller| caller.address == peer);
        // A pod's token works from any pod, but not from this machine, whose other users could work
        // it out from the seed.
        let anywhere: &[_] = if peer.is_loopback() { &[] } else { &callers };
        for caller in here.clone().chain(anywhere) {
            if let Some(identity) = caller.tokens.lock().get(token) {
                return Ok(Some((caller.clone(), identity.clone())));
            }
        }
        let Some(caller) = here.next() else {
            return Ok(None);
        };
        if token.is_empty() {
            // Any user of this machine can reach its loopback, so a request from there always needs
            // a token.
            let anonymous =
                caller.acting_as("system:anonymous", &["system:unauthenticated".to_owned()]);
            return Ok(if peer.is_loopback() {
                None
            } else {
                Some((caller.clone(), anonymous))
            });
        }
        // The process may have asked the API server for a token of its own.
        let reviewer = self
            .0
            .transport
            .connect(Identity::admin("system:kubestage:gateway").spared());
        let spec = TokenReviewSpec {
            token: Optional::of(token.to_owned()),
            ..Default::default()
        };
        let review = TokenReview {
            spec,
            ..Default::default()
        };
        let review = kube::Api::all(reviewer.client())
            .create(&PostParams::default(), &review)
            .await?;
        let user = review
            .status
            .filter(|status| status.authenticated == Some(true))
            .and_then(|status| status.user);
        let Some(user) = user else { return Ok(None) };
        let identity = caller.acting_as(
            &user.username.unwrap_or_default(),
            &user.groups.unwrap_or_default(),
        );
        caller.accept_as(token.to_owned(), identity.clone());
        Ok(Some((caller.clone(), identity)))
    }
}

fn texts(headers: &HeaderMap, name: &str) -> Vec<String> {
    headers
        .get_all(name)
        .iter()
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
        .collect()
}

/// The API server's objection, if `who` may not act as `user` with `groups`. The server cannot
/// check that itself, since it sees only the identity that the gateway sends.
async fn forbids_impersonation(
    connection: &Connection,
    who: &str,
    user: &str,
    groups: &[String],
) -> Result<Option<String>, BoxError> {
    let account = user
        .strip_prefix("system:serviceaccount:")
        .and_then(|rest| rest.split_once(':'));
    let of_user = match account {
        Some((namespace, name)) => ("serviceaccounts", Some(namespace), name),
        None => ("users", None, user),
    };
    let of_groups = groups.iter().map(|group| ("groups", None, group.as_str()));
    for (resource, namespace, name) in of_groups.chain([of_user]) {
        let attributes = ResourceAttributes {
            verb: Some("impersonate".into()),
            resource: Some(resource.into()),
            namespace: namespace.map(str::to_owned),
            name: Some(name.into()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let review = SelfSubjectAccessReview {
            spec,
            ..Default::default()
        };
        let review = kube::Api::all(connection.client())
            .create(&PostParams::default(), &review)
            .await?;
        if !review.status.is_some_and(|status| status.allowed) {
            let objection =
                format!("User {who:?} cannot impersonate resource {resource:?} in API group \"\"");
            return Ok(Some(format!(
                "{resource} {name:?} is forbidden: {objection}"
            )));
        }
    }
    Ok(None)
}

fn refusal(code: StatusCode, message: &str) -> Result<Response<Body>, BoxError> {
    let status = serde_json::json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {},
        "status": "Failure", "message": message, "reason": code.canonical_reason(), "code": code.as_u16(),
    });
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(status.to_string().into())?)
}
