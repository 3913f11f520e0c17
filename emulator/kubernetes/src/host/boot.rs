//! What the kernel makes of its hardware and its command line.
//!
//! [`System::start`] reads the kernel arguments that Kubernetes and tuning care about: those that
//! take CPUs offline or isolate them, reserve hugepages, and choose the version of cgroups. It
//! ignores any other argument and any value that it cannot read. The platform then starts the
//! units, which may change the [`System`] further.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;

use super::cgroup::Cpusets;
use super::{CgroupMode, Deployment, Layout};
use crate::distribution::Os;
use crate::{Architecture, Hardware};

/// The sizes of hugepages that some kernel has, as Kubernetes names them and in bytes.
pub const HUGEPAGE_SIZES: [(&str, i64); 6] = [
    ("2Mi", 2 << 20),
    ("1Gi", 1 << 30),
    ("64Ki", 64 << 10),
    ("32Mi", 32 << 20),
    ("512Mi", 512 << 20),
    ("16Gi", 16 << 30),
];
/// What the kernel keeps on each NUMA node, which can never become hugepages.
const KERNEL_MEMORY: i64 = 512 << 20;

/// One NUMA node's memory.
#[derive(Clone, Debug)]
pub struct NumaMemory {
    /// Hugepages included.
    pub bytes: i64,
    /// How many pages there are of each of [`HUGEPAGE_SIZES`].
    pub pages: [i64; HUGEPAGE_SIZES.len()],
}

impl NumaMemory {
    pub fn hugepage_bytes(&self) -> i64 {
        self.pages
            .iter()
            .zip(HUGEPAGE_SIZES)
            .map(|(count, (_, size))| count * size)
            .sum()
    }

    /// Sets the number of pages of one size, as far as memory allows. Returns whether it has
    /// reached `count`.
    pub fn set_pages(&mut self, size: usize, count: i64) -> bool {
        let (_, page_bytes) = HUGEPAGE_SIZES[size];
        self.pages[size] = 0;
        let free_bytes = self.bytes - KERNEL_MEMORY - self.hugepage_bytes();
        self.pages[size] = count.clamp(0, free_bytes / page_bytes);
        self.pages[size] == count
    }
}

/// A booted machine. Nothing here changes until the next boot.
#[derive(Clone, Debug)]
pub struct System {
    pub deployment: Deployment,
    /// The image of `deployment`.
    pub os: Os,
    pub architecture: Architecture,
    pub boot_id: String,
    pub online: CpuSet,
    /// The CPUs that `isolcpus` names.
    pub isolated: CpuSet,
    /// The CPUs that PID 1 may run on.
    pub init_affinity: CpuSet,
    pub memory: Vec<NumaMemory>,
    pub cpusets: Cpusets,
    /// Why each failed unit failed.
    pub failed_units: BTreeMap<String, String>,
    /// The enabled units whose effect is not emulated.
    pub unmodelled_units: Vec<String>,
}

impl System {
    /// The system as the kernel hands it to systemd.
    pub fn start(hardware: &Hardware, deployment: Deployment, boot_id: String) -> Self {
        let last = |name| deployment.values(name).next_back();
        let layout = Layout::of(hardware);
        let mut online = layout.all();
        if deployment
            .kernel_arguments
            .iter()
            .any(|word| word == "nosmt" || word == "nosmt=force")
        {
            online = layout.first_threads();
        }
        if let Some(most) = last("nr_cpus").and_then(|count| count.parse::<usize>().ok()) {
            online = online.iter().take(most.max(1)).collect();
        }
        let (isolated, unbalanced) = last("isolcpus").map(isolcpus).unwrap_or_default();
        let affinity = last("systemd.cpu_affinity").and_then(|list| list.parse::<CpuSet>().ok());
        let init_affinity = match affinity.map(|cpus| cpus.intersection(&online)) {
            Some(cpus) if !cpus.is_empty() => cpus,
            _ if unbalanced && !online.is_subset(&isolated) => online.difference(&isolated),
            _ => online.clone(),
        };
        let unified = last("systemd.unified_cgroup_hierarchy")
            .map(|value| !["0", "false", "no"].contains(&value));
        let os = deployment.distribution.os();
        let mode = match unified {
            Some(true) => CgroupMode::V2,
            Some(false) => CgroupMode::V1,
            None => os.cgroup_mode,
        };
        Self {
            os,
            architecture: hardware.architecture,
            boot_id,
            isolated: isolated.intersection(&online),
            init_affinity,
            memory: boot_memory(hardware, &deployment),
            cpusets: Cpusets::new(mode, &online),
            online,
            failed_units: BTreeMap::new(),
            unmodelled_units: Vec::new(),
            deployment,
        }
    }

