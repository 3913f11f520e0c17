//! The fault that makes calls to webhooks time out.

use std::{sync::Arc, time::Duration};

use kubestage_sim::Clock;
use parking_lot::Mutex;

#[derive(Clone)]
pub(crate) struct WebhookStalls {
    clock: Clock,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// How many more calls are to stall.
    remaining: u64,
    until: Duration,
    calls: u64,
    hits: u64,
}

impl WebhookStalls {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), state: Arc::default() }
    }

    /// Stalls the next so many calls, for so long. `None` sets no limit.
    pub(crate) fn stall(&self, times: Option<u64>, lasts: Option<Duration>) {
        let mut state = self.state.lock();
        state.remaining = times.unwrap_or(u64::MAX);
        state.until = lasts.map_or(Duration::MAX, |lasts| self.clock.elapsed() + lasts);
    }

    pub(crate) fn lift(&self) {
        self.state.lock().remaining = 0;
    }

    /// Counts a call, and says whether it is to get no answer.
    pub(super) fn strikes(&self) -> bool {
        let mut state = self.state.lock();
        let strikes = state.remaining > 0 && self.clock.elapsed() < state.until;
        state.calls += 1;
        state.remaining -= u64::from(strikes);
        state.hits += u64::from(strikes);
        strikes
    }

    pub(crate) fn calls(&self) -> u64 {
        self.state.lock().calls
    }

    pub(crate) fn hits(&self) -> u64 {
        self.state.lock().hits
    }
}
