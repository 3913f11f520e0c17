//! The node controller: hands each pool's target to its nodes, a few at a time, and reports the pool's status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubestage_openshift::config::{Infrastructure, Scheduler};
use kubestage_openshift::machineconfig::{MachineConfigPool, MachineConfigPoolStatus};
use kubestage_openshift::{Condition, Conditions, names};
use serde_json::{Value, json};

use super::{DELAY, OPERATOR, State, annotate};
use crate::openshift::operand::Operand;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Passes};
use kubestage_kubernetes::pod::NodeExt;

const UPDATE_TAINT: (&str, &str) = ("UpdateInProgress", "PreferNoSchedule");
const MASTER_TAINT: (&str, &str) = (names::MASTER_ROLE, "NoSchedule");

pub(super) async fn run(operand: &Operand) {
    let context = &operand.context;
    let (nodes, pools) = (context.informer::<Node>(), context.informer::<MachineConfigPool>());
    let (schedulers, infrastructures) = (context.informer::<Scheduler>(), context.informer::<Infrastructure>());
    let mut passes =
        Passes::new(DELAY, [nodes.changes(), pools.changes(), schedulers.changes(), infrastructures.changes()]);
    let mut homeless = BTreeSet::new();
    loop {
        passes.next().await;
        let schedulable = schedulers.named(names::CLUSTER).map(|scheduler| scheduler.spec.masters_schedulable);
        let topology =
            infrastructures.named(names::CLUSTER).and_then(|it| Some(it.status.as_ref()?.control_plane_topology));
        let topology = json!(topology.unwrap_or_default());
        let mut result = Ok(());
        for node in nodes.list() {
            let stamp = [(names::CONTROL_PLANE_TOPOLOGY, topology.as_str().unwrap_or_default())];
            if let Some(schedulable) = schedulable.filter(|_| node.label(names::MASTER_ROLE).is_some()) {
                result = result.and(set_schedulable(operand, &node, schedulable).await);
            }
            result = result.and(annotate(operand, node.name_str(), &stamp).await);
        }

        let all_pools = pools.list();
        let mut members: BTreeMap<&str, Vec<Arc<Node>>> = BTreeMap::new();
        for node in nodes.list() {
            match MachineConfigPool::of_node(all_pools.iter().map(Arc::as_ref), node.label_map()) {
                Ok(own) => own
                    .first()
                    .into_iter()
                    .for_each(|pool| members.entry(pool.name_str()).or_default().push(node.clone())),
                Err(error) if homeless.insert(node.key()) => {
                    operand.log(format!("node {} {error}, cannot proceed with this Node", node.name_str()));
                }
                Err(_) => {}
            }
        }
        for pool in &all_pools {
            result = result.and(sync(operand, pool, members.remove(pool.name_str()).unwrap_or_default()).await);
        }
        passes.finish(result);
    }
}

async fn set_schedulable(operand: &Operand, master: &Node, schedulable: bool) -> ApiResult {
    let mut patch = taint_patch(master, MASTER_TAINT, !schedulable);
    if master.label(names::WORKER_ROLE).is_some() != schedulable {
        patch.get_or_insert_default()["metadata"]["labels"] = json!({names::WORKER_ROLE: schedulable.then_some("")});
    }
    let Some(patch) = patch else { return Ok(()) };
    operand.api.patch::<Node>(&master.key(), &patch).await.map(drop)
}

