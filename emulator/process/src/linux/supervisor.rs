//! Starts programs, on real or on virtual time.
//!
//! For each program the supervisor starts a keeper, and sends it what to run. On virtual time it
//! first begins to trace the keeper, so that the program is traced from its first instruction. It
//! also installs the hooks through which the runtime waits for the programs before it moves its
//! clock.

use std::{
    io,
    path::Path,
    process::Child,
    sync::{Arc, Weak, atomic::AtomicI32},
    time::SystemTime,
};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{UnixStream, unix::pipe};

use crate::{
    Command, Error, Handle, Interface, Mount, Notice, Process, Sandbox,
    linux::{
        clock::{Lockstep, PAGE_IN_SANDBOX},
        helper::{self, Role},
        keeper::LaunchSpec,
        process::KeeperSocket,
        sandbox::{Isolation, Place},
    },
    output::Output,
    wake::WakeFlag,
};

/// Starts programs for one tokio runtime, which needs its I/O driver. Clones are the same
/// supervisor.
#[derive(Clone)]
pub struct Supervisor(Arc<Time>);

enum Time {
    /// With the keepers that have not been waited for.
    Real(Mutex<Vec<Child>>),
    Virtual(Box<Lockstep>),
}

impl Supervisor {
    /// A supervisor whose programs keep this machine's time.
    pub fn on_real_time() -> Self {
        Self::new(Time::Real(Mutex::default()))
    }

    /// Tries what virtual time needs of the system. The error says what it refuses, and how to
    /// allow that.
    pub fn check_virtual_time() -> Result<(), Error> {
        Lockstep::check_permission()
    }

    /// A supervisor whose programs keep the time of a paused runtime, which reads `epoch` when that
    /// runtime starts.
    ///
    /// It keeps one file in `scratch`. Call this before the runtime's thread is started, from the
    /// thread that starts it, and pass the runtime's builder to [`attach`](Self::attach). The error
    /// says what the system refuses.
    pub fn on_virtual_time(epoch: SystemTime, scratch: &Path) -> Result<Self, Error> {
        Ok(Self::new(Time::Virtual(Box::new(Lockstep::new(
            epoch, scratch,
        )?))))
    }

    fn new(time: Time) -> Self {
        // Each thread, connection and mount point takes descriptors. Container runtimes also raise
        // this limit for their containers.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
        Self(Arc::new(time))
    }

    /// Makes a single-threaded, paused runtime wait for the programs before it moves its clock.
    pub fn attach(&self, runtime: &mut tokio::runtime::Builder) {
        self.attach_after(runtime, || false);
    }

    /// As [`attach`](Self::attach), but calls `finds_work` first whenever the runtime is idle. If
    /// that says that it has woken a task, the programs are not served until the runtime is idle
    /// again.
    pub fn attach_after(&self, runtime: &mut tokio::runtime::Builder, finds_work: fn() -> bool) {
        runtime.enable_io();
        let supervisor = self.clone();
        runtime.on_thread_park(move || {
            let has_work = finds_work();
            if !has_work && let Some(lockstep) = supervisor.lockstep() {
                lockstep.before_park();
            }
        });
        let supervisor = self.clone();
        runtime.on_thread_unpark(move || {
            if let Some(lockstep) = supervisor.lockstep() {
                lockstep.after_park();
            }
        });
    }

    /// Says that a program may have been woken, so that time stands until it is idle again.
    pub fn touch(&self) {
        if let Some(lockstep) = self.lockstep() {
            lockstep.touch();
        }
    }

    /// The flag that [`touch`](Self::touch) raises, for a socket or a pipe to keep.
    pub(crate) fn wake_flag(&self) -> WakeFlag {
        self.lockstep()
            .map_or_else(WakeFlag::default, Lockstep::wake_flag)
    }

    /// Waits until a program does something that virtual time cannot be exact about.
    pub async fn next_notice(&self) -> Notice {
        match self.lockstep() {
            Some(lockstep) => lockstep.next_notice().await,
            None => std::future::pending().await,
        }
    }

    /// Starts `command` on this machine, with no isolation. Notices call it `name`.
    pub async fn spawn(&self, name: &str, command: Command) -> Result<Process, Error> {
        self.start(name, command, None).await
    }

    /// Starts `command` as the first process of a new sandbox, on the network of `interface`.
    pub async fn spawn_isolated(
        &self,
        name: &str,
        command: Command,
        mut sandbox: Sandbox,
        interface: Arc<Interface>,
    ) -> Result<Process, Error> {
        if let Some(lockstep) = self.lockstep() {
            sandbox
                .mounts
                .push(Mount::read_only(lockstep.page_path(), PAGE_IN_SANDBOX).writable(true));
        }
        let isolation = Isolation::new(&interface, Place::New(sandbox));
        self.start(name, command, Some((isolation, interface)))
            .await
    }

    /// Waits until every program is gone. Call it when the runtime has been dropped and its thread
    /// has ended.
    pub fn finish(&self) {
        match &*self.0 {
            Time::Real(keepers) => {
                for mut keeper in keepers.lock().drain(..) {
                    let _ = keeper.wait();
                }
            }
            Time::Virtual(lockstep) => lockstep.await_deaths(),
        }
    }

    pub(crate) async fn start(
        &self,
        name: &str,
        command: Command,
        isolation: Option<(Isolation, Arc<Interface>)>,
    ) -> Result<Process, Error> {
        let (isolation, interface) = isolation.unzip();
        let spec = LaunchSpec {
            command,
            isolation,
            on_virtual_time: self.lockstep().is_some(),
        };
        let handle = Handle {
            supervisor: self.clone(),
            name: name.to_owned(),
            keeper: Weak::new(),
            pid: 0,
            interface,
        };
        self.start_keeper(&spec, handle)
            .map_err(Error::start)?
            .started()
            .await
    }

    fn start_keeper(&self, spec: &LaunchSpec, mut handle: Handle) -> io::Result<Process> {
        let (printed, print) = io::pipe()?;
        let (keeper, socket) = helper::start(Role::Keeper, Some(print.into()))?;
        let fault = Arc::new(AtomicI32::new(0));
        match &*self.0 {
            Time::Real(keepers) => {
                let mut keepers = keepers.lock();
                // Collect the keepers that have ended, so that they do not pile up as zombies.
                keepers.retain_mut(|earlier| matches!(earlier.try_wait(), Ok(None)));
                keepers.push(keeper);
            }
            Time::Virtual(lockstep) => {
                lockstep.trace(&keeper, &handle.name, spec.isolation.is_some(), &fault)?
            }
        }
        helper::send(&socket, spec)?;
        socket.set_nonblocking(true)?;
        let keeper = KeeperSocket {
            socket: Arc::new(UnixStream::from_std(socket)?),
            received: Vec::new(),
        };
        handle.keeper = Arc::downgrade(&keeper.socket);
        let output = Output::new(
            pipe::Receiver::from_owned_fd(printed.into())?,
            self.wake_flag(),
        );
        Ok(Process {
            keeper,
            output,
            handle,
            fault,
        })
    }

    fn lockstep(&self) -> Option<&Lockstep> {
        match &*self.0 {
            Time::Real(_) => None,
            Time::Virtual(lockstep) => Some(lockstep),
        }
    }
}
