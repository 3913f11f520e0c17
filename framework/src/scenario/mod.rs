//! Scenario files: their language, and their compiled form.
//!
//! A file becomes one [`Scenario`] for each of its variants, in these stages:
//!
//! 1. `discover` finds the files that are scenarios.
//! 2. `expand` merges a variant into its file and follows `include`s, `values` replaces each
//!    `$(name)`, and `budget` limits how large that gets.
//! 3. The top of the file is read into the types of `spec`, and compiled by `cluster`, `software`
//!    and `install_config`. Each step is compiled by `step`.
//! 4. The [`Validator`] checks the result against the kinds, components and machines that its
//!    cluster will have.
//!
//! None of this starts a cluster. `export` goes the other way, and writes a compiled scenario as
//! one file.

mod budget;
mod cluster;
mod components;
mod discover;
mod executable;
mod expand;
mod export;
mod install_config;
mod invariant;
pub(crate) mod mock;
mod node_leases;
mod site;
mod software;
mod spec;
mod step;
mod unused;
mod validate;
mod values;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use budget::Budget;
pub(crate) use components::{ComponentUse, OutsideProgram, readable_objects};
pub(crate) use discover::{Found, discover, read_run};
pub(crate) use executable::Executable;
pub(crate) use export::{path_from, to_yaml};
pub(crate) use invariant::Invariant;
use kubestage_cluster::{Component, NodeGroup, Release};
pub use mock::MockRule;
pub(crate) use mock::Mocks;
pub(crate) use software::{Image, Software};
use spec::ScenarioSpec;
pub(crate) use spec::{ExploreSpec, Need};
pub use step::FaultType;
pub(crate) use step::{
    Action, Cascade, DEFAULT_WITHIN, Effect, FaultSpec, PatchType, Rejection, Step, Taint,
};
pub(crate) use validate::Validator;
pub(crate) use values::Scope;

use crate::{
    input::{Bundle, Diagnostic, Files, Manifest, Node, dump::Dump, manifests},
    outcome::{ClockKind, Warning, WarningKind},
};

/// The version of the scenario language.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// What a program has built in for scenarios: the components that they may name, and a suite of
/// their files.
#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub(crate) components: Vec<Arc<dyn Component>>,
    pub(crate) bundle: Arc<Bundle>,
}
/// One run of a scenario file: the file itself, or one of its variants.
#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    /// With `/VARIANT` at its end, for a variant.
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
    pub(crate) needs: Vec<Need>,
    pub(crate) seed: Option<u64>,
    pub(crate) release: Release,
    pub(crate) nodes: Vec<NodeGroup>,
    /// What the cluster starts from, in the place of an install.
    pub(crate) dump: Option<Arc<Dump>>,
    pub(crate) day0: Vec<Manifest>,
    is_described_by_install_config: bool,
    /// The keys of its `install-config.yaml` and `agent-config.yaml` that have no effect.
    pub(crate) ignored_settings: BTreeSet<String>,
    pub(crate) components: Vec<ComponentUse>,
    pub(crate) images: BTreeMap<String, Image>,
    pub(crate) clock: ClockKind,
    /// Where its programs and scripts run.
    pub(crate) directory: PathBuf,
    pub(crate) mocks: Mocks,
    pub(crate) explore: ExploreSpec,
    pub(crate) invariants: Vec<Invariant>,
    pub(crate) steps: Vec<Step>,
    pub(crate) cleans_up: bool,
    waived: Vec<WarningKind>,
    /// The warnings that were found without a run.
    pub(crate) warnings: Vec<Warning>,
    /// The notes that were found without a run. A note never fails one, even under `--strict`.
    pub(crate) notes: Vec<String>,
    /// The scripted images that no step asks for. A component still may.
    pub(crate) unnamed_images: Vec<String>,
    /// Its `values`, until it is known which are unused.
    values: Vec<Arc<values::Definition>>,
    /// The document without its steps, merged with the variant and with values inserted.
    pub(crate) root: Node,
    pub(crate) files: Files,
}

/// The JSON Schema of scenario files.
pub(crate) fn json_schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<ScenarioSpec>()
        .into()
}

/// The folder of a run under `--out`. Whatever the name holds, the path cannot lead out of `--out`.
pub(crate) fn folder_name(name: &str) -> PathBuf {
    let part = |part: &str| {
        let safe: String = part
            .chars()
            .take(80)
            .map(|c| {
                if c.is_alphanumeric() || "-_.".contains(c) {
                    c
                } else {
                    '_'
                }
            })
            .collect();
        if safe.chars().all(|c| c == '.') {
            format!("_{safe}")
        } else {
            safe
        }
    };
    name.split('/').map(part).collect()
}

impl Scenario {
    /// The runs of a document, or with `only`, those that may have this name.
    fn compile_all(
        document: &Node,
        files: &Files,
        only: Option<&str>,
    ) -> Result<Vec<Self>, Diagnostic> {
        // The version is looked at first, as a later language may have keys that would be reported
        // as mistakes.
        if let Some(version) = document
            .get("version")
            .filter(|version| version.to_value() != FORMAT_VERSION)
        {
            return Err(version.error(format!(
                "this kubestage reads version {FORMAT_VERSION} of the scenario language"
            )));
        }
        let mut base = document.clone();
        base.remove("variants");
        let budget = Budget::default();
        let mut runs = Vec::new();
        for variant in expand::variants(document)? {
            let root = match variant {
                Some((name, _)) if only.is_some_and(|wanted| !wanted.ends_with(name)) => continue,
                Some((_, entry)) => expand::with_variant(base.clone(), entry),
                None => base.clone(),
            };
            budget.spend_copy(&root, variant.map_or(document, |(_, entry)| entry))?;
            runs.push(Self::compile(
                root,
                variant.map(|(name, _)| name),
                files,
                &budget,
            )?);
        }
        if only.is_none() {
            unused::mark(document, &mut runs);
        }
        Ok(runs)
    }

