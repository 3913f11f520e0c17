//! A release's payload: the manifests of every component, grouped into the parts that the operator
//! applies.
//!
//! A file's name gives its run level, which orders an update. An operator's repository holds its
//! manifests with placeholders for versions. They are filled in here, as `oc adm release new` does
//! when it builds a release.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/payload/payload.go`, `task_graph.go`.
//!
//! Differences: the payload is not read from an image. It holds only the manifests that the
//! cluster's components supply.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_kubernetes::machinery::Mapper;
use kubestage_openshift::config::ComponentOverride;
use serde_json::Value;
use tokio::time::Instant;

use super::apply::Applied;
use super::inclusion::{self, Inclusion};
use super::take_over::STAND_INS;
use super::{Cvo, admin_acks};
use crate::{BoxError, ManifestFile, Release};

/// A file that lies among an operator's manifests, but only tells the release's build which images
/// the operator needs.
const IMAGE_REFERENCES: &str = "image-references";
const RELEASE_PLACEHOLDER: &str = "0.0.1-snapshot";
const KUBERNETES_PLACEHOLDER: &str = "0.0.1-snapshot-kubernetes";
/// The run level of a file that is not named `0000_<level>_...`.
const DEFAULT_LEVEL: u8 = 50;

/// All the objects of a release, whichever cluster they are for.
pub(super) struct Payload(Vec<Entry>);

struct Entry {
    level: u8,
    component: String,
    object: Value,
}

/// A component's objects at one run level, in the order to apply them in.
pub(super) struct Part {
    pub level: u8,
    pub component: String,
    /// Whether other clients' changes to its objects are undone. That holds only for OpenShift's
    /// own operators. On a real cluster no other operator is in the payload, so a scenario is free
    /// to change their objects.
    pub is_repaired: bool,
    pub manifests: Vec<Manifest>,
    pub mapper: Mapper,
}

/// An object, and what has become of it.
pub(super) struct Manifest {
    pub object: Value,
    pub applied: Option<Applied>,
    pub unapplied_since: Option<Instant>,
    pub unhealthy_since: Option<Instant>,
}

/// What tells one object from another, across versions of its API.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id([String; 4]);

impl Id {
    pub fn of(object: &Value) -> Self {
        Self([group(object), kind(object), namespace(object), name(object)].map(str::to_owned))
    }
}

impl Cvo {
    pub(super) fn read_payload(&self, release: &Release) -> Result<Payload, BoxError> {
        let mut all = vec![(super::NAME.to_owned(), admin_acks::manifests(release)?)];
        for operator in &self.podless {
            all.push((operator.name().to_owned(), operator.manifests(release)?));
        }
        for component in self.context.components() {
            all.push((component.name().to_owned(), component.manifests(release)?));
        }
        let mut entries = Vec::new();
        for (component, files) in all {
            for file in files
                .into_iter()
                .filter(|file| file.name != IMAGE_REFERENCES)
            {
                let level = run_level(&file.name).unwrap_or(DEFAULT_LEVEL);
                let objects = with_versions(file, release).objects()?;
                entries.extend(objects.into_iter().map(|object| Entry {
                    level,
                    component: component.clone(),
                    object,
                }));
            }
        }
        for object in self.stand_ins(release, entries.iter().map(|entry| &entry.object)) {
            entries.push(Entry {
                level: DEFAULT_LEVEL,
                component: STAND_INS.to_owned(),
                object,
            });
        }
        let is_there =
            |entry: &Entry| self.leaves_to_the_dump(&entry.component, &entry.object, release);
        for entry in entries
            .iter_mut()
            .filter(|entry| is_there(entry) || self.is_replaced_by_the_user(&entry.object))
        {
            entry.object["metadata"]["annotations"][super::apply::CREATE_ONLY] = "true".into();
        }
        entries.sort_by_key(|entry| entry.level);
        Ok(Payload(entries))
    }

