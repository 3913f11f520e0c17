//! What to run, and what its sandbox holds.
//!
//! These are plain descriptions. The supervisor sends them as JSON to the keeper, the helper
//! process that starts the program, which is why they can be serialized.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use serde::{Deserialize, Serialize};

/// A program with its arguments.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Command {
    /// A path, or a name to look for on the `PATH` of `env`.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its environment. Outside a sandbox, this is added to that of this process.
    pub env: BTreeMap<String, OsString>,
    /// The variables of this process that it does not get.
    pub unset: Vec<String>,
    /// Its working directory. In a sandbox it is made if it is missing.
    pub directory: Option<PathBuf>,
}

impl Command {
    /// `program` with `args`.
    pub fn new(program: impl Into<PathBuf>, args: impl IntoIterator<Item = String>) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Sets a variable.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }
}

/// The files and identity of an isolated program. It always has a `/proc`, a small `/dev`, and an
/// empty `/tmp`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sandbox {
    /// What `/` holds.
    pub root: Root,
    /// What is laid over the root, outer folders first whatever their order here.
    pub mounts: Vec<Mount>,
    /// What `uname -n` prints.
    pub hostname: String,
    /// The user ID that the program sees. To this machine it is still the user who started it.
    pub user: u32,
    /// The group ID that the program sees.
    pub group: u32,
}

/// The root of a sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Root {
    /// This machine's files, read-only, without its sockets, `/run`, `/sys` and `/tmp`.
    Machine {
        /// Paths that stay visible even if they are under `/run` or `/tmp`.
        keep: Vec<PathBuf>,
    },
    /// An unpacked image. The folder is never changed.
    Image {
        /// Where it was unpacked.
        folder: PathBuf,
        /// Whether the program may write to a copy in memory, where the kernel has unprivileged
        /// overlays.
        writable: bool,
    },
}

impl Default for Root {
    fn default() -> Self {
        Self::Machine { keep: Vec::new() }
    }
}

/// A file or folder of this machine, as seen in a sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mount {
    /// Where it is on this machine.
    pub source: PathBuf,
    /// Where it is in the sandbox.
    pub target: PathBuf,
    /// Whether the program may change it.
    pub writable: bool,
}

impl Mount {
    /// A mount that the program cannot change.
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self {
            source: source.into(),
            target: target.into(),
            writable: false,
        }
    }

    /// Lets the program change it, or not.
    #[must_use]
    pub fn writable(self, writable: bool) -> Self {
        Self { writable, ..self }
    }
}
