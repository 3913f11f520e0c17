//! A node tuning operator, webhook and node agent for OpenShift.
//!
//! - [`operator`] turns PerformanceProfiles into MachineConfigs, KubeletConfigs and Tuneds, and
//!   Tuneds into one Profile for each node.
//! - [`webhook`] refuses PerformanceProfiles that cannot work.
//! - [`agent`] evaluates a node's TuneD profile on its [`Host`], and reports the kernel arguments.
//! - [`render`] does the operator's work on files, for an installer.
//! - [`manifests`] installs it all.
//! - [`program`] puts a command line, leader election and a health port around them.
//!
//! All of them behave like the release of OpenShift's own operator that they are given, from 4.12
//! to 4.22.
//!
//! Upstream: `openshift/cluster-node-tuning-operator`, and `redhat-performance/tuned` for the
//! language of profiles.

pub mod agent;
mod cache;
mod generate;
mod host;
pub mod manifests;
pub mod operator;
pub mod program;
mod recommend;
mod release;
pub mod render;
mod tuned;
pub mod webhook;
mod write;

pub use host::{Host, LinuxHost};
