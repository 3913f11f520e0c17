//! The holder: the process that owns the fabric's namespaces, and acts in them on request.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, IoSlice},
    mem::MaybeUninit,
    net::Ipv4Addr,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::{
    net::{AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketType, sendmsg, socket},
    thread::UnshareFlags,
};
use serde::{Deserialize, Serialize};

use super::netlink::{LOOPBACK, Netlink};
use crate::linux::{
    helper,
    sandbox::{join, new_user_namespace, unshare, write_at},
};

/// The number of `eth0`, in an interface's namespace.
const ETH0: u32 = 2;

/// A namespace goes by the holder's descriptor of it. Where there is none, the hub is meant.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Begin,
    Attach { address: Ipv4Addr },
    Detach { namespace: i32 },
    Route { namespace: i32, routed: bool },
    Tcp { namespace: Option<i32> },
    Udp,
}

/// The namespace that `Attach` made, or why a request failed. A socket travels beside it.
pub(super) type Answer = Result<i32, String>;

/// The whole life of the holder.
pub(crate) fn hold(parent: UnixStream) -> io::Result<()> {
    let mut hub = Hub::new();
    loop {
        let request = helper::receive(&parent)?;
        let done = hub.as_mut().map_err(|error| error.to_string());
        let done = done.and_then(|hub| hub.serve(request).map_err(|error| error.to_string()));
        let (answer, socket): (Answer, _) = match done {
            Ok((number, socket)) => (Ok(number), socket),
            Err(why) => (Err(why), None),
        };
        let sockets: Vec<_> = socket.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(&parent, &[IoSlice::new(&helper::encode(&answer)?)], &mut attached, SendFlags::NOSIGNAL)?;
    }
}

struct Hub {
    proc: File,
    namespace: File,
    netlink: Netlink,
    spokes: HashMap<i32, Spoke>,
    last_link: u32,
}

struct Spoke {
    namespace: File,
    address: Ipv4Addr,
    /// The number of the veth's end in the hub.
    link: u32,
}

fn link_name(link: u32) -> String {
    format!("veth{link}")
}

/// Moves into a new network namespace whose loopback is up.
fn new_namespace(proc: &File) -> io::Result<(File, Netlink)> {
    unshare(UnshareFlags::NEWNET)?;
    let netlink = Netlink::open()?;
    netlink.set_up(LOOPBACK)?;
    write_at(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // Closed connections linger for a real minute, which on virtual time is long enough to use up every port.
    write_at(proc, "sys/net/ipv4/tcp_max_tw_buckets", "0")?;
    Ok((File::open("/proc/self/ns/net")?, netlink))
}

impl Hub {
    fn new() -> io::Result<Self> {
        let proc = File::open("/proc")?;
        new_user_namespace(&proc, 0, 0)?;
        let (namespace, netlink) = new_namespace(&proc)?;
        netlink.take_every_address()?;
        write_at(&proc, "sys/net/ipv4/ip_forward", "1")?;
        Ok(Self { proc, namespace, netlink, spokes: HashMap::new(), last_link: 100 })
    }

    fn serve(&mut self, request: Request) -> io::Result<(i32, Option<OwnedFd>)> {
        let new_socket = |kind| Ok((0, Some(socket(AddressFamily::INET, kind, None)?)));
        let done = match request {
            Request::Begin => Ok((0, None)),
            Request::Attach { address } => self.attach(address).map(|namespace| (namespace, None)),
            Request::Detach { namespace } => self.detach(namespace).map(|()| (0, None)),
            Request::Route { namespace, routed } => self.route(namespace, routed).map(|()| (0, None)),
            Request::Tcp { namespace: Some(namespace) } => {
                join(&self.spoke(namespace)?.namespace).and_then(|()| new_socket(SocketType::STREAM))
            }
            Request::Tcp { namespace: None } => new_socket(SocketType::STREAM),
            Request::Udp => new_socket(SocketType::DGRAM),
        };
        join(&self.namespace)?;
        done
    }

    fn spoke(&self, namespace: i32) -> io::Result<&Spoke> {
        self.spokes.get(&namespace).ok_or_else(|| io::Error::other("no such interface"))
    }

    fn attach(&mut self, address: Ipv4Addr) -> io::Result<i32> {
        let (namespace, inside) = new_namespace(&self.proc)?;
        self.last_link += 1;
        let link = self.last_link;
        let descriptor = namespace.as_raw_fd();
        self.netlink.add_veth(link, &link_name(link), ETH0, descriptor)?;
        inside.set_up(ETH0)?;
        inside.add_address(ETH0, address)?;
        inside.add_default_route(ETH0)?;
        self.netlink.add_host_route(link, address)?;
        self.spokes.insert(descriptor, Spoke { namespace, address, link });
        Ok(descriptor)
    }

    /// The kernel removes the namespace and its veth in its own time, which is quicker than asking for it.
    fn detach(&mut self, namespace: i32) -> io::Result<()> {
        let Some(spoke) = self.spokes.remove(&namespace) else { return Ok(()) };
        self.netlink.remove_host_route(spoke.link, spoke.address)
    }

    fn route(&self, namespace: i32, routed: bool) -> io::Result<()> {
        let setting = format!("sys/net/ipv4/conf/{}/forwarding", link_name(self.spoke(namespace)?.link));
        write_at(&self.proc, setting, if routed { "1" } else { "0" })
    }
}
