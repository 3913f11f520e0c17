//! A check kept up to date as it walks the journal, one change at a time.
//!
//! The view holds the last verdict on each object in scope, and a tally of them. Its [`Purpose`]
//! decides what it makes of a field that is left out, of one that goes, and of a status that lags.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{
    Check, ServedKind, Verdict,
    condition::{self, Lag},
    test::{BoundTest, Judgement},
};
use crate::{
    input::Diagnostic,
    journal::{Entry, GroupResource, Journal, Logs, ObjectKey, Position, Verb},
    object::conditions,
};

/// Logs are not in the journal, so a check on them looks again this often. They only grow, so
/// nothing is missed.
const LOG_POLL: Duration = Duration::from_secs(2);

/// What a view is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// An `expect` that waits. A condition from before the last change of the spec does not count.
    Wait,
    /// An `expect` during its `for`, or the targets of a write. Objects count as they stand.
    AsItStands,
    /// An invariant. A new object is excused while it breaks it only by fields that it has yet to
    /// get.
    Always,
    /// An invariant, as [`Always`](Self::Always), that an object breaks by passing the test.
    Never,
}

/// How far a pass can be trusted at first sight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    Firm,
    /// It rests on fields that are left out, or on a status that lags. A controller may be about to
    /// write them.
    IfItLasts,
    /// It rests on `all` over a list that is left out, which is true of every object that is new.
    IfNothingComes,
}

/// An object in scope, as last seen.
pub(crate) struct Seen {
    pub(crate) entry: Arc<Entry>,
    /// Why `where` left it out.
    pub(crate) excluded: Option<String>,
    pub(crate) verdict: Verdict,
    certainty: Certainty,
    /// Whether it has had the fields that the check reads, so that one that is left out now is
    /// truly zero.
    is_established: bool,
    /// Whether an invariant excuses it, as it is new and has yet to get its fields.
    pub(crate) is_excused: bool,
}

/// How many of the selected objects got each verdict.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) passed: usize,
    pub(crate) missing: usize,
    pub(crate) failed: usize,
    /// How many of those that miss a field are excused.
    pub(crate) excused: usize,
}

impl Tally {
    pub(crate) fn selected(self) -> usize {
        self.passed + self.missing + self.failed
    }

    fn count(&mut self, seen: &Seen, change: isize) {
        let slot = match seen.verdict {
            _ if seen.excluded.is_some() => return,
            Verdict::Pass => &mut self.passed,
            Verdict::Missing(_) => &mut self.missing,
            Verdict::Fail(_) => &mut self.failed,
        };
        *slot = slot.saturating_add_signed(change);
        if seen.is_excused {
            self.excused = self.excused.saturating_add_signed(change);
        }
    }
}

pub(crate) struct View {
    pub(crate) check: Arc<Check>,
    pub(crate) resource: Arc<ServedKind>,
    pub(crate) purpose: Purpose,
    pub(crate) journal: Journal,
    logs: Logs,
    /// `None` for `writes`, which follows every resource.
    followed: Option<GroupResource>,
    filter: Option<BoundTest>,
    test: Option<BoundTest>,
    /// The place in the journal where the view started. Objects from before it do not count as new.
    start: usize,
    pub(crate) position: Position,
    pub(crate) objects: BTreeMap<ObjectKey, Seen>,
    pub(crate) tally: Tally,
    /// The last change of an object in scope.
    pub(crate) last_change: Option<Arc<Entry>>,
    /// The last object that was deleted while it was selected, with the entry of its deletion.
    pub(crate) deleted: Option<Seen>,
    /// Whether any object has had the namespace, name and labels, since the cluster started.
    pub(crate) ever_in_scope: bool,
    /// The condition types of all objects that were judged.
    pub(super) condition_types: BTreeSet<String>,
    /// Each `all` that was reached, in `where` and in the test, and whether it has ever had an
    /// item.
    pub(super) alls: [BTreeMap<u64, bool>; 2],
}

impl View {
    /// The check's objects as they were at `position`.
    pub(crate) fn at(
        check: Arc<Check>,
        resource: Arc<ServedKind>,
        purpose: Purpose,
        journal: &Journal,
        logs: &Logs,
        position: Position,
    ) -> Result<Self, Diagnostic> {
        let mut view = Self {
            filter: check
                .selection
                .filter
                .as_ref()
                .map(|filter| filter.bind(&resource))
                .transpose()?,
            test: check
                .test
                .as_ref()
                .map(|test| test.bind(&resource))
                .transpose()?,
            followed: (!resource.is_writes()).then(|| resource.followed_as()),
            check,
            resource,
            purpose,
            journal: journal.clone(),
            logs: logs.clone(),
            start: position.index,
            position,
            objects: BTreeMap::new(),
            tally: Tally::default(),
            last_change: None,
            deleted: None,
            ever_in_scope: false,
            condition_types: BTreeSet::new(),
            alls: Default::default(),
        };
        let earlier: Vec<Arc<Entry>> = match &view.followed {
            Some(resource) => journal.latest(resource, position.index),
            None => journal
                .entries(None)
                .into_iter()
                .take(position.index)
                .collect(),
        };
        earlier.iter().try_for_each(|entry| view.apply(entry))?;
        Ok(view)
    }

