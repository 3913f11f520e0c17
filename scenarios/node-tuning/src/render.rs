//! Day-0 rendering: the objects that the operator would create, worked out from an installer's
//! manifests.
//!
//! At an install there is no cluster yet, so this module reads the pools and the settings from the
//! manifests, and runs the operator's own generators on them. The nodes then boot tuned, instead of
//! rebooting for the profile later. [`render_bootcmd_mc`] adds the kernel arguments, for which it
//! needs a machine like the pool's.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/performanceprofile/cmd/render/render.go`,
//! `openshift/cluster-node-tuning-operator/pkg/tuned/cmd/render/render.go`.
//!
//! Differences: `workloadHints.mixedCpus` is honoured, which OpenShift's render ignores. The kernel
//! arguments come from the first `recommend` entry whose `machineConfigLabels` the pool selects,
//! where OpenShift's render takes the first entry of all.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use kubestage_openshift::config::{
    CgroupMode, FeatureGate, Infrastructure, NodeConfig, NodeConfigSpec,
};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, MachineConfig, MachineConfigPool,
};
use kubestage_openshift::performance::{self, latest::PerformanceProfile};
use kubestage_openshift::tuned::Tuned;
use kubestage_openshift::{from_manifest, names};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::generate::{self, ClusterState, Objects};
use crate::recommend;
use crate::release::{Fact, Release};
use crate::{Host, tuned};

const WEAK_OWNER: &str = "performance.openshift.io/weak-owner-reference-name";

/// How rendered objects point back at their profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum OwnerRef {
    /// By a label with the profile's name.
    #[default]
    LabelName,
    /// By an owner reference. The profile needs the UID that it has in the cluster, or the objects
    /// are collected.
    K8s,
    /// Not at all.
    None,
}

/// A manifest to add to the installer's.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Output {
    /// The name of its file.
    pub file_name: String,
    /// The object.
    pub object: Value,
}

impl Output {
    fn new(file_name: String, object: &impl Serialize) -> Self {
        Self {
            file_name,
            object: json!(object),
        }
    }

    /// The text of its file.
    pub fn to_yaml(&self) -> String {
        to_yaml(&self.object)
    }
}

pub(crate) fn to_yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).expect("JSON can be written as YAML")
}

/// Why nothing was rendered.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The position among the inputs of the object at fault, if one is.
    pub input: Option<usize>,
    /// The object and the cause.
    pub message: String,
}

impl Error {
    fn at(index: usize, inputs: &[Value], cause: impl std::fmt::Display) -> Self {
        let kind = inputs[index]["kind"].as_str().unwrap_or_default();
        let name = &inputs[index]["metadata"]["name"];
        let object = if name.is_null() {
            kind.to_owned()
        } else {
            format!("{kind} {name}")
        };
        Self {
            input: Some(index),
            message: format!("{object}: {cause}"),
        }
    }

    fn general(message: String) -> Self {
        Self {
            input: None,
            message,
        }
    }
}

