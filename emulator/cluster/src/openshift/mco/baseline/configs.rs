//! Completes a dump's pools and MachineConfigs, and checks our merge against the real one.
//!
//! Each pool names its rendered config and that config's sources. Our merge of those sources should
//! have the same content. If it does not, the fake has a bug or the dump has been edited: the user
//! gets a warning, and the real config is used. Pools and configs that the dump refers to but lacks
//! are made up, and listed among the assumptions.
//!
//! Upstream: none, as no real cluster starts from a dump.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kubestage_kubernetes::machinery::Key;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::restore::{Objects, Remarks};
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool, MachineConfigSpec,
    match_labels,
};
use kubestage_openshift::{Conditions, Labels, names};
use serde_json::json;

use crate::Release;
use crate::openshift::mco::changes::{self, Parsed};
use crate::openshift::mco::generated::Generator;
use crate::openshift::mco::{State, merge, stock};

/// The path of a file that is added to a made-up rendered config. The real config differed from its
/// pool's target in some unknown way, and this file stands for that difference.
const UNKNOWN_CHANGES: &str = "/etc/changes-that-the-dump-lacks";

/// What the real controller had made by the time of the dump.
#[derive(Debug, Default)]
pub(crate) struct Configs {
    pub(super) pools: BTreeMap<String, Start>,
    /// The sources that the real controller has merged, and ours would refuse.
    pub(super) unreadable: BTreeMap<String, MachineConfigSpec>,
    /// The controller versions that the dump's configs are annotated with.
    pub(super) builders: BTreeSet<String>,
    /// The UIDs of the KubeletConfigs and ContainerRuntimeConfigs that the real controller had
    /// handled.
    pub(super) handled: BTreeSet<String>,
}

/// The configs of one pool at the time of the dump.
#[derive(Debug)]
pub(super) struct Start {
    /// Our merge of the sources of the pool's target.
    pub merged: MachineConfigSpec,
    /// The target, as the real controller rendered it.
    pub rendered: MachineConfig,
}

impl Configs {
    pub fn complete(objects: &mut Objects, release: &Release, remarks: &mut Remarks) -> Self {
        let mut configs = Self::default();
        let marks = objects.raw_mut::<MachineConfig>().values();
        let marks = marks.filter_map(|config| {
            config["metadata"]["annotations"][names::GENERATED_BY_CONTROLLER].as_str()
        });
        configs.builders = marks.map(str::to_owned).collect();
        configs.handled = handled::<KubeletConfig>(objects)
            .chain(handled::<ContainerRuntimeConfig>(objects))
            .collect();

        add_pools(objects, remarks);
        let templates = add_templates(objects, release);
        let mut completion = Completion {
            configs,
            release,
            templates,
            lacking: BTreeSet::new(),
            remarks,
        };
        let all = objects.list::<MachineConfig>();
        let pools = objects.list();
        let nodes = objects.list::<Node>();
        for pool in &pools {
            let is_member = |node: &&Node| {
                let own = MachineConfigPool::of_node(&pools, node.label_map()).unwrap_or_default();
                own.first()
                    .is_some_and(|own| own.name_str() == pool.name_str())
            };
            completion.complete_pool(
                objects,
                pool,
                &all,
                &nodes.iter().filter(is_member).collect::<Vec<_>>(),
            );
        }
        let Completion {
            configs, lacking, ..
        } = completion;
        remarks.assume(
            "MachineConfigs that the dump lacks are the stock ones, or hold nothing",
            lacking,
        );
        // Older controllers did not say which release a rendered config is of.
        let rendered = objects
            .raw_mut::<MachineConfig>()
            .iter_mut()
            .filter(|(key, _)| key.name().starts_with("rendered-"));
        for (_, config) in rendered {
            let mark = &mut config["metadata"]["annotations"][names::RELEASE_IMAGE_VERSION];
            if mark.is_null() {
                *mark = release.version().into();
            }
        }
        configs
    }
}

fn handled<G: Generator>(objects: &Objects) -> impl Iterator<Item = String> + use<G> {
    let has_succeeded = |source: &G| {
        source
            .status()
            .is_some_and(|status| status.conditions.find("Success").is_some())
    };
    objects
        .list::<G>()
        .into_iter()
        .filter(has_succeeded)
        .map(|source| source.uid_str().to_owned())
}

