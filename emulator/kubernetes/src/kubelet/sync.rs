//! Moves one pod on: admission, sandbox, containers, termination.
//!
//! A sync compares the pod's worker with the pod that should run under that name, and takes every
//! step that is due. It never waits. A step that takes time sets a timer, which brings the pod back
//! here. A new pod of the same name starts only once the old one has stopped.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/pod_workers.go`, `kubelet.go`, `active_deadline.go`.
//!
//! Differences: the kubelet gives out pod addresses itself, which a network plugin does on a real
//! node. Nothing is attached or mounted before the sandbox is made: the kubelet only checks that
//! the ConfigMaps and Secrets of the volumes exist.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::node::v1::RuntimeClass;
use kubestage_node_types::CpuSet;
use tokio::time::Instant;

use super::environment::Obstacle;
use super::worker::{Sandbox, Worker};
use super::{Kubelet, Work};
use crate::host::Found;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Backoff, Key};
use crate::pod::{MIRROR_ANNOTATION, PodExt};
use crate::version::Fact;

const MOUNT_RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(122));
/// How soon to look again at a cache that is still filling.
pub(super) const CACHE_WAIT: Duration = Duration::from_millis(100);
/// Each node has this many addresses of 10.128.0.0/9.
const ADDRESSES: u32 = 512;
/// On the machines of a dump, the ranges of this many nodes are skipped. The dump's pods often have
/// their addresses there.
const REAL_BLOCKS: u32 = 1024;

/// What [`Kubelet::wait_until`] has found.
#[derive(PartialEq)]
pub(super) enum Wait {
    Over,
    /// The pod will be synced again when the wait is over.
    TimerSet,
}

impl Wait {
    pub fn is_over(&self) -> bool {
        *self == Self::Over
    }
}

impl Kubelet {
    pub(super) fn sync(&self, key: &Key) {
        // The worker leaves the map while it moves, so that a step may look at the others.
        let mut worker = self.workers.lock().remove(key);
        let from_file = self.state.lock().static_pods.get(key).cloned();
        let online = self.state.lock().registered && self.machine.is_connected();
        let in_api = self
            .pods
            .get(key)
            .filter(|pod| online && pod.node_name() == Some(&self.machine.name));
        let is_static = from_file.is_some();
        let wanted = from_file.or_else(|| {
            in_api
                .clone()
                .filter(|pod| pod.annotation(MIRROR_ANNOTATION).is_none())
        });
        let pool = self.shared_cpus();

        if let Some(present) = &mut worker {
            match &wanted {
                Some(pod) if pod.uid_str() == present.pod.uid_str() => {
                    let is_relabelled = present.pod.label_map() != pod.label_map();
                    present.pod = pod.clone();
                    if is_relabelled {
                        self.publish(key, present);
                    }
                }
                // A kubelet that cannot hear the API server does not know that a pod has gone.
                _ => present.withdrawn |= online || present.is_static,
            }
            self.advance(key, present);
            if present.withdrawn && present.finished {
                self.context.machines.forget_pod(key, present.pod.uid_str());
                worker = None;
            }
        }
        if worker.is_none()
            && let Some(pod) = wanted
        {
            let mirror = self
                .pods
                .get(key)
                .filter(|mirror| mirror.annotation(MIRROR_ANNOTATION) == Some(pod.uid_str()));
            let reported = if is_static { mirror } else { in_api };
            worker = Some(self.start_worker(key, pod, is_static, reported.as_deref()));
        }

        if let Some(worker) = worker {
            self.workers.lock().insert(key.clone(), worker);
        }
        self.publish_all_if_changed(pool);
        self.reports.add(key.clone());
    }

    /// Takes on a pod that is new to this kubelet. `reported` is the pod in the API whose status
    /// tells of earlier boots.
    fn start_worker(
        &self,
        key: &Key,
        pod: Arc<Pod>,
        is_static: bool,
        reported: Option<&Pod>,
    ) -> Box<Worker> {
        let mut worker = Box::new(Worker::new(
            pod,
            is_static,
            reported,
            self.context.clock.now(),
        ));
        let is_adopted = self.adopt(&mut worker, reported);
        if is_adopted {
            self.publish(key, &worker);
        } else if !worker.finished && !worker.pod.is_deleting() {
            self.admit(&mut worker);
        }
        self.advance(key, &mut worker);
        worker
    }

