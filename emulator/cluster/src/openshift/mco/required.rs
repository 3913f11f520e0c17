//! The operator's last sync step: it waits until no pool is degraded, and the masters run a config
//! of its release.
//!
//! An update of the cluster ends only when this wait does. The ClusterOperator turns `Degraded`
//! only once the wait has timed out, so a short degradation never shows there. Workers that are
//! paused or still updating do not hold it up.
//!
//! Upstream: `openshift/machine-config-operator/pkg/operator/sync.go`
//! (`syncRequiredMachineConfigPools`).

use std::sync::Arc;
use std::time::Duration;

use kubestage_kubernetes::machinery::Passes;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::{Conditions, names};
use tokio::time::Instant;

use crate::openshift::operand::Operand;
use crate::release::Fact;

const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// Why the wait has not ended.
pub(super) enum Obstacle {
    /// The obstacle may go away by itself.
    Pending(String),
    /// The obstacle needs the administrator, so waiting is of no use.
    Final(String),
}

pub(super) enum Outcome {
    Ready,
    Waiting,
    Failed(String),
}

/// The wait that is under way. It starts anew with the operator's pod.
#[derive(Default)]
pub(super) struct Wait {
    since: Option<Instant>,
    /// What the last timeout was about.
    failure: Option<String>,
}

impl Wait {
    /// Decides whether the wait goes on, and schedules a pass for the moment at which it would time
    /// out.
    pub fn judge(
        &mut self,
        operand: &Operand,
        pools: &[Arc<MachineConfigPool>],
        obstacle: Option<Obstacle>,
        passes: &mut Passes,
    ) -> Outcome {
        let cause = match obstacle {
            Some(Obstacle::Pending(cause)) => cause,
            Some(Obstacle::Final(cause)) => {
                *self = Self::default();
                return Outcome::Failed(cause);
            }
            None => {
                *self = Self::default();
                return Outcome::Ready;
            }
        };
        tracing::debug!(cause, "the machine-config operator waits for its pools");
        let (rounds, timeout) = if operand.release.is(Fact::WAITS_FOR_EACH_MASTER) {
            let statuses = pools
                .iter()
                .filter(|pool| is_required(pool))
                .filter_map(|pool| pool.status.as_ref());
            (
                statuses
                    .map(|status| status.machine_count.unsigned_abs())
                    .sum(),
                "context deadline exceeded",
            )
        } else {
            (1, "timed out waiting for the condition")
        };
        let patience = operand
            .context
            .clock
            .time_for(kubestage_sim::Wait::Deadline, PATIENCE * rounds.max(1));
        let since = self.since.get_or_insert_with(Instant::now);
        if since.elapsed() >= patience {
            // The next sync starts at once, and waits as long again.
            *since = Instant::now();
            self.failure = Some(format!(
                "error during syncRequiredMachineConfigPools: [{timeout}, {cause}]"
            ));
        }
        passes.again_within(patience.saturating_sub(since.elapsed()));
        self.failure
            .clone()
            .map_or(Outcome::Waiting, Outcome::Failed)
    }
}

pub(super) fn obstacle(operand: &Operand, pools: &[Arc<MachineConfigPool>]) -> Option<Obstacle> {
    let word = if operand.release.is(Fact::WAITS_FOR_EACH_MASTER) {
        "MachineConfigPool"
    } else {
        "pool"
    };
    if let Some(pool) = pools.iter().find(|pool| is(pool, "Degraded")) {
        let name = pool.name_str();
        let counts = counts(pool);
        let cause = format!(
            "error {word} {name} is not ready, retrying. Status: (pool degraded: true {counts})"
        );
        return Some(Obstacle::Pending(cause));
    }
    pools
        .iter()
        .filter(|pool| is_required(pool))
        .find_map(|pool| {
            let name = pool.name_str();
            if let Some(lag) = lag(operand, pool) {
                let cause = format!(
                    "{word} {name} has not progressed to latest configuration: {lag}, retrying"
                );
                return Some(Obstacle::Pending(cause));
            }
            let is_current = pool
                .status
                .as_ref()
                .is_some_and(|it| it.configuration.name == pool.spec.configuration.name);
            if is_current && is(pool, "Updated") {
                None
            } else if pool.spec.paused && operand.release.is(Fact::FAILS_ON_PAUSED_MASTERS) {
                Some(Obstacle::Final(paused(operand, name)))
            } else {
                let cause = format!(
                    "error required {word} {name} is not ready, retrying. Status: ({})",
                    counts(pool)
                );
                Some(Obstacle::Pending(cause))
            }
        })
}

fn paused(operand: &Operand, pool: &str) -> String {
    if operand.release.is(Fact::WAITS_FOR_EACH_MASTER) {
        format!(
            "error required MachineConfigPool {pool} is paused and cannot sync until it is unpaused"
        )
    } else {
        format!(
            "Required MachineConfigPool '{pool}' is paused and can not sync until it is unpaused"
        )
    }
}

/// Why the last config that all the pool's nodes ran is not of this release, if it is not.
fn lag(operand: &Operand, pool: &MachineConfigPool) -> Option<String> {
    let pool_name = pool.name_str();
    let release = operand.release.version();
    let name = pool
        .status
        .as_ref()
        .map_or("", |status| &status.configuration.name);
    if name.is_empty() {
        return Some(format!(
            "configuration status for pool {pool_name} is empty"
        ));
    }
    let Some(config) = operand.context.informer::<MachineConfig>().named(name) else {
        return Some(format!(
            "machineconfig.machineconfiguration.openshift.io {name:?} not found"
        ));
    };
    let rendered_by = config
        .annotation(names::RELEASE_IMAGE_VERSION)
        .unwrap_or_default();
    (rendered_by != release).then(|| {
        format!("release image version mismatch for {pool_name} in {name} expected: {release} got: {rendered_by}")
    })
}

fn counts(pool: &MachineConfigPool) -> String {
    let status = pool.status.clone().unwrap_or_default();
    format!(
        "total: {}, ready {}, updated: {}, unavailable: {}",
        status.machine_count,
        status.ready_machine_count,
        status.updated_machine_count,
        status.unavailable_machine_count
    )
}

fn is_required(pool: &MachineConfigPool) -> bool {
    pool.label(names::REQUIRED_FOR_UPGRADE).is_some()
}

/// Whether the pool has this condition, and it is true.
pub(super) fn is(pool: &MachineConfigPool, condition: &str) -> bool {
    pool.status
        .as_ref()
        .is_some_and(|status| status.conditions.is_true(condition))
}
