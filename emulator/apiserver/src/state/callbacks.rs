//! What the server hands to the functions that its owner gives to the builder.
//!
//! Through those it reports writes, reads logs and reaches webhooks. So the server itself knows
//! nothing of kubelets or of the network.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response, Uri, header};
use kubestage_sim::Body;
use tower::BoxError;

use crate::format::JSON;
use crate::store::ChangeKind;

pub(super) type Dialer =
    Box<dyn Fn(WebhookCall) -> BoxFuture<'static, Result<Response<Body>, BoxError>> + Send + Sync>;

pub(super) type LogSource = Box<dyn Fn(&LogQuery) -> Option<String> + Send + Sync>;

pub(super) type JournalSource = Box<dyn Fn(&str) -> Option<Vec<JournalLine>> + Send + Sync>;

pub(super) type Observer = Box<dyn Fn(&Write) + Send + Sync>;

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

/// A request to a webhook, for the dialer to deliver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WebhookCall {
    /// For a Service, `https://NAME.NAMESPACE.svc:PORT/PATH`.
    pub url: Uri,
    /// For a Service, one of its ready pods. This is not an address of the real network.
    pub endpoint: Option<SocketAddr>,
    /// The certificates to trust, as PEM.
    pub ca_bundle: Vec<u8>,
    /// How long the server waits for the answer.
    pub timeout: Duration,
    pub(crate) body: Bytes,
}

impl WebhookCall {
    /// The `POST` to send. It has the bundle to trust as an extension.
    pub fn request(&self) -> Request<Body> {
        let request = Request::post(self.url.clone())
            .header(header::CONTENT_TYPE, JSON)
            .header(header::ACCEPT, JSON);
        let request = request.extension(kubestage_sim::wire::Trust::Bundle(
            self.ca_bundle.clone().into(),
        ));
        request
            .body(self.body.clone().into())
            .expect("the URL and headers are valid")
    }
}
