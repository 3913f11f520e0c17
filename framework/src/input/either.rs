//! A value that may be written in a short form or a full one, such as `delete: pod/web` and
//! `delete: {resource: pod/web}`.
//!
//! serde's untagged enums could read both, but would turn every mistake in the full form into "did
//! not match any variant".

use std::{fmt, marker::PhantomData};

use schemars::{JsonSchema, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value},
};

use super::schema_only;

schema_only!(Scalar, |_| json_schema!({"type": ["string", "number"]}));

/// A word, or the full form `T`, which is a map unless it is a `LIST`. Unlike an untagged enum, it
/// keeps `T`'s own errors and their places.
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
                    return Err(de::Error::invalid_type(
                        de::Unexpected::Seq,
                        &"text or a map",
                    ));
                }
                T::deserialize(value::SeqAccessDeserializer::new(list)).map(Either::Full)
            }
        }

        deserializer.deserialize_str(Shape(PhantomData))
    }
}
