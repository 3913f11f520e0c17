//! Makes the explorer's plans. A plan is a seed and some faults.
//!
//! Random faults would mostly hit nothing. So the *candidates* come from what a clean run did: an
//! error for each of its requests, a broken watch just before each change, a reboot at each busy
//! moment, and so on. Most plans have one candidate, under the clean run's seed. The rest have
//! another seed, with no fault or with up to three candidates.

use std::{collections::BTreeMap, num::NonZeroU64, time::Duration};

use fastrand::Rng;
use kubestage_cluster::Cluster;
use kubestage_sim::{Seed, Span, Verb};

use crate::{
    input::Diagnostic,
    observation::Observation,
    scenario::{ExploreSpec, FaultSpec, FaultType, Scenario},
};

/// Of the requests of one kind, and of the changes of one resource, only this many get candidates.
const MAX_TARGETS: usize = 40;
/// The resources that are written all the time. A fault in those shows little.
const HEARTBEATS: [&str; 2] = ["leases", "events"];
/// The name that stands for all the fakes that have no watches of their own.
const SHARED_WATCHES: &str = "informers";
/// How long a delay lasts: long enough for other work to overtake, and well within a check's
/// default time.
const HOLDS: [Span; 2] = [Span::from_secs(10), Span::from_secs(60)];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) faults: Vec<FaultSpec>,
}

impl FaultType {
    /// Whether it strikes a machine, and so may rightly break a check on machines.
    pub(crate) fn hits_a_node(self) -> bool {
        matches!(self, Self::Reboot | Self::PowerLoss | Self::Partition)
    }
}

/// One fault, or several that only make sense together.
type Candidate = Vec<FaultSpec>;

/// Makes `count` plans for a scenario, from its `clean` run under `seed`.
pub(crate) fn plans(
    scenario: &Scenario,
    clean: &Observation,
    seed: u64,
    count: usize,
) -> Result<Vec<Plan>, Diagnostic> {
    let mut rng = Seed::new(seed).rng("plans");
    let mut candidates = CandidateFinder {
        scenario,
        clean,
        rng: rng.fork(),
        found: Vec::new(),
    }
    .all();
    candidates.retain(|candidate| {
        candidate
            .iter()
            .all(|fault| is_allowed(fault, &scenario.explore))
    });
    report_idle_types(scenario, &candidates)?;

    let is_under_test = |candidate: &Candidate| {
        scenario
            .actors()
            .any(|actor| candidate[0].component.as_deref() == Some(actor))
    };
    let (tested, others): (Vec<Candidate>, Vec<Candidate>) =
        candidates.iter().cloned().partition(is_under_test);
    let mut tested = in_turns(tested, &mut rng).into_iter();
    let mut others = in_turns(others, &mut rng).into_iter();
    let plan = |index: usize| {
        // Of every eight plans, four have a fault in the software under test and two have one
        // elsewhere. One has only a new seed, and one has a new seed and several faults.
        let single = match index % 8 {
            3 | 7 => None,
            1 | 5 => others.next().or_else(|| tested.next()),
            _ => tested.next().or_else(|| others.next()),
        };
        let other_seed = seed.wrapping_add(index as u64 + super::CLEAN_RUNS);
        match single {
            Some(faults) => Plan { seed, faults },
            None if index % 8 == 3 || candidates.is_empty() => Plan {
                seed: other_seed,
                faults: Vec::new(),
            },
            None => {
                let mut faults = Vec::new();
                for _ in 0..rng.usize(1..=3) {
                    let chosen = rng.usize(..candidates.len());
                    faults.extend_from_slice(&candidates[chosen]);
                }
                Plan {
                    seed: other_seed,
                    faults,
                }
            }
        }
    };
    Ok((0..count).map(plan).collect())
}

