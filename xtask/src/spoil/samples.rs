//! The objects that get spoilt: our own from `valid/`, or somebody else's manifests.
//!
//! Each is matched with a kind that the real server stores, and gets a namespace of its own so that
//! samples cannot affect each other. Our own samples must cover every such kind.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::server::{StoredKind, Write};
use crate::workspace;

/// A valid object, with all that it has once its status and ephemeral containers have been added.
pub struct Sample {
    pub object: Value,
    pub kind: StoredKind,
    pub namespace: String,
}

impl Sample {
    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The object as it can be created. Ephemeral containers can only be added later.
    pub fn to_create(&self) -> Value {
        let mut object = self.object.clone();
        if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
            spec.remove("ephemeralContainers");
        }
        object
    }

    /// The ways in which the stored object can be changed.
    pub fn updates(&self) -> Vec<Write> {
        let offered = Write::SUBRESOURCES
            .into_iter()
            .filter(|name| self.kind.subresources.contains(*name));
        [Write::Update]
            .into_iter()
            .chain(offered.map(Write::Subresource))
            .collect()
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.name, self.name())
    }
}

/// Our own samples. Fails if the real server stores a kind that has none.
pub fn own(kinds: &[StoredKind]) -> Result<Vec<Sample>> {
    let mut objects = Vec::new();
    for file in manifests_below(&workspace::root().join("xtask/src/spoil/valid"))? {
        objects
            .extend(documents(&file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let count = objects.len();
    let samples = samples_of(objects, kinds);
    ensure!(
        samples.len() == count,
        "a sample is repeated, or is of no built-in kind"
    );
    for kind in kinds {
        let has_sample = samples.iter().any(|sample| sample.kind == *kind);
        ensure!(
            has_sample,
            "there is no valid {} of {}",
            kind.name,
            kind.api_version
        );
    }
    Ok(samples)
}

/// The objects of built-in kinds in a folder. Files that are not YAML, such as templates, are
/// passed over.
pub fn foreign(folder: &Path, kinds: &[StoredKind]) -> Result<Vec<Sample>> {
    let files = manifests_below(folder)?;
    let objects = files
        .iter()
        .filter_map(|file| documents(file).ok())
        .flatten()
        .collect();
    let samples = samples_of(objects, kinds);
    ensure!(
        !samples.is_empty(),
        "{} has no object of a built-in kind",
        folder.display()
    );
    println!("{} objects from {} files", samples.len(), files.len());
    Ok(samples)
}

fn samples_of(objects: Vec<Value>, kinds: &[StoredKind]) -> Vec<Sample> {
    let mut seen = BTreeSet::new();
    let mut samples = Vec::new();
    for mut object in objects {
        let is_its = |kind: &&StoredKind| {
            object["apiVersion"] == kind.api_version && object["kind"] == kind.name
        };
        let Some(kind) = kinds.iter().find(is_its).cloned() else {
            continue;
        };
        let Some(metadata) = object["metadata"].as_object_mut() else {
            continue;
        };
        metadata.remove("namespace");
        let is_new = seen.insert(object.to_string());
        if is_new {
            samples.push(Sample {
                object,
                kind,
                namespace: format!("sample-{}", samples.len()),
            });
        }
    }
    samples
}

fn documents(file: &Path) -> Result<Vec<Value>> {
    let mut options = serde_saphyr::Options::default();
    // File modes such as 0644 are octal in Kubernetes' YAML.
    options.legacy_octal_numbers = true;
    Ok(serde_saphyr::from_slice_multiple_with_options(
        &fs::read(file)?,
        options,
    )?)
}

fn manifests_below(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            files.extend(manifests_below(&path)?);
        } else if path
            .extension()
            .is_some_and(|extension| extension == "yaml" || extension == "yml")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
