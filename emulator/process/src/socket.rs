//! Sockets between the runtime and its programs. Each use tells the supervisor that a program may have been woken.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll},
};

use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream, UdpSocket},
};

use crate::Supervisor;

/// Stops a TCP socket from holding data back. The kernel's timers keep real time, in which both ends would look idle.
pub(crate) fn send_at_once(socket: impl AsFd) {
    // Both fail, harmlessly, on a socket that is not TCP's.
    if sockopt::set_tcp_nodelay(&socket, true).is_ok() {
        // Unlike BBR, this does not pace its packets, and every user may choose it.
        #[cfg(target_os = "linux")]
        let _ = sockopt::set_tcp_congestion(&socket, "reno");
    }
}

fn tcp(socket: OwnedFd) -> io::Result<TcpSocket> {
    send_at_once(&socket);
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok(TcpSocket::from_std_stream(socket.into()))
}

/// A TCP connection with a program.
pub struct Stream {
    socket: TcpStream,
    supervisor: Supervisor,
}

impl Stream {
    /// Connects to a program that is on this machine's own network.
    pub async fn to_loopback(supervisor: &Supervisor, port: u16) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?.as_fd().try_clone_to_owned()?;
        Self::connect(supervisor, socket, (Ipv4Addr::LOCALHOST, port).into()).await
    }

    pub(crate) async fn connect(supervisor: &Supervisor, socket: OwnedFd, to: SocketAddr) -> io::Result<Self> {
        supervisor.touch();
        Ok(Self { socket: tcp(socket)?.connect(to).await?, supervisor: supervisor.clone() })
    }

    fn touching<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.supervisor.touch();
        }
        poll
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.socket).poll_read(cx, buffer);
        self.touching(poll)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.touching(poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.socket).poll_shutdown(cx);
        self.touching(poll)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.supervisor.touch();
    }
}

/// A TCP port that programs connect to.
pub struct Listener {
    socket: TcpListener,
    supervisor: Supervisor,
}

impl Listener {
    /// Listens on a free port of this machine's loopback address.
    pub fn on_loopback(supervisor: &Supervisor) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?.as_fd().try_clone_to_owned()?;
        Self::bind(supervisor, socket, (Ipv4Addr::LOCALHOST, 0).into())
    }

    pub(crate) fn bind(supervisor: &Supervisor, socket: OwnedFd, address: SocketAddr) -> io::Result<Self> {
        let socket = tcp(socket)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self { socket: socket.listen(1024)?, supervisor: supervisor.clone() })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The next connection, and where it comes from.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let (socket, peer) = self.socket.accept().await?;
        Ok((Stream { socket, supervisor: self.supervisor.clone() }, peer))
    }
}

/// A UDP port that programs send to.
pub struct Datagrams {
    socket: UdpSocket,
    supervisor: Supervisor,
}

impl Datagrams {
    #[cfg(target_os = "linux")]
    pub(crate) fn bind(supervisor: &Supervisor, socket: OwnedFd, address: SocketAddr) -> io::Result<Self> {
        rustix::net::bind(&socket, &address)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self { socket: UdpSocket::from_std(socket.into())?, supervisor: supervisor.clone() })
    }

    /// Fills `buffer` with the next datagram, and gives its length and sender.
    pub async fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.socket.recv_from(buffer).await
    }

    /// Sends one datagram.
    pub async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        self.socket.send_to(bytes, to).await?;
        self.supervisor.touch();
        Ok(())
    }
}
