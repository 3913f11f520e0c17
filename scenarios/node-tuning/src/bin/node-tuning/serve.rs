//! The process around the operator and the agent: credentials, sockets, TLS, leader election and signals.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube_lease_manager::LeaseManagerBuilder;
use kubestage_openshift::names::NODE_TUNING_NAMESPACE;
use node_tuning::{LinuxHost, agent, operator, webhook};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const LEASE: &str = "node-tuning-operator-lock";
/// How long a handshake, and each step of the shutdown, may take.
const PATIENCE: Duration = Duration::from_secs(5);

/// Settings of both long-running commands.
#[derive(clap::Args)]
pub struct Process {
    /// The cluster's kubeconfig. The default is the pod's service account; ~/.kube/config is never read.
    #[arg(long, env = "KUBECONFIG")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve /healthz and /readyz.
    #[arg(long)]
    health_address: Option<SocketAddr>,
}

/// Settings of the operator's process.
#[derive(clap::Args)]
pub struct Serving {
    /// Run the controllers only while holding a Lease. The webhook is served either way.
    #[arg(long)]
    leader_elect: bool,
    /// This copy's name in the Lease. The default is random.
    #[arg(long, env = "POD_NAME")]
    identity: Option<String>,
    /// The folder with the webhook's tls.crt and tls.key. Without it there is no webhook.
    #[arg(long)]
    webhook_cert_dir: Option<PathBuf>,
    /// Where to serve the webhook.
    #[arg(long, default_value = "127.0.0.1:4343", requires = "webhook_cert_dir")]
    webhook_address: SocketAddr,
}

#[tokio::main(flavor = "current_thread")]
pub async fn operator(config: operator::Config, process: Process, serving: Serving) -> Result<()> {
    let servers = Servers::new()?;
    let client = process.client().await?;
    if let Some(folder) = &serving.webhook_cert_dir {
        if let Err(error) = tls(folder) {
            tracing::warn!("the webhook cannot answer yet: {error:#}");
        }
        servers
            .start("webhook", serving.webhook_address, webhook::router(client.clone()), Some(folder.clone()))
            .await?;
    }
    process.serve_health(&servers, serving.webhook_cert_dir.clone()).await?;

    let controllers = operator::run(client.clone(), config);
    let result = if serving.leader_elect {
        while_leading(client, serving.identity, controllers, &servers.stop).await
    } else {
        servers.stop.run_until_cancelled(controllers).await;
        Ok(())
    };
    servers.finish().await;
    result
}

#[tokio::main(flavor = "current_thread")]
pub async fn agent(config: agent::Config, process: Process, host: LinuxHost) -> Result<()> {
    let servers = Servers::new()?;
    let client = process.client().await?;
    process.serve_health(&servers, None).await?;
    servers.stop.run_until_cancelled(agent::run(client, Arc::new(host), config)).await;
    servers.finish().await;
    Ok(())
}

/// Waits for the Lease, works while it is held, and gives it up on the way out so that a successor need not wait.
async fn while_leading(
    client: Client,
    identity: Option<String>,
    work: impl Future<Output = ()>,
    stop: &CancellationToken,
) -> Result<()> {
    let mut builder = LeaseManagerBuilder::new(client, LEASE).with_namespace(NODE_TUNING_NAMESPACE);
    if let Some(identity) = identity {
        builder = builder.with_identity(identity);
    }
    let Some(manager) = stop.run_until_cancelled(builder.with_duration(60).with_grace(20).build()).await else {
        return Ok(());
    };
    let (mut leading, renewal) = manager.with_context(|| format!("creating the Lease {LEASE}"))?.watch().await;
    let term = async {
        tracing::info!("waiting for the Lease {LEASE}");
        leading.wait_for(|leading| *leading).await.context("leader election stopped")?;
        tracing::info!("leading");
        tokio::select! {
            () = work => Ok(()),
            _ = leading.wait_for(|leading| !leading) => bail!("lost the Lease {LEASE}"),
        }
    };
    let result = stop.run_until_cancelled(term).await.unwrap_or(Ok(()));
    drop(leading);
    if !matches!(tokio::time::timeout(PATIENCE, renewal).await, Ok(Ok(Ok(_)))) {
        tracing::warn!("could not release the Lease {LEASE}");
    }
    result
}

