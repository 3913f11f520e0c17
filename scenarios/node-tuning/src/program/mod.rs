//! The `node-tuning` program: its command line, leader election and health port.
//!
//! The program reaches the world through a [`System`]. [`main`] runs it as a Linux process, with
//! real sockets and signals. [`run`] runs the same code on a `System` of the caller's, so that
//! another program can link it in.
//!
//! `cli` parses the command line, `serve` runs the operator and the agent, and `files` serves the
//! commands that work on folders.

mod cli;
mod files;
mod leader;
mod process;
mod serve;

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::{BoxError, Router};
use clap::Parser;
use kube::Client;
use serde_json::Value;
use tracing_subscriber::EnvFilter;

use crate::render::{self, Output};
use crate::{Host, agent, manifests};
use cli::{Cli, Command, OnFiles, OnSystem, RenderFlags};
use process::Process;

/// Must be set before a render runs the `exec` functions of a profile.
const SAFE_ENV: &str = "CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV";

/// What the program needs from the place where it runs.
pub trait System: Send + Sync + 'static {
    /// A client with the credentials of a kubeconfig file, or else with those of the pod's service
    /// account.
    fn client(
        &self,
        kubeconfig: Option<&Path>,
    ) -> impl Future<Output = Result<Client, BoxError>> + Send;

    /// Serves `router` until the program ends. `certificates` is a folder with `tls.crt` and
    /// `tls.key`, and asks for TLS.
    fn listen(
        &self,
        address: SocketAddr,
        router: Router,
        certificates: Option<&Path>,
    ) -> Result<(), BoxError>;

    /// Fails while a listener could not answer with the certificate in this folder, which may yet
    /// be issued.
    fn check_certificate(&self, certificates: &Path) -> Result<(), BoxError>;

    /// The machine whose file system is mounted at `root`.
    fn host(&self, root: &Path) -> Result<Arc<dyn Host>, BoxError>;

    /// Resolves once the program is asked to stop.
    fn stopped(&self) -> impl Future<Output = ()> + Send;
}

/// Runs the program as this process.
pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,node_tuning=info".into()),
        )
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let result = match command {
        Command::OnSystem(command) => on_this_process(command),
        Command::OnFiles(command) => on_files(command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs the operator or the agent on `system`. `args` lacks the program's name, and `env` is its
/// whole environment.
pub async fn run(
    system: impl System,
    args: &[String],
    env: &BTreeMap<String, String>,
) -> Result<(), BoxError> {
    match cli::parse::<Cli>(args, env)?.command {
        Command::OnSystem(command) => on_system(Arc::new(system), command)
            .await
            .map_err(with_causes),
        Command::OnFiles(_) => {
            Err("this command works on files, which only the executable has".into())
        }
    }
}

/// What the `render` command makes of `inputs` on `host`. `flags` are the command's, without those
/// that name folders.
pub fn render(
    flags: &[String],
    inputs: &[Value],
    host: &dyn Host,
) -> Result<Vec<Output>, BoxError> {
    Ok(cli::parse::<RenderFlags>(flags, &BTreeMap::new())?.render(inputs, host)?)
}

#[tokio::main(flavor = "current_thread")]
async fn on_this_process(command: OnSystem) -> Result<()> {
    let process = Arc::new(Process::new()?);
    let result = on_system(process.clone(), command).await;
    process.finish().await;
    result
}

async fn on_system(system: Arc<impl System>, command: OnSystem) -> Result<()> {
    match command {
        OnSystem::Operator(flags) => serve::operator(system, flags).await,
        OnSystem::Agent(flags) => serve::agent(system, flags).await,
        OnSystem::OpenshiftTuned(flags) => serve::agent(system, flags.into()).await,
        OnSystem::ApplySaved { root } => {
            let host = system.host(&root).map_err(anyhow::Error::from_boxed)?;
            if agent::apply_saved(&*host)?.is_none() {
                tracing::info!("no profile has been saved on this machine");
            }
            Ok(())
        }
    }
}

fn on_files(command: OnFiles) -> Result<()> {
    let may_exec = std::env::var_os(SAFE_ENV).is_some();
    match command {
        OnFiles::Render {
            assets,
            flags,
            root,
        } => {
            let host = process::host(&root)?.allowing_exec(may_exec);
            assets.process(|inputs| flags.render(inputs, &host))
        }
        OnFiles::RenderBootcmdMc {
            assets,
            mcp_name,
            root,
            release_version,
        } => {
            ensure!(
                may_exec,
                "this command reads this machine's CPUs and runs the profiles' `exec` functions; set {SAFE_ENV} to agree"
            );
            let host = process::host(&root)?;
            assets.process(|inputs| {
                render::render_bootcmd_mc(inputs, &mcp_name, &host, &release_version)
            })
        }
        OnFiles::Manifests { config } => {
            let manifests = manifests::install(&config.image, &config.release_version);
            manifests
                .iter()
                .try_for_each(|manifest| write!(std::io::stdout(), "---\n{}", manifest.text))?;
            Ok(())
        }
    }
}

/// An error whose message has its causes too, as the executable prints it.
fn with_causes(error: anyhow::Error) -> BoxError {
    format!("{error:#}").into()
}
