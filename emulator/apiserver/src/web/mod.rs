//! The HTTP layer: it finds who asks for what, checks that they may, and routes the request.
//!
//! A path without a resource goes to `discovery`. For any other, this module picks the resource and
//! the format, reads the body, and hands a `Call` to `rest`. It then adds the warnings to the
//! response, and `upgrade` turns a stream into a WebSocket if the client asked for one.
//!
//! Upstream: `k8s.io/apiserver/pkg/server/config.go`,
//! `k8s.io/apiserver/pkg/endpoints/installer.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go`.

mod upgrade;

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, header};
use http_body_util::BodyExt;
use kubestage_sim::Body;
use kubestage_sim::wire::websocket::{self, Messages};
use parking_lot::Mutex;

use crate::auth::{self, Credentials};
use crate::call::Call;
use crate::format::{Format, Media, Offer, View};
use crate::registry::ServedResource;
use crate::request::{Query, Target, header};
use crate::rest::{self, Payload};
use crate::state::Server;
use crate::status::{ApiError, Result};
use crate::{aggregation, discovery, names, node_leases};

const MAX_BODY: usize = 3 << 20;
const MAX_WARNINGS: usize = 100;

/// Answers one request. A failure is answered with a Status.
pub(crate) async fn handle(
    server: &Arc<Server>,
    credentials: &Credentials,
    request: Request<Body>,
) -> Response<Body> {
    let (parts, mut body) = request.into_parts();
    let warnings = Mutex::default();
    let mut response = match route(server, credentials, &parts, &mut body, &warnings).await {
        Ok(response) => response,
        Err(error) => {
            // Closing a connection that is still being written to would cost the client this
            // answer.
            if error.code != 401 && error.code != 413 {
                let _ = read_body(&mut body).await;
            }
            // The error may be about the `Accept` header itself, and is then sent as JSON.
            let format =
                Format::negotiate(header(&parts.headers, header::ACCEPT), Offer::EVERYTHING);
            format.unwrap_or_default().error(&error)
        }
    };
    add_warnings(&mut response, warnings.into_inner());
    response
}

/// Adds a `Warning` header for each distinct warning.
fn add_warnings(response: &mut Response<Body>, mut warnings: Vec<String>) {
    let mut seen = std::collections::BTreeSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    for warning in warnings.iter().take(MAX_WARNINGS) {
        let escaped = warning.replace('\\', "\\\\").replace('"', "\\\"");
        if let Ok(value) = HeaderValue::from_bytes(format!("299 - \"{escaped}\"").as_bytes()) {
            response.headers_mut().append(header::WARNING, value);
        }
    }
}

async fn read_body(body: &mut Body) -> Result<Bytes> {
    let mut chunks = Vec::new();
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame.map_err(ApiError::bad_request)?.into_data() else {
            continue;
        };
        length += chunk.len();
        if length > MAX_BODY {
            return Err(ApiError::too_large(format_args!("limit is {MAX_BODY}")));
        }
        chunks.push(chunk);
    }
    Ok(if chunks.len() == 1 {
        chunks.remove(0)
    } else {
        chunks.concat().into()
    })
}

