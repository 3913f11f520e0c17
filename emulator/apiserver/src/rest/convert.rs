//! Between the version that an object is stored in and the version that a request speaks.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::Call;
use crate::kinds::versions;
use crate::registry::{Kind, Resource};
use crate::server::Server;
use crate::status::Result;
use crate::store::{Object, Stored};

/// Converts objects of `resource`, in whatever versions they are, to `target`.
pub(crate) async fn convert(
    server: &Server,
    resource: &Resource,
    objects: &mut [&mut Value],
    target: &Kind,
) -> Result<()> {
    match &resource.definition {
        Some(definition) => definition.convert(server, objects, target).boxed().await,
        None => {
            objects.iter_mut().for_each(|object| versions::convert(object, target));
            Ok(())
        }
    }
}

pub(super) async fn view_all(server: &Server, resource: &Resource, stored: &mut [Arc<Stored>]) -> Result<()> {
    let kind = &resource.kind;
    let stale = stored.iter_mut().filter(|stored| stored.schema_id != kind.schema_id);
    let (places, mut objects): (Vec<_>, Vec<_>) =
        stale.map(|stored| (stored.object(), stored)).map(|(a, b)| (b, a)).unzip();
    if !places.is_empty() {
        convert(server, resource, &mut objects.iter_mut().map(|object| &mut object.value).collect::<Vec<_>>(), kind)
            .await?;
    }
    for (place, object) in places.into_iter().zip(&objects) {
        *place = Stored::encode(object, kind.schema_id).with_version(place.resource_version);
    }
    Ok(())
}

pub(super) async fn view(server: &Server, resource: &Resource, mut stored: Arc<Stored>) -> Result<Arc<Stored>> {
    if stored.schema_id != resource.kind.schema_id {
        view_all(server, resource, std::slice::from_mut(&mut stored)).await?;
    }
    Ok(stored)
}

pub(super) async fn for_storage(call: &Call<'_>, object: &Object) -> Result<Stored> {
    let kind = call.resource.storage_kind();
    let lacks_default = kind.custom().is_some_and(|version| version.lacks_default_status(&object.value));
    let stored = if kind.schema_id == call.resource.kind.schema_id && !lacks_default {
        Stored::encode(object, kind.schema_id)
    } else {
        let mut object = object.clone();
        convert(call.server, call.resource, &mut [&mut object.value], kind).await?;
        Stored::encode(&object, kind.schema_id)
    };
    Call::check_size(&stored)?;
    Ok(stored)
}
