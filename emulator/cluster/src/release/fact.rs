//! The table of what differs between OpenShift releases and is no bug. What comes with a release's Kubernetes is in
//! [`kubestage_kubernetes::version`].

use std::ops::RangeInclusive;

use super::Release;

/// Something that is true of some releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    /// The FeatureGate's status lists the gates of each release.
    /// Source: openshift/cluster-config-operator, `pkg/operator/featuregates/featuregate_controller.go`.
    ReportsFeatureGates,
    /// A custom feature set starts from the default one, and not from every gate off. The source is the same.
    CustomFeaturesExtendDefaults,

    /// A refused update shows in the condition `ReleaseAccepted`, and not as a failing one.
    /// Source: openshift/cluster-version-operator, `pkg/cvo/status.go`.
    ReportsReleaseAccepted,
    /// The Cluster Version Operator draws the interval of its syncs when it starts.
    /// Source: the same repository, `pkg/start/start.go`.
    DrawsSyncInterval,

    /// Masters also have the role `control-plane`.
    /// Source: openshift/machine-config-operator, the kubelet's unit in `templates/master/01-master-kubelet`.
    MastersHaveControlPlaneRole,
    /// An unset `cgroupMode` means v1, and is written down as that.
    /// Source: the same repository, `pkg/controller/kubelet-config/kubelet_config_nodes.go`.
    PinsCgroupV1,
    /// An unset `cgroupMode` means v2. Source: `helpers.go`, in the same folder.
    DefaultsToCgroupV2,
    /// The kernel arguments of cgroup v2 have `psi=0`, and not `psi=1`. The source is the same.
    TurnsPressureStallsOff,

    /// The machines' image is built on RHEL 9, whose own default is cgroup v2. Source: the release notes of 4.13.
    RunsRhel9,
    /// A node may be silent for 50 s, and not 40 s. OpenShift has that one minor before Kubernetes itself.
    /// Source: <https://github.com/kubernetes/kubernetes/pull/126287>.
    HasLongerNodeGrace,
    /// A scheduler policy blocks the update to the next minor, which has none.
    /// Source: openshift/cluster-kube-scheduler-operator, `pkg/operator/targetconfigcontroller/targetconfigcontroller.go`.
    GatesOnSchedulerPolicy,
}

const fn since(minor: u32) -> RangeInclusive<u32> {
    minor..=u32::MAX
}

impl Fact {
    /// The minors of which it is true.
    const fn minors(self) -> RangeInclusive<u32> {
        match self {
            Self::ReportsFeatureGates => since(14),
            Self::CustomFeaturesExtendDefaults => since(16),
            Self::ReportsReleaseAccepted => since(11),
            Self::DrawsSyncInterval => 0..=12,
            Self::MastersHaveControlPlaneRole => since(12),
            Self::PinsCgroupV1 => 13..=13,
            Self::DefaultsToCgroupV2 => since(14),
            Self::TurnsPressureStallsOff => since(16),
            Self::RunsRhel9 => since(13),
            Self::HasLongerNodeGrace => since(18),
            Self::GatesOnSchedulerPolicy => 9..=9,
        }
    }
}

impl Release {
    /// Whether `fact` is true of this release.
    pub(crate) fn is(&self, fact: Fact) -> bool {
        fact.minors().contains(&self.minor)
    }
}
