//! The filters, which say why a pod does not fit on a node.
//!
//! They run in the order of the default profile, and a node reports only the first that it fails.
//! That order, and so the message of a refusal, depends on the version. Resources and ports that
//! are held for a nominated pod count as taken.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/runtime/framework.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/noderesources/fit.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go`.
//!
//! Differences: there are no filters for resource claims, for the limits of CSI drivers, for the
//! zone labels of volumes, or for conflicts between volumes, such as two pods on a
//! `ReadWriteOncePod` claim.

use std::borrow::Cow;
use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelector, PodSpec, Taint};

use super::affinity::Rules;
use super::cache::{Cache, NodeView, PodInfo};
use super::spread::Spread;
use super::volumes::VolumeError;
use super::wording::Reason;
use crate::machinery::meta::Meta;
use crate::pod::{NodeExt, PodExt, placement};
use crate::version::{Fact, Version};

/// A pod to find a node for.
pub(super) struct Candidate {
    pub pod_info: PodInfo,
    /// Where its volumes can be reached from, or why they rule out every node.
    pub volumes: Result<Vec<NodeSelector>, VolumeError>,
    pub version: Version,
}

/// The filters for one pod, with what they need to know of the whole cluster worked out.
pub(super) struct Filters<'a> {
    candidate: &'a Candidate,
    spec: &'a PodSpec,
    spreads: Vec<Spread<'a>>,
    affinity: Rules<'a>,
}

impl<'a> Filters<'a> {
    pub fn new(cache: &Cache, candidate: &'a Candidate) -> Self {
        let pod = &*candidate.pod_info.pod;
        let mut spreads = Vec::new();
        if candidate.version.is(Fact::HasSpreadConstraints) {
            spreads = Spread::all(cache, pod, "DoNotSchedule", candidate.version);
        }
        Self {
            candidate,
            spec: pod.pod_spec(),
            spreads,
            affinity: Rules::new(cache, pod),
        }
    }

    /// Why the pod does not fit on a node. The list is empty if it fits.
    pub fn check(&self, view: NodeView<'_>) -> Vec<Reason> {
        type Filter<'a> = fn(&Filters<'a>, NodeView<'_>) -> Vec<Reason>;
        let version = self.candidate.version;
        let first: [Filter<'a>; 5] = if version.is(Fact::FiltersTaintsFirst) {
            [
                Self::cordon,
                Self::taints,
                Self::node_affinity,
                Self::ports,
                Self::resources,
            ]
        } else {
            [
                Self::cordon,
                Self::resources,
                Self::ports,
                Self::node_affinity,
                Self::taints,
            ]
        };
        let filters = first
            .into_iter()
            .chain([Self::volumes, Self::spread, Self::pod_affinity]);
        let mut verdicts = filters.map(|filter| filter(self, view));
        if version.is(Fact::FiltersGoOnAfterAFailure) {
            verdicts.flatten().collect()
        } else {
            verdicts
                .find(|reasons| !reasons.is_empty())
                .unwrap_or_default()
        }
    }

    fn cordon(&self, view: NodeView<'_>) -> Vec<Reason> {
        if !view.node.is_cordoned() {
            return Vec::new();
        }
        let taint = Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        require(placement::is_tolerated(self.spec, &taint), Reason::Cordoned)
    }

    fn taints(&self, view: NodeView<'_>) -> Vec<Reason> {
        let first = placement::untolerated(self.spec, view.node, placement::BARRING).take(1);
        first
            .map(|taint| Reason::Taint {
                key: taint.key.clone(),
                value: taint.value.clone().unwrap_or_default(),
            })
            .collect()
    }

    fn node_affinity(&self, view: NodeView<'_>) -> Vec<Reason> {
        require(placement::wants(self.spec, view.node), Reason::NodeAffinity)
    }

