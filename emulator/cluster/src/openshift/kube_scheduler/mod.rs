//! The kube-scheduler operator: turns the cluster's Scheduler settings into a static pod on each
//! master.
//!
//! Each pass has three steps. [`target`] writes the wanted configuration into ConfigMaps,
//! [`revisions`] copies a change into a numbered revision and installs it on one master at a time,
//! and the resulting conditions go into the ClusterOperator. [`programs`] has what runs in the
//! pods.
//!
//! Upstream: `openshift/cluster-kube-scheduler-operator/pkg/operator/starter.go`,
//! `openshift/library-go/pkg/operator/staticpod/controllers.go`.
//!
//! Differences: the pods are only what an administrator sees and an upgrade waits for. The fake
//! scheduler does the scheduling whether or not they run. There are no guard pods.

mod programs;
mod revisions;
mod target;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kubestage_kubernetes::machinery::{ApiResult, Passes};
use kubestage_openshift::config::{ClusterOperator, Scheduler};
use kubestage_openshift::operator::{KubeScheduler, KubeSchedulerSpec, ManagementState};
use kubestage_openshift::{Condition, Conditions, names};
use serde_json::json;

use crate::openshift::operand::{Operand, Workload};
use crate::openshift::{Context, union};
use crate::{BoxError, Component, ManifestFile, Program, Release, Role};

const NAME: &str = "kube-scheduler";
const NAMESPACE: &str = "openshift-kube-scheduler";

const OPERATOR: Workload = Workload {
    component: NAME,
    namespace: "openshift-kube-scheduler-operator",
    name: "openshift-kube-scheduler-operator",
};
const INSTALLER: Workload = Workload {
    component: NAME,
    namespace: NAMESPACE,
    name: "kube-scheduler-installer",
};
const SCHEDULER: Workload = Workload {
    component: NAME,
    namespace: NAMESPACE,
    name: "openshift-kube-scheduler",
};

pub(crate) fn component(context: &Context) -> Arc<dyn Component> {
    Arc::new(KubeSchedulerOperator(context.clone()))
}

struct KubeSchedulerOperator(Context);

impl Component for KubeSchedulerOperator {
    fn name(&self) -> &str {
        NAME
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        if self
            .0
            .machines
            .all()
            .iter()
            .all(|machine| machine.role != Role::Master)
        {
            return Ok(Vec::new());
        }
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
        Ok(vec![
            ManifestFile::of("0000_25_kube-scheduler_00_namespace.yaml", &namespace)?,
            ManifestFile::of(
                "0000_25_kube-scheduler_01_operator.yaml",
                &OPERATOR.operator(&self.0, release),
            )?,
        ])
    }

    fn program(&self, image: &str) -> Option<Program> {
        (OPERATOR.program(&self.0, image, OPERATOR.name, run))
            .or_else(|| {
                INSTALLER.program(&self.0, image, "static-pod-installer", programs::install)
            })
            .or_else(|| SCHEDULER.program(&self.0, image, NAME, programs::schedule))
    }
}

async fn run(operand: Operand) -> Result<(), BoxError> {
    let context = &operand.context;
    let inputs = [
        context.informer::<KubeScheduler>().changes(),
        context.informer::<Scheduler>().changes(),
        context.informer::<ClusterOperator>().changes(),
        context.informer::<ConfigMap>().changes(),
        context.informer::<Node>().changes(),
        context.informer::<Pod>().changes(),
    ];
    let mut passes = Passes::new(Duration::from_secs(1), inputs);
    loop {
        passes.next().await;
        let result = sync(&operand, &mut passes).await;
        passes.finish(result);
    }
}

async fn sync(operand: &Operand, passes: &mut Passes) -> ApiResult {
    let Some(found) = operand
        .context
        .informer::<KubeScheduler>()
        .named(names::CLUSTER)
    else {
        let spec = KubeSchedulerSpec {
            management_state: Some(ManagementState::Managed),
            ..Default::default()
        };
        return operand
            .api
            .ensure(&KubeScheduler::new(names::CLUSTER, spec))
            .await;
    };
    if found.spec.management_state == Some(ManagementState::Unmanaged) {
        return Ok(());
    }
    let mut status = found.status.clone().unwrap_or_default();
    let now = operand.context.clock.now();
    let overrides = Condition::new("UnsupportedConfigOverridesUpgradeable", true);
    status
        .conditions
        .set(overrides.reason("NoUnsupportedConfigOverrides"), now);
    target::sync(operand, &found.spec, &mut status.conditions).await?;
    // Write the status even if the rollout fails, because the next pass may not find the same
    // conditions again.
    let rollout = revisions::sync(operand, &found, &mut status).await;
    if found.status.as_ref() != Some(&status) {
        operand
            .api
            .update_status(&KubeScheduler {
                status: Some(status.clone()),
                ..(*found).clone()
            })
            .await?;
    }

    let (conditions, changes_in) = union::cluster_operator(&status.conditions, now);
    if let Some(wait) = changes_in {
        passes.again_within(wait);
    }
    operand.report(conditions, rollout?).await
}
