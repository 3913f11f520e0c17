//! The memory manager's static policy: it pins the memory and hugepages of Guaranteed pods to NUMA nodes.
//!
//! Nodes that one container's memory spans form a group, and are offered only together until it is freed. It follows
//! `pkg/kubelet/cm/memorymanager/policy_static.go` of kubernetes/kubernetes.

use std::collections::BTreeMap;

use super::Refusal;
use super::hint::{Hint, Mask};
use crate::version::{Fact, Version};

/// Bytes of ordinary memory, and of each size of hugepage.
pub(crate) type Amounts = [i64; super::MEMORY_KINDS.len()];

/// What earlier init containers of a pod have left for later containers, by where it lies.
pub(super) type Reusable = BTreeMap<Mask, Amounts>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Bank {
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
    /// What it gives back when it is freed. The manager does not note how much of that lies on which node.
    size: Amounts,
}

impl Block {
    /// Takes over what it reuses of the blocks of earlier init containers, so that nothing is given back twice.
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
    banks: Vec<Bank>,
    /// The kubelet's.
    version: Version,
}

fn covers(have: Amounts, request: Amounts) -> bool {
    have.iter().zip(request).all(|(have, need)| *have >= need)
}

fn zip(a: Amounts, b: Amounts, operation: fn(i64, i64) -> i64) -> Amounts {
    std::array::from_fn(|kind| operation(a[kind], b[kind]))
}

fn refusal(why: &str) -> Refusal {
    Refusal::Unexpected(format!("[memorymanager] {why}"))
}

impl MemoryManager {
    /// A manager of what each NUMA node has for pods.
    pub fn new(allocatable: impl IntoIterator<Item = Amounts>, version: Version) -> Self {
        let bank = |allocatable| Bank { allocatable, free: allocatable, group: Mask::default(), assignments: 0 };
        Self { banks: allocatable.into_iter().map(bank).collect(), version }
    }

    pub(super) fn hints(&self, request: Amounts, reusable: &Reusable) -> Vec<Hint> {
        let mut masks = Mask::of(0..self.banks.len() as u32).subsets();
        masks.retain(|mask| covers(self.total(*mask, |bank| bank.allocatable), request));
        let narrowest = masks.first().map(|mask| mask.width());
        masks.retain(|mask| {
            let left = reusable.get(mask).copied().unwrap_or_default();
            self.respects_groups(*mask)
                && covers(zip(self.total(*mask, |bank| bank.free), left, i64::saturating_add), request)
        });
        masks.into_iter().map(|mask| Hint { mask: Some(mask), preferred: Some(mask.width()) == narrowest }).collect()
    }

    /// Pins memory at `hint`, widened if that is too small. An init container `lends` its memory to later ones.
    pub(super) fn allocate(
        &mut self,
        request: Amounts,
        hint: Hint,
        reusable: &mut Reusable,
        lends: bool,
    ) -> Result<Block, Refusal> {
        let offers = self.hints(request, reusable);
        let best_around = |inner: Mask, none: &str, unpreferred: &str| {
            let around = offers
                .iter()
                .filter_map(|offer| Some((offer.mask.filter(|mask| mask.and(inner) == inner)?, offer.preferred)));
            match around.min_by_key(|(mask, preferred)| (!preferred, mask.width(), *mask)) {
                None => Err(refusal(none)),
                Some((_, false)) if hint.preferred => Err(refusal(unpreferred)),
                Some((mask, _)) => Ok(mask),
            }
        };
        let mask = match hint.mask {
            Some(mask) if covers(self.total(mask, |bank| bank.free), request) => mask,
            Some(mask) => best_around(
                mask,
                "failed to find NUMA nodes to extend the current topology hint",
                "failed to find the extended preferred hint",
            )?,
            None => best_around(
                Mask::default(),
                "failed to get the default NUMA affinity, no NUMA nodes with enough memory is available",
                "failed to find the default preferred hint",
            )?,
        };
        // One node is never refused here, even out of a group: only the hints keep groups together.
        if mask.width() > 1 && !self.respects_groups(mask) && self.version.is(Fact::ChecksMemoryGroupsAtAllocation) {
            return Err(refusal("preferred hint violates NUMA node allocation"));
        }
        let left = reusable.entry(mask).or_default();
        let mut needed = zip(request, *left, |need, left| (need - left).max(0));
        *left = zip(*left, request, if lends { i64::max } else { |left, need| (left - need).max(0) });
        for node in mask.nodes() {
            let bank = &mut self.banks[node as usize];
            let share = zip(needed, bank.free, i64::min);
            needed = zip(needed, share, i64::saturating_sub);
            bank.free = zip(bank.free, share, i64::saturating_sub);
            bank.group = mask;
            bank.assignments += 1;
        }
        Ok(Block { mask, size: request })
    }

    /// Gives the block back to its first node, as far as that has memory in use, and the rest to the next.
    pub fn release(&mut self, block: &Block) {
        let mut owed = block.size;
        for node in block.mask.nodes() {
            let bank = &mut self.banks[node as usize];
            let share = zip(owed, zip(bank.allocatable, bank.free, i64::saturating_sub), i64::min);
            owed = zip(owed, share, i64::saturating_sub);
            bank.free = zip(bank.free, share, i64::saturating_add);
            bank.assignments -= 1;
            if bank.assignments == 0 {
                bank.group = Mask::default();
            }
        }
    }

    fn total(&self, mask: Mask, part: fn(&Bank) -> Amounts) -> Amounts {
        let banks = mask.nodes().filter_map(|node| self.banks.get(node as usize));
        banks.fold(Amounts::default(), |sum, bank| zip(sum, part(bank), i64::saturating_add))
    }

    /// A node in use can be had only together with the very nodes that it is in use with.
    fn respects_groups(&self, mask: Mask) -> bool {
        mask.nodes().map(|node| &self.banks[node as usize]).all(|bank| bank.assignments == 0 || bank.group == mask)
    }
}
