//! Facts of how a cluster is updated.
//!
//! They cover the Cluster Version Operator, the gates by which other operators block an update, and
//! the order in which nodes take their turns. Each block names the repository that its paths are
//! in.

use super::{Fact, between, since, until};

/// True of each `(minor, patch)` and of that minor's later patches, and of no other release.
const fn only_in(z_streams: &'static [(u32, u32)]) -> Fact {
    between(1, 0).backported_to(z_streams)
}

/// How an update is accepted. Paths are in openshift/cluster-version-operator.
impl Fact {
    /// A refused update shows in the condition `ReleaseAccepted`, and not as a failing one. Source:
    /// `pkg/cvo/status.go`.
    pub const REPORTS_RELEASE_ACCEPTED: Self = since(11);
    /// The events of a request are `LoadPayload`, `PreconditionBlock` and `PreconditionWarn`.
    /// Source: `syncPayload` in `pkg/cvo/sync_worker.go`.
    pub const HAS_PRECONDITION_BLOCK_EVENT: Self = since(10);
    /// The message of a loaded payload names its architecture. The source is the same.
    pub const NAMES_PAYLOAD_ARCHITECTURE: Self = since(12);
    /// The error for an unknown version does not mention previous versions. Source:
    /// `lib/validation/validation.go`.
    pub const ASKS_FOR_AN_AVAILABLE_UPDATE: Self = since(13);
    /// The history holds 100 entries, and not 50. Source: `pkg/cvo/status.go`.
    pub const HAS_LONG_HISTORY: Self = since(12);

    /// An older release is refused. Source: `pkg/payload/precondition/clusterversion/rollback.go`.
    pub const REFUSES_ROLLBACKS: Self = since(14);
    /// The cluster may still go back to its previous release, if that is of the same minor. The
    /// source is the same.
    pub const ALLOWS_PATCH_ROLLBACK: Self = since(15).backported_to(&[(14, 10)]);
    /// A release beyond the next minor is refused. Source: `gianthop.go`, in the same folder.
    pub const REFUSES_SKIPPED_MINORS: Self = since(19);
    /// The next minor needs a recent backup of etcd. Source: `etcdbackup.go`, in the same folder.
    pub const ASKS_FOR_ETCD_BACKUP: Self = until(14);
    /// An update that the graph does not recommend gets a warning. Source: `recommendedupdate.go`,
    /// in the same folder.
    pub const WARNS_OF_UNRECOMMENDED_UPDATES: Self = since(12);
    /// Whether a request changes the minor is judged from `status.desired`, and not from the last
    /// completed release. Source: `upgradeable.go`, in the same folder.
    pub const COMPARES_WITH_DESIRED_RELEASE: Self = since(18).backported_to(&[(17, 4)]);
    /// An unmanaged object only gets a z-stream update a warning. The source is the same.
    pub const LETS_PATCHES_PASS_OVERRIDES: Self = since(22);
}

/// The ClusterVersion's `Upgradeable` condition. The source is `pkg/cvo/upgradeable.go`.
impl Fact {
    /// It is recomputed only as often as the payload is, and not every 2 min. Source:
    /// `pkg/start/start.go`.
    pub const DRAWS_SYNC_INTERVAL: Self = until(12);
    /// It is recomputed every 15 s after a refusal.
    pub const HURRIES_AFTER_A_REFUSAL: Self = since(13).backported_to(&[(12, 1)]);
    /// It is false until the administrator has acknowledged each gate.
    pub const HAS_ADMIN_ACKS: Self = since(8);
    /// It is false during an update.
    pub const GATES_ON_UPDATE_IN_PROGRESS: Self = since(19);
    /// Its messages, and those of the kube-apiserver operator, are worded for major versions too.
    pub const SPEAKS_OF_MAJOR_VERSIONS: Self = since(22);
}

/// The gates that every cluster has. The source is
/// `install/0000_00_cluster-version-operator_01_admingate_configmap.yaml`.
impl Fact {
    /// Each is the name of a gate, and the version of Kubernetes whose removed APIs it is about.
    pub const ADMIN_GATES: [(Self, &'static str, &'static str); 7] = [
        (
            only_in(&[(8, 14)]),
            "ack-4.8-kube-1.22-api-removals-in-4.9",
            "1.22",
        ),
        (
            only_in(&[(11, 6)]),
            "ack-4.11-kube-1.25-api-removals-in-4.12",
            "1.25",
        ),
        (
            only_in(&[(12, 8)]),
            "ack-4.12-kube-1.26-api-removals-in-4.13",
            "1.26",
        ),
        (
            only_in(&[(13, 6)]),
            "ack-4.13-kube-1.27-api-removals-in-4.14",
            "1.27",
        ),
        (
            only_in(&[(15, 17)]),
            "ack-4.15-kube-1.29-api-removals-in-4.16",
            "1.29",
        ),
        (
            only_in(&[(18, 13)]),
            "ack-4.18-kube-1.32-api-removals-in-4.19",
            "1.32",
        ),
        (
            only_in(&[(19, 15)]),
            "ack-4.19-admissionregistration-v1beta1-api-removals-in-4.20",
            "1.33",
        ),
    ];
}

/// How a payload is applied, and the update graph.
impl Fact {
    /// A ClusterOperator's manifest must list versions. Source:
    /// `pkg/cvo/internal/operatorstatus.go`.
    pub const NEEDS_OPERATOR_VERSIONS: Self = since(12);
    /// An install ends as failing if an operator is degraded. The source is the same.
    pub const REPORTS_DEGRADED_AT_INSTALL: Self = since(12);
    /// The message says that an operator "is not available", instead of "not yet rolled out".
    /// Source: `pkg/payload/task.go`.
    pub const SAYS_NOT_AVAILABLE: Self = since(12);
    /// An operator that takes long to update gives `Failing=Unknown`. Source: `pkg/cvo/status.go`.
    pub const REPORTS_SLOW_OPERATORS: Self =
        since(19).backported_to(&[(16, 48), (17, 39), (18, 23)]);
    /// The capability `Ingress` cannot be left out. Source: `--always-enable-capabilities` in
    /// `install/`.
    pub const ALWAYS_ENABLES_INGRESS: Self = since(16);

