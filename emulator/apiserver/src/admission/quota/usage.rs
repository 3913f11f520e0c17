//! What an object counts for, under the names that a quota can limit, and which writes can change
//! that.
//!
//! Every kind counts as one object. Pods, Services and claims count for their resources as well.
//!
//! Upstream: `k8s.io/kubernetes/pkg/quota/v1/evaluator/core/pods.go`, `services.go`,
//! `persistent_volume_claims.go`, `resource_claims.go`.

use jiff::Timestamp;
use kubestage_sim::{Quantity, QuantityFormat};
use serde_json::Value;

use crate::admission::plugins::storage_class;
use crate::admission::resources::{Amounts, Side, pod_total};
use crate::admission::{Attributes, Operation};
use crate::helpers::quantity;
use crate::json::Json;

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const PER_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const PER_DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
/// What a request for all the devices of a class counts for: the most that one claim can be given.
const ALL_DEVICES: i64 = 32;

/// How a kind is counted.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meter<'a> {
    Pod,
    Service,
    VolumeClaim,
    DeviceClaim,
    /// Only by the number of objects in this collection.
    Objects(&'a str),
}

fn count(number: i64) -> Quantity {
    Quantity::new(number, QuantityFormat::DecimalSi)
}

impl<'a> Meter<'a> {
    /// `None` for a write that is never charged.
    pub(super) fn for_write(
        &Attributes {
            call,
            operation,
            object,
            old,
        }: &Attributes<'a>,
    ) -> Option<Self> {
        let has_deadline = |pod: &Value| pod.has("spec.activeDeadlineSeconds");
        let is_new = match operation {
            Operation::Create => true,
            Operation::Update => false,
            _ => return None,
        };
        Some(
            match (call.resource.collection.as_str(), call.subresource) {
                // A deadline moves a pod from one scope to another.
                ("pods", "")
                    if is_new || has_deadline(&object.value) != has_deadline(&old.value) =>
                {
                    Self::Pod
                }
                ("pods", "resize") => Self::Pod,
                ("services", "") => Self::Service,
                ("persistentvolumeclaims", "" | "status") => Self::VolumeClaim,
                ("resourceclaims.resource.k8s.io", "") => Self::DeviceClaim,
                ("events" | "bindings" | "localsubjectaccessreviews.authorization.k8s.io", _) => {
                    return None;
                }
                (collection, "") if is_new => Self::Objects(collection),
                _ => return None,
            },
        )
    }

    fn collection(self) -> &'a str {
        match self {
            Self::Pod => "pods",
            Self::Service => "services",
            Self::VolumeClaim => "persistentvolumeclaims",
            Self::DeviceClaim => "resourceclaims.resource.k8s.io",
            Self::Objects(collection) => collection,
        }
    }

    /// Whether a quota can limit the kind by its bare name too, as it can those that are older than
    /// the `count/` prefix.
    fn has_bare_name(self) -> bool {
        match self {
            Self::Pod | Self::Service | Self::VolumeClaim => true,
            Self::DeviceClaim => false,
            Self::Objects(name) => [
                "configmaps",
                "replicationcontrollers",
                "resourcequotas",
                "secrets",
            ]
            .contains(&name),
        }
    }

    /// Whether objects of this kind can count against the limit with this name.
    pub(super) fn counts(self, name: &str) -> bool {
        if name.strip_prefix("count/") == Some(self.collection())
            || (name == self.collection() && self.has_bare_name())
        {
            return true;
        }
        match self {
            Self::Pod => match name.split_once('.') {
                Some(("limits", resource)) => COMPUTE.contains(&resource),
                Some(("requests", resource)) => has_short_form(resource) || is_extended(resource),
                _ => has_short_form(name),
            },
            Self::Service => ["services.nodeports", "services.loadbalancers"].contains(&name),
            Self::VolumeClaim => {
                let resource = name
                    .split_once(PER_STORAGE_CLASS)
                    .map_or(name, |(_, resource)| resource);
                ["persistentvolumeclaims", "requests.storage"].contains(&resource)
            }
            Self::DeviceClaim => name.ends_with(PER_DEVICE_CLASS),
            Self::Objects(_) => false,
        }
    }

    /// What `object` counts for. That may hold more names than the kind [`counts`](Self::counts)
    /// against.
    pub(super) fn usage(self, object: &Value, now: Timestamp) -> Amounts {
        let mut usage = Amounts::default();
        usage.set(format!("count/{}", self.collection()), count(1));
        if self == Self::Pod && has_ended(object, now) {
            return usage;
        }
        usage.set(self.collection(), count(1));
        match self {
            Self::Pod => add_pod(object, &mut usage),
            Self::Service => add_service(object, &mut usage),
            Self::VolumeClaim => add_volume_claim(object, &mut usage),
            Self::DeviceClaim => add_device_claim(object, &mut usage),
            Self::Objects(_) => {}
        }
        usage
    }
}

