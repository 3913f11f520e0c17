//! The admission plugins that kube-apiserver enables by default.
//!
//! [`mutate`] runs before the mutating webhooks and [`validate`] before policies and validating
//! webhooks, each in upstream's order. The small plugins are here too.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/namespace/lifecycle/admission.go`,
//! `k8s.io/kubernetes/plugin/pkg/admission/priority/admission.go`,
//! `k8s.io/kubernetes/plugin/pkg/admission/defaulttolerationseconds/admission.go`,
//! `k8s.io/kubernetes/plugin/pkg/admission/storage/persistentvolume/resize/admission.go`.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Attributes, Operation, certificates, limits, pod_security, runtime_class, service_account,
};
use crate::call::Call;
use crate::helpers::quantity;
use crate::json::Json;
use crate::status::{ApiError, Result, Subject};
use crate::store::Stored;

const SIGNING_REQUESTS: &str = "certificatesigningrequests.certificates.k8s.io";
const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// A 403 for an object that may not have its name yet.
pub(super) fn forbidden(call: &Call, object: &Value, cause: impl Display) -> ApiError {
    let name = [
        call.name,
        object.name(),
        object.text("metadata.generateName"),
    ]
    .into_iter()
    .find(|name| !name.is_empty());
    call.resource
        .subject(name.unwrap_or("Unknown"))
        .forbidden(cause)
}

