//! Upstream's bugs, as data.
//!
//! Each quirk switches one mechanism in a fake or in the bundled operator, and names the public
//! report that shows it. The release table says which releases have it, and a scenario can override
//! that. The macro keeps a quirk's name, description and report in one place.

use std::{fmt, str::FromStr};

macro_rules! quirks {
    ($($(#[doc = $doc:literal])+ $variant:ident = $name:literal, $report:literal, inferred: $inferred:literal;)+) => {
        /// A named difference in behaviour between releases.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Quirk {
            $($(#[doc = $doc])+ $variant,)+
        }

        impl Quirk {
            /// Every quirk.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in scenario files and on the command line.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            /// What it switches.
            pub const fn description(self) -> &'static str {
                match self { $(Self::$variant => concat!($($doc),+).trim_ascii(),)+ }
            }

            /// The public report that shows it.
            pub const fn report(self) -> &'static str {
                match self { $(Self::$variant => $report,)+ }
            }

            /// Whether the cause is reasoned from the source, and not confirmed by upstream.
            pub const fn inferred(self) -> bool {
                match self { $(Self::$variant => $inferred,)+ }
            }
        }
    };
}

quirks! {
    /// The PerformanceProfile webhook has `failurePolicy: Fail`, so no profile can be created
    /// before the operator's pod is ready.
    WebhookFailsClosed = "webhook-fails-closed",
        "https://github.com/openshift/cluster-node-tuning-operator/pull/933", inferred: false;
    /// The installer renders a profile's objects with an owner reference to a UID that the profile
    /// never gets.
    InventedOwnerUid = "invented-owner-uid",
        "https://github.com/openshift/cluster-node-tuning-operator/pull/907", inferred: false;
    /// The bootstrap render takes a user's copy of a built-in pool as it stands: without the labels
    /// that the cluster adds, and before 4.22 as a second pool, unless its file has the name of the
    /// installer's own.
    DuplicatePoolRender = "duplicate-pool-render",
        "https://issues.redhat.com/browse/OCPBUGS-18640", inferred: false;
    /// The render controller does not wait for KubeletConfigs and ContainerRuntimeConfigs, so a
    /// change that has one of those and a MachineConfig can reach the nodes in two halves, with a
    /// reboot for each.
    RenderDoesNotWait = "render-does-not-wait",
        "https://issues.redhat.com/browse/OCPBUGS-42636", inferred: false;
    /// Bootstrap-in-place does not render the kernel arguments of Tuned profiles.
    NoBootcmdRender = "no-bootcmd-render",
        "https://github.com/openshift/installer/pull/8099", inferred: false;
    /// A performance profile's Tuned sets sysctls that the real-time kernel lacks, so the node's
    /// Profile is degraded.
    RealtimeSysctls = "realtime-sysctls",
        "https://issues.redhat.com/browse/OCPBUGS-23167", inferred: false;
    /// The kubelet decides a pod's NUMA nodes at admission, but takes its CPUs only when a
    /// container starts.
    LateCpuAllocation = "late-cpu-allocation",
        "https://bugzilla.redhat.com/show_bug.cgi?id=1834979", inferred: false;
    /// The container runtime makes cgroups beneath that of PID 1, and not at the root.
    RuntimeNestsCgroups = "runtime-nests-cgroups",
        "https://github.com/opencontainers/runc/pull/3811", inferred: true;
    /// The scheduler records events through the core API, which counts every repeat at once. No
    /// release has this: a scheduler falls back to that API only if it cannot discover
    /// events.k8s.io when it starts.
    LegacyEventRecorder = "legacy-event-recorder",
        "https://bugs.launchpad.net/starlingx/+bug/1968183", inferred: true;
    /// The kube-scheduler operator never reports a scheduler policy as blocking an upgrade.
    NoPolicyGate = "no-policy-gate",
        "https://bugzilla.redhat.com/show_bug.cgi?id=2037665", inferred: false;
    /// The kube-scheduler operator never removes its PolicyUpgradeable condition.
    PolicyGateSticks = "policy-gate-sticks",
        "https://bugzilla.redhat.com/show_bug.cgi?id=2037665#c9", inferred: false;
    /// The kube-scheduler operator keeps PolicyUpgradeable only through the sync that changed the
    /// pod's ConfigMap.
    PolicyGateFlickers = "policy-gate-flickers",
        "https://bugzilla.redhat.com/show_bug.cgi?id=2037665#c12", inferred: false;
    /// The node controller also updates a node that is cordoned or not ready, and the update ends
    /// by lifting the cordon.
    UpdatesCordonedNodes = "updates-cordoned-nodes",
        "https://issues.redhat.com/browse/OCPBUGS-33397", inferred: false;
    /// The node controller does not give the role `control-plane` to a master that lacks it, as
    /// those from before 4.12 do.
    NoControlPlaneLabel = "no-control-plane-label",
        "https://issues.redhat.com/browse/OCPBUGS-58180", inferred: false;
}

impl fmt::Display for Quirk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Quirk {
    type Err = super::ReleaseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().copied().find(|quirk| quirk.name() == name);
        found.ok_or_else(|| super::ReleaseError::UnknownQuirk(name.to_owned()))
    }
}
