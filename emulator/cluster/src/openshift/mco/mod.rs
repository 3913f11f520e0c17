//! The Machine Config Operator (MCO): renders each pool's MachineConfigs into one, and rolls that
//! out node by node.
//!
//! It is three programs, each of which runs only while its pod does. They talk to each other only
//! through the API, mostly by annotations on the Nodes.
//!
//! | Program | Job |
//! |---|---|
//! | [`operator`] | Deploys the other two, and reports in the ClusterOperator |
//! | The controller | [`stock`] and [`generators`] make MachineConfigs, [`render`] merges them, [`nodes`] picks the nodes to update, and [`drain`] empties those |
//! | [`daemon`] | Runs on every node, writes the config to its disk, and reboots it |
//!
//! [`bootstrap()`] renders the first configs before there is a cluster, and [`baseline`] continues
//! from those of a dump.
//!
//! Upstream: `openshift/machine-config-operator/cmd/machine-config-controller/start.go`,
//! `openshift/machine-config-operator/pkg/operator/operator.go`.
//!
//! Differences: there is no ControllerConfig, on-cluster layering or boot image management. Events
//! on pools and nodes are in the namespace `default` on every release, where newer real controllers
//! put them in the operator's namespace.

mod baseline;
mod bootstrap;
mod changes;
mod config_node;
mod daemon;
mod disk;
mod disruption;
mod drain;
mod gates;
mod generated;
mod generators;
mod ignition;
mod member;
mod merge;
mod nodes;
mod operator;
mod reconcilable;
mod registries;
mod render;
mod required;
mod stock;
#[cfg(test)]
mod tests;
mod writable;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Deletion, Key};
use kubestage_openshift::machineconfig::{ContainerRuntimeConfig, KubeletConfig, MachineConfig};
use kubestage_openshift::names::{self, MCO_NAMESPACE};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::restore::Faked;
use crate::openshift::operand::{Operand, Workload};
use crate::openshift::{Context, kinds};
use crate::{BoxError, Component, ManifestFile, Program, Release};
pub(crate) use baseline::{Baseline, Configs};
pub(super) use baseline::{fill_redacted, resume_machines};
pub(crate) use bootstrap::{bootstrap, provision};

const NAME: &str = "machine-config";
/// How long the controller lets events gather before it acts.
const DELAY: Duration = Duration::from_secs(5);

const OPERATOR: Workload = Workload {
    component: NAME,
    namespace: MCO_NAMESPACE,
    name: "machine-config-operator",
};
const CONTROLLER: Workload = Workload {
    name: "machine-config-controller",
    ..OPERATOR
};
const DAEMON: Workload = Workload {
    name: "machine-config-daemon",
    ..OPERATOR
};

pub(crate) fn component(context: &Context) -> Arc<dyn Component> {
    Arc::new(MachineConfigOperator {
        context: context.clone(),
        installed: context.release(),
    })
}

/// The workloads of its three programs, whose images a dump must have replaced with the fakes'.
pub(super) fn faked(release: &Release) -> [Faked; 3] {
    [OPERATOR, CONTROLLER, DAEMON].map(|it| Faked {
        workload: it.key(),
        container: it.name,
        image: it.image(release),
    })
}

struct MachineConfigOperator {
    context: Context,
    /// The release whose kinds the installer creates.
    installed: Release,
}

impl Component for MachineConfigOperator {
    fn name(&self) -> &str {
        NAME
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let mut files = Vec::new();
        for crd in kinds::changed(&self.installed, release) {
            files.push(ManifestFile::of(
                format!("0000_10_{}.crd.yaml", crd.name_str()),
                &json!(crd),
            )?);
        }
        files.push(ManifestFile::of(
            "0000_80_machine-config_operator.yaml",
            &OPERATOR.operator(&self.context, release),
        )?);
        Ok(files)
    }

    fn program(&self, image: &str) -> Option<Program> {
        (OPERATOR.program(
            &self.context,
            image,
            "machine-config-operator",
            operator::run,
        ))
        .or_else(|| CONTROLLER.program(&self.context, image, "machineconfigcontroller", controller))
        .or_else(|| DAEMON.program(&self.context, image, "machineconfigdaemon", daemon::run))
    }
}

/// What the controller's tasks tell each other. A task is done once its first pass is over.
#[derive(Default)]
struct Shared {
    /// The settings that the stock configs were made from. `stock_done` is sent again whenever they
    /// change.
    settings: Mutex<stock::NodeSettings>,
    stock_done: watch::Sender<bool>,
    kubelet_configs_done: watch::Sender<bool>,
    runtime_configs_done: watch::Sender<bool>,
}

