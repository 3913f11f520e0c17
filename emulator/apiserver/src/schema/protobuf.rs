//! Kubernetes' protobuf encoding, translated to and from JSON.
//!
//! There is no generated code: the table of built-in types gives each field's number. An object
//! travels in an envelope that has a magic prefix, its kind and its bytes.
//!
//! Upstream: `k8s.io/apimachinery/pkg/runtime/serializer/protobuf/protobuf.go`.

use serde_json::{Value, json};

use super::builtin::JSON_SCHEMA;
use super::{Property, Scalar, Shape, Struct};
use crate::json::{self, Json, Map};

const MAGIC: &[u8] = b"k8s\0";
const MAX_DEPTH: usize = 100;

/// Why a body is not the protobuf of its kind, mostly in the words of Go's generated decoders.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ProtobufError {
    #[error(
        "provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]"
    )]
    NoMagic,
    #[error("unexpected EOF")]
    Truncated,
    #[error("proto: integer overflow")]
    Overflow,
    #[error("proto: wrong wireType")]
    WrongWireType,
    #[error("proto: illegal wireType {0}")]
    IllegalWireType(u64),
    #[error("proto: exceeded max depth")]
    TooDeep,
    #[error("proto: unsupported field")]
    UnsupportedField,
    #[error(transparent)]
    Time(#[from] jiff::Error),
    #[error(transparent)]
    Json(#[from] json::ParseError),
}

type Result<T> = std::result::Result<T, ProtobufError>;

/// One value on the wire.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Wire<'a> {
    fn number(self) -> Result<u64> {
        if let Self::Number(number) = self {
            Ok(number)
        } else {
            Err(ProtobufError::WrongWireType)
        }
    }

    fn bytes(self) -> Result<&'a [u8]> {
        if let Self::Bytes(bytes) = self {
            Ok(bytes)
        } else {
            Err(ProtobufError::WrongWireType)
        }
    }

    fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }
}

/// The fields of a message, in order.
struct Message<'a>(Vec<(u32, Wire<'a>)>);

fn take<'a>(input: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
    usize::try_from(length)
        .ok()
        .and_then(|length| input.split_off(..length))
        .ok_or(ProtobufError::Truncated)
}

fn read_varint(input: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = take(input, 1)?[0];
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(ProtobufError::Overflow)
}

impl<'a> Message<'a> {
    fn read(mut input: &'a [u8]) -> Result<Self> {
        let fixed = |bytes: &[u8]| {
            Wire::Number(
                bytes
                    .iter()
                    .rev()
                    .fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
            )
        };
        let mut fields = Vec::new();
        while !input.is_empty() {
            let tag = read_varint(&mut input)?;
            // The low three bits of a tag are the wire type, and the rest is the field's number.
            let value = match tag & 7 {
                0 => Wire::Number(read_varint(&mut input)?),
                1 => fixed(take(&mut input, 8)?),
                2 => Wire::Bytes(
                    read_varint(&mut input).and_then(|length| take(&mut input, length))?,
                ),
                5 => fixed(take(&mut input, 4)?),
                other => return Err(ProtobufError::IllegalWireType(other)),
            };
            fields.push(((tag >> 3) as u32, value));
        }
        Ok(Self(fields))
    }

    fn all(&self, number: u32) -> impl Iterator<Item = Wire<'a>> {
        self.0
            .iter()
            .filter(move |(each, _)| *each == number)
            .map(|(_, value)| *value)
    }

    fn bytes(&self, number: u32) -> Result<&'a [u8]> {
        self.all(number).last().map_or(Ok(&[]), Wire::bytes)
    }

    fn text(&self, number: u32) -> Result<String> {
        Wire::Bytes(self.bytes(number)?).text()
    }

    fn number(&self, number: u32) -> Result<u64> {
        self.all(number).last().map_or(Ok(0), Wire::number)
    }
}

/// Decodes an object in its envelope. The result still needs normalizing.
pub(crate) fn decode(shape: &Shape, bytes: &[u8]) -> Result<Value> {
    let envelope = Message::read(bytes.strip_prefix(MAGIC).ok_or(ProtobufError::NoMagic)?)?;
    let type_meta = Message::read(envelope.bytes(1)?)?;
    let mut object = decode_value(shape, Wire::Bytes(envelope.bytes(2)?), 0)?;
    object.set("apiVersion", type_meta.text(1)?);
    object.set("kind", type_meta.text(2)?);
    Ok(object)
}

