//! Cluster time: the clock that the API server, the fakes and the scenario all read.
//!
//! A simulated [`Clock`] is that of a paused tokio runtime, which jumps to its next timer whenever
//! every task is waiting. Every wait then has its full length and costs nothing. For a person who
//! watches, the same clock can be paced: a task holds it back to a multiple of real time. With a
//! real API server the clock is the wall clock. Nobody wants to sit through an install there, so
//! one rule shortens the waits that are ours to shorten: see [`Wait`].

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use jiff::Timestamp;
use tokio::{runtime::Handle, time::Instant};

use crate::activity::Activity;

/// How many times faster the rest of a [`Wait`] goes in real time.
const SPEED_UP: u32 = 100;
/// The real time between two steps of a paced clock.
const PACE_STEP: Duration = Duration::from_millis(2);
/// The most real time that one step of a paced clock makes up for.
const LONGEST_PACE_STEP: Duration = PACE_STEP.saturating_mul(25);

/// How cluster time relates to real time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeMode {
    /// Time jumps to the next timer whenever every task is waiting.
    Virtual,
    /// Virtual time, held to a multiple of real time by [`Clock::pace`] or
    /// [`Clock::follow_wall_clock`].
    Paced,
    /// The wall clock. Only a [`Wait`] shrinks.
    Real,
}

/// A kind of wait that shrinks in real time.
///
/// The rule is the same for each kind: the first part of the wait passes at full length, and the
/// rest a hundred times as fast. So the longer of two waits still ends later. The first part leaves
/// room for what cannot shrink, which differs by kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Physical work: a boot, a pull, a sandbox. Its first second stays, so that it takes longer
    /// than an API call.
    Work,
    /// A poll, or a time to watch the cluster. Its first five seconds stay, so that controllers can
    /// react in it.
    Pause,
    /// A time limit. Its first five minutes stay, for the leases, backoffs and delays of what it
    /// waits for.
    Deadline,
}

impl Wait {
    /// What is left of `duration` in real time.
    pub fn shrink(self, duration: Duration) -> Duration {
        let kept = match self {
            Self::Work => Duration::from_secs(1),
            Self::Pause => Duration::from_secs(5),
            Self::Deadline => Duration::from_secs(300),
        };
        duration.min(kept) + duration.saturating_sub(kept) / SPEED_UP
    }
}

/// The source of cluster time. Any thread may read it.
#[derive(Clone, Debug)]
pub struct Clock(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    /// The date and time at which the clock was made.
    epoch: Timestamp,
    source: Source,
    activity: Activity,
}

#[derive(Debug)]
enum Source {
    Runtime {
        handle: Handle,
        start: Instant,
        paced: AtomicBool,
    },
    Wall {
        start: std::time::Instant,
    },
}

impl Clock {
    /// The wall clock.
    pub fn real() -> Self {
        let source = Source::Wall {
            start: std::time::Instant::now(),
        };
        Self(Arc::new(Inner {
            epoch: Timestamp::now(),
            source,
            activity: Activity::default(),
        }))
    }

