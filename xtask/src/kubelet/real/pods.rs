//! The pods of one case on a real kubelet, and what becomes of them.
//!
//! A pod's fate is read from three places: its status, what the runtime was told about its
//! containers, and the CPU manager's checkpoint. Those change one after another, so a state counts
//! only once all three agree.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Container, Namespace, Pod};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use tokio::time::{Instant, sleep_until};

use super::node::{CpuState, Node};
use super::{Rig, until};
use crate::kubelet::case::{Case, Placement, PodState, State, Step};
use crate::kubelet::plugin;

/// After a reboot, pods are admitted by age, which the API server keeps in whole seconds.
const AGE_GAP: Duration = Duration::from_millis(1100);

pub(super) struct Pods<'a> {
    api: Api<Pod>,
    case: &'a Case,
    /// Until when a new pod would seem as old as the last.
    same_age_until: Instant,
}

impl<'a> Pods<'a> {
    pub async fn new(rig: &Rig, case: &'a Case) -> Result<Self> {
        let mut namespace = Namespace::default();
        namespace.metadata.name = Some(case.name.clone());
        Api::all(rig.client.clone())
            .create(&PostParams::default(), &namespace)
            .await?;
        Ok(Self {
            api: Api::namespaced(rig.client.clone(), &case.name),
            case,
            same_age_until: Instant::now(),
        })
    }

    /// Gives the state of the new pods, and of all if one of them may have preempted others.
    pub async fn create(&mut self, node: &Node<'_>, new: &[Pod]) -> Result<Vec<PodState>> {
        if self
            .case
            .steps
            .iter()
            .any(|step| matches!(step, Step::Reboot))
        {
            sleep_until(self.same_age_until).await;
        }
        // Pods that come together must all be admitted before any starts, so the runtime holds
        // their sandboxes back.
        node.runtime.hold_sandboxes(new.len() > 1);
        for pod in new {
            let mut pod = pod.clone();
            pod.spec.get_or_insert_default().node_name = Some(self.case.name.clone());
            let created = self.api.create(&PostParams::default(), &pod).await?;
            let uid = created.uid().context("a pod has no UID")?;
            self.same_age_until = Instant::now() + AGE_GAP;
            if new.len() > 1 {
                until("a pod to be admitted or refused", async || {
                    let is_decided = node.runtime.was_asked_for(&uid)
                        || has_ended(&self.api.get(&pod.name_any()).await?);
                    Ok(is_decided.then_some(()))
                })
                .await?;
            }
        }
        node.runtime.hold_sandboxes(false);
        let mut states = self.settle(node).await?;
        let is_critical = |pod: &Pod| {
            pod.spec
                .as_ref()
                .is_some_and(|spec| spec.priority_class_name.is_some())
        };
        if !new.iter().any(is_critical) {
            states.retain(|state| new.iter().any(|pod| pod.name_any() == state.name));
        }
        Ok(states)
    }

    /// Returns once the kubelet has stopped the pod and let go of it.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.api.delete(name, &DeleteParams::default()).await?;
        until("a pod to go", async || {
            Ok(self.api.get_opt(name).await?.is_none().then_some(()))
        })
        .await
    }

    /// Waits until each pod runs or has ended, and gives the state of all.
    pub async fn settle(&self, node: &Node<'_>) -> Result<Vec<PodState>> {
        let mut last_seen = String::new();
        let settled = until("each pod to run or to end", async || {
            let pods = self.api.list(&ListParams::default()).await?.items;
            let cpus = node.cpu_state()?;
            last_seen = format!(
                "{cpus:?}, and {:?}",
                pods.iter()
                    .map(|pod| describe(pod, node))
                    .collect::<Vec<_>>()
            );
            // The CPU manager takes back the CPUs of a pod that has ended only when it next looks.
            let holds_rightly = |uid: &String| {
                pods.iter()
                    .any(|pod| pod.uid().as_ref() == Some(uid) && !has_ended(pod))
            };
            if !cpus
                .entries
                .iter()
                .all(|(key, entry)| entry.is_string() || holds_rightly(key))
            {
                return Ok(None);
            }
            let states = pods
                .iter()
                .map(|pod| state_of(pod, node, &cpus))
                .collect::<Result<Vec<_>>>()?;
            Ok(states.into_iter().collect())
        });
        let settled = settled.await;
        settled.with_context(|| format!("last seen: {last_seen}"))
    }
}

