//! Checks the `kind` backend's reuse of a cluster, on a machine where kind cannot boot.
//!
//! A script stands in for kind, and notes how it is called. It hands over a real control plane that
//! has a node and a default StorageClass, as a new kind cluster has. One run then leaves a mess,
//! and the next must find none of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Rig, expect};
use crate::command::output;
use crate::control_plane::ControlPlane;

/// kubestage calls it as `kind VERB cluster --name NAME --kubeconfig FILE`.
const KIND: &str = r#"#!/bin/sh
echo "$1" >> "$(dirname "$0")/calls"
[ "$1" = delete ] || cp "$REAL_KUBECONFIG" "$6"
"#;

pub(super) fn check(rig: &Rig) -> Result<()> {
    let plane = ControlPlane::start()?;
    let _controllers = plane.start_controllers()?;
    fs::write(rig.path("stock.yaml"), include_str!("stock.yaml"))?;
    output(
        plane
            .kubectl()
            .arg("create")
            .arg("--filename")
            .arg(rig.path("stock.yaml")),
    )?;
    fs::write(rig.path("runs.yaml"), include_str!("runs.yaml"))?;
    fs::write(rig.path("kind"), KIND)?;
    fs::set_permissions(rig.path("kind"), fs::Permissions::from_mode(0o755))?;
    let others = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths(
        [rig.path("")]
            .into_iter()
            .chain(std::env::split_paths(&others)),
    )?;

    let calls_of = |options: &[&str]| -> Result<String> {
        fs::write(rig.path("calls"), "")?;
        let mut command = Command::new(rig.program);
        command
            .arg("run")
            .arg(rig.path("runs.yaml"))
            .args(["--backend=kind", "--jobs=1", "--timeout=10m"])
            .args(options);
        command
            .env("PATH", &path)
            .env("REAL_KUBECONFIG", plane.kubeconfig());
        expect(&mut command, 0, "2 passed")?;
        Ok(fs::read_to_string(rig.path("calls"))?.replace('\n', " "))
    };
    let calls = calls_of(&[])?;
    ensure!(
        calls == "create delete ",
        "two runs did not share one kind cluster: {calls}"
    );
    let calls = calls_of(&["--filter=finds-nothing", "--seeds=2", "--fresh-cluster"])?;
    ensure!(
        calls == "create delete create delete ",
        "with --fresh-cluster, each run did not get its own: {calls}"
    );
    println!(
        "ok: a run on `kind` finds nothing of the run before it, and nothing of kind's own node"
    );
    Ok(())
}