/// Why one profile cannot be rendered.
#[derive(Debug, thiserror::Error)]
enum ProfileError {
    #[error("no MCP found that matches performance profile node selector {0:?}")]
    NoPool(String),
    #[error("more than one MCP found that matches performance profile node selector {0:?}")]
    SeveralPools(String),
    #[error("--owner-ref k8s needs metadata.uid")]
    NoUid,
    #[error(transparent)]
    Generate(#[from] generate::Error),
}
/// Turns each PerformanceProfile among `inputs` into `<profile>_<kind>.yaml` files. Other kinds may
/// be mixed in.
///
/// The objects are those of 4.15. [`render_for`] takes a release.
pub fn render(inputs: &[Value], owner_ref: OwnerRef) -> Result<Vec<Output>, Error> {
    render_as(Release::default(), inputs, owner_ref)
}

/// As [`render`], with the objects of a release such as `4.20.0`.
pub fn render_for(
    release_version: &str,
    inputs: &[Value],
    owner_ref: OwnerRef,
) -> Result<Vec<Output>, Error> {
    render_as(Release::of(release_version), inputs, owner_ref)
}

pub(crate) fn render_as(
    release: Release,
    inputs: &[Value],
    owner_ref: OwnerRef,
) -> Result<Vec<Output>, Error> {
    let cluster = Cluster::read(inputs, release)?;
    let mut outputs = Vec::new();
    if cluster.partitioned {
        for pool in &cluster.pools {
            let config = generate::default_partitioning(&pool.name_any());
            outputs.push(Output::new(
                format!(
                    "01_{}_workload_pinning_machineconfig.yaml",
                    config.name_any()
                ),
                &config,
            ));
        }
    }
    for (index, profile) in &cluster.profiles {
        let rendered = cluster
            .objects(profile)
            .and_then(|objects| files(profile, objects, owner_ref, release));
        outputs.extend(rendered.map_err(|cause| Error::at(*index, inputs, cause))?);
    }
    outputs.sort_by(|a, b| a.file_name.cmp(&b.file_name));
    Ok(outputs)
}

/// Works out `50-nto-<pool>` for a pool whose nodes are like `host`, so that they boot with their
/// kernel arguments.
///
/// There is no output if no Tuned or PerformanceProfile gives the pool any. The host is only read.
pub fn render_bootcmd_mc(
    inputs: &[Value],
    pool_name: &str,
    host: &dyn Host,
    release_version: &str,
) -> Result<Vec<Output>, Error> {
    let release = Release::of(release_version);
    let cluster = Cluster::read(inputs, release)?;
    let pool = cluster
        .pools
        .iter()
        .find(|pool| pool.name_any() == pool_name);
    let pool = pool.ok_or_else(|| {
        Error::general(format!("there is no MachineConfigPool named {pool_name:?}"))
    })?;

    let mut tuneds: Vec<Tuned> = read(inputs)?.into_iter().map(|(_, tuned)| tuned).collect();
    let mut own = cluster
        .profiles
        .iter()
        .filter(|(_, profile)| pool.selects_node(&profile.spec.node_selector));
    if let Some((index, profile)) = own.next() {
        let generated = cluster
            .objects(profile)
            .map_err(|cause| Error::at(*index, inputs, cause))?
            .tuned;
        tuneds.retain(|tuned| tuned.metadata.name != generated.metadata.name);
        tuneds.push(generated);
    }
    if let Some((index, _)) = own.next() {
        return Err(Error::at(
            *index,
            inputs,
            format!("pool {pool_name} already has a PerformanceProfile"),
        ));
    }
    tuneds.sort_by_key(ResourceExt::name_any);

    // Take only an entry that selects this pool. The operator would delete the MachineConfig of any
    // other, and the install would never settle.
    let choice = recommend::ranked(&tuneds).into_iter().find_map(|entry| {
        Some((
            entry,
            entry
                .machine_config_labels
                .as_ref()
                .filter(|labels| pool.selects_config(labels))?,
        ))
    });
    let Some((entry, labels)) = choice else {
        return Ok(Vec::new());
    };
    let evaluation = tuned::evaluate(&entry.profile, &recommend::profiles(&tuneds), host, release)
        .map_err(|error| Error::general(format!("TuneD profile {:?}: {error}", entry.profile)))?;
    if evaluation.kernel_args.is_empty() {
        return Ok(Vec::new());
    }
    let config =
        generate::kernel_args_config(pool_name, labels, evaluation.kernel_args, release_version);
    Ok(vec![Output::new(
        format!(
            "{}_machineconfig_kargs.yaml",
            entry.profile.replace(['/', '\\'], "-")
        ),
        &config,
    )])
}

/// The cluster that the inputs describe.
struct Cluster {
    release: Release,
    profiles: Vec<(usize, PerformanceProfile)>,
    pools: Vec<MachineConfigPool>,
    runtime_configs: Vec<(usize, ContainerRuntimeConfig)>,
    feature_gate: Option<FeatureGate>,
    partitioned: bool,
}

impl Cluster {
    fn read(inputs: &[Value], release: Release) -> Result<Self, Error> {
        let mut pools: Vec<MachineConfigPool> =
            read(inputs)?.into_iter().map(|(_, pool)| pool).collect();
        for mut built_in in MachineConfigPool::built_in() {
            built_in
                .labels_mut()
                .retain(|key, _| key.starts_with(names::POOL_LABEL_PREFIX));
            match pools
                .iter_mut()
                .find(|pool| pool.metadata.name == built_in.metadata.name)
            {
                // In the cluster it will have this label, and a KubeletConfig needs one to select
                // it by.
                Some(pool) if pool.labels().is_empty() => {
                    pool.metadata.labels = built_in.metadata.labels
                }
                Some(_) => {}
                None => pools.push(built_in),
            }
        }
        let machine_configs = read::<MachineConfig>(inputs)?;
        let infrastructure = singleton::<Infrastructure>(inputs)?;
        let mut profiles = read_profiles(inputs)?;
        for (index, profile) in &mut profiles {
            if !release.is(Fact::HAS_HARDWARE_TUNING) {
                profile.spec.hardware_tuning = None;
            }
            if !release.is(Fact::HAS_KERNEL_PAGE_SIZE) {
                profile.spec.kernel_page_size = None;
            }
            for field in unknown_fields(&inputs[*index]["spec"], &json!(profile.spec), "spec") {
                tracing::warn!(
                    "PerformanceProfile {:?}: ignoring the unknown field {field}",
                    profile.name_any()
                );
            }
        }
        let machine_configs = machine_configs.iter().map(|(_, config)| config);
        Ok(Self {
            release,
            profiles,
            pools,
            runtime_configs: read(inputs)?,
            feature_gate: singleton(inputs)?,
            partitioned: generate::is_partitioned(
                release,
                infrastructure.as_ref(),
                machine_configs,
            ),
        })
    }

