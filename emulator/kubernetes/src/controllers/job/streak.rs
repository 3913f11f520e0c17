//! The failures of a Job's pods since its last success, which set how long it waits before the next
//! pod.
//!
//! The wait doubles with each failure, from ten seconds to ten minutes. A deleted pod is a failure
//! too, and is soon gone, so the streak is kept in memory.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/job/backoff_utils.go`.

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
    /// When each pod failed, by its UID. A sync that is retried sees the same pods again, and must
    /// not count them twice.
    failures: BTreeMap<String, Timestamp>,
    last_success: Option<Timestamp>,
}

impl Streak {
    /// Takes in pods that have finished. Each that has not succeeded counts as a failure.
    pub fn extend(&mut self, finished: &[Arc<Pod>]) {
        for pod in finished {
            if pod.phase() == "Succeeded" {
                self.last_success = self.last_success.max(Some(ended_at(pod)));
            } else {
                self.failures
                    .entry(pod.uid_str().to_owned())
                    .or_insert_with(|| ended_at(pod));
            }
        }
        self.failures.retain(|_, at| Some(*at) > self.last_success);
    }

    pub fn backoff_left(&self, now: Timestamp) -> Option<Duration> {
        backoff_left(
            now,
            count(&self.failures).unsigned_abs(),
            *self.failures.values().max()?,
        )
    }
}

/// How much longer to wait after `failures` failures in a row, of which the last was at `last`.
pub(super) fn backoff_left(now: Timestamp, failures: u32, last: Timestamp) -> Option<Duration> {
    meta::remaining(
        now,
        last,
        BACKOFF
            .after(failures.saturating_sub(1))
            .as_secs()
            .cast_signed(),
    )
}
