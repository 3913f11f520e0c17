//! Wires a control plane, the fakes, the mocks and the journal into one running cluster.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    sync::{Arc, Once, OnceLock},
};

use kubestage_cluster::{Cluster, ClusterConfig, ContainerLogs, Subscription};
use kubestage_sim::{Clock, Network, Seed, Simulation, Transport, linked};
use tracing::{level_filters::LevelFilter, subscriber::DefaultGuard};
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt};

use crate::{
    backend::{self, BackendOptions, ControlPlane, WebhookStalls, Wiring},
    check::Logs,
    journal::{Entry, Journal, Position},
    mocks::Mocks,
    outcome::{Cause, Failure},
    probes::{self, Probes},
    processes::Outside,
    runner::USER,
    scenario,
    versions::Versions,
};

#[derive(Default)]
pub(crate) struct WorldSpec {
    pub(crate) backend: BackendOptions,
    pub(crate) cluster: ClusterConfig,
    pub(crate) seed: Seed,
    pub(crate) mocks: scenario::Mocks,
    /// Whether to keep the journal, which grows with every write.
    pub(crate) record: bool,
    /// See [`Wiring::sends_every_renewal`].
    pub(crate) sends_every_renewal: bool,
    /// See [`Wiring::scratch`].
    pub(crate) scratch: std::path::PathBuf,
}

/// A running cluster. The fields drop in order: the fakes stop before their control plane does.
pub(crate) struct World {
    _probes: Option<Subscription>,
    /// Of a run that has processes.
    pub(crate) outside: Option<Outside>,
    pub(crate) cluster: Cluster,
    /// The names of the CRDs that the user is to bring.
    pub(crate) later_crds: BTreeSet<String>,
    /// Where the journal was once it had a dump's objects.
    pub(crate) restored_at: Option<Position>,
    /// A warning for each of those that the server did not take.
    pub(crate) refused_objects: Vec<String>,
    pub(crate) mocks: Mocks,
    pub(crate) logs: Logs,
    pub(crate) versions: Versions,
    pub(crate) clock: Clock,
    pub(crate) transport: Transport,
    pub(crate) journal: Journal,
    pub(crate) stalls: WebhookStalls,
    pub(crate) control_plane: ControlPlane,
}

impl World {
    /// Starts the control plane and the fakes. Every machine is off until the cluster is installed.
    pub(crate) async fn start(spec: WorldSpec, clock: Clock) -> Result<Self, Box<Failure>> {
        let WorldSpec { backend, mut cluster, seed, mocks, record, sends_every_renewal, scratch } = spec;
        let network = Network::new();
        let journal = Journal::new(clock.clone());
        let stalls = WebhookStalls::new(&clock);
        let machines = Arc::new(OnceLock::new());
        let wiring = Wiring {
            clock: clock.clone(),
            seed,
            network: network.clone(),
            journal: record.then(|| journal.clone()),
            sends_every_renewal,
            machines: Arc::downgrade(&machines),
            stalls: stalls.clone(),
            scratch,
            supervisor: cluster.processes.as_ref().map(|processes| processes.supervisor.clone()),
        };
        let mut control_plane =
            backend::start(&backend, wiring).await.map_err(|error| Failure::new(Cause::Backend, error))?;
        let snapshot = cluster.snapshot.as_ref().zip(control_plane.emulated.as_ref());
        let refused_objects =
            snapshot.map(|(snapshot, server)| crate::dump::restore(snapshot, server)).unwrap_or_default();
        let restored_at = snapshot.map(|_| journal.end());
        let transport = Transport::new(control_plane.service.clone(), &clock, seed);
        cluster.real_controllers = backend.is_real();
        cluster.is_shared = backend.is_shared();
        let processes = cluster.processes.clone();
        let later_crds = cluster.site.later_crds.clone();
        let cluster = Cluster::start(cluster, clock.clone(), seed, transport.clone(), network.clone());
        let cluster = cluster.map_err(|error| Failure::new(Cause::Mistake, error))?;
        machines.get_or_init(|| cluster.machines().clone());
        control_plane.machines = machines;
        let outside = processes.zip(cluster.gateway().cloned());
        let outside =
            outside.map(|(processes, gateway)| Outside::open(processes.supervisor, gateway, &processes.scratch));
        let probes = Probes::new(&journal);
        Ok(Self {
            outside: outside.transpose().map_err(|error| Failure::new(Cause::Backend, error))?,
            mocks: Mocks::start(&mocks, &network, &probes).map_err(|error| Failure::new(Cause::Mistake, error))?,
            _probes: record.then(|| probes.follow(&cluster)),
            logs: probes::logs(&cluster),
            versions: Versions::new(&transport, &journal),
            cluster,
            later_crds,
            restored_at,
            refused_objects,
            clock,
            transport,
            journal,
            stalls,
            control_plane,
        })
    }

