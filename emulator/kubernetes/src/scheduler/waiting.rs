//! The pods that wait for a node: active, backing off, or parked until the cluster changes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use kubestage_sim::Seed;
use tokio::time::Instant;

use crate::machinery::{Backoff, Key};

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
const SWEEP_SECONDS: u64 = 30;
/// A sweep is up to this late, so a limit that falls on a sweep is met by that one or only by the next.
const SWEEP_JITTER_MS: u64 = 500;

/// Higher priority goes first, then earlier arrival.
type Rank = (Reverse<i32>, u64);

#[derive(Clone, Copy)]
enum Place {
    Active(Rank),
    /// Being judged or bound. It is `stirred` if the cluster has changed meanwhile.
    InFlight {
        stirred: bool,
    },
    Resting(Instant),
}

struct Entry {
    priority: i32,
    failures: u32,
    backoff_ends: Instant,
    place: Place,
}

pub(super) struct Waiting {
    entries: HashMap<Key, Entry>,
    active: BTreeMap<Rank, Key>,
    resting: BTreeSet<(Instant, Key)>,
    /// The resting pods that a change would bring forward. True for those that other pods' arrival may help.
    parked: BTreeMap<Key, bool>,
    sociable: usize,
    arrivals: u64,
    started: Instant,
    seed: Seed,
}

impl Waiting {
    pub fn new(seed: Seed) -> Self {
        Self {
            entries: HashMap::new(),
            active: BTreeMap::new(),
            resting: BTreeSet::new(),
            parked: BTreeMap::new(),
            sociable: 0,
            arrivals: 0,
            started: Instant::now(),
            seed,
        }
    }

    /// Takes in a new pod, or hastens one that has changed.
    pub fn add(&mut self, key: Key, priority: i32) {
        if self.entries.contains_key(&key) {
            return self.hasten(&key);
        }
        let place = Place::InFlight { stirred: false };
        self.entries.insert(key.clone(), Entry { priority, failures: 0, backoff_ends: Instant::now(), place });
        self.activate(key);
    }

    pub fn remove(&mut self, key: &Key) {
        self.unpark(key);
        match self.entries.remove(key).map(|entry| entry.place) {
            Some(Place::Active(rank)) => drop(self.active.remove(&rank)),
            Some(Place::Resting(until)) => drop(self.resting.remove(&(until, key.clone()))),
            _ => {}
        }
    }

    /// The next pod to try, or else when there will be one.
    pub fn pop(&mut self) -> Result<Key, Option<Instant>> {
        let now = Instant::now();
        while self.resting.first().is_some_and(|(until, _)| *until <= now) {
            if let Some((_, key)) = self.resting.pop_first() {
                self.unpark(&key);
                self.activate(key);
            }
        }
        let (_, key) = self.active.pop_first().ok_or_else(|| self.resting.first().map(|(until, _)| *until))?;
        self.entries.entry(key.clone()).and_modify(|entry| entry.place = Place::InFlight { stirred: false });
        Ok(key)
    }

    /// Parks a pod that found no node, until the first sweep that finds it parked for more than `limit`.
    pub fn park(&mut self, key: Key, sociable: bool, limit: Duration) {
        let overdue = Instant::now() + limit;
        let first = (overdue - self.started).as_secs() / SWEEP_SECONDS;
        let sweep = (first..).map(|number| self.sweep(number)).find(|sweep| *sweep > overdue).unwrap_or(overdue);
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let Place::InFlight { stirred } = entry.place else { return };
        entry.backoff_ends = Instant::now() + BACKOFF.after(entry.failures);
        entry.failures += 1;
        entry.place = Place::Resting(sweep);
        self.resting.insert((sweep, key.clone()));
        self.parked.insert(key.clone(), sociable);
        self.sociable += usize::from(sociable);
        if stirred {
            self.hasten(&key);
        }
    }

    /// Lets a pod be tried again as soon as its backoff allows.
    pub fn hasten(&mut self, key: &Key) {
        self.unpark(key);
        let Some(entry) = self.entries.get_mut(key) else { return };
        match entry.place {
            Place::Active(_) => {}
            Place::InFlight { .. } => entry.place = Place::InFlight { stirred: true },
            Place::Resting(until) => {
                self.resting.remove(&(until, key.clone()));
                entry.place = Place::Resting(entry.backoff_ends);
                self.resting.insert((entry.backoff_ends, key.clone()));
            }
        }
    }

    /// Hastens the parked pods that `helped` says a change may have helped.
    pub fn stir(&mut self, helped: impl Fn(&Key) -> bool) {
        let keys: Vec<_> = self.parked.keys().filter(|key| helped(key)).cloned().collect();
        keys.iter().for_each(|key| self.hasten(key));
    }

    /// Hastens the parked pods that depend on where other pods are.
    pub fn stir_sociable(&mut self) {
        if self.sociable > 0 {
            let keys: Vec<_> =
                self.parked.iter().filter(|(_, sociable)| **sociable).map(|(key, _)| key.clone()).collect();
            keys.iter().for_each(|key| self.hasten(key));
        }
    }

    fn sweep(&self, number: u64) -> Instant {
        let late = Duration::from_millis(self.seed.derive(number.to_le_bytes()).value() % SWEEP_JITTER_MS);
        self.started + Duration::from_secs(number * SWEEP_SECONDS) + late
    }

    fn unpark(&mut self, key: &Key) {
        self.sociable -= usize::from(self.parked.remove(key) == Some(true));
    }

    fn activate(&mut self, key: Key) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        self.arrivals += 1;
        let rank = (Reverse(entry.priority), self.arrivals);
        entry.place = Place::Active(rank);
        self.active.insert(rank, key);
    }
}
