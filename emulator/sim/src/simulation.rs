//! Sets up one run: a thread, a paused tokio runtime and seeded entropy.
//!
//! All tasks of a run share one thread, so they are polled in the same order every time. The
//! runtime's clock is paused, which in tokio means that it jumps to the next timer whenever every
//! task is waiting. The thread's sources of randomness are seeded before the runtime is built.

use jiff::Timestamp;
use tokio::runtime::Builder;

use crate::{Clock, Seed};

/// Where virtual time starts: 2025-01-01T00:00:00Z.
const EPOCH: Timestamp = Timestamp::constant(1_735_689_600, 0);
/// Unoptimised futures over Kubernetes types need large frames.
const STACK_BYTES: usize = 64 << 20;

/// Runs a future on virtual time.
#[derive(Clone, Copy, Debug)]
pub struct Simulation {
    seed: Seed,
    epoch: Timestamp,
}

impl Simulation {
    /// Whether this build also seeds the operating system's entropy and clock on a simulation's
    /// thread.
    ///
    /// That takes the `interpose` feature, on Linux with glibc. Without it, code that iterates over
    /// a `HashMap` or reads the wall clock differs from run to run.
    pub const INTERPOSED: bool = cfg!(all(
        feature = "interpose",
        target_os = "linux",
        target_env = "gnu"
    ));

    /// A simulation that `seed` decides. It starts on 1 January 2025.
    pub fn new(seed: Seed) -> Self {
        Self { seed, epoch: EPOCH }
    }

    /// Starts the clock at `epoch`.
    #[must_use]
    pub fn starting_at(self, epoch: Timestamp) -> Self {
        Self { epoch, ..self }
    }

    /// Runs `body` to its end, and drops every task that it left. A panic in `body` is passed on.
    ///
    /// The clock does not wait for the other end of a socket. So what needs an answer belongs on
    /// [`outside`](crate::outside).
    pub fn run<F: Future<Output: Send>>(self, body: impl FnOnce(Clock) -> F + Send) -> F::Output {
        self.run_with(|_| (), body)
    }

    /// As [`run`](Self::run), but `adjust` may first give the runtime hooks of its own.
    pub fn run_with<F: Future<Output: Send>>(
        self,
        adjust: impl FnOnce(&mut Builder) + Send,
        body: impl FnOnce(Clock) -> F + Send,
    ) -> F::Output {
        // A fresh thread, because std and fastrand keep their random state per thread.
        let thread = std::thread::Builder::new()
            .name("simulation".into())
            .stack_size(STACK_BYTES);
        std::thread::scope(|scope| {
            let running = thread
                .spawn_scoped(scope, move || self.run_here(adjust, body))
                .expect("a thread can be started");
            running
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn run_here<F: Future>(
        self,
        adjust: impl FnOnce(&mut Builder),
        body: impl FnOnce(Clock) -> F,
    ) -> F::Output {
        #[cfg(all(feature = "interpose", target_os = "linux", target_env = "gnu"))]
        crate::interpose::seed_entropy(self.seed);
        fastrand::seed(self.seed.derive("fastrand").value());
        let mut builder = Builder::new_current_thread();
        builder
            .enable_all()
            .start_paused(true)
            .on_thread_park(crate::linked::before_park);
        adjust(&mut builder);
        let runtime = builder.build().expect("a runtime can be started");
        runtime.block_on(async {
            #[cfg(all(feature = "interpose", target_os = "linux", target_env = "gnu"))]
            let _wall_clock = crate::interpose::WallClock::follow_runtime(self.epoch);
            body(Clock::simulated(self.epoch)).await
        })
    }
}
