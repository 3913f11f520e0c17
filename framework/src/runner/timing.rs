//! How long the waits in a scenario last.

use std::time::Duration;

use kubestage_sim::Wait;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timing {
    /// As long as they say. A process has timers of its own, which would not shrink with them.
    Exact,
    /// On a real control plane, `for` and `sleep` shrink by the clock's rule. `within` is a cap, and stays.
    Shrunk,
}

impl Timing {
    /// The cluster time that `for` and `sleep` take.
    pub(super) fn dwell(self, duration: Duration) -> Duration {
        match self {
            Self::Exact => duration,
            Self::Shrunk => Wait::Pause.shrink(duration),
        }
    }
}
