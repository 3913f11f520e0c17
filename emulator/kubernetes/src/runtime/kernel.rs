//! The files that an emulated machine's kernel shows under `/proc` and `/sys`.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;

use crate::Hardware;
use crate::host::{CgroupMode, HUGEPAGE_SIZES, Layout, System};

/// The kernel parameters that exist, each with its value before anything sets it.
const SYSCTLS: &str = include_str!("sysctls.txt");
const CPUS: &str = "/sys/devices/system/cpu";
const NUMA_NODES: &str = "/sys/devices/system/node";

/// As in sysctl(8), a slash in a name stands for a dot in the path, and a dot for a slash.
fn swap_separators(text: &str) -> String {
    text.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

pub(super) fn sysctl_path(name: &str) -> String {
    let is_path = name.chars().find(|letter| matches!(letter, '.' | '/')) == Some('/');
    format!("/proc/sys/{}", if is_path { name.to_owned() } else { swap_separators(name) })
}

pub(super) fn sysctl_name(path: &str) -> Option<String> {
    path.strip_prefix("/proc/sys/").map(swap_separators)
}

/// The contents of each file, by path, without the line's end.
pub(super) fn files(hostname: &str, hardware: &Hardware, system: &System) -> BTreeMap<String, String> {
    let defaults = SYSCTLS.lines().filter_map(|line| line.split_once(" = "));
    let mut files: BTreeMap<_, _> = defaults.map(|(name, value)| (sysctl_path(name), value.to_owned())).collect();
    let mut add = |path: &str, contents: &dyn std::fmt::Display| drop(files.insert(path.into(), contents.to_string()));
    add("/proc/cmdline", &system.cmdline());
    add("/proc/sys/kernel/hostname", &hostname);
    add("/proc/sys/kernel/osrelease", &system.kernel_release());
    add("/proc/sys/kernel/random/boot_id", &system.boot_id);
    add("/sys/kernel/mm/transparent_hugepage/enabled", &"[always] madvise never");
    if system.deployment.kernel_type == "realtime" {
        add("/sys/kernel/realtime", &1);
    }
    if system.cpusets.mode == CgroupMode::V2 {
        add("/sys/fs/cgroup/cgroup.controllers", &"cpuset cpu io memory hugetlb pids");
    }

    let present = CpuSet::first(hardware.cpus);
    let layout = Layout::of(hardware).keep_only(&system.online);
    add(&format!("{CPUS}/possible"), &present);
    add(&format!("{CPUS}/present"), &present);
    add(&format!("{CPUS}/online"), &system.online);
    add(&format!("{CPUS}/offline"), &present.difference(&system.online));
    add(&format!("{CPUS}/isolated"), &system.isolated);
    for (number, cpu) in &layout.0 {
        let folder = format!("{CPUS}/cpu{number}");
        add(&format!("{folder}/online"), &1);
        add(&format!("{folder}/topology/core_id"), &cpu.core);
        add(&format!("{folder}/topology/physical_package_id"), &cpu.socket);
        add(&format!("{folder}/topology/thread_siblings_list"), &layout.cpus_where(|other| other.core == cpu.core));
    }

    add(&format!("{NUMA_NODES}/online"), &CpuSet::first(hardware.numa_nodes));
    for (number, memory) in (0..).zip(&system.memory) {
        let folder = format!("{NUMA_NODES}/node{number}");
        add(&format!("{folder}/cpulist"), &layout.cpus_where(|cpu| cpu.numa == number));
        add(&format!("{folder}/meminfo"), &format!("Node {number} MemTotal: {} kB", memory.bytes >> 10));
        for (size, (_, bytes)) in HUGEPAGE_SIZES.into_iter().enumerate() {
            let pages = format!("hugepages/hugepages-{}kB/nr_hugepages", bytes >> 10);
            add(&format!("{folder}/{pages}"), &memory.pages[size]);
            add(&format!("/sys/kernel/mm/{pages}"), &system.pages(size));
        }
    }
    files
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_dot_in_an_interface_name_survives_the_way_to_a_path_and_back() {
        let name = "net.ipv4.conf.eth0/7.rp_filter";
        assert_eq!(super::sysctl_path(name), "/proc/sys/net/ipv4/conf/eth0.7/rp_filter");
        assert_eq!(super::sysctl_name(&super::sysctl_path(name)).unwrap(), name);
    }
}
