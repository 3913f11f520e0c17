//! Pulls the image of a container.
//!
//! No registry is asked: a pull only takes time, and fails if the scenario says so. A failed pull
//! shows as `ErrImagePull` for a moment, then as `ImagePullBackOff` until the next try. An image
//! stays on its machine across boots.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/images/image_manager.go`.
//!
//! Differences: unused images are never deleted. Under the pull policy `Never`, every image counts
//! as present unless the scenario says that its pull fails.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Kubelet;
use super::containers::{BACKOFF, PodContainer};
use super::worker::{Slot, Stage};
use crate::ImageBehaviour;
use crate::machinery::meta::Meta;

/// How long a pull takes, unless the scenario says otherwise.
const PULL: Duration = Duration::from_secs(2);
/// How long it takes to learn that an image on the disk is still current, or that it cannot be had.
const ASK_REGISTRY: Duration = Duration::from_millis(500);
/// How long a failed pull shows as such, before it shows as backing off.
const ERROR_SHOWN: Duration = Duration::from_secs(5);

impl Kubelet {
    /// Moves the container's pull on. Returns whether its wait is over and its image is on the
    /// disk.
    pub(super) fn obtain_image(&self, slot: &mut Slot, container: PodContainer<'_>) -> bool {
        if let Stage::Waiting { until, .. } | Stage::Pulling { until, .. } = slot.stage
            && !self.wait_until(container.pod, until).is_over()
        {
            return false;
        }
        let image = container.spec.image.as_deref().unwrap_or_default();
        let pull = Pull {
            kubelet: self,
            container,
            image,
            behaviour: self.context.behaviour(image),
            now: Instant::now(),
        };
        let next = match slot.stage {
            Stage::Pulling { since, .. } => pull.finish(since, &mut slot.failed_pulls),
            Stage::Waiting {
                reason: "ErrImagePull",
                ..
            } if pull.error().is_some() => Some(pull.back_off(&mut slot.failed_pulls)),
            _ => pull.begin(),
        };
        let Some(stage) = next else { return true };
        if let Stage::Waiting { until, .. } | Stage::Pulling { until, .. } = stage {
            self.wake_at(container.pod, until);
        }
        slot.stage = stage;
        false
    }
}

/// One step of a pull. Each gives the stage that the container waits in, or `None` if the image is
/// there.
struct Pull<'a> {
    kubelet: &'a Kubelet,
    container: PodContainer<'a>,
    image: &'a str,
    behaviour: Option<&'a Arc<ImageBehaviour>>,
    now: Instant,
}

impl Pull<'_> {
    fn begin(&self) -> Option<Stage> {
        let Self {
            kubelet,
            image,
            now,
            ..
        } = *self;
        let mut images = kubelet.images.lock();
        let is_present = images.get(image).is_some_and(|since| *since <= now);
        let policy = self.container.spec.image_pull_policy.as_deref();
        let needs_no_pull = match policy {
            Some("Always") => false,
            // Somebody must have loaded the image beforehand, unless the scenario says that it
            // cannot be had.
            Some("Never") => is_present || self.error().is_none(),
            _ => is_present,
        };
        if needs_no_pull {
            self.event(
                "Normal",
                "Pulled",
                format!("Container image \"{image}\" already present on machine"),
            );
            return None;
        }
        if policy == Some("Never") {
            let message =
                format!("Container image \"{image}\" is not present with pull policy of Never");
            self.event("Warning", "ErrImageNeverPull", message.clone());
            return Some(Stage::Waiting {
                reason: "ErrImageNeverPull",
                message,
                until: now + BACKOFF.after(u32::MAX),
            });
        }
        self.event("Normal", "Pulling", format!("Pulling image \"{image}\""));
        let done_in = |duration| now + kubelet.context.clock.work_time(duration);
        let until = if is_present || self.error().is_some() {
            done_in(ASK_REGISTRY)
        } else {
            // Containers that need one image share its pull.
            let takes = self
                .behaviour
                .and_then(|behaviour| behaviour.pull)
                .map_or(PULL, Duration::from);
            *images
                .entry(image.to_owned())
                .or_insert_with(|| done_in(takes))
        };
        Some(Stage::Pulling { since: now, until })
    }

    fn finish(&self, since: Instant, failed_pulls: &mut u32) -> Option<Stage> {
        let Self { image, now, .. } = *self;
        let Some(error) = self.error() else {
            *failed_pulls = 0;
            self.event(
                "Normal",
                "Pulled",
                format!("Successfully pulled image \"{image}\" in {:?}", now - since),
            );
            return None;
        };
        tracing::debug!(
            pod = %self.container.pod.key(),
            image,
            %error,
            "the pull has failed, and will be retried"
        );
        self.event(
            "Warning",
            "Failed",
            format!("Failed to pull image \"{image}\": {error}"),
        );
        self.event("Warning", "Failed", "Error: ErrImagePull".to_owned());
        Some(Stage::Waiting {
            reason: "ErrImagePull",
            message: error.clone(),
            until: now + ERROR_SHOWN,
        })
    }

    fn back_off(&self, failed_pulls: &mut u32) -> Stage {
        let message = format!("Back-off pulling image \"{}\"", self.image);
        // The backoff began with the failure, which has been shown since.
        let until = self.now + BACKOFF.after(*failed_pulls) - ERROR_SHOWN;
        *failed_pulls += 1;
        self.event("Normal", "BackOff", message.clone());
        self.event("Warning", "Failed", "Error: ImagePullBackOff".to_owned());
        Stage::Waiting {
            reason: "ImagePullBackOff",
            message,
            until,
        }
    }

    /// Why every pull of this image fails, if the scenario says that it does.
    fn error(&self) -> Option<&String> {
        self.behaviour?.pull_error.as_ref()
    }

    fn event(&self, kind: &'static str, reason: &str, message: String) {
        self.kubelet
            .container_event(self.container, kind, reason, message);
    }
}
