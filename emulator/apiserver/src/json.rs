//! Reading JSON and YAML, and short accessors for objects whose shape a schema has already checked.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::{self, DeserializeSeed};
use serde_json::Value;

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

/// A parsed body, with the paths of the keys that it repeats.
pub(crate) struct Parsed {
    pub(crate) value: Value,
    pub(crate) duplicates: Vec<String>,
}

/// Parses JSON nested at most [`MAX_DEPTH`] deep. Whole floats become integers, as Go prints them.
pub(crate) fn parse(bytes: &[u8]) -> Result<Parsed, String> {
    let mut duplicates = Vec::new();
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let value = Reader { path: &Path::ROOT, depth: 0, duplicates: &mut duplicates }.deserialize(&mut reader);
    match value.and_then(|value| reader.end().map(|()| value)) {
        Ok(value) => Ok(Parsed { value, duplicates }),
        Err(error) if error.is_eof() => Err("unexpected end of JSON input".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// Parses the first document of YAML 1.1 text. A repeated key is an error only if `strict`.
pub(crate) fn parse_yaml(bytes: &[u8], strict: bool) -> Result<Parsed, String> {
    if let Ok(parsed) = parse(bytes) {
        return Ok(parsed);
    }
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    if !strict {
        options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    }
    let documents: Vec<Value> =
        serde_saphyr::from_slice_multiple_with_options(bytes, options).map_err(|error| format!("yaml: {error}"))?;
    // Going through JSON gives both formats the same numbers and the same limit on depth.
    parse(&to_bytes(documents.first().unwrap_or(&NULL)))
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
    duplicates: &'a mut Vec<String>,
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
                    self.duplicates.push(self.path.child(entry.key()).to_string());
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
