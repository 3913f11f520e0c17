//! The software of a scenario: its `components` and `images`, and what `--with` puts in their
//! place.
//!
//! `--with` lets one suite test another build of its operator. It names a file with the same two
//! keys, whose components replace those of the same name in each scenario.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use kubestage_cluster::ImageBehaviour;
use serde::Deserialize;

use super::{
    Action, ComponentUse, Executable, OutsideProgram, Scenario, Scope, executable::folder_of,
    spec::ComponentSpec,
};
use crate::input::{Diagnostic, Either, Files, Node, parse};

/// One entry of `images`.
#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub(crate) node: Node,
    /// With an absolute path to its program or archive.
    pub(crate) behaviour: ImageBehaviour,
    executable: Option<Executable>,
}

/// The two keys that say what runs, compiled.
#[derive(Clone, Debug)]
pub(crate) struct Software {
    pub(super) components: Vec<ComponentUse>,
    pub(super) images: BTreeMap<String, Image>,
    /// Where their relative paths start.
    pub(super) directory: PathBuf,
}

/// A file for `--with`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SoftwareSpec {
    #[serde(default)]
    components: Vec<Either<ComponentSpec>>,
    #[serde(default)]
    images: BTreeMap<String, ImageBehaviour>,
}

impl Software {
    /// Reads a file that has only `components` and `images`.
    pub(crate) fn read(path: &Path) -> Result<Self, Diagnostic> {
        let documents = parse(&Files::Disk.read(path)?)?;
        let [document] = documents.as_slice() else {
            let expected = "one document, with `components` or `images`";
            return Err(Diagnostic::new(format!(
                "{} must hold {expected}",
                path.display()
            )));
        };
        let root = Scope::default().finish(document)?;
        let SoftwareSpec { components, images } = root.read()?;
        Self::compile(components, images, &root, folder_of(&root), &Files::Disk)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.components.iter().map(ComponentUse::name)
    }

    /// Refuses a component that would replace none in `scenarios`, which would then test something
    /// else in silence.
    pub(crate) fn check_use(&self, scenarios: &[Scenario]) -> Result<(), Diagnostic> {
        let names = scenarios
            .iter()
            .flat_map(|scenario| &scenario.components)
            .map(ComponentUse::name);
        match self
            .components
            .iter()
            .find(|own| !scenarios.is_empty() && !names.clone().any(|name| name == own.name()))
        {
            Some(unused) => {
                let error = unused.node().error(format!(
                    "no selected scenario has a component `{}`",
                    unused.name()
                ));
                Err(error.suggest(unused.name(), names))
            }
            None => Ok(()),
        }
    }

    pub(super) fn compile(
        components: Vec<Either<ComponentSpec>>,
        images: BTreeMap<String, ImageBehaviour>,
        root: &Node,
        directory: PathBuf,
        files: &Files,
    ) -> Result<Self, Diagnostic> {
        let nodes = root.get("components").map_or(&[][..], Node::items);
        let components = components.into_iter().zip(nodes);
        let components =
            components.map(|(spec, node)| ComponentUse::compile(spec, node, &directory, files));
        let image = |(name, behaviour): (String, _)| {
            let image = Image::compile(behaviour, root.near("images").near(&name), &directory);
            (name, image)
        };
        let images = images.into_iter().map(image).collect();
        Ok(Self {
            components: components.collect::<Result<_, _>>()?,
            images,
            directory,
        })
    }
}

impl Image {
    fn compile(mut behaviour: ImageBehaviour, node: &Node, directory: &Path) -> Self {
        let mut executable = None;
        if let Some(program) = &mut behaviour.program {
            let found =
                Executable::program(&program.to_string_lossy(), node.near("program"), directory);
            program.clone_from(&found.path);
            executable = Some(found);
        }
        if let Some(archive) = &mut behaviour.archive {
            let found = Executable::archive(archive, node.near("archive"), directory);
            archive.clone_from(&found.path);
            executable = Some(found);
        }
        Self {
            node: node.clone(),
            behaviour,
            executable,
        }
    }
}

impl Scenario {
    /// Puts each component of `other` in the place of the one with its name, and adds the images.
    ///
    /// A scenario without components tests the platform alone, and stays as it is.
    pub(crate) fn replace_software(&mut self, other: &Software) {
        if self.components.is_empty()
            && !other
                .images
                .keys()
                .any(|name| self.images.contains_key(name))
        {
            return;
        }
        for used in &mut self.components {
            if let Some(replacement) = other
                .components
                .iter()
                .find(|its| its.name() == used.name())
            {
                *used = replacement.clone().in_place_of(used);
            }
        }
        self.images.extend(other.images.clone());
        // A bundled scenario is in no folder.
        if matches!(self.files, Files::Bundled(_)) {
            self.directory.clone_from(&other.directory);
        }
    }

    /// As [`replace_software`](Self::replace_software), for a scenario that has no folder, and
    /// perhaps no component.
    pub(crate) fn add_software(&mut self, other: &Software) {
        self.images.extend(other.images.clone());
        self.replace_software(other);
        self.directory.clone_from(&other.directory);
    }

    pub(crate) fn outside_programs(&self) -> impl Iterator<Item = &OutsideProgram> {
        self.components.iter().filter_map(ComponentUse::outside)
    }

    /// Every program and archive that a run needs.
    pub(crate) fn executables(&self) -> impl Iterator<Item = &Executable> {
        let images = self
            .images
            .values()
            .filter_map(|image| image.executable.as_ref());
        self.components
            .iter()
            .filter_map(ComponentUse::executable)
            .chain(images)
    }

    /// Whether it has a process that outlasts a step, and so has timers of its own.
    pub(crate) fn has_lasting_processes(&self) -> bool {
        self.outside_programs().next().is_some()
            || self.images.values().any(|image| image.executable.is_some())
    }

    /// Whether a run starts any process.
    pub(crate) fn has_processes(&self) -> bool {
        self.executables().next().is_some()
            || self
                .steps
                .iter()
                .any(|step| matches!(step.action, Action::Script { .. }))
    }

    /// Refuses a name under `explore` that is neither one of its own [actors](Self::actors) nor one
    /// of `fakes`.
    pub(crate) fn check_explored<'a>(
        &'a self,
        fakes: impl Iterator<Item = &'a str>,
    ) -> Result<(), Diagnostic> {
        let known: BTreeSet<&str> = self.actors().chain(fakes).collect();
        let listed = self
            .root
            .get("explore")
            .and_then(|explore| explore.get("components"))
            .map_or(&[][..], Node::items);
        match listed.iter().find(|name| !known.contains(&*name.to_text())) {
            Some(unknown) => {
                let name = unknown.to_text();
                Err(unknown
                    .error(format!(
                        "this run has no component or fake `{name}` to explore"
                    ))
                    .suggest(&name, known))
            }
            None => Ok(()),
        }
    }

    /// The names that a crash can be aimed at: the components, and the executables that belong to
    /// none.
    pub(crate) fn actors(&self) -> impl Iterator<Item = &str> + Clone {
        let executables = self
            .images
            .iter()
            .filter(|(_, image)| image.executable.is_some());
        let short_names = executables.map(|(name, _)| ImageBehaviour::short_name(name));
        self.components
            .iter()
            .map(ComponentUse::name)
            .chain(short_names)
    }
}
