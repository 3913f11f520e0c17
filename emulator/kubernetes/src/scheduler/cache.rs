//! The scheduler's picture of the cluster: each node with the pods on it, bound or about to be.
//!
//! A pod is entered as soon as the scheduler has chosen its node, so the next pod need not wait for
//! the binding. The cache keeps running totals, such as each node's requests, so that a decision
//! does not have to walk all pods.
//!
//! Upstream: `k8s.io/kubernetes/pkg/scheduler/backend/cache/cache.go`,
//! `k8s.io/kubernetes/pkg/scheduler/framework/types.go`,
//! `k8s.io/kubernetes/pkg/scheduler/backend/queue/nominator.go`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Pod};

use crate::machinery::Key;
use crate::machinery::labels::Labels;
use crate::machinery::meta::{self, Meta};
use crate::pod::placement::HostPort;
use crate::pod::resources::Resources;
use crate::pod::{PodExt, ZONE_LABEL};

/// A pod with what it takes of a node.
#[derive(Clone)]
pub(super) struct PodInfo {
    pub pod: Arc<Pod>,
    pub request: Resources,
    pub ports: Vec<HostPort>,
}

impl PodInfo {
    pub fn new(pod: Arc<Pod>) -> Self {
        Self {
            request: Resources::of_pod(pod.pod_spec()),
            ports: HostPort::of(pod.pod_spec()),
            pod,
        }
    }

    /// The UID of the controller whose other pods it is spread away from by default.
    pub fn workload(&self) -> Option<&str> {
        let owner = meta::controller(&self.pod.metadata)?;
        ["ReplicaSet", "StatefulSet", "ReplicationController"]
            .contains(&owner.kind.as_str())
            .then_some(&owner.uid)
    }

    pub fn has_pod_affinity(&self) -> bool {
        let affinity = self.pod.pod_spec().affinity.as_ref();
        affinity.is_some_and(|affinity| {
            affinity.pod_affinity.is_some() || affinity.pod_anti_affinity.is_some()
        })
    }
}

/// What is on one node.
#[derive(Default)]
pub(super) struct NodeInfo {
    /// `None` while pods are bound to a node that does not exist.
    node: Option<Arc<Node>>,
    pub allocatable: Resources,
    pub max_pods: usize,
    pub zone: Option<String>,
    pub used: Resources,
    pub pod_infos: BTreeMap<Key, PodInfo>,
    /// How many pods each workload has here.
    pub workloads: Counts,
    /// The pods that have preempted others here, and wait for them to go.
    pub nominated: BTreeMap<Key, PodInfo>,
}

/// Counts by name, with no zeroes.
#[derive(Default)]
pub(super) struct Counts(BTreeMap<String, i64>);

impl Counts {
    pub fn get(&self, name: &str) -> i64 {
        self.0.get(name).copied().unwrap_or_default()
    }

    pub fn add(&mut self, name: &str, amount: i64) {
        match self.0.get_mut(name) {
            Some(count) if *count + amount == 0 => drop(self.0.remove(name)),
            Some(count) => *count += amount,
            None => drop(self.0.insert(name.to_owned(), amount)),
        }
    }
}

/// A node that exists, with what is on it.
#[derive(Clone, Copy)]
pub(super) struct NodeView<'a> {
    pub node: &'a Node,
    pub node_info: &'a NodeInfo,
}

/// Where the cache has a pod.
struct Location {
    node: String,
    /// Its entry in `workload_zones`.
    workload_zone: Option<String>,
}

#[derive(Default)]
pub(super) struct Cache {
    node_infos: BTreeMap<String, NodeInfo>,
    node_count: usize,
    locations: HashMap<Key, Location>,
    nominations: BTreeMap<Key, String>,
    /// The pods whose own affinity terms bear on other pods.
    with_affinity: BTreeSet<Key>,
    /// How many pods have each priority.
    priorities: BTreeMap<i32, usize>,
    /// How many pods each workload has in each zone, by `WORKLOAD/ZONE`.
    pub workload_zones: Counts,
    pub namespaces: BTreeMap<String, Labels>,
}

impl NodeInfo {
    fn view(&self) -> Option<NodeView<'_>> {
        Some(NodeView {
            node: self.node.as_deref()?,
            node_info: self,
        })
    }
}

impl Cache {
    pub fn node_count(&self) -> usize {
        self.node_count
    }

