//! `machineconfiguration.openshift.io/v1`: what the Machine Config Operator puts on nodes.
//!
//! A [`MachineConfig`] is a piece of a node's configuration, and a [`MachineConfigPool`] selects
//! both the pieces and the nodes that get them. A [`KubeletConfig`] or a [`ContainerRuntimeConfig`]
//! is turned into a MachineConfig for each pool that it selects.
//!
//! Upstream: `openshift/api/machineconfiguration/v1/types.go`, and
//! `openshift/machine-config-operator/pkg/helpers/helpers.go` for the pools of a node.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

mod schemas;

use crate::{Condition, Labels, Other, ignition, is_default, names};

/// A piece of a node's configuration.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfig",
    shortname = "mc"
)]
#[kube(
    derive = "Default",
    derive = "PartialEq",
    doc = "A piece of the configuration of a pool's nodes."
)]
#[kube(printcolumn(
    name = "GeneratedByController",
    type_ = "string",
    json_path = r".metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version"
))]
#[kube(printcolumn(
    name = "IgnitionVersion",
    type_ = "string",
    json_path = ".spec.config.ignition.version"
))]
#[kube(printcolumn(
    name = "Age",
    type_ = "date",
    json_path = ".metadata.creationTimestamp"
))]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigSpec {
    /// An Ignition config. The render controller validates it, not the API server.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "schemas::ignition")]
    pub config: Option<Value>,
    /// Arguments added to the kernel's command line.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_empty")]
    #[schemars(with = "Option<Vec<String>>")]
    pub kernel_arguments: Vec<String>,
    /// Empty, `default`, `realtime` or `64k-pages`.
    #[serde(skip_serializing_if = "is_default")]
    pub kernel_type: String,
    /// Optional packages of the operating system.
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_empty")]
    #[schemars(with = "Option<Vec<String>>")]
    pub extensions: Vec<String>,
    /// Whether the node runs in FIPS mode.
    #[serde(skip_serializing_if = "is_default")]
    pub fips: bool,
    /// The image of the operating system.
    #[serde(rename = "osImageURL", skip_serializing_if = "is_default")]
    pub os_image_url: String,
    /// The image that the extensions come from.
    #[serde(
        rename = "baseOSExtensionsContainerImage",
        skip_serializing_if = "is_default"
    )]
    pub base_os_extensions_container_image: String,
}

/// Go writes an empty list as `null`, and the API server stores that.
fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl MachineConfigSpec {
    /// The embedded Ignition config, which is empty if there is none.
    pub fn ignition(&self) -> Result<ignition::Config, ignition::Error> {
        self.config
            .as_ref()
            .map_or_else(|| Ok(ignition::Config::default()), ignition::Config::parse)
    }
}

/// Which MachineConfigs go on which nodes, and how fast.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigPool",
    shortname = "mcp"
)]
#[kube(
    status = "MachineConfigPoolStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "A group of nodes that share their configuration.")]
#[kube(printcolumn(
    name = "Config",
    type_ = "string",
    json_path = ".status.configuration.name"
))]
#[kube(printcolumn(
    name = "Updated",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Updated")].status"#
))]
#[kube(printcolumn(
    name = "Updating",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Updating")].status"#
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
))]
#[kube(printcolumn(
    name = "MachineCount",
    type_ = "number",
    json_path = ".status.machineCount"
))]
#[kube(printcolumn(
    name = "ReadyMachineCount",
    type_ = "number",
    json_path = ".status.readyMachineCount"
))]
#[kube(printcolumn(
    name = "UpdatedMachineCount",
    type_ = "number",
    json_path = ".status.updatedMachineCount"
))]
#[kube(printcolumn(
    name = "DegradedMachineCount",
    type_ = "number",
    json_path = ".status.degradedMachineCount"
))]
#[kube(printcolumn(
    name = "Age",
    type_ = "date",
    json_path = ".metadata.creationTimestamp"
))]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigPoolSpec {
    /// The MachineConfigs to merge.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_selector: Option<LabelSelector>,
    /// The nodes of the pool.
    #[serde(skip_serializing_if = "is_default")]
    pub node_selector: Option<LabelSelector>,
    /// Keeps further nodes from being updated.
    pub paused: bool,
    /// How many nodes, or what share of them, may be unavailable at once. The default is 1.
    #[serde(skip_serializing_if = "is_default")]
    pub max_unavailable: Option<IntOrString>,
    /// The rendered config that the nodes should reach.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "schemas::PoolConfiguration")]
    pub configuration: PoolConfiguration,
    /// `pinnedImageSets` and `osImageStream`.
    #[serde(flatten)]
    #[schemars(skip)]
    pub other: Other,
}

/// A rendered config and what it was merged from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PoolConfiguration {
    /// The name of the rendered MachineConfig.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The MachineConfigs that went into it.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Vec<ObjectReference>,
}

/// How far a pool's nodes are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineConfigPoolStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// The last rendered config that every node reached.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "schemas::PoolConfiguration")]
    pub configuration: PoolConfiguration,
    /// Nodes in the pool.
    pub machine_count: i32,
    /// Nodes that run the target.
    pub updated_machine_count: i32,
    /// Nodes that run the target and are ready.
    pub ready_machine_count: i32,
    /// Nodes that are not ready, or in the middle of an update.
    pub unavailable_machine_count: i32,
    /// Nodes whose daemon reports an error.
    pub degraded_machine_count: i32,
    /// `Updated`, `Updating`, `NodeDegraded`, `RenderDegraded` and `Degraded`.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// Whether a selector takes a set of labels. In this API an absent, empty or malformed selector
