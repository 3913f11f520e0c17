//! Judges the invariants alongside the steps.
//!
//! Each invariant has a [`Monitor`], whose view walks the journal from the first step on, and which
//! ends the run at the first change that breaks it. An invariant that never had an object to judge
//! fails too, as it has shown nothing.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;

use super::{FAR, Result, await_kind, explain};
use crate::{
    check::{Purpose, Seen, ServedKind, Test, Verdict, View},
    journal::{Position, seconds},
    outcome::{Cause, Failure, WarningKind},
    scenario::Invariant,
    world::World,
};

/// Follows one invariant.
pub(super) struct Monitor<'a> {
    pub(super) invariant: &'a Invariant,
    world: &'a World,
    start: Position,
    /// Absent until its kind exists.
    view: Option<View>,
    /// Whether it has had anything to judge.
    judged: bool,
    /// A message about the first object that was deleted while it was still excused as new.
    unjudged: Option<String>,
}

impl<'a> Monitor<'a> {
    pub(super) fn new(
        invariant: &'a Invariant,
        world: &'a World,
        start: Position,
        resource: Option<Arc<ServedKind>>,
    ) -> Result<Self> {
        let mut monitor = Self {
            invariant,
            world,
            start,
            view: None,
            judged: false,
            unjudged: None,
        };
        if let Some(resource) = resource {
            monitor.open(resource)?;
        }
        Ok(monitor)
    }

    fn open(&mut self, resource: Arc<ServedKind>) -> Result {
        let World {
            journal,
            logs,
            versions,
            ..
        } = self.world;
        versions.follow(&resource);
        let purpose = if self.invariant.forbids {
            Purpose::Never
        } else {
            Purpose::Always
        };
        self.view = Some(View::at(
            self.invariant.check.clone(),
            resource,
            purpose,
            journal,
            logs,
            self.start,
        )?);
        self.judge()
    }

    async fn follow(&mut self) -> Result<Infallible> {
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
        let Some(view) = &mut self.view else {
            return Ok(());
        };
        let tally = view.tally;
        let count = view.check.count;
        let forbids = self.invariant.forbids;
        let deleted = view.deleted.take();
        self.unjudged = self
            .unjudged
            .take()
            .or_else(|| deleted.as_ref().and_then(excuse));
        let must_stay =
            view.check.selection.name.is_some() && !count.is_some_and(|count| count.contains(0));
        let broken = match count {
            Some(count) if forbids => count.contains(tally.passed),
            None if forbids => tally.passed > 0,
            _ if must_stay && deleted.is_some() => true,
            _ => tally.failed > 0 || count.is_some_and(|count| !count.contains(tally.selected())),
        };
        self.judged |= match &view.check.test {
            _ if forbids_presence(self.invariant) => true,
            None => view.ever_in_scope,
            Some(_) if forbids => tally.selected() > tally.excused,
            Some(_) => tally.passed + tally.failed > 0,
        };
        if !broken {
            return Ok(());
        }
        let Some(view) = &self.view else {
            return Ok(());
        };
        let mut failure = self.failure(view, "an invariant was broken");
        if forbids && tally.passed > 0 {
            let offenders = view.selected().filter(|seen| seen.verdict == Verdict::Pass);
            failure.last_seen = offenders
                .take(5)
                .map(|seen| explain::offender(view, seen))
                .collect();
        }
        failure.time = seconds(view.position.time);
        Err(failure)
    }

    fn failure(&self, view: &View, summary: &str) -> Box<Failure> {
        let mut failure = explain::unmet(view, summary.to_owned());
        let word = if self.invariant.forbids {
            "never"
        } else {
            "always"
        };
        failure.expected = failure
            .expected
            .take()
            .map(|expected| format!("{word} {expected}"));
        failure.cause = Cause::Invariant;
        failure.site = Some(self.invariant.node.place.site());
        failure
    }

    /// Judges all that the journal has by now.
    pub(super) fn catch_up(&mut self) -> Result {
        if self.view.is_none() {
            let now = await_kind(self.world, &self.invariant.check.selection, Duration::ZERO)
                .now_or_never();
            let Some(Ok(resource)) = now else {
                return Ok(());
            };
            self.open(resource)?;
        }
        while let Some(view) = &mut self.view {
            let has_moved = view.step_before(usize::MAX)?;
            if !has_moved {
                break;
            }
            self.judge()?;
        }
        if let Some(view) = self.view.as_mut().filter(|view| view.reads_logs()) {
            view.reread_logs()?;
            self.judge()?;
        }
        Ok(())
    }

    /// Fails an invariant that has had nothing to judge, and gives the doubts about any other.
    pub(super) fn conclude(&self) -> Result<Vec<(WarningKind, String)>> {
        let Some(view) = &self.view else {
            let mut failure =
                Failure::new(Cause::Invariant, "the kind of an invariant never existed");
            failure.site = Some(self.invariant.node.place.site());
            return Err(failure);
        };
        if !self.judged {
            return Err(self.failure(view, "the invariant never had an object to judge"));
        }
        let unjudged = self
            .unjudged
            .clone()
            .or_else(|| view.selected().find_map(excuse));
        Ok(view
            .doubts(true)
            .into_iter()
            .chain(unjudged.map(|message| (WarningKind::NeverJudged, message)))
            .collect())
    }
}

/// Whether an invariant says that something is not there, which needs no object to be true.
fn forbids_presence(Invariant { check, forbids, .. }: &Invariant) -> bool {
    match (&check.test, check.count) {
        (Some(test), _) => *forbids && Test::is_only_a_name(test),
        (None, Some(count)) if *forbids => count.min == Some(1) && count.max.is_none(),
        (None, count) => count.is_some_and(|count| count.max == Some(0)),
    }
}

fn excuse(seen: &Seen) -> Option<String> {
    let reason = seen.verdict.reason().filter(|_| seen.is_excused)?;
    Some(format!(
        "{} never kept this invariant: {reason}",
        seen.entry.title()
    ))
}

/// Ends when an invariant is broken, and gives the index of its monitor with the failure.
pub(super) async fn watch(monitors: &mut [Monitor<'_>]) -> (usize, Box<Failure>) {
    if monitors.is_empty() {
        return std::future::pending().await;
    }
    let (Err(failure), index, _) = futures::future::select_all(
        monitors
            .iter_mut()
            .map(|monitor| monitor.follow().boxed_local()),
    )
    .await;
    (index, failure)
}
