//! Applies `workerLatencyProfile` of `nodes.config/cluster` to the control plane.
//!
//! A slower profile gives a silent node longer before it counts as lost, and then evicts its pods
//! sooner. The fakes of Kubernetes read the longer grace period from the distribution, and an
//! admission plugin shortens new pods' default tolerations.
//!
//! Upstream:
//! `openshift/cluster-kube-controller-manager-operator/pkg/operator/configobservation/node/latency_profile.go`,
//! `openshift/cluster-kube-apiserver-operator/pkg/operator/configobservation/node/latency_profile.go`.
//!
//! Differences: those operators restart their operands with new flags. Here a profile takes effect
//! at once.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Toleration};
use kubestage_kubernetes::machinery::Key;
use kubestage_kubernetes::machinery::typed;
use kubestage_openshift::config::NodeConfig;
use kubestage_openshift::names;
use serde_json::Value;

use super::Context;
use super::plugin::{self, Plugin};
use crate::BoxError;

/// How long the API server lets a pod stay on a lost node, unless the pod says otherwise.
const DEFAULT_TOLERATION: i64 = 300;
/// The toleration under both slower profiles.
const SHORT_TOLERATION: i64 = 60;
const TOLERATIONS: Plugin = Plugin {
    name: "default-tolerations",
    webhook: "defaulttolerationseconds.config.openshift.io",
    condition: "true",
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LatencyProfile {
    #[default]
    Default,
    Medium,
    Low,
}

impl LatencyProfile {
    fn of(settings: &NodeConfig) -> Self {
        match settings.spec.worker_latency_profile.as_str() {
            "MediumUpdateAverageReaction" => Self::Medium,
            "LowUpdateSlowReaction" => Self::Low,
            _ => Self::Default,
        }
    }

    /// How long a node may be silent, if the profile changes the release's default.
    pub fn node_grace(self) -> Option<Duration> {
        match self {
            Self::Default => None,
            Self::Medium => Some(Duration::from_secs(120)),
            Self::Low => Some(Duration::from_secs(300)),
        }
    }

    /// A running cluster must pass through the medium profile.
    fn can_become(self, next: Self) -> bool {
        !matches!(
            (self, next),
            (Self::Default, Self::Low) | (Self::Low, Self::Default)
        )
    }
}

pub(super) async fn run(context: Context) {
    let settings = context.informer::<NodeConfig>();
    let key = Key::cluster(names::CLUSTER);
    // An install may start with any profile.
    let mut profile = settings
        .wait_for(&key, |found| Some(LatencyProfile::of(&*found?)))
        .await;
    let mut has_plugin = false;
    loop {
        context.set_latency_profile(profile);
        tracing::debug!(?profile, "applied the worker latency profile");
        if profile != LatencyProfile::Default && !has_plugin {
            has_plugin = true;
            let own = context.clone();
            context.spawn("default tolerations", async move {
                TOLERATIONS.serve(&own, shorten_tolerations).await
            });
        }
        let is_a_move = |next: &LatencyProfile| *next != profile && profile.can_become(*next);
        profile = settings
            .wait_for(&key, |found| {
                Some(LatencyProfile::of(&*found?)).filter(is_a_move)
            })
            .await;
    }
}

/// Shortens the tolerations that the API server has added by default. A pod that asks for exactly
/// those values cannot be told apart, and is changed too.
async fn shorten_tolerations(context: Context, request: Value) -> Result<Value, BoxError> {
    let found: Pod = typed(&request["object"])?;
    let mut pod = found.clone();
    let is_default = |toleration: &&mut Toleration| {
        let key = toleration
            .key
            .as_deref()
            .and_then(|key| key.strip_prefix("node.kubernetes.io/"));
        matches!(key, Some("not-ready" | "unreachable"))
            && toleration.toleration_seconds == Some(DEFAULT_TOLERATION)
    };
    if context.latency_profile() != LatencyProfile::Default {
        let tolerations = pod
            .spec
            .iter_mut()
            .flat_map(|spec| spec.tolerations.iter_mut().flatten());
        tolerations
            .filter(is_default)
            .for_each(|toleration| toleration.toleration_seconds = Some(SHORT_TOLERATION));
    }
    plugin::patched(&found, &pod)
}
