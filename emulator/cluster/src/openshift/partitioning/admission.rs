//! Rewrites the pods that ask for workload partitioning, as they are created.
//!
//! A pod's namespace must allow its type of workload. The pod's CPU requests then move to that
//! workload's resource, unless this would change its QoS class. In that case the pod stays as it
//! is, with a warning in an annotation.
//!
//! Upstream:
//! `openshift/kubernetes/openshift-kube-apiserver/admission/autoscaling/managementcpusoverride/admission.go`.
//!
//! Differences: it is a webhook ([`Plugin`]), which is registered once the cluster is partitioned.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::ResourceExt;
use kubestage_kubernetes::machinery::typed;
use kubestage_kubernetes::machinery::{Key, Passes};
use kubestage_kubernetes::pod::resources::{Qos, Resources};
use kubestage_kubernetes::pod::{self, MIRROR_ANNOTATION, PodExt};
use kubestage_openshift::config::{CpuPartitioning, Infrastructure, TopologyMode};
use kubestage_openshift::{Labels, names};
use serde_json::{Value, json};

use super::{
    ALLOWED, EFFECT, MANAGEMENT_CORES, TARGET, WARNING, move_cpus, strip_annotations, targets,
};
use crate::openshift::Context;
use crate::openshift::plugin::{self, Plugin, identity};
use crate::release::Fact;
use crate::{BoxError, Release};

const PLUGIN: &str = "autoscaling.openshift.io/ManagementCPUsOverride";
const WEBHOOK: Plugin = Plugin {
    name: "workload-partitioning",
    webhook: "managementcpusoverride.autoscaling.openshift.io",
    condition: "has(object.metadata.annotations) && \
        object.metadata.annotations.exists(key, key.contains('.workload.openshift.io/'))",
};

/// How long to wait for the pod's namespace. It is well within the time that the API server gives a
/// webhook.
const READ_PATIENCE: Duration = Duration::from_secs(2);

/// Why a pod is not created.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Refusal {
    #[error("{PLUGIN} the pod namespace {namespace:?} does not allow the workload type {workload}")]
    NotAllowed { namespace: String, workload: String },
    #[error("metadata.Annotations: the pod can not have more than one workload annotations")]
    SeveralWorkloads,
    #[error("metadata.Annotations: failed to get workload annotation effect from {0:?}")]
    NoEffect(String),
    #[error("metadata.Annotations: only {EFFECT:?} effect is supported")]
    OtherEffect,
}

/// Why a pod is admitted without being rewritten.
#[derive(Debug, thiserror::Error)]
enum Skip {
    #[error("the {0} namespace is not annotated with {ALLOWED} to allow workload partitioning")]
    PlainNamespace(String),
    #[error("it has guaranteed QoS class")]
    Guaranteed,
    #[error("pod container has both CPU limit and request")]
    CpuLimit,
    #[error("it will change the pod QoS class from {from} to {to}")]
    QosChange {
        from: &'static str,
        to: &'static str,
    },
}
impl Refusal {
    fn status(&self) -> Value {
        let (code, reason) = if matches!(self, Self::NotAllowed { .. }) {
            (403, "Forbidden")
        } else {
            (422, "Invalid")
        };
        json!({"code": code, "reason": reason, "message": self.to_string()})
    }
}

/// Waits until the cluster is partitioned, and serves the webhook from then on.
pub(in crate::openshift) async fn run(context: Context) {
    let infrastructures = context.informer::<Infrastructure>();
    let nodes = context.informer::<Node>();
    let mut passes = Passes::new(Duration::ZERO, [infrastructures.changes(), nodes.changes()]);
    while !is_partitioned(&context) {
        passes.next().await;
    }
    WEBHOOK.serve(&context, answer).await
}

/// Whether the Infrastructure says so, or a single node offers the resource. Older releases had
/// only the second way.
fn is_partitioned(context: &Context) -> bool {
    let infrastructure = context.informer::<Infrastructure>().named(names::CLUSTER);
    let Some(status) = infrastructure
        .as_ref()
        .and_then(|infrastructure| infrastructure.status.as_ref())
    else {
        return false;
    };
    let offers_cores = |node: &Node| {
        let allocatable = node
            .status
            .as_ref()
            .and_then(|status| status.allocatable.as_ref());
        allocatable.is_some_and(|resources| resources.contains_key(MANAGEMENT_CORES))
    };
    status.cpu_partitioning == CpuPartitioning::AllNodes
        || status.control_plane_topology == TopologyMode::SingleReplica
            && context
                .informer::<Node>()
                .list()
                .iter()
                .any(|node| offers_cores(node))
}

