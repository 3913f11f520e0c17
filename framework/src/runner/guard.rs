//! What is judged alongside the steps: the invariants, and that no component is in a hot loop.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use futures::FutureExt;

use super::{Result, USER, await_kind, explain};
use crate::{
    check::{Resource, Verdict, View},
    journal::Position,
    outcome::{Cause, Failure},
    scenario::Invariant,
    world::World,
};

/// Further off than any run goes, and within what a timer can hold.
const FAR: Duration = Duration::from_secs(500 * 24 * 3600);
/// So many writes of one object by one component within [`HOT_WINDOW`] are a hot loop.
const HOT_WRITES: usize = 500;
const HOT_WINDOW: Duration = Duration::from_secs(60);

/// Follows one invariant.
pub(super) struct Guard<'a> {
    pub(super) invariant: &'a Invariant,
    world: &'a World,
    start: Position,
    /// Absent until its kind exists.
    view: Option<View>,
    judged: bool,
}

impl<'a> Guard<'a> {
    pub(super) fn new(
        invariant: &'a Invariant,
        world: &'a World,
        start: Position,
        resource: Option<std::sync::Arc<Resource>>,
    ) -> Result<Self> {
        let mut guard = Self { invariant, world, start, view: None, judged: false };
        resource.map_or(Ok(()), |resource| guard.open(resource)).map(|()| guard)
    }

    fn open(&mut self, resource: std::sync::Arc<Resource>) -> Result {
        let World { journal, logs, .. } = self.world;
        self.view = Some(View::at(self.invariant.check.clone(), resource, journal, logs, self.start)?);
        self.judge()
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible> {
        if self.view.is_none() {
            self.open(await_kind(self.world, &self.invariant.check.selection, FAR).await?)?;
        }
        loop {
            if let Some(view) = &mut self.view {
                view.step_until(view.position.time + FAR).await?;
            }
            self.judge()?;
        }
    }

    fn judge(&mut self) -> Result {
        let Some(view) = &self.view else { return Ok(()) };
        let (tally, count) = (view.tally, view.check.count);
        let broken = match count {
            Some(count) if self.invariant.forbids => count.contains(tally.passed),
            None if self.invariant.forbids => tally.passed > 0,
            _ => tally.failed > 0 || count.is_some_and(|count| !count.contains(tally.selected())),
        };
        self.judged |= match &view.check.test {
            None => view.ever_in_scope || count.is_some_and(|count| count.max == Some(0)),
            Some(_) if self.invariant.forbids => tally.selected() > 0,
            Some(_) => tally.passed + tally.failed > 0,
        };
        if !broken {
            return Ok(());
        }
        let mut failure = self.failure(view, "an invariant was broken");
        if self.invariant.forbids && tally.passed > 0 {
            let offenders = view.selected().filter(|seen| seen.verdict == Verdict::Pass);
            failure.last_seen = offenders.take(5).map(|seen| explain::offender(view, seen)).collect();
        }
        failure.time = crate::journal::seconds(view.position.time);
        Err(failure)
    }

    fn failure(&self, view: &View, summary: &str) -> Box<Failure> {
        let mut failure = explain::unmet(view, summary.to_owned());
        let word = if self.invariant.forbids { "never" } else { "always" };
        failure.expected = failure.expected.take().map(|expected| format!("{word} {expected}"));
        (failure.cause, failure.site) = (Cause::Invariant, Some(self.invariant.node.place.site()));
        failure
    }

    /// Judges what is left of the journal, and gives the doubts about the invariant.
    pub(super) fn finish(&mut self) -> Result<Vec<String>> {
        if self.view.is_none() {
            let now = await_kind(self.world, &self.invariant.check.selection, Duration::ZERO).now_or_never();
            let missing = || Failure::new(Cause::Invariant, "the kind of an invariant never existed");
            self.open(now.unwrap_or_else(|| Err(missing()))?)?;
        }
        while self.view.as_mut().map_or(Ok(false), |view| view.step_before(usize::MAX))? {
            self.judge()?;
        }
        if let Some(view) = self.view.as_mut().filter(|view| view.reads_logs()) {
            view.reread_logs()?;
            self.judge()?;
        }
        match &self.view {
            Some(view) if !self.judged => Err(self.failure(view, "the invariant never had an object to judge")),
            view => Ok(view.iter().flat_map(explain::doubts).collect()),
        }
    }
}

/// Ends when an invariant is broken.
pub(super) async fn watch(guards: &mut [Guard<'_>]) -> Box<Failure> {
    if guards.is_empty() {
        return std::future::pending().await;
    }
    let (Err(failure), ..) =
        futures::future::select_all(guards.iter_mut().map(|guard| guard.follow().boxed_local())).await;
    failure
}

/// Ends when a component writes one object over and over, which would otherwise only show as a very slow run.
pub(super) async fn hot_loop(world: &World) -> Box<Failure> {
    let journal = &world.journal;
    let mut recent: HashMap<_, VecDeque<Duration>> = HashMap::new();
    let mut position = journal.end();
    loop {
        let Some(entry) = journal.wait(None, position.index, position.time + FAR).await else { continue };
        position = Position::after(&entry);
        // The fake controllers have their accounts in kube-system, and so may an executable.
        let account = entry.author.strip_prefix("system:serviceaccount:");
        let is_process =
            || &*entry.author != USER && world.cluster.gateway().is_some_and(|it| it.has_served(&entry.author));
        if account.is_none_or(|account| account.starts_with("kube-system:")) && !is_process() {
            continue;
        }
        let key = (entry.author.clone(), entry.resource.clone(), entry.namespace.clone(), entry.name.clone());
        let times = recent.entry(key).or_default();
        times.push_back(entry.time);
        if times.len() > HOT_WRITES && times.pop_front().is_some_and(|first| entry.time - first < HOT_WINDOW) {
            let mut failure = Failure::new(Cause::HotLoop, format!("a hot loop on {}", entry.kind));
            failure.last_seen = vec![explain::sighting(&entry, &format!("written {HOT_WRITES} times within a minute"))];
            return failure;
        }
    }
}
