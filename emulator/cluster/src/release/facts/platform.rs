//! Facts of the settings that a cluster has from its install on.
//!
//! So far these concern the FeatureGate. Which gates each release has is in the table of feature
//! gates.

use super::{Fact, since};

impl Fact {
    /// The FeatureGate's status lists the gates of each release. Source:
    /// openshift/cluster-config-operator, `pkg/operator/featuregates/featuregate_controller.go`.
    pub const REPORTS_FEATURE_GATES: Self = since(14);
    /// A custom feature set starts from the default one, and not from every gate off. The source is
    /// the same.
    pub const CUSTOM_FEATURES_EXTEND_DEFAULTS: Self = since(16);
}
