//! The real-time runtime, for everything that touches a socket, a process or a signal.
//!
//! A simulation's paused clock jumps whenever its tasks wait, so a timeout there would expire
//! before a real answer could arrive. Work that waits for the real world runs on this second,
//! ordinary runtime instead. Its caller chooses what the simulation does meanwhile: [`block_on`]
//! stops it altogether, and [`hold_time`] stops only its clock.

use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Handle, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .thread_name("outside")
        .thread_stack_size(16 << 20)
        .enable_all()
        .build()
        .expect("a runtime can be started")
});

/// The runtime, started on first use.
pub fn handle() -> &'static Handle {
    RUNTIME.handle()
}

/// Runs `future` in real time and blocks this thread until it ends, so that it takes no virtual
/// time.
///
/// The future must not wait for anything inside the simulation.
pub fn block_on<F: Future<Output: Send> + Send + 'static>(future: F) -> F::Output {
    let (sender, receiver) = mpsc::channel();
    let task = handle().spawn(future);
    handle().spawn(async move { sender.send(task.await).ok() });
    match receiver
        .recv()
        .expect("the runtime lives as long as the process")
    {
        Ok(output) => output,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

/// Runs `future` in real time, and keeps a paused clock from advancing until it ends. Other tasks
/// still run.
///
/// So the future may call back into the simulation, as long as that takes no virtual time.
pub async fn hold_time<F: Future<Output: Send> + Send + 'static>(future: F) -> F::Output {
    // tokio does not advance a paused clock while a blocking task runs.
    let held = tokio::task::spawn_blocking(move || block_on(future)).await;
    held.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
