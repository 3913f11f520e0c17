//! Measures how long a cluster takes to be ready.
//!
//! `kubestage serve` writes its kubeconfig when the cluster is ready, so the time runs from the
//! program's start until that file exists. A start takes only milliseconds, so the file is polled
//! very often.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::command::Background;

const REPEATS: usize = 11;
const TIMEOUT: Duration = Duration::from_secs(60);
const CLUSTERS: [(&str, &[&str]); 3] = [
    (
        "Kubernetes 1.34, no nodes",
        &["--kubernetes=1.34", "--topology=none"],
    ),
    (
        "Kubernetes 1.34, three nodes",
        &["--kubernetes=1.34", "--topology=compact"],
    ),
    ("OpenShift, three nodes", &["--topology=compact"]),
];

pub fn run(kubestage: &Path) -> Result<()> {
    println!("| Cluster | Ready after |\n|---|---|");
    for (name, options) in CLUSTERS {
        let mut times = (0..REPEATS)
            .map(|_| measure(kubestage, options))
            .collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("| {name} | {} ms |", times[REPEATS / 2].as_millis());
    }
    Ok(())
}

fn measure(kubestage: &Path, options: &[&str]) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let (_server, took) = timed(kubestage, options, folder.path())?;
    Ok(took)
}

/// Starts a server that writes its `kubeconfig` into `folder`, and gives it with the time that it
/// took to be ready.
pub fn timed(kubestage: &Path, options: &[&str], folder: &Path) -> Result<(Background, Duration)> {
    let kubeconfig = folder.join("kubeconfig");
    let mut serve = Command::new(kubestage);
    serve
        .args(["serve", "--kubeconfig"])
        .arg(&kubeconfig)
        .args(options);
    let started = Instant::now();
    let server = Background::start(&mut serve, &folder.join("serve.log"))?;
    while !kubeconfig.exists() {
        ensure!(
            started.elapsed() < TIMEOUT,
            "`kubestage serve {}` did not become ready",
            options.join(" ")
        );
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok((server, started.elapsed()))
}