    /// The graph's conditional edges are read. Source: `pkg/cincinnati/cincinnati.go`.
    pub const HAS_CONDITIONAL_UPDATES: Self = since(10);
    /// A risk that cannot be evaluated is told as "Could not evaluate exposure". Source:
    /// `pkg/cvo/availableupdates.go`.
    pub const DESCRIBES_UNKNOWN_RISKS: Self = since(14);
    /// The reasons `NotExposedToRisks` and `ExposedToRisks` exist. The source is the same.
    pub const HAS_EXPOSURE_REASONS: Self = since(16);
    /// The updates stay listed for a day while the update service fails. The source is the same.
    pub const KEEPS_UPDATES_THROUGH_OUTAGES: Self = since(18);
}

/// What the API refuses. Paths are in openshift/api.
impl Fact {
    /// A feature set is one of a few, and cannot be changed once it is chosen. Source:
    /// `config/v1/types_feature.go`.
    pub const FEATURE_SETS_ARE_PERMANENT: Self = since(16);
    /// The capability `marketplace` needs `OperatorLifecycleManager`. Source:
    /// `config/v1/types_cluster_version.go`.
    pub const MARKETPLACE_NEEDS_OLM: Self = since(15);
    /// The capability `baremetal` needs `MachineAPI`. The source is the same.
    pub const BAREMETAL_NEEDS_MACHINE_API: Self = between(14, 16);
}

/// The gates of other operators.
impl Fact {
    /// A scheduler policy blocks the update to the next minor, which has none. Source:
    /// openshift/cluster-kube-scheduler-operator,
    /// `pkg/operator/targetconfigcontroller/targetconfigcontroller.go`.
    pub const GATES_ON_SCHEDULER_POLICY: Self = between(9, 9);
    /// The ClusterOperators `config-operator` and `kube-apiserver` are modelled. Real clusters have
    /// always had them.
    pub const HAS_PODLESS_OPERATORS: Self = since(12);
    /// The kube-apiserver operator blocks updates under a feature set, as the config operator does.
    /// Source: openshift/cluster-kube-apiserver-operator, `pkg/operator/starter.go`.
    pub const API_SERVER_GATES_ON_FEATURES: Self = until(14);
}

/// The ClusterOperator `machine-config`. Paths are in openshift/machine-config-operator.
impl Fact {
    /// It waits 10 min for each master, and not in all, and its messages say "MachineConfigPool"
    /// for "pool". Source: `syncRequiredMachineConfigPools` in `pkg/operator/sync.go`.
    pub const WAITS_FOR_EACH_MASTER: Self = since(14);
    /// It fails at once if the masters are paused short of their config. The source is the same.
    pub const FAILS_ON_PAUSED_MASTERS: Self = since(11);
    /// An updating pool does not block an update. Source: `syncUpgradeableStatus` in
    /// `pkg/operator/status.go`.
    pub const IGNORES_UPDATING_POOLS: Self =
        since(19).backported_to(&[(16, 51), (17, 34), (18, 17)]);
    /// cgroup v1 blocks an update. The source is the same.
    pub const GATES_ON_CGROUP_V1: Self = between(19, 19).backported_to(&[(18, 6)]);
    /// A node that runs RHEL blocks an update. The source is the same.
    pub const GATES_ON_RHEL_NODES: Self = only_in(&[(18, 13)]);
    /// It remarks on kubelets that lag by two minors or more. The source is the same.
    pub const REMARKS_ON_KUBELET_SKEW: Self = between(10, 17);
    /// It adds admin gates for Arm nodes, and for the boot images of AWS and GCP. Source:
    /// `pkg/operator/admin_ack.go`.
    pub const GATES_ON_OLD_BOOT_IMAGES: Self = only_in(&[(18, 15)]);
    /// It adds an admin gate for the boot images of Azure and vSphere. The source is the same.
    pub const GATES_ON_MORE_BOOT_IMAGES: Self = only_in(&[(21, 6)]);
    /// It adds an admin gate for digest mirrors. Source:
    /// `pkg/controller/container-runtime-config/admin_ack.go`.
    pub const GATES_ON_MIRRORS: Self = only_in(&[(20, 13)]);
}

/// The node controller. The source is `pkg/controller/node` in openshift/machine-config-operator.
impl Fact {
    /// The master that runs the operator goes last.
    pub const UPDATES_OPERATORS_NODE_LAST: Self = since(14);
    /// Conditions and events put the word "MachineConfig" before a pool's target.
    pub const NAMES_KIND_OF_TARGET: Self = since(14);
    /// Events have a colon after that word.
    pub const HAS_COLON_BEFORE_TARGET: Self = since(16);
    /// A pool's `Degraded` repeats the message of its `NodeDegraded`.
    pub const REPEATS_NODE_DEGRADED: Self = since(19);
    /// The quirk `updates-cordoned-nodes` is fixed. Source: pull request 4475.
    pub const SPARES_CORDONED_NODES: Self =
        since(17).backported_to(&[(13, 47), (14, 35), (15, 25), (16, 6)]);
    /// The quirk `no-control-plane-label` is fixed. Source: pull request 5147.
    pub const ADDS_CONTROL_PLANE_LABEL: Self =
        since(20).backported_to(&[(16, 52), (17, 43), (18, 26), (19, 4)]);
}
