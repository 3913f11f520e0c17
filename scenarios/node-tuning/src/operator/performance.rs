//! The PerformanceProfile controller.
//!
//! It finds the one pool that a profile is for, generates the profile's objects, and creates or
//! repairs them. A finalizer lets it delete them with the profile. In 4.14 and 4.15 it first moves
//! the cluster to cgroup v1. From 4.22 it writes the Tuned first, and the other objects once the
//! nodes have evaluated that.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile_controller.go`,
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/components/handler/handler.go`.
//!
//! Differences: the pool's labels are always checked. In 4.14 and 4.15, OpenShift's operator skips
//! that check for a profile with the annotation `ignore-cgroups-version`.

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
use crate::cache::{Cache, Object};
use crate::generate::{self, ClusterState, Names, Objects};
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
    // Any change reconciles every profile. A cluster has only a few, and a pass that changes
    // nothing costs no request.
    let changes = futures::stream::unfold(operator.changes.subscribe(), |mut changes| async {
        changes.changed().await.ok().map(|()| ((), changes))
    });
    let retry = |_, error: &Error, _| {
        if !error.is_stale() {
            tracing::warn!("{error}");
        }
        Action::requeue(Duration::from_secs(if error.is_stale() { 1 } else { 10 }))
    };
    Controller::new(
        Api::<PerformanceProfile>::all(operator.writer.0.clone()),
        watcher::Config::default(),
    )
    .with_config(controller::Config::default().debounce(SETTLE))
    .reconcile_all_on(changes)
    .run(
        |profile, operator: Arc<Operator>| async move { operator.reconcile(&profile).await },
        retry,
        operator,
    )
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
        let status = self
            .cluster_operators
            .get(CLUSTER_OPERATOR)
            .and_then(|operator| operator.status.clone());
        let status = status.unwrap_or_default();
        if !self.is_ready()
            || status.version(self.operand_name()) != Some(&self.config.release_version)
        {
            return Ok(Action::await_change());
        }

        let mut finalizers = profile.finalizers().to_vec();
        let has_finalizer = finalizers.iter().any(|finalizer| finalizer == FINALIZER);
        if profile.metadata.deletion_timestamp.is_some() {
            if !has_finalizer {
                return Ok(Action::await_change());
            }
            let are_gone = self.delete_objects(profile).await?;
            if are_gone {
                finalizers.retain(|finalizer| finalizer != FINALIZER);
                self.set_finalizers(profile, finalizers).await?;
            }
        } else if has_finalizer {
            self.apply_and_report(profile).await?;
        } else {
            finalizers.push(FINALIZER.into());
            self.set_finalizers(profile, finalizers).await?;
        }
        Ok(Action::await_change())
    }

    async fn set_finalizers(
        &self,
        profile: &PerformanceProfile,
        finalizers: Vec<String>,
    ) -> Result<(), Error> {
        let metadata =
            json!({"finalizers": finalizers, "resourceVersion": profile.resource_version()});
        self.writer
            .patch(profile, json!({"metadata": metadata}))
            .await
    }

    /// Deletes the profile's objects, and returns whether all were gone already. They are found by
    /// name, because those that the installer rendered have no owner.
    async fn delete_objects(&self, profile: &PerformanceProfile) -> Result<bool, Error> {
        let names = Names::of(profile);
        let were_gone = [
            self.delete_named(&self.tuneds, &names.tuned).await?,
            self.delete_named(&self.kubelet_configs, &names.performance)
                .await?,
            self.delete_named(&self.runtime_classes, &names.performance)
                .await?,
            self.delete_named(&self.machine_configs, &names.machine_config)
                .await?,
        ];
        Ok(were_gone.into_iter().all(|was_gone| was_gone))
    }

    /// Deletes an object, and returns whether it was gone already.
    async fn delete_named<K: Object>(&self, cache: &Cache<K>, name: &str) -> Result<bool, Error> {
        let Some(object) = cache.get(name) else {
            return Ok(true);
        };
        self.writer.delete(&*object).await?;
        Ok(false)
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
                Err(error) => {
                    return self
                        .report_profile(profile, failed(error.to_string()))
                        .await;
                }
            };
            match self.apply(profile, &pool, objects).await {
                Ok(Progress::InPlace) => {}
                Ok(Progress::AwaitsAgents) => return Ok(()),
                Err(error) => {
                    if !error.is_stale() {
                        self.report_profile(profile, failed(error.to_string()))
                            .await?;
                    }
                    return Err(error);
                }
            }
        }
        self.report_profile(profile, self.check_rollout(profile, &pool))
            .await
    }

    /// The one pool that would take a node with just the profile's label.
    fn pool_of(&self, profile: &PerformanceProfile) -> Result<Arc<MachineConfigPool>, Degraded> {
        let mut pools = self.pools.list();
        pools.retain(|pool| pool.selects_node(&profile.spec.node_selector));
        let [pool] = &pools[..] else {
            let problem = if pools.is_empty() {
                "failed to find MCP"
            } else {
                "more than one MCP found"
            };
            let selector = generate::show(&profile.spec.node_selector);
            let message =
                format!("{problem} with the node selector that matches labels {selector:?}");
            return Err(Degraded::new("GettingMachineConfigPoolFailed", message));
        };
        let name = pool.name_any();
        let problem = match generate::machine_config_labels(profile) {
            Err(error) => error.to_string(),
            Ok(_) if pool.spec.machine_config_selector.is_none() => {
                format!("pool {name} has no machineConfigSelector")
            }
            Ok(_) if pool.labels().is_empty() => {
                format!("pool {name} has no labels for a KubeletConfig to select")
            }
            Ok(labels) if pool.selects_config(&labels) => return Ok(pool.clone()),
            Ok(labels) => format!(
                "pool {name} does not select MachineConfigs labelled {}",
                generate::show(&labels)
            ),
        };
        Err(Degraded::new("BadMachineConfigLabels", problem))
    }

    pub(super) fn cgroup_mode(&self) -> CgroupMode {
        self.node_configs
            .get(CLUSTER)
            .map(|config| config.spec.cgroup_mode)
            .unwrap_or_default()
    }

    async fn ask_for_cgroup_v1(&self) -> Result<(), Error> {
        let wanted = NodeConfig::new(
            CLUSTER,
            NodeConfigSpec {
                cgroup_mode: CgroupMode::V1,
                ..Default::default()
            },
        );
        let found = self.node_configs.get(CLUSTER);
        self.writer
            .ensure(found.as_deref(), wanted, |found, _| {
                found.spec.cgroup_mode = CgroupMode::V1
            })
            .await
    }

    /// Checks that the pool's target has cgroup v1. It does not wait for the nodes, so that a
    /// paused pool gets this change and the profile in one reboot.
    fn check_cgroup_v1(&self, pool: &MachineConfigPool) -> Result<(), Degraded> {
        let target = self.machine_configs.get(&pool.spec.configuration.name);
        let args = target
            .as_ref()
            .map_or(&[][..], |target| &target.spec.kernel_arguments);
        let Some(missing) = CGROUP_V1_ARGS
            .iter()
            .find(|wanted| !args.iter().any(|arg| arg == *wanted))
        else {
            return Ok(());
        };
        Err(Degraded::new(
            "CgroupsV1NotEnabled",
            format!("missing required cgroups V1 kernel argument: {missing:?}"),
        ))
    }

    fn generate(
        &self,
        profile: &PerformanceProfile,
        pool: &MachineConfigPool,
    ) -> Result<Objects, generate::Error> {
        let runtime_configs = self.runtime_configs.list();
        let machine_configs = self.machine_configs.list();
        let feature_gate = self.feature_gates.get(CLUSTER);
        let infrastructure = self.infrastructures.get(CLUSTER);
        let cluster = ClusterState {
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
        generate::objects(profile, &cluster)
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
            let its = MachineConfigPool::of_node(pools.iter().map(Arc::as_ref), node.labels())
                .unwrap_or_default();
            tuning::is_linux(node)
                && its
                    .first()
                    .is_some_and(|its| its.metadata.name == pool.metadata.name)
        });
        members.all(|node| {
            self.profiles.get(&node.name_any()).is_some_and(|profile| {
                let has_texts = tuned
                    .spec
                    .profile
                    .iter()
                    .all(|text| profile.spec.profile.contains(text));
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
        let waits_for_agents = self.release.is(Fact::AWAITS_KERNEL_ARGUMENTS)
            && self.changes_pool(&objects)
            && !self.agents_have_seen(&objects.tuned, pool);
        let Objects {
            machine_config,
            tuned,
            kubelet_config,
            runtime_class,
        } = objects;
        if waits_for_agents {
            // The other objects then reach the pool together with the kernel arguments, in one
            // reboot.
            self.ensure_owned(profile, &self.tuneds, tuned, |found, wanted| {
                found.spec = wanted.spec
            })
            .await?;
            return Ok(Progress::AwaitsAgents);
        }
        self.ensure_owned(
            profile,
            &self.machine_configs,
            machine_config,
            |found, wanted| found.spec = wanted.spec,
        )
        .await?;
        self.ensure_owned(profile, &self.tuneds, tuned, |found, wanted| {
            found.spec = wanted.spec
        })
        .await?;
        self.ensure_owned(
            profile,
            &self.kubelet_configs,
            kubelet_config,
            |found, wanted| found.spec = wanted.spec,
        )
        .await?;
        self.ensure_owned(
            profile,
            &self.runtime_classes,
            runtime_class,
            |found, wanted| {
                found.handler = wanted.handler;
                found.scheduling = wanted.scheduling;
                found.overhead = wanted.overhead;
            },
        )
        .await?;
        Ok(Progress::InPlace)
    }

    /// Creates `wanted` with `profile` as its owner, or repairs the object of its name with
    /// `copy_spec`.
    async fn ensure_owned<K: Object>(
        &self,
        profile: &PerformanceProfile,
        cache: &Cache<K>,
        mut wanted: K,
        copy_spec: fn(&mut K, K),
    ) -> Result<(), Error> {
        wanted
            .owner_references_mut()
            .extend(profile.controller_owner_ref(&()));
        for owner in wanted.owner_references_mut() {
            owner.block_owner_deletion = Some(true);
        }
        let found = cache.get(&wanted.name_any());
        self.writer
            .ensure(found.as_deref(), wanted, copy_spec)
            .await
    }
}
