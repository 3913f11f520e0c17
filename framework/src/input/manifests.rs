//! Kubernetes objects out of files, folders and inline YAML.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Data, Diagnostic, Files, Node, Place, Tool, parse};

/// Set by a server, and refused or misleading when sent back to another.
const SERVER_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// One object, ready to be sent.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) object: Value,
    pub(crate) place: Place,
    /// The name of its file, unless it is written in the scenario itself.
    pub(crate) file: Option<String>,
}

impl Manifest {
    pub(crate) fn field(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

/// The objects that `node` names: a file or folder beside the file that it stands in, an inline object, or a list of those.
pub(crate) fn manifests(node: &Node, files: &Files) -> Result<Vec<Manifest>, Diagnostic> {
    let mut found = Vec::new();
    match &node.data {
        Data::List(items) => {
            for item in items {
                found.extend(manifests(item, files)?);
            }
        }
        Data::Text(name) => {
            let path = node.place.source.path.parent().unwrap_or(Path::new("")).join(name);
            let paths = if files.is_folder(&path) { files.list(&path)? } else { vec![path] };
            let refusal = paths.iter().find_map(|path| Some(Tool::owning(path, files)?.refusal(path).at(&node.place)));
            let mut read = |path: &PathBuf| {
                let documents = parse(&files.read(path).map_err(|error| error.at(&node.place))?)?;
                let name = path.file_name().and_then(|name| name.to_str());
                documents.iter().try_for_each(|document| collect(document, name, &mut found))
            };
            // A chart's template that has no placeholder is a manifest like any other.
            paths.iter().try_for_each(&mut read).map_err(|error| refusal.unwrap_or(error))?;
        }
        _ => match (node.get("file").and_then(Node::text), node.get("objects")) {
            // A file written inline, for where its name matters: the installer reads files in order of name.
            (Some(name), Some(objects)) if node.pairs().len() == 2 => collect(objects, Some(name), &mut found)?,
            _ => collect(node, None, &mut found)?,
        },
    }
    if found.is_empty() {
        return Err(node.error(format!("`{}` holds no objects", node.to_text())));
    }
    Ok(found)
}

fn collect(node: &Node, file: Option<&str>, found: &mut Vec<Manifest>) -> Result<(), Diagnostic> {
    let text = |key| node.get(key).and_then(Node::text).filter(|text| !text.is_empty());
    let list = match (&node.data, node.get("items")) {
        (Data::List(_), _) => node,
        (_, Some(items)) if text("kind").is_some_and(|kind| kind.ends_with("List")) => items,
        (Data::Map(_), _) => {
            found.push(Manifest { object: object(node)?, place: node.place.clone(), file: file.map(str::to_owned) });
            return Ok(());
        }
        _ => return Err(node.error("expected a Kubernetes object")),
    };
    list.items().iter().try_for_each(|item| collect(item, file, found))
}

fn object(node: &Node) -> Result<Value, Diagnostic> {
    let has = |map: &Node, key| map.get(key).and_then(Node::text).is_some_and(|text| !text.is_empty());
    let missing = |map: &Node, key: &str, name: &str| {
        let slip = super::nearest(key, map.entries().map(|(its, _)| its)).filter(|slip| *slip != key);
        let error = map.key_error(slip.unwrap_or(key), format!("the object has no `{name}`"));
        if slip.is_some() { error.help(format!("did you mean `{key}`?")) } else { error }
    };
    if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| !has(node, key)) {
        return Err(missing(node, key, key));
    }
    let metadata = node.get("metadata").ok_or_else(|| missing(node, "metadata", "metadata"))?;
    if !has(metadata, "name") && !has(metadata, "generateName") {
        return Err(missing(metadata, "name", "metadata.name"));
    }
    let mut object = node.to_value();
    let exported = has(metadata, "resourceVersion");
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| !SERVER_FIELDS.contains(&key.as_str()));
    }
    if let Some(object) = object.as_object_mut().filter(|_| exported) {
        object.remove("status");
    }
    Ok(object)
}
