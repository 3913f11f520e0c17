//! Reads Kubernetes objects out of files, folders, kustomizations and inline YAML.
//!
//! Lists are unwrapped, and an object that was exported from a cluster loses the fields that its
//! server had set. Each [`Manifest`] keeps the node that it was read from, so that a later error
//! can point at the right line of the right file.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;

use super::{Data, Diagnostic, Files, Node, Place, Tool, kustomize, parse};

/// The kind that an `install-config.yaml` is read as. The file itself names none.
pub(crate) const INSTALL_CONFIG: &str = "InstallConfig";

/// Set by a server, and refused or misleading when sent back to another.
const SERVER_FIELDS: [&str; 6] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
];

/// One object, ready to be sent.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub(crate) object: Value,
    /// What it was made from, for errors to point at. A kustomization may have changed the object
    /// since.
    pub(crate) written: Arc<Node>,
    /// The name of its file, unless it is written in the scenario itself.
    pub(crate) file: Option<String>,
}

impl Manifest {
    pub(crate) fn made(object: Value, written: &Node, file: Option<String>) -> Self {
        Self {
            object,
            written: Arc::new(written.clone()),
            file,
        }
    }

    pub(crate) fn place(&self) -> &Place {
        &self.written.place
    }

    pub(crate) fn field(&self, pointer: &str) -> &str {
        self.object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub(crate) fn kind(&self) -> &str {
        self.field("/kind")
    }

    /// Empty for the core group.
    pub(crate) fn group(&self) -> &str {
        self.field("/apiVersion")
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub(crate) fn version(&self) -> &str {
        self.field("/apiVersion")
            .rsplit('/')
            .next()
            .unwrap_or_default()
    }
}

/// The objects that `node` names: a file or folder beside the file that it stands in, an inline
/// object, or a list of those.
pub(crate) fn manifests(node: &Node, files: &Files) -> Result<Vec<Manifest>, Diagnostic> {
    let mut reader = Reader {
        files,
        found: Vec::new(),
        has_skipped: false,
    };
    reader.entry(node)?;
    Ok(reader.found)
}

/// The objects of one file.
pub(super) fn of_file(path: &Path, files: &Files) -> Result<Vec<Manifest>, Diagnostic> {
    let mut reader = Reader {
        files,
        found: Vec::new(),
        has_skipped: false,
    };
    reader.file(path)?;
    Ok(reader.found)
}

struct Reader<'a> {
    files: &'a Files,
    found: Vec<Manifest>,
    /// Whether it has gone on after a mistake.
    has_skipped: bool,
}

impl Reader<'_> {
    fn entry(&mut self, node: &Node) -> Result<(), Diagnostic> {
        let before = self.found.len();
        let read = match (
            &node.data,
            node.get("file").and_then(Node::text),
            node.get("objects"),
        ) {
            (Data::List(items), ..) => items.iter().try_for_each(|item| self.entry(item)),
            (Data::Text(name), ..) => {
                let path = node
                    .place
                    .source
                    .path
                    .parent()
                    .unwrap_or(Path::new(""))
                    .join(name);
                self.path(path, &node.place)
            }
            // A file written inline, for where its name matters: the installer reads files in order
            // of name.
            (_, Some(name), Some(objects)) if node.pairs().len() == 2 => {
                self.collect(objects, Some(name))
            }
            _ => self.collect(node, None),
        };
        self.tolerate(read.map_err(|error| error.at(&node.place)))?;
        if self.found.len() == before && !self.has_skipped {
            return Err(node.error(format!("`{}` holds no objects", node.to_text())));
        }
        Ok(())
    }

