//! Finds the kinds that a real API server has, and names and removes objects of any kind.
//!
//! The journal's feed and both clean-ups work on whatever the server holds. So this goes by
//! discovery and plain JSON, and knows no Rust type of any kind.

use std::fmt;

use http::Method;
use kube::api::{ApiResource, GroupVersionKind};
use kubestage_sim::resource::Resource;
use serde_json::{Value, json};
use tower::BoxError;

use super::{Server, items, text};

/// The preferred version of each group, such as `apps/v1`.
pub(super) async fn api_versions(server: &Server) -> Result<Vec<String>, BoxError> {
    let groups = server.get("/apis").await?;
    let preferred =
        items(&groups["groups"]).map(|group| text(group, "/preferredVersion/groupVersion"));
    // Both groups of events are one resource.
    let distinct = preferred.filter(|api_version| !api_version.starts_with("events.k8s.io/"));
    Ok(distinct.chain(["v1"]).map(str::to_owned).collect())
}

/// The kinds whose objects the server stores. Those are the ones that can be watched.
pub(super) async fn stored_kinds(
    server: &Server,
    api_version: &str,
) -> Result<Vec<ApiResource>, BoxError> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let discovery = server.get(&Resource::discovery(api_version)).await?;
    let stored =
        items(&discovery["resources"]).filter(|it| items(&it["verbs"]).any(|verb| verb == "watch"));
    let resource = |entry: &Value| {
        let kind = GroupVersionKind::gvk(group, version, text(entry, "/kind"));
        ApiResource::from_gvk_with_plural(&kind, text(entry, "/name"))
    };
    Ok(stored.map(resource).collect())
}

/// Names an object. It has no UID, so an object that is deleted and made again keeps its `Id`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    pub(super) api_version: String,
    pub(super) plural: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Id {
    pub(super) fn new(api_version: &str, plural: &str, object: &Value) -> Self {
        Self {
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            namespace: text(object, "/metadata/namespace").to_owned(),
            name: text(object, "/metadata/name").to_owned(),
        }
    }

    /// The path at which it is created.
    pub(super) fn collection(&self) -> String {
        Resource::new(&self.api_version, &self.plural).collection(&self.namespace)
    }

    pub(super) fn path(&self) -> String {
        Resource::new(&self.api_version, &self.plural).object(&self.namespace, &self.name)
    }

    pub(super) fn is_definition(&self) -> bool {
        self.plural == "customresourcedefinitions"
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.plural, self.name)?;
        if self.namespace.is_empty() {
            Ok(())
        } else {
            write!(f, " in {}", self.namespace)
        }
    }
}

/// Deletes this very object at once, finalizers and all. The operators and kubelets that would
/// release it have ended with their run.
pub(super) async fn remove(server: &Server, id: &Id, object: &Value) -> Result<(), BoxError> {
    let uid = &object["metadata"]["uid"];
    // A CRD's finalizer is the server's own. Without it, its objects would stay in etcd, and come
    // back with the next such CRD.
    if object["metadata"]["finalizers"].is_array() && !id.is_definition() {
        let patch = json!({"metadata": {"uid": uid, "finalizers": null}});
        // If a webhook refuses this, the object can still be marked for deletion. The caller looks
        // again for what is left.
        if let Err(error) = server.call(Method::PATCH, &id.path(), &patch).await {
            tracing::debug!(%id, %error, "the finalizers could not be removed");
        }
    }
    let options = json!({
        "gracePeriodSeconds": 0,
        "propagationPolicy": "Background",
        "preconditions": {"uid": uid}
    });
    server
        .call(Method::DELETE, &id.path(), &options)
        .await
        .map(drop)
}
