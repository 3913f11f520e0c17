//! `kubestage explore`: plays each scenario under many seeds and faults, and saves what fails.
//!
//! For each scenario it makes a few clean runs, and from the first of them the fault plans. It runs
//! the plans in batches, and groups the failures that are alike. The smallest plan of each group is
//! then shrunk, and saved as a scenario that `kubestage run` fails on too.

use std::{
    collections::BTreeMap,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Instant,
};

use serde::Serialize;

use super::{Done, Refusal, Selection, Shard, parallelism, prepare_folder, quirk};
use crate::{
    explore::{self, Anomaly, CLEAN_RUNS, Judgement, Plan, Trials},
    input::{Diagnostic, escape},
    job::{self, Job, Outcome, Settings},
    observation::{Baseline, Observation},
    outcome::{Cause, ClockKind, Exit, Verdict, WarningKind},
    report::Console,
    scenario::{FaultSpec, Registry, Scenario, folder_name},
    system::{Interrupt, say},
};

/// How many runs are made and judged at a time. That bounds memory, and paces the progress lines.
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
    /// The faults that were left after shrinking.
    faults: Vec<FaultSpec>,
    file: PathBuf,
}

/// The runs that have failed alike.
struct Group {
    runs: usize,
    /// The plan with the fewest faults among them, and how it failed.
    plan: Plan,
    anomaly: Anomaly,
}

/// By the class of their failure.
type Groups = BTreeMap<String, Group>;

impl Explore {
    pub(crate) fn run(&self, registry: &Registry) -> Done {
        // Remove an earlier summary. If this run never wrote its own, that would be taken for it.
        let _ = fs::remove_file(self.out.join("explore.json"));
        let scenarios = self.selection.load_to_run(registry, false, false)?;
        for scenario in &scenarios {
            let report = Job::new(scenario, &Settings::default(), None).report;
            if report.clock == ClockKind::Real {
                let error = scenario
                    .root
                    .near("clock")
                    .error("a scenario that runs in real time cannot be explored");
                return Err(Refusal::from(
                    report.notes.into_iter().fold(error, Diagnostic::help),
                ));
            }
        }
        prepare_folder(&self.out)?;
        Interrupt::catch();
        let settings = Settings {
            quirks: self.quirk.iter().cloned().collect(),
            ..Settings::default()
        };
        let mut explored = Vec::new();
        for scenario in scenarios.iter().take_while(|_| !Interrupt::happened()) {
            explored.push(self.explore(Trials::new(scenario, &settings))?);
        }
        let summary = serde_json::json!({"version": FORMAT_VERSION, "scenarios": explored});
        write(&self.out.join("explore.json"), &format!("{summary:#}\n"))?;
        if Interrupt::happened() {
            return Ok(Exit::Interrupted);
        }
        let has_findings = explored
            .iter()
            .any(|scenario| !scenario.findings.is_empty());
        Ok(if has_findings {
            Exit::Failed
        } else {
            Exit::Passed
        })
    }

    fn explore(&self, mut trials: Trials<'_>) -> Result<Explored, Refusal> {
        let scenario = trials.scenario;
        let started = Instant::now();
        let seed = self.seed.or(scenario.seed).unwrap_or(0);
        let mut explored = Explored {
            name: scenario.name.clone(),
            ..Explored::default()
        };
        let mut groups = Groups::new();
        let clean: Vec<Plan> = (0..CLEAN_RUNS)
            .map(|offset| Plan {
                seed: seed.wrapping_add(offset),
                faults: Vec::new(),
            })
            .collect();
        let mut outcomes = self.execute(&trials, &clean);
        if let Some(observed) = &outcomes[0].observation {
            scenario.check_explored(observed.actors.iter().map(String::as_str))?;
        }
        if rightly_unsettled(&outcomes[0], scenario) {
            say(format_args!(
                "{}: the clean run never settles, so final states are not compared",
                scenario.name
            ));
            trials.settles = false;
            outcomes = self.execute(&trials, &clean);
        }
        tally(&trials, &clean, &outcomes, &mut explored, &mut groups)?;
        let passed = outcomes
            .iter()
            .filter(|outcome| outcome.report.verdict == Verdict::Passed);
        let observed: Vec<(u64, &Observation)> = passed
            .filter_map(|it| Some((it.report.seed, it.observation.as_ref()?)))
            .collect();
        if let [(seed, first), others @ ..] = observed.as_slice() {
            let others: Vec<_> = others.iter().map(|(_, other)| &other.state).collect();
            trials.baseline = trials
                .settles
                .then(|| Baseline::new(first.state.clone(), &others));
            let plans =
                self.of_this_shard(explore::plans(scenario, first, *seed, self.runs as usize)?);
            for (number, batch) in plans.chunks(BATCH).enumerate() {
                if Interrupt::happened() {
                    break;
                }
                if number > 0 {
                    let done = number * BATCH;
                    say(format_args!(
                        "{}: {done} of {} plans, {} findings",
                        scenario.name,
                        plans.len(),
                        groups.len()
                    ));
                }
                let outcomes = self.execute(&trials, batch);
                tally(&trials, batch, &outcomes, &mut explored, &mut groups)?;
            }
        }
        let rate = explored.runs as f64 / started.elapsed().as_secs_f64();
        for (
            Group {
                runs,
                plan,
                anomaly,
            },
            number,
        ) in groups.into_values().zip(1..)
        {
            let (plan, anomaly) = trials.shrink(plan, anomaly);
            explored
                .findings
                .push(self.save(&trials, plan, anomaly, runs, number)?);
        }
        let Explored {
            name,
            runs,
            inconclusive,
            unconfirmed,
            findings,
        } = &explored;
        if *unconfirmed > 0 {
            say(format_args!(
                "{name}: {unconfirmed} runs failed once, and not when their plan was tried again"
            ));
        }
        say(format_args!(
            "{name}: {} finding{} in {runs} runs ({inconclusive} inconclusive), {rate:.1} runs a second",
            findings.len(),
            if findings.len() == 1 { "" } else { "s" },
        ));
        Ok(explored)
    }