/// takes nothing.
pub fn selects(selector: Option<&LabelSelector>, labels: &Labels) -> bool {
    let Some(selector) = selector else {
        return false;
    };
    // Every pass of the node controller asks this of each pool and node, and most pools only name
    // labels.
    if selector.match_expressions.is_none() {
        let Some(required) = &selector.match_labels else {
            return false;
        };
        return !required.is_empty()
            && required
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value));
    }
    Selector::try_from(selector.clone())
        .is_ok_and(|selector| !selector.selects_all() && selector.matches(labels))
}

/// A selector that asks for all of these labels.
pub fn match_labels(labels: Labels) -> LabelSelector {
    LabelSelector {
        match_labels: Some(labels),
        ..LabelSelector::default()
    }
}

/// A node matches this many custom pools, and so belongs to none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("belongs to {0} custom roles")]
pub struct SeveralCustomPools(pub usize);

impl MachineConfigPool {
    /// The pools `master` and `worker`, which every cluster has.
    pub fn built_in() -> [Self; 2] {
        [
            ("master", names::MASTER_ROLE),
            ("worker", names::WORKER_ROLE),
        ]
        .map(|(name, node_role)| {
            let label = |key: &str, value: &str| Labels::from([(key.to_owned(), value.to_owned())]);
            let spec = MachineConfigPoolSpec {
                machine_config_selector: Some(match_labels(label(
                    names::MACHINE_CONFIG_ROLE,
                    name,
                ))),
                node_selector: Some(match_labels(label(node_role, ""))),
                ..MachineConfigPoolSpec::default()
            };
            let mut pool = Self::new(name, spec);
            pool.labels_mut()
                .insert(format!("{}{name}", names::POOL_LABEL_PREFIX), String::new());
            pool.labels_mut()
                .insert(names::BUILT_IN_POOL.into(), String::new());
            if name == "master" {
                pool.labels_mut()
                    .insert(names::REQUIRED_FOR_UPGRADE.into(), String::new());
            }
            pool
        })
    }

    /// Whether the pool's node selector takes these labels.
    pub fn selects_node(&self, labels: &Labels) -> bool {
        selects(self.spec.node_selector.as_ref(), labels)
    }

    /// Whether the pool merges a MachineConfig with these labels.
    pub fn selects_config(&self, labels: &Labels) -> bool {
        selects(self.spec.machine_config_selector.as_ref(), labels)
    }

    /// The pools of a node with these labels, the one that manages it first: master, then custom,
    /// then worker.
    pub fn of_node<'a>(
        pools: impl IntoIterator<Item = &'a Self>,
        labels: &Labels,
    ) -> Result<Vec<&'a Self>, SeveralCustomPools> {
        if labels
            .get("kubernetes.io/os")
            .is_some_and(|os| os == "windows")
        {
            return Ok(Vec::new());
        }
        let mut master = None;
        let mut worker = None;
        let mut custom = Vec::new();
        for pool in pools.into_iter().filter(|pool| pool.selects_node(labels)) {
            match pool.metadata.name.as_deref() {
                Some("master") => master = Some(pool),
                Some("worker") => worker = Some(pool),
                _ => custom.push(pool),
            }
        }
        match (master, custom.as_slice()) {
            (_, [_, _, ..]) => Err(SeveralCustomPools(custom.len())),
            (Some(master), []) => Ok(vec![master]),
            _ => Ok(master
                .or(custom.first().copied())
                .into_iter()
                .chain(worker)
                .collect()),
        }
    }
}

/// Kubelet settings for the nodes of some pools.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "KubeletConfig"
)]
#[kube(status = "GeneratorStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Kubelet settings for the nodes of some pools.")]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletConfigSpec {
    /// The pools, by their labels.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// A fragment of a KubeletConfiguration.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "crate::schema::any_object")]
    pub kubelet_config: Option<Value>,
    /// The kubelet's verbosity, from 1 to 10.
    #[serde(skip_serializing_if = "is_default")]
    pub log_level: Option<i32>,
    /// Derives `systemReserved` from the size of the machine.
    #[serde(skip_serializing_if = "is_default")]
    pub auto_sizing_reserved: Option<bool>,
    /// The TLS versions and ciphers that the kubelet serves.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(schema_with = "schemas::tls_security_profile")]
    pub tls_security_profile: Option<Value>,
}

/// The status of an object that the controller turns into MachineConfigs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GeneratorStatus {
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
    /// A short history of `Success` and `Failure`, newest last.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

/// CRI-O settings for the nodes of some pools.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "ContainerRuntimeConfig"
)]
#[kube(
    shortname = "ctrcfg",
    status = "GeneratorStatus",
    derive = "Default",
    derive = "PartialEq"
)]
#[kube(doc = "CRI-O settings for the nodes of some pools.")]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerRuntimeConfigSpec {
    /// The pools, by their labels.
    #[serde(skip_serializing_if = "is_default")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// The settings.
    #[serde(skip_serializing_if = "is_default")]
    pub container_runtime_config: ContainerRuntimeSettings,
}

/// The CRI-O settings that can be changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerRuntimeSettings {
    /// `runc` or `crun`.
    #[serde(skip_serializing_if = "is_default")]
    pub default_runtime: String,
    /// The most processes in a container.
    #[serde(skip_serializing_if = "is_default")]
    pub pids_limit: Option<i64>,
    /// `fatal`, `panic`, `error`, `warn`, `info`, `debug` or `trace`.
    #[serde(skip_serializing_if = "is_default")]
    pub log_level: String,
    /// `logSizeMax`, `overlaySize` and the additional stores.
    #[serde(flatten)]
    #[schemars(with = "schemas::Sizes")]
    pub other: Other,
}
