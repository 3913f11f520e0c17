//! Changes between releases that are no bugs, each with the release that brought it and its source.

use super::Release;

/// Something that is true of every release from some minor on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// The FeatureGate's status lists the gates of each release.
    /// Source: openshift/cluster-config-operator, `pkg/operator/featuregates/featuregate_controller.go`.
    ReportsFeatureGates,
    /// A custom feature set starts from the default one, and not from every gate off. The source is the same.
    CustomFeaturesExtendDefaults,
}

impl Fact {
    const fn first_minor(self) -> u32 {
        match self {
            Self::ReportsFeatureGates => 14,
            Self::CustomFeaturesExtendDefaults => 16,
        }
    }
}

impl Release {
    /// Whether `fact` is true of this release.
    pub(crate) fn is(&self, fact: Fact) -> bool {
        self.minor >= fact.first_minor()
    }
}
