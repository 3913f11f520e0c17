//! The node controller: hands each pool's target to its nodes, a few at a time, and reports the
//! pool's status.
//!
//! It starts a node's update by setting the annotation `desiredConfig`, which the node's daemon
//! watches. A pool may have only `maxUnavailable` nodes unavailable, whether they are updating,
//! cordoned or not ready. The controller also keeps the masters' labels and taints, and tells every
//! node the control plane's topology.
//!
//! Upstream:
//! `openshift/machine-config-operator/pkg/controller/node/node_controller.go`, `status.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Key, Passes};
use kubestage_kubernetes::pod::NodeExt;
use kubestage_openshift::config::{Infrastructure, Scheduler};
use kubestage_openshift::machineconfig::{MachineConfigPool, MachineConfigPoolStatus};
use kubestage_openshift::{Condition, Conditions, names};
use serde_json::{Value, json};

use super::member::{Member, UPDATE_TAINT};
use super::{DELAY, OPERATOR, annotate};
use crate::openshift::operand::Operand;
use crate::release::Fact;
use crate::{Quirk, Release};

const MASTER_TAINT: (&str, &str) = (names::MASTER_ROLE, "NoSchedule");
const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";

pub(super) async fn run(operand: &Operand) {
    let context = &operand.context;
    let nodes = context.informer::<Node>();
    let pools = context.informer::<MachineConfigPool>();
    let schedulers = context.informer::<Scheduler>();
    let infrastructures = context.informer::<Infrastructure>();
    let mut passes = Passes::new(
        DELAY,
        [
            nodes.changes(),
            pools.changes(),
            schedulers.changes(),
            infrastructures.changes(),
        ],
    );
    let mut without_pool = BTreeSet::new();
    let mut all = Vec::new();
    loop {
        passes.next().await;
        let schedulable = schedulers
            .named(names::CLUSTER)
            .map(|scheduler| scheduler.spec.masters_schedulable);
        let topology = infrastructures
            .named(names::CLUSTER)
            .and_then(|it| Some(it.status.as_ref()?.control_plane_topology));
        let topology = json!(topology.unwrap_or_default());
        let topology = topology.as_str().unwrap_or_default();
        let mut result = Ok(());
        all = Member::all(&nodes, &all);
        for member in &all {
            if member.is_master {
                result = result.and(keep_master(operand, &member.node, schedulable).await);
            }
            if member.topology.as_deref() != Some(topology) {
                let stamp = [(names::CONTROL_PLANE_TOPOLOGY, topology)];
                result = result.and(annotate(operand, member.key.name(), &stamp).await);
            }
        }

        let all_pools = pools.list();
        all = Member::all(&nodes, &all);
        let mut members = group_by_pool(operand, &all, &all_pools, &mut without_pool);
        for pool in &all_pools {
            result = result.and(
                sync(
                    operand,
                    pool,
                    members.remove(pool.name_str()).unwrap_or_default(),
                )
                .await,
            );
        }
        passes.finish(result);
    }
}

/// The members of each pool, by its name. A node whose pool is ambiguous is logged once, and then
/// remembered in `without_pool`.
fn group_by_pool<'a>(
    operand: &Operand,
    all: &[Arc<Member>],
    pools: &'a [Arc<MachineConfigPool>],
    without_pool: &mut BTreeSet<Key>,
) -> BTreeMap<&'a str, Vec<Arc<Member>>> {
    let mut members: BTreeMap<&str, Vec<Arc<Member>>> = BTreeMap::new();
    for member in all {
        let node = &member.node;
        match MachineConfigPool::of_node(pools.iter().map(Arc::as_ref), node.label_map()) {
            Ok(own) => {
                if let Some(pool) = own.first() {
                    members
                        .entry(pool.name_str())
                        .or_default()
                        .push(member.clone());
                }
            }
            Err(error) => {
                let is_first_time = without_pool.insert(node.key());
                if is_first_time {
                    operand.log(format!(
                        "node {} {error}, cannot proceed with this Node",
                        node.name_str()
                    ));
                }
            }
        }
    }
    members
}

