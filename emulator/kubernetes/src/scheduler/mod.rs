//! The default scheduler: it follows the cluster, tries each waiting pod, and writes the outcome.
//!
//! Handlers keep the [`cache`] up to date, and put pods that need a node into the [`queue`]. One
//! loop takes them from there, and has [`decide`] run [`filter`] and [`score`], which draw on
//! [`affinity`], [`spread`] and [`volumes`]. The outcome is booked at once, and written by a task
//! of its own: a binding, or else a condition in the [`wording`] of the cluster's version and
//! perhaps the eviction of other pods.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/scheduler.go`, `eventhandlers.go`, `schedule_one.go`.
//!
//! Differences: there is only the default profile, and the seed breaks ties. `docs/nodes.md`
//! compares its verdicts with those of real schedulers.

mod affinity;
mod cache;
#[cfg(test)]
mod cases;
mod decide;
mod filter;
mod queue;
mod score;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod};
use kubestage_sim::Identity;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, Semaphore};

use self::cache::PodInfo;
use self::decide::{Decision, Planner, Preemption};
use self::filter::Candidate;
use self::queue::SchedulingQueue;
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
    queue: SchedulingQueue,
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
        state: Mutex::new(State {
            planner: Planner::new(seed.rng("ties")),
            queue: SchedulingQueue::new(seed),
        }),
        wake: Notify::new(),
    });
    let this = scheduler.clone();
    scheduler
        .pods
        .on_change(move |old, new| this.update(|state| state.pod_changed(old, new)));
    let this = scheduler.clone();
    context
        .informer::<Node>()
        .on_change(move |old, new| this.update(|state| state.node_changed(old, new, &this.pods)));
    let this = scheduler.clone();
    context.informer::<Namespace>().on_event(move |namespace| {
        let labels = namespace.label_map().clone();
        this.state
            .lock()
            .planner
            .cache
            .namespaces
            .insert(namespace.name_str().to_owned(), labels);
    });
    let this = scheduler.clone();
    context
        .informer::<PersistentVolumeClaim>()
        .on_event(move |_| this.storage_changed());
    let this = scheduler.clone();
    context
        .informer::<PersistentVolume>()
        .on_event(move |_| this.storage_changed());
    context.spawn("scheduler", scheduler.run());
}

impl State {
    fn pod_changed(&mut self, old: Option<&Arc<Pod>>, new: Option<&Arc<Pod>>) {
        let Some(key) = new.or(old).map(|pod| pod.key()) else {
            return;
        };
        // A pod that is being deleted still takes up its node, but needs none if it has none.
        let matters =
            |pod: &&Arc<Pod>| !pod.has_ended() && (pod.node_name().is_some() || !pod.is_deleting());
        let Some(pod) = new.filter(matters) else {
            return self.forget_pod(&key);
        };
        let is_relabelled = old.is_none_or(|old| old.metadata.labels != pod.metadata.labels);
        if let Some(node) = pod.node_name() {
            self.queue.remove(&key);
            self.planner.cache.place(PodInfo::new(pod.clone()), node);
            let has_come_or_is_going = old.is_some_and(|old| {
                old.node_name().is_none() || old.is_deleting() != pod.is_deleting()
            });
            if is_relabelled || has_come_or_is_going {
                self.queue.requeue_pod_dependent();
            }
            return;
        }
        let spec = pod.pod_spec();
        let is_ours = spec
            .scheduler_name
            .as_deref()
            .is_none_or(|name| name == NAME);
        let is_gated = spec
            .scheduling_gates
            .as_ref()
            .is_some_and(|gates| !gates.is_empty());
        if is_ours && !is_gated && (is_relabelled || old.is_some_and(|old| old.spec != pod.spec)) {
            self.queue.add(key, pod.priority());
        }
    }

    /// Drops a pod that has gone or ended. If that frees room on a node, any refused pod may fit
    /// now.
    fn forget_pod(&mut self, key: &Key) {
        let cache = &mut self.planner.cache;
        self.queue.remove(key);
        let was_nominated = cache.nomination(key).is_some();
        cache.nominate(key, None);
        let was_placed = cache.remove(key).is_some();
        if was_placed || was_nominated {
            self.queue.requeue(|_| true);
        }
    }

    fn node_changed(
        &mut self,
        old: Option<&Arc<Node>>,
        new: Option<&Arc<Node>>,
        pods: &Informer<Pod>,
    ) {
        let Some(name) = new.or(old).map(|node| node.name_str()) else {
            return;
        };
        self.planner.cache.set_node(name, new.cloned());
        let Some(node) = new else {
            return self.queue.requeue_pod_dependent();
        };
        let allocatable = |node: &Node| {
            node.status
                .as_ref()
                .and_then(|status| status.allocatable.clone())
        };
        let same = old.is_some_and(|old| {
            old.taints() == node.taints()
                && old.is_cordoned() == node.is_cordoned()
                && old.label_map() == node.label_map()
                && allocatable(old) == allocatable(node)
        });
        if !same {
            // The change cannot help a pod whose affinity names only other nodes, as a DaemonSet's
            // does.
            let elsewhere = |pod: Arc<Pod>| {
                filter::named_nodes(pod.pod_spec()).is_some_and(|names| !names.contains(name))
            };
            self.queue
                .requeue(|key| !pods.get(key).is_some_and(elsewhere));
        }
    }
}

