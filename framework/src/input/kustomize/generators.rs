//! A kustomization's `configMapGenerator` and `secretGenerator`.
//!
//! Each makes an object out of literals and files, or changes the one that a base has made. At the
//! end of the build the object's name gets a hash of its data, which is the same as kustomize's.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/internal/generators/configmap.go`, `secret.go`,
//! `sigs.k8s.io/kustomize/api/hasher/hasher.go`.

use std::collections::BTreeMap;
use std::path::Path;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::metadata::add_pairs;
use super::spec::GeneratorOptions;
use super::{BuiltObject, Layer};
use crate::input::{Diagnostic, Manifest, Node};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Generator {
    name: String,
    namespace: String,
    behavior: Behavior,
    /// Each is `key=value`.
    literals: Vec<String>,
    /// Each is a path, or `key=path`.
    files: Vec<String>,
    /// Files with a `key=value` on each line.
    envs: Vec<String>,
    env: Option<String>,
    options: GeneratorOptions,
    /// Of a Secret.
    #[serde(rename = "type")]
    type_: Option<String>,
}

/// What to do about a generated object of the same name in a base.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Behavior {
    #[default]
    Create,
    Merge,
    Replace,
}

pub(super) fn run(layer: &Layer<'_>, resources: &mut Vec<BuiltObject>) -> Result<(), Diagnostic> {
    for (key, kind) in [
        ("configMapGenerator", "ConfigMap"),
        ("secretGenerator", "Secret"),
    ] {
        for entry in layer.entries(key) {
            generate(layer, entry, kind, resources)
                .map_err(|error| error.at(&entry.near("name").place))?;
        }
    }
    Ok(())
}

fn generate(
    layer: &Layer<'_>,
    entry: &Node,
    kind: &str,
    resources: &mut Vec<BuiltObject>,
) -> Result<(), Diagnostic> {
    let generator: Generator = entry.read()?;
    let options = [&layer.spec.generator_options, &generator.options];
    let mut object = generator.object(kind, layer)?;
    for options in options {
        add_pairs(&mut object, "metadata/labels", true, &options.labels);
        add_pairs(
            &mut object,
            "metadata/annotations",
            true,
            &options.annotations,
        );
        if options.immutable {
            object["immutable"] = true.into();
        }
    }
    let needs_hash = !options
        .iter()
        .any(|options| options.disable_name_suffix_hash);
    let has_the_name = |it: &BuiltObject| {
        it.names()
            .any(|its| its.name == generator.name && its.is_in(&generator.namespace))
    };
    let earlier = resources
        .iter_mut()
        .find(|it| it.kind() == kind && has_the_name(it));
    match (earlier, generator.behavior) {
        (None, Behavior::Create) => {
            let manifest = Manifest::made(object, entry, Some(format!("{}.yaml", generator.name)));
            resources.push(BuiltObject {
                needs_hash,
                ..BuiltObject::new(manifest)
            });
        }
        (None, _) => {
            return Err(Diagnostic::new(format!(
                "no base has a {kind} of this name"
            )));
        }
        (Some(_), Behavior::Create) => {
            let error = Diagnostic::new(format!("there is already a {kind} of this name"));
            return Err(error.help("add `behavior: merge` or `behavior: replace`"));
        }
        (Some(earlier), behavior) => {
            if behavior == Behavior::Replace {
                json_patch::merge(earlier.object(), &json!({"data": null, "binaryData": null}));
            }
            // It keeps the name that the base has given it.
            json_patch::merge(
                &mut object,
                &json!({"metadata": {"name": null, "namespace": null}}),
            );
            json_patch::merge(earlier.object(), &object);
            earlier.needs_hash &= needs_hash;
        }
    }
    Ok(())
}

