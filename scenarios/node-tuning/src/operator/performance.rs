//! The PerformanceProfile controller.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use kubestage_openshift::config::{CgroupMode, NodeConfig, NodeConfigSpec};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::names::{CGROUP_V1_ARGS, CLUSTER};
use kubestage_openshift::performance::latest::PerformanceProfile;
use kubestage_openshift::tuned::Tuned;
use serde_json::json;

use super::performance_status::Degraded;
use super::{CLUSTER_OPERATOR, Operator, tuning};
use crate::generate::{self, Names, Objects, Surroundings};
use crate::release::Fact;
use crate::write::{Error, SETTLE};

const FINALIZER: &str = "foreground-deletion";

/// How far a profile's objects have got.
enum Progress {
    /// Only the Tuned is in place.
    AwaitsAgents,
    InPlace,
}

pub(super) async fn run(operator: Arc<Operator>) {
    // A cluster has a handful of profiles, and a pass that changes nothing costs no request. So any change wakes all.
    let changes = futures::stream::unfold(operator.changes.subscribe(), |mut changes| async {
        changes.changed().await.ok().map(|()| ((), changes))
    });
    let retry = |_, error: &Error, _| {
        if !error.is_stale() {
            tracing::warn!("{error}");
        }
        Action::requeue(Duration::from_secs(if error.is_stale() { 1 } else { 10 }))
    };
    Controller::new(Api::<PerformanceProfile>::all(operator.writer.0.clone()), watcher::Config::default())
        .with_config(controller::Config::default().debounce(SETTLE))
        .reconcile_all_on(changes)
        .run(|profile, operator: Arc<Operator>| async move { operator.reconcile(&profile).await }, retry, operator)
        .for_each(|result| async {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::warn!("watching performanceprofiles: {error}");
            }
        })
        .await;
}

impl Operator {
    async fn reconcile(&self, profile: &PerformanceProfile) -> Result<Action, Error> {
        // During an upgrade, new TuneD profiles must not reach old agents.
        let status = self.cluster_operators.get(CLUSTER_OPERATOR).and_then(|operator| operator.status.clone());
        let status = status.unwrap_or_default();
        if !self.is_ready() || status.version(self.operand_name()) != Some(&self.config.release_version) {
            return Ok(Action::await_change());
        }

        let mut finalizers = profile.finalizers().to_vec();
        let held = finalizers.iter().any(|finalizer| finalizer == FINALIZER);
        if profile.metadata.deletion_timestamp.is_some() {
            if held && self.delete_objects(profile).await? {
                finalizers.retain(|finalizer| finalizer != FINALIZER);
                self.set_finalizers(profile, finalizers).await?;
            }
        } else if held {
            self.apply_and_report(profile).await?;
        } else {
            finalizers.push(FINALIZER.into());
            self.set_finalizers(profile, finalizers).await?;
        }
        Ok(Action::await_change())
    }

    async fn set_finalizers(&self, profile: &PerformanceProfile, finalizers: Vec<String>) -> Result<(), Error> {
        let metadata = json!({"finalizers": finalizers, "resourceVersion": profile.resource_version()});
        self.writer.patch(profile, json!({"metadata": metadata})).await
    }

    /// Returns whether all are gone. They go by name, because those rendered at Day 0 have no owner.
    async fn delete_objects(&self, profile: &PerformanceProfile) -> Result<bool, Error> {
        let names = Names::of(profile);
        let mut gone = true;
        macro_rules! delete {
            ($cache:ident, $name:ident) => {
                if let Some(object) = self.$cache.get(&names.$name) {
                    gone = false;
                    self.writer.delete(&*object).await?;
                }
            };
        }
        delete!(tuneds, tuned);
        delete!(kubelet_configs, performance);
        delete!(runtime_classes, performance);
        delete!(machine_configs, machine_config);
        Ok(gone)
    }

    async fn apply_and_report(&self, profile: &PerformanceProfile) -> Result<(), Error> {
        let pool = match self.pool_of(profile) {
            Ok(pool) => pool,
            Err(degraded) => return self.report_profile(profile, Err(degraded)).await,
        };
        if generate::needs_cgroup_v1(profile, self.release) {
            if self.cgroup_mode() != CgroupMode::V1 {
                return self.ask_for_cgroup_v1().await;
            }
            if let Err(degraded) = self.check_cgroup_v1(&pool) {
                return self.report_profile(profile, Err(degraded)).await;
            }
        }
        if !generate::has_flag(profile, "pause-reconcile") {
            let failed = |cause: String| Err(Degraded::new("ComponentCreationFailed", cause));
            let objects = match self.generate(profile, &pool) {
                Ok(objects) => objects,
                Err(error) => return self.report_profile(profile, failed(error.to_string())).await,
            };
            match self.apply(profile, &pool, objects).await {
                Ok(Progress::InPlace) => {}
                Ok(Progress::AwaitsAgents) => return Ok(()),
                Err(error) => {
                    if !error.is_stale() {
                        self.report_profile(profile, failed(error.to_string())).await?;
                    }
                    return Err(error);
                }
            }
        }
        self.report_profile(profile, self.check_rollout(profile, &pool)).await
    }

