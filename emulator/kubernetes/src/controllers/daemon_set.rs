//! Runs one pod of a DaemonSet on each node that it fits, and updates them in turn.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetStatus};
use k8s_openapi::api::core::v1::{Node, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod, Toleration};

use super::history::REVISION_LABEL;
use super::ownership::Workload;
use super::pods::Parent;
use super::{Controller, count, gather, nonzero, scaled};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key, Optional};
use crate::pod::{NodeExt, PodExt, placement};

/// A failed pod is replaced only once it is this old, lest a node that refuses each one be flooded.
const FAILED_POD_SECONDS: i64 = 15;

impl Workload for DaemonSet {
    fn selects(&self, labels: &Labels) -> bool {
        self.spec.given().is_some_and(|spec| labels::matches(&spec.selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "daemon-set-controller").reporting_as("daemonset-controller");
    controller.follow_family::<DaemonSet, Pod>();
    let queue = controller.queue.clone();
    let sets = controller.context.informer::<DaemonSet>();
    let nodes = controller.context.informer::<Node>();
    controller.context.informer::<Node>().on_change(move |old, new| {
        let update = old.zip(new);
        if update.is_some_and(|(old, new)| (old.label_map(), old.taints()) == (new.label_map(), new.taints())) {
            return;
        }
        for set in sets.list().iter().filter(|set| update.is_none_or(|(old, new)| fits_otherwise(set, old, new))) {
            queue.add_after(set.key(), gather(nodes.count()));
        }
    });
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// Whether a daemon's pod may stay on a node, and whether a new one may go there.
#[derive(PartialEq)]
struct Fit {
    may_stay: bool,
    open: bool,
}

impl Fit {
    fn of(model: &Pod, node: &Node) -> Self {
        let bars = |effects| placement::untolerated(model.pod_spec(), node, effects).next().is_some();
        let named = model.node_name().is_none_or(|name| name == node.name_str());
        let may_stay = named && placement::wants(model.pod_spec(), node) && !bars(&["NoExecute"]);
        Self { may_stay, open: may_stay && !bars(&["NoSchedule"]) }
    }
}

/// Like `updateNode` of `pkg/controller/daemon`, it spares a DaemonSet the many changes of nodes that mean nothing to it.
fn fits_otherwise(set: &DaemonSet, old: &Node, new: &Node) -> bool {
    let Some(spec) = set.spec.given() else { return false };
    let model = model_pod(&Parent::of(set), set, spec, "");
    Fit::of(&model, old) != Fit::of(&model, new)
}

/// A node that should run the daemon, with the pods that it has.
struct Post<'a> {
    node: &'a str,
    /// New pods may be scheduled to it.
    open: bool,
    current: Option<Arc<Pod>>,
    outdated: Option<Arc<Pod>>,
    /// A pod here has failed or is terminating, and must be gone before the next comes.
    occupied: bool,
}

#[derive(Default)]
struct Plan<'a> {
    create_on: Vec<&'a str>,
    delete: Vec<Arc<Pod>>,
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(set) = controller.cache::<DaemonSet>().await.get(&key).filter(|set| !set.is_deleting()) else {
        return Ok(());
    };
    let Some(spec) = set.spec.given() else { return Ok(()) };
    let pods = controller.claim::<_, Pod>(&*set).await?;
    let in_use =
        |revision: &_| pods.iter().any(|pod| pod.label(REVISION_LABEL) == Meta::label(revision, REVISION_LABEL));
    let hash =
        controller.record_revision(&*set, REVISION_LABEL, &spec.template, spec.revision_history_limit, &in_use).await?;
    let parent = Parent::of(&*set);
    let model = model_pod(&parent, &set, spec, &hash);

    let mut by_node = HashMap::<&str, Vec<&Arc<Pod>>>::with_capacity(pods.len());
    pods.iter().for_each(|pod| by_node.entry(target(pod).unwrap_or_default()).or_default().push(pod));
    let nodes = controller.cache::<Node>().await.list();
    let now = controller.now();
    let mut posts = Vec::new();
    let mut plan = Plan::default();
    let mut misscheduled = 0;
    for node in &nodes {
        let Fit { may_stay, open } = Fit::of(&model, node);
        let mut post = Post { node: node.name_str(), open, current: None, outdated: None, occupied: false };
        let mut present = by_node.remove(post.node).unwrap_or_default();
        present.sort_by_key(|pod| (pod.node_name().is_none(), pod.created()));
        misscheduled += i32::from(!post.open && !present.is_empty());
        for pod in present {
            let place = if pod.label(REVISION_LABEL) == Some(&hash) { &mut post.current } else { &mut post.outdated };
            post.occupied |= !pod.is_active();
            match meta::remaining(now, pod.created(), FAILED_POD_SECONDS).filter(|_| pod.has_ended()) {
                _ if pod.is_deleting() => {}
                Some(wait) => controller.queue.add_after(key.clone(), wait),
                None if may_stay && place.is_none() && !pod.has_ended() => *place = Some(pod.clone()),
                None => plan.delete.push(pod.clone()),
            }
        }
        posts.extend(post.open.then_some(post));
    }
    // Pods that were meant for a node that has gone. Those bound to it are the pod collector's.
    let is_stranded = |pod: &&Arc<Pod>| {
        pod.node_name().is_none() && !pod.is_deleting() && by_node.contains_key(target(pod).unwrap_or_default())
    };
    plan.delete.extend(pods.iter().filter(is_stranded).cloned());

    let min_ready = spec.min_ready_seconds.unwrap_or_default();
    plan.update(spec, &posts, |pod| pod.is_available(min_ready, now));
    let created = controller.create_pods(&parent, plan.create_on.iter().map(|node| pinned(&model, node))).await;
    controller.delete_pods(&parent, &plan.delete).await?;

    let serving = || posts.iter().filter_map(|post| post.outdated.as_ref().or(post.current.as_ref()));
    let available = count(serving().filter(|pod| pod.is_available(min_ready, now)));
    let status = DaemonSetStatus {
        observed_generation: set.metadata.generation,
        desired_number_scheduled: count(&posts),
        current_number_scheduled: count(serving()),
        number_misscheduled: misscheduled,
        number_ready: count(serving().filter(|pod| pod.is_ready())),
        updated_number_scheduled: nonzero(count(
            posts.iter().filter(|post| post.current.is_some() && post.outdated.is_none()),
        )),
        number_available: nonzero(available),
        number_unavailable: nonzero(count(&posts) - available),
        ..DaemonSetStatus::default()
    };
    controller.await_availability(&key, &pods, min_ready);
    if set.status.as_ref() != Some(&status) {
        controller.api.update_status(&DaemonSet { status: Some(status), ..DaemonSet::clone(&set) }).await?;
    }
    created
}

impl<'a> Plan<'a> {
    /// Fills empty posts, and replaces as many outdated pods as the strategy allows. One that is not available is free.
    fn update(&mut self, spec: &DaemonSetSpec, posts: &[Post<'a>], available: impl Fn(&Pod) -> bool) {
        let strategy = spec.update_strategy.as_ref().filter(|strategy| strategy.type_.as_deref() != Some("OnDelete"));
        let rolling = strategy.and_then(|strategy| strategy.rolling_update.as_ref());
        let limit = |value: Option<&_>| value.map_or(0, |value| scaled(value, count(posts), true));
        let surge = limit(rolling.and_then(|rolling| rolling.max_surge.as_ref()));
        let serves = |pod: &Option<Arc<Pod>>| pod.as_deref().is_some_and(&available);
        let mut allowance = if surge > 0 {
            surge
                - count(
                    posts
                        .iter()
                        .filter(|post| post.outdated.is_some() && post.current.is_some() && !serves(&post.current)),
                )
        } else {
            let down = posts.iter().filter(|post| !serves(&post.current) && !serves(&post.outdated));
            limit(rolling.and_then(|rolling| rolling.max_unavailable.as_ref())).max(1) - count(down)
        };
        for post in posts {
            match (&post.outdated, &post.current) {
                (None, None) if !post.occupied || surge > 0 => self.create_on.push(post.node),
                (Some(old), Some(_)) if serves(&post.current) || !available(old) || surge == 0 => {
                    self.delete.push(old.clone())
                }
                (Some(old), None) if strategy.is_some() && (allowance > 0 || !available(old)) => {
                    allowance -= i32::from(available(old));
                    if surge > 0 { self.create_on.push(post.node) } else { self.delete.push(old.clone()) }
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
    labels.extend(
        set.annotation("deprecated.daemonset.template.generation")
            .map(|number| ("pod-template-generation".into(), number.into())),
    );
    let spec = pod.spec.get_or_insert_default();
    let evicting = ["not-ready", "unreachable"].map(|name| (name, "NoExecute"));
    let barring = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
    let barring = barring
        .chain((spec.host_network == Some(true)).then_some("network-unavailable"))
        .map(|name| (name, "NoSchedule"));
    let tolerations = spec.tolerations.get_or_insert_default();
    for (name, effect) in evicting.into_iter().chain(barring) {
        let key = Some(format!("node.kubernetes.io/{name}"));
        let effect = Some(effect.to_owned());
        tolerations.retain(|own| (&own.key, &own.effect) != (&key, &effect));
        tolerations.push(Toleration { key, effect, operator: Some("Exists".to_owned()), ..Toleration::default() });
    }
    pod
}

/// `model`, for the scheduler to put on `node` and no other.
fn pinned(model: &Pod, node: &str) -> Pod {
    let mut pod = model.clone();
    let name = NodeSelectorRequirement {
        key: "metadata.name".into(),
        operator: "In".into(),
        values: Some(vec![node.to_owned()]),
    };
    let term = NodeSelectorTerm { match_fields: Some(vec![name]), match_expressions: None };
    let affinity =
        pod.spec.get_or_insert_default().affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    affinity.required_during_scheduling_ignored_during_execution =
        Some(NodeSelector { node_selector_terms: vec![term] });
    pod
}

/// The node that a daemon's pod is on, or is meant for.
fn target(pod: &Pod) -> Option<&str> {
    pod.node_name().or_else(|| {
        let term = placement::required_node_affinity(pod.pod_spec())?.node_selector_terms.first()?;
        Some(term.match_fields.as_ref()?.first()?.values.as_ref()?.first()?)
    })
}
