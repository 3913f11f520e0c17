//! A kustomization's `replicas` and `images`.
//!
//! The first sets the size of a workload by its name. The second changes an image's name, tag or
//! digest in every list of containers.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/filters/replicacount/replicacount.go`,
//! `sigs.k8s.io/kustomize/api/filters/imagetag/imagetag.go`.

use serde::Deserialize;
use serde_json::Value;

use super::field_path::find;
use super::spec::Image;
use super::{BuiltObject, Layer};
use crate::input::Diagnostic;

const SCALABLE: [&str; 4] = [
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replicas {
    name: String,
    count: u32,
}

pub(super) fn apply(layer: &Layer<'_>, resources: &mut [BuiltObject]) -> Result<(), Diagnostic> {
    for entry in layer.entries("replicas") {
        let Replicas { name, count } = entry.read()?;
        let is_it = |it: &&mut BuiltObject| {
            SCALABLE.contains(&it.kind()) && it.names().any(|its| its.name == name)
        };
        let workloads = resources.iter_mut().filter(is_it);
        let fields: Vec<_> = workloads
            .flat_map(|it| find(it.object(), "spec/replicas", true))
            .collect();
        if fields.is_empty() {
            return Err(entry.error(format!("no workload is named `{name}`")));
        }
        for field in fields {
            *field = count.into();
        }
    }
    for resource in resources
        .iter_mut()
        .filter(|resource| resource.kind() != "CustomResourceDefinition")
    {
        layer
            .spec
            .images
            .iter()
            .for_each(|image| set_images(resource.object(), image));
    }
    Ok(())
}

/// Changes `image` in every list of containers, at any depth, so that those of custom kinds are
/// found too.
fn set_images(value: &mut Value, image: &Image) {
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| set_images(item, image));
    }
    for path in ["containers/image", "initContainers/image"] {
        for field in find(value, path, false) {
            if let Some(changed) = field.as_str().and_then(|reference| image.change(reference)) {
                *field = changed.into();
            }
        }
    }
    if let Value::Object(map) = value {
        map.values_mut().for_each(|inner| set_images(inner, image));
    }
}

impl Image {
    /// The new form of `reference`, if that is of this image.
    fn change(&self, reference: &str) -> Option<String> {
        let version = reference.strip_prefix(&self.name)?;
        // After a colon comes a tag, unless it is a registry's port.
        let is_tag = version.starts_with(':') && !version.contains('/');
        if !(version.is_empty() || is_tag || version.starts_with('@')) {
            return None;
        }
        let tag = self.new_tag.iter().map(|tag| format!(":{tag}"));
        let new_version: String = tag
            .chain(self.digest.iter().map(|digest| format!("@{digest}")))
            .collect();
        let name = self.new_name.as_ref().unwrap_or(&self.name);
        Some(format!(
            "{name}{}",
            if new_version.is_empty() {
                version
            } else {
                &new_version
            }
        ))
    }
}
