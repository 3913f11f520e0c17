//! Topology hints: how providers make them, and how a policy merges them.
//!
//! It follows `pkg/kubelet/cm/topologymanager/policy.go` of kubernetes/kubernetes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A set of NUMA nodes. Masks order by their value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mask(u64);

impl Mask {
    pub fn of(nodes: impl IntoIterator<Item = u32>) -> Self {
        Self(nodes.into_iter().fold(0, |bits, node| bits | 1 << node))
    }

    pub fn nodes(self) -> impl Iterator<Item = u32> {
        (0..u64::BITS - self.0.leading_zeros()).filter(move |node| self.contains(*node))
    }

    pub fn contains(self, node: u32) -> bool {
        self.0 >> node & 1 == 1
    }

    pub fn width(self) -> u32 {
        self.0.count_ones()
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Its non-empty subsets, by width and then in dictionary order.
    pub fn subsets(self) -> Vec<Self> {
        let smaller = |bits: &u64| Some((bits - 1) & self.0).filter(|bits| *bits != 0);
        let mut subsets: Vec<_> =
            std::iter::successors(Some(self.0).filter(|bits| *bits != 0), smaller).map(Self).collect();
        subsets.sort_by_key(|mask| (mask.width(), Reverse(mask.0.reverse_bits())));
        subsets
    }
}

/// Where something could go. With no mask it could go anywhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hint {
    pub mask: Option<Mask>,
    pub preferred: bool,
}

/// One resource's hints. Nothing means no preference; an empty list means that it cannot be had.
pub(crate) type Offer = Option<Vec<Hint>>;

/// Hints for `request` like units, each given by the nodes that it is on. A unit on no node never counts.
///
/// A mask is offered if it holds every reusable unit and enough free ones, and preferred if it is as narrow as the
/// request could be on an empty machine.
pub(super) fn generate(nodes: Mask, request: usize, all: &[Mask], free: &[Mask], reusable: &[Mask]) -> Vec<Hint> {
    let narrowest = narrowest(nodes, request, all);
    let offered = nodes.subsets().into_iter().filter(|mask| {
        reusable.iter().all(|unit| unit.width() == 0 || unit.meets(*mask))
            && within(reusable, *mask) + within(free, *mask) >= request
    });
    offered.map(|mask| Hint { mask: Some(mask), preferred: mask.width() == narrowest }).collect()
}

/// How few nodes could hold `request` of `all` the units.
pub(super) fn narrowest(nodes: Mask, request: usize, all: &[Mask]) -> u32 {
    nodes.subsets().into_iter().find(|mask| within(all, *mask) >= request).unwrap_or(nodes).width()
}

fn within(units: &[Mask], mask: Mask) -> usize {
    units.iter().filter(|unit| unit.meets(mask)).count()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Policy {
    #[default]
    None,
    BestEffort,
    Restricted,
    SingleNumaNode,
}

impl Policy {
    /// The best hint that all offers allow, and whether the pod is admitted with it. By the
    /// `modern` rules, preferred masks must be equal, and a result that is not preferred keeps the width it needs.
    /// Of masks that are as good otherwise, the one with the least `distance` wins.
    pub fn merge(
        self,
        nodes: Mask,
        offers: Vec<Offer>,
        modern: bool,
        distance: impl Fn(Mask) -> usize,
    ) -> (Hint, bool) {
        if self == Self::None {
            return (Hint::default(), true);
        }
        let anywhere = |preferred| vec![Hint { mask: None, preferred }];
        let as_list = |offer: Offer| {
            offer.map_or_else(|| anywhere(true), |list| if list.is_empty() { anywhere(false) } else { list })
        };
        let mut lists: Vec<_> = offers.into_iter().map(as_list).collect();
        if self == Self::SingleNumaNode {
            for list in &mut lists {
                list.retain(|hint| hint.preferred && hint.mask.is_none_or(|mask| mask.width() == 1));
            }
        }

        let combine = |so_far: &Hint, next: &Hint| {
            let both = so_far.mask.zip(next.mask);
            Hint {
                mask: both.map(|(a, b)| a.and(b)).or(so_far.mask).or(next.mask),
                preferred: so_far.preferred && next.preferred && (!modern || both.is_none_or(|(a, b)| a == b)),
            }
        };
        // Many combinations come to the same, so a set of results stays small where their product would not.
        let results = lists.iter().fold(BTreeSet::from_iter(anywhere(true)), |results, list| {
            results.iter().flat_map(|so_far| list.iter().map(|next| combine(so_far, next))).collect()
        });

        let narrowest = |list: &Vec<Hint>| list.iter().filter_map(|hint| hint.mask).map(Mask::width).min();
        let needed = lists.iter().filter_map(narrowest).max().unwrap_or_default();
        let rank = |&(mask, preferred): &(Mask, bool)| {
            let width = mask.width();
            let misfit = if preferred || !modern || width > needed { u64::BITS + width } else { needed - width };
            (!preferred, misfit, distance(mask), mask)
        };
        let results = results.into_iter().map(|hint| (hint.mask.unwrap_or(nodes).and(nodes), hint.preferred));
        let (mask, preferred) = results.filter(|(mask, _)| mask.width() > 0).min_by_key(rank).unwrap_or((nodes, false));
        let mask = Some(mask).filter(|mask| self != Self::SingleNumaNode || *mask != nodes);
        (Hint { mask, preferred }, preferred || self == Self::BestEffort)
    }
}
