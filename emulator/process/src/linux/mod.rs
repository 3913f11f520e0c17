//! All that needs Linux: helper processes, namespaces, and the tracer.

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