/// Decodes the fields of `definition` whose numbers start with `prefix`, the way to an inlined
/// struct.
fn decode_fields(
    definition: &Struct,
    prefix: &[u32],
    bytes: &[u8],
    depth: usize,
    out: &mut Map,
) -> Result<()> {
    for (number, wire) in Message::read(bytes)?.0 {
        let Some(property) = definition.properties.iter().find(|property| {
            property
                .encoding
                .protobuf
                .strip_prefix(prefix)
                .is_some_and(|rest| rest.first() == Some(&number))
        }) else {
            continue;
        };
        let numbers = &property.encoding.protobuf;
        if numbers.len() > prefix.len() + 1 {
            decode_fields(
                definition,
                &numbers[..=prefix.len()],
                wire.bytes()?,
                depth,
                out,
            )?;
            continue;
        }
        let slot = out.entry(&property.name).or_insert(Value::Null);
        match &property.shape {
            Shape::List(list) => slot.push("", decode_value(&list.items, wire, depth + 2)?),
            Shape::Object(map) => {
                let entry = Message::read(wire.bytes()?)?;
                let values = map.values.as_ref().unwrap_or(&Shape::Any);
                let value = entry
                    .all(2)
                    .last()
                    .map(|value| decode_value(values, value, depth + 2))
                    .transpose()?;
                slot[entry.text(1)?] = value.unwrap_or_default();
            }
            shape => *slot = decode_value(shape, wire, depth + 1)?,
        }
    }
    Ok(())
}

fn decode_value(shape: &Shape, wire: Wire, depth: usize) -> Result<Value> {
    if depth > MAX_DEPTH {
        return Err(ProtobufError::TooDeep);
    }
    if let Some(definition) = shape.as_struct() {
        let mut map = Map::new();
        decode_fields(definition, &[], wire.bytes()?, depth, &mut map)?;
        return Ok(Value::Object(map));
    }
    let Shape::Scalar(scalar) = shape else {
        return Err(ProtobufError::UnsupportedField);
    };
    let message = || Message::read(wire.bytes()?);
    let schema = |wire| decode_value(&JSON_SCHEMA, wire, depth + 1);
    Ok(match scalar {
        Scalar::String => wire.text()?.into(),
        Scalar::Bool => (wire.number()? != 0).into(),
        Scalar::Int32 => (wire.number()? as i32).into(),
        Scalar::Int64 => (wire.number()? as i64).into(),
        Scalar::Double => json::number(f64::from_bits(wire.number()?)),
        Scalar::Bytes => json::encode_base64(wire.bytes()?).into(),
        Scalar::Time | Scalar::MicroTime | Scalar::Json if wire.bytes()?.is_empty() => Value::Null,
        Scalar::Time | Scalar::MicroTime => {
            let seconds = message()?.number(1)? as i64;
            let nanos = message()?.number(2)? % 1_000_000_000;
            format!("{:.6}", jiff::Timestamp::new(seconds, nanos as i32)?).into()
        }
        Scalar::Quantity | Scalar::ResourceQuantity => message()?.text(1)?.into(),
        Scalar::IntOrString if message()?.number(1)? == 1 => message()?.text(3)?.into(),
        Scalar::IntOrString => (message()?.number(2)? as i32).into(),
        Scalar::Json => json::parse(message()?.bytes(1)?)?.value,
        Scalar::WrappedStrings => message()?.all(1).map(Wire::text).collect::<Result<_>>()?,
        Scalar::SchemaOrBool => match message()?.all(2).last() {
            Some(wire) => schema(wire)?,
            None => (message()?.number(1)? != 0).into(),
        },
        Scalar::SchemaOrArray | Scalar::SchemaOrStrings => match message()?.all(1).last() {
            Some(wire) => schema(wire)?,
            None if *scalar == Scalar::SchemaOrArray => {
                message()?.all(2).map(schema).collect::<Result<_>>()?
            }
            None => message()?.all(2).map(Wire::text).collect::<Result<_>>()?,
        },
    })
}