    /// The clock of the current tokio runtime, which should be paused, reading `epoch` now.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn simulated(epoch: Timestamp) -> Self {
        let source = Source::Runtime {
            handle: Handle::current(),
            start: Instant::now(),
            paced: false.into(),
        };
        Self(Arc::new(Inner {
            epoch,
            source,
            activity: Activity::default(),
        }))
    }

    /// The present mode.
    pub fn mode(&self) -> TimeMode {
        match &self.0.source {
            Source::Runtime { paced, .. } if paced.load(Ordering::Relaxed) => TimeMode::Paced,
            Source::Runtime { .. } => TimeMode::Virtual,
            Source::Wall { .. } => TimeMode::Real,
        }
    }

    /// Cluster time since the clock was made.
    pub fn elapsed(&self) -> Duration {
        match &self.0.source {
            Source::Runtime { handle, start, .. } => {
                let _inside = handle.enter();
                start.elapsed()
            }
            Source::Wall { start } => start.elapsed(),
        }
    }

    /// The present on the scale of tokio's timers. Unlike `Instant::now`, it is right on any
    /// thread.
    pub(crate) fn instant(&self) -> Instant {
        match &self.0.source {
            Source::Runtime { start, .. } => *start + self.elapsed(),
            Source::Wall { .. } => Instant::now(),
        }
    }

    /// The cluster's date and time.
    pub fn now(&self) -> Timestamp {
        self.0.epoch + self.elapsed()
    }

    /// Waits out protocol time: a lease period, a poll, a backoff. It never shrinks.
    pub fn sleep(&self, duration: Duration) -> tokio::time::Sleep {
        tokio::time::sleep(duration)
    }

    /// Waits out physical work: a boot, a pull, an install. In real time it shrinks, as a
    /// [`Wait::Work`].
    pub fn work(&self, duration: Duration) -> tokio::time::Sleep {
        tokio::time::sleep(self.work_time(duration))
    }

    /// How long [`Clock::work`] waits.
    pub fn work_time(&self, duration: Duration) -> Duration {
        self.time_for(Wait::Work, duration)
    }

    /// As [`Clock::work_time`], but the wait does not shrink below `floor`.
    pub fn work_time_with_floor(&self, duration: Duration, floor: Duration) -> Duration {
        self.work_time(duration).max(floor.min(duration))
    }

    /// How long a wait of `duration` lasts on this clock.
    pub fn time_for(&self, wait: Wait, duration: Duration) -> Duration {
        if self.mode() == TimeMode::Real {
            wait.shrink(duration)
        } else {
            duration
        }
    }

    /// Notes that the API server has stored a change, other than the renewal of a Lease.
    #[doc(hidden)]
    pub fn note_write(&self) {
        if self.mode() != TimeMode::Real {
            self.0.activity.note(self.instant());
        }
    }

    /// Notes that a request may not get its usual answer.
    pub(crate) fn note_fault(&self) {
        if self.0.activity.is_tracked() {
            self.note_write();
        }
    }

    /// For a fake that polls once each `period`: waits for the next round that could find anything
    /// new.
    #[doc(hidden)]
    pub async fn next_round(&self, period: Duration) {
        self.0.activity.next_round(period).await;
    }

    /// Holds a simulated clock to `speed` cluster seconds a real second, for as long as this future
    /// is polled.
    ///
    /// Timers still fire one by one, in order. At speed 0 time stands, while tasks that are woken
    /// from outside still run.
    pub async fn pace(&self, speed: f64) -> Infallible {
        let Source::Runtime { paced, .. } = &self.0.source else {
            return std::future::pending().await;
        };
        paced.store(true, Ordering::Relaxed);
        let mut last = std::time::Instant::now();
        loop {
            // tokio does not advance a paused clock while a blocking task runs.
            let _ = tokio::task::spawn_blocking(|| std::thread::sleep(PACE_STEP)).await;
            // A machine that cannot keep up runs slower, and does not make up the time later.
            let real = last.elapsed().min(LONGEST_PACE_STEP);
            let millis = (real.as_secs_f64() * speed * 1e3).floor();
            if millis >= 1.0 {
                // Timers count whole milliseconds, so the fraction is carried over to the next
                // step.
                let used = Duration::from_secs_f64(millis / speed / 1e3);
                last = std::time::Instant::now() - real.saturating_sub(used);
                tokio::time::sleep(Duration::from_millis(millis as u64)).await;
            }
        }
    }

    /// Holds a simulated clock to the wall clock itself, for as long as this future is polled.
    ///
    /// Unlike [`Clock::pace`], it makes up for the time that a busy or suspended machine has lost,
    /// so it does not drift. A clock that is ahead stands until the wall clock has reached it.
    pub async fn follow_wall_clock(&self) -> Infallible {
        let Source::Runtime { paced, .. } = &self.0.source else {
            return std::future::pending().await;
        };
        paced.store(true, Ordering::Relaxed);
        loop {
            let wall = read_wall_clock_after(PACE_STEP).await;
            self.run_until(wall).await;
        }
    }

    /// Lets a simulated clock that is in the past run at full speed until it has reached the wall
    /// clock.
    pub async fn catch_up(&self) {
        let wall = read_wall_clock_after(Duration::ZERO).await;
        self.run_until(wall).await;
        // Catching up took some real time itself, so catch up with that too.
        let wall = read_wall_clock_after(Duration::ZERO).await;
        self.run_until(wall).await;
    }

    /// Lets the clock run until `time`. Timers count whole milliseconds, so it may stop just short.
    async fn run_until(&self, time: Timestamp) {
        let behind = time.duration_since(self.now()).as_millis();
        if let Ok(behind @ 1..) = u64::try_from(behind) {
            tokio::time::sleep(Duration::from_millis(behind)).await;
        }
    }
}

/// Reads the wall clock on another thread, because a simulation's own thread may be shown cluster
/// time. A paused clock stands still meanwhile.
async fn read_wall_clock_after(delay: Duration) -> Timestamp {
    let read = tokio::task::spawn_blocking(move || {
        std::thread::sleep(delay);
        Timestamp::now()
    });
    read.await.unwrap_or(Timestamp::UNIX_EPOCH)
}
