//! A kind's fields, as its OpenAPI schema gives them: which exist, their types, and what one that
//! is left out means.
//!
//! Built-in kinds have the API server's schemas, custom kinds their CRD's, and the read-only kinds
//! one that is derived from their Rust type. [`Field`] walks all three alike.

use kubestage_apiserver::{builtin_definition, builtin_is_pointer};
use serde_json::{Map, Value, json};

use super::{ServedKind, catalog::Shape};
use crate::input::{Diagnostic, is_deferred, nearest};

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";
const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
/// What every object has, and a CRD's schema leaves out.
const TYPE_AND_META: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// A field of a kind, with its schema. A null schema allows anything.
#[derive(Clone)]
pub(super) struct Field<'a> {
    pub(super) kind: &'a str,
    pub(super) path: String,
    pub(super) schema: &'a Value,
    /// The built-in type that it has, if that has a name.
    definition: Option<&'a str>,
    is_api_object: bool,
    /// What it means when it is left out, if that is not simply "unset".
    pub(super) zero: Option<Value>,
}

impl<'a> Field<'a> {
    /// An object of `resource` as a whole.
    pub(super) fn root(resource: &'a ServedKind) -> Self {
        let kind = &resource.kind;
        let root = match resource.shape() {
            Shape::Builtin(definition) => Self::builtin(kind, String::new(), definition),
            Shape::Custom(schema) => Self::new(kind, String::new(), schema.get()),
            Shape::Own(schema) => Self::new(kind, String::new(), schema),
        };
        Self {
            is_api_object: !resource.is_read_only(),
            ..root
        }
    }

    fn builtin(kind: &'a str, path: String, definition: &'a str) -> Self {
        let schema = builtin_definition(definition).unwrap_or(&Value::Null);
        Self {
            definition: Some(definition),
            ..Self::new(kind, path, schema)
        }
    }

    fn new(kind: &'a str, path: String, schema: &'a Value) -> Self {
        match (
            schema["$ref"].as_str(),
            schema["allOf"].as_array().map(Vec::as_slice),
        ) {
            (Some(reference), _) => {
                Self::builtin(kind, path, reference.rsplit('/').next().unwrap_or_default())
            }
            (_, Some([only]))
                if schema.get("properties").is_none() && schema.get("type").is_none() =>
            {
                Self::new(kind, path, only)
            }
            _ => Self {
                kind,
                path,
                schema,
                definition: None,
                is_api_object: false,
                zero: None,
            },
        }
    }

    pub(super) fn is(&self, type_name: &str) -> bool {
        let types = &self.schema["type"];
        types == type_name
            || types
                .as_array()
                .is_some_and(|types| types.iter().any(|its| its == type_name))
    }

    pub(super) fn is_scalar(&self) -> bool {
        ["string", "integer", "number", "boolean"]
            .iter()
            .any(|name| self.is(name))
    }

