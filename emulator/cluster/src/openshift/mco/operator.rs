//! The operator: keeps the built-in pools, the daemon and the controller in place, and reports in its ClusterOperator.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::{Condition, Conditions, names};

use super::{CONTROLLER, DAEMON, NAME, stock};
use crate::BoxError;
use crate::openshift::operand::Operand;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Passes};

pub(super) async fn run(operand: Operand) -> Result<(), BoxError> {
    let context = &operand.context;
    let inputs = [
        context.informer::<MachineConfigPool>().changes(),
        context.informer::<MachineConfig>().changes(),
        context.informer::<ClusterOperator>().changes(),
        context.informer::<Deployment>().changes(),
        context.informer::<DaemonSet>().changes(),
    ];
    let mut passes = Passes::new(Duration::from_secs(1), inputs);
    loop {
        passes.next().await;
        passes.finish(sync(&operand).await);
    }
}

async fn sync(operand: &Operand) -> ApiResult {
    let Operand { context, api, release, .. } = operand;
    let pools = context.informer::<MachineConfigPool>();
    for built_in in MachineConfigPool::built_in() {
        match pools.get(&built_in.key()) {
            None => drop(api.create(&built_in).await?),
            Some(found) => {
                let updated = stock::overlay(&found, built_in);
                if updated != *found {
                    api.update(&updated).await?;
                }
            }
        }
    }
    let pools = pools.list();
    // The controller gives a pool its status with the first render, and may be stopped between two pools.
    let has_been_rendered = |name: &&str| pools.iter().any(|pool| pool.name_str() == *name && pool.status.is_some());
    let running = if !stock::ROLES.iter().all(has_been_rendered) {
        // Before its pool's first render, a daemon could only complain that its config is missing.
        CONTROLLER.run_on_a_master(operand).await?;
        false
    } else {
        // New daemons go first, as they must understand what a new controller renders.
        DAEMON.run_everywhere(operand).await? && CONTROLLER.run_on_a_master(operand).await?
    };

    let required: Vec<_> = pools.iter().filter(|pool| pool.label(names::REQUIRED_FOR_UPGRADE).is_some()).collect();
    let reported = context.informer::<ClusterOperator>().named(NAME);
    let reported = reported.as_ref().and_then(|operator| operator.status.as_ref()?.version("operator"));
    let arrived =
        reported == Some(release.version()) || (running && required.iter().all(|pool| has_arrived(operand, pool)));

    let available = match if arrived { Some(release.version()) } else { reported } {
        Some(version) => {
            Condition::new("Available", true).reason("AsExpected").message(format!("Cluster has deployed {version}"))
        }
        None => Condition::new("Available", false).message(format!("Cluster not available for {release}")),
    };
    let progressing =
        if arrived { format!("Cluster version is {release}") } else { format!("Working towards {release}") };
    let degraded = match required.iter().find(|pool| is(pool, "Degraded")) {
        Some(pool) => Condition::new("Degraded", true).reason("RequiredPoolsFailed").message(format!(
            "Unable to apply {release}: error during syncRequiredMachineConfigPools: pool {} is degraded",
            pool.name_str()
        )),
        None => Condition::new("Degraded", false),
    };
    let progressing = Condition::new("Progressing", !arrived).message(progressing);
    operand.report([available, progressing, degraded, upgradeable(&pools)], arrived).await
}

/// Whether all the pool's nodes run a config of this release.
fn has_arrived(operand: &Operand, pool: &MachineConfigPool) -> bool {
    let Some(status) = &pool.status else { return false };
    let config = operand.context.informer::<MachineConfig>().named(&status.configuration.name);
    let current =
        config.is_some_and(|config| config.annotation(names::RELEASE_IMAGE_VERSION) == Some(operand.release.version()));
    current && status.configuration.name == pool.spec.configuration.name && status.conditions.is_true("Updated")
}

fn upgradeable(pools: &[Arc<MachineConfigPool>]) -> Condition {
    for (condition, reason, word) in
        [("Degraded", "DegradedPool", "degraded"), ("Updating", "PoolUpdating", "updating")]
    {
        if pools.iter().any(|pool| is(pool, condition)) {
            let message =
                format!("One or more machine config pools are {word}, please see `oc get mcp` for further details");
            return Condition::new("Upgradeable", false).reason(reason).message(message);
        }
    }
    Condition::new("Upgradeable", true).reason("AsExpected")
}

fn is(pool: &MachineConfigPool, condition: &str) -> bool {
    pool.status.as_ref().is_some_and(|status| status.conditions.is_true(condition))
}