/// Whether the scenario's `explore` lets this fault be tried.
fn is_allowed(fault: &FaultSpec, narrowing: &ExploreSpec) -> bool {
    let is_of_a_listed_type = narrowing
        .faults
        .as_ref()
        .is_none_or(|types| types.contains(&fault.kind));
    let is_in_a_listed_component = match (&narrowing.components, &fault.component) {
        (Some(listed), Some(component)) => listed.contains(component),
        _ => true,
    };
    is_of_a_listed_type && is_in_a_listed_component
}

/// Warns of each type of fault that the scenario lists, and that has no candidate. With no
/// candidate at all, that is an error.
fn report_idle_types(scenario: &Scenario, candidates: &[Candidate]) -> Result<(), Diagnostic> {
    for kind in scenario.explore.faults.iter().flatten() {
        if candidates.iter().flatten().any(|fault| fault.kind == *kind) {
            continue;
        }
        let cause =
            format!("the clean run has nothing to aim `{kind}` at, as `explore` narrows it");
        if candidates.is_empty() {
            return Err(scenario.root.near("explore").near("faults").error(cause));
        }
        crate::system::say(format_args!("{}: warning: {cause}", scenario.name));
    }
    Ok(())
}

/// Shuffles the candidates, and then orders them so that the types of fault take turns. A rare type
/// is then tried early.
fn in_turns(mut candidates: Vec<Candidate>, rng: &mut Rng) -> Vec<Candidate> {
    rng.shuffle(&mut candidates);
    let mut next_turn: BTreeMap<FaultType, usize> = BTreeMap::new();
    let mut with_turns = Vec::new();
    for candidate in candidates {
        let turn = next_turn.entry(candidate[0].kind).or_default();
        with_turns.push((*turn, candidate));
        *turn += 1;
    }
    with_turns.sort_by_key(|(turn, _)| *turn);
    with_turns
        .into_iter()
        .map(|(_, candidate)| candidate)
        .collect()
}

struct CandidateFinder<'a> {
    scenario: &'a Scenario,
    clean: &'a Observation,
    rng: Rng,
    found: Vec<Candidate>,
}

/// The `after` of a fault that is to start this many milliseconds after the first step.
fn at(millis: u64) -> Option<Span> {
    (millis > 0).then(|| Duration::from_millis(millis).into())
}

