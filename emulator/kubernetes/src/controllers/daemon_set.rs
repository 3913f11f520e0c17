//! Runs one pod of a DaemonSet on each node that it fits, and updates those pods in turn.
//!
//! A sync first surveys the nodes, to find where the daemon should run and which pods are there. It
//! then plans which pods to create and to delete, within `maxUnavailable` or `maxSurge`, and
//! carries that out. The controller binds no pod: each gets a node affinity that names its node,
//! and goes through the scheduler.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/daemon/daemon_controller.go`, `update.go`,
//! `k8s.io/kubernetes/pkg/controller/daemon/util/daemonset_util.go`.
//!
//! Differences: a pod that has ended is replaced as soon as fifteen seconds have passed since its
//! creation, and no event says that it has failed. The real controller replaces the first failed
//! pod on a node at once, and later ones after a backoff that grows.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetStatus};
use k8s_openapi::api::core::v1::{
    Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, Toleration,
};

use super::history::REVISION_LABEL;
use super::ownership::Workload;
use super::pods::Parent;
use super::{Controller, Round, count, gather, nonzero, scaled};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Optional};
use crate::pod::{NodeExt, PodExt, placement};

/// A failed pod is replaced only once it is this old, so that a node which rejects each one is not
/// flooded.
const FAILED_POD_SECONDS: i64 = 15;

