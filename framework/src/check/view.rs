//! A check kept up to date as it walks the journal, one change at a time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::{Check, Logs, Resource, Verdict};
use crate::{
    input::Diagnostic,
    journal::{Entry, GroupResource, Journal, ObjectKey, Position, Verb},
};

/// Logs are not in the journal, so a check on them looks again this often. They only grow, so nothing is missed.
const LOG_POLL: Duration = Duration::from_secs(2);

/// An object in scope, as last seen.
pub(crate) struct Seen {
    pub(crate) entry: Arc<Entry>,
    /// Why `where` left it out.
    pub(crate) excluded: Option<String>,
    pub(crate) verdict: Verdict,
}

/// How many of the selected objects got each verdict.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) passed: usize,
    pub(crate) missing: usize,
    pub(crate) failed: usize,
}

impl Tally {
    pub(crate) fn selected(self) -> usize {
        self.passed + self.missing + self.failed
    }

    fn slot(&mut self, seen: &Seen) -> Option<&mut usize> {
        match seen.verdict {
            _ if seen.excluded.is_some() => None,
            Verdict::Pass => Some(&mut self.passed),
            Verdict::Missing(_) => Some(&mut self.missing),
            Verdict::Fail(_) => Some(&mut self.failed),
        }
    }
}

pub(crate) struct View {
    pub(crate) check: Arc<Check>,
    pub(crate) resource: Arc<Resource>,
    pub(crate) journal: Journal,
    logs: Logs,
    pub(crate) position: Position,
    pub(crate) objects: BTreeMap<ObjectKey, Seen>,
    pub(crate) tally: Tally,
    /// Whether any object has had the namespace, name and labels, since the cluster started.
    pub(crate) ever_in_scope: bool,
    /// The condition types of all objects that were judged.
    pub(crate) condition_types: BTreeSet<String>,
}

impl View {
    /// The check's objects as they were at `position`.
    pub(crate) fn at(
        check: Arc<Check>,
        resource: Arc<Resource>,
        journal: &Journal,
        logs: &Logs,
        position: Position,
    ) -> Result<Self, Diagnostic> {
        let mut view = Self {
            check,
            resource,
            journal: journal.clone(),
            logs: logs.clone(),
            position,
            objects: BTreeMap::new(),
            tally: Tally::default(),
            ever_in_scope: false,
            condition_types: BTreeSet::new(),
        };
        let earlier: Vec<Arc<Entry>> = match view.followed() {
            Some(resource) => journal.latest(resource, position.index),
            None => journal.entries(None).into_iter().take(position.index).collect(),
        };
        earlier.iter().try_for_each(|entry| view.apply(entry))?;
        Ok(view)
    }

    /// `None` for `writes`, which follows every resource.
    fn followed(&self) -> Option<&GroupResource> {
        Some(&self.resource.id).filter(|_| !self.resource.is_writes())
    }

    /// Whether `expect` passes: the right number of objects, at least one unless a count says otherwise, and all pass.
    pub(crate) fn holds(&self) -> bool {
        let selected = self.tally.selected();
        self.check.count.map_or(selected > 0, |count| count.contains(selected)) && self.tally.passed == selected
    }

    pub(crate) fn selected(&self) -> impl Iterator<Item = &Seen> {
        self.objects.values().filter(|seen| seen.excluded.is_none())
    }

    pub(crate) fn reads_logs(&self) -> bool {
        [&self.check.test, &self.check.selection.filter].into_iter().flatten().any(|test| test.log.is_some())
    }

    /// The condition types that the check names and no judged object has had.
    pub(crate) fn unseen_condition_types(&self) -> Vec<&str> {
        let tests = [&self.check.test, &self.check.selection.filter].into_iter().flatten();
        tests.flat_map(|test| test.condition_types()).filter(|name| !self.condition_types.contains(*name)).collect()
    }

    /// Takes in the next change if it is before `index`, and says whether there was one.
    pub(crate) fn step_before(&mut self, index: usize) -> Result<bool, Diagnostic> {
        let Some(entry) = self.journal.next(self.followed(), self.position.index).filter(|entry| entry.index < index)
        else {
            return Ok(false);
        };
        self.advance(&entry).map(|()| true)
    }

    /// Takes in the next change, waiting until cluster time `deadline`, and says whether there was one.
    pub(crate) async fn step_until(&mut self, deadline: Duration) -> Result<bool, Diagnostic> {
        let now = self.journal.end().time;
        let polls = self.reads_logs() && now < deadline;
        let pause = if polls { deadline.min(now + LOG_POLL) } else { deadline };
        if let Some(entry) = self.journal.wait(self.followed(), self.position.index, pause).await {
            return self.advance(&entry).map(|()| true);
        }
        let end = self.journal.end();
        // In real time a change may have come just after the deadline. It is the next step's to see.
        let index = self.journal.next(self.followed(), self.position.index).map_or(end.index, |late| late.index);
        self.position = Position { index, time: end.time };
        if polls {
            self.reread_logs()?;
        }
        Ok(polls)
    }

    pub(crate) fn reread_logs(&mut self) -> Result<(), Diagnostic> {
        let entries: Vec<Arc<Entry>> = self.objects.values().map(|seen| seen.entry.clone()).collect();
        entries.iter().try_for_each(|entry| self.apply(entry))
    }

    fn advance(&mut self, entry: &Arc<Entry>) -> Result<(), Diagnostic> {
        self.position = Position::after(entry);
        self.apply(entry)
    }

    /// The object that the check sees for an entry.
    pub(crate) fn object_of(&self, entry: &Entry) -> Value {
        if self.resource.is_writes() {
            serde_json::to_value(entry.trace_line()).unwrap_or_default()
        } else {
            entry.value()
        }
    }

    fn apply(&mut self, entry: &Arc<Entry>) -> Result<(), Diagnostic> {
        let (selection, writes) = (&self.check.selection, self.resource.is_writes());
        if (writes && !entry.is_write()) || !selection.covers(&self.resource, &entry.namespace, &entry.name) {
            return Ok(());
        }
        let key = if writes { (String::new(), format!("{:012}", entry.index)) } else { entry.key() };
        if let Some(slot) = self.objects.remove(&key).and_then(|old| self.tally.slot(&old)) {
            *slot -= 1;
        }
        let object = self.object_of(entry);
        if !selection.has_labels_of(if writes { &object["object"] } else { &object }) {
            return Ok(());
        }
        self.ever_in_scope = true;
        self.condition_types
            .extend(crate::conditions::of(&object).filter_map(|it| it["type"].as_str().map(str::to_owned)));
        if entry.verb == Verb::Delete && !writes {
            return Ok(());
        }
        let judge = |test: &Option<super::Test>| match test {
            Some(test) => test.judge(&object, || (self.logs)(entry)),
            None => Ok(Verdict::Pass),
        };
        let excluded = judge(&selection.filter)?.reason().map(str::to_owned);
        if excluded.is_some() && writes {
            return Ok(());
        }
        let verdict = if excluded.is_some() { Verdict::Pass } else { judge(&self.check.test)? };
        let seen = Seen { entry: entry.clone(), excluded, verdict };
        if let Some(slot) = self.tally.slot(&seen) {
            *slot += 1;
        }
        self.objects.insert(key, seen);
        Ok(())
    }
}
