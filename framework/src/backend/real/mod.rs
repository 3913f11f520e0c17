//! A real control plane in place of the emulated one. The fakes of the kubelet, the hosts and
//! OpenShift attach to it as clients.
//!
//! Four modules each bring a cluster up, or find one: `binaries`, `container`, `kind` and
//! `existing`. The rest is the same for all. `feed` fills the journal from watches, and `health`
//! notices if the control plane dies.
//!
//! Every request of the run passes the [`Gateway`]. That points webhooks at this process
//! (`webhooks`), and keeps the run off real nodes (`fence`). In a cluster that is somebody else's,
//! it also protects what is there (`residents`, `restraints`), and notes what to remove afterwards
//! (`ledger`).

mod binaries;
#[cfg(feature = "container")]
mod container;
mod existing;
mod feed;
mod fence;
mod first_node;
mod health;
mod kind;
mod ledger;
mod objects;
mod patches;
mod programs;
mod residents;
mod restraints;
mod webhooks;

use std::{
    net::{IpAddr, UdpSocket},
    sync::Arc,
};

use bytes::Bytes;
use health::Owner;
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
pub(crate) use kind::{Loan, Slot};
use kubestage_sim::{Body, HttpService};
use residents::Residents;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::{BackendKind, BackendOptions, ControlPlane, Wiring};
use crate::journal::{GroupResource, Journal};

/// A cluster that is up, and how to reach it.
struct Reached {
    config: kube::Config,
    /// An address of this machine at which the API server can call webhooks.
    webhook_address: Option<IpAddr>,
    /// Whether the server is known to call a Service by its endpoints, and so to dial nothing while
    /// it has none.
    routes_by_endpoints: bool,
    /// `None` for a cluster that is somebody else's.
    owner: Option<Box<dyn Owner>>,
}

/// What a run holds of a real control plane. The fields drop in order.
pub(crate) struct Attachment {
    _tasks: Vec<AbortOnDropHandle<()>>,
    gateway: Arc<Gateway>,
    journal: Journal,
    owner: Option<Box<dyn Owner>>,
}

/// Says what is missing before any run starts.
pub(super) fn check(options: &BackendOptions) -> Result<(), BoxError> {
    match options.kind {
        BackendKind::Binaries => programs::NAMES
            .iter()
            .try_for_each(|name| binaries::find(name).map(drop)),
        BackendKind::Container if !cfg!(feature = "container") => Err(NO_CONTAINERS.into()),
        BackendKind::Kind => kind::find().map(drop),
        _ => Ok(()),
    }
}

const NO_CONTAINERS: &str = "this program was built without the `container` feature";

pub(super) async fn start(
    options: &BackendOptions,
    wiring: Wiring,
) -> Result<ControlPlane, BoxError> {
    let reached = match options.kind {
        BackendKind::Binaries => binaries::start(&wiring.scratch).await?,
        #[cfg(feature = "container")]
        BackendKind::Container => container::start(options).await?,
        BackendKind::Kind => kind::open(options).await?,
        BackendKind::Kubeconfig => existing::open(options).await?,
        _ => return Err(NO_CONTAINERS.into()),
    };
    let Reached {
        config,
        webhook_address,
        routes_by_endpoints,
        owner,
    } = reached;
    let server = Server::new(config)?;
    let journal = wiring
        .journal
        .clone()
        .ok_or("a real backend needs a journal")?;
    let mut fence = fence::Fence::survey(&server).await?;
    let residents = owner
        .is_none()
        .then(|| Arc::new(Residents::new(&journal, options.allow_daemon_sets)));
    let feed = feed::Feed::start(&server, &journal, &fence, residents.clone()).await?;
    if let Some(residents) = &residents {
        residents
            .survey(&server)
            .await
            .map_err(|cause| format!("refusing the cluster: {cause}"))?;
        fence.hide_namespaces(residents.hidden_namespaces());
    }
    let address = options.webhook_address.or(webhook_address);
    let webhooks =
        webhooks::Webhooks::open(&server, &journal, &wiring, address, routes_by_endpoints).await?;
    let gateway = Arc::new(Gateway {
        server,
        fence,
        residents,
        webhooks,
        ledger: Default::default(),
        first_node: Default::default(),
    });

    let sender = gateway.clone();
    let keeper = gateway.clone();
    let service = HttpService::new(tower::service_fn(move |request| {
        sender.clone().send(request)
    }));
    let feeding = AbortOnDropHandle::new(tokio::spawn(feed.run()));
    let switching =
        AbortOnDropHandle::new(tokio::spawn(
            async move { keeper.webhooks.keep_in_step().await },
        ));
    let attachment = Attachment {
        _tasks: vec![feeding, switching],
        gateway,
        journal,
        owner,
    };
    Ok(ControlPlane {
        service,
        emulated: None,
        real: Some(attachment),
        machines: Default::default(),
    })
}

