//! Serves a run's control plane over HTTPS on loopback, so that kubectl can look at a run that
//! `--pause-on-failure` has stopped.
//!
//! It writes a kubeconfig with a fresh token, and passes each request on as an admin's.

use std::path::Path;

use http::{HeaderValue, Request};
use kubestage_sim::{Body, HttpService, outside, wire::TokenRouter};
use tower::{BoxError, ServiceExt};

/// Serves until it is dropped.
pub(crate) struct Endpoint {
    _router: TokenRouter,
}

impl Endpoint {
    /// Serves `admin` to whoever has the new file `kubeconfig`, as an admin called `user`.
    pub(crate) fn open(
        admin: HttpService,
        user: &str,
        kubeconfig: &Path,
    ) -> Result<Self, BoxError> {
        let name = HeaderValue::from_str(user)?;
        let as_user = admin.map_request(move |mut request: Request<Body>| {
            let headers = request.headers_mut();
            if !headers.contains_key("impersonate-user") {
                headers.insert("impersonate-user", name.clone());
                headers.insert(
                    "impersonate-group",
                    HeaderValue::from_static("system:masters"),
                );
            }
            request
        });
        let router = outside::block_on(async { TokenRouter::open() })?;
        let token = router.admit(HttpService::new(as_user));
        crate::system::kubeconfig::write(
            kubeconfig,
            &router.front().url(),
            router.front().ca_pem(),
            &token,
        )?;
        Ok(Self { _router: router })
    }
}
