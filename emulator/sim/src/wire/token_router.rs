//! One HTTPS port on loopback, behind which each bearer token leads to a service of its own.
//!
//! This is how a program that needs a kubeconfig reaches the transport under its own identity. The
//! router makes a token for each service. It strips the token from each request, and answers
//! `401` to a token that it does not know.

use std::{
    collections::HashMap,
    io,
    net::Ipv4Addr,
    sync::{Arc, Weak},
};

use http::{Request, Response, StatusCode, Uri, Version, header};
use parking_lot::Mutex;
use tower::{BoxError, ServiceExt};

use super::{Front, new_secret};
use crate::{Body, HttpService};

const UNAUTHORIZED: &str = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}"#;

/// The services, by the digest of their `Authorization` header. The time that it takes to compare
/// digests reveals nothing about a token.
type Services = Mutex<HashMap<Vec<u8>, HttpService>>;

/// Serves on the runtime that opened it, until it is dropped or that runtime ends.
pub struct TokenRouter {
    front: Front,
    /// The serving task owns the services, so a service can own this router without a cycle.
    services: Weak<Services>,
}

impl TokenRouter {
    /// Listens on a free port, and admits nobody yet.
    pub fn open() -> io::Result<Self> {
        let services: Arc<Services> = Arc::default();
        let weak = Arc::downgrade(&services);
        let guard = tower::service_fn(move |request| pass_on(services.clone(), request));
        let front = Front::open(HttpService::new(guard), (Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self {
            front,
            services: weak,
        })
    }

    /// Gives a new token, whose bearer's requests go to `service`.
    pub fn admit(&self, service: HttpService) -> String {
        let token = new_secret();
        if let Some(services) = self.services.upgrade() {
            services
                .lock()
                .insert(digest(format!("Bearer {token}").as_bytes()), service);
        }
        token
    }

    /// The server, which has the URL and the certificate authority that clients need.
    pub fn front(&self) -> &Front {
        &self.front
    }
}

fn digest(bytes: &[u8]) -> Vec<u8> {
    ring::digest::digest(&ring::digest::SHA256, bytes)
        .as_ref()
        .to_vec()
}

async fn pass_on(
    services: Arc<Services>,
    mut request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let given = request.headers_mut().remove(header::AUTHORIZATION);
    let service = given.and_then(|given| services.lock().get(&digest(given.as_bytes())).cloned());
    let Some(service) = service else {
        let refusal = Response::builder()
            .status(StatusCode::UNAUTHORIZED)
            .header(header::CONTENT_TYPE, "application/json");
        return Ok(refusal.body(UNAUTHORIZED.into())?);
    };
    // The service may send the request on to another server, so remove what is specific to this
    // connection.
    *request.uri_mut() = request
        .uri()
        .path_and_query()
        .cloned()
        .map(Uri::from)
        .unwrap_or_default();
    *request.version_mut() = Version::HTTP_11;
    request.headers_mut().remove(header::HOST);
    service.oneshot(request).await
}
