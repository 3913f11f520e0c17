//! The types against the notations and manifests that they stand for.

mod cpuset;
mod ignition;
mod types;
