//! Plays the step `fault`, and injects the faults of a test that is written in Rust.
//!
//! A fault strikes in one of three places. Most act on requests, and are handed to the transport.
//! Those of a node act on its machine, and `webhookTimeout` acts inside the API server. Each
//! remembers whether it has hit anything, so that a fault which never struck gets a warning.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::BoxFuture;
use kubestage_cluster::Machines;
use kubestage_sim::{Effect, Fault, FaultHandle, Transport, Verb};
use tokio_util::task::AbortOnDropHandle;

use super::{Result, Runner, as_step_failure};
use crate::{
    backend::WebhookStalls,
    input::Node,
    journal::Journal,
    outcome::WarningKind,
    scenario::{FaultSpec, FaultType},
    world::World,
};

const DEFAULT_STALENESS: Duration = Duration::from_secs(60);

/// Says whether a fault has hit anything so far.
type HasStruck = Box<dyn Fn() -> bool + Send + Sync>;
/// A fault, from its injection on. Dropping it stops what it has still to do.
pub(crate) struct Injected {
    kind: FaultType,
    /// Set when the fault starts.
    struck: Arc<OnceLock<HasStruck>>,
    /// What is left to do: the start after a delay, and the end of a node's fault.
    _task: AbortOnDropHandle<()>,
}

