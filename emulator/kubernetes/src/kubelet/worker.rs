//! What the kubelet knows of one pod and its containers.
//!
//! A [`Worker`] is only state, which [`sync`](super::sync) moves on and [`report`](super::report)
//! reads. It has a [`Slot`] for each container, which lasts across that container's restarts. The
//! state is lost at a reboot, so a new worker takes the restart counts and last exits from the
//! pod's status in the API.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/pod_workers.go`, `kubelet_pods.go`.

use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod};
use tokio::time::Instant;

use super::numa::Grant;
use super::process::Process;
use crate::host::Found;
use crate::machinery::meta;
use crate::pod::resources::Resources;
use crate::pod::{self, ContainerType, PodExt};

/// The lowest priority of a critical pod, which is that of the class `system-cluster-critical`.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

pub(super) struct Worker {
    /// The pod as it was last seen in the API, or in its file.
    pub pod: Arc<Pod>,
    pub is_static: bool,
    /// Whether the pod has gone from the API, or its file has gone or changed.
    pub withdrawn: bool,
    pub start_time: Timestamp,
    /// What the pod holds of the node, from its admission until it ends.
    pub admitted: Option<Admitted>,
    pub address: Option<Ipv4Addr>,
    pub sandbox: Sandbox,
    /// One for each container, in the order of [`pod::containers`].
    pub slots: Vec<Slot>,
    /// Whether the app containers' turn has come.
    pub initialized: bool,
    /// Why the kubelet has failed it: refused, evicted or overdue.
    pub failure: Option<Failure>,
    /// Whether the kubelet stops it to make room for a critical pod.
    pub is_preempted: bool,
    /// When its containers get killed, once they have been asked to stop.
    pub kill_at: Option<Instant>,
    /// Whether none of its containers runs, or will run again.
    pub finished: bool,
    /// Whether it had ended before this kubelet started, so that its status stays as it is.
    pub settled: bool,
    /// How a dump found it, for as long as none of its containers has changed since.
    pub found: Option<Found>,
}

/// A pod's share of its node.
pub(super) struct Admitted {
    pub request: Resources,
    pub grant: Grant,
}

/// The `reason` and the `message` in the status of a pod that the kubelet has failed.
pub(super) struct Failure {
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self {
            reason: reason.to_owned(),
            message: message.into(),
        }
    }
}

pub(super) enum Sandbox {
    Missing {
        failures: u32,
        retry_at: Option<Instant>,
    },
    WaitingForNetwork,
    Creating(Instant),
    Ready,
}

/// One container of the pod's spec, across its restarts.
pub(super) struct Slot {
    pub type_: ContainerType,
    pub stage: Stage,
    /// How the start before the present one ended.
    pub last: Option<Box<ContainerStateTerminated>>,
    pub starts: i32,
    /// Restarts and failed pulls in a row, which set the backoffs.
    pub restarts: u32,
    pub failed_pulls: u32,
}

/// Where a container is on its way from waiting to having ended.
pub(super) enum Stage {
    /// Free to start, when its turn comes.
    Idle,
    Waiting {
        reason: &'static str,
        message: String,
        until: Instant,
    },
    Pulling {
        since: Instant,
        until: Instant,
    },
    Running(Box<Process>),
    Ended {
        how: Box<ContainerStateTerminated>,
        at: Instant,
    },
}

