//! Compiles a scenario's `components`: the software under test.
//!
//! There are three sorts. A *registered* component is linked into the program, and named here. A
//! *declared* one is a set of manifests. Both are installed with the cluster, perhaps with patches
//! and later versions. An *outside program* has a `command`, and runs as a process beside the
//! cluster.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use kubestage_cluster::{BoxError, Component, Day0, ManifestFile, Program, Release, RenderCommand};
use serde_json::Value;

use super::{
    Executable,
    spec::{ComponentSpec, ManifestPatch, VersionSpec},
};
use crate::{
    check::Catalog,
    input::{Diagnostic, Either, Files, Manifest, Node, manifests},
};

#[derive(Clone, Debug)]
pub(crate) enum ComponentUse {
    /// It is installed with the cluster. Unless the scenario declares it, it is registered in this
    /// program.
    Installed {
        node: Node,
        name: String,
        declared: Option<Declared>,
        patches: Vec<ManifestPatch>,
        may_crash: bool,
        /// Oldest first.
        versions: Vec<Version>,
    },
    Outside(OutsideProgram),
}

/// What a component is from some release on.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    from: Release,
    /// Empty if the version keeps the component's own manifests.
    pub(super) manifests: Vec<Manifest>,
    patches: Vec<ManifestPatch>,
}

impl Version {
    fn compile_all(
        specs: Vec<VersionSpec>,
        list: &Node,
        files: &Files,
    ) -> Result<Vec<Self>, Diagnostic> {
        let mut versions: Vec<Self> = Vec::new();
        for (
            VersionSpec {
                from,
                manifests: given,
                patches,
            },
            node,
        ) in specs.into_iter().zip(list.items())
        {
            let from = Release::first_of(&from).map_err(|error| node.near("from").error(error))?;
            if let Some(earlier) = versions
                .last()
                .filter(|earlier| earlier.from.is_at_least(&from))
            {
                let message = format!(
                    "versions go oldest first, and {from} is not after {}",
                    earlier.from
                );
                return Err(node.near("from").error(message));
            }
            let manifests =
                given.map_or(Ok(Vec::new()), |_| manifests(node.near("manifests"), files))?;
            if manifests.is_empty() && patches.is_empty() {
                return Err(node.error("a version needs `manifests` or `patches`"));
            }
            versions.push(Self {
                from,
                manifests,
                patches,
            });
        }
        Ok(versions)
    }
}

/// A component that is only manifests and a Day-0 hook. The scenario's `images` say what its pods
/// run.
#[derive(Clone, Debug)]
pub(crate) struct Declared {
    name: String,
    pub(super) manifests: Vec<Manifest>,
    pub(super) render: Option<(Executable, Vec<String>)>,
}

/// A program in any language, run as a process of its own beside the cluster.
#[derive(Clone, Debug)]
pub(crate) struct OutsideProgram {
    pub(crate) node: Node,
    pub(crate) name: String,
    pub(crate) program: Executable,
    pub(crate) args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) manifests: Vec<Manifest>,
    may_crash: bool,
}

/// The objects of a component, as far as they can be read. It is for looking into them before a
/// run: a component whose manifests are invalid is reported when it is used.
pub(crate) fn readable_objects(component: &dyn Component, release: &Release) -> Vec<Value> {
    let Ok(files) = component.manifests(release) else {
        return Vec::new();
    };
    files
        .iter()
        .filter_map(|file| file.objects().ok())
        .flatten()
        .collect()
}
/// The program of a command line, and its arguments.
fn command_line(
    line: Either<Vec<String>, true>,
    node: &Node,
    directory: &Path,
) -> Result<(Executable, Vec<String>), Diagnostic> {
    let words = match line {
        Either::Short(line) => words_of(&line),

        Either::Full(words) => words,
    };
    let (program, args) = words
        .split_first()
        .ok_or_else(|| node.error("the command is empty"))?;
    Ok((Executable::program(program, node, directory), args.to_vec()))
}

/// Splits a command line as a shell does. A shell would refuse a line with a lone quote, such as
/// `greet it's`. Version 1 of the language accepts it, so such a line is split at its spaces.
fn words_of(line: &str) -> Vec<String> {
    let at_spaces = || line.split_whitespace().map(str::to_owned).collect();
    shlex::split(line).unwrap_or_else(at_spaces)
}

