//! Notices nodes that go silent, and taints nodes by their conditions. It leaves alone a node that
//! is not emulated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kubestage_sim::renewal::StandingRenewal;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::Controller;
use crate::context::Context;

use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Feed, Header, Key, Resource, Sink, StandingRenewals};
use crate::pod::{self, NodeExt, PodExt, ZONE_LABEL};
use crate::well_known::LEASE_NAMESPACE;

const MONITOR_PERIOD: Duration = Duration::from_secs(5);
const PREFIX: &str = "node.kubernetes.io/";
/// A condition, the status that is bad, and the taint for it.
const TROUBLES: [(&str, &str, &str); 6] = [
    ("Ready", "False", "not-ready"),
    ("Ready", "Unknown", "unreachable"),
    ("MemoryPressure", "True", "memory-pressure"),
    ("DiskPressure", "True", "disk-pressure"),
    ("PIDPressure", "True", "pid-pressure"),
    ("NetworkUnavailable", "True", "network-unavailable"),
];

struct Monitor {
    leases: Arc<Feed>,
    standing: StandingRenewals,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// When each node's lease or status was last seen to move, and the lease's version then.
    heard: BTreeMap<String, (Instant, u64)>,
    zones: BTreeMap<String, Zone>,
    /// The unready nodes, each with whether its pods have been marked not ready.
    unready: BTreeMap<String, bool>,
    nodes: usize,
}

#[derive(Default)]
struct Zone {
    nodes: usize,
    unready: usize,
    last_eviction: Option<Instant>,
}

fn zone_of(node: &Node) -> &str {
    node.label(ZONE_LABEL).unwrap_or_default()
}

impl Zone {
    /// The time between two nodes getting a NoExecute taint; nothing if none may.
    fn eviction_interval(&self) -> Option<Duration> {
        let partly_down = self.unready > 2 && self.unready < self.nodes && self.unready * 100 >= self.nodes * 55;
        match partly_down {
            false => Some(Duration::from_secs(10)),
            true => (self.nodes > 50).then_some(Duration::from_secs(100)),
        }
    }
}

impl State {
    /// With every node down, the fault is more likely the control plane's.
    fn all_down(&self) -> bool {
        self.unready.len() == self.nodes
    }

    fn count(&mut self, node: &Node, add: bool) {
        let step = |count: &mut usize| *count = if add { *count + 1 } else { *count - 1 };
        let zone = self.zones.entry(zone_of(node).to_owned()).or_default();
        step(&mut self.nodes);
        step(&mut zone.nodes);
        if node.status_of("Ready") != "True" {
            step(&mut zone.unready);
        }
    }
}

impl Sink for Monitor {
    fn replace(&self, leases: &[Header<'_>]) {
        leases.iter().for_each(|lease| self.apply(lease));
    }

    fn apply(&self, lease: &Header<'_>) {
        if lease.metadata.namespace == LEASE_NAMESPACE
            && let Some(heard) = self.state.lock().heard.get_mut(&*lease.metadata.name)
            && heard.1 != lease.revision()
            && !self.was_written_late(lease)
        {
            *heard = (Instant::now(), lease.revision());
        }
    }

    fn delete(&self, _: &Header<'_>) {}
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "node-controller");
    let leases = controller.context.informers().feed(Resource::of::<Lease>());
    let standing = context.standing_renewals.clone();
    standing.report_ends_to(controller.queue.clone());
    let state = Mutex::default();
    let monitor = Arc::new(Monitor { leases: leases.clone(), standing, started: Instant::now(), state });
    leases.attach(monitor.clone());
    let this = monitor.clone();
    let queue = controller.queue.clone();
    let machines = context.machines.clone();
    controller.context.informer::<Node>().on_change(move |old, new| {
        let Some(name) = new.or(old).map(|node| node.name_str()).filter(|name| machines.get(name).is_some()) else {
            return;
        };
        let state = &mut *this.state.lock();
        let allowed =
            |state: &State| (state.all_down(), state.zones.values().map(Zone::eviction_interval).collect::<Vec<_>>());
        let before = allowed(state);
        old.inspect(|old| state.count(old, false));
        new.inspect(|new| state.count(new, true));
        let beat = |node: Option<&Arc<Node>>| node?.condition("Ready")?.last_heartbeat_time.clone();
        if old.is_none() || beat(old) != beat(new) {
            state.heard.entry(name.to_owned()).or_insert((Instant::now(), 0)).0 = Instant::now();
        }
        match new.filter(|node| node.status_of("Ready") != "True") {
            // A node that has never been ready has no pods to mark.
            Some(_) => drop(state.unready.entry(name.to_owned()).or_insert(old.is_none())),
            None => drop(state.unready.remove(name)),
        }
        queue.add(Key::cluster(name));
        if before != allowed(state) {
            state.unready.keys().for_each(|other| queue.add(Key::cluster(other)));
        }
    });
    controller.run(move |controller, key| {
        let monitor = monitor.clone();
        async move { monitor.sync(controller, key).await }.boxed()
    });
}

impl Monitor {
    /// The first monitor pass at `earliest` or later.
    fn pass_after(&self, earliest: Instant) -> Instant {
        let passes = earliest.saturating_duration_since(self.started).div_duration_f64(MONITOR_PERIOD).ceil();
        self.started + MONITOR_PERIOD.mul_f64(passes)
    }

    /// Whether this is the last of the renewals that were left unsent. It counts from when it was
    /// due.
    fn was_written_late(&self, lease: &Header<'_>) -> bool {
        let last = self.standing.latest(&lease.metadata.name).and_then(|renewal| renewal.last_renewal());
        last.is_some_and(|last| last.revision == Some(lease.revision()))
    }

