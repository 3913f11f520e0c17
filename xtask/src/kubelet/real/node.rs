//! One real kubelet with its runtime and its device plugins, across reboots.
//!
//! A boot writes the made-up machine's files and the configuration, starts the kubelet in its jail,
//! and waits until the Node is ready under the new boot ID. The kubelet's own folder and the
//! runtime's lists outlive a reboot, as a disk would.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node as NodeObject, NodeStatus};
use kube::Api;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Kubelet, Rig, until};
use crate::command::{Background, free_port};
use crate::kubelet::case::{Allocatable, Case};
use crate::kubelet::grpc::Server;
use crate::kubelet::jail::{Jail, OWN_FOLDER, runtime_endpoint};
use crate::kubelet::runtime::Runtime;
use crate::kubelet::{machine, plugin};

pub(super) enum Started {
    Ready,
    Refused(String),
}

/// The CPU manager's checkpoint.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CpuState {
    pub policy_name: String,
    pub default_cpu_set: String,
    /// By the UID of a pod, and the name of its container. An old kubelet has them by the
    /// container's id.
    #[serde(default)]
    pub entries: BTreeMap<String, Value>,
}

/// The fields drop in order, so the kubelet ends before its folder goes.
pub(super) struct Node<'a> {
    process: Option<Background>,
    servers: Vec<Server>,
    folder: TempDir,
    rig: &'a Rig,
    case: &'a Case,
    kubelet: &'a Kubelet,
    boots: usize,
    pub runtime: Arc<Runtime>,
}

impl<'a> Node<'a> {
    pub fn new(rig: &'a Rig, case: &'a Case, kubelet: &'a Kubelet) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("own"))?;
        let runtime = Arc::new(Runtime::default());
        let servers = vec![Server::start(
            &folder.path().join("runtime.sock"),
            runtime_endpoint(),
            runtime.clone(),
        )?];
        Ok(Self {
            process: None,
            servers,
            folder,
            rig,
            case,
            kubelet,
            boots: 0,
            runtime,
        })
    }

    /// A path in the kubelet's own folder, as the rig sees it.
    fn own(&self, name: &str) -> PathBuf {
        self.folder.path().join("own").join(name)
    }

    fn is_old(&self) -> bool {
        self.kubelet.minor < 18
    }

    pub async fn boot(&mut self) -> Result<Started> {
        self.boots += 1;
        let boot_id = uuid::Builder::from_random_bytes((self.boots as u128).to_be_bytes())
            .into_uuid()
            .to_string();
        let views = machine::write(
            &self.folder.path().join(&boot_id),
            &self.case.hardware,
            &boot_id,
        )?;
        fs::write(self.own("config.json"), self.configuration()?.to_string())?;
        let jail = Jail {
            folder: &self.own(""),
            runtime_socket: &self.folder.path().join("runtime.sock"),
            views: &views,
        };
        let mut command = jail.command(&self.kubelet.program)?;
        command
            .arg(format!("--config={OWN_FOLDER}/config.json"))
            .arg("--kubeconfig")
            .arg(self.rig.plane.kubeconfig());
        command.arg(format!(
            "--container-runtime-endpoint=unix://{}",
            runtime_endpoint()
        ));
        command.arg(format!("--hostname-override={}", self.case.name));
        if self.is_old() {
            command.args([
                "--container-runtime=remote",
                "--feature-gates=TopologyManager=true,CSIMigration=false",
            ]);
            command.arg(format!("--volume-plugin-dir={OWN_FOLDER}/volume-plugins"));
        }
        let log = self
            .rig
            .logs
            .join(format!("{}-boot-{}.log", self.case.name, self.boots));
        let mut process = Background::start(command.env("GOMAXPROCS", "1"), &log)?;

        let started = until("the node to be ready", async || {
            if process.0.try_wait()?.is_some() {
                let words = last_words(&fs::read_to_string(&log)?);
                let words =
                    words.with_context(|| format!("the kubelet died; see {}", log.display()))?;
                return Ok(Some(Started::Refused(words)));
            }
            let status = self.status().await?;
            let is_ready = status
                .conditions
                .iter()
                .flatten()
                .any(|it| it.type_ == "Ready" && it.status == "True");
            let is_of_this_boot = status.node_info.is_some_and(|info| info.boot_id == boot_id);
            Ok((is_ready && is_of_this_boot).then_some(Started::Ready))
        });
        let started = started.await?;
        self.process = Some(process);
        Ok(started)
    }

