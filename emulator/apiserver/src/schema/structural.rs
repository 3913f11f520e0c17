//! The OpenAPI schema of a custom resource, with the pruning and defaulting that it calls for.
//!
//! One walk drops the fields that the schema does not know and fills in its defaults. The schema
//! also gives the shape by which server-side apply merges. Validation is in `crd`.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/structural.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning/algorithm.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting/algorithm.go`.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::builtin::{self, OBJECT_META};
use super::{Encoding, Identity, List, Property, Scalar, Shape, Struct, normalize};
use crate::field_error::{FieldError, Path};
use crate::golang::regexp;
use crate::json::Map;
use crate::schema::DecodeError;

/// One node of a schema, with the keywords that the server acts on.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Schema {
    pub(crate) r#type: String,
    pub(crate) format: String,
    pub(crate) nullable: bool,
    pub(crate) default: Option<Value>,
    pub(crate) r#enum: Vec<Value>,
    pub(crate) properties: BTreeMap<String, Schema>,
    #[serde(rename = "additionalProperties", deserialize_with = "schema_or_flag")]
    pub(crate) values: Option<Box<Schema>>,
    pub(crate) items: Option<Box<Schema>>,
    pub(crate) required: Vec<String>,
    pub(crate) minimum: Option<f64>,
    pub(crate) maximum: Option<f64>,
    pub(crate) exclusive_minimum: bool,
    pub(crate) exclusive_maximum: bool,
    pub(crate) multiple_of: Option<f64>,
    pub(crate) min_length: Option<i64>,
    pub(crate) max_length: Option<i64>,
    pub(crate) min_items: Option<i64>,
    pub(crate) max_items: Option<i64>,
    pub(crate) min_properties: Option<i64>,
    pub(crate) max_properties: Option<i64>,
    pub(crate) pattern: String,
    pub(crate) all_of: Vec<Schema>,
    pub(crate) any_of: Vec<Schema>,
    pub(crate) one_of: Vec<Schema>,
    pub(crate) not: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    pub(crate) preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    pub(crate) is_resource: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    pub(crate) int_or_string: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    pub(crate) list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    pub(crate) list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    pub(crate) map_type: String,
    #[serde(rename = "x-kubernetes-validations")]
    pub(crate) rules: Vec<Rule>,
    /// Whether this stands for an `additionalProperties` that is `true` or `false`, and not a
    /// schema.
    #[serde(skip)]
    pub(crate) is_flag: bool,
    /// Whether that flag is `false`.
    #[serde(skip)]
    pub(crate) allows_nothing: bool,
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
    /// The rules, compiled when an object first needs them.
    #[serde(skip)]
    compiled_rules: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// An entry of `x-kubernetes-validations`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub(crate) rule: String,
    pub(crate) message: String,
    pub(crate) message_expression: String,
    pub(crate) reason: String,
    pub(crate) field_path: String,
    pub(crate) optional_old_self: bool,
}

// The compiler cannot look into `compiled_rules`, but it is written once, so a panic cannot leave
// it half changed. The public `cel::Typed` holds a schema, and gets these traits from here.
impl UnwindSafe for Schema {}
impl RefUnwindSafe for Schema {}

/// A flag lets any key through pruning, but keeps nothing below it. Validation then refuses the key
/// if the flag is `false`.
fn schema_or_flag<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(allowed) => Ok(Some(Box::new(Schema {
            nullable: true,
            is_flag: true,
            allows_nothing: !allowed,
            ..Schema::default()
        }))),
        schema => Option::deserialize(schema).map_err(serde::de::Error::custom),
    }
}

pub(crate) const TYPE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

impl Schema {
    pub(crate) fn regex(&self) -> Option<&Regex> {
        self.regex
            .get_or_init(|| regexp::compile(&self.pattern).ok())
            .as_ref()
    }

