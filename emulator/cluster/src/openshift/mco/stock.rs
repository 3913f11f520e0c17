//! The pools and MachineConfigs that every cluster has, and the controller that keeps the latter in place.

use std::time::Duration;

use kube::ResourceExt;
use kubestage_openshift::config::{CgroupMode, NodeConfig};
use kubestage_openshift::ignition::{Config, File};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool, MachineConfigSpec};
use kubestage_openshift::{Labels, names};
use serde_json::{Value, json};

use super::{build, put};
use crate::Release;
use crate::openshift::operand::Operand;
use crate::release::Fact;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Passes};

pub(super) const ROLES: [&str; 2] = ["master", "worker"];
pub(super) const IGNITION_VERSION: &str = "3.4.0";

/// A user's pool with the labels and selectors of the built-in pool of its name, which the operator insists on.
pub(super) fn overlay(pool: &MachineConfigPool, built_in: MachineConfigPool) -> MachineConfigPool {
    let mut pool = pool.clone();
    pool.labels_mut().extend(built_in.metadata.labels.into_iter().flatten());
    pool.spec.machine_config_selector = built_in.spec.machine_config_selector;
    pool.spec.node_selector = built_in.spec.node_selector;
    pool
}

/// A MachineConfig of the controller's own making.
pub(super) fn config(name: &str, role: &str, files: Vec<File>, release: &Release) -> MachineConfig {
    let mut ignition = Config::new(IGNITION_VERSION);
    ignition.storage.files = files;
    let spec = MachineConfigSpec { config: Some(ignition.to_value()), ..MachineConfigSpec::default() };
    let mut config = MachineConfig::new(name, spec);
    config.metadata.labels = Some(Labels::from([(names::MACHINE_CONFIG_ROLE.into(), role.into())]));
    config.annotations_mut().insert(names::GENERATED_BY_CONTROLLER.into(), build(release));
    config
}

pub(super) fn file(path: &str, contents: impl AsRef<[u8]>) -> File {
    File::new(path, 0o644, contents)
}

/// The KubeletConfiguration that a KubeletConfig is laid over.
pub(super) fn kubelet_configuration() -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "clusterDomain": "cluster.local",
        "maxPods": 250,
        "podPidsLimit": 4096,
        "serializeImagePulls": false,
        "staticPodPath": "/etc/kubernetes/manifests",
    })
}

/// Takes the resources that the sizing file carries out of `reserved`.
pub(super) fn node_sizing(automatic: bool, reserved: &mut Labels) -> File {
    let mut take = |resource: &str, default: &str| reserved.remove(resource).unwrap_or_else(|| default.into());
    let (memory, cpu, storage) = (take("memory", "1Gi"), take("cpu", "500m"), take("ephemeral-storage", "1Gi"));
    let text = format!(
        "NODE_SIZING_ENABLED={automatic}\nSYSTEM_RESERVED_MEMORY={memory}\nSYSTEM_RESERVED_CPU={cpu}\n\
         SYSTEM_RESERVED_ES={storage}\n"
    );
    file(names::NODE_SIZING_ENV, text)
}

/// What a built-in role has whatever the cluster's settings.
pub(super) fn templates(role: &str, release: &Release) -> [MachineConfig; 4] {
    let crio = vec![
        file("/etc/crio/crio.conf.d/00-default", "[crio.runtime]\ncgroup_manager = \"systemd\"\n"),
        file("/etc/containers/policy.json", r#"{"default": [{"type": "insecureAcceptAnything"}]}"#),
    ];
    let kubelet = vec![
        file(names::KUBELET_CONF, format!("{:#}\n", kubelet_configuration())),
        file("/etc/kubernetes/kubelet-env", format!("KUBELET_NODE_LABELS=node-role.kubernetes.io/{role}\n")),
    ];
    let registries = vec![file("/etc/containers/registries.conf", "unqualified-search-registries = []\n")];
    [
        config(&format!("00-{role}"), role, vec![node_sizing(false, &mut Labels::new())], release),
        config(&format!("01-{role}-container-runtime"), role, crio, release),
        config(&format!("01-{role}-kubelet"), role, kubelet, release),
        config(&format!("99-{role}-generated-registries"), role, registries, release),
    ]
}

/// `97-<role>-generated-kubelet`, whose kernel arguments pick the cgroup version.
pub(super) fn cgroups(role: &str, mode: CgroupMode, release: &Release) -> MachineConfig {
    let psi = if release.is(Fact::TURNS_PRESSURE_STALLS_OFF) { "psi=0" } else { "psi=1" };
    let arguments: &[&str] = match mode {
        CgroupMode::V1 => &names::CGROUP_V1_ARGS,
        CgroupMode::Unset if release.is(Fact::PINS_CGROUP_V1) => &names::CGROUP_V1_ARGS,
        CgroupMode::Unset if !release.is(Fact::DEFAULTS_TO_CGROUP_V2) => &[],
        _ => &["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=\"all\"", psi],
    };
    let mut config = config(&format!("97-{role}-generated-kubelet"), role, Vec::new(), release);
    config.spec.kernel_arguments = arguments.iter().map(|argument| (*argument).to_owned()).collect();
    config
}

pub(super) async fn run(operand: &Operand) {
    let (configs, settings) = (operand.context.informer::<MachineConfig>(), operand.context.informer::<NodeConfig>());
    let mut passes = Passes::new(Duration::ZERO, [configs.changes(), settings.changes()]);
    let mut refused = std::collections::BTreeSet::new();
    loop {
        passes.next().await;
        for other in settings.list().iter().filter(|other| other.name_str() != names::CLUSTER) {
            if refused.insert(other.uid_str().to_owned()) {
                operand.events.warning(&**other, "ActionProhibited", "Only the Node named \"cluster\" is acted on");
            }
        }
        passes.finish(sync(operand, settings.named(names::CLUSTER).as_deref()).await);
    }
}

async fn sync(operand: &Operand, settings: Option<&NodeConfig>) -> ApiResult {
    let Operand { context, api, release, .. } = operand;
    let mode = settings.map(|settings| settings.spec.cgroup_mode);
    // Writing the mode down keeps the cluster on v1 when the next release changes the default.
    if let Some(settings) = settings.filter(|_| mode == Some(CgroupMode::Unset) && release.is(Fact::PINS_CGROUP_V1)) {
        api.patch::<NodeConfig>(&settings.key(), &json!({"spec": {"cgroupMode": CgroupMode::V1}})).await?;
    }
    for role in ROLES {
        let mut wanted = cgroups(role, mode.unwrap_or_default(), release);
        // Deleting the settings changes nothing.
        if let Some(found) = context.informer::<MachineConfig>().get(&wanted.key()).filter(|_| mode.is_none()) {
            wanted.spec = found.spec.clone();
        }
        for config in templates(role, release).into_iter().chain([wanted]) {
            put(operand, config).await?;
        }
    }
    Ok(())
}
