//! What differs between the releases of OpenShift's operator, as named facts.
//!
//! The program follows the release in `RELEASE_VERSION`. Without one, or with one before 4.12, it
//! behaves like the last 4.15. Each fact was read in the `release-4.N` branches of
//! openshift/cluster-node-tuning-operator, and names the commit or the file. A branch gives the
//! date of a backport and not its z-stream, so the first patch is an estimate.

const OLDEST_MINOR: u32 = 12;

/// A release of OpenShift 4.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    /// The minor and the patch.
    number: (u32, u32),
    /// Whether a flag has taken the real-time profile away.
    withholds_realtime_profile: bool,
}

impl Default for Release {
    fn default() -> Self {
        Self {
            number: (15, u32::MAX),
            withholds_realtime_profile: false,
        }
    }
}

impl Release {
    /// The release of a version such as `4.20`, `4.20.3` or `4.20.0-rc.1`.
    pub fn of(version: &str) -> Self {
        let mut numbers = version
            .trim_start_matches('v')
            .split(['.', '-', '+'])
            .map(|part| part.parse().ok());
        match (numbers.next().flatten(), numbers.next().flatten()) {
            (Some(4), Some(minor)) if minor >= OLDEST_MINOR => Self {
                number: (minor, numbers.next().flatten().unwrap_or_default()),
                ..Self::default()
            },
            _ => Self::default(),
        }
    }

    pub fn is(self, fact: Fact) -> bool {
        let (minor, patch) = self.number;
        let is_backported = fact
            .backports
            .iter()
            .any(|&(its_minor, first)| its_minor == minor && patch >= first);
        let has_begun = is_backported || minor >= fact.first_minor;
        has_begun && self.number < fact.end
    }

    pub fn has_realtime_profile(self) -> bool {
        self.is(Fact::HAS_REALTIME_PROFILE) && !self.withholds_realtime_profile
    }
}

/// The flags that choose the behaviour, beside the release itself.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Switches {
    /// Leave out the TuneD profile that drops the sysctls which a real-time kernel lacks.
    #[arg(long)]
    no_realtime_profile: bool,
}

impl Switches {
    pub fn release(&self, version: &str) -> Release {
        Release {
            withholds_realtime_profile: self.no_realtime_profile,
            ..Release::of(version)
        }
    }
}

/// Something that is true of some releases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fact {
    first_minor: u32,
    /// Earlier minors, each with its first patch of which the fact is true.
    backports: &'static [(u32, u32)],
    /// The first minor and patch of which it is true no more.
    end: (u32, u32),
}

const fn since(first_minor: u32) -> Fact {
    Fact {
        first_minor,
        backports: &[],
        end: (u32::MAX, 0),
    }
}

impl Fact {
    const fn backported_to(self, backports: &'static [(u32, u32)]) -> Self {
        Self { backports, ..self }
    }

    const fn ended_by(self, minor: u32, patch: u32) -> Self {
        Self {
            end: (minor, patch),
            ..self
        }
    }
}

/// The profile's API and its webhook, in `pkg/apis/performanceprofile/v2`.
impl Fact {
    /// `spec.hardwareTuning` exists, and `intel_pstate` follows the processor and not the real-time
    /// hint (d55e5f69c).
    pub const HAS_HARDWARE_TUNING: Self = since(16);
    /// `spec.kernelPageSize` exists (4c5b2d27e). It reached 4.18 in June 2025. All of 4.18 has it
    /// here, so that a file for that minor is not refused.
    pub const HAS_KERNEL_PAGE_SIZE: Self = since(18);
    /// The webhook compares the selected nodes, and takes the page sizes of their architecture
    /// (1f39e157a).
    pub const WEBHOOK_READS_NODES: Self = since(18);
    /// Huge pages need a `defaultHugepagesSize` (dae717e6e).
    pub const NEEDS_DEFAULT_PAGE_SIZE: Self = since(21);
}