impl Attachment {
    /// Takes the run's objects out of a cluster that outlives it. Call it once the fakes have
    /// stopped.
    pub(crate) async fn leave(self) -> Result<(), BoxError> {
        let Gateway {
            residents,
            ledger,
            server,
            ..
        } = &*self.gateway;
        match residents {
            Some(residents) => ledger.remove_all(server, &self.journal, residents).await,
            None => Ok(()),
        }
    }
}

/// Every request of a run passes through here.
struct Gateway {
    server: Server,
    fence: fence::Fence,
    /// Present in a cluster that is somebody else's.
    residents: Option<Arc<Residents>>,
    webhooks: webhooks::Webhooks,
    ledger: ledger::Ledger,
    first_node: first_node::FirstNode,
}

/// Why the gateway does not pass a write on.
#[derive(Debug, PartialEq, thiserror::Error)]
enum Forbidden {
    #[error("kubestage keeps away from the real node {0}")]
    RealNode(String),
    #[error("kubestage leaves {resource} {name:?} alone, as it is not the run's")]
    ForeignObject {
        resource: GroupResource,
        name: String,
    },
    #[error("kubestage uses none of the quota of {namespace}. Use another namespace")]
    ForeignQuota { namespace: String },
    #[error(
        "kubestage puts no {resource} beside {workload}, which was there before the run: controllers could \
         mix the two up by their labels. Use another namespace"
    )]
    ForeignWorkload {
        resource: GroupResource,
        workload: String,
    },
}
/// A request that changes something.
#[derive(Clone)]
struct Write {
    method: Method,
    target: Target,
    /// Null unless the body is JSON.
    body: Value,
    /// Whether the body is a whole object, as against a patch.
    whole: bool,
}

/// What a path names. The parts that it lacks are empty.
#[derive(Clone, Debug, Default, PartialEq)]
struct Target {
    group: String,
    plural: String,
    namespace: String,
    name: String,
    subresource: String,
}

impl Target {
    fn of(path: &str) -> Self {
        let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let parts: Vec<&str> = decoded.split('/').filter(|part| !part.is_empty()).collect();
        let (group, rest) = match parts.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return Self::default(),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, inner @ ..]
                if !matches!(inner, [] | ["status" | "finalize"]) =>
            {
                (*namespace, inner)
            }
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        Self {
            group: group.into(),
            plural: part(0),
            namespace: namespace.into(),
            name: part(1),
            subresource: part(2),
        }
    }

    fn is(&self, group: &str, plural: &str) -> bool {
        self.group == group && self.plural == plural
    }
}

