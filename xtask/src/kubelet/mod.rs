//! `cargo xtask kubelet`: holds the fake kubelet to a real one.
//!
//! [`generate`] draws a [`case`] from a seed: a machine, the kubelet's settings, and pods that come and go. [`real`] plays
//! it on a real kubelet, which sees a made-up [`machine`] and a [`runtime`] that runs nothing, and which sits in a
//! [`jail`]. What that kubelet did becomes the checks of a [`scenario`], so each difference shows as a failed run.

mod case;
mod cri;
mod generate;
mod grpc;
mod jail;
mod machine;
mod plugin;
mod race;
mod real;
mod runtime;
mod scenario;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};

use self::case::{Case, Outcome};
use self::real::{Kubelet, Rig};
use crate::control_plane::find_program;
use crate::workspace;

const RECORDING: &str = "scenarios/tests/bundled/kubelet.json";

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
    /// Also run the race of concurrent pods, on the kubelet on PATH and on this one, which must be 1.17
    #[arg(long, value_name = "KUBELET")]
    race: Option<PathBuf>,
    /// Write what the real kubelet did to the file that `cargo test` holds the fake to
    #[arg(long)]
    record: bool,
    /// Where the scenarios and the real kubelets' logs stay
    #[arg(long, value_name = "DIR", default_value_os_t = workspace::root().join("target/kubelet"))]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let file = args.out.join("kubelet.json");
    if jail::is_off_the_network() {
        return ask_real_kubelets(args, &file);
    }
    let program = workspace::build("kubestage")?;
    fs::create_dir_all(&args.out)?;
    workspace::succeed(&mut jail::rerun_off_the_network()?)?;
    if args.record {
        fs::copy(&file, workspace::root().join(RECORDING))?;
    }
    let ours = Command::new(program).arg("run").arg(&file).output()?;
    let said = String::from_utf8_lossy(&ours.stdout) + String::from_utf8_lossy(&ours.stderr);
    said.lines().filter(|line| !line.starts_with("PASS")).for_each(|line| println!("{line}"));
    ensure!(ours.status.success(), "the fake kubelet differs from the real one, as each failure above shows");
    println!("ok: the fake kubelet did what the real one did, in every case");
    Ok(())
}

/// Plays the cases, and writes them to `file` as one scenario.
fn ask_real_kubelets(args: &Args, file: &Path) -> Result<()> {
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
        cases.extend(race::cases(current.minor).into_iter().map(|case| (case, &current)));
        if jail::has_cgroup_v1() {
            cases.extend(race::cases(old.minor).into_iter().map(|case| (case, old)));
        } else {
            println!("SKIPPED: the race on kubelet 1.{}, which needs a machine with cgroup v1", old.minor);
        }
    }
    let races = cases.len();
    cases.extend((0..args.cases).map(|offset| (generate::case(args.seed.wrapping_add(offset)), &current)));

    let outcomes: Vec<Outcome> =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let rig = Rig::start(&args.out).await?;
            let play = async |(index, (case, kubelet)): (usize, &(Case, &Kubelet))| {
                let outcome = rig.play(case, kubelet).await.with_context(|| format!("the case {}", case.name))?;
                anyhow::Ok((index, outcome))
            };
            let played = futures::stream::iter(cases.iter().enumerate()).map(play).buffer_unordered(args.jobs.get());
            let by_index: std::collections::BTreeMap<_, _> = played.try_collect().await?;
            anyhow::Ok(by_index.into_values().collect())
        })?;

    let played: Vec<(&Case, &Outcome)> = cases.iter().map(|(case, _)| case).zip(&outcomes).collect();
    race::check(&played[..races])?;
    println!("{}", case::tally(&outcomes[races..]));
    Ok(fs::write(file, scenario::of(&played))?)
}
