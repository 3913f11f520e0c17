//! The operator: one controller for PerformanceProfiles, and one loop for Tuneds, Profiles and the
//! agent.
//!
//! `performance` turns each PerformanceProfile into its objects, among them a Tuned. `tuning` gives
//! each node a Profile from the Tuneds, and has `operand` keep the agent running and `kernel_args`
//! write what the agents report. Both read the same caches, and any change in a cache wakes both.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/cmd/cluster-node-tuning-operator/main.go`.
//!
//! Differences: it records no events, serves no metrics, and its logs have their own wording.

mod kernel_args;
mod operand;
mod performance;
mod performance_status;
mod tuning;
mod validity;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, NodeSpec, Pod, PodSpec};
use k8s_openapi::api::node::v1::RuntimeClass;
use kube::{Client, ResourceExt};
use kubestage_openshift::config::{ClusterOperator, FeatureGate, Infrastructure, NodeConfig};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool,
};
use kubestage_openshift::names;
use kubestage_openshift::tuned::{Profile, Tuned};
use tokio::sync::{Notify, watch};

use crate::cache::{Cache, Object, Scope};
use crate::release::Release;
use crate::write::Writer;

/// The ClusterOperator that this operator reports in.
const CLUSTER_OPERATOR: &str = "node-tuning";
const DAEMON_SET: &str = "tuned";

/// The operator's settings.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "operator")]
#[non_exhaustive]
pub struct Config {
    /// The release of OpenShift to follow, and to report once the agent has rolled out. Without
    /// one, it follows 4.15.
    #[arg(long, env = "RELEASE_VERSION", default_value = env!("CARGO_PKG_VERSION"))]
    pub release_version: String,
    /// The agent's image.
    #[arg(long, env = "CLUSTER_NODE_TUNED_IMAGE", default_value = crate::manifests::IMAGE)]
    pub image: String,
}

impl Config {
    /// The settings for a release.
    pub fn new(release_version: impl Into<String>, image: impl Into<String>) -> Self {
        Self {
            release_version: release_version.into(),
            image: image.into(),
        }
    }
}

/// Runs the controllers until the future is dropped. Only one copy should run in a cluster at a
/// time.
pub async fn run(client: Client, config: Config) {
    run_as(Release::of(&config.release_version), client, config).await;
}

pub(crate) async fn run_as(release: Release, client: Client, config: Config) {
    let (operator, mut tasks) = Operator::new(release, client, config);
    let operator = Arc::new(operator);
    tasks.push(tuning::run(operator.clone()).boxed());
    tasks.push(performance::run(operator).boxed());
    futures::future::join_all(tasks).await;
}

/// What both controllers share. Each kind is watched once.
struct Operator {
    release: Release,
    config: Config,
    writer: Writer,
    /// Ticks when a cache changes.
    changes: watch::Sender<()>,
    cluster_operators: Cache<ClusterOperator>,
    daemon_sets: Cache<DaemonSet>,
    feature_gates: Cache<FeatureGate>,
    infrastructures: Cache<Infrastructure>,
    kubelet_configs: Cache<KubeletConfig>,
    machine_configs: Cache<MachineConfig>,
    node_configs: Cache<NodeConfig>,
    nodes: Cache<Node>,
    pools: Cache<MachineConfigPool>,
    profiles: Cache<Profile>,
    runtime_classes: Cache<RuntimeClass>,
    runtime_configs: Cache<ContainerRuntimeConfig>,
    tuneds: Cache<Tuned>,
    /// Few clusters match on pod labels, so this watch starts only when `pods_wanted` is notified.
    pods: Cache<Pod>,
    pods_wanted: Arc<Notify>,
}

struct Feeds<'a> {
    client: &'a Client,
    changes: &'a watch::Sender<()>,
    tasks: Vec<BoxFuture<'static, ()>>,
}

impl Feeds<'_> {
    fn watch<K: Object>(&mut self, scope: Scope, trim: fn(&mut K)) -> Cache<K> {
        let (cache, feed) = Cache::new(self.client, scope, trim, self.changes);
        self.tasks.push(feed);
        cache
    }
}

impl Operator {
    fn new(
        release: Release,
        client: Client,
        config: Config,
    ) -> (Self, Vec<BoxFuture<'static, ()>>) {
        let changes = watch::Sender::new(());
        let pods_wanted = Arc::new(Notify::new());
        let (pods, pod_feed) = Cache::new(&client, Scope::ALL, trim_pod, &changes);
        let pod_feed = pods_wanted
            .clone()
            .notified_owned()
            .then(|()| pod_feed)
            .boxed();

        let mut feeds = Feeds {
            client: &client,
            changes: &changes,
            tasks: vec![pod_feed],
        };
        let cluster = Scope::ALL.named(names::CLUSTER);
        let operator = Self {
            release,
            config,
            writer: Writer(client.clone()),
            changes: changes.clone(),
            cluster_operators: feeds.watch(Scope::ALL.named(CLUSTER_OPERATOR), |_| ()),
            daemon_sets: feeds.watch(Scope::OWN.named(DAEMON_SET), |_| ()),
            feature_gates: feeds.watch(cluster, |_| ()),
            infrastructures: feeds.watch(cluster, |_| ()),
            kubelet_configs: feeds.watch(Scope::ALL, |_| ()),
            machine_configs: feeds.watch(Scope::ALL, trim_machine_config),
            node_configs: feeds.watch(cluster, |_| ()),
            nodes: feeds.watch(Scope::ALL, trim_node),
            pools: feeds.watch(Scope::ALL, |_| ()),
            profiles: feeds.watch(Scope::OWN, |_| ()),
            runtime_classes: feeds.watch(Scope::ALL, |_| ()),
            runtime_configs: feeds.watch(Scope::ALL, |_| ()),
            tuneds: feeds.watch(Scope::OWN, |_| ()),
            pods,
            pods_wanted,
        };
        (operator, feeds.tasks)
    }

    /// Whether every cache has its first list. Until then, an object that seems to be missing may
    /// exist.
    fn is_ready(&self) -> bool {
        self.cluster_operators.is_ready()
            && self.daemon_sets.is_ready()
            && self.feature_gates.is_ready()
            && self.infrastructures.is_ready()
            && self.kubelet_configs.is_ready()
            && self.machine_configs.is_ready()
            && self.node_configs.is_ready()
            && self.nodes.is_ready()
            && self.pools.is_ready()
            && self.profiles.is_ready()
            && self.runtime_classes.is_ready()
            && self.runtime_configs.is_ready()
            && self.tuneds.is_ready()
    }
}

/// Rendered configs are large and pile up, and only their kernel arguments matter here.
fn trim_machine_config(config: &mut MachineConfig) {
    if config
        .owner_references()
        .iter()
        .any(|owner| owner.kind == "MachineConfigPool")
    {
        config.spec.config = None;
    }
}

fn trim_node(node: &mut Node) {
    node.annotations_mut()
        .retain(|key, _| key == names::TUNED_BOOTCMDLINE || key == names::CURRENT_CONFIG);
    node.spec = node.spec.take().map(|spec| NodeSpec {
        provider_id: spec.provider_id,
        ..NodeSpec::default()
    });
    node.metadata.generation = None;
    node.status = None;
}

fn trim_pod(pod: &mut Pod) {
    pod.metadata.annotations = None;
    pod.spec = pod.spec.take().map(|spec| PodSpec {
        node_name: spec.node_name,
        ..PodSpec::default()
    });
    pod.status = None;
}
