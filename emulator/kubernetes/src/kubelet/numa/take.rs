//! Chooses which CPUs to take: whole NUMA nodes and sockets, then whole cores, then single threads.
//!
//! It always takes from the fullest unit that can serve, which leaves the larger free units for
//! later requests. This is `takeByTopologyNUMAPacked`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/cpu_assignment.go`.
//!
//! Differences: an emulated machine has one last-level cache for each socket, so aligning CPUs by
//! cache means aligning them by socket.

use kubestage_node_types::CpuSet;

use crate::host::{Cpu, Layout};

/// A kind of unit that CPUs are grouped in.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Numa,
    Socket,
    Core,
}

impl Level {
    fn unit_of(self, cpu: &Cpu) -> u32 {
        match self {
            Self::Numa => cpu.numa,
            Self::Socket => cpu.socket,
            Self::Core => cpu.core,
        }
    }
}

/// How to go on once no whole NUMA node or socket fits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Packing {
    /// Whole cores first.
    #[default]
    ByCore,
    /// From one last-level cache if that is possible, and otherwise by core.
    ByCache,
    /// By the CPUs' numbers, which takes one thread of each core before any second thread.
    AcrossCores,
}

/// Chooses CPUs on one machine.
pub(super) struct CpuAccumulator<'a> {
    pub layout: &'a Layout,
    /// From the largest unit to the smallest.
    levels: &'static [Level],
    packing: Packing,
}

impl<'a> CpuAccumulator<'a> {
    /// An old kubelet is not `numa_aware`, and looks only at sockets and cores.
    pub fn new(layout: &'a Layout, packing: Packing, numa_aware: bool) -> Self {
        let all = layout.all();
        let sockets = layout.units(&all, |cpu| cpu.socket).len();
        let nodes = layout.units(&all, |cpu| cpu.numa).len();
        let levels: &[Level] = match numa_aware {
            false => &[Level::Socket, Level::Core],
            true if sockets >= nodes => &[Level::Numa, Level::Socket, Level::Core],
            true => &[Level::Socket, Level::Numa, Level::Core],
        };
        Self {
            layout,
            levels,
            packing,
        }
    }

    /// Takes `count` of the `free` CPUs, if there are so many.
    pub fn take(&self, free: &CpuSet, count: usize) -> Option<CpuSet> {
        let free = free.intersection(&self.layout.all());
        if free.len() < count {
            return None;
        }
        let mut taken = CpuSet::new();
        for level in self.levels.iter().filter(|level| **level != Level::Core) {
            taken = taken.union(&self.whole_units(
                &free.difference(&taken),
                count - taken.len(),
                *level,
            ));
        }
        Some(taken.union(&self.within_sockets(&free.difference(&taken), count - taken.len())))
    }

    /// The `free` CPUs of each NUMA node that has any, fullest node first.
    pub fn by_numa_node(&self, free: &CpuSet) -> Vec<CpuSet> {
        self.fullest_first(free, Level::Numa)
    }

    /// Takes the `count` CPUs that are still needed once no whole NUMA node or socket fits.
    fn within_sockets(&self, free: &CpuSet, count: usize) -> CpuSet {
        let first = |units: Vec<CpuSet>, count| {
            units
                .iter()
                .flat_map(CpuSet::iter)
                .take(count)
                .collect::<CpuSet>()
        };
        if self.packing == Packing::AcrossCores {
            return first(self.fullest_first(free, Level::Socket), count);
        }
        if self.packing == Packing::ByCache {
            let caches = self.fullest_first(free, Level::Socket);
            if let Some(cpus) = caches
                .iter()
                .find_map(|cache| self.first_cores(cache, count))
            {
                return cpus;
            }
        }
        let cores = self.whole_units(free, count, Level::Core);
        let threads = first(
            self.fullest_first(&free.difference(&cores), Level::Core),
            count - cores.len(),
        );
        cores.union(&threads)
    }

    /// As many units of `level` as are wholly free and fit into `count`.
    fn whole_units(&self, free: &CpuSet, count: usize, level: Level) -> CpuSet {
        let mut taken = CpuSet::new();
        for cpus in self.fullest_first(free, level) {
            let unit = cpus
                .iter()
                .next()
                .map(|cpu| level.unit_of(&self.layout.0[&cpu]));
            let is_whole = cpus
                == self
                    .layout
                    .cpus_where(|cpu| Some(level.unit_of(cpu)) == unit);
            if is_whole && cpus.len() <= count - taken.len() {
                taken = taken.union(&cpus);
            }
        }
        taken
    }

    /// The free CPUs of the lowest cores in `free`, if they come to just `count`. An odd count may
    /// leave one thread out.
    fn first_cores(&self, free: &CpuSet, count: usize) -> Option<CpuSet> {
        let threads = self.layout.threads_per_core();
        let cores: CpuSet = self
            .layout
            .units(free, |cpu| cpu.core)
            .iter()
            .take(count.div_ceil(threads))
            .collect();
        let cpus = self
            .layout
            .cpus_where(|cpu| cores.contains(cpu.core))
            .intersection(free);
        let has_one_to_spare = count % 2 == 1 && cpus.len() == count + 1;
        (cpus.len() == count || has_one_to_spare).then(|| cpus.iter().take(count).collect())
    }

    /// The free CPUs of each unit of `last`. Each level is sorted within the one above: fewest free
    /// CPUs first, then lowest id.
    fn fullest_first(&self, free: &CpuSet, last: Level) -> Vec<CpuSet> {
        let mut units = vec![free.clone()];
        for level in self.levels {
            units = units
                .iter()
                .flat_map(|parent| self.split(parent, *level))
                .collect();
            if *level == last {
                break;
            }
        }
        units
    }

    fn split(&self, cpus: &CpuSet, level: Level) -> Vec<CpuSet> {
        let mut by_id = std::collections::BTreeMap::<u32, CpuSet>::new();
        for cpu in cpus.iter() {
            by_id
                .entry(level.unit_of(&self.layout.0[&cpu]))
                .or_default()
                .insert(cpu);
        }
        let mut units: Vec<_> = by_id.into_values().collect();
        units.sort_by_key(CpuSet::len);
        units
    }
}
