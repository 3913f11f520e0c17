//! The clock of a cluster whose clients keep real time, as under `kubestage serve` and
//! `Emulator::start`.
//!
//! Such clients compare the cluster's timestamps with their own clock. An install takes minutes of
//! cluster time and next to no real time, so it starts in the past. The cluster then catches up
//! with the wall clock, and stays with it.

use std::{convert::Infallible, time::Duration};

use kubestage_cluster::Release;
use kubestage_sim::Clock;

const PLAIN_INSTALL: Duration = Duration::from_secs(2 * 60);
const OPENSHIFT_INSTALL: Duration = Duration::from_secs(20 * 60);

/// How far in the past the clock starts. It is more than an install takes, with machines that boot
/// in the usual time.
pub(crate) fn head_start(release: &Release) -> Duration {
    if release.is_openshift() {
        OPENSHIFT_INSTALL
    } else {
        PLAIN_INSTALL
    }
}

/// Runs a clock that has caught up at `speed` cluster seconds a real second.
pub(crate) async fn keep_time(clock: &Clock, speed: f64) -> Infallible {
    if speed == 1.0 {
        clock.follow_wall_clock().await
    } else {
        clock.pace(speed).await
    }
}
