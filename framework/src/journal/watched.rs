//! Turns the events of a watch into the journal's changes, where the emulator's store cannot report
//! them itself.
//!
//! A watch that has broken starts again with a list. The changes that it has missed are worked out
//! from the last known state.

use std::collections::{BTreeMap, BTreeSet};

use kube::{
    api::{ApiResource, DynamicObject, ObjectMeta, TypeMeta},
    runtime::watcher::Event,
};
use serde_json::{Value, json};

use super::{Change, GroupResource, ObjectKey, Subject, Verb};

/// One kind that is watched.
pub(crate) struct Watched {
    /// What the journal is to call it.
    id: GroupResource,
    resource: ApiResource,
    /// The last state of each object.
    objects: BTreeMap<ObjectKey, DynamicObject>,
    /// While a list comes in, the objects that it has not shown yet.
    unseen: BTreeSet<ObjectKey>,
}

impl Watched {
    pub(crate) fn new(id: GroupResource, resource: ApiResource) -> Self {
        Self {
            id,
            resource,
            objects: BTreeMap::new(),
            unseen: BTreeSet::new(),
        }
    }

    /// The changes that an event stands for, each with its object.
    pub(crate) fn take(&mut self, event: Event<DynamicObject>) -> Vec<(Change<'static>, Value)> {
        match event {
            Event::Init => {
                self.unseen = self.objects.keys().cloned().collect();
                Vec::new()
            }
            Event::InitDone => {
                let gone: Vec<_> = std::mem::take(&mut self.unseen)
                    .iter()
                    .filter_map(|key| self.objects.remove(key))
                    .collect();
                gone.into_iter()
                    .map(|object| self.change(Verb::Delete, object, ""))
                    .collect()
            }
            Event::Delete(object) => {
                self.objects.remove(&key(&object));
                vec![self.change(Verb::Delete, object, "")]
            }
            Event::Apply(object) | Event::InitApply(object) => self.apply(object),
        }
    }

    fn apply(&mut self, object: DynamicObject) -> Vec<(Change<'static>, Value)> {
        self.unseen.remove(&key(&object));
        match self.objects.insert(key(&object), object.clone()) {
            Some(old) if old.metadata.resource_version == object.metadata.resource_version => {
                Vec::new()
            }
            Some(old) if old.metadata.uid == object.metadata.uid => {
                // A watch does not say which subresource was written.
                let subresource = if outside_status(old) == outside_status(object.clone()) {
                    "status"
                } else {
                    ""
                };
                vec![self.change(Verb::Update, object, subresource)]
            }
            replaced => {
                let deletion = replaced.map(|old| self.change(Verb::Delete, old, ""));
                deletion
                    .into_iter()
                    .chain([self.change(Verb::Create, object, "")])
                    .collect()
            }
        }
    }

    fn change(
        &self,
        verb: Verb,
        mut object: DynamicObject,
        subresource: &'static str,
    ) -> (Change<'static>, Value) {
        let ApiResource {
            api_version, kind, ..
        } = self.resource.clone();
        object.types = Some(TypeMeta {
            api_version,
            kind: kind.clone(),
        });
        let (namespace, name) = key(&object);
        let value = json!(object);
        let change = Change {
            verb,
            subject: Subject {
                resource: self.id.clone(),
                kind,
                namespace,
                name,
            },
            subresource,
            author: "",
            // The journal takes 0 for a version that is no number, as an aggregated API may give.
            version: object
                .metadata
                .resource_version
                .as_ref()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            object: value.to_string().into(),
        };
        (change, value)
    }
}

fn key(object: &DynamicObject) -> ObjectKey {
    (
        object.metadata.namespace.clone().unwrap_or_default(),
        object.metadata.name.clone().unwrap_or_default(),
    )
}

fn outside_status(mut object: DynamicObject) -> (ObjectMeta, Value) {
    object.metadata.resource_version = None;
    object.metadata.managed_fields = None;
    if let Some(fields) = object.data.as_object_mut() {
        fields.remove("status");
    }
    (object.metadata, object.data)
}
