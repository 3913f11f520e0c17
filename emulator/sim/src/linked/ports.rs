//! Says whose a fixed port is when one is bound. The stand-in for libc's `bind`, in `interpose`, then moves it.
//!
//! Two replicas, or two runs side by side, would otherwise fight over port 8080, and listen on every interface.

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    net::SocketAddr,
    pin::pin,
    sync::{Arc, Weak},
};

pub(crate) type OnBind = dyn Fn(u16, SocketAddr) + Send + Sync;

thread_local! {
    static OWNER: RefCell<Option<Weak<OnBind>>> = const { RefCell::new(None) };
    static IS_SUSPENDED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn claim(on_bind: &Arc<OnBind>) {
    OWNER.set(Some(Arc::downgrade(on_bind)));
}

/// The running program to which a port that this thread binds now belongs.
#[cfg(all(feature = "interpose", target_os = "linux", target_env = "gnu"))]
pub(crate) fn owner() -> Option<Arc<OnBind>> {
    let owner = OWNER.try_with(|owner| owner.borrow().as_ref()?.upgrade());
    owner.ok().flatten().filter(|_| !IS_SUSPENDED.get())
}

/// Runs code that is no program's, such as a test. It gets the very ports that it asks for.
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
