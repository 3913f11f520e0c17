//! Starts, restarts and stops the containers of a pod, in their order.
//!
//! Init containers run one by one, each sidecar must have started before the next container, and
//! the app containers start together. A container that exits is restarted as its pod's policy says:
//! at once the first time, and then with a backoff. On a stop the sidecars go last, in reverse
//! order. Nothing here waits: each step does what is due, and sets a timer for the pod's next sync.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_manager.go`,
//! `kuberuntime_container.go`, `kuberuntime_termination_order.go`.
//!
//! Differences: there are no ephemeral containers, no in-place resize and no per-container restart
//! rules.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, Pod};
use tokio::time::Instant;

use super::Kubelet;
use super::environment::Obstacle;
use super::process::{Exit, Process, StartFailure};
use super::sync::CACHE_WAIT;
use super::worker::{Slot, Stage, Worker};
use crate::machinery::Backoff;
use crate::machinery::meta::{self, Meta};
use crate::pod::{self, ContainerType, PodExt};

/// The backoff of a container that keeps exiting, and of a pull that keeps failing.
pub(super) const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(300));
/// A container that ran for this long starts its backoff afresh.
const BACKOFF_RESET: Duration = Duration::from_secs(600);
/// How long the kubelet takes to act on an exit.
const EXIT_NOTICED_AFTER: Duration = Duration::from_secs(1);
/// Even a pod that is deleted by force gets this long to stop.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);

/// Seconds as a duration. A timer at the upper limit never fires, and a longer one could overflow
/// an instant.
pub(super) fn bounded_seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds.clamp(0, 1 << 30).unsigned_abs())
}

/// A container of a pod.
#[derive(Clone, Copy)]
pub(super) struct PodContainer<'a> {
    pub pod: &'a Arc<Pod>,
    /// Its position among all the pod's containers, and so that of its slot.
    pub index: usize,
    pub type_: ContainerType,
    pub spec: &'a Container,
}

pub(super) fn containers_of(pod: &Arc<Pod>) -> impl Iterator<Item = PodContainer<'_>> {
    pod::containers(pod.pod_spec())
        .enumerate()
        .map(move |(index, (type_, spec))| PodContainer {
            pod,
            index,
            type_,
            spec,
        })
}

pub(super) fn grace_period(pod: &Pod) -> Duration {
    let seconds = pod
        .metadata
        .deletion_grace_period_seconds
        .or(pod.pod_spec().termination_grace_period_seconds);
    bounded_seconds(seconds.unwrap_or(30)).max(SHORTEST_GRACE)
}

impl Kubelet {
    pub(super) fn container_event(
        &self,
        container: PodContainer<'_>,
        kind: &'static str,
        reason: &str,
        message: String,
    ) {
        let list = if container.type_ == ContainerType::App {
            "containers"
        } else {
            "initContainers"
        };
        let mut object = meta::reference(&**container.pod);
        object.field_path = Some(format!("spec.{list}{{{}}}", container.spec.name));
        self.recorder.record(object, kind, reason, message, None);
    }

    /// Acts on failed probes and changed images, and notes exits. Returns whether a container has
    /// ended.
    pub(super) fn observe_containers(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let mut ended = false;
        let is_pod_stopping = worker.kill_at.is_some();
        for (container, slot) in containers_of(&pod).zip(&mut worker.slots) {
            let Stage::Running(process) = &mut slot.stage else {
                continue;
            };
            if let Some(cause) = self.take_reason_to_kill(container, process)
                && !process.is_stopping()
            {
                tracing::debug!(
                    pod = %pod.key(),
                    container = %container.spec.name,
                    %cause,
                    "killing the container"
                );
                self.container_event(container, "Normal", "Killing", cause);
                process.stop(Instant::now() + grace_period(&pod));
            }
            self.wake_at_probe_results(&pod, process);
            let Some(exit) = process
                .exit
                .take_if(|exit| self.wait_until(&pod, exit.at).is_over())
            else {
                continue;
            };
            if process.since.elapsed() > BACKOFF_RESET {
                slot.restarts = 0;
            }
            slot.stage = self.note_exit(container, process, exit, is_pod_stopping);
            ended = true;
        }
        ended
    }

