//! Converts custom resources between the versions of their definition.
//!
//! Without a webhook only the `apiVersion` changes. With one, the objects go to it in a
//! ConversionReview, and its answer is checked. Either way the result is pruned by the schema of
//! the target version.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/conversion/converter.go`,
//! `webhook_converter.go`.

use serde_json::{Value, json};

use crate::json::Json;
use crate::registry::{Definition, Kind};
use crate::schema::structural::Coercion;
use crate::state::Server;
use crate::status::{ApiError, Result};
use crate::webhook;

/// How long a conversion webhook may take.
const TIMEOUT_SECONDS: u64 = 30;

#[derive(Debug, thiserror::Error)]
enum ConversionError {
    #[error(transparent)]
    Call(#[from] webhook::CallError),
    #[error("no response provided")]
    NoResponse,
    #[error("expected response.uid={expected:?}, got {got:?}")]
    WrongUid { expected: String, got: String },
    #[error("response.result.status was '{0}', not 'Success'")]
    NoSuccess(String),
    /// The webhook's own message.
    #[error("{0}")]
    Refused(String),
    #[error("returned {returned} objects, expected {expected}")]
    WrongCount { returned: usize, expected: usize },
    #[error("invalid groupVersion (expected {expected}, received {received})")]
    WrongVersion { expected: String, received: String },
    #[error("must have the same {field}: {before} != {after}")]
    ChangedIdentity {
        field: &'static str,
        before: String,
        after: String,
    },
}

pub(super) async fn convert(
    server: &Server,
    definition: &Definition,
    objects: &mut [&mut Value],
    target: &Kind,
) -> Result<()> {
    // An object gets the defaults of the version that it is stored in, even those added since.
    for object in objects.iter_mut() {
        if let Some(own) = definition
            .versions
            .iter()
            .find(|kind| object["apiVersion"] == *kind.api_version)
        {
            own.normalize(object).map_err(ApiError::internal)?;
        }
    }
    if definition.webhook.is_object() {
        convert_by_webhook(server, &definition.webhook, objects, target).await?;
    }
    let coercion = if target.version == definition.storage.version {
        Coercion::Full
    } else {
        Coercion::NoDefaults
    };
    for object in objects {
        target.label(object);
        target
            .coerce(object, coercion)
            .map_err(ApiError::internal)?;
    }
    Ok(())
}

/// Sends all the objects that are in another version than `target` to the webhook, in one review.
async fn convert_by_webhook(
    server: &Server,
    webhook: &Value,
    objects: &mut [&mut Value],
    target: &Kind,
) -> Result<()> {
    let others = objects
        .iter_mut()
        .map(|object| &mut **object)
        .filter(|object| object["apiVersion"] != *target.api_version);
    let others: Vec<&mut Value> = others.collect();
    let Some(first) = others.first() else {
        return Ok(());
    };
    let source = format!("{}, Kind={}", first.text("apiVersion"), target.name);
    let originals: Vec<_> = others.iter().map(|object| Value::clone(object)).collect();
    let converted = ask_webhook(server, webhook, &originals, target).await;
    let converted = converted.map_err(|cause| {
        ApiError::unclassified(format_args!(
            "conversion webhook for {source} failed: {cause}"
        ))
    })?;
    for (object, mut converted) in others.into_iter().zip(converted) {
        // A webhook may change labels and annotations, and no other metadata.
        let changed = std::mem::replace(&mut converted["metadata"], object["metadata"].take());
        converted["metadata"].copy_from(&changed, "labels");
        converted["metadata"].copy_from(&changed, "annotations");
        *object = converted;
    }
    Ok(())
}

async fn ask_webhook(
    server: &Server,
    webhook: &Value,
    objects: &[Value],
    target: &Kind,
) -> Result<Vec<Value>, ConversionError> {
    let version = webhook
        .texts("conversionReviewVersions")
        .find(|version| ["v1", "v1beta1"].contains(version));
    let review = json!({
        "kind": "ConversionReview", "apiVersion": format!(
            "apiextensions.k8s.io/{}",
            version.unwrap_or("v1")
        ),
        "request": {
            "uid": server.new_uid(),
            "desiredAPIVersion": target.api_version,
            "objects": objects
        },
    });
    let answer = webhook::call(server, &webhook["clientConfig"], TIMEOUT_SECONDS, &review).await?;
    let response = answer.get("response").ok_or(ConversionError::NoResponse)?;
    let uid = review.text("request.uid");
    if response["uid"] != uid && version != Some("v1beta1") {
        return Err(ConversionError::WrongUid {
            expected: uid.to_owned(),
            got: response.text("uid").to_owned(),
        });
    }
    match (
        response.text("result.status"),
        response.text("result.message"),
    ) {
        ("Success", _) => {}
        (status, "") => return Err(ConversionError::NoSuccess(status.to_owned())),
        (_, message) => return Err(ConversionError::Refused(message.to_owned())),
    }
    let converted = response.list("convertedObjects");
    if converted.len() != objects.len() {
        return Err(ConversionError::WrongCount {
            returned: converted.len(),
            expected: objects.len(),
        });
    }
    for (object, original) in converted.iter().zip(objects) {
        check_converted(object, original, target)?;
    }
    Ok(converted.to_vec())
}

/// A converted object must be in the version of `target`, and must still be the same object.
fn check_converted(object: &Value, original: &Value, target: &Kind) -> Result<(), ConversionError> {
    if object["apiVersion"] != *target.api_version {
        let received = object.text("apiVersion").to_owned();
        return Err(ConversionError::WrongVersion {
            expected: target.api_version.clone(),
            received,
        });
    }
    for path in [
        "kind",
        "metadata.name",
        "metadata.namespace",
        "metadata.uid",
    ] {
        if object.at(path) != original.at(path) {
            return Err(ConversionError::ChangedIdentity {
                field: path.trim_start_matches("metadata."),
                before: original.text(path).to_owned(),
                after: object.text(path).to_owned(),
            });
        }
    }
    Ok(())
}