pub(super) fn mutate(
    call: &Call,
    operation: Operation,
    object: &mut Value,
    old: &Value,
) -> Result<()> {
    namespace_lifecycle(call, operation, object)?;
    if call.subresource == "resize" && !old.is_terminating() {
        limits::fill_in_defaults(call, object);
    }
    if !call.subresource.is_empty() {
        return Ok(());
    }
    match (call.resource.collection.as_str(), operation) {
        ("pods", Operation::Create) => {
            limits::fill_in_defaults(call, object);
            service_account::admit(call, object)?;
            priority(call, object)?;
            default_tolerations(object);
            runtime_class::admit(call, object)?;
        }
        ("pods", Operation::Update) => {
            // A client may send the pod's original manifest again, which lacks these fields.
            for path in ["spec.priority", "spec.preemptionPolicy"] {
                object.set_default(path, old.at(path).clone());
            }
            default_tolerations(object);
        }
        ("nodes", Operation::Create) => taint_as_not_ready(object),
        ("persistentvolumeclaims", Operation::Create) => {
            if object.annotation(CLASS_ANNOTATION).is_none() {
                let class = default_class(
                    call,
                    "storageclasses.storage.k8s.io",
                    "storageclass.kubernetes.io/is-default-class",
                );
                object.set_default("spec.storageClassName", class);
            }
            protect(object, "kubernetes.io/pvc-protection");
        }
        ("persistentvolumes", Operation::Create) => protect(object, "kubernetes.io/pv-protection"),
        ("volumeattributesclasses.storage.k8s.io", Operation::Create) => {
            protect(object, "kubernetes.io/vac-protection")
        }
        ("ingresses.networking.k8s.io", Operation::Create)
            if object.annotation("kubernetes.io/ingress.class").is_none() =>
        {
            let class = default_class(
                call,
                "ingressclasses.networking.k8s.io",
                "ingressclass.kubernetes.io/is-default-class",
            );
            object.set_default("spec.ingressClassName", class);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn validate(attributes: &Attributes) -> Result<()> {
    let call = &attributes.call;
    let object = &attributes.object.value;
    let old = &attributes.old.value;
    let write = (
        call.resource.collection.as_str(),
        call.subresource,
        attributes.operation,
    );
    let has_resources = matches!(
        write,
        ("pods", "", Operation::Create)
            | ("pods", "resize", _)
            | (
                "persistentvolumeclaims",
                "",
                Operation::Create | Operation::Update
            )
    );
    if has_resources && !old.is_terminating() {
        limits::check_ranges(call, object)?;
    }
    match write {
        ("pods", "", Operation::Create) => service_account::validate(call, object)?,
        ("pods", "ephemeralcontainers", Operation::Update) => {
            service_account::validate_ephemeral(call, object)?
        }
        _ => {}
    }
    pod_security::validate(attributes)?;
    match write {
        ("pods", "", Operation::Create) => runtime_class::validate(call, object),
        ("persistentvolumeclaims", "", Operation::Update) => claim_resize(call, object, old),
        (SIGNING_REQUESTS, "", Operation::Create) => certificates::restrict_subject(call, object),
        (SIGNING_REQUESTS, "approval", _) => certificates::check_approver(call, old),
        (SIGNING_REQUESTS, "status", _) => certificates::check_signer(call, object, old),
        (PRIORITY_CLASSES, _, Operation::Delete(_)) if call.name.starts_with("system-") => {
            Err(call
                .subject()
                .forbidden("this is a system priority class and cannot be deleted"))
        }
        (PRIORITY_CLASSES, _, operation) if object.flag("globalDefault") => {
            only_default_priority(call, operation)
        }
        _ => Ok(()),
    }
}

/// TaintNodesByCondition: nothing is scheduled to a new node until the node controller has seen it
/// become ready.
fn taint_as_not_ready(node: &mut Value) {
    let is_that_taint =
        |taint: &Value| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule";
    if !node.list("spec.taints").iter().any(is_that_taint) {
        node.push(
            "spec.taints",
            json!({"key": NOT_READY, "effect": "NoSchedule"}),
        );
    }
}

/// NamespaceLifecycle: a write needs a namespace that exists, and a new object needs one that is
/// not being deleted.
fn namespace_lifecycle(call: &Call, operation: Operation, object: &Value) -> Result<()> {
    if let Operation::Delete(_) = operation {
        let immortal = call.resource.collection == "namespaces"
            && ["default", "kube-system", "kube-public"].contains(&call.name);
        return if immortal {
            Err(call
                .subject()
                .forbidden("this namespace may not be deleted"))
        } else {
            Ok(())
        };
    }
    let only_asks = matches!(operation, Operation::Connect)
        || call.resource.kind.group == "authorization.k8s.io";
    if call.namespace.is_empty() || only_asks {
        return Ok(());
    }
    match call.server.get("namespaces", "", call.namespace) {
        None => Err(Subject::new("", "namespaces", call.namespace).not_found()),
        Some(namespace) if namespace.terminating && matches!(operation, Operation::Create) => {
            let name = call.namespace;
            let cause = format!(
                "unable to create new content in namespace {name} because it is being terminated"
            );
            Err(forbidden(call, object, cause).with_cause(json!({
                "reason": "NamespaceTerminating", "field": "metadata.namespace",
                "message": format!("namespace {name} is being terminated"),
            })))
        }
        Some(_) => Ok(()),
    }
}

/// What a PriorityClass gives its pods.
struct Priority {
    value: i64,
    policy: String,
    is_default: bool,
}

impl From<&Value> for Priority {
    fn from(class: &Value) -> Self {
        Self {
            value: class.int("value"),
            policy: class.text("preemptionPolicy").to_owned(),
            is_default: class.flag("globalDefault"),
        }
    }
}

fn only_default_priority(call: &Call, operation: Operation) -> Result<()> {
    match default_priority(call) {
        Some(other) if other.name() != call.name || matches!(operation, Operation::Create) => {
            Err(call.subject().forbidden(format_args!(
                "PriorityClass {} is already marked as default. Only one default can exist",
                other.name()
            )))
        }
        _ => Ok(()),
    }
}

/// The default PriorityClass. If there are several, the lowest wins.
fn default_priority(call: &Call) -> Option<Arc<Stored>> {
    let defaults = call
        .server
        .all(PRIORITY_CLASSES, "")
        .into_iter()
        .filter(|class| class.typed::<Priority>().is_default);
    defaults.min_by_key(|class| class.typed::<Priority>().value)
}

/// Priority: gives a pod the priority and the preemption policy of its class.
fn priority(call: &Call, pod: &mut Value) -> Result<()> {
    let class = match pod.text("spec.priorityClassName") {
        "" => default_priority(call),
        name => {
            let missing = || {
                forbidden(
                    call,
                    pod,
                    format_args!("no PriorityClass with name {name} was found"),
                )
            };
            Some(
                call.server
                    .get(PRIORITY_CLASSES, "", name)
                    .ok_or_else(missing)?,
            )
        }
    };
    let given = class.as_ref().map(|class| class.typed::<Priority>());
    let (value, policy) = given.map_or((0, "PreemptLowerPriority"), |given| {
        (given.value, &given.policy)
    });
    let computed = "must not be provided in pod spec; priority admission controller computed";
    if let Some(own) = pod.at("spec.priority").as_i64().filter(|own| *own != value) {
        let cause = format!(
            "the integer value of priority ({own}) {computed} {value} from the given PriorityClass name"
        );
        return Err(forbidden(call, pod, cause));
    }
    if let Some(own) = pod
        .at("spec.preemptionPolicy")
        .as_str()
        .filter(|own| *own != policy)
    {
        let cause = format!(
            "the string value of PreemptionPolicy ({own}) {computed} {policy} from the given PriorityClass name"
        );
        return Err(forbidden(call, pod, cause));
    }
    pod.set(
        "spec.priorityClassName",
        class.as_ref().map(|class| class.name()),
    );
    pod.set("spec.priority", value);
    pod.set("spec.preemptionPolicy", policy);
    Ok(())
}

/// DefaultTolerationSeconds: a pod stays for five minutes on a node that is not ready or not
/// reachable.
fn default_tolerations(pod: &mut Value) {
    for key in [NOT_READY, "node.kubernetes.io/unreachable"] {
        let covers = |each: &Value| {
            ["", key].contains(&each.text("key"))
                && ["", "NoExecute"].contains(&each.text("effect"))
        };
        if !pod.list("spec.tolerations").iter().any(covers) {
            pod.push(
                "spec.tolerations",
                json!({
                    "key": key,
                    "operator": "Exists",
                    "effect": "NoExecute",
                    "tolerationSeconds": 300
                }),
            );
        }
    }
}

/// The newest class that is marked as the default.
fn default_class(call: &Call, collection: &str, annotation: &str) -> Option<String> {
    let classes = call.server.values(collection, "");
    let marked = classes
        .iter()
        .rev()
        .filter(|class| class.annotation(annotation) == Some("true"));
    marked
        .max_by_key(|class| class.text("metadata.creationTimestamp"))
        .map(|class| class.name().to_owned())
}

/// StorageObjectInUseProtection: adds the finalizer that keeps an object while it is in use.
fn protect(object: &mut Value, finalizer: &str) {
    if !object.lists("metadata.finalizers", finalizer) {
        object.push("metadata.finalizers", finalizer);
    }
}

/// The name of a claim's class. The deprecated annotation wins over the field.
pub(super) fn storage_class(claim: &Value) -> &str {
    claim
        .annotation(CLASS_ANNOTATION)
        .unwrap_or(claim.text("spec.storageClassName"))
}

/// PersistentVolumeClaimResize: only a bound claim may grow, and only if its class allows
/// expansion.
fn claim_resize(call: &Call, claim: &Value, old: &Value) -> Result<()> {
    let size = |claim: &Value| quantity(claim.at("spec.resources.requests.storage"));
    if size(claim) <= size(old) {
        return Ok(());
    }
    if old.text("status.phase") != "Bound" {
        return Err(call
            .subject()
            .forbidden("Only bound persistent volume claims can be expanded"));
    }
    let class = call
        .server
        .get("storageclasses.storage.k8s.io", "", storage_class(claim));
    let can_expand = class.is_some_and(|class| class.value().flag("allowVolumeExpansion"));
    if can_expand && storage_class(claim) == storage_class(old) {
        return Ok(());
    }
    let cause = "only dynamically provisioned pvc can be resized and the storageclass that \
     provisions the pvc must support resize";
    Err(call.subject().forbidden(cause))
}
