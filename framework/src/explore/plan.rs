//! Plans: a seed and some faults, aimed at what the clean run did.

use std::{collections::BTreeMap, num::NonZeroU64, time::Duration};

use fastrand::Rng;
use kubestage_cluster::Cluster;
use kubestage_sim::{Seed, Span, Verb};

use super::Observation;
use crate::{
    input::Diagnostic,
    scenario::{FaultSpec, FaultType, Scenario},
};

/// Of the requests of one kind, and the changes of one resource, only so many are aimed at.
const MAX_AIMS: usize = 40;
const HEARTBEATS: [&str; 2] = ["leases", "events"];
/// Stands for all the fakes that have no watches of their own.
const SHARED_WATCHES: &str = "informers";
/// Long enough for other work to overtake, and well within a check's default patience.
const HOLDS: [Span; 2] = [Span::from_secs(10), Span::from_secs(60)];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Plan {
    pub(super) seed: u64,
    pub(super) faults: Vec<FaultSpec>,
}

impl FaultType {
    /// Whether it strikes a machine, and so may rightly break a check on machines.
    pub(super) fn hits_a_node(self) -> bool {
        matches!(self, Self::Reboot | Self::PowerLoss | Self::Partition)
    }
}

/// Faults that only make sense together.
type Aim = Vec<FaultSpec>;

/// `count` plans. They start with single aims, each type in turn, and mix in other seeds and combinations.
pub(super) fn plans(
    scenario: &Scenario,
    clean: &Observation,
    seed: u64,
    count: usize,
) -> Result<Vec<Plan>, Diagnostic> {
    let mut rng = Seed::new(seed).rng("plans");
    let mut aims = Aimer { scenario, clean, rng: rng.fork(), aims: Vec::new() }.all();
    let allowed = |fault: &FaultSpec| {
        let types = &scenario.explore.faults;
        let components = &scenario.explore.components;
        types.as_ref().is_none_or(|types| types.contains(&fault.kind))
            && components
                .as_ref()
                .zip(fault.component.as_ref())
                .is_none_or(|(listed, component)| listed.contains(component))
    };
    aims.retain(|aim| aim.iter().all(allowed));
    let listed = scenario.explore.faults.iter().flatten();
    let idle: Vec<&FaultType> =
        listed.filter(|kind| !aims.iter().flatten().any(|fault| fault.kind == **kind)).collect();
    for kind in idle {
        let cause = format!("the clean run has nothing to aim `{kind}` at, as `explore` narrows it");
        if aims.is_empty() {
            return Err(scenario.root.near("explore").near("faults").error(cause));
        }
        crate::report::say(format_args!("{}: warning: {cause}", scenario.name));
    }
    let is_under_test = |aim: &Aim| scenario.actors().any(|actor| aim[0].component.as_deref() == Some(actor));
    let (tested, others): (Vec<Aim>, Vec<Aim>) = aims.iter().cloned().partition(is_under_test);
    let mut tested = in_turns(tested, &mut rng);
    let mut others = in_turns(others, &mut rng);
    let plan = |index: usize| {
        // The software under test gets most of the runs.
        let single = match index % 8 {
            3 | 7 => None,
            1 | 5 => others.next().or_else(|| tested.next()),
            _ => tested.next().or_else(|| others.next()),
        };
        let other_seed = seed.wrapping_add(index as u64 + super::CLEAN_RUNS);
        match single {
            Some(faults) => Plan { seed, faults },
            None if index % 8 == 3 || aims.is_empty() => Plan { seed: other_seed, faults: Vec::new() },
            None => {
                let faults = (0..rng.usize(1..=3)).flat_map(|_| aims[rng.usize(..aims.len())].clone()).collect();
                Plan { seed: other_seed, faults }
            }
        }
    };
    Ok((0..count).map(plan).collect())
}

/// Shuffles the aims, and deals them out so that no type of fault has to wait for another to be used up.
fn in_turns(mut aims: Vec<Aim>, rng: &mut Rng) -> std::vec::IntoIter<Aim> {
    rng.shuffle(&mut aims);
    let mut dealt: BTreeMap<FaultType, usize> = BTreeMap::new();
    let mut turn_of = |aim: Aim| (*dealt.entry(aim[0].kind).and_modify(|turn| *turn += 1).or_insert(0), aim);
    let mut turns: Vec<(usize, Aim)> = aims.into_iter().map(&mut turn_of).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, aim)| aim).collect::<Vec<_>>().into_iter()
}

struct Aimer<'a> {
    scenario: &'a Scenario,
    clean: &'a Observation,
    rng: Rng,
    aims: Vec<Aim>,
}

fn at(millis: u64) -> Option<Span> {
    (millis > 0).then(|| Duration::from_millis(millis).into())
}

