//! Creates, updates or deletes one object of a payload.
//!
//! The object is applied server-side, which needs no code for each kind. A server-side apply
//! refuses unknown fields, and OpenShift's own manifests have some. In that case the object is
//! created or patched instead, and the server drops what it does not know. Later passes only read
//! the object, and apply it again if its resource version has changed.
//!
//! Upstream: `openshift/cluster-version-operator/lib/resourcebuilder/resourcebuilder.go`,
//! `openshift/cluster-version-operator/lib/resourcedelete/helper.go`.
//!
//! Differences: the real operator uses no server-side apply. It merges the manifest into the
//! existing object, with code of its own for each kind that it knows, and updates that object.

use http::Method;
use kubestage_kubernetes::machinery::Mapper;
use kubestage_kubernetes::machinery::{Api, ApiResult, Deletion, ErrorExt, Key, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use super::payload::kind;

/// Marks an object that is created once and then left to its users.
pub(super) const CREATE_ONLY: &str = "release.openshift.io/create-only";
/// Marks an object of an earlier release that this one removes.
const DELETE: &str = "release.openshift.io/delete";
const INJECT_BUNDLE: &str = "service.beta.openshift.io/inject-cabundle";

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{0}")]
    UnknownKind(kubestage_kubernetes::machinery::UnknownKind),
    #[error("invalid delete annotation \"{DELETE}\" value: {0}")]
    InvalidDeletion(Value),
    #[error("{}", .0.message())]
    Request(#[from] kube::Error),
}

/// The state in which the last pass left a manifest's object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Applied {
    /// The object was as it should be at this resource version.
    At(Option<u64>),
    /// The object is being deleted, and is not gone yet.
    Deleting,
    Deleted,
}

#[derive(Deserialize)]
struct Stored {
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta,
}

/// Whether the manifest stands for the absence of its object.
pub(super) fn is_deletion(object: &Value) -> bool {
    !object["metadata"]["annotations"][DELETE].is_null()
}

/// Applies `object`. `before` is the result of the last pass, if there was one, and `is_repaired`
/// says whether later passes will undo other clients' changes.
pub(super) async fn apply(
    api: &Api,
    mapper: &mut Mapper,
    object: &Value,
    before: Option<Applied>,
    is_repaired: bool,
) -> Result<Applied, Error> {
    if before == Some(Applied::Deleted) {
        return Ok(Applied::Deleted);
    }
    if mapper.locate(object).is_err() {
        mapper.refresh(api, object).await;
    }
    let (resource, key) = mapper.locate(object).map_err(Error::UnknownKind)?;
    let address = Address { api, resource, key };
    let annotations = &object["metadata"]["annotations"];
    match &annotations[DELETE] {
        Value::Null => {}
        mark if mark == "true" => return Ok(address.delete().await?),
        mark => return Err(Error::InvalidDeletion(mark.clone())),
    }
    let is_create_only = kind(object) == "ClusterOperator" || annotations[CREATE_ONLY] == "true";
    if let Some(before) = before
        && let Some(found) = api.get_raw(&address.resource, &address.key).await?
        && (is_create_only || before == Applied::At(found.revision()))
    {
        return Ok(before);
    }
    tracing::debug!(
        kind = kind(object),
        key = ?address.key,
        is_repair = before.is_some(),
        "applying a manifest"
    );
    let wanted = wanted(object, is_repaired);
    if is_create_only {
        return Ok(Applied::At(address.create_if_absent(&wanted).await?));
    }
    let mut revision = address.put(&wanted).await?;
    if before.is_some() && matches!(kind(object), "Deployment" | "DaemonSet") {
        // An apply leaves what others have added, such as a variable or a container.
        let pod = &wanted["spec"]["template"]["spec"];
        let patch = json!([{"op": "replace", "path": "/spec/template/spec", "value": pod}]);
        revision = address
            .patch("application/json-patch+json", "", &patch)
            .await?;
    }
    Ok(Applied::At(revision))
}

/// The manifest without the fields that other controllers write.
fn wanted(object: &Value, is_repaired: bool) -> Value {
    fn remove(value: Option<&mut Value>, field: &str) {
        if let Some(Value::Object(fields)) = value {
            fields.remove(field);
        }
    }
    let mut wanted = object.clone();
    // A ClusterOperator's status in a payload only says what to wait for. Its operator writes it.
    remove(Some(&mut wanted), "status");
    if !object["aggregationRule"].is_null() {
        remove(Some(&mut wanted), "rules");
    }
    if object["metadata"]["annotations"][INJECT_BUNDLE] == "true" {
        remove(wanted.get_mut("spec"), "caBundle");
        remove(
            wanted.pointer_mut("/spec/conversion/webhook/clientConfig"),
            "caBundle",
        );
        let webhooks = wanted
            .get_mut("webhooks")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        webhooks.for_each(|webhook| remove(webhook.get_mut("clientConfig"), "caBundle"));
    }
    // Name the default, so that a repair also undoes a change of scale.
    if is_repaired
        && kind(object) == "Deployment"
        && let Some(spec) = wanted.get_mut("spec").and_then(Value::as_object_mut)
    {
        spec.entry("replicas").or_insert(json!(1));
    }
    wanted
}

/// The address of an object. Its write methods return the resource version that they leave.
struct Address<'a> {
    api: &'a Api,
    resource: Resource,
    key: Key,
}

impl Address<'_> {
    async fn put(&self, object: &Value) -> ApiResult<Option<u64>> {
        match self
            .patch("application/apply-patch+yaml", "&force=true", object)
            .await
        {
            Err(error) if is_refused_by_schema(&error) => {
                match self.create_if_absent(object).await? {
                    None => Ok(self
                        .api
                        .patch_raw(self.resource.clone(), &self.key, "", object)
                        .await?
                        .revision()),
                    created => Ok(created),
                }
            }
            applied => applied,
        }
    }

    /// Returns `None` if the object already exists.
    async fn create_if_absent(&self, object: &Value) -> ApiResult<Option<u64>> {
        match self
            .api
            .create_raw(
                self.resource.clone(),
                self.key.namespace(),
                object.to_string().into(),
            )
            .await
        {
            Err(error) if error.is_already_exists() => Ok(None),
            created => Ok(created?.revision()),
        }
    }

    async fn patch(
        &self,
        media_type: &str,
        options: &str,
        patch: &Value,
    ) -> ApiResult<Option<u64>> {
        let collection = self.resource.collection(self.key.namespace());
        let path = format!(
            "{collection}/{}?fieldManager={}{options}",
            self.key.name(),
            super::NAME
        );
        let request = http::Request::builder().method(Method::PATCH).uri(path);
        let request = request.header(http::header::CONTENT_TYPE, media_type);
        let request = request
            .body(patch.to_string().into())
            .map_err(kube::Error::HttpError)?;
        let stored: Stored = self.api.client().request(request).await?;
        Ok(stored
            .metadata
            .resource_version
            .and_then(|version| version.parse().ok()))
    }

    async fn delete(&self) -> ApiResult<Applied> {
        self.api
            .delete_raw(self.resource.clone(), &self.key, Deletion::default())
            .await?;
        let is_held = self.api.get_raw(&self.resource, &self.key).await?.is_some();
        Ok(if is_held {
            Applied::Deleting
        } else {
            Applied::Deleted
        })
    }
}

/// Whether a server-side apply was refused for an unknown field, a repeated list entry or the like.
/// Kubernetes gives this error no reason code, so a client can recognize it only by its message.
fn is_refused_by_schema(error: &kube::Error) -> bool {
    error
        .message()
        .starts_with("failed to create typed patch object")
}
