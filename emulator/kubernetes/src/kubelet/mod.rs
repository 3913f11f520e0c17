//! The kubelet of each emulated machine, which also plays the container runtime's part for scripted
//! and linked containers.
//!
//! One [`Kubelet`] lives from a boot to the next loss of power. It reads its [`settings`],
//! registers its [`node`] and keeps its [`lease`]. Each pod, from the API or from [`static_pods`],
//! has a [`worker`] that holds its state. [`sync`] moves a pod on when something about it changes
//! or one of its timers is due: through [`admission`] and the [`numa`] managers to its sandbox, its
//! [`images`] and its [`containers`]. Each start of a container is a [`process`], which follows a
//! script or runs one of the [`programs`] under [`probes`]. [`report`] then brings the API into
//! line. Nothing polls, so an idle node costs nothing.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kubelet.go`,
//! `k8s.io/kubernetes/pkg/kubelet/config/apiserver.go`.
//!
//! Differences: one task syncs all pods of a node, and only after a change or when a timer is due.
//! The real kubelet has a goroutine for each pod, and also syncs each pod every minute.
//! `docs/nodes.md` lists what is not modelled.

mod admission;
mod adoption;
mod containers;
mod environment;
mod eviction;
mod images;
mod lease;
mod limits;
mod node;
mod numa;
mod placement;
mod plugins;
mod preemption;
mod probes;
mod process;
mod programs;
mod report;
mod settings;
mod static_pods;
mod sync;
#[cfg(test)]
mod tests;
mod worker;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kubestage_sim::Identity;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::adoption::FirstStart;
use self::numa::{Grant, Managers};
use self::settings::Settings;
use self::worker::{Admitted, Worker};
use crate::Power;
use crate::context::Context;
use crate::distribution::{KUBELET_UNIT, KubeletSetup};
use crate::host::{Machine, System};
use crate::machinery::meta::Meta;
use crate::machinery::{Api, Backoff, Informer, Key, Queue, Recorder, Resource};
use crate::pod::resources::Resources;
use crate::pod::{self, PodExt};
use crate::programs::Programs;
use crate::version::Version;

/// How often the real kubelet asks the runtime whether the network is ready.
const NETWORK_POLL: Duration = Duration::from_secs(5);
const API_RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(7));
/// How long a kubelet with watches of its own waits for its first list of pods.
const FIRST_LIST: Duration = Duration::from_secs(1);
const REPORTS_IN_FLIGHT: usize = 8;

/// The kubelet of one boot of one machine.
struct Kubelet {
    this: Weak<Kubelet>,
    context: Context,
    programs: Programs,
    machine: Arc<Machine>,
    system: Arc<System>,
    settings: Settings,
    api: Api,
    recorder: Recorder,
    pods: Informer<Pod>,
    nodes: Informer<Node>,
    work: Queue<Work>,
    /// The pods whose status in the API may be out of date.
    reports: Queue<Key>,
    /// Asks for the node's status to be looked at again.
    node_changed: Notify,
    /// Boxed, since a map's nodes have room for eleven values even when they hold one.
    workers: Mutex<BTreeMap<Key, Box<Worker>>>,
    state: Mutex<State>,
    /// The images on the disk, each with when its pull ends. They outlast a boot.
    images: Images,
    first_start: Arc<Mutex<FirstStart>>,
    /// The machine's files as executables see them, once the first executable has started.
    host_files: Mutex<Option<Arc<crate::runtime::HostFiles>>>,
}

type Images = Arc<Mutex<BTreeMap<String, Instant>>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Work {
    /// Sync this pod.
    Pod(Key),
    /// This is queued behind the pods that the kubelet has found in the API, so all of them have
    /// been admitted by then.
    PodsAreKnown,
    /// Check whether memory is short.
    MemoryPressure,
}

/// What the pods of a node share.
struct State {
    managers: Managers,
    /// The requests of the admitted pods that have not ended, and how many those are.
    requested: Resources,
    admitted: i64,
    static_pods: BTreeMap<Key, Arc<Pod>>,
    /// The pod addresses that are in use, as numbers.
    addresses: BTreeSet<u32>,
    /// The offset in the node's range of the address that was given out last.
    last_address: u32,
    registered: bool,
    network_ready: bool,
    /// Until when the node reports memory pressure.
    pressure_until: Option<Instant>,
    rng: fastrand::Rng,
}

