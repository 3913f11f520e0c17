//! Conversion between the version that an object is stored in and the version that a request
//! speaks.
//!
//! Each stored object carries the id of the schema that it follows. Where that is the request's,
//! the stored bytes are served as they are. Otherwise `versions` converts a built-in kind, and
//! `custom` a custom resource.
//!
//! Upstream: `k8s.io/apimachinery/pkg/runtime/serializer/versioning/versioning.go`.

mod custom;

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use crate::ownership::Object;
use crate::registry::{Kind, ServedResource};
use crate::state::Server;
use crate::status::{ApiError, Result};
use crate::store::Stored;
use crate::versions;

/// Converts objects of `resource`, in whatever versions they are, to `target`.
pub(crate) async fn convert(
    server: &Server,
    resource: &ServedResource,
    objects: &mut [&mut Value],
    target: &Kind,
) -> Result<()> {
    match &resource.definition {
        Some(definition) => {
            custom::convert(server, definition, objects, target)
                .boxed()
                .await
        }
        None => {
            for object in objects {
                versions::convert(object, target);
            }
            Ok(())
        }
    }
}

/// Replaces each object that is stored in another version by its conversion to the version of
/// `resource`.
pub(crate) async fn view_all(
    server: &Server,
    resource: &ServedResource,
    stored: &mut [Arc<Stored>],
) -> Result<()> {
    let kind = &resource.kind;
    let stale: Vec<_> = stored
        .iter_mut()
        .filter(|stored| stored.schema_id != kind.schema_id)
        .collect();
    if stale.is_empty() {
        return Ok(());
    }
    let mut objects: Vec<_> = stale.iter().map(|stored| stored.object()).collect();
    let mut values: Vec<_> = objects.iter_mut().map(|object| &mut object.value).collect();
    convert(server, resource, &mut values, kind).await?;
    for (place, object) in stale.into_iter().zip(&objects) {
        *place = Stored::encode(object, kind.schema_id).with_version(place.resource_version);
    }
    Ok(())
}

pub(crate) async fn view(
    server: &Server,
    resource: &ServedResource,
    mut stored: Arc<Stored>,
) -> Result<Arc<Stored>> {
    if stored.schema_id != resource.kind.schema_id {
        view_all(server, resource, std::slice::from_mut(&mut stored)).await?;
    }
    Ok(stored)
}

/// Encodes an object of `resource` in the version in which it is stored.
pub(crate) async fn for_storage(
    server: &Server,
    resource: &ServedResource,
    object: &Object,
) -> Result<Stored> {
    /// etcd's own limit on a value, whose error the real server passes on.
    const MAX_STORED_BYTES: usize = 3 << 19;

    let kind = resource.storage_kind();
    let lacks_default = kind
        .custom()
        .is_some_and(|version| version.lacks_default_status(&object.value));
    let stored = if kind.schema_id == resource.kind.schema_id && !lacks_default {
        Stored::encode(object, kind.schema_id)
    } else {
        let mut object = object.clone();
        convert(server, resource, &mut [&mut object.value], kind).await?;
        Stored::encode(&object, kind.schema_id)
    };
    if stored.json.len() > MAX_STORED_BYTES {
        return Err(ApiError::unclassified("etcdserver: request is too large"));
    }
    Ok(stored)
}
