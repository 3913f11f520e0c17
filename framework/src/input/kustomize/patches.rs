//! A kustomization's patches: strategic merge patches, which name their own target, and JSON
//! patches.
//!
//! A patch finds its objects by any name that they have had during the build. The patching itself
//! is the API server's code.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/internal/builtins/PatchTransformer.go`.

use std::sync::Arc;

use kubestage_apiserver::LabelSelector;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{BuiltObject, Layer};
use crate::input::{Diagnostic, Node, Source, parse};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Patch {
    path: Option<String>,
    patch: Option<String>,
    target: Option<Target>,
    options: Options,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Options {
    allow_name_change: bool,
    allow_kind_change: bool,
}

/// Selects resources. All but the selectors are regular expressions, and one that is empty fits
/// anything.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Target {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    label_selector: String,
    annotation_selector: String,
}

impl Target {
    pub fn selects(&self, resource: &BuiltObject) -> Result<bool, Diagnostic> {
        let manifest = &resource.manifest;
        let mut selects = fits(&self.group, manifest.group())?;
        selects &= fits(&self.version, manifest.version())?;
        selects &= fits(&self.kind, resource.kind())?;
        let mut has_name = false;
        let mut has_namespace = false;
        for its in resource.names() {
            has_name |= fits(&self.name, &its.name)?;
            has_namespace |= fits(
                &self.namespace,
                if its.namespace.is_empty() {
                    "default"
                } else {
                    &its.namespace
                },
            )?;
        }
        for (selector, field) in [
            (&self.label_selector, "labels"),
            (&self.annotation_selector, "annotations"),
        ] {
            let selector = LabelSelector::parse(selector).map_err(Diagnostic::new)?;
            let pairs = &manifest.object["metadata"][field];
            selects &= selector.matches(|key| pairs[key].as_str());
        }
        Ok(selects && has_name && has_namespace)
    }
}

fn fits(pattern: &str, text: &str) -> Result<bool, Diagnostic> {
    if pattern.is_empty() || pattern == text {
        return Ok(true);
    }
    let regex = Regex::new(&format!("^(?:{pattern})$"));
    Ok(regex
        .map_err(|_| Diagnostic::new(format!("`{pattern}` is no regular expression")))?
        .is_match(text))
}

/// Applies the patches under `keys`.
pub(super) fn apply(
    layer: &Layer<'_>,
    keys: &[&str],
    resources: &mut Vec<BuiltObject>,
) -> Result<(), Diagnostic> {
    for entry in keys.iter().flat_map(|key| layer.entries(key)) {
        apply_entry(layer, entry, resources).map_err(|error| error.at(&entry.place))?;
    }
    Ok(())
}

fn apply_entry(
    layer: &Layer<'_>,
    entry: &Node,
    resources: &mut Vec<BuiltObject>,
) -> Result<(), Diagnostic> {
    let patch = match entry.text() {
        Some(text) if text.contains(": ") => Patch {
            patch: Some(text.to_owned()),
            ..Patch::default()
        },
        Some(path) => Patch {
            path: Some(path.to_owned()),
            ..Patch::default()
        },
        None => entry.read()?,
    };
    let documents = match (&patch.path, &patch.patch) {
        (Some(_), None) => layer.documents(entry.near("path"))?,
        (None, Some(text)) => {
            let source = Arc::new(Source {
                path: entry.place.source.path.clone(),
                text: text.clone(),
            });
            // An error's place would be a line of the patch, which is not that line of the file. So
            // it is dropped.
            parse(&source).map_err(|error| Diagnostic::new(error.message))?
        }
        _ => return Err(Diagnostic::new("a patch has either `path` or `patch`")),
    };
    for document in documents.iter().map(Node::to_value) {
        let mut chosen = Vec::new();
        for resource in &*resources {
            chosen.push(
                patch
                    .target
                    .as_ref()
                    .map_or(Ok(names(&document, resource)), |it| it.selects(resource))?,
            );
        }
        if patch.target.is_none() && !chosen.contains(&true) {
            return Err(Diagnostic::new(
                "no resource has the kind and the name of this patch",
            ));
        }
        if document["$patch"] == "delete" {
            let mut chosen = chosen.into_iter();
            resources.retain(|_| chosen.next() != Some(true));
            continue;
        }
        for (resource, _) in resources
            .iter_mut()
            .zip(chosen)
            .filter(|(_, is_chosen)| *is_chosen)
        {
            change(resource, &document, patch.options)?;
        }
    }
    Ok(())
}

/// Whether a strategic merge patch is written for `resource`.
fn names(patch: &Value, resource: &BuiltObject) -> bool {
    let namespace = patch["metadata"]["namespace"].as_str().unwrap_or_default();
    let has_the_name = resource
        .names()
        .any(|its| patch["metadata"]["name"] == *its.name && its.is_in(namespace));
    patch["kind"] == resource.kind() && has_the_name
}

fn change(resource: &mut BuiltObject, patch: &Value, options: Options) -> Result<(), Diagnostic> {
    let before = resource.name();
    let kind = resource.kind().to_owned();
    let mut patch = patch.clone();
    if patch.is_object() {
        // The patch's own version, namespace, name and kind only serve to find its target.
        json_patch::merge(
            &mut patch,
            &json!({"apiVersion": null, "metadata": {"namespace": null}}),
        );
        if !options.allow_name_change {
            json_patch::merge(&mut patch, &json!({"metadata": {"name": null}}));
        }
        if !options.allow_kind_change {
            json_patch::merge(&mut patch, &json!({"kind": null}));
        }
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Diagnostic::new(format!("cannot patch {kind}/{}: {cause}", before.name))
    };
    kubestage_apiserver::patch_manifest(resource.object(), &patch)
        .map_err(|cause| failed(&cause))?;
    if resource.kind().is_empty() || resource.name().name.is_empty() {
        return Err(failed(&"it would have no kind or no name"));
    }
    if resource.name() != before {
        resource.former.push(before);
    }
    Ok(())
}
