//! Ranks the nodes that a pod fits on, with the weights of the default profile.
//!
//! Each plugin gives every node a raw value, which is scaled to between 0 and 100 and then
//! weighted. They favour free and evenly used resources, few `PreferNoSchedule` taints, preferred
//! node and pod affinity, and an even spread. The seed breaks ties.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources/least_allocated.go`,
//! `balanced_allocation.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread/scoring.go`,
//! `k8s.io/kubernetes/pkg/scheduler/apis/config/v1/default_plugins.go`.
//!
//! Differences: every version has the plugins and weights of 1.34, without image locality. The real
//! scheduler assumes a nominal request for each container that has none, while here those requests
//! are only a floor under a node's total. It also skips the balance of CPU and memory for a pod
//! without requests. So nodes with close scores can rank differently.

use k8s_openapi::api::core::v1::{Node, PodSpec};

use super::affinity;
use super::cache::{Cache, NodeView};
use super::filter::Candidate;
use super::spread::Spread;
use crate::pod::{PodExt, placement};

/// The highest score that one plugin gives, before its weight.
const TOP: f64 = 100.0;
/// What a pod that asks for nothing counts as, so that such pods do not pile up.
const NOMINAL_CPU: i64 = 100;
const NOMINAL_MEMORY: i64 = 200 << 20;
const TAINT_WEIGHT: i64 = 3;
const NODE_AFFINITY_WEIGHT: i64 = 2;
const POD_AFFINITY_WEIGHT: i64 = 2;
const SPREAD_WEIGHT: i64 = 2;
/// The `maxSkew` of the two constraints that a workload's pods have by default.
const DEFAULT_NODE_SKEW: i32 = 3;
const DEFAULT_ZONE_SKEW: i32 = 5;
/// How many zones those constraints assume.
const ASSUMED_ZONES: usize = 3;

/// The best of `views`. The seed breaks ties.
pub(super) fn best<'a>(
    cache: &Cache,
    candidate: &Candidate,
    views: &[NodeView<'a>],
    rng: &mut fastrand::Rng,
) -> Option<&'a Node> {
    if let [only] = views {
        return Some(only.node);
    }
    let spec = candidate.pod_info.pod.pod_spec();
    let mut scores = Scores {
        views,
        totals: views
            .iter()
            .map(|view| resource_score(candidate, *view))
            .collect(),
    };
    scores.add_taints(spec);
    scores.add_node_affinity(spec);
    scores.add_pod_affinity(cache, candidate);
    scores.add_spread(cache, candidate);

    let top = scores.totals.iter().max()?;
    let winners: Vec<_> = views
        .iter()
        .zip(&scores.totals)
        .filter(|(_, total)| *total == top)
        .collect();
    rng.choice(winners).map(|(view, _)| view.node)
}

/// The total score of each node so far.
struct Scores<'a> {
    views: &'a [NodeView<'a>],
    totals: Vec<i64>,
}

/// The lowest and the highest of one plugin's raw values, which differ.
#[derive(Clone, Copy)]
struct Range {
    least: f64,
    most: f64,
}

