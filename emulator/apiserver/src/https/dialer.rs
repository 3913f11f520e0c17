//! An HTTPS client for loopback addresses.
//!
//! It is the server's default way to reach webhooks. It refuses every other address, so that a
//! manifest under test cannot make the server call out.

use std::net::{IpAddr, Ipv4Addr};

use http::{Request, Response, Uri};
use kubestage_sim::wire::{self, Trust};
use kubestage_sim::{Body, HttpService};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::state::WebhookCall;

/// Delivers a call to a webhook whose URL is on loopback. Anything else is refused and never
/// dialled.
pub async fn dial(call: WebhookCall) -> Result<Response<Body>, BoxError> {
    if let Some(endpoint) = call.endpoint {
        return Err(format!(
            "dial tcp {endpoint}: kubestage does not dial pod addresses; give the webhook a loopback url"
        )
        .into());
    }
    connect(&call.url, &call.ca_bundle)?
        .oneshot(call.request())
        .await
}

/// A client of the loopback server at `url`, which trusts `ca_bundle`. Each request has a
/// connection of its own.
pub fn connect(url: &Uri, ca_bundle: &[u8]) -> Result<HttpService, BoxError> {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let ip = if host == "localhost" {
        Some(Ipv4Addr::LOCALHOST.into())
    } else {
        host.parse().ok()
    };
    let ip: IpAddr = ip
        .filter(IpAddr::is_loopback)
        .ok_or_else(|| format!("dial tcp {host}: kubestage dials only loopback addresses"))?;
    let address = std::net::SocketAddr::new(ip, url.port_u16().unwrap_or(443));
    let trust = Trust::Bundle(ca_bundle.to_vec().into());
    let origin = format!(
        "https://{}:{}",
        url.host().unwrap_or_default(),
        address.port()
    );
    Ok(HttpService::new(tower::service_fn(
        move |mut request: Request<Body>| {
            request.extensions_mut().insert(trust.clone());
            let url = format!(
                "{origin}{}",
                request
                    .uri()
                    .path_and_query()
                    .map_or("/", |path| path.as_str())
            );
            async move {
                let stream = TcpStream::connect(address)
                    .await
                    .map_err(|error| format!("dial tcp {address}: connect: {}", error.kind()))?;
                stream.set_nodelay(true)?;
                *request.uri_mut() = url.parse()?;
                *request.version_mut() = http::Version::HTTP_11;
                request.headers_mut().remove(http::header::HOST);
                wire::send(stream, request).await
            }
        },
    )))
}
