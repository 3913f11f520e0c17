//! The holder: the helper process that owns the fabric's namespaces, and acts in them on request.
//!
//! It starts in a new user namespace, where it counts as root and so may make network namespaces
//! and links. The hub is the first of those, and each interface is a spoke. A socket stays in the
//! namespace in which it was made. So the holder enters a namespace, makes a socket there, and
//! passes the descriptor to its parent over their Unix socket (`SCM_RIGHTS`).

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
    net::{
        AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketType, sendmsg,
        socket,
    },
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

/// What the parent asks for. It names a namespace by the number of the holder's descriptor of it.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Nothing but an answer, which tells whether the hub could be made.
    Begin,
    /// A new namespace with this address, wired to the hub.
    Attach {
        address: Ipv4Addr,
    },
    Detach {
        namespace: i32,
    },
    /// Whether the hub forwards what this namespace sends to the others.
    Route {
        namespace: i32,
        routed: bool,
    },
    /// A TCP socket in a namespace, or else in the hub.
    Tcp {
        namespace: Option<i32>,
    },
    /// A UDP socket in the hub.
    Udp,
}

/// How a request went. A socket travels beside the answer.
#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    /// `namespace` is the one that `Attach` made, and otherwise 0.
    Done {
        namespace: i32,
    },
    Failed {
        cause: String,
    },
}

/// The whole life of the holder.
pub(crate) fn hold(parent: UnixStream) -> io::Result<()> {
    let mut hub = Hub::new();
    loop {
        let request = helper::receive(&parent)?;
        let served = match &mut hub {
            Ok(hub) => hub.serve(request),
            Err(error) => Err(io::Error::other(error.to_string())),
        };
        match served {
            Ok((namespace, socket)) => reply(&parent, &Answer::Done { namespace }, socket)?,
            Err(error) => reply(
                &parent,
                &Answer::Failed {
                    cause: error.to_string(),
                },
                None,
            )?,
        }
    }
}

fn reply(parent: &UnixStream, answer: &Answer, socket: Option<OwnedFd>) -> io::Result<()> {
    let sockets: Vec<_> = socket.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    attached.push(SendAncillaryMessage::ScmRights(&sockets));
    sendmsg(
        parent,
        &[IoSlice::new(&helper::encode(answer)?)],
        &mut attached,
        SendFlags::NOSIGNAL,
    )?;
    Ok(())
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
    // Any user may listen on any port, as in a pod.
    write_at(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0")?;
    // Closed connections linger for a real minute, which on virtual time is long enough to use up
    // every port.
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
        Ok(Self {
            proc,
            namespace,
            netlink,
            spokes: HashMap::new(),
            last_link: 100,
        })
    }

    fn serve(&mut self, request: Request) -> io::Result<(i32, Option<OwnedFd>)> {
        let new_socket = |kind| Ok((0, Some(socket(AddressFamily::INET, kind, None)?)));
        let done = match request {
            Request::Begin => Ok((0, None)),
            Request::Attach { address } => self.attach(address).map(|namespace| (namespace, None)),
            Request::Detach { namespace } => self.detach(namespace).map(|()| (0, None)),
            Request::Route { namespace, routed } => {
                self.route(namespace, routed).map(|()| (0, None))
            }
            Request::Tcp {
                namespace: Some(namespace),
            } => join(&self.spoke(namespace)?.namespace)
                .and_then(|()| new_socket(SocketType::STREAM)),
            Request::Tcp { namespace: None } => new_socket(SocketType::STREAM),
            Request::Udp => new_socket(SocketType::DGRAM),
        };
        // The request may have taken this process into another namespace.
        join(&self.namespace)?;
        done
    }

    fn spoke(&self, namespace: i32) -> io::Result<&Spoke> {
        self.spokes
            .get(&namespace)
            .ok_or_else(|| io::Error::other("no such interface"))
    }

    fn attach(&mut self, address: Ipv4Addr) -> io::Result<i32> {
        let (namespace, inside) = new_namespace(&self.proc)?;
        self.last_link += 1;
        let link = self.last_link;
        let descriptor = namespace.as_raw_fd();
        self.netlink
            .add_veth(link, &link_name(link), ETH0, descriptor)?;
        inside.set_up(ETH0)?;
        inside.add_address(ETH0, address)?;
        inside.add_default_route(ETH0)?;
        self.netlink.add_host_route(link, address)?;
        self.spokes.insert(
            descriptor,
            Spoke {
                namespace,
                address,
                link,
            },
        );
        Ok(descriptor)
    }

    /// Removes only the route. The kernel removes the namespace and its veth pair later by itself,
    /// which is quicker than asking for that.
    fn detach(&mut self, namespace: i32) -> io::Result<()> {
        let Some(spoke) = self.spokes.remove(&namespace) else {
            return Ok(());
        };
        self.netlink.remove_host_route(spoke.link, spoke.address)
    }

    fn route(&self, namespace: i32, routed: bool) -> io::Result<()> {
        let setting = format!(
            "sys/net/ipv4/conf/{}/forwarding",
            link_name(self.spoke(namespace)?.link)
        );
        write_at(&self.proc, setting, if routed { "1" } else { "0" })
    }
}
