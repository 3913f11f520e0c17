//! Emulated clusters: plain Kubernetes, or OpenShift on top of it.
//!
//! A [`Cluster`] starts the fakes of `kubestage-kubernetes`, and hands them to the platform of its
//! [`Release`]. That platform boots the machines, installs its own operators if it has any, and
//! adds the user's [`Component`]s.
//!
//! The two platforms are the modules `plain` and `openshift`, behind the trait in `platform`. Both
//! report their install through `progress`, and ask `release` how one version differs from another.
//! `snapshot` prepares a cluster that starts from a dump instead of an install.

mod cluster;
mod component;
mod distribution;
mod node_update;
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
    Architecture, AssignedDevice, BoxError, ByteSize, Call, Caller, CgroupMode, Change, Container,
    ContainerLogs, ContainerResources, CpuVendor, Device, ExecutableImage, FileState, Gateway,
    Hardware, Host, HostState, ImageBehaviour, KubeletSettings, LogLine, Machines, ManifestFile,
    NodeGroup, NodeTaint, NumaNodeState, Panic, PodResources, Power, Processes, Program,
    ProgramHealth, RenderCommand, Role, SpecError, Subscription, Topology, UnknownMachine,
};
pub use progress::{BootstrapConfig, InstallPhase, InstallState};
pub use release::{Quirk, Release, ReleaseError};
#[doc(hidden)]
pub use {
    kubestage_kubernetes::host::Cpu,
    kubestage_kubernetes::machinery::labels::matches as selector_matches,
    kubestage_kubernetes::restore::{Processors, listed},
    node_update::NodeUpdate,
    site::Site,
    snapshot::Snapshot,
};
