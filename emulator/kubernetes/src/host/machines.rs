//! All the machines of a cluster, and what the kubelets have recorded of their pods.
//!
//! [`Machines`] is the only way to a cluster besides its API. Tests and steps use it for power,
//! host state and logs. The kubelets write each pod's logs and resources here, and every change is
//! announced to the subscribers at once.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use kubestage_sim::{Clock, Seed, Transport};
use parking_lot::{Mutex, RwLock};

use super::{HostState, Log, LogLine, Machine, PodResources, ProgramHealth};
use crate::machinery::Key;
use crate::spec::Namer;
use crate::tasks::{Panic, Tasks};
use crate::{Distribution, NodeGroup, Role, SpecError};

/// What pods that run beside a cluster without nodes have as their node's name.
const STANDALONE: &str = "kubestage-standalone";

/// What has changed outside the API.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Change {
    /// The [`HostState`] of a machine, which may have just joined or left.
    Host { node: String },
    /// A machine's journal has a new line.
    Journal { node: String },
    /// A pod's [`PodResources`] came, changed or went.
    PodResources { namespace: String, name: String },
    /// A container of a pod has logged.
    Log { namespace: String, name: String },
}

/// No machine has this name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no emulated machine called `{0}`")]
#[non_exhaustive]
pub struct UnknownMachine(pub String);

type Callback = dyn Fn(&Change) + Send + Sync;

/// Keeps a callback of [`Machines::on_change`] in force.
#[must_use = "the callback is removed when the subscription is dropped"]
pub struct Subscription {
    _callback: Arc<Callback>,
}

/// Power, host state and logs. Clones are the same machines.
#[derive(Clone)]
pub struct Machines(Arc<Hub>);

/// What [`Machines`] shares with each machine and each log.
pub(super) struct Hub {
    pub clock: Clock,
    pub seed: Seed,
    pub transport: Transport,
    pub tasks: Tasks,
    roster: RwLock<Roster>,
    pods: Mutex<HashMap<Key, PodRecord>>,
    callbacks: Mutex<Vec<Weak<Callback>>>,
}

#[derive(Default)]
struct Roster {
    /// In the order in which they were added.
    nodes: Vec<Arc<Machine>>,
    /// This also has the standalone machine.
    by_name: HashMap<String, Arc<Machine>>,
    namer: Namer,
    /// How many machines have ever been added. It gives the next one's address, so no address is
    /// used twice.
    added: u32,
}

/// What is kept of the latest pod of one name.
#[derive(Default)]
struct PodRecord {
    uid: String,
    resources: Option<Box<PodResources>>,
    logs: Vec<ContainerLog>,
}

struct ContainerLog {
    name: String,
    current: Log,
    previous: Option<Log>,
    /// Set only for a container that has a program.
    health: Option<Box<ProgramHealth>>,
}

impl Hub {
    pub fn announce(&self, change: &Change) {
        let live: Vec<_> = {
            let mut callbacks = self.callbacks.lock();
            callbacks.retain(|callback| callback.strong_count() > 0);
            callbacks.iter().filter_map(Weak::upgrade).collect()
        };
        // The lock is released first, as a callback may subscribe or cause another change.
        for callback in &live {
            callback(change);
        }
    }
}

impl Machines {
    pub(crate) fn new(clock: Clock, seed: Seed, transport: Transport, tasks: Tasks) -> Self {
        let roster = RwLock::default();
        Self(Arc::new(Hub {
            clock,
            seed,
            transport,
            tasks,
            roster,
            pods: Mutex::default(),
            callbacks: Mutex::default(),
        }))
    }

    /// Adds the machines of `group`, switched off.
    pub(crate) fn add(
        &self,
        group: &NodeGroup,
        distribution: &Arc<dyn Distribution>,
    ) -> Result<Vec<Arc<Machine>>, SpecError> {
        group.validate()?;
        let mut roster = self.0.roster.write();
        NodeGroup::validate_total(u64::from(roster.added) + u64::from(group.size()))?;
        let names = roster.namer.name(group);
        if let Some(taken) = names.iter().find(|name| roster.by_name.contains_key(*name)) {
            return Err(SpecError::name_taken(taken));
        }
        let group = Arc::new(group.clone());
        let mut added = Vec::new();
        for name in names {
            let machine = Machine::new(
                Arc::downgrade(&self.0),
                name,
                roster.added,
                group.clone(),
                distribution.clone(),
            );
            let machine = Arc::new(machine);
            roster.added += 1;
            roster.by_name.insert(machine.name.clone(), machine.clone());
            roster.nodes.push(machine.clone());
            added.push(machine);
        }
        drop(roster);
        for machine in &added {
            self.0.announce(&Change::Host {
                node: machine.name.clone(),
            });
        }
        Ok(added)
    }

