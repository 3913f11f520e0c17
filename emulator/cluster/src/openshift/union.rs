//! Builds a ClusterOperator's conditions from those of its operator's controllers.
//!
//! Each controller has conditions such as `StaticPodsDegraded`. All that end in the same word are
//! joined into one, which is bad if any of them is. A `Degraded` condition counts only after two
//! minutes, which library-go calls inertia.
//!
//! Upstream: `openshift/library-go/pkg/operator/status/condition.go`, `inertia.go`.

use std::time::Duration;

use jiff::Timestamp;
use kubestage_kubernetes::machinery::meta;
use kubestage_openshift::{Condition, ConditionStatus};

/// How long a controller must be degraded before its operator is.
const INERTIA_SECONDS: i64 = 120;

/// The four conditions of the ClusterOperator, and how long it is until a recent failure will show
/// in them.
pub(super) fn cluster_operator(
    all: &[Condition],
    now: Timestamp,
) -> ([Condition; 4], Option<Duration>) {
    let inertia_left = |condition: &Condition| {
        let failing =
            condition.type_.ends_with("Degraded") && condition.status != ConditionStatus::False;
        if !failing {
            return None;
        }
        meta::remaining(
            now,
            condition.last_transition_time.as_ref()?.0,
            INERTIA_SECONDS,
        )
    };
    let conditions = [
        ("Degraded", false),
        ("Progressing", false),
        ("Available", true),
        ("Upgradeable", true),
    ]
    .map(|(type_, good)| {
        union(type_, good, all, |condition| {
            inertia_left(condition).is_none()
        })
    });
    (conditions, all.iter().filter_map(inertia_left).min())
}

/// Joins the conditions whose type ends in `type_`. `good` is their healthy status, and a bad one
/// shows only once it `has_lasted`.
fn union(
    type_: &str,
    good: bool,
    all: &[Condition],
    has_lasted: impl Fn(&Condition) -> bool,
) -> Condition {
    let mut own: Vec<_> = all
        .iter()
        .filter(|condition| condition.type_.ends_with(type_))
        .collect();
    own.sort_by_key(|condition| &condition.type_);
    if own.is_empty() {
        return Condition::new(type_, ConditionStatus::Unknown).reason("NoData");
    }
    let bad: Vec<_> = own
        .iter()
        .copied()
        .filter(|condition| condition.status != good.into())
        .collect();
    if !bad.iter().any(|condition| has_lasted(condition)) {
        let message = Some(messages(&own))
            .filter(|message| !message.is_empty())
            .unwrap_or_else(|| "All is well".into());
        return Condition::new(type_, good)
            .reason("AsExpected")
            .message(message);
    }
    let reasons = bad.iter().map(|condition| {
        let controller = &condition.type_[..condition.type_.len() - type_.len()];
        if condition.reason.is_empty() {
            controller.to_owned()
        } else {
            format!("{controller}_{}", condition.reason)
        }
    });
    let is_certain = bad
        .iter()
        .any(|condition| condition.status != ConditionStatus::Unknown);
    let status = if is_certain {
        (!good).into()
    } else {
        ConditionStatus::Unknown
    };
    Condition::new(type_, status)
        .reason(reasons.collect::<Vec<_>>().join("::"))
        .message(messages(&bad))
}

fn messages(conditions: &[&Condition]) -> String {
    let lines = conditions.iter().flat_map(|it| {
        it.message
            .lines()
            .map(|line| format!("{}: {line}", it.type_))
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use kubestage_openshift::Conditions;

    use super::*;

    #[test]
    fn failures_are_joined_and_show_only_after_two_minutes() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut all = Vec::new();
        all.set(
            Condition::new("TargetDegraded", true).message("one\ntwo"),
            at(0),
        );
        all.set(
            Condition::new("PodsDegraded", true)
                .reason("Error")
                .message("three"),
            at(60),
        );
        all.set(Condition::new("OverridesUpgradeable", true), at(0));

        let ([degraded, progressing, _, upgradeable], wait) = cluster_operator(&all, at(100));
        assert_eq!(
            (degraded.status, wait),
            (ConditionStatus::False, Some(Duration::from_secs(20)))
        );
        assert_eq!(
            progressing,
            Condition::new("Progressing", ConditionStatus::Unknown).reason("NoData")
        );
        assert_eq!(
            upgradeable,
            Condition::new("Upgradeable", true)
                .reason("AsExpected")
                .message("All is well")
        );

        let ([degraded, ..], _) = cluster_operator(&all, at(120));
        let message = "PodsDegraded: three\nTargetDegraded: one\nTargetDegraded: two";
        assert_eq!(
            degraded,
            Condition::new("Degraded", true)
                .reason("Pods_Error::Target")
                .message(message)
        );
    }
}
