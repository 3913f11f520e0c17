//! What a user is told who may have asked for something else than they meant.

use std::collections::BTreeMap;

use kubestage_cluster::Release;
use serde_json::Value;

use super::Plan;
use crate::Stage;
use crate::input::{Diagnostic, Manifest, Place};
use crate::scenario::Scenario;

/// The registered components that the plan does not run, by each `Kind.group` that they define.
pub(super) struct IdleComponents(BTreeMap<String, String>);

impl IdleComponents {
    pub fn find(stage: &Stage, scenario: &Scenario) -> Self {
        let mut by_kind = BTreeMap::new();
        for component in stage.components.iter().filter(|it| scenario.actors().all(|name| name != it.name())) {
            // A component that cannot give its manifests says so when it is used.
            let files = component.manifests(&scenario.release).unwrap_or_default();
            let objects = files.iter().flat_map(|file| file.objects().unwrap_or_default());
            for kind in objects.filter_map(defined_kind) {
                by_kind.entry(kind).or_insert_with(|| component.name().to_owned());
            }
        }
        Self(by_kind)
    }

    /// Adds the flag that is missing to a mistake about a whole object, as an unknown kind is.
    pub fn explain(&self, mistake: Diagnostic, scenario: &Scenario) -> Diagnostic {
        let site = mistake.place.as_ref().map(Place::site);
        let is_meant = |manifest: &&Manifest| site == Some(manifest.place().site());
        let kind = scenario.manifests().find(is_meant).map(|it| format!("{}.{}", it.kind(), it.group()));
        match kind.and_then(|kind| self.0.get(&kind)) {
            Some(component) => mistake.help(format!("it comes with `--component {component}`")),
            None => mistake,
        }
    }

    /// One for each kind of the change that such a component would have acted on.
    pub fn warnings(&self, plan: &Plan) -> Vec<String> {
        let warning = |kind: &String| {
            let component = self.0.get(kind)?;
            Some(format!("nothing has acted on {kind}; `--component {component}` would"))
        };
        plan.ignored_in_change.iter().filter_map(warning).collect()
    }
}

fn defined_kind(definition: Value) -> Option<String> {
    let spec = &definition["spec"];
    Some(format!("{}.{}", spec["names"]["kind"].as_str()?, spec["group"].as_str()?))
}

/// Older releases accept such an update, and so does any when it is forced.
pub(super) fn skipped_minor(from: &Release, to: Option<&Release>) -> Option<String> {
    let to = to.filter(|to| to.minor() > from.minor() + 1)?;
    Some(format!("an update from {from} to {to} skips a minor release, which OpenShift does not support"))
}
