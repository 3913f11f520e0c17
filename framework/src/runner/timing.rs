//! How the durations in a scenario translate to each mode of time.

use std::time::Duration;

/// Off virtual time, `for` and `sleep` last at least this long in real time, or all of their length if it is less.
const FLOOR: Duration = Duration::from_secs(5);
const REAL_DIVISOR: u32 = 100;
/// Stays within what a timer can hold.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Timing {
    Virtual,
    /// So many cluster seconds a real second.
    Paced(f64),
    Real,
}

impl Timing {
    /// The cluster time that `within` allows. Off virtual time it is a cap in real time.
    pub(super) fn patience(self, within: Duration) -> Duration {
        match self {
            Self::Virtual | Self::Real => within,
            Self::Paced(speed) => within.mul_f64(speed.max(1.0)).min(LONGEST),
        }
    }

    /// The cluster time that `for` and `sleep` take.
    pub(super) fn dwell(self, duration: Duration) -> Duration {
        match self {
            Self::Virtual => duration,
            Self::Paced(speed) => duration.max(duration.min(FLOOR).mul_f64(speed)),
            Self::Real => (duration / REAL_DIVISOR).max(duration.min(FLOOR)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_shrink_to_the_floor_and_caps_stay_real() {
        let secs = Duration::from_secs;
        assert_eq!([1, 60, 3600].map(|it| Timing::Real.dwell(secs(it))), [secs(1), secs(5), secs(36)]);
        assert_eq!([1, 60, 3600].map(|it| Timing::Paced(100.0).dwell(secs(it))), [secs(100), secs(500), secs(3600)]);
        assert_eq!(Timing::Paced(100.0).patience(secs(60)), secs(6000));
        assert_eq!(Timing::Real.patience(secs(60)), secs(60));
    }
}
