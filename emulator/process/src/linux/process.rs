//! A program that has been started, as the runtime sees it.
//!
//! The runtime talks to the program's keeper over a socket, and never to the program itself. The
//! keeper reports the start and the exit code there. A byte from the runtime asks it to send
//! SIGTERM, and the end of the socket asks it to kill everything.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicI32, Ordering},
    },
};

use tokio::net::UnixStream;

use crate::{
    Command, Error, Interface, Supervisor,
    linux::{
        keeper::Report,
        sandbox::{Isolation, Place},
    },
    output::Output,
};

/// The exit code of a program that was killed.
const KILLED: i32 = 128 + libc::SIGKILL;

/// A running program. Dropping this kills it, with all that it started.
pub struct Process {
    pub(crate) keeper: KeeperSocket,
    pub(crate) output: Output,
    pub(crate) handle: Handle,
    /// The signal of a fault for which the tracer had to kill it, or 0.
    pub(crate) fault: Arc<AtomicI32>,
}

/// The socket to a keeper.
pub(crate) struct KeeperSocket {
    pub socket: Arc<UnixStream>,
    /// The part of a report that has arrived, kept here so that a wait can be cancelled.
    pub received: Vec<u8>,
}

/// A way to stop a [`Process`] or to run more programs beside it, which does not keep it alive.
#[derive(Clone)]
pub struct Handle {
    pub(crate) supervisor: Supervisor,
    pub(crate) name: String,
    pub(crate) keeper: Weak<UnixStream>,
    pub(crate) pid: i32,
    pub(crate) interface: Option<Arc<Interface>>,
}

impl Process {
    /// Waits until the keeper has set the program up.
    pub(crate) async fn started(mut self) -> Result<Self, Error> {
        match self.keeper.next().await {
            Ok(Report::Started { pid }) => {
                self.handle.pid = pid;
                Ok(self)
            }
            Ok(Report::Failed(error)) => Err(error),
            Ok(Report::Exited { .. }) | Err(_) => {
                Err(Error::start("its keeper ended before it started"))
            }
        }
    }

    /// Hands each line that it prints to `log`, and gives its exit code: 128 plus the number of a
    /// signal that ended it.
    ///
    /// Standard output and error come together. A program whose lines are not taken soon blocks.
    pub async fn follow(&mut self, log: impl FnMut(&str)) -> i32 {
        let report = self.output.follow_until(self.keeper.next(), log).await;
        let code = if let Ok(Report::Exited { code }) = report {
            code
        } else {
            KILLED
        };
        match self.fault.load(Ordering::Relaxed) {
            0 => code,
            signal => 128 + signal,
        }
    }

    /// See [`Handle`].
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }
}

impl KeeperSocket {
    async fn next(&mut self) -> io::Result<Report> {
        loop {
            let mut unread = self.received.as_slice();
            if let Ok(report) = crate::linux::helper::receive(&mut unread) {
                self.received = unread.to_vec();
                return Ok(report);
            }
            self.socket.readable().await?;
            match self.socket.try_read_buf(&mut self.received) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
        }
    }
}

impl Drop for KeeperSocket {
    /// Tells the keeper to end. Closing the socket is not enough: while another thread starts a
    /// program, that thread's child has a copy of every descriptor. The keeper would sleep on until
    /// that child's `exec`, and virtual time would jump meanwhile.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&*self.socket, rustix::net::Shutdown::Both);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.handle.supervisor.touch();
    }
}

impl Handle {
    /// Sends it SIGTERM. The first process of a sandbox ignores that unless it has a handler, as in
    /// any container.
    pub fn terminate(&self) {
        if let Some(keeper) = self.keeper.upgrade() {
            let _ = rustix::net::send(&*keeper, &[0], rustix::net::SendFlags::NOSIGNAL);
            self.supervisor.touch();
        }
    }

    /// Starts `command` in the same sandbox.
    pub async fn exec(&self, command: Command) -> Result<Process, Error> {
        let interface = self
            .interface
            .clone()
            .ok_or_else(|| Error::start("the process has no sandbox"))?;
        let isolation = Isolation::new(&interface, Place::Beside { pid: self.pid });
        self.supervisor
            .start(&self.name, command, Some((isolation, interface)))
            .await
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_keeper_sees_the_end_of_its_socket_while_a_copy_of_it_is_open() {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .unwrap();
        let _entered = runtime.enter();
        let (ours, mut keepers) = std::os::unix::net::UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        keepers.set_nonblocking(true).unwrap();
        let _copy = ours.try_clone().unwrap();

        drop(KeeperSocket {
            socket: Arc::new(UnixStream::from_std(ours).unwrap()),
            received: Vec::new(),
        });

        assert_eq!(keepers.read(&mut [0]).unwrap(), 0);
    }
}
