//! Gives code that is linked into a simulation some of what it would have as a process of its own.
//!
//! An ordinary operator finds its cluster through `KUBECONFIG`, listens on fixed ports, starts
//! children and ends on SIGTERM. All of those belong to a whole process, and here many operators
//! share one. So a [`Process`] claims them each time that its future is polled:
//!
//! - `ambient` makes its kubeconfig the one that `KUBECONFIG` names, and keeps the developer's own
//!   away.
//! - `ports` moves each fixed port that it binds to a free one on loopback.
//! - `signal` sends it a real SIGTERM, if no other program would receive that too.
//! - `io` keeps virtual time from jumping ahead of sockets and children.
//!
//! A task that the code spawns is not polled through its `Process`. It sees the claims of whichever
//! `Process` was polled last.

mod ambient;
mod io;
pub(crate) mod ports;
mod signal;

use std::{cell::Cell, future::poll_fn, net::SocketAddr, pin::pin, sync::Arc};

pub use ambient::withhold_kubeconfig;
pub(crate) use io::before_park;
pub use io::{serve_pending_io, wait_for_io};
pub use ports::keeping_its_ports;
pub use signal::{Termination, allow_signals, terminate, termination};

thread_local! {
    /// How many [`Process`]es this thread has.
    static RUNNING: Cell<usize> = const { Cell::new(0) };
}

/// One start of a linked program. It must be made, polled and dropped on its runtime's one thread.
pub struct Process {
    kubeconfig: Arc<str>,
    on_bind: Arc<ports::OnBind>,
}

impl Process {
    /// `on_bind` is told each port that the program asks for, with the address at which it really
    /// listens.
    pub fn new(
        kubeconfig: String,
        on_bind: impl Fn(u16, SocketAddr) + Send + Sync + 'static,
    ) -> Self {
        wait_for_io();
        RUNNING.set(RUNNING.get() + 1);
        Self {
            kubeconfig: kubeconfig.into(),
            on_bind: Arc::new(on_bind),
        }
    }

    /// Runs the program's `main`.
    pub async fn run<F: Future>(self, main: F) -> F::Output {
        let mut main = pin!(main);
        poll_fn(|context| {
            let _claim = ambient::claim(&self.kubeconfig);
            ports::claim(&self.on_bind);
            main.as_mut().poll(context)
        })
        .await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        RUNNING.set(RUNNING.get().saturating_sub(1));
    }
}
