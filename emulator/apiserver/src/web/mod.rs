//! HTTP: finds who asks for what, checks that they may, and routes the request to its verb.

pub(crate) mod format;
mod target;
pub(crate) mod upgrade;

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use kubestage_sim::Body;
use kubestage_sim::wire::websocket::{self, Messages};
use parking_lot::Mutex;

use self::format::{Format, Media, Offer, View};
pub(crate) use self::target::{Query, Target};
use crate::auth::{self, Credentials};
use crate::registry::Resource;
use crate::rest::{self, Call, Payload};
use crate::server::Server;
use crate::status::{ApiError, Result};
use crate::{aggregation, discovery, names};

const MAX_BODY: usize = 3 << 20;

pub(crate) fn header(headers: &HeaderMap, name: impl header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

pub(crate) async fn handle(server: &Arc<Server>, credentials: &Credentials, request: Request<Body>) -> Response<Body> {
    let (parts, mut body) = request.into_parts();
    let warnings = Mutex::default();
    let mut response = match route(server, credentials, &parts, &mut body, &warnings).await {
        Ok(response) => response,
        Err(error) => {
            // Closing a connection that is still being written to would cost the client this answer.
            if error.code != 401 && error.code != 413 {
                let _ = read_body(&mut body).await;
            }
            Format::negotiate(header(&parts.headers, header::ACCEPT), Offer::EVERYTHING)
                .unwrap_or_default()
                .error(&error)
        }
    };
    let mut seen = std::collections::BTreeSet::new();
    for warning in warnings.into_inner().iter().filter(|warning| seen.insert(*warning)).take(100) {
        let escaped = warning.replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{escaped}\"").as_bytes()) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
    response
}

async fn read_body(body: &mut Body) -> Result<Bytes> {
    let mut chunks = Vec::new();
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(ApiError::bad_request)?.into_data() else { continue };
        length += chunk.len();
        if length > MAX_BODY {
            return Err(ApiError::too_large(format_args!("limit is {MAX_BODY}")));
        }
        chunks.push(chunk);
    }
    Ok(if chunks.len() == 1 { chunks.remove(0) } else { chunks.concat().into() })
}

