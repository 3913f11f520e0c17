//! Small computations on built-in objects that several layers need, such as defaults, validation
//! and admission.
//!
//! They work on normalized JSON, and know nothing of requests or of the store.
//!
//! Upstream: `k8s.io/component-helpers/resource/helpers.go`,
//! `k8s.io/kubernetes/pkg/apis/core/helper/qos/qos.go`,
//! `k8s.io/kubernetes/pkg/api/service/util.go`.

use jiff::{SignedDuration, Timestamp};
use kubestage_sim::{Quantity, QuantityError, QuantityFormat};
use serde_json::Value;

use crate::json::{self, Json};

pub(crate) const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
/// The annotation in which `apps/v1` shows how often a DaemonSet's template has changed.
pub(crate) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Reads a normalized quantity. A missing one is zero, and one too large to hold counts as the
/// largest that Kubernetes computes with.
pub(crate) fn quantity(value: &Value) -> Quantity {
    let text = value.text("");
    match text.parse() {
        Ok(amount) => amount,
        Err(QuantityError::Numeric) => Quantity::new(
            if text.starts_with('-') {
                i64::MIN
            } else {
                i64::MAX
            },
            QuantityFormat::DecimalSi,
        ),
        Err(_) => Quantity::ZERO,
    }
}

/// The most of a resource that a pod's containers need at one time, if any names it. `side` is
/// `requests` or `limits`.
pub(crate) fn aggregate_of_containers(spec: &Value, side: &str, name: &str) -> Option<Quantity> {
    let amount = |container: &Value| container["resources"][side].get(name).map(quantity);
    let mut sidecars = Quantity::ZERO;
    let mut while_starting = None;
    for container in spec.list("initContainers") {
        let Some(own) = amount(container) else {
            continue;
        };
        while_starting = while_starting.max(Some(sidecars + own));
        if container["restartPolicy"] == "Always" {
            sidecars += own;
        }
    }
    let regular = spec
        .list("containers")
        .iter()
        .filter_map(amount)
        .reduce(|sum, own| sum + own);
    while_starting.max(regular.map(|regular| regular + sidecars))
}

/// The quality-of-service class that a pod's requests and limits put it in.
pub(crate) fn qos_class(pod: &Value) -> &'static str {
    // Even an empty `resources` of the pod hides those of its containers.
    let holders: Vec<_> = match pod.has("spec.resources") {
        true => vec![&pod["spec"]],
        false => pod
            .list("spec.containers")
            .iter()
            .chain(pod.list("spec.initContainers"))
            .collect(),
    };
    let mut asks_nothing = true;
    let mut requests_its_limits = true;
    for holder in holders {
        for name in ["cpu", "memory"] {
            let request = quantity(&holder["resources"]["requests"][name]);
            let limit = quantity(&holder["resources"]["limits"][name]);
            asks_nothing &= request.is_zero() && limit.is_zero();
            requests_its_limits &= !limit.is_zero() && request == limit;
        }
    }
    if asks_nothing {
        "BestEffort"
    } else if requests_its_limits {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Adds or replaces a condition. Its transition time moves only if its status does.
pub(crate) fn set_condition(object: &mut Value, mut condition: Value, now: &str) {
    condition["lastTransitionTime"] = now.into();
    match object
        .list_mut("status.conditions")
        .iter_mut()
        .find(|each| each["type"] == condition["type"])
    {
        Some(existing) => {
            if existing["status"] == condition["status"] {
                condition["lastTransitionTime"] = existing["lastTransitionTime"].take();
            }
            *existing = condition;
        }
        None => object.push("status.conditions", condition),
    }
}

/// Marks an object as terminating, `grace` seconds after `start`.
pub(crate) fn set_deadline(value: &mut Value, start: Timestamp, grace: i64) {
    if !value.is_terminating() && value.has("metadata.generation") {
        value.set("metadata.generation", value.int("metadata.generation") + 1);
    }
    let deadline = json::timestamp(
        start
            .saturating_add(SignedDuration::from_secs(grace))
            .unwrap_or(start),
    );
    if !value.is_terminating() || *deadline < *value.text("metadata.deletionTimestamp") {
        value.set("metadata.deletionTimestamp", deadline);
    }
    value.set("metadata.deletionGracePeriodSeconds", grace);
}

pub(crate) fn has_node_ports(spec: &Value) -> bool {
    matches!(spec.text("type"), "NodePort" | "LoadBalancer")
}

/// Whether a Service with this spec can be reached from outside the cluster.
pub(crate) fn is_external(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && spec.has("externalIPs"))
}

pub(crate) fn needs_health_check(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer" && spec["externalTrafficPolicy"] == "Local"
}

/// The name of the version in which a CustomResourceDefinition's objects are stored.
pub(crate) fn storage_version(definition: &Value) -> Option<&str> {
    definition
        .list("spec.versions")
        .iter()
        .find(|version| version.flag("storage"))
        .map(|version| version.text("name"))
}
