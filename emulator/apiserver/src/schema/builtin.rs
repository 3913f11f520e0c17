//! The table of built-in types, which `cargo xtask codegen` generates from kube-apiserver.
//!
//! Each line describes the fields of one Go struct. A line is parsed only when its type is first
//! used, so a server starts quickly.

use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::Value;

use super::{Encoding, Identity, List, Property, Scalar, Shape, Struct, normalize};
use crate::defaults;

/// The lines of a generated table, each `["name",{...}]`, as names and definitions.
pub(crate) fn table_lines(
    table: &'static str,
) -> impl Iterator<Item = (&'static str, &'static str)> {
    table.lines().filter_map(|line| {
        line.strip_prefix("[\"")?
            .strip_suffix(']')?
            .split_once("\",")
    })
}

static TABLE: LazyLock<Vec<Named>> = LazyLock::new(|| {
    let lines = table_lines(include_str!("../../generated/types.jsonl"));
    lines
        .map(|(name, line)| Named {
            name,
            line,
            definition: OnceLock::new(),
            zero: OnceLock::new(),
        })
        .collect()
});

pub(crate) static OBJECT_META: LazyLock<Shape> = LazyLock::new(|| meta("ObjectMeta"));
pub(crate) static JSON_SCHEMA: LazyLock<Shape> = LazyLock::new(|| {
    shape("io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.JSONSchemaProps")
});

/// A built-in struct: its line of the table, and what has been read from that.
pub(crate) struct Named {
    pub(crate) name: &'static str,
    line: &'static str,
    definition: OnceLock<Struct>,
    zero: OnceLock<Value>,
}

pub(crate) fn find(name: &str) -> Option<&'static Named> {
    Some(&TABLE[TABLE.binary_search_by(|named| named.name.cmp(name)).ok()?])
}

pub(crate) fn shape(name: &str) -> Shape {
    Shape::Named(
        find(name).unwrap_or_else(|| panic!("the generated table lacks {name}")),
        None,
    )
}

/// A type of the group `meta.k8s.io`.
pub(crate) fn meta(kind: &str) -> Shape {
    shape(&format!("io.k8s.apimachinery.pkg.apis.meta.v1.{kind}"))
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
struct Line {
    fields: Vec<Entry>,
    #[serde(default)]
    atomic: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    r#type: &'static str,
    protobuf: Vec<u32>,
    pointer: bool,
    empty: &'static str,
    default: Option<Value>,
    list_type: &'static str,
    list_keys: Vec<String>,
    map_type: &'static str,
    patch_strategy: &'static str,
    patch_key: String,
}

impl Named {
    pub(crate) fn definition(&self) -> &Struct {
        self.definition.get_or_init(|| {
            let line: Line =
                serde_json::from_str(self.line).expect("the generated table is well formed");
            let mut properties: Vec<_> = line
                .fields
                .into_iter()
                .zip(0..)
                .map(|(entry, at)| entry.into_property(at))
                .collect();
            properties.sort_by(|a, b| a.name.cmp(&b.name));
            let set_defaults = defaults::for_type(self.name);
            Struct {
                name: self.name,
                properties,
                values: None,
                atomic: line.atomic,
                set_defaults,
            }
        })
    }

    /// Go's zero value of the struct, without defaults.
    pub(crate) fn zero(&'static self) -> &'static Value {
        self.zero.get_or_init(|| {
            let mut zero = Value::Null;
            normalize::without_defaults(&Shape::Named(self, None), &mut zero)
                .expect("null fits every type");
            zero
        })
    }
}

impl Entry {
    fn into_property(self, position: usize) -> Property {
        let shape = self.shape(self.r#type);
        // `omitempty` has no effect on a struct that is not behind a pointer.
        let is_struct = matches!(
            shape,
            Shape::Named(..)
                | Shape::Scalar(
                    Scalar::Time
                        | Scalar::MicroTime
                        | Scalar::Quantity
                        | Scalar::IntOrString
                        | Scalar::Json
                )
        );
        let always = self.empty == "keep" || (self.empty.is_empty() && is_struct && !self.pointer);
        let encoding = Encoding {
            position,
            protobuf: self.protobuf,
            pointer: self.pointer,
            always,
        };
        Property {
            name: self.name,
            shape,
            default: self.default,
            encoding,
        }
    }

    /// Reads a type of the table: `[]T` is a list, `{}T` a map, and anything else a struct or a
    /// scalar.
    fn shape(&self, expression: &str) -> Shape {
        let atomic = (!self.map_type.is_empty()).then_some(self.map_type == "atomic");
        if let Some(items) = expression.strip_prefix("[]") {
            let mut keys = self.list_keys.clone();
            keys.sort();
            let merges = self.patch_strategy.contains("merge");
            let identity = match self.list_type {
                "map" => Identity::Keys(keys),
                "set" => Identity::Set,
                "" if merges && self.patch_key.is_empty() => Identity::Set,
                "" if merges => Identity::Keys(vec![self.patch_key.clone()]),
                _ => Identity::Atomic,
            };
            let patch_key = merges.then(|| self.patch_key.clone());
            Shape::List(Box::new(List {
                items: Self::default().shape(items),
                identity,
                patch_key,
            }))
        } else if let Some(values) = expression.strip_prefix("{}") {
            let values = Some(Self::default().shape(values));
            Shape::Object(Box::new(Struct {
                values,
                atomic: atomic == Some(true),
                ..Struct::default()
            }))
        } else if let Some(named) = find(expression) {
            Shape::Named(named, atomic)
        } else {
            let scalar: Result<_, serde::de::value::Error> =
                Scalar::deserialize(expression.into_deserializer());
            Shape::Scalar(scalar.expect("the generated table names only known types"))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_generated_type_loads() {
        assert!(super::TABLE.iter().all(|named| named.zero().is_object()));
    }
}