async fn route(
    server: &Arc<Server>,
    credentials: &Credentials,
    parts: &Parts,
    body: &mut Body,
    warnings: &Mutex<Vec<String>>,
) -> Result<Response<Body>> {
    let path = target::decode_path(parts.uri.path());
    let query = Query::parse(parts.uri.query().unwrap_or_default());
    let (target, extra_segments) = Target::parse(&parts.method, &path, &query);
    let user = auth::identify(server, credentials, &parts.headers, &target)?;
    if !user.is_admin() {
        let selected = target.selected_name(&query);
        auth::authorize(server, &user, &Target { name: selected.as_deref().unwrap_or(target.name), ..target })?;
    }
    if target.resource.is_empty() {
        return discovery::serve(server, &target, parts, &query);
    }

    let Some(resource) = server.registry.read().find(target.group, target.version, target.resource) else {
        if aggregation::is_remote(server, target.group, target.version) {
            return Ok(discovery::unavailable());
        }
        return discovery::not_found(target.group);
    };
    let namespace =
        if resource.collection == "namespaces" && target.namespace == target.name { "" } else { target.namespace };
    if resource.definition.is_some() && !is_in_scope(&resource, namespace, target.verb) {
        return discovery::not_found(target.group);
    }
    if parts.method == Method::HEAD && target.subresource != "proxy" {
        return Err(ApiError::method_not_allowed());
    }
    check_route(&resource, &Target { namespace, ..target }, extra_segments)?;
    let is_connection = ["exec", "attach", "portforward", "proxy"].contains(&target.subresource);
    // What comes through a connection is not the server's to encode.
    let accept = if is_connection { "" } else { header(&parts.headers, header::ACCEPT) };
    let mut format = Format::negotiate(accept, Offer::of(&resource, target.subresource))?;
    format.pretty = query.flag("pretty") && target.verb != "watch";
    format.row_object = match query.get("includeObject") {
        "" | "Metadata" => Some(View::Metadata),
        "Object" => Some(View::Whole),
        other if other != "None" && format.view == View::Table => {
            let detail = "must be 'Metadata', 'Object', 'None', or empty";
            let problem = format!("includeObject: Invalid value: {other:?}: {detail}");
            return Err(ApiError::bad_request(format_args!("Unable to convert to Table as requested: {problem}")));
        }
        _ => None,
    };
    warnings.lock().extend(deprecation(&resource));

    let bytes = if matches!(target.verb, "get" | "list" | "watch") { Bytes::new() } else { read_body(body).await? };
    let content_type = header(&parts.headers, header::CONTENT_TYPE).split(';').next().unwrap_or_default().trim();
    let agent = header(&parts.headers, header::USER_AGENT).split('/').next().filter(|agent| !agent.is_empty());
    let call = Call {
        server,
        user: &user,
        resource: &resource,
        namespace,
        name: target.name,
        subresource: target.subresource,
        query: &query,
        dry_run: query.find("dryRun").is_some(),
        manager: query.find("fieldManager").filter(|manager| !manager.is_empty()).or(agent).unwrap_or("unknown"),
        format,
        in_bulk: target.verb == "deletecollection",
        warnings,
    };
    if is_connection {
        return rest::connect(call, target.proxied_path()).boxed().await;
    }
    server.node_leases.before(&call, target.verb);
    let response = rest::serve(call, target.verb, Payload { content_type, bytes: &bytes }).await?;
    if let Some(offer) = parts.extensions.get() {
        server.node_leases.offer(&call, offer);
    }
    let is_stream = target.verb == "watch" || target.subresource == "log";
    if !is_stream || response.status() != 200 || !websocket::is_requested(&parts.headers) {
        return Ok(response);
    }
    Ok(match (target.subresource, format.media) {
        ("log", _) => upgrade::log(&parts.headers, response.into_body()),
        (_, Media::Protobuf) => upgrade::watch(&parts.headers, Messages::LengthPrefixed, response.into_body()),
        _ => upgrade::watch(&parts.headers, Messages::Lines, response.into_body()),
    })
}

/// Whether a path has a namespace just where the resource has one. Only lists and watches may span namespaces.
fn is_in_scope(resource: &Resource, namespace: &str, verb: &str) -> bool {
    if namespace.is_empty() { !resource.namespaced || matches!(verb, "list" | "watch") } else { resource.namespaced }
}

/// Refuses paths and methods that the resource does not have.
fn check_route(resource: &Resource, target: &Target, extra_segments: usize) -> Result<()> {
    let verbs = match target.subresource {
        "" => &resource.verbs,
        name => match resource.subresource(name) {
            Some(subresource) => &subresource.verbs,
            None if resource.definition.is_some() => return Err(resource.subject(target.name).not_found()),
            None => return Err(ApiError::unknown_path()),
        },
    };
    let lacks_namespace = resource.namespaced && target.namespace.is_empty();
    if (lacks_namespace && !target.name.is_empty())
        || (!resource.namespaced && !target.namespace.is_empty())
        || (extra_segments > 0 && target.subresource != "proxy")
    {
        return Err(ApiError::unknown_path());
    }
    let fits = match target.verb {
        "create" => target.name.is_empty() == target.subresource.is_empty() && !lacks_namespace,
        "update" | "patch" => !target.name.is_empty(),
        "deletecollection" => !lacks_namespace,
        _ => true,
    };
    // A proxy passes on any method.
    if target.subresource != "proxy" && (!fits || !verbs.iter().any(|verb| verb == target.verb)) {
        return Err(ApiError::method_not_allowed());
    }
    match &names::path_segment(target.name)[..] {
        [] => Ok(()),
        problems => Err(ApiError::bad_request(format_args!(
            "Name parameter invalid: {:?}: {}",
            target.name,
            problems.join(";")
        ))),
    }
}

fn deprecation(resource: &Resource) -> Option<String> {
    match resource.collection.as_str() {
        "endpoints" => Some("v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice".to_owned()),
        "componentstatuses" => Some("v1 ComponentStatus is deprecated in v1.19+".to_owned()),
        _ => resource.kind.custom()?.deprecation.clone(),
    }
}
