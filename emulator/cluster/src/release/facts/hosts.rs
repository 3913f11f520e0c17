//! Facts of the machines' operating system, and of their nodes.
//!
//! They reach the fakes of Kubernetes through OpenShift's distribution, and through workload
//! partitioning.

use super::{Fact, since};

impl Fact {
    /// Masters also have the role `control-plane`. Source: openshift/machine-config-operator, the
    /// kubelet's unit in `templates/master/01-master-kubelet`.
    pub const MASTERS_HAVE_CONTROL_PLANE_ROLE: Self = since(12);
    /// The machines' image is built on RHEL 9, whose own default is cgroup v2. Source: the release
    /// notes of 4.13.
    pub const RUNS_RHEL_9: Self = since(13);
    /// A node may be silent for 50 s, and not 40 s. OpenShift has that one minor before Kubernetes
    /// itself. Source: <https://github.com/kubernetes/kubernetes/pull/126287>.
    pub const HAS_LONGER_NODE_GRACE: Self = since(18);
    /// Workload partitioning takes pods with a limit on CPUs too, and hands the limit to CRI-O.
    /// Source: <https://github.com/openshift/kubernetes/pull/1902>.
    pub const PARTITIONS_CPU_LIMITS: Self = since(16);
    /// A management pod in a namespace without `workload.openshift.io/allowed` runs as an ordinary
    /// pod, and is not refused. Inferred from
    /// <https://github.com/intel/sriov-fec-operator/pull/61>, which says so of 4.14.
    pub const PARTITIONING_SKIPS_PLAIN_NAMESPACES: Self = since(14);
}
