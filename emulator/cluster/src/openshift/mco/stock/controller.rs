//! Keeps the stock configs, and those that the cluster's settings stand for, in place.
//!
//! The settings are `nodes.config`, the FeatureGate, `image.config` and the mirror sets. None of
//! those kinds has a condition for this controller, so a refused setting shows only in the log, and
//! the configs stay as they were.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/template/template_controller.go`,
//! `openshift/machine-config-operator/pkg/controller/kubelet-config/kubelet_config_nodes.go`,
//! `kubelet_config_features.go`,
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/container_runtime_config_controller.go`.
//!
//! Differences: one task does the work of all those controllers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Object, Passes};
use kubestage_openshift::config::{
    CgroupMode, FeatureGate, ImageConfig, NodeConfig, NodeConfigSpec,
};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::mirrors::{
    ImageContentSourcePolicy, ImageDigestMirrorSet, ImageTagMirrorSet,
};
use kubestage_openshift::names;
use serde_json::json;

use super::{NodeSettings, ROLES, holdovers, registries_config, settings, templates};
use crate::openshift::mco::{Shared, delete_outdated, put, registries};
use crate::openshift::operand::Operand;
use crate::release::Fact;

struct Controller<'a> {
    operand: &'a Operand,
    shared: &'a Shared,
    /// `nodes.config/cluster` at the last pass.
    seen: Option<NodeConfigSpec>,
    /// The last spec of that object which was not prohibited. Deleting the object changes nothing.
    accepted: Option<NodeConfigSpec>,
    /// The custom pools that existed when the controller started, or when the settings last
    /// changed. A newer one gets no `kubelet.conf` of its own until then.
    custom_pools: BTreeSet<String>,
    /// The problems that have been reported, so that each is reported once.
    complaints: BTreeSet<String>,
}

pub(in crate::openshift::mco) async fn run(operand: &Operand, shared: &Shared) {
    let context = &operand.context;
    let mut inputs = vec![
        context.informer::<MachineConfig>().changes(),
        context.informer::<NodeConfig>().changes(),
        context.informer::<FeatureGate>().changes(),
        context.informer::<ImageConfig>().changes(),
        context.informer::<ImageContentSourcePolicy>().changes(),
    ];
    if operand.release.is(Fact::HAS_MIRROR_SETS) {
        inputs.push(context.informer::<ImageDigestMirrorSet>().changes());
        inputs.push(context.informer::<ImageTagMirrorSet>().changes());
    }
    context.informer::<MachineConfigPool>().synced().await;
    let mut passes = Passes::new(Duration::ZERO, inputs);
    let mut controller = Controller {
        operand,
        shared,
        seen: None,
        accepted: None,
        custom_pools: BTreeSet::new(),
        complaints: BTreeSet::new(),
    };
    loop {
        passes.next().await;
        passes.finish(controller.sync().await);
    }
}

impl Controller<'_> {
    async fn sync(&mut self) -> ApiResult {
        let operand = self.operand;
        let is_starting = !*self.shared.stock_done.borrow();
        // A dump already has the holdovers that its real controller made and its users kept.
        let is_as_dumped = operand
            .context
            .baseline()
            .is_some_and(|it| it.is_first_release(&operand.release));
        if is_starting && !is_as_dumped {
            holdovers::sync(operand).await?;
        }
        for config in ROLES
            .iter()
            .flat_map(|role| templates(role, &operand.release))
        {
            put(operand, config).await?;
        }
        self.sync_registries().await?;

        let settings = self.read_settings().await?;
        let has_changed = *self.shared.settings.lock() != settings;
        if is_starting || has_changed {
            let pools = list::<MachineConfigPool>(operand)
                .into_iter()
                .map(|pool| pool.name_any());
            self.custom_pools = pools
                .filter(|pool| !ROLES.contains(&pool.as_str()))
                .collect();
        }
        for pool in ROLES
            .map(String::from)
            .into_iter()
            .chain(self.custom_pools.clone())
        {
            self.sync_kubelet(&pool, &settings).await?;
        }
        if is_starting {
            // Delete the configs of custom pools that no longer exist.
            let is_of_custom_pool = |name: &str| {
                let rest = name.strip_prefix("97-").or(name.strip_prefix("98-"));
                rest.and_then(|rest| rest.strip_suffix("-generated-kubelet"))
                    .is_some_and(|pool| !ROLES.contains(&pool))
            };
            delete_outdated(operand, is_of_custom_pool).await?;
        }
        if is_starting || has_changed {
            *self.shared.settings.lock() = settings;
            self.shared.stock_done.send_replace(true);
        }
        Ok(())
    }

    async fn sync_registries(&mut self) -> ApiResult {
        let operand = self.operand;
        let image = operand
            .context
            .informer::<ImageConfig>()
            .named(names::CLUSTER);
        let sources = image
            .map(|image| image.spec.registry_sources.clone())
            .unwrap_or_default();
        let has_sets = operand.release.is(Fact::HAS_MIRROR_SETS);
        let (digests, tags) = if has_sets {
            (list(operand), list(operand))
        } else {
            Default::default()
        };
        match registries::Settings::new(sources, digests, tags, list(operand))
            .files(&operand.release)
        {
            Ok(files) => {
                for role in ROLES {
                    put(
                        operand,
                        registries_config(role, files.clone(), &operand.release),
                    )
                    .await?;
                }
            }
            Err(error) => self.complain(format!(
                "Error syncing image config openshift-config: {error}"
            )),
        }
        Ok(())
    }

    async fn read_settings(&mut self) -> ApiResult<NodeSettings> {
        let Operand {
            context,
            api,
            events,
            release,
            ..
        } = self.operand;
        let all = context.informer::<NodeConfig>();
        for other in all
            .list()
            .iter()
            .filter(|other| other.name_str() != names::CLUSTER)
        {
            if self.complaints.insert(other.uid_str().to_owned()) {
                events.warning(
                    &**other,
                    "ActionProhibited",
                    "Only the Node named \"cluster\" is acted on",
                );
            }
        }
        let found = all.named(names::CLUSTER);
        if let Some(found) = &found {
            // Writing the mode down keeps the cluster on v1 when the next release changes the
            // default.
            if found.spec.cgroup_mode == CgroupMode::Unset && release.is(Fact::PINS_CGROUP_V1) {
                api.patch::<NodeConfig>(
                    &found.key(),
                    &json!({"spec": {"cgroupMode": CgroupMode::V1}}),
                )
                .await?;
            }
            self.accept(found);
        }
        self.seen = found.map(|found| found.spec.clone());
        let features = context.informer::<FeatureGate>().named(names::CLUSTER);
        let features = features.map(|gate| gate.spec.clone()).unwrap_or_default();
        Ok(NodeSettings::new(
            &self.accepted.clone().unwrap_or_default(),
            &features,
            release,
        ))
    }

    /// A prohibited change is only skipped. It takes effect with the next change, or when the
    /// controller starts again.
    fn accept(&mut self, found: &NodeConfig) {
        match &self.seen {
            Some(seen) if *seen == found.spec => {}
            Some(seen) if settings::skips_medium_profile(seen, &found.spec) => {
                let message = format!(
                    "Skipping the Update Node event, name: cluster, transition not allowed from old WorkerLatencyProfile: \
                     {:?} to new WorkerLatencyProfile: {:?}",
                    seen.worker_latency_profile, found.spec.worker_latency_profile
                );
                self.operand
                    .events
                    .normal(found, "ActionProhibited", message);
            }
            _ => self.accepted = Some(found.spec.clone()),
        }
    }

    async fn sync_kubelet(&mut self, pool: &str, settings: &NodeSettings) -> ApiResult {
        let operand = self.operand;
        let release = &operand.release;
        match settings.node_config(pool, release) {
            Ok(mut config) => {
                let found = operand
                    .context
                    .informer::<MachineConfig>()
                    .get(&config.key());
                if !ROLES.contains(&pool) {
                    // A custom pool inherits the workers' arguments.
                    config.spec.kernel_arguments.clear();
                } else if let Some(found) = &found
                    && self.accepted.is_none()
                {
                    // The settings were deleted before this controller started.
                    config
                        .spec
                        .kernel_arguments
                        .clone_from(&found.spec.kernel_arguments);
                }
                if found.is_some() || settings.needs_node_config(release) {
                    put(operand, config).await?;
                }
            }
            Err(error) => {
                self.complain(format!("Error syncing node configuration cluster: {error}"))
            }
        }
        match settings.feature_config(pool, release) {
            Some(config) => put(operand, config).await,
            None => Ok(()),
        }
    }

    fn complain(&mut self, complaint: String) {
        if !self.complaints.contains(&complaint) {
            tracing::debug!(complaint, "refused a cluster setting");
            self.operand.log(&complaint);
            self.complaints.insert(complaint);
        }
    }
}

fn list<K: Object + Clone>(operand: &Operand) -> Vec<K> {
    operand
        .context
        .informer::<K>()
        .list()
        .into_iter()
        .map(Arc::unwrap_or_clone)
        .collect()
}