    /// What `uname -r` prints.
    pub fn kernel_release(&self) -> String {
        let kernel = if self.is_realtime() {
            self.os.realtime_kernel
        } else {
            self.os.kernel
        };
        let flavour = if has_large_pages(self.architecture, &self.deployment) {
            "+64k"
        } else {
            ""
        };
        format!("{kernel}.{}{flavour}", self.architecture.kernel_name())
    }

    pub fn is_realtime(&self) -> bool {
        self.deployment.kernel_type == "realtime"
    }

    /// The sizes of hugepages that this kernel has: the place of each in [`HUGEPAGE_SIZES`], its
    /// name and its bytes.
    pub fn hugepage_sizes(&self) -> impl Iterator<Item = (usize, &'static str, i64)> + use<> {
        offered_sizes(self.architecture, &self.deployment)
    }

    /// What `/proc/cmdline` holds.
    pub fn cmdline(&self) -> String {
        let arguments: String = self
            .deployment
            .kernel_arguments
            .iter()
            .flat_map(|word| [" ", word])
            .collect();
        format!(
            "BOOT_IMAGE=/vmlinuz-{} root=LABEL=root rw{arguments}",
            self.kernel_release()
        )
    }

    /// The layout of the CPUs that are online.
    pub fn layout(&self, hardware: &Hardware) -> Layout {
        Layout::of(hardware).keep_only(&self.online)
    }

    /// How many pages of one of [`HUGEPAGE_SIZES`] there are in all.
    pub fn pages(&self, size: usize) -> i64 {
        self.memory.iter().map(|node| node.pages[size]).sum()
    }
}

/// The CPUs of `isolcpus=[FLAG,...]LIST`, and whether they leave the scheduler's domains. A list
/// that cannot be read isolates no CPU.
fn isolcpus(value: &str) -> (CpuSet, bool) {
    let (flags, list) = value.split_at(
        value
            .find(|c: char| c.is_ascii_digit())
            .unwrap_or(value.len()),
    );
    (
        list.parse().unwrap_or_default(),
        flags.is_empty() || flags.contains("domain"),
    )
}

fn has_large_pages(architecture: Architecture, deployment: &Deployment) -> bool {
    architecture == Architecture::Arm64 && deployment.kernel_type == "64k-pages"
}

/// The sizes of hugepages that a kernel has, with the default first. Source:
/// `Documentation/arch/arm64/hugetlbpage.rst` of Linux.
fn offered_sizes(
    architecture: Architecture,
    deployment: &Deployment,
) -> impl Iterator<Item = (usize, &'static str, i64)> + use<> {
    let names: &[&str] = match architecture {
        _ if has_large_pages(architecture, deployment) => &["512Mi", "2Mi", "16Gi"],
        Architecture::Arm64 => &["2Mi", "64Ki", "32Mi", "1Gi"],
        _ => &["2Mi", "1Gi"],
    };
    let places = names
        .iter()
        .filter_map(|name| HUGEPAGE_SIZES.iter().position(|(known, _)| known == name));
    places.map(|size| (size, HUGEPAGE_SIZES[size].0, HUGEPAGE_SIZES[size].1))
}

/// The bytes of a size such as `2M` or `2048kB`.
fn parse_size(text: &str) -> Option<i64> {
    let text = text.to_ascii_uppercase();
    let text = text.trim_end_matches('B');
    let shifts = [("K", 10), ("M", 20), ("G", 30), ("", 0)];
    let (number, shift) = shifts
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    number.parse::<i64>().ok()?.checked_mul(1 << shift)
}

/// The memory of each NUMA node, with the hugepages that the kernel arguments reserve.
///
/// Each `hugepages=` belongs to the size that is named before it, or else to the default size. Only
/// the first for a size counts.
fn boot_memory(hardware: &Hardware, deployment: &Deployment) -> Vec<NumaMemory> {
    let nodes = i64::from(hardware.numa_nodes);
    let empty = NumaMemory {
        bytes: hardware.memory.signed() / nodes,
        pages: Default::default(),
    };
    let mut memory = vec![empty; nodes as usize];
    let offered = || offered_sizes(hardware.architecture, deployment);
    let page_size = |text: &str| {
        offered()
            .find(|(.., bytes)| Some(*bytes) == parse_size(text))
            .map(|(size, ..)| size)
    };
    let kernels_default = offered().next().map(|(size, ..)| size);
    let mut size = deployment
        .values("default_hugepagesz")
        .find_map(page_size)
        .or(kernels_default);
    let mut settled = [false; HUGEPAGE_SIZES.len()];
    for (name, value) in deployment
        .kernel_arguments
        .iter()
        .filter_map(|word| word.split_once('='))
    {
        match (name, size) {
            ("hugepagesz" | "default_hugepagesz", _) => size = page_size(value),
            ("hugepages", Some(size)) if !settled[size] => {
                settled[size] = true;
                for (id, node) in (0..).zip(&mut memory) {
                    node.set_pages(size, pages_on_node(value, id, nodes));
                }
            }
            _ => {}
        }
    }
    memory
}

