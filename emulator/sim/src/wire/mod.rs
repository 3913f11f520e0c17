//! HTTP and TLS over real byte streams, for the places where the emulator meets a program outside
//! this process.
//!
//! This file joins hyper and rustls to tower: [`serve`] answers one connection from a service, and
//! [`send`] sends one request over one. Both take any stream, so the caller decides which socket or
//! network it comes from. `front` adds a listening port with its certificate, and `token_router`
//! routes that port's requests by token. `trust` verifies servers, `websocket` streams a response
//! as messages, and `kubeconfig` tells a client how to connect.

mod front;
#[doc(hidden)]
pub mod kubeconfig;
mod token_router;
mod trust;
#[doc(hidden)]
pub mod websocket;

use std::{io, sync::Arc, time::Duration};

#[doc(hidden)]
pub use front::unseeded;
pub use front::{Certificate, Front, new_secret};
use futures::future::BoxFuture;
use http::{Request, Response, Version, header, uri::Scheme};
use hyper::{body::Incoming, client::conn, upgrade::OnUpgrade};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
#[doc(hidden)]
pub use token_router::TokenRouter;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tower::{BoxError, Service};
pub use trust::Trust;

use crate::{Body, HttpService};

/// Lets a long list go out in few system calls.
const SEND_BUFFER: usize = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// Any connection. The work is done on these, in futures that are boxed too, so that the program
/// has one copy of the code of hyper and rustls, and not one for each type of stream in each crate.
type AnyStream = Box<dyn Stream>;
type Pending<T> = BoxFuture<'static, Result<T, BoxError>>;

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, which loopback can do without"
)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The server's side of TLS.
#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// Presents a certificate, and offers HTTP/2 if `http2`. Certificate and key are PEM.
    pub fn new(certificate: &str, key: &str, http2: bool) -> Result<Self, BoxError> {
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes())?];
        let mut config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
        if http2 {
            config.alpn_protocols.push(b"h2".to_vec());
        }
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(Self(Arc::new(config).into()))
    }

    /// Completes the TLS handshake, and then answers requests as [`serve`] does.
    pub async fn serve(self, stream: impl Stream, service: HttpService) -> Result<(), BoxError> {
        self.serve_any(Box::new(stream), service).await
    }

    fn serve_any(self, stream: AnyStream, service: HttpService) -> Pending<()> {
        Box::pin(async move {
            let mut stream =
                tokio::time::timeout(HANDSHAKE_TIMEOUT, self.0.accept(stream)).await??;
            stream.get_mut().1.set_buffer_limit(Some(SEND_BUFFER));
            serve(stream, service).await
        })
    }
}

/// Answers the requests of one connection. Over HTTP/1.1, an error of `service` closes the
/// connection.
pub async fn serve(stream: impl Stream, service: HttpService) -> Result<(), BoxError> {
    serve_any(Box::new(stream), service).await
}

fn serve_any(stream: AnyStream, service: HttpService) -> Pending<()> {
    Box::pin(answer_all(stream, service))
}

async fn answer_all(stream: AnyStream, service: HttpService) -> Result<(), BoxError> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http2()
        .timer(TokioTimer::new())
        .max_concurrent_streams(1000);
    let upgrade = Arc::default();
    let adapter = Adapter {
        service,
        upgrade: Arc::clone(&upgrade),
    };
    builder
        .serve_connection_with_upgrades(TokioIo::new(stream), adapter)
        .await?;
    let Some(Upgrade {
        socket,
        messages,
        body,
    }) = upgrade.lock().take()
    else {
        return Ok(());
    };
    websocket::send(TokioIo::new(socket.await?), messages, body).await
}

/// Sends one request over a new connection. For an `https` URI it verifies the host by the
/// request's [`Trust`].
pub async fn send(stream: impl Stream, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    send_any(Box::new(stream), request).await
}

fn send_any(stream: AnyStream, request: Request<Body>) -> Pending<Response<Body>> {
    Box::pin(secure_and_exchange(stream, request))
}

async fn secure_and_exchange(
    stream: AnyStream,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    if request.uri().scheme() != Some(&Scheme::HTTPS) {
        return exchange(stream, request).await;
    }
    let host = request
        .uri()
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let name = ServerName::try_from(host.to_owned())?;
    let trust = request
        .extensions()
        .get::<Trust>()
        .unwrap_or(&Trust::Anyone);
    let connector = TlsConnector::from(Arc::new(trust.client_config()?));
    let secured = connector
        .connect(name, stream)
        .await
        .map_err(trust::explain)?;
    exchange(Box::new(secured), request).await
}

async fn exchange(
    stream: AnyStream,
    mut request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    if request.version() == Version::HTTP_2 {
        let (mut sender, connection) =
            conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        return Ok(sender.send_request(request).await?.map(Body::new));
    }
    let (mut sender, connection) = conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    // HTTP/1.1 has the host in a header, and only the path in the request line.
    if let Some(authority) = request.uri().authority() {
        let host = authority.as_str().parse()?;
        request.headers_mut().entry(header::HOST).or_insert(host);
    }
    *request.uri_mut() = request
        .uri()
        .path_and_query()
        .map_or("/", |path| path.as_str())
        .parse()?;
    Ok(sender.send_request(request).await?.map(Body::new))
}

/// A tower service as hyper wants it.
struct Adapter {
    service: HttpService,
    /// Filled in when a response has accepted a WebSocket.
    upgrade: Arc<Mutex<Option<Upgrade>>>,
}

/// What a connection goes on to do once HTTP has handed it over to a WebSocket.
struct Upgrade {
    socket: OnUpgrade,
    messages: websocket::Messages,
    body: Body,
}

impl hyper::service::Service<Request<Incoming>> for Adapter {
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Response<Body>>>;

    fn call(&self, mut request: Request<Incoming>) -> Self::Future {
        let socket = request.extensions_mut().remove::<OnUpgrade>();
        let answer = self.service.clone().call(request.map(Body::new));
        let upgrade = self.upgrade.clone();
        Box::pin(async move {
            let mut response = answer.await.map_err(io::Error::other)?;
            let messages = response.extensions_mut().remove::<websocket::Messages>();
            if let Some((socket, messages)) = socket.zip(messages) {
                *upgrade.lock() = Some(Upgrade {
                    socket,
                    messages,
                    body: std::mem::take(response.body_mut()),
                });
            }
            Ok(response)
        })
    }
}
