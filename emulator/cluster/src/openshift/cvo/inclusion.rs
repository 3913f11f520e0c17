//! Decides from a manifest's annotations whether it is meant for this cluster.
//!
//! A manifest can ask for a cluster profile, a feature set, feature gates and capabilities. It is
//! applied only if the cluster has all that it asks for.
//!
//! Upstream: `openshift/library-go/pkg/manifest/manifest.go`.
//!
//! Differences: a manifest that names no cluster profile is included, since only OpenShift's own
//! operators name them. A capability that only a later release made optional counts as enabled, so
//! that an operator's manifests can be tried on older releases.

use std::collections::BTreeSet;

use kubestage_openshift::config::FeatureGateSpec;
use serde_json::Value;

use super::capabilities::Capabilities;
use crate::Release;
use crate::openshift::feature_gates;

const PROFILE_PREFIX: &str = "include.release.openshift.io/";
/// Every cluster that the installer makes has this profile, even a single node.
const PROFILE: &str = "include.release.openshift.io/self-managed-high-availability";
const FEATURE_SETS: &str = "release.openshift.io/feature-set";
const FEATURE_GATES: &str = "release.openshift.io/feature-gate";
const CAPABILITIES: &str = "capability.openshift.io/name";

/// What manifests can ask of a cluster.
#[derive(PartialEq)]
pub(super) struct Inclusion {
    release: Release,
    feature_set: String,
    enabled_gates: BTreeSet<String>,
    pub capabilities: Option<Capabilities>,
}

impl Inclusion {
    pub fn new(
        release: &Release,
        capabilities: Option<Capabilities>,
        features: &FeatureGateSpec,
    ) -> Self {
        let enabled = feature_gates::features(release, features)
            .into_iter()
            .flat_map(|features| features.enabled);
        let feature_set = if features.feature_set.is_empty() {
            "Default"
        } else {
            &features.feature_set
        };
        Self {
            release: release.clone(),
            feature_set: feature_set.to_owned(),
            enabled_gates: enabled.map(|gate| gate.name).collect(),
            capabilities,
        }
    }

    pub fn includes(&self, object: &Value) -> bool {
        self.includes_if_capable(object)
            && capabilities_of(object).all(|capability| self.has(capability))
    }

    /// Whether a cluster with every capability would get the object.
    pub fn includes_if_capable(&self, object: &Value) -> bool {
        let Some(annotations) = object["metadata"]["annotations"].as_object() else {
            return true;
        };
        let value = |key: &str| annotations.get(key).and_then(Value::as_str);
        let list = |key, separator| {
            value(key)
                .unwrap_or_default()
                .split(separator)
                .filter(|it| !it.is_empty())
        };
        let fits_profile = !names_profiles(object) || value(PROFILE) == Some("true");
        let fits_feature_set = value(FEATURE_SETS).is_none()
            || list(FEATURE_SETS, ',').any(|set| set == self.feature_set);
        fits_profile
            && fits_feature_set
            && list(FEATURE_GATES, ',').all(|requirement| self.meets(requirement.trim()))
    }

    /// A requirement names a gate that must be on or, after a `-`, off. Older manifests name a
    /// feature set in the same annotation.
    fn meets(&self, requirement: &str) -> bool {
        match requirement.strip_prefix('-') {
            Some(gate) => !self.enabled_gates.contains(gate),
            None => self.enabled_gates.contains(requirement) || requirement == self.feature_set,
        }
    }

    fn has(&self, capability: &str) -> bool {
        self.release.always_has(capability)
            || self
                .capabilities
                .as_ref()
                .is_none_or(|all| all.enabled.contains(capability))
    }
}

/// Whether the manifest names cluster profiles, as only those written for a release's payload do.
pub(super) fn names_profiles(object: &Value) -> bool {
    let annotations = object["metadata"]["annotations"].as_object();
    annotations.is_some_and(|all| all.keys().any(|key| key.starts_with(PROFILE_PREFIX)))
}

/// The capabilities that a manifest needs.
pub(super) fn capabilities_of(object: &Value) -> impl Iterator<Item = &str> {
    let list = object["metadata"]["annotations"][CAPABILITIES]
        .as_str()
        .unwrap_or_default();
    list.split('+').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cluster(release: &str, feature_set: &str, capabilities: Value) -> Inclusion {
        let release = release.parse().unwrap();
        let spec =
            serde_json::from_value(json!({"clusterID": "", "capabilities": capabilities})).unwrap();
        let features = FeatureGateSpec {
            feature_set: feature_set.to_owned(),
            ..FeatureGateSpec::default()
        };
        Inclusion::new(
            &release,
            Capabilities::of(&release, &spec, &BTreeSet::new()),
            &features,
        )
    }

    fn includes(cluster: &Inclusion, key: &str, value: &str) -> bool {
        cluster.includes(&json!({"metadata": {"annotations": {key: value}}}))
    }

    #[test]
    fn a_manifest_that_names_profiles_must_name_ours() {
        let cluster = cluster("4.15", "", json!({}));
        assert!(includes(&cluster, "example.com/note", "no profile"));
        assert!(includes(&cluster, PROFILE, "true"));
        assert!(!includes(&cluster, PROFILE, "false"));
        assert!(!includes(
            &cluster,
            "include.release.openshift.io/ibm-cloud-managed",
            "true"
        ));
    }

    #[test]
    fn feature_sets_and_gates_are_those_of_the_feature_gate() {
        let plain = cluster("4.15", "", json!({}));
        let preview = cluster("4.15", "TechPreviewNoUpgrade", json!({}));
        for (key, value, in_plain, in_preview) in [
            (FEATURE_SETS, "Default", true, false),
            (
                FEATURE_SETS,
                "CustomNoUpgrade,TechPreviewNoUpgrade",
                false,
                true,
            ),
            (FEATURE_GATES, "TechPreviewNoUpgrade", false, true),
            (FEATURE_GATES, "MixedCPUsAllocation", false, true),
            (
                FEATURE_GATES,
                "BuildCSIVolumes, -MixedCPUsAllocation",
                true,
                false,
            ),
        ] {
            assert_eq!(includes(&plain, key, value), in_plain, "{value}");
            assert_eq!(includes(&preview, key, value), in_preview, "{value}");
        }
    }

    #[test]
    fn a_manifest_needs_each_of_its_capabilities() {
        let choice =
            json!({"baselineCapabilitySet": "v4.12", "additionalEnabledCapabilities": ["Build"]});
        let chosen = cluster("4.15", "", choice);
        assert!(includes(&chosen, CAPABILITIES, "Console+Build+MachineAPI"));
        assert!(!includes(&chosen, CAPABILITIES, "Console+NodeTuning"));
        assert!(!includes(&chosen, CAPABILITIES, "NoSuchThing"));

        let bare = cluster("4.12", "", json!({"baselineCapabilitySet": "None"}));
        assert!(!includes(&bare, CAPABILITIES, "Console"));
        assert!(
            includes(&bare, CAPABILITIES, "NodeTuning"),
            "it is not optional before 4.13"
        );
    }
}