impl Workload for DaemonSet {
    fn selects(&self, labels: &Labels) -> bool {
        self.spec
            .given()
            .is_some_and(|spec| labels::matches(&spec.selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller =
        Controller::new(context, "daemon-set-controller").reporting_as("daemonset-controller");
    controller.follow_with_children::<DaemonSet, Pod>();
    let queue = controller.queue.clone();
    let sets = controller.context.informer::<DaemonSet>();
    let nodes = controller.context.informer::<Node>();
    controller
        .context
        .informer::<Node>()
        .on_change(move |old, new| {
            let update = old.zip(new);
            if update.is_some_and(|(old, new)| {
                old.label_map() == new.label_map() && old.taints() == new.taints()
            }) {
                return;
            }
            for set in sets
                .list()
                .iter()
                .filter(|set| update.is_none_or(|(old, new)| changes_fit(set, old, new)))
            {
                queue.add_after(set.key(), gather(nodes.count()));
            }
        });
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// Whether a daemon's pod may stay on a node, and whether a new one may go there.
#[derive(PartialEq)]
struct Fit {
    may_stay: bool,
    may_schedule: bool,
}

impl Fit {
    fn of(model: &Pod, node: &Node) -> Self {
        let bars = |effects| {
            placement::untolerated(model.pod_spec(), node, effects)
                .next()
                .is_some()
        };
        let named = model.node_name().is_none_or(|name| name == node.name_str());
        let may_stay = named && placement::wants(model.pod_spec(), node) && !bars(&["NoExecute"]);
        Self {
            may_stay,
            may_schedule: may_stay && !bars(&["NoSchedule"]),
        }
    }
}

/// Whether a change of a node changes how a DaemonSet fits it. Most do not, and need no sync.
fn changes_fit(set: &DaemonSet, old: &Node, new: &Node) -> bool {
    let Some(spec) = set.spec.given() else {
        return false;
    };
    let model = model_pod(&Parent::of(set), set, spec, "");
    Fit::of(&model, old) != Fit::of(&model, new)
}

/// A node that should run the daemon, with the pods that it has.
struct NodePods<'a> {
    node: &'a str,
    /// Its pod of the present template.
    current: Option<Arc<Pod>>,
    /// Its pod of an earlier template.
    outdated: Option<Arc<Pod>>,
    /// Whether a pod here has failed or is terminating, and must be gone before the next one comes.
    occupied: bool,
}

/// Where the daemon should run, and where its pods are.
#[derive(Default)]
struct Survey<'a> {
    nodes: Vec<NodePods<'a>>,
    /// How many other nodes have a pod.
    misscheduled: i32,
    /// The pods that have ended, may not stay on their node, are a second one there, or wait for a
    /// node that has gone.
    unwanted: Vec<Arc<Pod>>,
}

/// What a sync is to do.
struct Plan<'a> {
    create_on: Vec<&'a str>,
    delete: Vec<Arc<Pod>>,
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(set) = controller
        .cache::<DaemonSet>()
        .await
        .get(&key)
        .filter(|set| !set.is_deleting())
    else {
        return Ok(());
    };
    let Some(spec) = set.spec.given() else {
        return Ok(());
    };
    let pods = controller.claim::<_, Pod>(&*set).await?;
    let in_use = |revision: &_| {
        pods.iter()
            .any(|pod| pod.label(REVISION_LABEL) == Meta::label(revision, REVISION_LABEL))
    };
    let hash = controller
        .record_revision(
            &*set,
            REVISION_LABEL,
            &spec.template,
            spec.revision_history_limit,
            &in_use,
        )
        .await?;
    let parent = Parent::of(&*set);
    let model = model_pod(&parent, &set, spec, &hash);

    let nodes = controller.cache::<Node>().await.list();
    let now = controller.now();
    let mut survey = Survey::take(&nodes, &pods, &model, now, |wait| {
        controller.queue.add_after(key.clone(), wait)
    });

    let min_ready = spec.min_ready_seconds.unwrap_or_default();
    let is_available = |pod: &Pod| pod.is_available(min_ready, now);
    let mut plan = Plan {
        create_on: Vec::new(),
        delete: std::mem::take(&mut survey.unwanted),
    };
    plan.update(spec, &survey.nodes, is_available);
    if !plan.create_on.is_empty() || !plan.delete.is_empty() {
        tracing::debug!(
            daemon_set = %key,
            create_on = ?plan.create_on,
            delete = plan.delete.len(),
            "working towards one up-to-date pod on each node that fits"
        );
    }
    let created = controller
        .create_pods(
            &parent,
            plan.create_on.iter().map(|node| pinned(&model, node)),
        )
        .await;
    controller.delete_pods(&parent, &plan.delete).await?;

    let status = DaemonSetStatus {
        observed_generation: set.metadata.generation,
        ..survey.status(is_available)
    };
    controller.await_availability(&key, &pods, min_ready);
    if set.status.as_ref() != Some(&status) {
        controller
            .api
            .update_status(&DaemonSet {
                status: Some(status),
                ..DaemonSet::clone(&set)
            })
            .await?;
    }
    created
}

impl<'a> Survey<'a> {
    /// Sorts `pods` by node. `look_again_in` is called for each failed pod that is too young to be
    /// replaced.
    fn take(
        nodes: &'a [Arc<Node>],
        pods: &[Arc<Pod>],
        model: &Pod,
        now: Timestamp,
        look_again_in: impl Fn(Duration),
    ) -> Self {
        let mut by_node = HashMap::<&str, Vec<&Arc<Pod>>>::with_capacity(pods.len());
        for pod in pods {
            by_node
                .entry(target(pod).unwrap_or_default())
                .or_default()
                .push(pod);
        }
        let hash = model.label(REVISION_LABEL);
        let mut survey = Self::default();
        for node in nodes {
            let fit = Fit::of(model, node);
            let mut here = NodePods {
                node: node.name_str(),
                current: None,
                outdated: None,
                occupied: false,
            };
            let mut present = by_node.remove(here.node).unwrap_or_default();
            if !fit.may_schedule && !present.is_empty() {
                survey.misscheduled += 1;
            }
            // Of several pods, the oldest one that is bound stays.
            present.sort_by_key(|pod| (pod.node_name().is_none(), pod.created()));
            for pod in present {
                here.occupied |= !pod.is_active();
                if pod.is_deleting() {
                    continue;
                }
                let place = if pod.label(REVISION_LABEL) == hash {
                    &mut here.current
                } else {
                    &mut here.outdated
                };
                if pod.has_ended() {
                    match meta::remaining(now, pod.created(), FAILED_POD_SECONDS) {
                        Some(wait) => look_again_in(wait),
                        None => survey.unwanted.push(pod.clone()),
                    }
                } else if fit.may_stay && place.is_none() {
                    *place = Some(pod.clone());
                } else {
                    survey.unwanted.push(pod.clone());
                }
            }
            if fit.may_schedule {
                survey.nodes.push(here);
            }
        }
        // The pods that are left were meant for a node that has gone. The pod garbage collector
        // deletes those that are bound to it.
        let is_stranded = |pod: &&Arc<Pod>| {
            pod.node_name().is_none()
                && !pod.is_deleting()
                && by_node.contains_key(target(pod).unwrap_or_default())
        };
        survey
            .unwanted
            .extend(pods.iter().filter(is_stranded).cloned());
        survey
    }

