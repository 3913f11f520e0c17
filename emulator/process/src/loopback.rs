//! Sockets to programs that have no sandbox, and so share this machine's network.
//!
//! They are ordinary sockets on the loopback address, tied to the [`Supervisor`] of those programs.
//! The sockets of a sandboxed program come from its [`Fabric`](crate::Fabric) instead.

use std::{
    io,
    net::Ipv4Addr,
    os::fd::{AsFd, OwnedFd},
};

use tokio::net::TcpSocket;

use crate::{Listener, Stream, Supervisor};

impl Stream {
    /// Connects to a program that is on this machine's own network.
    pub async fn to_loopback(supervisor: &Supervisor, port: u16) -> io::Result<Self> {
        Self::connect(
            supervisor.wake_flag(),
            new_socket()?,
            (Ipv4Addr::LOCALHOST, port).into(),
        )
        .await
    }
}

impl Listener {
    /// Listens on a free port of this machine's loopback address.
    pub fn on_loopback(supervisor: &Supervisor) -> io::Result<Self> {
        Self::bind(
            supervisor.wake_flag(),
            new_socket()?,
            (Ipv4Addr::LOCALHOST, 0).into(),
        )
    }
}

fn new_socket() -> io::Result<OwnedFd> {
    TcpSocket::new_v4()?.as_fd().try_clone_to_owned()
}
