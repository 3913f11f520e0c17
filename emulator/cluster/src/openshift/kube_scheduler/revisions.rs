//! Makes a revision of each change to the scheduler's ConfigMaps, and installs it on one master at
//! a time.
//!
//! A revision is a copy of each tracked ConfigMap, with a number after its name. An installer pod
//! brings it to a master, which has reached the revision once its static pod is ready with that
//! number. The progress is kept in the KubeScheduler's status.
//!
//! Upstream: `openshift/library-go/pkg/operator/revisioncontroller/revision_controller.go`,
//! `openshift/library-go/pkg/operator/staticpod/controller/installer/installer_controller.go`,
//! `openshift/library-go/pkg/operator/staticpod/controller/staticpodstate/staticpodstate_controller.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{ApiResult, Deletion, Key, Resource};
use kubestage_kubernetes::pod::PodExt;
use kubestage_openshift::operator::{KubeScheduler, KubeSchedulerStatus, NodeStatus};
use kubestage_openshift::{Condition, Conditions, names};
use serde_json::json;

use super::target::{self, TRACKED};
use super::{INSTALLER, NAMESPACE, SCHEDULER};
use crate::openshift::operand::Operand;

/// Returns whether every master runs the latest revision.
pub(super) async fn sync(
    operand: &Operand,
    owner: &KubeScheduler,
    status: &mut KubeSchedulerStatus,
) -> ApiResult<bool> {
    make_revision(operand, owner, status).await?;
    roll_out(operand, status).await
}

/// Makes a new revision if a tracked ConfigMap differs from its copy in the latest one.
async fn make_revision(
    operand: &Operand,
    owner: &KubeScheduler,
    status: &mut KubeSchedulerStatus,
) -> ApiResult {
    let copy = |name: &str, revision: i32| format!("{name}-{revision}");
    let differs = |name: &&&str| {
        target::data(operand, name)
            != target::data(operand, &copy(name, status.latest_available_revision))
    };
    if let Some(changed) = TRACKED.iter().find(differs) {
        let revision = status.latest_available_revision + 1;
        for name in TRACKED {
            target::put(operand, &copy(name, revision), target::data(operand, name)).await?;
        }
        let message =
            format!("new revision {revision} triggered by \"configmap/{changed} has changed\"");
        tracing::debug!(
            revision,
            config_map = changed,
            "made a revision of the scheduler"
        );
        operand.events.normal(owner, "RevisionTriggered", message);
        status.latest_available_revision = revision;
    }
    Ok(())
}

/// Moves the next master to the latest revision, and returns whether all have reached it.
async fn roll_out(operand: &Operand, status: &mut KubeSchedulerStatus) -> ApiResult<bool> {
    let masters = operand
        .context
        .informer::<Node>()
        .index("emulated masters", |node| {
            let is_master =
                node.label(names::MASTER_ROLE).is_some() && node.label(Machine::LABEL).is_some();
            is_master.then(String::new).into_iter().collect()
        });
    let masters = masters.get("").into_iter().map(|node| {
        let known = status
            .node_statuses
            .iter()
            .find(|known| known.node_name == node.name_str());
        known.cloned().unwrap_or_else(|| NodeStatus {
            node_name: node.name_str().into(),
            ..NodeStatus::default()
        })
    });
    let masters = masters.collect();
    let before = std::mem::replace(&mut status.node_statuses, masters);
    // The real CRD refuses a new entry that already has a revision, so a new master waits for the
    // next pass.
    let is_recorded =
        |node: &NodeStatus| before.iter().any(|known| known.node_name == node.node_name);

    let latest = status.latest_available_revision;
    for node in status
        .node_statuses
        .iter_mut()
        .filter(|node| node.target_revision != 0)
    {
        if ready_revision(operand, node) == Some(node.target_revision) {
            node.current_revision = std::mem::take(&mut node.target_revision);
        }
    }
    // Prefer the master that is being updated, then one that is not ready, then the oldest
    // revision. A master that never becomes ready thus holds up the others, which keeps their
    // schedulers running.
    let behind = status
        .node_statuses
        .iter_mut()
        .filter(|node| node.current_revision != latest);
    let next = behind.min_by_key(|node| {
        (
            node.target_revision == 0,
            ready_revision(operand, node).is_some(),
            node.current_revision,
        )
    });
    let finished = next.is_none();
    if let Some(node) = next.filter(|node| is_recorded(node)) {
        node.target_revision = latest;
        run_installer(operand, &node.node_name, latest).await?;
    }
    for condition in conditions(operand, &status.node_statuses, latest) {
        status
            .conditions
            .set(condition, operand.context.clock.now());
    }
    Ok(finished && !status.node_statuses.is_empty())
}

