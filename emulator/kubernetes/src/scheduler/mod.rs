//! The default scheduler: follows the cluster, tries each waiting pod, and writes the outcome.

mod affinity;
mod cache;
#[cfg(test)]
mod cases;
mod decide;
mod filter;
mod score;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;
mod waiting;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use kubestage_sim::Identity;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, Semaphore};

use self::cache::Tenant;
use self::decide::{Decision, Planner, Preemption};
use self::filter::Candidate;
use self::waiting::Waiting;
use crate::context::Context;
use crate::distribution::Flaw;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Api, ApiResult, Deletion, ErrorExt, Informer, Key, Recorder};
use crate::pod::{self, NodeExt, PodExt};
use crate::version::Fact;

const NAME: &str = "default-scheduler";
const WRITES_IN_FLIGHT: usize = 256;

struct Scheduler {
    context: Context,
    api: Api,
    recorder: Recorder,
    pods: Informer<Pod>,
    state: Mutex<State>,
    wake: Notify,
}

struct State {
    planner: Planner,
    waiting: Waiting,
}

/// Starts the scheduler.
pub(crate) fn start(context: &Context) {
    let identity = Identity::admin("system:kube-scheduler");
    let context = context.of_fake(&identity);
    let api = context.api(identity, "kube-scheduler");
    let seed = context.seed.derive("scheduler");
    let scheduler = Arc::new(Scheduler {
        context: context.clone(),
        recorder: context.recorder(&api, NAME, None),
        api,
        pods: context.informer(),
        state: Mutex::new(State { planner: Planner::new(seed.rng("ties")), waiting: Waiting::new(seed) }),
        wake: Notify::new(),
    });
    let this = scheduler.clone();
    scheduler.pods.on_change(move |old, new| this.update(|state| state.pod_changed(old, new)));
    let this = scheduler.clone();
    context.informer::<Node>().on_change(move |old, new| this.update(|state| state.node_changed(old, new, &this.pods)));
    let this = scheduler.clone();
    context.informer::<Namespace>().on_event(move |namespace| {
        this.state
            .lock()
            .planner
            .cache
            .namespaces
            .insert(namespace.name_str().to_owned(), namespace.label_map().clone());
    });
    let this = scheduler.clone();
    context.informer::<PersistentVolumeClaim>().on_event(move |_| this.storage_changed());
    let this = scheduler.clone();
    context.informer::<PersistentVolume>().on_event(move |_| this.storage_changed());
    context.spawn("scheduler", scheduler.run());
}

impl State {
    fn pod_changed(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(key) = new.or(old).map(|pod| pod.key()) else { return };
        let Self { planner: Planner { cache, .. }, waiting } = self;
        let Some(pod) = new.filter(|pod| !pod.has_ended() && (pod.node_name().is_some() || !pod.is_deleting())) else {
            waiting.remove(&key);
            let nominated = cache.nomination(&key).is_some();
            cache.nominate(&key, None);
            if cache.remove(&key).is_some() || nominated {
                waiting.stir(|_| true);
            }
            return;
        };
        let relabelled = old.is_none_or(|old| old.metadata.labels != pod.metadata.labels);
        let spec = pod.pod_spec();
        if let Some(node) = pod.node_name() {
            waiting.remove(&key);
            cache.place(Tenant::new(pod.clone()), node);
            if relabelled || old.is_some_and(|old| old.node_name().is_none() || old.is_deleting() != pod.is_deleting())
            {
                waiting.stir_sociable();
            }
        } else if spec.scheduler_name.as_deref().is_none_or(|name| name == NAME)
            && spec.scheduling_gates.as_ref().is_none_or(Vec::is_empty)
            && (relabelled || old.is_some_and(|old| old.spec != pod.spec))
        {
            waiting.add(key, pod.priority());
        }
    }

    fn node_changed(&mut self, old: Option<&Arc<Node>>, new: Option<&Arc<Node>>, pods: &Informer<Pod>) {
        let Some(name) = new.or(old).map(|node| node.name_str()) else { return };
        self.planner.cache.set_node(name, new.cloned());
        let Some(node) = new else { return self.waiting.stir_sociable() };
        let allocatable = |node: &Node| node.status.as_ref().and_then(|status| status.allocatable.clone());
        let same = old.is_some_and(|old| {
            (old.taints(), old.is_cordoned(), old.label_map()) == (node.taints(), node.is_cordoned(), node.label_map())
                && allocatable(old) == allocatable(node)
        });
        if !same {
            let elsewhere =
                |pod: Arc<Pod>| filter::named_nodes(pod.pod_spec()).is_some_and(|names| !names.contains(name));
            self.waiting.stir(|key| !pods.get(key).is_some_and(elsewhere));
        }
    }
}

