//! Notices nodes that go silent, and taints nodes by their conditions.
//!
//! A node is heard from whenever its Lease or its status heartbeat moves. After a grace period of
//! silence its conditions become `Unknown`, and its pods are marked as not ready. Each bad
//! condition gives a `NoSchedule` taint. An unready node also gets a `NoExecute` taint, on which
//! [`taint_eviction`](super::taint_eviction) acts. Those taints are added at a limited rate in each
//! zone, and not at all when every node is down.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/nodelifecycle/node_lifecycle_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/nodelifecycle/scheduler/rate_limited_queue.go`.
//!
//! Differences: a Node that has no emulated machine is left alone. The real controller checks all
//! nodes every five seconds. This one sets a timer for the check at which the real one would notice
//! a node's silence.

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

/// How often the real controller looks at the nodes.
const MONITOR_PERIOD: Duration = Duration::from_secs(5);
/// How long after a node has become unready it can get its `NoExecute` taint at the earliest.
const NOTICE_SECONDS: i64 = 3;
/// The start of the keys of this controller's taints.
const PREFIX: &str = "node.kubernetes.io/";
/// The rest of the keys of those that can have the effect `NoExecute`.
const EVICTING: [&str; 2] = ["not-ready", "unreachable"];
/// A condition, the status that is bad, and the taint for it.
const CONDITION_TAINTS: [(&str, &str, &str); 6] = [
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
    heard: BTreeMap<String, Heard>,
    zones: BTreeMap<String, Zone>,
    /// The unready nodes, each with whether its pods have been marked not ready.
    unready: BTreeMap<String, bool>,
    nodes: usize,
}

/// When a node's Lease or status was last seen to move.
struct Heard {
    at: Instant,
    /// The last resource version of its Lease that counted.
    lease_revision: u64,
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
    /// The time between two nodes getting a `NoExecute` taint, or `None` if no node may get one.
    fn eviction_interval(&self) -> Option<Duration> {
        // When most of a zone is down, eviction slows down in a large zone, and stops in a small
        // one.
        let is_partly_down =
            self.unready > 2 && self.unready < self.nodes && self.unready * 100 >= self.nodes * 55;
        if !is_partly_down {
            Some(Duration::from_secs(10))
        } else if self.nodes > 50 {
            Some(Duration::from_secs(100))
        } else {
            None
        }
    }
}

impl State {
    /// With every node down, the fault is more likely the control plane's.
    fn all_down(&self) -> bool {
        self.unready.len() == self.nodes
    }

    /// What decides whether, and how fast, nodes may get `NoExecute` taints.
    fn eviction_rates(&self) -> (bool, Vec<Option<Duration>>) {
        (
            self.all_down(),
            self.zones.values().map(Zone::eviction_interval).collect(),
        )
    }

    fn count(&mut self, node: &Node) {
        let zone = self.zones.entry(zone_of(node).to_owned()).or_default();
        self.nodes += 1;
        zone.nodes += 1;
        zone.unready += usize::from(node.status_of("Ready") != "True");
    }

    fn uncount(&mut self, node: &Node) {
        let zone = self.zones.entry(zone_of(node).to_owned()).or_default();
        self.nodes -= 1;
        zone.nodes -= 1;
        zone.unready -= usize::from(node.status_of("Ready") != "True");
    }

    fn node_changed(&mut self, name: &str, old: Option<&Node>, new: Option<&Node>) {
        if let Some(old) = old {
            self.uncount(old);
        }
        if let Some(new) = new {
            self.count(new);
        }
        let heartbeat = |node: Option<&Node>| node?.condition("Ready")?.last_heartbeat_time.clone();
        if old.is_none() || heartbeat(old) != heartbeat(new) {
            let at = Instant::now();
            self.heard
                .entry(name.to_owned())
                .or_insert(Heard {
                    at,
                    lease_revision: 0,
                })
                .at = at;
        }
        if new.is_some_and(|node| node.status_of("Ready") != "True") {
            // A node that has never been ready has no pods to mark.
            self.unready.entry(name.to_owned()).or_insert(old.is_none());
        } else {
            self.unready.remove(name);
        }
    }
}

