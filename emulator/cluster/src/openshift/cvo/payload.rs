//! A release's payload: those manifests of every component that are meant for this cluster.
//!
//! An operator's repository holds its manifests with placeholders for versions. They are filled in here, as
//! `oc adm release new` fills them in when it builds a release.

use std::collections::BTreeMap;

use kubestage_openshift::config::ComponentOverride;
use serde_json::Value;

use super::inclusion::Inclusion;
use crate::openshift::Context;
use crate::{BoxError, ManifestFile, Release};

/// Lies among an operator's manifests and looks like one, but only tells the release's build which images it needs.
const IMAGE_REFERENCES: &str = "image-references";
const RELEASE_PLACEHOLDER: &str = "0.0.1-snapshot";
const KUBERNETES_PLACEHOLDER: &str = "0.0.1-snapshot-kubernetes";
/// The run level of a file that is not named `0000_<level>_...`.
const DEFAULT_LEVEL: u8 = 50;

/// A component's objects at one run level, in the order to apply them in.
pub(super) struct Part {
    pub level: u8,
    pub component: String,
    pub objects: Vec<Value>,
}

/// In order of run level.
pub(super) fn load(context: &Context, release: &Release, inclusion: &Inclusion) -> Result<Vec<Part>, BoxError> {
    let mut parts: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for component in context.components() {
        for file in component.manifests(release)?.into_iter().filter(|file| file.name != IMAGE_REFERENCES) {
            let level = file.name.strip_prefix("0000_").and_then(|rest| rest.split_once('_')?.0.parse().ok());
            let key = (level.unwrap_or(DEFAULT_LEVEL), component.name().to_owned());
            let objects = with_versions(file, release).objects()?;
            parts.entry(key).or_default().extend(objects.into_iter().filter(|object| inclusion.includes(object)));
        }
    }
    Ok(parts.into_iter().map(|((level, component), objects)| Part { level, component, objects }).collect())
}

fn with_versions(file: ManifestFile, release: &Release) -> ManifestFile {
    let kubernetes = release.kubernetes_version();
    let text = file.text.replace(KUBERNETES_PLACEHOLDER, kubernetes.trim_start_matches('v'));
    ManifestFile::new(file.name, text.replace(RELEASE_PLACEHOLDER, release.version()))
}

/// One part for each component, as an install knows no run levels.
pub(super) fn by_component(parts: &[Part]) -> Vec<Part> {
    let mut merged: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for part in parts {
        merged.entry(&part.component).or_default().extend(part.objects.iter().cloned());
    }
    merged.into_iter().map(|(component, objects)| Part { level: 0, component: component.into(), objects }).collect()
}

pub(super) fn is_unmanaged(object: &Value, overrides: &[ComponentOverride]) -> bool {
    let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    overrides.iter().filter(|it| it.unmanaged && object["kind"] == *it.kind).any(|it| {
        (it.group.as_str(), it.name.as_str()) == (group, name(object))
            && (namespace.is_empty() || it.namespace == namespace)
    })
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
    format!("{kind} {}", object["metadata"]["name"])
}
