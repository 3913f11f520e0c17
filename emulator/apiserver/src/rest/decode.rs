//! From a request's body to an object of the expected kind.

use serde_json::Value;

use super::Call;
use crate::json::{self, Duplicate, Json, Parsed};
use crate::ownership::entry::{self, Entry};
use crate::schema::{Shape, protobuf};
use crate::status::{ApiError, Result};
use crate::web::format::{JSON, PROTOBUF, YAML};

/// How the refusal of unknown or repeated fields starts.
pub(super) const STRICT: &str = "strict decoding error: ";
/// What Go first decodes a body into, to learn its kind.
const TYPE_META: &str = r#"value of type struct { APIVersion string "json:\"apiVersion,omitempty\""; Kind string "json:\"kind,omitempty\"" }"#;

#[derive(Clone, Copy)]
pub(crate) struct Payload<'a> {
    pub(crate) content_type: &'a str,
    pub(crate) bytes: &'a [u8],
}

/// An object as a client sent it.
#[derive(Clone)]
pub(super) struct Sent {
    pub(super) value: Value,
    /// The `managedFields` that it asks for, if it has usable ones. Empty clears them.
    pub(super) managed: Option<Vec<Entry>>,
}

pub(super) fn unsupported_media(accepted: &[&str]) -> ApiError {
    let message = "the body of the request was in an unknown format - accepted media types include";
    ApiError::new(415, "UnsupportedMediaType", format_args!("{message}: {}", accepted.join(", ")))
}

impl Payload<'_> {
    pub(super) fn parse(self, shape: &Shape) -> Result<Result<Parsed, String>> {
        Ok(match self.content_type {
            _ if self.bytes.is_empty() && [JSON, YAML, ""].contains(&self.content_type) => {
                Err("unexpected end of JSON input".into())
            }
            JSON | "" => json::parse(self.bytes),
            YAML => json::parse_yaml(self.bytes),
            PROTOBUF if !matches!(shape, Shape::Object(_)) => {
                protobuf::decode(shape, self.bytes).map(|value| Parsed { value, duplicates: Vec::new() })
            }
            _ => return Err(unsupported_media(&[JSON, YAML, PROTOBUF])),
        })
    }
}

/// The start of a body, for an error.
fn summary(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(30)];
    let shown = match start.first() {
        None => "<empty>".to_owned(),
        Some(b'{') => String::from_utf8_lossy(start).into_owned(),
        Some(_) => start.iter().map(|byte| format!("{byte:02x}")).collect(),
    };
    if start.len() < bytes.len() { shown + " ..." } else { shown }
}

pub(super) fn take_managed(value: &mut Value) -> Option<Vec<Entry>> {
    match value.unset("metadata.managedFields")? {
        Value::Array(entries) if entries.len() <= 1 && entries.iter().all(|entry| entry.entries("").count() == 0) => {
            Some(Vec::new())
        }
        entries => entry::parse(&json::to_bytes(&entries)),
    }
}

