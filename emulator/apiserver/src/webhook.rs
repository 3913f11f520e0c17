//! Calls a webhook, for admission and for conversion alike.
//!
//! A webhook's Service is resolved to one of its ready endpoints, and the server's dialer delivers
//! the request. What the answer means is left to the caller.
//!
//! Upstream: `k8s.io/apiserver/pkg/util/webhook/client.go`,
//! `k8s.io/apiserver/pkg/util/proxy/proxy.go`.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde_json::Value;
use tower::BoxError;

use crate::json::{self, Base64Error, Json, ParseError};
use crate::state::{Server, WebhookCall};

const MAX_ANSWER: usize = 64 << 20;

/// Why a webhook gave no answer, in the words of Go's HTTP client and of client-go.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error("Post {url:?}: {cause}")]
    Post { url: String, cause: PostError },
    #[error("couldn't get version/kind; json parse error: {0}")]
    Unreadable(ParseError),
    #[error("the server rejected our request for an unknown reason")]
    BadRequest,
    #[error("the server could not find the requested resource")]
    NotFound,
    #[error("the server is currently unable to handle the request")]
    Unavailable,
    #[error("an error on the server (\"unknown\") has prevented the request from succeeding")]
    ServerError,
    #[error("the server responded with the status code {0} but did not return more information")]
    OtherStatus(u16),
}

/// Why a request did not get through.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PostError {
    #[error(transparent)]
    Url(#[from] http::uri::InvalidUri),
    #[error(transparent)]
    CaBundle(#[from] Base64Error),
    #[error("service {0:?} not found")]
    NoService(String),
    #[error("unsupported service type \"ExternalName\"")]
    ExternalName,
    #[error("no service port {port} found for service {service:?}")]
    NoPort { service: String, port: i64 },
    #[error("no endpoints available for service {0:?}")]
    NoEndpoints(String),
    #[error("{0}")]
    Dial(BoxError),
    #[error(transparent)]
    Body(#[from] axum::Error),
    #[error("context deadline exceeded")]
    Timeout,
}

/// Posts `review` to the webhook of a `clientConfig`, and returns the answer.
pub(crate) async fn call(
    server: &Server,
    config: &Value,
    seconds: u64,
    review: &Value,
) -> Result<Value, CallError> {
    let url = format!("{}?timeout={seconds}s", base_url(config));
    let timeout = Duration::from_secs(seconds);
    let outcome = tokio::time::timeout(timeout, post(server, config, &url, timeout, review)).await;
    let outcome = outcome.unwrap_or(Err(PostError::Timeout));
    let (status, body) = outcome.map_err(|cause| CallError::Post { url, cause })?;
    match status.as_u16() {
        200..=206 => Ok(json::parse(&body).map_err(CallError::Unreadable)?.value),
        400 => Err(CallError::BadRequest),
        404 => Err(CallError::NotFound),
        503 => Err(CallError::Unavailable),
        500.. => Err(CallError::ServerError),
        code => Err(CallError::OtherStatus(code)),
    }
}

fn base_url(config: &Value) -> String {
    if let Some(url) = config["url"].as_str() {
        return url.to_owned();
    }
    let service = &config["service"];
    let path = service.text("path").trim_start_matches('/');
    format!(
        "https://{}.{}.svc:{}/{path}",
        service.text("name"),
        service.text("namespace"),
        service.int("port")
    )
}

async fn post(
    server: &Server,
    config: &Value,
    url: &str,
    timeout: Duration,
    review: &Value,
) -> Result<(StatusCode, Bytes), PostError> {
    let service = &config["service"];
    let call = WebhookCall {
        url: url.parse()?,
        endpoint: if service.is_object() {
            Some(resolve(server, service)?)
        } else {
            None
        },
        ca_bundle: json::decode_base64(config.text("caBundle"))?,
        timeout,
        body: json::to_bytes(review).into(),
    };
    let (parts, body) = (server.dialer)(call)
        .await
        .map_err(PostError::Dial)?
        .into_parts();
    Ok((parts.status, axum::body::to_bytes(body, MAX_ANSWER).await?))
}

/// Picks a ready endpoint of a Service.
fn resolve(server: &Server, reference: &Value) -> Result<SocketAddr, PostError> {
    let namespace = reference.text("namespace");
    let name = reference.text("name");
    let number = reference.int("port");
    let service = server
        .get("services", namespace, name)
        .ok_or_else(|| PostError::NoService(name.to_owned()))?
        .value();
    if service.text("spec.type") == "ExternalName" {
        return Err(PostError::ExternalName);
    }
    let port = service
        .list("spec.ports")
        .iter()
        .find(|port| port["port"] == number);
    let port = port.ok_or_else(|| PostError::NoPort {
        service: name.to_owned(),
        port: number,
    })?;
    let ready = ready_endpoints(server, namespace, name, port.text("name"));
    server
        .rng
        .lock()
        .choice(ready)
        .ok_or_else(|| PostError::NoEndpoints(name.to_owned()))
}

/// The ready addresses behind one port of a Service, from its EndpointSlices and then from its
/// Endpoints.
fn ready_endpoints(
    server: &Server,
    namespace: &str,
    service: &str,
    port_name: &str,
) -> Vec<SocketAddr> {
    // `holder` is the slice or the subset that lists the address, and that has its ports.
    let socket = |holder: &Value, address: &str| {
        let port = holder
            .list("ports")
            .iter()
            .find(|port| port.text("name") == port_name)?;
        Some(SocketAddr::new(
            address.parse().ok()?,
            port.int("port").try_into().ok()?,
        ))
    };
    let mut ready = Vec::new();
    let mut slices = server.all("endpointslices.discovery.k8s.io", namespace);
    slices.retain(|slice| slice.label("kubernetes.io/service-name") == Some(service));
    for slice in slices.iter().map(|slice| slice.value()) {
        let endpoints = slice
            .list("endpoints")
            .iter()
            .filter(|endpoint| *endpoint.at("conditions.ready") != false);
        ready.extend(
            endpoints.filter_map(|endpoint| socket(&slice, endpoint["addresses"][0].text(""))),
        );
    }
    if let Some(endpoints) = server.get("endpoints", namespace, service) {
        for subset in endpoints.value().list("subsets") {
            ready.extend(
                subset
                    .list("addresses")
                    .iter()
                    .filter_map(|address| socket(subset, address.text("ip"))),
            );
        }
    }
    ready
}