impl ComponentUse {
    pub(super) fn compile(
        spec: Either<ComponentSpec>,
        node: &Node,
        directory: &Path,
        files: &Files,
    ) -> Result<Self, Diagnostic> {
        let ComponentSpec {
            name,
            patches,
            command,
            env,
            manifests: given,
            render,
            may_crash,
            versions,
        } = match spec {
            Either::Short(name) => ComponentSpec {
                name: Some(name),
                ..ComponentSpec::default()
            },
            Either::Full(spec) => spec,
        };
        let (misplaced, owner) = match command {
            Some(_) => (
                &["patches", "render", "versions"][..],
                "a component that is installed with the cluster, without a `command`",
            ),
            None => (&["env"][..], "an outside program, which has a `command`"),
        };
        if let Some(key) = misplaced.iter().find(|key| node.get(key).is_some()) {
            return Err(node.key_error(key, format!("`{key}` is for {owner}")));
        }
        let manifests =
            given.map_or(Ok(Vec::new()), |_| manifests(node.near("manifests"), files))?;
        if let Some(command) = command {
            let (program, args) = command_line(command, node.near("command"), directory)?;
            let name = name.unwrap_or_else(|| {
                program
                    .path
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned()
            });
            return Ok(Self::Outside(OutsideProgram {
                node: node.clone(),
                name,
                program,
                args,
                env,
                manifests,
                may_crash,
            }));
        }
        let name = name.ok_or_else(|| node.error("a component needs a `name` or a `command`"))?;
        let render = render
            .map(|line| command_line(line, node.near("render"), directory))
            .transpose()?;
        let is_declared = render.is_some() || !manifests.is_empty();
        let declared = is_declared.then(|| Declared {
            name: name.clone(),
            manifests,
            render,
        });
        let versions = Version::compile_all(versions, node.near("versions"), files)?;
        Ok(Self::Installed {
            node: node.clone(),
            name,
            declared,
            patches,
            may_crash,
            versions,
        })
    }

    /// This component, with what the scenario says of the one that it replaces.
    pub(super) fn in_place_of(mut self, replaced: &Self) -> Self {
        if let (
            Self::Installed {
                patches, may_crash, ..
            },
            Self::Installed { patches: more, .. },
        ) = (&mut self, replaced)
        {
            patches.extend(more.iter().cloned());
            *may_crash |= replaced.may_crash();
        }
        self
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Installed { name, .. } | Self::Outside(OutsideProgram { name, .. }) => name,
        }
    }

    pub(crate) fn node(&self) -> &Node {
        match self {
            Self::Installed { node, .. } | Self::Outside(OutsideProgram { node, .. }) => node,
        }
    }

    pub(crate) fn may_crash(&self) -> bool {
        match self {
            Self::Installed { may_crash, .. } | Self::Outside(OutsideProgram { may_crash, .. }) => {
                *may_crash
            }
        }
    }

    pub(crate) fn outside(&self) -> Option<&OutsideProgram> {
        if let Self::Outside(program) = self {
            Some(program)
        } else {
            None
        }
    }

    /// The releases from which its later versions are installed.
    pub(crate) fn version_releases(&self) -> impl Iterator<Item = &Release> {
        let versions = if let Self::Installed { versions, .. } = self {
            &versions[..]
        } else {
            &[]
        };
        versions.iter().map(|version| &version.from)
    }

    /// The manifests that the scenario gives it. A registered component has its own.
    pub(crate) fn manifests(&self) -> &[Manifest] {
        match self {
            Self::Installed { declared, .. } => declared
                .as_ref()
                .map_or(&[], |declared| &declared.manifests),
            Self::Outside(outside) => &outside.manifests,
        }
    }

    /// The objects that the cluster installs for it.
    pub(super) fn objects(
        &self,
        registered: &[Arc<dyn Component>],
        release: &Release,
    ) -> Result<Vec<Value>, Diagnostic> {
        let Some(component) = self.resolve(registered)? else {
            return Ok(Vec::new());
        };
        let failed = |error| {
            self.node().error(format!(
                "the manifests of `{}` are invalid: {error}",
                self.name()
            ))
        };
        let mut objects = Vec::new();
        for file in component.manifests(release).map_err(failed)? {
            objects.extend(file.objects().map_err(failed)?);
        }
        Ok(objects)
    }

    /// The program of its `command` or its `render`.
    pub(super) fn executable(&self) -> Option<&Executable> {
        match self {
            Self::Installed { declared, .. } => declared
                .as_ref()?
                .render
                .as_ref()
                .map(|(program, _)| program),
            Self::Outside(outside) => Some(&outside.program),
        }
    }

    /// The component for the cluster to install, with the patches. An outside program has none.
    pub(crate) fn resolve(
        &self,
        registered: &[Arc<dyn Component>],
    ) -> Result<Option<Arc<dyn Component>>, Diagnostic> {
        let Self::Installed {
            node,
            name,
            declared,
            patches,
            versions,
            ..
        } = self
        else {
            return Ok(None);
        };
        let component: Arc<dyn Component> = match declared {
            Some(declared) => Arc::new(declared.clone()),
            None => registered
                .iter()
                .find(|component| component.name() == name)
                .cloned()
                .ok_or_else(|| {
                    let error = node.near("name").error(format!(
                        "no component named `{name}` is registered in this program"
                    ));
                    error.suggest(name, registered.iter().map(|component| component.name()))
                })?,
        };
        if patches.is_empty() && versions.is_empty() {
            return Ok(Some(component));
        }
        Ok(Some(Arc::new(Patched {
            component,
            patches: patches.clone(),
            versions: versions.clone(),
        })))
    }
}

