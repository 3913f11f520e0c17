//! A real SIGTERM for a linked program that listens for one.
//!
//! A signal reaches every listener in the process. So it is sent only if the process does a single
//! run, and only while that run has a single linked program.

#![allow(unsafe_code)]

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::signal::unix::{SignalKind, signal};

use super::RUNNING;
use crate::outside;

/// Time for tokio to wake the remaining listeners, once the first has heard the signal.
const BROADCAST: Duration = Duration::from_millis(2);

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

/// What would come of a SIGTERM now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Termination {
    /// Nothing has ever listened for one.
    Unheard,
    /// It could reach others than the program that it is meant for.
    Shared,
    /// It would reach that program alone.
    Deliverable,
}

/// Says that this process does one run and nothing else, and does not listen for SIGTERM itself.
pub fn allow_signals() {
    IS_ALLOWED.store(true, Ordering::Relaxed);
}

/// What would come of a SIGTERM for one of this thread's programs.
pub fn termination() -> Termination {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills in
    // the old one.
    let handler = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGTERM, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    if [libc::SIG_DFL, libc::SIG_IGN].contains(&handler) {
        Termination::Unheard
    } else if IS_ALLOWED.load(Ordering::Relaxed) && RUNNING.get() == 1 {
        Termination::Deliverable
    } else {
        Termination::Shared
    }
}

/// Sends the signal if it is deliverable, and says whether it was.
///
/// Its listeners have been woken when this returns, so it takes no virtual time.
pub fn terminate() -> bool {
    if termination() != Termination::Deliverable {
        return false;
    }
    outside::block_on(async {
        let Ok(mut heard) = signal(SignalKind::terminate()) else {
            return;
        };
        // SAFETY: `raise` takes no pointer, and the signal has a handler.
        unsafe { libc::raise(libc::SIGTERM) };
        heard.recv().await;
        tokio::time::sleep(BROADCAST).await;
    });
    true
}