    /// The one pool that would take a node with just the profile's label.
    fn pool_of(&self, profile: &PerformanceProfile) -> Result<Arc<MachineConfigPool>, Degraded> {
        let mut pools = self.pools.list();
        pools.retain(|pool| pool.selects_node(&profile.spec.node_selector));
        let [pool] = &pools[..] else {
            let problem = if pools.is_empty() { "failed to find MCP" } else { "more than one MCP found" };
            let selector = generate::show(&profile.spec.node_selector);
            let message = format!("{problem} with the node selector that matches labels {selector:?}");
            return Err(Degraded::new("GettingMachineConfigPoolFailed", message));
        };
        let name = pool.name_any();
        let problem = match generate::machine_config_labels(profile) {
            Err(error) => error.to_string(),
            Ok(_) if pool.spec.machine_config_selector.is_none() => format!("pool {name} has no machineConfigSelector"),
            Ok(_) if pool.labels().is_empty() => format!("pool {name} has no labels for a KubeletConfig to select"),
            Ok(labels) if pool.selects_config(&labels) => return Ok(pool.clone()),
            Ok(labels) => format!("pool {name} does not select MachineConfigs labelled {}", generate::show(&labels)),
        };
        Err(Degraded::new("BadMachineConfigLabels", problem))
    }

    pub(super) fn cgroup_mode(&self) -> CgroupMode {
        self.node_configs.get(CLUSTER).map(|config| config.spec.cgroup_mode).unwrap_or_default()
    }

    async fn ask_for_cgroup_v1(&self) -> Result<(), Error> {
        let wanted = NodeConfig::new(CLUSTER, NodeConfigSpec { cgroup_mode: CgroupMode::V1, ..Default::default() });
        let found = self.node_configs.get(CLUSTER);
        self.writer.ensure(found.as_deref(), wanted, |found, _| found.spec.cgroup_mode = CgroupMode::V1).await
    }

    /// Looks at the pool's target, not at what its nodes run, so that a paused pool gets both changes in one reboot.
    fn check_cgroup_v1(&self, pool: &MachineConfigPool) -> Result<(), Degraded> {
        let target = self.machine_configs.get(&pool.spec.configuration.name);
        let args = target.as_ref().map_or(&[][..], |target| &target.spec.kernel_arguments);
        let Some(missing) = CGROUP_V1_ARGS.iter().find(|wanted| !args.iter().any(|arg| arg == *wanted)) else {
            return Ok(());
        };
        Err(Degraded::new("CgroupsV1NotEnabled", format!("missing required cgroups V1 kernel argument: {missing:?}")))
    }

    fn generate(&self, profile: &PerformanceProfile, pool: &MachineConfigPool) -> Result<Objects, generate::Error> {
        let runtime_configs = self.runtime_configs.list();
        let machine_configs = self.machine_configs.list();
        let feature_gate = self.feature_gates.get(CLUSTER);
        let infrastructure = self.infrastructures.get(CLUSTER);
        let surroundings = Surroundings {
            release: self.release,
            pool,
            runtime_configs: runtime_configs.iter().map(Arc::as_ref).collect(),
            feature_gate: feature_gate.as_deref(),
            partitioned: generate::is_partitioned(
                self.release,
                infrastructure.as_deref(),
                machine_configs.iter().map(Arc::as_ref),
            ),
        };
        generate::objects(profile, &surroundings)
    }

    /// Whether writing the objects would give their pool a new config.
    fn changes_pool(&self, wanted: &Objects) -> bool {
        let machine_config = self.machine_configs.get(&wanted.machine_config.name_any());
        let kubelet_config = self.kubelet_configs.get(&wanted.kubelet_config.name_any());
        machine_config.is_none_or(|found| found.spec != wanted.machine_config.spec)
            || kubelet_config.is_none_or(|found| found.spec != wanted.kubelet_config.spec)
    }

    /// Whether each node of `pool` has reported on a Profile with the texts of `tuned`.
    fn agents_have_seen(&self, tuned: &Tuned, pool: &MachineConfigPool) -> bool {
        let pools = self.pools.list();
        let nodes = self.nodes.list();
        let mut members = nodes.iter().filter(|node| {
            let its = MachineConfigPool::of_node(pools.iter().map(Arc::as_ref), node.labels()).unwrap_or_default();
            tuning::is_linux(node) && its.first().is_some_and(|its| its.metadata.name == pool.metadata.name)
        });
        members.all(|node| {
            self.profiles.get(&node.name_any()).is_some_and(|profile| {
                let has_texts = tuned.spec.profile.iter().all(|text| profile.spec.profile.contains(text));
                has_texts && tuning::current_report(&profile).is_some()
            })
        })
    }

    async fn apply(
        &self,
        profile: &PerformanceProfile,
        pool: &MachineConfigPool,
        objects: Objects,
    ) -> Result<Progress, Error> {
        macro_rules! ensure {
            ($cache:ident, $object:ident, $($field:ident),+) => {
                let mut wanted = objects.$object;
                wanted.owner_references_mut().extend(profile.controller_owner_ref(&()));
                wanted.owner_references_mut().iter_mut().for_each(|owner| owner.block_owner_deletion = Some(true));
                let found = self.$cache.get(&wanted.name_any());
                self.writer.ensure(found.as_deref(), wanted, |found, wanted| { $(found.$field = wanted.$field;)+ }).await?;
            };
        }
        if self.release.is(Fact::AWAITS_KERNEL_ARGUMENTS)
            && self.changes_pool(&objects)
            && !self.agents_have_seen(&objects.tuned, pool)
        {
            // The rest then reaches the pool together with the kernel arguments, in one reboot.
            ensure!(tuneds, tuned, spec);
            return Ok(Progress::AwaitsAgents);
        }
        ensure!(machine_configs, machine_config, spec);
        ensure!(tuneds, tuned, spec);
        ensure!(kubelet_configs, kubelet_config, spec);
        ensure!(runtime_classes, runtime_class, handler, scheduling, overhead);
        Ok(Progress::InPlace)
    }
}
