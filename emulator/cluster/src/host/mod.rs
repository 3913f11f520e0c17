//! Emulated machines: their disks, their power, and what a boot makes of a disk.

mod boot;
mod cgroup;
mod health;
mod layout;
mod log;
mod machine;
mod machines;
mod os;
mod routing;
mod state;
mod units;

pub(crate) use boot::{HUGEPAGE_SIZES, System};
pub use health::ProgramHealth;
pub(crate) use layout::{Cpu, Layout};
pub(crate) use log::Log;
pub use log::LogLine;
pub(crate) use machine::{File, Machine, UNIT_DIRECTORY, uuid};
pub use machines::{Change, Machines, Subscription, UnknownMachine};
pub(crate) use os::Deployment;
pub(crate) use routing::{call, endpoint};
pub use state::{
    AssignedDevice, CgroupMode, ContainerResources, FileState, HostState, NumaNodeState, PodResources, Power,
};

/// Where the network's pod puts its configuration. It is emptied at each boot.
pub(crate) const CNI_DIRECTORY: &str = "/etc/kubernetes/cni/net.d";
