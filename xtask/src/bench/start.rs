//! How long a cluster takes to be ready, from the start of `kubestage serve` until it has written its kubeconfig.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::control_plane::Background;

const REPEATS: usize = 11;
const PATIENCE: Duration = Duration::from_secs(60);
const CLUSTERS: [(&str, &[&str]); 3] = [
    ("Kubernetes 1.34, no nodes", &["--kubernetes=1.34", "--topology=none"]),
    ("Kubernetes 1.34, three nodes", &["--kubernetes=1.34", "--topology=compact"]),
    ("OpenShift, three nodes", &["--topology=compact"]),
];

pub fn run(kubestage: &Path) -> Result<()> {
    println!("| Cluster | Ready after |\n|---|---|");
    for (name, options) in CLUSTERS {
        let mut times = (0..REPEATS).map(|_| measure(kubestage, options)).collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("| {name} | {} ms |", times[REPEATS / 2].as_millis());
    }
    Ok(())
}

fn measure(kubestage: &Path, options: &[&str]) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let kubeconfig = folder.path().join("kubeconfig");
    let mut serve = Command::new(kubestage);
    serve.args(["serve", "--kubeconfig"]).arg(&kubeconfig).args(options);
    let started = Instant::now();
    let _server = Background::start(&mut serve, &folder.path().join("serve.log"))?;
    while !kubeconfig.exists() {
        ensure!(started.elapsed() < PATIENCE, "`kubestage serve {}` did not become ready", options.join(" "));
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(started.elapsed())
}