    /// The result of `compile`, which runs only once. The caller names its type, since CEL is built
    /// on this module.
    pub(crate) fn compiled_rules<T: Any + Send + Sync>(&self, compile: impl FnOnce() -> T) -> &T {
        let compiled = self.compiled_rules.get_or_init(|| Box::new(compile()));
        compiled
            .downcast_ref()
            .expect("rules are compiled to one type only")
    }
    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.values.as_deref())
    }

    /// Whether `wanted` holds for this schema, or for that of any field or item below it.
    pub(crate) fn any(&self, wanted: fn(&Self) -> bool) -> bool {
        let mut children = self
            .properties
            .values()
            .chain(self.values.as_deref())
            .chain(self.items.as_deref());
        wanted(self) || children.any(|child| child.any(wanted))
    }

    pub(crate) fn to_shape(&self) -> Shape {
        match self.r#type.as_str() {
            "string" => Shape::Scalar(Scalar::String),
            "boolean" => Shape::Scalar(Scalar::Bool),
            "integer" | "number" => Shape::Scalar(Scalar::Double),
            "array" => Shape::List(Box::new(self.to_list())),
            "object" => Shape::Object(Box::new(self.to_struct())),
            _ if self.int_or_string => Shape::Scalar(Scalar::IntOrString),
            _ => Shape::Any,
        }
    }

    fn to_list(&self) -> List {
        let mut keys = self.list_keys.clone();
        keys.sort();
        let identity = match self.list_type.as_str() {
            "map" => Identity::Keys(keys),
            "set" => Identity::Set,
            _ => Identity::Atomic,
        };
        List {
            items: self.items.as_deref().map_or(Shape::Any, Self::to_shape),
            identity,
            patch_key: None,
        }
    }

    fn to_struct(&self) -> Struct {
        let mut members = BTreeMap::new();
        for (key, schema) in &self.properties {
            members.insert(key.as_str(), (schema.to_shape(), schema.default.clone()));
        }
        if self.is_resource {
            members.insert("apiVersion", (Shape::Scalar(Scalar::String), None));
            members.insert("kind", (Shape::Scalar(Scalar::String), None));
            members.insert("metadata", (builtin::meta("ObjectMeta"), None));
        }
        let is_open = self.preserves_unknown || members.is_empty();
        let properties = members
            .into_iter()
            .map(|(name, (shape, default))| Property {
                name: name.to_owned(),
                shape,
                default,
                encoding: Encoding::default(),
            });
        Struct {
            properties: properties.collect(),
            values: self
                .values
                .as_deref()
                .map(Self::to_shape)
                .or(is_open.then_some(Shape::Any)),
            atomic: self.map_type == "atomic",
            ..Struct::default()
        }
    }
}

/// Unknown fields are always dropped. What else happens depends on where an object comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coercion {
    /// Defaults are filled in, and nulls that the schema does not allow are dropped.
    Full,
    /// After an apply, such nulls stay for validation to refuse.
    KeepNulls,
    /// A conversion fills in no defaults.
    NoDefaults,
}

impl Schema {
    /// Prunes and defaults `value`. Returns the paths of the unknown fields that it dropped.
    pub(crate) fn coerce(
        &self,
        value: &mut Value,
        coercion: Coercion,
    ) -> Result<Vec<String>, DecodeError> {
        let mut walk = Walk {
            coercion,
            unknown: Vec::new(),
            failure: None,
        };
        walk.value(self, value, &Path::ROOT, false);
        walk.failure.map_or(Ok(walk.unknown), Err)
    }
}

struct Walk {
    coercion: Coercion,
    unknown: Vec<String>,
    failure: Option<DecodeError>,
}

impl Walk {
    fn default_of<'a>(&self, schema: &'a Schema) -> Option<&'a Value> {
        schema
            .default
            .as_ref()
            .filter(|_| self.coercion != Coercion::NoDefaults)
    }

    fn value(&mut self, schema: &Schema, value: &mut Value, path: &Path, preserve: bool) {
        let preserve = preserve || schema.preserves_unknown;
        if value.is_null()
            && !schema.nullable
            && let Some(default) = self.default_of(schema)
        {
            value.clone_from(default);
        }
        match value {
            Value::Object(map) => self.object(schema, map, path, preserve),
            Value::Array(items) if schema.items.is_some() || !preserve => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(
                        schema.items.as_deref().unwrap_or(schema),
                        item,
                        &path.index(index),
                        preserve,
                    );
                }
            }
            _ => {}
        }
    }

    fn object(&mut self, schema: &Schema, map: &mut Map, path: &Path, preserve: bool) {
        for (key, property) in &schema.properties {
            if let Some(default) = self.default_of(property).filter(|_| !map.contains_key(key)) {
                map.insert(key.clone(), default.clone());
            }
        }
        let is_root = path.is_root();
        map.retain(|key, item| match (schema.member(key), path.child(key)) {
            (_, path) if schema.is_resource && key == "metadata" => {
                match normalize::without_defaults(&OBJECT_META, item) {
                    Ok(dropped) => self
                        .unknown
                        .extend(dropped.iter().map(|field| format!("{path}.{field}"))),
                    Err(cause) if is_root => self.failure = Some(cause),
                    Err(cause) => {
                        self.failure = Some(DecodeError::Embedded(FieldError::invalid(
                            path,
                            item.clone(),
                            cause,
                        )))
                    }
                }
                true
            }
            (_, path) if schema.is_resource && TYPE_FIELDS.contains(&key.as_str()) => {
                if !is_root && !item.is_string() {
                    self.failure = Some(DecodeError::Embedded(FieldError::invalid(
                        path,
                        item.clone(),
                        "must be a string",
                    )));
                }
                true
            }
            (Some(member), path) => {
                self.value(member, item, &path, false);
                member.nullable || !item.is_null() || self.coercion == Coercion::KeepNulls
            }
            (None, path) => {
                if !preserve {
                    self.unknown.push(path.to_string());
                }
                preserve
            }
        });
    }
}
