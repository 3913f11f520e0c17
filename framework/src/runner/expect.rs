//! The steps that wait: `expect` and `settle`.

use std::{sync::Arc, time::Duration};

use kubestage_sim::Span;

use super::{Result, Runner, await_kind, explain};
use crate::{
    check::{Check, View},
    input::Node,
    journal::{Entry, GroupResource},
    outcome::{Cause, Failure},
    scenario::{Step, escaped},
};

/// Longer than the operators' own pauses between writes, which do not shrink in real time.
const SHORTEST_QUIET: Duration = Duration::from_secs(12);

impl Runner<'_> {
    pub(super) async fn expect(
        &mut self,
        step: &Step,
        check: &Arc<Check>,
        within: Duration,
        hold: Option<Duration>,
        save: Option<&str>,
    ) -> Result {
        let deadline = self.cursor.time + within;
        let resource = match self.resource_if_known(&check.selection) {
            Some(resource) => resource,
            None => await_kind(self.world, &check.selection, deadline).await?,
        };
        // Starting before the last write shows whether that write had anything to do with the outcome.
        let suspect = self.before_last_write.filter(|_| hold.is_none() && save.is_none());
        let start = suspect.unwrap_or(self.cursor);
        let mut view = View::at(check.clone(), resource, &self.world.journal, &self.world.logs, start)?;
        let mut held_all_along = suspect.is_some() && view.holds() && !view.reads_logs();
        while view.step_before(self.cursor.index)? {
            held_all_along &= view.holds();
        }
        view.position = self.cursor;
        while !view.holds() {
            if !view.step_until(deadline).await? {
                return Err(explain::unmet(&view, format!("the check did not pass within {}", Span::from(within))));
            }
        }
        if let Some(hold) = hold {
            let since = view.position.time;
            while view.step_until(since + self.timing.dwell(hold)).await? {
                if !view.holds() {
                    let lasted = Span::from(view.position.time.saturating_sub(since));
                    return Err(explain::unmet(
                        &view,
                        format!("the check held for {lasted}, and not for {}", Span::from(hold)),
                    ));
                }
            }
        }
        self.cursor = view.position;
        if held_all_along {
            let advice = "add `for` if it must stay true, or check something that the write changes";
            self.warn(&step.node, format!("this already held before the last write, and ever since; {advice}"));
        }
        explain::doubts(&view).into_iter().for_each(|doubt| self.warn(&step.node, doubt));
        save.map_or(Ok(()), |name| self.save(name, &view, &step.node))
    }

    fn save(&mut self, name: &str, view: &View, step: &Node) -> Result {
        let selected: Vec<_> = view.selected().collect();
        let [only] = selected.as_slice() else {
            return Err(explain::unmet(view, format!("`save` keeps one object, and {} are selected", selected.len())));
        };
        self.saved.define(name, escaped(&Node::from_value(&view.object_of(&only.entry), &step.place)));
        Ok(())
    }

    /// Waits until nothing but heartbeats has changed for `quiet`, with no machine booting.
    pub(super) async fn settle(&mut self, quiet: Duration, within: Duration) -> Result {
        let journal = &self.world.journal;
        let quiet = self.timing.dwell(quiet).max(quiet.min(SHORTEST_QUIET));
        let (mut index, mut last) = (self.cursor.index, self.cursor.time);
        let deadline = last + within;
        let booting = || journal.current(&GroupResource::own("hosts")).any(|host| host.value()["power"] == "Booting");
        let mut recent: Vec<Arc<Entry>> = Vec::new();
        while last <= deadline {
            match journal.wait(None, index, last + quiet).await {
                Some(entry) => {
                    index = entry.index + 1;
                    if !entry.is_heartbeat() {
                        last = entry.time;
                        recent.push(entry);
                    }
                }
                None if booting() => last += quiet,
                None => return Ok(()),
            }
        }
        let mut failure =
            Failure::new(Cause::Unsettled, format!("the cluster did not settle within {}", Span::from(within)));
        failure.expected = Some(format!("nothing but heartbeats for {}", Span::from(quiet)));
        failure.last_seen = recent.iter().rev().take(3).map(|entry| explain::sighting(entry, "it changed")).collect();
        Err(failure)
    }
}
