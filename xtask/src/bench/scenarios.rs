//! How long the bundled scenarios take, from the program's start to its end.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::control_plane::output;
use crate::workspace::HEADLINES;

const REPEATS: usize = 5;
const EXPLORED_RUNS: u32 = 200;

pub fn run(kubestage: &Path) -> Result<()> {
    let time = |args: &[&str]| {
        let started = Instant::now();
        output(Command::new(kubestage).args(args)).map(|_| started.elapsed())
    };
    let median = |args: &[&str]| {
        let mut times = (0..REPEATS).map(|_| time(args)).collect::<Result<Vec<Duration>>>()?;
        times.sort();
        anyhow::Ok(times[REPEATS / 2].as_secs_f64())
    };
    println!("| Work | Result |\n|---|---|");
    for name in HEADLINES {
        println!("| `{name}` | {:.2} s |", median(&["run", "--exact", "--filter", name])?);
    }
    let listed = output(Command::new(kubestage).arg("list"))?;
    let suite_runs = listed.lines().filter(|line| line.contains('/')).count();
    let suite = median(&["run"])?;
    let per_hundred = 100.0 * suite / suite_runs as f64;
    println!("| The whole suite, {suite_runs} runs | {suite:.1} s, or {per_hundred:.1} s for each 100 |");

    let findings = tempfile::tempdir()?;
    let runs = EXPLORED_RUNS.to_string();
    let out = findings.path().to_string_lossy();
    let explored = time(&["explore", "--exact", "--filter", HEADLINES[0], "--runs", &runs, "--out", &out])?;
    println!("| `explore` on the first | {:.1} runs a second |", f64::from(EXPLORED_RUNS) / explored.as_secs_f64());
    Ok(())
}
