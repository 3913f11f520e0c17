//! A machine's first config: rendered offline for the first masters, and served by the cluster to
//! all later machines.
//!
//! The offline render generates and merges the same configs as the controller, but from the
//! installer's files. The cluster must later render a config of the same name, or the masters'
//! daemons cannot find theirs and degrade. The two can disagree because the render reads files
//! where the cluster reads objects, so whatever is in two files counts twice.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/bootstrap/bootstrap.go`,
//! `openshift/machine-config-operator/pkg/server/cluster_server.go`.
//!
//! Differences: a file's source must be a data URL, where a real first boot would fetch any other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kubestage_kubernetes::host::{DiskImage, Machine};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Key, Object};
use kubestage_openshift::config::{FeatureGate, ImageConfig, NodeConfig};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool, selects,
};
use kubestage_openshift::{from_manifest, names};
use serde_json::{Value, json};

use super::changes::Parsed;
use super::generated::Generator;
use super::stock::{NodeSettings, ROLES};
use super::{State, daemon, disk, merge, registries, stock};
use crate::openshift::{Build, Context};
use crate::release::Fact;
use crate::{BootstrapConfig, BoxError, Quirk, Release};

/// The name of one of the installer's files, and an object in it.
type Manifest<'a> = (&'a str, &'a Value);