    /// Since when nothing has been heard of a node. It is not silent while its renewal stands.
    fn silent_since(&self, node: &str) -> Option<Instant> {
        let standing = self.standing.latest(node);
        if standing.as_ref().is_some_and(StandingRenewal::is_standing) {
            return None;
        }
        let unseen = standing.and_then(|renewal| renewal.last_renewal()).map(|last| last.at);
        let seen = self.state.lock().heard.get(node).map(|(heard, _)| *heard);
        // Silence counts only while the API server can be heard.
        let listening = self.leases.live_since().unwrap_or_else(Instant::now);
        [Some(listening), seen, unseen].into_iter().flatten().max()
    }

    async fn sync(&self, controller: &Controller, key: Key) -> ApiResult {
        let Some(node) = controller.cache::<Node>().await.get(&key) else { return Ok(()) };
        if node.status_of("Ready") != "Unknown"
            && let Some(silent_since) = self.silent_since(key.name())
        {
            let due = self.pass_after(silent_since + controller.context.distribution().node_grace());
            if due <= Instant::now() {
                return declare_unknown(controller, &node).await;
            }
            controller.queue.add_at(key.clone(), due);
        }
        let taints = self.taints(controller, &node);
        if taints != node.taints() {
            let patch =
                json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": taints}});
            controller.api.patch::<Node>(&key, &patch).await?;
        }
        if self.state.lock().unready.get(key.name()) == Some(&false) {
            controller.recorder.normal(&*node, "NodeNotReady", format!("Node {key} status is now: NodeNotReady"));
            let pods = pod::by_node(&controller.pods).get(key.name());
            futures::future::try_join_all(
                pods.iter().filter(|pod| pod.is_ready()).map(|pod| mark_not_ready(controller, pod)),
            )
            .await?;
            self.state.lock().unready.entry(key.name().to_owned()).and_modify(|marked| *marked = true);
        }
        Ok(())
    }

    /// The node's taints, with those of this controller put right.
    fn taints(&self, controller: &Controller, node: &Node) -> Vec<Taint> {
        let troubles = TROUBLES.iter().filter(|(kind, bad, _)| node.status_of(kind) == *bad).map(|(.., name)| *name);
        let mut wanted: Vec<_> =
            troubles.chain(node.is_cordoned().then_some("unschedulable")).map(|name| (name, "NoSchedule")).collect();
        let unready = wanted.first().map(|(name, _)| *name).filter(|_| node.status_of("Ready") != "True");
        wanted.extend(unready.filter(|_| self.may_evict(controller, node)).map(|name| (name, "NoExecute")));

        let ours = |name: &str, effect: &str| match effect {
            "NoSchedule" => name == "unschedulable" || TROUBLES.iter().any(|(.., known)| *known == name),
            _ => effect == "NoExecute" && ["not-ready", "unreachable"].contains(&name),
        };
        let mut taints = node.taints().to_vec();
        taints.retain(|taint| match taint.key.strip_prefix(PREFIX).filter(|name| ours(name, &taint.effect)) {
            Some(name) => {
                wanted.iter().position(|entry| *entry == (name, &taint.effect)).map(|at| wanted.remove(at)).is_some()
            }
            None => true,
        });
        let time_added = Some(meta::time(controller.now()));
        let added = wanted.into_iter().map(|(name, effect)| Taint {
            key: format!("{PREFIX}{name}"),
            effect: effect.to_owned(),
            value: None,
            time_added: time_added.clone(),
        });
        taints.extend(added);
        taints
    }

    /// Whether an unready node has a NoExecute taint or its turn for one has come. If that is yet
    /// to come, it is queued.
    fn may_evict(&self, controller: &Controller, node: &Node) -> bool {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        if state.all_down() {
            return false;
        }
        let evicting = |taint: &Taint| {
            taint.effect == "NoExecute"
                && ["not-ready", "unreachable"].map(Some).contains(&taint.key.strip_prefix(PREFIX))
        };
        if node.taints().iter().any(evicting) {
            return true;
        }
        let zone = state.zones.entry(zone_of(node).to_owned()).or_default();
        let Some(interval) = zone.eviction_interval() else { return false };
        let changed = node.condition("Ready").and_then(|ready| ready.last_transition_time.as_ref());
        let noticed_in = changed.and_then(|at| meta::remaining(controller.now(), at.0, 3)).unwrap_or_default();
        let turn = zone.last_eviction.map_or(now, |last| last + interval).max(now + noticed_in);
        if turn > now {
            controller.queue.add_at(node.key(), turn);
            return false;
        }
        zone.last_eviction = Some(now);
        true
    }
}

async fn declare_unknown(controller: &Controller, node: &Node) -> ApiResult {
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(|kind| {
        json!({
            "type": kind,
            "status": "Unknown",
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
            "lastTransitionTime": meta::time(controller.now()),
        })
    });
    let patch =
        json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "status": {"conditions": conditions}});
    controller.api.merge_status::<Node>(&node.key(), &patch).await.map(drop)
}

async fn mark_not_ready(controller: &Controller, pod: &Pod) -> ApiResult {
    let patch = pod::condition_patch(pod, "Ready", "False", ("", ""), controller.now());
    match controller.api.merge_status::<Pod>(&pod.key(), &patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => {
            controller.recorder.warning(pod, "NodeNotReady", "Node is not ready");
            Ok(())
        }
    }
}
