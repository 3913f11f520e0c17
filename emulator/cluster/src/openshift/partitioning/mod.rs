//! Workload partitioning, which keeps the platform's own pods on the reserved CPUs.
//!
//! A pod asks for it with the annotation `target.workload.openshift.io/management`. Three parts
//! then work together:
//!
//! - [`admission`] turns the pod's requests for CPUs into requests for
//!   `management.workload.openshift.io/cores`, and notes each container's weight in an annotation.
//! - The kubelet offers that resource, and does the same to static pods.
//! - CRI-O reads the annotations, and puts the containers on the CPUs of its own configuration.
//!
//! The last two are in [`node`]. What admission and the kubelet have in common is here.

pub(super) mod admission;
pub(super) mod node;

use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Text;
use kube::ResourceExt;
use kubestage_kubernetes::pod::PodExt;
use kubestage_kubernetes::pod::resources::{Qos, Resources, cpu_shares};
use kubestage_sim::{Quantity, QuantityFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The prefix of the annotation by which a pod asks to be a type of workload. The type follows it.
const TARGET: &str = "target.workload.openshift.io/";
/// The prefix of the annotation that holds a container's [`Weight`]. The container's name follows
/// it.
const WEIGHT: &str = "resources.workload.openshift.io/";
/// Says why a pod was left as it was.
const WARNING: &str = "workload.openshift.io/warning";
/// The resource of the only type of workload that nodes offer.
const MANAGEMENT_CORES: &str = "management.workload.openshift.io/cores";
/// On a namespace, the types of workload that its pods may be.
const ALLOWED: &str = "workload.openshift.io/allowed";
/// The only effect that a pod's annotation may ask for.
const EFFECT: &str = "PreferredDuringScheduling";

/// The annotations of one of the platform's own namespaces.
pub(super) fn namespace_annotations() -> Value {
    json!({ALLOWED: "management"})
}

/// The annotations of one of the platform's own pods.
pub(super) fn pod_annotations() -> Value {
    json!({format!("{TARGET}management"): json!({"effect": EFFECT}).to_string()})
}

/// What CRI-O is told about one container.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Weight {
    #[serde(skip_serializing_if = "Option::is_none")]
    cpushares: Option<i64>,
    /// In thousandths of a CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpulimit: Option<i64>,
}

/// The types of workload that the pod asks to be, each with its annotation's value.
fn targets(pod: &Pod) -> Vec<(String, String)> {
    let target = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(TARGET)?.to_owned(), value.clone()))
    };
    pod.annotations().iter().filter_map(target).collect()
}

fn strip_annotations(pod: &mut Pod) {
    if let Some(annotations) = &mut pod.metadata.annotations {
        annotations.retain(|key, _| !key.starts_with(TARGET) && !key.starts_with(WEIGHT));
    }
}

/// Moves what the containers ask of `cpu` to the resource of `workload`. A limit moves only
/// `with_limits`.
fn move_cpus(pod: &mut Pod, workload: &str, with_limits: bool) {
    let is_best_effort = Qos::of(pod.pod_spec()) == Qos::BestEffort;
    let Some(spec) = &mut pod.spec else { return };
    let annotations = pod.metadata.annotations.get_or_insert_default();
    for container in spec
        .init_containers
        .iter_mut()
        .flatten()
        .chain(&mut spec.containers)
    {
        let weight = if is_best_effort {
            Some(Weight {
                cpushares: Some(cpu_shares(0)),
                cpulimit: None,
            })
        } else {
            move_cpus_of(container, workload, with_limits)
        };
        if let Some(weight) = weight {
            annotations.insert(
                format!("{WEIGHT}{}", container.name),
                json!(weight).to_string(),
            );
        }
    }
}

fn move_cpus_of(container: &mut Container, workload: &str, with_limits: bool) -> Option<Weight> {
    let request = Resources::requested(container).cpu;
    let limit = Resources::limits(container).cpu;
    let resources = container.resources.as_mut()?;
    let requests = resources.requests.as_mut()?;
    requests.remove("cpu")?;
    // An extended resource comes only in whole units, so one unit stands for a thousandth of a CPU.
    let name = format!("{workload}.workload.openshift.io/cores");
    let amount = Text(Quantity::new(request, QuantityFormat::DecimalSi).to_string());
    requests.insert(name.clone(), amount.clone());
    let limits = resources.limits.get_or_insert_default();
    limits.insert(name, amount);
    let is_limit_moved = with_limits && limits.remove("cpu").is_some();
    Some(Weight {
        cpushares: Some(cpu_shares(request)),
        cpulimit: is_limit_moved.then_some(limit),
    })
}
