//! Emulated machines: their disks, their power, and what a boot makes of a disk.

mod boot;
mod cgroup;
pub mod distribution;
mod health;
pub(crate) mod kernel;

mod log;
mod machine;
mod machines;
mod os;
mod past;

mod state;
pub(crate) mod sysctl;

pub use boot::{HUGEPAGE_SIZES, System};
pub use health::ProgramHealth;
pub(crate) use log::Log;
pub use log::LogLine;
pub use machine::{BootDisk, DiskImage, File, Machine, UNIT_DIRECTORY, uuid};
pub use machines::{Change, Machines, Subscription, UnknownMachine};
pub use os::Deployment;
pub use past::{Found, Origin};

pub use state::{
    AssignedDevice, CgroupMode, ContainerResources, FileState, HostState, NumaNodeState, PodResources, Power,
};

pub use crate::spec::{Cpu, Layout};
