//! Finds the scenarios among files and folders.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use super::Scenario;
use crate::input::{Data, Diagnostic, Files, Node, Source, has_extension, parse};

/// Every run that the paths hold, and every mistake in them.
pub(crate) fn discover(paths: &[PathBuf], files: &Files) -> (Vec<Scenario>, Vec<Diagnostic>) {
    let (mut scenarios, mut errors) = (Vec::new(), Vec::new());
    let mut candidates: Vec<(PathBuf, bool)> = Vec::new();
    for path in paths {
        match files.is_folder(path).then(|| files.list(path)) {
            Some(Ok(found)) => candidates.extend(found.into_iter().map(|file| (file, false))),
            Some(Err(error)) => errors.push(error),
            None => candidates.push((path.clone(), true)),
        }
    }
    let mut seen = std::collections::BTreeSet::new();
    candidates.retain(|(path, _)| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    for (path, named) in candidates {
        match read(&path, named, files) {
            Ok(found) => scenarios.extend(found),
            Err(error) => errors.push(error),
        }
    }
    errors.extend(name_clashes(&scenarios));
    (scenarios, errors)
}

/// The runs of one file. One that was only found in a folder may be a manifest or a list of steps instead.
pub(crate) fn read(path: &std::path::Path, named: bool, files: &Files) -> Result<Vec<Scenario>, Diagnostic> {
    read_source(&files.read(path)?, named, files)
}

pub(crate) fn read_source(source: &Arc<Source>, named: bool, files: &Files) -> Result<Vec<Scenario>, Diagnostic> {
    let (documents, path) = (parse(source)?, &source.path);
    let mut scenarios = Vec::new();
    for document in documents.iter().filter(|document| is_scenario(document, has_extension(path, &["json"]))) {
        scenarios.extend(Scenario::compile_all(document, files)?);
    }
    match documents.first() {
        Some(first) if named && scenarios.is_empty() => Err(first
            .error("this is not a scenario")
            .help("a scenario is a map with `steps`; `kubestage new` writes one")),
        _ => Ok(scenarios),
    }
}

/// Whatever is not plainly something else counts as a scenario, so that a misspelt `steps` is an error and not a skip.
fn is_scenario(document: &Node, json: bool) -> bool {
    let has = |wanted: &str| document.entries().any(|(key, _)| key.eq_ignore_ascii_case(wanted));
    let other = json || has("apiVersion") || has("kind") || !matches!(document.data, Data::Map(_));
    has("steps") || has("variants") || !other
}

/// Runs share `--out`, so their folders must differ, on a file system that ignores case too.
fn name_clashes(scenarios: &[Scenario]) -> Vec<Diagnostic> {
    let mut owners = BTreeMap::new();
    let clash = |scenario: &'_ Scenario, first: &Scenario| {
        let error = scenario.root.near("name").error(format!("two scenarios are named `{}`", scenario.name));
        error.help(format!("the other is in {}", first.file().display()))
    };
    let mut errors = Vec::new();
    for scenario in scenarios {
        if let Some(first) =
            owners.insert(super::folder_name(&scenario.name).to_string_lossy().to_lowercase(), scenario)
        {
            errors.push(clash(scenario, first));
        }
    }
    errors
}