impl Sink for Monitor {
    fn replace(&self, leases: &[Header<'_>]) {
        for lease in leases {
            self.apply(lease);
        }
    }

    fn apply(&self, lease: &Header<'_>) {
        if lease.metadata.namespace == LEASE_NAMESPACE
            && let Some(heard) = self.state.lock().heard.get_mut(&*lease.metadata.name)
            && heard.lease_revision != lease.revision()
            && !self.was_written_late(lease)
        {
            *heard = Heard {
                at: Instant::now(),
                lease_revision: lease.revision(),
            };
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
    let monitor = Arc::new(Monitor {
        leases: leases.clone(),
        standing,
        started: Instant::now(),
        state,
    });
    leases.attach(monitor.clone());
    let this = monitor.clone();
    let queue = controller.queue.clone();
    let machines = context.machines.clone();
    controller
        .context
        .informer::<Node>()
        .on_change(move |old, new| {
            let Some(name) = new
                .or(old)
                .map(|node| node.name_str())
                .filter(|name| machines.get(name).is_some())
            else {
                return;
            };
            let state = &mut *this.state.lock();
            let rates = state.eviction_rates();
            state.node_changed(name, old.map(Arc::as_ref), new.map(Arc::as_ref));
            queue.add(Key::cluster(name));
            if rates != state.eviction_rates() {
                for other in state.unready.keys() {
                    queue.add(Key::cluster(other));
                }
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
        let passes = earliest
            .saturating_duration_since(self.started)
            .div_duration_f64(MONITOR_PERIOD)
            .ceil();
        self.started + MONITOR_PERIOD.mul_f64(passes)
    }

    /// Whether this is the last of the renewals that a kubelet left unsent. It is written only when
    /// the kubelet falls silent, so it counts from when it was due.
    fn was_written_late(&self, lease: &Header<'_>) -> bool {
        let last = self
            .standing
            .latest(&lease.metadata.name)
            .and_then(|renewal| renewal.last_renewal());
        last.is_some_and(|last| last.revision == Some(lease.revision()))
    }

    /// Since when nothing has been heard of a node. It is `None` while the API server counts the
    /// node's Lease as renewed without requests (see [`kubestage_sim::renewal`]).
    fn silent_since(&self, node: &str) -> Option<Instant> {
        let standing = self.standing.latest(node);
        if standing.as_ref().is_some_and(StandingRenewal::is_standing) {
            return None;
        }
        let unseen = standing
            .and_then(|renewal| renewal.last_renewal())
            .map(|last| last.at);
        let seen = self.state.lock().heard.get(node).map(|heard| heard.at);
        // Silence counts only while the API server can be heard.
        let listening = self.leases.live_since().unwrap_or_else(Instant::now);
        [Some(listening), seen, unseen].into_iter().flatten().max()
    }

    async fn sync(&self, controller: &Controller, key: Key) -> ApiResult {
        let Some(node) = controller.cache::<Node>().await.get(&key) else {
            return Ok(());
        };
        if node.status_of("Ready") != "Unknown"
            && let Some(silent_since) = self.silent_since(key.name())
        {
            let due =
                self.pass_after(silent_since + controller.context.distribution().node_grace());
            if due <= Instant::now() {
                tracing::debug!(
                    node = %key,
                    silent_for = ?silent_since.elapsed(),
                    "declaring the node's state unknown, as it has gone silent"
                );
                return declare_unknown(controller, &node).await;
            }
            controller.queue.add_at(key.clone(), due);
        }
        let taints = self.taints(controller, &node);
        if taints != node.taints() {
            tracing::debug!(node = %key, taints = ?taints.iter().map(|taint| format!("{}:{}", taint.key, taint.effect)).collect::<Vec<_>>(), "updating the node's taints to match its conditions");
            let patch = json!({
                "metadata": {"resourceVersion": node.metadata.resource_version},
                "spec": {"taints": taints}
            });
            controller.api.patch::<Node>(&key, &patch).await?;
        }
        let has_unmarked_pods = self.state.lock().unready.get(key.name()) == Some(&false);
        if has_unmarked_pods {
            tracing::debug!(node = %key, "marking the pods of the unready node as not ready");
            controller.recorder.normal(
                &*node,
                "NodeNotReady",
                format!("Node {key} status is now: NodeNotReady"),
            );
            let pods = pod::by_node(&controller.pods).get(key.name());
            let ready = pods.iter().filter(|pod| pod.is_ready());
            futures::future::try_join_all(ready.map(|pod| mark_not_ready(controller, pod))).await?;
            if let Some(marked) = self.state.lock().unready.get_mut(key.name()) {
                *marked = true;
            }
        }
        Ok(())
    }

    /// The node's taints, with those of this controller put right.
    fn taints(&self, controller: &Controller, node: &Node) -> Vec<Taint> {
        let mut wanted = self.wanted_taints(controller, node);
        let mut taints = Vec::new();
        for taint in node.taints() {
            let Some(name) = own_taint_name(taint) else {
                taints.push(taint.clone());
                continue;
            };
            // A taint that is still wanted keeps its place and its time.
            if let Some(position) = wanted
                .iter()
                .position(|entry| *entry == (name, &taint.effect))
            {
                wanted.remove(position);
                taints.push(taint.clone());
            }
        }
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

    /// The name and the effect of each taint that the node's state calls for.
    fn wanted_taints(
        &self,
        controller: &Controller,
        node: &Node,
    ) -> Vec<(&'static str, &'static str)> {
        let bad_conditions = CONDITION_TAINTS
            .iter()
            .filter(|(kind, bad, _)| node.status_of(kind) == *bad);
        let mut wanted: Vec<_> = bad_conditions
            .map(|(.., name)| (*name, "NoSchedule"))
            .collect();
        if node.is_cordoned() {
            wanted.push(("unschedulable", "NoSchedule"));
        }
        // The taint for `Ready` comes first in the table.
        if node.status_of("Ready") != "True"
            && let Some(&(name, _)) = wanted.first()
        {
            let has_its_turn = self.take_eviction_turn(controller, node);
            if has_its_turn {
                wanted.push((name, "NoExecute"));
            }
        }
        wanted
    }

    /// Whether an unready node has a `NoExecute` taint, or may get one now. The latter uses up its
    /// zone's turn. A node whose turn is still to come is queued for then.
    fn take_eviction_turn(&self, controller: &Controller, node: &Node) -> bool {
        let state = &mut *self.state.lock();
        let now = Instant::now();
        if state.all_down() {
            return false;
        }
        if node
            .taints()
            .iter()
            .any(|taint| taint.effect == "NoExecute" && own_taint_name(taint).is_some())
        {
            return true;
        }
        let zone = state.zones.entry(zone_of(node).to_owned()).or_default();
        let Some(interval) = zone.eviction_interval() else {
            return false;
        };
        let changed = node
            .condition("Ready")
            .and_then(|ready| ready.last_transition_time.as_ref());
        let noticed_in = changed
            .and_then(|at| meta::remaining(controller.now(), at.0, NOTICE_SECONDS))
            .unwrap_or_default();
        let turn = zone
            .last_eviction
            .map_or(now, |last| last + interval)
            .max(now + noticed_in);
        if turn > now {
            controller.queue.add_at(node.key(), turn);
            return false;
        }
        zone.last_eviction = Some(now);
        true
    }
}

/// The key of a taint without [`PREFIX`], if it is one that this controller adds and removes.
fn own_taint_name(taint: &Taint) -> Option<&str> {
    let name = taint.key.strip_prefix(PREFIX)?;
    let is_own = match taint.effect.as_str() {
        "NoSchedule" => {
            name == "unschedulable" || CONDITION_TAINTS.iter().any(|(.., known)| *known == name)
        }
        "NoExecute" => EVICTING.contains(&name),
        _ => false,
    };
    is_own.then_some(name)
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
    let patch = json!({
        "metadata": {"resourceVersion": node.metadata.resource_version},
        "status": {"conditions": conditions}
    });
    controller
        .api
        .merge_status::<Node>(&node.key(), &patch)
        .await
        .map(drop)
}

async fn mark_not_ready(controller: &Controller, pod: &Pod) -> ApiResult {
    let patch = pod::condition_patch(pod, "Ready", "False", ("", ""), controller.now());
    match controller.api.merge_status::<Pod>(&pod.key(), &patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => {
            controller
                .recorder
                .warning(pod, "NodeNotReady", "Node is not ready");
            Ok(())
        }
    }
}
