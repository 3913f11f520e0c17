//! Sums up a payload's troubles for the conditions `Failing` and `Progressing`.
//!
//! Operators in the same state are reported together. An update only waits for operators that are
//! updating or have recently become degraded, but any mix of states is a failure.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/sync_worker.go`
//! (`summarizeTaskGraphErrors`), `status.go`.

use std::collections::{BTreeMap, BTreeSet};

use super::health::{OperatorState, Trouble};
use crate::Release;
use crate::release::Fact;

/// Something that keeps a release from being applied.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    pub reason: String,
    /// For `Failing`.
    pub message: String,
    /// For `Progressing`.
    pub summary: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    pub trouble: Trouble,
    /// Whether it has outlasted its [patience](Trouble::patience).
    pub is_overdue: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Verdict {
    #[default]
    Fine,
    /// `text` reads like "waiting on dns". `is_slow` says that the wait is longer than expected.
    Waiting {
        reason: String,
        text: String,
        is_slow: bool,
    },
    Failed(Failure),
    /// Troubles of several kinds. During an update the failure leaves out operators that are merely
    /// updating.
    Mixed(Failure),
}

/// The operators in one state, by name, each with whether it is overdue.
struct Group<'a> {
    state: OperatorState,
    operators: BTreeMap<&'a str, bool>,
}

/// With `is_idle` there is no update to wait for, so every trouble is a failure.
pub(super) fn judge<'a>(
    problems: impl Iterator<Item = &'a Problem>,
    is_idle: bool,
    release: &Release,
) -> Verdict {
    let mut by_state: BTreeMap<OperatorState, BTreeMap<&str, bool>> = BTreeMap::new();
    let mut failures = Vec::new();
    let mut awaited = BTreeSet::new();
    for Problem {
        trouble,
        is_overdue,
    } in problems
    {
        match trouble {
            Trouble::Operator { name, state } => {
                by_state
                    .entry(*state)
                    .or_default()
                    .insert(name, *is_overdue);
            }
            Trouble::Unapplied {
                failure: Some(failure),
                ..
            } if *is_overdue => failures.push(failure.clone()),
            Trouble::Workload(failure) => failures.push(failure.clone()),
            Trouble::Unapplied { what, .. } | Trouble::Starting(what) => {
                awaited.insert(what.as_str());
            }
        }
    }
    let groups: Vec<_> = by_state
        .into_iter()
        .map(|(state, operators)| Group { state, operators })
        .collect();
    match (&groups[..], &failures[..]) {
        ([], []) if is_idle || awaited.is_empty() => Verdict::Fine,
        ([], []) => {
            let text = format!("waiting on {}", Vec::from_iter(awaited).join(", "));
            Verdict::Waiting {
                reason: String::new(),
                text,
                is_slow: false,
            }
        }
        ([], [only]) => Verdict::Failed(only.clone()),
        ([only], []) if is_idle => Verdict::Failed(only.failure(release)),
        ([only], []) => only.in_an_update(release),
        _ => {
            let serious = groups
                .iter()
                .filter(|group| is_idle || group.state != OperatorState::Updating);
            failures.extend(serious.map(|group| group.failure(release)));
            Verdict::Mixed(join(&failures))
        }
    }
}

pub(super) const MULTIPLE_ERRORS: &str = "MultipleErrors";

fn join(failures: &[Failure]) -> Failure {
    let summary = format!("an unknown error has occurred: {MULTIPLE_ERRORS}");
    if let [only] = failures {
        return Failure {
            summary,
            ..only.clone()
        };
    }
    let lines: BTreeSet<_> = failures
        .iter()
        .map(|failure| format!("\n* {}", failure.message))
        .collect();
    let message = format!(
        "Multiple errors are preventing progress:{}",
        String::from_iter(lines)
    );
    Failure {
        reason: MULTIPLE_ERRORS.into(),
        message,
        summary,
    }
}

impl Group<'_> {
    fn names(&self, test: impl Fn(&str, bool) -> bool) -> String {
        let chosen = self
            .operators
            .iter()
            .filter(|(name, is_overdue)| test(name, **is_overdue));
        chosen.map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    fn failure(&self, release: &Release) -> Failure {
        let names = self.names(|_, _| true);
        let is_one = self.operators.len() == 1;
        let (plural, is, does) = if is_one {
            ("", "is", "does")
        } else {
            ("s", "are", "do")
        };
        let (suffix, predicate) = match self.state {
            OperatorState::Degraded => ("Degraded", format!("{is} degraded")),
            OperatorState::NoVersions => (
                "NoVersions",
                format!("{does} not declare expected versions"),
            ),
            OperatorState::NotAvailable => ("NotAvailable", format!("{is} not available")),
            OperatorState::Updating => ("Updating", format!("{is} updating versions")),
        };
        let reason = format!("ClusterOperator{plural}{suffix}");
        let summary = match (self.state, is_one, release.is(Fact::SAYS_NOT_AVAILABLE)) {
            (OperatorState::NotAvailable, true, false) => {
                format!("the cluster operator {names} has not yet successfully rolled out")
            }
            (OperatorState::NotAvailable, false, false) => {
                "some cluster operators have not yet rolled out".into()
            }
            (OperatorState::NotAvailable, false, true) => {
                "some cluster operators are not available".into()
            }
            (OperatorState::Updating, ..) | (_, false, _) => {
                format!("{names} has an unknown error: {reason}")
            }
            (_, true, _) => format!("the cluster operator {names} {predicate}"),
        };
        Failure {
            reason,
            message: format!("Cluster operator{plural} {names} {predicate}"),
            summary,
        }
    }

    fn in_an_update(&self, release: &Release) -> Verdict {
        let failure = self.failure(release);
        let all = self.names(|_, _| true);
        let overdue = self.names(|_, is_overdue| is_overdue);
        let waiting = |text, is_slow| Verdict::Waiting {
            reason: failure.reason.clone(),
            text,
            is_slow,
        };
        match self.state {
            OperatorState::Updating if overdue.is_empty() => {
                waiting(format!("waiting on {all}"), false)
            }
            OperatorState::Updating => {
                let others = self.names(|name, is_overdue| is_overdue && name != "machine-config");
                let machine_config =
                    self.names(|name, is_overdue| is_overdue && name == "machine-config");
                let late = [(others, 30), (machine_config, 90)]
                    .into_iter()
                    .filter(|(names, _)| !names.is_empty());
                let late: Vec<_> = late
                    .map(|(names, minutes)| format!("{names} over {minutes} minutes"))
                    .collect();
                waiting(
                    format!(
                        "waiting on {} which is longer than expected",
                        late.join(" and ")
                    ),
                    true,
                )
            }
            OperatorState::Degraded if overdue.is_empty() => {
                waiting(format!("waiting up to 40 minutes on {all}"), false)
            }
            OperatorState::Degraded => {
                let summary =
                    format!("wait has exceeded 40 minutes for these operators: {overdue}");
                Verdict::Failed(Failure { summary, ..failure })
            }
            OperatorState::NotAvailable | OperatorState::NoVersions => Verdict::Failed(failure),
        }
    }
}
