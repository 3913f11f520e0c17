//! One attempt to find a node for a pod: filter, score, and failing that preempt or explain.
//!
//! A pod that has preempted others tries its nominated node first. Otherwise the nodes are filtered
//! until enough fit, and the best of those wins. If none fits, the [`Planner`] looks for the node
//! on which evicting pods of lower priority does the least harm, and puts together the message of
//! the refusal. Nothing here does I/O.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/schedule_one.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/preemption/preemption.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go`.
//!
//! Differences: the search always stops at a hundred nodes that fit. The real one looks for more in
//! a cluster of more than about 200 nodes. Preemption ignores disruption budgets.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;

use super::cache::{Cache, NodeView};
use super::filter::{self, Candidate, Filters};
use super::score;
use super::wording::{self, Histogram, Reason};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;
use crate::version::Fact;

/// The search stops at this many feasible nodes, and the next one goes on from there.
const ENOUGH_NODES: usize = 100;

pub(super) enum Decision {
    Bind(String),
    Refuse {
        message: String,
        preemption: Option<Preemption>,
    },
}

pub(super) struct Preemption {
    pub node: String,
    pub victims: Vec<Arc<Pod>>,
}

impl Preemption {
    /// Orders by the highest priority of a victim, then by the sum of their priorities, then by
    /// their number.
    fn harm(&self) -> (Option<i64>, i64, usize) {
        let priorities = || {
            self.victims
                .iter()
                .map(|victim| i64::from(victim.priority()))
        };
        // Each priority is shifted to be positive, so that one more victim never lowers the sum.
        let sum = priorities()
            .map(|priority| priority - i64::from(i32::MIN))
            .sum();
        (priorities().max(), sum, self.victims.len())
    }
}

/// Why no pod is preempted. The words end the message of the refusal.
#[derive(Debug, thiserror::Error)]
enum NoPreemption {
    #[error("not eligible due to preemptionPolicy=Never.")]
    NotAllowed,
    #[error("not eligible due to a terminating pod on the nominated node.")]
    VictimsAreTerminating,
    /// It would help on no node. The sentence counts the nodes by their reasons.
    #[error("{0}")]
    NoNode(String),
}

pub(super) struct Planner {
    pub cache: Cache,
    /// Breaks ties between nodes.
    rng: fastrand::Rng,
    /// The node at which the last search stopped.
    last_visited: String,
}

