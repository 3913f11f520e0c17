//! The shape of a kind: its fields, and how its lists and maps merge.
//!
//! A [`Shape`] stands in for the Go type that the real server has. Built-in kinds get theirs from
//! the generated table in `builtin`, and `normalize`, `protobuf` and `quote` then treat JSON as Go
//! would treat that type. A custom resource gets its shape from the `structural` schema of its
//! version in `custom`, whose strings may have `formats`.

pub(crate) mod builtin;
pub(crate) mod custom;
pub(crate) mod formats;
pub(crate) mod normalize;
pub(crate) mod protobuf;
pub(crate) mod quote;
pub(crate) mod structural;

use kubestage_sim::QuantityError;
use serde_json::Value;

use self::builtin::Named;
use crate::field_error::FieldError;
use crate::json::Base64Error;

/// Why a value does not fit its shape, in the words of Go's decoders.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("json: cannot unmarshal {found} into Go {place} of type {wanted}")]
    WrongType {
        found: String,
        place: String,
        wanted: String,
    },
    #[error("parsing time {text:?} as {layout:?}: cannot parse {rest:?} as {expected:?}")]
    Time {
        text: String,
        layout: &'static str,
        rest: String,
        expected: &'static str,
    },
    #[error(transparent)]
    Base64(#[from] Base64Error),
    #[error(transparent)]
    Quantity(#[from] QuantityError),
    /// The `apiVersion`, `kind` or `metadata` of an object inside a custom resource is malformed.
    #[error("{0}")]
    Embedded(FieldError),
}
pub(crate) enum Shape {
    /// Anything. Objects merge key by key, and lists are atomic.
    Any,
    Scalar(Scalar),
    /// A built-in struct, loaded on first use. The flag overrides whether it is atomic.
    Named(&'static Named, Option<bool>),
    Object(Box<Struct>),
    List(Box<List>),
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Scalar {
    String,
    Bool,
    Int32,
    Int64,
    Double,
    Bytes,
    Time,
    MicroTime,
    Quantity,
    /// A quantity in a resource list, which is rounded up to thousandths.
    ResourceQuantity,
    IntOrString,
    /// Any JSON, kept as it is.
    Json,
    /// A list of strings that protobuf wraps in a message.
    WrappedStrings,
    SchemaOrArray,
    // The last three are the unions in a CRD's JSONSchemaProps.
    SchemaOrBool,
    SchemaOrStrings,
}

/// A struct, a map, or both.
#[derive(Default)]
pub(crate) struct Struct {
    pub(crate) name: &'static str,
    /// Sorted by name.
    pub(crate) properties: Vec<Property>,
    /// The shape of every other key's value.
    pub(crate) values: Option<Shape>,
    pub(crate) atomic: bool,
    pub(crate) set_defaults: Option<fn(&mut Value)>,
}

pub(crate) struct Property {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) default: Option<Value>,
    pub(crate) encoding: Encoding,
}

/// How Go writes a field of a built-in struct.
#[derive(Default)]
pub(crate) struct Encoding {
    /// Its place among the fields of the struct, which is their order in JSON.
    pub(crate) position: usize,
    /// Field numbers, from the outermost message inwards.
    pub(crate) protobuf: Vec<u32>,
    /// A pointer tells zero from unset.
    pub(crate) pointer: bool,
    /// Whether the field is in the JSON even when it is unset.
    pub(crate) always: bool,
}

pub(crate) struct List {
    pub(crate) items: Shape,
    pub(crate) identity: Identity,
    /// For strategic merge patches: `None` replaces the list, and an empty key merges scalars.
    pub(crate) patch_key: Option<String>,
}

/// What tells a list's items apart for server-side apply.
pub(crate) enum Identity {
    Atomic,
    Set,
    /// The values of these fields, whose names are sorted.
    Keys(Vec<String>),
}

static ANY: Shape = Shape::Any;

impl Struct {
    pub(crate) fn property(&self, name: &str) -> Option<&Property> {
        // For the sizes that structs have, a scan is quicker: it passes over most names by their
        // length.
        if self.properties.len() <= 64 {
            return self
                .properties
                .iter()
                .find(|property| property.name == name);
        }
        let index = self
            .properties
            .binary_search_by(|property| property.name.as_str().cmp(name))
            .ok()?;
        Some(&self.properties[index])
    }
}

impl Shape {
    pub(crate) fn as_struct(&self) -> Option<&Struct> {
        match self {
            Self::Named(named, _) => Some(named.definition()),
            Self::Object(object) => Some(object),
            _ => None,
        }
    }

    pub(crate) fn as_list(&self) -> Option<&List> {
        if let Self::List(list) = self {
            Some(list)
        } else {
            None
        }
    }

    /// Whether a value of this shape has one owner as a whole.
    pub(crate) fn is_atomic(&self) -> bool {
        match self {
            Self::Any => false,
            Self::Scalar(_) => true,
            Self::Named(named, atomic) => atomic.unwrap_or(named.definition().atomic),
            Self::Object(object) => object.atomic,
            Self::List(list) => matches!(list.identity, Identity::Atomic),
        }
    }

    /// The shape of the value under `key`, if the key is allowed.
    pub(crate) fn member(&self, key: &str) -> Option<&Shape> {
        match self.as_struct() {
            Some(object) => object
                .property(key)
                .map(|property| &property.shape)
                .or(object.values.as_ref()),
            None => matches!(self, Self::Any).then_some(&ANY),
        }
    }

    pub(crate) fn member_or_any(&self, key: &str) -> &Shape {
        self.member(key).unwrap_or(&ANY)
    }

    /// The shape of `part`, if it lies inside `whole`, which has this shape. A copy of a part is
    /// not found.
    pub(crate) fn of_part(&self, whole: &Value, part: &Value) -> Option<&Shape> {
        match whole {
            _ if std::ptr::eq(whole, part) => Some(self),
            Value::Array(items) => items
                .iter()
                .find_map(|item| self.as_list()?.items.of_part(item, part)),
            Value::Object(map) => map
                .iter()
                .find_map(|(key, item)| self.member(key)?.of_part(item, part)),
            _ => None,
        }
    }

    pub(crate) fn declares(&self, key: &str) -> bool {
        self.as_struct()
            .is_some_and(|object| object.property(key).is_some())
    }
}
