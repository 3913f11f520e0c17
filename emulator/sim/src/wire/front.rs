//! An HTTPS server on a port of this machine, with keys and tokens that no seed decides.
//!
//! Each [`Front`] makes a certificate authority of its own, and a certificate for its address. Any
//! local user can reach a real port, and a run's seed is printed for all to see. So every secret
//! here is made on a fresh thread, whose entropy is the system's.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::net::{TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::Acceptor;
use crate::HttpService;

/// Runs `make` on a new thread, which no simulation has seeded, so that its entropy is real.
pub fn unseeded<T: Send>(make: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(make).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// A random token that no seed decides.
pub fn new_secret() -> String {
    let bytes: [u8; 32] = unseeded(|| ring::rand::generate(&ring::rand::SystemRandom::new()))
        .expect("the system has entropy")
        .expose();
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
            authority
                .distinguished_name
                .push(rcgen::DnType::CommonName, "kubestage-ca");
            let authority =
                rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate()?)?;
            let mut server = rcgen::CertificateParams::new(
                hosts
                    .iter()
                    .map(|host| (*host).to_owned())
                    .collect::<Vec<_>>(),
            )?;
            server
                .distinguished_name
                .push(rcgen::DnType::CommonName, "kubestage");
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
}

/// A service that is always ready, on a port, over HTTP/1.1 and HTTP/2 with TLS. Dropping it closes
/// the port and every connection.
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
        Self::open(service, address)
    }

    pub(crate) fn open(service: HttpService, address: SocketAddr) -> io::Result<Self> {
        if address.ip().is_unspecified() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "refusing to listen on every interface",
            ));
        }
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(1024)?;
        let certificate = Certificate::generate(&[&address.ip().to_string(), "localhost"])?;
        let address = listener.local_addr()?;
        let acceptor = Acceptor::new(&certificate.certificate_pem, &certificate.key_pem, true);
        let acceptor = acceptor.map_err(io::Error::other)?;
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        drop(connections.spawn(serve(stream, acceptor.clone(), service.clone())))
                    }
                    // Out of file descriptors, most likely: wait for a connection to end.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
                // Forget the connections that have ended.
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self {
            address,
            certificate,
            accepting,
        })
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

async fn serve(
    stream: TcpStream,
    acceptor: Acceptor,
    service: HttpService,
) -> Result<(), tower::BoxError> {
    stream.set_nodelay(true)?;
    acceptor.serve(stream, service).await
}
