//! Decides which capabilities, the optional parts of a release, the cluster has.
//!
//! The ClusterVersion's spec names a baseline set and additional capabilities. Installed software
//! is never removed, so a capability that the spec no longer asks for stays enabled implicitly. So
//! does a part that an update makes optional.
//!
//! Upstream: `openshift/cluster-version-operator/lib/capability/capability.go`.

use std::collections::BTreeSet;

use kubestage_openshift::Condition;
use kubestage_openshift::config::ClusterVersionSpec;
use serde::{Deserialize, Serialize};

use crate::Release;
use crate::release::Fact;

/// The field of this name in the ClusterVersion's spec and in its status.
pub(super) const FIELD: &str = "capabilities";

/// The ClusterVersion's `spec.capabilities`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choice {
    /// `None`, `vCurrent`, or a minor such as `v4.12`. Empty means `vCurrent`.
    baseline_capability_set: String,
    additional_enabled_capabilities: BTreeSet<String>,
}

/// The ClusterVersion's `status.capabilities`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(super) struct Capabilities {
    #[serde(
        rename = "enabledCapabilities",
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub enabled: BTreeSet<String>,
    #[serde(rename = "knownCapabilities")]
    known: BTreeSet<String>,
    /// Those that are enabled although the spec does not ask for them.
    #[serde(skip)]
    implicit: Vec<&'static str>,
}

impl Capabilities {
    /// The capabilities of a cluster that already has the software of `installed`. Returns `None`
    /// for a release from before there were capabilities.
    pub fn of(
        release: &Release,
        spec: &ClusterVersionSpec,
        installed: &BTreeSet<String>,
    ) -> Option<Self> {
        let choice = spec
            .other
            .get(FIELD)
            .and_then(|field| Choice::deserialize(field).ok())
            .unwrap_or_default();
        let baseline = match choice.baseline_capability_set.as_str() {
            "None" => 0,
            set => set
                .strip_prefix("v4.")
                .and_then(|minor| minor.parse().ok())
                .unwrap_or(release.minor()),
        };
        let mut capabilities = Self::default();
        for capability in release.capabilities() {
            let name = capability.name;
            capabilities.known.insert(name.to_owned());
            let is_asked_for = capability.first_baseline <= baseline
                || choice.additional_enabled_capabilities.contains(name);
            let must_stay = installed.contains(name)
                || (name == "Ingress" && release.is(Fact::ALWAYS_ENABLES_INGRESS));
            if is_asked_for || must_stay {
                capabilities.enabled.insert(name.to_owned());
            }
            if must_stay && !is_asked_for {
                capabilities.implicit.push(name);
            }
        }
        (!capabilities.known.is_empty()).then_some(capabilities)
    }

    pub fn condition(&self) -> Condition {
        let condition = Condition::new("ImplicitlyEnabledCapabilities", !self.implicit.is_empty());
        if self.implicit.is_empty() {
            return condition
                .reason("AsExpected")
                .message("Capabilities match configured spec");
        }
        let message = format!(
            "The following capabilities could not be disabled: {}",
            self.implicit.join(", ")
        );
        condition
            .reason("CapabilitiesImplicitlyEnabled")
            .message(message)
    }
}
