//! Reports in the FeatureGate's status which gates are on.
//!
//! The status has an entry for each release, and operators built on library-go wait for the entry
//! of their own. The installer renders the first entry, the Cluster Version Operator adds one as
//! the first step of each update, and in between [`Reporter`] follows changes of the spec.
//!
//! Upstream:
//! `openshift/cluster-config-operator/pkg/operator/featuregates/featuregate_controller.go`.
//!
//! Differences: the gates select manifests and are written to `kubelet.conf`, where the fake
//! kubelet acts on a few. They change nothing in the API server or in the other fakes of
//! Kubernetes.

use std::collections::BTreeMap;
use std::time::Duration;

use kubestage_kubernetes::machinery::{Api, ApiResult, Passes};
use kubestage_openshift::config::{
    ClusterVersion, Feature, FeatureGate, FeatureGateSpec, ReleaseFeatures,
};
use kubestage_openshift::names;
use kubestage_sim::Identity;

use crate::Release;
use crate::openshift::Context;
use crate::release::{Fact, Maturity};

const NAME: &str = "cluster-config-operator";

/// Keeps the status of `featuregate/cluster`.
pub(crate) struct Reporter {
    context: Context,
    api: Api,
}

impl Reporter {
    pub fn new(context: &Context) -> Self {
        let identity = Identity::admin(
            "system:serviceaccount:openshift-config-operator:openshift-config-operator",
        );
        let context = context.of_fake(&identity);
        Self {
            api: context.api(identity, NAME),
            context,
        }
    }

    /// Reports at each change of the FeatureGate, and never returns.
    pub async fn run(&self) {
        let mut passes = Passes::new(
            Duration::ZERO,
            [self.context.informer::<FeatureGate>().changes()],
        );
        loop {
            passes.next().await;
            passes.finish(self.report().await);
        }
    }

    /// Puts the running release's entry first. Those of the releases before it stay, for the
    /// operators still on them.
    pub async fn report(&self) -> ApiResult {
        let Some(found) = self.context.informer::<FeatureGate>().named(names::CLUSTER) else {
            return Ok(());
        };
        let Some(current) = features(&self.context.release(), &found.spec) else {
            return Ok(());
        };
        let version = self
            .context
            .informer::<ClusterVersion>()
            .named(names::VERSION);
        let history = version
            .as_ref()
            .and_then(|it| it.status.as_ref())
            .map_or(&[][..], |status| &status.history);

        let mut wanted = FeatureGate::clone(&found);
        let entries = &mut wanted.status.get_or_insert_default().feature_gates;
        entries.retain(|entry| entry.version != current.version);
        entries.retain(|entry| {
            history
                .iter()
                .any(|earlier| earlier.version == entry.version)
        });
        entries.insert(0, current);
        if wanted != *found {
            tracing::debug!(
                feature_set = found.spec.feature_set,
                release = %self.context.release(),
                "reporting the feature gates"
            );
            self.api.update_status(&wanted).await?;
        }
        Ok(())
    }
}

/// What `spec` turns on and off in `release`. `None` if the release reports no gates, or knows no
/// such feature set.
pub(crate) fn features(release: &Release, spec: &FeatureGateSpec) -> Option<ReleaseFeatures> {
    if !release.is(Fact::REPORTS_FEATURE_GATES) {
        return None;
    }
    let up_to = |level: Maturity| {
        release
            .feature_gates()
            .map(move |(name, maturity)| (name, maturity <= level))
    };
    let gates: BTreeMap<&str, bool> = match (spec.feature_set.as_str(), &spec.custom_no_upgrade) {
        ("" | "LatencySensitive", _) => up_to(Maturity::Default).collect(),
        ("TechPreviewNoUpgrade", _) => up_to(Maturity::TechPreview).collect(),
        ("DevPreviewNoUpgrade", _) => up_to(Maturity::DevPreview).collect(),
        ("CustomNoUpgrade", None) => BTreeMap::new(),
        ("CustomNoUpgrade", Some(custom)) => {
            let keeps_defaults = release.is(Fact::CUSTOM_FEATURES_EXTEND_DEFAULTS);
            let mut gates: BTreeMap<_, _> = up_to(Maturity::Default)
                .map(|(name, is_on)| (name, is_on && keeps_defaults))
                .collect();
            gates.extend(custom.disabled.iter().map(|name| (name.as_str(), false)));
            gates.extend(custom.enabled.iter().map(|name| (name.as_str(), true)));
            gates
        }
        _ => return None,
    };
    let those = |on: bool| {
        let names = gates
            .iter()
            .filter(|(_, is_on)| **is_on == on)
            .map(|(name, _)| *name);
        names
            .map(|name| Feature {
                name: name.to_owned(),
            })
            .collect()
    };
    Some(ReleaseFeatures {
        version: release.version().to_owned(),
        enabled: those(true),
        disabled: those(false),
    })
}
