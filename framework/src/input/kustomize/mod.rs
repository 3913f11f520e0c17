//! Builds a folder that has a kustomization, as `kubectl kustomize` does.
//!
//! A build reads the resources, which may be kustomizations themselves, and then changes them in
//! kustomize's own order: generators, components, patches, metadata, replicas and images, and
//! replacements. Each object keeps the place where it was written, for errors to point at.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/internal/target/kusttarget.go`.
//!
//! Differences: no program is run and nothing is fetched, so plugins, Helm charts and remote bases
//! are refused by name.

mod field_path;
mod generators;
mod metadata;
mod patches;
mod references;
mod replacements;
mod spec;
mod workloads;

use std::path::{Path, PathBuf};

use serde_json::Value;
use spec::{Configuration, Kustomization, Order};

use super::{Diagnostic, Files, Manifest, Node, Tool, manifests, parse};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The keys that need a program, the network, or a part of kustomize that it has given up.
const UNSUPPORTED: [&str; 9] = [
    "buildMetadata",
    "crds",
    "generators",
    "helmCharts",
    "helmGlobals",
    "openapi",
    "transformers",
    "validators",
    "vars",
];
/// What others depend on comes first. Kinds that are not here come between the two lists.
const FIRST_KINDS: [&str; 22] = [
    "Namespace",
    "ResourceQuota",
    "StorageClass",
    "CustomResourceDefinition",
    "ServiceAccount",
    "PodSecurityPolicy",
    "Role",
    "ClusterRole",
    "RoleBinding",
    "ClusterRoleBinding",
    "ConfigMap",
    "Secret",
    "Endpoints",
    "Service",
    "LimitRange",
    "PriorityClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];
const LAST_KINDS: [&str; 2] = [
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// An object during a build.
struct BuiltObject {
    manifest: Manifest,
    /// The names that it has had, oldest first. Patches and references may use any of them.
    former: Vec<Name>,
    /// Whether its name is to end in a hash of its data.
    needs_hash: bool,
}

#[derive(Clone, PartialEq)]
struct Name {
    namespace: String,
    name: String,
}

/// What has been built so far.
#[derive(Default)]
struct Build {
    resources: Vec<BuiltObject>,
    /// Where custom kinds hold names and namespaces.
    configuration: Configuration,
}

/// One kustomization file, read.
struct Layer<'a> {
    spec: Kustomization,
    node: Node,
    folder: &'a Path,
    files: &'a Files,
}

/// The kustomization that `path` stands for: the one in that folder, or that file itself.
pub(super) fn kustomization(path: &Path, files: &Files) -> Option<PathBuf> {
    if FILE_NAMES.iter().any(|name| path.ends_with(name)) && files.is_file(path) {
        return Some(path.to_owned());
    }
    FILE_NAMES
        .iter()
        .map(|name| path.join(name))
        .find(|file| files.is_file(file))
}

/// The objects of the kustomization in `file`.
pub(super) fn build(file: &Path, files: &Files) -> Result<Vec<Manifest>, Diagnostic> {
    let mut build = Build::default();
    let order = build.add_layer(file, files, &[])?;
    generators::append_hashes(&mut build.resources);
    references::update(&mut build);
    let mut built: Vec<Manifest> = build
        .resources
        .into_iter()
        .map(|resource| resource.manifest)
        .collect();
    built.retain(|manifest| {
        manifest.field("/metadata/annotations/config.kubernetes.io~1local-config") != "true"
    });
    built.iter_mut().for_each(quote_annotations);
    if order == Order::Legacy {
        built.sort_by_key(|manifest| rank(manifest.kind()));
    }
    Ok(built)
}

/// kustomize writes every annotation as text, also one that was written as a number.
fn quote_annotations(manifest: &mut Manifest) {
    let annotations = manifest
        .object
        .pointer_mut("/metadata/annotations")
        .and_then(Value::as_object_mut);
    for value in annotations.into_iter().flat_map(|map| map.values_mut()) {
        if value.is_number() || value.is_boolean() {
            *value = value.to_string().into();
        }
    }
}

fn rank(kind: &str) -> usize {
    let place_in = |kinds: &[&str]| kinds.iter().position(|its| *its == kind);
    let late = place_in(&LAST_KINDS).map_or(0, |place| place + 1);
    place_in(&FIRST_KINDS).unwrap_or(FIRST_KINDS.len() + late)
}

impl Build {
    /// Adds a kustomization's resources, and makes its changes to all resources so far. `outer` are
    /// the kustomizations that lead to this one.
    fn add_layer(
        &mut self,
        file: &Path,
        files: &Files,
        outer: &[PathBuf],
    ) -> Result<Order, Diagnostic> {
        let layer = Layer::read(file, files)?;
        let identity = files.identity(file);
        if outer.contains(&identity) {
            return Err(layer
                .node
                .error("this kustomization is among its own resources"));
        }
        let outer = [outer, &[identity]].concat();
        for entry in ["resources", "bases"]
            .into_iter()
            .flat_map(|key| layer.entries(key))
        {
            self.add_resources(&layer, entry, &outer)
                .map_err(|error| error.at(&entry.place))?;
        }
        for entry in layer.entries("configurations") {
            for document in layer.documents(entry)? {
                self.configuration.extend(document.read()?);
            }
        }
        generators::run(&layer, &mut self.resources)?;
        for entry in layer.entries("components") {
            let file = kustomization(&layer.path(entry), files);
            self.add_layer(
                &file.ok_or_else(|| entry.error("a component needs a kustomization"))?,
                files,
                &outer,
            )?;
        }
        patches::apply(
            &layer,
            &["patchesStrategicMerge", "patches"],
            &mut self.resources,
        )?;
        metadata::apply(&layer.spec, self);
        patches::apply(&layer, &["patchesJson6902"], &mut self.resources)?;
        workloads::apply(&layer, &mut self.resources)?;
        replacements::apply(&layer, &mut self.resources)?;
        Ok(layer.spec.sort_options.order)
    }

    fn add_resources(
        &mut self,
        layer: &Layer<'_>,
        entry: &Node,
        outer: &[PathBuf],
    ) -> Result<(), Diagnostic> {
        let path = layer.path(entry);
        let files = layer.files;
        let mut added = Self::default();
        match kustomization(&path, files) {
            Some(file) => {
                added.add_layer(&file, files, outer)?;
                // Two overlays of one base have the same former names, so each settles its own
                // references.
                references::update(&mut added);
            }
            None if files.is_folder(&path) => {
                return Err(entry.error("this folder has no kustomization"));
            }
            None if is_remote(&entry.to_text()) && !files.is_file(&path) => {
                return Err(layer.needs_kustomize(entry, "a remote resource"));
            }
            None => added.resources.extend(
                manifests::of_file(&path, files)?
                    .into_iter()
                    .map(BuiltObject::new),
            ),
        }
        self.configuration.extend(added.configuration);
        for resource in added.resources {
            if self
                .resources
                .iter()
                .any(|other| other.is_same_as(&resource))
            {
                return Err(entry.error(format!(
                    "{}/{} is given twice",
                    resource.kind(),
                    resource.name().name
                )));
            }
            self.resources.push(resource);
        }
        Ok(())
    }
}

fn is_remote(resource: &str) -> bool {
    resource.contains("://") || resource.starts_with("git@") || resource.starts_with("github.com/")
}

impl<'a> Layer<'a> {
    fn read(file: &'a Path, files: &'a Files) -> Result<Self, Diagnostic> {
        let documents = parse(&files.read(file)?)?;
        let node = documents.into_iter().next();
        let mut node =
            node.ok_or_else(|| Diagnostic::new(format!("{} is empty", file.display())))?;
        // A key with nothing after it is common, where all its entries have been made comments.
        if let super::Data::Map(pairs) = &mut node.data {
            pairs.retain(|(_, value)| !matches!(value.data, super::Data::Null));
        }
        let folder = file.parent().unwrap_or(Path::new(""));
        let mut layer = Self {
            spec: Kustomization::default(),
            node,
            folder,
            files,
        };
        for key in UNSUPPORTED {
            if let Some(value) = layer
                .node
                .remove(key)
                .filter(|value| value.to_text() != "[]")
            {
                return Err(layer.needs_kustomize(&value, &format!("`{key}`")));
            }
        }
        layer.spec = layer.node.read()?;
        Ok(layer)
    }

    fn needs_kustomize(&self, node: &Node, what: &str) -> Diagnostic {
        let error = node.error(format!(
            "{what} needs kustomize itself, which kubestage does not run"
        ));
        error.help(Tool::Kustomize(self.folder).advice())
    }

    /// The items of the list under `key`.
    fn entries(&self, key: &str) -> &[Node] {
        self.node.get(key).map_or(&[], Node::items)
    }

    fn path(&self, name: &Node) -> PathBuf {
        self.folder.join(&*name.to_text())
    }

    /// The documents of the file that `name` names.
    fn documents(&self, name: &Node) -> Result<Vec<Node>, Diagnostic> {
        parse(
            &self
                .files
                .read(&self.path(name))
                .map_err(|error| error.at(&name.place))?,
        )
    }
}

impl BuiltObject {
    fn new(manifest: Manifest) -> Self {
        Self {
            manifest,
            former: Vec::new(),
            needs_hash: false,
        }
    }

    fn object(&mut self) -> &mut Value {
        &mut self.manifest.object
    }

    fn kind(&self) -> &str {
        self.manifest.kind()
    }

    fn name(&self) -> Name {
        let field = |pointer| self.manifest.field(pointer).to_owned();
        Name {
            namespace: field("/metadata/namespace"),
            name: field("/metadata/name"),
        }
    }

    /// Its name now, and then those that it has had.
    fn names(&self) -> impl Iterator<Item = Name> {
        std::iter::once(self.name()).chain(self.former.iter().rev().cloned())
    }

    /// Sets `name` or `namespace`, and remembers the old one.
    fn rename(&mut self, field: &str, value: String) {
        self.former.push(self.name());
        self.object()["metadata"][field] = value.into();
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.manifest.field("/apiVersion") == other.manifest.field("/apiVersion")
            && self.kind() == other.kind()
            && self.name() == other.name()
    }
}

impl Name {
    /// Whether it is in `namespace`. An empty one stands for `default`.
    fn is_in(&self, namespace: &str) -> bool {
        let is_default = |namespace: &str| namespace.is_empty() || namespace == "default";
        self.namespace == namespace || (is_default(&self.namespace) && is_default(namespace))
    }
}
