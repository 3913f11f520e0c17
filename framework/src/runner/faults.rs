//! Carries out `fault` steps.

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

/// A fault, from its injection on. Dropping it stops what it has still to do.
pub(crate) struct Injected {
    kind: FaultType,
    /// Set when the fault starts; says whether it has hit anything.
    struck: Arc<OnceLock<Box<dyn Fn() -> bool + Send + Sync>>>,
    /// What is left to do: the start after a delay, and the end of a node's fault.
    _task: AbortOnDropHandle<()>,
}

impl Injected {
    /// The `resource` of `spec` must be a plural name.
    pub(crate) fn start(world: &World, spec: FaultSpec) -> Self {
        let transport = world.transport.clone();
        let machines = world.cluster.machines().clone();
        let stagehand = Stagehand { transport, machines, journal: world.journal.clone(), stalls: world.stalls.clone() };
        let struck = Arc::new(OnceLock::new());
        let kind = spec.kind;
        let after = spec.after;
        let started = struck.clone();
        let start = move || {
            let (hit, rest) = stagehand.start(spec);
            let _ = started.set(hit);
            rest
        };
        let task = match after {
            None => tokio::spawn(start()),
            Some(after) => tokio::spawn(async move {
                tokio::time::sleep(after.into()).await;
                start().await;
            }),
        };
        Self { kind, struck, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) fn has_struck(&self) -> bool {
        self.struck.get().is_some_and(|struck| struck())
    }

    /// Whether the control plane has to notice by itself that a node is gone.
    pub(super) fn loses_a_node(&self) -> bool {
        matches!(self.kind, FaultType::PowerLoss | FaultType::Partition)
    }
}

/// What a fault acts on.
struct Stagehand {
    transport: Transport,
    machines: Machines,
    journal: Journal,
    stalls: WebhookStalls,
}

impl Runner<'_> {
    pub(super) fn inject(&mut self, spec: &FaultSpec, step: &Node) -> Result {
        let mut spec = spec.clone();
        if let Some(word) = &mut spec.resource {
            // The plural is all that is needed of a kind whose CRD is still to come.
            match self.catalog().plural_of(word) {
                Ok(plural) => *word = plural,
                Err(_) if self.scenario.gains_kinds() => word.truncate(word.find('.').unwrap_or(word.len())),
                Err(error) => return Err(as_step_failure(error)),
            }
        }
        self.faults.push((step.clone(), Injected::start(self.world, spec)));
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
            if let crate::scenario::Action::Fault(FaultSpec { node: Some(node), .. }) = &step.action {
                let _ = (machines.set_connected(node, true), machines.power_on(node));
            }
        }
    }
}

impl Stagehand {
    /// Starts a fault. Gives whether it has struck, and what ends it.
    fn start(self, spec: FaultSpec) -> (Box<dyn Fn() -> bool + Send + Sync>, BoxFuture<'static, ()>) {
        let lasts = spec.lasts.map(Duration::from);
        let node = spec.node.clone().unwrap_or_default();
        let times = spec.times.map(u64::from).or(lasts.is_none().then_some(1));
        let known = |struck: bool| Box::new(move || struck) as Box<dyn Fn() -> bool + Send + Sync>;
        let nothing = Box::pin(std::future::ready(()));
        let effect = match spec.kind {
            FaultType::Crash => {
                return (known(self.transport.crash(spec.component.as_deref().unwrap_or_default()) > 0), nothing);
            }
            FaultType::Reboot => {
                return (known(self.machines.reboot_because(&node, "a `reboot` fault struck").is_ok()), nothing);
            }
            FaultType::PowerLoss | FaultType::Partition => {
                let machines = self.machines;
                let power = spec.kind == FaultType::PowerLoss;
                let struck = if power { machines.power_off(&node) } else { machines.set_connected(&node, false) };
                let recovery = async move {
                    let Some(lasts) = lasts else { return };
                    tokio::time::sleep(lasts).await;
                    let _ = if power { machines.power_on(&node) } else { machines.set_connected(&node, true) };
                };
                return (known(struck.is_ok()), Box::pin(recovery));
            }
            FaultType::WebhookTimeout => {
                let stalls = self.stalls.clone();
                let before = self.stalls.hits();
                self.stalls.stall(times, lasts, spec.spare_steps);
                return (Box::new(move || stalls.hits() > before), nothing);
            }
            FaultType::CrashBeforeWrite => Effect::CrashBefore,
            FaultType::CrashAfterWrite => Effect::CrashAfter,
            FaultType::LostAnswer => Effect::LoseAnswer,
            FaultType::Error => Effect::Status(spec.code.unwrap_or(500)),
            FaultType::Latency => Effect::Latency(spec.by.unwrap_or_default().into()),
            FaultType::DropWatch => Effect::DropWatch,
            FaultType::DelayWatch => Effect::DelayWatch(lasts.unwrap_or_default()),
            FaultType::ExpireWatch => Effect::ExpireWatch(lasts.unwrap_or_default()),
            FaultType::StaleList => Effect::StaleList(self.version_ago(spec.by.map_or(DEFAULT_STALENESS, Into::into))),
            FaultType::Outage => Effect::Outage,
        };
        let mut fault = Fault::new(effect);
        fault.verb = match spec.kind {
            FaultType::Outage | FaultType::DropWatch | FaultType::DelayWatch | FaultType::ExpireWatch => None,
            _ => Some(spec.verb.unwrap_or(Verb::Write)),
        };
        fault.actor = spec.component;
        fault.resource = spec.resource;
        fault.times = times;
        fault.lasts = lasts;
        fault.skip = spec.nth.map_or(0, |nth| nth.get() - 1);
        let handle: FaultHandle = self.transport.inject(fault);
        (Box::new(move || handle.hits() > 0), nothing)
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