    /// `named_at` is where the scenario has the path.
    fn path(&mut self, path: PathBuf, named_at: &Place) -> Result<(), Diagnostic> {
        let files = self.files;
        if let Some(kustomization) = kustomize::kustomization(&path, files) {
            self.found.extend(kustomize::build(&kustomization, files)?);
            return Ok(());
        }
        let paths = if files.is_folder(&path) {
            files.list(&path)?
        } else {
            vec![path]
        };
        if let Some(refusal) = paths
            .iter()
            .find_map(|path| Some(Tool::owning(path, files)?.refusal(path)))
        {
            // A chart's template without a placeholder is a manifest like any other, so the files
            // are tried. If one of them is no manifest, the user needs to hear that it is the
            // tool's input, and not what else is wrong with it.
            let strict = if matches!(files, Files::Lenient(_)) {
                &Files::Disk
            } else {
                files
            };
            for path in &paths {
                self.found
                    .extend(of_file(path, strict).map_err(|_| refusal.clone())?);
            }
            return Ok(());
        }
        for path in &paths {
            let read = self.file(path).map_err(|error| error.at(named_at));
            self.tolerate(read)?;
        }
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let name = path.file_name().and_then(|name| name.to_str());
        for document in parse(&self.files.read(path)?)? {
            let read = self.collect(&document, name);
            self.tolerate(read)?;
        }
        Ok(())
    }

    fn collect(&mut self, node: &Node, file: Option<&str>) -> Result<(), Diagnostic> {
        let kind = node.get("kind").and_then(Node::text);
        let list = match (&node.data, node.get("items")) {
            (Data::List(_), _) => node,
            (_, Some(items)) if kind.is_some_and(|kind| kind.ends_with("List")) => items,
            (Data::Map(_), _) => {
                let mut object = if is_for_the_installer(node, file) {
                    installer_input(node)
                } else {
                    object(node)?
                };
                if file.is_none() && kind == Some("MachineConfig") {
                    escape_data_urls(&mut object);
                }
                self.found
                    .push(Manifest::made(object, node, file.map(str::to_owned)));
                return Ok(());
            }
            _ => return Err(node.error("expected a Kubernetes object")),
        };
        list.items()
            .iter()
            .try_for_each(|item| self.collect(item, file))
    }

    fn tolerate(&mut self, result: Result<(), Diagnostic>) -> Result<(), Diagnostic> {
        self.has_skipped |= result.is_err();
        self.files.tolerate(result)
    }
}

/// Lets a scenario write the contents of a file as plain text. Ignition refuses these characters
/// unescaped, and so does the cluster in a manifest that comes from a file.
fn escape_data_urls(config: &mut Value) {
    const PUNCTUATION: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'\\')
        .add(b'^')
        .add(b'`')
        .add(b'|');
    const UNSAFE: &AsciiSet = &PUNCTUATION
        .add(b'<')
        .add(b'>')
        .add(b'[')
        .add(b']')
        .add(b'{')
        .add(b'}');
    let files = config
        .pointer_mut("/spec/config/storage/files")
        .and_then(Value::as_array_mut);
    for source in files
        .into_iter()
        .flatten()
        .filter_map(|file| file.pointer_mut("/contents/source"))
    {
        if let Some(url) = source
            .as_str()
            .filter(|url| url.starts_with("data:") && !url.contains(";base64,"))
        {
            *source = utf8_percent_encode(url, UNSAFE).to_string().into();
        }
    }
}

/// Whether `node` is an `install-config.yaml` or an `agent-config.yaml`, which need not have what
/// an object has.
fn is_for_the_installer(node: &Node, file: Option<&str>) -> bool {
    match node.get("kind").and_then(Node::text) {
        Some(kind) => kind == "AgentConfig" && node.get("spec").is_none(),
        None => node.get("baseDomain").is_some() || file == Some("install-config.yaml"),
    }
}

fn installer_input(node: &Node) -> Value {
    let mut object = node.to_value();
    if node.get("kind").is_none() {
        object["kind"] = INSTALL_CONFIG.into();
    }
    object
}

fn object(node: &Node) -> Result<Value, Diagnostic> {
    let has = |map: &Node, key| {
        map.get(key)
            .and_then(Node::text)
            .is_some_and(|text| !text.is_empty())
    };
    let missing = |map: &Node, key: &str, name: &str| {
        let typo =
            super::nearest(key, map.entries().map(|(its, _)| its)).filter(|typo| *typo != key);
        let error = map.key_error(typo.unwrap_or(key), format!("the object has no `{name}`"));
        if typo.is_some() {
            error.help(format!("did you mean `{key}`?"))
        } else {
            error
        }
    };
    if let Some(key) = ["apiVersion", "kind"]
        .into_iter()
        .find(|key| !has(node, key))
    {
        return Err(missing(node, key, key));
    }
    let metadata = node
        .get("metadata")
        .ok_or_else(|| missing(node, "metadata", "metadata"))?;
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
