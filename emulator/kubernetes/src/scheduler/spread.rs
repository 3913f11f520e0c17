//! Topology spread constraints.
//!
//! For each constraint, a [`Spread`] counts the matching pods in every domain, which is a set of
//! nodes that share a value of the topology key. A node passes the filter if one more pod in its
//! domain would be at most `maxSkew` more than the emptiest domain has. The score uses the same
//! counts.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread/filtering.go`,
//! `common.go`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::cache::Cache;
use super::wording::Reason;
use crate::machinery::labels;
use crate::machinery::meta::Meta;
use crate::pod::{PodExt, placement};
use crate::version::{Fact, Version};

/// One constraint, with the matching pods of each domain counted.
pub(super) struct Spread<'a> {
    pub constraint: &'a TopologySpreadConstraint,
    counts: BTreeMap<String, i64>,
    /// The count of the emptiest domain, or 0 if there are fewer domains than `minDomains`.
    least: i64,
    /// Whether the pod matches its own constraint.
    counts_itself: bool,
}

impl<'a> Spread<'a> {
    /// The pod's constraints whose `whenUnsatisfiable` is `action`.
    pub fn all(cache: &Cache, pod: &'a Pod, action: &str, version: Version) -> Vec<Self> {
        let constraints = pod.pod_spec().topology_spread_constraints.iter().flatten();
        let constraints: Vec<_> = constraints
            .filter(|constraint| constraint.when_unsatisfiable == action)
            .collect();
        let has_all_keys = |node: &Node| {
            constraints
                .iter()
                .all(|each| node.label(&each.topology_key).is_some())
        };
        let spread = |constraint| {
            Self::new(cache, pod, constraint, |node| {
                has_all_keys(node) && passes_policies(constraint, pod, node, version)
            })
        };
        constraints.iter().copied().map(spread).collect()
    }

    /// Counts the pods of one constraint on the nodes that are `eligible`.
    fn new(
        cache: &Cache,
        pod: &Pod,
        constraint: &'a TopologySpreadConstraint,
        eligible: impl Fn(&Node) -> bool,
    ) -> Self {
        let selector = constraint.label_selector.as_ref();
        let own_keys = || {
            constraint
                .match_label_keys
                .iter()
                .flatten()
                .filter(|key| pod.label(key).is_some())
        };
        let matches = |other: &Pod| {
            selector.is_some_and(|selector| labels::matches(selector, other.label_map()))
                && own_keys().all(|key| other.label(key) == pod.label(key))
        };
        // A selector that asks for nothing counts no pod.
        let is_selective = own_keys().next().is_some() || selector.is_some_and(has_requirements);
        let is_peer = |other: &&Pod| {
            is_selective
                && other.namespace_str() == pod.namespace_str()
                && !other.is_deleting()
                && matches(other)
        };

        let mut counts = BTreeMap::new();
        for view in cache.nodes().filter(|view| eligible(view.node)) {
            let peers = view
                .node_info
                .pod_infos
                .values()
                .map(|pod_info| &*pod_info.pod)
                .filter(is_peer);
            let domain = view
                .node
                .label(&constraint.topology_key)
                .unwrap_or_default();
            *counts.entry(domain.to_owned()).or_default() += peers.count() as i64;
        }
        let has_enough_domains = counts.len() as i64 >= constraint.min_domains.unwrap_or(1).into();
        let least = if has_enough_domains {
            counts.values().copied().min().unwrap_or(0)
        } else {
            0
        };
        Self {
            constraint,
            counts,
            least,
            counts_itself: matches(pod),
        }
    }

    /// The matching pods in the node's domain, or `None` if the node lacks the topology key.
    pub fn count(&self, node: &Node) -> Option<i64> {
        node.label(&self.constraint.topology_key)
            .map(|domain| self.counts.get(domain).copied().unwrap_or_default())
    }

    pub fn domains(&self) -> usize {
        self.counts.len()
    }

    pub fn check(&self, node: &Node) -> Option<Reason> {
        let Some(count) = self.count(node) else {
            return Some(Reason::SpreadLabel);
        };
        let skew = count + i64::from(self.counts_itself) - self.least;
        (skew > self.constraint.max_skew.into()).then_some(Reason::Skew)
    }
}

/// Whether a node counts under the constraint's `nodeAffinityPolicy` and `nodeTaintsPolicy`. By
/// default the pod's node affinity is honoured, and taints are not.
fn passes_policies(
    constraint: &TopologySpreadConstraint,
    pod: &Pod,
    node: &Node,
    version: Version,
) -> bool {
    let honours = |policy: &Option<String>, default| match policy {
        Some(policy) if version.is(Fact::SpreadHasNodePolicies) => policy == "Honor",
        _ => default,
    };
    let spec = pod.pod_spec();
    if honours(&constraint.node_affinity_policy, true) && !placement::wants(spec, node) {
        return false;
    }
    !honours(&constraint.node_taints_policy, false)
        || placement::untolerated(spec, node, placement::BARRING)
            .next()
            .is_none()
}

fn has_requirements(selector: &LabelSelector) -> bool {
    selector
        .match_labels
        .as_ref()
        .is_some_and(|labels| !labels.is_empty())
        || selector
            .match_expressions
            .as_ref()
            .is_some_and(|terms| !terms.is_empty())
}
