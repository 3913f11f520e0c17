//! How long the waits in a scenario last.

use std::time::Duration;

/// A wait that shrinks lasts at least this long, or all of its length if it is less.
const FLOOR: Duration = Duration::from_secs(5);
const DIVISOR: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timing {
    /// As long as they say. A process has timers of its own, which would not shrink with them.
    Exact,
    /// On a real control plane, `for` and `sleep` shrink as the fakes' work does. `within` is a cap, and stays.
    Shrunk,
}

impl Timing {
    /// The cluster time that `for` and `sleep` take.
    pub(super) fn dwell(self, duration: Duration) -> Duration {
        match self {
            Self::Exact => duration,
            Self::Shrunk => (duration / DIVISOR).max(duration.min(FLOOR)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_shrink_to_the_floor() {
        let secs = Duration::from_secs;
        assert_eq!([1, 60, 3600].map(|it| Timing::Shrunk.dwell(secs(it))), [secs(1), secs(5), secs(36)]);
    }
}
