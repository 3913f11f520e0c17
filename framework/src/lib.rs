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
//! That test runs on the cluster's virtual clock. [`Emulator::start`] is for a plain `#[tokio::test]`, on real time. An
//! operator that is on another version of kube makes its own client of [`EmulatedCluster::service`].
//!
//! [`Stage`] runs scenario files against your [`Component`]s, as a test harness or as a whole command line.
//! [`Operator`] makes a component of one controller.

mod backend;
mod check;
mod cli;
mod conditions;
mod dump;
mod emulator;
mod endpoint;
mod explore;
mod input;
mod job;
mod journal;
mod kubeconfig;
mod leaves;
mod live;
mod mocks;
mod node_kinds;
mod operator;
mod outcome;
mod packing;
mod plan;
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
#[doc = include_str!("../../docs/library.md")]
struct Guide;

pub use bytes::Bytes;
pub use emulator::{EmulatedCluster, Emulator, Fault, InjectedFault, JournalEntry, JournalVerb, RunningCluster};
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
pub use operator::Operator;
pub use scenario::{FaultType, MockRule};
pub use stage::Stage;
// The versions that its signatures use, for an operator that is itself on others.
pub use {http, k8s_openapi, kube, serde_json};