/// The patch that adds or removes a taint, if one is needed.
fn taint_patch(node: &Node, (key, effect): (&str, &str), wanted: bool) -> Option<Value> {
    let all = node.taints().iter().cloned();
    let (found, mut taints): (Vec<_>, Vec<_>) = all.partition(|taint| taint.key == key && taint.effect == effect);
    if found.is_empty() != wanted {
        return None;
    }
    taints.extend(wanted.then(|| Taint { key: key.into(), effect: effect.into(), ..Taint::default() }));
    Some(json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": taints}}))
}

async fn sync(operand: &Operand, pool: &MachineConfigPool, members: Vec<Arc<Node>>) -> ApiResult {
    let target = pool.spec.configuration.name.as_str();
    let conditions = pool.status.as_ref().map(|status| &status.conditions);
    if target.is_empty() && !conditions.is_some_and(|conditions| conditions.is_true("RenderDegraded")) {
        return Ok(());
    }
    let mut result = Ok(());
    if !target.is_empty() && !pool.spec.paused {
        result = roll_out(operand, pool, &members).await;
    }
    let nodes = operand.context.informer::<Node>();
    let members: Vec<_> = members.iter().filter_map(|node| nodes.get(&node.key())).collect();
    let updated =
        MachineConfigPool { status: Some(status(pool, &members, operand.context.clock.now())), ..pool.clone() };
    if updated.status != pool.status {
        for node in members.iter().filter(|node| is_degraded(node)) {
            let reason = node.annotation(names::DAEMON_REASON).unwrap_or_default();
            operand.log(format!("Degraded Machine: {} and Degraded Reason: {reason}", node.name_str()));
        }
        operand.api.update_status(&updated).await?;
    }
    result
}

async fn roll_out(operand: &Operand, pool: &MachineConfigPool, members: &[Arc<Node>]) -> ApiResult {
    let target = pool.spec.configuration.name.as_str();
    // A node that has not said what it runs is still joining, and its daemon is about to write these annotations.
    let is_waiting = |node: &Node| desired(node).is_some_and(|desired| desired != target);
    let mut waiting: Vec<_> = members.iter().filter(|node| is_waiting(node)).collect();
    let zone = |node: &Node| node.label("topology.kubernetes.io/zone").map(str::to_owned);
    waiting.sort_by_key(|node| (zone(node).is_none(), zone(node), node.created()));

    let capacity = capacity(pool, members);
    if !waiting.is_empty() && capacity == 0 {
        operand.log("No nodes available for updates");
    }
    // Rebooting the operator's node first would move the operator twice.
    if let Some(at) = waiting.iter().position(|node| pool.name_str() == "master" && hosts_operator(operand, node))
        && at < capacity
        && capacity < waiting.len()
    {
        let message = format!("Deferring update of machine config operator node {}", waiting[at].name_str());
        operand.events.normal(pool, "DeferringOperatorNodeUpdate", message);
        waiting[at..].rotate_left(1);
    }
    for node in waiting.iter().take(capacity) {
        annotate(operand, node.name_str(), &[(names::DESIRED_CONFIG, target)]).await?;
        let message = format!("Targeted node {} to MachineConfig {target}", node.name_str());
        operand.log(format!("Pool {}: {message}", pool.name_str()));
        operand.events.normal(pool, "SetDesiredConfig", message);
    }

    // Evicted pods should rather not land on a node that will be drained next.
    let nodes = operand.context.informer::<Node>();
    for node in members.iter().filter_map(|node| nodes.get(&node.key())) {
        if let Some(patch) = taint_patch(&node, UPDATE_TAINT, is_waiting(&node)) {
            operand.api.patch::<Node>(&node.key(), &patch).await?;
        }
    }
    Ok(())
}

fn hosts_operator(operand: &Operand, node: &Node) -> bool {
    operand
        .context
        .informer::<Pod>()
        .in_namespace(OPERATOR.namespace)
        .iter()
        .any(|pod| OPERATOR.owns(pod) && pod.spec.as_ref().is_some_and(|spec| spec.node_name == node.metadata.name))
}

/// How many more nodes may be told to update.
fn capacity(pool: &MachineConfigPool, members: &[Arc<Node>]) -> usize {
    let allowed = match &pool.spec.max_unavailable {
        Some(IntOrString::Int(count)) => usize::try_from(*count).unwrap_or(0),
        Some(IntOrString::String(share)) => {
            let percent = share.strip_suffix('%').and_then(|percent| percent.parse::<usize>().ok());
            percent.unwrap_or(0).saturating_mul(members.len()) / 100
        }
        None => 1,
    };
    let target = Some(pool.spec.configuration.name.as_str());
    let used = members.iter().filter(|node| is_unavailable(node) || (is_failing(node) && desired(node) == target));
    allowed.max(1).saturating_sub(used.count())
}

fn status(pool: &MachineConfigPool, members: &[Arc<Node>], now: Timestamp) -> MachineConfigPoolStatus {
    let target = pool.spec.configuration.name.as_str();
    let count = |test: &dyn Fn(&Node) -> bool| members.iter().filter(|node| test(node)).count() as i32;
    let is_updated = |node: &Node| is_done(node) && desired(node) == Some(target);
    let mut status = MachineConfigPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        machine_count: members.len() as i32,
        updated_machine_count: count(&is_updated),
        ready_machine_count: count(&|node| is_updated(node) && is_ready(node)),
        unavailable_machine_count: count(&is_unavailable),
        degraded_machine_count: count(&is_degraded),
        ..pool.status.clone().unwrap_or_default()
    };

    let all_updated = !target.is_empty() && status.ready_machine_count == status.machine_count;
    let (mut updated, mut updating) =
        (Condition::new("Updated", all_updated), Condition::new("Updating", !all_updated && !pool.spec.paused));
    if all_updated {
        updated.message = format!("All nodes are updated with MachineConfig {target}");
        status.configuration = pool.spec.configuration.clone();
    } else if pool.spec.paused {
        updating.message = format!("Pool is paused; will not update to MachineConfig {target}");
    } else {
        updating.message = format!("All nodes are updating to MachineConfig {target}");
    }

    let mut node_degraded = Condition::new("NodeDegraded", status.degraded_machine_count > 0);
    if status.degraded_machine_count > 0 {
        let reports = members.iter().filter(|node| is_degraded(node)).map(|node| {
            let reason = node.annotation(names::DAEMON_REASON).unwrap_or_default();
            format!("Node {} is reporting: {reason:?}", node.name_str())
        });
        node_degraded.reason = format!("{} nodes are reporting degraded status on sync", status.degraded_machine_count);
        node_degraded.message = reports.collect::<Vec<_>>().join(", ");
    }
    let degraded = status.degraded_machine_count > 0 || status.conditions.is_true("RenderDegraded");
    for condition in [updated, updating, node_degraded, Condition::new("Degraded", degraded)] {
        status.conditions.set(condition, now);
    }
    status
}