impl State {
    /// Gives a pod its share of the node, until [`Kubelet::release`] takes that back.
    fn book(&mut self, worker: &mut Worker, request: Resources, grant: Grant) {
        self.requested.add(&request);
        self.admitted += 1;
        worker.admitted = Some(Admitted { request, grant });
    }
}

/// The running kubelet of each machine, if it has one.
type Running = Arc<Mutex<HashMap<String, Weak<Kubelet>>>>;

/// The kubelets of a cluster.
#[derive(Clone)]
pub(crate) struct Kubelets {
    context: Context,
    programs: Programs,
    running: Running,
}

impl Kubelets {
    pub fn new(context: &Context, programs: &Programs) -> Self {
        let running = Running::default();
        wake_on_changes(context, &running);
        Self {
            context: context.clone(),
            programs: programs.clone(),
            running,
        }
    }

    /// Runs a kubelet on `machine` whenever that machine is up.
    pub fn add(&self, machine: &Arc<Machine>) {
        self.context
            .spawn("kubelet", supervise(self.clone(), machine.clone()));
    }
}

/// Tells each kubelet of the changes to its pods and its node that the informers of `context` see.
fn wake_on_changes(context: &Context, running: &Running) {
    let kubelets = running.clone();
    context.informer::<Pod>().on_event(move |pod| {
        if let Some(kubelet) = pod
            .node_name()
            .and_then(|node| kubelets.lock().get(node)?.upgrade())
        {
            kubelet.work.add(Work::Pod(pod.key()));
        }
    });
    let kubelets = running.clone();
    context.informer::<Node>().on_event(move |node| {
        if let Some(kubelet) = kubelets.lock().get(node.name_str()).and_then(Weak::upgrade) {
            kubelet.node_changed.notify_one();
        }
    });
}

/// The context for one boot of a machine. A kubelet with watches of its own selects only its pods
/// and its Node, as the real one does.
async fn connect(cluster: &Context, machine: &Machine, running: &Running) -> Context {
    let selectors = [
        (
            Resource::of::<Pod>(),
            format!("spec.nodeName%3D{}", machine.name),
        ),
        (
            Resource::of::<Node>(),
            format!("metadata.name%3D{}", machine.name),
        ),
    ];
    let context = cluster.of_fake_selecting(&Identity::node(&machine.name), selectors.into());
    if !context.shares_informers() {
        wake_on_changes(&context, running);
        // Static pods take their restart counts from their mirrors, but must start without the API
        // server too.
        drop(tokio::time::timeout(FIRST_LIST, context.informer::<Pod>().synced()).await);
    }
    context
}

/// Runs a new kubelet after each boot of `machine`, and drops it when the power changes.
async fn supervise(kubelets: Kubelets, machine: Arc<Machine>) {
    let Kubelets {
        context,
        programs,
        running,
    } = kubelets;
    let mut power = machine.power_changes();
    let images = Images::default();
    let first_start = Arc::default();
    while power
        .wait_for(|power| *power == Power::Running)
        .await
        .is_ok()
    {
        let life = async {
            if machine.system().failed_units.contains_key(KUBELET_UNIT) {
                return std::future::pending().await;
            }
            let context = connect(&context, &machine, &running).await;
            if machine.is_as_found() {
                // A machine from a dump has running pods to adopt, so its caches must be filled
                // first.
                adoption::await_caches(&context).await;
            }
            let kubelet =
                Kubelet::configured(&context, &programs, &machine, &images, &first_start).await;
            running
                .lock()
                .insert(machine.name.clone(), Arc::downgrade(&kubelet));
            // Boxed, so that a machine that is off holds no room for it.
            Box::pin(kubelet.run()).await;
        };
        tokio::select! {
            biased;
            _ = power.changed() => {}
            () = life => {}
        }
    }
}

