//! The target config controller: keeps the ConfigMaps from which the next revision is copied.
//!
//! They hold the scheduler's configuration, its policy if it has one, and the template of its
//! static pod. The controller also blocks the update to 4.10 while a policy is set, since that
//! release removed policies. Three quirks reproduce the builds of 4.9 in which that gate was
//! missing or faulty.
//!
//! Upstream:
//! `openshift/cluster-kube-scheduler-operator/pkg/operator/targetconfigcontroller/targetconfigcontroller.go`.

use k8s_openapi::api::core::v1::ConfigMap;
use kubestage_kubernetes::machinery::{ApiResult, Deletion, Key, meta};
use kubestage_kubernetes::version::{Fact, Version};
use kubestage_openshift::config::Scheduler;
use kubestage_openshift::operator::KubeSchedulerSpec;
use kubestage_openshift::{Condition, Conditions, Labels, names};
use serde_json::{Value, json};

use super::programs::{HEALTH_PORT, RESOURCES};
use super::{NAMESPACE, SCHEDULER};
use crate::openshift::operand::Operand;
use crate::{Quirk, Release, release};

pub(super) const POD: &str = "kube-scheduler-pod";
const CONFIG: &str = "config";
const POLICY: &str = "policy-configmap";
/// A change to any of these makes a revision.
pub(super) const TRACKED: [&str; 3] = [POD, CONFIG, POLICY];
/// Stands for the revision's number in the pod's template.
pub(super) const REVISION: &str = "REVISION";

const GATE: &str = "PolicyUpgradeable";

/// Why the scheduler's policy cannot be used.
#[derive(Debug, thiserror::Error)]
enum PolicyError {
    #[error(
        "scheduler Policy config has been removed upstream; clear spec.policy.name of the Scheduler"
    )]
    Removed,
    #[error("configmaps {0:?} not found")]
    NotFound(String),
}

/// Writes the ConfigMaps, and sets this controller's `conditions`.
pub(super) async fn sync(
    operand: &Operand,
    spec: &KubeSchedulerSpec,
    conditions: &mut Vec<Condition>,
) -> ApiResult {
    let Operand {
        context, release, ..
    } = operand;
    let settings = context
        .informer::<Scheduler>()
        .named(names::CLUSTER)
        .map(|it| it.spec.clone())
        .unwrap_or_default();
    let policy = settings
        .policy
        .map(|policy| policy.name)
        .filter(|name| !name.is_empty());
    let kubernetes = release.upstream();

    let source = match &policy {
        None => Ok(None),
        Some(_) if kubernetes.is(Fact::HasNoSchedulerPolicies) => Err(PolicyError::Removed),
        Some(name) => match context
            .informer::<ConfigMap>()
            .get(&Key::new("openshift-config", name))
        {
            Some(source) => Ok(Some(source.data.clone().unwrap_or_default())),
            None => Err(PolicyError::NotFound(name.clone())),
        },
    };
    // An error skips only this step. The pod below still moves to the new image, which then reads
    // the old configuration.
    if let Ok(source) = &source {
        let profile = if source.is_some() {
            ""
        } else {
            &settings.profile
        };
        put(
            operand,
            CONFIG,
            Some(
                [(
                    "config.yaml".into(),
                    configuration(kubernetes, profile).to_string(),
                )]
                .into(),
            ),
        )
        .await?;
        put(operand, POLICY, source.clone()).await?;
    }
    let template = pod(release, matches!(source, Ok(Some(_)))).to_string();
    let data = [
        ("pod.yaml", &template),
        ("forceRedeploymentReason", &spec.force_redeployment_reason),
    ];
    let pod_changed = put(
        operand,
        POD,
        Some(
            data.map(|(key, value)| (key.to_owned(), value.clone()))
                .into(),
        ),
    )
    .await?;

    let degraded = Condition::new("TargetConfigControllerDegraded", source.is_err());
    let now = context.clock.now();
    if let Err(error) = source {
        tracing::debug!(%error, "the scheduler's configuration is degraded");
        conditions.set(
            degraded
                .reason("SynchronizationError")
                .message(format!("\"configmap\": {error}")),
            now,
        );
        return Ok(());
    }
    conditions.set(degraded, now);

    let has_gate =
        release.is(release::Fact::GATES_ON_SCHEDULER_POLICY) && !release.has(Quirk::NoPolicyGate);
    let needs_change =
        release.has(Quirk::PolicyGateSticks) || release.has(Quirk::PolicyGateFlickers);
    if has_gate && policy.is_some() && (pod_changed || !needs_change) {
        tracing::debug!(?policy, "a scheduler policy blocks the next minor update");
        let message =
            "deprecated scheduler.policy field is set, and it is to be removed in the next release";
        conditions.set(
            Condition::new(GATE, false)
                .reason("PolicyFieldSpecified")
                .message(message),
            now,
        );
    } else if !release.has(Quirk::PolicyGateSticks) {
        conditions.unset(GATE);
    }
    Ok(())
}

