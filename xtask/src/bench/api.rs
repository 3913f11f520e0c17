//! `kubestage serve --api-only` beside etcd and kube-apiserver: start, idle memory, and requests a second.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::control_plane::{Background, ControlPlane, output};

const OBJECTS: usize = 500;
const SETTLE: Duration = Duration::from_secs(3);
const WORK: [&str; 4] = ["get", "list of 500", "patch", "create"];

struct Figures {
    start: Duration,
    idle_kib: u64,
    rates: Vec<f64>,
}

pub fn run(kubestage: &Path) -> Result<()> {
    let real = {
        let started = Instant::now();
        let plane = ControlPlane::start()?;
        measure(started.elapsed(), &[&plane.etcd, &plane.apiserver], &plane.kubeconfig())?
    };
    let ours = {
        let folder = tempfile::tempdir()?;
        let (kubeconfig, started) = (folder.path().join("kubeconfig"), Instant::now());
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
        ("idle memory, MiB", [&real, &ours].map(|figures| figures.idle_kib as f64 / 1024.0)),
    ];
    costs.into_iter().for_each(|(name, [real, ours])| row(name, real, ours, real / ours));
    for ((name, real), ours) in WORK.iter().zip(real.rates).zip(ours.rates) {
        row(&format!("{name}, a second"), real, ours, ours / real);
    }
    Ok(())
}

fn resident_kib(process: &Background) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.0.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

fn measure(start: Duration, processes: &[&Background], kubeconfig: &Path) -> Result<Figures> {
    std::thread::sleep(SETTLE);
    let idle_kib = processes.iter().map(|process| resident_kib(process)).sum::<Result<_>>()?;

    let (folder, pad) = (tempfile::tempdir()?, "x".repeat(1024));
    let file = folder.path().join("input");
    let maps = (0..OBJECTS).map(|n| {
        json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("m{n}")}, "data": {"pad": pad},
        })
    });
    fs::write(&file, maps.map(|map| format!("{map}\n")).collect::<String>())?;
    output(
        Command::new("kubectl")
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["create", "--validate=false", "-f"])
            .arg(&file),
    )?;

    let config: Value = serde_json::from_slice(&fs::read(kubeconfig)?)?;
    let text = |pointer| config.pointer(pointer).and_then(Value::as_str).context("an incomplete kubeconfig");
    let url = format!("{}/api/v1/namespaces/default/configmaps", text("/clusters/0/cluster/server")?);
    let bearer = format!("Authorization: Bearer {}", text("/users/0/user/token")?);
    // wrk's scripts are Lua. `n` counts the requests, so that every write changes something.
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
    let rates = scripts.iter().map(|script| {
        fs::write(&file, script)?;
        let mut wrk = Command::new("wrk");
        let report =
            output(wrk.args(["-t1", "-c16", "-d5s", "--timeout=10s", "-H", &bearer, "-s"]).arg(&file).arg(&url))?;
        ensure!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "some requests failed:\n{report}");
        Ok(report
            .lines()
            .find_map(|line| line.strip_prefix("Requests/sec:"))
            .context("wrk gave no rate")?
            .trim()
            .parse()?)
    });
    Ok(Figures { start, idle_kib, rates: rates.collect::<Result<_>>()? })
}
