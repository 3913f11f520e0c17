//! The `node-tuning` program.

mod files;
mod serve;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};
use node_tuning::render::{self, OwnerRef};
use node_tuning::{LinuxHost, agent, manifests, operator};
use tracing_subscriber::EnvFilter;

use files::Assets;

/// Must be set for `render-bootcmd-mc`, whose result is right only on a machine like the pool's.
const SAFE_ENV: &str = "CLUSTER_NODE_TUNED_BOOTSTRAP_SAFE_ENV";

/// A node tuning operator, webhook and node agent for OpenShift.
#[derive(Parser)]
#[command(name = "node-tuning", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controllers and the validating webhook.
    Operator {
        #[command(flatten)]
        config: operator::Config,
        #[command(flatten)]
        process: serve::Process,
        #[command(flatten)]
        serving: serve::Serving,
    },
    /// Apply one node's TuneD profile, and keep it applied.
    Agent {
        #[command(flatten)]
        config: agent::Config,
        #[command(flatten)]
        process: serve::Process,
        /// Where the file system of the machine to tune is mounted.
        #[arg(long)]
        root: PathBuf,
    },
    /// Apply the profile that the agent last saved, without a cluster.
    ApplySaved {
        /// Where the file system of the machine to tune is mounted.
        #[arg(long)]
        root: PathBuf,
    },
    /// Turn the PerformanceProfiles among an installer's manifests into the operator's objects.
    Render {
        #[command(flatten)]
        assets: Assets,
        /// How the objects point back at their profile.
        #[arg(long, env = "OWNER_REF", default_value = "label-name")]
        owner_ref: OwnerRef,
    },
    /// Work out a pool's kernel arguments from this machine's CPUs, as a MachineConfig.
    RenderBootcmdMc {
        #[command(flatten)]
        assets: Assets,
        /// The pool.
        #[arg(long, env = "MCP_NAME")]
        mcp_name: String,
        /// Where the file system of the machine to read is mounted.
        #[arg(long, default_value = "/")]
        root: PathBuf,
        /// The version to stamp on the MachineConfig.
        #[arg(long, env = "RELEASE_VERSION", default_value = env!("CARGO_PKG_VERSION"))]
        release_version: String,
    },
    /// Print the manifests that install the operator.
    Manifests {
        #[command(flatten)]
        config: operator::Config,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,node_tuning=info".into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Operator { config, process, serving } => serve::operator(config, process, serving),
        Command::Agent { config, process, root } => serve::agent(config, process, host(root)?),
        Command::ApplySaved { root } => {
            if agent::apply_saved(&host(root)?)?.is_none() {
                tracing::info!("no profile has been saved on this machine");
            }
            Ok(())
        }
        Command::Render { assets, owner_ref } => assets.process(|inputs| render::render(inputs, owner_ref)),
        Command::RenderBootcmdMc { assets, mcp_name, root, release_version } => {
            ensure!(
                std::env::var_os(SAFE_ENV).is_some(),
                "this command reads this machine's CPUs and runs the profiles' `exec` functions; set {SAFE_ENV} to agree"
            );
            let host = host(root)?;
            assets.process(|inputs| render::render_bootcmd_mc(inputs, &mcp_name, &host, &release_version))
        }
        Command::Manifests { config } => {
            let manifests = manifests::install(&config.image, &config.release_version);
            manifests.iter().try_for_each(|manifest| write!(std::io::stdout(), "---\n{}", manifest.text))?;
            Ok(())
        }
    }
}

fn host(root: PathBuf) -> Result<LinuxHost> {
    ensure!(root.is_dir(), "--root {} is not a folder", root.display());
    Ok(LinuxHost::new(root))
}
