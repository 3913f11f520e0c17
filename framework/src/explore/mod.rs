//! `kubestage explore`: a clean run, then runs under faults that are aimed at it; what fails is shrunk and saved.

mod ignored;
mod observe;
mod plan;
mod state;
mod trial;

use std::{
    collections::BTreeMap,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Instant,
};

pub(crate) use observe::{Observation, Observer};
use plan::Plan;
use serde::Serialize;
use state::Baseline;
use trial::{Alarm, Judgement, Trials};

use crate::{
    Stage,
    cli::{Done, Refusal, Selection, Shard, parallelism, prepare_folder, quirk, refuse},
    input::Diagnostic,
    job::{self, Interrupt, Job, Outcome, Settings},
    outcome::{Cause, Exit, Verdict, WarningKind},
    report::{Console, say},
    scenario::{ClockKind, FaultSpec, Scenario, folder_name},
};

/// Runs without faults under different seeds. What differs between them is not held against a faulty run.
const CLEAN_RUNS: u64 = 4;
/// Runs are made and judged so many at a time, which bounds memory and paces the progress lines.
const BATCH: usize = 100;
/// The version of `explore.json`.
const FORMAT_VERSION: u32 = 1;

#[derive(clap::Args)]
pub(crate) struct Explore {
    #[command(flatten)]
    selection: Selection,
    /// How many plans to try on each scenario, over all shards
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    runs: u32,
    /// The seed of the clean run and of the plans [default: the scenario's, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Switch a quirk, over the release's and the scenario's
    #[arg(long, value_name = "NAME=BOOL", value_parser = quirk)]
    quirk: Vec<(String, bool)>,
    /// How many runs go at once [default: the number of CPUs]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Try only the Kth of N parts of the plans
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Save each finding here as a scenario, and the summary as explore.json
    #[arg(long, value_name = "DIR", default_value = "findings")]
    out: PathBuf,
}

#[derive(Default, Serialize)]
struct Explored {
    name: String,
    runs: usize,
    inconclusive: usize,
    /// Of those, the runs with processes that failed once, and not when their plan was tried again.
    #[serde(skip_serializing_if = "is_zero")]
    unconfirmed: usize,
    findings: Vec<Finding>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Serialize)]
struct Finding {
    description: String,
    /// How many runs failed alike.
    runs: usize,
    seed: u64,
    /// The fewest that it was shrunk to.
    faults: Vec<FaultSpec>,
    file: PathBuf,
}

/// The alarms so far by class: how many, and the one with the fewest faults.
type Groups = BTreeMap<String, (usize, Plan, Alarm)>;

impl Explore {
    pub(crate) fn run(&self, stage: &Stage) -> Done {
        // An earlier summary would be taken for this one's, if this one never got to write its own.
        let _ = fs::remove_file(self.out.join("explore.json"));
        let scenarios = self.selection.load_to_run(stage, false, false)?;
        for scenario in &scenarios {
            let report = Job::new(scenario, &Settings::default(), None).report;
            if report.clock == ClockKind::Real {
                let error = scenario.root.near("clock").error("a scenario that runs in real time cannot be explored");
                return Err(refuse(&report.notes.into_iter().fold(error, Diagnostic::help)));
            }
        }
        prepare_folder(&self.out)?;
        Interrupt::catch();
        let settings = Settings { quirks: self.quirk.iter().cloned().collect(), ..Settings::default() };
        let mut explored = Vec::new();
        for scenario in scenarios.iter().take_while(|_| !Interrupt::happened()) {
            explored.push(self.explore(Trials::new(scenario, &settings))?);
        }
        let summary = serde_json::json!({"version": FORMAT_VERSION, "scenarios": explored});
        write(&self.out.join("explore.json"), &format!("{summary:#}\n"))?;
        Ok(match () {
            () if Interrupt::happened() => Exit::Interrupted,
            () if explored.iter().any(|scenario| !scenario.findings.is_empty()) => Exit::Failed,
            () => Exit::Passed,
        })
    }

