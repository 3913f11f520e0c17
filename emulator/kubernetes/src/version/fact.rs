//! The table of what differs between versions of Kubernetes.
//!
//! Each [`Fact`] names one difference and its source, and [`Fact::versions`] gives the range of
//! versions of which it is true. The scheduler's facts are also checked against the verdicts that
//! real schedulers have given, in `cases/verdicts`.

use std::ops::Range;

/// Something that is true of some versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    // What kubeadm sets up.
    /// Masters have the role `master`. Source:
    /// `k8s.io/kubernetes/cmd/kubeadm/app/phases/markcontrolplane/markcontrolplane.go`.
    MastersHaveMasterLabel,
    /// Masters have the role `control-plane`. The source is the same.
    MastersHaveControlPlaneLabel,
    /// Masters are tainted as `master`. Source:
    /// `k8s.io/kubernetes/cmd/kubeadm/app/util/config/initconfiguration.go`.
    MastersHaveMasterTaint,
    /// Masters are tainted as `control-plane`. The source is the same.
    MastersHaveControlPlaneTaint,
    /// Support for cgroup v2 is stable. Source:
    /// <https://kubernetes.io/blog/2022/08/31/cgroupv2-ga-1-25/>.
    SupportsCgroupV2,

    // The controllers.
    /// A node may be silent for 50 s, and not 40 s. Source:
    /// <https://github.com/kubernetes/kubernetes/pull/126287>.
    HasLongerNodeGrace,

    // The kubelet.
    /// CPUs are taken when a container starts, and not when its pod is admitted.
    /// Source: <https://github.com/kubernetes/kubernetes/pull/87759>.
    TakesCpusLate,
    /// The reason of a pod that fits no NUMA node is one word.
    /// Source: `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/topology_manager.go`.
    TopologyReasonIsOneWord,
    /// The CPU manager takes whole NUMA nodes, and not only whole sockets.
    /// Source: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/cpu_assignment.go`.
    TakesCpusByNumaNode,
    /// The message about a lack of CPUs gives the numbers requested and available. The source is
    /// the same.
    LackOfCpusHasFigures,
    /// A merged hint is preferred only if its masks are equal, and one that is not keeps the width
    /// that it needs. Source: `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/policy.go`.
    PreferredMasksMustBeEqual,
    /// The memory manager refuses a hint of several NUMA nodes that cuts across memory in use.
    /// Source: `isAffinityViolatingNUMAAllocations` in
    /// `k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/policy_static.go`.
    ChecksMemoryGroupsAtAllocation,
    /// After a reboot, a pod is refused if the plugin of its devices is not back. Some patches of
    /// 1.25 and 1.26 do so too. Source: `devicesToAllocate` in
    /// `k8s.io/kubernetes/pkg/kubelet/cm/devicemanager/manager.go`.
    NeedsHealthyDevices,
    /// A container with exclusive CPUs has no quota. Source: the gate
    /// `DisableCPUQuotaWithExclusiveCPUs` in `k8s.io/kubernetes/pkg/features/kube_features.go`.
    ExclusiveCpusHaveNoQuota,
    /// A sidecar's OOM score is no higher than that of its pod's smallest app. Source:
    /// `k8s.io/kubernetes/pkg/kubelet/qos/policy.go`.
    SidecarsOutliveApps,
    /// A Guaranteed container's OOM score is -997, and no longer the -998 of its sandbox.
    /// Source: <https://github.com/kubernetes/kubernetes/pull/71269>.
    SandboxOutlivesContainers,
    /// A preempted pod whose containers all exit with 0 has succeeded, and its status no longer
    /// tells why it ended. Source: `generateAPIPodStatus` in
    /// `k8s.io/kubernetes/pkg/kubelet/kubelet_pods.go`.
    PreemptedPodsCanSucceed,
    /// A preempted pod gets the condition `DisruptionTarget`. Source:
    /// `k8s.io/kubernetes/pkg/kubelet/preemption/preemption.go`.
    MarksPreemptedPods,
    /// The CPU manager has the option `distribute-cpus-across-numa`.
    /// Source: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/policy_options.go`.
    KnowsDistributionAcrossNuma,
    /// The CPU manager has `align-by-socket`. The source is the same.
    KnowsAlignmentBySocket,
    /// The CPU manager has `distribute-cpus-across-cores`. The source is the same.
    KnowsDistributionAcrossCores,
    /// The CPU manager has `strict-cpu-reservation`. The source is the same.
    KnowsStrictReservation,
    /// The CPU manager has `prefer-align-cpus-by-uncorecache`. The source is the same.
    KnowsAlignmentByCache,
    /// `distribute-cpus-across-numa` is past alpha, and so needs no feature gate. The source is the
    /// same.
    DistributionAcrossNumaIsBeta,
    /// `strict-cpu-reservation` is past alpha. The source is the same.
    StrictReservationIsBeta,
    /// `prefer-align-cpus-by-uncorecache` is past alpha. The source is the same.
    AlignmentByCacheIsBeta,
    /// The topology manager takes options without a feature gate, and has
    /// `prefer-closest-numa-nodes`. Source:
    /// `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/policy_options.go`.
    HasTopologyOptions,
    /// The topology manager has `max-allowable-numa-nodes`. The source is the same.
    KnowsMaxNumaNodes,
    /// A refused pod's message starts with `Pod was rejected: `. Source: `rejectPod` in
    /// `k8s.io/kubernetes/pkg/kubelet/kubelet.go`.
    SaysPodWasRejected,
    /// Pods have the condition `PodReadyToStartContainers`. Source:
    /// `k8s.io/kubernetes/pkg/features/kube_features.go`.
    ReportsSandboxCondition,
    /// A pod's status has `observedGeneration`. The source is the same.
    ReportsPodGeneration,
    /// The event `Created` has a colon before the container's name.
    /// Source: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_container.go`.
    CreatedEventHasColon,

    // What the scheduler decides.
    /// Topology spread constraints are on by default. Source:
    /// `k8s.io/kubernetes/pkg/features/kube_features.go`.
    HasSpreadConstraints,
    /// Spread constraints honour `nodeAffinityPolicy` and `nodeTaintsPolicy`. The source is the
    /// same.
    SpreadHasNodePolicies,
    /// Taints and node affinity are filtered before resources. Source:
    /// `k8s.io/kubernetes/pkg/scheduler/algorithmprovider/registry.go`.
    FiltersTaintsFirst,
    /// A node reports every filter that it fails, and not only the first.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/runtime/framework.go`.
    FiltersGoOnAfterAFailure,
    /// Only the nodes that a pod's affinity names are filtered.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go`.
    NarrowsToNamedNodes,
    /// Preemption is not tried on a node that is too small even when empty.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources/fit.go`.
    TooSmallNodeIsFinal,
    /// A pod that asks for anything is also refused for an overdrawn resource that it does not ask
    /// for. The source is the same.
    RefusesForOverdrawnResources,
    /// The scheduler takes its own first status write for a change of the pod, and tries once more.
    /// Source: `isPodUpdated` in
    /// `k8s.io/kubernetes/pkg/scheduler/internal/queue/scheduling_queue.go`.
    RetriesAfterItsOwnWrite,
    /// With no change in the cluster, a refused pod waits five minutes, and not one. The source is
    /// the same file.
    ParksPodsForFiveMinutes,
    /// The plugin for resource claims runs after a failure, and adds to the message. Source:
    /// `k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go`.
    TriesToDeallocateClaims,

    // How the scheduler words a refusal.
    /// The reason names the taint, and ends in `didn't tolerate`. Source:
    /// `k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go`.
    TaintReasonEndsInTolerate,
    /// The reason names the taint, and calls it untolerated. The source is the same.
    TaintReasonSaysUntolerated,
    /// The reason does not name the taint. The source is the same.
    TaintReasonHidesTheTaint,
    /// The reason names the node affinity, and not the selector.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go`.
    NodeReasonNamesAffinity,
    /// The reason names both the node affinity and the selector. The source is the same.
    NodeReasonNamesAffinityAndSelector,
    /// A full node has `Too many pods`. Source:
    /// `k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources/fit.go`.
    SaysTooManyPods,
    /// The reason names the PersistentVolume. Source:
    /// `k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding/binder.go`.
    VolumeReasonNamesTheKind,
    /// A node without the topology's label has a reason of its own.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread/plugin.go`.
    SpreadReasonNamesMissingLabel,
    /// Each reason about other pods comes with a second, general one.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`.
    PodAffinityHasGeneralReason,
    /// That general reason ends in `rules`. The source is the same.
    GeneralReasonSaysRules,
    /// The nodes that a pod's affinity does not name are counted. Source: `FitError` in
    /// `k8s.io/kubernetes/pkg/scheduler/framework/types.go`.
    CountsUnnamedNodes,
    /// The message goes on to say why preemption does not help. The source is the same.
    ExplainsPreemption,
    /// That part ends in a second full stop. The source is the same.
    PreemptionEndsInTwoStops,

    // How the scheduler is configured.
    /// Scheduler policies are gone, and with them the `v1beta1` configuration.
    /// Source: `k8s.io/kubernetes/pkg/scheduler/apis/config/scheme/scheme.go`.
    HasNoSchedulerPolicies,
    /// The configuration has the version `v1`. The source is the same.
    SchedulerConfigurationIsV1,
}

