//! `kubestage serve --api-only` beside etcd and kube-apiserver: start, idle memory, and requests a second.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::load::{self, ConfigMaps, OBJECT_BYTES, OBJECTS};
use super::usage;
use crate::control_plane::{Background, ControlPlane, find_program, output};

const SETTLE: Duration = Duration::from_secs(3);
const WORK: [&str; 4] = ["get", "list of 500", "patch", "create"];

struct Figures {
    start: Duration,
    idle_bytes: u64,
    rates: Vec<f64>,
}

pub fn run(kubestage: &Path) -> Result<()> {
    let real = {
        warm(&find_program("etcd")?)?;
        warm(&find_program("kube-apiserver")?)?;
        let started = Instant::now();
        let plane = ControlPlane::start()?;
        measure(started.elapsed(), &[&plane.etcd, &plane.apiserver], &plane.kubeconfig())?
    };
    let ours = {
        warm(kubestage)?;
        let folder = tempfile::tempdir()?;
        let kubeconfig = folder.path().join("kubeconfig");
        let started = Instant::now();
        let mut serve = Command::new(kubestage);
        let server = Background::start(
            serve.args(["serve", "--api-only", "--kubeconfig"]).arg(&kubeconfig),
            &folder.path().join("log"),
        )?;
        while !kubeconfig.exists() {
            ensure!(started.elapsed() < Duration::from_secs(10), "kubestage serve did not start");
            std::thread::sleep(Duration::from_micros(200));
        }
        measure(started.elapsed(), &[&server], &kubeconfig)?
    };
    println!("| Work | etcd and kube-apiserver | kubestage | Times better |\n|---|---|---|---|");
    let row =
        |name: &str, real: f64, ours: f64, ratio: f64| println!("| {name} | {real:.0} | {ours:.0} | {ratio:.1} |");
    let costs = [
        ("start to ready, ms", [&real, &ours].map(|figures| figures.start.as_secs_f64() * 1e3)),
        ("idle memory, MiB", [&real, &ours].map(|figures| figures.idle_bytes as f64 / f64::from(1 << 20))),
    ];
    costs.into_iter().for_each(|(name, [real, ours])| row(name, real, ours, real / ours));
    for ((name, real), ours) in WORK.iter().zip(real.rates).zip(ours.rates) {
        row(&format!("{name}, a second"), real, ours, ours / real);
    }
    Ok(())
}

/// Brings a program into the page cache, so that its start does not measure the disk.
fn warm(program: &Path) -> Result<()> {
    Ok(std::fs::read(program).map(drop)?)
}

fn measure(start: Duration, processes: &[&Background], kubeconfig: &Path) -> Result<Figures> {
    std::thread::sleep(SETTLE);
    let idle_bytes = processes.iter().map(|process| usage::resident(process.0.id())).sum();
    let maps = ConfigMaps::of(kubeconfig)?;
    let pad = "x".repeat(OBJECT_BYTES);
    maps.fill()?;
    // `n` counts the requests, so that every write changes something.
    let writes = |method: &str, content_type: &str, path: &str, body: &str| {
        let request = format!(
            "wrk.format('{method}', {path}, {{['Content-Type'] = '{content_type}', Authorization = \
             wrk.headers.Authorization}}, {body})"
        );
        format!("local n = 0\nrequest = function() n = n + 1; return {request} end\n")
    };
    let scripts = [
        "wrk.path = wrk.path .. '/m0'".to_owned(),
        String::new(),
        writes(
            "PATCH",
            "application/merge-patch+json",
            &format!("wrk.path .. '/m' .. n % {OBJECTS}"),
            r#"'{"data":{"n":"' .. n .. '"}}'"#,
        ),
        writes(
            "POST",
            "application/json",
            "wrk.path",
            &format!(r#"'{{"metadata":{{"name":"c' .. n .. '"}},"data":{{"pad":"{pad}"}}}}'"#),
        ),
    ];
    let rates = scripts.iter().map(|script| load::figure(&output(&mut maps.wrk(16, 5, script)?)?, "Requests/sec:"));
    Ok(Figures { start, idle_bytes, rates: rates.collect::<Result<_>>()? })
}
