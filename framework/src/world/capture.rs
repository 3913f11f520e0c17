//! Captures the logs and the panics of linked code, which shares the run's thread.
//!
//! `tracing` events go to the log of the container that emits them, and with `KUBESTAGE_LOG` also
//! to the standard error. Panics are noted by a hook, so that the run can fail with the first of
//! them.

use std::{cell::RefCell, sync::Once};

use kubestage_cluster::ContainerLogs;
use kubestage_sim::linked;
use tracing::{level_filters::LevelFilter, subscriber::DefaultGuard};
use tracing_subscriber::{EnvFilter, Layer, layer::SubscriberExt};

/// Parts of the messages with which tokio and `tracing` panic, when code takes the process or its
/// runtime for its own. A panic has nothing but its message to be known by.
const NEEDS_A_PROCESS: [&str; 5] = [
    "Cannot start a runtime from within a runtime",
    "only when running on the multi-threaded runtime",
    "`spawn_local` called from outside",
    "global default trace dispatcher has already been set",
    "SetGlobalDefaultError",
];

thread_local! {
    static PANICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// While this lives, `tracing` events on this thread go to containers' logs, and its panics are
/// noted. From its start on, no client finds the developer's own cluster by itself.
///
/// A task that a component spawns is not supervised by its container, so only a hook can see it
/// panic.
pub(crate) struct Capture {
    _subscriber: DefaultGuard,
}

impl Capture {
    pub(crate) fn enter() -> Self {
        linked::withhold_kubeconfig();
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |info| {
                let place = info
                    .location()
                    .map(|place| format!(" at {}:{}", place.file(), place.line()))
                    .unwrap_or_default();
                let mut text = format!(
                    "{}{place}",
                    info.payload_as_str().unwrap_or("a panic without a message")
                );
                if NEEDS_A_PROCESS.iter().any(|part| text.contains(part)) {
                    text.push_str(
                        "; that cannot work in linked code, so run this operator as a `program`",
                    );
                }
                let _ = PANICS.try_with(|panics| panics.borrow_mut().push(text));
                previous(info);
            }));
        });
        let echo = EnvFilter::try_from_env("KUBESTAGE_LOG").ok();
        let echo = echo.map(|filter| {
            tracing_subscriber::fmt::layer()
                .with_writer(std::io::stderr)
                .with_filter(filter)
        });
        let subscriber = tracing_subscriber::registry()
            .with(ContainerLogs::default().with_filter(LevelFilter::INFO))
            .with(echo);
        Self {
            _subscriber: tracing::subscriber::set_default(subscriber),
        }
    }

    pub(crate) fn panics(&self) -> Vec<String> {
        PANICS.with_borrow(Clone::clone)
    }
}
