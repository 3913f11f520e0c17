//! Content negotiation, and the encodings of responses.
//!
//! A [`Format`] says which media type a client wants, and whether it wants whole objects, their
//! metadata or a table. Responses are built as JSON, and are turned into YAML or protobuf only at
//! the end.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/negotiation/negotiate.go`,
//! `k8s.io/apiserver/pkg/endpoints/handlers/responsewriters/writers.go`.
//!
//! Differences: There is no CBOR.

use std::cmp::Reverse;
use std::sync::LazyLock;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use kubestage_sim::Body;
use serde_json::{Value, json};

use crate::json::{self, Json};
use crate::registry::ServedResource;
use crate::schema::{Shape, builtin, protobuf};
use crate::status::{ApiError, Result};
use crate::store::Stored;

pub(crate) const JSON: &str = "application/json";
pub(crate) const YAML: &str = "application/yaml";
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

static STATUS: LazyLock<Shape> = LazyLock::new(|| builtin::meta("Status"));

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Media {
    #[default]
    Json,
    Yaml,
    Protobuf,
}

/// The form in which a response shows each object.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum View {
    #[default]
    Whole,
    Metadata,
    MetadataList,
    Table,
}

/// How a response is written, as the request's `Accept` header and query ask.
#[derive(Clone, Copy, Default)]
pub(crate) struct Format {
    pub(crate) media: Media,
    pub(crate) view: View,
    /// Whether the view is in `meta.k8s.io/v1beta1`, and not in `v1`.
    pub(crate) beta: bool,
    /// What a table's rows carry; `None` for nothing.
    pub(crate) row_object: Option<View>,
    /// Only the first table of a watch has its columns.
    pub(crate) omits_columns: bool,
    pub(crate) pretty: bool,
}

/// What a path can be answered with, beyond JSON and YAML.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    /// Whether whole objects can be had as protobuf.
    pub(crate) protobuf: bool,
    pub(crate) table: bool,
    /// Whether the route lists the media types of watches too. That changes only the words of a
    /// refusal.
    pub(crate) streams: bool,
}

impl Offer {
    pub(crate) const EVERYTHING: Self = Self {
        protobuf: true,
        table: true,
        streams: true,
    };

    pub(crate) fn of(resource: &ServedResource, subresource: &str) -> Self {
        let table = match subresource {
            "" => resource.verbs.iter().any(|verb| verb == "list"),
            other => ["status", "scale"].contains(&other),
        };
        let is_builtin = resource.definition.is_none();
        Self {
            protobuf: is_builtin,
            table,
            streams: is_builtin && subresource != "log",
        }
    }
}

pub(crate) fn response(
    code: u16,
    content_type: &'static str,
    body: impl Into<Body>,
) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() =
        StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static(content_type),
    );
    response
}

/// One media type of an `Accept` header.
struct Choice {
    format: Format,
    /// The `q` parameter, in thousandths.
    quality: i32,
    is_wildcard: bool,
}