impl Aimer<'_> {
    fn all(mut self) -> Vec<Aim> {
        self.at_requests();
        self.at_watches();
        self.at_moments();
        let timeout = FaultSpec { spare_steps: true, ..FaultSpec::new(FaultType::WebhookTimeout) };
        let stall = |times| vec![FaultSpec { times: NonZeroU64::new(times), ..timeout.clone() }];
        self.aims.extend((1..=self.clean.webhook_calls.min(3)).map(stall));
        self.aims
    }

    fn can_crash(&self, actor: &str) -> bool {
        let is_built_in = self.scenario.release.is_openshift() && Cluster::BUILT_IN_COMPONENTS.contains(&actor);
        is_built_in || self.scenario.actors().any(|its| its == actor)
    }

    /// Whether it can matter that `watcher` is late. A fake that has written nothing would only do nothing later.
    fn acts(&self, watcher: &str) -> bool {
        let requests = self.clean.requests.iter().map(|(kind, _)| kind);
        let mut writes =
            requests.filter(|kind| kind.verb == Verb::Write && !HEARTBEATS.contains(&kind.resource.as_str()));
        // A program of the platform is named after its component, under whose name it writes.
        watcher == SHARED_WATCHES
            || self.scenario.actors().any(|actor| actor == watcher)
            || writes.any(|kind| watcher.starts_with(&kind.actor))
    }

    fn at_requests(&mut self) {
        for (kind, count) in
            self.clean.requests.iter().filter(|(kind, _)| !HEARTBEATS.contains(&kind.resource.as_str()))
        {
            for nth in self.rng.choose_multiple(1..=*count, MAX_AIMS) {
                let component = Some(kind.actor.clone());
                let resource = Some(kind.resource.clone());
                let fault = |its| FaultSpec {
                    component: component.clone(),
                    resource: resource.clone(),
                    nth: NonZeroU64::new(nth),
                    ..FaultSpec::new(its)
                };
                let verb = Some(kind.verb).filter(|verb| *verb != Verb::Write);
                let error = |code| FaultSpec { code: Some(code), verb, ..fault(FaultType::Error) };
                let mut faults =
                    vec![error(500), FaultSpec { by: self.rng.choice(HOLDS), verb, ..fault(FaultType::Latency) }];
                if kind.verb == Verb::Write {
                    faults.extend([error(429), fault(FaultType::LostAnswer), error(409)]);
                }
                if kind.verb == Verb::Write && self.can_crash(&kind.actor) {
                    faults.extend([fault(FaultType::CrashBeforeWrite), fault(FaultType::CrashAfterWrite)]);
                }
                self.aims.extend(faults.into_iter().map(|fault| vec![fault]));
            }
        }
    }

    /// Some of the times in `changes`, no two within a second.
    fn moments(&mut self, changes: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut times: Vec<u64> = changes.collect();
        times.sort_unstable();
        times.dedup_by(|later, earlier| *later - *earlier < 1000);
        self.rng.choose_multiple(times, MAX_AIMS)
    }

    fn at_watches(&mut self) {
        for (actor, resource) in &self.clean.watches {
            if !self.acts(actor) {
                continue;
            }
            for time in self.moments(self.clean.changes.get(resource).into_iter().flatten().copied()) {
                let fault = |its, after| FaultSpec {
                    component: Some(actor.clone()),
                    resource: Some(resource.clone()),
                    after,
                    ..FaultSpec::new(its)
                };
                let just_before = at(time.saturating_sub(1));
                self.aims.push(vec![fault(FaultType::DropWatch, just_before)]);
                for (its, hold) in [FaultType::DelayWatch, FaultType::ExpireWatch]
                    .into_iter()
                    .flat_map(|its| HOLDS.map(|hold| (its, hold)))
                {
                    self.aims.push(vec![FaultSpec { lasts: Some(hold), ..fault(its, just_before) }]);
                }
                // Time travel: a restart against a server that has not yet seen the change.
                let later = at(time + 2000);
                let by = Some(Duration::from_millis(2001).into());
                if self.can_crash(actor) {
                    let crash = FaultSpec { resource: None, ..fault(FaultType::Crash, at(time + 2001)) };
                    let lag = FaultSpec { lasts: Some(HOLDS[1]), ..fault(FaultType::DelayWatch, later) };
                    self.aims.push(vec![FaultSpec { by, ..fault(FaultType::StaleList, later) }, lag, crash]);
                }
            }
        }
    }

    fn at_moments(&mut self) {
        let nodes: Vec<String> = self.scenario.lasting_node_names();
        for time in self.moments(self.clean.changes.values().flatten().copied()) {
            let fault = |its, lasts| FaultSpec { after: at(time), lasts, ..FaultSpec::new(its) };
            self.aims.push(vec![fault(FaultType::Outage, self.rng.choice(HOLDS))]);
            for used in &self.scenario.components {
                self.aims
                    .push(vec![FaultSpec { component: Some(used.name().to_owned()), ..fault(FaultType::Crash, None) }]);
            }
            let away = Some(Span::from_secs(120));
            for (its, lasts) in [(FaultType::Reboot, None), (FaultType::PowerLoss, away), (FaultType::Partition, away)]
            {
                let node = self.rng.choice(&nodes).cloned();
                self.aims.extend(node.map(|node| vec![FaultSpec { node: Some(node), ..fault(its, lasts) }]));
            }
        }
    }
}