impl Process {
    async fn client(&self) -> Result<Client> {
        let config = match &self.kubeconfig {
            Some(path) => {
                let kubeconfig = Kubeconfig::read_from(path).with_context(|| format!("reading {}", path.display()))?;
                kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?
            }
            None => kube::Config::incluster().context("not in a pod, and no --kubeconfig was given")?,
        };
        Ok(Client::try_from(config)?)
    }

    /// Ready means that the webhook, if there is one, has its certificate.
    async fn serve_health(&self, servers: &Servers, certificates: Option<PathBuf>) -> Result<()> {
        let Some(address) = self.health_address else { return Ok(()) };
        let ready = move || async move {
            match certificates.as_deref().map(tls) {
                Some(Err(error)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")),
                _ => (StatusCode::OK, "ok".to_owned()),
            }
        };
        let router = Router::new().route("/healthz", get(|| async { "ok" })).route("/readyz", get(ready));
        servers.start("health checks", address, router, None).await
    }
}

/// Read for each connection, so that a renewed certificate needs no restart.
fn tls(folder: &Path) -> Result<TlsAcceptor> {
    let (certificate, key) = (folder.join("tls.crt"), folder.join("tls.key"));
    let chain = CertificateDer::pem_file_iter(&certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("reading {}", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_file(&key).with_context(|| format!("reading {}", key.display()))?;
    #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but builds without a C++ toolchain")]
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}

/// The process's listeners, and its signal to stop.
#[derive(Clone)]
struct Servers {
    stop: CancellationToken,
    connections: TaskTracker,
}

impl Servers {
    fn new() -> Result<Self> {
        let stop = CancellationToken::new();
        #[cfg(unix)]
        for kind in [tokio::signal::unix::SignalKind::terminate(), tokio::signal::unix::SignalKind::interrupt()] {
            let (mut signal, stop) = (tokio::signal::unix::signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signal.recv().await;
                tracing::info!("shutting down");
                stop.cancel();
            });
        }
        Ok(Self { stop, connections: TaskTracker::new() })
    }

    async fn start(
        &self,
        what: &str,
        address: SocketAddr,
        router: Router,
        certificates: Option<PathBuf>,
    ) -> Result<()> {
        let listener = TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))?;
        tracing::info!("serving {what} on {}", listener.local_addr()?);
        let servers = self.clone();
        tokio::spawn(async move {
            while let Some(accepted) = servers.stop.run_until_cancelled(listener.accept()).await {
                match accepted {
                    Ok((socket, _)) => {
                        servers.connections.spawn(servers.clone().accept(socket, router.clone(), certificates.clone()));
                    }
                    // Most likely out of file descriptors, which passes.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(())
    }

    async fn accept(self, socket: TcpStream, router: Router, certificates: Option<PathBuf>) {
        let Some(folder) = certificates else { return self.answer(socket, router).await };
        let handshake = async { anyhow::Ok(tokio::time::timeout(PATIENCE, tls(&folder)?.accept(socket)).await??) };
        match handshake.await {
            Ok(stream) => self.answer(stream, router).await,
            Err(error) => tracing::debug!("TLS handshake: {error:#}"),
        }
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
        let builder = Builder::new(TokioExecutor::new());
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
        if self.stop.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    /// Lets the calls that are under way end.
    async fn finish(&self) {
        self.stop.cancel();
        self.connections.close();
        let _ = tokio::time::timeout(PATIENCE, self.connections.wait()).await;
    }
}
