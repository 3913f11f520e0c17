//! The keys of `install-config.yaml` and `agent-config.yaml`.
//!
//! An unknown key is an error. The keys that are known and have no effect here are listed, so that
//! a run can report them as not modelled.
//!
//! Upstream: `openshift/installer/pkg/types/installconfig.go`.

use std::collections::BTreeMap;

use kubestage_cluster::{Architecture, Role};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::input::Node;

/// The keys that are taken and have no effect. A dot goes into a map, or into each item of a list.
const IGNORED_IN_INSTALL_CONFIG: [&str; 15] = [
    "additionalTrustBundle",
    "additionalTrustBundlePolicy",
    "arbiter",
    "bootstrapInPlace",
    "compute.diskSetup",
    "compute.platform",
    "controlPlane.diskSetup",
    "controlPlane.fencing",
    "controlPlane.platform",
    "credentialsMode",
    "networking",
    "operatorPublishingStrategy",
    "osImageStream",
    "publish",
    "pullSecret",
];
const IGNORED_IN_AGENT_CONFIG: [&str; 7] = [
    "additionalNTPSources",
    "bootArtifactsBaseURL",
    "hosts.interfaces",
    "hosts.networkConfig",
    "hosts.rootDeviceHints",
    "minimalISO",
    "rendezvousIP",
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct InstallConfig {
    pub metadata: Metadata,
    pub base_domain: String,
    pub control_plane: MachinePool,
    /// Without the key, one pool of workers.
    pub compute: Option<Vec<MachinePool>>,
    pub cpu_partitioning_mode: CpuPartitioning,
    pub capabilities: Option<Value>,
    pub feature_set: String,
    /// Each is `Name=true` or `Name=false`.
    pub feature_gates: Vec<String>,
    pub fips: bool,
    pub ssh_key: String,
    pub image_digest_sources: Vec<Value>,
    pub image_content_sources: Vec<Value>,
    pub proxy: Option<Value>,
    /// Its one key is the name of the platform.
    pub platform: BTreeMap<String, Value>,
    api_version: IgnoredAny,
    kind: IgnoredAny,
    additional_trust_bundle: IgnoredAny,
    additional_trust_bundle_policy: IgnoredAny,
    arbiter: IgnoredAny,
    bootstrap_in_place: IgnoredAny,
    credentials_mode: IgnoredAny,
    networking: IgnoredAny,
    operator_publishing_strategy: IgnoredAny,
    os_image_stream: IgnoredAny,
    publish: IgnoredAny,
    pull_secret: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadata {
    pub name: String,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct MachinePool {
    pub replicas: u32,
    pub architecture: Architecture,
    pub hyperthreading: Hyperthreading,
    name: IgnoredAny,
    disk_setup: IgnoredAny,
    fencing: IgnoredAny,
    platform: IgnoredAny,
}

impl Default for MachinePool {
    fn default() -> Self {
        Self {
            replicas: 3,
            architecture: Architecture::default(),
            hyperthreading: Hyperthreading::Enabled,
            name: IgnoredAny,
            disk_setup: IgnoredAny,
            fencing: IgnoredAny,
            platform: IgnoredAny,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Hyperthreading {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(super) enum CpuPartitioning {
    #[default]
    None,
    AllNodes,
}

impl InstallConfig {
    /// Each pool with its role, masters first.
    pub fn pools(&self) -> Vec<(Role, MachinePool)> {
        let workers = self
            .compute
            .clone()
            .unwrap_or_else(|| vec![MachinePool::default()]);
        let masters = (Role::Master, self.control_plane.clone());
        [masters]
            .into_iter()
            .chain(workers.into_iter().map(|pool| (Role::Worker, pool)))
            .collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct AgentConfig {
    pub hosts: Vec<Host>,
    api_version: IgnoredAny,
    kind: IgnoredAny,
    metadata: IgnoredAny,
    #[serde(rename = "additionalNTPSources")]
    additional_ntp_sources: IgnoredAny,
    #[serde(rename = "bootArtifactsBaseURL")]
    boot_artifacts_base_url: IgnoredAny,
    #[serde(rename = "minimalISO")]
    minimal_iso: IgnoredAny,
    #[serde(rename = "rendezvousIP")]
    rendezvous_ip: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Host {
    pub hostname: Option<String>,
    /// Without one, it gets the first role that still lacks a machine.
    pub role: Option<Role>,
    interfaces: IgnoredAny,
    network_config: IgnoredAny,
    root_device_hints: IgnoredAny,
}

/// The keys of the two files that say something, and have no effect.
pub(super) fn ignored_keys(install: &Node, agent: Option<&Node>) -> Vec<String> {
    let platforms = install
        .near("platform")
        .entries()
        .filter(|_| install.get("platform").is_some());
    let platforms = platforms.map(|(name, _)| format!("platform.{name}"));
    let of_install = IGNORED_IN_INSTALL_CONFIG
        .into_iter()
        .map(str::to_owned)
        .chain(platforms);
    let of_install = of_install
        .filter(|path| has(install, path))
        .map(|path| format!("install-config.{path}"));
    let of_agent = IGNORED_IN_AGENT_CONFIG
        .into_iter()
        .filter(|path| agent.is_some_and(|agent| has(agent, path)));
    of_install
        .chain(of_agent.map(|path| format!("agent-config.{path}")))
        .collect()
}

fn has(node: &Node, path: &str) -> bool {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    if path.is_empty() {
        return !["", "{}", "[]"].contains(&&*node.to_text());
    }
    node.items().iter().any(|item| has(item, path))
        || node.get(key).is_some_and(|inner| has(inner, rest))
}
