//! Keeps the first node from overtaking the install, on a real backend.
//!
//! A real machine takes minutes to boot. By then the installer and the operators have created all
//! that they can without it. On a real backend the boot shrinks to seconds, but API calls take as
//! long as ever, so the order would depend on how busy this machine is. To keep the order, the
//! first Node is created only once nothing else has been created for a while.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// Longer than the installer takes to find a new kind and to use it, which is two of its sweeps.
const QUIET: Duration = Duration::from_secs(7);
/// The longest wait, in case some controller never stops creating objects.
const LONGEST: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct FirstNode(Mutex<State>);

#[derive(Default)]
struct State {
    last_creation: Option<Instant>,
    has_come: bool,
}

impl FirstNode {
    pub(super) fn note_creation(&self) {
        self.0.lock().last_creation = Some(Instant::now());
    }

    /// Waits until a Node may be created.
    pub(super) async fn await_turn(&self) {
        let deadline = Instant::now() + LONGEST;
        let must_wait = |state: &State| {
            !state.has_come && state.last_creation.is_some_and(|at| at.elapsed() < QUIET)
        };
        while must_wait(&self.0.lock()) && Instant::now() < deadline {
            sleep(POLL).await;
        }
        self.0.lock().has_come = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many seconds a Node waits while objects are created, one a second, for so many
    /// `seconds`.
    async fn wait_beside_creations(first: &FirstNode, seconds: u32) -> u64 {
        let started = Instant::now();
        let create = async {
            for _ in 0..=seconds {
                first.note_creation();
                sleep(Duration::from_secs(1)).await;
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            biased;
            () = create => {}
            () = first.await_turn() => {}
        }
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_first_node_waits_for_creations_to_end_and_not_for_ever() {
        let first = FirstNode::default();
        assert_eq!(wait_beside_creations(&first, 30).await, 37);
        assert_eq!(wait_beside_creations(&first, 30).await, 0);
        assert_eq!(
            wait_beside_creations(&FirstNode::default(), 1000).await,
            120
        );
    }
}
