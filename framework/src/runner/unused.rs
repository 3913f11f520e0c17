//! Warns, after the last step, of what the scenario names and the run has not met.
//!
//! An image that no pod had, a mock that nothing called, or a component under `explore` that does
//! not exist is most likely misspelt, and the scenario then tests less than it seems to.

use std::{collections::BTreeSet, sync::Arc};

use kubestage_cluster::ImageBehaviour;

use super::Runner;
use crate::{
    check::Check,
    journal::GroupResource,
    object::pod_spec,
    outcome::WarningKind,
    scenario::{Action, mock},
};

impl Runner<'_> {
    /// Warns of each of these scripted images that no pod has had.
    pub(crate) fn warn_of_unused_images(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let mut images: Vec<String> = Vec::new();
        for pod in self
            .world
            .journal
            .latest(&GroupResource::new("", "pods"), usize::MAX)
        {
            images.extend(pod_spec::images(&pod.value()["spec"]).map(str::to_owned));
        }
        for (name, image) in self
            .scenario
            .images
            .iter()
            .filter(|(name, _)| names.contains(name))
        {
            if !images.iter().any(|its| ImageBehaviour::covers(name, its)) {
                let near = crate::input::nearest(name, images.iter().map(String::as_str));
                let hint = near.map_or("does a manifest spell it so?".to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
                self.warn(
                    WarningKind::Unused,
                    &image.node,
                    format!("no pod has had the image `{name}`; {hint}"),
                );
            }
        }
    }

    /// Warns of each mock that nothing has called, unless the file has its address or a check is
    /// about the calls.
    pub(crate) fn warn_of_unused_mocks(&mut self) {
        let scenario = self.scenario;
        let expected = scenario.steps.iter().filter_map(|step| match &step.action {
            Action::Expect { check, .. } => Some(check),
            _ => None,
        });
        let mut checks =
            expected.chain(scenario.invariants.iter().map(|invariant| &invariant.check));
        let requests = GroupResource::own("requests");
        let is_of_requests = |check: &Arc<Check>| {
            self.resource_if_known(&check.selection)
                .is_some_and(|it| it.id == requests)
        };
        if scenario.mocks.is_empty() || checks.any(is_of_requests) {
            return;
        }
        let calls = self.world.journal.entries(Some(&requests));
        let called: BTreeSet<String> = calls
            .iter()
            .filter_map(|call| call.value()["mock"].as_str().map(mock::host))
            .collect();
        let declared = scenario.root.near("mocks");
        for name in scenario.mocks.keys() {
            let host = mock::host(name);
            // Another variant may be the one that calls it.
            let is_addressed = declared.place.source.text.contains(&format!("//{host}"));
            if !called.contains(&host) && !is_addressed {
                let message =
                    format!("nothing has called the mock `{name}`; its address is http://{host}");
                self.warn(WarningKind::Unused, declared.near(name), message);
            }
        }
    }

    /// Warns of a name under `explore` that is neither a component nor a fake that has made a
    /// request.
    pub(crate) fn warn_of_unknown_actors(&mut self) {
        let scenario = self.scenario;
        if scenario.root.get("explore").is_none() {
            return;
        }
        let actors = self.world.actors();
        if let Err(mistake) = scenario.check_explored(actors.iter().map(String::as_str)) {
            self.warn(
                WarningKind::Unused,
                scenario.root.near("explore"),
                mistake.one_line(),
            );
        }
    }
}
