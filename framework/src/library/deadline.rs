//! Fails a test that waits for something which never comes.
//!
//! On virtual time such a test would spin for ever. But sleeping for a month is a fair thing to do,
//! so by default there is no plain limit. Waits are told apart by how the test is woken:
//!
//! - If nothing has kept its waker, it never will be.
//! - One that polls or watches is woken every few minutes at least. It fails after a day of that.
//! - A long wait may be a sleep. Only real time limits those.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use kubestage_sim::Span;
use tokio::time::{Instant, interval, timeout};

/// Longer than a watch stays open.
const SHORT_WAIT: Duration = Duration::from_secs(10 * 60);
const MOST_IN_SHORT_WAITS: Duration = Duration::from_secs(24 * 3600);
/// A test that ends within this much real time was not stuck, however long it has polled.
const REAL_GRACE: Duration = Duration::from_secs(20);
const MOST_REAL_TIME_IN_LONG_WAITS: Duration = Duration::from_secs(5 * 60);

#[derive(Debug, thiserror::Error)]
pub(super) enum Overdue {
    #[error("the test did not end within its deadline of {0} in cluster time")]
    Deadline(Span),
    #[error("the test waits for something that can never wake it")]
    Unwakeable,
    #[error(
        "the test has polled or watched for a day of cluster time, for something that may never come; \
         if it needs longer, set `Emulator::deadline`"
    )]
    ShortWaits,
    #[error(
        "the test has waited for five real minutes, for something that may never come; \
         if it needs longer, set `Emulator::deadline`"
    )]
    LongWaits,
}

/// The waker that the test is polled with. It notes each wake, so that those can be told from the
/// ticks of the limits' own timer.
struct TestWaker {
    was_woken: AtomicBool,
    task: Waker,
}

impl Wake for TestWaker {
    fn wake(self: Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.task.wake_by_ref();
    }
}

/// The time that a test has spent waiting.
struct Waits {
    test_began: std::time::Instant,
    /// When the present wait began, in cluster time and in real time.
    began: Instant,
    really_began: std::time::Instant,
    in_short_waits: Duration,
    really_in_long_waits: Duration,
}

impl Waits {
    fn new() -> Self {
        let now = std::time::Instant::now();
        let zero = Duration::ZERO;
        Self {
            test_began: now,
            began: Instant::now(),
            really_began: now,
            in_short_waits: zero,
            really_in_long_waits: zero,
        }
    }

    fn begin_one(&mut self) {
        self.began = Instant::now();
        self.really_began = std::time::Instant::now();
    }

    fn end_one(&mut self) {
        match self.began.elapsed() {
            waited if waited < SHORT_WAIT => self.in_short_waits += waited,
            _ => self.really_in_long_waits += self.really_began.elapsed(),
        }
    }

    fn excess(&self) -> Option<Overdue> {
        if self.in_short_waits > MOST_IN_SHORT_WAITS && self.test_began.elapsed() > REAL_GRACE {
            return Some(Overdue::ShortWaits);
        }
        let in_long_waits = self.really_in_long_waits + self.really_began.elapsed();
        (in_long_waits > MOST_REAL_TIME_IN_LONG_WAITS).then_some(Overdue::LongWaits)
    }
}

/// Runs `test` within `deadline`, or else within the default limits.
pub(super) async fn enforce<F: Future>(
    deadline: Option<Duration>,
    test: F,
) -> Result<F::Output, Overdue> {
    if let Some(deadline) = deadline {
        return timeout(deadline, test)
            .await
            .map_err(|_| Overdue::Deadline(deadline.into()));
    }
    let mut test = pin!(test);
    let task = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
    let waker = Arc::new(TestWaker {
        was_woken: AtomicBool::new(true),
        task,
    });
    let mut waits = Waits::new();
    let mut looks = interval(Duration::from_secs(60));
    poll_fn(|context| {
        if waker.was_woken.swap(false, Ordering::SeqCst) {
            waits.end_one();
            if let Poll::Ready(output) = test
                .as_mut()
                .poll(&mut Context::from_waker(&waker.clone().into()))
            {
                return Poll::Ready(Ok(output));
            }
            waits.begin_one();
        }
        // The count is read first. A waker that is used up sets the flag before it is dropped, so
        // no wake is missed.
        if Arc::strong_count(&waker) == 1 && !waker.was_woken.load(Ordering::SeqCst) {
            return Poll::Ready(Err(Overdue::Unwakeable));
        }
        // Poll the timer until it is pending, so that it wakes this task for the next look at the
        // limits.
        while looks.poll_tick(context).is_ready() {}
        waits
            .excess()
            .map_or(Poll::Pending, |overdue| Poll::Ready(Err(overdue)))
    })
    .await
}
