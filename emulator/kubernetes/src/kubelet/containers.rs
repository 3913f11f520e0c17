//! Starts, restarts and stops the containers of a pod, in their order.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, Pod};
use tokio::time::Instant;

use super::Kubelet;
use super::environment::Unmet;
use super::sync::CACHE_WAIT;
use super::worker::{Stage, Worker};
use crate::machinery::Backoff;
use crate::machinery::meta::{self, Meta};
use crate::pod::{self, Part, PodExt};

pub(super) const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(300));
/// A container that ran for this long starts its backoff afresh.
const FORGIVEN_AFTER: Duration = Duration::from_secs(600);
/// How long the kubelet takes to act on an exit.
const NOTICE: Duration = Duration::from_secs(1);
/// Even a pod that is deleted by force gets this long to stop.
const SHORTEST_GRACE: Duration = Duration::from_secs(2);

/// A container of a pod.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub pod: &'a Arc<Pod>,
    pub index: usize,
    pub part: Part,
    pub spec: &'a Container,
}

pub(super) fn members(pod: &Arc<Pod>) -> impl Iterator<Item = Member<'_>> {
    pod::containers(pod.pod_spec()).enumerate().map(move |(index, (part, spec))| Member { pod, index, part, spec })
}

pub(super) fn grace_period(pod: &Pod) -> Duration {
    let seconds = pod.metadata.deletion_grace_period_seconds.or(pod.pod_spec().termination_grace_period_seconds);
    Duration::from_secs(seconds.unwrap_or(30).clamp(0, 1 << 30).unsigned_abs()).max(SHORTEST_GRACE)
}

impl Kubelet {
    pub(super) fn container_event(&self, member: Member<'_>, kind: &'static str, reason: &str, message: String) {
        let list = if member.part == Part::App { "containers" } else { "initContainers" };
        let mut object = meta::reference(&**member.pod);
        object.field_path = Some(format!("spec.{list}{{{}}}", member.spec.name));
        self.recorder.record(object, kind, reason, message, None);
    }

    /// Notes exits and acts on probes. It says whether a container has ended.
    pub(super) fn observe_containers(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let mut ended = false;
        let is_wanted = worker.kill_at.is_none();
        let always_restarts = pod.pod_spec().restart_policy.as_deref().is_none_or(|policy| policy == "Always");
        for (member, slot) in members(&pod).zip(&mut worker.slots) {
            let Stage::Running(process) = &mut slot.stage else { continue };
            let name = &member.spec.name;
            let cause = if member.spec.image.as_ref() != Some(&process.image) {
                Some(format!("Container {name} definition changed, will be restarted"))
            } else if let Some((_, probe)) = process.fails_probe.filter(|(at, _)| self.is_due(&pod, *at)) {
                process.fails_probe = None;
                self.container_event(member, "Warning", "Unhealthy", format!("{probe} probe failed"));
                Some(format!("Container {name} failed {} probe, will be restarted", probe.to_lowercase()))
            } else {
                process.condemned.take()
            };
            if let Some(cause) = cause.filter(|_| !process.is_stopping()) {
                self.container_event(member, "Normal", "Killing", cause);
                process.stop(Instant::now() + grace_period(&pod));
            }
            process.changes().for_each(|at| _ = self.is_due(&pod, at));
            let Some(exit) = process.exit.take_if(|exit| self.is_due(&pod, exit.at)) else { continue };
            let should_last = match member.part {
                Part::Init => always_restarts && exit.how.code != 0,
                Part::App => always_restarts,
                Part::Sidecar => true,
            };
            let is_replaced = member.spec.image.as_ref() != Some(&process.image);
            let crashed = should_last && is_wanted && !is_replaced && !exit.how.by_fault;
            self.context.machines.program_ended(&pod.key(), name, crashed.then_some(exit.how.code));
            if process.since.elapsed() > FORGIVEN_AFTER {
                slot.restarts = 0;
            }
            let how = ContainerStateTerminated {
                exit_code: exit.how.code,
                reason: Some(exit.how.reason().to_owned()),
                message: exit.how.message,
                container_id: Some(format!("cri-o://{}", process.id)),
                started_at: Some(meta::time(process.started)),
                finished_at: Some(meta::time(self.context.clock.now())),
                ..ContainerStateTerminated::default()
            };
            slot.stage = Stage::Ended { how: Box::new(how), at: exit.at };
            ended = true;
        }
        ended
    }