impl Scheduler {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.wake.notify_one();
    }

    fn storage_changed(&self) {
        let has_claims = |key: &Key| {
            self.pods
                .get(key)
                .is_some_and(|pod| pod::claim_names(&pod).next().is_some())
        };
        self.update(|state| state.queue.requeue(has_claims));
    }

    async fn run(self: Arc<Self>) {
        self.pods.synced().await;
        self.context.informer::<Node>().synced().await;
        let slots = Arc::new(Semaphore::new(WRITES_IN_FLIGHT));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let key = self.next().await;
            let Some(pod) = self.pods.get(&key) else {
                continue;
            };
            let decision = self.attempt(&pod);
            let this = self.clone();
            self.context.spawn("scheduler", async move {
                match decision {
                    Decision::Bind(node) => this.bind(&pod, &node).await,
                    Decision::Refuse {
                        message,
                        preemption,
                    } => this.refuse(&pod, &message, preemption).await,
                }
                drop(slot);
            });
        }
    }

    async fn next(&self) -> Key {
        loop {
            let popped = self.state.lock().queue.pop();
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
        let candidate = Candidate {
            pod_info: PodInfo::new(pod.clone()),
            volumes: volumes::node_affinities(&self.context, pod),
            version,
        };
        let State { planner, queue } = &mut *self.state.lock();
        let decision = planner.decide(&candidate);
        match &decision {
            Decision::Bind(node) => planner.cache.place(candidate.pod_info, node),
            Decision::Refuse { preemption, .. } => {
                let depends_on_pods = pod.pod_spec().topology_spread_constraints.is_some()
                    || candidate.pod_info.has_pod_affinity();
                if let Some(Preemption { node, .. }) = preemption {
                    planner
                        .cache
                        .nominate(&pod.key(), Some((node, candidate.pod_info)));
                }
                let seconds = if version.is(Fact::ParksPodsForFiveMinutes) {
                    300
                } else {
                    60
                };
                queue.add_unschedulable(pod.key(), depends_on_pods, Duration::from_secs(seconds));
            }
        }
        decision
    }

    async fn bind(&self, pod: &Pod, node: &str) {
        let key = pod.key();
        let Err(error) = self
            .api
            .post::<Pod>(&key, "binding", &pod::binding(pod, node))
            .await
        else {
            tracing::debug!(pod = %key, node, "bound the pod to the best node that it fits");
            return self.record(
                pod,
                "Normal",
                "Scheduled",
                "Binding",
                format!("Successfully assigned {key} to {node}"),
            );
        };
        // The answer may have been lost, and the pod bound all the same.
        if self
            .pods
            .get(&key)
            .is_some_and(|now| now.uid_str() == pod.uid_str() && now.node_name().is_none())
        {
            tracing::debug!(
                pod = %key,
                node,
                %error,
                "the binding has failed, so the pod will be scheduled again"
            );
            let message = format!("running Bind plugin \"DefaultBinder\": {}", error.message());
            self.record(pod, "Warning", "FailedScheduling", "Scheduling", message);
            self.update(|state| {
                state.planner.cache.remove(&key);
                state.queue.add_unschedulable(key, false, Duration::ZERO);
                state.queue.requeue(|_| true);
            });
        }
    }

    /// Tells a pod why it has no node, and evicts the victims of its preemption.
    async fn refuse(&self, pod: &Pod, message: &str, preemption: Option<Preemption>) {
        tracing::debug!(
            pod = %pod.key(),
            cause = message,
            "the pod fits on no node, and will be tried again"
        );
        self.record(
            pod,
            "Warning",
            "FailedScheduling",
            "Scheduling",
            message.to_owned(),
        );
        let is_told = pod
            .condition("PodScheduled")
            .is_some_and(|condition| condition.message.as_deref() == Some(message));
        if is_told && preemption.is_none() {
            return;
        }
        let mut patch = pod::condition_patch(
            pod,
            "PodScheduled",
            "False",
            ("Unschedulable", message),
            self.context.clock.now(),
        );
        // A later attempt may already have bound the pod.
        patch["metadata"]["resourceVersion"] = json!(pod.metadata.resource_version);
        let mut failed = false;
        if let Some(Preemption { node, victims }) = preemption {
            for victim in &victims {
                failed |= self.evict(victim, pod, &node).await.is_err();
            }
            patch["status"]["nominatedNodeName"] = json!(node);
        }
        failed |= self
            .api
            .merge_status::<Pod>(&pod.key(), &patch)
            .await
            .is_err();
        if failed
            || self
                .context
                .distribution()
                .kubernetes()
                .is(Fact::RetriesAfterItsOwnWrite)
        {
            self.update(|state| state.queue.move_to_backoff(&pod.key()));
        }
    }

    async fn evict(&self, victim: &Pod, pod: &Pod, node: &str) -> ApiResult {
        tracing::debug!(
            pod = %victim.key(),
            node,
            preemptor = %pod.key(),
            "evicting the pod for one of higher priority"
        );
        let why = (
            "PreemptionByScheduler",
            "default-scheduler: preempting to accommodate a higher priority pod",
        );
        let patch = pod::condition_patch(
            victim,
            "DisruptionTarget",
            "True",
            why,
            self.context.clock.now(),
        );
        self.api.merge_status::<Pod>(&victim.key(), &patch).await?;
        self.api
            .delete::<Pod>(&victim.key(), Deletion::of(victim))
            .await?;
        let message = format!("Preempted by pod {} on node {node}", pod.uid_str());
        self.record(victim, "Normal", "Preempted", "Preempting", message);
        Ok(())
    }

    fn record(
        &self,
        pod: &Pod,
        kind: &'static str,
        reason: &str,
        action: &'static str,
        message: String,
    ) {
        let legacy = self.context.distribution().has(Flaw::LegacyEventRecorder);
        self.recorder.record(
            meta::reference(pod),
            kind,
            reason,
            message,
            (!legacy).then_some(action),
        );
    }
}
