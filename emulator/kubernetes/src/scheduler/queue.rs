//! The pods that wait for a node: active, backing off, or unschedulable until the cluster changes.
//!
//! Active pods are tried in order of priority. One that finds no node becomes unschedulable. A
//! change of the cluster that may help moves it on, to become active again when its backoff ends.
//! Without such a change it waits for the flush, which runs every thirty seconds and takes the pods
//! that have been unschedulable for long.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/backend/queue/scheduling_queue.go`,
//! `active_queue.go`.
//!
//! Differences: there are no queueing hints: the scheduler's event handlers decide by a few rules
//! which pods a change may help. A pod always waits out its backoff, while from 1.33 the real
//! scheduler takes it early if no other pod is active.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use kubestage_sim::Seed;
use tokio::time::Instant;

use crate::machinery::{Backoff, Key};

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
const FLUSH_SECONDS: u64 = 30;
/// A flush runs up to this late. So when a pod's time is up at the very moment of a flush, chance
/// decides whether that flush or the next one takes it, as on a real cluster.
const FLUSH_JITTER_MS: u64 = 500;

/// Higher priority goes first, then earlier arrival.
type Rank = (Reverse<i32>, u64);

#[derive(Clone, Copy)]
enum Place {
    Active(Rank),
    /// The pod is being judged or bound.
    InFlight {
        /// Whether the cluster has changed meanwhile, in which case a refusal may be out of date.
        cluster_changed: bool,
    },
    /// The pod is backing off or unschedulable, until this time.
    Delayed(Instant),
}

struct Entry {
    priority: i32,
    failures: u32,
    backoff_ends: Instant,
    place: Place,
}

pub(super) struct SchedulingQueue {
    entries: HashMap<Key, Entry>,
    active: BTreeMap<Rank, Key>,
    delayed: BTreeSet<(Instant, Key)>,
    /// The delayed pods that a change would bring forward, each with whether it depends on where
    /// other pods are.
    unschedulable: BTreeMap<Key, bool>,
    /// How many of those depend on other pods.
    pod_dependent: usize,
    /// How many times a pod has become active, which orders those of one priority.
    arrivals: u64,
    started: Instant,
    seed: Seed,
}

impl SchedulingQueue {
    pub fn new(seed: Seed) -> Self {
        Self {
            entries: HashMap::new(),
            active: BTreeMap::new(),
            delayed: BTreeSet::new(),
            unschedulable: BTreeMap::new(),
            pod_dependent: 0,
            arrivals: 0,
            started: Instant::now(),
            seed,
        }
    }

    /// Takes in a new pod. One that is known already has changed, and is tried again after its
    /// backoff.
    pub fn add(&mut self, key: Key, priority: i32) {
        if self.entries.contains_key(&key) {
            return self.move_to_backoff(&key);
        }
        let place = Place::InFlight {
            cluster_changed: false,
        };
        self.entries.insert(
            key.clone(),
            Entry {
                priority,
                failures: 0,
                backoff_ends: Instant::now(),
                place,
            },
        );
        self.activate(key);
    }

    pub fn remove(&mut self, key: &Key) {
        self.remove_unschedulable(key);
        match self.entries.remove(key).map(|entry| entry.place) {
            Some(Place::Active(rank)) => drop(self.active.remove(&rank)),
            Some(Place::Delayed(until)) => drop(self.delayed.remove(&(until, key.clone()))),
            _ => {}
        }
    }

    /// The next pod to try, or else when there will be one.
    pub fn pop(&mut self) -> Result<Key, Option<Instant>> {
        let now = Instant::now();
        while self.delayed.first().is_some_and(|(until, _)| *until <= now) {
            if let Some((_, key)) = self.delayed.pop_first() {
                self.remove_unschedulable(&key);
                self.activate(key);
            }
        }
        let (_, key) = self
            .active
            .pop_first()
            .ok_or_else(|| self.delayed.first().map(|(until, _)| *until))?;
        self.entries.entry(key.clone()).and_modify(|entry| {
            entry.place = Place::InFlight {
                cluster_changed: false,
            }
        });
        Ok(key)
    }

    /// Makes a pod that has found no node unschedulable, until the first flush at which it has been
    /// so for more than `limit`.
    pub fn add_unschedulable(&mut self, key: Key, depends_on_pods: bool, limit: Duration) {
        let overdue = Instant::now() + limit;
        let first = (overdue - self.started).as_secs() / FLUSH_SECONDS;
        let flush = (first..)
            .map(|number| self.flush(number))
            .find(|flush| *flush > overdue)
            .unwrap_or(overdue);
        let Some(entry) = self.entries.get_mut(&key) else {
            return;
        };
        let Place::InFlight { cluster_changed } = entry.place else {
            return;
        };
        entry.backoff_ends = Instant::now() + BACKOFF.after(entry.failures);
        entry.failures += 1;
        entry.place = Place::Delayed(flush);
        self.delayed.insert((flush, key.clone()));
        self.unschedulable.insert(key.clone(), depends_on_pods);
        self.pod_dependent += usize::from(depends_on_pods);
        if cluster_changed {
            self.move_to_backoff(&key);
        }
    }

    /// Lets a pod be tried again as soon as its backoff allows.
    pub fn move_to_backoff(&mut self, key: &Key) {
        self.remove_unschedulable(key);
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        match entry.place {
            Place::Active(_) => {}
            Place::InFlight { .. } => {
                entry.place = Place::InFlight {
                    cluster_changed: true,
                }
            }
            Place::Delayed(until) => {
                self.delayed.remove(&(until, key.clone()));
                entry.place = Place::Delayed(entry.backoff_ends);
                self.delayed.insert((entry.backoff_ends, key.clone()));
            }
        }
    }

    /// Brings forward the unschedulable pods that a change may have `helped`.
    pub fn requeue(&mut self, helped: impl Fn(&Key) -> bool) {
        let keys: Vec<_> = self
            .unschedulable
            .keys()
            .filter(|key| helped(key))
            .cloned()
            .collect();
        for key in &keys {
            self.move_to_backoff(key);
        }
    }

    /// Brings forward the unschedulable pods that depend on where other pods are.
    pub fn requeue_pod_dependent(&mut self) {
        if self.pod_dependent > 0 {
            let keys: Vec<_> = self
                .unschedulable
                .iter()
                .filter(|(_, depends_on_pods)| **depends_on_pods)
                .map(|(key, _)| key.clone())
                .collect();
            for key in &keys {
                self.move_to_backoff(key);
            }
        }
    }

    /// When the flush of this number runs.
    fn flush(&self, number: u64) -> Instant {
        let late =
            Duration::from_millis(self.seed.derive(number.to_le_bytes()).value() % FLUSH_JITTER_MS);
        self.started + Duration::from_secs(number * FLUSH_SECONDS) + late
    }

    fn remove_unschedulable(&mut self, key: &Key) {
        let was = self.unschedulable.remove(key);
        if was == Some(true) {
            self.pod_dependent -= 1;
        }
    }

    fn activate(&mut self, key: Key) {
        let Some(entry) = self.entries.get_mut(&key) else {
            return;
        };
        self.arrivals += 1;
        let rank = (Reverse(entry.priority), self.arrivals);
        entry.place = Place::Active(rank);
        self.active.insert(rank, key);
    }
}
