//! Verdicts recorded from real schedulers, replayed against the planner. `cases/README.md`
//! describes the files.
//!
//! A verdict is the message of a refusal, or every node that has the highest score. The planner
//! breaks ties by its seed, so it decides under many seeds, and must pick each of those nodes and
//! no other.
//!
//! Upstream: none. This is a test.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::cache::PodInfo;
use super::decide::{Decision, Planner};
use super::filter::Candidate;
use crate::machinery::meta::Meta;
use crate::pod::PodExt;
use crate::version::Version;

/// The version that has a verdict on every case.
const CURRENT: Version = Version::new(34, 3);
/// The others have one on so many of the random cases.
const CASES_FOR_ALL_VERSIONS: usize = 100;
/// Enough to meet every one of a few tied nodes.
const SEEDS: u64 = 50;

#[derive(Deserialize)]
struct Case {
    name: String,
    nodes: Vec<Arc<Node>>,
    pods: Vec<Arc<Pod>>,
    pod: Arc<Pod>,
}

#[derive(Deserialize)]
struct Recorded {
    case: String,
    #[serde(flatten)]
    verdict: Verdict,
    /// Why the planner gives another verdict, if it does.
    differs: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Nodes(BTreeSet<String>),
    Message(String),
}

fn decide(case: &Case, version: Version, seed: u64) -> Decision {
    let mut planner = Planner::new(fastrand::Rng::with_seed(seed));
    for node in &case.nodes {
        planner.cache.set_node(node.name_str(), Some(node.clone()));
    }
    for pod in case.pods.iter().chain([&case.pod]) {
        let namespace = pod.namespace_str().to_owned();
        let labels = [("kubernetes.io/metadata.name".to_owned(), namespace.clone())];
        planner.cache.namespaces.insert(namespace, labels.into());
        if let Some(node) = pod.node_name().filter(|_| !pod.has_ended()) {
            planner.cache.place(PodInfo::new(pod.clone()), node);
        }
    }
    planner.decide(&Candidate {
        pod_info: PodInfo::new(case.pod.clone()),
        volumes: Ok(Vec::new()),
        version,
    })
}

fn verdict(case: &Case, version: Version) -> Verdict {
    let mut nodes = BTreeSet::new();
    for seed in 0..SEEDS {
        match decide(case, version, seed) {
            Decision::Bind(node) => nodes.insert(node),
            Decision::Refuse { message, .. } => return Verdict::Message(message),
        };
    }
    Verdict::Nodes(nodes)
}

fn read<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn real_schedulers_are_matched_except_where_a_difference_is_marked() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("cases");
    let mut cases: Vec<Case> = read(&folder.join("scheduler-random.json"));
    cases.extend(read(&folder.join("scheduler.json")));
    let files: Vec<_> = fs::read_dir(folder.join("verdicts"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());

    let mut failures = Vec::new();
    for file in files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let (minor, patch) = name.strip_prefix("1.").unwrap().split_once('.').unwrap();
        let version = Version::new(minor.parse().unwrap(), patch.parse().unwrap());
        let verdicts: Vec<Recorded> = read(&file);
        let due = if version == CURRENT {
            cases.len()
        } else {
            CASES_FOR_ALL_VERSIONS
        };
        assert_eq!(verdicts.len(), due, "{name} lacks verdicts");
        for (
            case,
            Recorded {
                case: recorded_name,
                verdict: real,
                differs,
            },
        ) in cases.iter().zip(verdicts)
        {
            assert_eq!(case.name, recorded_name, "in {name}");
            let ours = verdict(case, version);
            match differs {
                None if ours != real => {
                    failures.push(format!("{name} {}: want {real:?}, got {ours:?}", case.name))
                }
                Some(why) if ours == real => {
                    failures.push(format!(
                        "{name} {}: now agrees, so remove its `differs` ({why})",
                        case.name
                    ));
                }
                _ => {}
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
