//! This crate on a system that is not Linux: programs run beside this one, in real time, and never
//! in a sandbox.
//!
//! A program's process group is killed with its handle, but nothing can follow one that leaves that
//! group.

#![allow(missing_docs, reason = "the modules for Linux document the same items")]

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::SystemTime,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::unix::pipe;

use crate::{
    Command, Datagrams, Error, Listener, Notice, Sandbox, Stream, output::Output, wake::WakeFlag,
};

const NEEDS_LINUX: &str = "it needs Linux";

#[derive(Clone)]
pub struct Supervisor(());

pub struct Process {
    child: tokio::process::Child,
    group: Option<Pid>,
    output: Output,
}

#[derive(Clone)]
pub struct Handle(Option<Pid>);

impl Supervisor {
    pub fn on_real_time() -> Self {
        Self(())
    }

    pub fn check_virtual_time() -> Result<(), Error> {
        Err(Error::VirtualTime(NEEDS_LINUX.into()))
    }

    pub fn on_virtual_time(_: SystemTime, _: &Path) -> Result<Self, Error> {
        Self::check_virtual_time().map(Self)
    }

    pub fn attach(&self, _: &mut tokio::runtime::Builder) {}

    pub fn attach_after(&self, _: &mut tokio::runtime::Builder, _: fn() -> bool) {}

    pub fn touch(&self) {}

    pub(crate) fn wake_flag(&self) -> WakeFlag {
        WakeFlag::default()
    }

    pub fn finish(&self) {}

    pub async fn next_notice(&self) -> Notice {
        std::future::pending().await
    }

    pub async fn spawn(&self, _: &str, command: Command) -> Result<Process, Error> {
        let start = || {
            let (printed, print) = io::pipe()?;
            let mut process = tokio::process::Command::new(&command.program);
            for name in &command.unset {
                process.env_remove(name);
            }
            if let Some(directory) = &command.directory {
                process.current_dir(directory);
            }
            process
                .args(&command.args)
                .envs(&command.env)
                .process_group(0);
            let child = process
                .stdin(Stdio::null())
                .stdout(print.try_clone()?)
                .stderr(print)
                .spawn()?;
            let group = child.id().and_then(|id| Pid::from_raw(id as i32));
            let output = Output::new(
                pipe::Receiver::from_owned_fd(printed.into())?,
                self.wake_flag(),
            );
            io::Result::Ok(Process {
                child,
                group,
                output,
            })
        };
        start().map_err(Error::start)
    }

    pub async fn spawn_isolated(
        &self,
        _: &str,
        _: Command,
        _: Sandbox,
        _: Arc<Interface>,
    ) -> Result<Process, Error> {
        Err(Error::isolation(NEEDS_LINUX))
    }
}

impl Process {
    pub async fn follow(&mut self, log: impl FnMut(&str)) -> i32 {
        use std::os::unix::process::ExitStatusExt;
        let status = self.output.follow_until(self.child.wait(), log).await.ok();
        status
            .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)))
            .unwrap_or(128)
    }

    pub fn handle(&self) -> Handle {
        Handle(self.group)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(group) = self.group {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Handle {
    pub fn terminate(&self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::TERM);
        }
    }

    pub async fn exec(&self, _: Command) -> Result<Process, Error> {
        Err(Error::isolation(NEEDS_LINUX))
    }
}

/// Declares a type of which there is no value, and its methods, which can therefore never be
/// called.
macro_rules! absent {
    ($name:ident { $([$($qualifier:ident)?] $method:ident($($argument:ty),*) -> $result:ty;)* }) => {
        #[derive(Clone, Debug)]
        pub enum $name {}

        impl $name {
            $(pub $($qualifier)? fn $method(&self, $(_: $argument),*) -> $result { match *self {} })*
        }
    };
}

absent!(Fabric {
    [] attach(Ipv4Addr) -> Result<Arc<Interface>, Error>;
    [] find(Ipv4Addr) -> Option<Arc<Interface>>;
    [] listen(Ipv4Addr, u16) -> io::Result<Listener>;
    [] listen_for_datagrams(Ipv4Addr, u16) -> io::Result<Datagrams>;
});
absent!(Interface {
    [async] connect(SocketAddr) -> io::Result<Stream>;
    [] set_routed(bool) -> io::Result<()>;
});
absent!(Watcher {
    [] watch(&Arc<Folder>) -> io::Result<()>;
    [async] changes() -> io::Result<BTreeSet<(PathBuf, PathBuf)>>;
});
absent!(Folder {
    [] path() -> &Path;
    [] locate(impl AsRef<Path>) -> io::Result<PathBuf>;
    [] open(impl AsRef<Path>) -> io::Result<File>;
    [] read(impl AsRef<Path>) -> io::Result<Vec<u8>>;
    [] write(impl AsRef<Path>, impl Read, u32) -> io::Result<u64>;
    [] make_folders(impl AsRef<Path>) -> io::Result<()>;
    [] link(impl AsRef<Path>, impl AsRef<Path>) -> io::Result<()>;
    [] hard_link(&Path, &Path) -> io::Result<()>;
    [] remove(impl AsRef<Path>) -> io::Result<()>;
    [] list(impl AsRef<Path>) -> io::Result<Vec<(PathBuf, bool)>>;
});

impl Fabric {
    pub fn new(_: &Supervisor) -> Result<Self, Error> {
        Err(Error::isolation(NEEDS_LINUX))
    }
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        Err(io::Error::other(NEEDS_LINUX))
    }
}

impl Folder {
    pub fn create(_: impl Into<PathBuf>) -> io::Result<Self> {
        Err(io::Error::other(NEEDS_LINUX))
    }
}
