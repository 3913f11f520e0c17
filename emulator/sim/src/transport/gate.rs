//! Puts requests in an order that depends on the seed, and not on the order in which their tasks
//! happened to be polled.
//!
//! Each request gets a rank: a hash of the seed, its sender, its method, its path and how often it
//! was made before. The rank gives it a latency of a few milliseconds. Requests that fall due at
//! the same instant are released in the order of their ranks. So another seed gives another
//! interleaving, and the same seed gives the same one.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Seed;

/// The longest ordinary latency. The shortest is 1 ms, so that no loop of requests can stop virtual
/// time.
const MAX_LATENCY_MS: u64 = 8;

type Delivery = BoxFuture<'static, ()>;

pub(super) struct Gate {
    seed: Seed,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How often each request has been made, by its hash.
    occurrences: HashMap<u64, u64>,
    /// The deliveries that fall due at each instant, with their ranks.
    waiting: BTreeMap<Instant, Vec<(u64, Delivery)>>,
}

impl Gate {
    pub(super) fn new(seed: Seed) -> Arc<Self> {
        Arc::new(Self {
            seed: seed.derive("gate"),
            state: Mutex::default(),
        })
    }

    /// Starts `delivery` after a latency drawn from the request's `parts` and from how often it was
    /// made before.
    ///
    /// A renewal always takes as long as the first, so that it makes no difference how many were
    /// left unsent.
    pub(super) fn admit(self: &Arc<Self>, parts: [&str; 4], is_renewal: bool, delivery: Delivery) {
        let request = parts.into_iter().fold(self.seed, Seed::derive);
        let mut state = self.state.lock();
        let occurrence = state.occurrences.entry(request.value()).or_default();
        if !is_renewal {
            *occurrence += 1;
        }
        let rank = request.derive(occurrence.to_le_bytes()).value();
        let due = Instant::now() + Duration::from_millis(1 + rank % MAX_LATENCY_MS);
        let batch = state.waiting.entry(due).or_default();
        if batch.is_empty() {
            tokio::spawn(self.clone().release(due));
        }
        batch.push((rank, delivery));
    }

    async fn release(self: Arc<Self>, due: Instant) {
        tokio::time::sleep_until(due).await;
        let mut batch = self
            .state
            .lock()
            .waiting
            .remove(&due)
            .expect("each batch is released once");
        batch.sort_by_key(|(rank, _)| *rank);
        for (_, delivery) in batch {
            tokio::spawn(delivery);
        }
    }
}