impl CandidateFinder<'_> {
    fn all(mut self) -> Vec<Candidate> {
        self.at_requests();
        self.at_watches();
        self.at_moments();
        let timeout = FaultSpec {
            spare_steps: true,
            ..FaultSpec::new(FaultType::WebhookTimeout)
        };
        let stall = |times| {
            vec![FaultSpec {
                times: NonZeroU64::new(times),
                ..timeout.clone()
            }]
        };
        self.found
            .extend((1..=self.clean.webhook_calls.min(3)).map(stall));
        self.found
    }

    fn can_crash(&self, actor: &str) -> bool {
        let is_built_in =
            self.scenario.release.is_openshift() && Cluster::BUILT_IN_COMPONENTS.contains(&actor);
        is_built_in || self.scenario.actors().any(|its| its == actor)
    }

    /// Whether it can matter that `watcher` hears of a change late. A fake that has written nothing
    /// in the clean run would do nothing either way.
    fn acts(&self, watcher: &str) -> bool {
        let requests = self.clean.requests.iter().map(|(kind, _)| kind);
        let mut writes = requests.filter(|kind| {
            kind.verb == Verb::Write && !HEARTBEATS.contains(&kind.resource.as_str())
        });
        // A program of the platform is named after its component, under whose name it writes.
        watcher == SHARED_WATCHES
            || self.scenario.actors().any(|actor| actor == watcher)
            || writes.any(|kind| watcher.starts_with(&kind.actor))
    }

    fn at_requests(&mut self) {
        for (kind, count) in self
            .clean
            .requests
            .iter()
            .filter(|(kind, _)| !HEARTBEATS.contains(&kind.resource.as_str()))
        {
            for nth in self.rng.choose_multiple(1..=*count, MAX_TARGETS) {
                let component = Some(kind.actor.clone());
                let resource = Some(kind.resource.clone());
                let fault = |its| FaultSpec {
                    component: component.clone(),
                    resource: resource.clone(),
                    nth: NonZeroU64::new(nth),
                    ..FaultSpec::new(its)
                };
                let verb = Some(kind.verb).filter(|verb| *verb != Verb::Write);
                let error = |code| FaultSpec {
                    code: Some(code),
                    verb,
                    ..fault(FaultType::Error)
                };
                let mut faults = vec![
                    error(500),
                    FaultSpec {
                        by: self.rng.choice(HOLDS),
                        verb,
                        ..fault(FaultType::Latency)
                    },
                ];
                if kind.verb == Verb::Write {
                    faults.extend([error(429), fault(FaultType::LostAnswer), error(409)]);
                }
                if kind.verb == Verb::Write && self.can_crash(&kind.actor) {
                    faults.extend([
                        fault(FaultType::CrashBeforeWrite),
                        fault(FaultType::CrashAfterWrite),
                    ]);
                }
                self.found
                    .extend(faults.into_iter().map(|fault| vec![fault]));
            }
        }
    }

    /// A random choice of the times in `changes`, with no two of them within a second.
    fn moments(&mut self, changes: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut times: Vec<u64> = changes.collect();
        times.sort_unstable();
        times.dedup_by(|later, earlier| *later - *earlier < 1000);
        self.rng.choose_multiple(times, MAX_TARGETS)
    }

    fn at_watches(&mut self) {
        for (actor, resource) in &self.clean.watches {
            if !self.acts(actor) {
                continue;
            }
            for time in self.moments(
                self.clean
                    .changes
                    .get(resource)
                    .into_iter()
                    .flatten()
                    .copied(),
            ) {
                let fault = |its, after| FaultSpec {
                    component: Some(actor.clone()),
                    resource: Some(resource.clone()),
                    after,
                    ..FaultSpec::new(its)
                };
                let just_before = at(time.saturating_sub(1));
                self.found
                    .push(vec![fault(FaultType::DropWatch, just_before)]);
                for its in [FaultType::DelayWatch, FaultType::ExpireWatch] {
                    for hold in HOLDS {
                        self.found.push(vec![FaultSpec {
                            lasts: Some(hold),
                            ..fault(its, just_before)
                        }]);
                    }
                }
                // Restart the actor two seconds after the change, with a list from before it and a
                // watch that lags. That is what it would see on an API server that is behind.
                let later = at(time + 2000);
                let by = Some(Duration::from_millis(2001).into());
                if self.can_crash(actor) {
                    let crash = FaultSpec {
                        resource: None,
                        ..fault(FaultType::Crash, at(time + 2001))
                    };
                    let lag = FaultSpec {
                        lasts: Some(HOLDS[1]),
                        ..fault(FaultType::DelayWatch, later)
                    };
                    self.found.push(vec![
                        FaultSpec {
                            by,
                            ..fault(FaultType::StaleList, later)
                        },
                        lag,
                        crash,
                    ]);
                }
            }
        }
    }

    fn at_moments(&mut self) {
        let nodes: Vec<String> = self.scenario.lasting_node_names();
        for time in self.moments(self.clean.changes.values().flatten().copied()) {
            let fault = |its, lasts| FaultSpec {
                after: at(time),
                lasts,
                ..FaultSpec::new(its)
            };
            self.found
                .push(vec![fault(FaultType::Outage, self.rng.choice(HOLDS))]);
            for used in &self.scenario.components {
                self.found.push(vec![FaultSpec {
                    component: Some(used.name().to_owned()),
                    ..fault(FaultType::Crash, None)
                }]);
            }
            let away = Some(Span::from_secs(120));
            for (its, lasts) in [
                (FaultType::Reboot, None),
                (FaultType::PowerLoss, away),
                (FaultType::Partition, away),
            ] {
                let node = self.rng.choice(&nodes).cloned();
                self.found.extend(node.map(|node| {
                    vec![FaultSpec {
                        node: Some(node),
                        ..fault(its, lasts)
                    }]
                }));
            }
        }
    }
}
