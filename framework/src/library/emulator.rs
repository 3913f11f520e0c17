//! [`Emulator`], the builder with which a test that is written in Rust describes and starts a
//! cluster.
//!
//! [`Emulator::run`] runs the test on the cluster's own thread and clock, with the limits of
//! `deadline`. [`Emulator::start`] leaves the test where it is, and keeps the cluster running in
//! the `background`.

use std::{sync::Arc, time::Duration};

use kubestage_cluster::{
    ClusterConfig, Component, ImageBehaviour, ManifestFile, NodeGroup, Release, Topology,
};
use kubestage_sim::{Clock, Seed, linked};

use super::{EmulatedCluster, deadline};

use crate::{
    scenario::{MockRule, Mocks},
    world::{self, Capture, World, WorldSpec},
};

/// Describes a cluster, and starts it for a test.
#[derive(Clone)]
#[must_use]
pub struct Emulator {
    pub(super) config: ClusterConfig,
    mocks: Mocks,
    pub(super) seed: u64,
    deadline: Option<Duration>,
    pub(super) speed: f64,
}

impl Default for Emulator {
    fn default() -> Self {
        Self {
            config: ClusterConfig::default(),
            mocks: Mocks::new(),
            seed: 0,
            deadline: None,
            speed: 1.0,
        }
        .topology(Topology::default())
    }
}

impl Emulator {
    /// The newest OpenShift on three masters and three workers, with seed 0.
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

    /// Installs plain Kubernetes, in a version such as `1.34`.
    ///
    /// # Panics
    ///
    /// If that version is not known. [`Release::plain`] gives an error instead.
    #[track_caller]
    pub fn kubernetes(self, version: &str) -> Self {
        match Release::plain(version) {
            Ok(release) => self.release(release),
            Err(error) => panic!("{error}"),
        }
    }

    /// Gives the installer a file of manifests.
    pub fn day0(mut self, file: ManifestFile) -> Self {
        self.config.day0.push(file);
        self
    }

    /// Says what the containers of the image `name` do. An executable needs a scenario's run.
    pub fn image(mut self, name: impl Into<String>, behaviour: ImageBehaviour) -> Self {
        self.config.images.insert(name.into(), behaviour);
        self
    }

    /// Serves `http://NAME.mock` to the cluster, with these answers in order of preference.
    pub fn mock(
        mut self,
        name: impl Into<String>,
        rules: impl IntoIterator<Item = MockRule>,
    ) -> Self {
        self.mocks.insert(name.into(), rules.into_iter().collect());
        self
    }

    /// Lets faults hit the lists and watches of one fake alone, such as `kubelet`. The fakes
    /// otherwise share theirs.
    pub fn own_watches(mut self, fake: impl Into<String>) -> Self {
        self.config.own_watches.insert(fake.into());
        self
    }

    /// Fails a test of [`run`](Self::run) that takes more than this much cluster time.
    ///
    /// By default only a wait that seems endless fails it: a day of polling or watching that takes
    /// over 20 real seconds, or five real minutes in longer waits.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self {
            deadline: Some(deadline),
            ..self
        }
    }

    /// Lets a cluster from [`start`](Self::start) go at this many cluster seconds a real second. By
    /// default, 1.
    ///
    /// # Panics
    ///
    /// Unless it is above 0, and at most a million.
    #[track_caller]
    pub fn speed(self, speed: f64) -> Self {
        assert!(
            speed > 0.0 && speed <= 1e6,
            "the speed is {speed}, but must be above 0 and at most 1000000"
        );
        Self { speed, ..self }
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

    /// Installs the cluster, and runs `test` on it. tokio's timers are virtual in there: an hour's
    /// sleep takes no time.
    ///
    /// # Panics
    ///
    /// If the cluster does not come up, if `test` or a component panics, or at the
    /// [deadline](Self::deadline).
    pub fn run<T: Send>(self, test: impl AsyncFnOnce(&EmulatedCluster) -> T + Send) -> T {
        let limit = self.deadline;
        world::simulation(Seed::new(self.seed), jiff::Timestamp::now()).run(|clock| async move {
            let capture = Capture::enter();
            let cluster = self.install(clock).await;
            let output = deadline::enforce(limit, linked::keeping_its_ports(test(&cluster))).await;
            pass_on_panics(&capture);
            output.unwrap_or_else(|overdue| panic!("{overdue}"))
        })
    }

    pub(super) async fn install(self, clock: Clock) -> EmulatedCluster {
        linked::wait_for_io();
        let seed = Seed::new(self.seed);
        let spec = WorldSpec {
            cluster: self.config,
            mocks: self.mocks,
            seed,
            record: true,
            ..WorldSpec::default()
        };
        let world = World::start(spec, clock)
            .await
            .unwrap_or_else(|failure| panic!("{}", failure.summary));
        // A test may sleep for months, and the renewals of the nodes' Leases would then be nearly
        // all of its journal.
        world.journal.leave_out_node_leases();
        if let Err(cause) = world.cluster.ready().await {
            panic!("the cluster did not come up: {cause}");
        }
        EmulatedCluster::new(world)
    }
}

pub(super) fn pass_on_panics(capture: &Capture) {
    if let Some(panic) = capture.panics().first() {
        panic!("a component panicked: {panic}");
    }
}