    /// Init containers run one by one, and each sidecar must have started before the next. It says whether any started.
    pub(super) fn start_containers(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let mut any = false;
        for member in members(&pod) {
            worker.initialized |= member.part == Part::App;
            any |= self.step(worker, member);
            let slot = &worker.slots[member.index];
            let done = match member.part {
                Part::Init => slot.exit_code() == Some(0),
                Part::Sidecar => slot.process().is_some_and(|process| process.has_started()),
                Part::App => true,
            };
            if !done && !worker.initialized {
                break;
            }
        }
        any
    }

    /// Takes a container as far towards running as it can go now, and says whether it has just started.
    fn step(&self, worker: &mut Worker, member: Member<'_>) -> bool {
        let again = worker.slots[member.index].exit_code().is_some_and(|code| worker.restarts(member.part, code));
        let slot = &mut worker.slots[member.index];
        match slot.stage {
            Stage::Ended { at, .. } if again && self.is_due(member.pod, at + NOTICE) => {
                if let Stage::Ended { how, .. } = std::mem::replace(&mut slot.stage, Stage::Idle) {
                    slot.last = Some(how);
                }
                slot.restarts += 1;
                if slot.restarts > 1 {
                    slot.stage = self.back_off(member, at, BACKOFF.after(slot.restarts - 2));
                }
            }
            Stage::Running(_) | Stage::Ended { .. } => return false,
            _ => {}
        }
        if !self.obtain_image(slot, member) {
            return false;
        }
        let stage = match self.launch(worker, member) {
            Ok(process) => {
                worker.slots[member.index].starts += 1;
                process.changes().for_each(|at| _ = self.is_due(member.pod, at));
                process.exit.iter().for_each(|exit| self.wake_at(member.pod, exit.at));
                worker.slots[member.index].stage = Stage::Running(Box::new(process));
                return true;
            }
            Err((reason, Unmet::Because(message))) => {
                self.container_event(member, "Warning", "Failed", format!("Error: {message}"));
                Stage::Waiting { reason, message, until: self.next_try() }
            }
            Err((_, Unmet::NotYetKnown)) => Stage::Waiting {
                reason: "ContainerCreating",
                message: String::new(),
                until: Instant::now() + CACHE_WAIT,
            },
        };
        if let Stage::Waiting { until, .. } = stage {
            self.wake_at(member.pod, until);
        }
        worker.slots[member.index].stage = stage;
        false
    }

    fn back_off(&self, member: Member<'_>, since: Instant, delay: Duration) -> Stage {
        let name = &member.spec.name;
        let pod = member.pod;
        let pod = format!("{}_{}({})", pod.name_str(), pod.namespace_str(), pod.uid_str());
        let event = format!("Back-off restarting failed container {name} in pod {pod}");
        self.container_event(member, "Warning", "BackOff", event);
        let message = format!("back-off {} restarting failed container={name} pod={pod}", go_duration(delay));
        Stage::Waiting { reason: "CrashLoopBackOff", message, until: since + delay }
    }

    /// Asks containers to stop: sidecars last and in reverse, and all of them by the end of the grace period.
    pub(super) fn stop_containers(&self, worker: &mut Worker) {
        let pod = worker.pod.clone();
        let now = Instant::now();
        let hurried = worker.withdrawn && !worker.is_static
            || worker.failure.as_ref().is_some_and(|failure| failure.reason == "Evicted");
        let grace = if hurried { SHORTEST_GRACE } else { grace_period(&pod) };
        let kill_at = *worker.kill_at.insert(worker.kill_at.map_or(now + grace, |earlier| earlier.min(now + grace)));
        let mut later_one_runs = false;
        for member in members(&pod).collect::<Vec<_>>().into_iter().rev() {
            let Stage::Running(process) = &mut worker.slots[member.index].stage else { continue };
            if member.part != Part::Sidecar || !later_one_runs || self.is_due(&pod, kill_at) {
                if !process.is_stopping() {
                    self.container_event(
                        member,
                        "Normal",
                        "Killing",
                        format!("Stopping container {}", member.spec.name),
                    );
                }
                self.wake_at(&pod, process.stop(kill_at));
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
