//! Gathers the reasons not to move to another minor release.

use std::sync::Arc;

use kubestage_openshift::config::{ClusterOperator, ClusterVersionSpec};
use kubestage_openshift::{Condition, ConditionStatus, Conditions};

use kubestage_kubernetes::machinery::meta::Meta;

pub(super) const UPGRADEABLE: &str = "Upgradeable";

pub(super) fn is_own(condition: &Condition) -> bool {
    condition.type_.starts_with(UPGRADEABLE)
}

/// The `Upgradeable*` conditions. They exist only to say no.
pub(super) fn conditions(spec: &ClusterVersionSpec, operators: &[Arc<ClusterOperator>]) -> Vec<Condition> {
    let mut failed: Vec<_> = overrides(spec).into_iter().chain(cluster_operators(operators)).collect();
    match failed.as_mut_slice() {
        [] => {}
        [only] => only.type_ = UPGRADEABLE.into(),
        several => {
            let reasons = several.iter().map(|check| check.reason.as_str()).collect::<Vec<_>>().join(",");
            let lines: String = several.iter().map(|check| format!("\n* {}", check.message)).collect();
            let message =
                format!("Cluster should not be upgraded between minor versions for multiple reasons: {reasons}{lines}");
            failed.push(Condition::new(UPGRADEABLE, false).reason("MultipleReasons").message(message));
        }
    }
    failed
}

pub(super) fn overrides(spec: &ClusterVersionSpec) -> Option<Condition> {
    let message = "Disabling ownership via cluster version overrides prevents upgrades. Please remove overrides before continuing.";
    let condition = Condition::new("UpgradeableClusterVersionOverrides", false).reason("ClusterVersionOverridesSet");
    spec.overrides.iter().any(|it| it.unmanaged).then(|| condition.message(message))
}

fn cluster_operators(operators: &[Arc<ClusterOperator>]) -> Option<Condition> {
    let blocks = operators.iter().filter_map(|operator| {
        let block =
            operator.status.as_ref()?.conditions.find(UPGRADEABLE).filter(|it| it.status == ConditionStatus::False)?;
        Some((format!("Cluster operator {} should not be upgraded between minor versions", operator.name_str()), block))
    });
    let condition = Condition::new("UpgradeableClusterOperators", false);
    match &blocks.collect::<Vec<_>>()[..] {
        [] => None,
        [(subject, block)] => Some(condition.reason(&block.reason).message(format!("{subject}: {}", block.message))),
        several => {
            let lines =
                several.iter().map(|(subject, block)| format!("\n* {subject}: {}: {}", block.reason, block.message));
            let lines: String = lines.collect();
            let message = format!("Multiple cluster operators should not be upgraded between minor versions:{lines}");
            Some(condition.reason("ClusterOperatorsNotUpgradeable").message(message))
        }
    }
}
