//! What each node goes through: its drains and reboots, why, and when.
//!
//! The counts come from the Nodes and the hosts, so they include what an operator does to a node by
//! itself. The causes come from the machine-config daemons.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use kubestage_cluster::NodeUpdate;
use serde::{Deserialize, Serialize};

use super::Period;
use super::objects::{self, Host, Object};
use crate::{journal::GroupResource, world::World};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeCost {
    pub name: String,
    /// Absent on plain Kubernetes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    pub reboots: u32,
    /// The reboots since power-on, as an install may have had some.
    pub reboots_in_all: u32,
    /// A drain that never ends counts too.
    pub drains: u32,
    /// The causes of all its drains and reboots.
    pub causes: Vec<String>,
    /// Its moves to other configs, in order, including those that cost nothing.
    pub updates: Vec<Update>,
    /// In seconds after the change. Both are absent if nothing happens to it, and the end if it
    /// never finishes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<f64>,
}

/// One move to another rendered config.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Update {
    pub config: String,
    pub drains: bool,
    pub reboots: bool,
    pub causes: Vec<String>,
}

impl NodeCost {
    /// Every text that may quote an object, for the redactor.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        self.causes.iter_mut().chain(
            self.updates
                .iter_mut()
                .flat_map(|update| &mut update.causes),
        )
    }
}

pub(super) fn costs(world: &World, period: Period) -> Vec<NodeCost> {
    let names = world.cluster.machines().names().into_iter();
    let mut costs: BTreeMap<String, NodeCost> = names
        .map(|name| {
            (
                name.clone(),
                NodeCost {
                    name,
                    ..NodeCost::default()
                },
            )
        })
        .collect();
    for NodeUpdate {
        node,
        config,
        drains,
        reboots,
        causes,
        ..
    } in world
        .cluster
        .node_updates()
        .into_iter()
        .skip(period.updates)
    {
        if let Some(cost) = costs.get_mut(&node) {
            cost.causes
                .extend(causes.iter().filter(|_| drains || reboots).cloned());
            cost.updates.push(Update {
                config,
                drains,
                reboots,
                causes,
            });
        }
    }
    follow_nodes(world, period, &mut costs);
    follow_hosts(world, period, &mut costs);
    for cost in costs.values_mut() {
        // A node that was cordoned already is drained without a new cordon.
        cost.drains = cost
            .drains
            .max(cost.updates.iter().filter(|update| update.drains).count() as u32);
        cost.causes = cost
            .causes
            .drain(..)
            .collect::<IndexSet<_>>()
            .into_iter()
            .collect();
    }
    costs.into_values().collect()
}

fn follow_nodes(world: &World, period: Period, costs: &mut BTreeMap<String, NodeCost>) {
    let mut previous: BTreeMap<String, Object> = BTreeMap::new();
    for entry in world
        .journal
        .entries(Some(&objects::core("nodes")))
        .iter()
        .filter(|entry| !entry.is_heartbeat())
    {
        let Some(cost) = costs.get_mut(&entry.name) else {
            continue;
        };
        let node: Object = objects::parse(entry);
        let before = previous.get(&entry.name);
        cost.pool = node.pool().map(str::to_owned);
        let is_counted = entry.index >= period.start.index;
        let is_cordon =
            node.spec.unschedulable && before.is_some_and(|before| !before.spec.unschedulable);
        if is_counted && is_cordon && &*entry.author != crate::journal::USER {
            cost.drains += 1;
        }
        if node.is_updating() {
            cost.start.get_or_insert(period.offset(entry.time));
            cost.end = None;
        } else if before.is_some_and(Object::is_updating) {
            cost.end = Some(period.offset(entry.time));
            // An update that ended before the period was a part of the install.
            if !is_counted {
                cost.start = None;
                cost.end = None;
            }
        }
        previous.insert(entry.name.clone(), node);
    }
}

fn follow_hosts(world: &World, period: Period, costs: &mut BTreeMap<String, NodeCost>) {
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    for entry in world.journal.entries(Some(&GroupResource::own("hosts"))) {
        let host: Host = objects::parse(&entry);
        let reboots_before = counts.insert(entry.name.clone(), host.reboots).unwrap_or(0);
        let has_rebooted = host.reboots > reboots_before;
        let Some(cost) = costs.get_mut(&entry.name) else {
            continue;
        };
        cost.reboots_in_all = host.reboots;
        if !has_rebooted || entry.index < period.start.index {
            continue;
        }
        cost.reboots += 1;
        if cost.reboots as usize > cost.updates.iter().filter(|update| update.reboots).count() {
            cost.causes.push(host.reboot_cause);
        }
    }
}
