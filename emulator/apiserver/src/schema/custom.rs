//! One version of a CustomResourceDefinition, as the server uses it to decode objects.
//!
//! Schemas can be large, and many kinds never get an object. So the schema is kept as bytes, and is
//! parsed on first use.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go`.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::json::{self, Json};
use crate::schema::structural::{Coercion, Schema};
use crate::schema::{DecodeError, Shape};

/// One version of a definition. Its schema stays as bytes until an object needs it.
pub(crate) struct CustomVersion {
    /// The entry of `spec.versions`, without its schema.
    pub(crate) spec: Value,
    pub(crate) deprecation: Option<String>,
    /// The schema, as JSON.
    pub(crate) source: Box<[u8]>,
    schema: OnceLock<Schema>,
    shape: OnceLock<Shape>,
    needs: OnceLock<Needs>,
}

/// Which of the optional passes over an object its schema calls for.
pub(crate) struct Needs {
    pub(crate) rules: bool,
    pub(crate) unique_items: bool,
    pub(crate) embedded_objects: bool,
}

impl CustomVersion {
    pub(crate) fn new(mut spec: Value, deprecation: Option<String>) -> Self {
        let source = json::to_bytes(
            spec.unset("schema")
                .unwrap_or_default()
                .at("openAPIV3Schema"),
        )
        .into();
        Self {
            spec,
            deprecation,
            source,
            schema: OnceLock::new(),
            shape: OnceLock::new(),
            needs: OnceLock::new(),
        }
    }

    pub(crate) fn schema(&self) -> &Schema {
        self.schema.get_or_init(|| {
            // A restored definition has not been validated. If its schema cannot be read, the kind
            // has no fields.
            let mut schema: Schema = serde_json::from_slice(&self.source).unwrap_or_default();
            schema.is_resource = true;
            schema.r#type = "object".to_owned();
            schema
        })
    }

    pub(crate) fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| self.schema().to_shape())
    }

    pub(crate) fn coerce(
        &self,
        value: &mut Value,
        coercion: Coercion,
    ) -> Result<Vec<String>, DecodeError> {
        if !value.has("metadata") {
            value.set("metadata", json!({}));
        }
        self.schema().coerce(value, coercion)
    }

    /// Whether the schema has a default for `status` that the object lacks. That happens because a
    /// write drops the status that it came with.
    pub(crate) fn lacks_default_status(&self, value: &Value) -> bool {
        value.get("status").is_none()
            && self
                .schema()
                .properties
                .get("status")
                .is_some_and(|status| status.default.is_some())
    }

    pub(crate) fn needs(&self) -> &Needs {
        self.needs.get_or_init(|| Needs {
            rules: self.schema().any(|each| !each.rules.is_empty()),
            unique_items: self
                .schema()
                .any(|each| each.list_type == "set" || each.list_type == "map"),
            embedded_objects: self
                .schema()
                .properties
                .values()
                .any(|part| part.any(|each| each.is_resource)),
        })
    }
}
