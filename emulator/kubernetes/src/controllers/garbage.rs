//! The garbage collector: deletes objects whose owners are gone, and carries out orphan and
//! foreground deletion.
//!
//! It watches the metadata of every kind, and keeps a graph of who owns what. An object is queued
//! when one of its owners goes, or is not known. If the graph cannot vouch for an owner, the
//! collector asks the API server before it deletes anything. An object with the finalizer `orphan`
//! has its references taken off its dependents, and one with `foregroundDeletion` waits for its
//! blocking dependents to go.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/garbagecollector/garbagecollector.go`,
//! `graph_builder.go`, `graph.go`.
//!
//! Differences: the real collector reads an object and its owners from the API server before it
//! deletes the object, while this one trusts its graph where it can. In a cluster that was restored
//! from a dump, an owner that the dump lacks counts as existing.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Controller;
use super::discovery::{Discovery, Kind};
use crate::context::Context;
use crate::machinery::{ApiResult, Deletion, ErrorExt, Header, Key, Queue, Sink};
use crate::restore::Restored;

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const IN_FLIGHT: usize = 128;
/// How soon to check again on an owner that the server has and the graph lacks.
const LOOK_AGAIN: Duration = Duration::from_secs(10);

type Uid = Arc<str>;

/// An object, reduced to what ownership needs.
#[derive(Clone)]
struct Vertex {
    kind: Arc<Kind>,
    key: Key,
    revision: u64,
    owners: Box<[OwnerReference]>,
    finalizers: Vec<String>,
    deleting: bool,
}

impl Vertex {
    fn has(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    fn waits_for_dependents(&self) -> bool {
        self.deleting && self.has(FOREGROUND)
    }

    fn blocks(&self, owner: &str) -> bool {
        self.owners
            .iter()
            .any(|reference| reference.uid == owner && reference.block_owner_deletion == Some(true))
    }
}

#[derive(Default)]
struct Graph {
    vertices: HashMap<Uid, Vertex>,
    /// By the UID of the owner, which need not be in the graph.
    dependents: HashMap<Uid, BTreeSet<Uid>>,
    /// The owners that were seen to go, for as long as something refers to them.
    departed: BTreeSet<Uid>,
    /// The objects with an owner of a kind that is not served. They are queued again when discovery
    /// changes.
    unresolved: BTreeSet<Uid>,
    /// Tells which owners a dump lacks.
    restored: Arc<Restored>,
}

#[derive(Clone, Copy, PartialEq)]
enum OwnerState {
    /// The owner exists, and keeps its dependents.
    Solid,
    /// The owner is being deleted in the foreground, and waits for its dependents to go.
    Waiting,
    Gone,
}

impl Graph {
    fn dependents_of(&self, uid: &str) -> impl Iterator<Item = (&Uid, &Vertex)> {
        self.dependents
            .get(uid)
            .into_iter()
            .flatten()
            .filter_map(|uid| self.vertices.get_key_value(uid))
    }

    fn knows(&self, owner: &str) -> bool {
        self.vertices.contains_key(owner) || self.restored.absent_owners.contains(owner)
    }

    /// What the graph alone can say of an owner of `dependent`.
    fn owner_state(&self, dependent: &Vertex, reference: &OwnerReference) -> Option<OwnerState> {
        if self.restored.absent_owners.contains(&reference.uid) {
            return Some(OwnerState::Solid);
        }
        let Some(owner) = self.vertices.get(&*reference.uid) else {
            return self
                .departed
                .contains(&*reference.uid)
                .then_some(OwnerState::Gone);
        };
        let has_that_name = owner.kind.name == reference.kind && owner.key.name() == reference.name;
        let is_in_reach =
            !owner.kind.namespaced || owner.key.namespace() == dependent.key.namespace();
        if !has_that_name || !is_in_reach {
            return None;
        }
        Some(if owner.waits_for_dependents() {
            OwnerState::Waiting
        } else {
            OwnerState::Solid
        })
    }

