//! A list of every object that a cluster holds, to compare the cluster before and after a run.
//!
//! The server is asked for its kinds each time, so an inventory also has those that a run has
//! added.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use kubestage_sim::resource::Resource;
use serde_json::Value;
use tower::BoxError;

use crate::backend::real::{
    Server, items,
    objects::{self, Id},
};

const LISTS_AT_ONCE: usize = 8;

pub(super) type Inventory = BTreeMap<Id, Value>;

/// Lists everything. A kind that cannot be listed is an error, as it might hide an object.
pub(super) async fn take(server: &Server) -> Result<Inventory, BoxError> {
    let mut kinds = Vec::new();
    for api_version in objects::api_versions(server).await? {
        kinds.extend(objects::stored_kinds(server, &api_version).await?);
    }
    let lists =
        futures::stream::iter(&kinds).map(|kind| list(server, &kind.api_version, &kind.plural));
    lists
        .buffer_unordered(LISTS_AT_ONCE)
        .map_ok(Vec::from_iter)
        .try_concat()
        .await
        .map(Inventory::from_iter)
}

/// The objects of one kind, in all namespaces.
pub(super) async fn list(
    server: &Server,
    api_version: &str,
    plural: &str,
) -> Result<Inventory, BoxError> {
    let answer = server
        .get(&Resource::new(api_version, plural).collection(""))
        .await?;
    let entry = |object: &Value| (Id::new(api_version, plural, object), object.clone());
    Ok(items(&answer["items"]).map(entry).collect())
}

/// An object without the fields that change by themselves: the server's metadata, the status, and a
/// Lease's renewals.
pub(super) fn content(id: &Id, object: &Value) -> Value {
    let mut content = object.clone();
    if let Some(metadata) = content["metadata"].as_object_mut() {
        let stamps = [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "managedFields",
        ];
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
