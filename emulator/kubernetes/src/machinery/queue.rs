//! A work queue that drops duplicates, delays keys and backs off after failures.
//!
//! A key is in the queue at most once. If it is added while a worker syncs it, it waits until that
//! sync has ended, so no two workers ever have the same key. The workers are futures of one task,
//! and take keys in a fixed order, so a run replays.
//!
//! Upstream: `k8s.io/client-go/util/workqueue/queue.go`, `delaying_queue.go`,
//! `rate_limiting_queue.go`, `default_rate_limiters.go`.
//!
//! Differences: a key's default backoff grows to one minute, not to 1000 seconds. It depends only
//! on that key's own failures, where client-go also limits the retries of all keys together to ten
//! a second.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tower::BoxError;

/// A delay that doubles with each failure, up to a limit.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    limit: Duration,
}

impl Backoff {
    pub const fn new(first: Duration, limit: Duration) -> Self {
        Self { first, limit }
    }

    /// The delay after `earlier` failures in a row, not counting this one.
    pub fn after(&self, earlier: u32) -> Duration {
        self.first
            .saturating_mul(1 << earlier.min(30))
            .min(self.limit)
    }
}

/// Keys that wait for a worker, first in first out. Clones share one queue.
#[derive(Clone)]
pub struct Queue<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    wake: Notify,
    backoff: Backoff,
}

struct State<T> {
    ready: VecDeque<T>,
    /// The keys that are in `ready`, or will go there when their present run ends.
    dirty: HashSet<T>,
    running: HashSet<T>,
    /// The delayed keys, by time and by key.
    timers: BTreeSet<(Instant, T)>,
    due: HashMap<T, Instant>,
    failures: HashMap<T, u32>,
}

impl<T: Ord + Hash + Clone> State<T> {
    fn add(&mut self, key: T) {
        let is_new = self.dirty.insert(key.clone());
        if is_new && !self.running.contains(&key) {
            self.ready.push_back(key);
        }
    }

    /// The next key, or else when the next timer is due.
    fn pop(&mut self) -> Result<T, Option<Instant>> {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(at, _)| *at <= now) {
            if let Some((_, key)) = self.timers.pop_first() {
                self.due.remove(&key);
                self.add(key);
            }
        }
        let key = self
            .ready
            .pop_front()
            .ok_or_else(|| self.timers.first().map(|(at, _)| *at))?;
        self.dirty.remove(&key);
        Ok(key)
    }
}