    fn explore(&self, mut trials: Trials<'_>) -> Result<Explored, Refusal> {
        let scenario = trials.scenario;
        let started = Instant::now();
        let seed = self.seed.or(scenario.seed).unwrap_or(0);
        let mut explored = Explored { name: scenario.name.clone(), ..Explored::default() };
        let mut groups = Groups::new();
        let clean: Vec<Plan> =
            (0..CLEAN_RUNS).map(|offset| Plan { seed: seed.wrapping_add(offset), faults: Vec::new() }).collect();
        let mut outcomes = self.execute(&trials, &clean);
        if let Some(observed) = &outcomes[0].observation {
            scenario.check_explored(observed.actors.iter().map(String::as_str)).map_err(|mistake| refuse(&mistake))?;
        }
        if rightly_unsettled(&outcomes[0], scenario) {
            say(format_args!("{}: the clean run never settles, so final states are not compared", scenario.name));
            trials.settles = false;
            outcomes = self.execute(&trials, &clean);
        }
        tally(&trials, &clean, &outcomes, &mut explored, &mut groups)?;
        let passed = outcomes.iter().filter(|outcome| outcome.report.verdict == Verdict::Passed);
        let observed: Vec<(u64, &Observation)> =
            passed.filter_map(|it| Some((it.report.seed, it.observation.as_ref()?))).collect();
        if let [(seed, first), others @ ..] = observed.as_slice() {
            let others: Vec<_> = others.iter().map(|(_, other)| &other.state).collect();
            trials.baseline = trials.settles.then(|| Baseline::new(first.state.clone(), &others));
            let plans = plan::plans(scenario, first, *seed, self.runs as usize).map_err(|mistake| refuse(&mistake))?;
            let plans = plans.into_iter().enumerate();
            let plans: Vec<Plan> =
                plans.filter(|(index, _)| self.shard.is_none_or(|it| it.has(*index))).map(|(_, plan)| plan).collect();
            for (done, batch) in plans.chunks(BATCH).enumerate().take_while(|_| !Interrupt::happened()) {
                if done > 0 {
                    say(format_args!(
                        "{}: {} of {} plans, {} findings",
                        scenario.name,
                        done * BATCH,
                        plans.len(),
                        groups.len()
                    ));
                }
                tally(&trials, batch, &self.execute(&trials, batch), &mut explored, &mut groups)?;
            }
        }
        let rate = explored.runs as f64 / started.elapsed().as_secs_f64();
        for ((runs, plan, alarm), number) in groups.into_values().zip(1..) {
            explored.findings.push(self.save(&trials, trials.shrink(plan, alarm), runs, number)?);
        }
        let Explored { name, runs, inconclusive, unconfirmed, findings } = &explored;
        if *unconfirmed > 0 {
            say(format_args!("{name}: {unconfirmed} runs failed once, and not when their plan was tried again"));
        }
        say(format_args!(
            "{name}: {} finding{} in {runs} runs ({inconclusive} inconclusive), {rate:.1} runs a second",
            findings.len(),
            if findings.len() == 1 { "" } else { "s" },
        ));
        Ok(explored)
    }

    fn execute(&self, trials: &Trials<'_>, plans: &[Plan]) -> Vec<Outcome> {
        let jobs: Vec<Job> = plans.iter().map(|plan| trials.job(plan)).collect();
        let console = Console::new(&jobs, false);
        job::execute_all(
            &jobs,
            parallelism(self.jobs),
            |job| console.started(job),
            |outcome| console.advance(&outcome.report),
        )
    }

    fn save(
        &self,
        trials: &Trials<'_>,
        (plan, alarm): (Plan, Alarm),
        runs: usize,
        number: usize,
    ) -> Result<Finding, Refusal> {
        let shard = self.shard.map(|shard| format!("{}-", shard.number())).unwrap_or_default();
        let name = format!("{}/finding-{shard}{number}", trials.scenario.name);
        let mut document = trials.document(&plan, Some(&alarm));
        document["name"] = name.as_str().into();
        document["description"] = alarm.description.replace("$(", "$$(").into();
        let mut file = self.out.join(folder_name(&name));
        file.as_mut_os_string().push(".yaml");
        write(&file, &crate::scenario::to_yaml(&document))?;
        let faults: Vec<String> = plan.faults.iter().map(ToString::to_string).collect();
        say(format_args!(
            "\nFOUND   {}\n  in {runs} runs, shrunk to seed {} with {}\n  replay: {}\n",
            alarm.description,
            plan.seed,
            if faults.is_empty() { "no fault".to_owned() } else { faults.join(", and ") },
            job::run_command(&[file.display().to_string()]),
        ));
        Ok(Finding { description: alarm.description, runs, seed: plan.seed, faults: plan.faults, file })
    }
}

/// Whether a run went on writing, and not through the software under test unless the scenario allows that.
fn rightly_unsettled(outcome: &Outcome, scenario: &Scenario) -> bool {
    let Some(failure) = outcome.report.failure.as_ref().filter(|failure| failure.cause == Cause::Unsettled) else {
        return false;
    };
    if scenario.waives(WarningKind::SlowLoop, &scenario.root) {
        return true;
    }
    let under_test = |author: &str| outcome.observation.as_ref().is_some_and(|it| it.users_under_test.contains(author));
    let mut authors = failure.last_seen.iter().filter_map(|seen| seen.author.as_deref());
    !authors.any(under_test)
}

fn tally(
    trials: &Trials<'_>,
    plans: &[Plan],
    outcomes: &[Outcome],
    explored: &mut Explored,
    groups: &mut Groups,
) -> Result<(), Refusal> {
    for (plan, outcome) in plans.iter().zip(outcomes) {
        match trials.judge(plan, outcome) {
            Judgement::Clean => {}
            Judgement::Inconclusive => explored.inconclusive += 1,
            Judgement::Alarm(alarm) if !groups.contains_key(&alarm.class) && !trials.fails_again(plan, &alarm) => {
                explored.inconclusive += 1;
                explored.unconfirmed += 1;
            }
            Judgement::Alarm(alarm) => {
                let group = groups.entry(alarm.class.clone()).or_insert_with(|| (0, plan.clone(), alarm.clone()));
                group.0 += 1;
                if plan.faults.len() < group.1.faults.len() && trials.fails_again(plan, &alarm) {
                    group.1 = plan.clone();
                    group.2 = alarm;
                }
            }
            Judgement::Void(Verdict::Interrupted, _) => continue,
            Judgement::Void(verdict, cause) => {
                let exit = if verdict == Verdict::Broken { Exit::BackendBroke } else { Exit::InvalidInput };
                return Err(Refusal::new(exit, format!("cannot explore {}: {cause}", explored.name)));
            }
        }
        explored.runs += 1;
    }
    Ok(())
}

fn write(file: &Path, text: &str) -> Result<(), Refusal> {
    let written = fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| fs::write(file, text));
    written.map_err(|error| refuse(&Diagnostic::new(format!("cannot write {}: {error}", file.display()))))
}
