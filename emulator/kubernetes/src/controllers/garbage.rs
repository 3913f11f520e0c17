//! The garbage collector: deletes objects whose owners are gone, and carries out orphan and foreground deletion.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Controller;
use super::catalog::{Catalog, Kind};
use crate::context::Context;
use crate::machinery::{ApiResult, Deletion, ErrorExt, Header, Key, Queue, Sink};
use crate::restore::Restored;

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const IN_FLIGHT: usize = 128;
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
        self.owners.iter().any(|reference| reference.uid == owner && reference.block_owner_deletion == Some(true))
    }
}

#[derive(Default)]
struct Graph {
    vertices: HashMap<Uid, Vertex>,
    dependents: HashMap<Uid, BTreeSet<Uid>>,
    /// Owners that were seen to go, for as long as something refers to them.
    departed: BTreeSet<Uid>,
    /// Objects with an owner of a kind that is not served, to look at again when discovery changes.
    puzzling: BTreeSet<Uid>,
    /// It has the owners that a dump lacks.
    restored: Arc<Restored>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Solid,
    /// It is being deleted in the foreground.
    Waiting,
    Gone,
}

impl Graph {
    fn dependents_of(&self, uid: &str) -> impl Iterator<Item = (&Uid, &Vertex)> {
        self.dependents.get(uid).into_iter().flatten().filter_map(|uid| self.vertices.get_key_value(uid))
    }

    fn knows(&self, owner: &str) -> bool {
        self.vertices.contains_key(owner) || self.restored.absent_owners.contains(owner)
    }

    /// What the graph alone can say of an owner of `dependent`.
    fn standing(&self, dependent: &Vertex, reference: &OwnerReference) -> Option<Standing> {
        if self.restored.absent_owners.contains(&reference.uid) {
            return Some(Standing::Solid);
        }
        let Some(owner) = self.vertices.get(&*reference.uid) else {
            return self.departed.contains(&*reference.uid).then_some(Standing::Gone);
        };
        let as_named = (owner.kind.name.as_str(), owner.key.name()) == (&reference.kind, &reference.name)
            && (!owner.kind.namespaced || owner.key.namespace() == dependent.key.namespace());
        as_named.then(|| if owner.waits_for_dependents() { Standing::Waiting } else { Standing::Solid })
    }

    fn set(&mut self, uid: &str, new: Option<Vertex>, queue: &Queue<Uid>) {
        let (uid, old) =
            self.vertices.remove_entry(uid).map_or_else(|| (uid.into(), None), |(uid, old)| (uid, Some(old)));
        let owners =
            |vertex: &'_ Option<Vertex>| vertex.as_ref().map(|vertex| vertex.owners.clone()).unwrap_or_default();
        if old.as_ref().map(|old| &old.owners) != new.as_ref().map(|new| &new.owners) {
            for owner in owners(&old) {
                if self.dependents.get_mut(&*owner.uid).is_some_and(|all| all.remove(&uid) && all.is_empty()) {
                    self.dependents.remove(&*owner.uid);
                    self.departed.remove(&*owner.uid);
                }
                if self.vertices.get(&*owner.uid).is_some_and(Vertex::waits_for_dependents) {
                    queue.add(owner.uid.into());
                }
            }
            for owner in owners(&new) {
                self.dependents.entry(owner.uid.into()).or_default().insert(uid.clone());
            }
        }
        let releases = match &new {
            Some(new) => new.waits_for_dependents() && !old.is_some_and(|old| old.waits_for_dependents()),
            None => true,
        };
        if let Some(dependents) = self.dependents.get(&uid).filter(|_| releases) {
            dependents.iter().for_each(|dependent| queue.add(dependent.clone()));
            self.departed.extend(new.is_none().then(|| uid.clone()));
        }
        let Some(new) = new else {
            self.puzzling.remove(&uid);
            return;
        };
        let in_doubt = || new.owners.iter().any(|owner| self.standing(&new, owner) != Some(Standing::Solid));
        if if new.deleting { new.has(ORPHAN) || new.has(FOREGROUND) } else { in_doubt() } {
            queue.add(uid.clone());
        }
        self.vertices.insert(uid, new);
    }
}

