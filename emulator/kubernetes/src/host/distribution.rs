//! What a platform tells the fakes about its build of Kubernetes and about its operating system.
//!
//! The fakes know no platform by name. Wherever platforms differ, they ask a [`Distribution`]. The
//! control plane has one at a time, and so has each machine. The two differ during an upgrade.

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kubestage_node_types::CpuSet;
use kubestage_node_types::kubelet::KubeletConfiguration;

use super::{BootDisk, CgroupMode, Machine, System};
use crate::version::Version;
use crate::{BoxError, Role};

/// One release of a platform.
pub trait Distribution: Debug + Send + Sync {
    /// The platform's own name for this release.
    fn release(&self) -> &str;

    /// The Kubernetes that it is built from.
    fn kubernetes(&self) -> Version;

    /// Whether it has a bug.
    fn has(&self, flaw: Flaw) -> bool;

    /// How long a node may be silent before it counts as lost.
    fn node_grace(&self) -> Duration;

    /// What its machines boot.
    fn os(&self) -> Os;

    /// The labels that a node registers with, besides those that every kubelet sets.
    fn node_labels(&self, role: Role) -> Vec<(&'static str, &'static str)>;

    /// The keys of the `NoSchedule` taints that a master registers with.
    fn master_taints(&self) -> Vec<&'static str>;

    /// Adds what the kubelet's unit passes on its command line, which overrides the configuration
    /// file.
    fn apply_kubelet_flags(&self, _machine: &Machine, _setup: &mut KubeletSetup) {}

    /// Starts the systemd units. If [`KUBELET_UNIT`] is among those that fail, no kubelet runs
    /// until the next boot.
    fn start_units(&self, _system: &mut System, _disk: BootDisk<'_>) {}

    /// Whether its kernel, or the real-time build of that, lacks a parameter that other kernels
    /// have.
    fn lacks_sysctl(&self, _name: &str, _is_realtime: bool) -> bool {
        false
    }

    /// Changes a static pod as the kubelet does when it reads the file. After an error the kubelet
    /// does not run the pod.
    fn adjust_static_pod(&self, _machine: &Machine, _pod: &mut Pod) -> Result<(), BoxError> {
        Ok(())
    }

    /// What its container runtime gives the container of this name, whatever the kubelet asks for.
    fn pinning(&self, _machine: &Machine, _pod: &Pod, _container: &str) -> Pinning {
        Pinning::default()
    }
}

pub const KUBELET_UNIT: &str = "kubelet.service";

/// Settings of a container's control group that take the place of the kubelet's.
#[derive(Default)]
pub struct Pinning {
    pub cpus: Option<CpuSet>,
    pub cpu_shares: Option<i64>,
    /// The CPU limit, in thousandths of a CPU.
    pub cpu_limit: Option<i64>,
}

/// A bug that the fakes can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The kubelet decides a pod's NUMA nodes at admission, but takes its CPUs only when a
    /// container starts.
    LateCpuAllocation,
    /// The container runtime makes cgroups beneath that of PID 1.
    RuntimeNestsCgroups,
    /// The scheduler records events through the core API.
    LegacyEventRecorder,
}

impl Flaw {
    pub const ALL: [Self; 3] = [
        Self::LateCpuAllocation,
        Self::RuntimeNestsCgroups,
        Self::LegacyEventRecorder,
    ];
}

/// An operating system's image.
#[derive(Clone, Debug)]
pub struct Os {
    /// The name that a Node's status shows.
    pub name: String,
    /// What `uname -r` prints, up to the architecture.
    pub kernel: &'static str,
    pub realtime_kernel: &'static str,
    /// The mode that it boots in, unless a kernel argument says otherwise.
    pub cgroup_mode: CgroupMode,
    /// The path of the kubelet's configuration.
    pub kubelet_config: &'static str,
    /// The most pods on a node, unless the kubelet's configuration says otherwise.
    pub max_pods: i32,
    /// Where the network's pod must put its configuration after each boot. `None` means that the
    /// image brings a network.
    pub cni_directory: Option<&'static str>,
}

/// All that a kubelet is started with.
#[derive(Default)]
pub struct KubeletSetup {
    pub config: KubeletConfiguration,
    /// If this is set, the reserved CPUs are kept for the platform's own pods, which ask for this
    /// resource in place of `cpu`.
    pub management_resource: Option<&'static str>,
    /// Whether the CPU manager may align by cache, though that option is not past alpha.
    pub allows_alignment_by_cache: bool,
}
