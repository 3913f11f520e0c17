//! Custom resources: a definition as the server uses it to serve them. This is the job of
//! `k8s.io/apiextensions-apiserver`.
//!
//! A definition is validated by `definition`, and its schemas by `schemas`, `structure`, `defaults` and `compilation`.
//! `controller` then serves it. An object is validated by `values`, `identities` and `rules`, in that order.

mod approval;
mod compilation;
mod controller;
mod correlation;
mod defaults;
pub(crate) mod definition;
mod field_path;
pub(crate) mod formats;
mod go_form;
mod identities;
pub(crate) mod rules;
mod schemas;
mod structure;
mod values;

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

pub(crate) use self::controller::{begin_deletion, definition_written, note_storage_version, prepare, serve_read_only};
use self::correlation::Pair;
use crate::field::{Field, Reason};
use crate::json::{self, Json};
use crate::registry::Kind;
use crate::schema::Shape;
use crate::schema::structural::{Coercion, Schema};
use crate::server::Server;
use crate::status::{ApiError, Result};
use crate::webhook;

pub(crate) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

pub(crate) fn storage_version(definition: &Value) -> Option<&str> {
    definition.list("spec.versions").iter().find(|version| version.flag("storage")).map(|version| version.text("name"))
}

/// One version of a definition. Its schema stays as bytes until an object needs it.
pub(crate) struct Version {
    /// The entry of `spec.versions`, without its schema.
    pub(crate) spec: Value,
    pub(crate) deprecation: Option<String>,
    pub(crate) source: Box<[u8]>,
    schema: OnceLock<Schema>,
    shape: OnceLock<Shape>,
    needs: OnceLock<Needs>,
}

/// The passes over an object that its schema gives something to do.
struct Needs {
    rules: bool,
    unique_items: bool,
    embedded_objects: bool,
}

impl Version {
    fn new(mut spec: Value, deprecation: Option<String>) -> Self {
        let source = json::to_bytes(spec.unset("schema").unwrap_or_default().at("openAPIV3Schema")).into();
        Self { spec, deprecation, source, schema: OnceLock::new(), shape: OnceLock::new(), needs: OnceLock::new() }
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| {
            let mut schema: Schema = serde_json::from_slice(&self.source).unwrap_or_default();
            schema.is_resource = true;
            schema.r#type = "object".to_owned();
            schema
        })
    }

    pub(crate) fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| self.schema().to_shape())
    }

    pub(crate) fn coerce(&self, value: &mut Value, coercion: Coercion) -> Result<Vec<String>, String> {
        if !value.has("metadata") {
            value.set("metadata", json!({}));
        }
        self.schema().coerce(value, coercion)
    }

    /// Whether a read would find a default `status` that the object lacks. A write drops the one that it came with.
    pub(crate) fn lacks_default_status(&self, value: &Value) -> bool {
        value.get("status").is_none()
            && self.schema().properties.get("status").is_some_and(|status| status.default.is_some())
    }

    fn needs(&self) -> &Needs {
        self.needs.get_or_init(|| Needs {
            rules: self.schema().any(|each| !each.rules.is_empty()),
            unique_items: self.schema().any(|each| each.list_type == "set" || each.list_type == "map"),
            embedded_objects: self.schema().properties.values().any(|part| part.any(|each| each.is_resource)),
        })
    }

    /// Follows `pkg/registry/customresource/strategy.go`. Gives the warnings that hold even if the object is refused.
    pub(crate) fn validate(&self, kind: &Kind, object: &Field, old: Option<&Value>, status_only: bool) -> Vec<String> {
        for (key, expected) in [("kind", &kind.name), ("apiVersion", &kind.api_version)] {
            if object.text(key) != expected {
                object.get(key).invalid_value(object.text(key), format_args!("must be {expected}"));
                return Vec::new();
            }
        }
        let schema = self.schema();
        let pair = old.map(|old| Pair { schema, new: object.value, old });
        if !status_only {
            values::validate(schema, object, pair);
            self.validate_replicas(object, "specReplicasPath");
        } else if let Some(schema) = schema.properties.get("status").filter(|_| object.value.get("status").is_some()) {
            values::validate_part(schema, &object.get("status"), pair.and_then(|pair| pair.member("status")));
        }
        self.validate_replicas(object, "statusReplicasPath");
        if self.needs().embedded_objects && !status_only {
            identities::check_embedded_below(schema, object);
        }
        if self.needs().unique_items {
            identities::check_unique_items(schema, object, old);
        }
        if !self.needs().rules {
            return Vec::new();
        }
        // Rules count on the types and sizes that the schema promises.
        let blocks = |reason| !matches!(reason, Reason::Invalid | Reason::Forbidden | Reason::Duplicate);
        if object.report.errors.borrow().iter().any(|error| blocks(error.reason)) {
            let detail = "some validation rules were not checked because the object was invalid; \
                          correct the existing errors to complete validation";
            object.invalid_value(Value::Null, detail);
            return Vec::new();
        }
        rules::validate(schema, object, old)
    }

    fn validate_replicas(&self, object: &Field, key: &str) {
        let Some(path) = self.spec["subresources"]["scale"][key].as_str() else { return };
        let replicas = Field { value: object.value.at(path.trim_start_matches('.')), ..object.child(path) };
        let go_type = match replicas.value {
            Value::String(_) => Some("string"),
            Value::Bool(_) => Some("bool"),
            number => number.is_f64().then_some("float64"),
        };
        if let Some(go_type) = go_type {
            let shown = replicas.value.as_str().map_or_else(|| replicas.value.to_string(), str::to_owned);
            replicas.invalid_value(
                0,
                format_args!("{path} accessor error: {shown} is of the type {go_type}, expected int64"),
            );
        } else if replicas.int() < 0 {
            replicas.invalid("should be a non-negative integer");
        } else if replicas.int() > i32::MAX.into() {
            replicas.invalid(format_args!("should be less than or equal to {}", i32::MAX));
        }
    }
}

