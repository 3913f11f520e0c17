//! Fakes of Kubernetes: its controllers, scheduler, kubelet and container runtime, and the machines
//! under them.
//!
//! Each fake is an ordinary client of an API server that the caller provides. [`Kubernetes::start`]
//! starts them all, with every machine off. A *platform* then decides how the machines boot, what
//! is installed, and how software is added. A platform describes its build of Kubernetes as a
//! [`Distribution`]. The simplest one is in [`plain`].
//!
//! The modules form layers, and each imports only from the rows above it and from those before it
//! in its own row:
//!
//! | Layer | Modules |
//! |---|---|
//! | Basics | `version`, `well_known`, `manifest`, `pki`, `tasks` |
//! | API clients, informers and queues | `machinery`, `pod` |
//! | Machines | `spec` (what a scenario asks for), `host` (the running machine), `restore` (from a dump) |
//! | What the fakes share | `context`, `routing`, `diagnosis` |
//! | Code in containers | `container` (linked programs), `runtime` (executables), `programs` (both) |
//! | The fakes | `controllers`, `scheduler`, `kubelet` |
//! | Whole clusters | `kubernetes`, `plain`, `harness` (one fake alone, for tests) |
//!
//! The fakes say why they act in `tracing` events at level DEBUG, which a container's log never
//! takes in.
//!
//! Use this crate through `kubestage` or `kubestage-cluster`. The items that these pages hide are
//! there for the platforms to build their own fakes from, and may change in any release.

mod container;
#[doc(hidden)]
pub mod context;
mod controllers;
#[doc(hidden)]
pub mod diagnosis;
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub mod host;
mod kubelet;
mod kubernetes;
#[doc(hidden)]
pub mod machinery;
mod manifest;
#[doc(hidden)]
pub mod pki;
#[doc(hidden)]
pub mod plain;
#[doc(hidden)]
pub mod pod;
mod programs;
#[doc(hidden)]
pub mod restore;
mod routing;
mod runtime;
mod scheduler;
mod spec;
mod tasks;
#[doc(hidden)]
pub mod version;
mod well_known;

#[doc(hidden)]
pub use container::Software;
pub use container::{Container, ContainerLogs, Host, Program};
#[doc(hidden)]
pub use controllers::Publication;
#[doc(hidden)]
pub use host::distribution;
#[doc(hidden)]
pub use host::distribution::Distribution;
pub use host::{
    AssignedDevice, CgroupMode, Change, ContainerResources, FileState, HostState, LogLine,
    Machines, NumaNodeState, PodResources, Power, ProgramHealth, Subscription, UnknownMachine,
};
#[doc(hidden)]
pub use kubernetes::Kubernetes;
pub use manifest::ManifestFile;
#[doc(hidden)]
pub use programs::Programs;
pub use runtime::{Caller, ExecutableImage, Gateway, Processes, RenderCommand};
#[doc(hidden)]
pub use runtime::{RenderInput, Runtime};
pub use spec::{
    Architecture, ByteSize, Call, CpuVendor, Device, Hardware, ImageBehaviour, KubeletSettings,
    NodeGroup, NodeTaint, Role, SpecError, Topology,
};
pub use tasks::Panic;
pub use tower::BoxError;
