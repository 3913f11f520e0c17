//! Puts a keeper's child into namespaces, as a rootless container runtime does.
//!
//! A namespace gives its processes a private view of one part of the system: process IDs (`pid`),
//! mounts (`mnt`), the network (`net`), the host name (`uts`) or shared memory (`ipc`). A user
//! namespace lets an ordinary user act as root over the namespaces that are made inside it.
//! `unshare` makes a new namespace, and `join` enters one that exists. `root` then builds the
//! sandbox's files, from the steps in `mounts`.
//!
//! There are two user namespaces. The outer one is the fabric's, and owns the networks and the
//! mounts. The program runs in an inner one, which gives it its user and has no power over either.
//! So even as root it cannot make a read-only mount writable, uncover what a mount hides, or change
//! its network.

#![allow(unsafe_code)]

mod mounts;
mod root;

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags},
    thread::{self, CapabilitySet, UnshareFlags},
};
use serde::{Deserialize, Serialize};

use crate::{Command, Error, Interface, Sandbox, error::During};

/// The namespaces that a program is to run in.
#[derive(Serialize, Deserialize)]
pub(crate) struct Isolation {
    outer_user: PathBuf,
    network: PathBuf,
    place: Place,
}

/// Which sandbox a program goes into.
#[derive(Serialize, Deserialize)]
pub(crate) enum Place {
    New(Sandbox),
    /// The sandbox of a running process.
    Beside {
        pid: i32,
    },
}

/// What the keeper's child still has to do.
pub(crate) enum Prepared<'a> {
    Build {
        sandbox: &'a Sandbox,
        sockets: Vec<PathBuf>,
    },
    Join {
        namespaces: Vec<File>,
    },
}

impl Isolation {
    pub(crate) fn new(interface: &Interface, place: Place) -> Self {
        Self {
            outer_user: interface.user_namespace(),
            network: interface.network_namespace(),
            place,
        }
    }

    /// The keeper's part, before it forks. Entering a process namespace affects only the children
    /// that are made afterwards.
    pub(crate) fn prepare(&self) -> Result<Prepared<'_>, Error> {
        match &self.place {
            Place::New(sandbox) => {
                // `/proc/net/unix` lists the sockets of the reader's network namespace, so read it
                // before leaving this machine's.
                let sockets = root::sockets_of_this_machine();
                self.join_network().map_err(Error::isolation)?;
                unshare(UnshareFlags::NEWPID).map_err(Error::isolation)?;
                Ok(Prepared::Build { sandbox, sockets })
            }
            Place::Beside { pid } => self.prepare_running(*pid).map_err(Error::start),
        }
    }

    fn prepare_running(&self, pid: i32) -> io::Result<Prepared<'_>> {
        let open = |kind: &str| {
            File::open(format!("/proc/{pid}/ns/{kind}")).during("finding the container")
        };
        let processes = open("pid")?;
        let namespaces = ["ipc", "uts", "mnt", "user"]
            .into_iter()
            .map(open)
            .collect::<io::Result<_>>()?;
        self.join_network()?;
        join(&processes)?;
        Ok(Prepared::Join { namespaces })
    }

    fn join_network(&self) -> io::Result<()> {
        let user = File::open(&self.outer_user).during("opening the user namespace")?;
        let network = File::open(&self.network).during("opening the network namespace")?;
        join(&user)?;
        join(&network)
    }
}

impl Prepared<'_> {
    /// The child's part, before it becomes the program.
    pub(crate) fn enter(self, command: &Command) -> Result<(), Error> {
        match self {
            Self::Build { sandbox, sockets } => {
                // Keep this machine's `/proc` open for the writes below, as the sandbox's own is
                // read-only.
                let proc = File::open("/proc").map_err(Error::isolation)?;
                let own = UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS;
                unshare(own).map_err(Error::isolation)?;
                rustix::system::sethostname(sandbox.hostname.as_bytes()).map_err(Error::start)?;
                root::build(sandbox, &sockets, command.directory.as_deref())?;
                new_user_namespace(&proc, sandbox.user, sandbox.group).map_err(Error::isolation)?;
                // A further user namespace would give back the capability that is dropped below.
                // Not every `/proc` allows this setting.
                let _ = write_at(&proc, "sys/user/max_user_namespaces", "0");
            }
            Self::Join { namespaces } => {
                namespaces.iter().try_for_each(join).map_err(Error::start)?
            }
        }
        // Without `CAP_SYS_ADMIN` the program cannot mount, and without new privileges no setuid
        // program can give that back.
        thread::remove_capability_from_bounding_set(CapabilitySet::SYS_ADMIN)
            .map_err(Error::isolation)?;
        thread::set_no_new_privs(true).map_err(Error::isolation)
    }
}

/// Enters a new user namespace, in which the present user and group go by the given numbers.
pub(crate) fn new_user_namespace(proc: &File, user: u32, group: u32) -> io::Result<()> {
    let outer_user = rustix::process::geteuid().as_raw();
    let outer_group = rustix::process::getegid().as_raw();
    unshare(UnshareFlags::NEWUSER)?;
    // The kernel lets an ordinary user map a group only once `setgroups` is forbidden.
    write_at(proc, "self/setgroups", "deny")?;
    write_at(proc, "self/uid_map", &format!("{user} {outer_user} 1"))?;
    write_at(proc, "self/gid_map", &format!("{group} {outer_group} 1"))
}

/// Writes to a file under `/proc`.
pub(crate) fn write_at(proc: &File, path: impl AsRef<Path>, text: &str) -> io::Result<()> {
    let path = path.as_ref();
    let step = format!("writing /proc/{}", path.display());
    let file = rustix::fs::openat(proc, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
        .during(&step)?;
    File::from(file).write_all(text.as_bytes()).during(&step)
}

pub(crate) fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    let step = if namespaces == UnshareFlags::NEWUSER {
        "making a user namespace"
    } else {
        "making a namespace"
    };
    // SAFETY: only unsharing the table of file descriptors is unsafe, and no caller asks for that.
    unsafe { thread::unshare_unsafe(namespaces) }.during(step)
}

pub(crate) fn join(namespace: &File) -> io::Result<()> {
    thread::move_into_link_name_space(namespace.as_fd(), None).during("entering a namespace")
}