impl Kubelet {
    /// Waits until the disk holds a configuration that the kubelet accepts.
    async fn configured(
        context: &Context,
        programs: &Programs,
        machine: &Arc<Machine>,
        images: &Images,
        first_start: &Arc<Mutex<FirstStart>>,
    ) -> Arc<Self> {
        let system = machine.system();
        let mut disk = machine.disk_changes();
        let (settings, mut managers) = loop {
            let outcome = KubeletSetup::read(machine, &system)
                .and_then(|setup| setup.apply(&machine.hardware, &system));
            match first_start.lock().correct(machine, &system, outcome) {
                Ok(started) => break started,
                Err(why) => {
                    tracing::debug!(
                        node = %machine.name,
                        cause = %why,
                        "the kubelet refuses its configuration, and waits for another"
                    );
                    machine.log("kubelet", &format!("failed to run Kubelet: {why}"));
                }
            }
            drop(disk.changed().await);
        };
        let is_restart = std::mem::replace(&mut first_start.lock().is_over, true);
        if is_restart {
            managers.stale = Some(Vec::new());
            plugins::await_after_reboot(&machine.hardware, &mut managers);
        }
        machine.log("kubelet", "Started kubelet");
        let api = context.api(Identity::node(&machine.name), "kubelet");
        let state = State {
            managers,
            requested: Resources::default(),
            admitted: 0,
            static_pods: BTreeMap::new(),
            addresses: BTreeSet::new(),
            last_address: 0,
            registered: false,
            network_ready: machine.is_as_found(),
            pressure_until: None,
            rng: context.seed.rng(format!("kubelet {}", system.boot_id)),
        };
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            context: context.clone(),
            programs: programs.clone(),
            machine: machine.clone(),
            system,
            settings,
            recorder: context.recorder(&api, "kubelet", Some(&machine.name)),
            api,
            pods: context.informer(),
            nodes: context.informer(),
            work: Queue::new(),
            reports: Queue::with_backoff(API_RETRY),
            node_changed: Notify::new(),
            workers: Mutex::default(),
            state: Mutex::new(state),
            images: images.clone(),
            first_start: first_start.clone(),
            host_files: Mutex::default(),
        })
    }

    async fn run(&self) {
        let work = async {
            loop {
                match self.work.next().await {
                    Work::Pod(key) => self.sync(&key),
                    Work::PodsAreKnown => self.remove_stale_state(),
                    Work::MemoryPressure => self.relieve_memory_pressure(),
                }
            }
        };
        let with_api = async {
            if self.machine.is_node {
                self.register().await;
            }
            self.pods.synced().await;
            self.state.lock().registered = true;
            let reports = self.reports.run(REPORTS_IN_FLIGHT, |key| self.report(key));
            futures::join!(
                self.follow_connection(),
                self.keep_lease(),
                self.keep_node_status(),
                reports,
                self.register_plugins()
            );
        };
        futures::join!(self.follow_disk(), work, with_api);
    }

    /// Follows the files that the kubelet watches: the static pods' manifests, and the network's
    /// configuration.
    async fn follow_disk(&self) {
        let mut disk = self.machine.disk_changes();
        let mut manifests = None;
        loop {
            self.read_static_pods(&mut manifests);
            let is_filled = |directory| !self.machine.files_under(directory).is_empty();
            let has_network = || self.system.os.cni_directory.is_none_or(is_filled);
            if has_network() != self.state.lock().network_ready {
                // The real kubelet notices at its next poll.
                let until_poll = NETWORK_POLL.mul_f64(self.state.lock().rng.f64());
                self.context.clock.work(until_poll).await;
                self.state.lock().network_ready = has_network();
                self.node_changed.notify_one();
                for key in self.workers.lock().keys() {
                    self.work.add(Work::Pod(key.clone()));
                }
            }
            drop(disk.changed().await);
        }
    }

    /// Catches up with the API at the start, and each time the machine is back on the network.
    async fn follow_connection(&self) {
        let mut connection = self.machine.connection_changes();
        loop {
            let mut pods = pod::by_node(&self.pods).get(&self.machine.name);
            pods.sort_by_key(|pod| pod.created());
            let known: Vec<_> = self.workers.lock().keys().cloned().collect();
            for key in known
                .into_iter()
                .chain(pods.into_iter().map(|pod| pod.key()))
            {
                self.work.add(Work::Pod(key));
            }
            self.work.add(Work::PodsAreKnown);
            self.node_changed.notify_one();
            drop(connection.changed().await);
        }
    }

    fn version(&self) -> Version {
        self.system.deployment.distribution.kubernetes()
    }
}

impl Drop for Kubelet {
    /// The power has gone, and every container with it.
    fn drop(&mut self) {
        for (key, worker) in std::mem::take(self.workers.get_mut()) {
            self.context
                .machines
                .set_pod_resources(&key, worker.pod.uid_str(), None);
        }
    }
}
