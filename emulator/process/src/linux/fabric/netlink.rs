//! The few `ip link`, `ip address` and `ip route` commands that the fabric needs, as netlink
//! messages.
//!
//! Netlink is the kind of socket through which programs configure the kernel's network, and it is
//! what `ip` uses. Speaking it directly means that the machine needs no such tool. Each request
//! waits for the kernel's acknowledgement.

use std::{io, net::Ipv4Addr, os::fd::OwnedFd};

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_route::{
    AddressFamily, RouteNetlinkMessage,
    address::{AddressAttribute, AddressMessage},
    link::{InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage},
    route::{RouteAddress, RouteAttribute, RouteMessage, RouteProtocol, RouteScope, RouteType},
};
use rustix::net::{self, RecvFlags, SendFlags, SocketType};

use crate::error::During;

/// The number of `lo`.
pub(super) const LOOPBACK: u32 = 1;
/// Both ends of each veth pair have this MAC address. So they need no ARP to look each other up,
/// whose timers keep real time.
const HARDWARE_ADDRESS: [u8; 6] = [2, 0, 0, 0, 0, 1];
const MTU: u32 = 65_000;

/// A socket to the kernel, which acts in the network namespace that it was opened in.
pub(super) struct Netlink(OwnedFd);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Ok(Self(
            net::socket(net::AddressFamily::NETLINK, SocketType::RAW, None)
                .during("opening netlink")?,
        ))
    }

    pub fn set_up(&self, link: u32) -> io::Result<()> {
        let mut message = LinkMessage::default();
        message.header.index = link;
        message.header.flags = LinkFlags::Up;
        message.header.change_mask = LinkFlags::Up;
        self.request(RouteNetlinkMessage::SetLink(message), 0)
            .during("bringing a link up")
    }

    /// Makes a veth pair. This end is up; the other is `eth0` in `namespace`, and down.
    pub fn add_veth(
        &self,
        link: u32,
        name: &str,
        peer_link: u32,
        namespace: i32,
    ) -> io::Result<()> {
        let end = |link: u32, name: &str, flags: LinkFlags| {
            let mut message = LinkMessage::default();
            message.header.index = link;
            message.header.flags = flags;
            message.header.change_mask = flags;
            message
                .attributes
                .push(LinkAttribute::IfName(name.to_owned()));
            message
                .attributes
                .push(LinkAttribute::Address(HARDWARE_ADDRESS.to_vec()));
            message.attributes.push(LinkAttribute::Mtu(MTU));
            message
        };
        let mut peer = end(peer_link, "eth0", LinkFlags::Noarp);
        peer.attributes.push(LinkAttribute::NetNsFd(namespace));
        let mut message = end(link, name, LinkFlags::Noarp | LinkFlags::Up);
        let info = vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ];
        message.attributes.push(LinkAttribute::LinkInfo(info));
        self.request(RouteNetlinkMessage::NewLink(message), NLM_F_CREATE)
            .during("making a veth pair")
    }

    pub fn add_address(&self, link: u32, address: Ipv4Addr) -> io::Result<()> {
        let mut message = AddressMessage::default();
        message.header.family = AddressFamily::Inet;
        message.header.prefix_len = 32;
        message.header.index = link;
        message
            .attributes
            .push(AddressAttribute::Local(address.into()));
        self.request(RouteNetlinkMessage::NewAddress(message), NLM_F_CREATE)
            .during("adding an address")
    }

    pub fn add_default_route(&self, link: u32) -> io::Result<()> {
        let mut message = route(link, None);
        message.header.table = libc::RT_TABLE_MAIN;
        self.add_route(message)
    }

    /// `ip route add local 0.0.0.0/0 dev lo`
    pub fn take_every_address(&self) -> io::Result<()> {
        let mut message = route(LOOPBACK, None);
        message.header.kind = RouteType::Local;
        message.header.scope = RouteScope::Host;
        self.add_route(message)
    }

    pub fn add_host_route(&self, link: u32, address: Ipv4Addr) -> io::Result<()> {
        self.add_route(route(link, Some(address)))
    }

    pub fn remove_host_route(&self, link: u32, address: Ipv4Addr) -> io::Result<()> {
        self.request(RouteNetlinkMessage::DelRoute(route(link, Some(address))), 0)
            .during("removing a route")
    }

    fn add_route(&self, route: RouteMessage) -> io::Result<()> {
        self.request(RouteNetlinkMessage::NewRoute(route), NLM_F_CREATE)
            .during("adding a route")
    }

    fn request(&self, request: RouteNetlinkMessage, flags: u16) -> io::Result<()> {
        let mut message = NetlinkMessage::from(request);
        message.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        net::send(&self.0, &bytes, SendFlags::empty())?;
        let mut answer = [0; 4096];
        let (length, _) = net::recv(&self.0, &mut answer[..], RecvFlags::empty())?;
        let answer = NetlinkMessage::<RouteNetlinkMessage>::deserialize(&answer[..length])
            .map_err(io::Error::other)?;
        match answer.payload {
            NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
            _ => Ok(()),
        }
    }
}

/// A route over `link`, to one address or to all. It is in the local table, where the longest
/// prefix decides between the hub's own addresses and those of the interfaces.
fn route(link: u32, destination: Option<Ipv4Addr>) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = AddressFamily::Inet;
    message.header.table = libc::RT_TABLE_LOCAL;
    message.header.protocol = RouteProtocol::Static;
    message.header.scope = RouteScope::Link;
    message.header.kind = RouteType::Unicast;
    message.attributes.push(RouteAttribute::Oif(link));
    if let Some(address) = destination {
        message.header.destination_prefix_length = 32;
        message
            .attributes
            .push(RouteAttribute::Destination(RouteAddress::Inet(address)));
    }
    message
}