/// Adds the built-in pools, and the custom ones that nodes have a config and a role of.
fn add_pools(objects: &mut Objects, remarks: &mut Remarks) {
    let mut wanted = Vec::from(MachineConfigPool::built_in());
    for node in objects.list::<Node>() {
        let config = node
            .annotation(names::DESIRED_CONFIG)
            .and_then(|name| name.strip_prefix("rendered-"));
        let Some((name, _)) = config.and_then(|config| config.rsplit_once('-')) else {
            continue;
        };
        let role = format!("node-role.kubernetes.io/{name}");
        if node.label(&role).is_some() {
            let roles = json!({
                "key": names::MACHINE_CONFIG_ROLE,
                "operator": "In",
                "values": ["worker", name]
            });
            let mut pool = MachineConfigPool::new(name, Default::default());
            pool.spec.node_selector = Some(match_labels(Labels::from([(role, String::new())])));
            pool.spec.machine_config_selector =
                serde_json::from_value(json!({"matchExpressions": [roles]})).ok();
            wanted.push(pool);
        }
    }
    wanted.retain(|pool| !objects.has::<MachineConfigPool>(&pool.key()));
    wanted.iter().for_each(|pool| objects.ensure(pool));
    let names: BTreeSet<&str> = wanted.iter().map(Meta::name_str).collect();
    remarks.assume("pools that the dump lacks update one node at a time", names);
}

/// Adds those of our stock templates that the dump has no real version of, and returns their names.
fn add_templates(objects: &mut Objects, release: &Release) -> BTreeSet<String> {
    let mut templates: Vec<MachineConfig> = stock::ROLES
        .iter()
        .flat_map(|role| stock::templates(role, release))
        .collect();
    templates.retain(|template| !objects.has::<MachineConfig>(&template.key()));
    templates
        .iter()
        .for_each(|template| objects.ensure(template));
    templates.iter().map(ResourceExt::name_any).collect()
}

/// The work of completing the pools, one after another.
struct Completion<'a> {
    configs: Configs,
    release: &'a Release,
    /// The names of the templates that were added to the dump.
    templates: BTreeSet<String>,
    /// The names of the configs that pools and nodes name, and the dump lacks.
    lacking: BTreeSet<String>,
    remarks: &'a mut Remarks,
}

