//! Records which linked program this thread is running, so that a port which is bound can be
//! credited to it.
//!
//! The replacement for libc's `bind`, in `interpose`, looks the program up here and moves its fixed
//! port to a free one. Two replicas, or two runs side by side, would otherwise fight over port
//! 8080, and listen on every interface.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Weak},
};

/// Is told the port that a program asked for, and the address at which it really listens.
pub(crate) type OnBind = dyn Fn(u16, SocketAddr) + Send + Sync;

thread_local! {
    static OWNER: RefCell<Option<Weak<OnBind>>> = const { RefCell::new(None) };
    static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn claim(on_bind: &Arc<OnBind>) {
    OWNER.set(Some(Arc::downgrade(on_bind)));
}

/// The callback of the program that this thread is running, if there is one.
#[cfg(all(feature = "interpose", target_os = "linux", target_env = "gnu"))]
pub(crate) fn owner() -> Option<Arc<OnBind>> {
    if IS_SUSPENDED.get() {
        return None;
    }
    // `bind` may be called while the thread's locals are being destroyed.
    OWNER
        .try_with(|owner| owner.borrow().as_ref()?.upgrade())
        .ok()
        .flatten()
}

/// Runs code that is not a linked program, such as a test. It gets exactly the ports that it asks
/// for.
pub async fn keeping_its_ports<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|context| {
        IS_SUSPENDED.set(true);
        let poll = future.as_mut().poll(context);
        IS_SUSPENDED.set(false);
        poll
    })
    .await
}
