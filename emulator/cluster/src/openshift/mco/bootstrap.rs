//! A machine's first config: rendered offline for the first masters, and served by the cluster to all that follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kubestage_openshift::config::NodeConfig;
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool, selects,
};
use kubestage_openshift::{from_manifest, names};
use serde_json::{Value, json};

use super::changes::Parsed;
use super::generated::Generator;
use super::{State, daemon, disk, merge, stock};
use crate::openshift::Context;
use crate::{BootstrapConfig, BoxError, Quirk, Release};
use kubestage_kubernetes::host::{DiskImage, Machine};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Key, Object};

/// The rendered config of each pool. It stays on the bootstrap machine: the cluster must render the same by itself.
pub(crate) struct Bootstrap(BTreeMap<String, MachineConfig>);

impl Bootstrap {
    pub fn describe(&self) -> Vec<BootstrapConfig> {
        let describe = |(pool, config): (&String, &MachineConfig)| BootstrapConfig {
            name: config.name_any(),
            pool: pool.clone(),
            spec: json!(config.spec),
        };
        self.0.iter().map(describe).collect()
    }
}

/// Renders the installer's manifests, which come in the order of their files.
pub(crate) fn bootstrap(objects: &[Value], release: &Release) -> Result<Bootstrap, BoxError> {
    let mut pools = read::<MachineConfigPool>(objects)?;
    for built_in in MachineConfigPool::built_in() {
        match pools.iter_mut().find(|pool| pool.metadata.name == built_in.metadata.name) {
            Some(pool) if !release.has(Quirk::DuplicatePoolRender) => *pool = stock::overlay(pool, built_in),
            _ => pools.push(built_in),
        }
    }

    let mut configs = read::<MachineConfig>(objects)?;
    configs.extend(stock::ROLES.iter().flat_map(|role| stock::templates(role, release)));
    let settings = read::<NodeConfig>(objects)?.into_iter().find(|settings| settings.name_str() == names::CLUSTER);
    let mode = settings.map(|settings| settings.spec.cgroup_mode).unwrap_or_default();
    let built_in = pools.iter().filter(|pool| stock::ROLES.contains(&pool.name_str()));
    configs.extend(built_in.map(|pool| stock::cgroups(pool.name_str(), mode, release)));
    configs.extend(generate::<KubeletConfig>(objects, &pools, release)?);
    configs.extend(generate::<ContainerRuntimeConfig>(objects, &pools, release)?);

    let mut rendered = BTreeMap::new();
    for pool in &pools {
        let config = merge::render(pool, &configs, release)
            .map_err(|error| format!("Failed to render configuration for pool {}: {error}", pool.name_str()))?;
        rendered.insert(pool.name_any(), config.config);
    }
    Ok(Bootstrap(rendered))
}

/// Writes a machine's first config to its disk. Without `bootstrap` it waits until the cluster can serve one.
pub(crate) async fn provision(
    context: &Context,
    machine: &Arc<Machine>,
    bootstrap: Option<&Bootstrap>,
) -> Result<(), BoxError> {
    let pool = machine.role.name();
    let config = match bootstrap {
        Some(Bootstrap(configs)) => configs.get(pool).cloned().ok_or_else(|| format!("there is no pool {pool}"))?,
        None => serve(context, pool).await,
    };
    let version = config.annotation(names::RELEASE_IMAGE_VERSION).unwrap_or_default();
    let release = context.release_named(version).unwrap_or_else(|| context.release());
    machine.replace(&DiskImage::default(), disk::image(&config.spec.ignition()?)?);
    machine.stage(disk::deployment(&config.spec, release.distribution()));

    let (name, uncordoned) = (config.name_any(), format!("uncordon-{}", config.name_str()));
    let annotations = json!({
        names::CURRENT_CONFIG: name,
        names::DESIRED_CONFIG: name,
        names::DAEMON_STATE: State::Done.name(),
        names::DAEMON_REASON: "",
        names::DESIRED_DRAIN: uncordoned,
        names::LAST_APPLIED_DRAIN: uncordoned,
        names::POST_CONFIG_ACTION: "",
    });
    machine.write_file(daemon::INITIAL_ANNOTATIONS, 0o644, annotations.to_string());
    daemon::write_ssh_keys(machine, &Parsed::new(config)?);
    Ok(())
}

