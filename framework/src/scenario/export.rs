//! Writes a scenario as one document that needs no other file but its programs.
//!
//! The explorer adds faults to that document, runs it, and saves it as a finding. A finding must
//! fail in the same way wherever it is run, so manifests are put inline, and the release and its
//! quirks are spelt out. Any `$(` in the data is escaped, so that it is not read as a reference.

use std::path::Path;

use kubestage_cluster::{Quirk, Release};
use serde_json::{Value, json};

use super::{Action, ComponentUse, Executable, Image, Scenario, Step};
use crate::{
    check::Selection,
    input::{Data, Manifest, Node, escape, escaped},
};

impl Scenario {
    /// The scenario with its variant merged, its values inserted, and its included steps and its
    /// manifests inline.
    pub(crate) fn export(&self) -> Value {
        let mut document = spelt(&escaped(&self.root));
        document["version"] = super::FORMAT_VERSION.into();
        document["name"] = self.name.as_str().into();
        // Write the whole version. A bare minor would stand for another release as the release
        // table grows.
        match &self.dump {
            Some(dump) => document["cluster"]["from"] = text(&dump.path),
            None if self.release.is_openshift() => {
                document["cluster"]["release"] = self.release.version().into()
            }
            None => document["cluster"]["kubernetes"] = self.release.version().into(),
        }
        document["cluster"]["quirks"] = self.switched_quirks();
        if self.root.near("cluster").get("day0").is_some() {
            document["cluster"]["day0"] = self.day0.iter().map(inline).collect();
        }
        // The installer's own files have been replaced by what they describe.
        if self.is_described_by_install_config {
            json_patch::merge(
                &mut document["cluster"],
                &json!({"topology": null, "nodes": self.nodes}),
            );
        }
        if !self.components.is_empty() {
            document["components"] = self.components.iter().map(export_component).collect();
        }
        for (
            name,
            Image {
                node, behaviour, ..
            },
        ) in &self.images
        {
            let image = &mut document["images"][escape(name)];
            *image = spelt(&escaped(node));
            for (key, path) in [
                ("program", &behaviour.program),
                ("archive", &behaviour.archive),
            ] {
                if let Some(path) = path {
                    image[key] = text(path);
                }
            }
        }
        if self.has_processes() {
            document["workingDir"] = text(&self.directory);
        }
        document["steps"] = self.steps.iter().flat_map(export_step).collect();
        document
    }

    /// The quirks that the scenario has switched on or off, against its release as that was
    /// shipped.
    fn switched_quirks(&self) -> Value {
        let version = self.release.version();
        let as_shipped = match &self.dump {
            Some(dump) => Ok(dump.snapshot.release().clone()),
            None if self.release.is_openshift() => version.parse(),
            None => Release::plain(version),
        };
        let as_shipped = as_shipped.expect("a release can be read back from its own version");
        let switched = Quirk::ALL
            .iter()
            .filter(|quirk| self.release.has(**quirk) != as_shipped.has(**quirk));
        switched
            .map(|quirk| (quirk.name(), self.release.has(*quirk)))
            .collect()
    }
}

/// An exported scenario as YAML, with its keys in the order in which people write them.
pub(crate) fn to_yaml(document: &Value) -> String {
    const FIRST: [&str; 7] = [
        "version",
        "name",
        "description",
        "tags",
        "seed",
        "cluster",
        "components",
    ];
    let mut entries: Vec<(&String, &Value)> = document.as_object().into_iter().flatten().collect();
    entries.sort_by_key(|(key, _)| {
        FIRST
            .iter()
            .position(|first| first == key)
            .unwrap_or(FIRST.len())
    });
    let ordered: indexmap::IndexMap<_, _> = entries.into_iter().collect();
    // JSON is YAML too.
    serde_saphyr::to_string(&ordered).unwrap_or_else(|_| format!("{document:#}\n"))
}