async fn answer(context: Context, request: Value) -> Result<Value, BoxError> {
    let found: Pod = typed(&request["object"])?;
    let key = Key::cluster(request["namespace"].as_str().unwrap_or_default());
    // The namespace may be too new for the cache, so use the cache only if the server is down or
    // slow.
    let api = context.api(identity(), "kube-apiserver");
    let namespace = match tokio::time::timeout(READ_PATIENCE, api.get::<Namespace>(&key)).await {
        Ok(Ok(namespace)) => namespace.unwrap_or_default(),
        _ => Namespace::clone(
            &*context
                .informer::<Namespace>()
                .get(&key)
                .ok_or("cannot read the pod's namespace")?,
        ),
    };
    let mut pod = found.clone();
    if let Err(refusal) = admit(
        &mut pod,
        &namespace,
        is_partitioned(&context),
        &context.release(),
    ) {
        tracing::debug!(
            namespace = key.name(),
            pod = found.name_any(),
            %refusal,
            "workload partitioning refused a pod"
        );
        return Ok(json!({"allowed": false, "status": refusal.status()}));
    }
    plugin::patched(&found, &pod)
}

fn admit(
    pod: &mut Pod,
    namespace: &Namespace,
    is_partitioned: bool,
    release: &Release,
) -> Result<(), Refusal> {
    // The kubelet has already rewritten a static pod.
    if pod.annotations().contains_key(MIRROR_ANNOTATION) {
        return Ok(());
    }
    let mut targets = targets(pod);
    // CRI-O believes these annotations, so only a pod that is rewritten gets them back.
    strip_annotations(pod);
    if targets.len() > 1 {
        return Err(Refusal::SeveralWorkloads);
    }
    if !is_partitioned {
        return Ok(());
    }
    let Some((workload, value)) = targets.pop() else {
        return Ok(());
    };

    let name = namespace.name_any();
    match namespace.annotations().get(ALLOWED) {
        Some(types) if types.split(',').any(|allowed| allowed == workload) => {}
        None if release.is(Fact::PARTITIONING_SKIPS_PLAIN_NAMESPACES) => {
            skip(pod, &Skip::PlainNamespace(name));
            return Ok(());
        }
        _ => {
            return Err(Refusal::NotAllowed {
                namespace: name,
                workload,
            });
        }
    }
    let settings = serde_json::from_str::<Labels>(&value)
        .ok()
        .filter(|settings| settings.len() == 1);
    match settings
        .as_ref()
        .and_then(|settings| settings.get("effect"))
    {
        None => return Err(Refusal::NoEffect(value)),
        Some(effect) if effect != EFFECT => return Err(Refusal::OtherEffect),
        Some(_) => {}
    }
    match rewritten(pod, &workload, release.is(Fact::PARTITIONS_CPU_LIMITS)) {
        Ok(rewritten) => *pod = rewritten,
        Err(why) => skip(pod, &why),
    }
    Ok(())
}

/// The pod with its CPU requests moved to the resource of `workload`.
fn rewritten(pod: &Pod, workload: &str, with_limits: bool) -> Result<Pod, Skip> {
    let class = Qos::of(pod.pod_spec());
    if class == Qos::Guaranteed {
        return Err(Skip::Guaranteed);
    }
    if !with_limits
        && pod::containers(pod.pod_spec())
            .any(|(_, container)| Resources::limits(container).cpu > 0)
    {
        return Err(Skip::CpuLimit);
    }
    let mut pod = pod.clone();
    move_cpus(&mut pod, workload, with_limits);
    let new_class = Qos::of(pod.pod_spec());
    if new_class != class {
        return Err(Skip::QosChange {
            from: class.name(),
            to: new_class.name(),
        });
    }
    pod.annotations_mut().insert(
        format!("{TARGET}{workload}"),
        json!({"effect": EFFECT}).to_string(),
    );
    Ok(pod)
}

fn skip(pod: &mut Pod, why: &Skip) {
    tracing::debug!(pod = pod.name_any(), %why, "workload partitioning left a pod as it is");
    pod.annotations_mut().insert(
        WARNING.into(),
        format!("skip pod CPUs requests modifications because {why}"),
    );
}
