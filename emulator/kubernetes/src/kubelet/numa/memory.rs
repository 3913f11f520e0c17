//! The memory manager's static policy: it pins the memory and hugepages of Guaranteed pods to NUMA
//! nodes.
//!
//! Nodes that one container's memory spans form a group, and are offered only together until that
//! memory is freed. What an init container has been given can be reused by the later containers of
//! its pod.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/memorymanager/policy_static.go`.

use std::collections::BTreeMap;

use super::hint::{Hint, Mask};
use super::refusal::{AllocationError, MemoryError, Refusal};
use crate::version::{Fact, Version};

/// Bytes of ordinary memory, and of each size of hugepage.
pub(crate) type Amounts = [i64; super::MEMORY_KINDS.len()];

/// What earlier init containers of a pod have left for later containers, by where it lies.
pub(super) type Reusable = BTreeMap<Mask, Amounts>;

/// The memory of one NUMA node.
#[derive(Clone, Debug, PartialEq, Eq)]
struct NodeMemory {
    allocatable: Amounts,
    free: Amounts,
    /// The nodes that its latest assignment spans, while it has any.
    group: Mask,
    assignments: u32,
}

/// A container's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub mask: Mask,
    /// What it gives back when it is freed. The manager does not note how much of that lies on
    /// which node.
    size: Amounts,
}

impl Block {
    /// Takes over what it reuses of the blocks of earlier init containers, so that nothing is given
    /// back twice.
    pub(super) fn inherit<'a>(&self, earlier: impl Iterator<Item = &'a mut Self>) {
        let mut wanted = self.size;
        for lender in earlier.filter(|lender| lender.mask == self.mask) {
            let passed = zip(wanted, lender.size, i64::min);
            lender.size = zip(lender.size, passed, i64::saturating_sub);
            wanted = zip(wanted, passed, i64::saturating_sub);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MemoryManager {
    nodes: Vec<NodeMemory>,
    /// The kubelet's version.
    version: Version,
}

fn covers(have: Amounts, request: Amounts) -> bool {
    have.iter().zip(request).all(|(have, need)| *have >= need)
}

/// Applies `operation` to the two amounts of each kind.
fn zip(a: Amounts, b: Amounts, operation: fn(i64, i64) -> i64) -> Amounts {
    std::array::from_fn(|kind| operation(a[kind], b[kind]))
}

fn refusal(error: MemoryError) -> Refusal {
    AllocationError::Memory(error).into()
}

impl MemoryManager {
    /// A manager of what each NUMA node has for pods.
    pub fn new(allocatable: impl IntoIterator<Item = Amounts>, version: Version) -> Self {
        let memory = |allocatable| NodeMemory {
            allocatable,
            free: allocatable,
            group: Mask::default(),
            assignments: 0,
        };
        Self {
            nodes: allocatable.into_iter().map(memory).collect(),
            version,
        }
    }

    pub(super) fn hints(&self, request: Amounts, reusable: &Reusable) -> Vec<Hint> {
        let mut masks = Mask::of(0..self.nodes.len() as u32).subsets();
        masks.retain(|mask| covers(self.total(*mask, |memory| memory.allocatable), request));
        let narrowest = masks.first().map(|mask| mask.width());
        masks.retain(|mask| {
            let left = reusable.get(mask).copied().unwrap_or_default();
            self.respects_groups(*mask)
                && covers(
                    zip(
                        self.total(*mask, |memory| memory.free),
                        left,
                        i64::saturating_add,
                    ),
                    request,
                )
        });
        masks
            .into_iter()
            .map(|mask| Hint {
                mask: Some(mask),
                preferred: Some(mask.width()) == narrowest,
            })
            .collect()
    }

    /// Pins memory at `hint`, widened if that is too small. An init container `lends` its memory to
    /// later ones.
    pub(super) fn allocate(
        &mut self,
        request: Amounts,
        hint: Hint,
        reusable: &mut Reusable,
        lends: bool,
    ) -> Result<Block, Refusal> {
        let mask = self
            .choose_nodes(request, hint, reusable)
            .map_err(refusal)?;
        let left = reusable.entry(mask).or_default();
        let mut needed = zip(request, *left, |need, left| (need - left).max(0));
        *left = if lends {
            zip(*left, request, i64::max)
        } else {
            zip(*left, request, |left, need| (left - need).max(0))
        };
        for node in mask.nodes() {
            let memory = &mut self.nodes[node as usize];
            let share = zip(needed, memory.free, i64::min);
            needed = zip(needed, share, i64::saturating_sub);
            memory.free = zip(memory.free, share, i64::saturating_sub);
            memory.group = mask;
            memory.assignments += 1;
        }
        Ok(Block {
            mask,
            size: request,
        })
    }

    /// The nodes of `hint` if they have room for `request`, and otherwise the best set that
    /// includes them.
    fn choose_nodes(
        &self,
        request: Amounts,
        hint: Hint,
        reusable: &Reusable,
    ) -> Result<Mask, MemoryError> {
        let best_around = |inner: Mask, if_none: MemoryError, if_not_preferred: MemoryError| {
            let offers = self
                .hints(request, reusable)
                .into_iter()
                .filter_map(|offer| Some((offer.mask?, offer.preferred)));
            let around = offers.filter(|(mask, _)| mask.and(inner) == inner);
            match around.min_by_key(|(mask, preferred)| (!preferred, mask.width(), *mask)) {
                None => Err(if_none),
                Some((_, false)) if hint.preferred => Err(if_not_preferred),
                Some((mask, _)) => Ok(mask),
            }
        };
        let mask = match hint.mask {
            Some(mask) if covers(self.total(mask, |memory| memory.free), request) => mask,
            Some(mask) => best_around(
                mask,
                MemoryError::CannotExtend,
                MemoryError::ExtensionNotPreferred,
            )?,
            None => best_around(
                Mask::default(),
                MemoryError::NoDefault,
                MemoryError::DefaultNotPreferred,
            )?,
        };
        // A single node is never refused here, even if it is part of a group. Only the hints keep
        // it with its group.
        if mask.width() > 1
            && !self.respects_groups(mask)
            && self.version.is(Fact::ChecksMemoryGroupsAtAllocation)
        {
            return Err(MemoryError::SplitsGroup);
        }
        Ok(mask)
    }

    /// Gives the block back to its first node, as far as that has memory in use, and the rest to
    /// the next.
    pub fn release(&mut self, block: &Block) {
        let mut owed = block.size;
        for node in block.mask.nodes() {
            let memory = &mut self.nodes[node as usize];
            let share = zip(
                owed,
                zip(memory.allocatable, memory.free, i64::saturating_sub),
                i64::min,
            );
            owed = zip(owed, share, i64::saturating_sub);
            memory.free = zip(memory.free, share, i64::saturating_add);
            memory.assignments -= 1;
            if memory.assignments == 0 {
                memory.group = Mask::default();
            }
        }
    }

    fn total(&self, mask: Mask, part: fn(&NodeMemory) -> Amounts) -> Amounts {
        let nodes = mask
            .nodes()
            .filter_map(|node| self.nodes.get(node as usize));
        nodes.fold(Amounts::default(), |sum, memory| {
            zip(sum, part(memory), i64::saturating_add)
        })
    }

    /// Whether each node of `mask` is unused, or is in use together with exactly the other nodes of
    /// `mask`.
    fn respects_groups(&self, mask: Mask) -> bool {
        mask.nodes()
            .map(|node| &self.nodes[node as usize])
            .all(|memory| memory.assignments == 0 || memory.group == mask)
    }
}
