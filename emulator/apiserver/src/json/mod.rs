//! Reads JSON and YAML as the real server does, and gives short accessors for the result.
//!
//! Objects are `serde_json` values throughout the server, and the [`Json`] trait reads and writes
//! them by dotted paths. Its accessors never fail, since a schema has already checked the shape.
//! `syntax` words the errors of JSON, and `yaml` reads YAML.
//!
//! Upstream: `sigs.k8s.io/json/json.go`.
//!
//! Differences: A body may nest only 100 levels deep.

mod syntax;
mod yaml;

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, DeserializeSeed};
use serde_json::Value;

use self::syntax::SyntaxError;
pub(crate) use self::yaml::{parse_yaml, repeated_yaml_keys};
use crate::field_error::Path;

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
        self.at_mut(path)
            .and_then(Value::as_array_mut)
            .map_or(&mut [], Vec::as_mut_slice)
    }

    fn texts(&self, path: &str) -> impl Iterator<Item = &str> {
        self.list(path).iter().filter_map(Value::as_str)
    }

    /// Whether the list at `path` has `item`.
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

    /// Sets a string field, or removes it if `text` is empty, as Go's `omitempty` does.
    fn set_non_empty(&mut self, path: &str, text: &str) {
        self.set(path, (!text.is_empty()).then_some(text));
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
        self.list("status.conditions")
            .iter()
            .find(|condition| condition["type"] == of_type)
            .unwrap_or(&NULL)
    }
}

/// The steps of a dotted path. `split_terminator` would do, but its set-up costs more than the
/// search in paths this short.
fn steps(mut path: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        if path.is_empty() {
            return None;
        }
        let (step, rest) = path.split_at(
            path.bytes()
                .position(|byte| byte == b'.')
                .unwrap_or(path.len()),
        );
        path = rest.get(1..).unwrap_or_default();
        Some(step)
    })
}

/// As `Map::get`, but quicker for a small map: a test for equality passes over most keys by their
/// length alone, where a search must read each.
pub(crate) fn member<'a>(map: &'a Map, key: &str) -> Option<&'a Value> {
    if map.len() > 24 {
        map.get(key)
    } else {
        map.iter()
            .find_map(|(each, value)| (each == key).then_some(value))
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        let mut value = self;
        for step in steps(path) {
            let Value::Object(map) = value else {
                return &NULL;
            };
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

/// A key that a body has twice.
pub(crate) enum Duplicate {
    /// By its path.
    JsonField(String),
    /// `line` is that of the later value, and `key` is as Go prints it.
    YamlKey { line: usize, key: String },
}

/// Why JSON or YAML cannot be read. The common cases have Go's words.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error(transparent)]
    Syntax(SyntaxError),
    /// Well-formed JSON that is beyond a limit, such as that on depth.
    #[error(transparent)]
    Limit(serde_json::Error),
    #[error("yaml: line {line}: {problem}")]
    YamlSyntax { line: usize, problem: String },
    /// Well-formed YAML that has no JSON form.
    #[error("yaml: {0}")]
    YamlValue(Box<serde_saphyr::Error>),
}

#[derive(Debug, thiserror::Error)]
#[error("illegal base64 data at input byte {position}")]
pub(crate) struct Base64Error {
    pub(crate) position: usize,
}

/// Parses JSON nested at most [`MAX_DEPTH`] deep. Whole floats become integers, as Go prints them.
pub(crate) fn parse(bytes: &[u8]) -> Result<Parsed, ParseError> {
    let mut duplicates = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = Reader {
        path: &Path::ROOT,
        depth: 0,
        duplicates: &mut duplicates,
    }
    .deserialize(&mut reader);
    let error = match value.and_then(|value| reader.end().map(|()| value)) {
        Ok(value) => return Ok(Parsed { value, duplicates }),
        Err(error) => error,
    };
    match syntax::check(bytes) {
        Err(mistake) => Err(ParseError::Syntax(mistake)),
        // Go replaces what is not UTF-8.
        Ok(()) if str::from_utf8(bytes).is_err() => {
            parse(String::from_utf8_lossy(bytes).as_bytes())
        }
        Ok(()) => Err(ParseError::Limit(error)),
    }
}

/// How Go's decoder says that it got `value` where it wanted `go_type`.
pub(crate) fn mismatch(value: &Value, go_type: &str) -> String {
    format!(
        "json: cannot unmarshal {} into Go {go_type}",
        type_name(value)
    )
}

/// What Go's decoder calls the type of a JSON value.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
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
pub(crate) fn decode_base64(text: &str) -> Result<Vec<u8>, Base64Error> {
    use base64::engine::{GeneralPurpose, general_purpose::PAD};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        PAD.with_decode_allow_trailing_bits(true),
    );
    LENIENT.decode(text.replace(['\r', '\n'], "")).map_err(|_| {
        let stray = text
            .bytes()
            .position(|byte| !byte.is_ascii_alphanumeric() && !b"+/=\r\n".contains(&byte));
        Base64Error {
            position: stray.unwrap_or(text.len() / 4 * 4),
        }
    })
}

/// RFC 3339 to the second.
pub(crate) fn timestamp(time: jiff::Timestamp) -> String {
    format!("{time:.0}")
}

/// Builds a `Value` as serde_json would, and also notes repeated keys and limits the depth.
struct Reader<'a> {
    path: &'a Path<'a>,
    depth: usize,
    duplicates: &'a mut Vec<Duplicate>,
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom(format_args!(
                "exceeded max depth of {MAX_DEPTH}"
            )));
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
                    self.duplicates.push(Duplicate::JsonField(
                        self.path.child(entry.key()).to_string(),
                    ));
                    entry.insert(value);
                }
            }
        }
        Ok(Value::Object(map))
    }
}

/// A float as JSON, without a fraction if it is whole.
pub(crate) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 9e18 {
        (value as i64).into()
    } else {
        value.into()
    }
}
