//! Helper processes, which are this same executable started again, and the messages that they
//! exchange with it.
//!
//! Only a process with one thread may enter a user namespace, or do much after `fork`. So a helper
//! takes over before `main` can start a thread: it runs from `.init_array`, the list of functions
//! that the loader calls first. Any program or test that links this crate can therefore be a
//! helper, and a variable in its environment tells it which kind. Its standard input is a socket to
//! its parent. When that closes, the parent is gone, and the helper ends.

#![allow(unsafe_code)]

use std::{
    io::{self, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, Stdio},
};

use serde::{Serialize, de::DeserializeOwned};

use crate::error::During;

pub(crate) const ROLE_VARIABLE: &str = "KUBESTAGE_HELPER";

/// What a helper is for.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// See [`crate::linux::keeper`].
    Keeper,
    /// See [`crate::linux::fabric`].
    Holder,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Keeper => "keeper",
            Self::Holder => "holder",
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = serve_if_helper;

extern "C" fn serve_if_helper() {
    let Some(role) = std::env::var_os(ROLE_VARIABLE) else {
        return;
    };
    let served = serve(&role);
    // SAFETY: `_exit` has no preconditions. It skips the exit handlers of a program that never
    // started.
    unsafe { libc::_exit(served.is_err().into()) }
}

fn serve(role: &std::ffi::OsStr) -> io::Result<()> {
    let parent = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A session of its own keeps the helper from the terminal's Ctrl-C, and from a signal to its
    // parent's process group.
    rustix::process::setsid()?;
    if role == Role::Holder.name() {
        crate::linux::fabric::hold(parent)
    } else {
        crate::linux::keeper::keep(parent)
    }
}

/// Starts a helper, whose standard output and error go to `output`, and gives the socket to it.
pub(crate) fn start(role: Role, output: Option<OwnedFd>) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    // This path still works after a rebuild has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0(role.name())
        .env(ROLE_VARIABLE, role.name())
        .stdin(OwnedFd::from(theirs));
    match output {
        Some(output) => command.stdout(output.try_clone()?).stderr(output),
        None => command.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    let child = command.spawn().during("starting a helper process")?;
    Ok((child, ours))
}

/// A message as it travels: its length in four bytes, then JSON.
pub(crate) fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    let length = u32::try_from(json.len()).map_err(io::Error::other)?;
    Ok([&length.to_be_bytes()[..], &json].concat())
}

pub(crate) fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

pub(crate) fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut json = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
