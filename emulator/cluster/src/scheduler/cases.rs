//! Verdicts recorded from real schedulers, replayed against the planner.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Deserialize;

use super::cache::Tenant;
use super::decide::{Decision, Planner};
use super::filter::Candidate;
use super::wording::Version;
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

#[derive(Deserialize)]
struct Case {
    name: String,
    nodes: Vec<Arc<Node>>,
    pods: Vec<Arc<Pod>>,
    pod: Arc<Pod>,
    /// The verdict of 1.34.3.
    expect: Option<Verdict>,
    /// Verdicts by version.
    #[serde(default)]
    older: BTreeMap<String, Verdict>,
    /// Other nodes may fit as well, and the real scheduler breaks ties at random.
    #[serde(default)]
    tied: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Node(String),
    Message(String),
}

fn check(case: &Case, version: Version, expected: &Verdict) {
    let mut planner = Planner::new(fastrand::Rng::with_seed(1));
    for node in &case.nodes {
        planner.cache.set_node(node.name_str(), Some(node.clone()));
    }
    for pod in case.pods.iter().chain([&case.pod]) {
        let (name, namespace) = ("kubernetes.io/metadata.name".to_owned(), pod.namespace_str().to_owned());
        planner.cache.namespaces.insert(namespace.clone(), [(name, namespace)].into());
        if let Some(node) = pod.node_name().filter(|_| !pod.has_ended()) {
            planner.cache.place(Tenant::new(pod.clone()), node);
        }
    }
    let candidate = Candidate { tenant: Tenant::new(case.pod.clone()), volumes: Ok(Vec::new()), version };
    // A nominated node is taken if the pod fits there.
    if let Verdict::Node(node) = expected
        && case.tied
    {
        planner.cache.nominate(&case.pod.key(), Some((node, candidate.tenant.clone())));
    }
    let verdict = match planner.decide(&candidate) {
        Decision::Bind(node) => Verdict::Node(node),
        Decision::Refuse { message, .. } => Verdict::Message(message),
    };
    assert_eq!(verdict, *expected, "{} on {version:?}", case.name);
}

/// The API server, not the scheduler, answers for a gated pod.
fn load(json: &str) -> Vec<Case> {
    let mut cases: Vec<Case> = serde_json::from_str(json).unwrap();
    cases.retain(|case| case.pod.pod_spec().scheduling_gates.is_none());
    assert!(!cases.is_empty());
    cases
}

#[test]
fn every_verdict_of_kube_scheduler_1_34_3_is_matched_tail_included() {
    let files = [include_str!("../../cases/scheduler.json"), include_str!("../../cases/scheduler-random.json")];
    for case in files.into_iter().flat_map(load) {
        check(&case, (34, 3), case.expect.as_ref().unwrap());
    }
}

#[test]
fn older_schedulers_are_matched_in_their_own_words() {
    for case in load(include_str!("../../cases/scheduler-older.json")) {
        assert!(!case.older.is_empty());
        for (version, verdict) in &case.older {
            let (minor, patch) = version["1.".len()..].split_once('.').unwrap();
            check(&case, (minor.parse().unwrap(), patch.parse().unwrap()), verdict);
        }
    }
}
