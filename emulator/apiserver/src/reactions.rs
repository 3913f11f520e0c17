//! What the server does by itself around a write.
//!
//! A real server has controllers for this, which run in the background. Here `state` calls these
//! functions as it commits, so their writes are done before the client's write returns. `server`
//! hands them to `state` as pointers, since they are built on it.

use std::sync::Arc;

use crate::registry::ServedResource;
use crate::state::{Author, Server};
use crate::store::{ChangeKind, Store, Stored};
use crate::{aggregation, node_leases, strategy};

pub(crate) fn collides(resource: &ServedResource, store: &Store, object: &Stored) -> bool {
    (strategy::of(resource).collides)(store, object)
}

pub(crate) fn after_write(
    server: &Server,
    resource: &ServedResource,
    author: Author,
    change: ChangeKind,
    object: &Arc<Stored>,
) {
    node_leases::after_write(server, resource);
    // Leases are renewed all the time, so a renewal does not count as activity in the cluster.
    if change != ChangeKind::Modified || resource.collection != node_leases::LEASES {
        server.clock.note_write();
    }
    (strategy::of(resource).after_write)(server, resource, change, object);
    if author.user != Author::SERVER.user {
        aggregation::after_write(server, &resource.collection, object);
    }
}
