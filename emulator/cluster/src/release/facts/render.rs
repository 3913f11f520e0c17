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

    /// The render controller refuses a change that no running node can take, so no daemon gets to see it.
    /// Source: `pkg/controller/render/render_controller.go`.
    pub const CONTROLLER_REFUSES_CHANGES: Self = since(16);
    /// A running node takes a new password for `core`. Source: `verifyUserFields` in `pkg/daemon/update.go`.
    pub const SETS_PASSWORDS: Self = since(13);
    /// The last config that names `core` may be deleted. Source: pull request 3606.
    pub const LETS_CORE_USER_GO: Self = since(14);

    /// There is the extension `ipsec`. Source: `SupportedExtensions` in `pkg/controller/common/helpers.go`.
    pub const HAS_IPSEC_EXTENSION: Self = since(14);
    /// There is the extension `wasm`. The source is the same.
    pub const HAS_WASM_EXTENSION: Self = between(14, 21);
    /// There is the extension `sysstat`. The source is the same.
    pub const HAS_SYSSTAT_EXTENSION: Self = since(18);
    /// There is the extension `two-node-ha`. The source is the same.
    pub const HAS_TWO_NODE_EXTENSION: Self = since(19);
}
