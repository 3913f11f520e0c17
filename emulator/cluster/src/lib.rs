//! Fakes of the kubelet, scheduler, controllers and OpenShift operators.

mod cluster;
mod component;
mod context;
mod controllers;
mod cvo;
mod feature_gates;
mod host;
mod installer;
mod kube_scheduler;
mod kubelet;
mod kubernetes;
mod machinery;
mod mco;
mod multus;
mod operand;
mod pki;
mod pod;
mod release;
mod runtime;
mod scheduler;
mod service_ca;
mod spec;

pub use cluster::{Cluster, ClusterConfig};
pub use component::{BoxError, Component, Container, ContainerLogs, Day0, Host, ManifestFile, Program, RenderCommand};
pub use context::Panic;
pub use host::{
    AssignedDevice, CgroupMode, Change, ContainerResources, FileState, HostState, LogLine, Machines, NumaNodeState,
    PodResources, Power, ProgramHealth, Subscription, UnknownMachine,
};
pub use installer::{BootstrapConfig, InstallPhase, InstallState};
pub use release::{Quirk, Release, ReleaseError};
pub use runtime::{Caller, ExecutableImage, Gateway, Processes};
pub use spec::{ByteSize, Call, Device, Hardware, ImageBehaviour, NodeGroup, NodeTaint, Role, SpecError, Topology};