/// Keeps a master's taint and role labels as the scheduler settings ask. `schedulable` is `None`
/// while the cluster has no such settings.
async fn keep_master(operand: &Operand, master: &Node, schedulable: Option<bool>) -> ApiResult {
    let mut patch =
        schedulable.and_then(|schedulable| taint_patch(master, MASTER_TAINT, !schedulable));
    let is_worker = master.label(names::WORKER_ROLE).is_some();
    if let Some(schedulable) = schedulable
        && is_worker != schedulable
    {
        patch.get_or_insert_default()["metadata"]["labels"][names::WORKER_ROLE] =
            json!(schedulable.then_some(""));
    }
    if master.label(CONTROL_PLANE_ROLE).is_none()
        && !operand.release.has(Quirk::NoControlPlaneLabel)
    {
        patch.get_or_insert_default()["metadata"]["labels"][CONTROL_PLANE_ROLE] = json!("");
    }
    let Some(patch) = patch else { return Ok(()) };
    operand
        .api
        .patch::<Node>(&master.key(), &patch)
        .await
        .map(drop)
}

/// The patch that adds or removes a taint, if one is needed.
fn taint_patch(node: &Node, (key, effect): (&str, &str), wanted: bool) -> Option<Value> {
    let all = node.taints().iter().cloned();
    let (found, mut taints): (Vec<_>, Vec<_>) =
        all.partition(|taint| taint.key == key && taint.effect == effect);
    if found.is_empty() != wanted {
        return None;
    }
    if wanted {
        taints.push(Taint {
            key: key.into(),
            effect: effect.into(),
            ..Taint::default()
        });
    }
    Some(json!({
        "metadata": {"resourceVersion": node.metadata.resource_version},
        "spec": {"taints": taints}
    }))
}

/// Rolls out one pool's target, and updates the pool's status.
async fn sync(operand: &Operand, pool: &MachineConfigPool, members: Vec<Arc<Member>>) -> ApiResult {
    let target = pool.spec.configuration.name.as_str();
    let conditions = pool.status.as_ref().map(|status| &status.conditions);
    if target.is_empty()
        && !conditions.is_some_and(|conditions| conditions.is_true("RenderDegraded"))
    {
        return Ok(());
    }
    let mut result = Ok(());
    if !target.is_empty() && !pool.spec.paused {
        result = roll_out(operand, pool, &members).await;
    }
    let nodes = operand.context.informer::<Node>();
    let members: Vec<_> = members
        .iter()
        .filter_map(|member| member.latest(&nodes))
        .collect();
    let status = status(
        pool,
        &members,
        &operand.release,
        operand.context.clock.now(),
    );
    let updated = MachineConfigPool {
        status: Some(status),
        ..pool.clone()
    };
    if updated.status != pool.status {
        for node in degraded_nodes(&members) {
            let reason = node.annotation(names::DAEMON_REASON).unwrap_or_default();
            operand.log(format!(
                "Degraded Machine: {} and Degraded Reason: {reason}",
                node.name_str()
            ));
        }
        operand.api.update_status(&updated).await?;
    }
    result
}

