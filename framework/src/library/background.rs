//! A cluster on a thread of its own, for a test that has its own runtime and keeps real time.
//!
//! The install runs on virtual time, from a date a little in the past. The cluster then catches up
//! with the wall clock and keeps pace with it, so its timestamps are those that the test's own
//! clock would give.

use std::{ops::Deref, thread::JoinHandle};

use jiff::Timestamp;
use kubestage_sim::{Seed, Simulation};
use tokio::sync::oneshot;

use super::{EmulatedCluster, Emulator, emulator::pass_on_panics};
use crate::world::{Capture, live};

/// A cluster that runs until this is dropped. Its clients then get errors.
///
/// Dropping it panics if one of the cluster's components has.
#[must_use = "the cluster stops when this is dropped"]
pub struct RunningCluster {
    /// Dropped first, so that the cluster's own thread has the last reference.
    cluster: EmulatedCluster,
    _thread: Thread,
}

struct Thread {
    stop: Option<oneshot::Sender<()>>,
    handle: Option<JoinHandle<()>>,
}

impl Emulator {
    /// Installs the cluster in the background, for a plain `#[tokio::test]`. From then on it keeps
    /// real time.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), kube::Error> {
    /// let cluster = kubestage::Emulator::new().kubernetes("1.34").start().await;
    /// assert_eq!(cluster.client().apiserver_version().await?.major, "1");
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If the cluster does not come up.
    pub async fn start(self) -> RunningCluster {
        let head_start = live::head_start(&self.config.release);
        let simulation =
            Simulation::new(Seed::new(self.seed)).starting_at(Timestamp::now() - head_start);
        let speed = self.speed;
        let (ready, is_ready) = oneshot::channel();
        let (stop, is_stopped) = oneshot::channel();
        let handle = std::thread::spawn(move || {
            simulation.run(|clock| async move {
                let capture = Capture::enter();
                let cluster = self.install(clock.clone()).await;
                clock.catch_up().await;
                drop(ready.send(cluster.share()));
                tokio::select! {
                    biased;
                    _ = is_stopped => pass_on_panics(&capture),
                    never = live::keep_time(&clock, speed) => match never {},
                }
            })
        });
        let mut thread = Thread {
            stop: Some(stop),
            handle: Some(handle),
        };
        let Ok(shared) = is_ready.await else {
            thread.end();
            unreachable!("the cluster's thread ends early only by a panic");
        };
        RunningCluster {
            cluster: EmulatedCluster::from_outside(shared),
            _thread: thread,
        }
    }
}

impl Thread {
    /// Stops the cluster, and passes on a panic of its thread.
    fn end(&mut self) {
        self.stop = None;
        if let Some(Err(panic)) = self.handle.take().map(JoinHandle::join)
            && !std::thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.end();
    }
}

impl Deref for RunningCluster {
    type Target = EmulatedCluster;

    fn deref(&self) -> &EmulatedCluster {
        &self.cluster
    }
}
