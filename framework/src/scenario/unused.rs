//! Finds the values and images that a file has and never uses. Those are mostly misspelt.
//!
//! A value that the file itself defines may be meant for only some of its variants, so any use
//! counts. One that a variant defines must be used by that variant.

use std::{collections::BTreeSet, sync::LazyLock};

use kubestage_cluster::ImageBehaviour;
use regex::Regex;
use serde_json::Value;

use super::{Scenario, values::Definition};
use crate::{
    input::Node,
    outcome::{Warning, WarningKind},
};

static ANCHOR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\s\[{,]&[^\s&]").expect("a valid pattern"));

/// Adds to each run of one document what is unused in it.
pub(super) fn mark(document: &Node, runs: &mut [Scenario]) {
    let is_in_a_variant = |node: &Node| {
        let place = &node.place;
        let covers = |variants: &Node| variants.place.range.contains(&place.range.start);
        document.get("variants").is_some_and(covers)
            && place.source.path == document.place.source.path
    };
    let used_values = runs
        .iter()
        .flat_map(|run| &run.values)
        .filter(|definition| definition.is_used());
    let used_keys: BTreeSet<_> = used_values.map(|definition| identity(definition)).collect();
    let asked_for: Vec<BTreeSet<String>> = runs.iter().map(images_asked_for).collect();
    for (index, run) in runs.iter_mut().enumerate() {
        let used_here: BTreeSet<_> = run
            .values
            .iter()
            .filter(|it| it.is_used())
            .map(|it| identity(it))
            .collect();
        let mut reported = BTreeSet::new();
        for definition in std::mem::take(&mut run.values) {
            let used = if is_in_a_variant(&definition.value) {
                &used_here
            } else {
                &used_keys
            };
            if used.contains(&identity(&definition)) || has_an_anchor(&definition) {
                continue;
            }
            // A file that is included twice has its values twice.
            let is_first = reported.insert(identity(&definition));
            if is_first {
                let name = definition.key.to_text();
                let message = format!(
                    "nothing uses the value `{name}`; is it misspelt, here or in `$({name})`?"
                );
                run.warn(Warning::new(
                    WarningKind::Unused,
                    &definition.value,
                    message,
                ));
            }
        }
        for (name, image) in run
            .images
            .iter()
            .filter(|(_, image)| !image.behaviour.is_executable())
        {
            let runs = if is_in_a_variant(&image.node) {
                &asked_for[index..=index]
            } else {
                &asked_for[..]
            };
            if !runs
                .iter()
                .flatten()
                .any(|text| ImageBehaviour::covers(name, text))
            {
                run.unnamed_images.push(name.clone());
            }
        }
    }
}

fn identity(definition: &Definition) -> (std::path::PathBuf, usize) {
    let place = &definition.key.place;
    (place.source.path.clone(), place.range.start)
}

/// Whether a value has a YAML anchor. People also keep under `values` what they repeat with
/// aliases, and no `$(name)` uses that.
fn has_an_anchor(Definition { key, value, .. }: &Definition) -> bool {
    let text = &key.place.source.text;
    // A variant's value keeps the key of the one that it overrides, which may be far away.
    let name = format!("{}:", key.to_text());
    let start = text
        .get(..value.place.range.start)
        .and_then(|before| before.rfind(&name));
    start
        .and_then(|start| text.get(start..value.place.range.end))
        .is_some_and(|written| ANCHOR.is_match(written))
}

/// The text under every key `image` that a run sends, and under `value`, where a JSON patch or a
/// variable has one.
fn images_asked_for(run: &Scenario) -> BTreeSet<String> {
    fn collect(value: &Value, found: &mut BTreeSet<String>) {
        found.extend(
            ["image", "value"]
                .into_iter()
                .filter_map(|key| value[key].as_str())
                .map(str::to_owned),
        );
        let inside = value
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(value.as_array().into_iter().flatten());
        inside.for_each(|inner| collect(inner, found));
    }
    let mut found = BTreeSet::new();
    if !run.images.is_empty() {
        let manifests = run
            .steps
            .iter()
            .flat_map(|step| step.action.objects())
            .chain(&run.day0);
        manifests.for_each(|manifest| collect(&manifest.object, &mut found));
        let writes = run.steps.iter().filter(|step| !step.action.is_passive());
        writes.for_each(|step| collect(&step.node.to_value(), &mut found));
    }
    found
}
