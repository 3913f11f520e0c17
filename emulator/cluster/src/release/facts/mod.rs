//! What differs between OpenShift releases and is not a bug, as named facts.
//!
//! A fact is a constant that says of which releases it is true, and where upstream shows that. "The
//! source is the same" refers to the fact before it. The constants are in one file for each part of
//! the cluster, and a fake asks about one with [`Release::is`]. What comes with a release's
//! Kubernetes is in [`kubestage_kubernetes::version`].
//!
//! Upstream often backports a change to older minor releases, where a later patch release has it
//! and `4.N.0` does not. The branches give the date of such a backport but not its version, so the
//! first patch is an estimate from that date.

mod daemon;
mod hosts;
mod platform;
mod render;
mod upgrade;

use super::Release;

/// Something that is true of some releases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fact {
    first_minor: u32,
    last_minor: u32,
    /// Further minors, each with its first patch of which the fact is true.
    backports: &'static [(u32, u32)],
}

/// True from this minor on.
const fn since(minor: u32) -> Fact {
    between(minor, u32::MAX)
}

/// True up to and including this minor.
const fn until(minor: u32) -> Fact {
    between(0, minor)
}

/// True of these two minors, and of those between them.
const fn between(first_minor: u32, last_minor: u32) -> Fact {
    Fact {
        first_minor,
        last_minor,
        backports: &[],
    }
}

impl Fact {
    /// Also true of each `(minor, patch)`, and of that minor's later patches.
    const fn backported_to(self, backports: &'static [(u32, u32)]) -> Self {
        Self { backports, ..self }
    }
}

impl Release {
    /// Whether `fact` is true of this release.
    pub(crate) fn is(&self, fact: Fact) -> bool {
        let is_backported = fact
            .backports
            .iter()
            .any(|&(minor, patch)| self.minor == minor && self.patch >= patch);
        is_backported || (fact.first_minor..=fact.last_minor).contains(&self.minor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backport_starts_at_its_patch_and_stays_in_its_minor() {
        let fact = since(19).backported_to(&[(16, 42)]);
        let is_true_of = |version: &str| version.parse::<Release>().unwrap().is(fact);
        assert!(
            ["4.16.42", "4.16.50", "4.19.0", "4.20"]
                .into_iter()
                .all(is_true_of)
        );
        assert!(
            !["4.15.50", "4.16", "4.16.41", "4.17.50"]
                .into_iter()
                .any(is_true_of)
        );
    }
}
