//! Puts objects straight into the store, as a restore of etcd would: with their own UIDs, times and
//! status.
//!
//! Nothing is admitted or validated, as another server has done that by its own version's rules. An
//! object of a built-in kind does get this server's defaults, so that it equals the templates that
//! it is compared with. Watches see each write.

use std::sync::Arc;

use serde_json::Value;

use crate::json::Json;
use crate::ownership::Object;
use crate::registry::{BUILTIN, ServedResource, split_api_version};
use crate::server::ApiServer;
use crate::state::{Author, Server};
use crate::store::{ChangeKind, Stored};
use crate::{crd, strategy, versions};

/// Why an object is not stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RestoreError {
    /// No version of its kind is served.
    #[error("its kind is not served")]
    UnknownKind,
    /// A field has the wrong type.
    #[error("{0}")]
    Malformed(String),
    /// Its name cannot be part of a path, or is not the one that a CRD must have.
    #[error("its name is not valid")]
    InvalidName,
    /// It has an address or a port of another Service.
    #[error("it collides with another object")]
    Collision,
}

impl ApiServer {
    /// Stores `object` as it is, in the place of any with its name. The write counts as `user`'s.
    #[doc(hidden)]
    pub fn restore(&self, mut object: Value, user: &str) -> Result<(), RestoreError> {
        let server = &*self.0;
        let resource = resource_of(server, &object)?;
        if [object.name(), object.namespace()]
            .iter()
            .any(|name| name.contains('/'))
        {
            return Err(RestoreError::InvalidName);
        }
        let kind = resource.storage_kind();
        if resource.definition.is_none() {
            resource.kind.label(&mut object);
            resource
                .kind
                .normalize(&mut object)
                .map_err(|cause| RestoreError::Malformed(cause.to_string()))?;
            versions::convert(&mut object, kind);
        }
        kind.label(&mut object);
        if resource.collection == crd::DEFINITIONS {
            prepare_definition(&mut object)?;
        }
        place(&resource, &mut object);
        let current = server.get(&resource.collection, object.namespace(), object.name());
        complete_metadata(server, &resource, &mut object, current.as_deref());

        let stored = Stored::encode(&Object::new(object), kind.schema_id);
        let (change, version) = match current {
            Some(current) => (ChangeKind::Modified, current.resource_version),
            None => (ChangeKind::Added, 0),
        };
        let committed = server.commit(
            &resource,
            Author {
                user,
                subresource: "",
            },
            change,
            &stored,
            version,
        );
        committed.map(drop).ok_or(RestoreError::Collision)
    }

    /// Takes the object that `reference` names out of the store, if it is there.
    #[doc(hidden)]
    pub fn discard(&self, reference: &Value) {
        if let Ok(resource) = resource_of(&self.0, reference) {
            self.0
                .remove(&resource, reference.namespace(), reference.name());
        }
    }

    /// Serves the kind of a CRD for reading only, and without storing the CRD. Its objects come
    /// from [`Self::restore`].
    #[doc(hidden)]
    pub fn serve_read_only(&self, definition: Value) {
        crd::serve_read_only(&self.0, definition);
    }
}

/// The object's own version if that is served, and else the preferred one of its kind.
fn resource_of(server: &Server, object: &Value) -> Result<Arc<ServedResource>, RestoreError> {
    let api_version = object.text("apiVersion");
    let kind = object.text("kind");
    let (group, _) = split_api_version(api_version);
    let registry = server.registry.read();
    let in_any_version = || {
        registry
            .all()
            .find(|it| it.kind.name == kind && it.kind.group == group)
            .cloned()
    };
    registry
        .by_kind(api_version, kind)
        .or_else(in_any_version)
        .ok_or(RestoreError::UnknownKind)
}

/// A definition's name is that of its collection in the store, so it must not be that of a built-in
/// one.
fn prepare_definition(definition: &mut Value) -> Result<(), RestoreError> {
    let name = format!(
        "{}.{}",
        definition.text("spec.names.plural"),
        definition.text("spec.group")
    );
    if definition.name() != name || BUILTIN.iter().any(|resource| resource.collection == name) {
        return Err(RestoreError::InvalidName);
    }
    crd::note_storage_version(definition);
    Ok(())
}

/// Gives the object a namespace if its kind needs one, and takes it away otherwise.
fn place(resource: &ServedResource, object: &mut Value) {
    if !resource.namespaced {
        object.unset("metadata.namespace");
    } else if object.namespace().is_empty() {
        object.set("metadata.namespace", "default");
    }
}

/// Fills in the metadata that a server would have set. An object that replaces `current` keeps its
/// UID and creation time.
fn complete_metadata(
    server: &Server,
    resource: &ServedResource,
    object: &mut Value,
    current: Option<&Stored>,
) {
    let current: Value = current.map(Stored::value).unwrap_or_default();
    let mut complete = |path: &str, new: &dyn Fn() -> String| {
        if !object.has(path) {
            object.set(
                path,
                current.at(path).as_str().map_or_else(new, str::to_owned),
            );
        }
    };
    complete("metadata.uid", &|| server.new_uid());
    complete("metadata.creationTimestamp", &|| server.now());
    if strategy::of(resource).has_generation() && !object.has("metadata.generation") {
        object.set("metadata.generation", 1);
    }
}
