//! What the scripts of a performance profile do to a host. None is run.
//!
//! They follow `assets/performanceprofile/scripts` of openshift/cluster-node-tuning-operator. A script is known by its
//! file's name, and by naming the kernel's file that it writes: one that has been emptied does nothing.

use kubestage_kubernetes::host::{File, System};
use kubestage_openshift::CpuSet;

use super::unit::{Unit, file_name};
use crate::CgroupMode;

/// In the order in which they take effect: the cpusets are cut from the CPUs that remain online.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Script {
    SetCpusOffline,
    AllocateHugepages,
    ConfigureCpusets,
}

impl Script {
    pub fn recognize(path: &str, file: &File) -> Option<Self> {
        let (script, written) = match file_name(path) {
            "set-cpus-offline.sh" => (Self::SetCpusOffline, "/online"),
            "hugepages-allocation.sh" => (Self::AllocateHugepages, "nr_hugepages"),
            "cpuset-configure.sh" => (Self::ConfigureCpusets, "cpuset.cpus"),
            _ => return None,
        };
        file.text().contains(written).then_some(script)
    }

    /// The error is why the script fails.
    pub fn run(self, system: &mut System, unit: &Unit) -> Result<(), String> {
        match self {
            Self::SetCpusOffline => set_cpus_offline(system, &unit.variable("OFFLINE_CPUS")?),
            Self::AllocateHugepages => allocate_hugepages(system, unit),
            Self::ConfigureCpusets => configure_cpusets(system),
        }
    }
}

fn allocate_hugepages(system: &mut System, unit: &Unit) -> Result<(), String> {
    let count: i64 = unit.variable("HUGEPAGES_COUNT")?;
    let kibibytes: i64 = unit.variable("HUGEPAGES_SIZE")?;
    let id: usize = unit.variable("NUMA_NODE")?;
    let size = system.hugepage_sizes().find(|(.., bytes)| bytes >> 10 == kibibytes);
    let (size, ..) = size.ok_or_else(|| format!("there are no hugepages of {kibibytes} kB"))?;
    let node = system.memory.get_mut(id).ok_or_else(|| format!("there is no NUMA node {id}"))?;
    if node.set_pages(size, count) {
        Ok(())
    } else {
        Err(format!("NUMA node {id} gave {} of {count} hugepages of {kibibytes} kB", node.pages[size]))
    }
}

fn set_cpus_offline(system: &mut System, cpus: &CpuSet) -> Result<(), String> {
    // CPU 0 has no `online` file on x86, and the script stops at the first CPU that it cannot switch.
    let stuck = cpus.iter().find(|cpu| *cpu == 0 || !system.online.contains(*cpu));
    let switched: CpuSet = cpus.iter().take_while(|cpu| Some(*cpu) != stuck).collect();
    let sets = [&mut system.online, &mut system.isolated, &mut system.init_affinity];
    for set in sets.into_iter().chain(system.cpusets.groups.values_mut()) {
        *set = set.difference(&switched);
    }
    stuck.map_or(Ok(()), |cpu| Err(format!("CPU {cpu} cannot be taken offline")))
}

/// Holds the system's daemons to the CPUs of PID 1, and moves PID 1 in with them.
fn configure_cpusets(system: &mut System) -> Result<(), String> {
    if system.cpusets.mode == CgroupMode::V2 {
        return Ok(());
    }
    for slice in ["/system.slice", "/machine.slice"] {
        system.cpusets.write(slice, &system.init_affinity).map_err(|refusal| format!("{slice}: {refusal}"))?;
    }
    system.cpusets.init = "/system.slice".to_owned();
    Ok(())
}
