//! `cargo xtask soak`: the checks that take many runs, on a release build.
//!
//! The first check is that a seed decides a run: the suite must give the same traces each time
//! under one seed, and another order of writes under another. The second is that no verdict depends
//! on the seed: the suite must pass under each of many.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::command::output;
use crate::workspace;

#[derive(clap::Args)]
pub struct Args {
    /// Under how many seeds every bundled scenario must pass
    #[arg(long, default_value_t = 100)]
    seeds: u32,
    /// In how many processes every bundled scenario must give one trace
    #[arg(long, default_value_t = 30)]
    replays: u32,
}

#[derive(Deserialize)]
struct Report {
    runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    name: String,
    replayable: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let program = workspace::build_as_installed("kubestage")?;
    if args.replays > 0 {
        replay(&program, args.replays)?;
    }
    if args.seeds > 0 {
        let ran = Command::new(&program)
            .args(["run", "--strict", "--seeds", &args.seeds.to_string()])
            .output()?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        workspace::print_all_but_passes(&printed);
        ensure!(ran.status.success(), "a verdict depends on the seed");
    }
    Ok(())
}

fn replay(program: &Path, times: u32) -> Result<()> {
    let first = digests(program, 1)?;
    let mut unsteady = BTreeSet::new();
    for _ in 1..times {
        for (name, digest) in digests(program, 1)? {
            if first[&name] != digest {
                unsteady.insert(name);
            }
        }
    }
    ensure!(
        unsteady.is_empty(),
        "one seed gave several traces of {unsteady:?}; `run --verify-replay` says where"
    );
    let other = digests(program, 2)?;
    let rigid: Vec<&String> = first
        .keys()
        .filter(|name| first[*name].order == other[*name].order)
        .collect();
    ensure!(
        rigid.is_empty(),
        "two seeds gave the same order of writes in {rigid:?}"
    );
    println!(
        "{} scenarios each gave one trace in {times} processes, and another order of writes under another seed",
        first.len()
    );
    Ok(())
}

#[derive(PartialEq)]
struct Digest {
    /// The hash of the whole trace.
    whole: u64,
    /// The hash of who wrote which kind, without the times and names that any other seed changes.
    order: u64,
}

/// Runs the suite, and gives a digest of the trace of each run that has no processes.
fn digests(program: &Path, seed: u32) -> Result<BTreeMap<String, Digest>> {
    #[derive(Deserialize)]
    struct Write<'a> {
        author: &'a str,
        kind: &'a str,
    }
    let out = tempfile::tempdir()?;
    output(
        Command::new(program)
            .args(["run", "--seed", &seed.to_string(), "--out"])
            .arg(out.path()),
    )?;
    let report: Report = serde_json::from_slice(&fs::read(out.path().join("report.json"))?)?;
    let digest = |Run { name, .. }| {
        let mut whole = DefaultHasher::new();
        let mut order = DefaultHasher::new();
        for line in fs::read_to_string(out.path().join(&name).join("trace.jsonl"))?.lines() {
            let Write { author, kind } = serde_json::from_str(line)?;
            whole.write(line.as_bytes());
            order.write(format!("{author} {kind}").as_bytes());
        }
        Ok((
            name,
            Digest {
                whole: whole.finish(),
                order: order.finish(),
            },
        ))
    };
    report
        .runs
        .into_iter()
        .filter(|run| run.replayable)
        .map(digest)
        .collect()
}
