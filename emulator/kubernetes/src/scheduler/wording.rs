//! Why a node was refused, in the words of each version of Kubernetes.
//!
//! The filters give a [`Reason`] for each node. A [`Histogram`] counts them into the message of
//! `FailedScheduling`, which tests match word for word. The words have changed often, and each
//! change is a [`Fact`].
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/framework/types.go`.

use std::collections::BTreeMap;

use crate::version::{Fact, Version};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// The pod names other nodes in its affinity.
    NotNamed,
    Cordoned,
    Taint {
        key: String,
        value: String,
    },
    NodeAffinity,
    Ports,
    TooManyPods,
    Insufficient {
        resource: String,
        /// Whether the node would be too small even if it were empty.
        beyond_allocatable: bool,
    },
    VolumeAffinity,
    SpreadLabel,
    Skew,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
    PreemptionUseless,
    NoVictims,
}

impl Reason {
    /// Whether removing other pods could not help.
    pub fn is_unresolvable(&self, version: Version) -> bool {
        match self {
            Self::Ports
            | Self::TooManyPods
            | Self::Skew
            | Self::PodAntiAffinity
            | Self::ExistingAntiAffinity => false,
            Self::Insufficient {
                beyond_allocatable, ..
            } => *beyond_allocatable && version.is(Fact::TooSmallNodeIsFinal),
            _ => true,
        }
    }

    fn texts(&self, version: Version) -> Vec<String> {
        let text = match self {
            Self::NotNamed if !version.is(Fact::CountsUnnamedNodes) => return Vec::new(),
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::Cordoned => "node(s) were unschedulable",
            Self::Taint { .. } if version.is(Fact::TaintReasonHidesTheTaint) => {
                "node(s) had untolerated taint(s)"
            }
            Self::Taint { key, value } if version.is(Fact::TaintReasonSaysUntolerated) => {
                &format!("node(s) had untolerated taint {{{key}: {value}}}")
            }
            Self::Taint { key, value } if version.is(Fact::TaintReasonEndsInTolerate) => {
                &format!("node(s) had taint {{{key}: {value}}}, that the pod didn't tolerate")
            }
            Self::Taint { .. } => "node(s) had taints that the pod didn't tolerate",
            Self::NodeAffinity if version.is(Fact::NodeReasonNamesAffinityAndSelector) => {
                "node(s) didn't match Pod's node affinity/selector"
            }
            Self::NodeAffinity if version.is(Fact::NodeReasonNamesAffinity) => {
                "node(s) didn't match Pod's node affinity"
            }
            Self::NodeAffinity => "node(s) didn't match node selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods if !version.is(Fact::SaysTooManyPods) => "Insufficient pods",
            Self::TooManyPods => "Too many pods",
            Self::Insufficient { resource, .. } => &format!("Insufficient {resource}"),
            Self::VolumeAffinity if !version.is(Fact::VolumeReasonNamesTheKind) => {
                "node(s) had volume node affinity conflict"
            }
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::SpreadLabel if version.is(Fact::SpreadReasonNamesMissingLabel) => {
                "node(s) didn't match pod topology spread constraints (missing required label)"
            }
            Self::SpreadLabel | Self::Skew => {
                "node(s) didn't match pod topology spread constraints"
            }
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => {
                "node(s) didn't satisfy existing pods anti-affinity rules"
            }
            Self::PreemptionUseless => "Preemption is not helpful for scheduling",
            Self::NoVictims => "No preemption victims found for incoming pod",
        };
        let between_pods = matches!(
            self,
            Self::PodAffinity | Self::PodAntiAffinity | Self::ExistingAntiAffinity
        );
        let general = if version.is(Fact::GeneralReasonSaysRules) {
            "node(s) didn't match pod affinity/anti-affinity rules"
        } else {
            "node(s) didn't match pod affinity/anti-affinity"
        };
        let heading =
            (between_pods && version.is(Fact::PodAffinityHasGeneralReason)).then_some(general);
        heading
            .into_iter()
            .chain([text])
            .map(str::to_owned)
            .collect()
    }
}

/// How many nodes gave each reason.
#[derive(Default)]
pub(super) struct Histogram(BTreeMap<Reason, usize>);

impl Histogram {
    pub fn add(&mut self, reason: Reason, nodes: usize) {
        if nodes > 0 {
            *self.0.entry(reason).or_default() += nodes;
        }
    }

    /// The message for these counts. Its entries are sorted as text, count included, so `10` comes
    /// before `2`.
    pub fn sentence(&self, nodes: usize, version: Version) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        for (reason, count) in &self.0 {
            for text in reason.texts(version) {
                *counts.entry(text).or_default() += count;
            }
        }
        let mut entries: Vec<_> = counts
            .iter()
            .map(|(text, count)| format!("{count} {text}"))
            .collect();
        entries.sort();
        sentence(nodes, &entries.join(", "))
    }
}

pub(super) fn sentence(nodes: usize, why: &str) -> String {
    if why.is_empty() {
        format!("0/{nodes} nodes are available:")
    } else {
        format!("0/{nodes} nodes are available: {why}.")
    }
}

/// What follows the filters' sentence, given what preemption had to say.
pub(super) fn tail(preemption: &str, version: Version) -> String {
    if !version.is(Fact::ExplainsPreemption) {
        return String::new();
    }
    let claims = if version.is(Fact::TriesToDeallocateClaims) {
        " no new claims to deallocate,"
    } else {
        ""
    };
    let stop = if version.is(Fact::PreemptionEndsInTwoStops) {
        "."
    } else {
        ""
    };
    format!("{claims} preemption: {preemption}{stop}")
}
