//! What the kubelet makes of its configuration and its machine at the start: capacity, allocatable and the managers.

use std::collections::BTreeMap;

use kubestage_node_types::CpuSet;
use kubestage_node_types::kubelet::KubeletConfiguration;
use kubestage_sim::Quantity;
use serde::Deserialize;

use super::numa::{Amounts, CpuManager, DeviceManager, MEMORY_KINDS, Managers, Mask, MemoryManager, Policy};
use crate::Hardware;
use crate::distribution::{Flaw, KubeletSetup};
use crate::host::{HUGEPAGE_SIZES, Machine, System};
use crate::pod::resources::Resources;

const STORAGE: &str = "ephemeral-storage";
const MAX_NUMA_NODES: u32 = 8;

pub(super) struct Settings {
    pub capacity: Resources,
    pub allocatable: Resources,
    pub allowed_unsafe_sysctls: Vec<String>,
    /// Options that are accepted, and have no effect here.
    pub unmodelled: Vec<String>,
}

impl KubeletSetup {
    /// What the disk and the kubelet's unit say.
    pub(super) fn read(machine: &Machine, system: &System) -> Result<Self, String> {
        let mut setup = Self::default();
        let path = system.os.kubelet_config;
        if let Some(file) = machine.file(path) {
            let unreadable =
                |error: &dyn std::fmt::Display| format!("failed to load kubelet config file {path}: {error}");
            let document = serde_json::from_slice(&file.contents).or_else(|_| serde_saphyr::from_slice(&file.contents));
            setup.config = KubeletConfiguration::parse(&document.map_err(|error| unreadable(&error))?)
                .map_err(|error| unreadable(&error))?;
        }
        system.deployment.distribution.apply_kubelet_flags(machine, &mut setup);
        Ok(setup)
    }

    /// The error is why the kubelet refuses to start.
    pub(super) fn apply(&self, hardware: &Hardware, system: &System) -> Result<(Settings, Managers), String> {
        let config = &self.config;
        let distribution = &system.deployment.distribution;
        let capacity = self.capacity(hardware, system);
        let reserved_cpus = self.reserved_cpus(system)?;
        let mut reserved = Resources::default();
        for (name, text) in config.kube_reserved.iter().chain(&config.system_reserved) {
            reserved.set(name, reserved.get(name).saturating_add(amount(name, text)?));
        }
        if !reserved_cpus.is_empty() {
            reserved.cpu = reserved_cpus.len() as i64 * 1000;
        }
        // Naming one threshold drops the defaults of the others.
        for (signal, name, default) in [("memory.available", "memory", "100Mi"), ("nodefs.available", STORAGE, "10%")] {
            let text = if config.eviction_hard.is_empty() {
                Some(default)
            } else {
                config.eviction_hard.get(signal).map(|text| &**text)
            };
            let threshold = text.map_or(Ok(0), |text| threshold(name, text, capacity.get(name)))?;
            reserved.set(name, reserved.get(name).saturating_add(threshold));
        }
        let mut allocatable = capacity.clone();
        for (name, held_back) in reserved.iter().filter(|(name, _)| *name != "pid") {
            if held_back > capacity.get(name) {
                return Err(format!(
                    "invalid Node Allocatable configuration. Resource \"{name}\" has a reservation of {held_back} but \
                     capacity of {}. Expected capacity >= reservation.",
                    capacity.get(name)
                ));
            }
            allocatable.set(name, capacity.get(name) - held_back);
        }
        allocatable.memory =
            (allocatable.memory - system.memory.iter().map(|node| node.hugepage_bytes()).sum::<i64>()).max(0);

        let mut unmodelled = Vec::new();
        let managers = Managers {
            nodes: Mask::of(0..hardware.numa_nodes),
            policy: self.topology_policy(hardware)?,
            pod_scope: match config.topology_manager_scope.as_deref() {
                None | Some("" | "container") => false,
                Some("pod") => true,
                Some(other) => return Err(format!("unknown topology manager scope: \"{other}\"")),
            },
            cpu: self.cpu_manager(hardware, system, reserved_cpus, reserved.cpu, &mut unmodelled)?,
            memory: self.memory_manager(system, reserved.memory)?,
            devices: devices(hardware),
            late_cpus: distribution.has(Flaw::LateCpuAllocation),
            version: distribution.kubernetes(),
        };
        let sysctls = config.other.get("allowedUnsafeSysctls").and_then(|names| Vec::deserialize(names).ok());
        Ok((
            Settings { capacity, allocatable, allowed_unsafe_sysctls: sysctls.unwrap_or_default(), unmodelled },
            managers,
        ))
    }