impl Completion<'_> {
    /// Finds or makes the pool's target, and every other rendered config that its `nodes` name.
    fn complete_pool(
        &mut self,
        objects: &mut Objects,
        pool: &MachineConfigPool,
        all: &[MachineConfig],
        nodes: &[&Node],
    ) {
        let listed: BTreeSet<&str> = pool
            .spec
            .configuration
            .source
            .iter()
            .filter_map(|it| it.name.as_deref())
            .collect();
        // A config that is not listed is newer than the target, and is yet to be rolled out.
        let mut sources = merge::sources(pool, all, self.release);
        sources.retain(|it| {
            listed.is_empty()
                || listed.contains(it.name_str())
                || self.templates.contains(it.name_str())
        });
        let is_real = |name: &str| {
            !self.templates.contains(name) && all.iter().any(|it| it.name_str() == name)
        };
        let missing: Vec<String> = listed
            .iter()
            .filter(|name| !is_real(name))
            .map(|name| (*name).to_owned())
            .collect();
        let real_sources: Vec<&MachineConfig> = sources
            .iter()
            .copied()
            .filter(|it| is_real(it.name_str()))
            .collect();
        let has_all_sources =
            missing.is_empty() && (!listed.is_empty() || real_sources.len() == sources.len());
        let Some((merged, is_whole)) = self.merge(pool, sources) else {
            return;
        };

        let of_nodes = nodes
            .iter()
            .find_map(|node| node.annotation(names::DESIRED_CONFIG));
        let named = Some(pool.spec.configuration.name.as_str()).filter(|name| !name.is_empty());
        let own_name = || {
            merge::name(pool.name_str(), merged.clone(), &[], self.release)
                .configuration
                .name
        };
        let target = named.or(of_nodes).map_or_else(own_name, str::to_owned);
        let mut rendered = match all.iter().find(|config| config.name_str() == target) {
            Some(real) if has_all_sources && is_whole => {
                self.compare(pool, &real_sources, real);
                real.clone()
            }
            Some(real) => real.clone(),
            None => self.add_rendered(objects, &target, merged.clone()),
        };
        let release = self.release.version().to_owned();
        rendered
            .annotations_mut()
            .entry(names::RELEASE_IMAGE_VERSION.to_owned())
            .or_insert(release);
        self.lacking.extend(missing);

        self.add_earlier_targets(objects, pool, nodes, &rendered.spec);
        point_at(objects, pool, nodes, &target);
        self.configs
            .pools
            .insert(pool.name_any(), Start { merged, rendered });
    }

    /// Makes up the rendered configs that the pool's status or its nodes name, and that the dump
    /// lacks.
    fn add_earlier_targets(
        &mut self,
        objects: &mut Objects,
        pool: &MachineConfigPool,
        nodes: &[&Node],
        target: &MachineConfigSpec,
    ) {
        let annotated = [names::CURRENT_CONFIG, names::DESIRED_CONFIG];
        let in_use = nodes
            .iter()
            .flat_map(|node| annotated.map(|key| node.annotation(key)))
            .flatten();
        let reached = pool
            .status
            .as_ref()
            .map(|status| status.configuration.name.as_str());
        for name in in_use.chain(reached).filter(|name| !name.is_empty()) {
            if !objects.has::<MachineConfig>(&Key::cluster(name)) {
                self.add_rendered(objects, name, with_unknown_changes(target, name));
            }
        }
    }
    /// Our merge of those `sources` that we can read, and whether that is all of them.
    fn merge(
        &mut self,
        pool: &MachineConfigPool,
        sources: Vec<&MachineConfig>,
    ) -> Option<(MachineConfigSpec, bool)> {
        let has_failed = pool
            .status
            .as_ref()
            .is_some_and(|status| status.conditions.is_true("RenderDegraded"));
        let mut readable = Vec::new();
        for source in &sources {
            match merge::merge(&[source], self.release, &self.configs.builders) {
                Ok(_) => readable.push(*source),
                // The source became invalid after the last render, so the pool must stay degraded.
                Err(_) if has_failed => {}
                Err(error) => {
                    self.configs
                        .unreadable
                        .insert(source.name_any(), source.spec.clone());
                    let name = source.name_str();
                    self.remarks.warnings.push(format!(
                        "the cluster has merged {name}, which kubestage refuses: {error}"
                    ));
                }
            }
        }
        let merged = merge::merge(&readable, self.release, &self.configs.builders).ok()?;
        Some((merged, readable.len() == sources.len()))
    }

    /// Warns if our merge of `sources` differs from the `real` rendered config.
    fn compare(
        &mut self,
        pool: &MachineConfigPool,
        sources: &[&MachineConfig],
        real: &MachineConfig,
    ) {
        let Ok(merged) = merge::merge(sources, self.release, &self.configs.builders) else {
            return;
        };
        let mut ours = MachineConfig::new(real.name_str(), merged);
        // Unless a source names the operating system, the controller takes it from its release.
        if ours.spec.os_image_url == merge::os_image(self.release) {
            ours.spec.os_image_url.clone_from(&real.spec.os_image_url);
        }
        let differences = match (Parsed::new(real.clone()), Parsed::new(ours)) {
            (Ok(real), Ok(ours)) => changes::differences(&real, &ours),
            (Err(error), _) | (_, Err(error)) => vec![error.to_string()],
        };
        if !differences.is_empty() {
            let pool = pool.name_str();
            let name = real.name_str();
            self.remarks.warnings.push(format!(
                "kubestage's merge of the MachineConfigs of pool {pool} differs from {name}, which is taken as right: {}",
                differences.join("; ")
            ));
        }
    }

    fn add_rendered(
        &mut self,
        objects: &mut Objects,
        name: &str,
        spec: MachineConfigSpec,
    ) -> MachineConfig {
        let config = MachineConfig::new(name, spec);
        objects.ensure(&config);
        self.lacking.insert(name.to_owned());
        config
    }
}

fn with_unknown_changes(spec: &MachineConfigSpec, name: &str) -> MachineConfigSpec {
    // Even a target that cannot be read gets the file, since all that matters is that the two
    // differ.
    let mut ignition = spec.ignition().unwrap_or_default();
    ignition
        .storage
        .files
        .push(File::new(UNKNOWN_CHANGES, 0o644, name));
    MachineConfigSpec {
        config: Some(ignition.to_value()),
        ..spec.clone()
    }
}

/// Gives a pool without a target, and each node that does not say what it runs, the config
/// `target`.
fn point_at(objects: &mut Objects, pool: &MachineConfigPool, nodes: &[&Node], target: &str) {
    let raw = objects.raw_mut::<MachineConfigPool>().get_mut(&pool.key());
    if let Some(raw) = raw
        && pool.spec.configuration.name.is_empty()
    {
        raw["spec"]["configuration"]["name"] = target.into();
        raw["status"]["configuration"]["name"] = target.into();
    }
    for node in nodes
        .iter()
        .filter(|node| node.annotation(names::CURRENT_CONFIG).is_none())
    {
        let Some(raw) = objects.raw_mut::<Node>().get_mut(&node.key()) else {
            continue;
        };
        let annotations = &mut raw["metadata"]["annotations"];
        annotations[names::CURRENT_CONFIG] = target.into();
        annotations[names::DESIRED_CONFIG] = target.into();
        annotations[names::DAEMON_STATE] = State::Done.name().into();
    }
}