    /// Why a running container must be killed, if it must. A failed probe is reported only once.
    fn take_reason_to_kill(
        &self,
        container: PodContainer<'_>,
        process: &mut Process,
    ) -> Option<String> {
        let name = &container.spec.name;
        if container.spec.image.as_ref() != Some(&process.image) {
            return Some(format!(
                "Container {name} definition changed, will be restarted"
            ));
        }
        if let Some((at, probe)) = process.fails_probe
            && self.wait_until(container.pod, at).is_over()
        {
            process.fails_probe = None;
            self.container_event(
                container,
                "Warning",
                "Unhealthy",
                format!("{probe} probe failed"),
            );
            return Some(format!(
                "Container {name} failed {} probe, will be restarted",
                probe.to_lowercase()
            ));
        }
        process.kill_reason.take()
    }

    /// Has the pod synced again whenever a scripted probe of `process` comes to another result.
    fn wake_at_probe_results(&self, pod: &Pod, process: &Process) {
        for at in process.probe_changes().filter(|at| *at > Instant::now()) {
            self.wake_at(pod, at);
        }
    }

    /// Records a container's exit, and gives the stage that it is in from then on.
    fn note_exit(
        &self,
        container: PodContainer<'_>,
        process: &Process,
        exit: Exit,
        is_pod_stopping: bool,
    ) -> Stage {
        let PodContainer { pod, spec, .. } = container;
        let code = exit.how.code;
        tracing::debug!(
            pod = %pod.key(),
            container = %spec.name,
            code,
            reason = exit.how.reason(),
            "the container has exited"
        );
        let always_restarts = pod::restarts_always(pod.pod_spec());
        let should_last = match container.type_ {
            ContainerType::Init => always_restarts && code != 0,
            ContainerType::App => always_restarts,
            ContainerType::Sidecar => true,
        };
        let is_replaced = spec.image.as_ref() != Some(&process.image);
        let has_crashed = should_last && !is_pod_stopping && !is_replaced && !exit.how.by_fault;
        self.context
            .machines
            .program_ended(&pod.key(), &spec.name, has_crashed.then_some(code));
        let how = ContainerStateTerminated {
            exit_code: code,
            reason: Some(exit.how.reason().to_owned()),
            message: exit.how.message,
            container_id: Some(format!("cri-o://{}", process.id)),
            started_at: Some(meta::time(process.started)),
            finished_at: Some(meta::time(self.context.clock.now())),
            ..ContainerStateTerminated::default()
        };
        Stage::Ended {
            how: Box::new(how),
            at: exit.at,
        }
    }

    /// Starts each container whose turn has come. Returns whether any has started.
    pub(super) fn start_containers(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let mut any = false;
        for container in containers_of(&pod) {
            worker.initialized |= container.type_ == ContainerType::App;
            any |= self.step(worker, container);
            let slot = &worker.slots[container.index];
            let done = match container.type_ {
                ContainerType::Init => slot.exit_code() == Some(0),
                ContainerType::Sidecar => {
                    slot.process().is_some_and(|process| process.has_started())
                }
                ContainerType::App => true,
            };
            if !done && !worker.initialized {
                break;
            }
        }
        any
    }

    /// Takes a container as far towards running as it can go now. Returns whether it has just
    /// started.
    fn step(&self, worker: &mut Worker, container: PodContainer<'_>) -> bool {
        let restarts = worker.slots[container.index]
            .exit_code()
            .is_some_and(|code| worker.restarts(container.type_, code));
        let slot = &mut worker.slots[container.index];
        match slot.stage {
            Stage::Ended { at, .. }
                if restarts
                    && self
                        .wait_until(container.pod, at + EXIT_NOTICED_AFTER)
                        .is_over() =>
            {
                self.prepare_restart(slot, container, at);
            }
            Stage::Running(_) | Stage::Ended { .. } => return false,
            _ => {}
        }
        if !self.obtain_image(slot, container) {
            return false;
        }
        let launched = self.launch(worker, container);
        let slot = &mut worker.slots[container.index];
        match launched {
            Ok(process) => {
                tracing::debug!(
                    pod = %container.pod.key(),
                    container = %container.spec.name,
                    earlier_starts = slot.starts,
                    "started the container"
                );
                slot.starts += 1;
                self.wake_at_probe_results(container.pod, &process);
                if let Some(exit) = &process.exit {
                    self.wake_at(container.pod, exit.at);
                }
                slot.stage = Stage::Running(Box::new(process));
                true
            }
            Err(failure) => {
                slot.stage = self.wait_after_failed_start(container, failure);
                false
            }
        }
    }

