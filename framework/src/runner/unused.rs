//! Warns, after the last step, of what the scenario names and the run has not met.

use kubestage_cluster::ImageBehaviour;

use super::Runner;
use crate::{journal::GroupResource, outcome::WarningKind};

impl Runner<'_> {
    /// Warns of each of these scripted images that no pod has had.
    pub(crate) fn warn_of_unused_images(&mut self, names: &[String]) {
        if names.is_empty() {
            return;
        }
        let mut images: Vec<String> = Vec::new();
        for pod in self.world.journal.latest(&GroupResource::new("", "pods"), usize::MAX) {
            let spec = pod.value()["spec"].take();
            let containers =
                ["initContainers", "containers"].into_iter().filter_map(|list| spec[list].as_array()).flatten();
            images.extend(containers.filter_map(|container| container["image"].as_str()).map(str::to_owned));
        }
        for (name, image) in self.scenario.images.iter().filter(|(name, _)| names.contains(name)) {
            if !images.iter().any(|its| ImageBehaviour::covers(name, its)) {
                let near = crate::input::nearest(name, images.iter().map(String::as_str));
                let hint =
                    near.map_or("does a manifest spell it so?".to_owned(), |near| format!("did you mean `{near}`?"));
                self.warn(WarningKind::Unused, &image.node, format!("no pod has had the image `{name}`; {hint}"));
            }
        }
    }

    /// Warns of a name under `explore` that is of no component, and of no fake that has made a request.
    pub(crate) fn warn_of_unknown_actors(&mut self) {
        let scenario = self.scenario;
        let requests = self.world.transport.requests();
        let watches = self.world.cluster.watches();
        let watchers = watches.iter().map(|(fake, _)| fake.as_str());
        if let Err(mistake) = scenario.check_explored(requests.keys().map(|kind| kind.actor.as_str()).chain(watchers)) {
            let help = mistake.help.map(|help| format!("; {help}")).unwrap_or_default();
            self.warn(WarningKind::Unused, scenario.root.near("explore"), format!("{}{help}", mistake.message));
        }
    }
}
