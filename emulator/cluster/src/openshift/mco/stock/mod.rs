//! The stock MachineConfigs, which every cluster has.
//!
//! This module has the templates of each release, [`settings`] the configs that carry cluster-wide
//! settings, and [`holdovers()`] those that keep an old default. The [`controller`] keeps them all
//! in place.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/template/render.go`, and the folder
//! `templates` that it renders.
//!
//! Differences: the configs hold only the files that users replace or that hosts read.

mod controller;
mod holdovers;
pub(super) mod kubelet_conf;
mod settings;

use kube::ResourceExt;
use kubestage_openshift::ignition::{Config, File};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool, MachineConfigSpec};
use kubestage_openshift::{Labels, names};

use super::{build, ignition, registries};
use crate::Release;
use crate::openshift::node_sizing;
use crate::release::Fact;
pub(super) use controller::run;
pub(super) use holdovers::holdovers;
pub(super) use settings::NodeSettings;

pub(super) const ROLES: [&str; 2] = ["master", "worker"];

/// A user's pool with the labels and selectors of the built-in pool of its name, which the operator
/// insists on.
pub(super) fn overlay(pool: &MachineConfigPool, built_in: MachineConfigPool) -> MachineConfigPool {
    let mut pool = pool.clone();
    pool.labels_mut()
        .extend(built_in.metadata.labels.into_iter().flatten());
    pool.spec.machine_config_selector = built_in.spec.machine_config_selector;
    pool.spec.node_selector = built_in.spec.node_selector;
    pool
}

/// A MachineConfig of the controller's own making.
pub(super) fn config(name: &str, role: &str, files: Vec<File>, release: &Release) -> MachineConfig {
    let mut ignition = Config::new(ignition::written_version(release));
    ignition.storage.files = files;
    let spec = MachineConfigSpec {
        config: Some(ignition.to_value()),
        ..MachineConfigSpec::default()
    };
    let mut config = MachineConfig::new(name, spec);
    config.metadata.labels = Some(Labels::from([(
        names::MACHINE_CONFIG_ROLE.into(),
        role.into(),
    )]));
    config
        .annotations_mut()
        .insert(names::GENERATED_BY_CONTROLLER.into(), build(release));
    config
}

pub(super) fn file(path: &str, contents: impl AsRef<[u8]>) -> File {
    File::new(path, 0o644, contents)
}

/// The file that sets one `key` of CRI-O, for a `field` of a ContainerRuntimeConfig. The `value` is
/// TOML.
pub(super) fn crio_drop_in(field: &str, key: &str, value: &str) -> File {
    let text = format!("[crio]\n  [crio.runtime]\n    {key} = {value}\n");
    file(&format!("/etc/crio/crio.conf.d/01-ctrcfg-{field}"), text)
}

/// `storage.conf`, with a limit on the size of each container's own layer. An empty `size` sets no
/// limit.
pub(super) fn storage_conf(size: &str) -> File {
    let text =
        format!("[storage]\n  driver = \"overlay\"\n  [storage.options]\n    size = {size:?}\n");
    file("/etc/containers/storage.conf", text)
}

/// What a built-in role has whatever the cluster's settings.
pub(super) fn templates(role: &str, release: &Release) -> [MachineConfig; 3] {
    let is_sized = role == "worker" && release.is(Fact::SIZES_WORKERS_AUTOMATICALLY);
    let base = vec![
        node_sizing::file(is_sized, &Labels::new()),
        storage_conf(""),
    ];

    let runtime = if release.is(Fact::DEFAULTS_TO_CRUN) {
        "crun"
    } else {
        "runc"
    };
    let defaults =
        format!("[crio.runtime]\ncgroup_manager = \"systemd\"\ndefault_runtime = {runtime:?}\n");
    let mut crio = vec![file("/etc/crio/crio.conf.d/00-default", defaults)];
    crio.extend(registries::stock_files());

    let kubelet = vec![
        kubelet_conf::file(kubelet_conf::template(release), release),
        file(
            "/etc/kubernetes/kubelet-env",
            format!("KUBELET_NODE_LABELS=node-role.kubernetes.io/{role}\n"),
        ),
    ];
    [
        config(&format!("00-{role}"), role, base, release),
        config(&format!("01-{role}-container-runtime"), role, crio, release),
        config(&format!("01-{role}-kubelet"), role, kubelet, release),
    ]
}

/// `99-<pool>-generated-registries`, which exists even without a file.
pub(super) fn registries_config(pool: &str, files: Vec<File>, release: &Release) -> MachineConfig {
    config(
        &format!("99-{pool}-generated-registries"),
        pool,
        files,
        release,
    )
}
