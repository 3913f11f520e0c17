//! The ClusterOperators `config-operator` and `kube-apiserver`, reduced to what an update depends
//! on.
//!
//! The emulator has an API server and its settings without these operators, so they have no pods.
//! Each reports its version some time after the Cluster Version Operator (CVO) has reached its run
//! level. Each also says whether the cluster may leave its minor release: a feature set forbids
//! that, and so do kubelets that lag too far ([`skew`]).
//!
//! Upstream:
//! `openshift/cluster-config-operator/pkg/operator/featureupgradablecontroller/feature_upgradeable_controller.go`.

mod skew;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::machinery::{Api, ApiResult, Passes};
use kubestage_openshift::ConditionStatus;
use kubestage_openshift::config::{
    ClusterOperator, ClusterOperatorSpec, ClusterOperatorStatus, FeatureGate,
};
use kubestage_openshift::{Condition, Conditions, names};
use kubestage_sim::Identity;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::openshift::{Context, union};
use crate::release::Fact;
use crate::{BoxError, ManifestFile, Release};
pub(super) use skew::kubelet_version;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Config,
    ApiServer,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Config => "config-operator",
            Self::ApiServer => "kube-apiserver",
        }
    }

    fn run_level(self) -> u8 {
        match self {
            Self::Config => 10,
            Self::ApiServer => 20,
        }
    }

    fn account(self) -> &'static str {
        match self {
            Self::Config => "openshift-config-operator:openshift-config-operator",
            Self::ApiServer => "openshift-kube-apiserver-operator:kube-apiserver-operator",
        }
    }

    fn update_time(self) -> Duration {
        match self {
            Self::Config => Duration::from_secs(10),
            Self::ApiServer => Duration::from_secs(30),
        }
    }
}

/// The release that an operator is from, and when it will have rolled that out.
#[derive(Clone)]
struct Rollout {
    release: Release,
    ends: Instant,
}

/// One of the two operators.
pub(super) struct Podless {
    kind: Kind,
    context: Context,
    api: Api,
    /// `None` until the CVO starts it.
    rollout: Mutex<Option<Rollout>>,
    wake: watch::Sender<bool>,
}