    fn capacity(&self, hardware: &Hardware, system: &System) -> Resources {
        let cpu = system.online.len() as i64 * 1000;
        let mut capacity = Resources { cpu, memory: hardware.memory.signed(), others: BTreeMap::new() };
        capacity.set(STORAGE, hardware.disk.signed());
        capacity.set("pods", self.config.max_pods.filter(|pods| *pods > 0).unwrap_or(system.os.max_pods).into());
        for (size, name, bytes) in system.hugepage_sizes() {
            capacity.set(&format!("hugepages-{name}"), system.pages(size) * bytes);
        }
        for device in &hardware.devices {
            capacity.set(&device.name, capacity.get(&device.name) + i64::from(device.count));
        }
        if let Some(resource) = self.management_resource {
            capacity.set(resource, cpu);
        }
        capacity
    }

    fn reserved_cpus(&self, system: &System) -> Result<CpuSet, String> {
        let list = self.config.reserved_system_cpus.as_deref().unwrap_or_default();
        let cpus: CpuSet = list.parse().map_err(|error| format!("unable to parse reserved-cpus list: {error}"))?;
        if !cpus.is_subset(&system.online) {
            return Err(format!("reserved-cpus: {cpus} is not a subset of online-cpus: {}", system.online));
        }
        Ok(cpus)
    }

    fn topology_policy(&self, hardware: &Hardware) -> Result<Policy, String> {
        let name = self.config.topology_manager_policy.as_deref().filter(|name| !name.is_empty()).unwrap_or("none");
        let policy =
            Policy::deserialize(serde_json::Value::from(name)).map_err(|_| format!("unknown policy: \"{name}\""))?;
        let options = self.config.other.get("topologyManagerPolicyOptions");
        let most = options.and_then(|options| options["max-allowable-numa-nodes"].as_str()?.parse().ok());
        let most = most.unwrap_or(MAX_NUMA_NODES);
        if policy != Policy::None && hardware.numa_nodes > most {
            return Err(format!("unsupported on machines with more than {most} NUMA Nodes"));
        }
        Ok(policy)
    }

    fn cpu_manager(
        &self,
        hardware: &Hardware,
        system: &System,
        mut reserved: CpuSet,
        reserved_milli: i64,
        unmodelled: &mut Vec<String>,
    ) -> Result<Option<CpuManager>, String> {
        let options = &self.config.cpu_manager_policy_options;
        match self.config.cpu_manager_policy.as_deref() {
            Some("static") => {}
            None | Some("" | "none") if options.is_empty() => return Ok(None),
            None | Some("" | "none") => return Err(format!("None policy: received unsupported options={options:?}")),
            Some(other) => return Err(format!("unknown policy: \"{other}\"")),
        }
        let layout = system.layout(hardware);
        let version = system.deployment.distribution.kubernetes();
        if reserved.is_empty() {
            let count = reserved_milli.unsigned_abs().div_ceil(1000) as usize;
            reserved = CpuManager::reservation(&layout, count, version).filter(|cpus| !cpus.is_empty()).ok_or(
                "[cpumanager] the static policy requires systemreserved.cpu + kubereserved.cpu to be greater than zero",
            )?;
        }
        let mut manager = CpuManager::new(layout, reserved, version);
        for (name, value) in options {
            let on = match value.as_str() {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => true,
                "0" | "f" | "F" | "false" | "False" | "FALSE" => false,
                _ => return Err(format!("bad value for option \"{name}\": \"{value}\"")),
            };
            match name.as_str() {
                "full-pcpus-only" => manager.full_cores_only = on,
                "strict-cpu-reservation" => manager.strict_reservation = on,
                "align-by-socket"
                | "distribute-cpus-across-cores"
                | "distribute-cpus-across-numa"
                | "prefer-align-cpus-by-uncorecache" => unmodelled.extend(on.then(|| name.clone())),
                _ => return Err(format!("unknown CPU Manager Policy option: \"{name}\"")),
            }
        }
        manager.strict_reservation |= self.management_resource.is_some();
        Ok(Some(manager))
    }

    fn memory_manager(&self, system: &System, reserved: i64) -> Result<Option<MemoryManager>, String> {
        match self.config.memory_manager_policy.as_deref() {
            Some("Static") => {}
            None | Some("" | "None") => return Ok(None),
            Some(other) => return Err(format!("unknown policy: \"{other}\"")),
        }
        let banks = system.memory.iter().map(|node| {
            std::array::from_fn(|kind| match kind.checked_sub(1) {
                None => node.bytes - node.hugepage_bytes(),
                Some(size) => node.pages[size] * HUGEPAGE_SIZES[size].1,
            })
        });
        let (mut banks, mut total): (Vec<Amounts>, i64) = (banks.collect(), 0);
        for reservation in &self.config.reserved_memory {
            let (node, limits) = (reservation.numa_node, Resources::of(Some(&reservation.limits)));
            let bank = usize::try_from(node).ok().and_then(|node| banks.get_mut(node)).ok_or_else(|| {
                format!("the reserved memory configuration references a NUMA node {node} that does not exist on this machine")
            })?;
            for (have, kind) in bank.iter_mut().zip(MEMORY_KINDS) {
                *have = have.saturating_sub(limits.get(kind)).max(0);
            }
            total = total.saturating_add(limits.memory);
        }
        if total != reserved {
            let show = |bytes| Quantity::new(bytes, kubestage_sim::QuantityFormat::BinarySi);
            return Err(format!(
                "the total amount \"{}\" of type \"memory\" is not equal to the value \"{}\" determined by Node \
                 Allocatable feature",
                show(total),
                show(reserved)
            ));
        }
        if total == 0 {
            return Err("[memorymanager] you should specify the system reserved memory".to_owned());
        }
        Ok(Some(MemoryManager::new(banks)))
    }
}

