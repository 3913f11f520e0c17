//! Emulated machines: their disks, their power, and what a boot makes of a disk.
//!
//! [`Machines`] holds each [`Machine`]. A machine has files, a journal, and a staged
//! [`Deployment`], which is the image and the kernel arguments of its next boot. A boot turns that
//! into a [`System`], with online CPUs, hugepages, cpusets (`cgroup`) and kernel parameters
//! (`sysctl`), which `kernel` shows as files. No program runs at a boot: the platform's
//! [`distribution`] says what each systemd unit does. Checks read a machine as a [`HostState`], and
//! `past` covers the machines that come from a dump.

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
pub(crate) use cgroup::PlacementError;
pub use health::ProgramHealth;
pub(crate) use log::Log;
pub use log::LogLine;
pub use machine::{BootDisk, DiskImage, File, Machine, UNIT_DIRECTORY, uuid};
pub use machines::{Change, Machines, Subscription, UnknownMachine};
pub use os::Deployment;
pub use past::{Found, Origin};

pub use state::{
    AssignedDevice, CgroupMode, ContainerResources, FileState, HostState, NumaNodeState,
    PodResources, Power,
};

pub use crate::spec::{Cpu, Layout};
