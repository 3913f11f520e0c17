//! Measures how long the bundled scenarios take, from the program's start to its end.
//!
//! Each headline scenario and the whole suite are run several times, and the median counts. The
//! explorer is run once, for a fixed number of runs.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::usage;
use crate::command::output;
use crate::workspace::HEADLINES;

const REPEATS: usize = 5;
const EXPLORED_RUNS: u32 = 200;

pub fn run(kubestage: &Path) -> Result<()> {
    let median = |args: &[&str]| usage::median_seconds(Command::new(kubestage).args(args), REPEATS);
    println!("| Work | Result |\n|---|---|");
    for name in HEADLINES {
        println!(
            "| `{name}` | {:.2} s |",
            median(&["run", "--exact", "--filter", name])?
        );
    }
    let listed = output(Command::new(kubestage).arg("list"))?;
    let suite_runs = listed.lines().filter(|line| line.contains('/')).count();
    let suite = median(&["run"])?;
    let per_hundred = 100.0 * suite / suite_runs as f64;
    println!(
        "| The whole suite, {suite_runs} runs | {suite:.1} s, or {per_hundred:.1} s for each 100 |"
    );

    let findings = tempfile::tempdir()?;
    let runs = EXPLORED_RUNS.to_string();
    let out = findings.path().to_string_lossy();
    let explore = [
        "explore",
        "--exact",
        "--filter",
        HEADLINES[0],
        "--runs",
        &runs,
        "--out",
        &out,
    ];
    let seconds = usage::median_seconds(Command::new(kubestage).args(explore), 1)?;
    println!(
        "| `explore` on the first | {:.1} runs a second |",
        f64::from(EXPLORED_RUNS) / seconds
    );
    Ok(())
}