fn devices(hardware: &Hardware) -> DeviceManager {
    let mut manager = DeviceManager::new();
    for device in &hardware.devices {
        let places = std::iter::repeat_n(Mask::of(device.numa_node), device.count as usize);
        manager.entry(device.name.clone()).or_default().places.extend(places);
    }
    manager
}

fn amount(name: &str, text: &str) -> Result<i64, String> {
    let quantity = text.parse::<Quantity>().ok().filter(|quantity| *quantity >= Quantity::ZERO);
    let quantity = quantity.ok_or_else(|| format!("failed to parse quantity \"{text}\" for \"{name}\" resource"))?;
    Ok(if name == "cpu" { quantity.milli_value() } else { quantity.value() })
}

fn threshold(name: &str, text: &str, capacity: i64) -> Result<i64, String> {
    let Some(percent) = text.strip_suffix('%') else { return amount(name, text) };
    match percent.parse::<f32>() {
        // Both ends switch the threshold off.
        Ok(0.0 | 100.0) => Ok(0),
        // The kubelet holds the share in 32 bits, which shows in the last digits of allocatable.
        Ok(percent @ 0.0..100.0) => Ok((capacity as f64 * f64::from(percent / 100.0)) as i64),
        _ => Err(format!("eviction percentage threshold must be 0% to 100%: {text}")),
    }
}

#[cfg(test)]
pub(super) mod tests {

    use super::*;
    use crate::host::Deployment;
    use crate::plain::Plain;

    /// Starts a kubelet 1.`minor` with `config` on `hardware`, both in YAML.
    pub fn start(minor: u32, hardware: &str, arguments: &str, config: &str) -> Result<(Settings, Managers), String> {
        let hardware: Hardware = serde_saphyr::from_str(hardware).unwrap();
        let deployment = Deployment::stock(Plain::of_minor(minor)).with_arguments(&[arguments]);
        let system = System::start(&hardware, deployment, String::new());
        let setup = KubeletSetup { config: serde_saphyr::from_str(config).unwrap(), management_resource: None };
        setup.apply(&hardware, &system)
    }

    #[test]
    fn allocatable_is_what_a_real_node_reported_under_a_performance_profile() {
        let config = "{reservedSystemCPUs: 0-1, kubeReserved: {memory: 500Mi},
                       systemReserved: {cpu: 500m, memory: 500Mi, ephemeral-storage: 1Gi}}";
        let (settings, _) = start(28, "{memory: 16092968Ki, disk: 125238252Ki}", "", config).unwrap();
        let Resources { cpu, memory, .. } = settings.allocatable;
        assert_eq!((cpu, memory, settings.allocatable.get(STORAGE)), (2000, 14_966_568 << 10, 114_345_831_029));
    }

    #[test]
    fn hugepages_come_out_of_allocatable_memory_and_not_out_of_capacity() {
        let (settings, _) = start(28, "{}", "hugepages=32", "{}").unwrap();
        assert_eq!(settings.capacity.memory, 16 << 30);
        assert_eq!(settings.allocatable.memory, (16 << 30) - (164 << 20));
        assert_eq!(settings.allocatable.get("hugepages-2Mi"), 64 << 20);
    }

    #[test]
    fn a_configuration_that_cannot_work_stops_the_kubelet() {
        for (config, expected) in [
            ("reservedSystemCPUs: 0,18", "is not a subset of online-cpus: 0-17"),
            ("cpuManagerPolicy: static", "greater than zero"),
            ("cpuManagerPolicy: Static", "unknown policy"),
            ("topologyManagerPolicy: restricted", "more than 8 NUMA Nodes"),
            ("memoryManagerPolicy: Static", "\"0\" of type \"memory\" is not equal to the value \"100Mi\""),
            ("{memoryManagerPolicy: Static, reservedMemory: [{numaNode: 9}]}", "NUMA node 9 that does not exist"),
            ("kubeReserved: {memory: 1Ti}", "Expected capacity >= reservation"),
            ("kubeReserved: {cpu: lots}", "failed to parse quantity"),
        ] {
            let error = start(34, "{cpus: 18, numaNodes: 9}", "", config).err().unwrap_or_default();
            assert!(error.contains(expected), "{config}: {error}");
        }
    }
}