/// Gives the pool's target to as many waiting nodes as there is room for, zone by zone and oldest
/// first.
async fn roll_out(
    operand: &Operand,
    pool: &MachineConfigPool,
    members: &[Arc<Member>],
) -> ApiResult {
    let target = pool.spec.configuration.name.as_str();
    // A node that has not said what it runs is still joining, and its daemon is about to write
    // these annotations.
    let is_waiting = |member: &Member| member.desired().is_some_and(|desired| desired != target);
    let capacity = match capacity(pool, members) {
        Ok(capacity) => capacity,
        Err(error) => {
            operand.log(format!(
                "error getting max unavailable count for pool {:?}: {error}",
                pool.name_str()
            ));
            return Ok(());
        }
    };
    let mut waiting: Vec<_> = members.iter().filter(|member| is_waiting(member)).collect();
    waiting.sort_by_cached_key(|member| {
        (
            member.zone.is_none(),
            member.zone.clone(),
            member.node.created(),
        )
    });

    if !waiting.is_empty() && capacity == 0 {
        tracing::debug!(
            pool = pool.name_str(),
            waiting = waiting.len(),
            unavailable = ?unavailable_nodes(members),
            "nodes wait, as the pool has no room"
        );
        operand.log("No nodes available for updates");
    }
    if !operand.release.has(Quirk::UpdatesCordonedNodes) {
        waiting.retain(|member| member.is_ready);
    }
    // Rebooting the operator's node first would move the operator twice.
    let has_a_choice = pool.name_str() == "master" && capacity > 0 && waiting.len() > 1;
    if has_a_choice
        && operand.release.is(Fact::UPDATES_OPERATORS_NODE_LAST)
        && let Some(at) = waiting
            .iter()
            .position(|member| hosts_operator(operand, &member.node))
    {
        let deferred = waiting.remove(at);
        let message = format!(
            "Deferring update of machine config operator node {}",
            deferred.key
        );
        operand
            .events
            .normal(pool, "DeferringOperatorNodeUpdate", message);
    }
    waiting.truncate(capacity);
    for member in &waiting {
        tracing::debug!(
            pool = pool.name_str(),
            node = member.key.name(),
            config = target,
            capacity,
            "chose a node to update"
        );
        annotate(
            operand,
            member.key.name(),
            &[(names::DESIRED_CONFIG, target)],
        )
        .await?;
    }
    announce(operand, pool, &waiting);

    // Taint the nodes that still wait, so that evicted pods avoid a node that will be drained next.
    let nodes = operand.context.informer::<Node>();
    for member in members.iter().filter_map(|member| member.latest(&nodes)) {
        if member.has_update_taint != is_waiting(&member)
            && let Some(patch) = taint_patch(&member.node, UPDATE_TAINT, is_waiting(&member))
        {
            operand.api.patch::<Node>(&member.key, &patch).await?;
        }
    }
    Ok(())
}

/// Records one event for all the nodes that were given the pool's target together.
fn announce(operand: &Operand, pool: &MachineConfigPool, targeted: &[&Arc<Member>]) {
    let kind = if operand.release.is(Fact::HAS_COLON_BEFORE_TARGET) {
        "MachineConfig:"
    } else if operand.release.is(Fact::NAMES_KIND_OF_TARGET) {
        "MachineConfig"
    } else {
        "config"
    };
    let target = &pool.spec.configuration.name;
    let message = match targeted {
        [] => return,
        [member] => format!("Targeted node {} to {kind} {target}", member.key),
        nodes => format!("Set target for {} nodes to {kind} {target}", nodes.len()),
    };
    operand.log(format!("Pool {}: {message}", pool.name_str()));
    operand.events.normal(pool, "SetDesiredConfig", message);
}

fn hosts_operator(operand: &Operand, node: &Node) -> bool {
    operand
        .context
        .informer::<Pod>()
        .in_namespace(OPERATOR.namespace)
        .iter()
        .any(|pod| {
            OPERATOR.owns(pod)
                && pod
                    .spec
                    .as_ref()
                    .is_some_and(|spec| spec.node_name == node.metadata.name)
        })
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "\"maxUnavailable\" invalid value for IntOrString: invalid type: string is not a percentage: {0:?}"
)]
struct NotAPercentage(String);

/// How many more nodes may be told to update.
fn capacity(pool: &MachineConfigPool, members: &[Arc<Member>]) -> Result<usize, NotAPercentage> {
    let asked = match &pool.spec.max_unavailable {
        Some(IntOrString::Int(count)) => i64::from(*count),
        Some(IntOrString::String(share)) => {
            let percent = share
                .strip_suffix('%')
                .and_then(|percent| percent.parse::<i64>().ok());
            let percent = percent.ok_or_else(|| NotAPercentage(share.clone()))?;
            percent.saturating_mul(members.len() as i64).div_euclid(100)
        }
        None => 1,
    };
    // Zero means one, but a negative number leaves no room.
    let allowed = usize::try_from(asked).map_or(0, |count| count.max(1));
    let target = Some(pool.spec.configuration.name.as_str());
    let used = members
        .iter()
        .filter(|it| it.is_unavailable() || (it.is_failing() && it.desired() == target));
    Ok(allowed.saturating_sub(used.count()))
}

