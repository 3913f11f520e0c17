//! Generates the objects that a PerformanceProfile stands for.
//!
//! They are a MachineConfig ([`machine_config`], [`crio`]), a KubeletConfig ([`kubelet`]), a Tuned
//! ([`tuned`]) and a RuntimeClass. Nothing here talks to a cluster. The operator and `render` share
//! this code, because a node that was installed from rendered files joins the cluster only if the
//! operator generates the same bytes.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/components/manifestset/manifestset.go`.

mod crio;
mod kubelet;
mod machine_config;
mod memory;
mod tuned;

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::node::v1::{RuntimeClass, Scheduling};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kubestage_openshift::config::{CpuPartitioning, FeatureGate, Infrastructure, TopologyMode};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool, MachineConfigSpec,
    selects,
};
use kubestage_openshift::performance::WorkloadHints;
use kubestage_openshift::performance::latest::{HardwareTuning, PerformanceProfile};
use kubestage_openshift::tuned::Tuned;
use kubestage_openshift::{CpuSet, CpuSetError, Labels, ManifestError, ignition, names};

use crate::release::{Fact, Release};
pub(crate) use machine_config::default_partitioning;

/// Marks a `50-nto-<pool>` MachineConfig as this operator's.
pub(crate) const GENERATED_BY: &str = "tuned.openshift.io/generated-by-controller-version";

/// The profile's annotation with a fragment of a KubeletConfiguration to start from.
const FRAGMENT: &str = "kubeletconfig.experimental";
const HANDLER: &str = "high-performance";
const IGNITION_VERSION: &str = "3.2.0";

/// Why a profile yields no objects. Retrying helps only after the profile or the cluster has
/// changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}: {1}")]
    Cpus(&'static str, CpuSetError),
    #[error(
        "spec.nodeSelector: the key is not domain/role, so spec.machineConfigLabel must be set"
    )]
    NoRole,
    #[error("spec.hugepages.pages: {0:?} is neither 1G nor 2M")]
    PageSizeNotX86(String),
    #[error("spec.hugepages.pages: {0:?} is no size of huge pages")]
    UnknownPageSize(String),
    #[error("spec.additionalKernelArgs: TuneD would read a leading # as a comment")]
    CommentInKernelArgs,
    #[error("spec.hardwareTuning: both frequencies must be set")]
    MissingFrequency,
    #[error("{FRAGMENT}: the annotation is not JSON: {0}")]
    FragmentNotJson(serde_json::Error),
    #[error("{FRAGMENT}: {0}")]
    FragmentShape(ManifestError),
    #[error("{FRAGMENT}: {0}")]
    FragmentMemory(#[from] memory::NotAnAmount),
    #[error("more than one ContainerRuntimeConfig picks a runtime for pool {0}")]
    SeveralRuntimes(String),
    #[error("hugepages are configured but defaultHugepagesSize is not set")]
    NoDefaultPageSize,
    #[error("mixed CPUs mode and DRA resource management features are mutually exclusive")]
    SharedCpusUnderDra,
}

/// What the objects depend on besides the profile.
pub(crate) struct ClusterState<'a> {
    pub release: Release,
    pub pool: &'a MachineConfigPool,
    pub runtime_configs: Vec<&'a ContainerRuntimeConfig>,
    pub feature_gate: Option<&'a FeatureGate>,
    /// See [`is_partitioned`].
    pub partitioned: bool,
}

pub(crate) struct Objects {
    pub machine_config: MachineConfig,
    pub tuned: Tuned,
    pub kubelet_config: KubeletConfig,
    pub runtime_class: RuntimeClass,
}

/// The names of a profile's objects.
pub(crate) struct Names {
    pub machine_config: String,
    pub tuned: String,
    /// The name of both the KubeletConfig and the RuntimeClass.
    pub performance: String,
}

impl Names {
    pub fn of(profile: &PerformanceProfile) -> Self {
        let name = profile.name_any();
        Self {
            machine_config: format!("50-performance-{name}"),
            tuned: format!("openshift-node-performance-{name}"),
            performance: format!("performance-{name}"),
        }
    }
}

