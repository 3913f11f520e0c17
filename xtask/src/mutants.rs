//! `cargo xtask mutants`: how many of the bugs that cargo-mutants plants in node-tuning do the
//! scenarios catch?
//!
//! cargo-mutants changes the source in place, so that it builds in the checkout's own target
//! folder, and undoes each change itself, also on Ctrl-C. The only tests are the scenarios: no unit
//! test has a say. The test harness cannot stop at its first failure, so cargo starts it through
//! [`until_failure`], which can.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde::Deserialize;

use crate::command::output;
use crate::workspace;

const SOURCE: &str = "scenarios/node-tuning/src";
/// The bundled suite, and the scenarios for what only the executable does.
const TESTS: [&str; 2] = ["--test=suite", "--test=executable"];
/// A mutant has timed out when the scenarios take so many times as long as they do without it.
const TIMEOUT_FACTOR: u32 = 3;

#[derive(clap::Args)]
pub struct Args {
    /// Tries every Nth mutant, from the Kth on. K counts from 0.
    #[arg(long, value_name = "K/N", default_value = "0/8")]
    shard: String,
    /// Runs this test program, and stops it at its first failure.
    #[arg(long, hide = true, num_args = 1.., allow_hyphen_values = true)]
    until_failure: Vec<OsString>,
}

/// The counts in cargo-mutants' `outcomes.json`.
#[derive(Deserialize)]
struct Outcomes {
    caught: u32,
    missed: u32,
    timeout: u32,
    unviable: u32,
}

pub fn run(args: &Args) -> Result<()> {
    if let [program, arguments @ ..] = &args.until_failure[..] {
        return until_failure(Command::new(program).args(arguments));
    }
    output(workspace::cargo().args(["mutants", "--version"]))
        .context("run `cargo install --locked cargo-mutants`")?;
    ensure!(
        source_is_committed()?,
        "{SOURCE} is about to be changed in place; commit what is in it first"
    );
    let runner = serde_json::json!([std::env::current_exe()?, "mutants", "--until-failure"]);
    let runner = format!("--config=target.'cfg(all())'.runner={runner}");
    let timeout = TIMEOUT_FACTOR * time_unmutated(&runner)?;

    let out = workspace::root().join("target");
    mutate(args, &runner, timeout, &out)?;
    ensure!(
        source_is_committed()?,
        "a mutant was left in {SOURCE}; `git restore {SOURCE}` removes it"
    );
    summarize(&out.join("mutants.out"))
}

fn source_is_committed() -> Result<bool> {
    let changes = output(Command::new("git").current_dir(workspace::root()).args([
        "status",
        "--porcelain",
        SOURCE,
    ]))?;
    Ok(changes.trim().is_empty())
}

/// Times the scenarios without a mutant. cargo-mutants' own first run would select one package, and
/// so build every dependency again with other features.
fn time_unmutated(runner: &str) -> Result<Duration> {
    workspace::succeed(
        workspace::cargo()
            .args(["test", "--workspace", "--no-run"])
            .args(TESTS),
    )?;
    let started = Instant::now();
    let mut tests = workspace::cargo();
    tests
        .args(["test", "--workspace", runner])
        .args(TESTS)
        .env("KUBESTAGE_REQUIRE_ISOLATION", "1");
    let ran = tests.output().context("cannot start cargo")?;
    ensure!(
        ran.status.success(),
        "the scenarios fail without any mutant:\n{}",
        String::from_utf8_lossy(&ran.stdout)
    );
    Ok(started.elapsed())
}

fn mutate(args: &Args, runner: &str, timeout: Duration, out: &Path) -> Result<()> {
    // A run that is cut short cannot remove its own files.
    let scratch = tempfile::tempdir()?;
    let mut command = workspace::cargo();
    command.args([
        "mutants",
        "--in-place",
        "--package=kubestage-node-tuning",
        "--test-workspace=true",
    ]);
    command.args([
        "--baseline=skip",
        "--caught",
        "--unviable",
        "--sharding=round-robin",
        "--shard",
        &args.shard,
    ]);
    command.args(TESTS.map(|test| format!("--cargo-arg={test}")));
    command.arg(format!("--cargo-test-arg={runner}"));
    command
        .arg(format!("--timeout={}", timeout.as_secs()))
        .arg("--output")
        .arg(out);
    command.env("TMPDIR", scratch.path());

    // The kernel makes a subreaper the parent of its orphaned descendants, which `kill_orphans`
    // relies on.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let mut mutants = command.spawn().context("cannot start cargo-mutants")?;
    loop {
        let status = mutants.try_wait()?;
        kill_orphans(Pid::from_child(&mutants));
        match status.map(|status| status.code()) {
            None => std::thread::sleep(Duration::from_millis(200)),
            // 2 and 3 say that a mutant was missed, or timed out.
            Some(Some(0 | 2 | 3)) => return Ok(()),
            Some(_) => bail!(
                "cargo-mutants did not finish; `git status {SOURCE}` shows whether it left a mutant"
            ),
        }
    }
}

/// Each scenario runs in a process of its own, which outlives a harness that is stopped, and may
/// spin for ever in a mutant's loop. On Linux such a process becomes a child of this one.
fn kill_orphans(spared: Pid) {
    let children = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    let children = children
        .split_whitespace()
        .filter_map(|id| Pid::from_raw(id.parse().ok()?));
    for orphan in children.filter(|child| *child != spared) {
        let _ = kill_process(orphan, Signal::KILL);
        let _ = waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}

fn until_failure(tests: &mut Command) -> Result<()> {
    let mut tests = tests
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the tests")?;
    for line in BufReader::new(tests.stdout.take().context("the tests have no output")?).lines() {
        let line = line?;
        println!("{line}");
        if line.starts_with("test ") && line.ends_with("FAILED") {
            tests.kill()?;
            break;
        }
    }
    ensure!(tests.wait()?.success(), "a scenario failed");
    Ok(())
}

/// A mutant that does not compile is no bug. One that makes the scenarios hang does not count as
/// caught.
fn summarize(folder: &Path) -> Result<()> {
    let outcomes = fs::read(folder.join("outcomes.json")).context("no mutant was tried")?;
    let Outcomes {
        caught,
        missed,
        timeout,
        unviable,
    } = serde_json::from_slice(&outcomes)?;
    println!(
        "caught {caught}, missed {missed}, timeout {timeout}, unviable {unviable}; see {}",
        folder.display()
    );
    let viable = caught + missed + timeout;
    ensure!(viable > 0, "no mutant compiled");
    println!(
        "score: {caught} of {viable}, {:.1}%",
        100.0 * f64::from(caught) / f64::from(viable)
    );
    Ok(())
}
