//! All that needs Linux: helper processes, namespaces, and the tracer.
//!
//! `supervisor` starts one `keeper` for each program, and gives its caller a `process` to follow.
//! The keeper puts the program into a `sandbox`, whose network is part of the `fabric`. Keepers,
//! and the holder of the fabric, are this same executable started again (`helper`). `clock` keeps
//! the programs on virtual time. `folder` and `watcher` let the runtime safely write and watch the
//! files that it shares with them.

mod clock;
mod fabric;
mod folder;
mod helper;
mod keeper;
mod process;
mod sandbox;
mod supervisor;
mod watcher;

pub use fabric::{Fabric, Interface};
pub use folder::Folder;
pub use process::{Handle, Process};
pub use supervisor::Supervisor;
pub use watcher::Watcher;
