//! Why a program does not run as it was asked to.
//!
//! The variants of [`Error`] tell a caller what to do next: give up on sandboxes, fall back to real
//! time, or blame the program. An error of the system says little by itself, so `During` puts the
//! step that failed in front of it.

use std::{fmt::Display, io};

use serde::{Deserialize, Serialize};

/// What went wrong. It crosses from a helper process to its parent, so causes are kept as text.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system does not allow the namespaces or mounts of a sandbox. Trying again will not help.
    #[error("{0}")]
    Isolation(String),
    /// The system does not allow what virtual time needs. Real time still works.
    #[error("{0}")]
    VirtualTime(String),
    /// The program, its working directory or one of its mounts is at fault.
    #[error("{0}")]
    Start(String),
}

/// Adds the step that failed to an error of the system.
pub(crate) trait During<T> {
    fn during(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            io::Error::new(error.kind(), format!("{step}: {error}"))
        })
    }
}

impl Error {
    pub(crate) fn isolation(cause: impl Display) -> Self {
        Self::Isolation(cause.to_string())
    }

    pub(crate) fn start(cause: impl Display) -> Self {
        Self::Start(cause.to_string())
    }
}
