//! `cargo xtask conformance`: the API server's recorded cases, against a server on a socket.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::control_plane::{ControlPlane, output};
use crate::served::Served;
use crate::workspace;

/// The file of the cases that need the ServiceAccount admission plugin.
const PLUGIN_CASES: &str = "service-accounts";

#[derive(clap::Args)]
pub struct Args {
    /// Names of files in emulator/apiserver/cases [default: all]
    files: Vec<String>,
    /// Rewrite what the cases expect with what the real server answers.
    #[arg(long)]
    record: bool,
    /// Use `kubestage serve`, with --api-only and then with --topology none.
    #[arg(long, conflicts_with = "record")]
    served: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let mut files = args.files.clone();
    if files.is_empty() {
        for entry in fs::read_dir(workspace::root().join("emulator/apiserver/cases"))? {
            files.extend(entry?.file_name().to_str().and_then(|name| name.strip_suffix(".json")).map(str::to_owned));
        }
    }
    if args.served {
        let program = workspace::build("kubestage")?;
        for mode in ["--api-only", "--topology=none"] {
            println!("kubestage serve {mode}");
            replay(&Served::start(&program, &[mode])?.kubeconfig(), &files, false)?;
        }
        return Ok(());
    }
    if output(Command::new("etcd").arg("--version"))?.contains("Version: 3.4")
        && files.iter().any(|name| name == "watch-list")
    {
        println!("leaving out watch-list: streaming lists need etcd 3.5.13 or later");
        files.retain(|name| name != "watch-list");
    }
    let (with_plugin, without): (Vec<_>, Vec<_>) = files.into_iter().partition(|name| name == PLUGIN_CASES);
    if !without.is_empty() {
        replay(&ControlPlane::start()?.kubeconfig(), &without, args.record)?;
    }
    if !with_plugin.is_empty() {
        replay(&ControlPlane::start_with(&[])?.kubeconfig(), &with_plugin, args.record)?;
    }
    Ok(())
}

fn replay(kubeconfig: &Path, files: &[String], record: bool) -> Result<()> {
    let mut view = Command::new("kubectl");
    view.arg("--kubeconfig").arg(kubeconfig).args(["config", "view", "--raw", "--flatten", "--output=json"]);
    let mut test = workspace::cargo();
    test.args([
        "test",
        "--workspace",
        "--test=apiserver",
        "--",
        "--nocapture",
        "the_server_answers_as_kube_apiserver_did",
    ]);
    test.env("KUBESTAGE_CONFORMANCE_SERVER", output(&mut view)?).env("KUBESTAGE_CONFORMANCE_FILES", files.join(","));
    if record {
        test.env("KUBESTAGE_CONFORMANCE_RECORD", "1");
    }
    ensure!(test.status()?.success(), "the server and the cases disagree");
    Ok(())
}
