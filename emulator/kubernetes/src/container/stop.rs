//! How a container's program is asked to end, and how it has ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use kubestage_sim::linked::{self, Termination};
use tokio_util::sync::CancellationToken;

use crate::host::Log;

const NO_SIGNAL: &str = "kubestage: this container is stopped without SIGTERM, which would reach all the code in this \
    process; wait for `container.terminated()`, or run it as a `program`";

/// The request to stop one start of a container. The kubelet asks, the `preStop` hook runs, and then comes the signal.
#[derive(Clone, Default)]
pub(crate) struct Stop {
    asked: CancellationToken,
    signalled: CancellationToken,
    heeded: Arc<AtomicBool>,
    /// Whether it was given its grace period for the sake of the real signal.
    is_owed_signal: Arc<AtomicBool>,
    /// Set for a linked program that may listen for the real signal, with the log that is told if it cannot have that.
    signal_offer: Arc<OnceLock<Log>>,
}

impl Stop {
    pub fn ask(&self) {
        if let Some(log) = self.signal_offer.get().filter(|_| !self.asked.is_cancelled()) {
            match linked::termination() {
                Termination::Deliverable => self.is_owed_signal.store(true, Ordering::Relaxed),
                Termination::Shared if !self.is_heeded() => log.write(NO_SIGNAL),
                Termination::Shared | Termination::Unheard => {}
            }
        }
        self.asked.cancel();
    }

    pub async fn asked(&self) {
        self.asked.cancelled().await;
    }

    pub fn signal(&self) {
        self.signalled.cancel();
        // Another program may have started during the `preStop` hook.
        if let Some(log) = self.signal_offer.get().filter(|_| self.is_owed_signal.load(Ordering::Relaxed))
            && !linked::terminate()
        {
            log.write(NO_SIGNAL);
        }
    }

    /// Says that the program is to get a real SIGTERM, if it listens for one and nobody else would get it.
    pub fn offer_signal(&self, log: Log) {
        self.signal_offer.get_or_init(|| log);
    }

    pub fn signalled(&self) -> impl Future<Output = ()> + Send + use<> {
        self.signalled.clone().cancelled_owned()
    }

    /// Says that the program decides itself when to end, within its grace period.
    pub fn heed(&self) {
        self.heeded.store(true, Ordering::Relaxed);
    }

    pub fn is_heeded(&self) -> bool {
        self.heeded.load(Ordering::Relaxed) || self.is_owed_signal.load(Ordering::Relaxed)
    }
}

/// The end of a container's program.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ending {
    pub code: i32,
    /// Where the code alone does not tell.
    pub reason: Option<&'static str>,
    pub message: Option<String>,
    /// An injected fault killed it, so it is not the program's doing.
    pub by_fault: bool,
}

impl Ending {
    pub fn with_code(code: i32) -> Self {
        Self { code, ..Self::default() }
    }

    pub fn by_fault() -> Self {
        Self { by_fault: true, ..Self::with_code(137) }
    }

    pub fn reason(&self) -> &'static str {
        self.reason.unwrap_or(if self.code == 0 { "Completed" } else { "Error" })
    }
}