impl Injected {
    /// The `resource` of `spec` must be a plural name.
    pub(crate) fn start(world: &World, spec: FaultSpec) -> Self {
        let transport = world.transport.clone();
        let machines = world.cluster.machines().clone();
        let injector = Injector {
            transport,
            machines,
            journal: world.journal.clone(),
            stalls: world.stalls.clone(),
        };
        let struck = Arc::new(OnceLock::new());
        let kind = spec.kind;
        let after = spec.after;
        let started = struck.clone();
        let start = move || {
            let Started { has_struck, ending } = injector.start(spec);
            started.get_or_init(|| has_struck);
            ending
        };
        let task = match after {
            None => tokio::spawn(start()),
            Some(after) => tokio::spawn(async move {
                tokio::time::sleep(after.into()).await;
                start().await;
            }),
        };
        Self {
            kind,
            struck,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub(crate) fn has_struck(&self) -> bool {
        self.struck.get().is_some_and(|struck| struck())
    }

    /// Whether the control plane has to notice by itself that a node is gone.
    pub(super) fn loses_a_node(&self) -> bool {
        matches!(self.kind, FaultType::PowerLoss | FaultType::Partition)
    }
}

/// Starts faults. It has a handle on each thing that a fault can act on.
struct Injector {
    transport: Transport,
    machines: Machines,
    journal: Journal,
    stalls: WebhookStalls,
}

/// A fault that has just started.
struct Started {
    has_struck: HasStruck,
    /// What ends it, if this module has to.
    ending: BoxFuture<'static, ()>,
}

impl Started {
    fn new(has_struck: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self {
            has_struck: Box::new(has_struck),
            ending: Box::pin(std::future::ready(())),
        }
    }

    /// A fault that has either struck at its start, or never will.
    fn at_once(has_struck: bool) -> Self {
        Self::new(move || has_struck)
    }

    /// Calls `recover` once the fault has lasted so long. Without a time, the fault stays.
    fn ending_after(
        self,
        lasts: Option<Duration>,
        recover: impl FnOnce() + Send + 'static,
    ) -> Self {
        let Some(lasts) = lasts else { return self };
        let ending = async move {
            tokio::time::sleep(lasts).await;
            recover();
        };
        Self {
            ending: Box::pin(ending),
            ..self
        }
    }
}
impl Runner<'_> {
    pub(super) fn inject(&mut self, spec: &FaultSpec, step: &Node) -> Result {
        let mut spec = spec.clone();
        if let Some(word) = &mut spec.resource {
            // The plural is all that is needed of a kind whose CRD is still to come.
            match self.catalog().plural_of(word) {
                Ok(plural) => *word = plural,
                Err(_) if self.scenario.gains_kinds() => {
                    word.truncate(word.find('.').unwrap_or(word.len()))
                }
                Err(error) => return Err(as_step_failure(error)),
            }
        }
        self.faults
            .push((step.clone(), Injected::start(self.world, spec)));
        Ok(())
    }

    pub(super) fn warn_of_idle_faults(&mut self) {
        let idle = self.faults.iter().filter(|(_, fault)| !fault.has_struck());
        for node in idle.map(|(step, _)| step.clone()).collect::<Vec<_>>() {
            let message = "this fault never struck; is its component, resource or timing wrong?";
            self.warn(WarningKind::IdleFault, &node, message.to_owned());
        }
    }

    /// Ends every fault, so that the clean-up meets a working cluster.
    pub(super) fn lift_faults(&mut self) {
        self.faults.clear();
        self.world.transport.heal();
        self.world.stalls.lift();
        let machines = self.world.cluster.machines();
        for step in &self.scenario.steps {
            if let crate::scenario::Action::Fault(FaultSpec {
                node: Some(node), ..
            }) = &step.action
            {
                // Both calls fail only for a machine that has left the cluster.
                let _ = machines.set_connected(node, true);
                let _ = machines.power_on(node);
            }
        }
    }
}

impl Injector {
    /// `spec` has been checked, so it has the keys that its type needs.
    fn start(self, spec: FaultSpec) -> Started {
        let lasts = spec.lasts.map(Duration::from);
        // A fault hits once, unless it says how often or for how long.
        let times = spec.times.map(u64::from).or(lasts.is_none().then_some(1));
        let node = || spec.node.clone().expect("a node's fault has a `node`");
        let watch_delay = || lasts.expect("a late watch has a `for`");
        let machines = self.machines.clone();
        let effect = match spec.kind {
            FaultType::Crash => {
                let component = spec
                    .component
                    .as_deref()
                    .expect("a crash has a `component`");
                let killed = self.transport.crash(component);
                return Started::at_once(killed > 0);
            }
            FaultType::Reboot => {
                let rebooted = machines.reboot_because(&node(), "a `reboot` fault struck");
                return Started::at_once(rebooted.is_ok());
            }
            FaultType::PowerLoss => {
                let node = node();
                let powered_off = machines.power_off(&node);
                return Started::at_once(powered_off.is_ok())
                    .ending_after(lasts, move || _ = machines.power_on(&node));
            }
            FaultType::Partition => {
                let node = node();
                let cut_off = machines.set_connected(&node, false);
                let reconnect = move || _ = machines.set_connected(&node, true);
                return Started::at_once(cut_off.is_ok()).ending_after(lasts, reconnect);
            }
            FaultType::WebhookTimeout => {
                let stalls = self.stalls.clone();
                let before = stalls.hits();
                stalls.stall(times, lasts, spec.spare_steps);
                return Started::new(move || stalls.hits() > before);
            }
            FaultType::CrashBeforeWrite => Effect::CrashBefore,
            FaultType::CrashAfterWrite => Effect::CrashAfter,
            FaultType::LostAnswer => Effect::LoseAnswer,
            FaultType::Error => Effect::Status(spec.code.unwrap_or(500)),
            FaultType::Latency => Effect::Latency(spec.by.expect("a latency has a `by`").into()),
            FaultType::DropWatch => Effect::DropWatch,
            FaultType::DelayWatch => Effect::DelayWatch(watch_delay()),
            FaultType::ExpireWatch => Effect::ExpireWatch(watch_delay()),
            FaultType::StaleList => {
                Effect::StaleList(self.version_ago(spec.by.map_or(DEFAULT_STALENESS, Into::into)))
            }
            FaultType::Outage => Effect::Outage,
        };
        let mut fault = Fault::new(effect);
        fault.verb = match spec.kind {
            FaultType::Outage
            | FaultType::DropWatch
            | FaultType::DelayWatch
            | FaultType::ExpireWatch => None,
            _ => Some(spec.verb.unwrap_or(Verb::Write)),
        };
        fault.actor = spec.component;
        fault.resource = spec.resource;
        fault.times = times;
        fault.lasts = lasts;
        fault.skip = spec.nth.map_or(0, |nth| nth.get() - 1);
        let handle: FaultHandle = self.transport.inject(fault);
        Started::new(move || handle.hits() > 0)
    }

    /// The resource version that the store had `age` ago.
    fn version_ago(&self, age: Duration) -> u64 {
        let then = self.journal.end().time.saturating_sub(age);
        self.journal
            .entries(None)
            .iter()
            .take_while(|entry| entry.time <= then)
            .map(|entry| entry.version)
            .max()
            .unwrap_or(1)
    }
}