impl Scheduler {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.wake.notify_one();
    }

    fn storage_changed(&self) {
        let has_claims = |key: &Key| self.pods.get(key).is_some_and(|pod| pod::claim_names(&pod).next().is_some());
        self.update(|state| state.waiting.stir(has_claims));
    }

    async fn run(self: Arc<Self>) {
        self.pods.synced().await;
        self.context.informer::<Node>().synced().await;
        let slots = Arc::new(Semaphore::new(WRITES_IN_FLIGHT));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Some(pod) = self.pods.get(&self.next().await) else { continue };
            let decision = self.attempt(&pod);
            let this = self.clone();
            self.context.spawn("scheduler", async move {
                match decision {
                    Decision::Bind(node) => this.bind(&pod, &node).await,
                    Decision::Refuse { message, preemption } => this.refuse(&pod, &message, preemption).await,
                }
                drop(slot);
            });
        }
    }

    async fn next(&self) -> Key {
        loop {
            let popped = self.state.lock().waiting.pop();
            match popped {
                Ok(key) => return key,
                Err(Some(at)) => drop(tokio::time::timeout_at(at, self.wake.notified()).await),
                Err(None) => self.wake.notified().await,
            }
        }
    }

    /// Decides, and books the outcome at once, so that the next pod need not wait for the write.
    fn attempt(&self, pod: &Arc<Pod>) -> Decision {
        let version = self.context.distribution().kubernetes();
        let candidate =
            Candidate { tenant: Tenant::new(pod.clone()), volumes: volumes::reach(&self.context, pod), version };
        let State { planner, waiting } = &mut *self.state.lock();
        let decision = planner.decide(&candidate);
        match &decision {
            Decision::Bind(node) => planner.cache.place(candidate.tenant, node),
            Decision::Refuse { preemption, .. } => {
                if let Some(Preemption { node, .. }) = preemption {
                    planner.cache.nominate(&pod.key(), Some((node, candidate.tenant)));
                }
                let spec = pod.pod_spec();
                let sociable = spec.topology_spread_constraints.is_some()
                    || spec
                        .affinity
                        .as_ref()
                        .is_some_and(|rules| rules.pod_affinity.is_some() || rules.pod_anti_affinity.is_some());
                let seconds = if version.is(Fact::ParksPodsForFiveMinutes) { 300 } else { 60 };
                waiting.park(pod.key(), sociable, Duration::from_secs(seconds));
            }
        }
        decision
    }

    async fn bind(&self, pod: &Pod, node: &str) {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name_str(), "namespace": pod.namespace_str(), "uid": pod.uid_str()},
            "target": {"kind": "Node", "name": node},
        });
        let key = pod.key();
        let Err(error) = self.api.post::<Pod>(&key, "binding", &binding).await else {
            return self.record(
                pod,
                "Normal",
                "Scheduled",
                "Binding",
                format!("Successfully assigned {key} to {node}"),
            );
        };
        // The answer may have been lost, and the pod bound all the same.
        if self.pods.get(&key).is_some_and(|now| now.uid_str() == pod.uid_str() && now.node_name().is_none()) {
            let message = format!("running Bind plugin \"DefaultBinder\": {}", error.message());
            self.record(pod, "Warning", "FailedScheduling", "Scheduling", message);
            self.update(|state| {
                state.planner.cache.remove(&key);
                state.waiting.park(key, false, Duration::ZERO);
                state.waiting.stir(|_| true);
            });
        }
    }

    async fn refuse(&self, pod: &Pod, message: &str, preemption: Option<Preemption>) {
        self.record(pod, "Warning", "FailedScheduling", "Scheduling", message.to_owned());
        let told = pod.condition("PodScheduled").is_some_and(|condition| condition.message.as_deref() == Some(message));
        if told && preemption.is_none() {
            return;
        }
        let mut patch =
            pod::condition_patch(pod, "PodScheduled", "False", ("Unschedulable", message), self.context.clock.now());
        // A later attempt may already have bound the pod.
        patch["metadata"]["resourceVersion"] = json!(pod.metadata.resource_version);
        let mut failed = false;
        if let Some(Preemption { node, victims }) = preemption {
            for victim in &victims {
                failed |= self.evict(victim, pod, &node).await.is_err();
            }
            patch["status"]["nominatedNodeName"] = json!(node);
        }
        failed |= self.api.merge_status::<Pod>(&pod.key(), &patch).await.is_err();
        if failed || self.context.distribution().kubernetes().is(Fact::RetriesAfterItsOwnWrite) {
            self.update(|state| state.waiting.hasten(&pod.key()));
        }
    }

    async fn evict(&self, victim: &Pod, pod: &Pod, node: &str) -> ApiResult {
        let why = ("PreemptionByScheduler", "default-scheduler: preempting to accommodate a higher priority pod");
        let patch = pod::condition_patch(victim, "DisruptionTarget", "True", why, self.context.clock.now());
        self.api.merge_status::<Pod>(&victim.key(), &patch).await?;
        self.api.delete::<Pod>(&victim.key(), Deletion::of(victim)).await?;
        let message = format!("Preempted by pod {} on node {node}", pod.uid_str());
        self.record(victim, "Normal", "Preempted", "Preempting", message);
        Ok(())
    }

    fn record(&self, pod: &Pod, kind: &'static str, reason: &str, action: &'static str, message: String) {
        let legacy = self.context.distribution().has(Flaw::LegacyEventRecorder);
        self.recorder.record(meta::reference(pod), kind, reason, message, (!legacy).then_some(action));
    }
}
