//! `cargo xtask record-tuning`: rewrites node-tuning's recorded cases with what OpenShift's own
//! operator does.
//!
//! `render` records the objects that the operator makes from a profile, and `webhook` its verdicts
//! on profiles. The operator listens on fixed ports of every interface. So this task first starts
//! itself again in a user and network namespace of its own, where there is only loopback.

mod render;
mod webhook;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// A statically linked cluster-node-tuning-operator, of the commit that the cases name.
    operator: PathBuf,
    /// Its manifests/20-performance-profile.crd.yaml. With it, the webhook's verdicts are recorded
    /// too, on the kube-apiserver on PATH.
    #[arg(long, value_name = "FILE")]
    crd: Option<PathBuf>,
    #[arg(long, hide = true)]
    isolated: bool,
}

pub fn run(args: &Args) -> Result<()> {
    if !args.isolated {
        let mut again = Command::new("unshare");
        again
            .args(["--user", "--map-root-user", "--net"])
            .arg(std::env::current_exe()?);
        return workspace::succeed(again.args(std::env::args_os().skip(1)).arg("--isolated"));
    }
    let operator = args
        .operator
        .canonicalize()
        .with_context(|| format!("cannot find {}", args.operator.display()))?;
    let cases = workspace::root().join("scenarios/node-tuning/tests/cases");
    render::record(&operator, &cases.join("render"))?;
    if let Some(crd) = &args.crd {
        workspace::succeed(Command::new("ip").args(["link", "set", "lo", "up"]))?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(webhook::record(&operator, crd, &cases.join("webhook.json")))?;
    }
    Ok(())
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_saphyr::from_str(&text).with_context(|| format!("cannot parse {}", path.display()))
}

fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    Ok(fs::write(
        path,
        serde_json::to_string_pretty(value)? + "\n",
    )?)
}
