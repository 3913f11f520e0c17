//! How validation errors quote a part of a built-in object.
//!
//! kube-apiserver marshals its internal Go type, so a struct shows Go's field names, in Go's order
//! and with the empty fields too. The generated table pairs those with the served fields. It is
//! read only when there is an error to word.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/validation/field/errors.go`.

use std::borrow::Cow;
use std::fmt;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::ser::PrettyFormatter;

use super::builtin::table_lines;
use super::{Scalar, Shape};
use crate::golang::escape_json;
use crate::json::Json;

/// The fields of a pod's spec that the internal type keeps in its security context.
const IN_SECURITY_CONTEXT: [&str; 5] = [
    "hostNetwork",
    "hostPID",
    "hostIPC",
    "hostUsers",
    "shareProcessNamespace",
];

pub(crate) struct Quoted<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) value: &'a Value,
}

/// A field of an internal type: its name, its dotted path in the served type, and how it reads when
/// it is unset.
#[derive(Deserialize)]
struct InternalField(String, String, Value);

fn internal_fields(served_type: &str) -> Option<Vec<InternalField>> {
    let mut lines = table_lines(include_str!("../../generated/quoted.jsonl"));
    let (_, fields) = lines.find(|(name, _)| *name == served_type)?;
    Some(serde_json::from_str(fields).expect("the generated table is well formed"))
}

impl Quoted<'_> {
    /// A unified diff of the two values, each spread over lines.
    pub(crate) fn diff(&self, new: &Self) -> String {
        let old = self.to_lines();
        let new = new.to_lines();
        similar::TextDiff::from_lines(&old, &new)
            .unified_diff()
            .to_string()
    }

    fn to_lines(&self) -> String {
        let mut bytes = Vec::new();
        let mut writer =
            serde_json::Serializer::with_formatter(&mut bytes, PrettyFormatter::with_indent(b" "));
        self.serialize(&mut writer)
            .expect("JSON can be written to memory");
        escape_json(&String::from_utf8_lossy(&bytes)) + "\n"
    }

    fn serialize_struct<S: Serializer>(
        &self,
        name: &str,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let Some(fields) = internal_fields(name) else {
            return self.value.serialize(serializer);
        };
        let mut whole = Cow::Borrowed(self.value);
        if name.ends_with(".PodSpec") {
            for key in IN_SECURITY_CONTEXT {
                whole.to_mut()["securityContext"].copy_from(self.value, key);
            }
        }
        let mut map = serializer.serialize_map(None)?;
        for InternalField(name, path, zero) in &fields {
            let value = if whole.has(path) {
                whole.at(path)
            } else {
                zero
            };
            if whole.has(path) || zero != "omitted" {
                let shape = path.split('.').fold(self.shape, Shape::member_or_any);
                map.serialize_entry(name, &Quoted { shape, value })?;
            }
        }
        map.end()
    }
}

impl Serialize for Quoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (self.shape, self.value) {
            (Shape::Named(named, _), Value::Object(_)) => {
                self.serialize_struct(named.name, serializer)
            }
            (Shape::List(list), Value::Array(items)) => {
                serializer.collect_seq(items.iter().map(|value| Quoted {
                    shape: &list.items,
                    value,
                }))
            }
            (Shape::Object(_), Value::Object(map)) => {
                let quoted = |key: &str, value| Quoted {
                    shape: self.shape.member_or_any(key),
                    value,
                };
                serializer.collect_map(map.iter().map(|(key, value)| (key, quoted(key, value))))
            }
            _ => self.value.serialize(serializer),
        }
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.shape, self.value) {
            (Shape::Scalar(Scalar::String | Scalar::Bytes), Value::Null) => f.write_str("\"\""),
            (Shape::Scalar(Scalar::Int32 | Scalar::Int64), Value::Null) => f.write_str("0"),
            (Shape::Scalar(Scalar::Bool), Value::Null) => f.write_str("false"),
            _ => f.write_str(&escape_json(
                &serde_json::to_string(self).map_err(|_| fmt::Error)?,
            )),
        }
    }
}
