//! End-to-end tests for Kubernetes and OpenShift operators, on an emulated cluster that runs on virtual time.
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
//! [`Stage`] runs scenario files against your [`Component`]s, as a test harness or as a whole command line.
//! [`Operator`] makes a component of one controller.

mod backend;
mod check;
mod cli;
mod conditions;
mod emulator;
mod endpoint;
mod explore;
mod input;
mod job;
mod journal;
mod kubeconfig;
mod leaves;
mod mocks;
mod operator;
mod outcome;
mod packing;
mod pod_spec;
mod probes;
mod processes;
mod redact;
mod report;
mod runner;
mod scenario;
mod serve;
mod stage;
mod versions;
mod watched;
mod world;

#[cfg(doctest)]
#[doc = include_str!("../../docs/your-operator.md")]
struct Guide;

pub use emulator::{EmulatedCluster, Emulator};
pub use kubestage_cluster::{
    BoxError, Component, Container, Day0, Hardware, Host, HostState, Machines, ManifestFile, NodeGroup, PodResources,
    Program, Quirk, Release, RenderCommand, Role, Topology,
};
pub use operator::Operator;
pub use stage::Stage;
