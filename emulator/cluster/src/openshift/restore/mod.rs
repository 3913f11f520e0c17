//! Starts OpenShift from a dump, in place of the installer.
//!
//! Before the cluster starts, [`tidy`], [`complete`] and [`adjust`] repair the dump's objects and
//! add what OpenShift's fakes need. [`resume`] then gives each machine the disk of its rendered
//! config, and starts the fakes on what is there. The fakes of the Machine Config Operator run in
//! the dump's own pods, so those pods need not be replaced.

mod operators;
mod pods;
mod settings;
mod version;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubestage_kubernetes::restore::{GroupKind, Objects, Remarks, Restored};
use kubestage_openshift::config::{
    ClusterOperator, ClusterVersion, FeatureGate, Infrastructure, NodeConfig, Scheduler,
};
use kubestage_openshift::machineconfig::{
    ContainerRuntimeConfig, KubeletConfig, MachineConfig, MachineConfigPool,
};
use serde_json::Value;
use tokio::time::timeout;

use super::{Context, cvo, installer, mco, single_node};
use crate::progress::Progress;
use crate::{BoxError, InstallPhase, Release, ReleaseError, Role};
pub(super) use pods::Faked;
pub(crate) use version::{Target, version};

/// How long the fakes may take to start. It allows for moving an operator off a node that is down,
/// and for starting the user's components.
const TAKE_OVER: Duration = Duration::from_secs(30 * 60);

/// What OpenShift's fakes must know of a dump, beside its objects.
#[derive(Debug)]
pub(crate) struct Origin {
    /// The release whose operators run.
    pub release: Release,
    pub target: Target,
    pub operators: operators::Operators,
    /// The names of the CRDs that the dump itself has.
    pub definitions: BTreeSet<String>,
    pub configs: mco::Configs,
}

/// The kind that a CRD defines.
pub(crate) fn defined_by(definition: &Value) -> GroupKind {
    let text = |pointer| {
        definition
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    };
    GroupKind::new(text("/spec/group"), text("/spec/names/kind"))
}

/// Fills in required fields that a dump may lack, and takes out the objects that the fakes still
/// could not read.
pub(crate) fn tidy(objects: &mut Objects, remarks: &mut Remarks) {
    mco::fill_redacted(objects, remarks);
    // Restored objects do not pass through their CRD's defaults, and our type needs a spec.
    for operator in objects
        .raw_mut::<ClusterOperator>()
        .values_mut()
        .filter(|it| it["spec"].is_null())
    {
        operator["spec"] = serde_json::json!({});
    }
    objects
        .raw_mut::<ClusterVersion>()
        .values_mut()
        .for_each(version::fill_required);
    objects.keep_readable::<ClusterOperator>(remarks);
    objects.keep_readable::<ClusterVersion>(remarks);
    objects.keep_readable::<ContainerRuntimeConfig>(remarks);
    objects.keep_readable::<FeatureGate>(remarks);
    objects.keep_readable::<Infrastructure>(remarks);
    objects.keep_readable::<KubeletConfig>(remarks);
    objects.keep_readable::<MachineConfig>(remarks);
    objects.keep_readable::<MachineConfigPool>(remarks);
    objects.keep_readable::<NodeConfig>(remarks);
    objects.keep_readable::<Scheduler>(remarks);
}

/// Adds the platform's objects that the dump lacks.
pub(crate) fn complete(
    objects: &mut Objects,
    release: &Release,
    taken_at: Timestamp,
    remarks: &mut Remarks,
) -> Result<Origin, ReleaseError> {
    let definitions = objects
        .raw_mut::<CustomResourceDefinition>()
        .keys()
        .map(|key| key.name().to_owned())
        .collect();
    settings::add_missing(objects, release, remarks);
    let target = version::target(objects, release)?;
    let operators = operators::judge(objects, &target, taken_at, remarks);
    let configs = mco::Configs::complete(objects, release, remarks);
    Ok(Origin {
        release: release.clone(),
        target,
        operators,
        definitions,
        configs,
    })
}

/// Corrects what Kubernetes' own `restore` has made of the pods.
pub(crate) fn adjust(
    objects: &mut Objects,
    restored: &mut Restored,
    release: &Release,
    remarks: &mut Remarks,
) {
    pods::alias_operators(objects, restored, release);
    pods::keep_guards(objects, restored, remarks);
    pods::leave_certificates_to_the_service_ca(objects);
    pods::lift_pod_security(objects, remarks);
}

/// Brings the machines and the fakes to where the dump was, and waits until they have taken it
/// over.
pub(super) async fn resume(context: Context, progress: Progress) -> Result<(), BoxError> {
    progress.enter(InstallPhase::Installing);
    let nodes = context.informer::<Node>();
    nodes.synced().await;
    let machines = context.machines.all();
    mco::resume_machines(&context, &machines).await?;
    if let [only] = machines
        .iter()
        .filter(|machine| machine.role == Role::Master)
        .collect::<Vec<_>>()[..]
    {
        single_node::follow(&context, only);
    }
    installer::start_stock_fakes(&context, false);
    let (has_taken_over, taken_over) = tokio::sync::oneshot::channel();
    context.spawn("cvo", cvo::take_over(context.clone(), has_taken_over));
    if timeout(TAKE_OVER, taken_over).await.is_err() {
        let troubles = installer::troubles(&context, &machines);
        return Err(installer::explain(
            "the operators did not start on the dump's nodes",
            &troubles,
        )
        .into());
    }
    progress.update(|state| state.bootstrap_complete = true);
    Ok(())
}
