//! A connection as a tower service, which names no type of the `kube` crate.
//!
//! A user's operator may be built on another version of kube than ours, and may run on a runtime of
//! its own. So each request is spawned on the connection's runtime, and a streaming body is read
//! there and passed back through a channel.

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
/// How many chunks of a streaming body are read before the client has asked for them.
const CHUNKS_AHEAD: usize = 16;

/// The API server, as one user reaches it.
///
/// It takes any body, so every version of kube that is built on `http` 1 makes its own client of
/// it: `kube::Client::new(service, "default")`. It may be called from any runtime.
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
        // Latencies, faults and a watch's timeout keep the cluster's clock, which may not be the
        // caller's.
        let sent = self.link.clone().send(request.map(Body::new));
        let answer = self
            .runtime
            .spawn(async { Ok::<_, BoxError>(sent.await?.map(relay)) });
        let answer = AbortOnDropHandle::new(answer);
        Box::pin(async { answer.await.map_err(|_| STOPPED)? })
    }
}

/// Reads a streaming body, such as a watch's, on the current runtime, and gives a body that any
/// runtime can read.
fn relay(body: Body) -> Body {
    if http_body::Body::size_hint(&body).exact().is_some() {
        return body;
    }
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    let reading = AbortOnDropHandle::new(tokio::spawn(
        body.into_data_stream().map(Ok).forward(sender),
    ));
    // If the runtime ends first, the reading task is cancelled, and the body ends with an error.
    let ending = stream::once(reading)
        .filter_map(|ended| ready(ended.is_err().then(|| Err(STOPPED.into()))));
    Body::from_stream(receiver.map_err(BoxError::from).chain(ending))
}
