//! A fake's API client.
//!
//! An [`Api`] sends requests through the transport under one identity. A write returns only once
//! the fake's informer has seen it, which does the job of the expectations in upstream's
//! controllers. Its typed methods are thin wrappers around one untyped request path, which keeps
//! builds quick. An answer stays text until somebody needs it parsed.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use http_body_util::BodyExt;
use k8s_openapi::api::coordination::v1::Lease;
use kubestage_sim::renewal::StandingRenewal;
use kubestage_sim::resource::Resource;
use kubestage_sim::{Connection, Identity, Transport};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Feed, Header, Informers, Key};

pub type ApiResult<T = ()> = Result<T, kube::Error>;

/// A kind with a Rust type.
pub trait Object:
    kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}

impl<
    K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned + Clone + Send + Sync + 'static,
> Object for K
{
}

/// The path of an object, or of one of its subresources.
fn object_path(resource: &Resource, key: &Key, subresource: &str) -> String {
    let object = resource.object(key.namespace(), key.name());
    match subresource {
        "" => object,
        _ => format!("{object}/{subresource}"),
    }
}

/// The options of a delete.
#[derive(Clone, Debug, Default)]
pub struct Deletion {
    /// Delete only the object with this UID.
    pub uid: Option<String>,
    /// Delete the object only if it is still at this version. This takes effect only together with
    /// `uid`.
    pub resource_version: Option<String>,
    pub grace_seconds: Option<i64>,
    /// `Background`, `Foreground` or `Orphan`.
    pub propagation: Option<&'static str>,
}

impl Deletion {
    /// Deletes `object`, and not a later one of the same name.
    pub fn of(object: &impl kube::Resource) -> Self {
        Self {
            uid: object.meta().uid.clone(),
            ..Self::default()
        }
    }

    fn body(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "gracePeriodSeconds": self.grace_seconds,
            "propagationPolicy": self.propagation,
            "preconditions": self.uid.as_ref().map(|uid| json!({
                "uid": uid,
                "resourceVersion": self.resource_version
            })),
        })
    }
}

/// The body of the server's answer, which is parsed only when somebody needs it.
pub struct Written(String);

impl Written {
    pub fn parse<'a, K: serde::Deserialize<'a>>(&'a self) -> ApiResult<K> {
        serde_json::from_str(&self.0).map_err(kube::Error::SerdeError)
    }

    /// The resource version of the object in the answer. A `Status`, which some deletes answer
    /// with, has none.
    pub fn revision(&self) -> Option<u64> {
        self.header().ok()?.metadata.resource_version.parse().ok()
    }

    pub fn header(&self) -> ApiResult<Header<'_>> {
        Header::parse(&self.0).map_err(kube::Error::SerdeError)
    }
}

/// Questions about a failed request.
pub trait ErrorExt {
    /// The HTTP status, if the server answered.
    fn code(&self) -> Option<u16>;
    /// The server's own words, if it answered.
    fn message(&self) -> String;

    fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether a resource version was stale, a precondition has failed, or a name is taken.
    fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the name is taken. A create can meet other conflicts too, and then no such object
    /// exists.
    fn is_already_exists(&self) -> bool;
}

impl ErrorExt for kube::Error {
    fn is_already_exists(&self) -> bool {
        matches!(self, kube::Error::Api(status) if status.reason == "AlreadyExists")
    }

    fn code(&self) -> Option<u16> {
        match self {
            kube::Error::Api(status) => Some(status.code),
            _ => None,
        }
    }

    fn message(&self) -> String {
        match self {
            kube::Error::Api(status) => status.message.clone(),
            other => other.to_string(),
        }
    }
}

/// Whether a delete was refused because the object has another UID than its precondition, so the
/// one that was meant is gone.
///
/// The API has no reason or cause for this. Only the message tells it from a conflict that must be
/// retried.
fn is_other_uid(error: &kube::Error) -> bool {
    error.is_conflict() && error.message().contains("UID in")
}

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

type Pending<'a> = BoxFuture<'a, ApiResult<Written>>;

/// A client under one identity.
///
/// A write returns once the fake's informer of its kind, if one runs, has seen it. So a fake never
/// acts on a cache that lacks its own earlier writes, and needs no expectations.
#[derive(Clone)]
pub struct Api {
    connection: Arc<Reconnecting>,
    manager: &'static str,
    informers: Option<Informers>,
}

/// A connection that is opened again when a fault has crashed it, as a supervised process would be
/// started again.
struct Reconnecting {
    transport: Transport,
    identity: Identity,
    connection: Mutex<Connection>,
}

