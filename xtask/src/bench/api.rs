//! Compares `kubestage serve --api-only` with etcd and kube-apiserver: start, idle memory, and
//! requests a second.
//!
//! Each server is started, left idle for a moment, and filled with ConfigMaps. The load generator
//! wrk then sends each kind of request for a few seconds, as a small Lua script tells it to.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::load::{self, ConfigMaps, OBJECT_BYTES, OBJECTS};
use super::{start, usage};
use crate::command::{Background, find_program, output};
use crate::control_plane::ControlPlane;

/// How long a server is left alone before its memory is read.
const SETTLE: Duration = Duration::from_secs(3);
/// The kinds of request, in the order of their scripts.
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
        measure(
            started.elapsed(),
            &[&plane.etcd, &plane.apiserver],
            &plane.kubeconfig(),
        )?
    };
    let ours = {
        warm(kubestage)?;
        let folder = tempfile::tempdir()?;
        let (server, took) = start::timed(kubestage, &["--api-only"], folder.path())?;
        measure(took, &[&server], &folder.path().join("kubeconfig"))?
    };
    println!("| Work | etcd and kube-apiserver | kubestage | Times better |\n|---|---|---|---|");
    let row = |name: &str, real: f64, ours: f64, ratio: f64| {
        println!("| {name} | {real:.0} | {ours:.0} | {ratio:.1} |")
    };
    let costs = [
        (
            "start to ready, ms",
            [&real, &ours].map(|figures| figures.start.as_secs_f64() * 1e3),
        ),
        (
            "idle memory, MiB",
            [&real, &ours].map(|figures| figures.idle_bytes as f64 / f64::from(1 << 20)),
        ),
    ];
    for (name, [real, ours]) in costs {
        row(name, real, ours, real / ours);
    }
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
    let idle_bytes = processes
        .iter()
        .map(|process| usage::resident(process.0.id()))
        .sum();
    let maps = ConfigMaps::of(kubeconfig)?;
    maps.fill()?;
    let mut rates = Vec::new();
    for script in scripts() {
        let report = output(&mut maps.wrk(16, 5, &script)?)?;
        rates.push(load::figure(&report, "Requests/sec:")?);
    }
    Ok(Figures {
        start,
        idle_bytes,
        rates,
    })
}

/// wrk's script for each kind of [`WORK`]. Without a script, it lists the collection.
fn scripts() -> [String; WORK.len()] {
    let pad = "x".repeat(OBJECT_BYTES);
    // `n` counts the requests, so that every write changes something.
    let writes = |method: &str, content_type: &str, path: &str, body: &str| {
        let request = format!(
            "wrk.format('{method}', {path}, {{['Content-Type'] = '{content_type}', Authorization = \
             wrk.headers.Authorization}}, {body})"
        );
        format!("local n = 0\nrequest = function() n = n + 1; return {request} end\n")
    };
    [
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
    ]
}
