//! Replaces libc's `bind`, so that a linked program's fixed TCP port becomes a free one on
//! loopback.
//!
//! The program is not told, but its owner is, and routes the pod's traffic to the real address.
//! [`crate::linked`] decides which calls are a linked program's. Every other call goes to the
//! kernel unchanged.

#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::BorrowedFd,
};

use rustix::net::{SocketAddrAny, SocketType, getsockname, sockopt};

use crate::linked::ports;

/// # Safety
///
/// As for bind(2): `address` is valid for `length` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn bind(
    socket: c_int,
    address: *const libc::sockaddr,
    length: libc::socklen_t,
) -> c_int {
    let is_ip_address = !address.is_null()
        && (size_of::<libc::sockaddr_in>()..=size_of::<libc::sockaddr_in6>())
            .contains(&(length as usize));
    if let Some(on_bind) = ports::owner()
        && is_ip_address
        && socket >= 0
    {
        // SAFETY: the caller vouches for the address, whose length is within bounds.
        let wanted = unsafe { SocketAddrAny::read(address.cast(), length) };
        // SAFETY: the caller vouches for the descriptor, which is not negative.
        let socket = unsafe { BorrowedFd::borrow_raw(socket) };
        if let Ok(wanted) = SocketAddr::try_from(wanted)
            && let Some(real) = bind_elsewhere(socket, wanted)
        {
            on_bind(wanted.port(), real);
            return 0;
        }
    }
    // SAFETY: the caller's arguments go to the kernel unchanged.
    unsafe { libc::syscall(libc::SYS_bind, socket, address, length) as c_int }
}

/// Binds a free port of loopback in place of `wanted`, if that is a fixed TCP port of the pod
/// itself.
fn bind_elsewhere(socket: BorrowedFd<'_>, wanted: SocketAddr) -> Option<SocketAddr> {
    let is_own = wanted.ip().is_unspecified() || wanted.ip().is_loopback();
    if wanted.port() == 0 || !is_own || sockopt::socket_type(socket) != Ok(SocketType::STREAM) {
        return None;
    }
    let loopback: IpAddr = match wanted {
        SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
        SocketAddr::V6(_) if sockopt::ipv6_v6only(socket) == Ok(true) => Ipv6Addr::LOCALHOST.into(),
        // Containers often have no `::1`.
        SocketAddr::V6(_) => Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(),
    };
    rustix::net::bind(socket, &SocketAddr::new(loopback, 0)).ok()?;
    getsockname(socket).ok()?.try_into().ok()
}
