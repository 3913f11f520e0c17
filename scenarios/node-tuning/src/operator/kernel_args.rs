//! Turns the kernel arguments that a pool's nodes agree on into the MachineConfig `50-nto-<pool>`.
//!
//! Each agent evaluates its profile on its own machine, and puts the arguments into an annotation
//! on its Node. Nodes of different sizes can arrive at different arguments, and the MachineConfig
//! is then left as it is. Each write here reboots a pool, so nothing is written from a report that
//! may be out of date.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/operator/controller.go`, `mc.go`.
//!
//! Differences: the MachineConfig waits until the cluster has rendered the config that the pool's
//! nodes were installed with, and is put back at once if it is deleted.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::tuned::Recommend;
use kubestage_openshift::{Labels, names};

use super::Operator;
use super::operand::Tally;
use super::tuning::Pass;
use crate::generate::{self, GENERATED_BY};
use crate::tuned::split_kernel_args;
use crate::write::Error;

/// A node, and the state of its Profile.
pub(super) struct Member<'a> {
    pub node: &'a Node,
    /// The pool that manages it.
    pub pool: Option<&'a MachineConfigPool>,
    /// The `machineConfigLabels` of its rule, if the rule took the node by way of its pool.
    pub config_labels: Option<&'a Labels>,
    /// Whether the agent applied the present Profile; `None` if it has not said yet.
    pub applied: Option<bool>,
}

impl Member<'_> {
    fn cmdline(&self) -> Option<&String> {
        self.node.annotations().get(names::TUNED_BOOTCMDLINE)
    }
}

impl Operator {
    /// Writes each pool's MachineConfig, and counts in `tally` the nodes whose arguments cannot be
    /// written.
    pub(super) async fn sync_kernel_args(
        &self,
        members: &[Member<'_>],
        pools: &[Arc<MachineConfigPool>],
        tally: &mut Tally,
        pass: &mut Pass,
    ) {
        for pool in pools {
            let name = pool.name_any();
            let own: Vec<_> = members
                .iter()
                .filter(|m| m.pool.is_some_and(|its| its.name_any() == name))
                .collect();
            let source = own
                .iter()
                .filter(|member| member.applied == Some(true))
                .find_map(|member| {
                    Some((
                        member
                            .config_labels
                            .filter(|labels| pool.selects_config(labels))?,
                        member.cmdline()?,
                    ))
                });
            let Some((labels, cmdline)) = source else {
                continue;
            };

            // One MachineConfig would reach all these pools, whose hardware may differ, and it
            // could not be named after one of them.
            if pools
                .iter()
                .filter(|other| other.selects_config(labels))
                .count()
                > 1
            {
                tally.across_pools += own
                    .iter()
                    .filter(|member| member.config_labels == Some(labels))
                    .count();
                let labels = generate::show(labels);
                pass.warnings.insert(format!(
                    "several pools select {labels}, so their kernel arguments are left alone"
                ));
                continue;
            }
            let dissenters: Vec<_> = own
                .iter()
                .filter(|member| member.cmdline() != Some(cmdline))
                .collect();
            for member in dissenters.iter().filter(|member| member.applied.is_some()) {
                let node = member.node.name_any();
                pass.warnings.insert(format!(
                    "{node} does not arrive at the kernel arguments of the rest of pool {name}"
                ));
                tally.conflicting += 1;
            }
            if dissenters.is_empty() && !self.awaits_first_render(pool, &own) {
                pass.note(self.write_kernel_args(&name, labels, cmdline, &own).await);
            }
        }
    }

    /// Deletes this operator's MachineConfigs that no entry accounts for.
    pub(super) async fn prune_kernel_args(
        &self,
        entries: &[&Recommend],
        pools: &[Arc<MachineConfigPool>],
        pass: &mut Pass,
    ) {
        // During an install the pools come later than the MachineConfig that was rendered offline
        // for the masters.
        if !pools.iter().any(|pool| pool.name_any() == "master") {
            return;
        }
        let labels: Vec<_> = entries
            .iter()
            .filter_map(|entry| entry.machine_config_labels.as_ref())
            .collect();
        let tuned_pools = pools
            .iter()
            .filter(|pool| labels.iter().any(|labels| pool.selects_config(labels)));
        let wanted: Vec<_> = tuned_pools
            .map(|pool| generate::kernel_args_config_name(&pool.name_any()))
            .collect();
        for config in self.machine_configs.list() {
            if config.annotations().contains_key(GENERATED_BY)
                && !wanted.contains(&config.name_any())
            {
                pass.note(self.writer.delete(&*config).await);
            }
        }
    }

    /// Whether the cluster has yet to render the config that the pool's nodes run.
    ///
    /// During an install, masters run a config that was rendered offline, and the cluster must
    /// render the same one. A further MachineConfig at that point would keep it from ever doing so.
    fn awaits_first_render(&self, pool: &MachineConfigPool, members: &[&Member]) -> bool {
        members.iter().any(
            |member| match member.node.annotations().get(names::CURRENT_CONFIG) {
                Some(config) => self.machine_configs.get(config).is_none(),
                // This master has not said yet which config it runs, and the pool's target may be
                // another.
                None => pool.name_any() == "master",
            },
        )
    }

    async fn write_kernel_args(
        &self,
        pool: &str,
        labels: &Labels,
        cmdline: &String,
        members: &[&Member<'_>],
    ) -> Result<(), Error> {
        let args = split_kernel_args(cmdline);
        let wanted = generate::kernel_args_config(pool, labels, args, &self.config.release_version);
        let found = self.machine_configs.get(&wanted.name_any());
        let found_args = found
            .as_ref()
            .map_or(&[][..], |found| &found.spec.kernel_arguments);
        if found_args != wanted.spec.kernel_arguments {
            // Read the Nodes from the server. The watches are not in step, so a Profile's status
            // can arrive before the annotation that was written first.
            let nodes = Api::<Node>::all(self.writer.0.clone())
                .list_metadata(&ListParams::default())
                .await;
            let nodes = nodes.map_err(|error| Error::new("listing nodes".into(), error))?;
            let mut own = nodes.iter().filter(|node| {
                members
                    .iter()
                    .any(|m| m.node.metadata.name == node.metadata.name)
            });
            if own.any(|node| node.annotations().get(names::TUNED_BOOTCMDLINE) != Some(cmdline)) {
                return Ok(());
            }
        } else if found.is_none() {
            return Ok(());
        }
        self.writer
            .ensure(found.as_deref(), wanted, |found, wanted| {
                found.spec = wanted.spec
            })
            .await
    }
}