/// What the versions of a definition share.
pub(crate) struct Definition {
    uid: String,
    generation: i64,
    names: Value,
    /// Until it is, its objects are served but discovery does not list them.
    pub(crate) is_established: bool,
    pub(crate) storage: Arc<Kind>,
    versions: Vec<Arc<Kind>>,
    /// The conversion webhook, or null.
    webhook: Value,
}

impl Definition {
    pub(crate) async fn convert(&self, server: &Server, objects: &mut [&mut Value], target: &Kind) -> Result<()> {
        // An object gets the defaults of the version that it is stored in, even those added since.
        for object in objects.iter_mut() {
            if let Some(own) = self.versions.iter().find(|kind| object["apiVersion"] == *kind.api_version) {
                own.normalize(object).map_err(ApiError::internal)?;
            }
        }
        let mut others: Vec<_> =
            objects.iter_mut().filter(|object| object["apiVersion"] != *target.api_version).collect();
        if let Some(first) = others.first().filter(|_| self.webhook.is_object()) {
            let source = format!("{}, Kind={}", first.text("apiVersion"), target.name);
            let failed =
                |cause| ApiError::unclassified(format_args!("conversion webhook for {source} failed: {cause}"));
            let converted =
                self.ask_webhook(server, others.iter().map(|object| (**object).clone()).collect(), target).await;
            for (object, mut converted) in others.iter_mut().zip(converted.map_err(failed)?) {
                // A webhook may change labels and annotations, and no other metadata.
                let changed = std::mem::replace(&mut converted["metadata"], object["metadata"].take());
                converted["metadata"].copy_from(&changed, "labels");
                converted["metadata"].copy_from(&changed, "annotations");
                ***object = converted;
            }
        }
        for object in objects {
            target.label(object);
            let coercion = if target.version == self.storage.version { Coercion::Full } else { Coercion::NoDefaults };
            target.coerce(object, coercion).map_err(ApiError::internal)?;
        }
        Ok(())
    }

    async fn ask_webhook(&self, server: &Server, objects: Vec<Value>, target: &Kind) -> Result<Vec<Value>, String> {
        let version =
            self.webhook.texts("conversionReviewVersions").find(|version| ["v1", "v1beta1"].contains(version));
        let review = json!({
            "kind": "ConversionReview", "apiVersion": format!("apiextensions.k8s.io/{}", version.unwrap_or("v1")),
            "request": {"uid": server.new_uid(), "desiredAPIVersion": target.api_version, "objects": objects},
        });
        let answer = webhook::call(server, &self.webhook["clientConfig"], 30, &review).await?;
        let response = answer.get("response").ok_or("no response provided")?;
        let uid = review.text("request.uid");
        if response["uid"] != uid && version != Some("v1beta1") {
            return Err(format!("expected response.uid={uid:?}, got {:?}", response.text("uid")));
        }
        match (response.text("result.status"), response.text("result.message")) {
            ("Success", _) => {}
            (status, "") => return Err(format!("response.result.status was '{status}', not 'Success'")),
            (_, message) => return Err(message.to_owned()),
        }
        let converted = response.list("convertedObjects");
        if converted.len() != objects.len() {
            return Err(format!("returned {} objects, expected {}", converted.len(), objects.len()));
        }
        for (object, original) in converted.iter().zip(&objects) {
            if object["apiVersion"] != *target.api_version {
                return Err(format!(
                    "invalid groupVersion (expected {}, received {})",
                    target.api_version,
                    object.text("apiVersion")
                ));
            }
            for path in ["kind", "metadata.name", "metadata.namespace", "metadata.uid"] {
                if object.at(path) != original.at(path) {
                    let name = path.trim_start_matches("metadata.");
                    return Err(format!("must have the same {name}: {} != {}", original.text(path), object.text(path)));
                }
            }
        }
        Ok(converted.to_vec())
    }
}
