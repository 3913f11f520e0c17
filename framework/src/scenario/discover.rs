//! Finds the scenarios among files and folders.
//!
//! A folder of scenarios also holds manifests, lists of steps, and the files of kustomize and Helm.
//! Whatever is not plainly one of those counts as a scenario, so that a misspelt `steps` is an
//! error and not a skip.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Scenario, spec::VARIANT_KEYS};
use crate::input::{Data, Diagnostic, Files, Node, Source, Tool, has_extension, nearest, parse};

/// What some paths hold.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) scenarios: Vec<Scenario>,
    pub(crate) mistakes: Vec<Diagnostic>,
    /// The paths that hold neither.
    pub(crate) empty: Vec<PathBuf>,
}

/// Whether the run of this name is wanted.
type Wanted<'a> = &'a dyn Fn(&str) -> bool;

/// Reads the scenarios in and below `paths`. A scenario is left out, with its mistakes, if its
/// names show that none of its runs is `wanted`.
pub(crate) fn discover(paths: &[PathBuf], files: &Files, wanted: Wanted) -> Found {
    let mut found = Found::default();
    // Paths may overlap. This has each file that was read, and whether it held anything.
    let mut read_before: BTreeMap<PathBuf, bool> = BTreeMap::new();
    for path in paths {
        let named = !files.is_folder(path);
        let candidates = if named {
            Ok(vec![path.clone()])
        } else {
            files.list(path)
        };
        let candidates = match candidates {
            Ok(candidates) => candidates,
            Err(mistake) => {
                found.mistakes.push(mistake);
                continue;
            }
        };
        let mut holds_something = false;
        for file in candidates {
            let identity = file.canonicalize().unwrap_or_else(|_| file.clone());
            if !read_before.contains_key(&identity) {
                let has_added = found.add(read(&file, named, files, wanted));
                read_before.insert(identity.clone(), has_added);
            }
            holds_something |= read_before[&identity];
        }
        if !holds_something {
            found.empty.push(path.clone());
        }
    }
    found.mistakes.extend(name_clashes(&found.scenarios));
    found
}

impl Found {
    /// Says whether there was anything to add.
    fn add(&mut self, read: Result<Vec<Scenario>, Diagnostic>) -> bool {
        let is_nothing = read.as_ref().is_ok_and(Vec::is_empty);
        match read {
            Ok(scenarios) => self.scenarios.extend(scenarios),
            Err(mistake) => self.mistakes.push(mistake),
        }
        !is_nothing
    }
}

/// The runs of one file. A file that the user has not `named`, and that was only found in a folder,
/// need not be a scenario.
fn read(
    path: &Path,
    named: bool,
    files: &Files,
    wanted: Wanted,
) -> Result<Vec<Scenario>, Diagnostic> {
    if !named && Tool::owning(path, files).is_some() {
        return Ok(Vec::new());
    }
    let mut runs = Vec::new();
    for document in scenarios_in(&files.read(path)?, named)?
        .iter()
        .filter(|it| may_have_run(it, wanted))
    {
        runs.extend(Scenario::compile_all(document, files, None)?);
    }
    Ok(runs)
}

fn may_have_run(document: &Node, wanted: Wanted) -> bool {
    let Some(name) = document
        .get("name")
        .and_then(Node::text)
        .filter(|name| !name.contains('$'))
    else {
        return true;
    };
    match document
        .get("variants")
        .filter(|variants| !variants.pairs().is_empty())
    {
        Some(variants) => variants
            .entries()
            .any(|(variant, _)| wanted(&format!("{name}/{variant}"))),
        None => wanted(name),
    }
}

/// The run of a file that has this name.
pub(crate) fn read_run(
    source: &Arc<Source>,
    name: &str,
    files: &Files,
) -> Result<Option<Scenario>, Diagnostic> {
    let mut runs = Vec::new();
    for document in scenarios_in(source, true)? {
        runs.extend(Scenario::compile_all(&document, files, Some(name))?);
    }
    Ok(runs.into_iter().find(|scenario| scenario.name == name))
}

fn scenarios_in(source: &Arc<Source>, named: bool) -> Result<Vec<Node>, Diagnostic> {
    let documents = parse(source)?;
    let is_json = has_extension(&source.path, &["json"]);
    let (scenarios, others): (Vec<Node>, Vec<Node>) = documents
        .into_iter()
        .partition(|it| is_scenario(it, is_json));
    match (scenarios.is_empty(), others.first()) {
        (true, Some(other)) if named => {
            let help = "a scenario is a map with `steps`; `kubestage new` writes one";
            return Err(other.error("this is not a scenario").help(help));
        }
        (false, Some(other)) => {
            let help = "steps go under `steps`, with no `---` between them, and objects under `apply` or in a file of their own";
            return Err(other
                .error("a `---` cuts this off from the scenario, so it would be ignored")
                .help(help));
        }
        _ => {}
    }
    Ok(scenarios)
}

fn is_scenario(document: &Node, is_json: bool) -> bool {
    let has = |wanted: &str| {
        document
            .entries()
            .any(|(key, _)| key.eq_ignore_ascii_case(wanted))
    };
    let keys = VARIANT_KEYS
        .iter()
        .map(|key| key.name)
        .chain(["name", "variants", "expect", "apply", "include"]);
    let has_a_like_key = document
        .entries()
        .any(|(key, _)| nearest(key, keys.clone()).is_some());
    let is_other =
        is_json || has("apiVersion") || has("kind") || !matches!(document.data, Data::Map(_));
    has("steps") || has("variants") || (has_a_like_key && !is_other)
}

/// Runs share `--out`, so their folders must differ, on a file system that ignores case too.
fn name_clashes(scenarios: &[Scenario]) -> Vec<Diagnostic> {
    let mut owners = BTreeMap::new();
    let clash = |scenario: &'_ Scenario, first: &Scenario| {
        let error = scenario
            .root
            .near("name")
            .error(format!("two scenarios are named `{}`", scenario.name));
        error.help(format!("the other is in {}", first.file().display()))
    };
    let mut errors = Vec::new();
    for scenario in scenarios {
        let folder = super::folder_name(&scenario.name)
            .to_string_lossy()
            .to_lowercase();
        let earlier = owners.insert(folder, scenario);
        if let Some(first) = earlier {
            errors.push(clash(scenario, first));
        }
    }
    errors
}