/// The MachineConfig and the KubeletConfig, in `pkg/performanceprofile/controller` and
/// `assets/performanceprofile`.
impl Fact {
    /// A profile moves the whole cluster to cgroup v1 (91afc55d6, 158afb285).
    pub const FORCES_CGROUP_V1: Self = since(14).ended_by(16, 0);
    /// A profile confines the system's services with `cpuset-configure.service` (ee7a7abac).
    pub const CONFIGURES_CPUSETS: Self = since(13);
    /// A profile writes the files of workload partitioning (3dd2403b1).
    pub const WRITES_PARTITIONING: Self = since(13);
    /// Packets are steered by `net.core.rps_default_mask`, and not device by device (08310de13).
    pub const STEERS_BY_SYSCTL: Self = since(13);
    /// Open vSwitch has a slice of its own (59497ec91).
    pub const HAS_OVS_SLICE: Self = since(14);
    /// A unit applies the last profile before the kubelet starts (90ee23e00).
    pub const TUNES_BEFORE_KUBELET: Self = since(14);
    /// The kubelet's logging options have a section for text, which came with Kubernetes 1.30.
    pub const SPELLS_OUT_TEXT_LOGGING: Self = since(17);
    /// The handler `high-performance` inherits CRI-O's default runtime (29c97020c).
    pub const INHERITS_RUNTIME: Self = since(18);
    /// `enable-rps: "false"` overrides the real-time hint (33b83c7ca).
    pub const RPS_CAN_BE_REFUSED: Self = since(19);
    /// Packets are steered only if `enable-rps` is `"true"` or `"enable"` (1385086c4).
    pub const RPS_IS_OPT_IN: Self = since(20);
    /// CRI-O runs a command in a container on its first CPU (5fa8e64a9), and makes no subgroup for
    /// it (3e3fd11f4).
    pub const PINS_EXEC: Self = since(22).backported_to(&[(21, 7)]);
    /// CRI-O gives Go programs at least four threads (`configs/99-runtimes.conf`).
    pub const INJECTS_GOMAXPROCS: Self = since(22);
    /// stalld is held to its `sched_debug` backend (72fb91f2c).
    pub const CHOOSES_STALLD_BACKEND: Self = since(22);
    /// The annotation `dra-resource-management` turns the kubelet's own managers off (fe593043d).
    pub const YIELDS_TO_DRA: Self = since(22);
    /// The other objects wait until the pool's nodes have evaluated the Tuned, to spare a reboot
    /// (7a790e5ce).
    pub const AWAITS_KERNEL_ARGUMENTS: Self = since(22);
}

/// The text of the generated Tuned, in `assets/performanceprofile/tuned`.
impl Fact {
    /// The real-time hint says `tsc=reliable`, and not `tsc=nowatchdog` (cad0308cc).
    pub const TRUSTS_TSC: Self = since(13);
    /// stalld is stopped without the real-time hint (2d825044a).
    pub const STOPS_STALLD: Self = since(13);
    /// TuneD's `network-latency` adds more than `skew_tick=1`. Source: TuneD 2.21, c9c8109 and
    /// cbcd1df.
    pub const HAS_TUNED_2_21: Self = since(14);
    /// A profile of its own drops the sysctls that a real-time kernel lacks (19686cd96).
    const HAS_REALTIME_PROFILE: Self = since(14);
    /// The isolated CPUs are written in their shortest form, and not as typed (350b36b5e).
    pub const NORMALIZES_CPUSETS: Self = since(18).backported_to(&[(16, 28), (17, 10)]);
    /// Intel, AMD and Arm each have a profile with their kernel arguments (8b9e5a012).
    pub const HAS_VENDOR_PROFILES: Self = since(18).backported_to(&[(16, 30), (17, 10)]);
    /// Arm gets `iommu.passthrough=1` (61b6637d8).
    pub const ARM_BYPASSES_IOMMU: Self = since(16).ended_by(19, 4);
    /// Timers migrate only on a real-time kernel (3d783ea38).
    pub const MIGRATES_TIMERS_ONLY_IN_REAL_TIME: Self = since(20).ended_by(22, 0);
    /// The size of the table of connections is left to the parent profile (078b654e6).
    pub const LEAVES_CONNTRACK_ALONE: Self = since(22);
}

/// Tuneds, Profiles and the ClusterOperator, in `pkg/operator`.
impl Fact {
    /// The ClusterOperator calls the agent `ocp-tuned` (`pkg/apis/tuned/v1/tuned_types.go`).
    pub const AGENT_IS_OCP_TUNED: Self = since(17);
    /// A Tuned's annotation can hold its changes until a reboot (f00595e14, c77c55776).
    pub const DEFERS_UPDATES: Self = since(17);
    /// Each Tuned has a condition `Valid`, and no Profile changes while a name has two texts
    /// (c74a8ec40, 601cbe6ef).
    pub const VALIDATES_TUNEDS: Self = since(19);
    /// The default Tuned knows masters by the role `control-plane` (df3b43e97).
    pub const MATCHES_CONTROL_PLANE_ROLE: Self = since(20);
    /// `machineConfigLabels` that several pools select degrade the ClusterOperator (1c8b5ffa4).
    pub const REPORTS_SHARED_LABELS: Self = since(21);
    /// Profiles that are still to be applied show on `Available`, and not as `Progressing`
    /// (7a7311bf3).
    pub const PROGRESSES_ONLY_IN_UPDATES: Self = since(22);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_is_no_known_release_is_the_last_4_15() {
        for version in ["", "0.1.0", "4", "4.x", "4.9.19", "4.15.0-rc.0"] {
            assert!(Release::of(version).is(Fact::FORCES_CGROUP_V1), "{version}");
        }
        for version in ["4.13.9", "4.16", "v4.20.1", "4.23.0-0.nightly"] {
            assert!(
                !Release::of(version).is(Fact::FORCES_CGROUP_V1),
                "{version}"
            );
        }
    }

    #[test]
    fn a_backport_starts_at_its_patch() {
        let has = |version| Release::of(version).is(Fact::HAS_VENDOR_PROFILES);
        assert_eq!(
            ["4.16.29", "4.16.30", "4.17", "4.18"].map(has),
            [false, true, false, true]
        );
    }
}
