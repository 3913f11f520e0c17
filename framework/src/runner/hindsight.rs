//! Doubts checks that passed, by what happened before and after them.
//!
//! A check that follows some actions should be about them. If it held before they began and ever since, it may have passed
//! on the old state. Right after the actions, that alone is worth a warning. Where they were given time, it is ordinary to
//! check that something stayed as it was, so the warning comes only if the check then stops holding by itself. In the same
//! way, a count is doubted if it moves on. "By itself" means before the next action, or before the cluster comes to rest.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kubestage_sim::{Span, TimeMode};

use super::{Result, Runner};
use crate::{
    check::{Check, Purpose, Resource, View},
    input::Node,
    journal::Position,
    outcome::WarningKind,
    scenario::{Action, FaultSpec, Step},
};

/// A count that has stood for this long, while the steps went on, was a state of its own, whatever came next.
const COUNT_AT_REST: Duration = Duration::from_secs(60);
/// A `for` that is shorter than this may end before a controller has acted.
const REACTION: Duration = Duration::from_secs(10);
/// The same, before the control plane has noticed that a node is gone.
const NODE_LOSS_NOTICED: Duration = Duration::from_secs(60);
/// Controllers make their objects in bursts. An action waits this long after a count, to show whether a burst is over.
const BURST: Duration = Duration::from_millis(100);
const REAL_BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Hindsight {
    actions: Option<Actions>,
    /// Where the last step that acts began.
    pub(super) last_action: Option<Position>,
    suspects: Vec<Suspect>,
    /// The checks whose objects or condition types have not been seen, and may be before the run ends.
    unseen: Vec<Unseen>,
    /// The names of objects whose creation was meant to be refused.
    refused: BTreeSet<String>,
}

/// The latest writes and faults that followed each other without a wait or a check.
struct Actions {
    start: Position,
    /// Where the last of them began.
    last: Position,
    /// Whether the next action still joins them.
    is_open: bool,
    /// Whether a step has waited since.
    had_time: bool,
    /// Whether a check has shown an effect of the last of them.
    last_is_checked: bool,
    /// How long the old state is sure to last.
    reaction: Duration,
}

/// A check that passed, with its view as it was then.
struct Suspect {
    step: Node,
    view: View,
    suspicion: Suspicion,
}

#[derive(Clone, Copy, PartialEq)]
enum Suspicion {
    /// It held before the actions, and ever since.
    OldState,
    /// The last action changed one of its objects, and made no difference to it.
    MissesLastAction,
    /// Its count was reached from below, or else from above.
    Count { rising: bool },
}

struct Unseen {
    step: Node,
    check: Arc<Check>,
    resource: Arc<Resource>,
    from: Position,
    absence_is_meant: bool,
}

/// What a check has been through since the actions that it follows.
#[derive(Default)]
pub(super) struct Course {
    /// How many objects it had when it last did not hold.
    count_before: Option<usize>,
    /// The place in the journal from which on it has held.
    turned_at: Option<usize>,
    /// Whether it did not hold when its step began.
    pub(super) waited: bool,
}

impl Course {
    /// To be called at every state of the view.
    pub(super) fn note(&mut self, view: &View) {
        if view.holds() {
            self.turned_at.get_or_insert(view.position.index);
        } else {
            self.count_before = Some(view.tally.selected());
            self.turned_at = None;
        }
    }
}

impl Hindsight {
    /// Where the view of the next check should start, to tell whether the actions made a difference to it.
    pub(super) fn start(&self) -> Option<Position> {
        self.actions.as_ref().map(|actions| actions.start)
    }

    pub(super) fn has_suspects(&self) -> bool {
        self.suspects.iter().any(|suspect| suspect.suspicion != Suspicion::MissesLastAction)
    }

    /// Whether the steps, which have come to `cursor`, leave off with a count that may still be on its way.
    pub(super) fn has_fresh_count(&self, cursor: Position) -> bool {
        self.suspect_counts().any(|count| is_fresh(count, cursor))
    }

    fn suspect_counts(&self) -> impl Iterator<Item = &View> {
        let counts = self.suspects.iter().filter(|suspect| matches!(suspect.suspicion, Suspicion::Count { .. }));
        counts.map(|suspect| &suspect.view)
    }

    /// Notes a step that has waited for time to pass.
    pub(super) fn gave_time(&mut self) {
        if let Some(actions) = &mut self.actions {
            actions.is_open = false;
            actions.had_time = true;
        }
    }

