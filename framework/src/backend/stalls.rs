//! The fault that makes calls to webhooks time out.
//!
//! Faults spare the steps' own requests, and for most faults the transport sees to that. This one
//! strikes inside the API server, so it has to recognise a call that is made for a step. An
//! admission review names the user. A conversion review does not, and counts as a step's while a
//! step's request is under way.

use std::{sync::Arc, time::Duration};

use kubestage_sim::Clock;
use parking_lot::Mutex;
use serde_json::Value;

use crate::journal::USER;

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
    spares_steps: bool,
    /// The steps' requests that are under way, and those of them that are sent again after a stall.
    step_requests: usize,
    repeated_requests: usize,
    /// How many calls have been made for others than the steps.
    calls: u64,
    hits: u64,
    hits_on_steps: u64,
}

/// A step's request, for as long as it is under way.
pub(crate) struct StepRequest {
    stalls: WebhookStalls,
    is_repeated: bool,
}

impl Drop for StepRequest {
    fn drop(&mut self) {
        let mut state = self.stalls.state.lock();
        state.step_requests -= 1;
        state.repeated_requests -= usize::from(self.is_repeated);
    }
}

impl WebhookStalls {
    pub(crate) fn new(clock: &Clock) -> Self {
        Self {
            clock: clock.clone(),
            state: Arc::default(),
        }
    }

    /// Stalls the next so many calls, for so long. `None` sets no limit.
    pub(crate) fn stall(&self, times: Option<u64>, lasts: Option<Duration>, spares_steps: bool) {
        let mut state = self.state.lock();
        state.remaining = times.unwrap_or(u64::MAX);
        state.until = lasts.map_or(Duration::MAX, |lasts| self.clock.elapsed() + lasts);
        state.spares_steps = spares_steps;
    }

    pub(crate) fn lift(&self) {
        self.state.lock().remaining = 0;
    }

    /// Notes a step's request. One that `is_repeated` is spared.
    pub(crate) fn step_sends(&self, is_repeated: bool) -> StepRequest {
        let mut state = self.state.lock();
        state.step_requests += 1;
        state.repeated_requests += usize::from(is_repeated);
        StepRequest {
            stalls: self.clone(),
            is_repeated,
        }
    }

    /// Undoes the last hit, so that it is left for another call.
    pub(crate) fn take_back_hit(&self) {
        let mut state = self.state.lock();
        state.remaining = state.remaining.saturating_add(1);
        state.hits = state.hits.saturating_sub(1);
    }

    /// Counts a call with this `review`, and says whether it is to get no answer.
    pub(super) fn strikes(&self, review: &[u8]) -> bool {
        let review: Option<Value> = serde_json::from_slice(review).ok();
        let user = review
            .as_ref()
            .and_then(|review| review["request"]["userInfo"]["username"].as_str());
        let mut state = self.state.lock();
        let is_for_a_step = user.map_or(state.step_requests > 0, |user| user == USER);
        // A script runs as the same user, and its request cannot be sent again.
        let is_for_a_script = state.step_requests == 0;
        let is_spared =
            is_for_a_step && (state.spares_steps || state.repeated_requests > 0 || is_for_a_script);
        if !is_for_a_step {
            state.calls += 1;
        }
        if is_spared || state.remaining == 0 || self.clock.elapsed() >= state.until {
            return false;
        }
        state.remaining -= 1;
        state.hits += 1;
        if is_for_a_step {
            state.hits_on_steps += 1;
        }
        true
    }

    pub(crate) fn calls(&self) -> u64 {
        self.state.lock().calls
    }

    pub(crate) fn hits(&self) -> u64 {
        self.state.lock().hits
    }

    pub(crate) fn hits_on_steps(&self) -> u64 {
        self.state.lock().hits_on_steps
    }
}
