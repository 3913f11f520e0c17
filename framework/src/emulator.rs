//! An emulated cluster for a test that is written in Rust.

use std::{sync::Arc, time::Duration};

use kubestage_cluster::{ClusterConfig, Component, Machines, NodeGroup, Release, Topology};
use kubestage_sim::{Connection, Identity, Seed, Simulation};

use crate::{
    runner,
    world::{Scene, World, WorldSpec},
};

/// Describes a cluster, and runs a test on it in virtual time.
#[derive(Clone)]
#[must_use]
pub struct Emulator {
    config: ClusterConfig,
    seed: u64,
}

/// An installed and settled cluster.
pub struct EmulatedCluster {
    connection: Connection,
    world: World,
}

impl Default for Emulator {
    fn default() -> Self {
        Self { config: ClusterConfig::default(), seed: 0 }.topology(Topology::default())
    }
}

impl Emulator {
    /// The newest release on three masters and three workers, with seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes a usual set of machines.
    pub fn topology(self, topology: Topology) -> Self {
        self.nodes(topology.groups())
    }

    /// Takes these machines.
    pub fn nodes(mut self, groups: impl IntoIterator<Item = NodeGroup>) -> Self {
        self.config.nodes = groups.into_iter().collect();
        self
    }

    /// Installs this release.
    pub fn release(mut self, release: Release) -> Self {
        self.config.release = release;
        self
    }

    /// Installs `component` with the cluster.
    pub fn component(mut self, component: impl Component) -> Self {
        self.config.components.push(Arc::new(component));
        self
    }

    /// Sets the seed, which decides the order of concurrent requests and every generated name.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Installs the cluster, and runs `test` on it. tokio's timers are virtual in there: an hour's sleep takes no time.
    ///
    /// # Panics
    ///
    /// If the cluster does not come up, or if `test` or a component panics.
    pub fn run<T: Send>(self, test: impl AsyncFnOnce(&EmulatedCluster) -> T + Send) -> T {
        let seed = Seed::new(self.seed);
        Simulation::new(seed).run(|clock| async move {
            let scene = Scene::enter();
            let spec = WorldSpec { cluster: self.config, seed, ..WorldSpec::default() };
            let world = World::start(spec, clock).await.unwrap_or_else(|failure| panic!("{}", failure.summary));
            if let Err(cause) = world.cluster.ready().await {
                panic!("the cluster did not come up: {cause}");
            }
            let cluster = EmulatedCluster { connection: world.transport.connect(Identity::admin(runner::USER)), world };
            let output = test(&cluster).await;
            if let Some(panic) = scene.panics().first() {
                panic!("a component panicked: {panic}");
            }
            output
        })
    }
}

impl EmulatedCluster {
    /// A client with the rights of a cluster admin.
    pub fn client(&self) -> kube::Client {
        self.connection.client()
    }

    /// Power, host state and logs.
    pub fn machines(&self) -> &Machines {
        self.world.cluster.machines()
    }

    /// Cluster time since power-on.
    pub fn elapsed(&self) -> Duration {
        self.world.clock.elapsed()
    }
}
