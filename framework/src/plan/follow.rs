//! Waits until a change has run its course.
//!
//! A real cluster is never quiet, as CronJobs run and operators report. So only *progress* counts:
//! a change of a node, a machine, a pool, a config or the cluster's version, and a lasting pod that
//! comes, goes or gets ready.

use std::time::Duration;

use super::objects::{self, Host, MACHINE_CONFIG, Object};
use crate::{
    journal::{Entry, Journal, OWN_GROUP, Position, Verb},
    outcome::{self, Cause, Failure},
    world::World,
};

/// Longer than the longest pause between two tries of a drain, of a pod's start, or of an update's
/// preconditions.
const QUIET: Duration = Duration::from_secs(8 * 60);
/// If pods go on changing for this long after the last machine did, they are taken never to stop.
const LONGEST_CHURN: Duration = Duration::from_secs(6 * 3600);
/// A node that reboots more often is in a loop.
const MOST_REBOOTS: u32 = 10;

pub(crate) async fn follow(world: &World, change: Position) -> outcome::Result {
    let journal = &world.journal;
    let mut index = change.index;
    let mut last_progress = journal.end().time;
    let mut last_of_a_machine = journal.end().time;
    loop {
        let Some(entry) = journal.wait(None, index, last_progress + QUIET).await else {
            if !is_any_booting(world) {
                return Ok(());
            }
            last_progress += QUIET;
            continue;
        };
        index = entry.index + 1;
        if !is_progress(&entry) {
            continue;
        }
        last_progress = last_progress.max(entry.time);
        if entry.resource.is(OWN_GROUP, "hosts") {
            last_of_a_machine = last_progress;
            if objects::parse::<Host>(&entry).reboots > MOST_REBOOTS {
                return Err(Failure::new(
                    Cause::Unsettled,
                    format!("{} reboots again and again", entry.name),
                ));
            }
        } else if last_progress > last_of_a_machine + LONGEST_CHURN {
            return Err(Failure::new(
                Cause::Unsettled,
                format!("{} does not stop changing", entry.title()),
            ));
        }
    }
}

/// When the last progress since `change` was.
pub(super) fn last_progress(journal: &Journal, change: Position) -> Duration {
    journal
        .since(change.index)
        .iter()
        .rfind(|entry| is_progress(entry))
        .map_or(change.time, |entry| entry.time)
}

fn is_any_booting(world: &World) -> bool {
    world
        .cluster
        .machines()
        .all()
        .iter()
        .any(|machine| machine.power() == kubestage_cluster::Power::Booting)
}

fn is_progress(entry: &Entry) -> bool {
    match (
        entry.resource.group.as_str(),
        entry.resource.plural.as_str(),
    ) {
        _ if entry.is_heartbeat() => false,
        ("", "nodes") | (OWN_GROUP, "hosts") | (MACHINE_CONFIG, _) | (_, "clusterversions") => true,
        ("", "pods") => {
            let pod: Object = objects::parse(entry);
            !pod.is_controlled_by("Job") && (entry.verb != Verb::Update || pod.is_ready())
        }
        _ => false,
    }
}
