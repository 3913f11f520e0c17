//! The components that a scenario names: registered ones, with patches, and outside programs.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use kubestage_cluster::{BoxError, Component, Day0, ManifestFile, Program, Release};
use serde_json::Value;

use super::{
    Either,
    spec::{ComponentSpec, ManifestPatch},
};
use crate::{
    check::Catalog,
    input::{Diagnostic, Files, Manifest, Node, manifests},
};

#[derive(Clone, Debug)]
pub(crate) enum ComponentUse {
    Registered { node: Node, name: String, patches: Vec<ManifestPatch> },
    Outside(OutsideProgram),
}

/// A program in any language, run as a process of its own.
#[derive(Clone, Debug)]
pub(crate) struct OutsideProgram {
    pub(crate) node: Node,
    pub(crate) name: String,
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) manifests: Vec<Manifest>,
    /// The scenario's folder.
    pub(crate) folder: PathBuf,
}

impl ComponentUse {
    pub(super) fn compile(spec: Either<ComponentSpec>, node: &Node, files: &Files) -> Result<Self, Diagnostic> {
        let spec = match spec {
            Either::Short(name) => ComponentSpec { name: Some(name), ..ComponentSpec::default() },
            Either::Full(spec) => spec,
        };
        let (misplaced, owner) = match spec.command {
            Some(_) => (&["patches"][..], "a registered component"),
            None => (&["env", "manifests"][..], "an outside program, which has a `command`"),
        };
        if let Some(key) = misplaced.iter().find(|key| node.get(key).is_some()) {
            return Err(node.key_error(key, format!("`{key}` is for {owner}")));
        }
        let command: Vec<String> = match spec.command {
            Some(Either::Short(line)) => line.split_whitespace().map(str::to_owned).collect(),
            Some(Either::Full(words)) => words,
            None => {
                let name = spec.name.ok_or_else(|| node.error("a component needs a `name` or a `command`"))?;
                return Ok(Self::Registered { node: node.clone(), name, patches: spec.patches });
            }
        };
        let program = command.first().ok_or_else(|| node.near("command").error("the command is empty"))?;
        let stem = || Path::new(program).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let folder = node.place.source.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        Ok(Self::Outside(OutsideProgram {
            node: node.clone(),
            name: spec.name.unwrap_or_else(stem),
            env: spec.env,
            manifests: spec.manifests.map_or(Ok(Vec::new()), |_| manifests(node.near("manifests"), files))?,
            folder: folder.unwrap_or(Path::new(".")).to_owned(),
            command,
        }))
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Registered { name, .. } | Self::Outside(OutsideProgram { name, .. }) => name,
        }
    }

    pub(crate) fn node(&self) -> &Node {
        match self {
            Self::Registered { node, .. } | Self::Outside(OutsideProgram { node, .. }) => node,
        }
    }

    pub(crate) fn outside(&self) -> Option<&OutsideProgram> {
        if let Self::Outside(program) = self { Some(program) } else { None }
    }

    /// The registered component of this name, with the patches. An outside program has none.
    pub(crate) fn resolve(&self, registered: &[Arc<dyn Component>]) -> Result<Option<Arc<dyn Component>>, Diagnostic> {
        let Self::Registered { node, name, patches } = self else { return Ok(None) };
        let component = registered.iter().find(|component| component.name() == name).ok_or_else(|| {
            let error = node.near("name").error(format!("no component named `{name}` is registered in this program"));
            error.suggest(name, registered.iter().map(|component| component.name()))
        })?;
        let patched = || Arc::new(Patched { component: component.clone(), patches: patches.clone() }) as _;
        Ok(Some(if patches.is_empty() { component.clone() } else { patched() }))
    }
}

struct Patched {
    component: Arc<dyn Component>,
    patches: Vec<ManifestPatch>,
}

impl Component for Patched {
    fn name(&self) -> &str {
        self.component.name()
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let (mut objects, mut catalog): (Vec<(String, Value)>, _) = (Vec::new(), Catalog::new());
        for file in self.component.manifests(release)? {
            objects.extend(file.objects()?.into_iter().map(|object| (file.name.clone(), object)));
        }
        objects.iter().for_each(|(_, object)| catalog.learn(object));
        for ManifestPatch { resource, with } in &self.patches {
            let (word, name) = resource.split_once('/').map_or((&**resource, None), |(word, name)| (word, Some(name)));
            let kind = catalog.named(word).map_or_else(|_| word.to_owned(), |resource| resource.kind.clone());
            let is_target = |object: &&mut Value| {
                object["kind"].as_str().is_some_and(|its| its.eq_ignore_ascii_case(&kind))
                    && name.is_none_or(|name| object["metadata"]["name"] == name)
            };
            let mut targets = objects.iter_mut().map(|(_, object)| object).filter(is_target).peekable();
            targets.peek().ok_or_else(|| format!("no manifest is a `{resource}`, so its patch has no target"))?;
            targets
                .try_for_each(|object| patch(object, with))
                .map_err(|error| format!("cannot patch `{resource}`: {error}"))?;
        }
        objects.iter().map(|(name, object)| ManifestFile::of(name, object)).collect()
    }

    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        self.component.render(day0)
    }

    fn program(&self, image: &str) -> Option<Program> {
        self.component.program(image)
    }
}

fn patch(object: &mut Value, with: &Value) -> Result<(), BoxError> {
    match with {
        Value::Object(_) => json_patch::merge(object, with),
        _ => json_patch::patch(object, &serde_json::from_value::<json_patch::Patch>(with.clone())?)?,
    }
    Ok(())
}
