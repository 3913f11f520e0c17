//! Runs operators beside a cluster that has no nodes, as a developer runs one against envtest.
//!
//! There is one machine whose kubelet registers no Node. Each pod that has a program is bound to
//! it, whatever its selectors say. So such a pod has a status, a log and an address, and is
//! restarted like any other. All other pods stay pending. Once a node has joined, new pods are the
//! scheduler's again.

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kubestage_sim::Identity;
use serde_json::json;

use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Key, Queue};
use crate::pod::PodExt;
use crate::{Kubernetes, Programs};

const NAME: &str = "standalone";

/// Whether one of the pod's containers is a linked program or an executable.
pub(super) fn takes(context: &Context, programs: &Programs, pod: &PodSpec) -> bool {
    let is_executable = |image: &str| context.behaviour(image).is_some_and(|behaviour| behaviour.is_executable());
    let is_linked = |image: &str| programs.software().iter().any(|software| software.program(image).is_some());
    let mut images = pod.containers.iter().filter_map(|container| container.image.as_deref());
    images.any(|image| is_executable(image) || is_linked(image))
}

/// Starts the machine, and what binds pods to it.
pub fn start(kubernetes: &Kubernetes) {
    let machine = kubernetes.add_standalone_machine();
    super::boot(&machine);
    let identity = Identity::admin(format!("system:kubestage:{NAME}"));
    let context = kubernetes.context().of_fake(&identity);
    let api = context.api(identity, NAME);
    let programs = kubernetes.programs().clone();
    let queue = Queue::new();
    let keys = queue.clone();
    context.informer::<Pod>().on_event(move |pod| keys.add(pod.key()));
    kubernetes.context().spawn(NAME, async move {
        let bind = async |key: Key| -> ApiResult {
            if !context.machines.all().is_empty() {
                return Ok(());
            }
            let waiting =
                context.informer::<Pod>().get(&key).filter(|pod| pod.node_name().is_none() && pod.is_active());
            let Some(pod) = waiting.filter(|pod| takes(&context, &programs, pod.pod_spec())) else { return Ok(()) };
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": pod.name_str(), "namespace": pod.namespace_str(), "uid": pod.uid_str()},
                "target": {"kind": "Node", "name": machine.name},
            });
            api.post::<Pod>(&key, "binding", &binding).await.map(drop)
        };
        queue.run(1, bind).await;
    });
}
