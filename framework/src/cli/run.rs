//! `kubestage run`: plays scenarios, and reports on them.
//!
//! It loads and validates the whole selection first, so that a mistake costs no run. It then makes
//! a job for each scenario and seed, runs the jobs in parallel, prints each as it ends, and writes
//! the reports.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Instant,
};

use kubestage_cluster::{Quirk, ReleaseError};
use kubestage_sim::Span;

use super::{Done, Refusal, Selection, Shard, parallelism, prepare_folder, select::nothing};
use crate::{
    backend::BackendOptions,
    input::{Diagnostic, nearest},
    job::{self, Job, Outcome, Settings},
    outcome::Exit,
    report::{self, Console},
    scenario::{Registry, Scenario, folder_name},
    system::{Interrupt, say},
};

const MAX_SEEDS: i64 = 100_000;
/// Scenarios times seeds, over all shards.
const MAX_RUNS: usize = 1_000_000;

#[derive(clap::Args)]
pub(super) struct Run {
    #[command(flatten)]
    selection: Selection,
    /// The seed that decides each run [default: the scenario's, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run each scenario under this many seeds in a row
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_SEEDS))]
    seeds: Option<u32>,
    /// Switch a quirk, over the release's and the scenario's
    #[arg(long, value_name = "NAME=BOOL", value_parser = quirk)]
    quirk: Vec<(String, bool)>,
    /// Fail likely false passes, which are otherwise warnings
    #[arg(long)]
    strict: bool,
    /// How many scenarios run at once [default: the number of CPUs]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run only the Kth of N parts
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Write junit.xml, report.json, report.html and each run's NAME/trace.jsonl here
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Give up on a run after this much real time [default: 2m, unless it has processes or is in
    /// real time]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Hold runs that have processes to this many cluster seconds a real second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    speed: Option<u32>,
    /// At the first failure, serve the stopped cluster to kubectl until Ctrl-C
    #[arg(long)]
    pause_on_failure: bool,
    /// Run each scenario twice, and name the first write that differs
    #[arg(long, conflicts_with = "pause_on_failure")]
    verify_replay: bool,
    /// Do not redact Secrets' values and tokens on the console, in traces, logs and reports
    #[arg(long)]
    show_secrets: bool,
    #[command(flatten)]
    pub(super) backend: BackendOptions,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum BadQuirk {
    #[error("write NAME=true or NAME=false")]
    Form,
    #[error("{cause}; did you mean `{near}`?")]
    Misspelt {
        cause: ReleaseError,
        near: &'static str,
    },
    #[error("{0}; `kubestage quirks` lists them")]
    Unknown(ReleaseError),
}

/// Parses the value of `--quirk`.
pub(super) fn quirk(text: &str) -> Result<(String, bool), BadQuirk> {
    let (name, on) = text.split_once('=').ok_or(BadQuirk::Form)?;
    let on = on.parse().map_err(|_| BadQuirk::Form)?;
    let Err(cause) = name.parse::<Quirk>() else {
        return Ok((name.to_owned(), on));
    };
    Err(
        match nearest(name, Quirk::ALL.iter().map(|quirk| quirk.name())) {
            Some(near) => BadQuirk::Misspelt { cause, near },
            None => BadQuirk::Unknown(cause),
        },
    )
}

impl Run {
    pub(super) fn run(&self, registry: &Registry) -> Done {
        Ok(job::summary(&self.perform(registry, &self.backend, self.out.as_deref())?).exit())
    }

    /// Runs the selection on `backend`, prints how it went, and writes the reports into `out`.
    pub(super) fn perform(
        &self,
        registry: &Registry,
        backend: &BackendOptions,
        out: Option<&Path>,
    ) -> Result<Vec<Outcome>, Refusal> {
        let started = Instant::now();
        if let Some(folder) = out {
            report::remove_all(folder);
        }
        let prepared = self.prepare(registry, backend, out);
        if let (Err(refusal), Some(folder)) = (&prepared, out) {
            refusal.write_reports(folder);
        }
        let jobs = prepared?;
        Interrupt::catch();
        let parallel = if self.pause_on_failure || backend.is_shared() {
            1
        } else {
            parallelism(self.jobs)
        };
        let console = Console::new(
            jobs.iter().map(|job| &job.report),
            self.seeds.is_some(),
            self.pause_on_failure,
        );
        let started_one = |job: &Job| console.started(&job.report);
        let outcomes = job::execute_all(&jobs, parallel, started_one, |outcome| {
            console.finished(&outcome.report)
        });
        drop(console);
        let summary = job::summary(&outcomes);
        say(format_args!(
            "\n{summary} in {:.2}s",
            started.elapsed().as_secs_f64()
        ));
        if let Some(folder) = out {
            job::write_reports(folder, &outcomes, self.seeds.is_some()).map_err(|error| {
                Refusal::new(
                    Exit::BackendBroke,
                    format!("cannot write the reports to {}: {error}", folder.display()),
                )
            })?;
            say(format_args!(
                "report: {}",
                folder.join("report.html").display()
            ));
        }
        Ok(outcomes)
    }

    /// Checks everything that can be checked before the first run, and gives the jobs.
    fn prepare(
        &self,
        registry: &Registry,
        backend: &BackendOptions,
        out: Option<&Path>,
    ) -> Result<Vec<Job>, Refusal> {
        if let Some(mistake) = backend.misplaced_option() {
            return Err(Refusal::from(Diagnostic::new(mistake)));
        }
        let scenarios =
            self.selection
                .load_to_run(registry, self.backend.is_shared(), self.strict)?;
        if scenarios
            .len()
            .saturating_mul(self.seeds.unwrap_or(1) as usize)
            > MAX_RUNS
        {
            return Err(Refusal::from(Diagnostic::new(format!(
                "the limit is {MAX_RUNS} runs, counting each seed"
            ))));
        }
        let jobs = self.jobs(&scenarios, backend, out);
        if jobs.is_empty() {
            return Err(nothing("this shard has no scenario"));
        }
        backend
            .check()
            .map_err(|error| Refusal::new(Exit::BackendBroke, error))?;
        out.map_or(Ok(()), prepare_folder)?;
        Ok(jobs)
    }

    fn jobs(
        &self,
        scenarios: &[Scenario],
        backend: &BackendOptions,
        out: Option<&Path>,
    ) -> Vec<Job> {
        let settings = Settings {
            quirks: self.quirk.iter().cloned().collect(),
            strict: self.strict,
            backend: backend.clone(),
            with: self.selection.with.clone(),
            speed: self.speed.map(f64::from),
            timeout: self.timeout.map(Into::into),
            pause_on_failure: self.pause_on_failure,
            verify_replay: self.verify_replay,
            show_secrets: self.show_secrets,
        };
        let job = |(scenario, offset): (&Scenario, u32)| {
            let seed = self
                .seed
                .or(scenario.seed)
                .unwrap_or(0)
                .wrapping_add(offset.into());
            let name = if self.seeds.is_some() {
                format!("{}/seed-{seed}", scenario.name)
            } else {
                scenario.name.clone()
            };
            let out = out.map(|out| out.join(folder_name(&name)));
            Job {
                wants_timeline: out.is_some(),
                out,
                ..Job::new(scenario, &settings, Some(seed))
            }
        };
        let runs = scenarios.iter().flat_map(|scenario| {
            (0..self.seeds.unwrap_or(1)).map(move |offset| (scenario, offset))
        });
        runs.enumerate()
            .filter(|(index, _)| self.shard.is_none_or(|shard| shard.has(*index)))
            .map(|(_, run)| job(run))
            .collect()
    }
}
