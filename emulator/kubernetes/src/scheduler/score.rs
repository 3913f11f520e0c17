//! Ranks the nodes that a pod fits on, with the weights of the default profile.

use k8s_openapi::api::core::v1::Node;

use super::affinity;
use super::cache::{Cache, Site};
use super::filter::Candidate;
use super::spread::Spread;
use crate::machinery::meta::Meta;
use crate::pod::{PodExt, placement};

const TOP: f64 = 100.0;
/// What a pod that asks for nothing counts as, so that such pods do not pile up.
const NOMINAL_CPU: i64 = 100;
const NOMINAL_MEMORY: i64 = 200 << 20;

/// The best of `sites`. The seed breaks ties.
pub(super) fn best<'a>(
    cache: &Cache,
    candidate: &Candidate,
    sites: &[Site<'a>],
    rng: &mut fastrand::Rng,
) -> Option<&'a Node> {
    if let [only] = sites {
        return Some(only.node);
    }
    let pod = &*candidate.tenant.pod;
    let spec = candidate.tenant.pod.pod_spec();
    let mut totals: Vec<i64> = sites.iter().map(|site| room_left(candidate, *site)).collect();
    let mut add = |weight: i64, raw: &dyn Fn(Site<'_>) -> Option<f64>, scale: fn(f64, f64, f64) -> f64| {
        let raw: Vec<_> = sites.iter().map(|site| raw(*site)).collect();
        let (least, most) = raw.iter().flatten().fold((f64::MAX, f64::MIN), |(a, b), x| (a.min(*x), b.max(*x)));
        for (total, raw) in totals.iter_mut().zip(raw) {
            let share = raw.map_or(0.0, |raw| if least == most { 1.0 } else { scale(raw, least, most) });
            *total += weight * (TOP * share) as i64;
        }
    };

    let distaste = |site: Site<'_>| Some(placement::untolerated(spec, site.node, &["PreferNoSchedule"]).count() as f64);
    add(3, &distaste, |raw, _, most| 1.0 - raw / most);

    let node_affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    if let Some(terms) =
        node_affinity.and_then(|terms| terms.preferred_during_scheduling_ignored_during_execution.as_ref())
    {
        let liking = |site: Site<'_>| {
            let met = terms.iter().filter(|term| placement::term_matches(&term.preference, site.node));
            Some(met.map(|term| f64::from(term.weight)).sum())
        };
        add(2, &liking, |raw, _, most| raw / most);
    }

    let company = affinity::preferences(cache, pod);
    if !company.is_empty() {
        add(2, &|site| Some(company.total(site.node) as f64), |raw, least, most| (raw - least) / (most - least));
    }

    let fewest_first = |raw, least, most| (most + least - raw) / most;
    let spreads = Spread::all(cache, pod, "ScheduleAnyway", candidate.version);
    if !spreads.is_empty() {
        let each = |spread: &Spread<'_>, node| {
            Some(crowding(spread.count(node)?, spread.domains(), spread.constraint.max_skew))
        };
        add(
            2,
            &|site| spreads.iter().map(|spread| each(spread, cache.site(site.node.name_str())?.node)).sum(),
            fewest_first,
        );
    } else if let Some(family) = candidate.tenant.family()
        && spec.topology_spread_constraints.as_ref().is_none_or(Vec::is_empty)
    {
        let in_zone = |zone| crowding(cache.family_zones.get(&format!("{family}/{zone}")), 3, 5);
        let on_node = |site: Site<'_>| crowding(site.room.families.get(family), sites.len(), 3);
        add(2, &|site| Some(on_node(site) + site.room.zone.clone().map_or(0.0, in_zone)), fewest_first);
    }

    let top = totals.iter().max()?;
    let winners: Vec<_> = sites.iter().zip(&totals).filter(|(_, total)| *total == top).collect();
    rng.choice(winners).map(|(site, _)| site.node)
}

fn crowding(pods: i64, domains: usize, max_skew: i32) -> f64 {
    (pods as f64 * (domains as f64 + 2.0).ln() + f64::from(max_skew - 1)).round()
}

/// Favours the node that stays emptiest, and the one whose CPU and memory fill evenly.
fn room_left(candidate: &Candidate, Site { room, .. }: Site<'_>) -> i64 {
    let request = &candidate.tenant.request;
    let pods = room.tenants.len() as i64 + 1;
    let share = |used: i64, all: i64| if all > 0 { (used as f64 / all as f64).min(1.0) } else { 1.0 };
    let cpu = room.used.cpu.saturating_add(request.cpu);
    let memory = room.used.memory.saturating_add(request.memory);
    let fullness = share(cpu.max(pods * NOMINAL_CPU), room.allocatable.cpu)
        + share(memory.max(pods * NOMINAL_MEMORY), room.allocatable.memory);
    let imbalance = (share(cpu, room.allocatable.cpu) - share(memory, room.allocatable.memory)).abs();
    (TOP * (1.0 - fullness / 2.0)) as i64 + (TOP * (1.0 - imbalance / 2.0)) as i64
}