    /// Notes that a step which acts began at `start`.
    pub(super) fn acted(&mut self, step: &Step, start: Position) {
        self.last_action = Some(start);
        let reaction = match &step.action {
            Action::Reboot(_) | Action::Join(_) | Action::Leave(_) | Action::Fault(FaultSpec { node: Some(_), .. }) => {
                NODE_LOSS_NOTICED
            }
            _ => REACTION,
        };
        let fresh = Actions { start, last: start, is_open: true, had_time: false, last_is_checked: false, reaction };
        match (&step.action, &mut self.actions) {
            _ if step.rejected.is_some() => {
                let names = step.action.objects().iter().map(|manifest| manifest.field("/metadata/name").to_owned());
                self.refused.extend(names);
            }
            // A script may wait and check by itself.
            (Action::Script { .. }, actions) => *actions = None,
            (Action::Mock(_) | Action::Install, _) => {}
            // What earlier writes did is the state from before a fault too.
            (Action::Fault(_) | Action::Reboot(_) | Action::Leave(_), actions) => *actions = Some(fresh),
            (_, Some(actions)) if actions.is_open => actions.last = start,
            (_, actions) => *actions = Some(fresh),
        }
    }
}

impl Runner<'_> {
    /// Takes note of a check that has just passed. `hold` is its `for`, and `is_saved` says that it has `save`.
    pub(super) fn remember(
        &mut self,
        step: &Node,
        view: View,
        course: &Course,
        hold: Option<Duration>,
        is_saved: bool,
    ) {
        let hindsight = &mut self.hindsight;
        let is_held = hold.is_some();
        // Such a check says that nothing has changed yet, and that something may afterwards.
        let outlasts_reaction = |(hold, actions): (Duration, &Actions)| actions.had_time || hold >= actions.reaction;
        let is_meant = hold.zip(hindsight.actions.as_ref()).is_some_and(outlasts_reaction);
        let was_refused = view.check.selection.name.as_ref().is_some_and(|name| hindsight.refused.contains(name));
        let had_time = is_held || hindsight.actions.as_ref().is_some_and(|actions| actions.had_time);
        let suspicion = match hindsight.suspicion(&view, course, is_held) {
            Some(Suspicion::OldState | Suspicion::MissesLastAction) if is_saved || was_refused || is_meant => None,
            other => other,
        };
        if let Some(actions) = &mut hindsight.actions {
            actions.is_open = false;
            actions.had_time |= is_held || course.waited;
        }
        let absence_is_meant = had_time || was_refused;
        let (empty_alls, unseen): (Vec<_>, Vec<_>) =
            view.doubts(absence_is_meant).into_iter().partition(|(kind, _)| *kind == WarningKind::EmptyAll);
        if !unseen.is_empty() || !view.ever_in_scope {
            let check = view.check.clone();
            let resource = view.resource.clone();
            hindsight.unseen.push(Unseen {
                step: step.clone(),
                check,
                resource,
                from: view.position,
                absence_is_meant,
            });
        }
        match suspicion {
            Some(Suspicion::OldState) if !had_time && view.ever_in_scope => self.warn_of_old_state(step),
            Some(Suspicion::MissesLastAction) if had_time => {}
            Some(suspicion) => hindsight.suspects.push(Suspect { step: step.clone(), view, suspicion }),
            None => {}
        }
        empty_alls.into_iter().for_each(|(kind, message)| self.warn(kind, step, message));
    }

    fn warn_of_old_state(&mut self, step: &Node) {
        let advice = "add `for` if it must stay true, or check something that changes";
        let message = format!("this already held before the last write or fault, and ever since; {advice}");
        self.warn(WarningKind::AlreadyHeld, step, message);
    }

    /// Judges the suspects before a step acts, as whatever happens afterwards may be that step's doing.
    pub(super) async fn review_before_action(&mut self) -> Result {
        if let Some(reached) = self.hindsight.suspect_counts().map(|count| count.position.time).max() {
            let clock = &self.world.clock;
            let burst = if clock.mode() == TimeMode::Real { REAL_BURST } else { BURST };
            clock.sleep((reached + burst).saturating_sub(clock.elapsed())).await;
        }
        self.review()
    }

    /// Follows each suspect up to now, and warns of those that have not lasted.
    pub(super) fn review(&mut self) -> Result {
        let last_is_checked = self.hindsight.actions.as_ref().is_some_and(|actions| actions.last_is_checked);
        for Suspect { step, mut view, suspicion } in std::mem::take(&mut self.hindsight.suspects) {
            view.purpose = Purpose::AsItStands;
            match suspicion {
                Suspicion::MissesLastAction if last_is_checked => {}
                Suspicion::MissesLastAction => self.warn_of_old_state(&step),
                Suspicion::OldState => {
                    if let Some(after) = first_break(&mut view)? {
                        let message = format!(
                            "this passed on the state from before the last write or fault, and stopped being true \
                             {} later; first check something that changes",
                            Span::from(after)
                        );
                        self.warn(WarningKind::AlreadyHeld, &step, message);
                    }
                }
                Suspicion::Count { rising } => {
                    if let Some(count) = overshoot(&mut view, rising, self.cursor)? {
                        let message = format!(
                            "this count held only on the way to {count}; add `for`, or give only a `min` or a `max`"
                        );
                        self.warn(WarningKind::PassingCount, &step, message);
                    }
                }
            }
        }
        Ok(())
    }

    /// Warns of the objects and condition types that the whole run has not shown.
    pub(super) fn review_unseen(&mut self) -> Result {
        for Unseen { step, check, resource, from, absence_is_meant } in std::mem::take(&mut self.hindsight.unseen) {
            let mut view = self.view(check, resource, Purpose::AsItStands, from)?;
            // What a later state makes of the expression is no concern of this step.
            while view.step_before(usize::MAX).unwrap_or(true) {}
            let doubts = view.doubts(absence_is_meant).into_iter().filter(|(kind, _)| *kind != WarningKind::EmptyAll);
            doubts.for_each(|(kind, message)| self.warn(kind, &step, message));
        }
        Ok(())
    }
}

