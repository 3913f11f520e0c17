//! Questions about pods and nodes that the scheduler, the kubelet and the controllers all ask.

mod expansion;
pub mod placement;
pub mod resources;

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, Node, NodeCondition, PersistentVolumeClaim, Pod, PodCondition, PodSpec, Taint, Volume,
};
use serde_json::{Value, json};

pub(crate) use self::expansion::expand;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{Index, Informer};

/// Marks the API's copy of a static pod.
pub const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

pub trait PodExt {
    fn pod_spec(&self) -> &PodSpec;
    fn phase(&self) -> &str;
    fn condition(&self, kind: &str) -> Option<&PodCondition>;
    /// Not ended, and not being deleted.
    fn is_active(&self) -> bool;

    fn node_name(&self) -> Option<&str> {
        self.pod_spec().node_name.as_deref().filter(|name| !name.is_empty())
    }

    fn priority(&self) -> i32 {
        self.pod_spec().priority.unwrap_or_default()
    }

    fn has_ended(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// How long until it has been ready for `min_ready` seconds; nothing if it is not ready.
    fn available_in(&self, min_ready: i32, now: Timestamp) -> Option<Duration> {
        let ready = self.condition("Ready").filter(|ready| ready.status == "True")?;
        let since = ready.last_transition_time.as_ref().filter(|_| min_ready > 0);
        Some(since.and_then(|since| meta::remaining(now, since.0, min_ready.into())).unwrap_or_default())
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
        self.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
    }

    fn is_active(&self) -> bool {
        !self.has_ended() && !self.is_deleting()
    }
}

pub trait NodeExt {
    fn taints(&self) -> &[Taint];
    fn is_cordoned(&self) -> bool;
    fn condition(&self, kind: &str) -> Option<&NodeCondition>;

    /// `True`, `False`, `Unknown`, or empty if the node has no such condition.
    fn status_of(&self, kind: &str) -> &str {
        self.condition(kind).map_or("", |condition| &condition.status)
    }
}

impl NodeExt for Node {
    fn taints(&self) -> &[Taint] {
        self.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default()
    }

    fn is_cordoned(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
    }

    fn condition(&self, kind: &str) -> Option<&NodeCondition> {
        self.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
    }
}

/// The part that a container plays in its pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    App,
}

/// The containers in the order that they start.
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = (Part, &Container)> + Clone {
    let init = spec.init_containers.iter().flatten().map(|container| {
        (if container.restart_policy.as_deref() == Some("Always") { Part::Sidecar } else { Part::Init }, container)
    });
    init.chain(spec.containers.iter().map(|container| (Part::App, container)))
}

/// The claims of a pod's volumes, the ephemeral ones included.
pub fn claim_names(pod: &Pod) -> impl Iterator<Item = String> {
    pod.pod_spec().volumes.iter().flatten().filter_map(|volume| claim_name(pod, volume))
}

pub fn claim_name(pod: &Pod, volume: &Volume) -> Option<String> {
    let named = volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone());
    named.or_else(|| volume.ephemeral.as_ref().map(|_| ephemeral_claim_name(pod, volume)))
}

pub fn ephemeral_claim_name(pod: &Pod, volume: &Volume) -> String {
    format!("{}-{}", pod.name_str(), volume.name)
}

/// Says that somebody else's claim has the name that an ephemeral volume needs.
pub fn not_its_claim(pod: &Pod, claim: &PersistentVolumeClaim) -> String {
    format!("PVC {} was not created for pod {} (pod is not owner)", claim.key(), pod.key())
}

/// Finds pods by the name of their node.
pub fn by_node(pods: &Informer<Pod>) -> Index<Pod> {
    pods.index("node", |pod| pod.node_name().map(str::to_owned).into_iter().collect())
}

/// A strategic merge patch that sets one condition of this very pod. `why` is its reason and
/// message.
pub fn condition_patch(pod: &Pod, kind: &str, status: &str, why: (&str, &str), now: Timestamp) -> Value {
    json!({"metadata": {"uid": pod.uid_str()}, "status": {"conditions": [condition_entry(pod, kind, status, why, now)]}})
}

/// One condition of such a patch.
pub fn condition_entry(pod: &Pod, kind: &str, status: &str, why: (&str, &str), now: Timestamp) -> Value {
    let unchanged = pod.condition(kind).filter(|old| old.status == status);
    let since = unchanged.and_then(|old| old.last_transition_time.clone()).unwrap_or_else(|| meta::time(now));
    let mut entry = json!({"type": kind, "status": status, "lastTransitionTime": since});
    let old = pod.condition(kind).map_or((&None, &None), |old| (&old.reason, &old.message));
    for (field, text, earlier) in [("reason", why.0, old.0), ("message", why.1, old.1)] {
        if !text.is_empty() || earlier.is_some() {
            entry[field] = json!(Some(text).filter(|text| !text.is_empty()));
        }
    }
    entry
}
