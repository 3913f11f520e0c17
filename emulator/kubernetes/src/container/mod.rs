//! Containers whose program is Rust code that is linked into this one.
//!
//! The kubelet asks each piece of [`Software`] whether it has a [`Program`] for an image. It calls
//! that program at each start of a container, with a [`Container`] that gives it what a process
//! would have: a client, files, ports and a log. `running` holds one such start, `host` its view of
//! the machine, and `stop` the request to end. `process` adds what code needs that was written for
//! a process of its own, and `tracing` fills the log.

mod host;
mod process;
mod running;
mod stop;
mod tracing;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
pub use host::Host;
pub use running::Container;
pub(crate) use running::{FromOwnNode, Launch};
pub(crate) use stop::{Ending, Stop};

pub use self::tracing::ContainerLogs;
use crate::BoxError;

/// Something that brings linked programs.
#[doc(hidden)]
pub trait Software: Send + Sync {
    /// The name that faults on its containers aim at.
    fn name(&self) -> &str;

    /// What runs in a container of `image`, if that image is its own.
    fn program(&self, image: &str) -> Option<Program>;
}

/// What runs in a container. The container exits with 0 when it returns `Ok`, with 1 on `Err`, and
/// with 101 on a panic.
#[derive(Clone)]
pub struct Program(
    Arc<dyn Fn(Container) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>,
);

impl Program {
    /// A program that calls `main` at each start of its container.
    pub fn new<F>(main: impl Fn(Container) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |container| main(container).boxed()))
    }
}
