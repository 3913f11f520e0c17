//! Says why a scenario must be skipped on a backend.
//!
//! Some reasons are declared, under the scenario's `needs`. The others follow from what the
//! scenario has, such as a dump or an outside program. A skipped run is reported with the reason,
//! and never counts as a pass.

use kubestage_cluster::Component;
use serde_json::Value;

use super::{BackendKind, BackendOptions};
use crate::{
    outcome::ClockKind,
    scenario::{Need, Scenario, readable_objects},
};

impl BackendOptions {
    /// What `scenario` needs that this backend lacks.
    pub(crate) fn skip_reason(&self, scenario: &Scenario, clock: ClockKind) -> Option<String> {
        let declared = scenario
            .needs
            .iter()
            .find_map(|need| self.unmet(*need, clock));
        declared
            .or_else(|| self.implied_skip_reason(scenario))
            .map(str::to_owned)
    }

    fn unmet(&self, need: Need, clock: ClockKind) -> Option<&'static str> {
        match need {
            Need::VirtualTime if clock == ClockKind::Real => {
                Some("it needs virtual time, for timers that do not shrink")
            }
            Need::EmulatedControllers if self.is_real() => {
                Some("it needs the emulated scheduler or controllers")
            }
            Need::NoOtherNodes if self.is_shared() => {
                Some("it needs a cluster with no nodes but its own")
            }
            Need::VirtualTime | Need::EmulatedControllers | Need::NoOtherNodes => None,
        }
    }

    fn implied_skip_reason(&self, scenario: &Scenario) -> Option<&'static str> {
        if self.is_real() && scenario.dump.is_some() {
            return Some("a real API server would not keep a dump's UIDs and status");
        }
        if self.is_shared() && scenario.has_processes() {
            return Some("an outside program cannot be kept from what the cluster already has");
        }
        let is_in_a_container = matches!(self.kind, BackendKind::Container | BackendKind::Kind);
        let mut outside_manifests = scenario
            .outside_programs()
            .flat_map(|program| &program.manifests);
        if is_in_a_container && outside_manifests.any(|manifest| has_webhook(&manifest.object)) {
            return Some(
                "the API server cannot reach an outside program's webhook on this machine's loopback",
            );
        }
        // A real controller manager deletes the pods of a node that does not exist.
        if self.is_real() && scenario.runs_pods_without_nodes() {
            return Some("its pods need a node on a real control plane");
        }
        None
    }

    /// A reason to skip that shows only in the manifests of the components, which the run's own
    /// process resolves.
    pub(crate) fn late_skip_reason(
        &self,
        scenario: &Scenario,
        components: &[std::sync::Arc<dyn Component>],
    ) -> Option<String> {
        if !self.is_shared() || self.webhook_address.is_some() {
            return None;
        }
        let mut shipped = components
            .iter()
            .flat_map(|component| readable_objects(&**component, &scenario.release));
        let installed = shipped.any(|object| has_webhook(&object));
        let mut written = scenario
            .day0
            .iter()
            .chain(scenario.steps.iter().flat_map(|step| step.action.objects()));
        (installed || written.any(|manifest| has_webhook(&manifest.object)))
            .then(|| "it has a webhook, which needs --webhook-address".to_owned())
    }
}

fn has_webhook(object: &Value) -> bool {
    object["webhooks"].is_array() || object.pointer("/spec/conversion/webhook").is_some()
}
