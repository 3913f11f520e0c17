//! The checkout, and the programs that are built from it.
//!
//! The root is found from this crate's own folder, so a task works from any directory. Programs are
//! built by running cargo, whose JSON messages say where each executable is.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::command::output;

/// The runs that have the tag `headline`.
pub const HEADLINES: [&str; 4] = [
    "day0/profile-on-sno/4.16",
    "day0/profile-on-compact/4.16",
    "nodes/concurrent-numa/together",
    "upgrade/scheduler-policy/fixed",
];

/// Checks what a run of the headline scenarios printed.
pub fn expect_headlines_to_pass(printed: &str) -> Result<()> {
    let summary = format!("{} passed, 0 failed", HEADLINES.len());
    ensure!(
        printed.contains(&summary),
        "expected `{summary}` in:\n{printed}"
    );
    Ok(())
}

/// Prints what `kubestage run` printed, without the line for each run that passed.
pub fn print_all_but_passes(printed: &str) {
    for line in printed.lines().filter(|line| !line.starts_with("PASS")) {
        println!("{line}");
    }
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is a folder of the workspace")
}

/// The files that git tracks and that match one of `patterns`, as paths from the root.
pub fn tracked_files(patterns: &[&str]) -> Result<Vec<String>> {
    let listed = output(
        Command::new("git")
            .current_dir(root())
            .arg("ls-files")
            .args(patterns),
    )?;
    Ok(listed.lines().map(str::to_owned).collect())
}

/// cargo, in the workspace.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    // `cargo run` sets these to describe xtask's package. Build scripts that watch them would run
    // again.
    let is_about_xtask = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_about_xtask))
    {
        command.env_remove(name);
    }
    command
}

/// Builds one of the workspace's programs, and says where it is.
pub fn build(program: &str) -> Result<PathBuf> {
    build_with(cargo(), program, &["--workspace"])
}

/// Builds a program as `cargo install` does: optimised, and without the features that only xtask
/// turns on.
pub fn build_as_installed(program: &str) -> Result<PathBuf> {
    let options = [
        "--package=kubestage-scenarios",
        "--package=kubestage-node-tuning",
        "--release",
        "--locked",
    ];
    build_with(cargo(), program, &options)
}

/// Builds a program with `command`, which is [`cargo`], and with these options of `cargo build`.
pub fn build_with(mut command: Command, program: &str, options: &[&str]) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }
    command
        .args([
            "build",
            "--message-format=json-render-diagnostics",
            "--bin",
            program,
        ])
        .args(options);
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .context("cannot start cargo")?;
    ensure!(output.status.success(), "{program} did not build");
    let mut messages = output.stdout.split(|byte| *byte == b'\n');
    let artifact = messages.find_map(|message| serde_json::from_slice::<Artifact>(message).ok());
    Ok(artifact
        .with_context(|| format!("cargo did not say where {program} is"))?
        .executable)
}

/// Runs `command` with its output showing, and fails if it does.
pub fn succeed(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
