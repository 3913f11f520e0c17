//! The option `distribute-cpus-across-numa`: a request that needs several NUMA nodes gets an even
//! share of each.
//!
//! Among the smallest sets of nodes that can serve the request, it picks the one that leaves the
//! machine's free CPUs most even. This is `takeByTopologyNUMADistributed`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/cpumanager/cpu_assignment.go`.
//!
//! Differences: this module always keeps the best set of nodes. The real function can overwrite
//! that set with a later one when it picks four or more nodes out of five or more, because its
//! candidates share one Go slice.

use kubestage_node_types::CpuSet;

use super::hint::Mask;
use super::take::CpuAccumulator;

/// Takes `count` of the `free` CPUs in groups of `group`. `None` if they cannot be shared out, and
/// must be packed.
pub(super) fn distribute(
    accumulator: &CpuAccumulator<'_>,
    free: &CpuSet,
    count: usize,
    group: usize,
) -> Option<CpuSet> {
    if count == 0 || !count.is_multiple_of(group) {
        return None;
    }
    let nodes = accumulator.by_numa_node(free);
    let room: Vec<usize> = nodes.iter().map(|cpus| cpus.len() / group).collect();
    let groups = count / group;
    let all = accumulator.layout.all();
    let groups_in_a_node = all
        .len()
        .div_ceil(group)
        .div_ceil(accumulator.layout.units(&all, |cpu| cpu.numa).len());
    // The sum of free CPUs is the same after any plan, so the sum of their squares tells how uneven
    // they are.
    let unevenness = |plan: &Plan| -> usize {
        let left = nodes
            .iter()
            .enumerate()
            .map(|(node, cpus)| cpus.len() - plan.groups_of(node) * group);
        left.map(|cpus| cpus * cpus).sum()
    };
    let choices = Mask::of(0..nodes.len() as u32).subsets();
    let plan = (groups.div_ceil(groups_in_a_node)..=groups.min(nodes.len())).find_map(|width| {
        let of_width = choices
            .iter()
            .filter(|chosen| chosen.width() as usize == width);
        of_width
            .flat_map(|chosen| Plan::all(*chosen, &room, groups))
            .min_by_key(unevenness)
    })?;

    let mut taken = CpuSet::new();
    for node in plan.chosen.nodes().map(|node| node as usize) {
        let portions = std::iter::once(plan.share).chain(std::iter::repeat_n(1, plan.extra[node]));
        for portion in portions {
            taken =
                taken.union(&accumulator.take(&nodes[node].difference(&taken), portion * group)?);
        }
    }
    Some(taken)
}

/// How many groups of CPUs each node gives. Nodes are numbered by their place in the list, with the
/// fullest first.
struct Plan {
    chosen: Mask,
    /// What every chosen node gives.
    share: usize,
    /// What each node gives beyond that.
    extra: Vec<usize>,
}

impl Plan {
    /// Each way to get `groups` from the `chosen` nodes, in the order in which the kubelet tries
    /// them.
    fn all(chosen: Mask, room: &[usize], groups: usize) -> Vec<Self> {
        let share = groups / chosen.width() as usize;
        let rest = groups % chosen.width() as usize;
        if chosen.nodes().any(|node| room[node as usize] < share) {
            return Vec::new();
        }
        if rest == 0 {
            return vec![Self {
                chosen,
                share,
                extra: vec![0; room.len()],
            }];
        }
        let spare: Vec<usize> = room
            .iter()
            .map(|groups| groups.saturating_sub(share))
            .collect();
        let mut givers =
            Mask::of(chosen.nodes().filter(|node| spare[*node as usize] > 0)).subsets();
        givers.sort_by_key(|givers| std::cmp::Reverse(givers.width()));
        givers
            .into_iter()
            .filter_map(|givers| {
                Some(Self {
                    chosen,
                    share,
                    extra: deal(rest, givers, &spare)?,
                })
            })
            .collect()
    }

    fn groups_of(&self, node: usize) -> usize {
        if self.chosen.contains(node as u32) {
            self.share + self.extra[node]
        } else {
            0
        }
    }
}

/// Takes `count` groups from the `givers` in turn, as far as each has any to `spare`.
fn deal(count: usize, givers: Mask, spare: &[usize]) -> Option<Vec<usize>> {
    let turns = (0..count).flat_map(|round| {
        givers
            .nodes()
            .filter(move |node| spare[*node as usize] > round)
    });
    let mut extra = vec![0; spare.len()];
    for node in turns.take(count) {
        extra[node as usize] += 1;
    }
    (extra.iter().sum::<usize>() == count).then_some(extra)
}