impl Gateway {
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let (mut parts, body) = request.into_parts();
        // Drop the group `system:nodes`. With it, NodeRestriction would keep an emulated kubelet
        // from registering with its role.
        let groups: Vec<_> = parts
            .headers
            .get_all("impersonate-group")
            .into_iter()
            .cloned()
            .collect();
        parts.headers.remove("impersonate-group");
        for group in groups.into_iter().filter(|group| group != "system:nodes") {
            parts.headers.append("impersonate-group", group);
        }
        if self.residents.is_some() && parts.headers.contains_key("impersonate-user") {
            parts.headers.append(
                "impersonate-group",
                header::HeaderValue::from_static(restraints::RUN_GROUP),
            );
        }
        for stale in [
            header::HOST,
            header::CONTENT_LENGTH,
            header::ACCEPT_ENCODING,
        ] {
            parts.headers.remove(stale);
        }
        parts.version = http::Version::HTTP_11;
        parts.uri = self
            .fence
            .narrow(parts.uri.path_and_query().map_or("/", |it| it.as_str()))
            .parse()?;
        let bytes = body.collect().await?.to_bytes();
        if parts.method == Method::GET {
            return self.server.send(Request::from_parts(parts, bytes)).await;
        }
        if parts.method == Method::POST && Target::of(parts.uri.path()).is("", "nodes") {
            self.first_node.await_turn().await;
        }
        // A write goes through to its end even if its sender is stopped, so that what it creates is
        // on record.
        tokio::spawn(async move { self.write(Request::from_parts(parts, bytes)).await }).await?
    }

    fn admit(&self, write: &Write) -> Result<(), Forbidden> {
        self.fence.allows(write)?;
        match &self.residents {
            Some(residents) => residents.admit(write),
            None => Ok(()),
        }
    }
    /// Changes a write so that what it makes keeps to the emulated nodes and to the run. Says
    /// whether it changed it.
    fn confine(&self, write: &mut Write) -> bool {
        let restrained = self
            .residents
            .as_ref()
            .is_some_and(|residents| restraints::apply(write, residents));
        let fenced = self.fence.confine(write);
        restrained || fenced
    }

    async fn write(&self, mut request: Request<Bytes>) -> Result<Response<Body>, BoxError> {
        let _under_way = self.ledger.begin();
        let format = request
            .headers()
            .get(header::CONTENT_TYPE)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default();
        let mut write = Write {
            method: request.method().clone(),
            target: Target::of(request.uri().path()),
            body: serde_json::from_slice(request.body()).unwrap_or(Value::Null),
            whole: [Method::POST, Method::PUT].contains(request.method())
                || format.contains("apply-patch"),
        };
        if let Err(cause) = self.admit(&write) {
            return failure(403, "Forbidden", &cause.to_string());
        }
        let is_shared = self.residents.is_some() || self.fence.has_real_nodes();
        let confined = if is_shared && patches::can_remove_unnamed(&write) {
            let stored = self.server.get(request.uri().path()).await?;
            patches::extend(&mut write, &stored, |write| _ = self.confine(write))
        } else {
            self.confine(&mut write)
        };
        let redirected = self.webhooks.redirect(&mut write);
        if confined || redirected {
            *request.body_mut() = write.body.to_string().into();
        }
        let _turn = self.webhooks.before(&write).await?;
        let response = self.server.send(request).await?;
        if response.status() != http::StatusCode::CREATED || !write.target.subresource.is_empty() {
            return Ok(response);
        }
        self.first_node.note_creation();
        let (parts, body) = response.into_parts();
        let body = body.collect().await?.to_bytes();
        if let Ok(created) = serde_json::from_slice(&body) {
            self.ledger.note(&created);
        }
        Ok(Response::from_parts(parts, body.into()))
    }
}

fn failure(code: u16, reason: &str, message: &str) -> Result<Response<Body>, BoxError> {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message
    });
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(status.to_string().into())?)
}

/// The API server, under the kubeconfig's own user.
#[derive(Clone)]
struct Server(kube::Client);

impl Server {
    fn new(mut config: kube::Config) -> Result<Self, BoxError> {
        // The transport does the retrying, and a refused eviction must reach its sender.
        config.default_retry = false;
        config.disable_compression = true;
        config.read_timeout = None;
        // As in kubectl, a proxy from the environment is never for this machine itself.
        if existing::is_loopback(config.cluster_url.host().unwrap_or_default()) {
            config.proxy_url = None;
        }
        Ok(Self(config.try_into()?))
    }

    async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, BoxError> {
        Ok(self.0.send(request.map(Into::into)).await?.map(Body::new))
    }

    /// Sends one request, and gives the answer's JSON. A 404 gives null, and a patch is a merge
    /// patch.
    async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, BoxError> {
        let format = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into()
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, format)
            .body(body)?;
        match self.0.request_text(request).await {
            Ok(text) => Ok(serde_json::from_str(&text).unwrap_or(Value::String(text))),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
            Err(kube::Error::Api(status)) => Err(format!("{path}: {}", status.message).into()),
            Err(error) => Err(format!("{path}: {error}").into()),
        }
    }

    async fn get(&self, path: &str) -> Result<Value, BoxError> {
        self.call(Method::GET, path, &Value::Null).await
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// This machine's address on the bridge that a container is on. Connecting a UDP socket sends
/// nothing.
fn address_facing(container: IpAddr) -> Result<IpAddr, BoxError> {
    let any: IpAddr = if container.is_ipv4() {
        [0; 4].into()
    } else {
        [0u16; 8].into()
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((container, 9))?;
    Ok(socket.local_addr()?.ip())
}

#[cfg(test)]
mod tests {
    use super::Target;

    #[test]
    fn paths_are_read_with_and_without_a_namespace() {
        let read = |path| {
            let Target {
                group,
                plural,
                namespace,
                name,
                subresource,
            } = Target::of(path);
            [group, plural, namespace, name, subresource].join("|")
        };
        assert_eq!(
            read("/api/v1/namespaces/a/pods/p/status"),
            "|pods|a|p|status"
        );
        assert_eq!(
            read("/api/v1/namespaces/a/finalize"),
            "|namespaces||a|finalize"
        );
        assert_eq!(
            read("/apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab"),
            "rbac.authorization.k8s.io|clusterroles||a:b|"
        );
        assert_eq!(read("/version"), "||||");
    }
}