    /// Makes a container that ended at `ended_at` ready to start again. Only its first restart has
    /// no backoff.
    fn prepare_restart(&self, slot: &mut Slot, container: PodContainer<'_>, ended_at: Instant) {
        if let Stage::Ended { how, .. } = std::mem::replace(&mut slot.stage, Stage::Idle) {
            slot.last = Some(how);
        }
        slot.restarts += 1;
        tracing::debug!(
            pod = %container.pod.key(),
            container = %container.spec.name,
            in_a_row = slot.restarts,
            "restarting the container, as the restart policy asks"
        );
        if slot.restarts > 1 {
            slot.stage = self.back_off(container, ended_at, BACKOFF.after(slot.restarts - 2));
        }
    }

    fn wait_after_failed_start(&self, container: PodContainer<'_>, failure: StartFailure) -> Stage {
        let (reason, message, until) = match failure.cause {
            Obstacle::Failure(message) => {
                tracing::debug!(
                    pod = %container.pod.key(),
                    container = %container.spec.name,
                    cause = %message,
                    "cannot start the container, and will try again"
                );
                self.container_event(container, "Warning", "Failed", format!("Error: {message}"));
                (failure.reason, message, self.next_try())
            }
            Obstacle::CacheNotSynced => (
                "ContainerCreating",
                String::new(),
                Instant::now() + CACHE_WAIT,
            ),
        };
        self.wake_at(container.pod, until);
        Stage::Waiting {
            reason,
            message,
            until,
        }
    }

    fn back_off(&self, container: PodContainer<'_>, since: Instant, delay: Duration) -> Stage {
        let name = &container.spec.name;
        let pod = container.pod;
        tracing::debug!(
            pod = %pod.key(),
            container = %name,
            ?delay,
            "backing off before the restart"
        );
        let pod = format!(
            "{}_{}({})",
            pod.name_str(),
            pod.namespace_str(),
            pod.uid_str()
        );
        let event = format!("Back-off restarting failed container {name} in pod {pod}");
        self.container_event(container, "Warning", "BackOff", event);
        let message = format!(
            "back-off {} restarting failed container={name} pod={pod}",
            go_duration(delay)
        );
        Stage::Waiting {
            reason: "CrashLoopBackOff",
            message,
            until: since + delay,
        }
    }

    /// Asks containers to stop: sidecars last and in reverse, and all of them by the end of the
    /// grace period.
    pub(super) fn stop_containers(&self, worker: &mut Worker) {
        let pod = worker.pod.clone();
        let is_force_deleted = worker.withdrawn && !worker.is_static;
        let is_evicted = worker
            .failure
            .as_ref()
            .is_some_and(|failure| failure.reason == "Evicted");
        let grace = if is_force_deleted || is_evicted {
            SHORTEST_GRACE
        } else {
            grace_period(&pod)
        };
        // A later request can shorten the grace period, but never extend it.
        let deadline = Instant::now() + grace;
        let kill_at = worker
            .kill_at
            .map_or(deadline, |earlier| earlier.min(deadline));
        worker.kill_at = Some(kill_at);
        let mut later_one_runs = false;
        for container in containers_of(&pod).collect::<Vec<_>>().into_iter().rev() {
            let Stage::Running(process) = &mut worker.slots[container.index].stage else {
                continue;
            };
            let waits_for_later_ones = container.type_ == ContainerType::Sidecar && later_one_runs;
            if !waits_for_later_ones || self.wait_until(&pod, kill_at).is_over() {
                if !process.is_stopping() {
                    tracing::debug!(
                        pod = %pod.key(),
                        container = %container.spec.name,
                        ?grace,
                        "stopping the container, as its pod is ending"
                    );
                    self.container_event(
                        container,
                        "Normal",
                        "Killing",
                        format!("Stopping container {}", container.spec.name),
                    );
                }
                let ends_at = process.stop(kill_at);
                self.wake_at(&pod, ends_at);
            }
            later_one_runs = true;
        }
    }
}

/// Whole seconds as Go prints them: `10s`, `1m20s`, `5m0s`.
fn go_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds => format!("{}m{}s", seconds / 60, seconds % 60),
    }
}