impl<T: Ord + Hash + Clone + Debug + Send + 'static> Queue<T> {
    /// A queue whose failed keys come back after 5 ms, doubling up to a minute.
    #[expect(
        clippy::new_without_default,
        reason = "nothing derives `Default` around a queue"
    )]
    pub fn new() -> Self {
        Self::with_backoff(Backoff::new(
            Duration::from_millis(5),
            Duration::from_secs(60),
        ))
    }

    pub fn with_backoff(backoff: Backoff) -> Self {
        let state = State {
            ready: VecDeque::new(),
            dirty: HashSet::new(),
            running: HashSet::new(),
            timers: BTreeSet::new(),
            due: HashMap::new(),
            failures: HashMap::new(),
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            wake: Notify::new(),
            backoff,
        }))
    }

    pub fn add(&self, key: T) {
        self.0.state.lock().add(key);
        self.0.wake.notify_one();
    }

    /// Adds `key` after `delay`. Of several delays for one key, the earliest holds.
    pub fn add_after(&self, key: T, delay: Duration) {
        self.add_at(key, Instant::now() + delay);
    }

    pub fn add_at(&self, key: T, at: Instant) {
        let mut state = self.0.state.lock();
        match state.due.get(&key).copied() {
            Some(earlier) if earlier <= at => return,
            Some(later) => drop(state.timers.remove(&(later, key.clone()))),
            None => {}
        }
        state.due.insert(key.clone(), at);
        state.timers.insert((at, key));
        if state.timers.first().is_some_and(|(first, _)| *first == at) {
            self.0.wake.notify_one();
        }
    }

    /// Adds `key` after the backoff that its failures have earned.
    pub fn retry(&self, key: T) {
        let earlier = {
            let mut state = self.0.state.lock();
            let failures = state.failures.entry(key.clone()).or_default();
            *failures += 1;
            *failures - 1
        };
        self.add_after(key, self.0.backoff.after(earlier));
    }

    /// Resets the backoff of `key`.
    pub fn forget(&self, key: &T) {
        self.0.state.lock().failures.remove(key);
    }

    /// Waits for the next key. A queue has one consumer: either this or [`Queue::run`].
    pub async fn next(&self) -> T {
        loop {
            let popped = self.0.state.lock().pop();
            match popped {
                Ok(key) => return key,
                Err(Some(at)) => drop(tokio::time::timeout_at(at, self.0.wake.notified()).await),
                Err(None) => self.0.wake.notified().await,
            }
        }
    }

    /// Runs `sync` on each key for ever, on up to `workers` keys at once and never twice at once on
    /// one. A key whose sync fails is retried with backoff.
    pub async fn run<F, E>(&self, workers: usize, sync: impl Fn(T) -> F + Send + Sync)
    where
        F: Future<Output = Result<(), E>> + Send,
        E: Into<BoxError>,
    {
        self.drive(workers, &|key| {
            sync(key).map(|result| result.map_err(Into::into)).boxed()
        })
        .await;
    }

    /// The body of [`Queue::run`]. It takes `sync` boxed, so that its code exists once for each
    /// type of key.
    async fn drive<'a>(
        &self,
        workers: usize,
        sync: &(dyn Fn(T) -> BoxFuture<'a, Result<(), BoxError>> + Sync),
    ) {
        let mut running = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some((key, result)) = running.next() => self.finish(key, result),
                key = self.next(), if running.len() < workers => {
                    self.0.state.lock().running.insert(key.clone());
                    running.push(sync(key.clone()).map(|result| (key, result)));
                }
            }
        }
    }

    fn finish(&self, key: T, result: Result<(), BoxError>) {
        match result {
            Ok(()) => self.forget(&key),
            Err(error) => {
                tracing::debug!(?key, %error, "the sync has failed, and will be retried");
                self.retry(key.clone());
            }
        }
        let mut state = self.0.state.lock();
        state.running.remove(&key);
        if state.dirty.contains(&key) {
            state.ready.push_back(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn duplicates_collapse_and_the_earliest_delay_holds() {
        let queue = Queue::new();
        let start = Instant::now();
        queue.add_after("late", 9 * SECOND);
        queue.add_after("late", 2 * SECOND);
        queue.add_after("late", 5 * SECOND);
        for key in ["b", "a", "b"] {
            queue.add(key);
        }
        assert_eq!(
            [queue.next().await, queue.next().await, queue.next().await],
            ["b", "a", "late"]
        );
        assert_eq!(start.elapsed(), 2 * SECOND);
        assert!(
            tokio::time::timeout(60 * SECOND, queue.next())
                .await
                .is_err()
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_failing_key_backs_off_up_to_the_limit() {
        let queue = Queue::with_backoff(Backoff::new(SECOND, 4 * SECOND));
        let start = Instant::now();
        let tries = Mutex::new(Vec::new());
        queue.add(());
        let run = queue.run(1, |()| async {
            tries.lock().push(start.elapsed().as_secs());
            Err("no")
        });
        tokio::time::timeout(12 * SECOND, run).await.unwrap_err();
        assert_eq!(*tries.lock(), [0, 1, 3, 7, 11]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_it_runs_waits_for_that_run() {
        let queue = Queue::new();
        let start = Instant::now();
        let starts = Mutex::new(Vec::new());
        queue.add(());
        queue.add_after((), SECOND);
        let run = queue.run(4, |()| async {
            starts.lock().push(start.elapsed().as_secs());
            tokio::time::sleep(3 * SECOND).await;
            Ok::<_, String>(())
        });
        tokio::time::timeout(60 * SECOND, run).await.unwrap_err();
        assert_eq!(*starts.lock(), [0, 3]);
    }
}