async fn controller(operand: Operand) -> Result<(), BoxError> {
    // Wait for the pods, or an early drain would find nothing to evict.
    operand.context.informer::<Pod>().synced().await;
    let shared = Shared::default();
    tokio::join!(
        biased;
        stock::run(&operand, &shared),
        generators::run::<KubeletConfig>(&operand, &shared, &shared.kubelet_configs_done),
        generators::run::<ContainerRuntimeConfig>(&operand, &shared, &shared.runtime_configs_done),
        render::run(&operand, &shared),
        nodes::run(&operand),
        drain::run(&operand),
    );
    Ok(())
}

/// What a daemon says of its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Done,
    Working,
    Degraded,
    Unreconcilable,
}

impl State {
    fn name(self) -> &'static str {
        match self {
            Self::Done => "Done",
            Self::Working => "Working",
            Self::Degraded => "Degraded",
            Self::Unreconcilable => "Unreconcilable",
        }
    }

    fn of(node: &Node) -> Option<Self> {
        let all = [
            Self::Done,
            Self::Working,
            Self::Degraded,
            Self::Unreconcilable,
        ];
        all.into_iter()
            .find(|state| node.annotation(names::DAEMON_STATE) == Some(state.name()))
    }
}

/// Sets a node's annotations, unless it has them already.
async fn annotate(operand: &Operand, node: &str, annotations: &[(&str, &str)]) -> ApiResult {
    let found = operand.context.informer::<Node>().named(node);
    if found.is_some_and(|found| {
        annotations
            .iter()
            .all(|(key, value)| found.annotation(key) == Some(value))
    }) {
        return Ok(());
    }
    let annotations: serde_json::Map<_, _> = annotations
        .iter()
        .map(|(key, value)| ((*key).into(), json!(value)))
        .collect();
    operand
        .api
        .patch::<Node>(
            &Key::cluster(node),
            &json!({"metadata": {"annotations": annotations}}),
        )
        .await
        .map(drop)
}

/// Creates a MachineConfig that the controller generates, or brings it back into shape.
async fn put(operand: &Operand, wanted: MachineConfig) -> ApiResult {
    let key = wanted.key();
    let found = operand.context.informer::<MachineConfig>().get(&key);
    let wanted = match operand.context.baseline() {
        None => wanted,
        Some(baseline) => match baseline.decide(wanted, found.as_deref(), &operand.release) {
            baseline::Action::Write(rebased) => *rebased,
            baseline::Action::Leave => return Ok(()),
            baseline::Action::Delete => {
                return operand
                    .api
                    .delete::<MachineConfig>(&key, Deletion::default())
                    .await;
            }
        },
    };
    let Some(found) = found else {
        tracing::debug!(config = key.name(), "creating a MachineConfig");
        return operand.api.create(&wanted).await.map(drop);
    };
    let mut updated = MachineConfig {
        spec: wanted.spec,
        ..(*found).clone()
    };
    updated.metadata.owner_references = wanted.metadata.owner_references;
    for (found, wanted) in [
        (&mut updated.metadata.labels, wanted.metadata.labels),
        (
            &mut updated.metadata.annotations,
            wanted.metadata.annotations,
        ),
    ] {
        for (key, value) in wanted.into_iter().flatten() {
            found.get_or_insert_default().insert(key, value);
        }
    }
    if updated != *found {
        tracing::debug!(config = key.name(), "updating a generated MachineConfig");
        operand.api.update(&updated).await?;
    }
    Ok(())
}

/// Deletes the configs that another release's controller generated, among those whose name
/// `matches`. No pool could merge them.
async fn delete_outdated(operand: &Operand, matches: impl Fn(&str) -> bool) -> ApiResult {
    let own = build(&operand.release);
    for config in operand.context.informer::<MachineConfig>().list() {
        let is_of_the_dump = |by| {
            operand
                .context
                .baseline()
                .is_some_and(|baseline| baseline.knows_builder(by))
        };
        let is_outdated = config
            .annotation(names::GENERATED_BY_CONTROLLER)
            .is_some_and(|by| by != own && !is_of_the_dump(by));
        if is_outdated && matches(config.name_str()) {
            tracing::debug!(
                config = config.name_str(),
                "deleting a MachineConfig of an older controller"
            );
            operand
                .api
                .delete::<MachineConfig>(&config.key(), Deletion::default())
                .await?;
        }
    }
    Ok(())
}

/// A hash of `bytes`, as 32 hexadecimal digits.
fn digest(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Stands for the commit that a release's controller was built from.
fn build(release: &Release) -> String {
    digest(format!("{NAME} {release}").as_bytes())
}
