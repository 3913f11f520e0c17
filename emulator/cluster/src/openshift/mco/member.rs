//! A node, as the node controller sees it.
//!
//! Each pass asks the same few questions of every node, and a rollout has several passes for each
//! node. A [`Member`] works out the answers once for each version of a Node, so that large clusters
//! stay fast.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/common/layered_node_state.go`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::{Informer, Key};
use kubestage_kubernetes::pod::{NodeExt, ZONE_LABEL};
use kubestage_openshift::names;

use super::State;

/// The key and the effect of the taint on nodes that wait for an update.
pub(super) const UPDATE_TAINT: (&str, &str) = ("UpdateInProgress", "PreferNoSchedule");

pub(super) struct Member {
    pub node: Arc<Node>,
    pub key: Key,
    pub is_master: bool,
    pub is_ready: bool,
    pub has_update_taint: bool,
    pub zone: Option<String>,
    /// The control plane's topology, as the node's annotation gives it.
    pub topology: Option<String>,
    desired: Option<String>,
    is_at_desired: bool,
    state: Option<State>,
}

impl Member {
    pub fn new(node: Arc<Node>) -> Arc<Self> {
        let desired = node.annotation(names::DESIRED_CONFIG);
        let is_fit = |kind: &&str| matches!(node.status_of(kind), "" | "False");
        Arc::new(Self {
            key: node.key(),
            is_master: node.label(names::MASTER_ROLE).is_some(),
            is_ready: node.status_of("Ready") == "True"
                && ["DiskPressure", "NetworkUnavailable"].iter().all(is_fit)
                && !node.is_cordoned(),
            has_update_taint: node
                .taints()
                .iter()
                .any(|taint| (&*taint.key, &*taint.effect) == UPDATE_TAINT),
            zone: node.label(ZONE_LABEL).map(str::to_owned),
            topology: node
                .annotation(names::CONTROL_PLANE_TOPOLOGY)
                .map(str::to_owned),
            desired: desired.map(str::to_owned),
            is_at_desired: desired.is_some() && node.annotation(names::CURRENT_CONFIG) == desired,
            state: State::of(&node),
            node,
        })
    }

    /// Every node, in order. The members in `known`, from an earlier call, are reused if their Node
    /// is unchanged.
    pub fn all(nodes: &Informer<Node>, known: &[Arc<Self>]) -> Vec<Arc<Self>> {
        let member = |(place, node): (usize, Arc<Node>)| match known.get(place) {
            Some(known) => known.updated_to(node),
            None => Self::new(node),
        };
        nodes.list().into_iter().enumerate().map(member).collect()
    }

    /// The same node as it is now, unless it has gone.
    pub fn latest(self: &Arc<Self>, nodes: &Informer<Node>) -> Option<Arc<Self>> {
        Some(self.updated_to(nodes.get(&self.key)?))
    }

    fn updated_to(self: &Arc<Self>, node: Arc<Node>) -> Arc<Self> {
        if Arc::ptr_eq(&self.node, &node) {
            self.clone()
        } else {
            Self::new(node)
        }
    }

    pub fn desired(&self) -> Option<&str> {
        self.desired.as_deref()
    }

    pub fn is_done(&self) -> bool {
        self.is_at_desired && self.state == Some(State::Done)
    }

    pub fn is_degraded(&self) -> bool {
        matches!(self.state, Some(State::Degraded | State::Unreconcilable))
    }

    /// Whether the daemon has given up on an update, so that the node still runs its old config.
    pub fn is_failing(&self) -> bool {
        self.is_degraded() && !self.is_at_desired
    }

    /// Whether the node counts against its pool's `maxUnavailable`.
    pub fn is_unavailable(&self) -> bool {
        !self.is_ready || !(self.is_done() || self.is_failing())
    }
}
