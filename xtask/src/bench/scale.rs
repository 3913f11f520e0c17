//! Measures how the time and memory of a whole run grow with nodes, pods and cluster time.
//!
//! It runs pairs of scenarios that differ tenfold in one respect, and prints the ratio of their
//! costs. A ratio well above ten shows work that grows faster than the cluster.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::usage::{self, Cost};

/// A cluster with three masters, installed, then filled with pods, then left alone.
#[derive(Clone, Copy)]
struct Load {
    workers: u32,
    pods: u32,
    idle_hours: u32,
}

const fn load(workers: u32, pods: u32, idle_hours: u32) -> Load {
    Load {
        workers,
        pods,
        idle_hours,
    }
}

/// Each pair differs tenfold in what it is named after. The numbers are workers, pods and idle
/// hours.
const PAIRS: [(&str, Load, Load); 4] = [
    ("cluster time", load(3, 0, 10), load(3, 0, 100)),
    ("nodes", load(500, 0, 0), load(5000, 0, 0)),
    ("pods", load(500, 5000, 0), load(500, 50_000, 0)),
    (
        "nodes and pods",
        load(500, 15_000, 0),
        load(5000, 150_000, 0),
    ),
];

pub fn run(kubestage: &Path) -> Result<()> {
    println!(
        "| Ten times the | Workers | Pods | Idle hours | Seconds | Peak MiB | Time ratio | Memory ratio |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (name, small, large) in PAIRS {
        let before = measure(kubestage, small)?;
        let after = measure(kubestage, large)?;
        println!("| {name} | {} | | |", cells(small, &before));
        println!("| | {} | {} |", cells(large, &after), after.ratios(&before));
    }
    Ok(())
}

fn cells(
    Load {
        workers,
        pods,
        idle_hours,
    }: Load,
    cost: &Cost,
) -> String {
    format!(
        "{workers} | {pods} | {idle_hours} | {:.1} | {}",
        cost.time.as_secs_f64(),
        cost.peak_bytes >> 20
    )
}

fn scenario(
    Load {
        workers,
        pods,
        idle_hours,
    }: Load,
) -> serde_json::Value {
    let labels = json!({"app": "load"});
    let container = json!({
        "name": "main",
        "image": "example.com/load:1",
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}}
    });
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "load"},
        "spec": {
            "replicas": pods,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    });
    let ready =
        json!({"status": {"observedGeneration": 1, "readyReplicas": (pods > 0).then_some(pods)}});
    json!({
        "cluster": {"nodes": [
            {"role": "master", "count": 3},
            {"role": "worker", "count": workers}
        ]},
        "steps": [
            {"create": deployment},
            {"expect": {"resource": "deploy/load", "matches": ready, "within": "1h"}},
            {"sleep": format!("{idle_hours}h")},
        ],
    })
}

fn measure(kubestage: &Path, load: Load) -> Result<Cost> {
    let cost = usage::of_scenario(kubestage, &scenario(load), 1);
    cost.with_context(|| {
        format!(
            "the run with {} workers and {} pods failed",
            load.workers, load.pods
        )
    })
}