impl Reconnecting {
    fn with<T>(&self, action: impl FnOnce(&Connection) -> T) -> T {
        let mut connection = self.connection.lock();
        let has_crashed = connection.crashed().now_or_never().is_some();
        if has_crashed {
            *connection = self.transport.connect(self.identity.clone());
        }
        action(&connection)
    }
}

impl Api {
    pub fn new(
        transport: &Transport,
        identity: Identity,
        manager: &'static str,
        informers: Option<Informers>,
    ) -> Self {
        let connection = Mutex::new(transport.connect(identity.clone()));
        let connection = Arc::new(Reconnecting {
            transport: transport.clone(),
            identity,
            connection,
        });
        Self {
            connection,
            manager,
            informers,
        }
    }

    /// A plain kube client. Unlike this one, it retries a 429 or a 503 by itself.
    pub fn client(&self) -> kube::Client {
        self.connection.with(Connection::client)
    }

    /// The same client, with writes that do not wait for the informers.
    pub fn unsynced(&self) -> Self {
        Self {
            informers: None,
            ..self.clone()
        }
    }

    /// Reads an object from the server, not from a cache.
    pub async fn get<K: Object>(&self, key: &Key) -> ApiResult<Option<K>> {
        self.get_raw(&Resource::of::<K>(), key)
            .await?
            .map(|found| found.parse())
            .transpose()
    }

    pub async fn get_raw(&self, resource: &Resource, key: &Key) -> ApiResult<Option<Written>> {
        match self.read(object_path(resource, key, "")).await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn get_subresource(
        &self,
        resource: &Resource,
        key: &Key,
        subresource: &str,
    ) -> ApiResult<Written> {
        self.read(object_path(resource, key, subresource)).await
    }

    pub async fn read(&self, path: String) -> ApiResult<Written> {
        self.send(Method::GET, path, JSON, Vec::new()).await
    }

    pub fn create<K: Object>(&self, object: &K) -> Pending<'_> {
        self.create_raw(
            Resource::of::<K>(),
            object.meta().namespace.as_deref().unwrap_or_default(),
            encode(object),
        )
    }

