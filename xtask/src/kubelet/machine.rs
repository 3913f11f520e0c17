//! The files of `/sys` and `/proc` from which a kubelet learns what machine it is on, written for a
//! made-up one.
//!
//! They describe the CPUs, the NUMA nodes with their memory, and the hugepages. They are written to
//! a temporary folder, and the jail mounts them over the real ones. So one small machine can stand
//! for any hardware.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kubestage_node_types::CpuSet;

use super::case::{Hardware, MEMORY_GIB};

const CPUS: &str = "sys/devices/system/cpu";
const NODES: &str = "sys/devices/system/node";
const HUGEPAGES: &str = "sys/kernel/mm/hugepages";
const PAGE_SIZES: [(&str, &str); 2] = [("2Mi", "hugepages-2048kB"), ("1Gi", "hugepages-1048576kB")];
/// A kubelet would set these on the real machine. Told to protect the kernel's defaults, it only
/// compares them.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

/// Writes the files beneath `root`. Gives each file or folder with the path at which the kubelet
/// must see it.
pub fn write(root: &Path, hardware: &Hardware, boot_id: &str) -> Result<Vec<(PathBuf, String)>> {
    let files = Files(root);
    files.cpus(hardware)?;
    files.numa_nodes(hardware)?;
    files.hugepages(HUGEPAGES, hardware, hardware.numa_nodes)?;
    let kibibytes = MEMORY_GIB << 20;
    let memory = ["MemTotal", "MemFree", "MemAvailable"]
        .map(|line| format!("{line}: {kibibytes} kB\n"))
        .concat();
    files.put(
        "proc/meminfo",
        format!("{memory}SwapTotal: 0 kB\nSwapFree: 0 kB"),
    )?;

    let mut paths = [CPUS, NODES, HUGEPAGES, "proc/cpuinfo", "proc/meminfo"]
        .map(str::to_owned)
        .to_vec();
    for (name, value) in KERNEL_SETTINGS
        .into_iter()
        .chain([("kernel/random/boot_id", boot_id)])
    {
        let path = format!("proc/sys/{name}");
        files.put(&path, value)?;
        paths.push(path);
    }
    let mut views: Vec<_> = paths
        .iter()
        .map(|path| (root.join(path), format!("/{path}")))
        .collect();
    // An old kubelet looks for the CPUs there.
    views.push((root.join(CPUS), "/sys/bus/cpu/devices".to_owned()));
    Ok(views)
}

struct Files<'a>(&'a Path);

impl Files<'_> {
    fn put(&self, path: &str, text: impl std::fmt::Display) -> Result<()> {
        let file = self.0.join(path);
        fs::create_dir_all(file.parent().unwrap_or(self.0))?;
        Ok(fs::write(file, format!("{text}\n"))?)
    }

    fn cpus(&self, hardware: &Hardware) -> Result<()> {
        for list in ["online", "present", "possible"] {
            self.put(&format!("{CPUS}/{list}"), CpuSet::first(hardware.cpus))?;
        }
        let mut cpuinfo = String::new();
        for cpu in 0..hardware.cpus {
            let core = hardware.core_of(cpu);
            let socket = hardware.socket_of(cpu);
            let node = hardware.numa_node_of(cpu);
            let folder = format!("{CPUS}/cpu{cpu}");
            self.put(&format!("{folder}/topology/core_id"), core)?;
            self.put(&format!("{folder}/topology/physical_package_id"), socket)?;
            fs::create_dir(self.0.join(&folder).join("cache"))?;
            symlink(
                format!("/{NODES}/node{node}"),
                self.0.join(format!("{folder}/node{node}")),
            )?;
            cpuinfo += &format!(
                "processor\t: {cpu}\nvendor_id\t: GenuineIntel\ncpu MHz\t\t: 2000.000\nphysical id\t: {socket}\ncore id\t\t: {core}\n\n"
            );
        }
        self.put("proc/cpuinfo", cpuinfo)
    }

    fn numa_nodes(&self, hardware: &Hardware) -> Result<()> {
        let count = hardware.numa_nodes;
        self.put(&format!("{NODES}/online"), CpuSet::first(count))?;
        let socket_of = |node: u32| node * hardware.sockets / count;
        for node in 0..count {
            let folder = format!("{NODES}/node{node}");
            let cpus: CpuSet = (0..hardware.cpus)
                .filter(|cpu| hardware.numa_node_of(*cpu) == node)
                .collect();
            self.put(&format!("{folder}/cpulist"), &cpus)?;
            for cpu in cpus.iter() {
                symlink(
                    format!("../../cpu/cpu{cpu}"),
                    self.0.join(format!("{folder}/cpu{cpu}")),
                )?;
            }
            let kibibytes = (MEMORY_GIB << 20) / u64::from(count);
            self.put(
                &format!("{folder}/meminfo"),
                format!("Node {node} MemTotal: {kibibytes} kB"),
            )?;
            let distance = |other| match other {
                _ if other == node => "10",
                _ if socket_of(other) == socket_of(node) => "12",
                _ => "32",
            };
            self.put(
                &format!("{folder}/distance"),
                (0..count).map(distance).collect::<Vec<_>>().join(" "),
            )?;
            self.hugepages(&format!("{folder}/hugepages"), hardware, 1)?;
        }
        Ok(())
    }

    /// The hugepages of so many NUMA `nodes`.
    fn hugepages(&self, folder: &str, hardware: &Hardware, nodes: u32) -> Result<()> {
        for (size, name) in PAGE_SIZES {
            let pages = hardware
                .hugepages
                .filter(|pages| pages.size == size)
                .map_or(0, |pages| pages.on_each_node);
            self.put(
                &format!("{folder}/{name}/nr_hugepages"),
                pages * u64::from(nodes),
            )?;
        }
        Ok(())
    }
}