/// A range of versions, each as its minor and its patch.
type Versions = Range<(u32, u32)>;

const NEVER_ENDED: (u32, u32) = (u32::MAX, 0);

const fn since(minor: u32) -> Versions {
    (minor, 0)..NEVER_ENDED
}

const fn before(minor: u32) -> Versions {
    (0, 0)..(minor, 0)
}

const fn through(first: u32, last: u32) -> Versions {
    (first, 0)..(last + 1, 0)
}

impl Fact {
    /// The versions of which it is true.
    pub(super) const fn versions(self) -> Versions {
        match self {
            Self::MastersHaveMasterLabel => before(24),
            Self::MastersHaveControlPlaneLabel => since(20),
            Self::MastersHaveMasterTaint => before(25),
            Self::MastersHaveControlPlaneTaint => since(24),
            Self::SupportsCgroupV2 => since(25),

            Self::HasLongerNodeGrace => since(32),

            Self::TakesCpusLate => before(18),
            Self::TopologyReasonIsOneWord => since(18),
            Self::TakesCpusByNumaNode => since(23),
            Self::LackOfCpusHasFigures => since(29),
            Self::PreferredMasksMustBeEqual => since(24),
            Self::ChecksMemoryGroupsAtAllocation => since(32),
            Self::NeedsHealthyDevices => since(27),
            Self::ExclusiveCpusHaveNoQuota => since(33),
            Self::SidecarsOutliveApps => since(32),
            Self::SandboxOutlivesContainers => since(20),
            Self::PreemptedPodsCanSucceed => since(27),
            Self::MarksPreemptedPods => since(26),
            Self::KnowsDistributionAcrossNuma => since(23),
            Self::KnowsAlignmentBySocket => since(25),
            Self::KnowsDistributionAcrossCores => since(31),
            Self::KnowsStrictReservation => since(32),
            Self::KnowsAlignmentByCache => since(32),
            Self::DistributionAcrossNumaIsBeta => since(33),
            Self::StrictReservationIsBeta => since(33),
            Self::AlignmentByCacheIsBeta => since(34),
            Self::HasTopologyOptions => since(28),
            Self::KnowsMaxNumaNodes => since(31),
            Self::SaysPodWasRejected => since(26),
            Self::ReportsSandboxCondition => since(29),
            Self::ReportsPodGeneration => since(34),
            Self::CreatedEventHasColon => since(32),

            Self::HasSpreadConstraints => since(18),
            Self::SpreadHasNodePolicies => since(26),
            Self::FiltersTaintsFirst => since(20),
            Self::FiltersGoOnAfterAFailure => through(24, 24),
            Self::NarrowsToNamedNodes => since(24),
            Self::TooSmallNodeIsFinal => since(34),
            Self::RefusesForOverdrawnResources => before(27),
            Self::RetriesAfterItsOwnWrite => before(24),
            Self::ParksPodsForFiveMinutes => since(24),
            Self::TriesToDeallocateClaims => since(34),

            Self::TaintReasonEndsInTolerate => through(18, 23),
            Self::TaintReasonSaysUntolerated => (24, 0)..(34, 2),
            Self::TaintReasonHidesTheTaint => (34, 2)..NEVER_ENDED,
            Self::NodeReasonNamesAffinity => through(20, 20),
            Self::NodeReasonNamesAffinityAndSelector => since(21),
            Self::SaysTooManyPods => since(18),
            Self::VolumeReasonNamesTheKind => since(33),
            Self::SpreadReasonNamesMissingLabel => since(20),
            Self::PodAffinityHasGeneralReason => before(22),
            Self::GeneralReasonSaysRules => through(21, 21),
            Self::CountsUnnamedNodes => since(32),
            Self::ExplainsPreemption => since(24),
            Self::PreemptionEndsInTwoStops => through(26, 28),

            Self::HasNoSchedulerPolicies => since(23),
            Self::SchedulerConfigurationIsV1 => since(25),
        }
    }
}