    pub(super) fn remove_stale_state(&self) {
        let pool = self.shared_cpus();
        self.state.lock().managers.remove_stale_state();
        self.publish_all_if_changed(pool);
    }

    /// Every container without CPUs of its own runs on the shared ones, so a change of those
    /// changes every pod.
    fn publish_all_if_changed(&self, earlier_pool: Option<CpuSet>) {
        if earlier_pool != self.shared_cpus() {
            for (key, worker) in self.workers.lock().iter() {
                self.publish(key, worker);
            }
        }
    }

    /// Takes every step of the pod that is due.
    fn advance(&self, key: &Key, worker: &mut Worker) {
        if worker.finished {
            return;
        }
        self.enforce_deadline(key, worker);
        let mut changed = self.observe_containers(worker);
        if worker.withdrawn
            || worker.pod.is_deleting()
            || worker.failure.is_some()
            || worker.has_ended_for_good()
        {
            self.stop_containers(worker);
            if worker.slots.iter().all(|slot| slot.process().is_none()) {
                self.finish(worker);
                changed = true;
            }
            worker.found = None;
        } else if changed || worker.found != Some(Found::Stuck) {
            // A pod that the dump found stuck stays so until one of its containers ends.
            let has_sandbox = self.prepare_sandbox(worker);
            if has_sandbox {
                changed |= self.start_containers(worker);
            }
        }
        if changed {
            worker.found = None;
            self.publish(key, worker);
        }
    }

    /// Fails a pod whose `activeDeadlineSeconds` are over, or sets a timer for when they will be.
    fn enforce_deadline(&self, key: &Key, worker: &mut Worker) {
        let Some(seconds) = worker.pod.pod_spec().active_deadline_seconds else {
            return;
        };
        if worker.failure.is_some() {
            return;
        }
        if let Some(left) = meta::remaining(self.context.clock.now(), worker.start_time, seconds) {
            return self.work.add_after(Work::Pod(key.clone()), left);
        }
        tracing::debug!(
            pod = %key,
            seconds,
            "failing the pod, as it has been active for longer than its deadline"
        );
        let message = "Pod was active on the node longer than the specified deadline";
        self.recorder
            .normal(&*worker.pod, "DeadlineExceeded", message);
        worker.fail("DeadlineExceeded", message.to_owned());
    }

    /// Has the pod synced again at `at`.
    pub(super) fn wake_at(&self, pod: &Pod, at: Instant) {
        self.work.add_at(Work::Pod(pod.key()), at);
    }

    /// Tells whether `at` has come, and has the pod synced again then if it has not.
    pub(super) fn wait_until(&self, pod: &Pod, at: Instant) -> Wait {
        if at <= Instant::now() {
            return Wait::Over;
        }
        self.wake_at(pod, at);
        Wait::TimerSet
    }

    /// When a failed step is tried again: after 10 to 15 seconds.
    pub(super) fn next_try(&self) -> Instant {
        Instant::now() + Duration::from_millis(self.state.lock().rng.u64(10_000..15_000))
    }

