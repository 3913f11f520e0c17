//! How a container's program is asked to end, and how it has ended.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio_util::sync::CancellationToken;

/// The request to stop one start of a container. The kubelet asks, the `preStop` hook runs, and then comes the signal.
#[derive(Clone, Default)]
pub(crate) struct Stop {
    asked: CancellationToken,
    signalled: CancellationToken,
    heeded: Arc<AtomicBool>,
}

impl Stop {
    pub fn ask(&self) {
        self.asked.cancel();
    }

    pub async fn asked(&self) {
        self.asked.cancelled().await;
    }

    pub fn signal(&self) {
        self.signalled.cancel();
    }

    pub fn signalled(&self) -> impl Future<Output = ()> + Send + use<> {
        self.signalled.clone().cancelled_owned()
    }

    /// Says that the program decides itself when to end, within its grace period.
    pub fn heed(&self) {
        self.heeded.store(true, Ordering::Relaxed);
    }

    pub fn is_heeded(&self) -> bool {
        self.heeded.load(Ordering::Relaxed)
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