    /// The case's settings, over those that let a kubelet run without control groups, a network or
    /// a server.
    fn configuration(&self) -> Result<Value> {
        let mut configuration = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupsPerQOS": false,
            "enforceNodeAllocatable": [],
            "failSwapOn": false,
            "protectKernelDefaults": true,
            "makeIPTablesUtilChains": false,
            "oomScoreAdj": 0,
            "resolvConf": "/dev/null",
            "healthzPort": 0,
            "tlsCertFile": self.rig.plane.path("certs/apiserver.crt"),
            "tlsPrivateKeyFile": self.rig.plane.path("certs/apiserver.key"),
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "nodeStatusUpdateFrequency": "2s",
            "cpuManagerReconcilePeriod": "1s",
        });
        let by_version = if self.is_old() {
            json!({"address": "127.0.0.1", "port": free_port()?})
        } else {
            let plugins = format!("{OWN_FOLDER}/volume-plugins");
            json!({
                "enableServer": false,
                "localStorageCapacityIsolation": false,
                "volumePluginDir": plugins
            })
        };
        json_patch::merge(&mut configuration, &by_version);
        json_patch::merge(&mut configuration, &self.case.settings);
        Ok(configuration)
    }

    async fn status(&self) -> Result<NodeStatus> {
        let node = Api::<NodeObject>::all(self.rig.client.clone())
            .get_opt(&self.case.name)
            .await?;
        Ok(node.and_then(|node| node.status).unwrap_or_default())
    }

    /// Gives what the node has for pods, once that includes its devices.
    pub async fn register_plugins(&mut self) -> Result<Allocatable> {
        let devices = &self.case.hardware.devices;
        self.servers
            .extend(plugin::register(&self.own("device-plugins"), devices, self.boots).await?);
        until("the node to offer its devices", async || {
            let allocatable = self.status().await?.allocatable.unwrap_or_default();
            let mut allocatable: BTreeMap<_, _> = allocatable
                .into_iter()
                .map(|(name, amount)| (name, amount.0))
                .collect();
            // This amount comes from the real machine's disk.
            allocatable.remove("ephemeral-storage");
            let has_all = devices
                .iter()
                .all(|it| allocatable.get(it.name).is_some_and(|amount| amount != "0"));
            Ok(has_all.then_some(allocatable))
        })
        .await
    }

    /// Ends the kubelet and every container. Two checkpoints go too, as they do when an OpenShift
    /// node boots.
    pub async fn lose_power(&mut self) -> Result<()> {
        self.process = None;
        // The jail ends at once, and the kubelet in it a moment later.
        let socket = self.own("device-plugins/kubelet.sock");
        until("the kubelet to end", async || {
            Ok(tokio::net::UnixStream::connect(&socket).await.err())
        })
        .await?;
        self.runtime.lose_power();
        for name in ["cpu_manager_state", "memory_manager_state"] {
            fs::remove_file(self.own(name))?;
        }
        Ok(())
    }

    pub fn cpu_state(&self) -> Result<CpuState> {
        Ok(serde_json::from_slice(&fs::read(
            self.own("cpu_manager_state"),
        )?)?)
    }
}

/// Why a kubelet with this log refused its configuration.
fn last_words(log: &str) -> Option<String> {
    let failure = Regex::new(r#"(?m)"command failed" err=(".*")$"#).ok()?;
    let error: String = serde_json::from_str(&failure.captures(log)?[1]).ok()?;
    // A failed validation goes on to print the whole configuration.
    let error = error.split(", path: ").next()?;
    Some(
        error
            .trim_start_matches("failed to run Kubelet: ")
            .to_owned(),
    )
}