async fn route(
    server: &Arc<Server>,
    credentials: &Credentials,
    parts: &Parts,
    body: &mut Body,
    warnings: &Mutex<Vec<String>>,
) -> Result<Response<Body>> {
    let path = percent_encoding::percent_decode_str(parts.uri.path()).decode_utf8_lossy();
    let query = Query::parse(parts.uri.query().unwrap_or_default());
    let (target, extra_segments) = Target::parse(&parts.method, &path, &query);
    let user = auth::identify(server, credentials, &parts.headers, &target)?;
    if !user.is_admin() {
        let selected = target.selected_name(&query);
        auth::authorize(
            server,
            &user,
            &Target {
                name: selected.as_deref().unwrap_or(target.name),
                ..target
            },
        )?;
    }
    if target.resource.is_empty() {
        return discovery::serve(server, &target, parts, &query);
    }

    let Some(resource) = server
        .registry
        .read()
        .find(target.group, target.version, target.resource)
    else {
        if aggregation::is_remote(server, target.group, target.version) {
            return Ok(discovery::unavailable());
        }
        return discovery::not_found(target.group);
    };
    // For authorization a Namespace counts as inside itself. From here on it is at the cluster
    // scope.
    let namespace = if resource.collection == "namespaces" && target.namespace == target.name {
        ""
    } else {
        target.namespace
    };
    if resource.definition.is_some() && !is_in_scope(&resource, namespace, target.verb) {
        return discovery::not_found(target.group);
    }
    if parts.method == Method::HEAD && target.subresource != "proxy" {
        return Err(ApiError::method_not_allowed());
    }
    check_route(
        &resource,
        &Target {
            namespace,
            ..target
        },
        extra_segments,
    )?;
    let is_connection = ["exec", "attach", "portforward", "proxy"].contains(&target.subresource);
    // What comes through a connection is not the server's to encode.
    let accept = if is_connection {
        ""
    } else {
        header(&parts.headers, header::ACCEPT)
    };
    let format = choose_format(accept, &resource, &target, &query)?;
    warnings.lock().extend(deprecation(&resource));

    let bytes = if matches!(target.verb, "get" | "list" | "watch") {
        Bytes::new()
    } else {
        read_body(body).await?
    };
    let content_type = header(&parts.headers, header::CONTENT_TYPE)
        .split(';')
        .next()
        .unwrap_or_default()
        .trim();
    let call = Call {
        server,
        user: &user,
        resource: &resource,
        namespace,
        name: target.name,
        subresource: target.subresource,
        query: &query,
        dry_run: query.find("dryRun").is_some(),
        manager: field_manager(&query, &parts.headers),
        format,
        in_bulk: target.verb == "deletecollection",
        warnings,
    };
    if is_connection {
        return rest::connect(call, target.proxied_path()).boxed().await;
    }
    node_leases::before_request(&call, target.verb);
    let response = rest::serve(
        call,
        target.verb,
        Payload {
            content_type,
            bytes: &bytes,
        },
    )
    .await?;
    if let Some(offer) = parts.extensions.get() {
        node_leases::accept_offer(&call, offer);
    }
    let is_stream = target.verb == "watch" || target.subresource == "log";
    if !is_stream || response.status() != 200 || !websocket::is_requested(&parts.headers) {
        return Ok(response);
    }
    Ok(match (target.subresource, format.media) {
        ("log", _) => upgrade::log(&parts.headers, response.into_body()),
        (_, Media::Protobuf) => upgrade::watch(
            &parts.headers,
            Messages::LengthPrefixed,
            response.into_body(),
        ),
        _ => upgrade::watch(&parts.headers, Messages::Lines, response.into_body()),
    })
}

fn choose_format(
    accept: &str,
    resource: &ServedResource,
    target: &Target,
    query: &Query,
) -> Result<Format> {
    let mut format = Format::negotiate(accept, Offer::of(resource, target.subresource))?;
    format.pretty = query.flag("pretty") && target.verb != "watch";
    format.row_object = match query.get("includeObject") {
        "" | "Metadata" => Some(View::Metadata),
        "Object" => Some(View::Whole),
        other if other != "None" && format.view == View::Table => {
            let detail = "must be 'Metadata', 'Object', 'None', or empty";
            let problem = format!("includeObject: Invalid value: {other:?}: {detail}");
            return Err(ApiError::bad_request(format_args!(
                "Unable to convert to Table as requested: {problem}"
            )));
        }
        _ => None,
    };
    Ok(format)
}

/// Who comes to own the fields that a request writes: the `fieldManager` parameter, or else the
/// product in the user agent.
fn field_manager<'a>(query: &'a Query, headers: &'a HeaderMap) -> &'a str {
    let agent = header(headers, header::USER_AGENT);
    let product = agent.split_once('/').map_or(agent, |(product, _)| product);
    [query.get("fieldManager"), product]
        .into_iter()
        .find(|name| !name.is_empty())
        .unwrap_or("unknown")
}
/// Whether a path has a namespace just where the resource has one. Only lists and watches may span
/// namespaces.
fn is_in_scope(resource: &ServedResource, namespace: &str, verb: &str) -> bool {
    if namespace.is_empty() {
        !resource.namespaced || matches!(verb, "list" | "watch")
    } else {
        resource.namespaced
    }
}

/// Refuses paths and methods that the resource does not have.
fn check_route(resource: &ServedResource, target: &Target, extra_segments: usize) -> Result<()> {
    let verbs = match target.subresource {
        "" => &resource.verbs,
        name => match resource.subresource(name) {
            Some(subresource) => &subresource.verbs,
            None if resource.definition.is_some() => {
                return Err(resource.subject(target.name).not_found());
            }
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

fn deprecation(resource: &ServedResource) -> Option<String> {
    match resource.collection.as_str() {
        "endpoints" => Some(
            "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"
                .to_owned(),
        ),
        "componentstatuses" => Some("v1 ComponentStatus is deprecated in v1.19+".to_owned()),
        _ => resource.kind.custom()?.deprecation.clone(),
    }
}
