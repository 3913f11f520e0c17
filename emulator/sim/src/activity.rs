//! Lets a fake that polls sleep through time in which nothing happens.
//!
//! The API server notes each write through its [`Clock`](crate::Clock), and the transport notes
//! each fault. While there is neither, a fake that depends on nothing else finds the same in every
//! round of its polling. So once the cluster has been quiet for an hour, those rounds are skipped
//! until the next note.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

/// How long the cluster must be quiet before rounds are skipped. Everything that the last write set
/// off is over by then, backoffs included.
const QUIET: Duration = Duration::from_secs(3600);

/// When something last happened. It stays `None` with a real API server, which reports no writes,
/// and then no round is skipped.
#[derive(Debug, Default)]
pub(crate) struct Activity(watch::Sender<Option<Instant>>);

impl Activity {
    pub(crate) fn note(&self, now: Instant) {
        self.0.send_replace(Some(now));
    }

    /// Whether the API server reports its writes here.
    pub(crate) fn is_tracked(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Sleeps for `period`, and then for as many more whole periods as the cluster stays quiet.
    pub(crate) async fn next_round(&self, period: Duration) {
        tokio::time::sleep(period).await;
        let mut activity = self.0.subscribe();
        let is_quiet = activity
            .borrow()
            .is_some_and(|last| last.elapsed() >= QUIET);
        if !is_quiet {
            return;
        }
        let first_skipped = Instant::now();
        drop(activity.changed().await);
        // Wake when a round would have come anyway, so that skipping shifts nothing.
        let rounds = first_skipped.elapsed().div_duration_f64(period).ceil();
        tokio::time::sleep_until(first_skipped + period.mul_f64(rounds)).await;
    }
}
