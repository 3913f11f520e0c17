//! Facts of how the machine-config daemon updates its node.
//!
//! Most say which changes a node takes without a reboot. Paths are in
//! openshift/machine-config-operator.

use super::{Fact, since};

impl Fact {
    /// A new bundle of the user's certificate authorities restarts CRI-O, and not the node. Source:
    /// `pkg/daemon/update.go`.
    pub const SPARES_USER_CA_BUNDLE: Self = since(14);
    /// Files in `registries.d` and `nmstate/openshift` cost no reboot. The source is the same.
    pub const SPARES_SIGSTORE_AND_NMSTATE: Self = since(16);
    /// A unit that does not exist is skipped. In other releases, enabling it fails. Source:
    /// `writeUnits`, in the same file.
    pub const SKIPS_MISSING_UNITS: Self = since(21).backported_to(&[(20, 12)]);
    /// Users say what a change needs, in `MachineConfiguration/cluster`.
    /// Source: the gate `NodeDisruptionPolicy` in `features/features.go` of openshift/api.
    pub const HAS_DISRUPTION_POLICIES: Self = since(17);
    /// Files in `/etc/crio/policies` only reload CRI-O. Source: `pkg/apihelpers/apihelpers.go`.
    pub const SPARES_CRIO_POLICIES: Self = since(18);
    /// Each node has a MachineConfigNode. Source: the gate `MachineConfigNodes` in
    /// `features/features.go` of openshift/api.
    pub const HAS_MACHINE_CONFIG_NODES: Self = since(19);
}
