//! Finds what keeps a change from completing, in the state that the cluster has come to rest in.
//!
//! It looks in turn at refused objects, drains, waiting pods, lost nodes, pools and the cluster's
//! update.
//!
//! A dump may have troubles of its own. A pod that fitted nowhere before the change, or a node that
//! was down, blocks nothing by itself. A degraded pool does: until it is mended, no change gets
//! through it, and no update of the cluster ends.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kubestage_cluster::{listed, selector_matches};
use kubestage_openshift::config::{ClusterVersion, UpdateState};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::{ConditionStatus, Conditions, names};
use serde::{Deserialize, Serialize};

use super::Period;
use super::objects::{self, Host, MACHINE_CONFIG, Object, core, title};
use crate::{
    journal::{Entry, GroupResource, Journal, USER, Verb},
    object::conditions,
    outcome::{Cause, Failure},
    scenario::{Action, Scenario},
    world::World,
};

/// The conditions by which a controller says that it cannot act on an object.
const REFUSALS: [&str; 3] = ["Degraded", "Failure", "ReplicaFailure"];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Blocker {
    pub kind: Kind,
    /// Such as `PodDisruptionBudget shop/cart`. It is empty if the message names the object.
    pub object: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Kind {
    /// The API server or a controller does not take a part of the change.
    Refused,
    Budget,
    /// A pod cannot be evicted, though no budget is in its way.
    Drain,
    /// A pod fits on no node.
    Unschedulable,
    /// A pod does not get ready.
    PodNotReady,
    NodeNotReady,
    DegradedPool,
    PausedPool,
    /// A pool may take no further node down.
    StalledPool,
    UpgradeGate,
    /// An update was accepted, and does not end.
    Upgrade,
    /// A component crashes, or the cluster never comes to rest.
    Failure,
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}",
            format!("{} {}", self.object, self.message).trim_start()
        )
    }
}

struct Search<'a> {
    journal: &'a Journal,
    period: Period,
    nodes: Vec<(Arc<Entry>, Object)>,
    pods: Vec<(Arc<Entry>, Object)>,
    found: Vec<Blocker>,
}

pub(super) fn find(
    world: &World,
    scenario: &Scenario,
    period: Period,
    failure: Option<&Failure>,
) -> Vec<Blocker> {
    let journal = &world.journal;
    if let Some(failure) = failure {
        let kind = if failure.cause == Cause::Step {
            Kind::Refused
        } else {
            Kind::Failure
        };
        let details: String = failure
            .last_seen
            .iter()
            .map(|seen| format!(": {}", seen.text))
            .collect();
        return vec![Blocker {
            kind,
            object: String::new(),
            message: failure.summary.clone() + &details,
        }];
    }
    let nodes = existing(journal, &core("nodes"), usize::MAX);
    let pods = existing(journal, &core("pods"), usize::MAX);
    let mut search = Search {
        journal,
        period,
        nodes,
        pods,
        found: Vec::new(),
    };
    search.refused_objects();
    search.drains();
    search.waiting_pods();
    search.lost_nodes(world);
    search.pools();
    search.upgrade(scenario);
    search.found
}

/// The objects that there were before the entry at `index`.
fn existing(
    journal: &Journal,
    resource: &GroupResource,
    index: usize,
) -> Vec<(Arc<Entry>, Object)> {
    let entries = journal
        .latest(resource, index)
        .into_iter()
        .filter(|entry| entry.verb != Verb::Delete);
    entries
        .map(|entry| (entry.clone(), objects::parse(&entry)))
        .collect()
}