fn status(
    pool: &MachineConfigPool,
    members: &[Arc<Member>],
    release: &Release,
    now: Timestamp,
) -> MachineConfigPoolStatus {
    let target = pool.spec.configuration.name.as_str();
    let count = |test: &dyn Fn(&Member) -> bool| {
        members.iter().filter(|member| test(member)).count() as i32
    };
    let is_updated = |member: &Member| member.is_done() && member.desired() == Some(target);
    let mut status = MachineConfigPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        machine_count: members.len() as i32,
        updated_machine_count: count(&is_updated),
        ready_machine_count: count(&|member| is_updated(member) && member.is_ready),
        unavailable_machine_count: count(&Member::is_unavailable),
        degraded_machine_count: count(&Member::is_degraded),
        ..pool.status.clone().unwrap_or_default()
    };

    let all_updated = !target.is_empty() && status.ready_machine_count == status.machine_count;
    let mut updated = Condition::new("Updated", all_updated);
    let mut updating = Condition::new("Updating", !all_updated && !pool.spec.paused);
    let kind = if release.is(Fact::NAMES_KIND_OF_TARGET) {
        "MachineConfig "
    } else {
        ""
    };
    if all_updated {
        updated.message = format!("All nodes are updated with {kind}{target}");
        status.configuration = pool.spec.configuration.clone();
    } else if pool.spec.paused {
        updating.message = format!("Pool is paused; will not update to {kind}{target}");
    } else {
        updating.message = format!("All nodes are updating to {kind}{target}");
    }

    let mut node_degraded = Condition::new("NodeDegraded", status.degraded_machine_count > 0);
    if status.degraded_machine_count > 0 {
        let reports = degraded_nodes(members).map(|node| {
            let reason = node.annotation(names::DAEMON_REASON).unwrap_or_default();
            format!("Node {} is reporting: {reason:?}", node.name_str())
        });
        node_degraded.reason = format!(
            "{} nodes are reporting degraded status on sync",
            status.degraded_machine_count
        );
        node_degraded.message = reports.collect::<Vec<_>>().join(", ");
    }
    let mut degraded = Condition::new(
        "Degraded",
        status.degraded_machine_count > 0 || status.conditions.is_true("RenderDegraded"),
    );
    if release.is(Fact::REPEATS_NODE_DEGRADED) {
        degraded.message.clone_from(&node_degraded.message);
    }
    for condition in [updated, updating, node_degraded, degraded] {
        status.conditions.set(condition, now);
    }
    status
}

fn unavailable_nodes(members: &[Arc<Member>]) -> Vec<&str> {
    members
        .iter()
        .filter(|member| member.is_unavailable())
        .map(|member| member.key.name())
        .collect()
}

fn degraded_nodes(members: &[Arc<Member>]) -> impl Iterator<Item = &Node> {
    members
        .iter()
        .filter(|member| member.is_degraded())
        .map(|member| &*member.node)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ready node from `current>desired:state`.
    fn node(text: &str) -> Arc<Member> {
        let parts: Vec<_> = text.split(['>', ':']).collect();
        let annotations = json!({
            names::CURRENT_CONFIG: parts[0],
            names::DESIRED_CONFIG: parts[1],
            names::DAEMON_STATE: parts[2]
        });
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        Member::new(
            serde_json::from_value(
                json!({"metadata": {"annotations": annotations}, "status": status}),
            )
            .unwrap(),
        )
    }

    fn room(max_unavailable: Value, nodes: &[&str]) -> usize {
        let spec = json!({"maxUnavailable": max_unavailable, "configuration": {"name": "new"}});
        let pool = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        capacity(
            &pool,
            &nodes.iter().map(|text| node(text)).collect::<Vec<_>>(),
        )
        .unwrap()
    }

    #[test]
    fn a_share_rounds_down_but_never_to_nothing() {
        let idle = ["old>old:Done"; 5];
        assert_eq!(
            [json!("50%"), json!("10%"), json!(0), json!(null), json!(3)]
                .map(|max| room(max, &idle)),
            [2, 1, 1, 1, 3]
        );
    }

    #[test]
    fn a_negative_number_leaves_no_room() {
        assert_eq!(
            [json!(-1), json!("-10%")].map(|max| room(max, &["old>old:Done"; 3])),
            [0, 0]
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