    /// Adds, changes or removes an object, and queues the objects that this bears on.
    fn set(&mut self, uid: &str, new: Option<Vertex>, queue: &Queue<Uid>) {
        let (uid, old) = match self.vertices.remove_entry(uid) {
            Some((uid, old)) => (uid, Some(old)),
            None => (uid.into(), None),
        };
        let old_owners = old.as_ref().map_or(&[][..], |old| &old.owners);
        let new_owners = new.as_ref().map_or(&[][..], |new| &new.owners);
        if old_owners != new_owners {
            self.unlink(&uid, old_owners, queue);
            for owner in new_owners {
                self.dependents
                    .entry(owner.uid.as_str().into())
                    .or_default()
                    .insert(uid.clone());
            }
        }

        let Some(new) = new else {
            if self.dependents.contains_key(&uid) {
                self.queue_dependents(&uid, queue);
                self.departed.insert(uid.clone());
            }
            self.unresolved.remove(&uid);
            return;
        };
        let was_waiting = old.is_some_and(|old| old.waits_for_dependents());
        if new.waits_for_dependents() && !was_waiting {
            self.queue_dependents(&uid, queue);
        }
        let needs_sync = if new.deleting {
            new.has(ORPHAN) || new.has(FOREGROUND)
        } else {
            new.owners
                .iter()
                .any(|owner| self.owner_state(&new, owner) != Some(OwnerState::Solid))
        };
        if needs_sync {
            queue.add(uid.clone());
        }
        self.vertices.insert(uid, new);
    }

    /// Takes `dependent` off its `owners`, and queues those of them that may have been waiting for
    /// it.
    fn unlink(&mut self, dependent: &Uid, owners: &[OwnerReference], queue: &Queue<Uid>) {
        for owner in owners.iter().map(|owner| owner.uid.as_str()) {
            if let Some(dependents) = self.dependents.get_mut(owner) {
                dependents.remove(dependent);
                if dependents.is_empty() {
                    self.dependents.remove(owner);
                    self.departed.remove(owner);
                }
            }
            if self
                .vertices
                .get(owner)
                .is_some_and(Vertex::waits_for_dependents)
            {
                queue.add(owner.into());
            }
        }
    }

    fn queue_dependents(&self, owner: &str, queue: &Queue<Uid>) {
        for dependent in self.dependents.get(owner).into_iter().flatten() {
            queue.add(dependent.clone());
        }
    }
}

struct Collector {
    controller: Arc<Controller>,
    discovery: Discovery,
    graph: Mutex<Graph>,
    queue: Queue<Uid>,
}

/// Feeds the objects of one kind into the graph.
struct Monitor {
    collector: Arc<Collector>,
    kind: Arc<Kind>,
}

impl Sink for Monitor {
    fn replace(&self, objects: &[Header<'_>]) {
        let present: BTreeSet<_> = objects.iter().map(|object| object.metadata.uid).collect();
        let mut graph = self.collector.graph.lock();
        let mine = graph
            .vertices
            .iter()
            .filter(|(_, vertex)| Arc::ptr_eq(&vertex.kind, &self.kind));
        let gone: BTreeSet<_> = mine
            .map(|(uid, _)| uid.clone())
            .filter(|uid| !present.contains(&**uid))
            .collect();
        for uid in &gone {
            graph.set(uid, None, &self.collector.queue);
        }
        drop(graph);
        for object in objects {
            self.apply(object);
        }
    }

    fn apply(&self, object: &Header<'_>) {
        let vertex = Vertex {
            kind: self.kind.clone(),
            key: object.key(),
            revision: object.revision(),
            owners: object.owners().into(),
            finalizers: object.finalizers(),
            deleting: object.metadata.deletion_timestamp.is_some(),
        };
        self.collector
            .graph
            .lock()
            .set(object.metadata.uid, Some(vertex), &self.collector.queue);
    }

    fn delete(&self, object: &Header<'_>) {
        self.collector
            .graph
            .lock()
            .set(object.metadata.uid, None, &self.collector.queue);
    }
}

pub(super) fn start(context: &Context, discovery: &Discovery) {
    let controller = Controller::new(context, "generic-garbage-collector");
    let graph = Mutex::new(Graph {
        restored: context.restored().clone(),
        ..Graph::default()
    });
    let collector = Arc::new(Collector {
        controller,
        discovery: discovery.clone(),
        graph,
        queue: Queue::new(),
    });
    context.spawn("garbage collector", async move {
        futures::join!(
            collector.monitor_kinds(),
            collector.queue.run(IN_FLIGHT, |uid| collector.sync(uid))
        );
    });
}

impl Collector {
    /// Watches each kind from when discovery lists it. Events are left out, as there are many and
    /// they own nothing.
    async fn monitor_kinds(self: &Arc<Self>) {
        let mut changes = self.discovery.changes();
        let mut monitored = BTreeSet::new();
        while changes.changed().await.is_ok() {
            for kind in self
                .discovery
                .kinds()
                .into_iter()
                .filter(|kind| kind.resource.plural != "events")
            {
                let is_new = monitored.insert(kind.resource.clone());
                if is_new {
                    let feed = self
                        .controller
                        .context
                        .informers()
                        .feed(kind.resource.clone());
                    feed.attach(Arc::new(Monitor {
                        collector: self.clone(),
                        kind,
                    }));
                }
            }
            let unresolved = std::mem::take(&mut self.graph.lock().unresolved);
            for uid in unresolved {
                self.queue.add(uid);
            }
        }
    }

