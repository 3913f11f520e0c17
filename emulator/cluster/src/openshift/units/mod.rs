//! The systemd units whose effect is modelled. A unit is known by its name and its environment; no script runs.

#[allow(dead_code)]
pub(super) mod stock;
#[allow(dead_code)]
pub(super) mod syntax;

use std::collections::BTreeMap;

use kubestage_kubernetes::host::{HUGEPAGE_SIZES, System};
use kubestage_openshift::CpuSet;

use crate::CgroupMode;

/// Units whose work the kubelet fake does itself.
const KUBELET_UNITS: [&str; 3] = ["crio.service", "kubelet.service", "kubelet-auto-node-size.service"];

/// Starts the enabled units, each given with its text and drop-ins. A failed unit does not stop the boot.
pub(super) fn start(system: &mut System, units: &BTreeMap<String, String>) {
    // The cpusets are cut from the CPUs that remain online.
    let (offlining, others): (Vec<_>, Vec<_>) = units.iter().partition(|(name, _)| *name == "set-cpus-offline.service");
    for (name, text) in offlining.into_iter().chain(others) {
        let outcome = match name.as_str() {
            "set-cpus-offline.service" => set_cpus_offline(system, text),
            "cpuset-configure.service" => configure_cpusets(system),
            name if name.starts_with("hugepages-allocation-") => allocate_hugepages(system, text),
            name if KUBELET_UNITS.contains(&name) => Ok(()),
            _ => {
                system.unmodelled_units.push(name.clone());
                Ok(())
            }
        };
        if let Err(cause) = outcome {
            system.failed_units.insert(name.clone(), cause);
        }
    }
}

/// The last value that the unit's `Environment=` lines give to `name`.
fn variable<T: std::str::FromStr>(unit: &str, name: &str) -> Result<T, String> {
    let lines = unit.lines().filter_map(|line| line.trim().strip_prefix("Environment")?.trim_start().strip_prefix('='));
    let mut assignments = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches(['"', '\'']));
    let value = assignments.rfind(|word| word.split_once('=').is_some_and(|(key, _)| key == name));
    let value = &value.ok_or_else(|| format!("{name} is not set"))?[name.len() + 1..];
    value.trim_matches(['"', '\'']).parse().map_err(|_| format!("{name}={value} is not valid"))
}

fn allocate_hugepages(system: &mut System, unit: &str) -> Result<(), String> {
    let (count, kibibytes, id): (i64, i64, usize) =
        (variable(unit, "HUGEPAGES_COUNT")?, variable(unit, "HUGEPAGES_SIZE")?, variable(unit, "NUMA_NODE")?);
    let size = HUGEPAGE_SIZES.iter().position(|(_, bytes)| bytes >> 10 == kibibytes);
    let size = size.ok_or_else(|| format!("there are no hugepages of {kibibytes} kB"))?;
    let node = system.memory.get_mut(id).ok_or_else(|| format!("there is no NUMA node {id}"))?;
    if node.set_pages(size, count) {
        Ok(())
    } else {
        Err(format!("NUMA node {id} gave {} of {count} hugepages of {kibibytes} kB", node.pages[size]))
    }
}

fn set_cpus_offline(system: &mut System, unit: &str) -> Result<(), String> {
    let cpus: CpuSet = variable(unit, "OFFLINE_CPUS")?;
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

#[cfg(test)]
mod tests {
    use kubestage_kubernetes::host::Deployment;

    use super::*;
    use crate::{Hardware, Release};

    fn run(arguments: &str, units: &[(&str, &str)]) -> System {
        let mut hardware = Hardware::default();
        hardware.cpus = 8;
        hardware.threads_per_core = 2;
        hardware.numa_nodes = 2;
        let deployment = Deployment::stock(Release::default().distribution()).with_arguments(&[arguments]);
        let mut system = System::start(&hardware, deployment, String::new());
        start(&mut system, &units.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())).collect());
        system
    }

    #[test]
    fn a_hugepages_unit_sets_one_node_and_fails_if_memory_is_short() {
        let unit =
            |count| format!("Environment=HUGEPAGES_COUNT={count}\nEnvironment=\"HUGEPAGES_SIZE=1048576\" NUMA_NODE=1");
        let name = "hugepages-allocation-1048576kB-NUMA1.service";
        let system = run("hugepagesz=1G hugepages=2", &[(name, &unit(4))]);
        assert_eq!([system.memory[0].pages, system.memory[1].pages], [[0, 1], [0, 4]]);
        assert!(system.failed_units.is_empty());
        assert_eq!(run("", &[(name, &unit(9))]).failed_units[name], "NUMA node 1 gave 7 of 9 hugepages of 1048576 kB");
    }

    #[test]
    fn cpusets_leave_out_offline_cpus_and_unknown_units_are_listed() {
        let system = run(
            "systemd.unified_cgroup_hierarchy=0 systemd.cpu_affinity=0,1,7",
            &[
                ("cpuset-configure.service", ""),
                ("mine.service", ""),
                ("set-cpus-offline.service", "Environment=OFFLINE_CPUS=6,7"),
            ],
        );
        assert_eq!(system.online.to_string(), "0-5");
        assert_eq!(system.cpusets.groups["/system.slice"].to_string(), "0-1");
        assert_eq!(system.unmodelled_units, ["mine.service"]);
    }
}