pub(crate) fn objects(
    profile: &PerformanceProfile,
    cluster: &ClusterState,
) -> Result<Objects, Error> {
    let plan = Plan::new(profile, cluster)?;
    Ok(Objects {
        machine_config: machine_config::generate(&plan, cluster)?,
        tuned: tuned::generate(&plan)?,
        kubelet_config: kubelet::generate(&plan, cluster.pool)?,
        runtime_class: RuntimeClass {
            metadata: ObjectMeta {
                name: Some(plan.names.performance.clone()),
                ..ObjectMeta::default()
            },
            handler: HANDLER.into(),
            scheduling: Some(Scheduling {
                node_selector: Some(profile.spec.node_selector.clone()),
                ..Scheduling::default()
            }),
            ..RuntimeClass::default()
        },
    })
}

/// A profile with its cpusets parsed and its defaults filled in.
struct Plan<'a> {
    profile: &'a PerformanceProfile,
    release: Release,
    names: Names,
    labels: Labels,
    isolated: CpuSet,
    reserved: CpuSet,
    offlined: Option<CpuSet>,
    /// Set only when mixed CPUs are in force.
    shared: Option<CpuSet>,
    hints: WorkloadHints,
    real_time: bool,
    /// Set only in a release that has the field.
    frequencies: Option<&'a HardwareTuning>,
}

impl<'a> Plan<'a> {
    fn new(profile: &'a PerformanceProfile, cluster: &ClusterState) -> Result<Self, Error> {
        let parse = |field, text: &String| {
            text.parse::<CpuSet>()
                .map_err(|error| Error::Cpus(field, error))
        };
        let cpu = &profile.spec.cpu;
        let isolated = parse("spec.cpu.isolated", &cpu.isolated)?;
        let release = cluster.release;
        if release.is(Fact::NEEDS_DEFAULT_PAGE_SIZE) && lacks_default_page_size(profile) {
            return Err(Error::NoDefaultPageSize);
        }
        let hints = profile.spec.workload_hints.clone().unwrap_or_default();
        let mixed =
            hints.mixed_cpus == Some(true) && cluster.feature_gate.is_some_and(allows_mixed_cpus);
        Ok(Self {
            profile,
            release,
            isolated,
            frequencies: profile
                .spec
                .hardware_tuning
                .as_ref()
                .filter(|_| release.is(Fact::HAS_HARDWARE_TUNING)),
            names: Names::of(profile),
            labels: machine_config_labels(profile)?,
            reserved: parse("spec.cpu.reserved", &cpu.reserved)?,
            offlined: cpu
                .offlined
                .as_ref()
                .map(|text| parse("spec.cpu.offlined", text))
                .transpose()?,
            shared: cpu
                .shared
                .as_ref()
                .filter(|_| mixed)
                .map(|text| parse("spec.cpu.shared", text))
                .transpose()?,
            real_time: hints.real_time != Some(false),
            hints,
        })
    }
}

/// The value of the annotation `performance.openshift.io/<name>`.
fn setting<'a>(profile: &'a PerformanceProfile, name: &str) -> Option<&'a str> {
    profile
        .annotations()
        .get(&format!("performance.openshift.io/{name}"))
        .map(String::as_str)
}

/// Whether the annotation `performance.openshift.io/<flag>` is `"true"`.
pub(crate) fn has_flag(profile: &PerformanceProfile, flag: &str) -> bool {
    setting(profile, flag) == Some("true")
}

/// Whether the profile moves the whole cluster to cgroup v1.
pub(crate) fn needs_cgroup_v1(profile: &PerformanceProfile, release: Release) -> bool {
    release.is(Fact::FORCES_CGROUP_V1) && !has_flag(profile, "ignore-cgroups-version")
}

pub(crate) fn lacks_default_page_size(profile: &PerformanceProfile) -> bool {
    let hugepages = profile.spec.hugepages.as_ref();
    hugepages.is_some_and(|hugepages| {
        !hugepages.pages.is_empty() && hugepages.default_hugepages_size.is_none()
    })
}

pub(crate) fn wants_real_time_kernel(profile: &PerformanceProfile) -> bool {
    profile
        .spec
        .real_time_kernel
        .as_ref()
        .and_then(|kernel| kernel.enabled)
        == Some(true)
}

pub(crate) fn selects_node(profile: &PerformanceProfile, node: &Node) -> bool {
    profile
        .spec
        .node_selector
        .iter()
        .all(|(key, value)| node.labels().get(key) == Some(value))
}