impl Search<'_> {
    fn add(&mut self, kind: Kind, object: String, message: String) {
        self.found.push(Blocker {
            kind,
            object,
            message,
        });
    }

    fn current<T: serde::de::DeserializeOwned + Default>(
        &self,
        group: &str,
        plural: &str,
    ) -> Vec<(Arc<Entry>, T)> {
        let entries = self.journal.current(&GroupResource::new(group, plural));
        entries
            .map(|entry| (entry.clone(), objects::parse(&entry)))
            .collect()
    }

    /// Finds the objects of the change that a controller refuses, and the ReplicaSets that can no
    /// longer make pods.
    fn refused_objects(&mut self) {
        let since = self.journal.since(self.period.change.index);
        let is_in_question = |entry: &&Arc<Entry>| {
            &*entry.author == USER || entry.resource.is("apps", "replicasets")
        };
        let subjects = since
            .iter()
            .filter(is_in_question)
            .map(|entry| (entry.resource.clone(), entry.key()));
        for (resource, key) in subjects.collect::<BTreeSet<_>>() {
            // A pool is judged with the others.
            let Some(entry) = self
                .journal
                .get(&resource, &key)
                .filter(|it| it.kind != "MachineConfigPool")
            else {
                continue;
            };
            let object = entry.value();
            // A KubeletConfig keeps its earlier outcomes, and some releases mark a failure as
            // `False`.
            let last_failure = conditions::of(&object)
                .next_back()
                .filter(|last| last["type"] == "Failure");
            let is_refusal = |it: &&serde_json::Value| {
                it["type"] != "Failure" && REFUSALS.iter().any(|name| it["type"] == *name)
            };
            let refusal = last_failure.or_else(|| conditions::troubles(&object).find(is_refusal));
            if let Some(refusal) = refusal.filter(|_| entry.kind != "Deployment") {
                let why = conditions::reason_and_message(refusal).unwrap_or_default();
                self.add(
                    Kind::Refused,
                    title(&entry),
                    format!("is not acted on: {why}"),
                );
            }
        }
    }

    /// Finds the pods that hold up a drain, and the budgets that protect them.
    fn drains(&mut self) {
        let is_draining = |node: &Object| {
            let request = node.annotation(names::DESIRED_DRAIN);
            request.starts_with("drain-") && request != node.annotation(names::LAST_APPLIED_DRAIN)
        };
        let budgets = self.current::<PodDisruptionBudget>("policy", "poddisruptionbudgets");
        let mut by_budget: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        let mut others = Vec::new();
        for (node, _) in self.nodes.iter().filter(|(_, node)| is_draining(node)) {
            for (entry, pod) in self
                .pods
                .iter()
                .filter(|(_, it)| it.spec.node_name == node.name && !it.stays_on_its_node())
            {
                let covers = |(own, budget): &(Arc<Entry>, PodDisruptionBudget)| {
                    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
                    own.namespace == entry.namespace
                        && selector.is_some_and(|it| selector_matches(it, &pod.metadata.labels))
                };
                let covering: Vec<usize> = (0..budgets.len())
                    .filter(|index| covers(&budgets[*index]))
                    .collect();
                let why = match covering[..] {
                    _ if pod.metadata.deletion_timestamp.is_some() => {
                        "it does not finish terminating".to_owned()
                    }
                    [budget] => {
                        by_budget
                            .entry(budget)
                            .or_default()
                            .push(format!("{} on {}", entry.name, node.name));
                        continue;
                    }
                    [] => "its eviction is refused".to_owned(),
                    _ => {
                        let names: Vec<String> = covering
                            .iter()
                            .map(|index| budgets[*index].0.name.clone())
                            .collect();
                        format!(
                            "no pod with more than one budget can be evicted, and it has {}",
                            names.join(" and ")
                        )
                    }
                };
                others.push((
                    title(entry),
                    format!("holds the drain of {}: {why}", node.name),
                ));
            }
        }
        for (index, pods) in by_budget {
            let (entry, budget) = &budgets[index];
            let status = budget.status.clone().unwrap_or_default();
            let healthy = Option::<i32>::from(status.current_healthy).unwrap_or(0);
            let wanted = Option::<i32>::from(status.desired_healthy).unwrap_or(0);
            let why = match status
                .conditions
                .iter()
                .flatten()
                .find(|condition| condition.reason == "SyncFailed")
            {
                Some(uncounted) => uncounted.message.clone(),
                None => format!("it wants {wanted} of its pods healthy, and has {healthy}"),
            };
            self.add(
                Kind::Budget,
                title(entry),
                format!("allows no eviction of {}: {why}", listed(&pods)),
            );
        }
        others
            .into_iter()
            .for_each(|(pod, message)| self.add(Kind::Drain, pod, message));
    }

    /// Finds the workloads that have more pods waiting than before the change.
    fn waiting_pods(&mut self) {
        let is_waiting = |pod: &Object| {
            let is_short_lived = pod.has_ended()
                || pod.is_controlled_by("Job")
                || pod.metadata.deletion_timestamp.is_some();
            !pod.is_ready() && !is_short_lived
        };
        let mut before: BTreeMap<String, usize> = BTreeMap::new();
        for (entry, pod) in existing(self.journal, &core("pods"), self.period.start.index)
            .iter()
            .filter(|(_, it)| is_waiting(it))
        {
            *before.entry(pod.workload(entry)).or_default() += 1;
        }
        let is_on_a_lost_node = |pod: &Object| {
            self.nodes
                .iter()
                .any(|(entry, node)| entry.name == pod.spec.node_name && !node.is_ready())
        };
        let mut now: BTreeMap<String, Vec<&(Arc<Entry>, Object)>> = BTreeMap::new();
        for waiting in self
            .pods
            .iter()
            .filter(|(_, pod)| is_waiting(pod) && !is_on_a_lost_node(pod))
        {
            now.entry(waiting.1.workload(&waiting.0))
                .or_default()
                .push(waiting);
        }
        now.retain(|workload, pods| pods.len() > before.get(workload).copied().unwrap_or_default());
        let mut found = Vec::new();
        for (workload, pods) in now {
            let Some((entry, pod)) = pods.into_iter().max_by_key(|(entry, _)| entry.index) else {
                continue;
            };
            let (kind, message) = match pod
                .condition("PodScheduled")
                .filter(|_| pod.spec.node_name.is_empty())
            {
                Some(scheduled) => (
                    Kind::Unschedulable,
                    format!(
                        "has a pod that fits nowhere, {}: {}",
                        entry.name, scheduled.message
                    ),
                ),
                None => (
                    Kind::PodNotReady,
                    format!(
                        "has a pod that does not get ready, {}{}",
                        entry.name,
                        self.last_warning(pod)
                    ),
                ),
            };
            found.push(Blocker {
                kind,
                object: workload,
                message,
            });
        }
        self.found.extend(found);
    }

    /// The message of a pod's last warning, after a colon.
    fn last_warning(&self, pod: &Object) -> String {
        let events = self.journal.entries(Some(&core("events")));
        let mut newest_first = events.iter().rev().map(|event| event.value());
        let warning = newest_first
            .find(|it| it["type"] == "Warning" && it["involvedObject"]["uid"] == pod.metadata.uid);
        warning
            .and_then(|warning| Some(format!(": {}", warning["message"].as_str()?)))
            .unwrap_or_default()
    }

    /// Finds the nodes that were ready before the change and are not now, each with its failed
    /// units or its kubelet's last line.
    fn lost_nodes(&mut self, world: &World) {
        let before = existing(self.journal, &core("nodes"), self.period.start.index);
        let was_ready = |name: &str| {
            before
                .iter()
                .any(|(entry, node)| entry.name == name && node.is_ready())
        };
        let lost = self
            .nodes
            .iter()
            .filter(|(entry, node)| !node.is_ready() && was_ready(&entry.name));
        for entry in lost.map(|(entry, _)| entry.clone()).collect::<Vec<_>>() {
            let host = self.journal.get(&GroupResource::own("hosts"), &entry.key());
            let host: Host = host.map(|host| objects::parse(&host)).unwrap_or_default();
            let of_units = host
                .failed_units
                .iter()
                .map(|(unit, why)| format!("{unit}: {why}"))
                .reduce(|a, b| format!("{a}; {b}"));
            let of_kubelet = || {
                world
                    .cluster
                    .machines()
                    .get(&entry.name)?
                    .last_logged("kubelet")
            };
            let why = of_units.or_else(of_kubelet).unwrap_or_default();
            self.add(
                Kind::NodeNotReady,
                title(&entry),
                format!("does not come back: {why}"),
            );
        }
    }

    /// Finds the pools that are degraded, or that have nodes left to update and no other blocker to
    /// explain it.
    fn pools(&mut self) {
        let is_explained = self
            .found
            .iter()
            .any(|it| [Kind::Budget, Kind::Drain, Kind::NodeNotReady].contains(&it.kind));
        let pools = self.current::<MachineConfigPool>(MACHINE_CONFIG, "machineconfigpools");
        let before = self.journal.latest(
            &GroupResource::new(MACHINE_CONFIG, "machineconfigpools"),
            self.period.start.index,
        );
        for (entry, pool) in &pools {
            let is_member = |node: &Object| {
                let own = MachineConfigPool::of_node(
                    pools.iter().map(|(_, pool)| pool),
                    &node.metadata.labels,
                );
                own.unwrap_or_default()
                    .first()
                    .is_some_and(|own| own.metadata.name == pool.metadata.name)
            };
            let members: Vec<_> = self
                .nodes
                .iter()
                .filter(|(_, node)| is_member(node))
                .collect();
            let those = |test: &dyn Fn(&Object) -> bool| -> Vec<String> {
                members
                    .iter()
                    .filter(|(_, node)| test(node))
                    .map(|(entry, _)| entry.name.clone())
                    .collect()
            };
            let target = &pool.spec.configuration.name;
            let behind = those(&|node| node.annotation(names::CURRENT_CONFIG) != target);
            let away = those(&|node| !node.is_ready() || node.spec.unschedulable);
            let conditions = pool.status.iter().flat_map(|status| &status.conditions);
            let mut degraded = conditions
                .filter(|it| ["RenderDegraded", "NodeDegraded"].contains(&it.type_.as_str()));
            let earlier = before
                .iter()
                .find(|its| its.name == entry.name)
                .map(|its| objects::parse::<MachineConfigPool>(its));
            let has_new_target =
                earlier.is_none_or(|earlier| earlier.spec.configuration.name != *target);

            let (kind, message) = match degraded
                .find(|condition| condition.status == ConditionStatus::True)
            {
                Some(condition) => (
                    Kind::DegradedPool,
                    format!("is degraded: {}", condition.message),
                ),
                None if behind.is_empty() => continue,
                None if pool.spec.paused && !has_new_target => continue,
                None if pool.spec.paused => (
                    Kind::PausedPool,
                    format!("is paused, so it does not update {}", listed(&behind)),
                ),
                None if is_explained && !away.is_empty() => continue,
                None if away.is_empty() => (
                    Kind::StalledPool,
                    format!("does not update {}", listed(&behind)),
                ),
                None => {
                    let behind = listed(&behind);
                    let away = listed(&away);
                    (
                        Kind::StalledPool,
                        format!(
                            "does not update {behind}, as these are cordoned or not ready: {away}"
                        ),
                    )
                }
            };
            self.add(kind, title(entry), message);
        }
    }

    /// Finds an update of the cluster that has been refused, or has not ended.
    fn upgrade(&mut self, scenario: &Scenario) {
        let asked = scenario.steps.iter().find_map(|step| match &step.action {
            Action::Upgrade { to, .. } => to.parse::<kubestage_cluster::Release>().ok(),
            _ => None,
        });
        for (entry, version) in
            self.current::<ClusterVersion>("config.openshift.io", "clusterversions")
        {
            let status = version.status.unwrap_or_default();
            let Some(newest) = status.history.first() else {
                continue;
            };
            let wanted = asked
                .as_ref()
                .map_or(newest.version.as_str(), |release| release.version());
            if newest.state == UpdateState::Completed && newest.version == wanted {
                continue;
            }
            let with = |name: &str, holds: bool| {
                status
                    .conditions
                    .find(name)
                    .filter(|it| it.status == holds.into())
            };
            // A release that has no `ReleaseAccepted` condition reports a refusal as `Failing`.
            let failing = with("Failing", true);
            let gate = with("ReleaseAccepted", false)
                .or(failing.filter(|it| it.reason == "UpgradePreconditionCheckFailed"));
            let why = gate
                .or(failing)
                .or(with("Progressing", true))
                .map_or("", |condition| &condition.message);
            match gate {
                Some(_) => self.add(
                    Kind::UpgradeGate,
                    title(&entry),
                    format!("refuses the update to {wanted}: {why}"),
                ),
                None => self.add(
                    Kind::Upgrade,
                    title(&entry),
                    format!("does not reach {wanted}: {why}"),
                ),
            }
        }
    }
}
