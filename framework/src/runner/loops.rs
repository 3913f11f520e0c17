//! Finds a component that writes one object over and over.
//!
//! A hot loop fails the run as soon as it shows, since it would otherwise only make the run very
//! slow. A slow loop can be told from honest work only by its never ending, so it is looked for
//! after the last step, and gets a warning.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use kubestage_sim::{Span, TimeMode};

use super::{FAR, Runner, explain};
use crate::{
    journal::{Entry, Position},
    outcome::{Cause, Failure, WarningKind},
    world::World,
};

/// So many writes of one object by one component within [`HOT_WINDOW`] are a hot loop.
const HOT_WRITES: usize = 500;
const HOT_WINDOW: Duration = Duration::from_secs(60);
/// Writes that are never further apart than this, for [`SLOW_SPAN`], are a slow loop.
const SLOW_GAP: Duration = Duration::from_secs(30);
const SLOW_SPAN: Duration = Duration::from_secs(600);
/// How long after the last action a loop that it has set off is given to show.
const FIRST_LOOK: Duration = Duration::from_secs(15);
/// Older programs keep their lease in a ConfigMap or an Endpoints, under this annotation.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";

/// Ends when a component is in a hot loop.
pub(super) async fn hot_loop(world: &World) -> Box<Failure> {
    let journal = &world.journal;
    let mut recent: HashMap<_, VecDeque<Duration>> = HashMap::new();
    let mut position = journal.end();
    loop {
        let Some(entry) = journal
            .wait(None, position.index, world.clock.elapsed() + FAR)
            .await
        else {
            continue;
        };
        position = Position::after(&entry);
        if !world.is_under_test(&entry) {
            continue;
        }
        let times = recent
            .entry((entry.author.clone(), entry.resource.clone(), entry.key()))
            .or_default();
        times.push_back(entry.time);
        if times.len() <= HOT_WRITES {
            continue;
        }
        let oldest = times.pop_front();
        if oldest.is_some_and(|oldest| entry.time - oldest < HOT_WINDOW) {
            let mut failure = Failure::new(Cause::HotLoop, format!("a hot loop on {}", entry.kind));
            failure.last_seen = vec![explain::sighting(
                &entry,
                &format!("written {HOT_WRITES} times within a minute"),
            )];
            return failure;
        }
    }
}

/// Writes of one object by one author, none more than [`SLOW_GAP`] after the one before.
struct Streak {
    began: Duration,
    writes: u32,
    last: Arc<Entry>,
}

impl Runner<'_> {
    /// Watches whatever a component is still rewriting, until it stops or has gone on for too long.
    pub(super) async fn look_for_slow_loop(&mut self, first_step: Position) {
        let scenario = self.scenario;
        let clock = &self.world.clock;
        if scenario.actors().next().is_none()
            || scenario.waives(WarningKind::SlowLoop, &scenario.root)
        {
            return;
        }
        let from = self.false_passes.last_action.unwrap_or(first_step);
        let can_wait = clock.mode() != TimeMode::Real;
        if can_wait {
            clock
                .sleep((from.time + FIRST_LOOK).saturating_sub(clock.elapsed()))
                .await;
        }
        let deadline = clock.elapsed() + 2 * SLOW_SPAN;
        while let Some(Streak {
            began,
            writes,
            last,
        }) = self.oldest_streak(from)
        {
            let span = last.time - began;
            if span >= SLOW_SPAN {
                let period =
                    Span::from_secs((span / (writes - 1)).as_secs_f64().round().max(1.0) as u64);
                let message = format!(
                    "{} writes {} about every {period}, and does not stop",
                    last.author,
                    last.title()
                );
                return self.warn(
                    WarningKind::SlowLoop,
                    scenario.root.near("components"),
                    message,
                );
            }
            if !can_wait || clock.elapsed() > deadline {
                return;
            }
            clock.sleep(SLOW_GAP).await;
        }
    }

    /// Of the streaks of several writes that are still going on, the one that began first.
    fn oldest_streak(&self, from: Position) -> Option<Streak> {
        let world = self.world;
        let mut streaks = BTreeMap::new();
        for entry in world.journal.since(from.index) {
            if entry.is_heartbeat() || !world.is_under_test(&entry) {
                continue;
            }
            let key = (entry.author.clone(), entry.resource.clone(), entry.key());
            let going = streaks
                .remove(&key)
                .filter(|streak: &Streak| entry.time - streak.last.time <= SLOW_GAP);
            let (began, writes) =
                going.map_or((entry.time, 0), |streak| (streak.began, streak.writes));
            streaks.insert(
                key,
                Streak {
                    began,
                    writes: writes + 1,
                    last: entry,
                },
            );
        }
        let now = world.clock.elapsed();
        let going = streaks
            .into_values()
            .filter(|streak| streak.writes > 1 && now <= streak.last.time + SLOW_GAP);
        let telling =
            going.filter(|streak| streak.last.value()["metadata"]["annotations"][LEADER].is_null());
        telling.min_by_key(|streak| streak.began)
    }
}
