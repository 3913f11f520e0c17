//! The render controller: keeps each pool's target at the merge of its MachineConfigs.
//!
//! It creates the rendered MachineConfig, and names it in the pool's `spec.configuration`, from
//! where the node controller takes it. If the merge fails, or is a change that no running node can
//! take, the pool keeps its target and becomes `RenderDegraded`. A pool is not rendered while its
//! KubeletConfigs and ContainerRuntimeConfigs are still being handled.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/render/render_controller.go`.
//!
//! Differences: the quirk `render-does-not-wait` imitates the releases that render without that
//! wait, but even with it a pool's first render waits. On those releases a real install fails if
//! its first render comes too early.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_kubernetes::machinery::{ApiResult, Passes};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool,
};
use kubestage_openshift::{Condition, Conditions};

use super::generators::{self, Progress};
use super::merge::{self, Rendered};
use super::reconcilable::{self, Refusal};
use super::{DELAY, Shared, ignition, put};
use crate::openshift::operand::Operand;
use crate::release::Fact;
use crate::{Quirk, Release};

/// Why a pool gets no new target.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("no MachineConfigs found matching selector {0}")]
    NoSources(kube::core::Selector),
    #[error(transparent)]
    Merge(#[from] merge::Error),
    #[error("new machineconfig {current:?} is not reconcilable against {new:?}: {refusal}")]
    Change {
        current: String,
        new: String,
        refusal: Refusal,
    },
    #[error(
        "reconciliation failed between current config {current:?} and base config {source_name:?}: {refusal}"
    )]
    ChangeFrom {
        current: String,
        source_name: String,
        refusal: Refusal,
    },
    #[error("parsing new Ignition config from machineconfig {new:?} failed: {cause}")]
    InvalidTogether { new: String, cause: ignition::Error },
}

/// A cache of the last merge of each pool, with the resource versions of its sources.
///
/// Every step of a rollout changes the pool's status and so starts a pass, and real configs take
/// long to merge.
#[derive(Default)]
struct Merges(BTreeMap<String, (Vec<Option<String>>, Rendered)>);

impl Merges {
    fn of(
        &mut self,
        operand: &Operand,
        pool: &str,
        sources: &[&MachineConfig],
    ) -> Result<Rendered, merge::Error> {
        let versions: Vec<Option<String>> = sources
            .iter()
            .map(|source| source.resource_version())
            .collect();
        if let Some((_, rendered)) = self.0.get(pool).filter(|(known, _)| *known == versions) {
            return Ok(rendered.clone());
        }
        let rendered = match operand.context.baseline() {
            Some(baseline) => baseline.render(pool, sources, &operand.release)?,
            None => merge::render(pool, sources, &operand.release)?,
        };
        self.0.insert(pool.to_owned(), (versions, rendered.clone()));
        Ok(rendered)
    }
}

pub(super) async fn run(operand: &Operand, shared: &Shared) {
    let context = &operand.context;
    let pools = context.informer::<MachineConfigPool>();
    let configs = context.informer::<MachineConfig>();
    let inputs = [
        pools.changes(),
        configs.changes(),
        context.informer::<KubeletConfig>().changes(),
        context.informer::<ContainerRuntimeConfig>().changes(),
        // Wait for every generator. A target from half of the generated configs would start a
        // needless rollout.
        shared.stock_done.subscribe(),
        shared.kubelet_configs_done.subscribe(),
        shared.runtime_configs_done.subscribe(),
    ];
    let mut passes = Passes::new(DELAY, inputs);
    let mut merges = Merges::default();
    loop {
        passes.next().await;
        let mut result = Ok(());
        for pool in pools.list().iter().filter(|pool| !pool.is_deleting()) {
            if is_held(operand, pool) {
                tracing::debug!(
                    pool = pool.name_str(),
                    "the render waits for a KubeletConfig or a ContainerRuntimeConfig"
                );
                continue;
            }
            result = result.and(sync(operand, pool, &configs.list(), &mut merges).await);
        }
        if let Some(baseline) = context.baseline()
            && result.is_ok()
        {
            baseline.finish_learning();
        }
        passes.finish(result);
    }
}

/// Whether the pool must wait for a KubeletConfig or a ContainerRuntimeConfig. Nothing in its
/// status says so.
fn is_held(operand: &Operand, pool: &MachineConfigPool) -> bool {
    let progress = [
        generators::progress::<KubeletConfig>(operand, pool),
        generators::progress::<ContainerRuntimeConfig>(operand, pool),
    ];
    if !operand.release.has(Quirk::RenderDoesNotWait) {
        return progress != [Progress::Done; 2];
    }
    // Even with the quirk, the first render waits. Upstream's does not, and an install that loses
    // the race fails.
    pool.spec.configuration.name.is_empty() && progress.contains(&Progress::Pending)
}