/// How many pages `hugepages=VALUE` gives to NUMA node `id` of `nodes`. The value is a total to
/// share out, or a list such as `0:4,1:2`.
fn pages_on_node(value: &str, id: i64, nodes: i64) -> i64 {
    if let Ok(total) = value.parse::<u32>().map(i64::from) {
        return total / nodes + i64::from(id < total % nodes);
    }
    let prefix = format!("{id}:");
    value
        .split(',')
        .find_map(|pair| pair.strip_prefix(&prefix)?.parse().ok())
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plain::Plain;

    /// Kubernetes 1.`minor` on 8 CPUs in 4 cores and 16Gi, on 2 NUMA nodes.
    fn boot(minor: u32, arguments: &str) -> System {
        let hardware = Hardware {
            cpus: 8,
            threads_per_core: 2,
            numa_nodes: 2,
            ..Hardware::default()
        };
        System::start(
            &hardware,
            Deployment::stock(Plain::of_minor(minor)).with_arguments(&[arguments]),
            String::new(),
        )
    }

    #[test]
    fn hugepages_follow_the_order_of_the_arguments_and_fit_in_memory() {
        for (arguments, expected) in [
            ("hugepages=5", [[3, 0], [2, 0]]),
            ("hugepages=2 default_hugepagesz=1G", [[0, 1], [0, 1]]),
            (
                "default_hugepagesz=1G hugepagesz=2M hugepages=4 hugepagesz=1G hugepages=1",
                [[2, 1], [2, 0]],
            ),
            ("hugepagesz=1G hugepages=1:3", [[0, 0], [0, 3]]),
            ("hugepagesz=1G hugepages=100", [[0, 7], [0, 7]]),
            (
                "hugepagesz=3M hugepages=8 hugepagesz=2M hugepages=-1",
                [[0, 0], [0, 0]],
            ),
        ] {
            let pages: Vec<_> = boot(28, arguments)
                .memory
                .iter()
                .map(|node| [node.pages[0], node.pages[1]])
                .collect();
            assert_eq!(pages, expected, "{arguments}");
        }
    }

    #[test]
    fn the_sizes_of_hugepages_on_arm_follow_the_size_of_the_kernels_pages() {
        let pages = |kernel_type: &str| {
            let hardware = Hardware {
                architecture: Architecture::Arm64,
                ..Hardware::default()
            };
            let stock = Deployment {
                kernel_type: kernel_type.into(),
                ..Deployment::stock(Plain::of_minor(34))
            };
            let deployment = stock.with_arguments(&["hugepages=2 hugepagesz=32M hugepages=3"]);
            let system = System::start(&hardware, deployment, String::new());
            system
                .hugepage_sizes()
                .map(|(size, name, _)| (name, system.pages(size)))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            pages("default"),
            [("2Mi", 2), ("64Ki", 0), ("32Mi", 3), ("1Gi", 0)]
        );
        assert_eq!(pages("64k-pages"), [("512Mi", 2), ("2Mi", 0), ("16Gi", 0)]);
    }

    #[test]
    fn the_cgroup_mode_is_the_last_argument_or_the_default_of_the_image() {
        let v1 = "systemd.unified_cgroup_hierarchy=1 systemd.unified_cgroup_hierarchy=0";
        let modes =
            [(24, ""), (28, ""), (28, v1)].map(|(minor, words)| boot(minor, words).cpusets.mode);
        assert_eq!(modes, [CgroupMode::V1, CgroupMode::V2, CgroupMode::V1]);
    }

    #[test]
    fn pid_1_keeps_off_isolated_domains_and_offline_siblings() {
        let affinity = |arguments| boot(28, arguments).init_affinity.to_string();
        assert_eq!(affinity("isolcpus=managed_irq,2-7"), "0-7");
        assert_eq!(affinity("isolcpus=domain,managed_irq,2-7"), "0-1");
        assert_eq!(affinity("nosmt systemd.cpu_affinity=0,1,3,4"), "0-1,3");
    }
}
