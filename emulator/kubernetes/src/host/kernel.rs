//! The files that an emulated machine's kernel shows under `/proc` and `/sys`.
//!
//! They are worked out on demand from the hardware and the booted [`System`], and are never stored
//! on the machine's disk. They cover what tuning software reads: CPUs and their topology, NUMA
//! nodes, hugepages, the command line and the kernel's parameters.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;

use super::{CgroupMode, Layout, System};
use crate::Hardware;

const CPUS: &str = "/sys/devices/system/cpu";
/// The highest frequency of every CPU.
const TOP_KILOHERTZ: u32 = 3_500_000;
const NUMA_NODES: &str = "/sys/devices/system/node";

/// The contents of each file, by path, without the line's end.
pub(crate) fn files(
    hostname: &str,
    hardware: &Hardware,
    system: &System,
) -> BTreeMap<String, String> {
    let mut files = system.sysctl_files();
    files.extend(descriptions(hostname, hardware, system));
    files
}

/// The files that describe the machine. They are all of [`files`] but the kernel's parameters.
pub(crate) fn descriptions(
    hostname: &str,
    hardware: &Hardware,
    system: &System,
) -> BTreeMap<String, String> {
    let mut files = hardware.processor_files(&system.online);
    let mut add = |path: &str, contents: &dyn std::fmt::Display| {
        drop(files.insert(path.into(), contents.to_string()))
    };
    add("/proc/cmdline", &system.cmdline());
    add("/proc/sys/kernel/hostname", &hostname);
    add("/proc/sys/kernel/osrelease", &system.kernel_release());
    add("/proc/sys/kernel/random/boot_id", &system.boot_id);
    add(
        "/sys/kernel/mm/transparent_hugepage/enabled",
        &"[always] madvise never",
    );
    if system.is_realtime() {
        add("/sys/kernel/realtime", &1);
    }
    if system.cpusets.mode == CgroupMode::V2 {
        add(
            "/sys/fs/cgroup/cgroup.controllers",
            &"cpuset cpu io memory hugetlb pids",
        );
    }

    let present = CpuSet::first(hardware.cpus);
    let layout = Layout::of(hardware).keep_only(&system.online);
    add(&format!("{CPUS}/possible"), &present);
    add(&format!("{CPUS}/present"), &present);
    add(&format!("{CPUS}/online"), &system.online);
    add(
        &format!("{CPUS}/offline"),
        &present.difference(&system.online),
    );
    add(&format!("{CPUS}/isolated"), &system.isolated);
    for (number, cpu) in &layout.0 {
        let folder = format!("{CPUS}/cpu{number}");
        add(&format!("{folder}/online"), &1);
        add(
            &format!("{CPUS}/cpufreq/policy{number}/scaling_max_freq"),
            &TOP_KILOHERTZ,
        );
        add(&format!("{folder}/topology/core_id"), &cpu.core);
        add(
            &format!("{folder}/topology/physical_package_id"),
            &cpu.socket,
        );
        add(
            &format!("{folder}/topology/thread_siblings_list"),
            &layout.cpus_where(|other| other.core == cpu.core),
        );
    }

    add(
        &format!("{NUMA_NODES}/online"),
        &CpuSet::first(hardware.numa_nodes),
    );
    for (number, memory) in (0..).zip(&system.memory) {
        let folder = format!("{NUMA_NODES}/node{number}");
        add(
            &format!("{folder}/cpulist"),
            &layout.cpus_where(|cpu| cpu.numa == number),
        );
        add(
            &format!("{folder}/meminfo"),
            &format!("Node {number} MemTotal: {} kB", memory.bytes >> 10),
        );
        for (size, _, bytes) in system.hugepage_sizes() {
            let pages = format!("hugepages/hugepages-{}kB/nr_hugepages", bytes >> 10);
            add(&format!("{folder}/{pages}"), &memory.pages[size]);
            add(&format!("/sys/kernel/mm/{pages}"), &system.pages(size));
        }
    }
    files
}