    pub fn create_raw(&self, resource: Resource, namespace: &str, body: Vec<u8>) -> Pending<'_> {
        let path = resource.collection(namespace);
        self.write(Method::POST, resource, path, JSON, body)
    }

    /// Creates `object` unless one of its name exists.
    pub async fn ensure<K: Object>(&self, object: &K) -> ApiResult {
        match self.create(object).await {
            Err(error) if !error.is_already_exists() => Err(error),
            _ => Ok(()),
        }
    }

    pub fn update<K: Object>(&self, object: &K) -> Pending<'_> {
        self.update_subresource(object, "")
    }

    pub fn update_status<K: Object>(&self, object: &K) -> Pending<'_> {
        self.update_subresource(object, "status")
    }

    pub fn update_subresource<K: Object>(&self, object: &K, subresource: &str) -> Pending<'_> {
        let resource = Resource::of::<K>();
        let path = object_path(&resource, &Key::of(object.meta()), subresource);
        self.write(Method::PUT, resource, path, JSON, encode(object))
    }

    /// Sends a JSON merge patch.
    pub fn patch<K: Object>(&self, key: &Key, patch: &Value) -> Pending<'_> {
        self.patch_raw(Resource::of::<K>(), key, "", patch)
    }

    /// Sends a JSON merge patch, such as `{"status": {...}}`, to the status subresource.
    pub fn patch_status<K: Object>(&self, key: &Key, patch: &Value) -> Pending<'_> {
        self.patch_raw(Resource::of::<K>(), key, "status", patch)
    }

    pub fn patch_raw(
        &self,
        resource: Resource,
        key: &Key,
        subresource: &str,
        patch: &Value,
    ) -> Pending<'_> {
        let path = object_path(&resource, key, subresource);
        self.write(Method::PATCH, resource, path, MERGE_PATCH, encode(patch))
    }

    /// Sends a JSON merge patch that renews a Lease, with the offer to let it stand for the next
    /// renewals.
    pub(crate) fn renew_lease(
        &self,
        key: &Key,
        patch: &Value,
        offer: &StandingRenewal,
    ) -> Pending<'_> {
        let path = format!(
            "{}?fieldManager={}",
            object_path(&Resource::of::<Lease>(), key, ""),
            self.manager
        );
        self.exchange(
            head(Method::PATCH, path, MERGE_PATCH).extension(offer.clone()),
            encode(patch),
        )
    }

    /// Sends a strategic merge patch to the status of a built-in kind, where conditions merge by
    /// type.
    pub fn merge_status<K: Object>(&self, key: &Key, patch: &Value) -> Pending<'_> {
        let resource = Resource::of::<K>();
        let path = object_path(&resource, key, "status");
        self.write(
            Method::PATCH,
            resource,
            path,
            STRATEGIC_PATCH,
            encode(patch),
        )
    }

    /// Posts to a subresource, such as a pod's `binding` or `eviction`.
    pub fn post<K: Object>(&self, key: &Key, subresource: &str, body: &Value) -> Pending<'_> {
        self.send(
            Method::POST,
            object_path(&Resource::of::<K>(), key, subresource),
            JSON,
            encode(body),
        )
    }

    /// Deletes an object. It is no error if the object is gone, or has another UID than `options`
    /// names.
    pub fn delete<K: Object>(&self, key: &Key, options: Deletion) -> BoxFuture<'_, ApiResult> {
        self.delete_raw(Resource::of::<K>(), key, options)
    }

    pub fn delete_raw(
        &self,
        resource: Resource,
        key: &Key,
        options: Deletion,
    ) -> BoxFuture<'_, ApiResult> {
        let path = object_path(&resource, key, "");
        let deleted = self.write(
            Method::DELETE,
            resource,
            path,
            JSON,
            encode(&options.body()),
        );
        deleted
            .map(|result| match result {
                Err(error) if error.is_not_found() || is_other_uid(&error) => Ok(()),
                other => other.map(drop),
            })
            .boxed()
    }

    pub fn delete_collection(&self, resource: &Resource, namespace: &str) -> Pending<'_> {
        let options = Deletion {
            propagation: Some("Background"),
            ..Deletion::default()
        };
        self.send(
            Method::DELETE,
            resource.collection(namespace),
            JSON,
            encode(&options.body()),
        )
    }

    fn write(
        &self,
        method: Method,
        resource: Resource,
        path: String,
        format: &str,
        body: Vec<u8>,
    ) -> Pending<'_> {
        let path = if method == Method::DELETE {
            path
        } else {
            format!("{path}?fieldManager={}", self.manager)
        };
        let sent = self.send(method, path, format, body);
        Box::pin(async move {
            let written = sent.await?;
            // The answer is parsed only if there is an informer to wait for.
            if let Some(feed) = self.feed(&resource)
                && let Some(revision) = written.revision()
            {
                feed.observed(revision).await;
            }
            Ok(written)
        })
    }

    /// Waits until the informer of `resource` has seen `revision`, which a write that was
    /// [unsynced](Self::unsynced) made.
    pub async fn await_cached(&self, resource: &Resource, revision: Option<u64>) {
        if let Some((feed, revision)) = self.feed(resource).zip(revision) {
            feed.observed(revision).await;
        }
    }

    fn feed(&self, resource: &Resource) -> Option<Arc<Feed>> {
        self.informers.as_ref()?.running(resource)
    }

    fn send(&self, method: Method, path: String, format: &str, body: Vec<u8>) -> Pending<'_> {
        self.exchange(head(method, path, format), body)
    }

    fn exchange(&self, request: http::request::Builder, body: Vec<u8>) -> Pending<'_> {
        Box::pin(async move {
            let request = request.body(body.into()).map_err(kube::Error::HttpError)?;
            let (answer, crashed) = self
                .connection
                .with(|connection| (connection.send(request), connection.crashed()));
            let answer = tokio::select! {
                biased;
                () = crashed => Err(kube::Error::Service("the connection has crashed".into())),
                answer = answer => answer.map_err(kube::Error::Service),
            };
            let (head, body) = answer?.into_parts();
            let body = body
                .collect()
                .await
                .map_err(|error| kube::Error::Service(error.into()))?
                .to_bytes();
            let text = String::from_utf8(body.into()).map_err(kube::Error::FromUtf8)?;
            if head.status.is_success() {
                return Ok(Written(text));
            }
            // A proxy may answer with a text that is no `Status`.
            let status = serde_json::from_str(&text)
                .unwrap_or_else(|_| kube::core::Status::failure(&text, ""));
            Err(kube::Error::Api(
                status.with_code(head.status.as_u16()).boxed(),
            ))
        })
    }
}

fn head(method: Method, path: String, format: &str) -> http::request::Builder {
    http::Request::builder()
        .method(method)
        .uri(path)
        .header(http::header::CONTENT_TYPE, format)
}

fn encode(object: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(object).expect("API objects have string keys only")
}
