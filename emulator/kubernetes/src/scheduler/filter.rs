//! The filters. A node reports only the first that it fails.

use std::borrow::Cow;
use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelector, PodSpec, Taint};

use super::affinity::Rules;
use super::cache::{Cache, Site, Tenant};
use super::spread::Spread;
use super::wording::Reason;
use crate::machinery::meta::Meta;
use crate::pod::{NodeExt, PodExt, placement};
use crate::version::{Fact, Version};

/// A pod to find a node for.
pub(super) struct Candidate {
    pub tenant: Tenant,
    /// Where its volumes can be reached from, or why they rule out every node.
    pub volumes: Result<Vec<NodeSelector>, String>,
    pub version: Version,
}

/// The filters for one pod, with what they need to know of the whole cluster worked out.
pub(super) struct Filters<'a> {
    candidate: &'a Candidate,
    spec: &'a PodSpec,
    spreads: Vec<Spread<'a>>,
    affinity: Rules<'a>,
}

impl<'a> Filters<'a> {
    pub fn new(cache: &Cache, candidate: &'a Candidate) -> Self {
        let pod = &*candidate.tenant.pod;
        let mut spreads = Spread::all(cache, pod, "DoNotSchedule", candidate.version);
        spreads.retain(|_| candidate.version.is(Fact::HasSpreadConstraints));
        Self { candidate, spec: pod.pod_spec(), spreads, affinity: Rules::new(cache, pod) }
    }

    /// Empty if the pod fits.
    pub fn check(&self, site: Site<'_>) -> Vec<Reason> {
        type Filter<'a> = fn(&Filters<'a>, Site<'_>) -> Vec<Reason>;
        let version = self.candidate.version;
        let first: [Filter<'a>; 5] = if version.is(Fact::FiltersTaintsFirst) {
            [Self::cordon, Self::taints, Self::node_affinity, Self::ports, Self::resources]
        } else {
            [Self::cordon, Self::resources, Self::ports, Self::node_affinity, Self::taints]
        };
        let filters = first.into_iter().chain([Self::volumes, Self::spread, Self::pod_affinity]);
        let mut verdicts = filters.map(|filter| filter(self, site));
        if version.is(Fact::FiltersGoOnAfterAFailure) {
            verdicts.flatten().collect()
        } else {
            verdicts.find(|reasons| !reasons.is_empty()).unwrap_or_default()
        }
    }

    fn cordon(&self, site: Site<'_>) -> Vec<Reason> {
        if !site.node.is_cordoned() {
            return Vec::new();
        }
        let taint =
            Taint { key: "node.kubernetes.io/unschedulable".into(), effect: "NoSchedule".into(), ..Taint::default() };
        Vec::from_iter((!placement::is_tolerated(self.spec, &taint)).then_some(Reason::Cordoned))
    }

    fn taints(&self, site: Site<'_>) -> Vec<Reason> {
        let first = placement::untolerated(self.spec, site.node, placement::BARRING).take(1);
        first
            .map(|taint| Reason::Taint { key: taint.key.clone(), value: taint.value.clone().unwrap_or_default() })
            .collect()
    }

    fn node_affinity(&self, site: Site<'_>) -> Vec<Reason> {
        Vec::from_iter((!placement::wants(self.spec, site.node)).then_some(Reason::NodeAffinity))
    }

    /// The pods that wait for this node, and that this pod must leave room for.
    fn rivals<'s>(&'s self, site: Site<'s>) -> impl Iterator<Item = &'s Tenant> + Clone {
        let pod = &self.candidate.tenant.pod;
        let nominees = site.room.nominees.values();
        nominees.filter(|rival| rival.pod.priority() >= pod.priority() && rival.pod.uid_str() != pod.uid_str())
    }

    fn ports(&self, site: Site<'_>) -> Vec<Reason> {
        let taken = || site.room.tenants.values().chain(self.rivals(site)).flat_map(|tenant| &tenant.ports);
        let clash = self.candidate.tenant.ports.iter().any(|port| taken().any(|other| other.clashes(port)));
        Vec::from_iter(clash.then_some(Reason::Ports))
    }

    fn resources(&self, site: Site<'_>) -> Vec<Reason> {
        let mut used = Cow::Borrowed(&site.room.used);
        let mut pods = site.room.tenants.len();
        for rival in self.rivals(site) {
            used.to_mut().add(&rival.request);
            pods += 1;
        }
        let shortages = self.candidate.tenant.request.shortages(&used, &site.room.allocatable).map(|shortage| {
            Reason::Insufficient {
                resource: shortage.name.to_owned(),
                beyond_allocatable: shortage.requested > shortage.capacity,
            }
        });
        let mut reasons: Vec<_> =
            (pods >= site.room.most_pods).then_some(Reason::TooManyPods).into_iter().chain(shortages).collect();
        let request = &self.candidate.tenant.request;
        let asks_for_something = || request.iter().any(|(_, amount)| amount > 0);
        if self.candidate.version.is(Fact::RefusesForOverdrawnResources) && asks_for_something() {
            let overdrawn = |name: &&str| request.get(name) == 0 && used.get(name) > site.room.allocatable.get(name);
            let names = ["cpu", "memory", "ephemeral-storage"].into_iter().filter(overdrawn);
            reasons.extend(
                names.map(|name| Reason::Insufficient { resource: name.to_owned(), beyond_allocatable: false }),
            );
        }
        reasons
    }

    fn volumes(&self, site: Site<'_>) -> Vec<Reason> {
        let reachable = self.candidate.volumes.iter().flatten().all(|from| placement::selects(from, site.node));
        Vec::from_iter((!reachable).then_some(Reason::VolumeAffinity))
    }

    fn spread(&self, site: Site<'_>) -> Vec<Reason> {
        Vec::from_iter(self.spreads.iter().find_map(|spread| spread.check(site.node)))
    }

    fn pod_affinity(&self, site: Site<'_>) -> Vec<Reason> {
        Vec::from_iter(self.affinity.check(site.node))
    }
}

/// The only nodes that the pod can go to, if each term of its node affinity names some.
pub(super) fn named_nodes(spec: &PodSpec) -> Option<BTreeSet<&str>> {
    let terms = &placement::required_node_affinity(spec)?.node_selector_terms;
    let mut names = BTreeSet::new();
    for term in terms {
        let lists =
            term.match_fields.iter().flatten().filter(|rule| rule.key == "metadata.name" && rule.operator == "In");
        let lists = lists.map(|rule| rule.values.iter().flatten().map(String::as_str).collect::<BTreeSet<_>>());
        names.extend(lists.reduce(|so_far, next| &so_far & &next)?);
    }
    (!terms.is_empty()).then_some(names)
}
