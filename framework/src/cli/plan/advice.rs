//! Advice for a user of `plan` who may have asked for something else than they meant.
//!
//! There are two cases. A change has objects of a kind that a registered component would act on,
//! and `--component` is missing. Or an update skips a minor release.

use std::collections::BTreeMap;

use kubestage_cluster::Release;
use serde_json::Value;

use crate::{
    input::{Diagnostic, Manifest, Place},
    plan::Plan,
    scenario::{Registry, Scenario, readable_objects},
};

/// The registered components that the plan does not run, by each `Kind.group` that they define.
pub(super) struct IdleComponents(BTreeMap<String, String>);

impl IdleComponents {
    pub fn find(registry: &Registry, scenario: &Scenario) -> Self {
        let mut by_kind = BTreeMap::new();
        for component in registry
            .components
            .iter()
            .filter(|it| scenario.actors().all(|name| name != it.name()))
        {
            let objects = readable_objects(&**component, &scenario.release);
            for kind in objects.into_iter().filter_map(defined_kind) {
                by_kind
                    .entry(kind)
                    .or_insert_with(|| component.name().to_owned());
            }
        }
        Self(by_kind)
    }

    /// If a mistake is about an object whose kind one of these components defines, adds the flag
    /// that would run it.
    pub fn explain(&self, mistake: Diagnostic, scenario: &Scenario) -> Diagnostic {
        let site = mistake.place.as_ref().map(Place::site);
        let is_meant = |manifest: &&Manifest| site == Some(manifest.place().site());
        let kind = scenario
            .manifests()
            .find(is_meant)
            .map(|it| format!("{}.{}", it.kind(), it.group()));
        match kind.and_then(|kind| self.0.get(&kind)) {
            Some(component) => mistake.help(format!("it comes with `--component {component}`")),
            None => mistake,
        }
    }

    /// A warning for each kind in the change that one of these components would have acted on.
    pub fn warnings(&self, plan: &Plan) -> Vec<String> {
        let warning = |kind: &String| {
            let component = self.0.get(kind)?;
            Some(format!(
                "nothing has acted on {kind}; `--component {component}` would"
            ))
        };
        plan.ignored_in_change.iter().filter_map(warning).collect()
    }
}

fn defined_kind(definition: Value) -> Option<String> {
    let spec = &definition["spec"];
    Some(format!(
        "{}.{}",
        spec["names"]["kind"].as_str()?,
        spec["group"].as_str()?
    ))
}

/// Warns of an update that skips a minor release. Older releases accept one, and so does any
/// release when it is forced.
pub(super) fn skipped_minor(from: &Release, to: Option<&Release>) -> Option<String> {
    let to = to.filter(|to| to.minor() > from.minor() + 1)?;
    Some(format!(
        "an update from {from} to {to} skips a minor release, which OpenShift does not support"
    ))
}
