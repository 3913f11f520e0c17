//! The controller that turns KubeletConfigs and ContainerRuntimeConfigs into
//! `99-<pool>-generated-*` MachineConfigs.
//!
//! It makes one MachineConfig for each pool that an object selects, and ends with the condition
//! `Success` or `Failure` on the object. Several objects for one pool are told apart by a numeric
//! suffix, which is kept in an annotation. A finalizer deletes the MachineConfigs with their
//! object. [`generated`](super::generated) supplies the files.
//!
//! Upstream:
//! `openshift/machine-config-operator/pkg/controller/kubelet-config/kubelet_config_controller.go`,
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/container_runtime_config_controller.go`.
//!
//! Differences: an object is applied to a new pool at once. The real controllers do not watch
//! pools, so there a new pool waits until something else makes them sync the object. Before this
//! controller reports that no pool matches, it asks the API server, where the real ones trust their
//! caches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::core::ObjectList;
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_kubernetes::machinery::{ApiResult, Deletion, Key, Passes, Resource};
use kubestage_openshift::Condition;
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool, selects};
use kubestage_openshift::names::MC_NAME_SUFFIX;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::generated::Generator;
use super::stock::{self, NodeSettings};
use super::{Shared, delete_outdated, put};
use crate::openshift::operand::Operand;
use crate::release::Fact;

const MAX_SUFFIX: u32 = 9;
/// How many conditions an object's status keeps.
const HISTORY: usize = 3;

/// Why an object ends in `Failure`.
#[derive(Debug, thiserror::Error)]
enum Failure<E> {
    #[error(transparent)]
    Invalid(E),
    #[error("could not find any MachineConfigPool set for {0}")]
    NoPool(String),
    #[error("{other} already has the MachineConfig name suffix {suffix:?}")]
    SuffixTaken { other: String, suffix: String },
    #[error("max number of supported {0} config (10) has been reached")]
    TooMany(&'static str),
}

/// How far the controller has come with the objects that select a pool. The variants are ordered
/// worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// One has a change that the controller has yet to handle.
    Pending,
    Failed,
    Done,
}

pub(super) async fn run<G: Generator>(
    operand: &Operand,
    shared: &Shared,
    done: &watch::Sender<bool>,
) {
    let sources = operand.context.informer::<G>();
    let pools = operand.context.informer::<MachineConfigPool>();
    let configs = operand.context.informer::<MachineConfig>();
    let inputs = [
        sources.changes(),
        pools.changes(),
        configs.changes(),
        shared.stock_done.subscribe(),
    ];
    let mut passes = Passes::new(Duration::ZERO, inputs);
    let mut known = BTreeSet::new();
    loop {
        passes.next().await;
        let mut all = sources.list();
        all.sort_by_key(|source| source.created());
        let present: BTreeSet<String> = all.iter().map(|source| source.name_any()).collect();
        for name in known.difference(&present) {
            operand.log(format!("{} {name} has been deleted", G::kind(&())));
        }
        known = present;

        let settings = shared.settings.lock().clone();
        let mut result = Ok(());
        for source in &all {
            let synced = if source.is_deleting() {
                finalize(operand, &**source).await
            } else {
                sync(operand, source, &settings).await
            };
            result = result.and(synced);
        }
        // Delete what an older controller made for a pool that is no longer selected.
        if result.is_ok()
            && sources
                .list()
                .iter()
                .any(|source| progress_of(&**source) == Progress::Done)
        {
            let ending = format!("-generated-{}", G::WORD);
            result = delete_outdated(operand, |name| {
                name.starts_with("99-") && name.contains(&ending)
            })
            .await;
        }
        passes.finish(result);
        done.send_if_modified(|done| !std::mem::replace(done, true));
    }
}

pub(super) fn progress<G: Generator>(operand: &Operand, pool: &MachineConfigPool) -> Progress {
    let mut sources = operand.context.informer::<G>().list();
    sources
        .retain(|source| !source.is_deleting() && selects(source.pool_selector(), pool.labels()));
    sources
        .iter()
        .map(|source| progress_of(&**source))
        .min()
        .unwrap_or(Progress::Done)
}

fn progress_of<G: Generator>(source: &G) -> Progress {
    let status = source
        .status()
        .filter(|status| Some(status.observed_generation) == source.meta().generation);
    match status.and_then(|status| status.conditions.last()) {
        None => Progress::Pending,
        Some(last) if last.type_ == "Success" => Progress::Done,
        Some(_) => Progress::Failed,
    }
}

/// Deletes the MachineConfigs of an object that is being deleted. Each of the controller's
/// finalizers is the name of one.
async fn finalize<G: Generator>(operand: &Operand, source: &G) -> ApiResult {
    let (own, others): (Vec<_>, Vec<_>) = source
        .finalizers()
        .iter()
        .partition(|name| name.starts_with("99-"));
    for name in &own {
        operand
            .api
            .delete::<MachineConfig>(&Key::cluster(name), Deletion::default())
            .await?;
    }
    if !own.is_empty() {
        patch(operand, source, json!({"finalizers": others})).await?;
    }
    Ok(())
}

async fn sync<G: Generator>(
    operand: &Operand,
    source: &Arc<G>,
    settings: &NodeSettings,
) -> ApiResult {
    let mut pools = operand.context.informer::<MachineConfigPool>().list();
    pools.retain(|pool| selects(source.pool_selector(), pool.labels()));
    // A refusal lets the first render go ahead without this source, so it must not rest on a cache
    // that is behind.
    if pools.is_empty() && server_has_a_pool_for(operand, &**source).await? {
        return Ok(());
    }
    let Plan { files, suffix } = match plan(operand, &**source, &pools, settings) {
        Ok(plan) => plan,
        Err(error) => {
            tracing::debug!(
                kind = %G::kind(&()),
                name = source.name_str(),
                %error,
                "refused to generate a MachineConfig"
            );
            let failure = Condition::new(
                "Failure",
                operand.release.is(Fact::FAILURE_CONDITIONS_ARE_TRUE),
            );
            return report(
                operand,
                &**source,
                failure.message(format!("Error: {error}")),
            )
            .await;
        }
    };

    let mut source = G::clone(source);
    if source.annotation(MC_NAME_SUFFIX).is_none() {
        source = patch(
            operand,
            &source,
            json!({"annotations": {MC_NAME_SUFFIX: suffix}}),
        )
        .await?;
    }
    for (pool, files) in pools.iter().zip(files) {
        let name = G::config_name(pool.name_str(), &suffix);
        let mut config = stock::config(&name, pool.name_str(), files, &operand.release);
        config.metadata.owner_references = Some(vec![meta::controller_reference(&source)]);
        put(operand, config).await?;
        if !source.finalizers().contains(&name) {
            source = patch(
                operand,
                &source,
                json!({"finalizers": ([source.finalizers(), &[name]].concat())}),
            )
            .await?;
        }
    }
    report(
        operand,
        &source,
        Condition::new("Success", true).message("Success"),
    )
    .await
}

/// The files and the name suffix of an object's MachineConfigs.
struct Plan {
    /// For each of its pools.
    files: Vec<Vec<File>>,
    suffix: String,
}

fn plan<G: Generator>(
    operand: &Operand,
    source: &G,
    pools: &[Arc<MachineConfigPool>],
    settings: &NodeSettings,
) -> Result<Plan, Failure<G::Error>> {
    source
        .validate(&operand.release)
        .map_err(Failure::Invalid)?;
    if pools.is_empty() {
        return Err(Failure::NoPool(G::kind(&()).into()));
    }
    let files = pools
        .iter()
        .map(|pool| source.files(pool.name_str(), settings, &operand.release));
    let files = files.collect::<Result<_, _>>().map_err(Failure::Invalid)?;
    Ok(Plan {
        files,
        suffix: suffix(operand, source, pools)?,
    })
}

async fn server_has_a_pool_for<G: Generator>(operand: &Operand, source: &G) -> ApiResult<bool> {
    let pools = operand
        .api
        .read(Resource::of::<MachineConfigPool>().collection(""))
        .await?;
    let pools: ObjectList<MachineConfigPool> = pools.parse()?;
    Ok(pools
        .iter()
        .any(|pool| selects(source.pool_selector(), pool.labels())))
}

/// The suffix of the names of the object's MachineConfigs. The first object for a pool has none,
/// and each later one gets the highest so far plus one. Once given, a suffix stays.
fn suffix<G: Generator>(
    operand: &Operand,
    source: &G,
    pools: &[Arc<MachineConfigPool>],
) -> Result<String, Failure<G::Error>> {
    let mut rivals = operand.context.informer::<G>().list();
    rivals.retain(|other| {
        other.uid_str() != source.uid_str()
            && pools
                .iter()
                .any(|pool| selects(other.pool_selector(), pool.labels()))
    });
    if let Some(given) = source.annotation(MC_NAME_SUFFIX) {
        // Two objects that fought over one MachineConfig would reboot its pool for ever.
        let older = |other: &&Arc<G>| {
            (other.created(), other.name_str()) < (source.created(), source.name_str())
        };
        return match rivals
            .iter()
            .filter(older)
            .find(|other| other.annotation(MC_NAME_SUFFIX) == Some(given))
        {
            Some(other) => Err(Failure::SuffixTaken {
                other: other.name_any(),
                suffix: given.to_owned(),
            }),
            None => Ok(given.to_owned()),
        };
    }
    let taken = rivals
        .iter()
        .filter_map(|other| other.annotation(MC_NAME_SUFFIX));
    match taken.map(|suffix| suffix.parse().unwrap_or(0)).max() {
        None => Ok(String::new()),
        Some(highest @ ..MAX_SUFFIX) => Ok((highest + 1).to_string()),
        Some(_) => Err(Failure::TooMany(G::WORD)),
    }
}

async fn patch<G: Generator>(operand: &Operand, source: &G, mut metadata: Value) -> ApiResult<G> {
    metadata["resourceVersion"] = json!(source.resource_version());
    operand
        .api
        .patch::<G>(&source.key(), &json!({"metadata": metadata}))
        .await?
        .parse()
}

/// Appends `condition` to the object's status, or refreshes the last condition if that has the same
/// message.
async fn report<G: Generator>(
    operand: &Operand,
    source: &G,
    mut condition: Condition,
) -> ApiResult {
    let generation = source.meta().generation.unwrap_or_default();
    let mut source = source.clone();
    let status = source.status_mut();
    let repeated = status
        .conditions
        .last()
        .is_some_and(|last| last.message == condition.message);
    if repeated && status.observed_generation == generation {
        return Ok(());
    }
    let message = condition.message.clone();
    condition.last_transition_time = Some(meta::time(operand.context.clock.now()));
    if repeated {
        status.conditions.pop();
    }
    status.conditions.push(condition);
    status
        .conditions
        .drain(..status.conditions.len().saturating_sub(HISTORY));
    status.observed_generation = generation;
    operand.log(format!(
        "Synced {} {}: {message}",
        G::kind(&()),
        source.name_str()
    ));
    operand.api.update_status(&source).await.map(drop)
}
