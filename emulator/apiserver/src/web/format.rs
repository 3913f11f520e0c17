//! Content negotiation, and the encodings of responses.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{Response, StatusCode, header};
use kubestage_sim::Body;
use serde_json::{Value, json};

use crate::json::{self, Json};
use crate::registry::{Kind, Resource};
use crate::rest::Page;
use crate::schema::{Shape, builtin, protobuf};
use crate::status::{ApiError, Result};
use crate::store::Stored;
use crate::table;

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

/// What stands for each object.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum View {
    #[default]
    Whole,
    Metadata,
    MetadataList,
    Table,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Format {
    pub(crate) media: Media,
    pub(crate) view: View,
    /// The version of `meta.k8s.io` that the view is in.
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
    /// Whether the route lists the media types of watches too. That changes only the words of a refusal.
    pub(crate) streams: bool,
}

impl Offer {
    pub(crate) const EVERYTHING: Self = Self { protobuf: true, table: true, streams: true };

    pub(crate) fn of(resource: &Resource, subresource: &str) -> Self {
        let table = match subresource {
            "" => resource.verbs.iter().any(|verb| verb == "list"),
            other => ["status", "scale"].contains(&other),
        };
        let is_builtin = resource.definition.is_none();
        Self { protobuf: is_builtin, table, streams: is_builtin && subresource != "log" }
    }
}

pub(crate) fn response(code: u16, content_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

impl Format {
    /// The first choice in an `Accept` header that the resource can be served as.
    pub(crate) fn negotiate(accept: &str, offer: Offer) -> Result<Self> {
        if accept.is_empty() || accept == JSON {
            return Ok(Self::default());
        }
        let choices = accept.split(',').filter_map(|clause| {
            let parameter =
                |name: &str| clause.split(';').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='));
            let view = match (parameter("as"), parameter("g"), parameter("v")) {
                (None, None, None) => View::Whole,
                (Some("Table"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) if offer.table => View::Table,
                (Some("PartialObjectMetadata"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) => View::Metadata,
                (Some("PartialObjectMetadataList"), Some("meta.k8s.io"), Some("v1" | "v1beta1")) => View::MetadataList,
                _ => return None,
            };
            let name = clause.split(';').next()?.trim();
            let media = match name {
                JSON | "*/*" | "application/*" => Media::Json,
                YAML => Media::Yaml,
                PROTOBUF if view != View::Table && (offer.protobuf || view != View::Whole) => Media::Protobuf,
                _ => return None,
            };
            let quality = parameter("q").and_then(|quality| quality.parse::<f32>().ok()).unwrap_or(1.0);
            let format = Self { media, view, beta: parameter("v") == Some("v1beta1"), ..Self::default() };
            Some((((-1000.0 * quality) as i32, name.contains('*')), format))
        });
        choices.min_by_key(|(rank, _)| *rank).map(|(_, format)| format).ok_or_else(|| {
            let offered = format!("{JSON}, {YAML}, {PROTOBUF}");
            if !offer.streams || accept.contains(JSON) {
                return not_acceptable(format!("only the following media types are accepted: {offered}"));
            }
            let streams = format!("{JSON};stream=watch, {PROTOBUF};stream=watch");
            let error =
                not_acceptable(format!("406: Not Acceptable\n\nAvailable representations: {offered}, {streams}"));
            ApiError { details: json!({}), ..error }
        })
    }

    pub(crate) fn meta_version(self) -> &'static str {
        if self.beta { "meta.k8s.io/v1beta1" } else { "meta.k8s.io/v1" }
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

    fn respond(self, code: u16, shape: &Shape, json: Bytes) -> Response<Body> {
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
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response
    }

    pub(crate) fn status_shape() -> &'static Shape {
        &STATUS
    }

    pub(crate) fn write_metadata(self, out: &mut Vec<u8>, object: &Stored) {
        let head = br#"{"kind":"PartialObjectMetadata","apiVersion":""#;
        for part in [head, self.meta_version().as_bytes(), b"\",", object.metadata(), b"}"] {
            out.extend_from_slice(part);
        }
    }

    /// One object as JSON, in the chosen view.
    pub(crate) fn object_json(self, kind: &Kind, object: &Arc<Stored>, now: jiff::Timestamp) -> Result<Bytes> {
        match self.view {
            View::Whole => Ok(object.json.clone()),
            View::Metadata => {
                let mut out = Vec::new();
                self.write_metadata(&mut out, object);
                Ok(out.into())
            }
            View::MetadataList => Err(not_acceptable(format!(
                "you requested PartialObjectMetadataList, but the requested object is not a list (*{})",
                go_type(kind)
            ))),
            View::Table => {
                let metadata = json!({"resourceVersion": object.resource_version.to_string()});
                Ok(json::to_bytes(&table::render(self, kind, std::slice::from_ref(object), metadata, now)).into())
            }
        }
    }

    pub(crate) fn object(
        self,
        code: u16,
        kind: &Kind,
        object: &Arc<Stored>,
        now: jiff::Timestamp,
    ) -> Result<Response<Body>> {
        Ok(self.respond(code, kind.shape(), self.object_json(kind, object, now)?))
    }

    pub(crate) fn list(self, resource: &Resource, page: &Page, now: jiff::Timestamp) -> Result<Response<Body>> {
        let custom = resource.definition.is_some() && self.view == View::Whole;
        let mut metadata = json!({});
        // What is not stored has no version.
        metadata.set("resourceVersion", (page.resource_version > 0).then(|| page.resource_version.to_string()));
        metadata.set("continue", page.token.clone().or_else(|| custom.then(String::new)));
        metadata.set("remainingItemCount", page.remaining);
        let (kind, api_version) = match self.view {
            View::Whole => (resource.list_kind.as_str(), resource.kind.api_version.as_str()),
            View::MetadataList => ("PartialObjectMetadataList", self.meta_version()),
            View::Table => {
                return Ok(self.value(
                    200,
                    &Shape::Any,
                    &table::render(self, &resource.kind, &page.items, metadata, now),
                ));
            }
            View::Metadata => {
                let message = "you requested PartialObjectMetadata, but the requested object is a list";
                return Err(not_acceptable(format!("{message} (*{}List)", go_type(&resource.kind))));
            }
        };
        let mut out = Vec::with_capacity(256 + page.items.iter().map(|item| item.json.len() + 1).sum::<usize>());
        out.extend_from_slice(
            format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":["#).as_bytes(),
        );
        for (index, item) in page.items.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            match self.view {
                View::MetadataList => self.write_metadata(&mut out, item),
                _ if custom => out.extend_from_slice(&item.json),
                // The items of a built-in list do not repeat their kind.
                _ => {
                    out.push(b'{');
                    out.extend_from_slice(item.body());
                }
            }
        }
        out.extend_from_slice(b"]}");
        if self.view == View::MetadataList && page.items.is_empty() {
            out.splice(out.len() - 3.., *b"null}");
        }
        let shape = match resource.kind.shape() {
            Shape::Named(named, _) if self.media == Media::Protobuf => builtin::shape(&format!("{}List", named.name)),
            _ => Shape::Any,
        };
        Ok(self.respond(200, &shape, out.into()))
    }
}

fn go_type(kind: &Kind) -> String {
    let package = kind.group.split('.').next().filter(|package| !package.is_empty()).unwrap_or("core");
    if kind.custom().is_some() { "unstructured.Unstructured".to_owned() } else { format!("{package}.{}", kind.name) }
}

fn not_acceptable(message: String) -> ApiError {
    ApiError::new(406, "NotAcceptable", message)
}
