//! What the explorer learns from one run: the requests and changes to aim faults at, and the state
//! that the run ended in.
//!
//! An [`Observer`] notes where the journal and the counts of requests stand at the first step, and
//! makes an [`Observation`] of what has come since. That is done in the run's own process, and sent
//! back with its outcome. `state` has the final state, and compares two of them. `ignored` lists
//! what that leaves out.

mod ignored;
mod state;

use std::collections::{BTreeMap, BTreeSet};

use crate::{journal::Position, world::World};
use kubestage_sim::{RequestKind, Verb};
use serde::{Deserialize, Serialize};
pub(crate) use state::{Baseline, State};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Observation {
    /// How many requests of each kind were made from the first step on.
    pub(crate) requests: Vec<(RequestKind, u64)>,
    /// Every component and fake that has made a request.
    pub(crate) actors: BTreeSet<String>,
    /// The user names that the software under test has written as.
    pub(crate) users_under_test: BTreeSet<String>,
    /// Each actor, with each resource that it watches.
    pub(crate) watches: BTreeSet<(String, String)>,
    /// When each resource changed, in milliseconds from the first step.
    pub(crate) changes: BTreeMap<String, Vec<u64>>,
    pub(crate) webhook_calls: u64,
    pub(crate) state: State,
}

pub(crate) struct Observer {
    start: Position,
    requests: BTreeMap<RequestKind, u64>,
    webhook_calls: u64,
}

impl Observer {
    pub(crate) fn start(world: &World) -> Self {
        Self {
            start: world.journal.end(),
            requests: world.transport.requests(),
            webhook_calls: world.stalls.calls(),
        }
    }

    pub(crate) fn finish(self, world: &World) -> Observation {
        let mut requests = world.transport.requests();
        requests.retain(|kind, _| kind.actor != crate::journal::USER && !kind.resource.is_empty());
        let watches = requests.keys().filter(|kind| kind.verb == Verb::Watch);
        let mut changes: BTreeMap<String, Vec<u64>> = BTreeMap::new();
        let mut users_under_test = BTreeSet::new();
        for entry in world.journal.since(self.start.index) {
            if world.is_under_test(&entry) {
                users_under_test.insert(entry.author.to_string());
            }
            if entry.is_write() && !entry.is_heartbeat() {
                let millis = (entry.time - self.start.time).as_millis() as u64;
                changes
                    .entry(entry.resource.plural.clone())
                    .or_default()
                    .push(millis);
            }
        }
        let since_start = |(kind, count): (&RequestKind, &u64)| {
            (kind.clone(), count - self.requests.get(kind).unwrap_or(&0))
        };
        Observation {
            actors: world.actors(),
            users_under_test,
            watches: watches
                .map(|kind| (kind.actor.clone(), kind.resource.clone()))
                .chain(world.cluster.watches())
                .collect(),
            requests: requests
                .iter()
                .map(since_start)
                .filter(|(_, count)| *count > 0)
                .collect(),
            changes,
            webhook_calls: world.stalls.calls() - self.webhook_calls,
            state: State::of(&world.journal),
        }
    }
}
