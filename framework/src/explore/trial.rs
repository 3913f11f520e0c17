//! Runs one scenario under plans, and judges each run.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{plan::Plan, state::Baseline};
use crate::{
    job::{self, Job, Outcome, Settings},
    outcome::{Cause, Failure, Verdict, WarningKind},
    scenario::{FaultType, Scenario},
};

/// Numbers, hashes and generated names, which make like failures look different.
static PARTICULARS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-[bcdfghj-np-tv-xz2-9]{5}\b|-?[a-z0-9]*[0-9][a-z0-9]*").expect("a valid pattern"));

const SLOW_LOOP: &str = "a slow loop";

/// A run that went wrong.
#[derive(Clone, Debug)]
pub(super) struct Alarm {
    /// The same for like failures.
    pub(super) class: String,
    pub(super) description: String,
    /// The check to add so that `run` fails too, where the scenario's own do not.
    pub(super) check: Option<Value>,
}

pub(super) enum Judgement {
    Clean,
    Alarm(Alarm),
    /// A fault took a machine away, and a check that may count on it failed.
    Inconclusive,
    /// The run was not judged: it was interrupted, or could not be started.
    Void(Verdict, String),
}

pub(super) struct Trials<'a> {
    pub(super) scenario: &'a Scenario,
    settings: &'a Settings,
    document: Value,
    /// Whether the cluster must settle after the last step. Some scenarios rightly end in a crash loop.
    pub(super) settles: bool,
    pub(super) baseline: Option<Baseline>,
}

impl<'a> Trials<'a> {
    pub(super) fn new(scenario: &'a Scenario, settings: &'a Settings) -> Self {
        let mut adjusted = scenario.clone();
        adjusted.release = settings.adjust(&scenario.release);
        Self { scenario, settings, document: adjusted.export(), settles: true, baseline: None }
    }

    /// The scenario that a plan makes. What is run and what is saved are the same text.
    pub(super) fn document(&self, plan: &Plan, alarm: Option<&Alarm>) -> Value {
        let mut document = self.document.clone();
        document["seed"] = plan.seed.into();
        if let Some(steps) = document["steps"].as_array_mut() {
            let first = usize::from(self.scenario.installs());
            steps.splice(first..first, plan.faults.iter().map(|fault| json!({"fault": fault})));
            let must_settle = self.settles || alarm.is_some_and(|alarm| alarm.class == SLOW_LOOP);
            steps.extend(must_settle.then(|| json!({"settle": {}})));
            steps.extend(alarm.and_then(|alarm| alarm.check.clone()).map(|mut check| {
                check["for"] = "1s".into();
                json!({"name": "the state of a clean run", "expect": check})
            }));
        }
        document
    }

    pub(super) fn job(&self, plan: &Plan) -> Job {
        let job = Job::new(self.scenario, self.settings, Some(plan.seed));
        let text = Some(self.document(plan, None).to_string());
        Job { file: Path::new("plan.json").into(), bundled: false, text, wants_observation: true, ..job }
    }

    pub(super) fn judge(&self, plan: &Plan, outcome: &Outcome) -> Judgement {
        let report = &outcome.report;
        let listed =
            |kind: FaultType| self.scenario.explore.faults.as_ref().is_some_and(|listed| listed.contains(&kind));
        let excused = plan.faults.iter().any(|fault| fault.kind.hits_a_node() && !listed(fault.kind));
        match (report.verdict, &report.failure) {
            (Verdict::Failed, Some(Failure { cause: Cause::Step | Cause::Invariant, .. })) if excused => {
                Judgement::Inconclusive
            }
            (Verdict::Failed, Some(failure)) => {
                let step = report
                    .steps
                    .last()
                    .filter(|_| failure.cause == Cause::Step)
                    .map(|step| format!("{}: ", step.title));
                let what = failure.expected.as_ref().map(|expected| format!(" ({expected})")).unwrap_or_default();
                let headline = format!("{}{}", step.unwrap_or_default(), failure.summary);
                let seen = failure.last_seen.first().map(|seen| format!("; {}", seen.text)).unwrap_or_default();
                let class = format!("{}{what}", PARTICULARS.replace_all(&headline, "_"));
                Judgement::Alarm(Alarm { class, description: format!("{headline}{seen}"), check: None })
            }
            // Where the cluster is not expected to settle, only this shows that a component does not.
            (Verdict::Passed, _)
                if let Some(warning) = report.warnings.iter().find(|it| it.kind == WarningKind::SlowLoop) =>
            {
                let description = format!("{SLOW_LOOP}: {}", warning.message);
                Judgement::Alarm(Alarm { class: SLOW_LOOP.to_owned(), description, check: None })
            }
            (Verdict::Passed, _) => {
                let boots =
                    plan.faults.iter().filter(|fault| matches!(fault.kind, FaultType::Reboot | FaultType::PowerLoss));
                let rebooted: Vec<&str> = boots.filter_map(|fault| fault.node.as_deref()).collect();
                let judged = self.baseline.as_ref().zip(outcome.observation.as_ref());
                judged.and_then(|(baseline, observed)| baseline.judge(&observed.state, &rebooted)).map_or(
                    Judgement::Clean,
                    |it| {
                        Judgement::Alarm(Alarm { class: it.class, description: it.description, check: Some(it.check) })
                    },
                )
            }
            (verdict, failure) => {
                Judgement::Void(verdict, failure.as_ref().map(|it| it.summary.clone()).unwrap_or_default())
            }
        }
    }

    /// Whether a plan raises its alarm a second time. Only a run with processes may not, so only that is tried.
    pub(super) fn fails_again(&self, plan: &Plan, alarm: &Alarm) -> bool {
        let job = self.job(plan);
        job.report.replayable
            || matches!(self.judge(plan, &job::execute(&job)), Judgement::Alarm(its) if its.class == alarm.class)
    }

    /// Takes faults out of a plan for as long as it still raises an alarm of the same class.
    pub(super) fn shrink(&self, mut plan: Plan, mut alarm: Alarm) -> (Plan, Alarm) {
        loop {
            let without = |index: usize| {
                let mut smaller = plan.clone();
                smaller.faults.remove(index);
                match self.judge(&smaller, &job::execute(&self.job(&smaller))) {
                    Judgement::Alarm(its) if its.class == alarm.class && self.fails_again(&smaller, &its) => {
                        Some((smaller, its))
                    }
                    _ => None,
                }
            };
            match (0..plan.faults.len()).find_map(without) {
                Some(smaller) => (plan, alarm) = smaller,
                None => return (plan, alarm),
            }
        }
    }
}
