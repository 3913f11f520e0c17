//! Every object that a cluster holds, in a form that two moments can be compared in.
//!
//! The server is asked for its kinds each time, so an inventory also has those that a run has added.

use std::{collections::BTreeMap, fmt};

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tower::BoxError;

use crate::backend::real::{Server, items, text};

const LISTS_AT_ONCE: usize = 8;

/// Which object it is. One that is deleted and made again is the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    /// The start of its path, such as `/apis/apps/v1`.
    pub(super) root: String,
    pub(super) plural: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Id {
    /// The path at which it is created.
    pub(super) fn collection(&self) -> String {
        let Self { root, plural, namespace, .. } = self;
        if namespace.is_empty() {
            format!("{root}/{plural}")
        } else {
            format!("{root}/namespaces/{namespace}/{plural}")
        }
    }

    pub(super) fn path(&self) -> String {
        let name = percent_encoding::utf8_percent_encode(&self.name, percent_encoding::NON_ALPHANUMERIC);
        format!("{}/{name}", self.collection())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.plural, self.name)?;
        if self.namespace.is_empty() { Ok(()) } else { write!(f, " in {}", self.namespace) }
    }
}

pub(super) type Inventory = BTreeMap<Id, Value>;

/// Lists everything. A kind that cannot be listed is an error, as it might hide an object.
pub(super) async fn take(server: &Server) -> Result<Inventory, BoxError> {
    let groups = server.get("/apis").await?;
    let versions = items(&groups["groups"]).map(|group| text(group, "/preferredVersion/groupVersion"));
    // Both groups of events are one resource.
    let versions = versions.filter(|version| !version.starts_with("events.k8s.io/"));
    let mut kinds = Vec::new();
    for root in versions.map(|version| format!("/apis/{version}")).chain(["/api/v1".to_owned()]) {
        let discovery = server.get(&root).await?;
        let stored = items(&discovery["resources"]).filter(|it| items(&it["verbs"]).any(|verb| verb == "watch"));
        kinds.extend(stored.map(|resource| (root.clone(), text(resource, "/name").to_owned())));
    }
    let lists = futures::stream::iter(&kinds).map(|(root, plural)| list(server, root, plural));
    lists.buffer_unordered(LISTS_AT_ONCE).map_ok(Vec::from_iter).try_concat().await.map(Inventory::from_iter)
}

/// The objects of one kind, in all namespaces.
pub(super) async fn list(server: &Server, root: &str, plural: &str) -> Result<Inventory, BoxError> {
    let answer = server.get(&format!("{root}/{plural}")).await?;
    let entry = |object: &Value| {
        let namespace = text(object, "/metadata/namespace").to_owned();
        let name = text(object, "/metadata/name").to_owned();
        (Id { root: root.to_owned(), plural: plural.to_owned(), namespace, name }, object.clone())
    };
    Ok(items(&answer["items"]).map(entry).collect())
}

/// What its writers have put into an object, without what the server and the passing of time have.
pub(super) fn content(id: &Id, object: &Value) -> Value {
    let mut content = object.clone();
    if let Some(metadata) = content["metadata"].as_object_mut() {
        let stamps = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];
        metadata.retain(|key, _| !stamps.contains(&key.as_str()));
    }
    if let Some(fields) = content.as_object_mut() {
        fields.remove("status");
        if id.plural == "leases" {
            fields.remove("spec");
        }
    }
    content
}