    /// Whether `expect` passes: the right number of objects, at least one unless a count says
    /// otherwise, and all pass.
    pub(crate) fn holds(&self) -> bool {
        let selected = self.tally.selected();
        self.check
            .count
            .map_or(selected > 0, |count| count.contains(selected))
            && self.tally.passed == selected
    }

    /// How far a pass can be trusted, which is as far as for its least certain object.
    pub(crate) fn certainty(&self) -> Certainty {
        self.selected()
            .map(|seen| seen.certainty)
            .max()
            .unwrap_or(Certainty::Firm)
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &Seen> {
        self.objects.values().filter(|seen| seen.excluded.is_none())
    }

    pub(super) fn tests(&self) -> impl Iterator<Item = &super::Test> {
        [&self.check.test, &self.check.selection.filter]
            .into_iter()
            .flatten()
    }

    pub(crate) fn reads_logs(&self) -> bool {
        self.tests().any(|test| test.log.is_some())
    }

    /// Takes in the next change if it is before `index`, and says whether there was one.
    pub(crate) fn step_before(&mut self, index: usize) -> Result<bool, Diagnostic> {
        match self
            .journal
            .next(self.followed.as_ref(), self.position.index)
        {
            Some(entry) if entry.index < index => self.advance(&entry).map(|()| true),
            _ => Ok(false),
        }
    }

    /// Takes in the next change, waiting until cluster time `deadline`, and says whether there was
    /// one.
    pub(crate) async fn step_until(&mut self, deadline: Duration) -> Result<bool, Diagnostic> {
        let now = self.journal.end().time;
        let polls = self.reads_logs() && now < deadline;
        let pause = if polls {
            deadline.min(now + LOG_POLL)
        } else {
            deadline
        };
        if let Some(entry) = self
            .journal
            .wait(self.followed.as_ref(), self.position.index, pause)
            .await
        {
            return self.advance(&entry).map(|()| true);
        }
        let end = self.journal.end();
        // In real time a change may have come just after the deadline. It is the next step's to
        // see.
        let late = self
            .journal
            .next(self.followed.as_ref(), self.position.index);
        self.position = Position {
            index: late.map_or(end.index, |late| late.index),
            time: end.time,
        };
        if polls {
            self.reread_logs()?;
        }
        Ok(polls)
    }

    pub(crate) fn reread_logs(&mut self) -> Result<(), Diagnostic> {
        let entries: Vec<Arc<Entry>> = self
            .objects
            .values()
            .map(|seen| seen.entry.clone())
            .collect();
        entries.iter().try_for_each(|entry| self.apply(entry))
    }

    fn advance(&mut self, entry: &Arc<Entry>) -> Result<(), Diagnostic> {
        self.position = Position::after(entry);
        self.apply(entry)
    }

    /// The object that the check sees for an entry.
    pub(crate) fn object_of(&self, entry: &Entry) -> Value {
        if self.resource.is_writes() {
            serde_json::json!(entry.trace_line())
        } else {
            entry.value()
        }
    }

    fn apply(&mut self, entry: &Arc<Entry>) -> Result<(), Diagnostic> {
        let selection = &self.check.selection;
        let writes = self.resource.is_writes();
        if (writes && !entry.is_write()) || !selection.covers(&self.resource, entry) {
            return Ok(());
        }
        // For `writes`, each entry is an object of its own, and they sort by their place in the
        // journal.
        let key = if writes {
            (String::new(), format!("{:012}", entry.index))
        } else {
            entry.key()
        };
        let old = self.objects.remove(&key);
        if let Some(old) = &old {
            self.tally.count(old, -1);
        }
        let object = self.object_of(entry);
        if !selection.has_labels_of(if writes { &object["object"] } else { &object }) {
            return Ok(());
        }
        self.ever_in_scope = true;
        self.last_change = Some(entry.clone());
        self.condition_types.extend(
            conditions::of(&object).filter_map(|it| it["type"].as_str().map(str::to_owned)),
        );
        if entry.verb == Verb::Delete && !writes {
            if let Some(old) = old.filter(|old| old.excluded.is_none()) {
                self.deleted = Some(Seen {
                    entry: entry.clone(),
                    ..old
                });
            }
            return Ok(());
        }
        let seen = self.judge(entry, &object, old.as_ref())?;
        if seen.excluded.is_none() || !writes {
            self.tally.count(&seen, 1);
            self.objects.insert(key, seen);
        }
        Ok(())
    }

    fn judge(
        &mut self,
        entry: &Arc<Entry>,
        object: &Value,
        old: Option<&Seen>,
    ) -> Result<Seen, Diagnostic> {
        let judge = |test: &Option<BoundTest>| match test {
            Some(test) => test.judge(object, || (self.logs)(entry)),
            None => Ok(Judgement::PASS),
        };
        let by_filter = judge(&self.filter)?;
        let excluded = by_filter.verdict.reason().map(str::to_owned);
        let by_test = if excluded.is_some() {
            Judgement::PASS
        } else {
            judge(&self.test)?
        };
        let judgements = [&by_filter, &by_test];
        for (known, judgement) in self.alls.iter_mut().zip(judgements) {
            for (place, had_items) in &judgement.alls {
                *known.entry(*place).or_default() |= had_items;
            }
        }
        let mut seen = Seen {
            entry: entry.clone(),
            excluded,
            verdict: by_test.verdict.clone(),
            certainty: Certainty::Firm,
            is_established: old.is_some_and(|old| old.is_established),
            is_excused: false,
        };
        match self.purpose {
            Purpose::Wait => self.weigh_for_expect(&mut seen, object, judgements),
            Purpose::Always | Purpose::Never if seen.excluded.is_none() => {
                self.weigh_for_invariant(&mut seen, object, by_test.by_omission, old);
            }
            _ => {}
        }
        Ok(seen)
    }

    /// Lowers the certainty of a pass that rests on fields which are left out, and withdraws one
    /// that rests on a stale condition.
    fn weigh_for_expect(&self, seen: &mut Seen, object: &Value, judgements: [&Judgement; 2]) {
        let mut by_omission = judgements
            .into_iter()
            .filter(|judgement| judgement.by_omission)
            .peekable();
        if by_omission.peek().is_none() {
            seen.is_established |= !judgements
                .iter()
                .any(|it| matches!(it.verdict, Verdict::Missing(_)));
        } else if !seen.is_established {
            let is_vacuous =
                by_omission.any(|judgement| judgement.alls.values().any(|had_items| !had_items));
            seen.certainty = if is_vacuous {
                Certainty::IfNothingComes
            } else {
                Certainty::IfItLasts
            };
        }
        if seen.excluded.is_some() || seen.verdict != Verdict::Pass {
            return;
        }
        let earlier = |generation: i64| {
            let mut states = self
                .journal
                .before(&seen.entry)
                .into_iter()
                .rev()
                .map(|entry| entry.value());
            states.find(|state| state["metadata"]["generation"].as_i64() < Some(generation))
        };
        let types = self.tests().flat_map(|test| test.condition_types());
        let lags: Vec<Lag> = types
            .filter_map(|name| condition::lag(name, object, earlier))
            .collect();
        for lag in lags {
            match lag {
                Lag::Stale(reason) => seen.verdict = Verdict::Missing(reason),
                Lag::Rewritten => seen.certainty = seen.certainty.max(Certainty::IfItLasts),
            }
        }
    }

    /// Excuses a new object that breaks the invariant only by fields which are left out, and fails
    /// one that has lost a field.
    fn weigh_for_invariant(
        &self,
        seen: &mut Seen,
        object: &Value,
        by_omission: bool,
        old: Option<&Seen>,
    ) {
        let forbids = self.purpose == Purpose::Never;
        seen.is_established |= seen.entry.index < self.start;
        let breaks = match &seen.verdict {
            Verdict::Pass => forbids,
            Verdict::Fail(_) => !forbids,
            Verdict::Missing(reason) => {
                let passed = old.filter(|old| {
                    !forbids && old.excluded.is_none() && old.verdict == Verdict::Pass
                });
                let test = self.test.as_ref().map(|bound| &bound.test);
                if passed
                    .zip(test)
                    .is_some_and(|(old, test)| test.has_lost_a_field(&old.entry.value(), object))
                {
                    seen.verdict = Verdict::Fail(format!("what it had is gone: {reason}"));
                }
                return;
            }
        };
        if !breaks {
            seen.is_established = true;
        } else if by_omission && !seen.is_established {
            let reason = seen
                .verdict
                .reason()
                .unwrap_or("it passes the check by fields that are left out");
            seen.verdict = Verdict::Missing(format!("ever since it was created, {reason}"));
            seen.is_excused = true;
        }
    }
}
