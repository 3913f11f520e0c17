//! `cargo xtask scheduler`: asks the real kube-scheduler on PATH about the scheduler's cases.
//!
//! `generate` makes the random cases, and `real` gets a verdict on one. The verdicts of each
//! version of Kubernetes have a file in `emulator/kubernetes/cases/verdicts`, with which that
//! crate's tests compare the fake.

mod generate;
mod real;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::real::RealScheduler;
use crate::command::{find_program, output};
use crate::workspace;

/// The version that gets every case. The others get the random cases that use no newer fields.
const CURRENT: &str = "1.34.3";
const RANDOM_CASES: &str = "scheduler-random.json";

#[derive(clap::Args)]
pub struct Args {
    /// Rewrite this version's verdicts with the real scheduler's. Marks of known differences stay.
    #[arg(long)]
    record: bool,
    /// Only rewrite the random cases, from their seed.
    #[arg(long, exclusive = true)]
    generate: bool,
}

/// Nodes, the pods already bound to them, and a pod to place.
#[derive(Deserialize)]
struct Case {
    name: String,
    nodes: Vec<Node>,
    pods: Vec<Pod>,
    pod: Pod,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    /// Every node with the highest score, by name. The real scheduler picks among them at random.
    Nodes(Vec<String>),
    /// Why no node will do.
    Message(String),
}

/// A line of a file of verdicts.
#[derive(Serialize, Deserialize)]
struct Recorded {
    case: String,
    #[serde(flatten)]
    verdict: Verdict,
    /// Why the fake gives another verdict, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    differs: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    if args.generate {
        return Ok(fs::write(
            folder().join(RANDOM_CASES),
            one_a_line(&generate::cases())?,
        )?);
    }
    let version = version()?;
    let mut cases: Vec<Case> = read(&folder().join(RANDOM_CASES))?;
    if version == CURRENT {
        cases.extend(read(&folder().join("scheduler.json"))?);
    } else {
        cases.truncate(generate::CASES_FOR_ALL_VERSIONS);
    }
    let file = folder().join(format!("verdicts/{version}.json"));
    let before: Vec<Recorded> = if args.record && !file.exists() {
        Vec::new()
    } else {
        read(&file)?
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let verdicts = runtime.block_on(ask_real_scheduler(&version, &cases))?;
    if args.record {
        record(&file, &cases, verdicts, &before)?;
        println!(
            "recorded {} verdicts of kube-scheduler {version}",
            cases.len()
        );
        return Ok(());
    }
    let failures = disagreements(&cases, &verdicts, &before);
    ensure!(
        failures.is_empty(),
        "kube-scheduler {version} and its recording disagree:\n{}",
        failures.join("\n")
    );
    println!(
        "kube-scheduler {version} gave the recorded verdict in all {} cases",
        cases.len()
    );
    Ok(())
}

async fn ask_real_scheduler(version: &str, cases: &[Case]) -> Result<Vec<Verdict>> {
    let mut scheduler = RealScheduler::start(version, cases).await?;
    let mut verdicts = Vec::new();
    for case in cases {
        verdicts.push(
            scheduler
                .judge(case)
                .await
                .with_context(|| format!("case {}", case.name))?,
        );
    }
    ensure!(
        scheduler.has_logged_scores(),
        "kube-scheduler {version} logged no scores in a known form"
    );
    Ok(verdicts)
}

fn find<'a>(recording: &'a [Recorded], case: &Case) -> Option<&'a Recorded> {
    recording.iter().find(|recorded| recorded.case == case.name)
}

/// Writes the verdicts to `file`, with the marks of known differences that it had `before`.
fn record(file: &Path, cases: &[Case], verdicts: Vec<Verdict>, before: &[Recorded]) -> Result<()> {
    let mut lines = Vec::new();
    for (case, verdict) in cases.iter().zip(verdicts) {
        let differs = find(before, case).and_then(|recorded| recorded.differs.clone());
        lines.push(Recorded {
            case: case.name.clone(),
            verdict,
            differs,
        });
    }
    Ok(fs::write(file, one_a_line(&lines)?)?)
}

fn disagreements(cases: &[Case], verdicts: &[Verdict], recording: &[Recorded]) -> Vec<String> {
    let mut failures = Vec::new();
    for (case, got) in cases.iter().zip(verdicts) {
        let want = find(recording, case).map(|recorded| &recorded.verdict);
        if want != Some(got) {
            failures.push(format!("{}: want {want:?}, got {got:?}", case.name));
        }
    }
    failures
}

fn folder() -> PathBuf {
    workspace::root().join("emulator/kubernetes/cases")
}

/// The version of the kube-scheduler on `PATH`, such as `1.34.3`.
fn version() -> Result<String> {
    let shown = output(Command::new(find_program("kube-scheduler")?).arg("--version"))?;
    match shown
        .trim()
        .strip_prefix("Kubernetes v")
        .and_then(|version| version.split(['-', '+']).next())
    {
        Some(version) => Ok(version.to_owned()),
        None => bail!("kube-scheduler --version printed {shown:?}"),
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&text).with_context(|| format!("cannot parse {}", path.display()))
}

fn one_a_line(items: &[impl Serialize]) -> Result<String> {
    let lines = items
        .iter()
        .map(serde_json::to_string)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(format!("[\n{}\n]\n", lines.join(",\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_random_cases_are_all_that_the_seed_gives() {
        let kept: Vec<serde_json::Value> = read(&folder().join(RANDOM_CASES)).unwrap();
        assert!(
            kept == generate::cases(),
            "run `cargo xtask scheduler --generate`, and record again"
        );
    }

    #[test]
    fn the_published_figures_are_those_of_the_verdicts() {
        let page = fs::read_to_string(workspace::root().join("docs/nodes.md")).unwrap();
        for entry in fs::read_dir(folder().join("verdicts")).unwrap() {
            let path = entry.unwrap().path();
            let verdicts: Vec<Recorded> = read(&path).unwrap();
            let figure = |placed: bool| {
                let chosen = verdicts
                    .iter()
                    .filter(|it| matches!(it.verdict, Verdict::Nodes(_)) == placed);
                format!(
                    "{} of {}",
                    chosen.clone().filter(|it| it.differs.is_none()).count(),
                    chosen.count()
                )
            };
            let row = format!(
                "| {} | {} | {} |",
                path.file_stem().unwrap().display(),
                figure(false),
                figure(true)
            );
            assert!(
                page.contains(&row),
                "docs/nodes.md should have the row {row}"
            );
        }
    }
}
