//! Makes the topology, CPU, memory and device managers that a configuration asks for, if they suit
//! the machine.
//!
//! The managers are made in the order of `NewContainerManager`, so a configuration with several
//! mistakes is refused for the same one as by the real kubelet.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/container_manager_linux.go`,
//! `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/cpu_manager.go`,
//! `k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/memory_manager.go`.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_node_types::CpuSet;
use serde::Deserialize;

use super::error::{ConfigError, OptionError};
use super::options::{self, Accepted};
use crate::Hardware;
use crate::distribution::{Flaw, KubeletSetup};
use crate::host::{HUGEPAGE_SIZES, System};
use crate::kubelet::numa::{
    Amounts, CpuManager, DeviceManager, MEMORY_KINDS, Managers, Mask, MemoryManager, Policy,
};
use crate::pod::resources::Resources;
use crate::spec::{ExtraFields, Gate};
use crate::version::Version;

/// All that the managers are made from.
pub(super) struct Parts<'a> {
    pub setup: &'a KubeletSetup,
    pub extra: &'a ExtraFields,
    pub hardware: &'a Hardware,
    pub system: &'a System,
    /// What is kept from pods, the eviction thresholds included.
    pub reserved: &'a Resources,
    /// Empty unless the configuration names them.
    pub reserved_cpus: &'a CpuSet,
}

impl Parts<'_> {
    pub fn managers(&self) -> Result<Managers, ConfigError> {
        let config = &self.setup.config;
        let name = config
            .topology_manager_policy
            .as_deref()
            .filter(|name| !name.is_empty())
            .unwrap_or("none");
        let policy = Policy::deserialize(serde_json::Value::from(name))
            .map_err(|_| ConfigError::UnknownPolicy(name.to_owned()))?;
        Ok(Managers {
            nodes: Mask::of(0..self.hardware.numa_nodes),
            policy,
            pod_scope: config.topology_manager_scope.as_deref() == Some("pod"),
            sockets: if policy == Policy::None {
                BTreeMap::new()
            } else {
                self.sockets_to_prefer()?
            },
            cpu: self.cpu_manager(policy)?,
            memory: self.memory_manager()?,
            devices: devices(self.hardware),
            stale: None,
            late_cpus: self
                .system
                .deployment
                .distribution
                .has(Flaw::LateCpuAllocation),
            version: self.version(),
        })
    }

    fn version(&self) -> Version {
        self.system.deployment.distribution.kubernetes()
    }

    /// Checks the topology manager's options, and gives each NUMA node's socket if they prefer the
    /// closest nodes.
    fn sockets_to_prefer(&self) -> Result<BTreeMap<u32, u32>, ConfigError> {
        let options = options::of_topology_manager(
            &self.extra.topology_manager_policy_options,
            self.version(),
        )?;
        if self.hardware.numa_nodes > options.max_numa_nodes {
            return Err(ConfigError::TooManyNumaNodes(options.max_numa_nodes));
        }
        if !options.prefer_closest {
            return Ok(BTreeMap::new());
        }
        Ok(self
            .system
            .layout(self.hardware)
            .0
            .values()
            .map(|cpu| (cpu.numa, cpu.socket))
            .collect())
    }

    fn cpu_manager(&self, topology: Policy) -> Result<Option<CpuManager>, ConfigError> {
        let given = &self.setup.config.cpu_manager_policy_options;
        match self.setup.config.cpu_manager_policy.as_deref() {
            Some("static") => {}
            None | Some("" | "none") if given.is_empty() => return Ok(None),
            None | Some("" | "none") => {
                let pairs: Vec<_> = given
                    .iter()
                    .map(|(name, value)| format!("{name}:{value}"))
                    .collect();
                return Err(ConfigError::OptionsWithoutStaticPolicy(pairs.join(" ")));
            }
            Some(other) => return Err(ConfigError::UnknownPolicy(other.to_owned())),
        }
        if self.reserved.cpu == 0 {
            return Err(ConfigError::NoReservedCpus);
        }
        let mut manager = self
            .static_cpu_manager(topology)
            .map_err(ConfigError::StaticPolicy)?;
        manager.reserved = if self.reserved_cpus.is_empty() {
            let count = self.reserved.cpu.unsigned_abs().div_ceil(1000) as usize;
            manager
                .reservation(count)
                .ok_or(ConfigError::NoReservedCpus)?
        } else {
            self.reserved_cpus.clone()
        };
        Ok(Some(manager))
    }

    fn static_cpu_manager(&self, topology: Policy) -> Result<CpuManager, OptionError> {
        let accepted = Accepted {
            version: self.version(),
            alpha: self.extra.gate(Gate::AlphaCpuOptions) == Some(true),
            alignment_by_cache: self.setup.allows_alignment_by_cache,
        };
        let mut options =
            options::of_cpu_manager(&self.setup.config.cpu_manager_policy_options, &accepted)?;
        options.strict_reservation |= self.setup.management_resource.is_some();
        if options.align_by_socket && topology == Policy::SingleNumaNode {
            return Err(OptionError::SocketAlignmentWithSingleNode);
        }
        if options.align_by_socket && self.hardware.socket_count() > self.hardware.numa_nodes {
            return Err(OptionError::SocketAlignmentWithManySockets);
        }
        Ok(CpuManager::new(
            self.system.layout(self.hardware),
            options,
            self.version(),
        ))
    }

    fn memory_manager(&self) -> Result<Option<MemoryManager>, ConfigError> {
        let config = &self.setup.config;
        match config.memory_manager_policy.as_deref() {
            Some("Static") => {}
            None | Some("" | "None") => return Ok(None),
            Some(other) => return Err(ConfigError::UnknownPolicy(other.to_owned())),
        }
        // Ordinary memory comes first in `Amounts`, and then each size of hugepages.
        let nodes = self.system.memory.iter().map(|node| {
            std::array::from_fn(|kind| match kind.checked_sub(1) {
                None => node.bytes - node.hugepage_bytes(),
                Some(size) => node.pages[size] * HUGEPAGE_SIZES[size].1,
            })
        });
        let mut nodes: Vec<Amounts> = nodes.collect();
        let mut total = Resources::default();
        for reservation in &config.reserved_memory {
            let node = reservation.numa_node;
            let memory = usize::try_from(node)
                .ok()
                .and_then(|node| nodes.get_mut(node));
            let memory = memory.ok_or(ConfigError::UnknownNumaNode(node.into()))?;
            let limits = Resources::of(Some(&reservation.limits));
            for (have, kind) in memory.iter_mut().zip(MEMORY_KINDS) {
                *have = have.saturating_sub(limits.get(kind)).max(0);
            }
            total.add(&limits);
        }
        let kinds: BTreeSet<&str> = total
            .others
            .keys()
            .map(String::as_str)
            .chain(["memory"])
            .collect();
        if let Some(kind) = kinds
            .into_iter()
            .find(|kind| total.get(kind) != self.reserved.get(kind))
        {
            return Err(ConfigError::ReservedMemoryDiffers {
                kind: kind.to_owned(),
                total: total.get(kind),
                expected: self.reserved.get(kind),
            });
        }
        if total.memory == 0 {
            return Err(ConfigError::NoReservedMemory);
        }
        Ok(Some(MemoryManager::new(nodes, self.version())))
    }
}

fn devices(hardware: &Hardware) -> DeviceManager {
    let mut manager = DeviceManager::new();
    for device in &hardware.devices {
        let places = std::iter::repeat_n(Mask::of(device.numa_node), device.count as usize);
        manager
            .entry(device.name.clone())
            .or_default()
            .places
            .extend(places);
    }
    manager
}
