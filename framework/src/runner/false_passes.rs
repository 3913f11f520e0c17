//! Warns of checks that may have passed for the wrong reason, going by what happened before and
//! after them.
//!
//! A check that follows some actions should be about them. If it held before they began, and ever
//! since, it may have passed on the old state. Right after the actions, that alone is worth a
//! warning. Where the actions were given time, it is ordinary to check that something stayed as it
//! was. The warning then comes only if the check stops holding by itself, that is, before the next
//! action or before the cluster comes to rest. In the same way, a count is doubted if it moves on
//! by itself.
//!
//! So a doubtful pass is kept with its view, and is reviewed just before the next action, or at the
//! end.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use kubestage_sim::{Span, TimeMode};

use super::{Result, Runner};
use crate::{
    check::{Check, Purpose, ServedKind, View},
    input::Node,
    journal::Position,
    outcome::WarningKind,
    scenario::{Effect, Step},
};

/// A count that has stood for this long, while the steps went on, was a state of its own, whatever
/// came next.
const COUNT_AT_REST: Duration = Duration::from_secs(60);
/// A `for` that is shorter than this may end before a controller has acted.
const REACTION: Duration = Duration::from_secs(10);
/// After a fault in a machine, a `for` must be this long, as the control plane takes its time to
/// notice that a node is gone.
const NODE_LOSS_NOTICED: Duration = Duration::from_secs(60);
/// Controllers make their objects in bursts. So an action waits this long after a count was
/// reached, to show whether more follow.
const BURST: Duration = Duration::from_millis(100);
const REAL_BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct FalsePasses {
    actions: Option<Actions>,
    /// Where the last step that acts began.
    pub(super) last_action: Option<Position>,
    doubtful: Vec<DoubtfulPass>,
    /// The checks whose objects or condition types have not been seen, and may be before the run
    /// ends.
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
struct DoubtfulPass {
    step: Node,
    view: View,
    doubt: Doubt,
}

#[derive(Clone, Copy, PartialEq)]
enum Doubt {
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
    resource: Arc<ServedKind>,
    from: Position,
    absence_is_meant: bool,
}

/// What a check has been through since the actions that it follows.
#[derive(Default)]
pub(super) struct CheckHistory {
    /// How many objects it had when it last did not hold.
    count_before: Option<usize>,
    /// The place in the journal from which on it has held.
    turned_at: Option<usize>,
    /// Whether it did not hold when its step began.
    pub(super) waited: bool,
}

impl CheckHistory {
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

impl FalsePasses {
    /// Where the view of the next check should start, to tell whether the actions made a difference
    /// to it.
    pub(super) fn start(&self) -> Option<Position> {
        self.actions.as_ref().map(|actions| actions.start)
    }

    pub(super) fn has_doubtful_passes(&self) -> bool {
        self.doubtful
            .iter()
            .any(|pass| pass.doubt != Doubt::MissesLastAction)
    }

    /// Whether the steps, which have come to `cursor`, end with a count that may still be changing.
    pub(super) fn has_fresh_count(&self, cursor: Position) -> bool {
        self.doubtful_counts().any(|count| is_fresh(count, cursor))
    }

    fn doubtful_counts(&self) -> impl Iterator<Item = &View> {
        let counts = self
            .doubtful
            .iter()
            .filter(|pass| matches!(pass.doubt, Doubt::Count { .. }));
        counts.map(|pass| &pass.view)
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
        let footprint = step.action.footprint();
        let reaction = if footprint.involves_machines {
            NODE_LOSS_NOTICED
        } else {
            REACTION
        };
        let fresh = Actions {
            start,
            last: start,
            is_open: true,
            had_time: false,
            last_is_checked: false,
            reaction,
        };
        if step.rejected.is_some() {
            let names = footprint
                .objects
                .iter()
                .map(|manifest| manifest.field("/metadata/name").to_owned());
            self.refused.extend(names);
            return;
        }
        match footprint.effect {
            Effect::Waits | Effect::Prepares => {}
            // A script may wait and check by itself.
            Effect::Unknown => self.actions = None,
            // For a check after a fault, the result of earlier writes is the old state too.
            Effect::Disrupts => self.actions = Some(fresh),
            Effect::Changes => match &mut self.actions {
                Some(actions) if actions.is_open => actions.last = start,
                _ => self.actions = Some(fresh),
            },
        }
    }
}

impl Runner<'_> {
    /// Takes note of a check that has just passed. `hold` is its `for`, and `is_saved` says that it
    /// has `save`.
    pub(super) fn remember(
        &mut self,
        step: &Node,
        view: View,
        history: &CheckHistory,
        hold: Option<Duration>,
        is_saved: bool,
    ) {
        let false_passes = &mut self.false_passes;
        let is_held = hold.is_some();
        // A `for` that outlasts the cluster's reaction says on purpose that nothing has changed.
        let outlasts_reaction =
            |(hold, actions): (Duration, &Actions)| actions.had_time || hold >= actions.reaction;
        let is_meant = hold
            .zip(false_passes.actions.as_ref())
            .is_some_and(outlasts_reaction);
        let was_refused = view
            .check
            .selection
            .name
            .as_ref()
            .is_some_and(|name| false_passes.refused.contains(name));
        let had_time = is_held
            || false_passes
                .actions
                .as_ref()
                .is_some_and(|actions| actions.had_time);
        let doubt = match false_passes.doubt(&view, history, is_held) {
            Some(Doubt::OldState | Doubt::MissesLastAction)
                if is_saved || was_refused || is_meant =>
            {
                None
            }
            other => other,
        };
        if let Some(actions) = &mut false_passes.actions {
            actions.is_open = false;
            actions.had_time |= is_held || history.waited;
        }
        let absence_is_meant = had_time || was_refused;
        let (empty_alls, unseen): (Vec<_>, Vec<_>) = view
            .doubts(absence_is_meant)
            .into_iter()
            .partition(|(kind, _)| *kind == WarningKind::EmptyAll);
        if !unseen.is_empty() || !view.ever_in_scope {
            let check = view.check.clone();
            let resource = view.resource.clone();
            false_passes.unseen.push(Unseen {
                step: step.clone(),
                check,
                resource,
                from: view.position,
                absence_is_meant,
            });
        }
        match doubt {
            Some(Doubt::OldState) if !had_time && view.ever_in_scope => {
                self.warn_of_old_state(step)
            }
            Some(Doubt::MissesLastAction) if had_time => {}
            Some(doubt) => false_passes.doubtful.push(DoubtfulPass {
                step: step.clone(),
                view,
                doubt,
            }),
            None => {}
        }
        empty_alls
            .into_iter()
            .for_each(|(kind, message)| self.warn(kind, step, message));
    }

    fn warn_of_old_state(&mut self, step: &Node) {
        let advice = "add `for` if it must stay true, or check something that changes";
        let message =
            format!("this already held before the last write or fault, and ever since; {advice}");
        self.warn(WarningKind::AlreadyHeld, step, message);
    }

    /// Reviews the doubtful passes before a step acts, as whatever happens afterwards may be that
    /// step's doing.
    pub(super) async fn review_before_action(&mut self) -> Result {
        if let Some(reached) = self
            .false_passes
            .doubtful_counts()
            .map(|count| count.position.time)
            .max()
        {
            let clock = &self.world.clock;
            let burst = if clock.mode() == TimeMode::Real {
                REAL_BURST
            } else {
                BURST
            };
            clock
                .sleep((reached + burst).saturating_sub(clock.elapsed()))
                .await;
        }
        self.review()
    }

    /// Follows each doubtful pass up to now, and warns of those that have not lasted.
    pub(super) fn review(&mut self) -> Result {
        let last_is_checked = self
            .false_passes
            .actions
            .as_ref()
            .is_some_and(|actions| actions.last_is_checked);
        for DoubtfulPass {
            step,
            mut view,
            doubt,
        } in std::mem::take(&mut self.false_passes.doubtful)
        {
            view.purpose = Purpose::AsItStands;
            match doubt {
                Doubt::MissesLastAction if last_is_checked => {}
                Doubt::MissesLastAction => self.warn_of_old_state(&step),
                Doubt::OldState => {
                    if let Some(after) = first_break(&mut view)? {
                        let message = format!(
                            "this passed on the state from before the last write or fault, and stopped being true \
                             {} later; first check something that changes",
                            Span::from(after)
                        );
                        self.warn(WarningKind::AlreadyHeld, &step, message);
                    }
                }
                Doubt::Count { rising } => {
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
        for Unseen {
            step,
            check,
            resource,
            from,
            absence_is_meant,
        } in std::mem::take(&mut self.false_passes.unseen)
        {
            let mut view = self.view(check, resource, Purpose::AsItStands, from)?;
            // Walk to the end of the journal. An expression that fails on a later state is no
            // mistake of this step, so errors are passed over.
            while view.step_before(usize::MAX).unwrap_or(true) {}
            let doubts = view
                .doubts(absence_is_meant)
                .into_iter()
                .filter(|(kind, _)| *kind != WarningKind::EmptyAll);
            doubts.for_each(|(kind, message)| self.warn(kind, &step, message));
        }
        Ok(())
    }
}

impl FalsePasses {
    /// Why a check that has just passed is doubtful, if it is. A check that saw a change also
    /// clears the doubts about earlier checks of the same resource, which it continues.
    fn doubt(&mut self, view: &View, history: &CheckHistory, is_held: bool) -> Option<Doubt> {
        let Some(count_before) = history.count_before else {
            let is_comparable =
                self.actions.is_some() && !view.reads_logs() && !view.resource.is_pinned;
            return is_comparable.then_some(Doubt::OldState);
        };
        self.doubtful.retain(|earlier| {
            let is_continued = view.check.count.is_some() || earlier.doubt == Doubt::OldState;
            earlier.view.resource.id != view.resource.id || !is_continued
        });
        if let Some(actions) = &mut self.actions {
            let follows_last = history
                .turned_at
                .is_none_or(|index| index > actions.last.index);
            actions.last_is_checked |= follows_last;
            if !follows_last
                && view
                    .last_change
                    .as_ref()
                    .is_some_and(|change| change.index >= actions.last.index)
            {
                return Some(Doubt::MissesLastAction);
            }
        }
        let bounds = view
            .check
            .count
            .filter(|bounds| !is_held && !bounds.contains(count_before))?;
        let rising = count_before < view.tally.selected();
        let can_overshoot = if rising {
            bounds.max.is_some()
        } else {
            bounds.min.is_some_and(|min| min > 0)
        };
        can_overshoot.then_some(Doubt::Count { rising })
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

/// Whether the steps, which have come to `cursor`, have not gone on for long after this count was
/// reached.
fn is_fresh(count: &View, cursor: Position) -> bool {
    cursor.time < count.position.time + COUNT_AT_REST
}

/// The count that the view has now, if the count soon went past its bounds in the direction that it
/// came from, and stayed there.
///
/// A count that the steps end with reads as the outcome. For that one, "soon" is any time before
/// the cluster comes to rest.
fn overshoot(view: &mut View, rising: bool, cursor: Position) -> Result<Option<usize>> {
    let reached = view.tally.selected();
    let soon = if is_fresh(view, cursor) {
        Duration::MAX
    } else {
        view.position.time + COUNT_AT_REST
    };
    let is_past = |view: &View| {
        let count = view.tally.selected();
        !view
            .check
            .count
            .is_some_and(|bounds| bounds.contains(count))
            && (count > reached) == rising
    };
    let mut left_soon = false;
    while view.step_before(usize::MAX)? {
        left_soon |= is_past(view) && view.position.time < soon;
    }
    Ok((left_soon && is_past(view)).then(|| view.tally.selected()))
}
