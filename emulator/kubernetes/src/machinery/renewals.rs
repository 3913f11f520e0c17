//! Tells the node lifecycle controller of the Lease renewals that kubelets do not send.
//!
//! To keep an idle cluster cheap, the API server may let one renewal of a node's Lease stand for
//! all the later ones (see [`kubestage_sim::renewal`]). No watch event shows those, so the
//! controller would take the node for silent. Each kubelet therefore publishes its standing renewal
//! here, and reports when that has ended.

use std::collections::HashMap;
use std::sync::Arc;

use kubestage_sim::renewal::StandingRenewal;
use parking_lot::Mutex;

use super::{Key, Queue};

/// The standing renewals of all nodes. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct StandingRenewals(Arc<Mutex<Registry>>);

#[derive(Default)]
struct Registry {
    /// The latest renewal of each node, which may have ended.
    by_node: HashMap<String, StandingRenewal>,
    listener: Option<Queue<Key>>,
}

impl StandingRenewals {
    pub(crate) fn latest(&self, node: &str) -> Option<StandingRenewal> {
        self.0.lock().by_node.get(node).cloned()
    }

    /// Puts a node into `queue` whenever its renewal has ceased to stand.
    pub(crate) fn report_ends_to(&self, queue: Queue<Key>) {
        self.0.lock().listener = Some(queue);
    }

    pub(crate) fn publish(&self, node: &str, renewal: &StandingRenewal) {
        self.0
            .lock()
            .by_node
            .insert(node.to_owned(), renewal.clone());
    }

    pub(crate) fn report_end(&self, node: &str) {
        if let Some(queue) = &self.0.lock().listener {
            queue.add(Key::cluster(node));
        }
    }
}