/// A message being written.
#[derive(Default)]
pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    pub(crate) fn number(&mut self, field: u32, number: i64) {
        self.varint(u64::from(field) << 3);
        self.varint(number as u64);
    }

    pub(crate) fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.varint(u64::from(field) << 3 | 2);
        self.varint(bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    pub(crate) fn message(&mut self, field: u32, write: impl FnOnce(&mut Self)) {
        let mut inner = Self::default();
        write(&mut inner);
        self.bytes(field, inner.0);
    }

    /// Writes a field that lies inside inlined structs. Protobuf merges a repeated message, so each
    /// such field can have a message of its own.
    fn nested(&mut self, numbers: &[u32], shape: &Shape, value: &Value) {
        match numbers {
            [] => {}
            [field] => self.value(*field, shape, value),
            [outer, rest @ ..] => self.message(*outer, |inner| inner.nested(rest, shape, value)),
        }
    }

    fn value(&mut self, field: u32, shape: &Shape, value: &Value) {
        match shape {
            _ if value.is_null() => {}
            Shape::Any => {}
            Shape::Scalar(scalar) => self.scalar(field, *scalar, value),
            Shape::List(list) => {
                for item in value.list("") {
                    self.value(field, &list.items, item);
                }
            }
            Shape::Object(_) => {
                for (key, item) in value.entries("") {
                    self.message(field, |entry| {
                        entry.bytes(1, key);
                        entry.value(2, shape.member_or_any(key), item);
                    });
                }
            }
            Shape::Named(named, _) => {
                self.message(field, |message| message.fields(named.definition(), value))
            }
        }
    }

    /// Go writes fields by their numbers, and writes a plain string, number or boolean even if it
    /// is unset.
    fn fields(&mut self, definition: &Struct, value: &Value) {
        let mut properties: Vec<_> = definition.properties.iter().collect();
        properties.sort_unstable_by_key(|property| &property.encoding.protobuf);
        for Property {
            name,
            shape,
            encoding,
            ..
        } in properties
        {
            match (value.get(name), shape, &encoding.protobuf[..]) {
                (Some(item), _, numbers) => self.nested(numbers, shape, item),
                (
                    None,
                    Shape::Scalar(
                        scalar @ (Scalar::String | Scalar::Bool | Scalar::Int32 | Scalar::Int64),
                    ),
                    [field],
                ) if !encoding.pointer => {
                    self.scalar(*field, *scalar, &Value::Null);
                }
                _ => {}
            }
        }
    }

    fn scalar(&mut self, field: u32, scalar: Scalar, value: &Value) {
        match scalar {
            Scalar::String => self.bytes(field, value.text("")),
            Scalar::Bool => self.number(field, value.flag("").into()),
            Scalar::Int32 | Scalar::Int64 => self.number(field, value.int("")),
            Scalar::Double => {
                self.varint(u64::from(field) << 3 | 1);
                self.0
                    .extend(value.as_f64().unwrap_or_default().to_le_bytes());
            }
            // A normalized object has valid base64 and times. Anything else is written as Go's zero
            // value.
            Scalar::Bytes => self.bytes(
                field,
                json::decode_base64(value.text("")).unwrap_or_default(),
            ),
            _ => self.message(field, |message| message.wrapped(scalar, value)),
        }
    }

    /// The inside of a scalar that is a message on the wire.
    fn wrapped(&mut self, scalar: Scalar, value: &Value) {
        match (scalar, value) {
            (Scalar::Json, _) => self.bytes(1, json::to_bytes(value)),
            (Scalar::Time | Scalar::MicroTime, _) => {
                // Decoding has checked the time, so only a null one gives the default.
                let time: jiff::Timestamp = value.text("").parse().unwrap_or_default();
                self.number(1, time.as_second());
                self.number(2, time.subsec_nanosecond().into());
            }
            (Scalar::IntOrString, Value::String(text)) => {
                self.number(1, 1);
                self.bytes(3, text);
            }
            (Scalar::IntOrString, _) => self.number(2, value.int("")),
            (Scalar::WrappedStrings, _) => {
                for text in value.texts("") {
                    self.bytes(1, text);
                }
            }
            (Scalar::SchemaOrBool, _) => {
                self.number(1, (*value != json!(false)).into());
                if value.is_object() {
                    self.value(2, &JSON_SCHEMA, value);
                }
            }
            (Scalar::SchemaOrArray, Value::Array(items)) => {
                for item in items {
                    self.value(2, &JSON_SCHEMA, item);
                }
            }
            (Scalar::SchemaOrStrings, Value::Array(_)) => {
                for text in value.texts("") {
                    self.bytes(2, text);
                }
            }
            (Scalar::SchemaOrArray | Scalar::SchemaOrStrings, _) => {
                self.value(1, &JSON_SCHEMA, value)
            }
            _ => self.bytes(1, value.text("")),
        }
    }
}

/// Encodes an object in its envelope.
pub(crate) fn encode(shape: &Shape, object: &Value) -> Vec<u8> {
    let mut writer = Writer(MAGIC.to_vec());
    writer.message(1, |type_meta| {
        type_meta.bytes(1, object.text("apiVersion"));
        type_meta.bytes(2, object.text("kind"));
    });
    writer.value(2, shape, object);
    // The encoding and the type of the content, which are the default ones.
    writer.bytes(3, "");
    writer.bytes(4, "");
    writer.0
}

/// Frames an encoded object as one event of a watch.
pub(crate) fn watch_frame(of_type: &str, object: &[u8]) -> Vec<u8> {
    let mut event = Writer::default();
    event.bytes(1, of_type);
    event.message(2, |raw| raw.bytes(1, object));
    [&(event.0.len() as u32).to_be_bytes()[..], &event.0].concat()
}
