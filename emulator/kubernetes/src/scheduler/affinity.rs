//! Affinity and anti-affinity between pods.
//!
//! A term names some pods and a topology key, and is about the domains that those pods are in: the
//! sets of nodes that share a value of that key. [`Rules`] works out once which domains the
//! required terms allow, so that each node's check is a look-up. [`preferences`] does the same for
//! the score. The terms of pods that are already placed count too.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`,
//! `scoring.go`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod, PodAffinityTerm, WeightedPodAffinityTerm};

use super::cache::Cache;
use super::wording::Reason;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// A number for each topology key and value.
#[derive(Default)]
pub(super) struct Domains(BTreeMap<String, BTreeMap<String, i64>>);

impl Domains {
    fn add(&mut self, key: &str, node: &Node, amount: i64) {
        if let Some(value) = node.label(key) {
            *self
                .0
                .entry(key.to_owned())
                .or_default()
                .entry(value.to_owned())
                .or_default() += amount;
        }
    }

    fn has(&self, key: &str, node: &Node) -> bool {
        self.0
            .get(key)
            .zip(node.label(key))
            .is_some_and(|(values, value)| values.contains_key(value))
    }

    /// The sum over every domain that the node is in.
    pub fn total(&self, node: &Node) -> i64 {
        self.0
            .iter()
            .filter_map(|(key, values)| values.get(node.label(key)?))
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A pod's terms of affinity, or of anti-affinity.
#[derive(Default)]
struct Terms<'a> {
    required: &'a [PodAffinityTerm],
    preferred: &'a [WeightedPodAffinityTerm],
}

fn affinity_terms(pod: &Pod) -> Terms<'_> {
    let terms = pod
        .pod_spec()
        .affinity
        .as_ref()
        .and_then(|affinity| affinity.pod_affinity.as_ref());
    terms.map_or_else(Terms::default, |terms| Terms {
        required: terms
            .required_during_scheduling_ignored_during_execution
            .as_deref()
            .unwrap_or_default(),
        preferred: terms
            .preferred_during_scheduling_ignored_during_execution
            .as_deref()
            .unwrap_or_default(),
    })
}

fn anti_affinity_terms(pod: &Pod) -> Terms<'_> {
    let terms = pod
        .pod_spec()
        .affinity
        .as_ref()
        .and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    terms.map_or_else(Terms::default, |terms| Terms {
        required: terms
            .required_during_scheduling_ignored_during_execution
            .as_deref()
            .unwrap_or_default(),
        preferred: terms
            .preferred_during_scheduling_ignored_during_execution
            .as_deref()
            .unwrap_or_default(),
    })
}

/// Whether a term of the pod `owner` selects the pod `other`.
fn covers(cache: &Cache, term: &PodAffinityTerm, owner: &Pod, other: &Pod) -> bool {
    let namespace = other.namespace_str();
    let listed = term.namespaces.as_deref().unwrap_or_default();
    let is_in_scope = listed.iter().any(|name| name == namespace)
        || match &term.namespace_selector {
            Some(selector) => labels::matches(
                selector,
                cache.namespaces.get(namespace).unwrap_or(&Labels::new()),
            ),
            None => listed.is_empty() && namespace == owner.namespace_str(),
        };
    // A key that the owner itself lacks is ignored.
    let agrees = |key: &String| {
        owner
            .label(key)
            .map(|value| other.label(key) == Some(value))
    };
    is_in_scope
        && term
            .label_selector
            .as_ref()
            .is_some_and(|selector| labels::matches(selector, other.label_map()))
        && term
            .match_label_keys
            .iter()
            .flatten()
            .all(|key| agrees(key) != Some(false))
        && term
            .mismatch_label_keys
            .iter()
            .flatten()
            .all(|key| agrees(key) != Some(true))
}

/// Where the required terms let one pod go.
pub(super) struct Rules<'a> {
    wanted_terms: &'a [PodAffinityTerm],
    /// The domains with a pod that matches all its affinity terms.
    wanted: Domains,
    /// Whether no pod matches those terms yet but it does itself, so that it may be the first.
    may_be_first: bool,
    /// The domains that its own anti-affinity rules out.
    avoided: Domains,
    /// The domains that other pods' anti-affinity rules out.
    forbidden: Domains,
}

impl<'a> Rules<'a> {
    pub fn new(cache: &Cache, pod: &'a Pod) -> Self {
        let wanted_terms = affinity_terms(pod).required;
        let avoided_terms = anti_affinity_terms(pod).required;
        let mut wanted = Domains::default();
        let mut avoided = Domains::default();
        let mut forbidden = Domains::default();
        let satisfies_all = |other| {
            wanted_terms
                .iter()
                .all(|term| covers(cache, term, pod, other))
        };
        if !wanted_terms.is_empty() || !avoided_terms.is_empty() {
            for (node, other) in cache.pods() {
                if satisfies_all(other) {
                    for term in wanted_terms {
                        wanted.add(&term.topology_key, node, 1);
                    }
                }
                for term in avoided_terms
                    .iter()
                    .filter(|term| covers(cache, term, pod, other))
                {
                    avoided.add(&term.topology_key, node, 1);
                }
            }
        }
        for (node, other) in cache.pods_with_affinity() {
            for term in anti_affinity_terms(other)
                .required
                .iter()
                .filter(|term| covers(cache, term, other, pod))
            {
                forbidden.add(&term.topology_key, node, 1);
            }
        }
        Self {
            may_be_first: wanted.is_empty() && satisfies_all(pod),
            wanted_terms,
            wanted,
            avoided,
            forbidden,
        }
    }

    pub fn check(&self, node: &Node) -> Option<Reason> {
        let met = |term: &PodAffinityTerm| {
            self.wanted.has(&term.topology_key, node)
                || (self.may_be_first && node.label(&term.topology_key).is_some())
        };
        if !self.wanted_terms.iter().all(met) {
            Some(Reason::PodAffinity)
        } else if self.avoided.total(node) > 0 {
            Some(Reason::PodAntiAffinity)
        } else if self.forbidden.total(node) > 0 {
            Some(Reason::ExistingAntiAffinity)
        } else {
            None
        }
    }
}

/// The weight of each domain for `pod`, from its own preferred terms and from the terms of the pods
/// already placed.
pub(super) fn preferences(cache: &Cache, pod: &Pod) -> Domains {
    let mut weights = Domains::default();
    let mut weigh = |node: &Node, owner: &Pod, other: &Pod| {
        for (terms, sign) in [(affinity_terms(owner), 1), (anti_affinity_terms(owner), -1)] {
            for term in terms
                .preferred
                .iter()
                .filter(|term| covers(cache, &term.pod_affinity_term, owner, other))
            {
                weights.add(
                    &term.pod_affinity_term.topology_key,
                    node,
                    sign * i64::from(term.weight),
                );
            }
        }
    };
    if !affinity_terms(pod).preferred.is_empty() || !anti_affinity_terms(pod).preferred.is_empty() {
        for (node, other) in cache.pods() {
            weigh(node, pod, other);
        }
    }
    for (node, other) in cache.pods_with_affinity() {
        weigh(node, other, pod);
    }
    // Another pod's required affinity for this one counts as a preference of weight 1.
    for (node, other) in cache.pods_with_affinity() {
        for term in affinity_terms(other)
            .required
            .iter()
            .filter(|term| covers(cache, term, other, pod))
        {
            weights.add(&term.topology_key, node, 1);
        }
    }
    weights
}
