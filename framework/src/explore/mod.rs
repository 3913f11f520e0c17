//! The explorer: finds bugs that nobody scripted, by playing a scenario again and again under
//! faults.
//!
//! It starts with some clean runs, which show what the scenario does and how it should end. `plan`
//! makes fault plans from that, and `trial` runs, judges and shrinks them. The command that drives
//! both is `cli/explore.rs`.

mod plan;
mod trial;

pub(crate) use plan::{Plan, plans};
pub(crate) use trial::{Anomaly, Judgement, Trials};

/// How many runs without faults come first, each under another seed. What differs between them is
/// not held against a faulty run.
pub(crate) const CLEAN_RUNS: u64 = 4;
