//! End-to-end tests for Kubernetes and OpenShift operators, on an emulated cluster that runs on
//! virtual time.
//!
//! [`Emulator`] gives a test a cluster and a `kube::Client`:
//!
//! ```
//! use k8s_openapi::api::core::v1::Node;
//! use kubestage::{Emulator, Topology};
//!
//! Emulator::new().topology(Topology::Compact).run(async |cluster| {
//!     let nodes = kube::Api::<Node>::all(cluster.client()).list(&Default::default()).await.unwrap();
//!     assert_eq!(nodes.items.len(), 3);
//! });
//! ```
//!
//! That test runs on the cluster's virtual clock. [`Emulator::start`] is for a plain
//! `#[tokio::test]`, on real time. An operator that is on another version of kube makes its own
//! client of [`EmulatedCluster::service`].
//!
//! [`Stage`] runs scenario files against your [`Component`]s, as a test harness or as a whole
//! command line. [`Operator`] makes a component of one controller.

// The modules follow the path of a run, and each imports only from those before it.
// docs/architecture.md has a map.

// What everything else builds on.
mod system;

// Reading files and objects, and the records of a run.
mod input;
mod object;

mod journal;
mod outcome;

// From a file to a scenario.
mod check;
mod scenario;

// From a scenario to a verdict.
mod backend;
mod redact;

mod world;

mod runner;

// What is drawn from a run's journal.
mod observation;
mod plan;
mod report;

// Runs in processes of their own, and many of them.
mod job;

mod explore;

// The two ways in.
mod cli;

mod library;

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Guide;

pub use bytes::Bytes;
pub use jiff::Timestamp;
pub use kubestage_cluster::{
    Architecture, AssignedDevice, BoxError, ByteSize, Call, CgroupMode, Change, Component, Container,
    ContainerResources, CpuVendor, Day0, Device, FileState, Hardware, Host, HostState, ImageBehaviour, KubeletSettings,
    LogLine, Machines, ManifestFile, NodeGroup, NodeTaint, NumaNodeState, Panic, PodResources, Power, Program,
    ProgramHealth, Quirk, Release, ReleaseError, RenderCommand, Role, SpecError, Subscription, Topology,
    UnknownMachine,
};
pub use kubestage_openshift::{CpuSet, CpuSetError};
pub use kubestage_sim::{ApiService, Body, Span, Verb};
pub use library::{
    EmulatedCluster, Emulator, Fault, InjectedFault, JournalEntry, JournalVerb, Operator, RunningCluster, Stage,
};
pub use scenario::{FaultType, MockRule};
// The versions that its signatures use, for an operator that is itself on others.
pub use {http, k8s_openapi, kube, serde_json};