    async fn sync(&self, uid: Uid) -> ApiResult {
        let Some(vertex) = self.graph.lock().vertices.get(&uid).cloned() else {
            return Ok(());
        };
        if !vertex.deleting {
            return self.collect(&uid, &vertex).await;
        }
        if vertex.has(ORPHAN) {
            tracing::debug!(
                kind = %vertex.kind.name,
                object = %vertex.key,
                "orphaning the dependents of the deleted object"
            );
            self.orphan_dependents(&uid).await?;
            return self.remove_finalizer(&vertex, ORPHAN).await;
        }
        if vertex.has(FOREGROUND) && !self.is_blocked(&uid) {
            tracing::debug!(
                kind = %vertex.kind.name,
                object = %vertex.key,
                "ending the foreground deletion, as no dependent blocks it"
            );
            return self.remove_finalizer(&vertex, FOREGROUND).await;
        }
        Ok(())
    }

    fn is_blocked(&self, uid: &Uid) -> bool {
        self.graph
            .lock()
            .dependents_of(uid)
            .any(|(_, dependent)| dependent.blocks(uid))
    }

    async fn orphan_dependents(&self, uid: &Uid) -> ApiResult {
        let dependents: Vec<_> = self
            .graph
            .lock()
            .dependents_of(uid)
            .map(|(_, dependent)| dependent.clone())
            .collect();
        let each = futures::stream::iter(dependents).map(Ok);
        each.try_for_each_concurrent(IN_FLIGHT, async |dependent| {
            let kept: Vec<_> = dependent
                .owners
                .iter()
                .filter(|owner| *owner.uid != **uid)
                .collect();
            self.replace_list(&dependent, "ownerReferences", json!(kept))
                .await
        })
        .await
    }

    async fn remove_finalizer(&self, vertex: &Vertex, finalizer: &str) -> ApiResult {
        let kept: Vec<_> = vertex
            .finalizers
            .iter()
            .filter(|held| *held != finalizer)
            .collect();
        self.replace_list(vertex, "finalizers", json!(kept)).await
    }

    /// Deletes an object that has no solid owner left. One that has a solid owner only loses its
    /// references to the others.
    async fn collect(&self, uid: &Uid, vertex: &Vertex) -> ApiResult {
        let mut solid = Vec::new();
        let mut awaited = false;
        for owner in &vertex.owners {
            match self.owner_state(uid, vertex, owner).await? {
                None => return Ok(()),
                Some(OwnerState::Solid) => solid.push(owner),
                Some(state) => awaited |= state == OwnerState::Waiting,
            }
        }
        // An owner that comes and goes while its watch is broken never gives an event, so such a
        // one must be polled.
        if solid
            .iter()
            .any(|owner| !self.graph.lock().knows(&owner.uid))
        {
            self.queue.add_after(uid.clone(), LOOK_AGAIN);
        }
        if solid.len() == vertex.owners.len() {
            return Ok(());
        }
        if !solid.is_empty() {
            tracing::debug!(
                kind = %vertex.kind.name,
                object = %vertex.key,
                "dropping the references to owners that are gone, as another owner remains"
            );
            return self
                .replace_list(vertex, "ownerReferences", json!(solid))
                .await;
        }
        let has_dependents = self.graph.lock().dependents.contains_key(uid);
        let circular = self
            .graph
            .lock()
            .dependents_of(uid)
            .any(|(_, other)| other.waits_for_dependents());
        // Two objects that each wait for the other would wait for ever, so this one stops blocking
        // its owners.
        if awaited
            && circular
            && vertex
                .owners
                .iter()
                .any(|owner| owner.block_owner_deletion == Some(true))
        {
            let unblocked = vertex.owners.iter().map(|owner| OwnerReference {
                block_owner_deletion: Some(false),
                ..owner.clone()
            });
            return self
                .replace_list(
                    vertex,
                    "ownerReferences",
                    json!(unblocked.collect::<Vec<_>>()),
                )
                .await;
        }
        let propagation = if awaited && has_dependents {
            "Foreground"
        } else if vertex.has(ORPHAN) {
            "Orphan"
        } else if vertex.has(FOREGROUND) {
            "Foreground"
        } else {
            "Background"
        };
        tracing::debug!(
            kind = %vertex.kind.name,
            object = %vertex.key,
            propagation,
            "deleting the object, as none of its owners remains"
        );
        // The object may have got a new owner since. The precondition then fails, and that change
        // queues it again.
        let options = Deletion {
            uid: Some(uid.to_string()),
            resource_version: Some(vertex.revision.to_string()),
            grace_seconds: None,
            propagation: Some(propagation),
        };
        self.controller
            .api
            .delete_raw(vertex.kind.resource.clone(), &vertex.key, options)
            .await
    }