impl Hindsight {
    /// What there is to suspect of a check. One that saw a change also clears the earlier ones that it goes on from.
    fn suspicion(&mut self, view: &View, course: &Course, is_held: bool) -> Option<Suspicion> {
        let Some(count_before) = course.count_before else {
            let is_comparable = self.actions.is_some() && !view.reads_logs() && !view.resource.is_pinned;
            return is_comparable.then_some(Suspicion::OldState);
        };
        self.suspects.retain(|earlier| {
            let is_continued = view.check.count.is_some() || earlier.suspicion == Suspicion::OldState;
            earlier.view.resource.id != view.resource.id || !is_continued
        });
        if let Some(actions) = &mut self.actions {
            let follows_last = course.turned_at.is_none_or(|index| index > actions.last.index);
            actions.last_is_checked |= follows_last;
            if !follows_last && view.last_change.as_ref().is_some_and(|change| change.index >= actions.last.index) {
                return Some(Suspicion::MissesLastAction);
            }
        }
        let bounds = view.check.count.filter(|bounds| !is_held && !bounds.contains(count_before))?;
        let rising = count_before < view.tally.selected();
        let can_overshoot = if rising { bounds.max.is_some() } else { bounds.min.is_some_and(|min| min > 0) };
        can_overshoot.then_some(Suspicion::Count { rising })
    }
}

/// How long after its position the view stops holding, if it does.
fn first_break(view: &mut View) -> Result<Option<Duration>> {
    let passed = view.position.time;
    while view.step_before(usize::MAX)? {
        if !view.holds() {
            return Ok(Some(view.position.time.saturating_sub(passed)));
        }
    }
    Ok(None)
}

/// Whether the steps, which have come to `cursor`, have not gone on for long after this count was reached.
fn is_fresh(count: &View, cursor: Position) -> bool {
    cursor.time < count.position.time + COUNT_AT_REST
}

/// The count that the view has now, if it soon went past its bounds in the direction that it came from, and stayed there.
///
/// A count that the steps leave off with reads as the outcome. For that one, any time before the cluster rests is soon.
fn overshoot(view: &mut View, rising: bool, cursor: Position) -> Result<Option<usize>> {
    let reached = view.tally.selected();
    let soon = if is_fresh(view, cursor) { Duration::MAX } else { view.position.time + COUNT_AT_REST };
    let is_past = |view: &View| {
        let count = view.tally.selected();
        !view.check.count.is_some_and(|bounds| bounds.contains(count)) && (count > reached) == rising
    };
    let mut left_soon = false;
    while view.step_before(usize::MAX)? {
        left_soon |= is_past(view) && view.position.time < soon;
    }
    Ok((left_soon && is_past(view)).then(|| view.tally.selected()))
}
