//! A Linux process as a [`System`]: credentials from files, sockets, TLS and signals.
//!
//! Each connection is a tracked task. On SIGTERM the listeners close, and the calls that are under
//! way may end.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::{BoxError, Router};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{System, with_causes};
use crate::{Host, LinuxHost};

/// How long a handshake, and the calls that are under way at the end, may take.
const PATIENCE: Duration = Duration::from_secs(5);

/// The process's connections, and its signal to stop.
#[derive(Clone)]
pub(super) struct Process {
    stop: CancellationToken,
    connections: TaskTracker,
}

impl System for Process {
    async fn client(&self, kubeconfig: Option<&Path>) -> Result<Client, BoxError> {
        client(kubeconfig).await.map_err(with_causes)
    }

    fn listen(
        &self,
        address: SocketAddr,
        router: Router,
        certificates: Option<&Path>,
    ) -> Result<(), BoxError> {
        let listener = bind(address).map_err(|error| format!("listening on {address}: {error}"))?;
        let what = if certificates.is_some() {
            "webhook"
        } else {
            "health checks"
        };
        tracing::info!("serving {what} on {}", listener.local_addr()?);
        tokio::spawn(
            self.clone()
                .accept(listener, router, certificates.map(Path::to_owned)),
        );
        Ok(())
    }

    fn check_certificate(&self, certificates: &Path) -> Result<(), BoxError> {
        tls(certificates).map(drop).map_err(with_causes)
    }

    fn host(&self, root: &Path) -> Result<Arc<dyn Host>, BoxError> {
        Ok(Arc::new(host(root)?))
    }

    async fn stopped(&self) {
        self.stop.cancelled().await;
    }
}

impl Process {
    pub fn new() -> Result<Self> {
        let stop = CancellationToken::new();
        #[cfg(unix)]
        for kind in [
            tokio::signal::unix::SignalKind::terminate(),
            tokio::signal::unix::SignalKind::interrupt(),
        ] {
            let mut signal = tokio::signal::unix::signal(kind)?;
            let stop = stop.clone();
            tokio::spawn(async move {
                signal.recv().await;
                tracing::info!("shutting down");
                stop.cancel();
            });
        }
        Ok(Self {
            stop,
            connections: TaskTracker::new(),
        })
    }

    /// Lets the calls that are under way end.
    pub async fn finish(&self) {
        self.stop.cancel();
        self.connections.close();
        let _ = tokio::time::timeout(PATIENCE, self.connections.wait()).await;
    }

    async fn accept(self, listener: TcpListener, router: Router, certificates: Option<PathBuf>) {
        while let Some(accepted) = self.stop.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((socket, _)) => {
                    self.connections.spawn(self.clone().serve_connection(
                        socket,
                        router.clone(),
                        certificates.clone(),
                    ));
                }
                // The process is most likely out of file descriptors, so wait for some to be freed.
                Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
    }

    async fn serve_connection(
        self,
        socket: TcpStream,
        router: Router,
        certificates: Option<PathBuf>,
    ) {
        // Nagle's algorithm would hold the end of an answer back until the caller's delayed
        // acknowledgement.
        let _ = socket.set_nodelay(true);
        let Some(folder) = certificates else {
            return self.answer(socket, router).await;
        };
        let handshake = async {
            anyhow::Ok(tokio::time::timeout(PATIENCE, tls(&folder)?.accept(socket)).await??)
        };
        match handshake.await {
            Ok(stream) => self.answer(stream, router).await,
            Err(error) => tracing::debug!("TLS handshake: {error:#}"),
        }
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        router: Router,
    ) {
        let builder = Builder::new(TokioExecutor::new());
        let mut connection = std::pin::pin!(
            builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        );
        if self
            .stop
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

pub(super) fn host(root: &Path) -> Result<LinuxHost> {
    ensure!(root.is_dir(), "--root {} is not a folder", root.display());
    Ok(LinuxHost::new(root))
}

async fn client(kubeconfig: Option<&Path>) -> Result<Client> {
    let config = match kubeconfig {
        Some(path) => {
            let kubeconfig = Kubeconfig::read_from(path)
                .with_context(|| format!("reading {}", path.display()))?;
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::incluster().context("not in a pod, and no --kubeconfig was given")?,
    };
    Ok(Client::try_from(config)?)
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Loads the certificate. It is called for each connection, so that a certificate which comes late
/// or is renewed needs no restart.
fn tls(folder: &Path) -> Result<TlsAcceptor> {
    let certificate = folder.join("tls.crt");
    let chain = CertificateDer::pem_file_iter(&certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("reading {}", certificate.display()))?;
    let key = folder.join("tls.key");
    let key =
        PrivateKeyDer::from_pem_file(&key).with_context(|| format!("reading {}", key.display()))?;
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum algorithms, but builds without a C++ toolchain"
    )]
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::ring::default_provider().into(),
    )
    .with_safe_default_protocol_versions()?
    .with_no_client_auth()
    .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}
