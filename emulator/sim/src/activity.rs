//! Lets a fake that polls sleep through time in which nothing happens.
//!
//! The API server notes each write here, and the transport each fault. A fake whose rounds depend on nothing else will
//! find the same in every round while neither does. So once the cluster has been quiet for long, those rounds are left out.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use crate::{Clock, TimeMode};

/// By then, all that the last write has set off is over, with its backoffs.
const QUIET: Duration = Duration::from_secs(3600);

/// When something last happened. It is `None` with an API server that does not tell, and then no round is left out.
#[derive(Debug, Default)]
pub(crate) struct Activity(watch::Sender<Option<Instant>>);

impl Clock {
    /// Says that the API server has stored a change, other than the renewal of a Lease.
    #[doc(hidden)]
    pub fn note_write(&self) {
        if self.mode() != TimeMode::Real {
            self.activity().0.send_replace(Some(self.instant()));
        }
    }

    /// Says that a request may not get its usual answer.
    pub(crate) fn note_fault(&self) {
        let is_told_of_writes = self.activity().0.borrow().is_some();
        if is_told_of_writes {
            self.note_write();
        }
    }

    /// Waits for the next round, of one in each `period`, that could find anything new.
    #[doc(hidden)]
    pub async fn next_round(&self, period: Duration) {
        tokio::time::sleep(period).await;
        let mut activity = self.activity().0.subscribe();
        let is_quiet = activity.borrow().is_some_and(|last| last.elapsed() >= QUIET);
        if !is_quiet {
            return;
        }
        let first_left_out = Instant::now();
        drop(activity.changed().await);
        let rounds = first_left_out.elapsed().div_duration_f64(period).ceil();
        tokio::time::sleep_until(first_left_out + period.mul_f64(rounds)).await;
    }
}
