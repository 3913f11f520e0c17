//! Topology spread constraints.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod, TopologySpreadConstraint};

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
    least: i64,
    counts_itself: bool,
}

impl<'a> Spread<'a> {
    /// The pod's constraints whose `whenUnsatisfiable` is `action`.
    pub fn all(cache: &Cache, pod: &'a Pod, action: &str, version: Version) -> Vec<Self> {
        let has_policies = version.is(Fact::SpreadHasNodePolicies);
        let spec = pod.pod_spec();
        let constraints = spec.topology_spread_constraints.iter().flatten();
        let constraints = constraints.filter(|constraint| constraint.when_unsatisfiable == action);
        let count = |constraint: &'a TopologySpreadConstraint| {
            let honours = |policy: &Option<String>, default| {
                policy.as_deref().filter(|_| has_policies).map_or(default, |policy| policy == "Honor")
            };
            let forms_domain = |node: &Node| {
                constraints.clone().all(|each| node.label(&each.topology_key).is_some())
                    && (!honours(&constraint.node_affinity_policy, true) || placement::wants(spec, node))
                    && (!honours(&constraint.node_taints_policy, false)
                        || placement::untolerated(spec, node, placement::BARRING).next().is_none())
            };
            let own_keys = || constraint.match_label_keys.iter().flatten().filter(|key| pod.label(key).is_some());
            let matches = |other: &Pod| {
                constraint.label_selector.as_ref().is_some_and(|selector| labels::matches(selector, other.label_map()))
                    && own_keys().all(|key| other.label(key) == pod.label(key))
            };
            // A selector that asks for nothing counts no pod.
            let selective = own_keys().next().is_some()
                || constraint.label_selector.as_ref().is_some_and(|selector| {
                    selector.match_labels.iter().flatten().count() + selector.match_expressions.iter().flatten().count()
                        > 0
                });
            let mut counts = BTreeMap::new();
            for site in cache.sites().filter(|site| forms_domain(site.node)) {
                let peers = site.room.tenants.values().map(|tenant| &*tenant.pod).filter(|other| {
                    selective && other.namespace_str() == pod.namespace_str() && !other.is_deleting() && matches(other)
                });
                let domain = site.node.label(&constraint.topology_key).unwrap_or_default();
                *counts.entry(domain.to_owned()).or_default() += peers.count() as i64;
            }
            let enough = counts.len() as i64 >= constraint.min_domains.unwrap_or(1).into();
            let least = counts.values().copied().min().filter(|_| enough).unwrap_or_default();
            Self { constraint, counts, least, counts_itself: matches(pod) }
        };
        constraints.clone().map(count).collect()
    }

    /// The matching pods in the node's domain; nothing if the node lacks the topology key.
    pub fn count(&self, node: &Node) -> Option<i64> {
        node.label(&self.constraint.topology_key).map(|domain| self.counts.get(domain).copied().unwrap_or_default())
    }

    pub fn domains(&self) -> usize {
        self.counts.len()
    }

    pub fn check(&self, node: &Node) -> Option<Reason> {
        let Some(count) = self.count(node) else { return Some(Reason::SpreadLabel) };
        (count + i64::from(self.counts_itself) - self.least > self.constraint.max_skew.into()).then_some(Reason::Skew)
    }
}