impl Scores<'_> {
    /// Adds one plugin. `scale` turns a node's `raw` value into a share between 0 and 1. A node
    /// without a value gets nothing, and if all values are equal each gets the full score.
    fn add(
        &mut self,
        weight: i64,
        raw: &dyn Fn(NodeView<'_>) -> Option<f64>,
        scale: fn(f64, Range) -> f64,
    ) {
        let values: Vec<_> = self.views.iter().map(|view| raw(*view)).collect();
        let least = values.iter().flatten().copied().fold(f64::MAX, f64::min);
        let most = values.iter().flatten().copied().fold(f64::MIN, f64::max);
        for (total, value) in self.totals.iter_mut().zip(values) {
            let Some(value) = value else { continue };
            let share = if least == most {
                1.0
            } else {
                scale(value, Range { least, most })
            };
            *total += weight * (TOP * share) as i64;
        }
    }

    fn add_taints(&mut self, spec: &PodSpec) {
        let taints = |view: NodeView<'_>| {
            Some(placement::untolerated(spec, view.node, &["PreferNoSchedule"]).count() as f64)
        };
        self.add(TAINT_WEIGHT, &taints, |value, range| {
            1.0 - value / range.most
        });
    }

    fn add_node_affinity(&mut self, spec: &PodSpec) {
        let Some(affinity) = spec
            .affinity
            .as_ref()
            .and_then(|affinity| affinity.node_affinity.as_ref())
        else {
            return;
        };
        let Some(terms) = &affinity.preferred_during_scheduling_ignored_during_execution else {
            return;
        };
        let weight_of_met_terms = |view: NodeView<'_>| {
            let met = terms
                .iter()
                .filter(|term| placement::term_matches(&term.preference, view.node));
            Some(met.map(|term| f64::from(term.weight)).sum())
        };
        self.add(
            NODE_AFFINITY_WEIGHT,
            &weight_of_met_terms,
            |value, range| value / range.most,
        );
    }

    fn add_pod_affinity(&mut self, cache: &Cache, candidate: &Candidate) {
        let weights = affinity::preferences(cache, &candidate.pod_info.pod);
        if !weights.is_empty() {
            let weight = |view: NodeView<'_>| Some(weights.total(view.node) as f64);
            self.add(
                POD_AFFINITY_WEIGHT,
                &weight,
                |value, Range { least, most }| (value - least) / (most - least),
            );
        }
    }

    /// Spreads by the pod's own `ScheduleAnyway` constraints. A workload's pod that has no
    /// constraints at all is spread over nodes and zones.
    fn add_spread(&mut self, cache: &Cache, candidate: &Candidate) {
        let pod = &*candidate.pod_info.pod;
        let fewest_first = |value, Range { least, most }| (most + least - value) / most;
        let spreads = Spread::all(cache, pod, "ScheduleAnyway", candidate.version);
        if !spreads.is_empty() {
            let of_one = |spread: &Spread<'_>, node: &Node| {
                Some(crowding(
                    spread.count(node)?,
                    spread.domains(),
                    spread.constraint.max_skew,
                ))
            };
            self.add(
                SPREAD_WEIGHT,
                &|view| spreads.iter().map(|spread| of_one(spread, view.node)).sum(),
                fewest_first,
            );
        } else if let Some(workload) = candidate.pod_info.workload()
            && pod
                .pod_spec()
                .topology_spread_constraints
                .as_ref()
                .is_none_or(Vec::is_empty)
        {
            let nodes = self.views.len();
            let in_zone = |zone: &String| {
                crowding(
                    cache.workload_zones.get(&format!("{workload}/{zone}")),
                    ASSUMED_ZONES,
                    DEFAULT_ZONE_SKEW,
                )
            };
            let on_node = |view: NodeView<'_>| {
                crowding(
                    view.node_info.workloads.get(workload),
                    nodes,
                    DEFAULT_NODE_SKEW,
                )
            };
            self.add(
                SPREAD_WEIGHT,
                &|view| Some(on_node(view) + view.node_info.zone.as_ref().map_or(0.0, in_zone)),
                fewest_first,
            );
        }
    }
}

/// How much `pods` in one domain count against it. Each counts for more when there are more
/// `domains` to choose from.
fn crowding(pods: i64, domains: usize, max_skew: i32) -> f64 {
    (pods as f64 * (domains as f64 + 2.0).ln() + f64::from(max_skew - 1)).round()
}

/// Favours the node that stays emptiest, and the one whose CPU and memory fill evenly. Both have
/// the weight 1.
fn resource_score(candidate: &Candidate, NodeView { node_info, .. }: NodeView<'_>) -> i64 {
    let request = &candidate.pod_info.request;
    let pods = node_info.pod_infos.len() as i64 + 1;
    let share = |used: i64, all: i64| {
        if all > 0 {
            (used as f64 / all as f64).min(1.0)
        } else {
            1.0
        }
    };
    let cpu = node_info.used.cpu.saturating_add(request.cpu);
    let memory = node_info.used.memory.saturating_add(request.memory);
    let fullness = share(cpu.max(pods * NOMINAL_CPU), node_info.allocatable.cpu)
        + share(
            memory.max(pods * NOMINAL_MEMORY),
            node_info.allocatable.memory,
        );
    let imbalance =
        (share(cpu, node_info.allocatable.cpu) - share(memory, node_info.allocatable.memory)).abs();
    (TOP * (1.0 - fullness / 2.0)) as i64 + (TOP * (1.0 - imbalance / 2.0)) as i64
}
