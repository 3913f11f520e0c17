//! Questions about pods and nodes that the scheduler, the kubelet and the controllers all ask.
//!
//! [`PodExt`] and [`NodeExt`] read the optional fields of a spec or a status. [`placement`] says
//! whether a pod may be on a node, and [`resources`] what it asks for. All fakes share these
//! answers, so the kubelet admits a pod by the same rules by which the scheduler has placed it.
//!
//! Upstream: `k8s.io/kubernetes/pkg/api/v1/pod/util.go`,
//! `k8s.io/component-helpers/storage/ephemeral/ephemeral.go`.

mod expansion;
pub mod placement;
pub mod resources;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, Node, NodeCondition, PersistentVolumeClaim, Pod, PodCondition,
    PodSpec, PodStatus, Taint, Volume,
};
use serde_json::{Value, json};

pub(crate) use self::expansion::expand;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Index, Informer, Key, conditions};

/// Marks the API's copy of a static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// Reads a pod's spec and status.
pub trait PodExt {
    fn pod_spec(&self) -> &PodSpec;
    fn phase(&self) -> &str;
    fn condition(&self, kind: &str) -> Option<&PodCondition>;
    /// Whether the pod has not ended and is not being deleted.
    fn is_active(&self) -> bool;

    fn node_name(&self) -> Option<&str> {
        self.pod_spec()
            .node_name
            .as_deref()
            .filter(|name| !name.is_empty())
    }

    fn priority(&self) -> i32 {
        self.pod_spec().priority.unwrap_or_default()
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")
            .is_some_and(|ready| ready.status == "True")
    }

    /// How long until the pod has been ready for `min_ready` seconds, or `None` if it is not ready.
    fn available_in(&self, min_ready: i32, now: Timestamp) -> Option<Duration> {
        let ready = self
            .condition("Ready")
            .filter(|ready| ready.status == "True")?;
        let left = match &ready.last_transition_time {
            Some(since) if min_ready > 0 => meta::remaining(now, since.0, min_ready.into()),
            _ => None,
        };
        Some(left.unwrap_or(Duration::ZERO))
    }

    fn is_available(&self, min_ready: i32, now: Timestamp) -> bool {
        self.available_in(min_ready, now) == Some(Duration::ZERO)
    }
}

impl PodExt for Pod {
    fn pod_spec(&self) -> &PodSpec {
        static EMPTY: LazyLock<PodSpec> = LazyLock::new(PodSpec::default);
        self.spec.as_ref().unwrap_or(&EMPTY)
    }

    fn phase(&self) -> &str {
        self.status
            .as_ref()
            .and_then(|status| status.phase.as_deref())
            .unwrap_or("Pending")
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        conditions::find(&self.status.as_ref()?.conditions, kind)
    }

    fn is_active(&self) -> bool {
        !self.has_ended() && !self.is_deleting()
    }
}

/// Reads a node's spec and status.
pub trait NodeExt {
    fn taints(&self) -> &[Taint];
    fn is_cordoned(&self) -> bool;
    fn condition(&self, kind: &str) -> Option<&NodeCondition>;

    /// `True`, `False`, `Unknown`, or empty if the node has no such condition.
    fn status_of(&self, kind: &str) -> &str {
        self.condition(kind)
            .map_or("", |condition| &condition.status)
    }
}

impl NodeExt for Node {
    fn taints(&self) -> &[Taint] {
        self.spec
            .as_ref()
            .and_then(|spec| spec.taints.as_deref())
            .unwrap_or_default()
    }

    fn is_cordoned(&self) -> bool {
        self.spec
            .as_ref()
            .is_some_and(|spec| spec.unschedulable == Some(true))
    }

    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        conditions::find(&self.status.as_ref()?.conditions, kind)
    }
}

/// When a container runs in its pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerType {
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    App,
}

