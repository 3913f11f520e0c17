//! Versions of Kubernetes, and how they differ.
//!
//! A fake is given a [`Version`] and asks it about a [`Fact`], as in
//! `version.is(Fact::SpreadHasNodePolicies)`. A version cannot be compared with a number, so that
//! every difference has a name, a range of versions and a source in one table.

mod fact;

use std::fmt;

pub use fact::Fact;

/// A version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    minor: u32,
    patch: u32,
}

impl Version {
    /// `new(34, 3)` is 1.34.3.
    pub const fn new(minor: u32, patch: u32) -> Self {
        Self { minor, patch }
    }

    /// Whether `fact` is true of this version.
    pub fn is(self, fact: Fact) -> bool {
        fact.versions().contains(&(self.minor, self.patch))
    }

    /// The first version of this minor, as in `1.34.0`. CRI-O numbers its releases so.
    pub fn first_of_minor(self) -> String {
        format!("1.{}.0", self.minor)
    }
}

impl fmt::Display for Version {
    /// As a kubelet reports it, such as `v1.34.3`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1.{}.{}", self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_can_begin_within_a_minor() {
        assert!(!Version::new(34, 1).is(Fact::TaintReasonHidesTheTaint));
        assert!(Version::new(34, 2).is(Fact::TaintReasonHidesTheTaint));
        assert!(Version::new(35, 0).is(Fact::TaintReasonHidesTheTaint));
    }

    #[test]
    fn a_fact_that_ends_holds_for_every_patch_of_its_last_minor() {
        let holds = |minor, patch| Version::new(minor, patch).is(Fact::FiltersGoOnAfterAFailure);
        assert_eq!(
            [holds(23, 17), holds(24, 0), holds(24, 17), holds(25, 0)],
            [false, true, true, false]
        );
    }
}