    /// Whether the software under test made a change, as against a fake or a step.
    pub(crate) fn is_under_test(&self, entry: &Entry) -> bool {
        let author = &*entry.author;
        let is_a_process = self.cluster.gateway().is_some_and(|gateway| gateway.has_served(author));
        if author.starts_with("system:node:") {
            // A node agent may use its kubelet's credentials. What those write about pods is still the kubelet's own.
            return is_a_process && !entry.resource.is("", "pods");
        }
        if author == USER {
            return false;
        }
        is_a_process || (author.starts_with("system:serviceaccount:") && !self.cluster.has_fake(author))
    }

    /// The name of each component and fake that has made a request or read from a cache.
    pub(crate) fn actors(&self) -> BTreeSet<String> {
        let requesting = self.transport.requests().into_keys().map(|kind| kind.actor);
        let watching = self.cluster.watches().into_iter().map(|(fake, _)| fake);
        requesting.chain(watching).filter(|actor| actor != USER).collect()
    }

    /// Stops the fakes, and then takes the run's objects out of a cluster that outlives it.
    pub(crate) async fn stop(mut self) -> Result<(), Box<Failure>> {
        let real = self.control_plane.real.take();
        drop(self);
        let Some(real) = real else { return Ok(()) };
        real.leave().await.map_err(|error| Failure::new(Cause::Backend, format!("the clean-up failed: {error}")))
    }
}

/// A simulation whose objects are as old, to linked code that reads the wall clock, as they are in the cluster.
///
/// Where that clock is the cluster's, the date is fixed so that a seed decides every byte. Elsewhere it starts `now`.
pub(crate) fn simulation(seed: Seed, now: jiff::Timestamp) -> Simulation {
    if Simulation::INTERPOSED { Simulation::new(seed) } else { Simulation::new(seed).starting_at(now) }
}

/// Parts of the panics of code that takes the process, or its runtime, for its own.
const NEEDS_A_PROCESS: [&str; 5] = [
    "Cannot start a runtime from within a runtime",
    "only when running on the multi-threaded runtime",
    "`spawn_local` called from outside",
    "global default trace dispatcher has already been set",
    "SetGlobalDefaultError",
];

thread_local! {
    static PANICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// While this lives, `tracing` events on this thread go to containers' logs, and its panics are noted. From its
/// start on, no client finds the developer's own cluster by itself.
///
/// A task that a component spawns is not supervised by its container, so only a hook can see it panic.
pub(crate) struct Scene {
    _subscriber: DefaultGuard,
}

impl Scene {
    pub(crate) fn enter() -> Self {
        linked::withhold_kubeconfig();
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |info| {
                let place =
                    info.location().map(|place| format!(" at {}:{}", place.file(), place.line())).unwrap_or_default();
                let mut text = format!("{}{place}", info.payload_as_str().unwrap_or("a panic without a message"));
                if NEEDS_A_PROCESS.iter().any(|part| text.contains(part)) {
                    text.push_str("; that cannot work in linked code, so run this operator as a `program`");
                }
                let _ = PANICS.try_with(|panics| panics.borrow_mut().push(text));
                previous(info);
            }));
        });
        let echo = EnvFilter::try_from_env("KUBESTAGE_LOG").ok();
        let echo = echo.map(|filter| tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(filter));
        let subscriber =
            tracing_subscriber::registry().with(ContainerLogs::default().with_filter(LevelFilter::INFO)).with(echo);
        Self { _subscriber: tracing::subscriber::set_default(subscriber) }
    }

    pub(crate) fn panics(&self) -> Vec<String> {
        PANICS.with_borrow(Clone::clone)
    }
}
