//! Tells the API what has become of each pod, and deletes those that have finished terminating.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
    Pod, PodStatus,
};
use serde_json::{Map, Value, json};

use super::Kubelet;
use super::worker::{Sandbox, Slot, Stage, Worker};
use crate::host::Found;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key};
use crate::pod::{MIRROR_ANNOTATION, Part, PodExt};
use crate::version::Fact;

/// Why a condition is false: its reason and message.
type Lack = Option<(&'static str, String)>;

const DISRUPTED: &str = "DisruptionTarget";

impl Kubelet {
    pub(super) async fn report(&self, key: Key) -> ApiResult {
        // Joining the network again reports every pod.
        if !self.machine.is_connected() {
            return Ok(());
        }
        let in_api = self.pods.get(&key).filter(|pod| pod.node_name() == Some(&self.machine.name));
        let from_file =
            self.workers.lock().get(&key).filter(|worker| worker.is_static).map(|worker| worker.pod.clone());
        let mirrored =
            from_file.is_some() || in_api.as_ref().is_some_and(|pod| pod.annotation(MIRROR_ANNOTATION).is_some());
        if mirrored && !self.keep_mirror(&key, from_file, in_api.as_deref()).await? {
            return Ok(());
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
            self.api.delete::<Pod>(&key, Deletion { grace_seconds: Some(0), ..Deletion::of(&*pod) }).await?;
        }
        Ok(())
    }

    /// What must change in the status of `pod`, if anything.
    fn status_patch(&self, worker: &Worker, pod: &Pod) -> Option<Value> {
        // The end of a pod is final, whoever declared it.
        if worker.settled || (pod.has_ended() && !worker.finished && !worker.is_static) {
            return None;
        }
        // The real kubelet's report has more to say than ours.
        if worker.found == Some(Found::Stuck) || (worker.found == Some(Found::Ready) && pod.is_ready()) {
            return None;
        }
        let none = PodStatus::default();
        let now = self.context.clock.now();
        let old = pod.status.as_ref().unwrap_or(&none);
        let mut changes = Map::new();
        let mut set = |name: &str, old: Option<&str>, new: Option<&str>| {
            if old != new && new.is_some() {
                changes.insert(name.to_owned(), new.into());
            }
        };
        let failure = worker.failure.as_ref().filter(|_| worker.finished);
        let host_ip = self.machine.reported_address();
        let pod_ip = worker.address.filter(|_| shows_sandbox(worker)).map(|address| address.to_string());
        let on_host = (pod.pod_spec().host_network == Some(true)).then(|| host_ip.clone());
        let pod_ip = on_host.or(pod_ip);
        set("phase", old.phase.as_deref(), Some(worker.phase()).filter(|_| worker.is_static || !pod.has_ended()));
        set("reason", old.reason.as_deref(), failure.map(|failure| &*failure.reason));
        set("message", old.message.as_deref(), failure.map(|failure| &*failure.message));
        // A pod that was refused has nothing more to show.
        if failure.is_none() || old.host_ip.is_some() {
            set("hostIP", old.host_ip.as_deref(), Some(&host_ip));
            set("podIP", old.pod_ip.as_deref(), pod_ip.as_deref());
            for (one, list, earlier) in [("hostIP", "hostIPs", &old.host_ip), ("podIP", "podIPs", &old.pod_ip)] {
                if let Some(ip) = changes.get(one).cloned() {
                    let stale = earlier.iter().map(|ip| json!({"ip": ip, "$patch": "delete"}));
                    changes.insert(list.to_owned(), [json!({"ip": ip})].into_iter().chain(stale).collect());
                }
            }
            let statuses: Vec<_> =
                worker.containers().map(|(spec, slot)| container_status(worker, spec, slot)).collect();
            let (init, apps) = statuses.split_at(worker.slots.iter().filter(|slot| slot.part != Part::App).count());
            let lists = [
                ("initContainerStatuses", &old.init_container_statuses, init),
                ("containerStatuses", &old.container_statuses, apps),
            ];
            for (name, old, new) in lists {
                if old.as_deref().unwrap_or_default() != new {
                    changes.insert(name.to_owned(), json!(new));
                }
            }
            let conditions = self.conditions(worker, pod, &statuses);
            let mut conditions: Vec<_> =
                conditions.into_iter().filter_map(|(kind, lack)| changed_condition(pod, kind, lack, now)).collect();
            if worker.is_preempted && self.version().is(Fact::MarksPreemptedPods) && pod.condition(DISRUPTED).is_none()
            {
                let why = ("TerminationByKubelet", "Pod was preempted by Kubelet to accommodate a critical pod.");
                conditions.push(crate::pod::condition_entry(pod, DISRUPTED, "True", why, now));
            }
            if !conditions.is_empty() {
                changes.insert("conditions".to_owned(), conditions.into());
            }
        }
        if old.start_time.is_none() {
            changes.insert("startTime".to_owned(), json!(meta::time(worker.start_time)));
        }
        let reports_generation = self.version().is(Fact::ReportsPodGeneration) && !worker.is_static;
        if reports_generation && old.observed_generation != pod.metadata.generation {
            changes.insert("observedGeneration".to_owned(), json!(pod.metadata.generation));
        }
        // `json!` would copy the changes.
        let metadata = ("metadata", json!({"uid": pod.uid_str()}));
        (!changes.is_empty()).then(|| Value::from_iter([metadata, ("status", changes.into())]))
    }

    fn conditions(&self, worker: &Worker, pod: &Pod, statuses: &[ContainerStatus]) -> Vec<(&'static str, Lack)> {
        let lacking = |reason, what: &str, counts: &dyn Fn(&Slot, &ContainerStatus) -> bool| {
            let members = worker.slots.iter().zip(statuses).filter(|(slot, status)| counts(slot, status));
            let names: Vec<_> = members.map(|(_, status)| status.name.as_str()).collect();
            (!names.is_empty()).then(|| (reason, format!("containers with {what} status: [{}]", names.join(" "))))
        };
        let initialized = lacking("ContainersNotInitialized", "incomplete", &|slot, status| match slot.part {
            _ if worker.initialized => false,
            Part::Init => slot.exit_code() != Some(0),
            Part::Sidecar => status.started != Some(true),
            Part::App => false,
        });
        let containers_ready = match worker.phase() {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            _ => lacking("ContainersNotReady", "unready", &|slot, status| slot.part != Part::Init && !status.ready),
        };
        let gates = pod.pod_spec().readiness_gates.iter().flatten().filter_map(|gate| {
            let kind = &gate.condition_type;
            match pod.condition(kind).map(|condition| condition.status.as_str()) {
                Some("True") => None,
                Some(status) => {
                    Some(format!("the status of pod readiness gate \"{kind}\" is not \"True\", but {status}"))
                }
                None => Some(format!("corresponding condition of pod readiness gate \"{kind}\" does not exist.")),
            }
        });
        let gates = Some(gates.collect::<Vec<_>>().join(", ")).filter(|unmet| !unmet.is_empty());
        let ready = containers_ready.clone().or(gates.map(|unmet| ("ReadinessGatesNotReady", unmet)));
        let no_sandbox = (worker.finished || !shows_sandbox(worker)).then(|| ("", String::new()));
        let sandbox =
            self.version().is(Fact::ReportsSandboxCondition).then_some(("PodReadyToStartContainers", no_sandbox));
        let always = [
            ("Initialized", initialized),
            ("Ready", ready),
            ("ContainersReady", containers_ready),
            ("PodScheduled", None),
        ];
        sandbox.into_iter().chain(always).collect()
    }
}

/// A real kubelet makes the sandbox, pulls and starts in one go, and reports only afterwards.
fn shows_sandbox(worker: &Worker) -> bool {
    let is_past_pull = |slot: &Slot| slot.starts > 0 || matches!(slot.stage, Stage::Waiting { .. });
    matches!(worker.sandbox, Sandbox::Ready) && worker.slots.iter().any(is_past_pull)
}

/// The entry of a strategic merge patch that gives `pod` this condition, unless it has it.
fn changed_condition(pod: &Pod, kind: &str, lack: Lack, now: Timestamp) -> Option<Value> {
    let (status, reason, message) =
        lack.as_ref().map_or(("True", "", ""), |(reason, message)| ("False", reason, message));
    let same = pod.condition(kind).is_some_and(|old| {
        (&*old.status, old.reason.as_deref().unwrap_or_default(), old.message.as_deref().unwrap_or_default())
            == (status, reason, message)
    });
    (!same).then(|| crate::pod::condition_entry(pod, kind, status, (reason, message), now))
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
            let running = Some(ContainerStateRunning { started_at: Some(meta::time(process.started)) });
            (ContainerState { running, ..ContainerState::default() }, Some(format!("cri-o://{}", process.id)))
        }
        Stage::Ended { how, .. } => (ended(Some(how)), how.container_id.clone()),
        _ if worker.finished && last.is_some() => {
            (ended(last.take()), slot.last.as_ref().and_then(|how| how.container_id.clone()))
        }
        _ if worker.finished && worker.slots.iter().all(|slot| slot.exit_code().is_none_or(|code| code == 0)) => {
            let how = ContainerStateTerminated {
                exit_code: 137,
                reason: Some("ContainerStatusUnknown".to_owned()),
                message: Some("The container could not be located when the pod was terminated".to_owned()),
                ..ContainerStateTerminated::default()
            };
            (ended(Some(&how)), None)
        }
        Stage::Waiting { reason, message, .. } => {
            (waiting(reason, message), last.and_then(|how| how.container_id.clone()))
        }
        Stage::Idle | Stage::Pulling { .. } => {
            let has_init = worker.slots.first().is_some_and(|first| first.part != Part::App);
            (waiting(if has_init { "PodInitializing" } else { "ContainerCreating" }, ""), None)
        }
    };
    let image = slot.process().map(|process| &process.image).or(spec.image.as_ref()).cloned().unwrap_or_default();
    ContainerStatus {
        name: spec.name.clone(),
        image_id: if id.is_some() { image.clone() } else { String::new() },
        image,
        container_id: id,
        ready: if slot.part == Part::Init {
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
