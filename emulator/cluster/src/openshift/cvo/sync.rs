//! One pass over one part of a payload: applies the objects that are due, and judges their health.
//!
//! Each manifest remembers whether it has been applied and since when it has been in trouble, so a
//! pass repeats no work and can tell when a problem is overdue. [`rollout`](super::rollout) decides
//! the order of the parts and when the next pass runs.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/sync_worker.go`,
//! `openshift/cluster-version-operator/pkg/payload/task.go`.

use std::time::Duration;

use kubestage_openshift::config::ComponentOverride;
use kubestage_sim::Wait;
use tokio::time::Instant;

use super::apply::{self, Applied};
use super::health::{self, Trouble};
use super::payload::{self, Manifest, Part};
use super::rollout::Rollout;
use super::verdict::Problem;

/// How far one part has come.
#[derive(Default)]
pub(super) struct Outcome {
    pub done: usize,
    pub problems: Vec<Problem>,
    /// When the first of the problems will be overdue.
    pub changes_in: Option<Duration>,
}

impl Outcome {
    pub fn is_unapplied(&self) -> bool {
        self.problems
            .iter()
            .any(|problem| matches!(problem.trouble, Trouble::Unapplied { .. }))
    }
}

impl Rollout<'_> {
    /// Applies what is new in a part, and judges its health. With `repairs`, it also undoes what
    /// others have changed.
    pub(super) async fn sync(
        &self,
        part: &mut Part,
        overrides: &[ComponentOverride],
        repairs: bool,
    ) -> Outcome {
        match self.apply(part, overrides, repairs).await {
            Some(stopped) => stopped,
            None => self.check(part, overrides),
        }
    }

    /// Applies the objects that are due. If one cannot be applied, it stops there and returns how
    /// far it came.
    pub(super) async fn apply(
        &self,
        part: &mut Part,
        overrides: &[ComponentOverride],
        repairs: bool,
    ) -> Option<Outcome> {
        let Self { cvo, release } = self;
        let Part {
            component,
            is_repaired,
            manifests,
            mapper,
            ..
        } = part;
        cvo.podless
            .iter()
            .filter(|operator| operator.name() == component)
            .for_each(|operator| operator.start(release));
        for (done, manifest) in manifests.iter_mut().enumerate() {
            let is_due = match manifest.applied {
                None => true,
                Some(Applied::Deleting) => repairs,
                Some(_) => *is_repaired && (repairs || manifest.unapplied_since.is_some()),
            };
            if !is_due || payload::is_unmanaged(&manifest.object, overrides) {
                continue;
            }
            match apply::apply(
                &cvo.api,
                mapper,
                &manifest.object,
                manifest.applied,
                *is_repaired,
            )
            .await
            {
                Ok(applied) => {
                    self.note_deletion(&manifest.object, applied);
                    manifest.applied = Some(applied);
                    manifest.unapplied_since = None;
                }
                Err(error) => {
                    tracing::debug!(
                        component,
                        object = payload::title(&manifest.object),
                        %error,
                        "could not apply a manifest"
                    );
                    let mut outcome = Outcome {
                        done,
                        ..Outcome::default()
                    };
                    let trouble = Trouble::unapplied(component, &manifest.object, &error);
                    self.add_problem(&mut outcome, trouble, &mut manifest.unapplied_since);
                    return Some(outcome);
                }
            }
        }
        None
    }

    fn note_deletion(&self, object: &serde_json::Value, applied: Applied) {
        match applied {
            Applied::At(_) => {}
            Applied::Deleting => {
                self.cvo
                    .state
                    .lock()
                    .deleting
                    .insert(payload::title(object));
            }
            Applied::Deleted => {
                self.cvo
                    .state
                    .lock()
                    .deleting
                    .remove(&payload::title(object));
            }
        }
    }

    /// Judges the health of a part that has been applied.
    pub(super) fn check(&self, part: &mut Part, overrides: &[ComponentOverride]) -> Outcome {
        let mut outcome = Outcome::default();
        for Manifest {
            object,
            unhealthy_since,
            ..
        } in &mut part.manifests
        {
            let trouble = if self.is_checked(object, overrides) {
                health::check(&self.cvo.context, object, self.release)
            } else {
                None
            };
            let Some(trouble) = trouble else {
                *unhealthy_since = None;
                outcome.done += 1;
                continue;
            };
            // The real operator stops at a failed workload, and never checks the ClusterOperator
            // that follows it.
            let is_last = matches!(trouble, Trouble::Workload(_));
            self.add_problem(&mut outcome, trouble, unhealthy_since);
            if is_last {
                break;
            }
        }
        outcome
    }

    /// Whether the health of `object` is judged. Without machines no pod runs, so nothing is.
    pub(super) fn is_checked(
        &self,
        object: &serde_json::Value,
        overrides: &[ComponentOverride],
    ) -> bool {
        matches!(
            payload::kind(object),
            "ClusterOperator" | "Deployment" | "DaemonSet"
        ) && !apply::is_deletion(object)
            && !payload::is_unmanaged(object, overrides)
            && !self.cvo.context.machines.all().is_empty()
    }

    /// Adds a problem to `outcome`. `since` remembers across passes when the problem began.
    fn add_problem(&self, outcome: &mut Outcome, trouble: Trouble, since: &mut Option<Instant>) {
        let age = since.get_or_insert_with(Instant::now).elapsed();
        let clock = &self.cvo.context.clock;
        let patience = trouble
            .patience(self.release)
            .map(|patience| clock.time_for(Wait::Deadline, patience));
        let time_left = patience.map(|patience| patience.saturating_sub(age));
        let is_overdue = time_left == Some(Duration::ZERO);
        if !is_overdue && let Some(time_left) = time_left {
            outcome.changes_in = Some(
                outcome
                    .changes_in
                    .map_or(time_left, |earliest| earliest.min(time_left)),
            );
        }
        outcome.problems.push(Problem {
            trouble,
            is_overdue,
        });
    }
}
