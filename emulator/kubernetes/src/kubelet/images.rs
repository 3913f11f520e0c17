//! Pulls images, and knows what each one does.

use std::time::Duration;

use tokio::time::Instant;

use super::Kubelet;
use super::containers::{BACKOFF, Member};
use super::worker::{Slot, Stage};

const PULL: Duration = Duration::from_secs(2);
/// How long it takes to learn that an image on the disk is still current, or that it cannot be had.
const ASK_REGISTRY: Duration = Duration::from_millis(500);
/// How long a failed pull shows as such, before it shows as backing off.
const ERROR_SHOWN: Duration = Duration::from_secs(5);

impl Kubelet {
    /// Whether the container's wait is over and its image is on the disk.
    pub(super) fn obtain_image(&self, slot: &mut Slot, member: Member<'_>) -> bool {
        let image = member.spec.image.as_deref().unwrap_or_default();
        let now = Instant::now();
        let behaviour = self.context.behaviour(image);
        let error = behaviour.and_then(|behaviour| behaviour.pull_error.as_ref());
        let event = |kind, reason, message| self.container_event(member, kind, reason, message);
        let (stage, until) = match slot.stage {
            Stage::Waiting { until, .. } | Stage::Pulling { until, .. } if !self.is_due(member.pod, until) => {
                return false;
            }
            Stage::Pulling { since, .. } => {
                let Some(error) = error else {
                    slot.failed_pulls = 0;
                    event("Normal", "Pulled", format!("Successfully pulled image \"{image}\" in {:?}", now - since));
                    return true;
                };
                event("Warning", "Failed", format!("Failed to pull image \"{image}\": {error}"));
                event("Warning", "Failed", "Error: ErrImagePull".to_owned());
                let until = now + ERROR_SHOWN;
                (Stage::Waiting { reason: "ErrImagePull", message: error.clone(), until }, until)
            }
            Stage::Waiting { reason: "ErrImagePull", .. } if error.is_some() => {
                let message = format!("Back-off pulling image \"{image}\"");
                let until = now + BACKOFF.after(slot.failed_pulls) - ERROR_SHOWN;
                slot.failed_pulls += 1;
                event("Normal", "BackOff", message.clone());
                event("Warning", "Failed", "Error: ImagePullBackOff".to_owned());
                (Stage::Waiting { reason: "ImagePullBackOff", message, until }, until)
            }
            _ => {
                let mut images = self.images.lock();
                let policy = member.spec.image_pull_policy.as_deref();
                let present = images.get(image).is_some_and(|since| *since <= now);
                // Every image that the scenario says nothing of counts as loaded beforehand for a pod that never pulls.
                if policy != Some("Always") && present || policy == Some("Never") && error.is_none() {
                    event("Normal", "Pulled", format!("Container image \"{image}\" already present on machine"));
                    return true;
                }
                if policy == Some("Never") {
                    let message = format!("Container image \"{image}\" is not present with pull policy of Never");
                    event("Warning", "ErrImageNeverPull", message.clone());
                    let until = now + BACKOFF.after(u32::MAX);
                    (Stage::Waiting { reason: "ErrImageNeverPull", message, until }, until)
                } else {
                    event("Normal", "Pulling", format!("Pulling image \"{image}\""));
                    let done_in = |duration| now + self.context.clock.work_time(duration);
                    let pull = behaviour.and_then(|behaviour| behaviour.pull).map_or(PULL, Duration::from);
                    let until = if present || error.is_some() {
                        done_in(ASK_REGISTRY)
                    } else {
                        *images.entry(image.to_owned()).or_insert_with(|| done_in(pull))
                    };
                    (Stage::Pulling { since: now, until }, until)
                }
            }
        };
        slot.stage = stage;
        self.wake_at(member.pod, until);
        false
    }
}
