//! The memory manager's static policy.

use std::collections::BTreeMap;

use super::Refusal;
use super::hint::{Hint, Mask};

/// Bytes of ordinary memory, and of each size of hugepage.
pub(crate) type Amounts = [i64; super::MEMORY_KINDS.len()];

/// What earlier init containers of a pod have left for later containers, by where it lies.
pub(super) type Reusable = BTreeMap<Mask, Amounts>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Bank {
    allocatable: Amounts,
    free: Amounts,
    /// The nodes that its assignments span, while it has any.
    group: Mask,
    assignments: u32,
}

/// A container's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Block {
    pub mask: Mask,
    /// What it took of each node of the mask, beyond what it reused.
    taken: Vec<Amounts>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MemoryManager {
    banks: Vec<Bank>,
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
    pub fn new(allocatable: impl IntoIterator<Item = Amounts>) -> Self {
        let bank = |allocatable| Bank { allocatable, free: allocatable, group: Mask::default(), assignments: 0 };
        Self { banks: allocatable.into_iter().map(bank).collect() }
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
        if !self.respects_groups(mask) {
            return Err(refusal("preferred hint violates NUMA node allocation"));
        }
        let left = reusable.entry(mask).or_default();
        let mut needed = zip(request, *left, |need, left| (need - left).max(0));
        *left = zip(*left, request, if lends { i64::max } else { |left, need| (left - need).max(0) });
        let taken = mask.nodes().map(|node| {
            let bank = &mut self.banks[node as usize];
            let share = zip(needed, bank.free, i64::min);
            (needed, bank.free) = (zip(needed, share, i64::saturating_sub), zip(bank.free, share, i64::saturating_sub));
            (bank.group, bank.assignments) = (mask, bank.assignments + 1);
            share
        });
        Ok(Block { mask, taken: taken.collect() })
    }

    pub fn release(&mut self, block: &Block) {
        for (node, share) in block.mask.nodes().zip(&block.taken) {
            let bank = &mut self.banks[node as usize];
            bank.free = zip(bank.free, *share, i64::saturating_add);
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
