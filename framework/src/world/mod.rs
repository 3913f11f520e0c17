//! A running cluster, with all that a run needs around it.
//!
//! [`World::start`] starts a backend's control plane, restores a dump into it if there is one, and
//! starts the fakes and the `mocks`. It also feeds the journal with what the store does not have:
//! the read-only kinds (`read_only`), and objects in other versions (`versions`). `processes` has
//! what runs beside the cluster, and `capture` collects the logs and panics of linked code.
//!
//! For a cluster that people look at with kubectl, there are `endpoint`, `node_kinds` and `live`.

mod capture;
pub(crate) mod endpoint;
pub(crate) mod live;
mod mocks;
pub(crate) mod node_kinds;
pub(crate) mod processes;
pub(crate) mod read_only;
mod versions;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

pub(crate) use capture::Capture;
use kubestage_apiserver::ApiServer;
use kubestage_cluster::{Cluster, ClusterConfig, Snapshot, Subscription};
use kubestage_sim::{Clock, Network, Seed, Simulation, Transport};
use mocks::Mocks;
use processes::Outside;
use read_only::Recorder;
use serde_json::Value;
use versions::Versions;

use crate::{
    backend::{self, BackendOptions, ControlPlane, WebhookStalls, Wiring},
    journal::{Entry, Journal, Logs, Position, RESTORER, USER},
    outcome::{Cause, Failure},
    scenario,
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
    _recording: Option<Subscription>,
    /// Present in a run that has processes.
    pub(crate) outside: Option<Outside>,
    pub(crate) cluster: Cluster,
    /// The names of the CRDs that the user is to bring.
    pub(crate) later_crds: BTreeSet<String>,
    /// Where the journal was once it had a dump's objects.
    pub(crate) restored_at: Option<Position>,
    /// A warning for each of the dump's objects that the server did not take.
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
        let WorldSpec {
            backend,
            mut cluster,
            seed,
            mocks,
            record,
            sends_every_renewal,
            scratch,
        } = spec;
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
            supervisor: cluster
                .processes
                .as_ref()
                .map(|processes| processes.supervisor.clone()),
        };
        let mut control_plane = backend::start(&backend, wiring)
            .await
            .map_err(|error| Failure::new(Cause::Backend, error))?;
        let mut refused_objects = Vec::new();
        let mut restored_at = None;
        if let (Some(snapshot), Some(server)) = (&cluster.snapshot, &control_plane.emulated) {
            refused_objects = restore(snapshot, server);
            restored_at = Some(journal.end());
        }
        let transport = Transport::new(control_plane.service.clone(), &clock, seed);
        cluster.real_controllers = backend.is_real();
        cluster.is_shared = backend.is_shared();
        let processes = cluster.processes.clone();
        let later_crds = cluster.site.later_crds.clone();
        let cluster = Cluster::start(
            cluster,
            clock.clone(),
            seed,
            transport.clone(),
            network.clone(),
        );
        let cluster = cluster.map_err(|error| Failure::new(Cause::Mistake, error))?;
        machines.get_or_init(|| cluster.machines().clone());
        control_plane.machines = machines;
        let outside = processes.zip(cluster.gateway().cloned());
        let outside = outside.map(|(processes, gateway)| {
            Outside::open(processes.supervisor, gateway, &processes.scratch)
        });
        let recorder = Recorder::new(&journal);
        Ok(Self {
            outside: outside
                .transpose()
                .map_err(|error| Failure::new(Cause::Backend, error))?,
            mocks: Mocks::start(&mocks, &network, &recorder)
                .map_err(|error| Failure::new(Cause::Mistake, error))?,
            _recording: record.then(|| recorder.follow(&cluster)),
            logs: read_only::logs(&cluster),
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
        let is_a_process = self
            .cluster
            .gateway()
            .is_some_and(|gateway| gateway.has_served(author));
        if author.starts_with("system:node:") {
            // A node agent may use its kubelet's credentials. What those write about pods is still
            // the kubelet's own.
            return is_a_process && !entry.resource.is("", "pods");
        }
        if author == USER {
            return false;
        }
        is_a_process
            || (author.starts_with("system:serviceaccount:") && !self.cluster.has_fake(author))
    }

    /// The name of each component and fake that has made a request or read from a cache.
    pub(crate) fn actors(&self) -> BTreeSet<String> {
        let requesting = self.transport.requests().into_keys().map(|kind| kind.actor);
        let watching = self.cluster.watches().into_iter().map(|(fake, _)| fake);
        requesting
            .chain(watching)
            .filter(|actor| actor != USER)
            .collect()
    }

    /// Stops the fakes, and then takes the run's objects out of a cluster that outlives it.
    pub(crate) async fn stop(mut self) -> Result<(), Box<Failure>> {
        let real = self.control_plane.real.take();
        drop(self);
        let Some(real) = real else { return Ok(()) };
        real.leave()
            .await
            .map_err(|error| Failure::new(Cause::Backend, format!("the clean-up failed: {error}")))
    }
}

/// Puts a dump's objects into a new server's store. Gives a warning for each object that the server
/// does not take.
fn restore(snapshot: &Snapshot, server: &ApiServer) -> Vec<String> {
    let mut warnings = Vec::new();
    for object in snapshot.objects() {
        let Err(error) = server.restore(object.clone(), RESTORER) else {
            continue;
        };
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let name = format!("{}/{}", text("/metadata/namespace"), text("/metadata/name"));
        warnings.push(format!(
            "{} {} of the dump is left out: {error}",
            text("/kind"),
            name.trim_start_matches('/')
        ));
    }
    warnings
}
/// The simulation of a run. Its clock must agree with the wall clock that linked code reads.
///
/// Where libc is interposed, linked code reads the cluster's clock. The date is then fixed, so that
/// a seed decides every byte. Elsewhere the clock starts `now`.
pub(crate) fn simulation(seed: Seed, now: jiff::Timestamp) -> Simulation {
    if Simulation::INTERPOSED {
        Simulation::new(seed)
    } else {
        Simulation::new(seed).starting_at(now)
    }
}
