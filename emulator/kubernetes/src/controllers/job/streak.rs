//! The failures of a Job's pods since its last success, which set how long it waits before the next pod.
//!
//! A deleted pod is a failure too, and is soon gone, so the streak is kept in memory. It follows Kubernetes'
//! `pkg/controller/job/backoff_utils.go`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::tally::ended_at;
use crate::controllers::count;
use crate::machinery::Backoff;
use crate::machinery::meta::{self, Meta};
use crate::pod::PodExt;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(10), Duration::from_secs(600));

#[derive(Default)]
pub(super) struct Streak {
    /// By the UID of the pod, as a sync that fails sees the same pods again.
    failures: BTreeMap<String, Timestamp>,
    last_success: Option<Timestamp>,
}

impl Streak {
    /// Each of `finished` has succeeded or else counts as failed.
    pub fn extend(&mut self, finished: &[Arc<Pod>]) {
        for pod in finished {
            if pod.phase() == "Succeeded" {
                self.last_success = self.last_success.max(Some(ended_at(pod)));
            } else {
                self.failures.entry(pod.uid_str().to_owned()).or_insert_with(|| ended_at(pod));
            }
        }
        self.failures.retain(|_, at| Some(*at) > self.last_success);
    }

    pub fn backoff_left(&self, now: Timestamp) -> Option<Duration> {
        backoff_left(now, count(&self.failures).unsigned_abs(), *self.failures.values().max()?)
    }
}

/// How much longer to wait after `failures` failures in a row, of which the last was at `last`.
pub(super) fn backoff_left(now: Timestamp, failures: u32, last: Timestamp) -> Option<Duration> {
    meta::remaining(now, last, BACKOFF.after(failures.saturating_sub(1)).as_secs().cast_signed())
}
