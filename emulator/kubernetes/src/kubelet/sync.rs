//! Moves one pod on: admission, sandbox, containers, termination.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::node::v1::RuntimeClass;
use kubestage_node_types::CpuSet;
use tokio::time::Instant;

use super::environment::Unmet;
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
/// So many nodes' worth at the start of that range are left to the pods of a dump, whose networks
/// often start there.
const REAL_BLOCKS: u32 = 1024;

impl Kubelet {
    pub(super) fn sync(&self, key: &Key) {
        // The worker leaves the map while it moves, so that a step may look at the others.
        let mut worker = self.workers.lock().remove(key);
        let (from_file, online) = {
            let state = self.state.lock();
            (state.static_pods.get(key).cloned(), state.registered && self.machine.is_connected())
        };
        let in_api = self.pods.get(key).filter(|pod| online && pod.node_name() == Some(&self.machine.name));
        let is_static = from_file.is_some();
        let wanted = from_file.or_else(|| in_api.clone().filter(|pod| pod.annotation(MIRROR_ANNOTATION).is_none()));
        let pool = self.shared_cpus();

        if let Some(present) = &mut worker {
            match &wanted {
                Some(pod) if pod.uid_str() == present.pod.uid_str() => {
                    if std::mem::replace(&mut present.pod, pod.clone()).label_map() != pod.label_map() {
                        self.publish(key, present);
                    }
                }
                _ => present.withdrawn |= online || present.is_static,
            }
            self.advance(key, present);
            if present.withdrawn && present.finished {
                self.context.machines.forget_pod(key, present.pod.uid_str());
                worker = None;
            }
        }
        if let Some(pod) = wanted.filter(|_| worker.is_none()) {
            let mirror =
                self.pods.get(key).filter(|mirror| mirror.annotation(MIRROR_ANNOTATION) == Some(pod.uid_str()));
            let reported = if is_static { mirror } else { in_api };
            let new =
                worker.insert(Box::new(Worker::new(pod, is_static, reported.as_deref(), self.context.clock.now())));
            if self.adopt(new, reported.as_deref()) {
                self.publish(key, new);
            } else if !new.finished && !new.pod.is_deleting() {
                self.admit(new);
            }
            self.advance(key, new);
        }

        self.workers.lock().extend(worker.map(|worker| (key.clone(), worker)));
        self.publish_all_if_changed(pool);
        self.reports.add(key.clone());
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
            self.workers.lock().iter().for_each(|(key, worker)| self.publish(key, worker));
        }
    }

    fn advance(&self, key: &Key, worker: &mut Worker) {
        if worker.finished {
            return;
        }
        if let Some(seconds) = worker.pod.pod_spec().active_deadline_seconds.filter(|_| worker.failure.is_none()) {
            match meta::remaining(self.context.clock.now(), worker.start_time, seconds) {
                Some(left) => self.work.add_after(Work::Pod(key.clone()), left),
                None => {
                    let message = "Pod was active on the node longer than the specified deadline";
                    self.recorder.normal(&*worker.pod, "DeadlineExceeded", message);
                    worker.fail("DeadlineExceeded", message.to_owned());
                }
            }
        }
        let mut changed = self.observe_containers(worker);
        if worker.withdrawn || worker.pod.is_deleting() || worker.failure.is_some() || worker.has_run_its_course() {
            self.stop_containers(worker);
            if worker.slots.iter().all(|slot| slot.process().is_none()) {
                self.finish(worker);
                changed = true;
            }
            worker.found = None;
        } else if (changed || worker.found != Some(Found::Stuck)) && self.prepare_sandbox(worker) {
            changed |= self.start_containers(worker);
        }
        if changed {
            worker.found = None;
            self.publish(key, worker);
        }
    }

    pub(super) fn wake_at(&self, pod: &Pod, at: Instant) {
        self.work.add_at(Work::Pod(pod.key()), at);
    }

    /// Whether `at` has come. If not, the pod is synced again then.
    pub(super) fn is_due(&self, pod: &Pod, at: Instant) -> bool {
        let due = at <= Instant::now();
        if !due {
            self.wake_at(pod, at);
        }
        due
    }

    /// When a failed step is tried again: after 10 to 15 seconds.
    pub(super) fn next_try(&self) -> Instant {
        Instant::now() + Duration::from_millis(self.state.lock().rng.u64(10_000..15_000))
    }

    /// Whether containers can start.
    fn prepare_sandbox(&self, worker: &mut Worker) -> bool {
        let pod = worker.pod.clone();
        let failures = match worker.sandbox {
            Sandbox::Ready => return true,
            Sandbox::Creating(until) if self.is_due(&pod, until) => {
                worker.address = Some(self.address_for(worker));
                worker.sandbox = Sandbox::Ready;
                return true;
            }
            Sandbox::Creating(_) => return false,
            Sandbox::Missing { retry_at: Some(at), .. } if !self.is_due(&pod, at) => return false,
            Sandbox::Missing { failures, .. } => failures,
            Sandbox::WaitingForNetwork => 0,
        };
        if pod.pod_spec().host_network != Some(true) && !self.state.lock().network_ready {
            if !matches!(std::mem::replace(&mut worker.sandbox, Sandbox::WaitingForNetwork), Sandbox::WaitingForNetwork)
            {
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
            Err(unmet) => Some((unmet, "FailedMount", now + MOUNT_RETRY.after(failures))),
            Ok(_) => {
                self.check_runtime_class(&pod).err().map(|unmet| (unmet, "FailedCreatePodSandBox", self.next_try()))
            }
        };
        let (sandbox, at) = match obstacle {
            Some((Unmet::NotYetKnown, ..)) => (Sandbox::Missing { failures, retry_at: None }, now + CACHE_WAIT),
            Some((Unmet::Because(why), reason, at)) => {
                self.recorder.warning(&*pod, reason, why);
                (Sandbox::Missing { failures: failures + 1, retry_at: Some(at) }, at)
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

    fn check_runtime_class(&self, pod: &Pod) -> Result<(), Unmet> {
        let Some(name) = &pod.pod_spec().runtime_class_name else { return Ok(()) };
        let fail = |why: String| Unmet::Because(format!("Failed to create pod sandbox: {why}"));
        let class: Option<Arc<RuntimeClass>> = self.cached(&Key::cluster(name))?;
        let handler = &class.ok_or_else(|| fail(format!("runtimeclass.node.k8s.io \"{name}\" not found")))?.handler;
        let table = format!("[crio.runtime.runtimes.{handler}]");
        let configured = || self.machine.files_under("/etc/crio").iter().any(|(_, file)| file.text().contains(&table));
        if ["runc", "crun"].contains(&handler.as_str()) || configured() {
            return Ok(());
        }
        Err(fail(format!(
            "rpc error: code = Unknown desc = failed to find runtime handler {handler} from runtime list"
        )))
    }

    /// A pod keeps its address across a reboot if nothing has taken it.
    fn address_for(&self, worker: &Worker) -> Ipv4Addr {
        if worker.pod.pod_spec().host_network == Some(true) {
            return self.machine.address;
        }
        let state = &mut *self.state.lock();
        if let Some(earlier) = worker.address.filter(|earlier| state.addresses.insert(earlier.to_bits())) {
            return earlier;
        }
        let skipped = if self.machine.origin().is_some() { REAL_BLOCKS } else { 0 };
        let base = Ipv4Addr::new(10, 128, 0, 0).to_bits() + (skipped + self.machine.index) * ADDRESSES;
        let later = (1..=ADDRESSES).map(|step| base + (state.last_address + step) % ADDRESSES);
        let mut usable = later.filter(|bits| (2..255).contains(&(bits % 256)) && !state.addresses.contains(bits));
        let bits = usable.next().unwrap_or(base + 2);
        state.last_address = bits - base;
        state.addresses.insert(bits);
        Ipv4Addr::from_bits(bits)
    }

    fn finish(&self, worker: &mut Worker) {
        worker.finished = true;
        if worker.is_preempted && worker.apps_have_succeeded() && self.version().is(Fact::PreemptedPodsCanSucceed) {
            worker.failure = None;
        }
        self.release(worker);
        if let (Sandbox::Ready, Some(address)) = (&worker.sandbox, worker.address) {
            self.state.lock().addresses.remove(&address.to_bits());
        }
    }
}
