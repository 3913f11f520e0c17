//! The server's side of a [`StandingRenewal`], which spares a kubelet from renewing its Lease for
//! as long as no client could see the renewals.
//!
//! A request for one Lease brings that Lease up to date first. A list or a watch does so for all of
//! them, and from then on every renewal is sent, because the client may come back at any time for
//! the changes since its resource version.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kubestage_sim::renewal::{SHARED_INFORMERS, StandingRenewal};

use crate::admission;
use crate::call::Call;
use crate::json::{self, Json};
use crate::ownership::Manager;
use crate::registry::ServedResource;
use crate::state::{Author, Server};
use crate::store::{ChangeKind, Stored};

pub(crate) const LEASES: &str = "leases.coordination.k8s.io";
const NAMESPACE: &str = "kube-node-lease";

/// Ends the renewals whose effect `call` is about to see.
pub(crate) fn before_request(call: &Call, verb: &str) {
    let may_see = call.resource.collection == LEASES && ["", NAMESPACE].contains(&call.namespace);
    if !may_see || verb == "create" || call.user.name == SHARED_INFORMERS {
        return;
    }
    // Ending a renewal writes to the store, so each is taken out first and ended without the lock.
    let renewals = &call.server.standing_renewals;
    if call.name.is_empty() || verb == "watch" {
        let standing = renewals.lock().take();
        for renewal in standing.iter().flat_map(BTreeMap::values) {
            renewal.end();
        }
    } else {
        let standing = renewals
            .lock()
            .as_mut()
            .and_then(|standing| standing.remove(call.name));
        if let Some(renewal) = standing {
            renewal.end();
        }
    }
}

/// A new webhook or policy may refuse the next renewal, so each must be sent again to find out.
pub(crate) fn after_write(server: &Server, resource: &ServedResource) {
    if resource.kind.group == "admissionregistration.k8s.io" {
        let standing = server.standing_renewals.lock().as_mut().map(std::mem::take);
        for renewal in standing.iter().flat_map(BTreeMap::values) {
            renewal.end();
        }
    }
}

/// Accepts the offer that came with `call`, which has just renewed a Lease.
pub(crate) fn accept_offer(call: &Call, offer: &StandingRenewal) {
    if admission::may_be_reviewed(call) {
        return;
    }
    let mut standing = call.server.standing_renewals.lock();
    let Some(standing) = standing.as_mut() else {
        return;
    };
    let Some(lease) = call.server.get(LEASES, call.namespace, call.name) else {
        return;
    };
    let accepted = Accepted {
        resource: call.resource.clone(),
        user: call.user.name.clone(),
        manager: call.manager.to_owned(),
        stored_at: call.server.clock.now(),
        lease,
    };
    let server = Arc::downgrade(call.server);
    offer.accept(move |later| accepted.repeat(&*server.upgrade()?, later));
    standing.insert(call.name.to_owned(), offer.clone());
}

/// The last renewal that a kubelet sent. The renewals that it leaves out are repeats of this one.
struct Accepted {
    resource: Arc<ServedResource>,
    user: String,
    manager: String,
    stored_at: Timestamp,
    lease: Arc<Stored>,
}

impl Accepted {
    /// Stores what the same request would have stored so much `later`, and gives the resource
    /// version.
    fn repeat(&self, server: &Server, later: Duration) -> Option<u64> {
        let old = self.lease.object();
        let renewed_at: Timestamp = old.value.text("spec.renewTime").parse().ok()?;
        let mut new = old.clone();
        new.value
            .set("spec.renewTime", format!("{:.6}", renewed_at + later));

        let kind = &self.resource.kind;
        let manager = Manager {
            name: &self.manager,
            api_version: &kind.api_version,
            subresource: "",
            shape: kind.shape(),
            ignored: &[],
            time: &json::timestamp(self.stored_at + later),
        };
        // Once an object's ownership has been cleared, only an apply starts it again.
        if !new.managed.is_empty() {
            manager.update(&old.value, &new.value, &mut new.managed);
        }
        let author = Author {
            user: &self.user,
            subresource: "",
        };
        let encoded = Stored::encode(&new, self.lease.schema_id);
        let stored = server.commit(
            &self.resource,
            author,
            ChangeKind::Modified,
            &encoded,
            self.lease.resource_version,
        )?;
        Some(stored.resource_version)
    }
}