    /// Whether `object` is one of kubestage's own CRDs, and the user brings upstream's.
    fn is_replaced_by_the_user(&self, object: &Value) -> bool {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        kubestage_openshift::is_modelled(text("/spec/group"), text("/spec/names/kind"))
            && self.context.site().own_crds.contains(name(object))
    }
}

/// The 80 of `0000_80_machine-config_00_namespace.yaml`.
fn run_level(file_name: &str) -> Option<u8> {
    let (level, _) = file_name.strip_prefix("0000_")?.split_once('_')?;
    level.parse().ok()
}

/// Fills in the placeholders for the versions of the release and of its Kubernetes.
fn with_versions(file: ManifestFile, release: &Release) -> ManifestFile {
    let kubernetes = release.kubernetes_version();
    let text = file
        .text
        .replace(KUBERNETES_PLACEHOLDER, kubernetes.trim_start_matches('v'));
    ManifestFile::new(
        file.name,
        text.replace(RELEASE_PLACEHOLDER, release.version()),
    )
}

impl Payload {
    /// The parts that the cluster gets, in order of run level. Without `has_levels`, each component
    /// is one part.
    pub fn parts(&self, inclusion: &Inclusion, has_levels: bool) -> Vec<Part> {
        let mut parts: BTreeMap<(u8, &str), Part> = BTreeMap::new();
        for Entry {
            level,
            component,
            object,
        } in self
            .0
            .iter()
            .filter(|entry| inclusion.includes(&entry.object))
        {
            let level = if has_levels { *level } else { 0 };
            let part = parts.entry((level, component)).or_insert_with(|| Part {
                level,
                component: component.clone(),
                is_repaired: self.is_openshifts_own(component),
                manifests: Vec::new(),
                mapper: Mapper::default(),
            });
            part.manifests.push(Manifest {
                object: object.clone(),
                applied: None,
                unapplied_since: None,
                unhealthy_since: None,
            });
        }
        parts.into_values().collect()
    }

    fn is_openshifts_own(&self, component: &str) -> bool {
        let mut objects = self
            .0
            .iter()
            .filter(|entry| entry.component == component)
            .map(|entry| &entry.object);
        component == super::NAME
            || crate::openshift::BUILT_IN_COMPONENTS.contains(&component)
            || objects.any(|object| {
                kind(object) == "ClusterOperator" || inclusion::names_profiles(object)
            })
    }

    /// The capabilities that this release requires for objects which the cluster already has. They
    /// must stay enabled.
    pub fn capabilities_of(&self, installed: &BTreeSet<Id>, inclusion: &Inclusion) -> Vec<String> {
        let objects = self.0.iter().map(|entry| &entry.object);
        let kept = objects.filter(|object| {
            inclusion.includes_if_capable(object) && installed.contains(&Id::of(object))
        });
        kept.flat_map(inclusion::capabilities_of)
            .map(str::to_owned)
            .collect()
    }
}

/// Whether the ClusterVersion's `spec.overrides` tells the operator to leave `object` alone.
pub(super) fn is_unmanaged(object: &Value, overrides: &[ComponentOverride]) -> bool {
    overrides
        .iter()
        .filter(|it| it.unmanaged && it.kind == kind(object))
        .any(|it| {
            (it.group.as_str(), it.name.as_str()) == (group(object), name(object))
                && (namespace(object).is_empty() || it.namespace == namespace(object))
        })
}

fn group(object: &Value) -> &str {
    object["apiVersion"]
        .as_str()
        .and_then(|it| it.split_once('/'))
        .map_or("", |(group, _)| group)
}

pub(super) fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

pub(super) fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Such as `configmap "shop/prices"`.
pub(super) fn title(object: &Value) -> String {
    let kind = kind(object).to_lowercase();
    match namespace(object) {
        "" => format!("{kind} \"{}\"", name(object)),
        namespace => format!("{kind} \"{namespace}/{}\"", name(object)),
    }
}
