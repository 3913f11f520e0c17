//! Builds and tries the container image of a release.
//!
//! The image holds the contents of the release's archive. It is published as a file for
//! `docker load`, which a site without a network can carry in too.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::output;
use crate::workspace;

const TAG: &str = concat!("kubestage:", env!("CARGO_PKG_VERSION"));

/// Builds the image from the archive's `contents`, and writes it to `saved`, which ends in
/// `.tar.gz`.
pub(super) fn build(contents: &Path, base: Option<&str>, saved: &Path) -> Result<()> {
    let mut build = Command::new("docker");
    build
        .args(["build", "--quiet", "--tag", TAG, "--file"])
        .arg(workspace::root().join("scenarios/Dockerfile"));
    build.args(base.map(|base| format!("--build-arg=BASE={base}")));
    output(build.arg(contents))?;

    let uncompressed = saved.with_extension("");
    output(
        Command::new("docker")
            .args(["save", TAG, "--output"])
            .arg(&uncompressed),
    )?;
    output(Command::new("gzip").arg(&uncompressed))?;
    Ok(())
}

/// Loads the saved image, and runs the headlines in it with no network: as its own user, and as
/// ours with a volume.
pub(super) fn check(saved: &Path) -> Result<()> {
    output(Command::new("docker").args(["image", "rm", TAG]))?;
    output(Command::new("docker").args(["load", "--input"]).arg(saved))?;

    let work = tempfile::tempdir()?;
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    let volume = format!("--volume={}:/work", work.path().display());
    let run = |options: &[&str], arguments: &[&str]| {
        let mut docker = Command::new("docker");
        docker.args(["run", "--rm", "--network=none"]).args(options);
        output(
            docker
                .args([TAG, "run", "--strict", "--tag=headline"])
                .args(arguments),
        )
    };
    workspace::expect_headlines_to_pass(&run(&[], &[])?)?;
    run(&[&user, &volume], &["--out=reports"])?;
    ensure!(
        fs::exists(work.path().join("reports/report.html"))?,
        "the image wrote no report to its volume"
    );
    println!("ok: the headlines pass in the image {TAG}");
    Ok(())
}