/// How a scenario in `folder` names `path`. Both arguments are relative to the working folder. An
/// absolute `path` stays as it is.
pub(crate) fn path_from(folder: &Path, path: &Path) -> String {
    // The system follows links before it goes up, so `..` must be counted from where the folder
    // really is.
    let real = |path: &Path| {
        Path::new(".")
            .join(path)
            .canonicalize()
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    let real_folder = real(folder);
    let working = real(Path::new("."));
    let way_back = real_folder
        .zip(working)
        .and_then(|(folder, working)| pathdiff::diff_paths(working, folder));
    let from_there = way_back.map_or_else(|| path.to_owned(), |way_back| way_back.join(path));
    escape(&from_there.to_string_lossy())
}

fn export_component(used: &ComponentUse) -> Value {
    let mut written = spelt(&escaped(used.node()));
    let words = |program: &Executable, args: &[String]| {
        let args = args.iter().map(|arg| Value::from(escape(arg)));
        std::iter::once(text(&program.path)).chain(args).collect()
    };
    if let ComponentUse::Installed { versions, .. } = used {
        for (index, version) in versions
            .iter()
            .enumerate()
            .filter(|(_, version)| !version.manifests.is_empty())
        {
            written["versions"][index]["manifests"] =
                version.manifests.iter().map(inline).collect();
        }
    }
    let manifests = match used {
        ComponentUse::Outside(outside) => {
            written["command"] = words(&outside.program, &outside.args);
            &outside.manifests
        }
        ComponentUse::Installed {
            declared: Some(declared),
            patches,
            may_crash,
            node,
            ..
        } => {
            if let Some((program, args)) = &declared.render {
                written["render"] = words(program, args);
            }
            // These include the patches of a component that this one replaces.
            written["patches"] =
                escaped(&Node::from_value(&json!(patches), &node.place)).to_value();
            written["mayCrash"] = (*may_crash).into();
            &declared.manifests
        }
        ComponentUse::Installed { declared: None, .. } => return written,
    };
    if !manifests.is_empty() {
        written["manifests"] = manifests.iter().map(inline).collect();
    }
    written
}

fn text(path: &Path) -> Value {
    escape(&path.to_string_lossy()).into()
}

/// An object, under the name of its file if it has one: files' objects are sent in another order
/// than inline ones.
fn inline(manifest: &Manifest) -> Value {
    match &manifest.file {
        Some(name) => json!({"file": name, "objects": [literal(manifest)]}),
        None => literal(manifest),
    }
}

fn export_step(step: &Step) -> Vec<Value> {
    let mut written = spelt(&step.node);
    written["name"] = escape(&step.title).into();
    let names_files = |key: &str| {
        step.node.get(key).is_some_and(|body| {
            body.text().is_some() || body.items().iter().any(|it| it.text().is_some())
        })
    };
    match &step.action {
        Action::Apply { objects, .. } if names_files("apply") => {
            written["apply"] = objects.iter().map(inline).collect()
        }
        Action::Create { objects, .. } if names_files("create") => {
            written["create"] = objects.iter().map(inline).collect()
        }
        Action::Delete { targets, .. } if names_files("delete") => {
            let one = |Selection {
                           kind,
                           name,
                           namespace,
                           ..
                       }: &Selection| {
                let resource = name
                    .as_ref()
                    .map_or_else(|| kind.clone(), |name| format!("{kind}/{name}"));
                let mut written = written.clone();
                written["delete"] = resource.into();
                if let Some(namespace) = namespace {
                    written["namespace"] = namespace.as_str().into();
                }
                written
            };
            return targets.iter().map(one).collect();
        }
        _ => {}
    }
    vec![written]
}

/// An object from a file, in which `$(` is no reference.
fn literal(manifest: &Manifest) -> Value {
    escaped(&Node::from_value(&manifest.object, manifest.place())).to_value()
}

/// A node as JSON, with `4.10` kept from becoming 4.1.
fn spelt(node: &Node) -> Value {
    match &node.data {
        Data::Number(number, spelling)
            if spelling.contains('.') && *spelling != number.to_string() =>
        {
            spelling.as_str().into()
        }
        Data::List(items) => items.iter().map(spelt).collect(),
        Data::Map(_) => node
            .entries()
            .map(|(key, value)| (key, spelt(value)))
            .collect(),
        _ => node.to_value(),
    }
}
