//! A connection as a tower service, which names no type of the `kube` crate.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::connection::Link;
use crate::Body;

/// The API server, as one user reaches it.
///
/// It takes any body, so every version of kube that is built on `http` 1 makes its own client of it:
/// `kube::Client::new(service, "default")`. It may be called from any runtime.
#[derive(Clone)]
pub struct ApiService {
    link: Arc<Link>,
    runtime: Handle,
}

impl ApiService {
    pub(super) fn new(link: Arc<Link>, runtime: Handle) -> Self {
        Self { link, runtime }
    }
}

impl<B> tower::Service<Request<B>> for ApiService
where
    B: http_body::Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        // Latencies and faults keep the cluster's clock, which may not be the caller's.
        let answer = AbortOnDropHandle::new(self.runtime.spawn(self.link.clone().send(request.map(Body::new))));
        Box::pin(async { answer.await.map_err(|_| "the emulated cluster has stopped")? })
    }
}