/// The role in a node label like `node-role.kubernetes.io/worker-cnf`.
pub(crate) fn role(node_selector: &Labels) -> Option<&str> {
    let (_, role) = node_selector.keys().next()?.split_once('/')?;
    (!role.contains('/')).then_some(role)
}

/// The labels by which a pool picks up the profile's MachineConfigs.
pub(crate) fn machine_config_labels(profile: &PerformanceProfile) -> Result<Labels, Error> {
    if let Some(labels) = &profile.spec.machine_config_label {
        return Ok(labels.clone());
    }
    let role = role(&profile.spec.node_selector).ok_or(Error::NoRole)?;
    Ok(Labels::from([(
        names::MACHINE_CONFIG_ROLE.into(),
        role.into(),
    )]))
}

/// A set of labels as `key=value,key=value`.
pub(crate) fn show(labels: &Labels) -> String {
    labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join(",")
}

/// Whether management pods are pinned to the reserved CPUs.
///
/// Before Infrastructure had a field for it, single-node clusters asked by writing the kubelet's
/// file themselves.
pub(crate) fn is_partitioned<'a>(
    release: Release,
    infrastructure: Option<&Infrastructure>,
    machine_configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> bool {
    let pins = |config: &MachineConfig| {
        let files = config
            .spec
            .config
            .as_ref()
            .and_then(|ignition| ignition["storage"]["files"].as_array());
        files
            .into_iter()
            .flatten()
            .any(|file| file["path"] == machine_config::KUBELET_PINNING)
    };
    if !release.is(Fact::WRITES_PARTITIONING) {
        return false;
    }
    let Some(status) = infrastructure.and_then(|infrastructure| infrastructure.status.as_ref())
    else {
        return false;
    };
    let is_single_node = status.control_plane_topology == TopologyMode::SingleReplica;
    status.cpu_partitioning == CpuPartitioning::AllNodes
        || (is_single_node && machine_configs.into_iter().any(pins))
}

/// `50-nto-<pool>`, which carries the kernel arguments of the pool's TuneD profile.
pub(crate) fn kernel_args_config(
    pool: &str,
    labels: &Labels,
    args: Vec<String>,
    version: &str,
) -> MachineConfig {
    let spec = MachineConfigSpec {
        config: Some(ignition::Config::new(IGNITION_VERSION).to_value()),
        kernel_arguments: args,
        ..MachineConfigSpec::default()
    };
    let mut config = MachineConfig::new(&kernel_args_config_name(pool), spec);
    config.metadata.labels = Some(labels.clone());
    config
        .annotations_mut()
        .insert(GENERATED_BY.into(), version.into());
    config
}

pub(crate) fn kernel_args_config_name(pool: &str) -> String {
    format!("50-nto-{pool}")
}

fn allows_mixed_cpus(gate: &FeatureGate) -> bool {
    const FEATURE: &str = "MixedCPUsAllocation";
    let in_force = gate
        .status
        .iter()
        .flat_map(|status| &status.feature_gates)
        .flat_map(|release| &release.enabled);
    let asked_for = gate
        .spec
        .custom_no_upgrade
        .iter()
        .flat_map(|custom| &custom.enabled);
    gate.spec.feature_set == "TechPreviewNoUpgrade"
        || in_force
            .map(|feature| &feature.name)
            .chain(asked_for)
            .any(|name| name == FEATURE)
}

impl ClusterState<'_> {
    /// The pool's container runtime, which is `runc` unless a ContainerRuntimeConfig picks `crun`.
    fn runtime(&self) -> Result<&'static str, Error> {
        let choices: Vec<_> = (self.runtime_configs.iter())
            .filter(|config| {
                selects(
                    config.spec.machine_config_pool_selector.as_ref(),
                    self.pool.labels(),
                )
            })
            .map(|config| {
                config
                    .spec
                    .container_runtime_config
                    .default_runtime
                    .as_str()
            })
            .filter(|runtime| !runtime.is_empty())
            .collect();
        match choices[..] {
            ["crun"] => Ok("crun"),
            [] | [_] => Ok("runc"),
            _ => Err(Error::SeveralRuntimes(self.pool.name_any())),
        }
    }
}
