//! A control plane over HTTPS on loopback, for programs outside this process.

use std::{
    fs::OpenOptions,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Request, Response, StatusCode, header};
use kubestage_apiserver::https::{self, Front};
use kubestage_sim::{Body, HttpService, outside};
use serde_json::json;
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
        write_kubeconfig(kubeconfig, &front, &token)?;
        Ok(Self { _front: front })
    }
}

fn write_kubeconfig(path: &Path, front: &Front, token: &str) -> io::Result<()> {
    let cluster = json!({"server": front.url(), "certificate-authority-data": BASE64_STANDARD.encode(front.ca_pem())});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "kubestage", "cluster": cluster}],
        "users": [{"name": "kubestage", "user": {"token": token}}],
        "contexts": [{"name": "kubestage", "context": {"cluster": "kubestage", "user": "kubestage"}}],
        "current-context": "kubestage",
    });
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(format!("{config:#}\n").as_bytes())
}
