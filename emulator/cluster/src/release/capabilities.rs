//! The capabilities: parts of OpenShift that an install may leave out.
//!
//! The table gives the minor release in which each became optional. Before that, a release always
//! has the part.
//!
//! Upstream: `openshift/api/config/v1/types_cluster_version.go` (`ClusterVersionCapabilitySets`).

use super::Release;

/// An optional part of a release.
pub(crate) struct Capability {
    pub name: &'static str,
    /// The minor from which it can be left out.
    optional_since: u32,
    /// The minor of the first baseline set that has it, such as 12 for `v4.12`.
    pub first_baseline: u32,
}

const fn since(minor: u32, name: &'static str) -> Capability {
    Capability {
        name,
        optional_since: minor,
        first_baseline: minor,
    }
}

/// In order of name, as the ClusterVersion lists them.
const CAPABILITIES: &[Capability] = &[
    since(14, "Build"),
    since(12, "CSISnapshot"),
    since(16, "CloudControllerManager"),
    since(15, "CloudCredential"),
    since(12, "Console"),
    since(14, "DeploymentConfig"),
    since(14, "ImageRegistry"),
    since(16, "Ingress"),
    since(12, "Insights"),
    Capability {
        name: "MachineAPI",
        optional_since: 14,
        first_baseline: 11,
    },
    since(13, "NodeTuning"),
    since(15, "OperatorLifecycleManager"),
    since(18, "OperatorLifecycleManagerV1"),
    since(12, "Storage"),
    since(11, "baremetal"),
    since(11, "marketplace"),
    since(11, "openshift-samples"),
];

/// The software of these did not exist before the capability did.
const BORN_OPTIONAL: [&str; 1] = ["OperatorLifecycleManagerV1"];

impl Release {
    /// What can be left out of this release.
    pub(crate) fn capabilities(&self) -> impl Iterator<Item = &'static Capability> {
        CAPABILITIES
            .iter()
            .filter(|capability| capability.optional_since <= self.minor)
    }

    /// The capabilities of later releases whose software this one has, with no way to leave it out.
    pub(crate) fn built_in_capabilities(&self) -> impl Iterator<Item = &'static str> {
        let later = CAPABILITIES
            .iter()
            .filter(|capability| capability.optional_since > self.minor);
        later
            .map(|capability| capability.name)
            .filter(|name| !BORN_OPTIONAL.contains(name))
    }

    /// Whether `name` is a capability of a later release, and so a part that this one always has.
    pub(crate) fn always_has(&self, name: &str) -> bool {
        CAPABILITIES
            .iter()
            .any(|capability| capability.name == name && capability.optional_since > self.minor)
    }
}