impl Podless {
    pub fn all(context: &Context) -> [Self; 2] {
        [Kind::Config, Kind::ApiServer].map(|kind| {
            let identity = Identity::admin(format!("system:serviceaccount:{}", kind.account()));
            let context = context.of_fake(&identity);
            let api = context.api(identity, kind.name());
            Self {
                kind,
                context,
                api,
                rollout: Mutex::default(),
                wake: watch::Sender::new(true),
            }
        })
    }

    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    /// Its ClusterOperator, with the versions for the CVO to wait for.
    pub fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        if !release.is(Fact::HAS_PODLESS_OPERATORS) {
            return Ok(Vec::new());
        }
        let mut operator = ClusterOperator::new(self.name(), ClusterOperatorSpec {});
        self.set_versions(operator.status.get_or_insert_default(), release);
        let file = format!("0000_{}_{}.yaml", self.kind.run_level(), self.name());
        Ok(vec![ManifestFile::of(file, &operator)?])
    }

    /// Stands for the CVO applying the operator's Deployment of `release`.
    pub fn start(&self, release: &Release) {
        let mut rollout = self.rollout.lock();
        let time = match &*rollout {
            Some(running) if running.release == *release => return,
            Some(_) => self.context.clock.work_time(self.kind.update_time()),
            None => Duration::ZERO,
        };
        tracing::debug!(
            operator = self.name(),
            %release,
            ?time,
            "an operator without pods starts its rollout"
        );
        *rollout = Some(Rollout {
            release: release.clone(),
            ends: Instant::now() + time,
        });
        self.wake.send_replace(true);
    }

    /// Keeps its ClusterOperator's status, and never returns.
    pub async fn run(&self) {
        if self.kind == Kind::ApiServer {
            self.wake_at_new_kubelets();
        }
        let operators = self.context.informer::<ClusterOperator>();
        let inputs = [
            operators.changes(),
            self.context.informer::<FeatureGate>().changes(),
            self.wake.subscribe(),
        ];
        let mut passes = Passes::new(Duration::ZERO, inputs);
        loop {
            passes.next().await;
            let rollout = self.rollout.lock().clone();
            let Some(rollout) = rollout else { continue };
            let Some(found) = operators.named(self.name()) else {
                continue;
            };
            let time_left = rollout.ends.saturating_duration_since(Instant::now());
            if !time_left.is_zero() {
                passes.again_within(time_left);
            }
            passes.finish(
                self.report(&found, &rollout.release, time_left.is_zero())
                    .await,
            );
        }
    }

    /// Nodes change all the time, and only their kubelets' versions matter here.
    fn wake_at_new_kubelets(&self) {
        let wake = self.wake.clone();
        self.context.informer::<Node>().on_change(
            move |old: Option<&Arc<Node>>, new: Option<&Arc<Node>>| {
                if old.map(|node| skew::reported(node)) != new.map(|node| skew::reported(node)) {
                    wake.send_replace(true);
                }
            },
        );
    }

    async fn report(
        &self,
        found: &ClusterOperator,
        release: &Release,
        has_arrived: bool,
    ) -> ApiResult {
        let mut own = vec![
            Condition::new("OperatorAvailable", true),
            Condition::new("OperatorDegraded", false),
            Condition::new("OperatorProgressing", !has_arrived),
        ];
        if self.kind == Kind::Config || release.is(Fact::API_SERVER_GATES_ON_FEATURES) {
            own.push(self.feature_set_gate());
        }
        if self.kind == Kind::ApiServer {
            own.push(skew::condition(
                &self.context.informer::<Node>().list(),
                release,
            ));
        }
        let now = self.context.clock.now();
        let (conditions, _) = union::cluster_operator(&own, now);

        let mut updated = found.clone();
        let status = updated.status.get_or_insert_default();
        for condition in conditions {
            if self.replaces(&condition, status.conditions.find(&condition.type_)) {
                status.conditions.set(condition, now);
            }
        }
        if has_arrived {
            self.set_versions(status, release);
        }
        if updated == *found {
            Ok(())
        } else {
            self.api.update_status(&updated).await.map(drop)
        }
    }

    /// Whether the fake's condition replaces the one that is shown. In a dump it mostly does not,
    /// because the real operator knew of troubles that the fake cannot see.
    fn replaces(&self, own: &Condition, found: Option<&Condition>) -> bool {
        let Some((baseline, found)) = self.context.baseline().zip(found) else {
            return true;
        };
        let is_modelled = ["FeatureGates", "KubeletMinorVersion"]
            .iter()
            .any(|cause| found.reason.starts_with(cause));
        let is_own_to_say = match own.type_.as_str() {
            "Progressing" => true,
            "Upgradeable" => is_modelled || own.status == ConditionStatus::False,
            _ => baseline.origin.operators.recovering.contains(self.name()),
        };
        is_own_to_say && own.status != found.status
    }

    fn set_versions(&self, status: &mut ClusterOperatorStatus, release: &Release) {
        status.set_version("operator", release.version());
        if self.kind == Kind::ApiServer {
            status.set_version("raw-internal", release.version());
            status.set_version(
                "kube-apiserver",
                release.kubernetes_version().trim_start_matches('v'),
            );
        }
    }

    fn feature_set_gate(&self) -> Condition {
        let gate = self.context.informer::<FeatureGate>().named(names::CLUSTER);
        match gate.as_ref().map_or("", |gate| &gate.spec.feature_set) {
            "" | "LatencySensitive" => Condition::new("FeatureGatesUpgradeable", true),
            set => Condition::new("FeatureGatesUpgradeable", false)
                .reason(format!("RestrictedFeatureGates_{set}"))
                .message(format!("{set:?} does not allow updates")),
        }
    }
}
