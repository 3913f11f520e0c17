//! `cargo xtask kubelet`: compares the fake kubelet with a real one.
//!
//! [`generate`] draws a [`case`] from a seed: a machine, the kubelet's settings, and pods that come
//! and go. [`by_hand`] adds a few fixed ones. [`real`] plays each on a real kubelet, which sits in
//! a [`jail`] and sees a made-up [`machine`]. The kubelet talks over [`grpc`] to a [`runtime`] that
//! runs nothing, and to a device [`plugin`]. What that kubelet did becomes the checks of a
//! [`scenario`], so each difference shows as a failed run.

mod by_hand;
mod case;
mod cri;
mod generate;
mod grpc;
mod jail;
mod machine;
mod plugin;
mod real;
mod runtime;
mod scenario;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use futures::StreamExt;

use self::case::{Case, Outcome};
use self::real::{Kubelet, Rig};
use crate::command::find_program;
use crate::workspace;

const RECORDING: &str = "scenarios/tests/bundled/kubelet";

#[derive(clap::Args)]
pub struct Args {
    /// How many random cases to run
    #[arg(long, default_value_t = 24)]
    cases: u64,
    /// The seed of the first case. Each further case has the next.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many real kubelets run at once. They mostly wait.
    #[arg(long, default_value = "12")]
    jobs: std::num::NonZeroUsize,
    /// Also run the race of concurrent pods, on the kubelet on PATH and on this one, which must be
    /// 1.17
    #[arg(long, value_name = "KUBELET")]
    race: Option<PathBuf>,
    /// Write what the real kubelet did to the scenarios that `cargo test` holds the fake to
    #[arg(long)]
    record: bool,
    /// Where the scenarios and the real kubelets' logs stay
    #[arg(long, value_name = "DIR", default_value_os_t = workspace::root().join("target/kubelet"))]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.out.join("scenarios");
    // This task starts itself again in a network namespace, and that copy runs the real kubelets.
    if jail::is_off_the_network() {
        return ask_real_kubelets(args, &folder);
    }
    let program = workspace::build("kubestage")?;
    workspace::succeed(&mut jail::rerun_off_the_network()?)?;
    if args.record {
        let recording = workspace::root().join(RECORDING);
        empty(&recording)?;
        for file in fs::read_dir(&folder)? {
            let file = file?;
            fs::copy(file.path(), recording.join(file.file_name()))?;
        }
    }
    let ours = Command::new(program).arg("run").arg(&folder).output()?;
    let said = String::from_utf8_lossy(&ours.stdout) + String::from_utf8_lossy(&ours.stderr);
    workspace::print_all_but_passes(&said);
    ensure!(
        ours.status.success(),
        "the fake kubelet differs from the real one, as each failure above shows"
    );
    println!("ok: the fake kubelet did what the real one did, in every case");
    Ok(())
}

/// Makes `folder`, or takes the scenarios of an earlier run out of it.
fn empty(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for file in fs::read_dir(folder)? {
        let path = file?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "json")
        {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// Plays the cases, and writes each to `folder` as a scenario.
fn ask_real_kubelets(args: &Args, folder: &Path) -> Result<()> {
    empty(folder)?;
    let current = Kubelet::at(find_program("kubelet")?)?;
    ensure!(
        current.minor == case::MINOR,
        "the cases are for kubelet 1.{}, and PATH has 1.{}",
        case::MINOR,
        current.minor
    );
    let old = args.race.clone().map(Kubelet::at).transpose()?;
    let mut cases: Vec<(Case, &Kubelet)> = Vec::new();
    if let Some(old) = &old {
        cases.extend(
            by_hand::races(current.minor)
                .into_iter()
                .map(|case| (case, &current)),
        );
        if jail::has_cgroup_v1() {
            cases.extend(
                by_hand::races(old.minor)
                    .into_iter()
                    .map(|case| (case, old)),
            );
        } else {
            println!(
                "SKIPPED: the race on kubelet 1.{}, which needs a machine with cgroup v1",
                old.minor
            );
        }
    }
    let races = cases.len();
    cases.push((by_hand::refused_halfway(), &current));
    cases.extend(
        (0..args.cases).map(|offset| (generate::case(args.seed.wrapping_add(offset)), &current)),
    );

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcomes = runtime.block_on(play_all(args, &cases))?;
    let mut played: Vec<(&Case, &Outcome)> = Vec::new();
    for ((case, _), outcome) in cases.iter().zip(&outcomes) {
        match outcome {
            Ok(outcome) => played.push((case, outcome)),
            Err(error) => println!("BROKEN {}: {error:#}", case.name),
        }
    }
    for (case, outcome) in &played {
        fs::write(
            folder.join(format!("{}.json", case.name)),
            format!("{}\n", scenario::of(case, outcome)),
        )?;
    }
    ensure!(
        played.len() == cases.len(),
        "the rig could not play every case on a real kubelet"
    );
    by_hand::check_races(&played[..races])?;
    println!("{}", case::tally(&played[races + 1..]));
    Ok(())
}

/// Gives the outcomes in the order of the cases.
async fn play_all(args: &Args, cases: &[(Case, &Kubelet)]) -> Result<Vec<Result<Outcome>>> {
    let rig = Rig::start(&args.out).await?;
    let play = async |(index, (case, kubelet)): (usize, &(Case, &Kubelet))| {
        (index, rig.play(case, kubelet).await)
    };
    let played = futures::stream::iter(cases.iter().enumerate())
        .map(play)
        .buffer_unordered(args.jobs.get());
    let by_index: BTreeMap<_, _> = played.collect().await;
    Ok(by_index.into_values().collect())
}