/// The config server hands out a new target only once some node has proved it.
async fn serve(context: &Context, pool: &str) -> MachineConfig {
    let pick = |pool: Option<Arc<MachineConfigPool>>| {
        let (pool, status) = pool.as_ref().and_then(|pool| Some((pool, pool.status.as_ref()?)))?;
        let served = if status.updated_machine_count > 0 { &pool.spec.configuration } else { &status.configuration };
        Some(served.name.clone()).filter(|name| !name.is_empty())
    };
    let name = context.informer::<MachineConfigPool>().wait_for(&Key::cluster(pool), pick).await;
    (*context.informer::<MachineConfig>().wait_for(&Key::cluster(&name), |config| config).await).clone()
}

fn generate<G: Generator>(
    objects: &[Value],
    pools: &[MachineConfigPool],
    release: &Release,
) -> Result<Vec<MachineConfig>, BoxError> {
    let (sources, kind) = (read::<G>(objects)?, G::kind(&()));
    let mut configs = Vec::new();
    for pool in pools {
        let mut own = sources.iter().filter(|source| selects(source.pool_selector(), pool.labels()));
        let Some(source) = own.next() else { continue };
        if own.next().is_some() {
            return Err(format!("Error found multiple {kind}s targeting MachineConfigPool {}", pool.name_str()).into());
        }
        let files = source.files().map_err(|error| format!("{kind} {}: {error}", source.name_str()))?;
        let name = G::config_name(pool.name_str(), source.annotation(names::MC_NAME_SUFFIX).unwrap_or_default());
        configs.push(stock::config(&name, pool.name_str(), files, release));
    }
    Ok(configs)
}

fn read<K: Object>(objects: &[Value]) -> Result<Vec<K>, BoxError> {
    let (kind, api_version) = (K::kind(&()), K::api_version(&()));
    let own = objects.iter().filter(|object| object["kind"] == *kind && object["apiVersion"] == *api_version);
    own.map(|object| {
        from_manifest(object).map_err(|error| format!("{kind} {}: {error}", object["metadata"]["name"]).into())
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn master(objects: &[Value], duplicates: bool) -> Result<MachineConfig, String> {
        let release = Release::default().with(Quirk::DuplicatePoolRender, duplicates);
        bootstrap(objects, &release)
            .map(|Bootstrap(configs)| configs["master"].clone())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_hand_written_pool_changes_the_hash_only_if_it_is_counted_twice() {
        let pool = [json!(MachineConfigPool::built_in()[0])];
        assert_eq!(master(&pool, false), master(&[], true));
        let (once, twice) = (master(&[], true).unwrap(), master(&pool, true).unwrap());
        assert_eq!(twice.spec.kernel_arguments, [&once.spec.kernel_arguments[..]; 2].concat());
        assert_ne!(twice.name_any(), once.name_any());
    }

    #[test]
    fn a_pool_takes_one_kubelet_config_at_day_0() {
        let configs = ["a", "b"].map(|name| {
            json!({
                "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "KubeletConfig", "metadata": {"name": name},
                "spec": {"machineConfigPoolSelector": {"matchLabels": {names::REQUIRED_FOR_UPGRADE: ""}}, "logLevel": 4},
            })
        });
        assert_ne!(master(&configs[..1], false).unwrap(), master(&[], false).unwrap());
        assert_eq!(
            master(&configs, false).unwrap_err(),
            "Error found multiple KubeletConfigs targeting MachineConfigPool master"
        );
    }
}