impl Component for Declared {
    fn name(&self) -> &str {
        &self.name
    }

    fn manifests(&self, _: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        files_of(&self.manifests)
    }

    fn render_command(&self, _: &Day0<'_>) -> Option<RenderCommand> {
        let (program, args) = self.render.as_ref()?;
        Some(RenderCommand::new(
            [program.path.display().to_string()]
                .into_iter()
                .chain(args.clone())
                .collect(),
        ))
    }

    fn program(&self, _: &str) -> Option<Program> {
        None
    }
}

fn files_of(manifests: &[Manifest]) -> Result<Vec<ManifestFile>, BoxError> {
    let file = |manifest: &Manifest| {
        ManifestFile::of(
            manifest.file.as_deref().unwrap_or("inline.yaml"),
            &manifest.object,
        )
    };
    manifests.iter().map(file).collect()
}

/// A component with the scenario's patches and later versions.
struct Patched {
    component: Arc<dyn Component>,
    patches: Vec<ManifestPatch>,
    versions: Vec<Version>,
}

impl Component for Patched {
    fn name(&self) -> &str {
        self.component.name()
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let mut objects: Vec<(String, Value)> = Vec::new();
        let mut catalog = Catalog::new();
        let version = self
            .versions
            .iter()
            .rfind(|version| release.is_at_least(&version.from));
        let files = match version.filter(|version| !version.manifests.is_empty()) {
            Some(version) => files_of(&version.manifests)?,
            None => self.component.manifests(release)?,
        };
        for file in files {
            objects.extend(
                file.objects()?
                    .into_iter()
                    .map(|object| (file.name.clone(), object)),
            );
        }
        objects.iter().for_each(|(_, object)| catalog.learn(object));
        for ManifestPatch { resource, with } in self
            .patches
            .iter()
            .chain(version.iter().flat_map(|it| &it.patches))
        {
            let (word, name) = resource
                .split_once('/')
                .map_or((&**resource, None), |(word, name)| (word, Some(name)));
            let kind = catalog
                .named(word)
                .map_or_else(|_| word.to_owned(), |resource| resource.kind.clone());
            let is_target = |object: &&mut Value| {
                object["kind"]
                    .as_str()
                    .is_some_and(|its| its.eq_ignore_ascii_case(&kind))
                    && name.is_none_or(|name| object["metadata"]["name"] == name)
            };
            let targets: Vec<_> = objects
                .iter_mut()
                .map(|(_, object)| object)
                .filter(is_target)
                .collect();
            if targets.is_empty() {
                return Err(
                    format!("no manifest is a `{resource}`, so its patch has no target").into(),
                );
            }
            for object in targets {
                patch(object, with)
                    .map_err(|error| format!("cannot patch `{resource}`: {error}"))?;
            }
        }
        objects
            .iter()
            .map(|(name, object)| ManifestFile::of(name, object))
            .collect()
    }

    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        self.component.render(day0)
    }

    fn render_command(&self, day0: &Day0<'_>) -> Option<RenderCommand> {
        self.component.render_command(day0)
    }

    fn program(&self, image: &str) -> Option<Program> {
        self.component.program(image)
    }
}

fn patch(object: &mut Value, with: &Value) -> Result<(), BoxError> {
    match with {
        Value::Object(_) => json_patch::merge(object, with),
        _ => json_patch::patch(
            object,
            &serde_json::from_value::<json_patch::Patch>(with.clone())?,
        )?,
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::words_of;

    #[test]
    fn a_command_line_is_split_as_a_shell_splits_it() {
        assert_eq!(words_of("sh  -c 'echo a b'"), ["sh", "-c", "echo a b"]);
        assert_eq!(
            words_of("op --port=$(KUBESTAGE_WEBHOOK_PORT)"),
            ["op", "--port=$(KUBESTAGE_WEBHOOK_PORT)"]
        );
        assert_eq!(words_of("greet it's me"), ["greet", "it's", "me"]);
    }
}