fn desired(node: &Node) -> Option<&str> {
    node.annotation(names::DESIRED_CONFIG)
}

fn is_at_desired(node: &Node) -> bool {
    desired(node).is_some() && node.annotation(names::CURRENT_CONFIG) == desired(node)
}

fn is_done(node: &Node) -> bool {
    is_at_desired(node) && State::of(node) == Some(State::Done)
}

fn is_degraded(node: &Node) -> bool {
    matches!(State::of(node), Some(State::Degraded | State::Unreconcilable))
}

/// It gave up on an update, and still runs what it ran.
fn is_failing(node: &Node) -> bool {
    is_degraded(node) && !is_at_desired(node)
}

fn is_unavailable(node: &Node) -> bool {
    !is_ready(node) || !(is_done(node) || is_failing(node))
}

fn is_ready(node: &Node) -> bool {
    node.status_of("Ready") == "True"
        && ["DiskPressure", "NetworkUnavailable"].iter().all(|kind| matches!(node.status_of(kind), "" | "False"))
        && !node.is_cordoned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ready node from `current>desired:state`.
    fn node(text: &str) -> Arc<Node> {
        let parts: Vec<_> = text.split(['>', ':']).collect();
        let annotations =
            json!({names::CURRENT_CONFIG: parts[0], names::DESIRED_CONFIG: parts[1], names::DAEMON_STATE: parts[2]});
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        Arc::new(serde_json::from_value(json!({"metadata": {"annotations": annotations}, "status": status})).unwrap())
    }

    fn room(max_unavailable: Value, nodes: &[&str]) -> usize {
        let spec = json!({"maxUnavailable": max_unavailable, "configuration": {"name": "new"}});
        let pool = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        capacity(&pool, &nodes.iter().map(|text| node(text)).collect::<Vec<_>>())
    }

    #[test]
    fn a_share_rounds_down_but_never_to_nothing() {
        let idle = ["old>old:Done"; 5];
        assert_eq!(
            [json!("50%"), json!("10%"), json!(0), json!(null), json!(3)].map(|max| room(max, &idle)),
            [2, 1, 1, 1, 3]
        );
    }

    #[test]
    fn only_a_failure_on_an_abandoned_target_leaves_room() {
        assert_eq!(room(json!(1), &["old>new:Working"]), 0);
        assert_eq!(room(json!(1), &["old>new:Unreconcilable"]), 0);
        assert_eq!(room(json!(1), &["old>bad:Unreconcilable"]), 1);
        assert_eq!(room(json!(1), &["lost>lost:Degraded"]), 0);
    }
}
