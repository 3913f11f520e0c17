//! Paces a controller that looks at all its objects in one pass.
//!
//! The controller waits in [`Passes::next`] until an input changes or a retry is due, makes its
//! pass, and reports how that went. Unlike handlers and queues, nothing here outlives its owner.
//! That suits a controller that runs only while a pod does.

use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;

use super::Backoff;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(60));

pub struct Passes {
    inputs: Vec<watch::Receiver<bool>>,
    delay: Duration,
    /// When the next pass is due even if no input changes.
    due_in: Option<Duration>,
    failures: u32,
}

impl Passes {
    /// `inputs` come from [`Informer::changes`](super::Informer::changes). Changes within `delay`
    /// share a pass.
    pub fn new(delay: Duration, inputs: impl Into<Vec<watch::Receiver<bool>>>) -> Self {
        Self {
            inputs: inputs.into(),
            delay,
            due_in: Some(Duration::ZERO),
            failures: 0,
        }
    }

    /// Waits until a pass is due, and every input has its first list.
    pub async fn next(&mut self) {
        let changed = futures::future::select_all(
            self.inputs.iter_mut().map(|input| input.changed().boxed()),
        );
        match self.due_in.take() {
            Some(due_in) => drop(tokio::time::timeout(due_in, changed).await),
            None => drop(changed.await),
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        for input in &mut self.inputs {
            drop(input.wait_for(|synced| *synced).await);
        }
    }

    /// Asks for a pass within `limit`, changes or not.
    pub fn again_within(&mut self, limit: Duration) {
        self.due_in = Some(self.due_in.map_or(limit, |sooner| sooner.min(limit)));
    }

    /// Takes note of how a pass went. One that failed is repeated, with backoff.
    pub fn finish<E: std::fmt::Display>(&mut self, result: Result<(), E>) {
        match result {
            Ok(()) => self.failures = 0,
            Err(error) => {
                tracing::debug!(
                    %error,
                    earlier_failures = self.failures,
                    "the pass has failed, and will be retried"
                );
                self.again_within(RETRY.after(self.failures));
                self.failures += 1;
            }
        }
    }
}
