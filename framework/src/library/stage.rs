//! [`Stage`]: the way in for a program or a test that runs scenario files.
//!
//! Both of its ways to run first ask whether this process is the worker of a run. If it is not,
//! they go on to the command line, or to the test harness.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use kubestage_cluster::Component;

use crate::{cli, job, scenario::Registry};

/// The components that scenarios may name, and the two ways to run scenarios against them.
///
/// Each run is a process of its own, which starts the same program again. So build the same `Stage`
/// whatever the arguments are, and call [`main`](Self::main) or [`test`](Self::test) before
/// anything else has an effect.
#[derive(Clone, Default)]
#[must_use]
pub struct Stage {
    registry: Registry,
}

impl Stage {
    /// A stage without components.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets scenarios name `component`.
    pub fn component(mut self, component: impl Component) -> Self {
        self.registry.components.push(Arc::new(component));
        self
    }

    /// Builds in the files that `run` takes when it is given no path, each with its relative path.
    pub fn suite(mut self, files: impl IntoIterator<Item = (PathBuf, &'static [u8])>) -> Self {
        self.registry.bundle = Arc::new(files.into_iter().collect());
        self
    }

    /// Is the whole `kubestage` command line.
    pub fn main(self) -> ExitCode {
        job::serve_if_worker(&self.registry)
            .unwrap_or_else(|| cli::main(&self.registry))
            .into()
    }

    /// Is the `main` of a test target with `harness = false`: each scenario under `path` becomes a
    /// test.
    ///
    /// Likely false passes fail, as with `--strict`. `KUBESTAGE_SEED` sets the seed, and
    /// `KUBESTAGE_OUT` a folder for traces.
    pub fn test(self, path: impl AsRef<Path>) -> ExitCode {
        match job::serve_if_worker(&self.registry) {
            Some(exit) => exit.into(),
            None => cli::harness(&self.registry, path.as_ref()),
        }
    }
}
