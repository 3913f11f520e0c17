//! A Deployment's counts and conditions.
//!
//! The counts are the sums over its ReplicaSets. `Available` compares them with `maxUnavailable`,
//! and `ReplicaFailure` is copied from a ReplicaSet. `Progressing` keeps the time of the last
//! progress, and turns false when the progress deadline has passed since then.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/deployment/progress.go`, `sync.go`.

use k8s_openapi::api::apps::v1::{DeploymentCondition, DeploymentStatus, ReplicaSetStatus};

use super::plan::Limits;
use super::{Rollout, size};
use crate::controllers::nonzero;
use crate::machinery::conditions::Condition;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Optional, conditions};

// The reasons of the condition `Progressing` that later syncs act on.
const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

/// Whether there are exactly as many pods as wanted, all of them updated and available.
pub(super) fn is_complete(status: &DeploymentStatus, limits: &Limits) -> bool {
    [
        status.replicas,
        status.updated_replicas,
        status.available_replicas,
    ]
    .iter()
    .all(|count| *count == nonzero(limits.replicas))
}

fn has_progressed(old: &DeploymentStatus, new: &DeploymentStatus) -> bool {
    let outdated = |status: &DeploymentStatus| {
        status.replicas.unwrap_or_default() - status.updated_replicas.unwrap_or_default()
    };
    new.updated_replicas > old.updated_replicas
        || outdated(new) < outdated(old)
        || new.ready_replicas > old.ready_replicas
        || new.available_replicas > old.available_replicas
}

impl Rollout<'_> {
    /// `created` says that the new ReplicaSet has only just been made.
    pub(super) fn status(&self, created: bool) -> DeploymentStatus {
        let old = self.deployment.status.clone().unwrap_or_default();
        let sum = |field: fn(&ReplicaSetStatus) -> Option<i32>| {
            self.all()
                .filter_map(|set| field(set.status.as_ref()?))
                .sum::<i32>()
        };
        let available = sum(|status| status.available_replicas);
        let wanted = self
            .all()
            .fold(0, |sum: i32, set| sum.saturating_add(size(set).wanted));
        let mut status = DeploymentStatus {
            observed_generation: self.deployment.metadata.generation,
            replicas: nonzero(sum(|status| Some(status.replicas))),
            updated_replicas: self
                .new
                .as_ref()
                .and_then(|set| nonzero(set.status.as_ref()?.replicas)),
            ready_replicas: nonzero(sum(|status| status.ready_replicas)),
            available_replicas: nonzero(available),
            unavailable_replicas: nonzero((wanted - available).max(0)),
            collision_count: old.collision_count,
            ..DeploymentStatus::default()
        };
        let mut conditions = vec![self.availability(available)];
        conditions.extend(self.progress(&old, &status, created));
        conditions.extend(self.replica_failure());
        status.conditions = Some(conditions);
        status
    }

    fn availability(&self, available: i32) -> DeploymentCondition {
        let (status, reason, message) =
            if available >= self.limits.replicas - self.limits.unavailable {
                (
                    "True",
                    "MinimumReplicasAvailable",
                    "Deployment has minimum availability.",
                )
            } else {
                (
                    "False",
                    "MinimumReplicasUnavailable",
                    "Deployment does not have minimum availability.",
                )
            };
        self.condition("Available", status, reason, message.into())
    }

    /// A copy of the first ReplicaSet's failure to create or delete pods. That is the only
    /// condition that ReplicaSets have.
    fn replica_failure(&self) -> Option<DeploymentCondition> {
        let cause = self
            .new
            .iter()
            .chain(&self.old)
            .find_map(|set| set.status.as_ref()?.conditions.as_ref()?.first())?;
        let reason = cause.reason.as_deref().unwrap_or_default();
        Some(self.condition(
            "ReplicaFailure",
            "True",
            reason,
            cause.message.clone().unwrap_or_default(),
        ))
    }

    /// The condition `Progressing`, unless the Deployment has no progress deadline. While that
    /// deadline runs, the Deployment is queued again for its end.
    fn progress(
        &self,
        old: &DeploymentStatus,
        new: &DeploymentStatus,
        created: bool,
    ) -> Option<DeploymentCondition> {
        let deadline = self
            .spec
            .progress_deadline_seconds
            .filter(|seconds| *seconds < i32::MAX)?;
        let earlier = self.earlier("Progressing");
        let now = self.controller.now();
        let reason = earlier
            .and_then(|condition| condition.reason.as_deref())
            .unwrap_or_default();
        let (kind, name) = match &self.new {
            Some(set) => ("ReplicaSet", set.name_str()),
            None => ("Deployment", self.deployment.name_str()),
        };
        let make = |status, reason, message| self.condition("Progressing", status, reason, message);
        let time_left = |condition: &DeploymentCondition| {
            meta::remaining(now, condition.last_update_time.as_ref()?.0, deadline.into())
        };

        if self.spec.paused == Some(true) && reason != TIMED_OUT {
            return Some(make("Unknown", PAUSED, "Deployment is paused".into()));
        }
        let condition = if reason == PAUSED {
            make(
                "Unknown",
                "DeploymentResumed",
                "Deployment is resumed".into(),
            )
        } else if created {
            make(
                "True",
                "NewReplicaSetCreated",
                format!("Created new replica set \"{name}\""),
            )
        } else if reason == COMPLETE && new.replicas == new.updated_replicas {
            // Scaling a finished rollout is no new rollout.
            return earlier.cloned();
        } else if is_complete(new, &self.limits) {
            return Some(make(
                "True",
                COMPLETE,
                format!("{kind} \"{name}\" has successfully progressed."),
            ));
        } else if let Some(earlier) = earlier
            && reason != COMPLETE
            && !has_progressed(old, new)
        {
            if reason == TIMED_OUT || time_left(earlier).is_none() {
                if reason != TIMED_OUT {
                    tracing::debug!(
                        deployment = %self.deployment.key(),
                        deadline,
                        "the rollout has made no progress within its deadline"
                    );
                }
                return Some(make(
                    "False",
                    TIMED_OUT,
                    format!("{kind} \"{name}\" has timed out progressing."),
                ));
            }
            earlier.clone()
        } else {
            let progressing = make(
                "True",
                "ReplicaSetUpdated",
                format!("{kind} \"{name}\" is progressing."),
            );
            DeploymentCondition {
                last_update_time: Some(meta::time(now)),
                ..progressing
            }
        };
        self.controller.queue.add_after(
            self.deployment.key(),
            time_left(&condition).unwrap_or_default(),
        );
        Some(condition)
    }

    fn earlier(&self, kind: &str) -> Option<&DeploymentCondition> {
        conditions::find(&self.deployment.status.as_ref()?.conditions, kind)
    }

    /// A condition whose update time moves only with its reason or its status, and whose transition
    /// time only with its status.
    fn condition(
        &self,
        kind: &str,
        status: &str,
        reason: &str,
        message: String,
    ) -> DeploymentCondition {
        let now = Some(meta::time(self.controller.now()));
        let same_status = self
            .earlier(kind)
            .filter(|earlier| earlier.has_status(status));
        let same_reason = same_status.filter(|earlier| earlier.reason.as_deref() == Some(reason));
        DeploymentCondition {
            type_: Optional::of(kind.to_owned()),
            status: Optional::of(status.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message),
            last_update_time: same_reason
                .map_or(now.clone(), |earlier| earlier.last_update_time.clone()),
            last_transition_time: same_status
                .map_or(now, |earlier| earlier.last_transition_time.clone()),
        }
    }
}