    fn objects(&self, profile: &PerformanceProfile) -> Result<Objects, ProfileError> {
        let selector = &profile.spec.node_selector;
        let matching: Vec<_> = self
            .pools
            .iter()
            .filter(|pool| pool.selects_node(selector))
            .collect();
        let pool = match matching[..] {
            [pool] => pool,
            [] => return Err(ProfileError::NoPool(generate::show(selector))),
            _ => return Err(ProfileError::SeveralPools(generate::show(selector))),
        };
        let cluster = ClusterState {
            release: self.release,
            pool,
            runtime_configs: self
                .runtime_configs
                .iter()
                .map(|(_, config)| config)
                .collect(),
            feature_gate: self.feature_gate.as_ref(),
            partitioned: self.partitioned,
        };
        Ok(generate::objects(profile, &cluster)?)
    }
}

fn files(
    profile: &PerformanceProfile,
    objects: Objects,
    owner_ref: OwnerRef,
    release: Release,
) -> Result<Vec<Output>, ProfileError> {
    let name = profile.name_any();
    let Objects {
        mut machine_config,
        mut tuned,
        mut kubelet_config,
        mut runtime_class,
    } = objects;
    let mut node = NodeConfig::new(
        names::CLUSTER,
        NodeConfigSpec {
            cgroup_mode: CgroupMode::V1,
            ..Default::default()
        },
    );

    let all: [&mut ObjectMeta; 5] = [
        &mut machine_config.metadata,
        &mut tuned.metadata,
        &mut kubelet_config.metadata,
        &mut runtime_class.metadata,
        &mut node.metadata,
    ];
    for metadata in all {
        match owner_ref {
            OwnerRef::LabelName => {
                metadata
                    .labels
                    .get_or_insert_default()
                    .insert(WEAK_OWNER.into(), name.clone());
            }
            OwnerRef::K8s => {
                let owner = profile.owner_ref(&()).filter(|owner| !owner.uid.is_empty());
                metadata.owner_references = Some(vec![owner.ok_or(ProfileError::NoUid)?]);
            }
            OwnerRef::None => {}
        }
    }
    // If the profile names its MachineConfig's label, OpenShift's renderer recommends by all of
    // that config's labels, the weak owner included.
    if profile.spec.machine_config_label.is_some() {
        tuned.spec.recommend[0].machine_config_labels = machine_config.metadata.labels.clone();
    }

    let file = |kind: &str| format!("{name}_{kind}.yaml");
    let mut outputs = vec![
        Output::new(file("machineconfig"), &machine_config),
        Output::new(file("tuned"), &tuned),
        Output::new(file("kubeletconfig"), &kubelet_config),
        Output::new(file("runtimeclass"), &runtime_class),
    ];
    if generate::needs_cgroup_v1(profile, release) {
        outputs.push(Output::new(file("node"), &node));
    }
    Ok(outputs)
}

/// The inputs of one kind, with their positions. Of two with one name the first counts, as it does
/// for the installer.
fn read<K: Resource<DynamicType = ()> + DeserializeOwned>(
    inputs: &[Value],
) -> Result<Vec<(usize, K)>, Error> {
    let kind = K::kind(&());
    let api_version = K::api_version(&());
    let mut seen = BTreeSet::new();
    let mut objects = Vec::new();
    for (index, input) in inputs
        .iter()
        .enumerate()
        .filter(|(_, input)| input["kind"] == *kind)
    {
        let found = input["apiVersion"].as_str().unwrap_or_default();
        if found != api_version {
            if found.is_empty() || found.starts_with(&*K::group(&())) {
                return Err(Error::at(
                    index,
                    inputs,
                    format!("apiVersion is {found:?}, and must be {api_version}"),
                ));
            }
            continue;
        }
        let object: K = from_manifest(input).map_err(|error| Error::at(index, inputs, error))?;
        let name = object.meta().name.clone().unwrap_or_default();
        // The name ends up in file names and in a TuneD profile.
        if name.is_empty()
            || !name
                .bytes()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b".-".contains(&c))
        {
            return Err(Error::at(
                index,
                inputs,
                "metadata.name must be lower-case letters, digits, '-' and '.'",
            ));
        }
        if seen.insert(name.clone()) {
            objects.push((index, object));
        } else {
            tracing::warn!("{kind} {name:?} is given more than once; using the first");
        }
    }
    Ok(objects)
}

