//! A connection as a tower service, which names no type of the `kube` crate.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures::{
    StreamExt, TryStreamExt,
    channel::mpsc,
    future::{BoxFuture, ready},
    stream,
};
use http::{Request, Response};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::connection::Link;
use crate::Body;

const STOPPED: &str = "the emulated cluster has stopped";
const CHUNKS_AHEAD: usize = 16;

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
        // Latencies, faults and a watch's timeout keep the cluster's clock, which may not be the caller's.
        let sent = self.link.clone().send(request.map(Body::new));
        let answer = self.runtime.spawn(async { Ok::<_, BoxError>(sent.await?.map(relay)) });
        let answer = AbortOnDropHandle::new(answer);
        Box::pin(async { answer.await.map_err(|_| STOPPED)? })
    }
}

/// Has the current runtime read a body that is still to come, such as a watch's.
fn relay(body: Body) -> Body {
    if http_body::Body::size_hint(&body).exact().is_some() {
        return body;
    }
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    let reading = AbortOnDropHandle::new(tokio::spawn(body.into_data_stream().map(Ok).forward(sender)));
    let ending = stream::once(reading).filter_map(|ended| ready(ended.is_err().then(|| Err(STOPPED.into()))));
    Body::from_stream(receiver.map_err(BoxError::from).chain(ending))
}
