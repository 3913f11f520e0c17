//! Calling a webhook, for admission and for conversion alike.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Uri, header};
use kubestage_sim::Body;
use serde_json::Value;

use crate::json::{self, Json};
use crate::server::Server;
use crate::web::format::JSON;

const MAX_ANSWER: usize = 64 << 20;

/// A request to a webhook, for the dialer to deliver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WebhookCall {
    /// For a Service, `https://NAME.NAMESPACE.svc:PORT/PATH`.
    pub url: Uri,
    /// For a Service, one of its ready pods. This is not an address of the real network.
    pub endpoint: Option<SocketAddr>,
    /// The certificates to trust, as PEM.
    pub ca_bundle: Vec<u8>,
    /// How long the server waits for the answer.
    pub timeout: Duration,
    body: Bytes,
}

impl WebhookCall {
    /// The `POST` to send. It has the bundle to trust as an extension.
    pub fn request(&self) -> Request<Body> {
        let request = Request::post(self.url.clone()).header(header::CONTENT_TYPE, JSON).header(header::ACCEPT, JSON);
        let request = request.extension(kubestage_sim::wire::Trust::Bundle(self.ca_bundle.clone().into()));
        request.body(self.body.clone().into()).expect("the URL and headers are valid")
    }
}

/// Posts `review` as a `clientConfig` says, and returns the answer.
pub(crate) async fn call(server: &Server, config: &Value, seconds: u64, review: &Value) -> Result<Value, String> {
    let service = &config["service"];
    let base = match config["url"].as_str() {
        Some(url) => url.to_owned(),
        None => {
            let path = service.text("path").trim_start_matches('/');
            format!("https://{}.{}.svc:{}/{path}", service.text("name"), service.text("namespace"), service.int("port"))
        }
    };
    let url = format!("{base}?timeout={seconds}s");
    let timeout = Duration::from_secs(seconds);
    let exchange = async {
        let call = WebhookCall {
            url: url.parse().map_err(|error: http::uri::InvalidUri| error.to_string())?,
            endpoint: service.is_object().then(|| resolve(server, service)).transpose()?,
            ca_bundle: json::decode_base64(config.text("caBundle"))?,
            timeout,
            body: json::to_bytes(review).into(),
        };
        let (parts, body) = (server.dialer)(call).await.map_err(|error| error.to_string())?.into_parts();
        Ok((parts.status, axum::body::to_bytes(body, MAX_ANSWER).await.map_err(|error| error.to_string())?))
    };
    let outcome =
        tokio::time::timeout(timeout, exchange).await.unwrap_or_else(|_| Err("context deadline exceeded".to_owned()));
    let (status, body) = outcome.map_err(|cause| format!("Post {url:?}: {cause}"))?;
    match status.as_u16() {
        200..=206 => Ok(json::parse(&body)
            .map_err(|cause| format!("couldn't get version/kind; json parse error: {cause}"))?
            .value),
        400 => Err("the server rejected our request for an unknown reason".to_owned()),
        404 => Err("the server could not find the requested resource".to_owned()),
        503 => Err("the server is currently unable to handle the request".to_owned()),
        500.. => Err("an error on the server (\"unknown\") has prevented the request from succeeding".to_owned()),
        code => Err(format!("the server responded with the status code {code} but did not return more information")),
    }
}

/// Picks a ready endpoint of a Service.
fn resolve(server: &Server, reference: &Value) -> Result<SocketAddr, String> {
    let namespace = reference.text("namespace");
    let name = reference.text("name");
    let number = reference.int("port");
    let service = server.get("services", namespace, name).ok_or_else(|| format!("service {name:?} not found"))?.value();
    if service.text("spec.type") == "ExternalName" {
        return Err("unsupported service type \"ExternalName\"".to_owned());
    }
    let port = service.list("spec.ports").iter().find(|port| port["port"] == number);
    let port = port.ok_or_else(|| format!("no service port {number} found for service {name:?}"))?;

    let mut ready = Vec::new();
    let mut offer = |group: &Value, address: &str| {
        let target = group.list("ports").iter().find(|each| each.text("name") == port.text("name"));
        let number = target.and_then(|target| u16::try_from(target.int("port")).ok());
        ready.extend(address.parse::<IpAddr>().ok().zip(number).map(SocketAddr::from));
    };
    let slices = server.all("endpointslices.discovery.k8s.io", namespace);
    for slice in
        slices.iter().filter(|slice| slice.label("kubernetes.io/service-name") == Some(name)).map(|slice| slice.value())
    {
        let endpoints = slice.list("endpoints").iter().filter(|endpoint| *endpoint.at("conditions.ready") != false);
        endpoints.for_each(|endpoint| offer(&slice, endpoint["addresses"][0].text("")));
    }
    for subset in
        server.get("endpoints", namespace, name).map(|endpoints| endpoints.value()).unwrap_or_default().list("subsets")
    {
        subset.list("addresses").iter().for_each(|address| offer(subset, address.text("ip")));
    }
    server.rng.lock().choice(ready).ok_or_else(|| format!("no endpoints available for service {name:?}"))
}