struct Collector {
    controller: Arc<Controller>,
    catalog: Catalog,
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
        let mine = graph.vertices.iter().filter(|(_, vertex)| Arc::ptr_eq(&vertex.kind, &self.kind));
        let gone: BTreeSet<_> = mine.map(|(uid, _)| uid.clone()).filter(|uid| !present.contains(&**uid)).collect();
        gone.iter().for_each(|uid| graph.set(uid, None, &self.collector.queue));
        drop(graph);
        objects.iter().for_each(|object| self.apply(object));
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
        self.collector.graph.lock().set(object.metadata.uid, Some(vertex), &self.collector.queue);
    }

    fn delete(&self, object: &Header<'_>) {
        self.collector.graph.lock().set(object.metadata.uid, None, &self.collector.queue);
    }
}

pub(super) fn start(context: &Context, catalog: &Catalog) {
    let controller = Controller::new(context, "generic-garbage-collector");
    let graph = Mutex::new(Graph { restored: context.restored().clone(), ..Graph::default() });
    let collector = Arc::new(Collector { controller, catalog: catalog.clone(), graph, queue: Queue::new() });
    context.spawn("garbage collector", async move {
        futures::join!(collector.monitor_kinds(), collector.queue.run(IN_FLIGHT, |uid| collector.sync(uid)));
    });
}

impl Collector {
    async fn monitor_kinds(self: &Arc<Self>) {
        let mut changes = self.catalog.0.clone();
        let mut monitored = BTreeSet::new();
        while changes.changed().await.is_ok() {
            for kind in self.catalog.kinds() {
                if kind.resource.plural != "events" && monitored.insert(kind.resource.clone()) {
                    let feed = self.controller.context.informers().feed(kind.resource.clone());
                    feed.attach(Arc::new(Monitor { collector: self.clone(), kind }));
                }
            }
            std::mem::take(&mut self.graph.lock().puzzling).into_iter().for_each(|uid| self.queue.add(uid));
        }
    }

    async fn sync(&self, uid: Uid) -> ApiResult {
        let Some(vertex) = self.graph.lock().vertices.get(&uid).cloned() else { return Ok(()) };
        if !vertex.deleting {
            return self.collect(&uid, &vertex).await;
        }
        let finalizer = if vertex.has(ORPHAN) {
            let dependents: Vec<_> =
                self.graph.lock().dependents_of(&uid).map(|(_, dependent)| dependent.clone()).collect();
            let each = futures::stream::iter(dependents).map(Ok);
            each.try_for_each_concurrent(IN_FLIGHT, async |dependent| {
                let kept: Vec<_> = dependent.owners.iter().filter(|owner| *owner.uid != *uid).collect();
                self.amend(&dependent, "ownerReferences", json!(kept)).await
            })
            .await?;
            ORPHAN
        } else if vertex.has(FOREGROUND) && !self.graph.lock().dependents_of(&uid).any(|(_, other)| other.blocks(&uid))
        {
            FOREGROUND
        } else {
            return Ok(());
        };
        let kept: Vec<_> = vertex.finalizers.iter().filter(|held| *held != finalizer).collect();
        self.amend(&vertex, "finalizers", json!(kept)).await
    }

