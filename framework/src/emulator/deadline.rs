//! Fails a test that waits for something which never comes.
//!
//! On virtual time such a test would spin for ever. But sleeping for a month is a fair thing to do, so by default there is no
//! plain limit. A test that polls or watches is woken every few minutes at least, and only the time in such short waits
//! counts against it. One that is never woken at all is caught by real time.

use std::{future::poll_fn, pin::pin, task::Poll, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use kubestage_sim::Span;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

/// Longer than a watch stays open.
const SHORT_WAIT: Duration = Duration::from_secs(10 * 60);
const MOST_IN_SHORT_WAITS: Duration = Duration::from_secs(24 * 3600);
const LONGEST_REAL_WAIT: Duration = Duration::from_secs(120);
/// How often, in cluster time, the real time of a wait is looked at.
const LOOK: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(super) enum Overdue {
    #[error("the test did not end within its deadline of {0} in cluster time")]
    Deadline(Span),
    #[error(
        "the test has polled or watched for a day of cluster time, for something that may never come; \
         if it needs longer, set `Emulator::deadline`"
    )]
    KeepsWaking,
    #[error(
        "nothing has woken the test for two real minutes, so its wait may never end; \
         if it needs longer, set `Emulator::deadline`"
    )]
    NeverWakes,
}

/// Runs `test` within `deadline`, or else within the default limits.
pub(super) async fn enforce<F: Future>(deadline: Option<Duration>, test: F) -> Result<F::Output, Overdue> {
    if let Some(deadline) = deadline {
        return timeout(deadline, test).await.map_err(|_| Overdue::Deadline(deadline.into()));
    }
    let mut test = pin!(test);
    let mut woken = Instant::now();
    let woken_in_real_time = Mutex::new(std::time::Instant::now());
    let mut in_short_waits = Duration::ZERO;
    let counted = poll_fn(|context| {
        let waited = std::mem::replace(&mut woken, Instant::now()).elapsed();
        if waited < SHORT_WAIT {
            in_short_waits += waited;
        }
        let poll = test.as_mut().poll(context);
        *woken_in_real_time.lock() = std::time::Instant::now();
        match poll {
            Poll::Pending if in_short_waits > MOST_IN_SHORT_WAITS => Poll::Ready(Err(Overdue::KeepsWaking)),
            poll => poll.map(Ok),
        }
    });
    // This polls the test only when the test itself has been woken, and not for each look.
    let mut alone: FuturesUnordered<_> = [counted].into_iter().collect();
    let never_wakes = async {
        while woken_in_real_time.lock().elapsed() < LONGEST_REAL_WAIT {
            sleep(LOOK).await;
        }
    };
    tokio::select! {
        biased;
        Some(ended) = alone.next() => ended,
        () = never_wakes => Err(Overdue::NeverWakes),
    }
}
