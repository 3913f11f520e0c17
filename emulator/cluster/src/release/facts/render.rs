//! Facts of how the Machine Config Operator generates MachineConfigs and merges them.
//! Paths are in openshift/machine-config-operator.

use super::{Fact, between, since};

impl Fact {
    /// An unset `cgroupMode` means v1, and is written down as that.
    /// Source: `pkg/controller/kubelet-config/kubelet_config_nodes.go`.
    pub const PINS_CGROUP_V1: Self = between(13, 13);
    /// An unset `cgroupMode` means v2. Source: `helpers.go`, in the same folder.
    pub const DEFAULTS_TO_CGROUP_V2: Self = since(14);
    /// The kernel arguments of cgroup v2 have `psi=0`, and not `psi=1`. The source is the same.
    pub const TURNS_PRESSURE_STALLS_OFF: Self = since(16);
}
