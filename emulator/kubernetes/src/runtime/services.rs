//! What an executable can connect to besides the API server and other executables: Services, linked
//! programs and mocks.
//!
//! The runtime listens at the address of each, on the executables' network, and carries each
//! connection on. As with kube-proxy, a Service that has no ready endpoint refuses the connection,
//! because nothing listens for it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Endpoints, Service};
use kubestage_process::{Fabric, Listener, Stream};
use kubestage_sim::{HttpService, wire};
use tokio::task::JoinSet;

use super::{API_ADDRESS, Runtime};
use crate::BoxError;
use crate::context::Context;
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::routing::endpoint;
use crate::tasks::TaskGuard;

/// Mocks get addresses from here on, in the range that RFC 2544 sets aside for tests.
const FIRST_MOCK: Ipv4Addr = Ipv4Addr::new(198, 19, 255, 1);
/// How long a call takes. Without this, a program that calls in a loop would never let time pass.
const LATENCY: Duration = Duration::from_millis(1);

/// What a connection to some address is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Destination {
    Service(Key, u16),
    /// An address on the emulator's own network. It is `shared` if an executable has the same IP,
    /// so that the listener is on that executable's interface.
    Emulated {
        address: String,
        shared: bool,
    },
}

/// Hands each connection to `serve`, until the task is dropped.
pub(super) async fn accept_all<F>(listener: Listener, serve: impl Fn(Stream, IpAddr) -> F)
where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => drop(connections.spawn(serve(stream, peer.ip()))),
            // Most likely this process is out of file descriptors, so wait for a connection to end.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        // Forget the connections that have ended.
        while connections.try_join_next().is_some() {}
    }
}

/// Keeps a listener at each address that can be connected to.
pub(super) async fn serve(runtime: Arc<Runtime>, context: Context, fabric: Fabric) {
    let mut services = context.informer::<Service>().changes();
    let mut endpoints = context.informer::<Endpoints>().changes();
    let mut emulated = context.network.changes();
    let mut places = runtime.places.subscribe();
    let mut listeners: BTreeMap<(SocketAddrV4, Destination), TaskGuard> = BTreeMap::new();
    loop {
        let wanted = runtime.destinations(&context);
        listeners.retain(|key, _| wanted.contains(key));
        // A listener's task must have let go of its port before another takes it.
        tokio::task::yield_now().await;
        for (address, destination) in wanted {
            let key = (address, destination.clone());
            if !listeners.contains_key(&key)
                && let Ok(listener) = fabric.listen(*address.ip(), address.port())
            {
                let runtime = runtime.clone();
                let cluster = context.clone();
                let shared_interface = fabric.find(*address.ip());
                let task = accept_all(listener, move |stream, peer| {
                    // The listener is in this interface's namespace, which must outlive its
                    // executables.
                    let _ = &shared_interface;
                    runtime
                        .clone()
                        .carry(cluster.clone(), destination.clone(), stream, peer)
                });
                listeners.insert(key, TaskGuard(context.spawn("service", task)));
            }
        }
        tokio::select! {
            _ = services.changed() => {}
            _ = endpoints.changed() => {}
            _ = emulated.changed() => {}
            _ = places.changed() => {}
        }
    }
}

impl Runtime {
    /// The address of the mock at `host`, such as `bmc.mock`.
    pub(super) fn mock_address(&self, host: &str) -> Ipv4Addr {
        let mut mocks = self.mocks.lock();
        let index = mocks
            .iter()
            .position(|known| known == host)
            .unwrap_or(mocks.len());
        if index == mocks.len() {
            mocks.push(host.to_owned());
        }
        Ipv4Addr::from_bits(FIRST_MOCK.to_bits() + index as u32)
    }

    fn destinations(&self, context: &Context) -> BTreeSet<(SocketAddrV4, Destination)> {
        let mut found = BTreeSet::new();
        for address in context.network.addresses() {
            let socket = address
                .parse()
                .unwrap_or_else(|_| SocketAddrV4::new(self.mock_address(&address), 80));
            let shared = self.interface(*socket.ip()).is_some();
            found.insert((socket, Destination::Emulated { address, shared }));
        }
        for service in context.informer::<Service>().list() {
            let Some(spec) = &service.spec else { continue };
            let Some(address) = spec
                .cluster_ip
                .as_ref()
                .and_then(|address| address.parse().ok())
            else {
                continue;
            };
            let ports = spec
                .ports
                .iter()
                .flatten()
                .filter_map(|port| u16::try_from(port.port).ok());
            if address == API_ADDRESS {
                continue;
            }
            for port in ports.filter(|port| endpoint(context, &service.key(), *port).is_some()) {
                found.insert((
                    SocketAddrV4::new(address, port),
                    Destination::Service(service.key(), port),
                ));
            }
        }
        found
    }

    /// Serves one connection.
    async fn carry(
        self: Arc<Self>,
        context: Context,
        destination: Destination,
        mut stream: Stream,
        peer: IpAddr,
    ) -> Result<(), BoxError> {
        let source = if let IpAddr::V4(peer) = peer {
            self.machine_at(peer)
        } else {
            None
        };
        let reachable = move || match &source {
            Some(machine) if !machine.is_connected() => Err("network is unreachable"),
            _ => Ok(()),
        };
        reachable()?;
        let address = match destination {
            Destination::Service(key, port) => {
                endpoint(&context, &key, port).ok_or("no endpoints")?
            }
            Destination::Emulated { address, .. } => address,
        };
        if !context.network.serves(&address) {
            // No linked program or mock listens there, so the address is another executable's.
            let mut pod = self.connect(address.parse()?).await?;
            return Ok(tokio::io::copy_bidirectional(&mut stream, &mut pod)
                .await
                .map(drop)?);
        }
        let service = tower::service_fn(move |request| {
            let network = context.network.clone();
            let address = address.clone();
            let reachable = reachable();
            async move {
                reachable?;
                tokio::time::sleep(LATENCY).await;
                Ok::<_, BoxError>(network.call_at(&address, request).await?)
            }
        });
        wire::serve(stream, HttpService::new(service)).await
    }
}
