//! Measures what it costs to install the program, and to run it again after a change.
//!
//! The tracked files are copied to a temporary folder, so that each build starts with an empty
//! target folder. Downloads are fetched first, and do not count. The change is one more function in
//! node-tuning.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::usage;
use crate::workspace::{self, HEADLINES};

/// The file of node-tuning that gets one more line.
const CHANGED_FILE: &str = "scenarios/node-tuning/src/lib.rs";

pub fn run() -> Result<()> {
    let copy = tempfile::tempdir()?;
    let copy = copy.path();
    for file in workspace::tracked_files(&[])? {
        let from = workspace::root().join(&file);
        let to = copy.join(&file);
        fs::create_dir_all(to.parent().unwrap_or(copy))?;
        fs::copy(from, to)?;
    }
    workspace::succeed(cargo_in(copy).args(["fetch", "--locked"]))?;

    println!("| Work | Result |\n|---|---|");
    let install = measure(cargo_in(copy).args([
        "install",
        "--locked",
        "--path=scenarios",
        "--root=installed",
    ]))?;
    println!("| `cargo install` | {} |", install.in_minutes());
    println!(
        "| The program | {:.1} MB |",
        fs::metadata(copy.join("installed/bin/kubestage"))?.len() as f64 / 1e6
    );

    let first = measure(cargo_in(copy).args(["xtask", "e2e"]))?;
    println!("| The first `cargo xtask e2e` | {} |", first.in_minutes());
    let one_run = ["--exact", "--filter", HEADLINES[0]];
    let reruns = [("one headline", &one_run[..]), ("the whole suite", &[])];
    for (number, (name, options)) in reruns.into_iter().enumerate() {
        let source = fs::read_to_string(copy.join(CHANGED_FILE))?;
        fs::write(
            copy.join(CHANGED_FILE),
            format!("{source}/// A change.\npub fn change_{number}() {{}}\n"),
        )?;
        let again = measure(cargo_in(copy).args(["xtask", "e2e"]).args(options))?;
        println!(
            "| After a change to node-tuning, with {name} | {:.1} s |",
            again.real.as_secs_f64()
        );
    }
    Ok(())
}

/// cargo with the settings of a fresh machine.
fn cargo_in(checkout: &Path) -> Command {
    let mut cargo = workspace::cargo();
    cargo
        .current_dir(checkout)
        .env("CARGO_TARGET_DIR", checkout.join("target"))
        .env_remove("CARGO_INCREMENTAL");
    cargo.env("CARGO_TERM_QUIET", "true").stdout(Stdio::null());
    cargo
}

struct Times {
    processor: Duration,
    real: Duration,
}

impl Times {
    fn in_minutes(&self) -> String {
        let [processor, real] = [self.processor, self.real].map(|time| time.as_secs_f64() / 60.0);
        format!("{processor:.1} CPU minutes, {real:.1} by the clock")
    }
}

fn measure(command: &mut Command) -> Result<Times> {
    let before = usage::processor_time_of_children()?;
    let started = Instant::now();
    workspace::succeed(command)?;
    Ok(Times {
        processor: usage::processor_time_of_children()? - before,
        real: started.elapsed(),
    })
}
