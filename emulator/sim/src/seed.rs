//! One number from which every random choice of a run derives.
//!
//! There is no shared generator. Each user hashes the run's seed with a label of its own, and draws
//! from the result. So a new draw in one fake never changes what another fake draws, and an old
//! seed keeps reproducing its run as far as possible.

use std::fmt;

/// The seed of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seed(u64);

impl Seed {
    /// Wraps a number.
    pub const fn new(value: u64) -> Self {
        Self(value)
    }

    /// The number.
    pub const fn value(self) -> u64 {
        self.0
    }

    /// A seed that depends on this one and on `label` alone, on every platform and compiler.
    #[must_use]
    pub fn derive(self, label: impl AsRef<[u8]>) -> Self {
        // FNV-1a, then the SplitMix64 finalizer, since FNV leaves the low bits of similar labels
        // alike.
        let start = self.0 ^ 0xcbf2_9ce4_8422_2325;
        let mut x = label.as_ref().iter().fold(start, |x, byte| {
            (x ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3)
        });
        x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(x ^ (x >> 31))
    }

    /// A generator of its own for `label`, so that one user's draws never shift another's.
    pub fn rng(self, label: impl AsRef<[u8]>) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.derive(label).0)
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
