//! `cargo xtask e2e`: builds the `kubestage` program, and runs it on the checkout's suite.
//!
//! Its arguments go to `kubestage run`, with `--strict`. Two variables make the program read the
//! scenarios from the checkout, and name this task in the commands that it suggests.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed on to `kubestage run`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let program = workspace::build("kubestage")?;
    let suite = workspace::root().join("scenarios/suite");
    let here = std::env::current_dir()?;
    let mut command = Command::new(&program);
    command.arg("run").args(&args.arguments);
    if !args.arguments.iter().any(|argument| argument == "--strict") {
        command.arg("--strict");
    }
    // A path from the working directory is shorter in reports.
    let shown = match suite.strip_prefix(here) {
        Ok(relative) if relative.is_dir() => relative,
        _ => &suite,
    };
    command.env("KUBESTAGE_SUITE", shown);
    command.env("KUBESTAGE_RUN_COMMAND", "cargo xtask e2e");
    // The program replaces this process, so that signals and the exit code are its own.
    Err(command.exec()).with_context(|| format!("cannot start {}", program.display()))
}
