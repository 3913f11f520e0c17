//! The cluster's network, reduced to what a node's readiness depends on.
//!
//! A kubelet reports its node as ready only once there is a CNI configuration, and that file is
//! lost at each boot. The DaemonSet `multus` writes it again, so whatever keeps that pod from
//! starting keeps the node from becoming ready.
//!
//! Upstream: `openshift/cluster-network-operator/bindata/network/multus/multus.yaml`.
//!
//! Differences: there is no network operator, and the pod sets up no networks.

use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::Key;
use serde_json::json;

use super::distribution::CNI_DIRECTORY;
use super::partitioning;
use super::restore::Faked;
use crate::{BoxError, Component, ManifestFile, Program, Release};

const NAMESPACE: &str = "openshift-multus";
const IMAGE: &str = "kubestage.invalid/multus";
const CONFIGURATION: &str =
    r#"{"cniVersion": "0.3.1", "name": "multus-cni-network", "type": "multus"}"#;

fn configuration_path() -> String {
    format!("{CNI_DIRECTORY}/00-multus.conf")
}

/// Writes the file that the pod would have written, for a dump's machine that is already running.
pub(super) fn write_configuration(machine: &Machine) {
    machine.write_file(&configuration_path(), 0o644, CONFIGURATION);
}

pub(super) fn faked() -> Faked {
    Faked {
        workload: Key::new(NAMESPACE, "multus"),
        container: "kube-multus",
        image: format!("{IMAGE}:1"),
    }
}

/// The DaemonSet `multus`. A node is not ready until its pod has started since the last boot.
pub(crate) struct Multus;

impl Component for Multus {
    fn name(&self) -> &str {
        "multus"
    }

    fn manifests(&self, _: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let items = json!([
            {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {
                    "name": NAMESPACE,
                    "labels": {"pod-security.kubernetes.io/enforce": "privileged"},
                    "annotations": partitioning::namespace_annotations(),
                },
            },
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "multus", "namespace": NAMESPACE}},
            {
                "apiVersion": "apps/v1",
                "kind": "DaemonSet",
                "metadata": {"name": "multus", "namespace": NAMESPACE},
                "spec": {
                    "selector": {"matchLabels": {"app": "multus"}},
                    "template": {
                        "metadata": {
                            "labels": {"app": "multus"},
                            "annotations": partitioning::pod_annotations()
                        },
                        "spec": {
                            "hostNetwork": true,
                            "nodeSelector": {Machine::LABEL: "true"},
                            "priorityClassName": "system-node-critical",
                            "serviceAccountName": "multus",
                            "tolerations": [{"operator": "Exists"}],
                            "containers": [{
                                "name": "kube-multus",
                                "image": format!("{IMAGE}:1"),
                                "resources": {"requests": {"memory": "65Mi"}},
                            }],
                        },
                    },
                },
            },
        ]);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        Ok(vec![ManifestFile::of(
            "0000_70_network_multus.yaml",
            &list,
        )?])
    }

    fn program(&self, image: &str) -> Option<Program> {
        image.starts_with(IMAGE).then(|| {
            Program::new(|container| async move {
                let path = configuration_path();
                container.host().write_file(&path, CONFIGURATION)?;
                container.log(format!("Wrote {path}"));
                std::future::pending().await
            })
        })
    }
}