impl Call<'_> {
    /// Deals with repeated and unknown fields as `fieldValidation` asks. They are reported in the order of `source`.
    pub(super) fn judge_fields(
        &self,
        duplicates: &[Duplicate],
        unknown: &[String],
        source: &[u8],
    ) -> Result<(), String> {
        if duplicates.is_empty() && unknown.is_empty() {
            return Ok(());
        }
        let source = String::from_utf8_lossy(source);
        let key = |path: &str| format!("{:?}:", path.rsplit('.').next().unwrap_or_default());
        let mut in_yaml = Vec::new();
        let mut problems = Vec::new();
        for duplicate in duplicates.iter().take(100) {
            match duplicate {
                Duplicate::JsonField(path) => {
                    problems.push((source.rfind(&key(path)), format!("duplicate field {path:?}")))
                }
                Duplicate::YamlKey { line, key } => in_yaml.push(format!("line {line}: key {key} already set in map")),
            }
        }
        problems
            .extend(unknown.iter().take(100).map(|path| (source.find(&key(path)), format!("unknown field {path:?}"))));
        if self.resource.definition.is_none() {
            problems.sort();
        }
        let problems = problems.into_iter().map(|(_, problem)| problem);
        match self.query.get("fieldValidation") {
            "Strict" => {
                let yaml =
                    (!in_yaml.is_empty()).then(|| format!("yaml: unmarshal errors:\n  {}", in_yaml.join("\n  ")));
                return Err(format!("{STRICT}{}", Vec::from_iter(yaml.into_iter().chain(problems)).join(", ")));
            }
            "Ignore" => {}
            _ => self.warnings.lock().extend(in_yaml.into_iter().chain(problems)),
        }
        Ok(())
    }

    pub(super) fn decode(&self, payload: Payload) -> Result<Sent> {
        let kind = self.kind();
        let unrecognized = |cause: &str| {
            let name = &kind.name;
            let summary = summary(payload.bytes);
            ApiError::bad_request(format_args!(
                "the object provided is unrecognized (must be of type {name}): {cause} ({summary})"
            ))
        };
        let unreadable = |cause: &str| unrecognized(&format!("couldn't get version/kind; json parse error: {cause}"));
        let Parsed { mut value, duplicates } = payload.parse(kind.shape())?.map_err(|cause| {
            if payload.content_type == YAML && !payload.bytes.is_empty() {
                unrecognized(&cause)
            } else {
                unreadable(&cause)
            }
        })?;
        if !value.is_object() && !value.is_null() {
            return Err(unreadable(&json::mismatch(&value, TYPE_META)));
        }
        if let Some(field) = ["apiVersion", "kind"].into_iter().find(|key| value.has(key) && !value[key].is_string()) {
            return Err(unreadable(&json::mismatch(&value[field], &format!("struct field .{field} of type string"))));
        }
        if kind.custom().is_some() && value.text("kind").is_empty() {
            return Err(unrecognized(&format!(
                "Object 'Kind' is missing in '{}'",
                String::from_utf8_lossy(payload.bytes)
            )));
        }
        let or = |sent: &str, expected: &str| if sent.is_empty() { expected } else { sent }.to_owned();
        let api_version = if kind.custom().is_some() {
            value.text("apiVersion").to_owned()
        } else {
            or(value.text("apiVersion"), &kind.api_version)
        };
        let name = or(value.text("kind"), &kind.name);
        let unfit = |cause: String| {
            let version = api_version.rsplit('/').next().unwrap_or_default();
            ApiError::bad_request(format_args!(
                "{name} in version {version:?} cannot be handled as a {}: {cause}",
                kind.name
            ))
        };
        let older_eviction = name == "Eviction" && api_version == "policy/v1beta1";
        if kind.custom().is_none() && (name != kind.name || api_version != kind.api_version) && !older_eviction {
            let known = self.server.registry.read().by_kind(&api_version, &name).is_some();
            return Err(unfit(if known {
                format!("converting (v1.{name}) to (core.{}): unknown conversion", kind.name)
            } else {
                format!(
                    "no kind {name:?} is registered for version {api_version:?} in scheme \
                     \"pkg/api/legacyscheme/scheme.go:30\""
                )
            }));
        }
        if kind.custom().is_some() && api_version != kind.api_version {
            return Err(ApiError::bad_request(format_args!(
                "the API version in the data ({api_version}) does not match the expected API version ({})",
                kind.api_version
            )));
        }
        let managed = take_managed(&mut value);
        let unknown = kind.normalize(&mut value).map_err(unfit)?;
        self.judge_fields(&duplicates, &unknown, payload.bytes).map_err(unfit)?;
        if kind.custom().is_none() {
            kind.label(&mut value);
        }
        self.place(&mut value)?;
        Ok(Sent { value, managed })
    }

    /// Puts an object in the request's namespace.
    pub(crate) fn place(&self, value: &mut Value) -> Result<()> {
        match (value.namespace(), self.namespace) {
            (own, requested) if own == requested => {}
            (_, "") => drop(value.unset("metadata.namespace")),
            ("", requested) => value.set("metadata.namespace", requested),
            _ => {
                let message = "the namespace of the provided object does not match the namespace sent on the request";
                return Err(ApiError::bad_request(message));
            }
        }
        Ok(())
    }

    pub(super) fn check_name(&self, value: &Value) -> Result<()> {
        match value.name() {
            name if name == self.name => Ok(()),
            "" => Err(ApiError::bad_request(format_args!(
                "the name of the object ({} based on URL) was undeterminable: name must be provided",
                self.name
            ))),
            name => Err(ApiError::bad_request(format_args!(
                "the name of the object ({name}) does not match the name on the URL ({})",
                self.name
            ))),
        }
    }
}
