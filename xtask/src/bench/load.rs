//! Puts load on the ConfigMaps of any API server.
//!
//! kubectl creates the objects, and the HTTP load generator wrk sends the measured requests. wrk
//! knows nothing of kubeconfigs, so it gets the server's URL and the token from this module.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kubestage_sim::resource::Resource;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::command::output;

pub const OBJECTS: usize = 500;
pub const OBJECT_BYTES: usize = 1024;

pub struct ConfigMaps {
    kubeconfig: PathBuf,
    url: String,
    token: String,
    folder: TempDir,
}

impl ConfigMaps {
    pub fn of(kubeconfig: &Path) -> Result<Self> {
        let config: Value = serde_json::from_slice(&fs::read(kubeconfig)?)?;
        let text = |pointer| {
            config
                .pointer(pointer)
                .and_then(Value::as_str)
                .context("an incomplete kubeconfig")
        };
        let collection = Resource::new("v1", "configmaps").collection("default");
        Ok(Self {
            kubeconfig: kubeconfig.to_owned(),
            url: format!("{}{collection}", text("/clusters/0/cluster/server")?),
            token: text("/users/0/user/token")?.to_owned(),
            folder: tempfile::tempdir()?,
        })
    }

    /// Creates `m0`, `m1` and so on, one after another.
    pub fn fill(&self) -> Result<()> {
        let file = self.folder.path().join("maps.json");
        let data = json!({"pad": "x".repeat(OBJECT_BYTES)});
        let map = |n| {
            json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": format!("m{n}")},
                "data": data
            })
        };
        fs::write(
            &file,
            (0..OBJECTS)
                .map(|n| format!("{}\n", map(n)))
                .collect::<String>(),
        )?;
        let mut kubectl = Command::new("kubectl");
        kubectl
            .arg("--kubeconfig")
            .arg(&self.kubeconfig)
            .arg("--cache-dir")
            .arg(self.folder.path());
        output(
            kubectl
                .args(["create", "--validate=false", "-f"])
                .arg(&file),
        )
        .map(drop)
    }

    /// wrk, with a Lua script, aimed at the collection.
    pub fn wrk(&self, connections: usize, seconds: u32, script: &str) -> Result<Command> {
        let file = self.folder.path().join("script.lua");
        let mut wrk = Command::new("wrk");
        fs::write(&file, script)?;
        wrk.args([
            "-t1",
            "--timeout=1m",
            &format!("-c{connections}"),
            &format!("-d{seconds}s"),
            "-s",
        ])
        .arg(file);
        wrk.args([
            "-H",
            &format!("Authorization: Bearer {}", self.token),
            &self.url,
        ]);
        Ok(wrk)
    }
}

/// The number after `label` in what wrk printed. It is an error if any request failed.
pub fn figure(report: &str, label: &str) -> Result<f64> {
    let complete = !report.contains("Non-2xx") && !report.contains("Socket errors");
    let found = report
        .lines()
        .find_map(|line| line.strip_prefix(label)?.trim().parse().ok());
    found
        .filter(|_| complete)
        .with_context(|| format!("some requests failed:\n{report}"))
}