fn static_pod(operand: &Operand, node: &NodeStatus) -> Option<Arc<Pod>> {
    operand.context.informer::<Pod>().get(&Key::new(
        NAMESPACE,
        &format!("{}-{}", SCHEDULER.name, node.node_name),
    ))
}

fn ready_revision(operand: &Operand, node: &NodeStatus) -> Option<i32> {
    static_pod(operand, node)
        .filter(|pod| pod.is_ready())?
        .label("revision")?
        .parse()
        .ok()
}

async fn run_installer(operand: &Operand, node: &str, revision: i32) -> ApiResult {
    let key = Key::new(NAMESPACE, &format!("installer-{revision}-{node}"));
    if let Some(pod) = operand.context.informer::<Pod>().get(&key) {
        // A reboot ended the installer. Delete it, so that the next pass starts another.
        if pod.phase() == "Failed" {
            operand.api.delete::<Pod>(&key, Deletion::of(&*pod)).await?;
        }
        return Ok(());
    }
    tracing::debug!(node, revision, "starting the installer of a revision");
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": key.name(), "namespace": NAMESPACE, "labels": {"app": "installer"}},
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "containers": [{
                "name": "installer",
                "image": INSTALLER.image(&operand.release),
                "args": [revision.to_string()]
            }],
        },
    });
    operand
        .api
        .create_raw(Resource::of::<Pod>(), NAMESPACE, pod.to_string().into())
        .await
        .map(drop)
}

fn conditions(operand: &Operand, nodes: &[NodeStatus], latest: i32) -> [Condition; 3] {
    let mut counts = BTreeMap::new();
    nodes
        .iter()
        .for_each(|node| *counts.entry(node.current_revision).or_insert(0) += 1);
    let mut parts: Vec<_> = counts
        .iter()
        .map(|(at, count)| format!("{count} nodes are at revision {at}"))
        .collect();
    if !counts.contains_key(&latest) {
        parts.push(format!("0 nodes have achieved new revision {latest}"));
    }
    let summary = parts.join("; ");
    let active = nodes
        .iter()
        .filter(|node| node.current_revision != 0)
        .count();
    let moving = nodes.iter().any(|node| node.current_revision != latest);

    let mut crashes = Vec::new();
    for pod in nodes.iter().filter_map(|node| static_pod(operand, node)) {
        let containers = pod
            .status
            .iter()
            .flat_map(|status| status.container_statuses.iter().flatten());
        for container in containers.filter(|container| !container.ready) {
            let states = [&container.state, &container.last_state];
            if let Some(exit) = states
                .into_iter()
                .flatten()
                .find_map(|state| state.terminated.as_ref())
            {
                let pod = pod.name_str();
                let name = &container.name;
                let code = exit.exit_code;
                crashes.push(format!(
                    "pod/{pod} container {name:?} is not ready: it exited with code {code}"
                ));
            }
        }
    }
    let unless = |fine: bool, reason| if fine { "" } else { reason };
    [
        Condition::new("StaticPodsAvailable", active > 0)
            .reason(unless(active > 0, "ZeroNodesActive"))
            .message(format!("{active} nodes are active; {summary}")),
        Condition::new("NodeInstallerProgressing", moving)
            .reason(unless(moving, "AllNodesAtLatestRevision"))
            .message(summary),
        Condition::new("StaticPodsDegraded", !crashes.is_empty())
            .reason(unless(crashes.is_empty(), "Error"))
            .message(crashes.join("\n")),
    ]
}
