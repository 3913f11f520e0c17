//! A control plane over HTTPS on loopback, for programs outside this process.

use std::path::Path;

use http::{HeaderValue, Request, Response, StatusCode, header};
use kubestage_apiserver::https::{self, Front};
use kubestage_sim::{Body, HttpService, outside};
use tower::{BoxError, ServiceExt};

const UNAUTHORIZED: &str = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"Unauthorized","reason":"Unauthorized","code":401}"#;

/// Serves until it is dropped.
pub(crate) struct Endpoint {
    _front: Front,
}

impl Endpoint {
    /// Serves `admin` to whoever has the new file `kubeconfig`, as an admin called `user`.
    pub(crate) fn open(admin: HttpService, user: &str, kubeconfig: &Path) -> Result<Self, BoxError> {
        let token = https::new_secret();
        let digest = |text: &[u8]| ring::digest::digest(&ring::digest::SHA256, text);
        let (expected, name) = (digest(format!("Bearer {token}").as_bytes()), HeaderValue::from_str(user)?);
        let guarded = tower::service_fn(move |mut request: Request<Body>| {
            let headers = request.headers_mut();
            // Comparing digests tells nothing about the token through its timing.
            let known = headers
                .remove(header::AUTHORIZATION)
                .is_some_and(|given| digest(given.as_bytes()).as_ref() == expected.as_ref());
            if !headers.contains_key("impersonate-user") {
                headers.insert("impersonate-user", name.clone());
                headers.insert("impersonate-group", HeaderValue::from_static("system:masters"));
            }
            let admin = admin.clone();
            async move {
                if known {
                    return admin.oneshot(request).await;
                }
                let refusal = Response::builder()
                    .status(StatusCode::UNAUTHORIZED)
                    .header(header::CONTENT_TYPE, "application/json");
                Ok(refusal.body(UNAUTHORIZED.into())?)
            }
        });
        let front = outside::block_on(Front::bind(HttpService::new(guarded), 0))?;
        crate::kubeconfig::write(kubeconfig, &front.url(), front.ca_pem(), &token)?;
        Ok(Self { _front: front })
    }
}