async fn sync(
    operand: &Operand,
    pool: &MachineConfigPool,
    all: &[Arc<MachineConfig>],
    merges: &mut Merges,
) -> ApiResult {
    if pool.spec.machine_config_selector == Some(LabelSelector::default()) {
        let message = "This machineconfigpool is selecting all machineconfigs. A non-empty selector is required.";
        operand.events.warning(pool, "SelectingAll", message);
        return Ok(());
    }
    let condition = match render(operand, pool, all, merges) {
        Ok(rendered) => {
            retarget(operand, pool, rendered).await?;
            Condition::new("RenderDegraded", false)
        }
        Err(error) => {
            tracing::debug!(pool = pool.name_str(), %error, "the render failed");
            let is_wrapped = operand.release.is(Fact::CONTROLLER_REFUSES_CHANGES)
                && !matches!(error, Error::NoSources(_));
            let step = if is_wrapped {
                "could not generate rendered MachineConfig: "
            } else {
                ""
            };
            let message = format!(
                "Failed to render configuration for pool {}: {step}{error}",
                pool.name_str()
            );
            Condition::new("RenderDegraded", true).message(message)
        }
    };
    let Some(found) = operand
        .context
        .informer::<MachineConfigPool>()
        .get(&pool.key())
    else {
        return Ok(());
    };
    let mut updated = (*found).clone();
    updated
        .status
        .get_or_insert_default()
        .conditions
        .set(condition, operand.context.clock.now());
    if updated == *found {
        Ok(())
    } else {
        operand.api.update_status(&updated).await.map(drop)
    }
}

fn render(
    operand: &Operand,
    pool: &MachineConfigPool,
    all: &[Arc<MachineConfig>],
    merges: &mut Merges,
) -> Result<Rendered, Error> {
    let release = &operand.release;
    let sources = merge::sources(pool, all.iter().map(Arc::as_ref), release);
    if sources.is_empty() {
        let selector = pool
            .spec
            .machine_config_selector
            .clone()
            .and_then(|selector| selector.try_into().ok());
        return Err(Error::NoSources(selector.unwrap_or_default()));
    }
    let rendered = merges.of(operand, pool.name_str(), &sources)?;
    let target = &pool.spec.configuration.name;
    let is_compared =
        release.is(Fact::CONTROLLER_REFUSES_CHANGES) && *target != rendered.configuration.name;
    if is_compared && let Some(current) = all.iter().find(|config| config.name_str() == target) {
        check_change(current, &rendered.config, &sources, release)?;
    }
    Ok(rendered)
}

/// Checks that nodes which run `current` can take `new`.
fn check_change(
    current: &MachineConfig,
    new: &MachineConfig,
    sources: &[&MachineConfig],
    release: &Release,
) -> Result<(), Error> {
    let refusal_of =
        |config: &MachineConfig| reconcilable::check(&current.spec, &config.spec, release).err();
    // Contents that cannot be decoded do not fail the render. The daemon reports them.
    let Some(refusal) =
        refusal_of(new).filter(|refusal| !matches!(refusal, Refusal::Unreadable(_)))
    else {
        let checked = new.spec.config.iter().try_for_each(ignition::check_merged);
        return checked.map_err(|cause| Error::InvalidTogether {
            new: new.name_any(),
            cause,
        });
    };
    // The first source that would be refused for the same reason by itself gets the blame, rightly
    // or not.
    let is_culprit = |source: &&&MachineConfig| {
        source.spec.config.is_some() && refusal_of(source).as_ref() == Some(&refusal)
    };
    let culprit = if release.is(Fact::NAMES_THE_REFUSED_CONFIG) {
        sources.iter().find(is_culprit)
    } else {
        None
    };
    let current = current.name_any();
    Err(match culprit {
        Some(source) => Error::ChangeFrom {
            current,
            source_name: source.name_any(),
            refusal,
        },
        None => Error::Change {
            current,
            new: new.name_any(),
            refusal,
        },
    })
}

/// Stores the rendered config, and makes it the pool's target.
async fn retarget(operand: &Operand, pool: &MachineConfigPool, rendered: Rendered) -> ApiResult {
    let Rendered {
        mut config,
        configuration,
    } = rendered;
    let name = &configuration.name;
    let configs = operand.context.informer::<MachineConfig>();
    let is_new = configs.named(name).is_none();
    config.metadata.owner_references = Some(vec![meta::controller_reference(pool)]);
    put(operand, config).await?;
    if is_new {
        if let Some(config) = configs
            .named(name)
            .filter(|it| it.annotation(merge::OS_IMAGE_OVERRIDDEN).is_some())
        {
            let was = merge::os_image(&operand.release);
            let is = &config.spec.os_image_url;
            let message = format!(
                "OSImageURL was overridden via machineconfig in {name} (was: {was} is: {is})"
            );
            operand
                .events
                .normal(&*config, "OSImageURLOverridden", message);
        }
        let message = format!(
            "{name} successfully generated (release version: {})",
            operand.release
        );
        operand
            .events
            .normal(pool, "RenderedConfigGenerated", message);
    }
    if pool.spec.configuration != configuration {
        tracing::debug!(
            pool = pool.name_str(),
            config = name,
            previous = pool.spec.configuration.name,
            sources = configuration.source.len(),
            "rendered a target"
        );
        operand.log(format!("Pool {}: now targeting: {name}", pool.name_str()));
        let patch = serde_json::json!({"spec": {"configuration": configuration}});
        operand
            .api
            .patch::<MachineConfigPool>(&pool.key(), &patch)
            .await?;
    }
    Ok(())
}
