//! Refuses virtual time on processors other than x86-64.
//!
//! The replacement for the vDSO and the tracer's use of registers are written for x86-64 only. This
//! module has the same interface, so that the supervisor compiles unchanged, but it never makes a
//! [`Lockstep`].

use std::{
    io,
    path::Path,
    process::Child,
    sync::{Arc, atomic::AtomicI32},
    time::SystemTime,
};

use crate::{Error, Notice, wake::WakeFlag};

/// There is no value of this type.
pub(crate) enum Lockstep {}

fn unsupported() -> Error {
    Error::VirtualTime(format!(
        "it needs x86-64, and this machine is {}",
        std::env::consts::ARCH
    ))
}

pub(crate) fn install_filter() -> Result<(), Error> {
    Err(unsupported())
}

impl Lockstep {
    pub fn new(_: SystemTime, _: &Path) -> Result<Self, Error> {
        Err(unsupported())
    }

    pub fn check_permission() -> Result<(), Error> {
        Err(unsupported())
    }

    pub fn await_deaths(&self) {}

    pub fn page_path(&self) -> &Path {
        match *self {}
    }

    pub fn wake_flag(&self) -> WakeFlag {
        match *self {}
    }

    pub fn touch(&self) {}

    pub fn before_park(&self) {}

    pub fn after_park(&self) {}

    pub async fn next_notice(&self) -> Notice {
        match *self {}
    }

    pub fn trace(&self, _: &Child, _: &str, _: bool, _: &Arc<AtomicI32>) -> io::Result<()> {
        match *self {}
    }
}