    fn of_this_shard(&self, plans: Vec<Plan>) -> Vec<Plan> {
        let numbered = plans.into_iter().enumerate();
        let own = numbered.filter(|(index, _)| self.shard.is_none_or(|shard| shard.has(*index)));
        own.map(|(_, plan)| plan).collect()
    }

    fn execute(&self, trials: &Trials<'_>, plans: &[Plan]) -> Vec<Outcome> {
        let jobs: Vec<Job> = plans.iter().map(|plan| trials.job(plan)).collect();
        let console = Console::new(jobs.iter().map(|job| &job.report), false, false);
        job::execute_all(
            &jobs,
            parallelism(self.jobs),
            |job| console.started(&job.report),
            |outcome| console.advance(&outcome.report),
        )
    }

    fn save(
        &self,
        trials: &Trials<'_>,
        plan: Plan,
        anomaly: Anomaly,
        runs: usize,
        number: usize,
    ) -> Result<Finding, Refusal> {
        let shard = self
            .shard
            .map(|shard| format!("{}-", shard.number()))
            .unwrap_or_default();
        let name = format!("{}/finding-{shard}{number}", trials.scenario.name);
        let mut document = trials.document(&plan, Some(&anomaly));
        document["name"] = name.as_str().into();
        document["description"] = escape(&anomaly.description).into();
        let mut file = self.out.join(folder_name(&name));
        file.as_mut_os_string().push(".yaml");
        write(&file, &crate::scenario::to_yaml(&document))?;
        let faults: Vec<String> = plan.faults.iter().map(ToString::to_string).collect();
        say(format_args!(
            "\nFOUND   {}\n  in {runs} runs, shrunk to seed {} with {}\n  replay: {}\n",
            anomaly.description,
            plan.seed,
            if faults.is_empty() {
                "no fault".to_owned()
            } else {
                faults.join(", and ")
            },
            job::run_command(&[file.display().to_string()]),
        ));
        Ok(Finding {
            description: anomaly.description,
            runs,
            seed: plan.seed,
            faults: plan.faults,
            file,
        })
    }
}

/// Whether a clean run has failed to settle for a good reason: the software under test is not what
/// goes on writing, or the scenario waives its slow loop.
fn rightly_unsettled(outcome: &Outcome, scenario: &Scenario) -> bool {
    let Some(failure) = outcome
        .report
        .failure
        .as_ref()
        .filter(|failure| failure.cause == Cause::Unsettled)
    else {
        return false;
    };
    if scenario.waives(WarningKind::SlowLoop, &scenario.root) {
        return true;
    }
    let under_test = |author: &str| {
        outcome
            .observation
            .as_ref()
            .is_some_and(|it| it.users_under_test.contains(author))
    };
    let mut authors = failure
        .last_seen
        .iter()
        .filter_map(|seen| seen.author.as_deref());
    !authors.any(under_test)
}

/// Judges a batch of runs. It counts them in `explored`, and adds each failure to its group.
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
            Judgement::Anomaly(anomaly)
                if !groups.contains_key(&anomaly.class) && !trials.fails_again(plan, &anomaly) =>
            {
                explored.inconclusive += 1;
                explored.unconfirmed += 1;
            }
            Judgement::Anomaly(anomaly) => {
                let first = || Group {
                    runs: 0,
                    plan: plan.clone(),
                    anomaly: anomaly.clone(),
                };
                let group = groups.entry(anomaly.class.clone()).or_insert_with(first);
                group.runs += 1;
                if plan.faults.len() < group.plan.faults.len() && trials.fails_again(plan, &anomaly)
                {
                    group.plan = plan.clone();
                    group.anomaly = anomaly;
                }
            }
            Judgement::NotJudged(Verdict::Interrupted, _) => continue,
            Judgement::NotJudged(verdict, cause) => {
                let exit = if verdict == Verdict::Broken {
                    Exit::BackendBroke
                } else {
                    Exit::InvalidInput
                };
                return Err(Refusal::new(
                    exit,
                    format!("cannot explore {}: {cause}", explored.name),
                ));
            }
        }
        explored.runs += 1;
    }
    Ok(())
}

fn write(file: &Path, text: &str) -> Result<(), Refusal> {
    let written =
        fs::create_dir_all(file.parent().unwrap_or(file)).and_then(|()| fs::write(file, text));
    written.map_err(|error| {
        Refusal::from(Diagnostic::new(format!(
            "cannot write {}: {error}",
            file.display()
        )))
    })
}
