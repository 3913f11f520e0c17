//! End-to-end tests for Kubernetes and OpenShift operators, on an emulated cluster.
//!
//! The cluster runs inside your test. It has its own API server, and fakes of the kubelet, the
//! scheduler, the controllers and OpenShift's installer. Its clock is *virtual*: whenever
//! everything waits, time jumps to the next timer. So a test can wait for an hour, and still end in
//! a second.
//!
//! This page builds up a test of a small operator. Add `kubestage` to your dev-dependencies, with
//! its feature `latest` unless you choose a version of k8s-openapi 0.29 yourself.
//!
//! # 1. Get a cluster
//!
//! [`Emulator`] describes a cluster, and [`Emulator::run`] installs it and runs your test on it.
//! The test talks to it with an ordinary `kube::Client`.
//!
//! ```
//! use k8s_openapi::api::core::v1::Node;
//! use kube::Api;
//! use kubestage::{Emulator, Topology};
//!
//! Emulator::new().kubernetes("1.34").topology(Topology::Compact).run(async |cluster| {
//!     let nodes = Api::<Node>::all(cluster.client());
//!     assert_eq!(nodes.list(&Default::default()).await.unwrap().items.len(), 3);
//! });
//! ```
//!
//! Without `.kubernetes(...)`, the cluster is OpenShift. [`NodeGroup`] describes other machines
//! than the usual topologies have.
//!
//! # 2. Let time pass
//!
//! Inside `run`, tokio's timers are on the cluster's clock. Here a node loses power, and the
//! control plane takes its usual time to notice.
//!
//! ```
//! use std::time::Duration;
//!
//! use k8s_openapi::api::core::v1::Node;
//! use kube::Api;
//! use kubestage::{Emulator, Fault, FaultType};
//!
//! Emulator::new().kubernetes("1.34").run(async |cluster| {
//!     cluster.inject(Fault::new(FaultType::PowerLoss).node("worker-0")).unwrap();
//!     tokio::time::sleep(Duration::from_secs(3600)).await;
//!
//!     let node = Api::<Node>::all(cluster.client()).get("worker-0").await.unwrap();
//!     let taints = node.spec.unwrap().taints.unwrap();
//!     assert!(taints.iter().any(|taint| taint.key == "node.kubernetes.io/unreachable"));
//! });
//! ```
//!
//! # 3. Add your operator
//!
//! An [`Operator`] is your controller's `main`. It runs in a pod of the cluster, and only while
//! that pod does. If it returns an error, its container restarts, as on a real cluster. This one
//! makes sure that a ConfigMap exists.
//!
//! ```
//! use std::time::Duration;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::Api;
//! use kube::api::{Patch, PatchParams};
//! use kubestage::{BoxError, Container, Emulator, Fault, FaultType, Operator};
//! use serde_json::json;
//!
//! async fn greeter(container: Container) -> Result<(), BoxError> {
//!     let maps = Api::<ConfigMap>::namespaced(container.client(), "default");
//!     let greeting = json!({
//!         "apiVersion": "v1",
//!         "kind": "ConfigMap",
//!         "metadata": {"name": "greeting"},
//!         "data": {"text": "hello"},
//!     });
//!     loop {
//!         maps.patch("greeting", &PatchParams::apply("greeter"), &Patch::Apply(&greeting)).await?;
//!         tokio::time::sleep(Duration::from_secs(60)).await;
//!     }
//! }
//!
//! let emulator = Emulator::new().kubernetes("1.34").component(Operator::new("greeter", greeter));
//! emulator.run(async |cluster| {
//!     let maps = Api::<ConfigMap>::namespaced(cluster.client(), "default");
//!     tokio::time::sleep(Duration::from_secs(10)).await;
//!     maps.delete("greeting", &Default::default()).await.unwrap();
//!
//!     // Refuse the operator's next write. It crashes on that, and is restarted.
//!     let refusal = Fault::new(FaultType::Error).component("greeter").resource("configmaps");
//!     let refusal = cluster.inject(refusal).unwrap();
//!     tokio::time::sleep(Duration::from_secs(300)).await;
//!
//!     assert!(refusal.has_struck());
//!     assert!(maps.get_opt("greeting").await.unwrap().is_some());
//! });
//! ```
//!
//! A [`Fault`] can also lose an answer, delay a watch, or crash the operator between two writes.
//! Always ask whether it [has struck](InjectedFault::has_struck), or the test may pass only because
//! the fault missed.
//!
//! # 4. See what happened
//!
//! The [journal](EmulatedCluster::journal) has every change since power-on, with its time and its
//! author. So a test can check a state that lasted only for a moment. One [seed](Emulator::seed)
//! decides the order of everything, so a failure repeats.
//!
//! ```
//! use kubestage::{Emulator, JournalVerb, Topology};
//!
//! Emulator::new().kubernetes("1.34").topology(Topology::Sno).seed(7).run(async |cluster| {
//!     let journal = cluster.journal();
//!     let first = journal.iter().find(|entry| entry.resource() == "nodes").unwrap();
//!     assert_eq!(first.verb(), JournalVerb::Create);
//!     assert_eq!(first.author(), "system:node:master-0");
//! });
//! ```
//!
//! # 5. Write the tests as scenarios
//!
//! A *scenario* is such a test in YAML: a cluster, some steps, and what to expect. [`Stage`] makes
//! each scenario in a folder a test of `cargo test`, against the operators that you give it. The
//! test target needs `harness = false`.
//!
//! ```standalone_crate
//! # async fn greeter(_: kubestage::Container) -> Result<(), kubestage::BoxError> {
//! #     std::future::pending().await
//! # }
//! use kubestage::{Operator, Stage};
//!
//! fn main() -> std::process::ExitCode {
//!     // The scenarios ask for it with `components: [mine]`.
//!     Stage::new().component(Operator::new("mine", greeter)).test("tests/scenarios")
//! }
//! ```
//!
//! With [`Stage::main`] in place of `test`, the program is the whole `kubestage` command line. Its
//! `explore` plays each scenario again and again under faults, and saves those that fail.
//!
//! # Where to go next
//!
//! - [`Emulator::start`] gives a cluster to a plain `#[tokio::test]`, on real time.
//! - [`EmulatedCluster::service`] makes a client for an operator that is on another version of
//!   kube.
//! - [`Component`] is for software with several images, or with a hook into OpenShift's installer.
//! - In the repository, `docs/library.md` has the limits of linked code, and `docs/scenarios.md`
//!   the scenario language.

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
    Architecture, AssignedDevice, BoxError, ByteSize, Call, CgroupMode, Change, Component,
    Container, ContainerResources, CpuVendor, Day0, Device, FileState, Hardware, Host, HostState,
    ImageBehaviour, KubeletSettings, LogLine, Machines, ManifestFile, NodeGroup, NodeTaint,
    NumaNodeState, Panic, PodResources, Power, Program, ProgramHealth, Quirk, Release,
    ReleaseError, RenderCommand, Role, SpecError, Subscription, Topology, UnknownMachine,
};
pub use kubestage_openshift::{CpuSet, CpuSetError};
pub use kubestage_sim::{ApiService, Body, Span, Verb};
pub use library::{
    EmulatedCluster, Emulator, Fault, InjectedFault, JournalEntry, JournalVerb, Operator,
    RunningCluster, Stage,
};
pub use scenario::{FaultType, MockRule};
// The versions that its signatures use, for an operator that is itself on others.
pub use {http, k8s_openapi, kube, serde_json};