impl Slot {
    pub fn process(&self) -> Option<&Process> {
        match &self.stage {
            Stage::Running(process) => Some(process),
            _ => None,
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match &self.stage {
            Stage::Ended { how, .. } => Some(how.exit_code),
            _ => None,
        }
    }

    /// Takes over from the status that an earlier boot left. A container that ran then has died
    /// with the machine. An init container or a sidecar starts afresh, and an app container goes by
    /// its restart policy.
    fn resume(&mut self, status: &ContainerStatus, now: Timestamp) {
        let state = status.state.clone().unwrap_or_default();
        self.last = status
            .last_state
            .as_ref()
            .and_then(|last| last.terminated.clone())
            .map(Box::new);
        let killed = state.running.map(|running| ContainerStateTerminated {
            exit_code: 255,
            reason: Some("Unknown".to_owned()),
            container_id: status.container_id.clone(),
            started_at: running.started_at,
            finished_at: Some(meta::time(now)),
            ..ContainerStateTerminated::default()
        });
        let ended = killed.or(state.terminated).map(Box::new);
        self.starts = status.restart_count + i32::from(ended.is_some() || self.last.is_some());
        match ended {
            Some(how) if self.type_ == ContainerType::App => {
                self.stage = Stage::Ended {
                    how,
                    at: Instant::now(),
                }
            }
            Some(how) => self.last = Some(how),
            None => {}
        }
    }
}

impl Worker {
    /// `reported` is the pod whose status tells what became of it before this boot.
    pub fn new(pod: Arc<Pod>, is_static: bool, reported: Option<&Pod>, now: Timestamp) -> Self {
        let status = reported.and_then(|pod| pod.status.as_ref());
        let slots = pod::containers(pod.pod_spec()).map(|(type_, container)| {
            let mut slot = Slot {
                type_,
                stage: Stage::Idle,
                last: None,
                starts: 0,
                restarts: 0,
                failed_pulls: 0,
            };
            let mut statuses = status.into_iter().flat_map(pod::container_statuses);
            if let Some(earlier) = statuses.find(|earlier| earlier.name == container.name) {
                slot.resume(earlier, now);
            }
            slot
        });
        let mut slots: Vec<_> = slots.collect();
        slots.shrink_to_fit();
        let settled = !is_static && pod.has_ended();
        Self {
            is_static,
            withdrawn: false,
            start_time: status
                .and_then(|status| status.start_time.as_ref())
                .map_or(now, |time| time.0),
            admitted: None,
            address: status.and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
            sandbox: Sandbox::Missing {
                failures: 0,
                retry_at: None,
            },
            slots,
            initialized: false,
            failure: None,
            is_preempted: false,
            kill_at: None,
            found: None,
            finished: settled,
            settled,
            pod,
        }
    }

    pub fn containers(&self) -> impl Iterator<Item = (&Container, &Slot)> + Clone {
        pod::containers(self.pod.pod_spec())
            .map(|(_, container)| container)
            .zip(&self.slots)
    }

    /// Whether a container that has exited with `code` is started again.
    pub fn restarts(&self, type_: ContainerType, code: i32) -> bool {
        match (type_, self.pod.pod_spec().restart_policy.as_deref()) {
            (ContainerType::Sidecar, _) => true,
            (_, Some("Never")) => false,
            (ContainerType::Init, _) | (_, Some("OnFailure")) => code != 0,
            (ContainerType::App, _) => true,
        }
    }

    /// Whether its app containers have all ended for good, or an init container has failed for
    /// good.
    pub fn has_ended_for_good(&self) -> bool {
        let final_code = |slot: &Slot| {
            slot.exit_code()
                .filter(|code| !self.restarts(slot.type_, *code))
        };
        let of = |type_| self.slots.iter().filter(move |slot| slot.type_ == type_);
        of(ContainerType::Init).any(|slot| final_code(slot).is_some_and(|code| code != 0))
            || of(ContainerType::App).all(|slot| final_code(slot).is_some())
    }

    pub fn is_critical(&self) -> bool {
        self.is_static || self.pod.priority() >= CRITICAL_PRIORITY
    }

    /// Fails the pod, unless it has been failed already. Its containers are stopped at its next
    /// sync.
    pub fn fail(&mut self, reason: &str, message: String) {
        self.failure
            .get_or_insert_with(|| Failure::new(reason, message));
    }

    pub fn apps_have_succeeded(&self) -> bool {
        self.slots
            .iter()
            .filter(|slot| slot.type_ == ContainerType::App)
            .all(|slot| slot.exit_code() == Some(0))
    }

    pub fn phase(&self) -> &'static str {
        let mut apps = self
            .slots
            .iter()
            .filter(|slot| slot.type_ == ContainerType::App);
        match self.finished {
            true if self.failure.is_none() && self.apps_have_succeeded() => "Succeeded",
            true => "Failed",
            false if apps.all(|slot| slot.starts > 0) => "Running",
            false => "Pending",
        }
    }
}