/// The containers in the order that they start.
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = (ContainerType, &Container)> + Clone {
    let init = spec.init_containers.iter().flatten().map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        (
            if is_sidecar {
                ContainerType::Sidecar
            } else {
                ContainerType::Init
            },
            container,
        )
    });
    init.chain(
        spec.containers
            .iter()
            .map(|container| (ContainerType::App, container)),
    )
}

/// The statuses of the init containers and sidecars, and then those of the app containers.
pub fn container_statuses(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten()
}

/// Whether `restartPolicy` is `Always`, which is its default.
pub fn restarts_always(spec: &PodSpec) -> bool {
    spec.restart_policy
        .as_deref()
        .is_none_or(|policy| policy == "Always")
}

/// The claims of a pod's volumes, the ephemeral ones included.
pub fn claim_names(pod: &Pod) -> impl Iterator<Item = String> {
    pod.pod_spec()
        .volumes
        .iter()
        .flatten()
        .filter_map(|volume| claim_name(pod, volume))
}

pub fn claim_name(pod: &Pod, volume: &Volume) -> Option<String> {
    let named = volume
        .persistent_volume_claim
        .as_ref()
        .map(|source| source.claim_name.clone());
    named.or_else(|| {
        volume
            .ephemeral
            .as_ref()
            .map(|_| ephemeral_claim_name(pod, volume))
    })
}

pub fn ephemeral_claim_name(pod: &Pod, volume: &Volume) -> String {
    format!("{}-{}", pod.name_str(), volume.name)
}

/// The claim that has the name of a pod's ephemeral volume belongs to somebody else.
#[derive(Debug, thiserror::Error)]
#[error("PVC {claim} was not created for pod {pod} (pod is not owner)")]
pub struct ForeignClaim {
    claim: Key,
    pod: Key,
}

/// Checks that the claim of an ephemeral volume was made for this pod.
pub fn check_owns_claim(pod: &Pod, claim: &PersistentVolumeClaim) -> Result<(), ForeignClaim> {
    if meta::is_controlled_by(claim, pod) {
        Ok(())
    } else {
        Err(ForeignClaim {
            claim: claim.key(),
            pod: pod.key(),
        })
    }
}

/// Finds pods by the name of their node.
pub fn by_node(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("node", |pod| {
        pod.node_name().map(str::to_owned).into_iter().collect()
    })
}

/// The body of a request to bind exactly this pod to `node`.
pub fn binding(pod: &Pod, node: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {
            "name": pod.name_str(),
            "namespace": pod.namespace_str(),
            "uid": pod.uid_str()
        },
        "target": {"kind": "Node", "name": node},
    })
}

/// A strategic merge patch that sets one condition of this pod, and of no later one of its name.
/// `why` is the reason and the message.
pub fn condition_patch(
    pod: &Pod,
    kind: &str,
    status: &str,
    why: (&str, &str),
    now: Timestamp,
) -> Value {
    json!({
        "metadata": {"uid": pod.uid_str()},
        "status": {"conditions": [condition_entry(pod, kind, status, why, now)]}
    })
}

/// One condition of such a patch. Its time changes only with its status.
pub fn condition_entry(
    pod: &Pod,
    kind: &str,
    status: &str,
    why: (&str, &str),
    now: Timestamp,
) -> Value {
    let (reason, message) = why;
    let old = pod.condition(kind);
    let unchanged = old.filter(|old| old.status == status);
    let since = unchanged
        .and_then(|old| old.last_transition_time.clone())
        .unwrap_or_else(|| meta::time(now));
    let mut entry = json!({"type": kind, "status": status, "lastTransitionTime": since});
    let had_reason = old.is_some_and(|old| old.reason.is_some());
    let had_message = old.is_some_and(|old| old.message.is_some());
    for (field, text, was_set) in [
        ("reason", reason, had_reason),
        ("message", message, had_message),
    ] {
        if !text.is_empty() {
            entry[field] = text.into();
        } else if was_set {
            // A null in the patch removes the old text.
            entry[field] = Value::Null;
        }
    }
    entry
}
