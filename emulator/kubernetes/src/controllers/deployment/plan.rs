//! The arithmetic of a rollout: how large each ReplicaSet should be after the next step.
//!
//! All ReplicaSets together never want more than the replicas plus `maxSurge`. The old ones never
//! shrink so far that fewer than the replicas less `maxUnavailable` are available. Nothing here
//! does I/O.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/deployment/rolling.go`, `sync.go`,
//! `k8s.io/kubernetes/pkg/controller/deployment/util/deployment_util.go`.

use k8s_openapi::api::apps::v1::DeploymentSpec;

use crate::controllers::{Round, scaled};

/// A ReplicaSet's replicas.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub wanted: i32,
    /// The pods that it has, which may not yet be as few as it wants.
    pub present: i32,
    pub available: i32,
}

/// A Deployment's replicas and strategy, with percentages worked out.
#[derive(Debug)]
pub(super) struct Limits {
    pub replicas: i32,
    pub recreate: bool,
    surge: i32,
    pub unavailable: i32,
}

impl Limits {
    pub fn of(spec: &DeploymentSpec) -> Self {
        let replicas = spec.replicas.unwrap_or(1);
        let Some(rolling) = spec
            .strategy
            .as_ref()
            .and_then(|strategy| strategy.rolling_update.as_ref())
        else {
            return Self {
                replicas,
                recreate: true,
                surge: 0,
                unavailable: 0,
            };
        };
        let surge = rolling
            .max_surge
            .as_ref()
            .map_or(0, |surge| scaled(surge, replicas, Round::Up));
        let mut unavailable = rolling
            .max_unavailable
            .as_ref()
            .map_or(0, |most| scaled(most, replicas, Round::Down));
        // With both rounded to zero, no step could be taken.
        if surge == 0 {
            unavailable = unavailable.max(1);
        }
        Self {
            replicas,
            recreate: false,
            surge,
            unavailable: unavailable.min(replicas),
        }
    }

    /// The most replicas that all ReplicaSets may have together.
    pub fn most(&self) -> i32 {
        if self.replicas == 0 {
            0
        } else {
            self.replicas.saturating_add(self.surge)
        }
    }

    /// One step of a rolling update: the new ReplicaSet grows if it can, and otherwise the old ones
    /// shrink.
    pub fn roll(&self, new: Size, old: &[Size]) -> (i32, Vec<i32>) {
        let mut sizes: Vec<_> = old.iter().map(|size| size.wanted).collect();
        let old_total = sizes
            .iter()
            .fold(0, |sum: i32, size| sum.saturating_add(*size));
        let occupied = old.iter().fold(0, |sum: i32, size| {
            sum.saturating_add(size.wanted.max(size.present))
        });
        let grown = (self.most() - occupied).max(new.wanted).min(self.replicas);
        if grown != new.wanted {
            return (grown, sizes);
        }
        // Old pods that are not available go first, as far as the new ones that are not available
        // leave room.
        let floor = self.replicas - self.unavailable;
        let mut allowance = old_total.saturating_add(new.available.min(new.wanted)) - floor;
        if allowance > 0 {
            for (size, old) in sizes.iter_mut().zip(old) {
                let cut = (old.wanted - old.available).clamp(0, allowance);
                *size -= cut;
                allowance -= cut;
            }
            // Then available ones go, as far as enough stay available.
            let available = old
                .iter()
                .chain([&new])
                .map(|size| size.available.min(size.wanted))
                .sum::<i32>();
            let mut spare = (available - floor).max(0);
            for size in &mut sizes {
                let cut = spare.min(*size);
                *size -= cut;
                spare -= cut;
            }
        }
        (new.wanted, sizes)
    }

    /// Shares the replicas out in proportion. Each ReplicaSet comes with its size and the total
    /// that it was sized for.
    pub fn share(&self, sets: &[(i32, Option<i32>)]) -> Vec<i32> {
        if sets.len() == 1 {
            return vec![self.replicas];
        }
        let total: i64 = sets.iter().map(|(size, _)| i64::from(*size)).sum();
        let scale = |&(size, was): &(i32, Option<i32>)| {
            let was = was.map_or(total, i64::from).max(1) as f64;
            (f64::from(size) * f64::from(self.most()) / was).round() as i32
        };
        let mut sizes: Vec<_> = sets.iter().map(scale).collect();
        // The largest takes up what rounding has left over.
        let rest = i64::from(self.most()) - sizes.iter().copied().map(i64::from).sum::<i64>();
        if let Some(largest) = sizes.iter_mut().max() {
            *largest = (i64::from(*largest) + rest).clamp(0, i32::MAX.into()) as i32;
        }
        sizes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_rolling_update_ends_and_stays_inside_both_limits(replicas in 1..20i32, surge in 0..4i32, unavailable in 0..4i32) {
            let limits = Limits { replicas, recreate: false, surge, unavailable: unavailable.max(i32::from(surge == 0)).min(replicas) };
            let mut new = Size::default();
            let mut old = Size { wanted: replicas, present: 0, available: replicas };
            for step in 0..6 * replicas + 6 {
                let (grown, shrunk) = limits.roll(new, &[old]);
                new.wanted = grown;
                old = Size { wanted: shrunk[0], present: 0, available: shrunk[0] };
                prop_assert!(new.wanted + old.wanted <= replicas + surge);
                prop_assert!(new.available + old.available >= replicas - limits.unavailable);
                new.available = (new.available + step % 2).min(new.wanted);
            }
            prop_assert_eq!((new.available, old.wanted), (replicas, 0));
        }
    }

    #[test]
    fn scaling_in_the_middle_of_a_rollout_keeps_the_proportions() {
        let limits = Limits {
            replicas: 15,
            recreate: false,
            surge: 3,
            unavailable: 2,
        };
        assert_eq!(limits.share(&[(8, Some(13)), (5, Some(13))]), [11, 7]);
    }
}
