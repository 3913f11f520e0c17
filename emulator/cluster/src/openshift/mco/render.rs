//! The render controller: keeps each pool's target at the merge of its MachineConfigs.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubestage_openshift::machineconfig::{ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool};
use kubestage_openshift::{Condition, Conditions, names};

use super::merge::{self, Rendered};
use super::{DELAY, generators, put, stock};
use crate::openshift::operand::Operand;
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_kubernetes::machinery::{ApiResult, Passes};

pub(super) async fn run(operand: &Operand) {
    let (pools, configs) =
        (operand.context.informer::<MachineConfigPool>(), operand.context.informer::<MachineConfig>());
    let (kubelets, runtimes) =
        (operand.context.informer::<KubeletConfig>(), operand.context.informer::<ContainerRuntimeConfig>());
    let mut passes = Passes::new(DELAY, [pools.changes(), configs.changes(), kubelets.changes(), runtimes.changes()]);
    loop {
        passes.next().await;
        if !is_complete(operand) {
            continue;
        }
        let (all, mut result) = (configs.list(), Ok(()));
        for pool in pools.list().iter().filter(|pool| !pool.is_deleting()) {
            result = result.and(sync(operand, pool, &all).await);
        }
        passes.finish(result);
    }
}

/// Whether the generated configs are all there, and of this release. Half of them would make a target that nodes start to move to.
fn is_complete(operand: &Operand) -> bool {
    let (configs, build) = (operand.context.informer::<MachineConfig>(), super::build(&operand.release));
    let is_current = |name: String| {
        configs.named(&name).is_some_and(|config| config.annotation(names::GENERATED_BY_CONTROLLER) == Some(&build))
    };
    // Each role's is written after its other configs.
    stock::ROLES.iter().all(|role| is_current(format!("97-{role}-generated-kubelet")))
        && generators::have_caught_up::<KubeletConfig>(operand)
        && generators::have_caught_up::<ContainerRuntimeConfig>(operand)
}

async fn sync(operand: &Operand, pool: &MachineConfigPool, all: &[Arc<MachineConfig>]) -> ApiResult {
    if pool.spec.machine_config_selector == Some(LabelSelector::default()) {
        let message = "This machineconfigpool is selecting all machineconfigs. A non-empty selector is required.";
        operand.events.warning(pool, "SelectingAll", message);
        return Ok(());
    }
    let condition = match merge::render(pool, all.iter().map(Arc::as_ref), &operand.release) {
        Ok(rendered) => {
            retarget(operand, pool, rendered).await?;
            Condition::new("RenderDegraded", false)
        }
        Err(error) => {
            let message = format!("Failed to render configuration for pool {}: {error}", pool.name_str());
            Condition::new("RenderDegraded", true).message(message)
        }
    };
    let Some(found) = operand.context.informer::<MachineConfigPool>().get(&pool.key()) else { return Ok(()) };
    let mut updated = (*found).clone();
    updated.status.get_or_insert_default().conditions.set(condition, operand.context.clock.now());
    if updated == *found { Ok(()) } else { operand.api.update_status(&updated).await.map(drop) }
}

async fn retarget(operand: &Operand, pool: &MachineConfigPool, rendered: Rendered) -> ApiResult {
    let Rendered { mut config, configuration } = rendered;
    let name = &configuration.name;
    let is_new = operand.context.informer::<MachineConfig>().named(name).is_none();
    config.metadata.owner_references = Some(vec![meta::controller_reference(pool)]);
    put(operand, config).await?;
    if is_new {
        let message = format!("{name} successfully generated (release version: {})", operand.release);
        operand.events.normal(pool, "RenderedConfigGenerated", message);
    }
    if pool.spec.configuration != configuration {
        operand.log(format!("Pool {}: now targeting: {name}", pool.name_str()));
        let patch = serde_json::json!({"spec": {"configuration": configuration}});
        operand.api.patch::<MachineConfigPool>(&pool.key(), &patch).await?;
    }
    Ok(())
}