    pub fn node(&self, name: &str) -> Option<NodeView<'_>> {
        self.node_infos.get(name)?.view()
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeView<'_>> {
        self.node_infos.values().filter_map(NodeInfo::view)
    }

    /// Every node once, beginning after the one called `name`.
    pub fn nodes_after<'a>(&'a self, name: &str) -> impl Iterator<Item = NodeView<'a>> + use<'a> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        let later = (Excluded(name), Unbounded);
        let earlier = (Unbounded, Included(name));
        let node_infos = self
            .node_infos
            .range::<str, _>(later)
            .chain(self.node_infos.range::<str, _>(earlier));
        node_infos.filter_map(|(_, node_info)| node_info.view())
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        self.nodes().flat_map(|view| {
            view.node_info
                .pod_infos
                .values()
                .map(move |pod_info| (view.node, &*pod_info.pod))
        })
    }

    pub fn pods_with_affinity(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        self.with_affinity.iter().filter_map(|key| {
            let view = self.node(&self.locations.get(key)?.node)?;
            Some((view.node, &*view.node_info.pod_infos.get(key)?.pod))
        })
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let node_info = self.node_infos.entry(name.to_owned()).or_default();
        self.node_count =
            self.node_count + usize::from(node.is_some()) - usize::from(node_info.node.is_some());
        node_info.allocatable = Resources::of(
            node.as_ref()
                .and_then(|node| node.status.as_ref()?.allocatable.as_ref()),
        );
        node_info.max_pods = node_info.allocatable.get("pods").try_into().unwrap_or(0);
        node_info.zone = node
            .as_ref()
            .and_then(|node| node.label(ZONE_LABEL))
            .map(str::to_owned);
        node_info.node = node;
        self.remove_if_empty(name);
    }

    /// Enters a pod on `node`, or updates it.
    pub fn place(&mut self, pod_info: PodInfo, node: &str) {
        let key = pod_info.pod.key();
        // Most changes of a pod are to its status.
        if let Some(known) = self
            .node_infos
            .get_mut(node)
            .and_then(|node_info| node_info.pod_infos.get_mut(&key))
            && known.pod.uid_str() == pod_info.pod.uid_str()
            && known.request == pod_info.request
            && known.workload() == pod_info.workload()
        {
            *known = pod_info;
            return;
        }
        self.remove(&key);
        self.nominate(&key, None);
        let node_info = self.node_infos.entry(node.to_owned()).or_default();
        node_info.used.add(&pod_info.request);
        let workload_zone = pod_info
            .workload()
            .zip(node_info.zone.as_ref())
            .map(|(workload, zone)| format!("{workload}/{zone}"));
        if let Some(workload) = pod_info.workload() {
            node_info.workloads.add(workload, 1);
        }
        if let Some(entry) = &workload_zone {
            self.workload_zones.add(entry, 1);
        }
        *self.priorities.entry(pod_info.pod.priority()).or_default() += 1;
        if pod_info.has_pod_affinity() {
            self.with_affinity.insert(key.clone());
        }
        self.locations.insert(
            key.clone(),
            Location {
                node: node.to_owned(),
                workload_zone,
            },
        );
        node_info.pod_infos.insert(key, pod_info);
    }

    pub fn remove(&mut self, key: &Key) -> Option<PodInfo> {
        let Location {
            node,
            workload_zone,
        } = self.locations.remove(key)?;
        let node_info = self.node_infos.get_mut(&node)?;
        let pod_info = node_info.pod_infos.remove(key)?;
        node_info.used.subtract(&pod_info.request);
        if let Some(workload) = pod_info.workload() {
            node_info.workloads.add(workload, -1);
        }
        if let Some(entry) = &workload_zone {
            self.workload_zones.add(entry, -1);
        }
        let priority = pod_info.pod.priority();
        if let Some(count) = self.priorities.get_mut(&priority) {
            *count -= 1;
            if *count == 0 {
                self.priorities.remove(&priority);
            }
        }
        self.with_affinity.remove(key);
        self.remove_if_empty(&node);
        Some(pod_info)
    }

    pub fn nomination(&self, pod: &Key) -> Option<&str> {
        self.nominations.get(pod).map(String::as_str)
    }

    /// Holds room on a node for a pod that has preempted others there. With `None` the pod gives
    /// that up.
    pub fn nominate(&mut self, pod: &Key, to: Option<(&str, PodInfo)>) {
        if let Some(node_info) = self
            .nominations
            .remove(pod)
            .and_then(|node| self.node_infos.get_mut(&node))
        {
            node_info.nominated.remove(pod);
        }
        if let Some((node, pod_info)) = to
            && let Some(node_info) = self.node_infos.get_mut(node)
        {
            node_info.nominated.insert(pod.clone(), pod_info);
            self.nominations.insert(pod.clone(), node.to_owned());
        }
    }

    fn remove_if_empty(&mut self, name: &str) {
        if self
            .node_infos
            .get(name)
            .is_some_and(|node_info| node_info.node.is_none() && node_info.pod_infos.is_empty())
        {
            self.node_infos.remove(name);
        }
    }
}
