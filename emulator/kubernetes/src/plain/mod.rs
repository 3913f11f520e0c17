//! Plain Kubernetes: the platform that adds next to nothing.
//!
//! [`Plain`] describes upstream's own build, with the labels and taints that kubeadm gives to
//! nodes. The [`Installer`] boots the machines and applies the manifests. `storage` provisions
//! volumes for the default StorageClass, and `standalone` runs operators where there is no node to
//! run them on.
//!
//! Upstream: `k8s.io/kubernetes/cmd/kubeadm/app/phases/markcontrolplane/markcontrolplane.go`.
//!
//! Differences: the control plane does not run in pods, and a node becomes ready without a network
//! plugin.

mod install;
mod standalone;
mod storage;

use std::sync::Arc;
use std::time::Duration;

pub use install::{Installer, boot};
pub use standalone::start as run_without_nodes;

use crate::distribution::{Flaw, Os};
use crate::version::{Fact, Version};
use crate::{CgroupMode, Distribution, Role};

const MASTER: &str = "node-role.kubernetes.io/master";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// Upstream's own build of one version.
#[derive(Debug)]
pub struct Plain {
    version: Version,
    /// The version without its `v`.
    release: String,
    flaws: Vec<Flaw>,
}

impl Plain {
    pub fn new(version: Version, flaws: Vec<Flaw>) -> Self {
        Self {
            version,
            release: version.to_string().trim_start_matches('v').to_owned(),
            flaws,
        }
    }

    /// The flaws that upstream has in `version`.
    pub fn flaws_of(version: Version) -> Vec<Flaw> {
        if version.is(Fact::TakesCpusLate) {
            vec![Flaw::LateCpuAllocation]
        } else {
            Vec::new()
        }
    }

    /// The first version of a minor, as upstream has it.
    pub fn of_minor(minor: u32) -> Arc<Self> {
        let version = Version::new(minor, 0);
        Arc::new(Self::new(version, Self::flaws_of(version)))
    }
}

impl Distribution for Plain {
    fn release(&self) -> &str {
        &self.release
    }

    fn kubernetes(&self) -> Version {
        self.version
    }

    fn has(&self, flaw: Flaw) -> bool {
        self.flaws.contains(&flaw)
    }

    fn node_grace(&self) -> Duration {
        Duration::from_secs(if self.version.is(Fact::HasLongerNodeGrace) {
            50
        } else {
            40
        })
    }

    fn os(&self) -> Os {
        Os {
            name: "Linux".to_owned(),
            kernel: "6.1.0",
            realtime_kernel: "6.1.0-rt",
            cgroup_mode: if self.version.is(Fact::SupportsCgroupV2) {
                CgroupMode::V2
            } else {
                CgroupMode::V1
            },
            kubelet_config: "/var/lib/kubelet/config.yaml",
            max_pods: 110,
            cni_directory: None,
        }
    }

    fn node_labels(&self, role: Role) -> Vec<(&'static str, &'static str)> {
        let of_masters = [
            (MASTER, Fact::MastersHaveMasterLabel),
            (CONTROL_PLANE, Fact::MastersHaveControlPlaneLabel),
        ];
        let given = of_masters
            .into_iter()
            .filter(|(_, fact)| role == Role::Master && self.version.is(*fact));
        given.map(|(key, _)| (key, "")).collect()
    }

    fn master_taints(&self) -> Vec<&'static str> {
        let taints = [
            (MASTER, Fact::MastersHaveMasterTaint),
            (CONTROL_PLANE, Fact::MastersHaveControlPlaneTaint),
        ];
        taints
            .into_iter()
            .filter(|(_, fact)| self.version.is(*fact))
            .map(|(key, _)| key)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_masters_role_is_renamed_in_kubeadms_three_stages() {
        let marks = |minor| {
            let plain = Plain::of_minor(minor);
            let labels: Vec<&str> = plain
                .node_labels(Role::Master)
                .into_iter()
                .map(|(key, _)| key)
                .collect();
            (labels, plain.master_taints())
        };
        assert_eq!(marks(19), (vec![MASTER], vec![MASTER]));
        assert_eq!(marks(20), (vec![MASTER, CONTROL_PLANE], vec![MASTER]));
        assert_eq!(
            marks(24),
            (vec![CONTROL_PLANE], vec![MASTER, CONTROL_PLANE])
        );
        assert_eq!(marks(25), (vec![CONTROL_PLANE], vec![CONTROL_PLANE]));
        assert!(Plain::of_minor(34).node_labels(Role::Worker).is_empty());
    }
}