impl Planner {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            cache: Cache::default(),
            rng,
            last_visited: String::new(),
        }
    }

    pub fn decide(&mut self, candidate: &Candidate) -> Decision {
        let cache = &self.cache;
        let version = candidate.version;
        let pod = &candidate.pod_info.pod;
        let nodes = cache.node_count();
        if nodes == 0 {
            return Decision::Refuse {
                message: "no nodes available to schedule pods".to_owned(),
                preemption: None,
            };
        }
        let named = filter::named_nodes(pod.pod_spec());
        if let Some(why) = prefilter(candidate, named.as_ref()) {
            let sentence = wording::sentence(nodes, &why);
            if version.is(Fact::TriesToDeallocateClaims) {
                // The prefilter of the plugin for resource claims has not run. That plugin then
                // misses its state, and its error ends the message.
                return Decision::Refuse {
                    message: sentence + " not found",
                    preemption: None,
                };
            }
            return self.refuse(candidate, sentence, Vec::new());
        }

        let filters = Filters::new(cache, candidate);
        let fits = |view: &NodeView<'_>| filters.check(*view).is_empty();
        if let Some(view) = cache
            .nomination(&pod.key())
            .and_then(|node| cache.node(node))
            .filter(fits)
        {
            return Decision::Bind(view.node.name_str().to_owned());
        }
        let feasible: Vec<_> = match &named {
            Some(names) => names
                .iter()
                .filter_map(|name| cache.node(name))
                .filter(fits)
                .collect(),
            None => cache
                .nodes_after(&self.last_visited)
                .filter(fits)
                .take(ENOUGH_NODES)
                .collect(),
        };
        if named.is_none()
            && let Some(last) = feasible.last()
        {
            self.last_visited = last.node.name_str().to_owned();
        }
        if let Some(node) = score::best(cache, candidate, &feasible, &mut self.rng) {
            return Decision::Bind(node.name_str().to_owned());
        }

        // No node fits. Count the reasons, and find the nodes on which preemption could help.
        let judged: Vec<_> = match named {
            Some(names) if version.is(Fact::NarrowsToNamedNodes) => {
                names.iter().filter_map(|name| cache.node(name)).collect()
            }
            _ => cache.nodes().collect(),
        };
        let mut histogram = Histogram::default();
        let mut resolvable = Vec::new();
        histogram.add(Reason::NotNamed, nodes - judged.len());
        for view in judged {
            let reasons = filters.check(view);
            if !reasons.iter().any(|reason| reason.is_unresolvable(version)) {
                resolvable.push(view.node.name_str().to_owned());
            }
            for reason in reasons {
                histogram.add(reason, 1);
            }
        }
        self.refuse(candidate, histogram.sentence(nodes, version), resolvable)
    }

    fn refuse(
        &mut self,
        candidate: &Candidate,
        sentence: String,
        resolvable: Vec<String>,
    ) -> Decision {
        match self.preempt(candidate, resolvable) {
            Ok(preemption) => Decision::Refuse {
                message: sentence,
                preemption: Some(preemption),
            },
            Err(why) => Decision::Refuse {
                message: sentence + &wording::tail(&why.to_string(), candidate.version),
                preemption: None,
            },
        }
    }

    /// Picks the node on which evicting pods of lower priority does the least harm.
    fn preempt(
        &mut self,
        candidate: &Candidate,
        resolvable: Vec<String>,
    ) -> Result<Preemption, NoPreemption> {
        let pod = &candidate.pod_info.pod;
        if pod.pod_spec().preemption_policy.as_deref() == Some("Never") {
            return Err(NoPreemption::NotAllowed);
        }
        let nominated = self
            .cache
            .nomination(&pod.key())
            .filter(|node| resolvable.iter().any(|name| name == node));
        let mut pod_infos = nominated
            .and_then(|node| self.cache.node(node))
            .into_iter()
            .flat_map(|view| view.node_info.pod_infos.values());
        if pod_infos.any(|other| other.pod.is_deleting() && other.pod.priority() < pod.priority()) {
            return Err(NoPreemption::VictimsAreTerminating);
        }
        let nodes = self.cache.node_count();
        let mut histogram = Histogram::default();
        let mut options = Vec::new();
        histogram.add(Reason::PreemptionUseless, nodes - resolvable.len());
        for node in resolvable {
            match self.victims(candidate, &node) {
                Ok(victims) => options.push(Preemption { node, victims }),
                Err(reasons) => reasons
                    .into_iter()
                    .for_each(|reason| histogram.add(reason, 1)),
            }
            if options.len() == ENOUGH_NODES {
                break;
            }
        }
        let least_harmful = options.into_iter().min_by_key(Preemption::harm);
        least_harmful
            .ok_or_else(|| NoPreemption::NoNode(histogram.sentence(nodes, candidate.version)))
    }

    /// The pods that must leave `node` for the candidate to fit, or why it would not fit even
    /// without all of lower priority.
    ///
    /// It takes all of those off the node, and then puts back as many as can stay, the most
    /// important first. The cache ends as it began.
    fn victims(&mut self, candidate: &Candidate, node: &str) -> Result<Vec<Arc<Pod>>, Vec<Reason>> {
        let cache = &mut self.cache;
        let priority = candidate.pod_info.pod.priority();
        // Most clusters have no pod of lower priority at all, and then no node's pods need to be
        // walked.
        if cache.lowest_priority() >= Some(priority) {
            return Err(vec![Reason::NoVictims]);
        }
        let pod_infos = cache
            .node(node)
            .into_iter()
            .flat_map(|view| view.node_info.pod_infos.values());
        let mut lesser: Vec<_> = pod_infos
            .filter(|pod_info| pod_info.pod.priority() < priority)
            .cloned()
            .collect();
        if lesser.is_empty() {
            return Err(vec![Reason::NoVictims]);
        }
        lesser.sort_by_key(|pod_info| (Reverse(pod_info.pod.priority()), pod_info.pod.created()));
        let check = |cache: &Cache| {
            cache
                .node(node)
                .map(|view| Filters::new(cache, candidate).check(view))
                .unwrap_or_default()
        };
        for pod_info in &lesser {
            cache.remove(&pod_info.pod.key());
        }
        let reasons = check(cache);
        let mut victims = Vec::new();
        for pod_info in lesser {
            cache.place(pod_info.clone(), node);
            if reasons.is_empty() && !check(cache).is_empty() {
                victims.extend(cache.remove(&pod_info.pod.key()));
            }
        }
        for pod_info in &victims {
            cache.place(pod_info.clone(), node);
        }
        if reasons.is_empty() {
            Ok(victims.into_iter().map(|pod_info| pod_info.pod).collect())
        } else {
            Err(reasons)
        }
    }
}

/// Why the pod can run nowhere, if that is clear without looking at any node. `named` are the nodes
/// that its affinity names.
fn prefilter(candidate: &Candidate, named: Option<&BTreeSet<&str>>) -> Option<String> {
    if named.is_some_and(BTreeSet::is_empty) && candidate.version.is(Fact::NarrowsToNamedNodes) {
        return Some("pod affinity terms conflict".to_owned());
    }
    candidate.volumes.as_ref().err().map(ToString::to_string)
}
