//! The background tasks of one cluster.
//!
//! Every fake and container runs in a task that is spawned through [`Tasks`], so one call stops
//! them all. A panic ends only its own task. It is recorded under the task's name, for the test to
//! report.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;

/// A panic in a component's program or in a fake.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panic {
    /// The container or the fake that panicked.
    pub source: String,
    /// What it said.
    pub message: String,
}

/// The tasks of one cluster.
#[derive(Clone)]
pub struct Tasks {
    runtime: Handle,
    stop: CancellationToken,
    panics: Arc<Mutex<Vec<Panic>>>,
}

impl Tasks {
    /// Tasks will run on the runtime that calls this.
    pub(crate) fn new() -> Self {
        Self {
            runtime: Handle::current(),
            stop: CancellationToken::new(),
            panics: Arc::default(),
        }
    }

    pub fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> AbortHandle {
        self.spawn_boxed(name, task.boxed())
    }

    fn spawn_boxed(&self, name: &'static str, task: BoxFuture<'static, ()>) -> AbortHandle {
        let tasks = self.clone();
        let supervised = async move {
            if let Some(Err(panic)) = tasks
                .stop
                .run_until_cancelled(AssertUnwindSafe(task).catch_unwind())
                .await
            {
                tasks.record_panic(name.to_owned(), &*panic);
            }
        };
        self.runtime.spawn(supervised).abort_handle()
    }

    /// Ends every task at its next await.
    pub(crate) fn stop(&self) {
        self.stop.cancel();
    }

    /// Records a caught panic, and returns its message.
    pub fn record_panic(&self, source: String, panic: &(dyn Any + Send)) -> String {
        let text = panic
            .downcast_ref::<&str>()
            .copied()
            .or_else(|| panic.downcast_ref::<String>().map(String::as_str));
        let message = text.unwrap_or("a panic without a message").to_owned();
        self.panics.lock().push(Panic {
            source,
            message: message.clone(),
        });
        message
    }

    pub fn panics(&self) -> Vec<Panic> {
        self.panics.lock().clone()
    }
}

/// Aborts a task when dropped.
pub struct TaskGuard(pub AbortHandle);

impl Drop for TaskGuard {
    fn drop(&mut self) {
        self.0.abort();
    }
}
