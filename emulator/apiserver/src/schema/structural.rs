//! The OpenAPI schema of a custom resource, with the pruning and defaulting that it calls for.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use regex::Regex;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::builtin::OBJECT_META;
use super::{Encoding, Identity, List, Property, Scalar, Shape, Struct, builtin, normalize};
use crate::cel::Expression;
use crate::field::Path;
use crate::json::Map;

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
    pub(crate) min_length: Option<usize>,
    pub(crate) max_length: Option<usize>,
    pub(crate) min_items: Option<usize>,
    pub(crate) max_items: Option<usize>,
    pub(crate) min_properties: Option<usize>,
    pub(crate) max_properties: Option<usize>,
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
    #[serde(skip)]
    regex: OnceLock<Option<Regex>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Rule {
    pub(crate) rule: String,
    pub(crate) message: String,
    pub(crate) message_expression: String,
    pub(crate) reason: String,
    pub(crate) field_path: String,
    pub(crate) optional_old_self: bool,
    #[serde(skip)]
    program: OnceLock<Option<Expression>>,
}

impl Rule {
    pub(crate) fn program(&self) -> Option<&Expression> {
        self.program.get_or_init(|| Expression::parse(&self.rule).ok()).as_ref()
    }
}

/// `true` allows any key, but keeps nothing below it.
fn schema_or_flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(allowed) => Ok(allowed.then(|| Box::new(Schema { nullable: true, ..Schema::default() }))),
        schema => Option::deserialize(schema).map_err(serde::de::Error::custom),
    }
}

pub(crate) const TYPE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

impl Schema {
    pub(crate) fn regex(&self) -> Option<&Regex> {
        self.regex.get_or_init(|| crate::cel::regex(&self.pattern).ok()).as_ref()
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Self> {
        self.properties.get(key).or(self.values.as_deref())
    }

    pub(crate) fn has_rules(&self) -> bool {
        let mut children = self.properties.values().chain(self.values.as_deref()).chain(self.items.as_deref());
        !self.rules.is_empty() || children.any(Self::has_rules)
    }

    /// The item of an old list that `item` replaces. Only a list with keys can say.
    pub(crate) fn correlate<'a>(&self, item: &Value, old: Option<&'a Value>) -> Option<&'a Value> {
        let same = |other: &&Value| self.list_keys.iter().all(|key| item[key] == other[key]);
        old.filter(|_| self.list_type == "map")?.as_array()?.iter().find(same)
    }

    /// Drops unknown fields and nulls that are not allowed, and fills in defaults.
    pub(crate) fn normalize(&self, value: &mut Value, path: &Path, unknown: &mut Vec<String>) -> Result<(), String> {
        self.normalize_within(value, path, unknown, false)
    }

    fn normalize_within(
        &self,
        value: &mut Value,
        path: &Path,
        unknown: &mut Vec<String>,
        preserve: bool,
    ) -> Result<(), String> {
        let preserve = preserve || self.preserves_unknown;
        if let (Value::Null, Some(default), false) = (&*value, &self.default, self.nullable) {
            value.clone_from(default);
        }
        match value {
            Value::Object(map) => self.normalize_object(map, path, unknown, preserve),
            Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, item)| match &self.items {
                Some(schema) => schema.normalize_within(item, &path.index(index), unknown, preserve),
                None if preserve => Ok(()),
                None => self.normalize(item, &path.index(index), unknown),
            }),
            _ => Ok(()),
        }
    }

    fn normalize_object(
        &self,
        map: &mut Map,
        path: &Path,
        unknown: &mut Vec<String>,
        preserve: bool,
    ) -> Result<(), String> {
        for (key, schema) in self.properties.iter().filter(|(_, schema)| schema.default.is_some()) {
            map.entry(key).or_insert_with(|| schema.default.clone().unwrap_or_default());
        }
        let mut outcome = Ok(());
        map.retain(|key, item| {
            let path = path.child(key);
            let (result, keep) = match self.member(key) {
                _ if self.is_resource && key == "metadata" => (normalize_metadata(item, &path, unknown), true),
                _ if self.is_resource && TYPE_FIELDS.contains(&key.as_str()) => (Ok(()), true),
                Some(schema) => (schema.normalize(item, &path, unknown), schema.nullable || !item.is_null()),
                None => {
                    unknown.extend((!preserve).then(|| path.to_string()));
                    (Ok(()), preserve)
                }
            };
            outcome = outcome.clone().and(result);
            keep
        });
        outcome
    }

    pub(crate) fn to_shape(&self) -> Shape {
        match self.r#type.as_str() {
            "string" => Shape::Scalar(Scalar::String),
            "boolean" => Shape::Scalar(Scalar::Bool),
            "integer" | "number" => Shape::Scalar(Scalar::Double),
            "array" => {
                let mut keys = self.list_keys.clone();
                keys.sort();
                let identity = match self.list_type.as_str() {
                    "map" => Identity::Keys(keys),
                    "set" => Identity::Set,
                    _ => Identity::Atomic,
                };
                Shape::List(Box::new(List {
                    items: self.items.as_deref().map_or(Shape::Any, Self::to_shape),
                    identity,
                    patch_key: None,
                }))
            }
            "object" => {
                let mut members: BTreeMap<_, _> = self
                    .properties
                    .iter()
                    .map(|(key, schema)| (key.as_str(), (schema.to_shape(), schema.default.clone())))
                    .collect();
                if self.is_resource {
                    let shapes =
                        [Shape::Scalar(Scalar::String), Shape::Scalar(Scalar::String), builtin::meta("ObjectMeta")];
                    members.extend(TYPE_FIELDS.into_iter().zip(shapes.map(|shape| (shape, None))));
                }
                let open = self.preserves_unknown || members.is_empty();
                let properties = members.into_iter().map(|(name, (shape, default))| Property {
                    name: name.to_owned(),
                    shape,
                    default,
                    encoding: Encoding::default(),
                });
                Shape::Object(Box::new(Struct {
                    properties: properties.collect(),
                    values: self.values.as_deref().map(Self::to_shape).or(open.then_some(Shape::Any)),
                    atomic: self.map_type == "atomic",
                    ..Struct::default()
                }))
            }
            _ if self.int_or_string => Shape::Scalar(Scalar::IntOrString),
            _ => Shape::Any,
        }
    }
}

fn normalize_metadata(metadata: &mut Value, path: &Path, unknown: &mut Vec<String>) -> Result<(), String> {
    let dropped = normalize::without_defaults(&OBJECT_META, metadata)?;
    unknown.extend(dropped.iter().map(|field| format!("{path}.{field}")));
    Ok(())
}
