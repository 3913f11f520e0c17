//! The admission plugins that kube-apiserver enables by default.

use serde_json::{Value, json};

use super::{Attributes, Operation, limits, pod_security, service_account};
use crate::json::Json;
use crate::rest::Call;
use crate::status::{Result, Subject};

const PRIORITY_CLASSES: &str = "priorityclasses.scheduling.k8s.io";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Refuses an object that may not have its name yet.
pub(super) fn forbidden(call: &Call, object: &Value, cause: impl std::fmt::Display) -> crate::status::ApiError {
    let name =
        [call.name, object.name(), object.text("metadata.generateName")].into_iter().find(|name| !name.is_empty());
    call.resource.subject(name.unwrap_or("Unknown")).forbidden(cause)
}

pub(super) fn mutate(call: &Call, operation: Operation, object: &mut Value) -> Result<()> {
    namespace_lifecycle(call, operation, object)?;
    if !call.subresource.is_empty() {
        return Ok(());
    }
    match (call.resource.collection.as_str(), operation) {
        ("pods", Operation::Create) => {
            limits::fill_in_defaults(call, object);
            service_account::admit(call, object)?;
            priority(call, object)?;
            default_tolerations(object);
            runtime_class(call, object)?;
        }
        ("pods", Operation::Update) => default_tolerations(object),
        ("nodes", Operation::Create) => {
            let taint = json!({"key": NOT_READY, "effect": "NoSchedule"});
            if !object
                .list("spec.taints")
                .iter()
                .any(|each| each["key"] == taint["key"] && each["effect"] == taint["effect"])
            {
                object.push("spec.taints", taint);
            }
        }
        ("persistentvolumeclaims", Operation::Create) => {
            if object.annotation("volume.beta.kubernetes.io/storage-class").is_none() {
                let class =
                    default_class(call, "storageclasses.storage.k8s.io", "storageclass.kubernetes.io/is-default-class");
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
            let class =
                default_class(call, "ingressclasses.networking.k8s.io", "ingressclass.kubernetes.io/is-default-class");
            object.set_default("spec.ingressClassName", class);
        }
        _ => {}
    }
    Ok(())
}

pub(super) fn validate(&Attributes { call, operation, object, old }: &Attributes) -> Result<()> {
    let (object, old) = (&object.value, &old.value);
    match (call.resource.collection.as_str(), call.subresource, operation) {
        ("pods", "", Operation::Create) => service_account::validate(&call, object)?,
        ("pods", "ephemeralcontainers", Operation::Update) => service_account::validate_ephemeral(&call, object)?,
        _ => {}
    }
    if call.subresource.is_empty() && !object.is_null() && (call.resource.collection != "pods" || old.is_null()) {
        pod_security::check(&call, object)?;
    }
    match (call.resource.collection.as_str(), operation) {
        ("pods" | "persistentvolumeclaims", Operation::Create) if call.subresource.is_empty() => {
            limits::check_ranges(&call, object)
        }
        ("namespaces", _) => pod_security::check_labels(&call, object),
        (PRIORITY_CLASSES, Operation::Delete(_)) if call.name.starts_with("system-") => {
            Err(call.subject().forbidden("this is a system priority class and cannot be deleted"))
        }
        (PRIORITY_CLASSES, _) if object.flag("globalDefault") => match default_priority(&call) {
            Some(other) if other.name() != call.name => Err(call.subject().forbidden(format_args!(
                "PriorityClass {} is already marked as default. Only one default can exist",
                other.name()
            ))),
            _ => Ok(()),
        },
        ("persistentvolumeclaims", Operation::Update) if call.subresource.is_empty() => {
            claim_resize(&call, object, old)
        }
        _ => Ok(()),
    }
}

fn namespace_lifecycle(call: &Call, operation: Operation, object: &Value) -> Result<()> {
    if let Operation::Delete(_) = operation {
        let immortal =
            call.resource.collection == "namespaces" && ["default", "kube-system", "kube-public"].contains(&call.name);
        return if immortal { Err(call.subject().forbidden("this namespace may not be deleted")) } else { Ok(()) };
    }
    if call.namespace.is_empty() || call.resource.kind.group == "authorization.k8s.io" {
        return Ok(());
    }
    match call.server.get("namespaces", "", call.namespace) {
        None => Err(Subject::new("", "namespaces", call.namespace).not_found()),
        Some(namespace) if namespace.terminating && matches!(operation, Operation::Create) => {
            let name = call.namespace;
            let cause = format!("unable to create new content in namespace {name} because it is being terminated");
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

fn default_priority(call: &Call) -> Option<std::sync::Arc<crate::store::Stored>> {
    let defaults =
        call.server.all(PRIORITY_CLASSES, "").into_iter().filter(|class| class.typed::<Priority>().is_default);
    defaults.min_by_key(|class| class.typed::<Priority>().value)
}

fn priority(call: &Call, pod: &mut Value) -> Result<()> {
    let class = match pod.text("spec.priorityClassName") {
        "" => default_priority(call),
        name => {
            let missing = || forbidden(call, pod, format_args!("no PriorityClass with name {name} was found"));
            Some(call.server.get(PRIORITY_CLASSES, "", name).ok_or_else(missing)?)
        }
    };
    let given = class.as_ref().map(|class| class.typed::<Priority>());
    let (value, policy) = given.map_or((0, "PreemptLowerPriority"), |given| (given.value, &given.policy));
    let computed = "must not be provided in pod spec; priority admission controller computed";
    if let Some(own) = pod.at("spec.priority").as_i64().filter(|own| *own != value) {
        let cause =
            format!("the integer value of priority ({own}) {computed} {value} from the given PriorityClass name");
        return Err(forbidden(call, pod, cause));
    }
    if let Some(own) = pod.at("spec.preemptionPolicy").as_str().filter(|own| *own != policy) {
        let cause = format!(
            "the string value of PreemptionPolicy ({own}) {computed} {policy} from the given PriorityClass name"
        );
        return Err(forbidden(call, pod, cause));
    }
    pod.set("spec.priorityClassName", class.as_ref().map(|class| class.name()));
    pod.set("spec.priority", value);
    pod.set("spec.preemptionPolicy", policy);
    Ok(())
}

fn default_tolerations(pod: &mut Value) {
    for key in [NOT_READY, "node.kubernetes.io/unreachable"] {
        let covers =
            |each: &Value| ["", key].contains(&each.text("key")) && ["", "NoExecute"].contains(&each.text("effect"));
        if !pod.list("spec.tolerations").iter().any(covers) {
            pod.push(
                "spec.tolerations",
                json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}),
            );
        }
    }
}

fn runtime_class(call: &Call, pod: &mut Value) -> Result<()> {
    let class = match pod.text("spec.runtimeClassName") {
        "" => Value::Null,
        name => {
            let missing = || forbidden(call, pod, format_args!("pod rejected: RuntimeClass {name:?} not found"));
            call.server.get("runtimeclasses.node.k8s.io", "", name).ok_or_else(missing)?.value()
        }
    };
    let overhead = class.at("overhead.podFixed");
    if pod.has("spec.overhead") && pod.at("spec.overhead") != overhead {
        let cause = match overhead {
            Value::Null => "Pod Overhead set without corresponding RuntimeClass defined Overhead",
            _ => "Pod's Overhead doesn't match RuntimeClass's defined Overhead",
        };
        return Err(forbidden(call, pod, format_args!("pod rejected: {cause}")));
    }
    pod.set("spec.overhead", overhead.clone());
    for (key, value) in class.entries("scheduling.nodeSelector") {
        if let Some(own) = pod["spec"]["nodeSelector"][key].as_str().filter(|own| value != own) {
            let class_side = format!("runtimeClass.scheduling.nodeSelector[{key}] = {}", value.text(""));
            return Err(forbidden(
                call,
                pod,
                format_args!("conflict: {class_side}; pod.spec.nodeSelector[{key}] = {own}"),
            ));
        }
        pod["spec"]["nodeSelector"][key] = value.clone();
    }
    for toleration in class.list("scheduling.tolerations") {
        if !pod.list("spec.tolerations").contains(toleration) {
            pod.push("spec.tolerations", toleration.clone());
        }
    }
    Ok(())
}

/// The newest class that is marked as the default.
fn default_class(call: &Call, collection: &str, annotation: &str) -> Option<String> {
    let classes = call.server.values(collection, "");
    let marked = classes.iter().rev().filter(|class| class.annotation(annotation) == Some("true"));
    marked.max_by_key(|class| class.text("metadata.creationTimestamp")).map(|class| class.name().to_owned())
}

fn protect(object: &mut Value, finalizer: &str) {
    if !object.lists("metadata.finalizers", finalizer) {
        object.push("metadata.finalizers", finalizer);
    }
}

fn claim_resize(call: &Call, claim: &Value, old: &Value) -> Result<()> {
    let size = |claim: &Value| crate::kinds::quantity(claim.at("spec.resources.requests.storage"));
    let class = call.server.get("storageclasses.storage.k8s.io", "", claim.text("spec.storageClassName"));
    if size(claim) <= size(old) || class.is_some_and(|class| class.value().flag("allowVolumeExpansion")) {
        return Ok(());
    }
    let cause = "only dynamically provisioned pvc can be resized and the storageclass that \
     provisions the pvc must support resize";
    Err(call.subject().forbidden(cause))
}