    /// The pods that are nominated for this node, and that the candidate must leave room for.
    fn nominated_pods<'s>(
        &'s self,
        view: NodeView<'s>,
    ) -> impl Iterator<Item = &'s PodInfo> + Clone {
        let pod = &self.candidate.pod_info.pod;
        let nominated = view.node_info.nominated.values();
        nominated.filter(|nominated| {
            nominated.pod.priority() >= pod.priority() && nominated.pod.uid_str() != pod.uid_str()
        })
    }

    fn ports(&self, view: NodeView<'_>) -> Vec<Reason> {
        let taken = || {
            view.node_info
                .pod_infos
                .values()
                .chain(self.nominated_pods(view))
                .flat_map(|pod_info| &pod_info.ports)
        };
        let clash = self
            .candidate
            .pod_info
            .ports
            .iter()
            .any(|port| taken().any(|other| other.clashes(port)));
        require(!clash, Reason::Ports)
    }

    fn resources(&self, view: NodeView<'_>) -> Vec<Reason> {
        let mut used = Cow::Borrowed(&view.node_info.used);
        let mut pods = view.node_info.pod_infos.len();
        for nominated in self.nominated_pods(view) {
            used.to_mut().add(&nominated.request);
            pods += 1;
        }
        let shortages = self
            .candidate
            .pod_info
            .request
            .shortages(&used, &view.node_info.allocatable)
            .map(|shortage| Reason::Insufficient {
                resource: shortage.name.to_owned(),
                beyond_allocatable: shortage.requested > shortage.capacity,
            });
        let mut reasons = require(pods < view.node_info.max_pods, Reason::TooManyPods);
        reasons.extend(shortages);
        let request = &self.candidate.pod_info.request;
        let asks_for_something = || request.iter().any(|(_, amount)| amount > 0);
        if self
            .candidate
            .version
            .is(Fact::RefusesForOverdrawnResources)
            && asks_for_something()
        {
            let overdrawn = |name: &&str| {
                request.get(name) == 0 && used.get(name) > view.node_info.allocatable.get(name)
            };
            let names = ["cpu", "memory", "ephemeral-storage"]
                .into_iter()
                .filter(overdrawn);
            reasons.extend(names.map(|name| Reason::Insufficient {
                resource: name.to_owned(),
                beyond_allocatable: false,
            }));
        }
        reasons
    }

    fn volumes(&self, view: NodeView<'_>) -> Vec<Reason> {
        let reachable = self
            .candidate
            .volumes
            .iter()
            .flatten()
            .all(|from| placement::selects(from, view.node));
        require(reachable, Reason::VolumeAffinity)
    }

    fn spread(&self, view: NodeView<'_>) -> Vec<Reason> {
        Vec::from_iter(
            self.spreads
                .iter()
                .find_map(|spread| spread.check(view.node)),
        )
    }

    fn pod_affinity(&self, view: NodeView<'_>) -> Vec<Reason> {
        Vec::from_iter(self.affinity.check(view.node))
    }
}

/// The result of a filter that has only one `reason`, which it gives unless its condition `holds`.
fn require(holds: bool, reason: Reason) -> Vec<Reason> {
    if holds { Vec::new() } else { vec![reason] }
}

/// The only nodes that the pod can go to, if each term of its node affinity names some.
pub(super) fn named_nodes(spec: &PodSpec) -> Option<BTreeSet<&str>> {
    let terms = &placement::required_node_affinity(spec)?.node_selector_terms;
    let mut names = BTreeSet::new();
    for term in terms {
        let lists = term
            .match_fields
            .iter()
            .flatten()
            .filter(|rule| rule.key == "metadata.name" && rule.operator == "In");
        let lists = lists.map(|rule| {
            rule.values
                .iter()
                .flatten()
                .map(String::as_str)
                .collect::<BTreeSet<_>>()
        });
        // A node must meet all rules of one term, and any of the terms.
        names.extend(lists.reduce(|so_far, next| &so_far & &next)?);
    }
    (!terms.is_empty()).then_some(names)
}
