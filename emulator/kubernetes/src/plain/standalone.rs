//! Runs operators beside a cluster that has no nodes, as a developer runs one against envtest.
//!
//! There is one machine whose kubelet registers no Node. Each pod that has a program is bound to
//! it, whatever its selectors say. So such a pod has a status, a log and an address, and is
//! restarted like any other. All other pods stay pending. Once a node has joined, new pods are the
//! scheduler's again.

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kubestage_sim::Identity;

use crate::context::Context;
use crate::machinery::meta::Meta;
use crate::machinery::{ApiResult, Key, Queue};
use crate::pod::PodExt;
use crate::{Kubernetes, Programs};

const NAME: &str = "standalone";

/// Whether one of the pod's containers is a linked program or an executable.
pub(super) fn has_program(context: &Context, programs: &Programs, pod: &PodSpec) -> bool {
    let is_executable = |image: &str| {
        context
            .behaviour(image)
            .is_some_and(|behaviour| behaviour.is_executable())
    };
    let is_linked = |image: &str| {
        programs
            .software()
            .iter()
            .any(|software| software.program(image).is_some())
    };
    let mut images = pod
        .containers
        .iter()
        .filter_map(|container| container.image.as_deref());
    images.any(|image| is_executable(image) || is_linked(image))
}

/// Boots the machine, and starts the task that binds pods to it.
pub fn start(kubernetes: &Kubernetes) {
    let machine = kubernetes.add_standalone_machine();
    super::boot(&machine);
    let identity = Identity::admin(format!("system:kubestage:{NAME}"));
    let context = kubernetes.context().of_fake(&identity);
    let api = context.api(identity, NAME);
    let programs = kubernetes.programs().clone();
    let queue = Queue::new();
    let keys = queue.clone();
    context
        .informer::<Pod>()
        .on_event(move |pod| keys.add(pod.key()));
    kubernetes.context().spawn(NAME, async move {
        let bind = async |key: Key| -> ApiResult {
            if !context.machines.all().is_empty() {
                return Ok(());
            }
            let Some(pod) = context.informer::<Pod>().get(&key) else {
                return Ok(());
            };
            let is_waiting = pod.node_name().is_none() && pod.is_active();
            if !is_waiting || !has_program(&context, &programs, pod.pod_spec()) {
                return Ok(());
            }
            tracing::debug!(
                pod = %key,
                "binding the pod to the standalone machine, as there is no node"
            );
            api.post::<Pod>(&key, "binding", &crate::pod::binding(&pod, &machine.name))
                .await
                .map(drop)
        };
        queue.run(1, bind).await;
    });
}
