//! How long a scenario's `for` and `sleep` last.
//!
//! On virtual time they cost nothing, and last as long as they say. On a real control plane they
//! would take hours, so they shrink, as the fakes' own waits do.

use std::time::Duration;

use kubestage_sim::Wait;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timing {
    /// As long as they say. That also goes for a run in real time that has processes, whose own
    /// timers would not shrink.
    Exact,
    /// On a real control plane, `for` and `sleep` shrink by the clock's rule. `within` is a cap,
    /// and stays.
    Shrunk,
}

impl Timing {
    /// The cluster time that `for` and `sleep` take.
    pub(super) fn scale(self, duration: Duration) -> Duration {
        match self {
            Self::Exact => duration,
            Self::Shrunk => Wait::Pause.shrink(duration),
        }
    }
}
