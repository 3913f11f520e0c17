//! How a container's program is asked to end, and how it has ended.
//!
//! A stop has two steps: the kubelet asks, and after the `preStop` hook comes the signal. A program
//! that waits for the signal gets its grace period, and any other is simply dropped. A linked
//! program can also get a real SIGTERM, but only if no other code in this process would hear that
//! too.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use kubestage_sim::linked::{self, Termination};
use tokio_util::sync::CancellationToken;

use crate::host::Log;

const NO_SIGNAL: &str = "kubestage: this container is stopped without SIGTERM, which would reach all the code in this \
    process; wait for `container.terminated()`, or run it as a `program`";

/// The request to stop one start of a container. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Stop {
    asked: CancellationToken,
    signalled: CancellationToken,
    /// Whether the program waits for the signal, and so ends by itself.
    heeded: Arc<AtomicBool>,
    /// Whether the program has been given its grace period because it is to get the real SIGTERM.
    is_owed_signal: Arc<AtomicBool>,
    /// Set for a linked program that may listen for the real SIGTERM. The log is told if it cannot
    /// have that.
    signal_offer: Arc<OnceLock<Log>>,
}

impl Stop {
    pub fn ask(&self) {
        let is_first_request = !self.asked.is_cancelled();
        if is_first_request && let Some(log) = self.signal_offer.get() {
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
        if self.is_owed_signal.load(Ordering::Relaxed)
            && let Some(log) = self.signal_offer.get()
        {
            // This can fail after all, as another program may have started during the `preStop`
            // hook.
            let is_delivered = linked::terminate();
            if !is_delivered {
                log.write(NO_SIGNAL);
            }
        }
    }

    /// Says that the program is to get a real SIGTERM, if it listens for one and nobody else would
    /// get it.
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
    /// The reason for its status, where the exit code alone does not tell.
    pub reason: Option<&'static str>,
    pub message: Option<String>,
    /// Whether an injected fault killed the program, in which case this is no crash of its own.
    pub by_fault: bool,
}

impl Ending {
    pub fn with_code(code: i32) -> Self {
        Self {
            code,
            ..Self::default()
        }
    }

    pub fn by_fault() -> Self {
        Self {
            by_fault: true,
            ..Self::with_code(137)
        }
    }

    pub fn reason(&self) -> &'static str {
        self.reason
            .unwrap_or(if self.code == 0 { "Completed" } else { "Error" })
    }
}
