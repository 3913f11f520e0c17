//! Why a scenario cannot run on a backend.

use kubestage_cluster::Component;
use serde_json::Value;

use super::{BackendKind, BackendOptions};
use crate::scenario::{ClockKind, Need, Scenario};

impl BackendOptions {
    /// What `scenario` needs that this backend lacks.
    pub(crate) fn skip_reason(&self, scenario: &Scenario, clock: ClockKind) -> Option<String> {
        let declared = scenario.needs.iter().find_map(|need| match need {
            Need::VirtualTime => {
                (clock == ClockKind::Real).then_some("it needs virtual time, for timers that do not shrink")
            }
            Need::EmulatedControllers => self.is_real().then_some("it needs the emulated scheduler or controllers"),
            Need::NoOtherNodes => self.is_shared().then_some("it needs a cluster with no nodes but its own"),
        });
        let outside = scenario.outside_programs().find_map(|program| match self.kind {
            BackendKind::Container | BackendKind::Kind
                if program.manifests.iter().any(|it| has_webhook(&it.object)) =>
            {
                Some("the API server cannot reach an outside program's webhook on this machine's loopback")
            }
            _ => None,
        });
        let unfenced = (self.is_shared() && scenario.has_processes())
            .then_some("an outside program cannot be kept from what the cluster already has");
        // A real controller manager collects the pods of a node that does not exist.
        let standalone = (self.is_real() && scenario.runs_pods_without_nodes())
            .then_some("its pods need a node on a real control plane");
        let restored = (self.is_real() && scenario.dump.is_some())
            .then_some("a real API server would not keep a dump's UIDs and status");
        declared.or(restored).or(unfenced).or(outside).or(standalone).map(str::to_owned)
    }

    /// The same, for what only the components' manifests show.
    pub(crate) fn late_skip_reason(
        &self,
        scenario: &Scenario,
        components: &[std::sync::Arc<dyn Component>],
    ) -> Option<String> {
        if !self.is_shared() || self.webhook_address.is_some() {
            return None;
        }
        let files = components.iter().flat_map(|component| component.manifests(&scenario.release).unwrap_or_default());
        let installed = files.flat_map(|file| file.objects().unwrap_or_default()).any(|object| has_webhook(&object));
        let mut written = scenario.day0.iter().chain(scenario.steps.iter().flat_map(|step| step.action.objects()));
        (installed || written.any(|manifest| has_webhook(&manifest.object)))
            .then(|| "it has a webhook, which needs --webhook-address".to_owned())
    }
}

fn has_webhook(object: &Value) -> bool {
    object["webhooks"].is_array() || object.pointer("/spec/conversion/webhook").is_some()
}
