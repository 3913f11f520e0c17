//! Gathers the reasons not to move to another minor release, for the condition `Upgradeable`.
//!
//! The reasons are overrides, closed admin gates, operators that object, unfinished deletions, and
//! an update in progress. The task polls the ClusterOperators and does not watch them. So it
//! usually misses a brief `Upgradeable=False`, and reports a lasting one late.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/risk/upgradeable/upgradeable.go`,
//! `openshift/cluster-version-operator/pkg/risk/overrides/overrides.go`,
//! `openshift/cluster-version-operator/pkg/risk/deletion/deletion.go`,
//! `openshift/cluster-version-operator/pkg/risk/updating/updating.go`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kubestage_kubernetes::machinery::Key;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::config::{ClusterOperator, ClusterVersion, ClusterVersionSpec};
use kubestage_openshift::{Condition, Conditions, names};
use kubestage_sim::Wait;

use super::{Cvo, admin_acks, status};
use crate::Release;
use crate::openshift::Context;
use crate::release::Fact;

pub(super) const UPGRADEABLE: &str = "Upgradeable";
const DELETES_IN_PROGRESS: &str = "ResourceDeletesInProgress";
/// For this long after a refusal the task polls more often, since the administrator is likely to be
/// removing the cause.
const HURRY_LASTS: Duration = Duration::from_secs(120);
const HURRIED_INTERVAL: Duration = Duration::from_secs(15);

impl Cvo {
    pub(super) async fn aggregate(&self) {
        let maps = self.context.informer::<ConfigMap>();
        let mut gates = maps.changes_of(&admin_acks::gates_key());
        let mut acks = maps.changes_of(&admin_acks::acks_key());
        self.installed().await;
        maps.synced().await;
        loop {
            let version = self.version().await;
            let deleting = self.state.lock().deleting.clone();
            let blocks = conditions(&self.context, &version, &deleting);
            if let Some(block) = blocks.find(UPGRADEABLE) {
                tracing::debug!(reason = block.reason, "minor updates are blocked");
            }
            self.set(|state| &mut state.upgradeable, blocks);
            tokio::select! {
                biased;
                _ = gates.changed() => {}
                _ = acks.changed() => {}
                () = self.recompute_upgradeable.notified() => {}
                () = self.context.clock.next_round(self.pause()) => {}
            }
        }
    }

    fn pause(&self) -> Duration {
        let refused_at = self.state.lock().refused_at;
        let clock = &self.context.clock;
        let is_recent =
            refused_at.is_some_and(|at| at.elapsed() < clock.time_for(Wait::Deadline, HURRY_LASTS));
        if is_recent {
            clock.time_for(Wait::Pause, HURRIED_INTERVAL)
        } else {
            self.interval
        }
    }
}

/// Waits until the ClusterVersion no longer shows a block that has been lifted. Such a stale block
/// is common just after an install.
pub(crate) async fn caught_up(context: &Context) {
    let is_current = |version: &Arc<ClusterVersion>| {
        let shown = version
            .status
            .as_ref()
            .and_then(|status| status.conditions.find(UPGRADEABLE));
        shown.is_none_or(|block| block.reason == DELETES_IN_PROGRESS)
            || !conditions(context, version, &BTreeSet::new()).is_empty()
    };
    let versions = context.informer::<ClusterVersion>();
    versions
        .wait_for(&Key::cluster(names::VERSION), |version| {
            version.filter(is_current)
        })
        .await;
}

pub(super) fn is_own(condition: &Condition) -> bool {
    condition.type_.starts_with(UPGRADEABLE)
}

/// The `Upgradeable*` conditions. There are none unless something blocks an update.
fn conditions(
    context: &Context,
    version: &ClusterVersion,
    deleting: &BTreeSet<String>,
) -> Vec<Condition> {
    let release = context.release();
    let checks = [
        overrides(&version.spec, &release),
        acks(context, version, &release),
        cluster_operators(&context.informer::<ClusterOperator>().list(), &release),
        deletions(deleting, &release),
        update_in_progress(version, &release),
    ];
    let mut failed: Vec<_> = checks.into_iter().flatten().collect();
    match failed.as_slice() {
        [] => {}
        [only] => {
            failed = vec![
                Condition::new(UPGRADEABLE, false)
                    .reason(&only.reason)
                    .message(&only.message),
            ]
        }
        several => {
            let reasons = several
                .iter()
                .map(|check| check.reason.as_str())
                .collect::<Vec<_>>()
                .join(",");
            let lines: String = several
                .iter()
                .map(|check| format!("\n* {}", check.message))
                .collect();
            let message = format!(
                "Cluster {} for multiple reasons: {reasons}{lines}",
                must_stay(&release)
            );
            failed.push(
                Condition::new(UPGRADEABLE, false)
                    .reason("MultipleReasons")
                    .message(message),
            );
        }
    }
    failed
}

