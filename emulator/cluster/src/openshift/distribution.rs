//! What an OpenShift release looks like to the fakes of Kubernetes.
//!
//! Those fakes know nothing of OpenShift, and ask a [`Distribution`] instead. [`Build`] answers
//! with the release's version of Kubernetes, its bugs, its operating system (Red Hat CoreOS), and
//! the flags, labels and taints of its kubelet.
//!
//! Upstream:
//! `openshift/machine-config-operator/templates/master/01-master-kubelet/_base/units/kubelet.service.yaml`,
//! `openshift/machine-config-operator/templates/worker/01-worker-kubelet/_base/units/kubelet.service.yaml`.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kubestage_kubernetes::Distribution;
use kubestage_kubernetes::distribution::{Flaw, KubeletSetup, Os, Pinning};
use kubestage_kubernetes::host::{BootDisk, Machine, System};
use kubestage_kubernetes::version::Version;
use kubestage_openshift::names::{self, KUBELET_CONF};

use super::latency::LatencyProfile;
use super::{node_sizing, partitioning, units};
use crate::release::Fact;
use crate::{CgroupMode, Quirk, Release, Role};

/// Where the network's pod puts its configuration. It is emptied at each boot.
pub(super) const CNI_DIRECTORY: &str = "/etc/kubernetes/cni/net.d";
/// The parameters of RHEL 8's kernel that RHEL 9's has dropped, or moved to debugfs with Linux
/// 5.13.
const GONE_IN_RHEL_9: &[&str] = &[
    "kernel.sched_latency_ns",
    "kernel.sched_migration_cost_ns",
    "kernel.sched_min_granularity_ns",
    "kernel.sched_nr_migrate",
    "kernel.sched_tunable_scaling",
    "kernel.sched_wakeup_granularity_ns",
    "vm.block_dump",
];
/// The parameters that RHEL 9's real-time kernel is built without. Source: OCPBUGS-23167.
const NOT_IN_REAL_TIME: &[&str] = &[
    "kernel.numa_balancing",
    "net.core.busy_poll",
    "net.core.busy_read",
];

/// The software of one release, and the profile that it is run with.
#[derive(Debug)]
pub(crate) struct Build {
    pub(super) release: Release,
    pub(super) latency_profile: LatencyProfile,
}

impl Build {
    /// The distribution of `release`, under the default latency profile.
    pub fn of(release: &Release) -> Arc<dyn Distribution> {
        Arc::new(Self {
            release: release.clone(),
            latency_profile: LatencyProfile::Default,
        })
    }
}

impl Distribution for Build {
    fn release(&self) -> &str {
        self.release.version()
    }

    fn kubernetes(&self) -> Version {
        self.release.upstream()
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.release.has(Quirk::of(flaw))
    }

    fn node_grace(&self) -> Duration {
        let of_release = Duration::from_secs(if self.release.is(Fact::HAS_LONGER_NODE_GRACE) {
            50
        } else {
            40
        });
        self.latency_profile.node_grace().unwrap_or(of_release)
    }

    fn os(&self) -> Os {
        let (kernel, realtime_kernel, cgroup_mode) = if self.release.is(Fact::RUNS_RHEL_9) {
            ("5.14.0-284.el9", "5.14.0-284.rt14.el9", CgroupMode::V2)
        } else {
            ("4.18.0-372.el8", "4.18.0-372.rt7.el8", CgroupMode::V1)
        };
        Os {
            name: format!("Red Hat Enterprise Linux CoreOS {}", self.release.version()),
            kernel,
            realtime_kernel,
            cgroup_mode,
            kubelet_config: KUBELET_CONF,
            max_pods: 250,
            cni_directory: Some(CNI_DIRECTORY),
        }
    }

    fn node_labels(&self, role: Role) -> Vec<(&'static str, &'static str)> {
        let of_role = if role == Role::Master {
            names::MASTER_ROLE
        } else {
            names::WORKER_ROLE
        };
        let mut labels = vec![("node.openshift.io/os_id", "rhcos"), (of_role, "")];
        if role == Role::Master && self.release.is(Fact::MASTERS_HAVE_CONTROL_PLANE_ROLE) {
            labels.push(("node-role.kubernetes.io/control-plane", ""));
        }
        labels
    }

    fn master_taints(&self) -> Vec<&'static str> {
        vec![names::MASTER_ROLE]
    }

    fn apply_kubelet_flags(&self, machine: &Machine, setup: &mut KubeletSetup) {
        setup
            .config
            .system_reserved
            .extend(node_sizing::reserved(machine, &self.release));
        setup.management_resource = partitioning::node::resource(machine);
        let has_switch = machine
            .file("/etc/kubernetes/openshift-llc-alignment")
            .is_some();
        setup.allows_alignment_by_cache =
            has_switch && self.release.is(Fact::HAS_SWITCH_FOR_CACHE_ALIGNMENT);
    }

    fn start_units(&self, system: &mut System, disk: BootDisk<'_>) {
        units::start(system, disk);
    }

    fn lacks_sysctl(&self, name: &str, is_realtime: bool) -> bool {
        let is_lacking =
            GONE_IN_RHEL_9.contains(&name) || is_realtime && NOT_IN_REAL_TIME.contains(&name);
        is_lacking && self.release.is(Fact::RUNS_RHEL_9)
    }

    fn adjust_static_pod(&self, machine: &Machine, pod: &mut Pod) -> Result<(), crate::BoxError> {
        Ok(partitioning::node::adjust_static_pod(
            machine,
            pod,
            &self.release,
        )?)
    }

    fn pinning(&self, machine: &Machine, pod: &Pod, container: &str) -> Pinning {
        partitioning::node::pinning(machine, pod, container)
    }
}
