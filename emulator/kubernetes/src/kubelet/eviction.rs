//! Evicts pods when the memory that their images say they use is more than the node has for pods.
//!
//! One pod is evicted at a time, and the kubelet looks again after ten seconds. The node reports
//! memory pressure from the first shortage until five minutes after the last.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/eviction/eviction_manager.go`, `helpers.go`.
//!
//! Differences: pods are evicted only for memory, and soft thresholds have no effect.

use std::cmp::Reverse;
use std::time::Duration;

use kubestage_sim::{Quantity, QuantityFormat};
use tokio::time::Instant;

use super::worker::Worker;
use super::{Kubelet, Work};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// How often the real kubelet checks its thresholds.
pub(super) const INTERVAL: Duration = Duration::from_secs(10);
/// How long the condition outlasts its cause.
const PRESSURE_TRANSITION: Duration = Duration::from_secs(300);

fn usage(worker: &Worker) -> i64 {
    worker
        .slots
        .iter()
        .filter_map(|slot| slot.process())
        .fold(0, |sum, process| sum.saturating_add(process.memory))
}

impl Kubelet {
    pub(super) fn is_under_pressure(&self) -> bool {
        self.state
            .lock()
            .pressure_until
            .is_some_and(|until| until > Instant::now())
    }

    /// Evicts one pod if memory is short. Pods that use more than their request go first, then
    /// those of lower priority, then those with the larger excess.
    pub(super) fn relieve_memory_pressure(&self) {
        self.node_changed.notify_one();
        let mut workers = self.workers.lock();
        let used = workers
            .values()
            .fold(0i64, |sum, worker| sum.saturating_add(usage(worker)));
        if used <= self.settings.allocatable.memory {
            // The node's status must be looked at again when the condition ends.
            let until = self
                .state
                .lock()
                .pressure_until
                .filter(|until| *until > Instant::now());
            if let Some(until) = until {
                self.work.add_at(Work::MemoryPressure, until);
            }
            return;
        }
        self.state.lock().pressure_until = Some(Instant::now() + PRESSURE_TRANSITION);
        self.work.add_after(Work::MemoryPressure, INTERVAL);
        let request = |worker: &Worker| {
            worker
                .admitted
                .as_ref()
                .map_or(0, |admitted| admitted.request.memory)
        };
        let candidates = workers.values_mut().filter(|worker| {
            usage(worker) > 0 && !worker.is_critical() && worker.failure.is_none()
        });
        let victim = candidates.min_by_key(|worker| {
            let excess = usage(worker) - request(worker);
            (excess <= 0, worker.pod.priority(), Reverse(excess))
        });
        let Some(victim) = victim else { return };
        let used = Quantity::new(usage(victim), QuantityFormat::BinarySi);
        let requested = Quantity::new(request(victim), QuantityFormat::BinarySi);
        tracing::debug!(
            pod = %victim.pod.key(),
            node = %self.machine.name,
            %used,
            %requested,
            "evicting the pod, as the node is short of memory"
        );
        let message = format!(
            "The node was low on resource: memory. Pod was using {used}, request is {requested}. "
        );
        self.recorder
            .warning(&*victim.pod, "Evicted", message.clone());
        victim.fail("Evicted", message);
        self.work.add(Work::Pod(victim.pod.key()));
    }
}
