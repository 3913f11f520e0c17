//! Starts programs, on real or on virtual time.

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
        keeper::Order,
        process::Reports,
        sandbox::{Isolation, Place},
    },
    output::Output,
};

/// Starts programs for one tokio runtime, which needs its I/O driver. Clones are the same supervisor.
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

    /// Tries what virtual time needs of the system. The error says what it refuses, and how to allow that.
    pub fn check_virtual_time() -> Result<(), Error> {
        Lockstep::check_permission()
    }

    /// A supervisor whose programs keep the time of a paused runtime, which reads `epoch` when that runtime starts.
    ///
    /// It keeps one file in `scratch`. Call this before the runtime's thread is started, from the thread that starts
    /// it, and pass the runtime's builder to [`attach`](Self::attach). The error says what the system refuses.
    pub fn on_virtual_time(epoch: SystemTime, scratch: &Path) -> Result<Self, Error> {
        Ok(Self::new(Time::Virtual(Box::new(Lockstep::new(epoch, scratch)?))))
    }

    fn new(time: Time) -> Self {
        // Each thread, connection and mount point takes descriptors. Runtimes, too, give containers a high limit.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        Self(Arc::new(time))
    }

    /// Makes a single-threaded, paused runtime wait for the programs before it moves its clock.
    pub fn attach(&self, runtime: &mut tokio::runtime::Builder) {
        self.attach_after(runtime, || false);
    }

    /// As [`attach`](Self::attach), but `finds_work` comes first whenever the runtime is idle. If it says that it has woken
    /// a task, the programs wait for the next time.
    pub fn attach_after(&self, runtime: &mut tokio::runtime::Builder, finds_work: fn() -> bool) {
        runtime.enable_io();
        let supervisor = self.clone();
        runtime.on_thread_park(move || {
            if !finds_work() {
                supervisor.lockstep().into_iter().for_each(Lockstep::before_park);
            }
        });
        let supervisor = self.clone();
        runtime.on_thread_unpark(move || supervisor.lockstep().into_iter().for_each(Lockstep::after_park));
    }

    /// Says that a program may have been woken, so that time stands until it is idle again.
    pub fn touch(&self) {
        self.lockstep().into_iter().for_each(Lockstep::touch);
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
            sandbox.mounts.push(Mount::read_only(lockstep.page_path(), PAGE_IN_SANDBOX).writable(true));
        }
        let isolation = Isolation::new(&interface, Place::New(sandbox));
        self.start(name, command, Some((isolation, interface))).await
    }

    /// Waits until every program is gone. Call it when the runtime has been dropped and its thread has ended.
    pub fn finish(&self) {
        match &*self.0 {
            Time::Real(keepers) => keepers.lock().drain(..).for_each(|mut keeper| _ = keeper.wait()),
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
        let order = Order { command, isolation, on_virtual_time: self.lockstep().is_some() };
        let handle = Handle { supervisor: self.clone(), name: name.to_owned(), keeper: Weak::new(), pid: 0, interface };
        self.start_keeper(&order, handle).map_err(Error::start)?.started().await
    }

    fn start_keeper(&self, order: &Order, mut handle: Handle) -> io::Result<Process> {
        let (printed, print) = io::pipe()?;
        let (keeper, socket) = helper::start(Role::Keeper, Some(print.into()))?;
        let fault = Arc::new(AtomicI32::new(0));
        match &*self.0 {
            Time::Real(keepers) => {
                let mut keepers = keepers.lock();
                keepers.retain_mut(|earlier| matches!(earlier.try_wait(), Ok(None)));
                keepers.push(keeper);
            }
            Time::Virtual(lockstep) => lockstep.trace(&keeper, &handle.name, order.isolation.is_some(), &fault)?,
        }
        helper::send(&socket, order)?;
        socket.set_nonblocking(true)?;
        let keeper = Reports { socket: Arc::new(UnixStream::from_std(socket)?), received: Vec::new() };
        handle.keeper = Arc::downgrade(&keeper.socket);
        let output = Output::new(pipe::Receiver::from_owned_fd(printed.into())?, self.clone());
        Ok(Process { keeper, output, handle, fault })
    }

    fn lockstep(&self) -> Option<&Lockstep> {
        match &*self.0 {
            Time::Real(_) => None,
            Time::Virtual(lockstep) => Some(lockstep),
        }
    }
}