    /// Deletes an object that has no solid owner left, or else drops its references to the others.
    async fn collect(&self, uid: &Uid, vertex: &Vertex) -> ApiResult {
        let mut solid = Vec::new();
        let mut awaited = false;
        for owner in &vertex.owners {
            match self.standing(uid, vertex, owner).await? {
                None => return Ok(()),
                Some(Standing::Solid) => solid.push(owner),
                Some(standing) => awaited |= standing == Standing::Waiting,
            }
        }
        // An owner that comes and goes while its watch is broken never gives an event.
        if solid.iter().any(|owner| !self.graph.lock().knows(&owner.uid)) {
            self.queue.add_after(uid.clone(), LOOK_AGAIN);
        }
        if solid.len() == vertex.owners.len() {
            return Ok(());
        }
        if !solid.is_empty() {
            return self.amend(vertex, "ownerReferences", json!(solid)).await;
        }
        let (has_dependents, circular) = {
            let graph = self.graph.lock();
            (
                graph.dependents.contains_key(uid),
                graph.dependents_of(uid).any(|(_, other)| other.waits_for_dependents()),
            )
        };
        // Two objects that each wait for the other would wait for ever.
        if awaited && circular && vertex.owners.iter().any(|owner| owner.block_owner_deletion == Some(true)) {
            let unblocked =
                vertex.owners.iter().map(|owner| OwnerReference { block_owner_deletion: Some(false), ..owner.clone() });
            return self.amend(vertex, "ownerReferences", json!(unblocked.collect::<Vec<_>>())).await;
        }
        let propagation = match () {
            () if awaited && has_dependents => "Foreground",
            () if vertex.has(ORPHAN) => "Orphan",
            () if vertex.has(FOREGROUND) => "Foreground",
            () => "Background",
        };
        // If it has changed since, that change brings it back here.
        let options = Deletion {
            uid: Some(uid.to_string()),
            resource_version: Some(vertex.revision.to_string()),
            grace_seconds: None,
            propagation: Some(propagation),
        };
        self.controller.api.delete_raw(vertex.kind.resource.clone(), &vertex.key, options).await
    }

    /// Nothing if the reference cannot be followed, which keeps its object for now.
    async fn standing(&self, uid: &Uid, vertex: &Vertex, owner: &OwnerReference) -> ApiResult<Option<Standing>> {
        let kind = self.catalog.kind_of(owner);
        if kind.as_ref().is_some_and(|kind| kind.namespaced && !vertex.kind.namespaced) {
            self.warn_of_namespace(uid, vertex, owner);
            return Ok(None);
        }
        if let Some(known) = self.graph.lock().standing(vertex, owner) {
            return Ok(Some(known));
        }
        let Some(kind) = kind else {
            self.graph.lock().puzzling.insert(uid.clone());
            return Ok(None);
        };
        let key = Key::new(if kind.namespaced { vertex.key.namespace() } else { "" }, &owner.name);
        let found = self.controller.api.get_raw(&kind.resource, &key).await?;
        let found =
            found.as_ref().map(|found| found.header()).transpose()?.filter(|found| found.metadata.uid == owner.uid);
        let Some(found) = found else {
            if self.graph.lock().vertices.get(&*owner.uid).is_some_and(|other| other.key.namespace() != key.namespace())
            {
                self.warn_of_namespace(uid, vertex, owner);
            }
            return Ok(Some(Standing::Gone));
        };
        let waits =
            found.metadata.deletion_timestamp.is_some() && found.finalizers().iter().any(|held| held == FOREGROUND);
        Ok(Some(if waits { Standing::Waiting } else { Standing::Solid }))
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
        let OwnerReference { api_version, kind, name, uid, .. } = owner;
        let message = format!(
            "ownerRef [{api_version}/{kind}, namespace: {namespace}, name: {name}, uid: {uid}] does not exist in \
             namespace \"{namespace}\""
        );
        self.controller.recorder.record(object, "Warning", "OwnerRefInvalidNamespace", message, None);
    }

    /// Replaces a list in the metadata of an object, if that is still as the graph has it.
    async fn amend(&self, vertex: &Vertex, field: &str, list: Value) -> ApiResult {
        let patch = json!({"metadata": {"resourceVersion": vertex.revision.to_string(), field: list}});
        match self.controller.api.patch_raw(vertex.kind.resource.clone(), &vertex.key, "", &patch).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}
