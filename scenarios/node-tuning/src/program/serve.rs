//! The two long-running commands, `operator` and `agent`.
//!
//! Each opens its ports, and then works until it is asked to stop. The operator's ports open before
//! the leader election, so a copy that waits for the Lease still answers its probes and webhook
//! calls.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Error, Result};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use futures::FutureExt;

use super::System;
use super::cli::{AgentFlags, OperatorFlags};
use super::leader;
use crate::{agent, operator, webhook};

/// Serves the webhook and the health port, and runs the controllers.
pub(super) async fn operator(system: Arc<impl System>, flags: OperatorFlags) -> Result<()> {
    let client = system
        .client(flags.common.kubeconfig.as_deref())
        .await
        .map_err(Error::from_boxed)?;
    let release = flags.switches.release(&flags.config.release_version);
    if let Some(folder) = &flags.webhook_cert_dir {
        if let Err(error) = system.check_certificate(folder) {
            tracing::warn!("the webhook cannot answer yet: {error}");
        }
        let router = webhook::router_for(&flags.config.release_version, client.clone());
        system
            .listen(flags.webhook_address, router, Some(folder))
            .map_err(Error::from_boxed)?;
    }
    serve_health(&system, flags.common.health_address, flags.webhook_cert_dir)?;

    let controllers = operator::run_as(release, client.clone(), flags.config);
    if flags.leader_elect {
        return leader::while_leading(client, flags.identity, controllers, system.stopped()).await;
    }
    until_stopped(&*system, controllers).await;
    Ok(())
}

pub(super) async fn agent(system: Arc<impl System>, flags: AgentFlags) -> Result<()> {
    let host = system.host(&flags.root).map_err(Error::from_boxed)?;
    let client = system
        .client(flags.common.kubeconfig.as_deref())
        .await
        .map_err(Error::from_boxed)?;
    serve_health(&system, flags.common.health_address, None)?;

    let node_client = flags.node_kubeconfig.map(|kubeconfig| -> agent::Connect {
        let system = system.clone();
        Box::new(move || {
            let system = system.clone();
            let kubeconfig = kubeconfig.clone();
            async move { system.client(Some(&kubeconfig)).await }.boxed()
        })
    });
    until_stopped(
        &*system,
        agent::run_with(client, node_client, host, flags.config),
    )
    .await;
    Ok(())
}

async fn until_stopped(system: &impl System, work: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = system.stopped() => {}
        () = work => {}
    }
}

/// Ready means that the webhook, if there is one, has its certificate.
fn serve_health(
    system: &Arc<impl System>,
    address: Option<SocketAddr>,
    certificates: Option<PathBuf>,
) -> Result<()> {
    let Some(address) = address else {
        return Ok(());
    };
    let checker = system.clone();
    let ready = move || async move {
        match certificates.map(|folder| checker.check_certificate(&folder)) {
            Some(Err(error)) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
            _ => (StatusCode::OK, "ok".to_owned()),
        }
    };
    let router = Router::new()
        .route("/healthz", get(|| async { "ok" }))
        .route("/readyz", get(ready));
    system
        .listen(address, router, None)
        .map_err(Error::from_boxed)
}