impl Choice {
    /// `None` if the path cannot be answered with this type.
    fn parse(clause: &str, offer: Offer) -> Option<Self> {
        let parameter = |name: &str| {
            clause
                .split(';')
                .find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='))
        };
        let view = match (parameter("as"), parameter("g"), parameter("v")) {
            (None, None, None) => View::Whole,
            (Some("Table"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) if offer.table => {
                View::Table
            }
            (Some("PartialObjectMetadata"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) => {
                View::Metadata
            }
            (Some("PartialObjectMetadataList"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) => {
                View::MetadataList
            }
            _ => return None,
        };
        let name = clause.split(';').next()?.trim();
        let media = match name {
            JSON | "*/*" | "application/*" => Media::Json,
            YAML => Media::Yaml,
            PROTOBUF if view != View::Table && (offer.protobuf || view != View::Whole) => {
                Media::Protobuf
            }
            _ => return None,
        };
        let quality = parameter("q")
            .and_then(|quality| quality.parse::<f32>().ok())
            .unwrap_or(1.0);
        let format = Format {
            media,
            view,
            beta: parameter("v") == Some("v1beta1"),
            ..Format::default()
        };
        Some(Self {
            format,
            quality: (1000.0 * quality) as i32,
            is_wildcard: name.contains('*'),
        })
    }
}

/// The real server has two wordings for this: that of its router, and that of the handler behind
/// it.
fn nothing_acceptable(accept: &str, offer: Offer) -> ApiError {
    let offered = format!("{JSON}, {YAML}, {PROTOBUF}");
    if !offer.streams || accept.contains(JSON) {
        return not_acceptable(format!(
            "only the following media types are accepted: {offered}"
        ));
    }
    let streams = format!("{JSON};stream=watch, {PROTOBUF};stream=watch");
    let error = not_acceptable(format!(
        "406: Not Acceptable\n\nAvailable representations: {offered}, {streams}"
    ));
    ApiError {
        details: json!({}),
        ..error
    }
}
impl Format {
    /// The first choice in an `Accept` header that the resource can be served as.
    pub(crate) fn negotiate(accept: &str, offer: Offer) -> Result<Self> {
        if accept.is_empty() || accept == JSON {
            return Ok(Self::default());
        }
        let choices = accept
            .split(',')
            .filter_map(|clause| Choice::parse(clause, offer));
        // Of two types of equal quality, the one without a wildcard wins.
        let best = choices.min_by_key(|choice| (Reverse(choice.quality), choice.is_wildcard));
        best.map(|choice| choice.format)
            .ok_or_else(|| nothing_acceptable(accept, offer))
    }

    pub(crate) fn meta_version(self) -> &'static str {
        if self.beta {
            "meta.k8s.io/v1beta1"
        } else {
            "meta.k8s.io/v1"
        }
    }

    fn content_type(self) -> &'static str {
        match self.media {
            Media::Json => JSON,
            Media::Yaml => YAML,
            Media::Protobuf => PROTOBUF,
        }
    }

    /// Turns JSON into the chosen media type.
    pub(crate) fn transcode(self, shape: &Shape, json: Bytes) -> Bytes {
        if self.media == Media::Json && !self.pretty {
            return json;
        }
        // What is nested too deeply to be read back, or to be written as YAML, gets an empty answer
        // and not a panic.
        let value: Value = serde_json::from_slice(&json).unwrap_or_default();
        match (self.media, value.text("kind")) {
            (Media::Json, _) => format!("{value:#}").into(),
            (Media::Yaml, _) => serde_saphyr::to_string(&value).unwrap_or_default().into(),
            (Media::Protobuf, kind) if value.text("apiVersion").starts_with("meta.k8s.io/") => {
                protobuf::encode(&builtin::meta(kind), &value).into()
            }
            (Media::Protobuf, _) => protobuf::encode(shape, &value).into(),
        }
    }

    pub(crate) fn respond(self, code: u16, shape: &Shape, json: Bytes) -> Response<Body> {
        response(code, self.content_type(), self.transcode(shape, json))
    }

    pub(crate) fn value(self, code: u16, shape: &Shape, value: &Value) -> Response<Body> {
        self.respond(code, shape, json::to_bytes(value).into())
    }

    pub(crate) fn status(self, code: u16, status: &Value) -> Response<Body> {
        self.value(code, &STATUS, status)
    }

    pub(crate) fn error(self, error: &ApiError) -> Response<Body> {
        let mut response = self.status(error.code, &error.to_status());
        if let Some(seconds) = error.details["retryAfterSeconds"].as_i64() {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }

    pub(crate) fn status_shape() -> &'static Shape {
        &STATUS
    }

    /// Writes an object as a PartialObjectMetadata.
    pub(crate) fn write_metadata(self, out: &mut Vec<u8>, object: &Stored) {
        let head = br#"{"kind":"PartialObjectMetadata","apiVersion":""#;
        for part in [
            head,
            self.meta_version().as_bytes(),
            b"\",",
            object.metadata(),
            b"}",
        ] {
            out.extend_from_slice(part);
        }
    }
}

pub(crate) fn not_acceptable(message: String) -> ApiError {
    ApiError::new(406, "NotAcceptable", message)
}
