//! Catches SIGINT and SIGTERM, so that a command can clean up and write its reports before it ends.
//!
//! The first signal cancels one token for the whole process. Code on any thread or runtime can ask
//! whether that has happened, or wait for it.

use std::sync::OnceLock;

use kubestage_sim::outside;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

static SIGNALLED: OnceLock<CancellationToken> = OnceLock::new();

/// Whether the process has been asked to stop.
pub(crate) struct Interrupt;

impl Interrupt {
    /// From now on the signals do not end the process by themselves.
    pub(crate) fn catch() -> &'static CancellationToken {
        Self::catch_only(&[SignalKind::interrupt(), SignalKind::terminate()])
    }

    /// As [`catch`](Self::catch), but SIGTERM is left to the software under test.
    pub(crate) fn catch_sigint() {
        Self::catch_only(&[SignalKind::interrupt()]);
    }

    fn catch_only(kinds: &[SignalKind]) -> &'static CancellationToken {
        SIGNALLED.get_or_init(|| {
            let token = CancellationToken::new();
            let _inside = outside::handle().enter();
            for mut signals in kinds.iter().copied().flat_map(signal) {
                let token = token.clone();
                tokio::spawn(async move {
                    signals.recv().await;
                    token.cancel();
                });
            }
            token
        })
    }

    pub(crate) fn happened() -> bool {
        SIGNALLED.get().is_some_and(CancellationToken::is_cancelled)
    }

    /// Never ends unless the signals are [caught](Self::catch).
    pub(crate) async fn wait() {
        match SIGNALLED.get() {
            Some(token) => token.cancelled().await,
            None => std::future::pending().await,
        }
    }
}