/// The rendered config of each pool. It stays on the bootstrap machine: the cluster must render the
/// same by itself.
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
pub(crate) fn bootstrap(
    manifests: &[Manifest<'_>],
    release: &Release,
) -> Result<Bootstrap, BoxError> {
    let pools = pools(manifests, release)?;
    let settings = NodeSettings::new(
        &read_setting::<NodeConfig>(manifests)?.spec,
        &read_setting::<FeatureGate>(manifests)?.spec,
        release,
    );
    let sources = read_setting::<ImageConfig>(manifests)?
        .spec
        .registry_sources;
    let registries = registries::Settings::new(
        sources,
        read(manifests)?,
        read(manifests)?,
        read(manifests)?,
    );
    let registries = registries.files(release)?;

    let mut configs = read::<MachineConfig>(manifests)?;
    configs.extend(
        ROLES
            .iter()
            .flat_map(|role| stock::templates(role, release)),
    );
    for pool in pools.iter().map(Meta::name_str) {
        configs.push(stock::registries_config(pool, registries.clone(), release));
        configs.extend(settings.feature_config(pool, release));
        if settings.needs_node_config(release) {
            configs.push(settings.node_config(pool, release)?);
        }
        if ROLES.contains(&pool) {
            configs.extend(stock::holdovers(pool, release));
        }
    }
    configs.extend(generate::<ContainerRuntimeConfig>(
        manifests, &pools, &settings, release,
    )?);
    configs.extend(generate::<KubeletConfig>(
        manifests, &pools, &settings, release,
    )?);

    let mut rendered = BTreeMap::new();
    for pool in &pools {
        let name = pool.name_str();
        let sources = merge::sources(pool, &configs, release);
        if sources.is_empty() {
            return Err(format!("couldn't find any MachineConfigs for pool: {name}").into());
        }
        let config = merge::render(name, &sources, release)
            .map_err(|error| format!("Failed to render configuration for pool {name}: {error}"))?;
        tracing::debug!(
            pool = name,
            config = config.config.name_str(),
            sources = sources.len(),
            "rendered offline"
        );
        rendered.insert(pool.name_any(), config.config);
    }
    Ok(Bootstrap(rendered))
}

/// The user's pools and the built-in ones, in the order of their files.
///
/// The installer puts them all into one folder. So a user's file replaces that of a built-in pool
/// if it has the same name. Under any other file name, a copy of a built-in pool counts as one more
/// pool.
fn pools(
    manifests: &[Manifest<'_>],
    release: &Release,
) -> Result<Vec<MachineConfigPool>, BoxError> {
    let mut pools = Vec::new();
    for manifest in manifests {
        let found = read::<MachineConfigPool>(&[*manifest])?;
        pools.extend(found.into_iter().map(|pool| (manifest.0.to_owned(), pool)));
    }
    let keeps_one = release.is(Fact::BOOTSTRAP_KEEPS_ONE_POOL_OF_A_NAME)
        || !release.has(Quirk::DuplicatePoolRender);
    if keeps_one {
        // Of the pools that share a name, the last one stays.
        for (file, pool) in std::mem::take(&mut pools) {
            pools.retain(|(_, earlier)| earlier.name_str() != pool.name_str());
            pools.push((file, pool));
        }
    }
    for built_in in MachineConfigPool::built_in() {
        let file = format!("{}.machineconfigpool.yaml", built_in.name_str());
        match pools
            .iter_mut()
            .find(|(_, pool)| pool.name_str() == built_in.name_str())
        {
            Some((_, copy)) if !release.has(Quirk::DuplicatePoolRender) => {
                *copy = stock::overlay(copy, built_in)
            }
            Some(_) if keeps_one => {}
            _ if manifests.iter().any(|(name, _)| *name == file) => {}
            _ => pools.push((file, built_in)),
        }
    }
    pools.sort_by(|(one, _), (other, _)| one.cmp(other));
    Ok(pools.into_iter().map(|(_, pool)| pool).collect())
}

/// Writes a machine's first config to its disk. Without `bootstrap` it waits until the cluster can
/// serve one.
pub(crate) async fn provision(
    context: &Context,
    machine: &Arc<Machine>,
    bootstrap: Option<&Bootstrap>,
) -> Result<(), BoxError> {
    let pool = machine.role.name();
    let config = match bootstrap {
        Some(Bootstrap(configs)) => configs
            .get(pool)
            .cloned()
            .ok_or_else(|| format!("there is no pool {pool}"))?,
        None => serve(context, pool).await,
    };
    let version = config
        .annotation(names::RELEASE_IMAGE_VERSION)
        .unwrap_or_default();
    let release = context
        .release_named(version)
        .unwrap_or_else(|| context.release());
    let parsed = Parsed::new(config.clone())?;
    let fits = super::writable::check_first_boot(machine, &parsed, &release);
    fits.map_err(|error| {
        format!(
            "{} cannot boot into {}: {error}",
            machine.name,
            parsed.name()
        )
    })?;
    tracing::debug!(
        node = machine.name,
        pool,
        config = parsed.name(),
        offline = bootstrap.is_some(),
        "provisioning a machine"
    );
    machine.replace(&DiskImage::default(), disk::image(&parsed.ignition)?);
    machine.stage(disk::deployment(&config.spec, Build::of(&release)));

    let name = config.name_any();
    let uncordoned = format!("uncordon-{}", config.name_str());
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
    daemon::write_ssh_keys(machine, &parsed);
    Ok(())
}

/// The config that the machine config server gives a new machine. It serves a pool's new target
/// only once some node runs it.
async fn serve(context: &Context, pool: &str) -> MachineConfig {
    let pick = |pool: Option<Arc<MachineConfigPool>>| {
        let (pool, status) = pool
            .as_ref()
            .and_then(|pool| Some((pool, pool.status.as_ref()?)))?;
        let served = if status.updated_machine_count > 0 {
            &pool.spec.configuration
        } else {
            &status.configuration
        };
        Some(served.name.clone()).filter(|name| !name.is_empty())
    };
    let name = context
        .informer::<MachineConfigPool>()
        .wait_for(&Key::cluster(pool), pick)
        .await;
    (*context
        .informer::<MachineConfig>()
        .wait_for(&Key::cluster(&name), |config| config)
        .await)
        .clone()
}

/// The MachineConfigs for the manifests of the kind `G`. The offline render gives out no name
/// suffixes, so a pool can take only one object of a kind.
fn generate<G: Generator>(
    manifests: &[Manifest<'_>],
    pools: &[MachineConfigPool],
    settings: &NodeSettings,
    release: &Release,
) -> Result<Vec<MachineConfig>, BoxError> {
    let mut configs = Vec::new();
    let mut taken = BTreeSet::new();
    for source in read::<G>(manifests)? {
        let named = |error: G::Error| format!("{} {}: {error}", G::kind(&()), source.name_str());
        source.validate(release).map_err(named)?;
        for pool in pools
            .iter()
            .filter(|pool| selects(source.pool_selector(), pool.labels()))
            .map(Meta::name_str)
        {
            if !taken.insert(pool) {
                let (one, several) = G::NOUNS;
                let message = format!(
                    "Error found multiple {several} targeting MachineConfigPool {pool}. Please apply only one {one} \
                     manifest for each pool during installation"
                );
                return Err(message.into());
            }
            let files = source.files(pool, settings, release).map_err(named)?;
            let name = G::config_name(
                pool,
                source.annotation(names::MC_NAME_SUFFIX).unwrap_or_default(),
            );
            configs.push(stock::config(&name, pool, files, release));
        }
    }
    Ok(configs)
}

fn read<K: Object>(manifests: &[Manifest<'_>]) -> Result<Vec<K>, BoxError> {
    let kind = K::kind(&());
    let api_version = K::api_version(&());
    let own = manifests
        .iter()
        .filter(|(_, object)| object["kind"] == *kind && object["apiVersion"] == *api_version);
    own.map(|(file, object)| {
        from_manifest(object)
            .map_err(|error| format!("error parsing {file:?}: {kind}: {error}").into())
    })
    .collect()
}

/// The last object of this kind that is named `cluster`, or else the defaults.
fn read_setting<K: Object + Default>(manifests: &[Manifest<'_>]) -> Result<K, BoxError> {
    Ok(read::<K>(manifests)?
        .into_iter()
        .rfind(|setting| setting.name_str() == names::CLUSTER)
        .unwrap_or_default())
}

#[cfg(test)]
mod recorded;

#[cfg(test)]
mod tests {
    use super::*;

    const STOCK_FILE: &str = "master.machineconfigpool.yaml";

    fn master(manifests: &[Manifest<'_>], release: &Release) -> Result<String, String> {
        let Bootstrap(configs) =
            bootstrap(manifests, release).map_err(|error| error.to_string())?;
        Ok(configs["master"].name_any())
    }

    fn kubelet_config() -> Value {
        json!({
            "apiVersion": "machineconfiguration.openshift.io/v1", "kind": "KubeletConfig", "metadata": {"name": "a"},
            "spec": {
                "machineConfigPoolSelector": {"matchLabels": {names::REQUIRED_FOR_UPGRADE: ""}},
                "logLevel": 4
            },
        })
    }

    #[test]
    fn a_copy_of_a_pool_changes_the_hash_only_where_its_arguments_count_twice() {
        let copy = json!(MachineConfigPool::built_in()[0]);
        let changes =
            |file, release: &Release| master(&[(file, &copy)], release) != master(&[], release);
        let on = |release: &str| release.parse::<Release>().unwrap();
        assert!(changes("pool.yaml", &on("4.20")));
        assert!(!changes(STOCK_FILE, &on("4.20")));
        assert!(!changes(
            "pool.yaml",
            &on("4.20").with(Quirk::DuplicatePoolRender, false)
        ));
        assert!(!changes("pool.yaml", &on("4.13")) && !changes("pool.yaml", &on("4.22")));
    }

    #[test]
    fn a_copy_that_is_the_only_pool_of_its_name_needs_the_stock_labels() {
        let mut copy = json!(MachineConfigPool::built_in()[0]);
        let kubelet = kubelet_config();
        copy["metadata"]["labels"].take();
        let is_ignored = |file, release: &Release| {
            master(&[("a.yaml", &kubelet), (file, &copy)], release) == master(&[], release)
        };
        assert!(is_ignored(STOCK_FILE, &Release::default()));
        assert!(is_ignored("pool.yaml", &"4.22".parse().unwrap()));
        assert!(!is_ignored(
            STOCK_FILE,
            &Release::default().with(Quirk::DuplicatePoolRender, false)
        ));
    }
}
