//! Decides what becomes of the troubles that a dump's ClusterOperators show.
//!
//! Most of these operators have no fake, so nothing would ever change their conditions. While a
//! release is being applied, operators are often unavailable or degraded for some minutes, so one
//! whose trouble is that recent is taken to recover. Any other trouble stays, and holds up an
//! update as it would on the real cluster.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::restore::{self, Objects, Remarks};
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::{Condition, ConditionStatus};

use super::Target;

/// The names of a dump's ClusterOperators, and of those among them that will recover.
#[derive(Debug, Default)]
pub(crate) struct Operators {
    pub all: Vec<String>,
    pub recovering: BTreeSet<String>,
}

pub(super) fn judge(
    objects: &Objects,
    target: &Target,
    taken_at: Timestamp,
    remarks: &mut Remarks,
) -> Operators {
    let is_recent = |trouble: &&Condition| {
        let since = trouble.last_transition_time.as_ref();
        since.is_some_and(|since| restore::is_recent(since, taken_at))
    };
    let mut operators = Operators::default();
    let mut troubled = Vec::new();
    for operator in objects.list::<ClusterOperator>() {
        let name = operator.name_str().to_owned();
        let conditions = operator.status.iter().flat_map(|status| &status.conditions);
        let troubles: Vec<&Condition> = conditions
            .filter(|condition| is_trouble(condition))
            .collect();
        if !target.is_reached && troubles.iter().all(is_recent) {
            operators.recovering.insert(name.clone());
        } else if !troubles.is_empty() {
            troubled.push(name.clone());
        }
        operators.all.push(name);
    }
    remarks.assume(
        "operators that are degraded or unavailable stay so, unless the cause is modelled",
        troubled,
    );
    operators
}

fn is_trouble(condition: &Condition) -> bool {
    match condition.type_.as_str() {
        "Available" => condition.status != ConditionStatus::True,
        "Degraded" => condition.status == ConditionStatus::True,
        _ => false,
    }
}
