//! Measures how the cost of a run follows what happens in it.
//!
//! A rollout to one worker at a time does work in proportion to the workers, so ten times as many
//! should cost about ten times as much. A month in which nothing happens should cost almost
//! nothing.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::usage::{self, Cost};

const IDLE_DAYS: u32 = 30;

pub fn run(kubestage: &Path) -> Result<()> {
    println!("| Work | Seconds | Peak MiB | Time ratio | Memory ratio |\n|---|---|---|---|---|");
    let mut smaller: Option<Cost> = None;
    for (workers, repeats) in [(10, 5), (100, 5), (1000, 1)] {
        let cost = usage::of_scenario(kubestage, &rollout(workers), repeats)?;
        let ratios = smaller.map_or_else(|| " | ".to_owned(), |smaller| cost.ratios(&smaller));
        println!(
            "| A rollout to {workers} workers | {} | {ratios} |",
            cost.cells()
        );
        smaller = Some(cost);
    }
    for (name, components) in [
        ("", json!([])),
        (", with node-tuning", json!(["node-tuning"])),
    ] {
        let cost = usage::of_scenario(kubestage, &idle(&components), 3)?;
        println!(
            "| {IDLE_DAYS} idle days on one node{name} | {} | | |",
            cost.cells()
        );
    }
    Ok(())
}

/// A kernel argument, which drains and reboots each worker in turn.
fn rollout(workers: u32) -> Value {
    let config = json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {
            "name": "60-worker-audit",
            "labels": {"machineconfiguration.openshift.io/role": "worker"}
        },
        "spec": {"kernelArguments": ["audit=0"]},
    });
    json!({
        "cluster": {"nodes": [
            {"role": "master", "count": 3},
            {"role": "worker", "count": workers}
        ]},
        "steps": [
            {"apply": config},
            {"expect": {"resource": "mcp/worker", "conditions": {"Updating": "True"}}},
            {"expect": {"resource": "mcp/worker", "conditions": {"Updated": "True"}, "within": "240h"}},
            {"expect": {"resource": "hosts", "where": {"matches": {"reboots": 1}}, "count": workers}},
        ],
    })
}

fn idle(components: &Value) -> Value {
    json!({
        "cluster": {"topology": "sno"},
        "components": components,
        "steps": [
            {"sleep": format!("{}h", 24 * IDLE_DAYS)},
            {"expect": {"resource": "nodes", "conditions": {"Ready": "True"}, "within": "0s"}},
        ],
    })
}
