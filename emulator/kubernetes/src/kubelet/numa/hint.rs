//! Topology hints: how the managers make them, and how a policy merges them.
//!
//! A [`Hint`] is a set of NUMA nodes that could serve a request. It is preferred if the request
//! could not fit on fewer nodes of an empty machine. A [`Policy`] intersects one hint of each
//! resource in every combination, picks the best result, and decides whether that is good enough to
//! admit the pod.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/policy.go`,
//! `policy_single_numa_node.go`,
//! `k8s.io/kubernetes/pkg/kubelet/cm/topologymanager/bitmask/bitmask.go`.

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

    /// How many nodes it has.
    pub fn width(self) -> u32 {
        self.0.count_ones()
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the two have a node in common.
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Its non-empty subsets, by width and then in dictionary order.
    pub fn subsets(self) -> Vec<Self> {
        let mut subsets = Vec::new();
        let mut bits = self.0;
        while bits != 0 {
            subsets.push(Self(bits));
            // This gives the next smaller number that has only bits of the mask.
            bits = (bits - 1) & self.0;
        }
        subsets.sort_by_key(|mask| (mask.width(), Reverse(mask.0.reverse_bits())));
        subsets
    }
}

/// The NUMA nodes that a request could be served from. With no mask, any would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hint {
    pub mask: Option<Mask>,
    pub preferred: bool,
}

/// One resource's hints. `None` means no preference, and an empty list means that the resource
/// cannot be had.
pub(crate) type Offer = Option<Vec<Hint>>;

/// Hints for `request` like units, each given by the nodes that it is on. A unit on no node never
/// counts.
///
/// A mask is offered if it holds every reusable unit and enough free ones, and preferred if it is
/// as narrow as the request could be on an empty machine.
pub(super) fn generate(
    nodes: Mask,
    request: usize,
    all: &[Mask],
    free: &[Mask],
    reusable: &[Mask],
) -> Vec<Hint> {
    let narrowest = narrowest(nodes, request, all);
    let offered = nodes.subsets().into_iter().filter(|mask| {
        reusable
            .iter()
            .all(|unit| unit.width() == 0 || unit.meets(*mask))
            && within(reusable, *mask) + within(free, *mask) >= request
    });
    offered
        .map(|mask| Hint {
            mask: Some(mask),
            preferred: mask.width() == narrowest,
        })
        .collect()
}

/// How few nodes could hold `request` of `all` the units.
pub(super) fn narrowest(nodes: Mask, request: usize, all: &[Mask]) -> u32 {
    nodes
        .subsets()
        .into_iter()
        .find(|mask| within(all, *mask) >= request)
        .unwrap_or(nodes)
        .width()
}

fn within(units: &[Mask], mask: Mask) -> usize {
    units.iter().filter(|unit| unit.meets(mask)).count()
}

/// The topology manager's policy.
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
    /// The best hint that all offers allow, and whether the pod is admitted with it.
    ///
    /// By the `modern` rules, preferred masks must be equal, and a result that is not preferred
    /// keeps the width that it needs. Of masks that are otherwise as good, the one with the least
    /// `distance` wins.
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
        let lists: Vec<_> = offers
            .into_iter()
            .map(|offer| self.usable_hints(offer))
            .collect();

        // The resource whose narrowest hint is the widest sets how many nodes are needed.
        let narrowest = |list: &Vec<Hint>| {
            list.iter()
                .filter_map(|hint| hint.mask)
                .map(Mask::width)
                .min()
        };
        let needed = lists.iter().filter_map(narrowest).max().unwrap_or(0);
        // The lowest rank wins. Narrower is better, except that by the modern rules a mask that is
        // not preferred should come as close to the needed width as it can without exceeding it.
        let rank = |&(mask, preferred): &(Mask, bool)| {
            let width = mask.width();
            let misfit = if preferred || !modern || width > needed {
                u64::BITS + width
            } else {
                needed - width
            };
            (!preferred, misfit, distance(mask), mask)
        };
        let results = combinations(&lists, modern)
            .into_iter()
            .map(|hint| (hint.mask.unwrap_or(nodes).and(nodes), hint.preferred));
        let (mask, preferred) = results
            .filter(|(mask, _)| mask.width() > 0)
            .min_by_key(rank)
            .unwrap_or((nodes, false));

        // Under `single-numa-node`, a mask of all nodes counts as no mask.
        let mask = if self == Self::SingleNumaNode && mask == nodes {
            None
        } else {
            Some(mask)
        };
        let is_admitted = preferred || self == Self::BestEffort;
        (Hint { mask, preferred }, is_admitted)
    }

    /// The hints of one offer that this policy can choose from.
    fn usable_hints(self, offer: Offer) -> Vec<Hint> {
        let mut hints = match offer {
            None => vec![Hint {
                mask: None,
                preferred: true,
            }],
            Some(hints) if hints.is_empty() => vec![Hint {
                mask: None,
                preferred: false,
            }],
            Some(hints) => hints,
        };
        if self == Self::SingleNumaNode {
            hints.retain(|hint| hint.preferred && hint.mask.is_none_or(|mask| mask.width() == 1));
        }
        hints
    }
}

/// The intersection of one hint from each list, for every way to choose them.
fn combinations(lists: &[Vec<Hint>], modern: bool) -> BTreeSet<Hint> {
    let combine = |so_far: &Hint, next: &Hint| {
        let preferred = so_far.preferred && next.preferred;
        match (so_far.mask, next.mask) {
            (Some(a), Some(b)) => Hint {
                mask: Some(a.and(b)),
                preferred: preferred && (a == b || !modern),
            },
            (a, b) => Hint {
                mask: a.or(b),
                preferred,
            },
        }
    };
    // Many combinations give the same hint, so a set stays small where the product of the lists
    // would not.
    let mut results = BTreeSet::from([Hint {
        mask: None,
        preferred: true,
    }]);
    for list in lists {
        results = results
            .iter()
            .flat_map(|so_far| list.iter().map(|next| combine(so_far, next)))
            .collect();
    }
    results
}
