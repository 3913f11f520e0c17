//! Reading JSON and YAML, and short accessors for objects whose shape a schema has already checked.

mod syntax;
mod yaml;

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, DeserializeSeed};
use serde_json::Value;

pub(crate) use self::yaml::{parse_yaml, repeated_yaml_keys};
use crate::field::Path;

pub(crate) type Map = serde_json::Map<String, Value>;

/// How deep a body may nest. Field sets, lists and reviews add levels, and `serde_json` reads 127.
pub(crate) const MAX_DEPTH: usize = 100;

pub(crate) static NULL: Value = Value::Null;

/// Accessors by dotted path. A missing field reads as its type's zero, as in Go.
pub(crate) trait Json {
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    /// The place at `path`, creating the objects on the way to it.
    fn slot(&mut self, path: &str) -> &mut Value;
    fn unset(&mut self, path: &str) -> Option<Value>;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn int(&self, path: &str) -> i64 {
        self.at(path).as_i64().unwrap_or_default()
    }

    fn flag(&self, path: &str) -> bool {
        self.at(path).as_bool().unwrap_or_default()
    }

    fn list(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn list_mut(&mut self, path: &str) -> &mut [Value] {
        self.at_mut(path).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }

    fn lists(&self, path: &str, item: &str) -> bool {
        self.list(path).iter().any(|each| each == item)
    }

    fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flatten()
    }

    /// Sets a field. Null removes it.
    fn set(&mut self, path: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.unset(path)),
            value => *self.slot(path) = value,
        }
    }

    fn set_default(&mut self, path: &str, value: impl Into<Value>) {
        if !self.has(path) {
            self.set(path, value);
        }
    }

    /// Makes the field at `path` what it is in `source`.
    fn copy_from(&mut self, source: &Value, path: &str) {
        if self.at(path) != source.at(path) {
            self.set(path, source.at(path).clone());
        }
    }

    fn push(&mut self, path: &str, item: impl Into<Value>) {
        match self.slot(path) {
            Value::Array(items) => items.push(item.into()),
            other => *other = Value::Array(vec![item.into()]),
        }
    }

    /// Filters a list, and removes it if that leaves it empty.
    fn retain(&mut self, path: &str, keep: impl FnMut(&Value) -> bool) {
        if let Some(Value::Array(items)) = self.at_mut(path) {
            items.retain(keep);
            if items.is_empty() {
                self.unset(path);
            }
        }
    }

    fn name(&self) -> &str {
        self.text("metadata.name")
    }

    fn namespace(&self) -> &str {
        self.text("metadata.namespace")
    }

    fn is_terminating(&self) -> bool {
        self.has("metadata.deletionTimestamp")
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations")[key].as_str()
    }

    /// The entry of `status.conditions` with this type, or null.
    fn condition(&self, of_type: &str) -> &Value {
        self.list("status.conditions").iter().find(|condition| condition["type"] == of_type).unwrap_or(&NULL)
    }
}

/// As `split_terminator`, whose set-up costs more than the search in paths this short.
fn steps(mut path: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (step, rest) = path.split_at(path.bytes().position(|byte| byte == b'.').unwrap_or(path.len()));
        (!std::mem::replace(&mut path, rest.get(1..).unwrap_or_default()).is_empty()).then_some(step)
    })
}

/// As `get`. A test for equality passes over most keys by their length alone, where a search must read each.
pub(crate) fn member<'a>(map: &'a Map, key: &str) -> Option<&'a Value> {
    if map.len() > 24 { map.get(key) } else { map.iter().find_map(|(each, value)| (each == key).then_some(value)) }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        let mut value = self;
        for step in steps(path) {
            let Value::Object(map) = value else { return &NULL };
            value = member(map, step).unwrap_or(&NULL);
        }
        value
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        steps(path).try_fold(self, |value, step| value.as_object_mut()?.get_mut(step))
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        steps(path).fold(self, |value, step| {
            if !value.is_object() {
                *value = Value::Object(Map::new());
            }
            &mut value[step]
        })
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        let (parent, last) = path.rsplit_once('.').unwrap_or(("", path));
        self.at_mut(parent)?.as_object_mut()?.remove(last)
    }
}

/// A parsed body, with the keys that it repeats.
pub(crate) struct Parsed {
    pub(crate) value: Value,
    pub(crate) duplicates: Vec<Duplicate>,
}

pub(crate) enum Duplicate {
    /// By its path.
    JsonField(String),
    /// `line` is that of the later value, and `key` is as Go prints it.
    YamlKey { line: usize, key: String },
}

/// Parses JSON nested at most [`MAX_DEPTH`] deep. Whole floats become integers, as Go prints them.
pub(crate) fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let mut duplicates = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = Reader { path: &Path::ROOT, depth: 0, duplicates: &mut duplicates }.deserialize(&mut reader);
    let error = match value.and_then(|value| reader.end().map(|()| value)) {
        Ok(value) => return Ok(Parsed { value, duplicates }),
        Err(error) => error,
    };
    match syntax::check(bytes) {
        Err(mistake) => Err(mistake.to_string()),
        // Go replaces what is not UTF-8.
        Ok(()) if str::from_utf8(bytes).is_err() => parse(String::from_utf8_lossy(bytes).as_bytes()),
        Ok(()) => Err(error.to_string()),
    }
}

/// How Go's decoder says that it got `value` where it wanted `go_type`.
pub(crate) fn mismatch(value: &Value, go_type: &str) -> String {
    let found = match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    format!("json: cannot unmarshal {found} into Go {go_type}")
}

pub(crate) fn to_bytes(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    write(&mut bytes, value);
    bytes
}

pub(crate) fn write(out: &mut Vec<u8>, value: &(impl serde::Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("JSON values and strings can be written to memory");
}

pub(crate) fn encode_base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// Decodes as Go does: line breaks are skipped, and unused bits may be set.
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, String> {
    use base64::engine::{GeneralPurpose, general_purpose::PAD};
    const LENIENT: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    LENIENT.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
        let stray = text.bytes().position(|byte| !byte.is_ascii_alphanumeric() && !b"+/=\r\n".contains(&byte));
        format!("illegal base64 data at input byte {}", stray.unwrap_or(text.len() / 4 * 4))
    })
}

/// RFC 3339 to the second.
pub(crate) fn timestamp(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

struct Reader<'a> {
    path: &'a Path<'a>,
    depth: usize,
    duplicates: &'a mut Vec<Duplicate>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!("exceeded max depth of {MAX_DEPTH}")));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> de::Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or_else(|_| (value as f64).into(), Value::from))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = source.next_element_seed(Reader {
            path: &self.path.index(items.len()),
            depth: self.depth + 1,
            duplicates: self.duplicates,
        })? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = source.next_key::<String>()? {
            let value = source.next_value_seed(Reader {
                path: &self.path.child(&key),
                depth: self.depth + 1,
                duplicates: self.duplicates,
            })?;
            match map.entry(key) {
                serde_json::map::Entry::Vacant(entry) => drop(entry.insert(value)),
                serde_json::map::Entry::Occupied(mut entry) => {
                    self.duplicates.push(Duplicate::JsonField(self.path.child(entry.key()).to_string()));
                    entry.insert(value);
                }
            }
        }
        Ok(Value::Object(map))
    }
}

/// A float as JSON, without a fraction if it is whole.
pub(crate) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e18 { (value as i64).into() } else { value.into() }
}
