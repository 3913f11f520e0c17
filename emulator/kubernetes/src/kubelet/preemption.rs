//! Chooses the pods that the kubelet stops to make room for a critical one.
//!
//! It spares the higher QoS classes as far as it can, and within a class takes the pods that fit
//! the shortage most closely. Nothing here does I/O.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/preemption/preemption.go`.
//!
//! Differences: among pods with equal requests, the real kubelet's choice is arbitrary. This one
//! takes the last by namespace and name.

use crate::machinery::Key;
use crate::pod::resources::{Qos, Resources};

/// A pod that the critical one may preempt.
pub(super) struct Candidate {
    pub key: Key,
    pub class: Qos,
    /// Its requests, with 1 for the resource `pods`.
    pub request: Resources,
}

/// How much is lacking of each resource, in the order in which the kubelet checks them.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lack(pub Vec<(String, i64)>);

impl Lack {
    /// What would still be lacking without these pods.
    fn after(&self, gone: &[&Candidate]) -> Self {
        let freed = |name: &str| {
            gone.iter()
                .fold(0i64, |sum, pod| sum.saturating_add(pod.request.get(name)))
        };
        let left = self
            .0
            .iter()
            .map(|(name, amount)| (name.clone(), amount.saturating_sub(freed(name))));
        Self(left.filter(|(_, amount)| *amount > 0).collect())
    }

    /// How far `pod` is from covering the lack: 0 if it does, and 1 for each lacking resource that
    /// it has none of.
    fn distance(&self, pod: &Candidate) -> f64 {
        let uncovered = |(name, amount): &(String, i64)| {
            (amount - pod.request.get(name)).max(0) as f64 / *amount as f64
        };
        self.0.iter().map(|entry| uncovered(entry).powi(2)).sum()
    }

    /// Picks pods of `from` until the lack is covered. The closest goes first, and of equally close
    /// ones the smallest.
    fn cover<'a>(mut self, from: &[&'a Candidate]) -> Vec<&'a Candidate> {
        let mut left = from.to_vec();
        let mut chosen = Vec::new();
        while !self.0.is_empty() {
            let size = |pod: &Candidate| (pod.request.memory, pod.request.cpu);
            left.sort_by(|a, b| {
                self.distance(b)
                    .total_cmp(&self.distance(a))
                    .then(size(b).cmp(&size(a)))
            });
            let Some(closest) = left.pop() else { break };
            self = self.after(&[closest]);
            chosen.push(closest);
        }
        chosen
    }
}

/// The pods to stop. If all of them together are not enough, the error is what would still be
/// lacking.
pub(super) fn victims<'a>(
    candidates: &'a [Candidate],
    lack: &Lack,
) -> Result<Vec<&'a Candidate>, Lack> {
    let uncovered = lack.after(&candidates.iter().collect::<Vec<_>>());
    if !uncovered.0.is_empty() {
        return Err(uncovered);
    }
    let of_class = |class| {
        candidates
            .iter()
            .filter(|pod| pod.class == class)
            .collect::<Vec<_>>()
    };
    let best_effort = of_class(Qos::BestEffort);
    let burstable = of_class(Qos::Burstable);
    // Each class covers only what the lower ones could not, and what the victims of the higher ones
    // do not.
    let mut chosen = lack
        .after(&best_effort)
        .after(&burstable)
        .cover(&of_class(Qos::Guaranteed));
    chosen.extend(lack.after(&best_effort).after(&chosen).cover(&burstable));
    chosen.extend(lack.after(&chosen).cover(&best_effort));
    Ok(chosen)
}
