//! An object at rest: its JSON as bytes, with the places of a few parts.
//!
//! Those places let the server splice in a resource version, read labels and cut out the metadata
//! without parsing anything. A response or a watch event shares the bytes.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde_json::Value;

use super::order::{self, Member};
use crate::json::{self, Json};
use crate::ownership::{Object, entry};

const MANAGED_FIELDS: &[u8] = br#","managedFields":"#;

/// Where things are in the bytes, which run
/// `{type meta, "metadata": {..., version, managed fields}, rest}`.
#[derive(Clone, Debug, Default)]
struct Layout {
    /// Where the name starts in the key.
    name: usize,
    /// The start of `"metadata"`.
    body: usize,
    labels: Range<usize>,
    version: Range<usize>,
    /// The closing brace of the metadata.
    metadata_end: usize,
}

/// An object at rest. Responses and watch events share its bytes.
#[derive(Debug, Default)]
pub(crate) struct Stored {
    /// `namespace/name`, or the name alone.
    pub(crate) key: Arc<str>,
    /// Zero if it has none.
    pub(crate) resource_version: u64,
    pub(crate) json: Bytes,
    /// The schema that the bytes follow; see `Kind::schema_id`.
    pub(crate) schema_id: u64,
    pub(crate) terminating: bool,
    /// The two fields of a pod that large numbers of watches select on.
    pub(crate) node: Box<str>,
    pub(crate) phase: Box<str>,
    layout: Layout,
    typed: OnceLock<Box<dyn Any + Send + Sync>>,
}

pub(crate) fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() {
        name.to_owned()
    } else {
        [namespace, "/", name].concat()
    }
}

/// Writes `,"key":value`, and returns where the value is.
fn write_entry(out: &mut Vec<u8>, member: &Member) -> Range<usize> {
    out.push(b',');
    let start = member.write(out);
    start..out.len()
}

impl Stored {
    /// Serializes an object without its resource version.
    pub(crate) fn encode(object: &Object, schema_id: u64) -> Self {
        let value = &object.value;
        let mut layout = Layout::default();
        let mut out = Vec::with_capacity(2048);
        out.extend_from_slice(br#"{"kind":"#);
        json::write(&mut out, &value["kind"]);
        out.extend_from_slice(br#","apiVersion":"#);
        json::write(&mut out, &value["apiVersion"]);
        layout.body = out.len() + 1;
        out.extend_from_slice(br#","metadata":{"name":"#);
        json::write(&mut out, value.name());
        let shape = order::shape_of(value);
        for member in order::members(shape.member_or_any("metadata"), &value["metadata"]) {
            match member.key {
                "name" | "resourceVersion" | "managedFields" => {}
                "labels" => layout.labels = write_entry(&mut out, &member),
                _ => drop(write_entry(&mut out, &member)),
            }
        }
        layout.version = out.len()..out.len();
        if !object.managed.is_empty() {
            out.extend_from_slice(MANAGED_FIELDS);
            entry::write(&object.managed, &mut out);
        }
        layout.metadata_end = out.len();
        out.push(b'}');
        for member in order::members(shape, value) {
            if !matches!(member.key, "kind" | "apiVersion" | "metadata") {
                write_entry(&mut out, &member);
            }
        }
        out.push(b'}');
        let pod_field = |path| {
            if value["kind"] == "Pod" {
                value.text(path).into()
            } else {
                Box::default()
            }
        };
        let key = key(value.namespace(), value.name());
        layout.name = key.len() - value.name().len();
        Self {
            key: key.into(),
            json: out.into(),
            schema_id,
            terminating: value.is_terminating(),
            node: pod_field("spec.nodeName"),
            phase: pod_field("status.phase"),
            layout,
            ..Self::default()
        }
    }

    /// The same object under another resource version. The version is spliced into the bytes, and 0
    /// leaves it out.
    pub(crate) fn with_version(&self, resource_version: u64) -> Arc<Self> {
        let field = if resource_version == 0 {
            String::new()
        } else {
            format!(r#","resourceVersion":"{resource_version}""#)
        };
        let (before, after) = self.around_version();
        let version = before.len()..before.len() + field.len();
        let metadata_end = self.layout.metadata_end - self.layout.version.end + version.end;
        Arc::new(Self {
            key: self.key.clone(),
            resource_version,
            json: [before, field.as_bytes(), after].concat().into(),
            node: self.node.clone(),
            phase: self.phase.clone(),
            layout: Layout {
                version,
                metadata_end,
                ..self.layout.clone()
            },
            typed: OnceLock::new(),
            ..*self
        })
    }

    fn around_version(&self) -> (&[u8], &[u8]) {
        (
            &self.json[..self.layout.version.start],
            &self.json[self.layout.version.end..],
        )
    }

    pub(crate) fn equals_but_for_version(&self, other: &Self) -> bool {
        self.around_version() == other.around_version()
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.key[..self.layout.name.saturating_sub(1)]
    }

    pub(crate) fn name(&self) -> &str {
        &self.key[self.layout.name..]
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        // Valid labels need no escapes, so every second piece between quotes is a key or a value.
        let mut strings = self.json[self.layout.labels.clone()]
            .split(|byte| *byte == b'"')
            .skip(1)
            .step_by(2);
        while let (Some(each), Some(value)) = (strings.next(), strings.next()) {
            if each == key.as_bytes() {
                return str::from_utf8(value).ok();
            }
        }
        None
    }

    /// The bytes from `"metadata"` to the end.
    pub(crate) fn body(&self) -> &[u8] {
        &self.json[self.layout.body..]
    }

    /// The bytes of `"metadata":{...}`.
    pub(crate) fn metadata(&self) -> &[u8] {
        &self.json[self.layout.body..=self.layout.metadata_end]
    }

    /// The object without its `managedFields`.
    pub(crate) fn value(&self) -> Value {
        let bytes = [
            &self.json[..self.layout.version.end],
            &self.json[self.layout.metadata_end..],
        ]
        .concat();
        // Checking the whole text for UTF-8 once is quicker than letting the parser check each
        // string.
        let text = str::from_utf8(&bytes).expect("stored objects are text");
        serde_json::from_str(text).expect("stored objects are JSON")
    }

    pub(crate) fn object(&self) -> Object {
        let managed = self.json[self.layout.version.end..self.layout.metadata_end]
            .strip_prefix(MANAGED_FIELDS);
        // An object that nobody manages has no such key.
        Object {
            value: self.value(),
            managed: managed.and_then(entry::parse).unwrap_or_default(),
        }
    }

    /// The whole object.
    pub(crate) fn to_json(&self) -> Value {
        serde_json::from_slice(&self.json).expect("stored objects are JSON")
    }

    /// The object as `T`, which is built on first use and then kept. The server reads its own
    /// configuration this way, such as roles and webhooks. Each kind may have only one such type.
    pub(crate) fn typed<T: for<'a> From<&'a Value> + Any + Send + Sync>(&self) -> &T {
        let typed = self.typed.get_or_init(|| Box::new(T::from(&self.value())));
        typed
            .downcast_ref()
            .expect("a kind is read as one type only")
    }
}
