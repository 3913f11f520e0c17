//! The writes that the server makes on its own account, as `system:apiserver`.
//!
//! They skip admission and validation, so the caller must leave the object valid. Watches see them
//! like any other write.

use std::sync::Arc;

use serde_json::Value;

use super::{Author, Server};
use crate::json::Json;
use crate::ownership::{Manager, Object};
use crate::registry::{ServedResource, stored_as};
use crate::store::{ChangeKind, Stored};

impl Server {
    /// Stores a complete, valid object of a built-in kind, unless its name is taken.
    pub(crate) fn insert(&self, collection: &str, mut value: Value) {
        let resource = stored_as(collection);
        resource.kind.label(&mut value);
        value.set("metadata.uid", self.new_uid());
        value.set("metadata.creationTimestamp", self.now());
        self.commit(
            resource,
            Author::SERVER,
            ChangeKind::Added,
            &Stored::encode(&Object::new(value), 0),
            0,
        );
    }

    /// Takes an object out of the store, whatever finalizers it has.
    pub(crate) fn remove(&self, resource: &ServedResource, namespace: &str, name: &str) {
        while let Some(current) = self.get(&resource.collection, namespace, name) {
            self.commit(
                resource,
                Author::SERVER,
                ChangeKind::Deleted,
                &current,
                current.resource_version,
            );
        }
    }

    /// Edits a stored object directly, and returns it if it exists. The server comes to own what it
    /// changes in `status`.
    pub(crate) fn rewrite(
        &self,
        resource: &ServedResource,
        namespace: &str,
        name: &str,
        edit: impl Fn(&mut Value),
    ) -> Option<Arc<Stored>> {
        loop {
            let current = self.get(&resource.collection, namespace, name)?;
            let Object {
                value: old,
                mut managed,
            } = current.object();
            let mut value = old.clone();
            edit(&mut value);
            if value == old {
                return Some(current);
            }
            let subresource = if value["status"] == old["status"] {
                ""
            } else {
                "status"
            };
            if !subresource.is_empty() {
                let kind = resource.storage_kind();
                let manager = Manager {
                    name: "kube-apiserver",
                    api_version: &kind.api_version,
                    subresource,
                    shape: kind.shape(),
                    ignored: &["metadata", "spec"],
                    time: &self.now(),
                };
                manager.update(&old, &value, &mut managed);
            }
            let author = Author {
                subresource,
                ..Author::SERVER
            };
            let next = Stored::encode(&Object { value, managed }, current.schema_id);
            if let Some(stored) = self.commit(
                resource,
                author,
                ChangeKind::Modified,
                &next,
                current.resource_version,
            ) {
                return Some(stored);
            }
        }
    }
}