    fn properties(&self) -> Option<&'a Map<String, Value>> {
        self.schema["properties"].as_object()
    }

    pub(super) fn declares(&self, key: &str) -> bool {
        self.properties()
            .is_some_and(|properties| properties.contains_key(key))
    }

    pub(super) fn keeps_unknown_fields(&self) -> bool {
        self.schema[KEEPS_UNKNOWN] == true || self.schema["additionalProperties"] == true
    }

    pub(super) fn element(&self) -> Self {
        Self::new(self.kind, format!("{}[]", self.path), &self.schema["items"])
    }

    pub(super) fn child(&self, key: &str) -> Result<Self, Diagnostic> {
        let path = if self.path.is_empty() {
            key.to_owned()
        } else {
            format!("{}.{key}", self.path)
        };
        if self.is_api_object && key == "metadata" {
            return Ok(Self::builtin(self.kind, path, OBJECT_META));
        }
        if let Some(schema) = self.properties().and_then(|properties| properties.get(key)) {
            let child = Self::new(self.kind, path, schema);
            // A CRD does not tell which fields are pointers, but one with a default is never left
            // out for being zero.
            let tells_zero_from_unset = match self.definition {
                Some(definition) => builtin_is_pointer(definition, key),
                None => !schema["default"].is_null(),
            };
            return Ok(Self {
                zero: child.zero_of_type().filter(|_| !tells_zero_from_unset),
                ..child
            });
        }
        let values = &self.schema["additionalProperties"];
        if values.is_object() {
            return Ok(Self::new(self.kind, path, values));
        }
        let known = || {
            self.properties()
                .into_iter()
                .flat_map(|properties| properties.keys().map(String::as_str))
        };
        // Where unknown fields are kept, any field could exist. But one that is nearly a known
        // field is taken for a typo.
        let is_typo = |near: &str| {
            strsim::osa_distance(&near.to_lowercase(), &key.to_lowercase()) <= 1 + key.len() / 12
        };
        let may_exist = (self.is_api_object && TYPE_AND_META.contains(&key))
            || (self.keeps_unknown_fields() && !nearest(key, known()).is_some_and(is_typo))
            || is_deferred(key)
            || (self.properties().is_none() && !self.is_scalar());
        match may_exist {
            true => Ok(Self::new(self.kind, path, &Value::Null)),
            false => Err(
                Diagnostic::new(format!("a {} has no field `{path}`", self.kind))
                    .suggest(key, known()),
            ),
        }
    }

    /// Follows field names, through any lists between them.
    pub(super) fn descend<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k str>,
    ) -> Result<Self, Diagnostic> {
        let mut field = self.clone();
        for key in keys {
            if field.is("array") {
                field = field.element();
            }
            field = field.child(key)?;
        }
        Ok(field)
    }

    /// The value that Go's `omitempty` leaves out. A struct has none, and neither has a number that
    /// must be above zero.
    fn zero_of_type(&self) -> Option<Value> {
        let may_be_zero = self.schema["minimum"]
            .as_f64()
            .is_none_or(|minimum| minimum <= 0.0);
        if self.definition.is_some() {
            None
        } else if self.is("integer") || self.is("number") {
            may_be_zero.then(|| 0.into())
        } else if self.is("boolean") {
            Some(false.into())
        } else if self.is("string") {
            Some("".into())
        } else if self.is("array") {
            Some(json!([]))
        } else if self.schema["additionalProperties"].is_object() {
            Some(json!({}))
        } else {
            None
        }
    }

    /// The schema for a CEL expression: without references, with zero values as defaults, and with
    /// only the fields that `source` mentions. With `open`, any other field may exist too.
    pub(super) fn for_cel(&self, source: &str, open: bool) -> Value {
        self.for_cel_inside(source, open, &[])
    }

    fn for_cel_inside(&self, source: &str, open: bool, outer: &[&str]) -> Value {
        // A type such as a JSON schema contains itself, so the walk stops where a type comes again.
        if self
            .definition
            .is_some_and(|definition| outer.contains(&definition))
        {
            return json!({});
        }
        let outer: Vec<&str> = outer.iter().copied().chain(self.definition).collect();
        let inner = |field: Self| field.for_cel_inside(source, open, &outer);
        let values = &self.schema["additionalProperties"];
        let mut schema = if self.is("string") || self.definition == Some(QUANTITY) {
            // Times and quantities are text in JSON.
            json!({"type": "string"})
        } else if self.is("integer") || self.is("number") {
            json!({"type": "integer"})
        } else if self.is("boolean") {
            json!({"type": "boolean"})
        } else if self.is("array") {
            json!({"type": "array", "items": inner(self.element())})
        } else if self.properties().is_some() || self.is_api_object {
            let declared = self
                .properties()
                .into_iter()
                .flat_map(|properties| properties.keys());
            let implied = TYPE_AND_META.into_iter().filter(|_| self.is_api_object);
            let mentioned = declared
                .map(String::as_str)
                .chain(implied)
                .filter(|key| source.contains(key));
            let properties: Value = mentioned
                .filter_map(|key| Some((key, inner(self.child(key).ok()?))))
                .collect();
            let open = open
                || self.keeps_unknown_fields()
                || values.is_object()
                || self.properties().is_none();
            json!({"type": "object", "properties": properties, KEEPS_UNKNOWN: open})
        } else if self.is("object") {
            json!({
                "type": "object",
                "additionalProperties": inner(Self::new(self.kind, String::new(), values))
            })
        } else {
            json!({})
        };
        if let Some(zero) = &self.zero {
            schema["default"] = zero.clone();
        }
        schema
    }
}