    /// Adds a machine that is no node of the cluster. Only [`get`](Self::get) finds it.
    pub(crate) fn add_standalone(&self, distribution: Arc<dyn Distribution>) -> Arc<Machine> {
        let mut group = NodeGroup::new(Role::Worker, 1);
        // No scheduler guards it, so it has room for whatever an operator asks for.
        group.hardware.cpus = 64;
        group.hardware.memory = crate::ByteSize::new(256 << 30);
        group.hardware.boot = Duration::ZERO.into();
        let mut roster = self.0.roster.write();
        let hub = Arc::downgrade(&self.0);
        let mut machine = Machine::new(
            hub,
            STANDALONE.to_owned(),
            roster.added,
            Arc::new(group),
            distribution,
        );
        machine.is_node = false;
        let machine = Arc::new(machine);
        roster.added += 1;
        roster.by_name.insert(machine.name.clone(), machine.clone());
        machine
    }

    /// Switches a machine off for good.
    pub(crate) fn remove(&self, node: &str) -> Result<(), UnknownMachine> {
        let machine = self.named(node)?;
        machine.leave();
        // Another machine may come under its name, and must not start cut off.
        self.0.transport.partition(node, false);
        let mut roster = self.0.roster.write();
        roster.by_name.remove(node);
        roster.nodes.retain(|other| other.name != node);
        drop(roster);
        self.0.announce(&Change::Host {
            node: node.to_owned(),
        });
        Ok(())
    }

    /// The machines' names, in the order of their groups.
    pub fn names(&self) -> Vec<String> {
        self.all()
            .iter()
            .map(|machine| machine.name.clone())
            .collect()
    }

    /// The state of a machine.
    pub fn host(&self, node: &str) -> Result<HostState, UnknownMachine> {
        self.named(node).map(|machine| machine.describe())
    }

    /// A machine's journal, across its boots.
    pub fn journal(&self, node: &str) -> Result<Vec<LogLine>, UnknownMachine> {
        self.named(node).map(|machine| machine.journal.lines())
    }

    /// Restarts a machine, or starts one that is off. It returns at once.
    pub fn reboot(&self, node: &str) -> Result<(), UnknownMachine> {
        self.reboot_because(node, "the test asked for it")
    }

    /// Like [`reboot`](Self::reboot), with the text that [`HostState::reboot_cause`] is to show.
    pub fn reboot_because(&self, node: &str, cause: &str) -> Result<(), UnknownMachine> {
        self.named(node).map(|machine| machine.reboot(cause))
    }

    /// Cuts a machine's power.
    pub fn power_off(&self, node: &str) -> Result<(), UnknownMachine> {
        self.named(node).map(|machine| machine.power_off())
    }

    /// Starts a machine that is off. It returns at once.
    pub fn power_on(&self, node: &str) -> Result<(), UnknownMachine> {
        self.named(node).map(|machine| machine.power_on())
    }

    /// Cuts a machine off from the network, or joins it again. Its containers keep running.
    pub fn set_connected(&self, node: &str, connected: bool) -> Result<(), UnknownMachine> {
        self.named(node)
            .map(|machine| machine.set_connected(connected))
    }

    /// What a pod has been given, from the start of its first container until it ends.
    pub fn pod_resources(&self, namespace: &str, name: &str) -> Option<PodResources> {
        self.0
            .pods
            .lock()
            .get(&Key::new(namespace, name))?
            .resources
            .as_deref()
            .cloned()
    }

    /// The namespace and the name of each pod that has [`PodResources`], in order.
    #[doc(hidden)]
    pub fn pods(&self) -> Vec<(String, String)> {
        let pods = self.0.pods.lock();
        let keys: BTreeSet<&Key> = pods
            .iter()
            .filter(|(_, pod)| pod.resources.is_some())
            .map(|(key, _)| key)
            .collect();
        keys.into_iter()
            .map(|key| (key.namespace().to_owned(), key.name().to_owned()))
            .collect()
    }

    /// The containers of a pod that have started, and so have a log.
    pub fn containers(&self, namespace: &str, name: &str) -> Vec<String> {
        let pods = self.0.pods.lock();
        pods.get(&Key::new(namespace, name))
            .into_iter()
            .flat_map(|pod| &pod.logs)
            .map(|log| log.name.clone())
            .collect()
    }

    /// The log of a container's latest start, or of the `previous` one. It is `None` if there was
    /// no such start.
    pub fn log(
        &self,
        namespace: &str,
        name: &str,
        container: &str,
        previous: bool,
    ) -> Option<Vec<LogLine>> {
        let pods = self.0.pods.lock();
        let log = pods
            .get(&Key::new(namespace, name))?
            .logs
            .iter()
            .find(|log| log.name == container)?;
        if previous {
            log.previous.as_ref().map(Log::lines)
        } else {
            Some(log.current.lines())
        }
    }

