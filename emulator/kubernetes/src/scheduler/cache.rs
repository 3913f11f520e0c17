//! The scheduler's picture of the cluster: each node with the pods on it, bound or about to be.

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
pub(super) struct Tenant {
    pub pod: Arc<Pod>,
    pub request: Resources,
    pub ports: Vec<HostPort>,
}

impl Tenant {
    pub fn new(pod: Arc<Pod>) -> Self {
        Self { request: Resources::of_pod(pod.pod_spec()), ports: HostPort::of(pod.pod_spec()), pod }
    }

    /// The UID of the controller whose other pods it is spread away from by default.
    pub fn family(&self) -> Option<&str> {
        let owner = meta::controller(&self.pod.metadata)?;
        ["ReplicaSet", "StatefulSet", "ReplicationController"].contains(&owner.kind.as_str()).then_some(&owner.uid)
    }

    fn has_pod_affinity(&self) -> bool {
        let affinity = self.pod.pod_spec().affinity.as_ref();
        affinity.is_some_and(|affinity| affinity.pod_affinity.is_some() || affinity.pod_anti_affinity.is_some())
    }
}

#[derive(Default)]
pub(super) struct Room {
    /// Nothing while pods are bound to a node that does not exist.
    node: Option<Arc<Node>>,
    pub allocatable: Resources,
    pub most_pods: usize,
    pub zone: Option<String>,
    pub used: Resources,
    pub tenants: BTreeMap<Key, Tenant>,
    pub families: Tally,
    /// Pods that have preempted others here, and wait for them to go.
    pub nominees: BTreeMap<Key, Tenant>,
}

/// Counts by name, with no zeroes.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<String, i64>);

impl Tally {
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

/// A node that exists, with its room.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub node: &'a Node,
    pub room: &'a Room,
}

struct Whereabouts {
    node: String,
    /// Its entry in `family_zones`.
    family_zone: Option<String>,
}

#[derive(Default)]
pub(super) struct Cache {
    rooms: BTreeMap<String, Room>,
    node_count: usize,
    whereabouts: HashMap<Key, Whereabouts>,
    nominations: BTreeMap<Key, String>,
    /// The pods whose own affinities bear on newcomers.
    opinionated: BTreeSet<Key>,
    priorities: BTreeMap<i32, usize>,
    /// By `FAMILY/ZONE`.
    pub family_zones: Tally,
    pub namespaces: BTreeMap<String, Labels>,
}

impl Room {
    fn site(&self) -> Option<Site<'_>> {
        Some(Site { node: self.node.as_deref()?, room: self })
    }
}

impl Cache {
    pub fn node_count(&self) -> usize {
        self.node_count
    }

    pub fn site(&self, name: &str) -> Option<Site<'_>> {
        self.rooms.get(name)?.site()
    }

    pub fn sites(&self) -> impl Iterator<Item = Site<'_>> {
        self.rooms.values().filter_map(Room::site)
    }

    /// Every node once, beginning after the one called `name`.
    pub fn sites_after<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Site<'a>> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        let later = (Excluded(name), Unbounded);
        let earlier = (Unbounded, Included(name));
        let rooms = self.rooms.range::<str, _>(later).chain(self.rooms.range::<str, _>(earlier));
        rooms.filter_map(|(_, room)| room.site())
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        self.sites().flat_map(|site| site.room.tenants.values().map(move |tenant| (site.node, &*tenant.pod)))
    }

    pub fn opinionated_pods(&self) -> impl Iterator<Item = (&Node, &Pod)> {
        self.opinionated.iter().filter_map(|key| {
            let site = self.site(&self.whereabouts.get(key)?.node)?;
            Some((site.node, &*site.room.tenants.get(key)?.pod))
        })
    }

    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    pub fn set_node(&mut self, name: &str, node: Option<Arc<Node>>) {
        let room = self.rooms.entry(name.to_owned()).or_default();
        self.node_count = self.node_count + usize::from(node.is_some()) - usize::from(room.node.is_some());
        room.allocatable = Resources::of(node.as_ref().and_then(|node| node.status.as_ref()?.allocatable.as_ref()));
        room.most_pods = room.allocatable.get("pods").try_into().unwrap_or_default();
        room.zone = node.as_ref().and_then(|node| node.label(ZONE_LABEL)).map(str::to_owned);
        room.node = node;
        self.tidy(name);
    }

    pub fn place(&mut self, tenant: Tenant, node: &str) {
        let key = tenant.pod.key();
        // Most changes of a pod are to its status.
        if let Some(known) = self.rooms.get_mut(node).and_then(|room| room.tenants.get_mut(&key))
            && (known.pod.uid_str(), &known.request, known.family())
                == (tenant.pod.uid_str(), &tenant.request, tenant.family())
        {
            *known = tenant;
            return;
        }
        self.remove(&key);
        self.nominate(&key, None);
        let room = self.rooms.entry(node.to_owned()).or_default();
        room.used.add(&tenant.request);
        let family_zone = tenant.family().zip(room.zone.as_ref()).map(|(family, zone)| format!("{family}/{zone}"));
        tenant.family().inspect(|family| room.families.add(family, 1));
        family_zone.iter().for_each(|entry| self.family_zones.add(entry, 1));
        *self.priorities.entry(tenant.pod.priority()).or_default() += 1;
        if tenant.has_pod_affinity() {
            self.opinionated.insert(key.clone());
        }
        self.whereabouts.insert(key.clone(), Whereabouts { node: node.to_owned(), family_zone });
        room.tenants.insert(key, tenant);
    }

    pub fn remove(&mut self, key: &Key) -> Option<Tenant> {
        let Whereabouts { node, family_zone } = self.whereabouts.remove(key)?;
        let room = self.rooms.get_mut(&node)?;
        let tenant = room.tenants.remove(key)?;
        room.used.subtract(&tenant.request);
        tenant.family().inspect(|family| room.families.add(family, -1));
        family_zone.iter().for_each(|entry| self.family_zones.add(entry, -1));
        let priority = tenant.pod.priority();
        if *self.priorities.entry(priority).and_modify(|count| *count -= 1).or_default() == 0 {
            self.priorities.remove(&priority);
        }
        self.opinionated.remove(key);
        self.tidy(&node);
        Some(tenant)
    }

    pub fn nomination(&self, pod: &Key) -> Option<&str> {
        self.nominations.get(pod).map(String::as_str)
    }

    /// Holds room on a node for a pod, or with nothing gives it up.
    pub fn nominate(&mut self, pod: &Key, to: Option<(&str, Tenant)>) {
        if let Some(room) = self.nominations.remove(pod).and_then(|node| self.rooms.get_mut(&node)) {
            room.nominees.remove(pod);
        }
        if let Some((node, tenant)) = to
            && let Some(room) = self.rooms.get_mut(node)
        {
            room.nominees.insert(pod.clone(), tenant);
            self.nominations.insert(pod.clone(), node.to_owned());
        }
    }

    fn tidy(&mut self, name: &str) {
        if self.rooms.get(name).is_some_and(|room| room.node.is_none() && room.tenants.is_empty()) {
            self.rooms.remove(name);
        }
    }
}
