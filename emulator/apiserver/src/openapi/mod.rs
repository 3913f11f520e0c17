//! OpenAPI documents, put together on request from the registry and the schemas.
//!
//! `routes` lists what can be done at each path, and `schemas` finds the types that those
//! operations name. Version 2 is one document for everything, in JSON or `protobuf`. Version 3 has
//! one document for each group and version.
//!
//! Upstream: `k8s.io/kube-openapi/pkg/handler/handler.go`,
//! `k8s.io/kube-openapi/pkg/handler3/handler.go`.
//!
//! Differences: Built-in schemas have no descriptions, and version 3 is served only as JSON.

mod operations;
mod protobuf;
mod routes;
mod schemas;
mod v2;
mod v3;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, Response};
use kubestage_sim::Body;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use self::operations::PathItem;
use crate::format::{JSON, response};
use crate::json;
use crate::registry::{GroupVersion, Kind, ServedResource};
use crate::state::Server;

const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";
const GVK: &str = "x-kubernetes-group-version-kind";

/// What one version 3 document describes.
enum Section {
    Resources(GroupVersion),
    /// A single path that is about the server itself.
    Discovery(PathItem),
}

impl Section {
    fn paths(&self) -> Vec<PathItem> {
        match self {
            Self::Resources(resources) => routes::of_version(resources),
            Self::Discovery(item) => vec![item.clone()],
        }
    }

    fn resources(&self) -> &[Arc<ServedResource>] {
        match self {
            Self::Resources(resources) => resources,
            Self::Discovery(_) => &[],
        }
    }
}

pub(crate) fn path_of(kind: &Kind) -> String {
    format!(
        "{}/{}",
        if kind.group.is_empty() { "api" } else { "apis" },
        kind.api_version
    )
}

/// Every section, by its path below `/openapi/v3/`.
fn sections(server: &Server) -> BTreeMap<String, Section> {
    let mut sections = BTreeMap::new();
    let mut about_server = routes::of_server();
    let groups = server.registry.read().groups();
    for group in groups {
        about_server.extend(routes::of_group(&group[0][0]));
        sections.extend(
            group
                .into_iter()
                .map(|version| (path_of(&version[0].kind), Section::Resources(version))),
        );
    }
    sections.extend(about_server.into_iter().map(|item| {
        (
            item.path.trim_matches('/').to_owned(),
            Section::Discovery(item),
        )
    }));
    sections
}

/// Answers a request for a document. `segments` are those of the path after `/openapi`.
pub(crate) fn serve(
    server: &Server,
    segments: &[&str],
    headers: &HeaderMap,
) -> Option<Response<Body>> {
    let accept = headers
        .get(ACCEPT)
        .and_then(|accept| accept.to_str().ok())
        .unwrap_or_default();
    let sections = sections(server);
    let document = match segments {
        ["v3"] => {
            let links = sections.keys().map(|path| {
                (
                    path,
                    json!({"serverRelativeURL": format!("/openapi/v3/{path}")}),
                )
            });
            json!({"paths": links.collect::<Value>()})
        }
        ["v3", path @ ..] => v3::document(sections.get(&path.join("/"))?),
        ["v2"] if accept.contains("protobuf") => {
            let content_type = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
            return Some(tagged(
                content_type,
                protobuf::encode(&v2::document(sections.values())).into(),
                headers,
            ));
        }
        ["v2"] => v2::document(sections.values()),
        _ => return None,
    };
    Some(tagged(JSON, json::to_bytes(&document).into(), headers))
}

/// Answers with an ETag. The documents are large, so a client that names the current tag gets a 304
/// and no body.
fn tagged(content_type: &'static str, document: Bytes, request: &HeaderMap) -> Response<Body> {
    let hash = digest(&SHA256, &document);
    let digits: Vec<_> = hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();
    let tag = format!("\"{}\"", digits.concat());
    let is_known = request
        .get(IF_NONE_MATCH)
        .is_some_and(|known| *known == *tag);
    let mut answer = if is_known {
        response(304, content_type, Bytes::new())
    } else {
        response(200, content_type, document)
    };
    answer.headers_mut().insert(
        ETAG,
        HeaderValue::from_str(&tag).expect("hexadecimal digits fit in a header"),
    );
    answer
}

fn info() -> Value {
    json!({"title": "Kubernetes", "version": "1.34"})
}

fn security_schemes() -> Value {
    json!({"BearerToken": {"type": "apiKey", "name": "authorization", "in": "header"}})
}