    /// The state of one owner of `vertex`, from the graph or else from the server. `None` means
    /// that the reference cannot be followed, which keeps the object for now.
    async fn owner_state(
        &self,
        uid: &Uid,
        vertex: &Vertex,
        owner: &OwnerReference,
    ) -> ApiResult<Option<OwnerState>> {
        let kind = self.discovery.kind_of(owner);
        if kind
            .as_ref()
            .is_some_and(|kind| kind.namespaced && !vertex.kind.namespaced)
        {
            self.warn_of_namespace(uid, vertex, owner);
            return Ok(None);
        }
        if let Some(known) = self.graph.lock().owner_state(vertex, owner) {
            return Ok(Some(known));
        }
        let Some(kind) = kind else {
            self.graph.lock().unresolved.insert(uid.clone());
            return Ok(None);
        };
        let key = Key::new(
            if kind.namespaced {
                vertex.key.namespace()
            } else {
                ""
            },
            &owner.name,
        );
        let found = self.controller.api.get_raw(&kind.resource, &key).await?;
        let found = found
            .as_ref()
            .map(|found| found.header())
            .transpose()?
            .filter(|found| found.metadata.uid == owner.uid);
        let Some(found) = found else {
            let is_in_other_namespace = self
                .graph
                .lock()
                .vertices
                .get(&*owner.uid)
                .is_some_and(|other| other.key.namespace() != key.namespace());
            if is_in_other_namespace {
                self.warn_of_namespace(uid, vertex, owner);
            }
            return Ok(Some(OwnerState::Gone));
        };
        let waits = found.metadata.deletion_timestamp.is_some()
            && found.finalizers().iter().any(|held| held == FOREGROUND);
        Ok(Some(if waits {
            OwnerState::Waiting
        } else {
            OwnerState::Solid
        }))
    }

    fn warn_of_namespace(&self, uid: &Uid, vertex: &Vertex, owner: &OwnerReference) {
        let namespace = vertex.key.namespace();
        let object = ObjectReference {
            kind: Some(vertex.kind.name.clone()),
            namespace: vertex.kind.namespaced.then(|| namespace.to_owned()),
            name: Some(vertex.key.name().to_owned()),
            uid: Some(uid.to_string()),
            ..ObjectReference::default()
        };
        let OwnerReference {
            api_version,
            kind,
            name,
            uid,
            ..
        } = owner;
        let message = format!(
            "ownerRef [{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}] does not exist in \
             namespace \"{namespace}\""
        );
        self.controller.recorder.record(
            object,
            "Warning",
            "OwnerRefInvalidNamespace",
            message,
            None,
        );
    }

    /// Replaces a list in the metadata of an object, if that is still as the graph has it.
    async fn replace_list(&self, vertex: &Vertex, field: &str, list: Value) -> ApiResult {
        let patch =
            json!({"metadata": {"resourceVersion": vertex.revision.to_string(), field: list}});
        match self
            .controller
            .api
            .patch_raw(vertex.kind.resource.clone(), &vertex.key, "", &patch)
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
