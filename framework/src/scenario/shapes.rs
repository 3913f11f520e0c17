//! The parts of the language that may be written in more than one shape.

use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value},
};
use serde_json::Value;

use super::spec::{ClusterSpec, ComponentSpec, ExploreSpec, InvariantSpec, Mocks, StepSpec};

/// A word, or the full form `T`, which is a map unless it is a `LIST`. Unlike an untagged enum, it keeps `T`'s own
/// errors and their places.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Either<T, const LIST: bool = false> {
    Short(#[schemars(with = "Scalar")] String),
    Full(T),
}

impl<'de, T: Deserialize<'de>, const LIST: bool> Deserialize<'de> for Either<T, LIST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Shape<T, const LIST: bool>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>, const LIST: bool> Visitor<'de> for Shape<T, LIST> {
            type Value = Either<T, LIST>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value")
            }

            fn visit_str<E>(self, word: &str) -> Result<Self::Value, E> {
                Ok(Either::Short(word.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(value::MapAccessDeserializer::new(map)).map(Either::Full)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                if !LIST {
                    return Err(de::Error::invalid_type(de::Unexpected::Seq, &"text or a map"));
                }
                T::deserialize(value::SeqAccessDeserializer::new(list)).map(Either::Full)
            }
        }

        deserializer.deserialize_str(Shape(PhantomData))
    }
}

/// How many objects: a number, or `{min, max}`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bounds {
    /// At least this many.
    pub(crate) min: Option<usize>,
    /// At most this many.
    pub(crate) max: Option<usize>,
}

pub(crate) type Count = Either<Bounds>;

impl Bounds {
    pub(crate) fn exactly(count: usize) -> Self {
        Self { min: Some(count), max: Some(count) }
    }

    pub(crate) fn contains(self, count: usize) -> bool {
        self.min.is_none_or(|min| count >= min) && self.max.is_none_or(|max| count <= max)
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (_, Some(0)) => write!(f, "none"),
            (Some(min), Some(max)) if min == max => write!(f, "{min}"),
            (Some(min), Some(max)) => write!(f, "{min} to {max}"),
            (None, Some(max)) => write!(f, "at most {max}"),
            (min, None) => write!(f, "at least {}", min.unwrap_or(0)),
        }
    }
}

/// Takes no keys.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Empty {}

/// Declares a type that exists only for its JSON Schema.
macro_rules! schema_only {
    ($name:ident, $schema:tt) => {
        pub(crate) struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

schema_only!(Scalar, {"type": ["string", "number"]});
schema_only!(Objects, {
    "description": "A file, a folder, an inline object, or a list of those.",
    "type": ["string", "object", "array"],
});
schema_only!(Condition, {
    "anyOf": [
        {"enum": ["True", "False", "Unknown", true, false]},
        {"type": "string", "pattern": "\\$\\("},
        {"type": "object", "additionalProperties": false, "properties": {"status": {}, "reason": {}, "message": {}}},
    ],
});

/// What a variant adds to its file.
#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used: a variant is merged into its file before it is read")]
pub(crate) struct Variant {
    description: Option<String>,
    tags: Option<Vec<String>>,
    needs: Option<Vec<super::Need>>,
    seed: Option<u64>,
    clock: Option<super::ClockKind>,
    #[schemars(rename = "workingDir")]
    working_dir: Option<String>,
    waive: Option<Vec<crate::outcome::WarningKind>>,
    #[schemars(rename = "cleanUp")]
    clean_up: Option<bool>,
    cluster: Option<ClusterSpec>,
    components: Option<Vec<Either<ComponentSpec>>>,
    images: Option<BTreeMap<String, kubestage_cluster::ImageBehaviour>>,
    mocks: Option<Mocks>,
    explore: Option<ExploreSpec>,
    values: Option<BTreeMap<String, Value>>,
    invariants: Option<Vec<InvariantSpec>>,
    steps: Option<Vec<StepSpec>>,
}

impl Variant {
    pub(crate) const KEYS: [&str; 16] = [
        "description",
        "tags",
        "needs",
        "seed",
        "clock",
        "workingDir",
        "waive",
        "cleanUp",
        "cluster",
        "components",
        "images",
        "mocks",
        "explore",
        "values",
        "invariants",
        "steps",
    ];
}
