//! Makes the manifests that an install config stands for: the cluster's settings, image mirrors,
//! and MachineConfigs for SSH keys, FIPS and hyperthreading.
//!
//! Upstream: `openshift/installer/pkg/asset/manifests/infrastructure.go`,
//! `openshift/installer/pkg/asset/machines/machineconfig/authorizedkeys.go`, `fips.go`,
//! `hyperthreading.go`.
//!
//! Differences: the manifests of settings that every cluster has hold only what the install config
//! changes. The fake installer adds the rest.

use kubestage_cluster::Role;
use serde_json::{Value, json};

use super::{
    Given,
    spec::{CpuPartitioning, Hyperthreading, InstallConfig},
};
use crate::input::Manifest;

const CONFIG: &str = "config.openshift.io/v1";
/// Each key under `platform`, with the type that an Infrastructure has for it.
const PLATFORMS: [(&str, &str); 11] = [
    ("aws", "AWS"),
    ("azure", "Azure"),
    ("baremetal", "BareMetal"),
    ("external", "External"),
    ("gcp", "GCP"),
    ("ibmcloud", "IBMCloud"),
    ("nutanix", "Nutanix"),
    ("openstack", "OpenStack"),
    ("ovirt", "oVirt"),
    ("powervs", "PowerVS"),
    ("vsphere", "VSphere"),
];

pub(super) fn make(Given { config, node }: &Given<InstallConfig>) -> Vec<Manifest> {
    let mut made = Vec::new();
    let mut add = |key: &str, file: &str, object: Value| {
        // Errors point at the key. Its value would show much of the file in an excerpt.
        let written = node
            .pairs()
            .iter()
            .map(|(its, _)| its)
            .find(|its| its.text() == Some(key));
        made.push(Manifest::made(
            object,
            written.unwrap_or(node),
            Some(file.to_owned()),
        ));
    };
    add(
        "platform",
        "cluster-infrastructure-02-config.yml",
        infrastructure(config),
    );
    if let Some(capabilities) = &config.capabilities {
        let spec = json!({"capabilities": capabilities});
        add(
            "capabilities",
            "cvo-overrides.yaml",
            object(CONFIG, "ClusterVersion", "version", spec),
        );
    }
    if !config.feature_set.is_empty() {
        add(
            "featureSet",
            "99_feature-gate.yaml",
            object(CONFIG, "FeatureGate", "cluster", features(config)),
        );
    }
    if let Some(proxy) = &config.proxy {
        add(
            "proxy",
            "cluster-proxy-01-config.yaml",
            object(CONFIG, "Proxy", "cluster", proxy.clone()),
        );
    }
    if !config.image_digest_sources.is_empty() {
        let spec = json!({"imageDigestMirrors": config.image_digest_sources});
        let set = object(CONFIG, "ImageDigestMirrorSet", "image-digest-mirror", spec);
        add("imageDigestSources", "image-digest-mirror-set.yaml", set);
    }
    if !config.image_content_sources.is_empty() {
        let spec = json!({"repositoryDigestMirrors": config.image_content_sources});
        let policy = object(
            "operator.openshift.io/v1alpha1",
            "ImageContentSourcePolicy",
            "image-policy",
            spec,
        );
        add(
            "imageContentSources",
            "image-content-source-policy.yaml",
            policy,
        );
    }
    for role in [Role::Master, Role::Worker] {
        for (key, purpose, spec) in machine_settings(config, role) {
            let name = format!("99-{}-{purpose}", role.name());
            let mut made = object(
                "machineconfiguration.openshift.io/v1",
                "MachineConfig",
                &name,
                spec,
            );
            made["metadata"]["labels"] =
                json!({kubestage_openshift::names::MACHINE_CONFIG_ROLE: role.name()});
            made["spec"]["config"]["ignition"] = json!({"version": "3.2.0"});
            add(
                key,
                &format!("99_openshift-machineconfig_{name}.yaml"),
                made,
            );
        }
    }
    made
}

fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn infrastructure(config: &InstallConfig) -> Value {
    let platform = PLATFORMS
        .iter()
        .find(|(key, _)| config.platform.contains_key(*key))
        .map_or("None", |(_, name)| name);
    let partitioning = if config.cpu_partitioning_mode == CpuPartitioning::AllNodes {
        "AllNodes"
    } else {
        "None"
    };
    let domain = format!("{}.{}", config.metadata.name, config.base_domain);
    let mut made = object(
        CONFIG,
        "Infrastructure",
        "cluster",
        json!({"platformSpec": {"type": platform}}),
    );
    made["status"] = json!({
        "apiServerInternalURI": format!("https://api-int.{domain}:6443"),
        "apiServerURL": format!("https://api.{domain}:6443"),
        "cpuPartitioning": partitioning,
        "infrastructureName": config.metadata.name,
        "platform": platform,
        "platformStatus": {"type": platform},
    });
    made
}

fn features(config: &InstallConfig) -> Value {
    let mut spec = json!({"featureSet": config.feature_set});
    if !config.feature_gates.is_empty() {
        let gates = config
            .feature_gates
            .iter()
            .filter_map(|gate| gate.split_once('='));
        let those = |state: &str| -> Vec<&str> {
            gates
                .clone()
                .filter(|(_, its)| its.eq_ignore_ascii_case(state))
                .map(|(name, _)| name)
                .collect()
        };
        spec["customNoUpgrade"] = json!({"enabled": those("true"), "disabled": those("false")});
    }
    spec
}

/// The MachineConfigs of a role. Each has the key that asks for it, the end of its name, and its
/// spec.
fn machine_settings(
    config: &InstallConfig,
    role: Role,
) -> Vec<(&'static str, &'static str, Value)> {
    let mut settings = Vec::new();
    let pools = config.pools();
    if pools
        .iter()
        .any(|(its, pool)| *its == role && pool.hyperthreading == Hyperthreading::Disabled)
    {
        let key = if role == Role::Master {
            "controlPlane"
        } else {
            "compute"
        };
        settings.push((
            key,
            "disable-hyperthreading",
            json!({"kernelArguments": ["nosmt", "smt-enabled=off"]}),
        ));
    }
    if !config.ssh_key.is_empty() {
        let core = json!({"name": "core", "sshAuthorizedKeys": [config.ssh_key.trim_end()]});
        settings.push((
            "sshKey",
            "ssh",
            json!({"config": {"passwd": {"users": [core]}}}),
        ));
    }
    if config.fips {
        settings.push(("fips", "fips", json!({"fips": true})));
    }
    settings
}