fn must_stay(release: &Release) -> &'static str {
    if release.is(Fact::SPEAKS_OF_MAJOR_VERSIONS) {
        "should not be upgraded between minor or major versions"
    } else {
        "should not be upgraded between minor versions"
    }
}

pub(super) fn overrides(spec: &ClusterVersionSpec, release: &Release) -> Option<Condition> {
    let message = if release.is(Fact::SPEAKS_OF_MAJOR_VERSIONS) {
        "Disabling ownership via cluster version overrides prevents upgrades between minor or major versions. Please \
         remove overrides before requesting a minor or major version update."
    } else {
        "Disabling ownership via cluster version overrides prevents upgrades. Please remove overrides before continuing."
    };
    let condition = Condition::new("UpgradeableClusterVersionOverrides", false)
        .reason("ClusterVersionOverridesSet");
    spec.overrides
        .iter()
        .any(|it| it.unmanaged)
        .then(|| condition.message(message))
}

fn acks(context: &Context, version: &ClusterVersion, release: &Release) -> Option<Condition> {
    if !release.is(Fact::HAS_ADMIN_ACKS) {
        return None;
    }
    let current = status::last_completed(version)?;
    let maps = context.informer::<ConfigMap>();
    let gates = maps.get(&admin_acks::gates_key());
    let acks = maps.get(&admin_acks::acks_key());
    admin_acks::check(gates.as_deref(), acks.as_deref(), current)
}

fn cluster_operators(operators: &[Arc<ClusterOperator>], release: &Release) -> Option<Condition> {
    let must_stay = must_stay(release);
    let blocks = operators.iter().filter_map(|operator| {
        let block = operator
            .status
            .as_ref()?
            .conditions
            .find_false(UPGRADEABLE)?;
        Some((
            format!("Cluster operator {} {must_stay}", operator.name_str()),
            block,
        ))
    });
    let condition = Condition::new("UpgradeableClusterOperators", false);
    match &blocks.collect::<Vec<_>>()[..] {
        [] => None,
        [(subject, block)] => Some(
            condition
                .reason(&block.reason)
                .message(format!("{subject}: {}", block.message)),
        ),
        several => {
            let lines = several.iter().map(|(subject, block)| {
                format!("\n* {subject}: {}: {}", block.reason, block.message)
            });
            let message = format!(
                "Multiple cluster operators {must_stay}:{}",
                lines.collect::<String>()
            );
            Some(
                condition
                    .reason("ClusterOperatorsNotUpgradeable")
                    .message(message),
            )
        }
    }
}

fn deletions(deleting: &BTreeSet<String>, release: &Release) -> Option<Condition> {
    let kind = if release.is(Fact::SPEAKS_OF_MAJOR_VERSIONS) {
        "minor or major version"
    } else {
        "minor level"
    };
    let objects = deleting
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(",");
    let message = format!(
        "Cluster {kind} upgrades are not allowed while resource deletions are in progress; resources={objects}"
    );
    let condition = Condition::new("UpgradeableDeletesInProgress", false)
        .reason(DELETES_IN_PROGRESS)
        .message(message);
    (!deleting.is_empty()).then_some(condition)
}

/// Unlike the other checks, this one fails with the status `True`.
fn update_in_progress(version: &ClusterVersion, release: &Release) -> Option<Condition> {
    let is_progressing = version
        .status
        .as_ref()
        .is_some_and(|status| status.conditions.is_true("Progressing"));
    let condition = Condition::new("UpgradeableUpgradeInProgress", true)
        .reason("UpdateInProgress")
        .message(
            "An update is already in progress and the details are in the Progressing condition",
        );
    (is_progressing && release.is(Fact::GATES_ON_UPDATE_IN_PROGRESS)).then_some(condition)
}