    fn status(&self, is_available: impl Fn(&Pod) -> bool) -> DaemonSetStatus {
        // During a surge, the old pod counts for its node.
        let serving = || {
            self.nodes
                .iter()
                .filter_map(|here| here.outdated.as_ref().or(here.current.as_ref()))
        };
        let desired = count(&self.nodes);
        let available = count(serving().filter(|pod| is_available(pod)));
        let updated = count(
            self.nodes
                .iter()
                .filter(|here| here.current.is_some() && here.outdated.is_none()),
        );
        DaemonSetStatus {
            desired_number_scheduled: desired,
            current_number_scheduled: count(serving()),
            number_misscheduled: self.misscheduled,
            number_ready: count(serving().filter(|pod| pod.is_ready())),
            updated_number_scheduled: nonzero(updated),
            number_available: nonzero(available),
            number_unavailable: nonzero(desired - available),
            ..DaemonSetStatus::default()
        }
    }
}

impl<'a> Plan<'a> {
    /// Gives a pod to each node that has none, and replaces as many outdated pods as the strategy
    /// allows. One that is not available is replaced in any case, as that costs no availability.
    fn update(
        &mut self,
        spec: &DaemonSetSpec,
        nodes: &[NodePods<'a>],
        is_available: impl Fn(&Pod) -> bool,
    ) {
        let strategy = spec
            .update_strategy
            .as_ref()
            .filter(|strategy| strategy.type_.as_deref() != Some("OnDelete"));
        let rolling = strategy.and_then(|strategy| strategy.rolling_update.as_ref());
        let limit =
            |value: Option<&_>| value.map_or(0, |value| scaled(value, count(nodes), Round::Up));
        let surge = limit(rolling.and_then(|rolling| rolling.max_surge.as_ref()));
        let serves = |pod: &Option<Arc<Pod>>| pod.as_deref().is_some_and(&is_available);
        // How many more available pods may begin to be replaced.
        let mut allowance = if surge > 0 {
            let surging = nodes.iter().filter(|here| {
                here.outdated.is_some() && here.current.is_some() && !serves(&here.current)
            });
            surge - count(surging)
        } else {
            let down = nodes
                .iter()
                .filter(|here| !serves(&here.current) && !serves(&here.outdated));
            limit(rolling.and_then(|rolling| rolling.max_unavailable.as_ref())).max(1) - count(down)
        };
        for here in nodes {
            match (&here.outdated, &here.current) {
                (None, None) if !here.occupied || surge > 0 => self.create_on.push(here.node),
                (Some(old), Some(_))
                    if serves(&here.current) || !is_available(old) || surge == 0 =>
                {
                    self.delete.push(old.clone())
                }
                (Some(old), None)
                    if strategy.is_some() && (allowance > 0 || !is_available(old)) =>
                {
                    if is_available(old) {
                        allowance -= 1;
                    }
                    if surge > 0 {
                        self.create_on.push(here.node)
                    } else {
                        self.delete.push(old.clone())
                    }
                }
                _ => {}
            }
        }
    }
}

/// The template's pod, with the tolerations that keep a daemon on a troubled node.
fn model_pod(parent: &Parent, set: &DaemonSet, spec: &DaemonSetSpec, hash: &str) -> Pod {
    let mut pod = parent.pod(&spec.template);
    let labels = pod.metadata.labels.get_or_insert_default();
    labels.insert(REVISION_LABEL.to_owned(), hash.to_owned());
    if let Some(generation) = set.annotation("deprecated.daemonset.template.generation") {
        labels.insert("pod-template-generation".to_owned(), generation.to_owned());
    }
    let spec = pod.spec.get_or_insert_default();
    let mut tolerated = vec![
        ("not-ready", "NoExecute"),
        ("unreachable", "NoExecute"),
        ("disk-pressure", "NoSchedule"),
        ("memory-pressure", "NoSchedule"),
        ("pid-pressure", "NoSchedule"),
        ("unschedulable", "NoSchedule"),
    ];
    if spec.host_network == Some(true) {
        tolerated.push(("network-unavailable", "NoSchedule"));
    }
    let tolerations = spec.tolerations.get_or_insert_default();
    for (name, effect) in tolerated {
        let key = Some(format!("node.kubernetes.io/{name}"));
        let effect = Some(effect.to_owned());
        tolerations.retain(|own| own.key != key || own.effect != effect);
        tolerations.push(Toleration {
            key,
            effect,
            operator: Some("Exists".to_owned()),
            ..Toleration::default()
        });
    }
    pod
}

/// A copy of `model` that the scheduler can put only on `node`.
fn pinned(model: &Pod, node: &str) -> Pod {
    let mut pod = model.clone();
    let name = NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: "In".into(),
        values: Some(vec![node.to_owned()]),
    };
    let term = NodeSelectorTerm {
        match_fields: Some(vec![name]),
        match_expressions: None,
    };
    let affinity = pod
        .spec
        .get_or_insert_default()
        .affinity
        .get_or_insert_default()
        .node_affinity
        .get_or_insert_default();
    affinity.required_during_scheduling_ignored_during_execution = Some(NodeSelector {
        node_selector_terms: vec![term],
    });
    pod
}

/// The node that a daemon's pod is on, or is meant for.
fn target(pod: &Pod) -> Option<&str> {
    pod.node_name().or_else(|| {
        let term = placement::required_node_affinity(pod.pod_spec())?
            .node_selector_terms
            .first()?;
        Some(
            term.match_fields
                .as_ref()?
                .first()?
                .values
                .as_ref()?
                .first()?,
        )
    })
}
