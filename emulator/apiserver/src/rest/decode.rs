//! Turns a request's body into an object of the expected kind.
//!
//! The body is parsed by its content type, checked for its kind, and normalized by that kind's
//! schema. Unknown and repeated fields become warnings or an error, as `fieldValidation` asks.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/create.go`,
//! `k8s.io/apimachinery/pkg/runtime/serializer/json/json.go`.

use std::fmt::Display;

use serde_json::Value;

use crate::call::Call;
use crate::format::{JSON, PROTOBUF, YAML};
use crate::json::{self, Duplicate, Json, ParseError, Parsed};
use crate::ownership::entry::{self, Entry};
use crate::registry::Kind;
use crate::schema::Shape;
use crate::schema::protobuf::{self, ProtobufError};
use crate::status::{ApiError, Result};

/// The most unknown fields, and the most repeated ones, that are reported.
const MAX_REPORTED: usize = 100;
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

/// Why a body cannot be read in the format that its content type names.
#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("unexpected end of JSON input")]
    Empty,
    #[error(transparent)]
    Text(#[from] ParseError),
    #[error(transparent)]
    Protobuf(#[from] ProtobufError),
}

/// The unknown and repeated fields that `fieldValidation=Strict` refuses.
#[derive(Debug, thiserror::Error)]
#[error("strict decoding error: {problems}")]
pub(super) struct StrictError {
    /// All of them, in one line.
    pub(super) problems: String,
}
pub(super) fn unsupported_media(accepted: &[&str]) -> ApiError {
    let message = "the body of the request was in an unknown format - accepted media types include";
    ApiError::new(
        415,
        "UnsupportedMediaType",
        format_args!("{message}: {}", accepted.join(", ")),
    )
}

impl Payload<'_> {
    /// The outer error is for a content type that is not supported. Each caller words the inner one
    /// in its own way.
    pub(super) fn parse(self, shape: &Shape) -> Result<Result<Parsed, BodyError>> {
        Ok(match self.content_type {
            JSON | YAML | "" if self.bytes.is_empty() => Err(BodyError::Empty),
            JSON | "" => json::parse(self.bytes).map_err(BodyError::Text),
            YAML => json::parse_yaml(self.bytes).map_err(BodyError::Text),
            // Custom resources, whose shape is an `Object`, have no protobuf form.
            PROTOBUF if !matches!(shape, Shape::Object(_)) => {
                let decoded = protobuf::decode(shape, self.bytes).map_err(BodyError::Protobuf);
                decoded.map(|value| Parsed {
                    value,
                    duplicates: Vec::new(),
                })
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
    if start.len() < bytes.len() {
        shown + " ..."
    } else {
        shown
    }
}

/// Takes `managedFields` out of an object. An empty list, or a list of one empty entry, asks to
/// clear them.
pub(super) fn take_managed(value: &mut Value) -> Option<Vec<Entry>> {
    match value.unset("metadata.managedFields")? {
        Value::Array(entries)
            if entries.len() <= 1 && entries.iter().all(|entry| entry.entries("").count() == 0) =>
        {
            Some(Vec::new())
        }
        entries => entry::parse(&json::to_bytes(&entries)),
    }
}

/// Parses a body as far as is needed to learn its `apiVersion` and `kind`.
fn parse_object(kind: &Kind, payload: Payload) -> Result<Parsed> {
    let unrecognized = |cause: &dyn Display| {
        let name = &kind.name;
        let summary = summary(payload.bytes);
        ApiError::bad_request(format_args!(
            "the object provided is unrecognized (must be of type {name}): {cause} ({summary})"
        ))
    };
    let unreadable = |cause: &dyn Display| {
        unrecognized(&format_args!(
            "couldn't get version/kind; json parse error: {cause}"
        ))
    };
    let parsed = match payload.parse(kind.shape())? {
        Ok(parsed) => parsed,
        Err(BodyError::Text(cause)) if payload.content_type == YAML => {
            return Err(unrecognized(&cause));
        }
        Err(cause) => return Err(unreadable(&cause)),
    };
    let value = &parsed.value;
    if !value.is_object() && !value.is_null() {
        return Err(unreadable(&json::mismatch(value, TYPE_META)));
    }
    if let Some(field) = ["apiVersion", "kind"]
        .into_iter()
        .find(|key| value.has(key) && !value[key].is_string())
    {
        return Err(unreadable(&json::mismatch(
            &value[field],
            &format!("struct field .{field} of type string"),
        )));
    }
    if kind.custom().is_some() && value.text("kind").is_empty() {
        let body = String::from_utf8_lossy(payload.bytes);
        return Err(unrecognized(&format_args!(
            "Object 'Kind' is missing in '{body}'"
        )));
    }
    Ok(parsed)
}

/// The `apiVersion` and `kind` that a body claims to have.
struct TypeMeta {
    api_version: String,
    kind: String,
}

impl TypeMeta {
    /// An object of a built-in kind may leave out both, and then counts as of the `expected` kind.
    fn of(value: &Value, expected: &Kind) -> Self {
        let api_version = match value.text("apiVersion") {
            "" if expected.custom().is_none() => &expected.api_version,
            sent => sent,
        };
        let kind = match value.text("kind") {
            "" => &expected.name,
            sent => sent,
        };
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
        }
    }

    fn cannot_be_handled(&self, expected: &Kind, cause: impl Display) -> ApiError {
        let version = self.api_version.rsplit('/').next().unwrap_or_default();
        ApiError::bad_request(format_args!(
            "{} in version {version:?} cannot be handled as a {}: {cause}",
            self.kind, expected.name
        ))
    }

    /// Fails unless this is the kind that `call` takes. The name of a custom kind is left to
    /// validation.
    fn check(&self, call: &Call) -> Result<()> {
        let Self { api_version, kind } = self;
        let expected = call.kind();
        if expected.custom().is_some() {
            if *api_version == expected.api_version {
                return Ok(());
            }
            return Err(ApiError::bad_request(format_args!(
                "the API version in the data ({api_version}) does not match the expected API version ({})",
                expected.api_version
            )));
        }
        let is_older_eviction = kind == "Eviction" && api_version == "policy/v1beta1";
        if is_older_eviction || (*kind == expected.name && *api_version == expected.api_version) {
            return Ok(());
        }
        let cause = if call
            .server
            .registry
            .read()
            .by_kind(api_version, kind)
            .is_some()
        {
            format!(
                "converting (v1.{kind}) to (core.{}): unknown conversion",
                expected.name
            )
        } else {
            format!(
                "no kind {kind:?} is registered for version {api_version:?} in scheme \
                 \"pkg/api/legacyscheme/scheme.go:30\""
            )
        };
        Err(self.cannot_be_handled(expected, cause))
    }
}
impl Call<'_> {
    /// Deals with repeated and unknown fields as `fieldValidation` asks. They are reported in the
    /// order of `source`.
    pub(super) fn judge_fields(
        &self,
        duplicates: &[Duplicate],
        unknown: &[String],
        source: &[u8],
    ) -> Result<(), StrictError> {
        if duplicates.is_empty() && unknown.is_empty() {
            return Ok(());
        }
        let source = String::from_utf8_lossy(source);
        let key = |path: &str| format!("{:?}:", path.rsplit('.').next().unwrap_or_default());
        let mut in_yaml = Vec::new();
        let mut problems = Vec::new();
        for duplicate in duplicates.iter().take(MAX_REPORTED) {
            match duplicate {
                Duplicate::JsonField(path) => problems.push((
                    source.rfind(&key(path)),
                    format!("duplicate field {path:?}"),
                )),
                Duplicate::YamlKey { line, key } => {
                    in_yaml.push(format!("line {line}: key {key} already set in map"))
                }
            }
        }
        for path in unknown.iter().take(MAX_REPORTED) {
            problems.push((source.find(&key(path)), format!("unknown field {path:?}")));
        }
        if self.resource.definition.is_none() {
            problems.sort();
        }
        let problems = problems.into_iter().map(|(_, problem)| problem);
        match self.query.get("fieldValidation") {
            "Strict" => {
                let yaml = (!in_yaml.is_empty())
                    .then(|| format!("yaml: unmarshal errors:\n  {}", in_yaml.join("\n  ")));
                let problems: Vec<_> = yaml.into_iter().chain(problems).collect();
                return Err(StrictError {
                    problems: problems.join(", "),
                });
            }
            "Ignore" => {}
            _ => self
                .warnings
                .lock()
                .extend(in_yaml.into_iter().chain(problems)),
        }
        Ok(())
    }

    /// Turns a body into a normalized object of the kind that the request takes.
    pub(super) fn decode(&self, payload: Payload) -> Result<Sent> {
        let kind = self.kind();
        let Parsed {
            mut value,
            duplicates,
        } = parse_object(kind, payload)?;
        let claimed = TypeMeta::of(&value, kind);
        claimed.check(self)?;
        let managed = take_managed(&mut value);
        let unknown = kind
            .normalize(&mut value)
            .map_err(|cause| claimed.cannot_be_handled(kind, cause))?;
        self.judge_fields(&duplicates, &unknown, payload.bytes)
            .map_err(|cause| claimed.cannot_be_handled(kind, cause))?;
        if kind.custom().is_none() {
            kind.label(&mut value);
        }
        self.place(&mut value)?;
        Ok(Sent { value, managed })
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
