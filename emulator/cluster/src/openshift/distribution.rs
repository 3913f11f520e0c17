//! What an OpenShift release looks like to the fakes of Kubernetes: its build of Kubernetes, and CoreOS.
//!
//! The kubelet's flags, labels and taints follow its unit in openshift/machine-config-operator,
//! `templates/master/01-master-kubelet` and `templates/worker/01-worker-kubelet`.

use std::collections::BTreeMap;
use std::time::Duration;

use kubestage_kubernetes::Distribution;
use kubestage_kubernetes::distribution::{Flaw, KubeletSetup, Os};
use kubestage_kubernetes::host::{Machine, System};
use kubestage_kubernetes::version::Version;
use kubestage_openshift::names::{self, KUBELET_CONF, NODE_SIZING_ENV};

use super::units;
use crate::release::Fact;
use crate::{CgroupMode, Quirk, Release, Role};

/// Where the network's pod puts its configuration. It is emptied at each boot.
pub(super) const CNI_DIRECTORY: &str = "/etc/kubernetes/cni/net.d";
const WORKLOAD_PINNING: &str = "/etc/kubernetes/openshift-workload-pinning";

/// The software of one release.
#[derive(Debug)]
pub(crate) struct Build(pub Release);

impl Distribution for Build {
    fn release(&self) -> &str {
        self.0.version()
    }

    fn kubernetes(&self) -> Version {
        self.0.upstream()
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.0.has(Quirk::of(flaw))
    }

    fn node_grace(&self) -> Duration {
        Duration::from_secs(if self.0.is(Fact::HAS_LONGER_NODE_GRACE) { 50 } else { 40 })
    }

    fn os(&self) -> Os {
        let (kernel, realtime_kernel, cgroup_mode) = if self.0.is(Fact::RUNS_RHEL_9) {
            ("5.14.0-284.el9", "5.14.0-284.rt14.el9", CgroupMode::V2)
        } else {
            ("4.18.0-372.el8", "4.18.0-372.rt7.el8", CgroupMode::V1)
        };
        Os {
            name: format!("Red Hat Enterprise Linux CoreOS {}", self.0.version()),
            kernel,
            realtime_kernel,
            cgroup_mode,
            kubelet_config: KUBELET_CONF,
            max_pods: 250,
            cni_directory: Some(CNI_DIRECTORY),
        }
    }

    fn node_labels(&self, role: Role) -> Vec<(&'static str, &'static str)> {
        let of_role = if role == Role::Master { names::MASTER_ROLE } else { names::WORKER_ROLE };
        let mut labels = vec![("node.openshift.io/os_id", "rhcos"), (of_role, "")];
        if role == Role::Master && self.0.is(Fact::MASTERS_HAVE_CONTROL_PLANE_ROLE) {
            labels.push(("node-role.kubernetes.io/control-plane", ""));
        }
        labels
    }

    fn master_taints(&self) -> Vec<&'static str> {
        vec![names::MASTER_ROLE]
    }

    fn apply_kubelet_flags(&self, machine: &Machine, setup: &mut KubeletSetup) {
        let sizing = machine.file(NODE_SIZING_ENV).map(|file| file.text().into_owned()).unwrap_or_default();
        for (variable, value) in sizing.lines().filter_map(|line| line.trim().split_once('=')) {
            let resource = match variable {
                "SYSTEM_RESERVED_CPU" => "cpu",
                "SYSTEM_RESERVED_MEMORY" => "memory",
                "SYSTEM_RESERVED_ES" => "ephemeral-storage",
                _ => continue,
            };
            setup.config.system_reserved.insert(resource.to_owned(), value.trim_matches('"').to_owned());
        }
        setup.management_resource = machine.file(WORKLOAD_PINNING).map(|_| "management.workload.openshift.io/cores");
    }

    fn start_units(&self, system: &mut System, enabled: &BTreeMap<String, String>) {
        units::start(system, enabled);
    }
}