fn read_profiles(inputs: &[Value]) -> Result<Vec<(usize, PerformanceProfile)>, Error> {
    // Parse with the older type first. The newer one flattens the common fields, so its errors
    // cannot name the field at fault.
    let positions = read::<performance::PerformanceProfile>(inputs)?
        .into_iter()
        .map(|(index, _)| index);
    let read_whole =
        |index| from_manifest(&inputs[index]).map_err(|error| Error::at(index, inputs, error));
    positions
        .map(|index| Ok((index, read_whole(index)?)))
        .collect()
}

fn singleton<K: Resource<DynamicType = ()> + DeserializeOwned>(
    inputs: &[Value],
) -> Result<Option<K>, Error> {
    Ok(read::<K>(inputs)?
        .into_iter()
        .map(|(_, object)| object)
        .find(|object| object.name_any() == names::CLUSTER))
}

/// The fields that were given a value and did not survive parsing.
fn unknown_fields(given: &Value, parsed: &Value, path: &str) -> Vec<String> {
    match (given, parsed) {
        (Value::Object(fields), Value::Object(_)) => fields
            .iter()
            .flat_map(|(key, value)| unknown_fields(value, &parsed[key], &format!("{path}.{key}")))
            .collect(),
        (Value::Array(items), Value::Array(_)) => {
            let items = items.iter().enumerate();
            items
                .flat_map(|(i, item)| unknown_fields(item, &parsed[i], &format!("{path}[{i}]")))
                .collect()
        }
        (_, Value::Null) if ![json!(null), json!(0), json!(""), json!([])].contains(given) => {
            vec![path.to_owned()]
        }
        _ => Vec::new(),
    }
}
