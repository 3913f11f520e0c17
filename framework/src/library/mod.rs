//! The crate's public types, for those who write Rust.
//!
//! [`Emulator`] starts a cluster for one test, and [`EmulatedCluster`] is what the test can do with
//! it. [`Stage`] runs scenario files against components, and [`Operator`] makes a component of one
//! controller. All of them are thin covers over the modules below.

mod background;
mod cluster;
mod deadline;
mod emulator;
mod fault;
mod journal;
mod operator;
mod stage;

pub use background::RunningCluster;
pub use cluster::EmulatedCluster;
pub use emulator::Emulator;
pub use fault::{Fault, InjectedFault};
pub use journal::{JournalEntry, JournalVerb};
pub use operator::Operator;
pub use stage::Stage;
