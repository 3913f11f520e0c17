//! The webhook's rules about processors and their page sizes.
//!
//! The selected nodes must be alike, so the first one stands for all. Without a node, whatever some
//! architecture supports is allowed. The messages are those of OpenShift's webhook.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/apis/performanceprofile/v2/performanceprofile_validation.go`.

use k8s_openapi::api::core::v1::{Node, NodeSystemInfo};
use kubestage_openshift::performance::latest::{HardwareTuning, PerformanceProfile};

use super::Causes;
use crate::generate;

const X86: &str = "amd64";
const ARM: &str = "arm64";

/// The sizes of huge pages that a profile may name, and what to say of any other.
pub(super) struct PageSizes {
    pub allowed: &'static [&'static str],
    pub why_not: String,
    pub why_not_default: String,
}

impl PageSizes {
    pub fn of_x86_only() -> Self {
        Self {
            allowed: &["1G", "2M"],
            why_not: "the size must be 1G or 2M".into(),
            why_not_default: "must be 1G or 2M".into(),
        }
    }

    pub fn of(profile: &PerformanceProfile, node: Option<&Node>) -> Self {
        let kernel = profile.spec.kernel_page_size.as_deref().unwrap_or("4k");
        let allowed: &[&str] = match (node.map(architecture), kernel) {
            (Some(X86), _) => &["2M", "1G"],
            (Some(ARM), "4k") => &["64k", "2M", "32M", "1G"],
            (Some(ARM), "64k") => &["2M", "512M", "16G"],
            (Some(ARM), _) => &[],
            _ => &["64k", "2M", "32M", "512M", "1G", "16G"],
        };
        let list = format!(
            "huge page sizes for the selected kernel page size {kernel} are: [{}]",
            allowed.join(" ")
        );
        Self {
            allowed,
            why_not: format!("The compatible {list}"),
            why_not_default: format!("The compatible default {list}"),
        }
    }
}

fn info(node: &Node) -> Option<&NodeSystemInfo> {
    node.status.as_ref()?.node_info.as_ref()
}

fn architecture(node: &Node) -> &str {
    info(node).map_or("", |info| &info.architecture)
}

fn cpus(node: &Node) -> &str {
    let capacity = node
        .status
        .as_ref()
        .and_then(|status| status.capacity.as_ref()?.get("cpu"));
    capacity.map_or("0", |cpus| &cpus.0)
}

fn machine_id(node: &Node) -> &str {
    info(node).map_or("", |info| &info.machine_id)
}

impl Causes {
    /// Checks that the nodes have the same architecture and number of CPUs, since one set of kernel
    /// arguments must suit them all.
    pub(super) fn nodes_alike(&mut self, profile: &PerformanceProfile, nodes: &[Node]) {
        let Some(first) = nodes.first() else { return };
        let mut problems = Vec::new();
        if architecture(first).is_empty() {
            problems.push(format!(
                "Failed to detect architecture for node {}",
                machine_id(first)
            ));
        } else {
            problems.extend(odd_ones(nodes, "architecture", architecture));
        }
        problems.extend(odd_ones(nodes, "CPU capacity", cpus));
        for why in problems {
            self.invalid("nodeSelector", &profile.spec.node_selector, &why);
        }
    }

    pub(super) fn kernel_page_size(&mut self, profile: &PerformanceProfile, node: Option<&Node>) {
        let Some(size) = profile.spec.kernel_page_size.as_deref() else {
            return;
        };
        let why = match (node.map(architecture), size) {
            (_, "4k") => return,
            (Some(X86), _) => "KernelPageSize should be equal to one of: 4k",
            (Some(ARM), "64k") if generate::wants_real_time_kernel(profile) => {
                "64k pages are not supported on ARM64 with a real-time kernel yet"
            }
            (Some(ARM), other) if other != "64k" => "KernelPageSize should be equal to one of: 64k",
            _ => return,
        };
        self.invalid("kernelPageSize", &size, why);
    }

    pub(super) fn frequencies(&mut self, limits: &HardwareTuning) {
        let Some((isolated, reserved)) = limits.isolated_cpu_freq.zip(limits.reserved_cpu_freq)
        else {
            let given = serde_json::json!(limits);
            let why = "both isolated and reserved cpu frequency must be declared";
            return self.invalid("hardwareTuning", &format_args!("{given}"), why);
        };
        for (set, frequency) in [("isolated", isolated), ("reserved", reserved)] {
            if frequency == 0 {
                let why = format!("{set} cpu frequency can not be equal to 0");
                self.invalid(&format!("hardwareTuning.{set}CpuFreq"), &frequency, &why);
            }
        }
    }
}

/// A complaint about each node that differs from the first.
fn odd_ones(nodes: &[Node], what: &str, read: fn(&Node) -> &str) -> Vec<String> {
    let expected = nodes.first().map_or("", read);
    let odd = nodes.iter().filter(|node| read(node) != expected);
    odd.map(|node| {
        format!(
            "Node {} has {what} {} but was expecting {expected}",
            machine_id(node),
            read(node)
        )
    })
    .collect()
}
