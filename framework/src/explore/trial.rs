//! Runs one scenario under fault plans, judges each run, and shrinks the plans that fail.
//!
//! A plan is run as an ordinary scenario: the original, with a `fault` step for each fault at its
//! start and a `settle` at its end. The run is an [`Anomaly`] if it fails, if a component is in a
//! slow loop, or if it ends in another state than the clean runs.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::plan::Plan;
use crate::{
    job::{self, Job, Outcome, Settings},
    observation::Baseline,
    outcome::{Cause, Failure, Verdict, WarningKind},
    scenario::{FaultType, Scenario},
};

/// Numbers, hashes and generated names, which make like failures look different.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-[bcdfghj-np-tv-xz2-9]{5}\b|-?[a-z0-9]*[0-9][a-z0-9]*").expect("a valid pattern")
});

const SLOW_LOOP: &str = "a slow loop";

/// A run that went wrong.
#[derive(Clone, Debug)]
pub(crate) struct Anomaly {
    /// Failures that are alike have the same class, and make one finding.
    pub(crate) class: String,
    pub(crate) description: String,
    /// The check to add so that `run` fails too, where the scenario's own do not.
    pub(crate) check: Option<Value>,
}

pub(crate) enum Judgement {
    Clean,
    Anomaly(Anomaly),
    /// A fault took a machine away, and a check that may count on it failed.
    Inconclusive,
    /// The run was not judged: it was interrupted, or could not be started.
    NotJudged(Verdict, String),
}

pub(crate) struct Trials<'a> {
    pub(crate) scenario: &'a Scenario,
    settings: &'a Settings,
    document: Value,
    /// Whether the cluster must settle after the last step. Some scenarios rightly end in a crash
    /// loop.
    pub(crate) settles: bool,
    pub(crate) baseline: Option<Baseline>,
}

impl<'a> Trials<'a> {
    pub(crate) fn new(scenario: &'a Scenario, settings: &'a Settings) -> Self {
        let mut adjusted = scenario.clone();
        adjusted.release = settings.adjust(&scenario.release);
        Self {
            scenario,
            settings,
            document: adjusted.export(),
            settles: true,
            baseline: None,
        }
    }

    /// The scenario that a plan makes. What is run and what is saved are the same text.
    pub(crate) fn document(&self, plan: &Plan, anomaly: Option<&Anomaly>) -> Value {
        let mut document = self.document.clone();
        document["seed"] = plan.seed.into();
        if let Some(steps) = document["steps"].as_array_mut() {
            let first = usize::from(self.scenario.installs());
            steps.splice(
                first..first,
                plan.faults.iter().map(|fault| json!({"fault": fault})),
            );
            let must_settle =
                self.settles || anomaly.is_some_and(|anomaly| anomaly.class == SLOW_LOOP);
            if must_settle {
                steps.push(json!({"settle": {}}));
            }
            if let Some(mut check) = anomaly.and_then(|anomaly| anomaly.check.clone()) {
                check["for"] = "1s".into();
                steps.push(json!({"name": "the state of a clean run", "expect": check}));
            }
        }
        document
    }

    pub(crate) fn job(&self, plan: &Plan) -> Job {
        let job = Job::new(self.scenario, self.settings, Some(plan.seed));
        let text = Some(self.document(plan, None).to_string());
        Job {
            file: Path::new("plan.json").into(),
            bundled: false,
            text,
            wants_observation: true,
            ..job
        }
    }

    pub(crate) fn judge(&self, plan: &Plan, outcome: &Outcome) -> Judgement {
        let report = &outcome.report;
        let listed = |kind: FaultType| {
            self.scenario
                .explore
                .faults
                .as_ref()
                .is_some_and(|listed| listed.contains(&kind))
        };
        let excused = plan
            .faults
            .iter()
            .any(|fault| fault.kind.hits_a_node() && !listed(fault.kind));
        match (report.verdict, &report.failure) {
            (
                Verdict::Failed,
                Some(Failure {
                    cause: Cause::Step | Cause::Invariant,
                    ..
                }),
            ) if excused => Judgement::Inconclusive,
            (Verdict::Failed, Some(failure)) => {
                let step = report
                    .steps
                    .last()
                    .filter(|_| failure.cause == Cause::Step)
                    .map(|step| format!("{}: ", step.title));
                let what = failure
                    .expected
                    .as_ref()
                    .map(|expected| format!(" ({expected})"))
                    .unwrap_or_default();
                let headline = format!("{}{}", step.unwrap_or_default(), failure.summary);
                let seen = failure
                    .last_seen
                    .first()
                    .map(|seen| format!("; {}", seen.text))
                    .unwrap_or_default();
                let class = format!("{}{what}", PARTICULARS.replace_all(&headline, "_"));
                Judgement::Anomaly(Anomaly {
                    class,
                    description: format!("{headline}{seen}"),
                    check: None,
                })
            }
            // A scenario that is not expected to settle has no `settle` step. This warning is then
            // the only sign of a component that never rests.
            (Verdict::Passed, _)
                if let Some(warning) = report
                    .warnings
                    .iter()
                    .find(|it| it.kind == WarningKind::SlowLoop) =>
            {
                let description = format!("{SLOW_LOOP}: {}", warning.message);
                Judgement::Anomaly(Anomaly {
                    class: SLOW_LOOP.to_owned(),
                    description,
                    check: None,
                })
            }
            (Verdict::Passed, _) => {
                let boots = plan
                    .faults
                    .iter()
                    .filter(|fault| matches!(fault.kind, FaultType::Reboot | FaultType::PowerLoss));
                let rebooted: Vec<&str> = boots.filter_map(|fault| fault.node.as_deref()).collect();
                let (Some(baseline), Some(observed)) = (&self.baseline, &outcome.observation)
                else {
                    return Judgement::Clean;
                };
                match baseline.judge(&observed.state, &rebooted) {
                    Some(it) => Judgement::Anomaly(Anomaly {
                        class: it.class,
                        description: it.description,
                        check: Some(it.check),
                    }),
                    None => Judgement::Clean,
                }
            }
            (verdict, failure) => Judgement::NotJudged(
                verdict,
                failure
                    .as_ref()
                    .map(|it| it.summary.clone())
                    .unwrap_or_default(),
            ),
        }
    }

    /// Whether a plan fails in the same way a second time. A run without processes always does, so
    /// it is not repeated.
    pub(crate) fn fails_again(&self, plan: &Plan, anomaly: &Anomaly) -> bool {
        let job = self.job(plan);
        job.report.replayable
            || matches!(self.judge(plan, &job::execute(&job)), Judgement::Anomaly(its) if its.class == anomaly.class)
    }

    /// Takes faults out of a plan, one at a time, for as long as it still fails in the same way.
    pub(crate) fn shrink(&self, mut plan: Plan, mut anomaly: Anomaly) -> (Plan, Anomaly) {
        loop {
            let without = |index: usize| {
                let mut smaller = plan.clone();
                smaller.faults.remove(index);
                match self.judge(&smaller, &job::execute(&self.job(&smaller))) {
                    Judgement::Anomaly(its)
                        if its.class == anomaly.class && self.fails_again(&smaller, &its) =>
                    {
                        Some((smaller, its))
                    }
                    _ => None,
                }
            };
            match (0..plan.faults.len()).find_map(without) {
                Some(smaller) => (plan, anomaly) = smaller,
                None => return (plan, anomaly),
            }
        }
    }
}
