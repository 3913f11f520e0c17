//! Well-known names: namespaces, labels, annotations, paths and kernel arguments.
//!
//! The fakes and the node tuning operator share them. Most are the annotations through which the
//! Machine Config Operator's controller and daemons talk to each other.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/constants/constants.go`,
//! `openshift/machine-config-operator/pkg/controller/common/constants.go`.

/// The name of each cluster-wide configuration object.
pub const CLUSTER: &str = "cluster";
/// The name of the ClusterVersion.
pub const VERSION: &str = "version";

/// Where the Machine Config Operator runs.
pub const MCO_NAMESPACE: &str = "openshift-machine-config-operator";
/// Where the node tuning operator runs, and where Tuneds and Profiles live.
pub const NODE_TUNING_NAMESPACE: &str = "openshift-cluster-node-tuning-operator";

/// Node label, and taint, of the control plane.
pub const MASTER_ROLE: &str = "node-role.kubernetes.io/master";
/// Node label of the machines that run workloads.
pub const WORKER_ROLE: &str = "node-role.kubernetes.io/worker";

/// MachineConfig label that pools select on.
pub const MACHINE_CONFIG_ROLE: &str = "machineconfiguration.openshift.io/role";
/// Followed by a built-in pool's name, a label of that pool.
pub const POOL_LABEL_PREFIX: &str = "pools.operator.machineconfiguration.openshift.io/";
/// Label of the built-in pools.
pub const BUILT_IN_POOL: &str = "machineconfiguration.openshift.io/mco-built-in";
/// Label of the pools that must finish before an upgrade does.
pub const REQUIRED_FOR_UPGRADE: &str =
    "operator.machineconfiguration.openshift.io/required-for-upgrade";

/// MachineConfig annotation: the build of the controller that generated it.
pub const GENERATED_BY_CONTROLLER: &str =
    "machineconfiguration.openshift.io/generated-by-controller-version";
/// Rendered MachineConfig annotation: the release that rendered it.
pub const RELEASE_IMAGE_VERSION: &str = "machineconfiguration.openshift.io/release-image-version";
/// KubeletConfig annotation: what follows `99-<pool>-generated-kubelet` in its MachineConfig's
/// name.
pub const MC_NAME_SUFFIX: &str = "machineconfiguration.openshift.io/mc-name-suffix";

/// Node annotation: the rendered config that the node runs.
pub const CURRENT_CONFIG: &str = "machineconfiguration.openshift.io/currentConfig";
/// Node annotation: the rendered config that the node should run.
pub const DESIRED_CONFIG: &str = "machineconfiguration.openshift.io/desiredConfig";
/// Node annotation: `Done`, `Working`, `Degraded` or `Unreconcilable`.
pub const DAEMON_STATE: &str = "machineconfiguration.openshift.io/state";
/// Node annotation: why the daemon is not `Done`.
pub const DAEMON_REASON: &str = "machineconfiguration.openshift.io/reason";
/// Node annotation: the drain or uncordon that the daemon asks for.
pub const DESIRED_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";
/// Node annotation: the last request that the controller carried out.
pub const LAST_APPLIED_DRAIN: &str = "machineconfiguration.openshift.io/lastAppliedDrain";
/// Node annotation: `Rebooting` while an update waits for its reboot.
pub const POST_CONFIG_ACTION: &str = "machineconfiguration.openshift.io/post-config-action";
/// Node annotation: `HighlyAvailable` or `SingleReplica`.
pub const CONTROL_PLANE_TOPOLOGY: &str = "machineconfiguration.openshift.io/controlPlaneTopology";
/// Node annotation: the kernel arguments that the node's TuneD profile asks for.
pub const TUNED_BOOTCMDLINE: &str = "tuned.openshift.io/bootcmdline";

/// The kubelet's configuration on a node.
pub const KUBELET_CONF: &str = "/etc/kubernetes/kubelet.conf";
/// The file that carries `systemReserved` to the kubelet, as `SYSTEM_RESERVED_MEMORY`, `_CPU` and
/// `_ES`.
pub const NODE_SIZING_ENV: &str = "/etc/node-sizing-enabled.env";

/// The kernel arguments that select cgroup v1.
pub const CGROUP_V1_ARGS: [&str; 2] = [
    "systemd.unified_cgroup_hierarchy=0",
    "systemd.legacy_systemd_cgroup_controller=1",
];
