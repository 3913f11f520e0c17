//! What the scripts of a performance profile do to a host.
//!
//! No script is run. One is recognized by its file's name, and by mentioning the kernel's file that
//! it writes, so a script that has been emptied does nothing. Its effect is then applied to the
//! host's model, with the variables of its unit.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/assets/performanceprofile/scripts/set-cpus-offline.sh`,
//! `hugepages-allocation.sh`, `cpuset-configure.sh`.

use kubestage_kubernetes::host::{File, System};
use kubestage_openshift::CpuSet;

use super::unit::{Unit, VariableError, file_name};
use crate::{BoxError, CgroupMode};

/// Why a script fails.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error("there are no hugepages of {0} kB")]
    NoSuchPageSize(i64),
    #[error("there is no NUMA node {0}")]
    NoSuchNumaNode(usize),
    #[error("NUMA node {node} gave {given} of {wanted} hugepages of {kibibytes} kB")]
    TooFewPages {
        node: usize,
        given: i64,
        wanted: i64,
        kibibytes: i64,
    },
    #[error("CPU {0} cannot be taken offline")]
    CpuStaysOnline(u32),
    #[error("{slice}: {cause}")]
    Cpuset {
        slice: &'static str,
        cause: BoxError,
    },
}

/// The known scripts, in the order in which they take effect: the cpusets are cut from the CPUs
/// that remain online.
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

    pub fn run(self, system: &mut System, unit: &Unit) -> Result<(), Error> {
        match self {
            Self::SetCpusOffline => set_cpus_offline(system, &unit.variable("OFFLINE_CPUS")?),
            Self::AllocateHugepages => allocate_hugepages(system, unit),
            Self::ConfigureCpusets => configure_cpusets(system),
        }
    }
}

fn allocate_hugepages(system: &mut System, unit: &Unit) -> Result<(), Error> {
    let count: i64 = unit.variable("HUGEPAGES_COUNT")?;
    let kibibytes: i64 = unit.variable("HUGEPAGES_SIZE")?;
    let id: usize = unit.variable("NUMA_NODE")?;
    let size = system
        .hugepage_sizes()
        .find(|(.., bytes)| bytes >> 10 == kibibytes);
    let (size, ..) = size.ok_or(Error::NoSuchPageSize(kibibytes))?;
    let node = system.memory.get_mut(id).ok_or(Error::NoSuchNumaNode(id))?;
    if node.set_pages(size, count) {
        Ok(())
    } else {
        Err(Error::TooFewPages {
            node: id,
            given: node.pages[size],
            wanted: count,
            kibibytes,
        })
    }
}

fn set_cpus_offline(system: &mut System, cpus: &CpuSet) -> Result<(), Error> {
    // CPU 0 has no `online` file on x86, and the script stops at the first CPU that it cannot
    // switch.
    let stuck = cpus
        .iter()
        .find(|cpu| *cpu == 0 || !system.online.contains(*cpu));
    let switched: CpuSet = cpus.iter().take_while(|cpu| Some(*cpu) != stuck).collect();
    let sets = [
        &mut system.online,
        &mut system.isolated,
        &mut system.init_affinity,
    ];
    for set in sets.into_iter().chain(system.cpusets.groups.values_mut()) {
        *set = set.difference(&switched);
    }
    stuck.map_or(Ok(()), |cpu| Err(Error::CpuStaysOnline(cpu)))
}

/// Confines the system's daemons to the CPUs of PID 1, and moves PID 1 into their slice. It acts
/// only on cgroup v1.
fn configure_cpusets(system: &mut System) -> Result<(), Error> {
    if system.cpusets.mode == CgroupMode::V2 {
        return Ok(());
    }
    for slice in ["/system.slice", "/machine.slice"] {
        system
            .cpusets
            .write(slice, &system.init_affinity)
            .map_err(|cause| Error::Cpuset {
                slice,
                cause: cause.into(),
            })?;
    }
    system.cpusets.init = "/system.slice".to_owned();
    Ok(())
}
