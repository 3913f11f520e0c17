//! A private network for sandboxes, with no way out.
//!
//! A network namespace is a network stack of its own, with its own links, addresses and ports. Each
//! [`Interface`] is such a namespace with one address. It is wired to a hub namespace by a veth
//! pair, which is a virtual cable with one end in each. The hub routes between interfaces, and
//! takes every other address for its own. So the runtime can [`listen`](Fabric::listen) at any
//! address, and a connection to one where it does not is refused at once.
//!
//! A helper process, the holder (`holder`), owns the namespaces and configures them (`netlink`). It
//! makes sockets in them, and hands those over.

mod holder;
mod netlink;

use std::{
    collections::HashMap,
    io::{self, IoSliceMut, Read},
    mem::MaybeUninit,
    net::{Ipv4Addr, SocketAddr},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::Child,
    sync::{Arc, Weak},
};

pub(crate) use holder::hold;
use holder::{Answer, Request};
use parking_lot::Mutex;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use crate::{
    Datagrams, Error, Listener, Stream, Supervisor,
    linux::helper::{self, Role},
};

/// The network. Clones are the same one.
#[derive(Clone)]
pub struct Fabric(Arc<Inner>);

struct Inner {
    supervisor: Supervisor,
    holder: Child,
    socket: Mutex<UnixStream>,
    interfaces: Mutex<HashMap<Ipv4Addr, Weak<Interface>>>,
}

/// One address on the fabric, with its own ports and its own loopback.
pub struct Interface {
    fabric: Fabric,
    address: Ipv4Addr,
    /// The holder's descriptor of the namespace.
    namespace: i32,
}

impl Fabric {
    /// Makes the network. The error says what the system refuses.
    pub fn new(supervisor: &Supervisor) -> Result<Self, Error> {
        let (holder, socket) = helper::start(Role::Holder, None).map_err(Error::isolation)?;
        let socket = Mutex::new(socket);
        let fabric = Inner {
            supervisor: supervisor.clone(),
            holder,
            socket,
            interfaces: Mutex::default(),
        };
        let fabric = Self(Arc::new(fabric));
        fabric.ask(&Request::Begin).map_err(Error::isolation)?;
        Ok(fabric)
    }

    /// The interface at `address`, which is made unless someone still has it.
    pub fn attach(&self, address: Ipv4Addr) -> Result<Arc<Interface>, Error> {
        if let Some(interface) = self.find(address) {
            return Ok(interface);
        }
        let (namespace, _) = self
            .ask(&Request::Attach { address })
            .map_err(Error::isolation)?;
        let interface = Arc::new(Interface {
            fabric: self.clone(),
            address,
            namespace,
        });
        self.0
            .interfaces
            .lock()
            .insert(address, Arc::downgrade(&interface));
        Ok(interface)
    }

    /// The interface at `address`, if there is one.
    pub fn find(&self, address: Ipv4Addr) -> Option<Arc<Interface>> {
        self.0.interfaces.lock().get(&address)?.upgrade()
    }

    /// Takes the TCP connections to `address`, which may be any. If an interface has it, they are
    /// taken there.
    pub fn listen(&self, address: Ipv4Addr, port: u16) -> io::Result<Listener> {
        let namespace = self.find(address).map(|interface| interface.namespace);
        let socket = self.socket(&Request::Tcp { namespace })?;
        Listener::bind(
            self.0.supervisor.wake_flag(),
            socket,
            (address, port).into(),
        )
    }

    /// Takes the UDP datagrams to `address`, which no interface has.
    pub fn listen_for_datagrams(&self, address: Ipv4Addr, port: u16) -> io::Result<Datagrams> {
        Datagrams::bind(
            self.0.supervisor.wake_flag(),
            self.socket(&Request::Udp)?,
            (address, port).into(),
        )
    }

    fn socket(&self, request: &Request) -> io::Result<OwnedFd> {
        let (_, socket) = self.ask(request)?;
        socket.ok_or_else(|| io::Error::other("no socket came: too many files may be open"))
    }

    /// Blocks until the holder has answered, which takes microseconds and no virtual time.
    fn ask(&self, request: &Request) -> io::Result<(i32, Option<OwnedFd>)> {
        let holder = self.0.socket.lock();
        helper::send(&*holder, request)?;
        // A descriptor comes with the first byte.
        let mut first = [0];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        rustix::io::retry_on_intr(|| {
            recvmsg(
                &*holder,
                &mut [IoSliceMut::new(&mut first)],
                &mut attached,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        let socket = attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        match helper::receive(first.chain(&*holder))? {
            Answer::Done { namespace } => Ok((namespace, socket)),
            Answer::Failed { cause } => Err(io::Error::other(cause)),
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let _ = self.socket.get_mut().shutdown(std::net::Shutdown::Both);
        let _ = self.holder.wait();
    }
}

impl Interface {
    /// Its address.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// Connects to `to` from inside, where loopback addresses are the interface's own.
    pub async fn connect(&self, to: SocketAddr) -> io::Result<Stream> {
        let socket = self.fabric.socket(&Request::Tcp {
            namespace: Some(self.namespace),
        })?;
        Stream::connect(self.fabric.0.supervisor.wake_flag(), socket, to).await
    }

    /// Lets it reach other interfaces, or drops what it sends to them. The runtime's listeners stay
    /// in its reach.
    pub fn set_routed(&self, routed: bool) -> io::Result<()> {
        self.fabric
            .ask(&Request::Route {
                namespace: self.namespace,
                routed,
            })
            .map(drop)
    }

    pub(crate) fn user_namespace(&self) -> PathBuf {
        format!("/proc/{}/ns/user", self.fabric.0.holder.id()).into()
    }

    pub(crate) fn network_namespace(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", self.fabric.0.holder.id(), self.namespace).into()
    }
}

impl Drop for Interface {
    fn drop(&mut self) {
        self.fabric.0.interfaces.lock().remove(&self.address);
        let _ = self.fabric.ask(&Request::Detach {
            namespace: self.namespace,
        });
    }
}
