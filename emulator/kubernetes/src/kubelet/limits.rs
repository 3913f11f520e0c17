//! What the kubelet asks the runtime to hold a container to: its CPU weight, its CPU quota and its
//! OOM score.
//!
//! They follow from the container's requests and limits, its pod's QoS class, and any resources on
//! the pod itself. Nothing enforces them here. They are only shown in `podresources`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_container_linux.go`,
//! `k8s.io/kubernetes/pkg/kubelet/qos/policy.go`.

use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::pod::resources::{Qos, ResourceList, Resources, cpu_shares, pod_level};
use crate::pod::{self, ContainerType};
use crate::version::{Fact, Version};

/// The OOM score of what the kernel kills first.
const FIRST_TO_GO: i64 = 1000;

/// The CPU limit in thousandths, or 0 for none. The pod's limit stands in for a container that has
/// none.
pub(super) fn cpu_limit(spec: &PodSpec, container: &Container) -> i64 {
    match Resources::limits(container).cpu {
        0 => Resources::of(pod_level(spec).and_then(|pod| pod.limits.as_ref())).cpu,
        own => own,
    }
}

/// The CPU weight. The limit stands in for a request that is missing, but not for a request of
/// zero.
pub(super) fn shares(spec: &PodSpec, container: &Container) -> i64 {
    let requests = container
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.as_ref());
    let asks_for_cpu = requests.is_some_and(|list: &ResourceList| list.contains_key("cpu"));
    cpu_shares(if asks_for_cpu {
        Resources::of(requests).cpu
    } else {
        cpu_limit(spec, container)
    })
}

/// The microseconds in each 100,000 that a limit of so many thousandths of a CPU allows.
pub(super) fn quota(limit: i64) -> Option<i64> {
    (limit > 0).then(|| limit.saturating_mul(100).max(1000))
}

/// The OOM score. In a Burstable pod, the more of the machine's `memory` a container asks for, the
/// later it is killed.
pub(super) fn oom_score(
    spec: &PodSpec,
    container_type: ContainerType,
    container: &Container,
    memory: i64,
    version: Version,
) -> i64 {
    // Only the node's own daemons score lower.
    let protected = if version.is(Fact::SandboxOutlivesContainers) {
        -997
    } else {
        -998
    };
    match Qos::of(spec) {
        _ if spec.priority_class_name.as_deref() == Some("system-node-critical") => {
            return protected;
        }
        Qos::Guaranteed => return protected,
        Qos::BestEffort => return FIRST_TO_GO,
        Qos::Burstable => {}
    }
    let mut request = Resources::requested(container).memory;
    if container_type == ContainerType::Sidecar && version.is(Fact::SidecarsOutliveApps) {
        let smallest_app = spec
            .containers
            .iter()
            .map(|app| Resources::requested(app).memory)
            .min();
        request = request.max(smallest_app.unwrap_or_default());
    }
    let thousandths = i128::from(request.saturating_add(share_of_unclaimed(spec))) * 1000
        / i128::from(memory.max(1));
    let score = i128::from(FIRST_TO_GO) - thousandths;
    // A Burstable container goes after every BestEffort one, and no later than a Guaranteed one
    // that uses all memory.
    score.clamp((FIRST_TO_GO + protected).into(), (FIRST_TO_GO - 1).into()) as i64
}

/// Memory that the pod asks for beyond its containers counts for each of them in equal parts.
fn share_of_unclaimed(spec: &PodSpec) -> i64 {
    let of_pod = Resources::of(pod_level(spec).and_then(|pod| pod.requests.as_ref())).memory;
    if of_pod == 0 {
        return 0;
    }
    let unclaimed = of_pod.saturating_sub(Resources::peak(spec, Resources::requested).memory);
    unclaimed / pod::containers(spec).count().max(1) as i64
}