    /// How the containers that have a program are doing, in the pods that the kubelets have now.
    pub fn programs(&self) -> Vec<ProgramHealth> {
        let pods = self.0.pods.lock();
        let containers = pods.values().flat_map(|pod| &pod.logs);
        let mut programs: Vec<_> = containers
            .filter_map(|container| container.health.as_deref().cloned())
            .collect();
        programs.sort_by(|a, b| a.name.cmp(&b.name));
        programs
    }

    /// The panics of programs and fakes so far.
    pub fn panics(&self) -> Vec<Panic> {
        self.0.tasks.panics()
    }

    /// Calls `callback` right after each change, before anything else can happen. It may read these
    /// machines.
    pub fn on_change(&self, callback: impl Fn(&Change) + Send + Sync + 'static) -> Subscription {
        let callback: Arc<Callback> = Arc::new(callback);
        self.0.callbacks.lock().push(Arc::downgrade(&callback));
        Subscription {
            _callback: callback,
        }
    }

    #[doc(hidden)]
    pub fn all(&self) -> Vec<Arc<Machine>> {
        self.0.roster.read().nodes.clone()
    }

    /// The machine of a node, or `None` if that node is not emulated.
    #[doc(hidden)]
    pub fn get(&self, node: &str) -> Option<Arc<Machine>> {
        self.0.roster.read().by_name.get(node).cloned()
    }

    fn named(&self, node: &str) -> Result<Arc<Machine>, UnknownMachine> {
        self.get(node)
            .filter(|machine| machine.is_node)
            .ok_or_else(|| UnknownMachine(node.to_owned()))
    }

    /// Opens the log of a new start of a container.
    pub(crate) fn open_log(&self, pod: &Key, uid: &str, container: &str) -> Log {
        let change = Change::Log {
            namespace: pod.namespace().to_owned(),
            name: pod.name().to_owned(),
        };
        let log = Log::new(Arc::downgrade(&self.0), change);
        let mut pods = self.0.pods.lock();
        let record = pods.entry(pod.clone()).or_default();
        if record.uid != uid {
            *record = PodRecord {
                uid: uid.to_owned(),
                resources: None,
                logs: Vec::with_capacity(1),
            };
        }
        match record.logs.iter_mut().find(|log| log.name == container) {
            Some(known) => {
                known.previous = Some(std::mem::replace(&mut known.current, log.clone()))
            }
            None => {
                let name = container.to_owned();
                record.logs.push(ContainerLog {
                    name,
                    current: log.clone(),
                    previous: None,
                    health: None,
                });
            }
        }
        log
    }

    /// Notes that a component's program has started, in a container whose log has been opened.
    pub(crate) fn program_started(&self, pod: &Key, container: &str, component: &str, image: &str) {
        self.with_container(pod, container, |record| {
            let health = record.health.get_or_insert_default();
            health.component = component.to_owned();
            health.image = image.to_owned();
            health.name = format!("container {container} of pod {pod}");
            health.up_since = Some(self.0.clock.elapsed());
        });
    }

    /// Notes that a container has ended, with the exit code in `crash` if it should have gone on.
    pub(crate) fn program_ended(&self, pod: &Key, container: &str, crash: Option<i32>) {
        self.with_container(pod, container, |record| {
            let Some(health) = &mut record.health else {
                return;
            };
            health.up_since = None;
            if let Some(code) = crash {
                health.crashed(
                    self.0.clock.elapsed(),
                    code,
                    record.current.last_lines(ProgramHealth::LINES_KEPT),
                );
            }
        });
    }

    fn with_container(&self, pod: &Key, container: &str, change: impl FnOnce(&mut ContainerLog)) {
        let mut pods = self.0.pods.lock();
        let record = pods
            .get_mut(pod)
            .and_then(|pod| pod.logs.iter_mut().find(|log| log.name == container));
        if let Some(record) = record {
            change(record);
        }
    }

    pub(crate) fn set_pod_resources(&self, pod: &Key, uid: &str, resources: Option<PodResources>) {
        match self.0.pods.lock().get_mut(pod) {
            Some(record)
                if record.uid == uid && record.resources.as_deref() != resources.as_ref() =>
            {
                record.resources = resources.map(Box::new);
            }
            _ => return,
        }
        self.0.announce(&Change::PodResources {
            namespace: pod.namespace().to_owned(),
            name: pod.name().to_owned(),
        });
    }

    pub(crate) fn forget_pod(&self, pod: &Key, uid: &str) {
        self.set_pod_resources(pod, uid, None);
        let mut pods = self.0.pods.lock();
        if pods.get(pod).is_some_and(|record| record.uid == uid) {
            pods.remove(pod);
        }
    }

    pub(crate) fn close(&self) {
        self.0.callbacks.lock().clear();
    }
}
