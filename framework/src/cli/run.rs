//! `kubestage run`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Instant,
};

use kubestage_cluster::Quirk;
use kubestage_sim::Span;

use super::{Done, Refusal, Selection, Shard, parallelism, prepare_folder, refuse, select::nothing};
use crate::{
    Stage,
    backend::BackendOptions,
    input::{Diagnostic, nearest},
    job::{self, Interrupt, Job, Outcome, Settings},
    outcome::Exit,
    report::{self, Console, Summary, say},
    scenario::{Scenario, folder_name},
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
    /// Give up on a run after this much real time [default: 2m, unless it has processes or is in real time]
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

pub(crate) fn quirk(text: &str) -> Result<(String, bool), String> {
    let (name, on) = text
        .split_once('=')
        .and_then(|(name, on)| Some((name, on.parse().ok()?)))
        .ok_or("write NAME=true or NAME=false")?;
    name.parse::<Quirk>().map(|_| (name.to_owned(), on)).map_err(|error| {
        match nearest(name, Quirk::ALL.iter().map(|it| it.name())) {
            Some(near) => format!("{error}; did you mean `{near}`?"),
            None => format!("{error}; `kubestage quirks` lists them"),
        }
    })
}

impl Run {
    pub(super) fn run(&self, stage: &Stage) -> Done {
        Ok(Summary::of(&self.perform(stage, &self.backend, self.out.as_deref())?).exit())
    }

    /// Runs the selection on `backend`, prints how it went, and writes the reports into `out`.
    pub(super) fn perform(
        &self,
        stage: &Stage,
        backend: &BackendOptions,
        out: Option<&Path>,
    ) -> Result<Vec<Outcome>, Refusal> {
        let started = Instant::now();
        out.into_iter().for_each(report::remove_all);
        let jobs = self.prepare(stage, backend, out);
        let jobs = jobs.inspect_err(|refusal| out.into_iter().for_each(|folder| refusal.write_reports(folder)))?;
        Interrupt::catch();
        let parallel = if self.pause_on_failure || backend.is_shared() { 1 } else { parallelism(self.jobs) };
        let console = Console::new(&jobs, self.seeds.is_some());
        let outcomes =
            job::execute_all(&jobs, parallel, |job| console.started(job), |outcome| console.finished(&outcome.report));
        drop(console);
        let summary = Summary::of(&outcomes);
        say(format_args!("\n{summary} in {:.2}s", started.elapsed().as_secs_f64()));
        if let Some(folder) = out {
            report::write_all(folder, &outcomes, self.seeds.is_some()).map_err(|error| {
                Refusal::new(Exit::BackendBroke, format!("cannot write the reports to {}: {error}", folder.display()))
            })?;
            say(format_args!("report: {}", folder.join("report.html").display()));
        }
        Ok(outcomes)
    }

    /// The runs to make, once nothing stands in their way.
    fn prepare(&self, stage: &Stage, backend: &BackendOptions, out: Option<&Path>) -> Result<Vec<Job>, Refusal> {
        if let Some(mistake) = backend.misplaced_option() {
            return Err(refuse(&Diagnostic::new(mistake)));
        }
        let scenarios = self.selection.load_to_run(stage, self.backend.is_shared(), self.strict)?;
        if scenarios.len().saturating_mul(self.seeds.unwrap_or(1) as usize) > MAX_RUNS {
            return Err(refuse(&Diagnostic::new(format!("the limit is {MAX_RUNS} runs, counting each seed"))));
        }
        let jobs = self.jobs(&scenarios, backend, out);
        if jobs.is_empty() {
            return Err(nothing("this shard has no scenario"));
        }
        backend.check().map_err(|error| Refusal::new(Exit::BackendBroke, error))?;
        out.map_or(Ok(()), prepare_folder)?;
        Ok(jobs)
    }

    fn jobs(&self, scenarios: &[Scenario], backend: &BackendOptions, out: Option<&Path>) -> Vec<Job> {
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
            let seed = self.seed.or(scenario.seed).unwrap_or(0).wrapping_add(offset.into());
            let name =
                if self.seeds.is_some() { format!("{}/seed-{seed}", scenario.name) } else { scenario.name.clone() };
            let out = out.map(|out| out.join(folder_name(&name)));
            Job { wants_timeline: out.is_some(), out, ..Job::new(scenario, &settings, Some(seed)) }
        };
        let runs =
            scenarios.iter().flat_map(|scenario| (0..self.seeds.unwrap_or(1)).map(move |offset| (scenario, offset)));
        runs.enumerate()
            .filter(|(index, _)| self.shard.is_none_or(|shard| shard.has(*index)))
            .map(|(_, run)| job(run))
            .collect()
    }
}