    fn compile(
        mut root: Node,
        variant: Option<&str>,
        files: &Files,
        budget: &Budget,
    ) -> Result<Self, Diagnostic> {
        let mut scope = Scope::within(budget);
        if let Some(values) = root.remove("values") {
            scope.extend(&values)?;
        }
        let steps = root.remove("steps");
        let root = scope.finish(&root)?;
        let spec: ScenarioSpec = root.read()?;
        assert!(spec.version.is_none_or(|version| version == FORMAT_VERSION));
        let stem = || {
            root.place
                .source
                .path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let name = spec.name.unwrap_or_else(stem);
        if name.trim().is_empty() || name.contains(char::is_control) {
            return Err(root.near("name").error("a name must be one line of text"));
        }
        let cluster = root.near("cluster");
        let list = |key| root.get(key).map_or(&[][..], Node::items).iter();
        let mut directory = match files {
            Files::Disk | Files::Lenient(_) => executable::folder_of(&root),
            // A file that is built into the program has no folder on the disk. If the working
            // folder is gone, paths stay relative.
            Files::Bundled(_) => std::env::current_dir().unwrap_or_default(),
        };
        directory.extend(spec.working_dir);
        let Software {
            components,
            images,
            directory,
        } = Software::compile(spec.components, spec.images, &root, directory, files)?;
        let dump = cluster::dump(&spec.cluster, cluster)?;
        let release = cluster::release(&spec.cluster, cluster, dump.as_deref())?;
        let boot = spec.cluster.boot;
        let given = spec
            .cluster
            .day0
            .as_ref()
            .filter(|day0| **day0 != serde_json::json!([]));
        let day0 = given.map_or(Ok(Vec::new()), |_| manifests(cluster.near("day0"), files))?;
        let mut scenario = Self {
            name: variant.map_or_else(|| name.clone(), |variant| format!("{name}/{variant}")),
            description: spec.description.unwrap_or_default().trim().to_owned(),
            tags: spec.tags,
            needs: spec.needs,
            seed: spec.seed,
            release: release.clone(),
            day0,
            is_described_by_install_config: false,
            ignored_settings: BTreeSet::new(),
            nodes: cluster::nodes(spec.cluster, cluster, &release, dump.as_deref())?,
            dump,
            components,
            images,
            directory,
            clock: spec.clock,
            mocks: spec.mocks,
            explore: spec.explore,
            invariants: list("invariants")
                .map(Invariant::compile)
                .collect::<Result<_, _>>()?,
            steps: steps.map_or(Ok(Vec::new()), |steps| {
                expand::steps(&steps, &mut scope, files, budget)
            })?,
            cleans_up: spec.clean_up.unwrap_or(true),
            waived: spec.waive,
            warnings: Vec::new(),
            notes: Vec::new(),
            unnamed_images: Vec::new(),
            values: scope.written,
            root: root.clone(),
            files: files.clone(),
        };
        scenario.follow_install_config()?;
        if let Some(boot) = boot {
            scenario
                .nodes
                .iter_mut()
                .for_each(|group| group.hardware.boot = boot);
        }
        scenario.check_shape()?;
        scenario.check_platform()?;
        scenario.check_machines()?;
        Ok(scenario)
    }

    fn check_shape(&self) -> Result<(), Diagnostic> {
        if self.invariants.is_empty() && !self.steps.iter().any(Step::is_check) {
            let error = self
                .root
                .near("name")
                .error(format!("`{}` checks nothing", self.name));
            return Err(error
                .help("add an `expect` or a `script` step, a `rejected` write or an invariant"));
        }
        if self.installs() && self.dump.is_some() {
            return Err(self.steps[0]
                .node
                .error("the cluster of a dump is installed already"));
        }
        match self
            .steps
            .iter()
            .skip(1)
            .find(|step| matches!(step.action, Action::Install))
        {
            Some(late) => Err(late.node.error("`install` can only be the first step")),
            None => Ok(()),
        }
    }

    /// Whether the scenario, or the step or invariant `node`, waives a kind of warning.
    pub(crate) fn waives(&self, kind: WarningKind, node: &Node) -> bool {
        let is_own = |written: &Node| written.text() == Some(&kind.to_string());
        self.waived.contains(&kind)
            || node
                .get("waive")
                .is_some_and(|list| list.items().iter().any(is_own))
    }

    pub(crate) fn warn(&mut self, warning: Warning) {
        if !self.waived.contains(&warning.kind) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn file(&self) -> &Path {
        &self.root.place.source.path
    }

    /// Whether the run starts at power-on, and not with an installed cluster.
    pub(crate) fn installs(&self) -> bool {
        self.steps
            .first()
            .is_some_and(|step| matches!(step.action, Action::Install))
    }

    /// Whether a step may bring kinds that the cluster lacks when the first step starts.
    pub(crate) fn gains_kinds(&self) -> bool {
        let brings_kinds = |manifest: &Manifest| {
            matches!(manifest.kind(), "CustomResourceDefinition" | "Subscription")
        };
        self.steps.iter().any(|step| {
            matches!(step.action, Action::Install | Action::Upgrade { .. })
                || step.action.objects().iter().any(brings_kinds)
        })
    }
}
