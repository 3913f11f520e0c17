//! The types against the notations and manifests that they stand for.

mod ignition;
mod types;
