//! Evicts pods when the memory that their images say they use is more than the node has for pods.

use std::cmp::Reverse;
use std::time::Duration;

use kubestage_sim::{Quantity, QuantityFormat};
use tokio::time::Instant;

use super::worker::Worker;
use super::{Kubelet, Work};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// How often the real kubelet looks.
pub(super) const INTERVAL: Duration = Duration::from_secs(10);
/// How long the condition outlasts its cause.
const LINGER: Duration = Duration::from_secs(300);

fn usage(worker: &Worker) -> i64 {
    worker.slots.iter().filter_map(|slot| slot.process()).fold(0, |sum, process| sum.saturating_add(process.memory))
}

impl Kubelet {
    pub(super) fn is_under_pressure(&self) -> bool {
        self.state.lock().pressure_until.is_some_and(|until| until > Instant::now())
    }

    /// Evicts one pod, if need be: first those above their request, then by priority, then by their excess.
    pub(super) fn relieve_memory_pressure(&self) {
        self.node_changed.notify_one();
        let mut workers = self.workers.lock();
        let used = workers.values().fold(0i64, |sum, worker| sum.saturating_add(usage(worker)));
        if used <= self.settings.allocatable.memory {
            let until = self.state.lock().pressure_until.filter(|until| *until > Instant::now());
            return until.into_iter().for_each(|until| self.work.add_at(Work::MemoryPressure, until));
        }
        self.state.lock().pressure_until = Some(Instant::now() + LINGER);
        self.work.add_after(Work::MemoryPressure, INTERVAL);
        let request = |worker: &Worker| worker.holds.as_ref().map_or(0, |(request, _)| request.memory);
        let candidates = workers
            .values_mut()
            .filter(|worker| usage(worker) > 0 && !worker.is_critical() && worker.failure.is_none());
        let victim = candidates.min_by_key(|worker| {
            let excess = usage(worker) - request(worker);
            (excess <= 0, worker.pod.priority(), Reverse(excess))
        });
        let Some(victim) = victim else { return };
        let [used, requested] =
            [usage(victim), request(victim)].map(|bytes| Quantity::new(bytes, QuantityFormat::BinarySi));
        let message = format!("The node was low on resource: memory. Pod was using {used}, request is {requested}. ");
        self.recorder.warning(&*victim.pod, "Evicted", message.clone());
        victim.fail("Evicted", message);
        self.work.add(Work::Pod(victim.pod.key()));
    }
}