pub(super) fn data(operand: &Operand, name: &str) -> Option<Labels> {
    let found = operand
        .context
        .informer::<ConfigMap>()
        .get(&Key::new(NAMESPACE, name))?;
    Some(found.data.clone().unwrap_or_default())
}

/// Gives a ConfigMap this data, or with `None` deletes it. Says whether that changed anything.
pub(super) async fn put(operand: &Operand, name: &str, wanted: Option<Labels>) -> ApiResult<bool> {
    let found = data(operand, name);
    if found == wanted {
        return Ok(false);
    }
    let map = ConfigMap {
        metadata: meta::named(NAMESPACE, name),
        data: wanted,
        ..ConfigMap::default()
    };
    if map.data.is_none() {
        operand
            .api
            .delete::<ConfigMap>(&Key::new(NAMESPACE, name), Deletion::default())
            .await?;
    } else if found.is_none() {
        operand.api.create(&map).await?;
    } else {
        operand.api.update(&map).await?;
    }
    Ok(true)
}

fn configuration(kubernetes: Version, profile: &str) -> Value {
    let version = if kubernetes.is(Fact::SchedulerConfigurationIsV1) {
        "v1"
    } else if kubernetes.is(Fact::HasNoSchedulerPolicies) {
        "v1beta3"
    } else {
        "v1beta1"
    };
    let scoring = match profile {
        "HighNodeUtilization" => json!({"enabled": [{"name": "NodeResourcesMostAllocated"}]}),
        "NoScoring" => json!({"disabled": [{"name": "*"}]}),
        _ => json!({}),
    };
    json!({
        "apiVersion": format!("kubescheduler.config.k8s.io/{version}"),
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "default-scheduler", "plugins": {"score": scoring}}],
    })
}

fn pod(release: &Release, with_policy: bool) -> Value {
    let mut args = vec![format!(
        "--config={RESOURCES}/{POD}-{REVISION}/configmaps/{CONFIG}/config.yaml"
    )];
    if with_policy {
        args.extend([
            format!("--policy-configmap={POLICY}"),
            format!("--policy-configmap-namespace={NAMESPACE}"),
        ]);
    }
    let container = |name: &str| {
        json!({
            "name": name,
            "image": SCHEDULER.image(release),
            "resources": {"requests": {"memory": "50Mi"}}
        })
    };
    let mut main = container(super::NAME);
    main["args"] = json!(args);
    main["readinessProbe"] = json!({"tcpSocket": {"port": HEALTH_PORT}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": SCHEDULER.name,
            "namespace": NAMESPACE,
            "labels": {"app": SCHEDULER.name, "revision": REVISION}
        },
        "spec": {
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "containers": [
                main,
                container("kube-scheduler-cert-syncer"),
                container("kube-scheduler-recovery-controller")
            ],
        },
    })
}
