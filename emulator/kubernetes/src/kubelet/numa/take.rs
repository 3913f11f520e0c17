//! Which CPUs to take: whole NUMA nodes and sockets, then whole cores, then threads, always from the fullest unit.

use kubestage_node_types::CpuSet;

use crate::host::{Cpu, Layout};

type Unit = fn(&Cpu) -> u32;
const NUMA: Unit = |cpu| cpu.numa;
const SOCKET: Unit = |cpu| cpu.socket;
const CORE: Unit = |cpu| cpu.core;

/// Takes `count` of the `free` CPUs, if there are so many. An old kubelet is not `numa_aware`.
pub(super) fn take(layout: &Layout, free: &CpuSet, count: usize, numa_aware: bool) -> Option<CpuSet> {
    let all = layout.all();
    let mut free = free.intersection(&all);
    if free.len() < count {
        return None;
    }
    let number_of = |unit| layout.units(&all, unit).len();
    let levels: &[Unit] = match numa_aware {
        false => &[SOCKET, CORE],
        true if number_of(SOCKET) >= number_of(NUMA) => &[NUMA, SOCKET, CORE],
        true => &[SOCKET, NUMA, CORE],
    };
    let mut taken = CpuSet::new();
    for depth in 1..=levels.len() {
        let unit = levels[depth - 1];
        for (id, cpus) in fullest_first(layout, &free, &levels[..depth]) {
            if cpus.len() <= count - taken.len() && cpus == layout.cpus_where(|cpu| unit(cpu) == id) {
                taken = taken.union(&cpus);
            }
        }
        free = free.difference(&taken);
    }
    let cores = fullest_first(layout, &free, levels);
    taken.extend(cores.iter().flat_map(|(_, cpus)| cpus.iter()).take(count - taken.len()));
    Some(taken)
}

/// The units of the last level with their free CPUs. Each level is sorted within the one above: fewest free CPUs
/// first, then lowest id.
fn fullest_first(layout: &Layout, free: &CpuSet, levels: &[Unit]) -> Vec<(u32, CpuSet)> {
    levels.iter().fold(vec![(0, free.clone())], |parents, unit| {
        let children = parents.into_iter().flat_map(|(_, cpus)| {
            let mut children = std::collections::BTreeMap::<u32, CpuSet>::new();
            for cpu in cpus.iter() {
                children.entry(unit(&layout.0[&cpu])).or_default().insert(cpu);
            }
            let mut children: Vec<_> = children.into_iter().collect();
            children.sort_by_key(|(_, cpus)| cpus.len());
            children
        });
        children.collect()
    })
}
