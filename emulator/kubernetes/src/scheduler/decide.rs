//! One attempt to find a node for a pod, with no I/O: filter, score, and failing that preempt or explain.

use std::cmp::Reverse;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;

use super::cache::{Cache, Site};
use super::filter::{self, Candidate, Filters};
use super::score;
use super::wording::{self, Histogram, Reason};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;
use crate::version::Fact;

/// The search stops at this many feasible nodes, and the next one goes on from there.
const ENOUGH_NODES: usize = 100;

pub(super) enum Decision {
    Bind(String),
    Refuse { message: String, preemption: Option<Preemption> },
}

pub(super) struct Preemption {
    pub node: String,
    pub victims: Vec<Arc<Pod>>,
}

pub(super) struct Planner {
    pub cache: Cache,
    rng: fastrand::Rng,
    last_visited: String,
}

impl Planner {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self { cache: Cache::default(), rng, last_visited: String::new() }
    }

    pub fn decide(&mut self, candidate: &Candidate) -> Decision {
        let cache = &self.cache;
        let version = candidate.version;
        let pod = &candidate.tenant.pod;
        let nodes = cache.node_count();
        if nodes == 0 {
            return Decision::Refuse { message: "no nodes available to schedule pods".to_owned(), preemption: None };
        }
        let named = filter::named_nodes(pod.pod_spec());
        let narrows = version.is(Fact::NarrowsToNamedNodes);
        let hopeless = match (&named, &candidate.volumes) {
            (Some(names), _) if names.is_empty() && narrows => Some("pod affinity terms conflict"),
            (_, Err(why)) => Some(why.as_str()),
            _ => None,
        };
        if let Some(why) = hopeless {
            if version.is(Fact::TriesToDeallocateClaims) {
                // The plugin for resource claims misses its state, as its prefilter never ran, and its error is the tail.
                return Decision::Refuse { message: wording::sentence(nodes, why) + " not found", preemption: None };
            }
            return self.refuse(candidate, wording::sentence(nodes, why), Vec::new());
        }

        let filters = Filters::new(cache, candidate);
        let fits = |site: &Site<'_>| filters.check(*site).is_empty();
        if let Some(site) = cache.nomination(&pod.key()).and_then(|node| cache.site(node)).filter(fits) {
            return Decision::Bind(site.node.name_str().to_owned());
        }
        let start = std::mem::take(&mut self.last_visited);
        let feasible: Vec<_> = match &named {
            Some(names) => names.iter().filter_map(|name| cache.site(name)).filter(fits).collect(),
            None => cache.sites_after(&start).filter(fits).take(ENOUGH_NODES).collect(),
        };
        self.last_visited =
            feasible.last().filter(|_| named.is_none()).map_or(&*start, |site| site.node.name_str()).to_owned();
        if let Some(node) = score::best(cache, candidate, &feasible, &mut self.rng) {
            return Decision::Bind(node.name_str().to_owned());
        }

        let judged: Vec<_> = match named.filter(|_| narrows) {
            Some(names) => names.iter().filter_map(|name| cache.site(name)).collect(),
            None => cache.sites().collect(),
        };
        let mut histogram = Histogram::default();
        let mut curable = Vec::new();
        histogram.add(Reason::NotNamed, nodes - judged.len());
        for site in judged {
            let reasons = filters.check(site);
            if !reasons.iter().any(|reason| reason.is_final(version)) {
                curable.push(site.node.name_str().to_owned());
            }
            reasons.into_iter().for_each(|reason| histogram.add(reason, 1));
        }
        self.refuse(candidate, histogram.sentence(nodes, version), curable)
    }

    fn refuse(&mut self, candidate: &Candidate, sentence: String, curable: Vec<String>) -> Decision {
        match self.preempt(candidate, curable) {
            Ok(preemption) => Decision::Refuse { message: sentence, preemption: Some(preemption) },
            Err(why) => {
                Decision::Refuse { message: sentence + &wording::tail(&why, candidate.version), preemption: None }
            }
        }
    }

    /// Picks the node on which evicting pods of lower priority does the least harm.
    fn preempt(&mut self, candidate: &Candidate, curable: Vec<String>) -> Result<Preemption, String> {
        let pod = &candidate.tenant.pod;
        if pod.pod_spec().preemption_policy.as_deref() == Some("Never") {
            return Err("not eligible due to preemptionPolicy=Never.".to_owned());
        }
        let nominated = self.cache.nomination(&pod.key()).filter(|node| curable.iter().any(|name| name == node));
        let mut tenants =
            nominated.and_then(|node| self.cache.site(node)).into_iter().flat_map(|site| site.room.tenants.values());
        if tenants.any(|other| other.pod.is_deleting() && other.pod.priority() < pod.priority()) {
            return Err("not eligible due to a terminating pod on the nominated node.".to_owned());
        }
        let nodes = self.cache.node_count();
        let mut histogram = Histogram::default();
        let mut options = Vec::new();
        histogram.add(Reason::PreemptionUseless, nodes - curable.len());
        for node in curable {
            match self.victims(candidate, &node) {
                Ok(victims) => options.push(Preemption { node, victims }),
                Err(reasons) => reasons.into_iter().for_each(|reason| histogram.add(reason, 1)),
            }
            if options.len() == ENOUGH_NODES {
                break;
            }
        }
        let harm = |option: &Preemption| {
            let priorities = || option.victims.iter().map(|victim| i64::from(victim.priority()));
            (
                priorities().max(),
                priorities().map(|priority| priority - i64::from(i32::MIN)).sum::<i64>(),
                option.victims.len(),
            )
        };
        options.into_iter().min_by_key(harm).ok_or_else(|| histogram.sentence(nodes, candidate.version))
    }

    /// Takes every pod of lower priority off the node, then puts back as many as can stay, the most important first.
    fn victims(&mut self, candidate: &Candidate, node: &str) -> Result<Vec<Arc<Pod>>, Vec<Reason>> {
        let cache = &mut self.cache;
        let priority = candidate.tenant.pod.priority();
        let site = cache.site(node).filter(|_| cache.lowest_priority() < Some(priority));
        let tenants = site.into_iter().flat_map(|site| site.room.tenants.values());
        let mut lesser: Vec<_> = tenants.filter(|tenant| tenant.pod.priority() < priority).cloned().collect();
        if lesser.is_empty() {
            return Err(vec![Reason::NoVictims]);
        }
        lesser.sort_by_key(|tenant| (Reverse(tenant.pod.priority()), tenant.pod.created()));
        let check =
            |cache: &Cache| cache.site(node).map(|site| Filters::new(cache, candidate).check(site)).unwrap_or_default();
        lesser.iter().for_each(|tenant| drop(cache.remove(&tenant.pod.key())));
        let reasons = check(cache);
        let mut victims = Vec::new();
        for tenant in lesser {
            cache.place(tenant.clone(), node);
            if reasons.is_empty() && !check(cache).is_empty() {
                victims.extend(cache.remove(&tenant.pod.key()));
            }
        }
        victims.iter().for_each(|tenant| cache.place(tenant.clone(), node));
        if reasons.is_empty() { Ok(victims.into_iter().map(|tenant| tenant.pod).collect()) } else { Err(reasons) }
    }
}
