//! The logs of containers and the journals of hosts.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Change;
use super::machines::Hub;

/// Older lines rotate away.
const KEPT_LINES: usize = 10_000;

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
    closed: bool,
}

impl Log {
    /// A log that announces `change` at each write.
    pub(super) fn new(hub: Weak<Hub>, change: Change) -> Self {
        Self(Arc::new(Inner { hub, change, state: Mutex::default() }))
    }

    pub fn write(&self, text: &str) {
        let Some(hub) = self.0.hub.upgrade() else { return };
        {
            let (mut state, time) = (self.0.state.lock(), hub.clock.now());
            if state.closed {
                return;
            }
            state.lines.extend(text.lines().map(|line| LogLine { time, text: line.to_owned() }));
            let excess = state.lines.len().saturating_sub(KEPT_LINES);
            state.lines.drain(..excess);
        }
        hub.announce(&self.0.change);
    }

    /// Ignores later writes, which can only come from tasks that outlived their container.
    pub fn close(&self) {
        self.0.state.lock().closed = true;
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.0.state.lock().lines.iter().cloned().collect()
    }
}
