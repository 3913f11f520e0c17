//! As much of gRPC as a kubelet's runtime and device plugins need, on Unix sockets.
//!
//! gRPC is HTTP/2 in which the path names a method, each protobuf message has a short prefix, and
//! the status comes in a trailer. Calls are routed by the method's name alone, so one server
//! answers every version of an interface.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::io::{ReaderStream, StreamReader};

/// What the name of every socket ends in. An old kubelet sends a socket's path as the authority,
/// which the HTTP/2 server refuses. With so many tildes, header compression leaves the path as it
/// is, and so it can be found and overwritten.
pub const SOCKET_SUFFIX: &str = "~~~~~~~~~~~~~~~~~~~~~~~~";
const CONTENT_TYPE: &str = "application/grpc";
/// The length of each message's prefix: a byte that says whether it is compressed, and four for its
/// length.
const PREFIX: usize = 5;

/// gRPC's status codes.
const OK: u16 = 0;
const NOT_FOUND: u16 = 5;

pub enum Reply {
    One(Vec<u8>),
    /// The first message of a stream that then stays open.
    Stream(Vec<u8>),
    NotFound,
}

impl Reply {
    pub fn of(message: &impl Message) -> Self {
        Self::One(message.encode_to_vec())
    }

    /// A message of any type, with no field set.
    pub fn empty() -> Self {
        Self::One(Vec::new())
    }
}

pub trait Service: Send + Sync + 'static {
    fn call<'a>(&'a self, method: &'a str, request: Bytes) -> BoxFuture<'a, Result<Reply>>;
}

/// Serves until it is dropped.
pub struct Server {
    _task: JoinSet<()>,
}

impl Server {
    /// The kubelet sees the `socket` at the path `seen_as`.
    pub fn start(socket: &Path, seen_as: String, service: Arc<dyn Service>) -> Result<Self> {
        let listener = UnixListener::bind(socket)?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, seen_as.clone(), service.clone()));
            }
        });
        Ok(Self { _task: task })
    }
}

async fn serve(stream: UnixStream, seen_as: String, service: Arc<dyn Service>) -> Result<()> {
    let answer = hyper::service::service_fn(move |request: Request<Incoming>| {
        let service = service.clone();
        async move {
            let method = request
                .uri()
                .path()
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_owned();
            let body = request.into_body().collect().await?.to_bytes();
            let reply = service
                .call(&method, body.slice(PREFIX.min(body.len())..))
                .await?;
            let body = StreamBody::new(frames(reply).map(Ok::<_, Infallible>));
            anyhow::Ok(
                Response::builder()
                    .header("content-type", CONTENT_TYPE)
                    .body(body)?,
            )
        }
    });
    let connection = TokioIo::new(with_valid_authority(stream, seen_as));
    Ok(
        hyper::server::conn::http2::Builder::new(TokioExecutor::new())
            .serve_connection(connection, answer)
            .await?,
    )
}

fn frames(reply: Reply) -> futures::stream::BoxStream<'static, Frame<Bytes>> {
    let status = |code: u16| {
        Frame::trailers(HeaderMap::from_iter([(
            http::HeaderName::from_static("grpc-status"),
            code.into(),
        )]))
    };
    match reply {
        Reply::One(message) => {
            futures::stream::iter([Frame::data(framed(&message)), status(OK)]).boxed()
        }
        Reply::Stream(message) => futures::stream::iter([Frame::data(framed(&message))])
            .chain(futures::stream::pending())
            .boxed(),
        Reply::NotFound => futures::stream::iter([status(NOT_FOUND)]).boxed(),
    }
}

fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message]
        .concat()
        .into()
}

/// The stream, with letters wherever the client has written `path`. See [`SOCKET_SUFFIX`].
fn with_valid_authority(stream: UnixStream, path: String) -> impl AsyncRead + AsyncWrite + Unpin {
    let (reader, writer) = stream.into_split();
    let chunks = ReaderStream::new(reader).map_ok(move |chunk| {
        let mut chunk = Vec::from(chunk);
        if let Some(at) = chunk
            .windows(path.len())
            .position(|bytes| bytes == path.as_bytes())
        {
            chunk[at..at + path.len()].fill(b'x');
        }
        Bytes::from(chunk)
    });
    tokio::io::join(StreamReader::new(chunks), writer)
}

/// Makes one call, whose answer says nothing but that it has worked.
pub async fn call(socket: &Path, method: &str, message: &impl Message) -> Result<()> {
    let stream = TokioIo::new(UnixStream::connect(socket).await?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    tokio::spawn(connection);
    let request =
        Request::post(format!("http://localhost/{method}")).header("content-type", CONTENT_TYPE);
    let response = sender
        .send_request(request.body(Full::new(framed(&message.encode_to_vec())))?)
        .await?;
    let (head, body) = response.into_parts();
    let trailers = body
        .collect()
        .await?
        .trailers()
        .cloned()
        .unwrap_or(head.headers);
    ensure!(
        trailers
            .get("grpc-status")
            .is_some_and(|status| status == "0"),
        "{method} failed: {trailers:?}"
    );
    Ok(())
}
