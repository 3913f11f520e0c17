//! Tells the API what has become of each pod, and deletes those that have finished terminating.
//!
//! A report works out the pod's phase, addresses, container statuses and conditions from its
//! worker. It patches only the fields that differ from the cached pod, so it leaves alone what
//! others have written. For a static pod it first makes sure that the mirror pod exists.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/status/status_manager.go`, `generate.go`,
//! `k8s.io/kubernetes/pkg/kubelet/kubelet_pods.go`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated,
    ContainerStateWaiting, ContainerStatus, Pod, PodStatus,
};
use serde_json::{Map, Value, json};

use super::Kubelet;
use super::worker::{Sandbox, Slot, Stage, Worker};
use crate::host::Found;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key};
use crate::pod::{ContainerType, MIRROR_ANNOTATION, PodExt};
use crate::version::Fact;

/// A condition's reason and message if it is false, and `None` if it is true.
type WhyFalse = Option<(&'static str, String)>;

const DISRUPTED: &str = "DisruptionTarget";

impl Kubelet {
    pub(super) async fn report(&self, key: Key) -> ApiResult {
        // The kubelet reports every pod when its machine is back on the network.
        if !self.machine.is_connected() {
            return Ok(());
        }
        let in_api = self
            .pods
            .get(&key)
            .filter(|pod| pod.node_name() == Some(&self.machine.name));
        let from_file = self
            .workers
            .lock()
            .get(&key)
            .filter(|worker| worker.is_static)
            .map(|worker| worker.pod.clone());
        let mirrored = from_file.is_some()
            || in_api
                .as_ref()
                .is_some_and(|pod| pod.annotation(MIRROR_ANNOTATION).is_some());
        if mirrored {
            let has_mirror = self.keep_mirror(&key, from_file, in_api.as_deref()).await?;
            if !has_mirror {
                return Ok(());
            }
        }
        let Some(pod) = in_api else { return Ok(()) };
        let (patch, finished) = match self.workers.lock().get(&key) {
            Some(worker) if mirrored || worker.pod.uid_str() == pod.uid_str() => {
                (self.status_patch(worker, &pod), worker.finished)
            }
            _ => return Ok(()),
        };
        if let Some(patch) = patch {
            match self.api.merge_status::<Pod>(&key, &patch).await {
                Err(error) if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
        if finished && pod.is_deleting() && pod.metadata.deletion_grace_period_seconds != Some(0) {
            tracing::debug!(
                pod = %key,
                "deleting the pod for good, as its containers have stopped"
            );
            self.api
                .delete::<Pod>(
                    &key,
                    Deletion {
                        grace_seconds: Some(0),
                        ..Deletion::of(&*pod)
                    },
                )
                .await?;
        }
        Ok(())
    }

    /// What must change in the status of `pod`, if anything.
    fn status_patch(&self, worker: &Worker, pod: &Pod) -> Option<Value> {
        // Once a pod has ended its status stays, even if somebody else has declared that end.
        if worker.settled || (pod.has_ended() && !worker.finished && !worker.is_static) {
            return None;
        }
        // The status in the dump is the real kubelet's, and says more than this one could.
        if worker.found == Some(Found::Stuck)
            || (worker.found == Some(Found::Ready) && pod.is_ready())
        {
            return None;
        }
        let none = PodStatus::default();
        let old = pod.status.as_ref().unwrap_or(&none);
        let mut changes = Changes::default();
        // A failure shows only once the containers have stopped.
        let failure = if worker.finished {
            worker.failure.as_ref()
        } else {
            None
        };
        if worker.is_static || !pod.has_ended() {
            changes.set_text("phase", &old.phase, worker.phase());
        }
        if let Some(failure) = failure {
            changes.set_text("reason", &old.reason, &failure.reason);
            changes.set_text("message", &old.message, &failure.message);
        }
        // A pod that was rejected has never had an address, and has nothing more to show.
        if failure.is_none() || old.host_ip.is_some() {
            self.report_addresses(worker, pod, old, &mut changes);
            let statuses: Vec<_> = worker
                .containers()
                .map(|(spec, slot)| container_status(worker, spec, slot))
                .collect();
            let (init, apps) = statuses.split_at(
                worker
                    .slots
                    .iter()
                    .filter(|slot| slot.type_ != ContainerType::App)
                    .count(),
            );
            changes.set_statuses("initContainerStatuses", &old.init_container_statuses, init);
            changes.set_statuses("containerStatuses", &old.container_statuses, apps);
            let conditions = self.changed_conditions(worker, pod, &statuses);
            if !conditions.is_empty() {
                changes.set("conditions", conditions.into());
            }
        }
        if old.start_time.is_none() {
            changes.set("startTime", json!(meta::time(worker.start_time)));
        }
        let reports_generation = self.version().is(Fact::ReportsPodGeneration) && !worker.is_static;
        if reports_generation && old.observed_generation != pod.metadata.generation {
            changes.set("observedGeneration", json!(pod.metadata.generation));
        }
        changes.into_patch(pod)
    }

    fn report_addresses(&self, worker: &Worker, pod: &Pod, old: &PodStatus, changes: &mut Changes) {
        let host_ip = self.machine.reported_address();
        let pod_ip = if pod.pod_spec().host_network == Some(true) {
            Some(host_ip.clone())
        } else if shows_sandbox(worker) {
            worker.address.map(|address| address.to_string())
        } else {
            None
        };
        changes.set_text("hostIP", &old.host_ip, &host_ip);
        if let Some(pod_ip) = &pod_ip {
            changes.set_text("podIP", &old.pod_ip, pod_ip);
        }
        changes.copy_to_list("hostIP", "hostIPs", &old.host_ip);
        changes.copy_to_list("podIP", "podIPs", &old.pod_ip);
    }

    /// The entries of a strategic merge patch for the conditions that `pod` does not have yet.
    fn changed_conditions(
        &self,
        worker: &Worker,
        pod: &Pod,
        statuses: &[ContainerStatus],
    ) -> Vec<Value> {
        let now = self.context.clock.now();
        let wanted = self.conditions(worker, pod, statuses).into_iter();
        let mut changed: Vec<_> = wanted
            .filter_map(|(kind, why_false)| changed_condition(pod, kind, why_false, now))
            .collect();
        if worker.is_preempted
            && self.version().is(Fact::MarksPreemptedPods)
            && pod.condition(DISRUPTED).is_none()
        {
            let why = (
                "TerminationByKubelet",
                "Pod was preempted by Kubelet to accommodate a critical pod.",
            );
            changed.push(crate::pod::condition_entry(
                pod, DISRUPTED, "True", why, now,
            ));
        }
        changed
    }

    /// The conditions that the kubelet owns, by type.
    fn conditions(
        &self,
        worker: &Worker,
        pod: &Pod,
        statuses: &[ContainerStatus],
    ) -> Vec<(&'static str, WhyFalse)> {
        let lacking = |reason, what: &str, counts: &dyn Fn(&Slot, &ContainerStatus) -> bool| {
            let counted = worker
                .slots
                .iter()
                .zip(statuses)
                .filter(|(slot, status)| counts(slot, status));
            let names: Vec<_> = counted.map(|(_, status)| status.name.as_str()).collect();
            (!names.is_empty()).then(|| {
                (
                    reason,
                    format!("containers with {what} status: [{}]", names.join(" ")),
                )
            })
        };
        let initialized =
            lacking(
                "ContainersNotInitialized",
                "incomplete",
                &|slot, status| match slot.type_ {
                    _ if worker.initialized => false,
                    ContainerType::Init => slot.exit_code() != Some(0),
                    ContainerType::Sidecar => status.started != Some(true),
                    ContainerType::App => false,
                },
            );
        let containers_ready = match worker.phase() {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            _ => lacking("ContainersNotReady", "unready", &|slot, status| {
                slot.type_ != ContainerType::Init && !status.ready
            }),
        };
        let ready = containers_ready
            .clone()
            .or_else(|| unmet_readiness_gates(pod));

        let mut conditions = Vec::new();
        if self.version().is(Fact::ReportsSandboxCondition) {
            let has_sandbox = !worker.finished && shows_sandbox(worker);
            conditions.push((
                "PodReadyToStartContainers",
                if has_sandbox {
                    None
                } else {
                    Some(("", String::new()))
                },
            ));
        }
        conditions.extend([
            ("Initialized", initialized),
            ("Ready", ready),
            ("ContainersReady", containers_ready),
            ("PodScheduled", None),
        ]);
        conditions
    }
}

/// The fields of a pod's status that must change, as a strategic merge patch has them.
#[derive(Default)]
struct Changes(Map<String, Value>);

impl Changes {
    fn set(&mut self, field: &str, value: Value) {
        self.0.insert(field.to_owned(), value);
    }

    fn set_text(&mut self, field: &str, old: &Option<String>, new: &str) {
        if old.as_deref() != Some(new) {
            self.set(field, new.into());
        }
    }

    fn set_statuses(
        &mut self,
        field: &str,
        old: &Option<Vec<ContainerStatus>>,
        new: &[ContainerStatus],
    ) {
        if old.as_deref().unwrap_or_default() != new {
            self.set(field, json!(new));
        }
    }

    /// If the address in `field` changes, makes it the only entry of `list`. That list merges, so
    /// the `old` one must be deleted by name.
    fn copy_to_list(&mut self, field: &str, list: &str, old: &Option<String>) {
        let Some(new) = self.0.get(field) else { return };
        let mut entries = vec![json!({"ip": new})];
        if let Some(old) = old {
            entries.push(json!({"ip": old, "$patch": "delete"}));
        }
        self.set(list, entries.into());
    }

    /// The patch for exactly this pod, if anything changes.
    fn into_patch(self, pod: &Pod) -> Option<Value> {
        if self.0.is_empty() {
            return None;
        }
        // `json!` would copy the changes.
        Some(Value::from_iter([
            ("metadata", json!({"uid": pod.uid_str()})),
            ("status", self.0.into()),
        ]))
    }
}

fn unmet_readiness_gates(pod: &Pod) -> WhyFalse {
    let mut unmet = Vec::new();
    for gate in pod.pod_spec().readiness_gates.iter().flatten() {
        let kind = &gate.condition_type;
        match pod
            .condition(kind)
            .map(|condition| condition.status.as_str())
        {
            Some("True") => {}
            Some(status) => unmet.push(format!(
                "the status of pod readiness gate \"{kind}\" is not \"True\", but {status}"
            )),
            None => unmet.push(format!(
                "corresponding condition of pod readiness gate \"{kind}\" does not exist."
            )),
        }
    }
    if unmet.is_empty() {
        None
    } else {
        Some(("ReadinessGatesNotReady", unmet.join(", ")))
    }
}

/// Whether the status may show the sandbox yet. A real kubelet makes the sandbox, pulls and starts
/// in one go, and reports only afterwards.
fn shows_sandbox(worker: &Worker) -> bool {
    let is_past_pull = |slot: &Slot| slot.starts > 0 || matches!(slot.stage, Stage::Waiting { .. });
    matches!(worker.sandbox, Sandbox::Ready) && worker.slots.iter().any(is_past_pull)
}

/// The entry of a strategic merge patch that gives `pod` this condition, unless it has it.
fn changed_condition(pod: &Pod, kind: &str, why_false: WhyFalse, now: Timestamp) -> Option<Value> {
    let (status, reason, message) = match &why_false {
        Some((reason, message)) => ("False", *reason, message.as_str()),
        None => ("True", "", ""),
    };
    if let Some(old) = pod.condition(kind)
        && old.status == status
        && old.reason.as_deref().unwrap_or_default() == reason
        && old.message.as_deref().unwrap_or_default() == message
    {
        return None;
    }
    Some(crate::pod::condition_entry(
        pod,
        kind,
        status,
        (reason, message),
        now,
    ))
}

fn container_status(worker: &Worker, spec: &Container, slot: &Slot) -> ContainerStatus {
    let waiting = |reason: &str, message: &str| ContainerState {
        waiting: Some(ContainerStateWaiting {
            reason: Some(reason.to_owned()),
            message: (!message.is_empty()).then(|| message.to_owned()),
        }),
        ..ContainerState::default()
    };
    let ended = |how: Option<&ContainerStateTerminated>| ContainerState {
        terminated: how.cloned(),
        ..ContainerState::default()
    };
    let mut last = slot.last.as_deref();
    let (state, id) = match &slot.stage {
        Stage::Running(process) => {
            let running = Some(ContainerStateRunning {
                started_at: Some(meta::time(process.started)),
            });
            (
                ContainerState {
                    running,
                    ..ContainerState::default()
                },
                Some(format!("cri-o://{}", process.id)),
            )
        }
        Stage::Ended { how, .. } => (ended(Some(how)), how.container_id.clone()),
        // The pod has ended while the container waited for a restart, so its last exit is its final
        // state.
        _ if worker.finished && last.is_some() => (
            ended(last.take()),
            slot.last.as_ref().and_then(|how| how.container_id.clone()),
        ),
        // The pod has ended before the container ever ran, and not because an init container
        // failed.
        _ if worker.finished
            && worker
                .slots
                .iter()
                .all(|slot| slot.exit_code().is_none_or(|code| code == 0)) =>
        {
            let how = ContainerStateTerminated {
                exit_code: 137,
                reason: Some("ContainerStatusUnknown".to_owned()),
                message: Some(
                    "The container could not be located when the pod was terminated".to_owned(),
                ),
                ..ContainerStateTerminated::default()
            };
            (ended(Some(&how)), None)
        }
        Stage::Waiting {
            reason, message, ..
        } => (
            waiting(reason, message),
            last.and_then(|how| how.container_id.clone()),
        ),
        Stage::Idle | Stage::Pulling { .. } => {
            let has_init = worker
                .slots
                .first()
                .is_some_and(|first| first.type_ != ContainerType::App);
            (
                waiting(
                    if has_init {
                        "PodInitializing"
                    } else {
                        "ContainerCreating"
                    },
                    "",
                ),
                None,
            )
        }
    };
    let image = slot
        .process()
        .map(|process| &process.image)
        .or(spec.image.as_ref())
        .cloned()
        .unwrap_or_default();
    ContainerStatus {
        name: spec.name.clone(),
        image_id: if id.is_some() {
            image.clone()
        } else {
            String::new()
        },
        image,
        container_id: id,
        ready: if slot.type_ == ContainerType::Init {
            slot.exit_code() == Some(0)
        } else {
            slot.process().is_some_and(|process| process.is_ready())
        },
        started: Some(slot.process().is_some_and(|process| process.has_started())),
        restart_count: (slot.starts - 1).max(0),
        state: Some(state),
        last_state: Some(ended(last)),
        ..ContainerStatus::default()
    }
}