impl Generator {
    fn object(&self, kind: &str, layer: &Layer<'_>) -> Result<Value, Diagnostic> {
        if self.name.is_empty() {
            return Err(Diagnostic::new("a generator needs a `name`"));
        }
        let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": self.name}});
        if !self.namespace.is_empty() {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        if kind == "Secret" {
            object["type"] = self.type_.as_deref().unwrap_or("Opaque").into();
        }
        for (key, bytes) in self.entries(layer)? {
            let (field, text) = match std::str::from_utf8(&bytes) {
                _ if kind == "Secret" => ("data", BASE64_STANDARD.encode(&bytes)),
                Ok(text) => ("data", text.to_owned()),
                Err(_) => ("binaryData", BASE64_STANDARD.encode(&bytes)),
            };
            object[field][key] = text.into();
        }
        Ok(object)
    }

    fn entries(&self, layer: &Layer<'_>) -> Result<BTreeMap<String, Vec<u8>>, Diagnostic> {
        let mut found: Vec<(String, Vec<u8>)> = Vec::new();
        for file in self.envs.iter().chain(&self.env) {
            let source = layer.files.read(&layer.folder.join(file))?;
            let lines = source
                .text
                .lines()
                .map(str::trim_start)
                .filter(|it| !it.is_empty() && !it.starts_with('#'));
            let pairs = lines.map(|line| line.split_once('=').unwrap_or((line, "")));
            found.extend(pairs.map(|(key, value)| (key.to_owned(), value.into())));
        }
        for literal in &self.literals {
            let (key, value) = literal
                .split_once('=')
                .ok_or_else(|| Diagnostic::new("a literal is `key=value`"))?;
            let unquoted = ['"', '\'']
                .into_iter()
                .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            found.push((key.to_owned(), unquoted.unwrap_or(value).into()));
        }
        for file in &self.files {
            let file_name = Path::new(file)
                .file_name()
                .and_then(|name| name.to_str())
                .unwrap_or_default();
            let (key, path) = file.split_once('=').unwrap_or((file_name, file));
            found.push((
                key.to_owned(),
                layer.files.read_bytes(&layer.folder.join(path))?,
            ));
        }
        let mut entries = BTreeMap::new();
        for (key, value) in found {
            if entries.insert(key.clone(), value).is_some() {
                return Err(Diagnostic::new(format!("the key `{key}` is given twice")));
            }
        }
        Ok(entries)
    }
}

/// Ends the names of generated objects with a hash of their data, so that a change of the data
/// restarts their pods.
pub(super) fn append_hashes(resources: &mut [BuiltObject]) {
    for resource in resources.iter_mut().filter(|resource| resource.needs_hash) {
        let name = format!(
            "{}-{}",
            resource.name().name,
            hash(&resource.manifest.object)
        );
        resource.rename("name", name);
    }
}

/// kustomize breaks long base64 into lines before it hashes it.
fn in_lines(base64: &str) -> String {
    const WIDTH: usize = 70;
    if base64.len() < WIDTH {
        return base64.to_owned();
    }
    base64
        .as_bytes()
        .chunks(WIDTH)
        .map(|line| String::from_utf8_lossy(line) + "\n")
        .collect()
}

/// The same ten characters as kustomize's, so that a scenario may name the object.
fn hash(object: &Value) -> String {
    let is_base64 = |field: &str| field == "binaryData" || object["kind"] == "Secret";
    let sorted = |field: &str| -> Option<BTreeMap<&String, String>> {
        let texts = object[field]
            .as_object()?
            .iter()
            .map(|(key, value)| (key, value.as_str().unwrap_or_default()));
        Some(
            texts
                .map(|(key, text)| {
                    (
                        key,
                        if is_base64(field) {
                            in_lines(text)
                        } else {
                            text.to_owned()
                        },
                    )
                })
                .collect(),
        )
    };
    let mut hashed = BTreeMap::from([("kind", object["kind"].clone()), ("name", "".into())]);
    hashed.insert("data", sorted("data").map_or("".into(), |data| json!(data)));
    hashed.extend(sorted("binaryData").map(|data| ("binaryData", json!(data))));
    hashed.extend(object.get("type").map(|type_| ("type", type_.clone())));
    // Go's JSON encoder escapes these characters, and the hash is of its output.
    let mut escaped = json!(hashed).to_string();
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        escaped = escaped.replace(special, &format!("\\u{:04x}", u32::from(special)));
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, escaped.as_bytes());
    let digits = digest.as_ref()[..5]
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15]);
    // Hexadecimal, but without the digits that could spell a word.
    digits
        .map(|digit| char::from(b"gh2k456789mbcdtf"[usize::from(digit)]))
        .collect()
}
