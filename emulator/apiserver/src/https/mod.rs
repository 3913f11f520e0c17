//! Real sockets, on loopback only: the HTTPS front, and the dialer for webhooks.
//!
//! All of this needs a runtime with I/O and real time.

mod dialer;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::TryFutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use kubestage_sim::{Body, HttpService};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tower::Service;

pub use self::dialer::{connect, dial};

/// Lets a long list go out in few system calls.
const SEND_BUFFER: usize = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[allow(deprecated, reason = "ring has no post-quantum key exchange, which loopback can do without")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Runs `make` on a new thread, which no simulation has seeded, so that its entropy is real.
fn unseeded<T: Send>(make: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(make).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A random token that no seed decides.
pub fn new_secret() -> String {
    let bytes: [u8; 32] =
        unseeded(|| ring::rand::generate(&ring::rand::SystemRandom::new())).expect("the system has entropy").expose();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A server's certificate and key, with the authority made to sign it. All are PEM.
#[derive(Clone)]
#[non_exhaustive]
pub struct Certificate {
    /// What clients must trust.
    pub ca_pem: String,
    /// The server's certificate.
    pub certificate_pem: String,
    /// The server's private key.
    pub key_pem: String,
}

impl Certificate {
    /// Makes a certificate for host names and IP addresses.
    pub fn generate(hosts: &[&str]) -> io::Result<Self> {
        let generate = || -> Result<Self, rcgen::Error> {
            let mut authority = rcgen::CertificateParams::default();
            authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
            authority.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
            authority.distinguished_name.push(rcgen::DnType::CommonName, "kubestage-ca");
            let authority = rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate()?)?;
            let mut server =
                rcgen::CertificateParams::new(hosts.iter().map(|host| (*host).to_owned()).collect::<Vec<_>>())?;
            server.distinguished_name.push(rcgen::DnType::CommonName, "kubestage");
            server.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
            server.use_authority_key_identifier_extension = true;
            let key = rcgen::KeyPair::generate()?;
            Ok(Self {
                ca_pem: authority.pem(),
                certificate_pem: server.signed_by(&key, &authority)?.pem(),
                key_pem: key.serialize_pem(),
            })
        };
        unseeded(generate).map_err(io::Error::other)
    }

    fn acceptor(&self) -> Result<TlsAcceptor, tower::BoxError> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate_pem.as_bytes())?];
        let mut config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())?)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

/// A service that is always ready, on a port, over HTTP/1.1 and HTTP/2 with TLS. Dropping it closes the port and
/// every connection.
pub struct Front {
    address: SocketAddr,
    certificate: Certificate,
    accepting: JoinHandle<()>,
}

impl Front {
    /// Listens on `127.0.0.1`. Port 0 picks a free one.
    pub async fn bind(service: HttpService, port: u16) -> io::Result<Self> {
        Self::bind_to(service, (Ipv4Addr::LOCALHOST, port).into()).await
    }

    /// Listens on one address of this machine, such as that of a container bridge.
    pub async fn bind_to(service: HttpService, address: SocketAddr) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "refusing to listen on every interface"));
        }
        let listener = TcpListener::bind(address).await?;
        let certificate = Certificate::generate(&[&address.ip().to_string(), "localhost"])?;
        let (address, acceptor) = (listener.local_addr()?, certificate.acceptor().map_err(io::Error::other)?);
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(connections.spawn(serve(stream, acceptor.clone(), service.clone()))),
                    // Out of file descriptors, most likely: wait for a connection to end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, certificate, accepting })
    }

    /// Such as `https://127.0.0.1:6443`.
    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// The authority that clients must trust.
    pub fn ca_pem(&self) -> &str {
        &self.certificate.ca_pem
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, service: HttpService) -> Result<(), tower::BoxError> {
    stream.set_nodelay(true)?;
    let mut stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await??;
    stream.get_mut().1.set_buffer_limit(Some(SEND_BUFFER));
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().timer(TokioTimer::new()).max_concurrent_streams(1000);
    builder.serve_connection(TokioIo::new(stream), Adapter(service)).await
}

/// A tower service as hyper wants it.
struct Adapter(HttpService);

impl hyper::service::Service<Request<Incoming>> for Adapter {
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Response<Body>>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        Box::pin(self.0.clone().call(request.map(Body::new)).map_err(io::Error::other))
    }
}