    /// Moves the pod's sandbox on: it waits for the network, then for its volumes and its runtime
    /// class, and then takes about a second. Returns whether the sandbox is ready.
    fn prepare_sandbox(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let failures = match worker.sandbox {
            Sandbox::Ready => return true,
            Sandbox::Creating(until) if self.wait_until(&pod, until).is_over() => {
                worker.address = Some(self.address_for(worker));
                worker.sandbox = Sandbox::Ready;
                return true;
            }
            Sandbox::Creating(_) => return false,
            Sandbox::Missing {
                retry_at: Some(at), ..
            } if !self.wait_until(&pod, at).is_over() => return false,
            Sandbox::Missing { failures, .. } => failures,
            Sandbox::WaitingForNetwork => 0,
        };
        if pod.pod_spec().host_network != Some(true) && !self.state.lock().network_ready {
            if !matches!(worker.sandbox, Sandbox::WaitingForNetwork) {
                tracing::debug!(pod = %pod.key(), "the pod waits for its node's network");
                worker.sandbox = Sandbox::WaitingForNetwork;
                self.recorder.warning(
                    &*pod,
                    "NetworkNotReady",
                    format!("network is not ready: {}", self.network_not_ready()),
                );
            }
            return false;
        }
        let now = Instant::now();
        let obstacle = match self.volumes(&pod, None) {
            Err(obstacle) => Some((obstacle, "FailedMount", now + MOUNT_RETRY.after(failures))),
            Ok(_) => self
                .check_runtime_class(&pod)
                .err()
                .map(|obstacle| (obstacle, "FailedCreatePodSandBox", self.next_try())),
        };
        let (sandbox, at) = match obstacle {
            Some((Obstacle::CacheNotSynced, ..)) => (
                Sandbox::Missing {
                    failures,
                    retry_at: None,
                },
                now + CACHE_WAIT,
            ),
            Some((Obstacle::Failure(why), reason, at)) => {
                tracing::debug!(
                    pod = %pod.key(),
                    cause = %why,
                    "cannot make the pod's sandbox, and will try again"
                );
                self.recorder.warning(&*pod, reason, why);
                (
                    Sandbox::Missing {
                        failures: failures + 1,
                        retry_at: Some(at),
                    },
                    at,
                )
            }
            None => {
                let takes = Duration::from_millis(self.state.lock().rng.u64(800..1200));
                let until = now + self.context.clock.work_time(takes);
                (Sandbox::Creating(until), until)
            }
        };
        worker.sandbox = sandbox;
        self.wake_at(&pod, at);
        false
    }

    /// Checks that the pod's RuntimeClass exists, and that the runtime has its handler built in or
    /// configured.
    fn check_runtime_class(&self, pod: &Pod) -> Result<(), Obstacle> {
        let Some(name) = &pod.pod_spec().runtime_class_name else {
            return Ok(());
        };
        let fail = |why: String| Obstacle::Failure(format!("Failed to create pod sandbox: {why}"));
        let class: Option<Arc<RuntimeClass>> = self.cached(&Key::cluster(name))?;
        let handler = &class
            .ok_or_else(|| fail(format!("runtimeclass.node.k8s.io \"{name}\" not found")))?
            .handler;
        let table = format!("[crio.runtime.runtimes.{handler}]");
        let configured = || {
            self.machine
                .files_under("/etc/crio")
                .iter()
                .any(|(_, file)| file.text().contains(&table))
        };
        if ["runc", "crun"].contains(&handler.as_str()) || configured() {
            return Ok(());
        }
        Err(fail(format!(
            "rpc error: code = Unknown desc = failed to find runtime handler {handler} from runtime list"
        )))
    }

    /// An address for the pod. It keeps the one that it had before a reboot if no other pod has
    /// taken that. Otherwise it gets the next free one in its node's range.
    fn address_for(&self, worker: &Worker) -> Ipv4Addr {
        if worker.pod.pod_spec().host_network == Some(true) {
            return self.machine.address;
        }
        let state = &mut *self.state.lock();
        if let Some(earlier) = worker.address
            && !state.addresses.contains(&earlier.to_bits())
        {
            state.addresses.insert(earlier.to_bits());
            return earlier;
        }
        let skipped = if self.machine.origin().is_some() {
            REAL_BLOCKS
        } else {
            0
        };
        let base =
            Ipv4Addr::new(10, 128, 0, 0).to_bits() + (skipped + self.machine.index) * ADDRESSES;
        let later = (1..=ADDRESSES).map(|step| base + (state.last_address + step) % ADDRESSES);
        // An address that ends in 0, 1 or 255 looks like a network's, a gateway's or a broadcast.
        let mut usable = later
            .filter(|bits| (2..255).contains(&(bits % 256)) && !state.addresses.contains(bits));
        let bits = usable.next().unwrap_or(base + 2);
        state.last_address = bits - base;
        state.addresses.insert(bits);
        Ipv4Addr::from_bits(bits)
    }

    /// Gives back the pod's resources and its address, once none of its containers runs.
    fn finish(&self, worker: &mut Worker) {
        worker.finished = true;
        if worker.is_preempted
            && worker.apps_have_succeeded()
            && self.version().is(Fact::PreemptedPodsCanSucceed)
        {
            worker.failure = None;
        }
        tracing::debug!(pod = %worker.pod.key(), phase = worker.phase(), "the pod has finished");
        self.release(worker);
        if matches!(worker.sandbox, Sandbox::Ready)
            && let Some(address) = worker.address
        {
            self.state.lock().addresses.remove(&address.to_bits());
        }
    }
}
