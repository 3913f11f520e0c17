//! A Deployment's counts and conditions.

use k8s_openapi::api::apps::v1::{DeploymentCondition, DeploymentStatus, ReplicaSetStatus};

use super::plan::Limits;
use super::{Rollout, size};
use crate::controllers::nonzero;
use crate::machinery::Optional;
use crate::machinery::meta::{self, Meta};

const COMPLETE: &str = "NewReplicaSetAvailable";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";
const PAUSED: &str = "DeploymentPaused";

pub(super) fn is_complete(status: &DeploymentStatus, limits: &Limits) -> bool {
    [status.replicas, status.updated_replicas, status.available_replicas]
        .iter()
        .all(|count| *count == nonzero(limits.replicas))
}

fn has_progressed(old: &DeploymentStatus, new: &DeploymentStatus) -> bool {
    let outdated =
        |status: &DeploymentStatus| status.replicas.unwrap_or_default() - status.updated_replicas.unwrap_or_default();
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
            self.all().filter_map(|set| field(set.status.as_ref()?)).sum::<i32>()
        };
        let available = sum(|status| status.available_replicas);
        let wanted = self.all().fold(0, |sum: i32, set| sum.saturating_add(size(set).wanted));
        let mut status = DeploymentStatus {
            observed_generation: self.deployment.metadata.generation,
            replicas: nonzero(sum(|status| Some(status.replicas))),
            updated_replicas: self.new.as_ref().and_then(|set| nonzero(set.status.as_ref()?.replicas)),
            ready_replicas: nonzero(sum(|status| status.ready_replicas)),
            available_replicas: nonzero(available),
            unavailable_replicas: nonzero((wanted - available).max(0)),
            collision_count: old.collision_count,
            ..DeploymentStatus::default()
        };
        let availability = if available >= self.limits.replicas - self.limits.unavailable {
            self.condition(
                "Available",
                "True",
                "MinimumReplicasAvailable",
                "Deployment has minimum availability.".into(),
            )
        } else {
            self.condition(
                "Available",
                "False",
                "MinimumReplicasUnavailable",
                "Deployment does not have minimum availability.".into(),
            )
        };
        let mut failures =
            self.new.iter().chain(&self.old).filter_map(|set| set.status.as_ref()?.conditions.as_ref()?.first());
        let failure = failures.next().map(|cause| {
            self.condition(
                "ReplicaFailure",
                "True",
                cause.reason.as_deref().unwrap_or_default(),
                cause.message.clone().unwrap_or_default(),
            )
        });
        status.conditions =
            Some([Some(availability), self.progress(&old, &status, created), failure].into_iter().flatten().collect());
        status
    }

    fn progress(&self, old: &DeploymentStatus, new: &DeploymentStatus, created: bool) -> Option<DeploymentCondition> {
        let deadline = self.spec.progress_deadline_seconds.filter(|seconds| *seconds < i32::MAX)?;
        let earlier = self.earlier("Progressing");
        let now = self.controller.now();
        let reason = earlier.and_then(|condition| condition.reason.as_deref()).unwrap_or_default();
        let subject = match &self.new {
            Some(set) => format!("ReplicaSet \"{}\"", set.name_str()),
            None => format!("Deployment \"{}\"", self.deployment.name_str()),
        };
        let make = |status, reason, message| self.condition("Progressing", status, reason, message);
        let time_left = |condition: &DeploymentCondition| {
            meta::remaining(now, condition.last_update_time.as_ref()?.0, deadline.into())
        };
        let condition = match earlier {
            _ if self.spec.paused == Some(true) && reason != TIMED_OUT => {
                return Some(make("Unknown", PAUSED, "Deployment is paused".into()));
            }
            _ if reason == PAUSED => make("Unknown", "DeploymentResumed", "Deployment is resumed".into()),
            _ if created => make(
                "True",
                "NewReplicaSetCreated",
                format!("Created new replica set{}", &subject["ReplicaSet".len()..]),
            ),
            Some(earlier) if reason == COMPLETE && new.replicas == new.updated_replicas => {
                return Some(earlier.clone());
            }
            _ if is_complete(new, &self.limits) => {
                return Some(make("True", COMPLETE, format!("{subject} has successfully progressed.")));
            }
            Some(earlier) if !has_progressed(old, new) && reason != COMPLETE => match time_left(earlier) {
                Some(_) if reason != TIMED_OUT => earlier.clone(),
                _ => return Some(make("False", TIMED_OUT, format!("{subject} has timed out progressing."))),
            },
            _ => DeploymentCondition {
                last_update_time: Some(meta::time(now)),
                ..make("True", "ReplicaSetUpdated", format!("{subject} is progressing."))
            },
        };
        self.controller.queue.add_after(self.deployment.key(), time_left(&condition).unwrap_or_default());
        Some(condition)
    }

    fn earlier(&self, kind: &str) -> Option<&DeploymentCondition> {
        self.deployment
            .status
            .as_ref()?
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_.given().is_some_and(|its| its == kind))
    }

    /// A condition whose times move only with its reason and its status.
    fn condition(&self, kind: &str, status: &str, reason: &str, message: String) -> DeploymentCondition {
        let now = Some(meta::time(self.controller.now()));
        let same_status = self.earlier(kind).filter(|earlier| earlier.status.given().is_some_and(|its| its == status));
        let same_reason = same_status.filter(|earlier| earlier.reason.as_deref() == Some(reason));
        DeploymentCondition {
            type_: Optional::of(kind.to_owned()),
            status: Optional::of(status.to_owned()),
            reason: Some(reason.to_owned()),
            message: Some(message),
            last_update_time: same_reason.map_or(now.clone(), |earlier| earlier.last_update_time.clone()),
            last_transition_time: same_status.map_or(now, |earlier| earlier.last_transition_time.clone()),
        }
    }
}
