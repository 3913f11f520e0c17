//! Waits until the cluster is quiet: for the step `settle`, and after the last step.
//!
//! The cluster is quiet once the journal has had nothing but heartbeats for a while, and no machine
//! is booting. After the last step, that wait lets the invariants see what the last action has set
//! going.

use std::{sync::Arc, time::Duration};

use kubestage_sim::{Span, TimeMode};

use super::{Result, Runner, Timing, explain};
use crate::{
    journal::{Entry, GroupResource, Position},
    outcome::{Cause, Failure},
    scenario::Action,
};

/// Longer than the operators' own pauses between writes, which do not shrink in real time.
const SHORTEST_QUIET: Duration = Duration::from_secs(12);
/// After the last step: long enough for a lost node's pods to be evicted, and for the usual
/// backoffs.
const LONG_QUIET: Duration = Duration::from_secs(6 * 60);
/// The quiet to wait for where only what is already under way matters. A lost node is noticed
/// sooner than this, in real time too.
const SHORT_QUIET: Duration = Duration::from_secs(60);
/// A cluster that never comes to rest is watched this long after the last step.
const LONGEST_WATCH: Duration = Duration::from_secs(3600);
const LONGEST_REAL_WATCH: Duration = Duration::from_secs(90);

impl Runner<'_> {
    /// Waits until nothing but heartbeats has changed for `quiet`, with no machine booting.
    pub(super) async fn settle(&mut self, quiet: Duration, within: Duration) -> Result {
        let quiet = self.timing.scale(quiet).max(quiet.min(SHORTEST_QUIET));
        let Err(changes) = self
            .await_quiet(self.cursor, quiet, self.cursor.time + within)
            .await
        else {
            return Ok(());
        };
        let mut failure = Failure::new(
            Cause::Unsettled,
            format!("the cluster did not settle within {}", Span::from(within)),
        );
        failure.expected = Some(format!("nothing but heartbeats for {}", Span::from(quiet)));
        failure.last_seen = changes
            .iter()
            .rev()
            .take(3)
            .map(|entry| explain::sighting(entry, "it changed"))
            .collect();
        Err(failure)
    }

    /// Gives the last action time to have its effect, for the sake of the invariants and of the
    /// checks that are in doubt.
    pub(super) async fn await_effects(&self) {
        let has_invariants = !self.scenario.invariants.is_empty();
        let Some(action) = self
            .false_passes
            .last_action
            .filter(|_| has_invariants || self.false_passes.has_doubtful_passes())
        else {
            return;
        };
        // A scenario that ends with a wait has said how long to look, unless the cluster is still
        // at work then.
        let mut waits = self
            .scenario
            .steps
            .iter()
            .rev()
            .take_while(|step| step.action.is_passive());
        let ends_with_a_wait =
            waits.any(|step| !matches!(step.action, Action::Expect { hold: None, .. }));
        let looks_far =
            (has_invariants && !ends_with_a_wait) || self.false_passes.has_fresh_count(self.cursor);
        let quiet = if looks_far { LONG_QUIET } else { SHORT_QUIET };

        let journal = &self.world.journal;
        let now = journal.end();
        let last_change = journal
            .since(action.index)
            .into_iter()
            .rfind(|entry| !entry.is_heartbeat());
        let from = Position {
            index: now.index,
            time: last_change.map_or(action.time, |entry| entry.time),
        };
        let _ = match self.world.clock.mode() {
            TimeMode::Real => {
                let is_node_lost = self.faults.iter().any(|(_, fault)| fault.loses_a_node());
                let quiet = if is_node_lost {
                    SHORT_QUIET
                } else {
                    Timing::Shrunk.scale(quiet).max(SHORTEST_QUIET)
                };
                self.await_quiet(from, quiet, now.time + LONGEST_REAL_WATCH)
                    .await
            }
            _ => {
                self.await_quiet(from, quiet, now.time + LONGEST_WATCH)
                    .await
            }
        };
    }

    /// Whether the machine of this node is booting.
    pub(super) fn is_booting(&self, node: &str) -> bool {
        let host = self.world.journal.get(
            &GroupResource::own("hosts"),
            &(String::new(), node.to_owned()),
        );
        host.is_some_and(|host| shows_a_boot(&host))
    }

    fn is_any_booting(&self) -> bool {
        self.world
            .journal
            .current(&GroupResource::own("hosts"))
            .any(|host| shows_a_boot(&host))
    }

    /// Waits for `quiet` after the time of `from`, or after a later change. The error has the
    /// changes until `deadline`.
    async fn await_quiet(
        &self,
        from: Position,
        quiet: Duration,
        deadline: Duration,
    ) -> std::result::Result<(), Vec<Arc<Entry>>> {
        let journal = &self.world.journal;
        let Position {
            mut index,
            time: mut last,
        } = from;
        let mut changes = Vec::new();
        while last <= deadline {
            match journal.wait(None, index, last + quiet).await {
                Some(entry) => {
                    index = entry.index + 1;
                    if !entry.is_heartbeat() {
                        last = entry.time;
                        changes.push(entry);
                    }
                }
                None if self.is_any_booting() => last += quiet,
                None => return Ok(()),
            }
        }
        Err(changes)
    }
}

fn shows_a_boot(host: &Entry) -> bool {
    host.value()["power"] == "Booting"
}
