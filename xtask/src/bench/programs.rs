//! What executables cost: the start of a pod's program, an operator's idle hour, and a rollout with
//! it.
//!
//! Each figure but the last is the difference between two runs that differ only in that work.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::usage;
use crate::workspace;

const REPEATS: usize = 5;
const PODS: u32 = 100;
const ROLLOUT: &str = "tuning/custom-pool";

/// `with` is a file for `kubestage run --with` that replaces node-tuning. By default, node-tuning's
/// own executable does.
pub fn run(kubestage: &Path, with: Option<&Path>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, document: Value| {
        let path = folder.path().join(name);
        fs::write(&path, document.to_string()).map(|()| path.display().to_string())
    };
    let with = match with {
        Some(path) => path.display().to_string(),
        None => {
            let program = workspace::build_as_installed("node-tuning")?;
            write(
                "with.json",
                json!({"images": {"node-tuning": {"program": program}}}),
            )?
        }
    };
    let seconds = |args: &[&str]| {
        usage::median_seconds(Command::new(kubestage).arg("run").args(args), REPEATS)
    };

    println!("| Work | Result |\n|---|---|");
    let scripted = seconds(&[&write("scripted.json", pods(json!({"exit": 0})))?])?;
    let real = seconds(&[&write("real.json", pods(json!({"program": "true"})))?])?;
    println!(
        "| A pod's program, from start to end | {:.0} ms |",
        (real - scripted) * 1000.0 / f64::from(PODS)
    );
    let short = seconds(&[&write("short.json", idle("1s"))?, "--with", &with])?;
    let long = seconds(&[&write("long.json", idle("1h1s"))?, "--with", &with])?;
    println!("| An idle hour on a single node | {:.2} s |", long - short);
    println!(
        "| `{ROLLOUT}` | {:.2} s |",
        seconds(&["--exact", "--filter", ROLLOUT, "--with", &with])?
    );
    Ok(())
}

fn pods(image: Value) -> Value {
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "brief"}]});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "brief"}, "spec": spec});
    let ended =
        json!({"resource": "pods", "count": PODS, "matches": {"status": {"phase": "Succeeded"}}});
    json!({
        "cluster": {"topology": "sno"},
        "images": {"brief": image},
        "steps": [{"create": pod, "copies": PODS}, {"expect": ended}],
    })
}

fn idle(length: &str) -> Value {
    let available = json!({
        "resource": "clusteroperator/node-tuning",
        "conditions": {"Available": "True"},
        "for": length
    });
    json!({
        "cluster": {"release": "4.15.2", "topology": "sno"},
        "components": ["node-tuning"],
        "steps": [{"expect": available}],
    })
}
