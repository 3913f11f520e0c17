//! The in-process way from every client to the API server.
//!
//! A [`Transport`] wraps the API server's tower Service, and opens a [`Connection`] for each
//! [`Identity`]. `connection` takes each request along its path. On that path `gate` orders it by
//! the seed, `request` classifies it, and `fault` decides whether anything goes wrong with it.
//! `watch` lets faults reach a response that is still streaming, and `service` offers a connection
//! to clients of other versions of kube. This file holds what all connections share: the faults in
//! force, the partitioned nodes and the counts of requests.

mod connection;
mod fault;
mod gate;
mod identity;
mod request;
mod service;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Weak},
};

pub use connection::Connection;
use connection::Link;
pub use fault::{Effect, Fault, FaultHandle};
pub use identity::Identity;
use parking_lot::Mutex;
pub use request::{RequestKind, Verb};
pub use service::ApiService;
use tower::BoxError;

use crate::{Clock, HttpService, Seed, TimeMode, wire::TokenRouter};

/// The way from every client in this process to the API server.
#[derive(Clone)]
pub struct Transport(Arc<Shared>);

struct Shared {
    service: HttpService,
    clock: Clock,
    /// Absent in real time, where the network has latency of its own.
    gate: Option<Arc<gate::Gate>>,
    state: Mutex<State>,
    /// Open once a client has asked for a kubeconfig.
    router: Mutex<Option<TokenRouter>>,
}

#[derive(Default)]
struct State {
    faults: fault::ActiveFaults,
    links: BTreeMap<u64, Weak<Link>>,
    next_link: u64,
    /// The nodes that are partitioned from the API server.
    cut_off: BTreeSet<String>,
    /// Whether the API server is down, as it is while its only node reboots.
    is_away: bool,
    requests: BTreeMap<RequestKind, u64>,
}

impl Transport {
    /// A transport to `service`, which must be authenticated as a user who may impersonate others.
    pub fn new(service: HttpService, clock: &Clock, seed: Seed) -> Self {
        let gate = (clock.mode() != TimeMode::Real).then(|| gate::Gate::new(seed));
        Self(Arc::new(Shared {
            service,
            clock: clock.clone(),
            gate,
            state: Mutex::default(),
            router: Mutex::default(),
        }))
    }

    /// Opens a connection as `identity`. Call it inside the runtime that will use it.
    pub fn connect(&self, identity: Identity) -> Connection {
        Connection::open(self.clone(), identity)
    }

    /// Puts a fault in force from now on.
    pub fn inject(&self, fault: Fault) -> FaultHandle {
        let handle = FaultHandle::default();
        self.0.clock.note_fault();
        if fault.may_hit_leases() {
            for link in self.links() {
                link.end_renewal();
            }
        }
        for link in self.links().iter().filter(|link| !link.identity.spared) {
            for watch in link
                .watches()
                .iter()
                .filter(|watch| fault.aims_at(&link.identity, &watch.request))
            {
                let was_hit = watch.disturb(&fault.effect);
                if was_hit {
                    handle.record_hit();
                }
            }
        }
        self.0.state.lock().faults.arm(fault, handle.clone());
        handle
    }

    /// Lifts every fault.
    pub fn heal(&self) {
        self.0.state.lock().faults = fault::ActiveFaults::default();
    }

    /// Cuts the clients [on a node](Identity::on_node) off from the API server, or lets them
    /// through again.
    pub fn partition(&self, node: &str, cut_off: bool) {
        if !cut_off {
            self.0.state.lock().cut_off.remove(node);
            return;
        }
        self.0.state.lock().cut_off.insert(node.to_owned());
        for link in self
            .links()
            .iter()
            .filter(|link| link.identity.node.as_deref() == Some(node))
        {
            link.interrupt();
        }
    }

    /// Takes the API server away from all clients but the [spared](Identity::spared) ones, or
    /// brings it back.
    ///
    /// This is a state of the cluster and not a fault, so [`heal`](Self::heal) leaves it as it is.
    #[doc(hidden)]
    pub fn set_away(&self, is_away: bool) {
        self.0.clock.note_fault();
        self.0.state.lock().is_away = is_away;
        if is_away {
            for link in self.links().iter().filter(|link| !link.identity.spared) {
                link.interrupt();
            }
        }
    }

    /// Crashes every connection of an [actor](Identity::acting_for) now, and says how many there
    /// were.
    pub fn crash(&self, actor: &str) -> usize {
        let mut links = self.links();
        links.retain(|link| link.identity.actor == actor);
        for link in &links {
            link.crash();
        }
        links.len()
    }

    /// How many requests of each kind have been made.
    pub fn requests(&self) -> BTreeMap<RequestKind, u64> {
        self.0.state.lock().requests.clone()
    }

    fn links(&self) -> Vec<Arc<Link>> {
        self.0
            .state
            .lock()
            .links
            .values()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Counts a request, and gives the effect of the partition, outage or fault that strikes it.
    fn count_and_strike(&self, identity: &Identity, request: &RequestKind) -> Option<Effect> {
        let mut state = self.0.state.lock();
        // `entry` would clone the key for every request.
        if let Some(count) = state.requests.get_mut(request) {
            *count += 1;
        } else {
            state.requests.insert(request.clone(), 1);
        }
        if identity
            .node
            .as_ref()
            .is_some_and(|node| state.cut_off.contains(node))
        {
            return Some(Effect::Outage);
        }
        if identity.spared {
            return None;
        }
        // The cluster does not count as quiet under a fault, which may be waiting for a later
        // request or holding back a watch's events.
        if state.is_away || !state.faults.is_empty() {
            self.0.clock.note_fault();
        }
        if state.is_away {
            Some(Effect::Outage)
        } else {
            state.faults.strike(identity, request)
        }
    }
}

fn reset() -> BoxError {
    io::Error::new(io::ErrorKind::ConnectionReset, "connection reset by peer").into()
}

fn refused() -> BoxError {
    io::Error::new(io::ErrorKind::ConnectionRefused, "connection refused").into()
}
