//! What a test can do with its cluster: get a client, inject faults, add machines and read the
//! journal.
//!
//! The cluster's tasks run on its own runtime, and a test may be on another. So each method here is
//! safe to call from any runtime, and enters the cluster's where it has to spawn a task.

use std::{io, sync::Arc, time::Duration};

use kubestage_cluster::{BoxError, Machines, NodeGroup, SpecError};
use kubestage_sim::{ApiService, Connection, Identity};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{Fault, InjectedFault, JournalEntry};
use crate::{journal::USER, runner::Injected, scenario::MockRule, world::World};

/// An installed and settled cluster.
pub struct EmulatedCluster {
    shared: Arc<Shared>,
    client: kube::Client,
}

/// The last reference must be dropped on the cluster's own runtime.
pub(super) struct Shared {
    faults: Mutex<Vec<Arc<Injected>>>,
    connection: Connection,
    world: World,
    runtime: Handle,
}

impl EmulatedCluster {
    /// Call it on the cluster's own runtime.
    pub(super) fn new(world: World) -> Self {
        let connection = world.transport.connect(Identity::admin(USER).spared());
        let client = connection.client();
        Self {
            shared: Arc::new(Shared {
                faults: Mutex::default(),
                connection,
                world,
                runtime: Handle::current(),
            }),
            client,
        }
    }

    pub(super) fn share(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// The same cluster, with a client for the current runtime, which is another than its own.
    pub(super) fn from_outside(shared: Arc<Shared>) -> Self {
        Self {
            client: kube::Client::new(shared.connection.service(), "default"),
            shared,
        }
    }

    /// A client with the rights of a cluster admin. No fault hits its requests.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The same access as a tower service, of which any version of kube makes a client of its own.
    pub fn service(&self) -> ApiService {
        self.shared.connection.service()
    }

    /// The same access as the text of a kubeconfig, whose server is a port on loopback.
    pub fn kubeconfig(&self) -> io::Result<String> {
        self.shared.connection.kubeconfig()
    }

    /// Power, host state and logs.
    pub fn machines(&self) -> &Machines {
        self.shared.world.cluster.machines()
    }

    /// Cluster time since power-on.
    pub fn elapsed(&self) -> Duration {
        self.shared.world.clock.elapsed()
    }

    /// Adds machines, and gives their names. It returns at once, while they boot and register their
    /// Nodes.
    pub fn join(&self, group: &NodeGroup) -> Result<Vec<String>, SpecError> {
        self.shared.world.cluster.join(group)
    }

    /// Takes a machine away for good, without a drain, and deletes its Node.
    pub async fn leave(&self, node: &str) -> Result<(), BoxError> {
        let shared = self.share();
        let node = node.to_owned();
        self.shared
            .runtime
            .spawn(async move { shared.world.cluster.leave(&node).await })
            .await?
    }

    /// Puts a fault in force. It is an error if the fault lacks a setting, or names a kind or node
    /// that is not there.
    pub fn inject(&self, fault: Fault) -> Result<InjectedFault, SpecError> {
        let Shared {
            faults,
            world,
            runtime,
            ..
        } = &*self.shared;
        let _inside = runtime.enter();
        let injected = Arc::new(Injected::start(world, fault.resolve(world)?));
        faults.lock().push(injected.clone());
        Ok(InjectedFault(injected))
    }

    /// Gives a mock these answers in place of those that it has.
    pub fn replace_mock(
        &self,
        name: &str,
        rules: impl IntoIterator<Item = MockRule>,
    ) -> Result<(), SpecError> {
        let replaced = [(name.to_owned(), rules.into_iter().collect())].into();
        self.shared
            .world
            .mocks
            .replace(&replaced)
            .map_err(|cause| SpecError::new("mock", cause.to_string()))
    }

    /// Every change since power-on, in order, but for those of the nodes' Leases.
    pub fn journal(&self) -> Vec<JournalEntry> {
        self.shared
            .world
            .journal
            .entries(None)
            .into_iter()
            .map(JournalEntry)
            .collect()
    }
}