/// Its name, UID and phase, and the cpuset of each app container that runs.
fn describe(pod: &Pod, node: &Node<'_>) -> String {
    let uid = pod.uid().unwrap_or_default();
    let phase = pod
        .status
        .as_ref()
        .and_then(|status| status.phase.as_deref())
        .unwrap_or_default();
    let apps = pod.spec.iter().flat_map(|spec| &spec.containers);
    let running = apps.filter_map(|app| node.runtime.running(&uid, &app.name));
    let cpusets: Vec<_> = running
        .map(|container| container.resources.cpuset_cpus)
        .collect();
    format!(
        "{} ({uid}) {phase} [{}]",
        pod.name_any(),
        cpusets.join("; ")
    )
}

fn has_ended(pod: &Pod) -> bool {
    pod.status
        .as_ref()
        .is_some_and(|status| matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")))
}

/// The pod's state, or `None` while it is still starting or stopping.
fn state_of(pod: &Pod, node: &Node<'_>, cpus: &CpuState) -> Result<Option<PodState>> {
    let name = pod.name_any();
    if has_ended(pod) {
        let status = pod.status.clone().unwrap_or_default();
        // A preempted pod may show as failed for a moment, before the kubelet has judged it by its
        // exit codes.
        let mut ends = status
            .container_statuses
            .iter()
            .flatten()
            .filter_map(|it| it.state.as_ref()?.terminated.as_ref());
        if status.reason.as_deref() == Some("Preempting") && !ends.any(|end| end.exit_code != 0) {
            return Ok(None);
        }
        let state = match status.phase.as_deref() {
            Some("Succeeded") => State::Succeeded,
            _ => State::Failed {
                reason: status.reason.unwrap_or_default(),
                message: status.message.unwrap_or_default(),
            },
        };
        return Ok(Some(PodState { name, state }));
    }
    // After a reboot the kubelet reads a container's requests from its status, so that must have
    // been reported.
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    if !conditions.any(|it| it.type_ == "ContainersReady" && it.status == "True") {
        return Ok(None);
    }
    let spec = pod.spec.as_ref().context("a pod has no spec")?;
    let sidecars = spec
        .init_containers
        .iter()
        .flatten()
        .filter(|container| container.restart_policy.is_some());
    let uid = pod.uid().context("a pod has no UID")?;
    let placements = sidecars
        .chain(&spec.containers)
        .map(|container| placement(&uid, container, node, cpus));
    let placements: Option<Vec<_>> = placements.collect::<Result<_>>()?;
    Ok(placements.map(|placements| PodState {
        name,
        state: State::Running(placements),
    }))
}

fn placement(
    uid: &str,
    container: &Container,
    node: &Node<'_>,
    cpus: &CpuState,
) -> Result<Option<Placement>> {
    let Some(running) = node.runtime.running(uid, &container.name) else {
        return Ok(None);
    };
    let resources = &running.resources;
    let is_exclusive = cpus
        .entries
        .get(uid)
        .is_some_and(|entry| entry[&container.name].is_string())
        || cpus
            .entries
            .values()
            .any(|entry| *entry == resources.cpuset_cpus);
    let is_managed = cpus.policy_name != "none";
    // A container of the shared pool is moved only a moment after the pool has changed.
    let lags_behind_pool =
        resources.cpuset_cpus != cpus.default_cpu_set && !cpus.default_cpu_set.is_empty();
    if is_managed && !is_exclusive && lags_behind_pool {
        return Ok(None);
    }
    let cpuset = if is_exclusive {
        &resources.cpuset_cpus
    } else {
        &cpus.default_cpu_set
    };
    Ok(Some(Placement {
        name: container.name.clone(),
        cpus: is_managed.then(|| cpuset.parse()).transpose()?,
        memory_nodes: resources.cpuset_mems.parse()?,
        devices: plugin::given(&running.variables),
        cpu_shares: resources.cpu_shares,
        cpu_quota: Some(resources.cpu_quota).filter(|quota| *quota > 0),
        oom_score_adj: resources.oom_score_adj,
    }))
}