/// Whether a quota may leave out `requests.` before this resource.
fn has_short_form(resource: &str) -> bool {
    COMPUTE.contains(&resource) || resource.starts_with("hugepages-")
}

fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// A pod that is stuck on a lost node stops counting once its grace period has run out.
fn has_ended(pod: &Value, now: Timestamp) -> bool {
    let grace = pod.int("metadata.deletionGracePeriodSeconds");
    let deleted = pod.text("metadata.deletionTimestamp").parse::<Timestamp>();
    ["Succeeded", "Failed"].contains(&pod.text("status.phase"))
        || deleted.is_ok_and(|deleted| now.as_second() > deleted.as_second().saturating_add(grace))
}

fn add_pod(pod: &Value, usage: &mut Amounts) {
    let overhead = Amounts::read(pod.at("spec.overhead"));
    let total = |side| pod_total(pod, side, |container| held_by(container, pod, side));
    let mut requests = total(Side::Requests);
    requests.add(&overhead);
    for (name, amount) in requests.0 {
        usage.set(format!("requests.{name}"), amount);
        if has_short_form(&name) {
            usage.set(name, amount);
        }
    }
    // No limit plus an overhead is still no limit.
    for (name, amount) in total(Side::Limits)
        .0
        .into_iter()
        .filter(|(_, amount)| !amount.is_zero())
    {
        usage.set(
            format!("limits.{name}"),
            amount + overhead.get(&name).unwrap_or_default(),
        );
    }
}

/// During a resize a container counts for the larger of what it has and what it wants, unless it
/// can never get that.
fn held_by(container: &Value, pod: &Value, side: Side) -> Amounts {
    let mut statuses = pod
        .list("status.containerStatuses")
        .iter()
        .chain(pod.list("status.initContainerStatuses"));
    let Some(status) =
        statuses.find(|status| status["name"] == container["name"] && status.has("resources"))
    else {
        return side.of(container);
    };
    let is_infeasible = pod.condition("PodResizePending")["reason"] == "Infeasible";
    let mut held = if is_infeasible {
        Amounts::default()
    } else {
        side.of(container)
    };
    held.raise_to(&side.of(status));
    if side == Side::Requests {
        held.raise_to(&Amounts::read(&status["allocatedResources"]));
    }
    held
}

fn add_service(service: &Value, usage: &mut Amounts) {
    let ports = service.list("spec.ports");
    let node_ports = match service.text("spec.type") {
        "LoadBalancer" if service["spec"]["allocateLoadBalancerNodePorts"] == false => {
            ports.iter().filter(|port| port.has("nodePort")).count()
        }
        "LoadBalancer" | "NodePort" => ports.len(),
        _ => 0,
    };
    usage.set("services.nodeports", count(node_ports as i64));
    usage.set(
        "services.loadbalancers",
        count(i64::from(service.text("spec.type") == "LoadBalancer")),
    );
}

fn add_volume_claim(claim: &Value, usage: &mut Amounts) {
    let requested = quantity(claim.at("spec.resources.requests.storage"));
    let size = quantity(claim.at("status.allocatedResources.storage")).max(requested);
    let whole_bytes = Quantity::new(size.value(), size.format());
    usage.set("requests.storage", whole_bytes);
    let class = storage_class(claim);
    if !class.is_empty() {
        usage.set(
            format!("{class}{PER_STORAGE_CLASS}persistentvolumeclaims"),
            count(1),
        );
        usage.set(
            format!("{class}{PER_STORAGE_CLASS}requests.storage"),
            whole_bytes,
        );
    }
}

fn add_device_claim(claim: &Value, usage: &mut Amounts) {
    for request in claim.list("spec.devices.requests") {
        // Only one of the alternatives will be granted, so each class counts for its largest.
        let mut largest = Amounts::default();
        for choice in request
            .list("firstAvailable")
            .iter()
            .chain(request.get("exactly"))
        {
            let devices = if choice["allocationMode"] == "All" {
                ALL_DEVICES
            } else {
                choice.int("count")
            };
            let name = format!("{}{PER_DEVICE_CLASS}", choice.text("deviceClassName"));
            largest.raise_to(&Amounts([(name, count(devices))].into()));
        }
        usage.add(&largest);
    }
}
