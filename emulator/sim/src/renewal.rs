//! Lets a kubelet leave the renewals of its Lease unsent, so that time in which nothing happens
//! costs nothing.
//!
//! A kubelet attaches a [`StandingRenewal`] to a renewal, as an extension of the request.
//! Extensions do not travel over a socket, so only the emulated API server sees it. If nothing
//! could observe the renewals that would follow, the server accepts the offer, and the kubelet
//! sleeps. Anything that is about to observe or disturb them ends the arrangement first:
//!
//! - the API server, before it serves a request for the Lease, and when the rules of admission
//!   change;
//! - the transport, before a fault, a partition or an outage;
//! - the kubelet, when it stops or loses its Node.
//!
//! The server then writes the last renewal that would have been made, with the times that it would
//! have had, and the kubelet resumes its old rhythm.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The user name of the informers that the fakes share. They learn of standing renewals directly,
/// so their watch of Leases does not end one.
pub const SHARED_INFORMERS: &str = "system:kubestage:informers";

/// Writes the renewal that is this much later than the accepted one, and gives its resource
/// version.
type CatchUp = Box<dyn FnOnce(Duration) -> Option<u64> + Send>;

/// An offer to leave the next renewals unsent. Clones share it.
#[derive(Clone)]
pub struct StandingRenewal(Arc<Inner>);

struct Inner {
    clock: crate::Clock,
    sent_at: Instant,
    /// From the answer to one renewal until the next is sent.
    pause: Duration,
    state: Mutex<State>,
    ended: CancellationToken,
}

enum State {
    Offered,
    Standing {
        accepted_at: Instant,
        catch_up: CatchUp,
    },
    Ended(Option<LastRenewal>),
}

/// The last renewal that the kubelet would have sent while its [`StandingRenewal`] stood.
#[derive(Clone, Copy, Debug)]
pub struct LastRenewal {
    /// When it would have reached the server.
    pub at: Instant,
    /// Its resource version, if it was written late.
    pub revision: Option<u64>,
}

impl StandingRenewal {
    /// The offer for a renewal that is sent now, by a kubelet that waits for `pause` after each
    /// answer.
    pub fn new(clock: &crate::Clock, pause: Duration) -> Self {
        let state = Mutex::new(State::Offered);
        let ended = CancellationToken::new();
        Self(Arc::new(Inner {
            clock: clock.clone(),
            sent_at: clock.instant(),
            pause,
            state,
            ended,
        }))
    }

    /// Accepts the offer, unless it has been ended. Call it right after the renewal has been
    /// stored.
    pub fn accept(&self, catch_up: impl FnOnce(Duration) -> Option<u64> + Send + 'static) {
        let mut state = self.0.state.lock();
        if matches!(*state, State::Offered) {
            *state = State::Standing {
                accepted_at: self.0.clock.instant(),
                catch_up: Box::new(catch_up),
            };
        }
    }

    /// Whether it has been accepted, and not ended since.
    pub fn is_standing(&self) -> bool {
        matches!(*self.0.state.lock(), State::Standing { .. })
    }

    /// Brings the Lease up to date, and wakes the kubelet. An offer that is still open can no
    /// longer be accepted.
    pub fn end(&self) {
        let mut state = self.0.state.lock();
        match std::mem::replace(&mut *state, State::Ended(None)) {
            State::Offered => {}
            State::Ended(last) => *state = State::Ended(last),
            State::Standing {
                accepted_at,
                catch_up,
            } => {
                let skipped = self.skipped_since(accepted_at);
                let revision = if skipped.is_zero() {
                    None
                } else {
                    catch_up(skipped)
                };
                *state = State::Ended(Some(LastRenewal {
                    at: accepted_at + skipped,
                    revision,
                }));
            }
        }
        self.0.ended.cancel();
    }

    /// The length of the whole periods that have passed. Each renewal would have taken as long as
    /// the accepted one.
    fn skipped_since(&self, accepted_at: Instant) -> Duration {
        let period = self.0.pause + (accepted_at - self.0.sent_at);
        let elapsed = self.0.clock.instant() - accepted_at;
        let into_period = elapsed.as_nanos() % period.as_nanos();
        elapsed - Duration::from_nanos_u128(into_period)
    }

    /// Waits until somebody has ended it.
    pub async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    /// The last renewal, if the offer was accepted and has ended.
    pub fn last_renewal(&self) -> Option<LastRenewal> {
        match *self.0.state.lock() {
            State::Ended(last) => last,
            _ => None,
        }
    }
}
