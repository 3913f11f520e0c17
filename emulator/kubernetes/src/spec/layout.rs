//! Which core, socket and NUMA node each CPU belongs to.
//!
//! A made-up machine numbers its CPUs as x86 Linux does: the first thread of every core, then the
//! second. A machine from a dump keeps the layout that the real one had. The kubelet's CPU manager
//! chooses CPUs by this layout.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/topology/topology.go`.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_node_types::CpuSet;

use super::Hardware;

/// Where one CPU lies. Cores are numbered across the whole machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Cpu {
    pub core: u32,
    pub socket: u32,
    pub numa: u32,
}

/// A machine's CPUs by number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Layout(pub BTreeMap<u32, Cpu>);

impl Layout {
    pub fn of(hardware: &Hardware) -> Self {
        if let Some(real) = &hardware.layout {
            return Self::clone(real);
        }
        let cores = hardware.cpus / hardware.threads_per_core;
        let place = |core| Cpu {
            core,
            socket: core * hardware.socket_count() / cores,
            numa: core * hardware.numa_nodes / cores,
        };
        Self(
            (0..hardware.cpus)
                .map(|cpu| (cpu, place(cpu % cores)))
                .collect(),
        )
    }

    pub fn keep_only(&self, cpus: &CpuSet) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(cpu, _)| cpus.contains(**cpu))
                .map(|(cpu, place)| (*cpu, *place))
                .collect(),
        )
    }

    /// The first CPU of each core.
    pub fn first_threads(&self) -> CpuSet {
        let mut cores = BTreeSet::new();
        let mut first = CpuSet::new();
        for (cpu, place) in &self.0 {
            let is_new_core = cores.insert(place.core);
            if is_new_core {
                first.insert(*cpu);
            }
        }
        first
    }

    pub fn threads_per_core(&self) -> usize {
        self.0.len() / self.first_threads().len().max(1)
    }

    pub fn all(&self) -> CpuSet {
        self.0.keys().copied().collect()
    }

    pub fn cpus_where(&self, wanted: impl Fn(&Cpu) -> bool) -> CpuSet {
        self.0
            .iter()
            .filter(|(_, place)| wanted(place))
            .map(|(cpu, _)| *cpu)
            .collect()
    }

    /// The cores, sockets or NUMA nodes that `cpus` lie in.
    pub fn units(&self, cpus: &CpuSet, unit: fn(&Cpu) -> u32) -> CpuSet {
        cpus.iter()
            .filter_map(|cpu| self.0.get(&cpu))
            .map(unit)
            .collect()
    }
}
