//! The operator itself: keeps the built-in pools, the daemon and the controller in place, and
//! reports in its ClusterOperator.
//!
//! It reports a new version only when [`required`] finds the pools ready, so an update of the
//! cluster waits for the masters. [`gates`] decides whether it blocks the next update.
//!
//! Upstream: `openshift/machine-config-operator/pkg/operator/sync.go`, `status.go`.
//!
//! Differences: at the install, the daemons start only once the built-in pools have been rendered.
//! The real operator starts them first, so a master can be `Degraded` until the first render.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Passes};
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::{Condition, ConditionStatus, Conditions};

use super::required::{self, Outcome, Wait};
use super::{CONTROLLER, DAEMON, NAME, gates, stock};
use crate::BoxError;
use crate::openshift::operand::Operand;

pub(super) async fn run(operand: Operand) -> Result<(), BoxError> {
    let context = &operand.context;
    let mut inputs = vec![
        context.informer::<MachineConfigPool>().changes(),
        context.informer::<MachineConfig>().changes(),
        context.informer::<ClusterOperator>().changes(),
        context.informer::<Deployment>().changes(),
        context.informer::<DaemonSet>().changes(),
    ];
    inputs.extend(gates::inputs(&operand));
    let mut passes = Passes::new(Duration::from_secs(1), inputs);
    let mut wait = Wait::default();
    let keep_status = async {
        loop {
            passes.next().await;
            let result = sync(&operand, &mut wait, &mut passes).await;
            passes.finish(result);
        }
    };
    tokio::join!(biased; keep_status, gates::keep_admin_gates(&operand), super::disruption::publish(&operand));
    Ok(())
}

async fn sync(operand: &Operand, wait: &mut Wait, passes: &mut Passes) -> ApiResult {
    ensure_built_in_pools(operand).await?;
    let pools = operand.context.informer::<MachineConfigPool>().list();
    let running = deploy_operands(operand, &pools).await?;
    report(operand, &pools, running, wait, passes).await
}

async fn ensure_built_in_pools(operand: &Operand) -> ApiResult {
    let Operand { context, api, .. } = operand;
    let pools = context.informer::<MachineConfigPool>();
    for built_in in MachineConfigPool::built_in() {
        match pools.get(&built_in.key()) {
            None => {
                api.create(&built_in).await?;
            }
            Some(found) => {
                let updated = stock::overlay(&found, built_in);
                if updated != *found {
                    api.update(&updated).await?;
                }
            }
        }
    }
    Ok(())
}

/// Deploys the controller and the daemons, and returns whether both run this release.
async fn deploy_operands(operand: &Operand, pools: &[Arc<MachineConfigPool>]) -> ApiResult<bool> {
    // The controller gives a pool its status with the first render, and may be stopped between two
    // pools.
    let has_been_rendered = |name: &&str| {
        pools
            .iter()
            .any(|pool| pool.name_str() == *name && pool.status.is_some())
    };
    if !stock::ROLES.iter().all(has_been_rendered) {
        // Before its pool's first render, a daemon could only complain that its config is missing.
        CONTROLLER.run_on_a_master(operand).await?;
        return Ok(false);
    }
    // New daemons go first, as they must understand what a new controller renders.
    Ok(DAEMON.run_everywhere(operand).await? && CONTROLLER.run_on_a_master(operand).await?)
}

/// Writes the ClusterOperator's status. `running` says whether the controller and the daemons run
/// this release.
async fn report(
    operand: &Operand,
    pools: &[Arc<MachineConfigPool>],
    running: bool,
    wait: &mut Wait,
    passes: &mut Passes,
) -> ApiResult {
    let Operand {
        context, release, ..
    } = operand;
    let found = context.informer::<ClusterOperator>().named(NAME);
    let status = found.as_ref().and_then(|operator| operator.status.as_ref());
    let reported = status.and_then(|status| status.version("operator"));
    let obstacle = required::obstacle(operand, pools);
    let arrived = reported == Some(release.version()) || (running && obstacle.is_none());

    let deployed = if arrived {
        Some(release.version())
    } else {
        reported
    };
    let available = match deployed {
        Some(version) => Condition::new("Available", true)
            .reason("AsExpected")
            .message(format!("Cluster has deployed {version}")),
        None => Condition::new("Available", false)
            .message(format!("Cluster not available for {release}")),
    };
    let shown = status.and_then(|status| status.conditions.find("Degraded"));
    let degraded = match wait.judge(operand, pools, obstacle, passes) {
        Outcome::Ready => Condition::new("Degraded", false),
        // A failure stays shown until a wait succeeds, even if it is from before the operator last
        // started.
        Outcome::Waiting => shown
            .cloned()
            .unwrap_or_else(|| Condition::new("Degraded", false)),
        Outcome::Failed(cause) if arrived => {
            failure(format!("Failed to resync {release} because: {cause}"))
        }
        Outcome::Failed(cause) => failure(format!("Unable to apply {release}: {cause}")),
    };
    let is_degraded = degraded.status == ConditionStatus::True;
    let is_news = shown.is_none_or(|shown| shown.message != degraded.message);
    if is_degraded
        && is_news
        && let Some(found) = &found
    {
        tracing::debug!(
            cause = degraded.message,
            "the machine-config operator is degraded"
        );
        operand.events.warning(
            &**found,
            &format!("OperatorDegraded: {}", degraded.reason),
            &degraded.message,
        );
    }
    let progressing =
        Condition::new("Progressing", !arrived).message(match (arrived, is_degraded) {
            (true, false) => format!("Cluster version is {release}"),
            (true, true) => format!("Error while reconciling {release}"),
            (false, false) => format!("Working towards {release}"),
            (false, true) => format!("Unable to apply {release}"),
        });
    operand
        .report(
            [
                available,
                progressing,
                degraded,
                gates::upgradeable(operand, pools),
            ],
            arrived,
        )
        .await
}

fn failure(message: String) -> Condition {
    Condition::new("Degraded", true)
        .reason("RequiredPoolsFailed")
        .message(message)
}
