//! How the time and memory of a whole run grow with nodes, pods and cluster time.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use super::usage;

/// A cluster with three masters, installed, then filled with pods, then left alone.
#[derive(Clone, Copy)]
struct Load {
    workers: u32,
    pods: u32,
    idle_hours: u32,
}

struct Cost {
    time: Duration,
    peak_bytes: u64,
}

const fn load(workers: u32, pods: u32, idle_hours: u32) -> Load {
    Load { workers, pods, idle_hours }
}

/// Each pair differs tenfold in what it is named after.
const PAIRS: [(&str, Load, Load); 4] = [
    ("cluster time", load(3, 0, 10), load(3, 0, 100)),
    ("nodes", load(500, 0, 0), load(5000, 0, 0)),
    ("pods", load(500, 5000, 0), load(500, 50_000, 0)),
    ("nodes and pods", load(500, 15_000, 0), load(5000, 150_000, 0)),
];

pub fn run(kubestage: &Path) -> Result<()> {
    println!("| Ten times the | Workers | Pods | Idle hours | Seconds | Peak MiB | Time ratio | Memory ratio |");
    println!("|---|---|---|---|---|---|---|---|");
    for (name, small, large) in PAIRS {
        let (before, after) = (measure(kubestage, small)?, measure(kubestage, large)?);
        let (time, memory) =
            (after.time.div_duration_f64(before.time), after.peak_bytes as f64 / before.peak_bytes as f64);
        println!("| {name} | {} | | |", cells(small, &before));
        println!("| | {} | {time:.1} | {memory:.1} |", cells(large, &after));
    }
    Ok(())
}

fn cells(Load { workers, pods, idle_hours }: Load, cost: &Cost) -> String {
    format!("{workers} | {pods} | {idle_hours} | {:.1} | {}", cost.time.as_secs_f64(), cost.peak_bytes >> 20)
}

fn scenario(Load { workers, pods, idle_hours }: Load) -> serde_json::Value {
    let labels = json!({"app": "load"});
    let container = json!({"name": "main", "image": "example.com/load:1", "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}}});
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
    let ready = json!({"status": {"observedGeneration": 1, "readyReplicas": (pods > 0).then_some(pods)}});
    json!({
        "cluster": {"nodes": [{"role": "master", "count": 3}, {"role": "worker", "count": workers}]},
        "steps": [
            {"create": deployment},
            {"expect": {"resource": "deploy/load", "matches": ready, "within": "1h"}},
            {"sleep": format!("{idle_hours}h")},
        ],
    })
}

fn measure(kubestage: &Path, load: Load) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("scale.yaml");
    fs::write(&file, scenario(load).to_string())?;
    let (started, mut peak_bytes) = (Instant::now(), 0);
    let mut child = Command::new(kubestage).arg("run").arg(&file).arg("--timeout=20m").stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "the run with {} workers and {} pods failed", load.workers, load.pods);
            return Ok(Cost { time: started.elapsed(), peak_bytes });
        }
        peak_bytes = peak_bytes.max(usage::peak(child.id()));
        std::thread::sleep(Duration::from_millis(10));
    }
}
