//! Sockets between the runtime and its programs.
//!
//! They wrap tokio's sockets, and add two things for virtual time. Each use tells the supervisor
//! that a program may have been woken. And no data is held back in the kernel, where it would wait
//! for a real timer while the virtual clock jumps.

use std::{
    io,
    net::SocketAddr,
    os::fd::{AsFd, OwnedFd},
    pin::Pin,
    task::{Context, Poll},
};

use rustix::net::sockopt;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpSocket, TcpStream, UdpSocket},
};

use crate::wake::WakeFlag;

/// Stops a TCP socket from holding data back. The kernel's timers keep real time, in which both
/// ends would look idle.
pub(crate) fn send_at_once(socket: impl AsFd) {
    // Both fail, harmlessly, on a socket that is not TCP's.
    if sockopt::set_tcp_nodelay(&socket, true).is_ok() {
        // Unlike BBR, the congestion control Reno does not pace its packets with timers. Every user
        // may choose it.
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
    wake_flag: WakeFlag,
}

impl Stream {
    pub(crate) async fn connect(
        wake_flag: WakeFlag,
        socket: OwnedFd,
        to: SocketAddr,
    ) -> io::Result<Self> {
        wake_flag.raise();
        Ok(Self {
            socket: tcp(socket)?.connect(to).await?,
            wake_flag,
        })
    }

    /// Raises the flag if an operation has made progress, which the program may notice.
    fn raise_if_ready<T>(&self, poll: Poll<T>) -> Poll<T> {
        if poll.is_ready() {
            self.wake_flag.raise();
        }
        poll
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.socket).poll_read(cx, buffer);
        self.raise_if_ready(poll)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.raise_if_ready(poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let poll = Pin::new(&mut self.socket).poll_shutdown(cx);
        self.raise_if_ready(poll)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.wake_flag.raise();
    }
}

/// A TCP port that programs connect to.
pub struct Listener {
    socket: TcpListener,
    wake_flag: WakeFlag,
}

impl Listener {
    pub(crate) fn bind(
        wake_flag: WakeFlag,
        socket: OwnedFd,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let socket = tcp(socket)?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self {
            socket: socket.listen(1024)?,
            wake_flag,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// The next connection, and where it comes from.
    pub async fn accept(&self) -> io::Result<(Stream, SocketAddr)> {
        let (socket, peer) = self.socket.accept().await?;
        Ok((
            Stream {
                socket,
                wake_flag: self.wake_flag.clone(),
            },
            peer,
        ))
    }
}

/// A UDP port that programs send to.
pub struct Datagrams {
    socket: UdpSocket,
    wake_flag: WakeFlag,
}

impl Datagrams {
    #[cfg(target_os = "linux")]
    pub(crate) fn bind(
        wake_flag: WakeFlag,
        socket: OwnedFd,
        address: SocketAddr,
    ) -> io::Result<Self> {
        rustix::net::bind(&socket, &address)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self {
            socket: UdpSocket::from_std(socket.into())?,
            wake_flag,
        })
    }

    /// Fills `buffer` with the next datagram, and gives its length and sender.
    pub async fn receive(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.socket.recv_from(buffer).await
    }

    /// Sends one datagram.
    pub async fn send(&self, bytes: &[u8], to: SocketAddr) -> io::Result<()> {
        self.socket.send_to(bytes, to).await?;
        self.wake_flag.raise();
        Ok(())
    }
}
