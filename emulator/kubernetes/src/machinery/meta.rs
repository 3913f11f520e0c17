//! Reads and makes object metadata.
//!
//! Every field of `ObjectMeta` is optional in Rust, though a stored object always has a name and a
//! UID. [`Meta`] reads such fields as Go does, where absent means empty. The functions here build
//! owner references, object references and times in the form that the API stores.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};

use super::{Key, Object};

/// Reads the metadata of any object. A field that is absent reads as empty.
pub trait Meta: kube::Resource {
    fn key(&self) -> Key {
        Key::of(self.meta())
    }

    fn name_str(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn namespace_str(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn uid_str(&self) -> &str {
        self.meta().uid.as_deref().unwrap_or_default()
    }

    fn label_map(&self) -> &super::labels::Labels {
        super::labels::of(self.meta())
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.label_map().get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.meta()
            .annotations
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }

    fn created(&self) -> Timestamp {
        self.meta()
            .creation_timestamp
            .as_ref()
            .map_or(Timestamp::UNIX_EPOCH, |time| time.0)
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }
}

impl<K: kube::Resource> Meta for K {}

/// Metadata with a name, and a namespace unless that is empty.
pub fn named(namespace: &str, name: &str) -> ObjectMeta {
    let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
    ObjectMeta {
        name: Some(name.to_owned()),
        namespace,
        ..ObjectMeta::default()
    }
}

/// The reference to the owner that controls the object, if it has one.
pub fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references
        .iter()
        .flatten()
        .find(|owner| owner.controller == Some(true))
}

/// The reference that `owner` puts on what it controls.
pub fn controller_reference<K: Object>(owner: &K) -> OwnerReference {
    OwnerReference {
        api_version: K::api_version(&()).into_owned(),
        kind: K::kind(&()).into_owned(),
        name: owner.name_str().to_owned(),
        uid: owner.uid_str().to_owned(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

pub fn is_controlled_by(object: &impl kube::Resource, owner: &impl kube::Resource) -> bool {
    controller(object.meta()).is_some_and(|reference| reference.uid == owner.uid_str())
}

/// The metadata of an object that `owner` makes from a template and controls. The caller adds the
/// name.
pub fn from_template<K: Object>(template: Option<&ObjectMeta>, owner: &K) -> ObjectMeta {
    ObjectMeta {
        namespace: owner.meta().namespace.clone(),
        labels: template.and_then(|template| template.labels.clone()),
        annotations: template.and_then(|template| template.annotations.clone()),
        owner_references: Some(vec![controller_reference(owner)]),
        ..ObjectMeta::default()
    }
}

/// What an event about `object` points at.
pub fn reference<K: Object>(object: &K) -> ObjectReference {
    let meta = object.meta();
    ObjectReference {
        api_version: Some(K::api_version(&()).into_owned()),
        kind: Some(K::kind(&()).into_owned()),
        name: meta.name.clone(),
        namespace: meta.namespace.clone(),
        uid: meta.uid.clone(),
        resource_version: meta.resource_version.clone(),
        field_path: None,
    }
}

/// `at` in whole seconds, as the API stores it, so that it equals itself when read back.
pub fn time(at: Timestamp) -> Time {
    Time(Timestamp::from_second(at.as_second()).unwrap_or(at))
}

/// How long it is from `now` until `seconds` after `since`, if that is still to come.
pub fn remaining(now: Timestamp, since: Timestamp, seconds: i64) -> Option<Duration> {
    let left = jiff::SignedDuration::from_secs(seconds).checked_sub(now.duration_since(since))?;
    // A timer this far off never fires, and adding a longer one to an instant would overflow.
    left.is_positive()
        .then(|| left.unsigned_abs().min(Duration::from_secs(1 << 30)))
}

/// A merge patch that removes a finalizer, if the object is still as `meta` has it.
pub fn without_finalizer(meta: &ObjectMeta, finalizer: &str) -> serde_json::Value {
    let kept: Vec<_> = meta
        .finalizers
        .iter()
        .flatten()
        .filter(|held| *held != finalizer)
        .collect();
    serde_json::json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": kept}})
}
