//! Puts one of a payload's objects into the cluster, or takes it out.
//!
//! The real operator decodes a manifest into a Go type, merges that into what exists, and writes the result
//! (`lib/resourcebuilder`). So it drops unknown fields in silence, and OpenShift's own manifests have some. Here an object
//! is applied server-side, which needs no code for each kind. If that finds the manifest too untidy, the object is
//! created or patched instead, and the server drops what it does not know.

use serde_json::Value;

use kubestage_kubernetes::machinery::Mapper;
use kubestage_kubernetes::machinery::{Api, ApiResult, Deletion, ErrorExt, Key, Resource};

/// Marks an object that is created once and then left to its users.
const CREATE_ONLY: &str = "release.openshift.io/create-only";
/// Marks an object of an earlier release that this one removes.
const DELETE: &str = "release.openshift.io/delete";

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    UnknownKind(String),
    #[error("invalid delete annotation \"{DELETE}\" value: {0}")]
    InvalidDeletion(Value),
    #[error("{}", .0.message())]
    Request(#[from] kube::Error),
}

/// Whether the manifest stands for the absence of its object.
pub(super) fn is_deletion(object: &Value) -> bool {
    !object["metadata"]["annotations"][DELETE].is_null()
}

pub(super) async fn apply(api: &Api, mapper: &mut Mapper, object: &Value) -> Result<(), Error> {
    if mapper.locate(object).is_err() {
        mapper.refresh(api, object).await;
    }
    let (resource, key) = mapper.locate(object).map_err(Error::UnknownKind)?;
    let annotations = &object["metadata"]["annotations"];
    match &annotations[DELETE] {
        Value::Null => {}
        mark if mark == "true" => return Ok(api.delete_raw(resource, &key, Deletion::default()).await?),
        mark => return Err(Error::InvalidDeletion(mark.clone())),
    }
    // A ClusterOperator's status in a payload is what to wait for, and its operator's to write.
    let mut wanted = object.clone();
    wanted.as_object_mut().map(|fields| fields.remove("status"));
    if object["kind"] == "ClusterOperator" || annotations[CREATE_ONLY] == "true" {
        create_if_absent(api, &resource, &key, &wanted).await?;
        return Ok(());
    }
    match apply_server_side(api, &resource, &key, &wanted).await {
        Err(error) if is_untidy(&error) => {
            if !create_if_absent(api, &resource, &key, &wanted).await? {
                api.patch_raw(resource, &key, "", &wanted).await?;
            }
            Ok(())
        }
        applied => Ok(applied?),
    }
}

/// Says whether it created the object.
async fn create_if_absent(api: &Api, resource: &Resource, key: &Key, object: &Value) -> ApiResult<bool> {
    match api.create_raw(resource.clone(), key.namespace(), object.to_string().into()).await {
        Err(error) if error.is_already_exists() => Ok(false),
        created => created.map(|_| true),
    }
}

async fn apply_server_side(api: &Api, resource: &Resource, key: &Key, object: &Value) -> ApiResult {
    let path =
        format!("{}/{}?fieldManager={}&force=true", resource.collection(key.namespace()), key.name(), super::NAME);
    let request = http::Request::patch(path).header(http::header::CONTENT_TYPE, "application/apply-patch+yaml");
    let request = request.body(object.to_string().into()).map_err(kube::Error::HttpError)?;
    api.client().request_text(request).await.map(drop)
}

/// Whether an apply was refused for an unknown field, a repeated list entry or the like. The server gives no reason code.
fn is_untidy(error: &kube::Error) -> bool {
    error.message().starts_with("failed to create typed patch object")
}
