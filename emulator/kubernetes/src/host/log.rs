//! The logs of containers and the journals of hosts.
//!
//! A [`Log`] keeps its latest lines in memory, each with the cluster's time. Every write is
//! announced as a [`Change`], so a check that waits for a line need not poll.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Change;
use super::machines::Hub;

/// The oldest lines are dropped once a log exceeds either limit.
const KEPT_LINES: usize = 10_000;
const KEPT_BYTES: usize = 4 << 20;

/// One line of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    /// When it was written.
    pub time: Timestamp,
    /// The line, without its end.
    pub text: String,
}

/// A log. Clones write to the same one.
#[derive(Clone)]
pub(crate) struct Log(Arc<Inner>);

struct Inner {
    hub: Weak<Hub>,
    change: Change,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lines: VecDeque<LogLine>,
    bytes: usize,
    closed: bool,
}

impl Log {
    /// A log that announces `change` at each write.
    pub(super) fn new(hub: Weak<Hub>, change: Change) -> Self {
        Self(Arc::new(Inner {
            hub,
            change,
            state: Mutex::default(),
        }))
    }

    pub fn write(&self, text: &str) {
        let Some(hub) = self.0.hub.upgrade() else {
            return;
        };
        {
            let mut state = self.0.state.lock();
            let time = hub.clock.now();
            if state.closed {
                return;
            }
            for line in text.lines() {
                state.bytes += line.len();
                state.lines.push_back(LogLine {
                    time,
                    text: line.to_owned(),
                });
            }
            while state.lines.len() > KEPT_LINES
                || (state.bytes > KEPT_BYTES && state.lines.len() > 1)
            {
                if let Some(oldest) = state.lines.pop_front() {
                    state.bytes -= oldest.text.len();
                }
            }
        }
        hub.announce(&self.0.change);
    }

    /// Ignores later writes, which can only come from tasks that outlived their container.
    pub fn close(&self) {
        self.0.state.lock().closed = true;
    }

    pub fn last_lines(&self, count: usize) -> Vec<String> {
        let lines = &self.0.state.lock().lines;
        lines
            .range(lines.len().saturating_sub(count)..)
            .map(|line| line.text.clone())
            .collect()
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.0.state.lock().lines.iter().cloned().collect()
    }
}
