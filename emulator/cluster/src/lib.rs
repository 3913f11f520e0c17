//! Emulated clusters: plain Kubernetes, or OpenShift on top of it.
//!
//! A [`Cluster`] starts the fakes of `kubestage-kubernetes`, and hands them to the platform of its [`Release`]. That
//! platform boots the machines, installs its own operators if it has any, and adds the user's [`Component`]s.

mod cluster;
mod component;
mod openshift;
mod plain;
mod platform;
mod progress;
mod release;
mod site;
mod snapshot;

pub use cluster::{Cluster, ClusterConfig};
pub use component::{Component, Day0};
pub use kubestage_kubernetes::{
    Architecture, AssignedDevice, BoxError, ByteSize, Call, Caller, CgroupMode, Change, Container, ContainerLogs,
    ContainerResources, CpuVendor, Device, ExecutableImage, FileState, Gateway, Hardware, Host, HostState,
    ImageBehaviour, KubeletSettings, LogLine, Machines, ManifestFile, NodeGroup, NodeTaint, NumaNodeState, Panic,
    PodResources, Power, Processes, Program, ProgramHealth, RenderCommand, Role, SpecError, Subscription, Topology,
    UnknownMachine,
};
pub use progress::{BootstrapConfig, InstallPhase, InstallState};
pub use release::{Quirk, Release, ReleaseError};
#[doc(hidden)]
pub use {
    kubestage_kubernetes::host::Cpu,
    kubestage_kubernetes::machinery::labels::matches as selector_matches,
    kubestage_kubernetes::restore::{Processors, listed},
    openshift::NodeUpdate,
    site::Site,
    snapshot::Snapshot,
};
