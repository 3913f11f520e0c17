//! Says what may change in a pod: through an update, and through the subresources
//! `ephemeralcontainers` and `resize`.
//!
//! An update is checked by undoing each allowed change in a copy of the new spec. What still
//! differs from the old spec is refused, with a diff.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::{Value, json};

use super::annotations::{self, MIRROR};
use crate::field::Field;
use crate::helpers::qos_class;
use crate::json::Json;

const REQUIRED_TERMS: &str =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";
const ONLY_CPU_AND_MEMORY: &str = "only cpu and memory resources are mutable";

/// The annotations, which every kind of write to a pod can change.
pub(super) fn metadata(pod: &Field, old: &Value) {
    let current = pod.get("metadata.annotations");
    if current.value != old.at("metadata.annotations") {
        annotations::validate_change(&current, old.at("metadata.annotations"));
        annotations::validate(&current, &pod.value["spec"]);
    }
}

pub(super) fn pod(pod: &Field, old: &Value) {
    metadata(pod, old);
    let spec = pod.get("spec");
    let old = &old["spec"];
    if spec.value == old {
        return;
    }
    super::whole(pod);
    // The new spec with each allowed change undone, which must then equal the old one.
    let mut rest = spec.value.clone();
    for key in ["containers", "initContainers"] {
        if spec.get(key).len() != old.list(key).len() {
            return spec
                .get(key)
                .forbidden("pod updates may not add or remove containers");
        }
        for (container, former) in rest.list_mut(key).iter_mut().zip(old.list(key)) {
            container.copy_from(former, "image");
        }
    }
    let may_go_on = deadline(
        &spec.get("activeDeadlineSeconds"),
        old["activeDeadlineSeconds"].as_i64(),
    );
    if !may_go_on {
        return;
    }
    tolerations_and_gates(&spec, old);
    for key in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        rest.copy_from(old, key);
    }
    if old.int("terminationGracePeriodSeconds") < 0 && rest["terminationGracePeriodSeconds"] == 1 {
        rest.copy_from(old, "terminationGracePeriodSeconds");
    }
    if old.has("schedulingGates") {
        narrowed_placement(&spec, old);
        rest.copy_from(old, "nodeSelector");
        restore_node_affinity(&mut rest, old);
    }
    if rest != *old {
        spec.forbidden(format_args!(
            "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`,\
             `spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations),\
             `spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)\n{}",
            spec.changes(old, &rest)
        ));
    }
}

/// Makes the node affinity in `spec` what it is in `old`, and leaves no empty `affinity` that `old`
/// lacks.
pub(in crate::kinds) fn restore_node_affinity(spec: &mut Value, old: &Value) {
    spec.copy_from(old, "affinity.nodeAffinity");
    if *spec.at("affinity") == json!({}) && !old.has("affinity") {
        spec.unset("affinity");
    }
}

/// A deadline may only get shorter. Returns whether Kubernetes goes on to check the other changes.
fn deadline(deadline: &Field, old: Option<i64>) -> bool {
    if !(0..=i32::MAX.into()).contains(&deadline.int()) {
        deadline.between(0, i32::MAX.into());
        return false;
    }
    match old {
        Some(_) if !deadline.is_set() => {
            deadline.invalid("must not update from a positive integer to nil value")
        }
        Some(old) if deadline.int() > old => {
            deadline.invalid("must be less than or equal to previous value");
            return false;
        }
        _ => {}
    }
    true
}

fn tolerations_and_gates(spec: &Field, old: &Value) {
    let is_same = |a: &Value, b: &Value| {
        ["key", "operator", "value", "effect"]
            .iter()
            .all(|key| a[key] == b[key])
    };
    let is_kept = |former| {
        spec.value
            .list("tolerations")
            .iter()
            .any(|toleration| is_same(toleration, former))
    };
    if !old.list("tolerations").iter().all(is_kept) {
        spec.get("tolerations")
            .forbidden("existing toleration can not be modified except its tolerationSeconds");
    }
    spec.each("schedulingGates", |gate| {
        if !old.list("schedulingGates").contains(gate.value) {
            let name = gate.get("name");
            name.forbidden(format_args!(
                "only deletion is allowed, but found new scheduling gate '{}'",
                name.str()
            ));
        }
    });
}

/// While a pod is gated, the choice of nodes may still be narrowed.
fn narrowed_placement(spec: &Field, old: &Value) {
    if old
        .entries("nodeSelector")
        .any(|(key, value)| spec.value["nodeSelector"][key] != *value)
    {
        spec.get("nodeSelector")
            .invalid("only additions to spec.nodeSelector are allowed (no mutations or deletions)");
    }
    let terms = spec.get(REQUIRED_TERMS);
    let old_terms = old.list(REQUIRED_TERMS);
    if !old_terms.is_empty() && old_terms.len() != terms.len() {
        return terms
            .invalid("no additions/deletions to non-empty NodeSelectorTerms list are allowed");
    }
    for (term, former) in terms.items().zip(old_terms) {
        let only_grew = ["matchExpressions", "matchFields"]
            .iter()
            .all(|key| term.value.list(key).starts_with(former.list(key)));
        // An empty term selects no node, so anything added to it would widen the choice.
        let was_empty = *former == json!({});
        if !only_grew || (was_empty && !term.is_empty()) {
            term.invalid("only additions are allowed (no mutations or deletions)");
        }
    }
}

pub(crate) fn ephemeral_containers(pod: &Field, old: &Value) {
    if old.annotation(MIRROR).is_some() {
        return pod
            .moved_to("[]")
            .forbidden("static pods do not support ephemeral containers");
    }
    super::whole(pod);
    let list = pod.get("spec.ephemeralContainers");
    for former in old.list("spec.ephemeralContainers") {
        let existing = format!("existing ephemeral containers {}", former["name"]);
        match list
            .items()
            .filter(|each| each.value["name"] == former["name"])
            .last()
        {
            None => list.forbidden(format_args!("{existing} may not be removed\n")),
            Some(current) if current.value != former => {
                list.forbidden(format_args!(
                    "{existing} may not be changed\n{}",
                    current.changes(former, current.value)
                ));
            }
            Some(_) => {}
        }
    }
}

pub(crate) fn resize(pod: &Field, old: &Value) {
    let has_own_resources =
        |pod: &Value| pod.has("spec.resources.limits") || pod.has("spec.resources.requests");
    let whole_pod = pod.moved_to("[]");
    if has_own_resources(old) || has_own_resources(pod.value) {
        return whole_pod.forbidden("pods with pod-level resources cannot be resized");
    }
    if old.annotation(MIRROR).is_some() {
        return whole_pod.forbidden("static pods cannot be resized");
    }
    if old.text("spec.os.name") == "windows" {
        return whole_pod.forbidden("windows pods cannot be resized");
    }
    super::whole(pod);
    let spec = pod.get("spec");
    if old.text("status.qosClass") != qos_class(pod.value) {
        spec.invalid_value(
            old.text("status.qosClass"),
            "Pod QOS Class may not change as a result of resizing",
        );
    }
    // A kubelet that can resize reports the resources of its running containers.
    let running = old
        .list("status.containerStatuses")
        .iter()
        .find(|status| status.has("state.running"));
    if running.is_some_and(|status| !status.has("resources")) {
        spec.forbidden("Pod running on node without support for resize");
    }
    if !super::super::passes(&spec, |spec| same_containers(spec, &old["spec"])) {
        return;
    }
    for key in ["initContainers", "containers"] {
        for (container, former) in spec.get(key).items().zip(old["spec"].list(key)) {
            if key == "containers" {
                resized(&container, former, &spec, ONLY_CPU_AND_MEMORY);
            } else if former["restartPolicy"] == "Always" {
                resized(
                    &container,
                    former,
                    &spec,
                    "only cpu and memory resources for sidecar containers are mutable",
                );
            } else if container.value != former {
                spec.forbidden("resources for non-sidecar init containers are immutable");
            }
        }
    }
}

fn same_containers(spec: &Field, old: &Value) {
    for key in ["containers", "initContainers"] {
        let list = spec.get(key);
        if list.len() != old.list(key).len() {
            list.forbidden(format_args!("{key} may not be added or removed on resize"));
            continue;
        }
        for (container, former) in list.items().zip(old.list(key)) {
            if container.value["name"] != former["name"] {
                container.get("name").forbidden(format_args!(
                    "{key} may not be renamed or reordered on resize"
                ));
            }
        }
    }
}

fn resized(container: &Field, old: &Value, spec: &Field, refusal: &str) {
    // Kubernetes compares the old container with one that has lost its claims, so one with claims
    // cannot be resized.
    let mut is_refused =
        old.has("resources.claims") || container.value["resizePolicy"] != old["resizePolicy"];
    for side in ["requests", "limits"] {
        let resources = container.get("resources");
        let amounts = resources.get(side);
        let former = &old["resources"][side];
        if former
            .entries("")
            .any(|(name, _)| amounts.value.get(name).is_none())
        {
            amounts.forbidden(format_args!("resource {side} cannot be removed"));
        }
        let names = former
            .entries("")
            .chain(amounts.value.entries(""))
            .map(|(name, _)| name.as_str());
        let mut others = names.filter(|name| !["cpu", "memory"].contains(name));
        is_refused |= !former.is_null() && others.any(|name| former[name] != amounts.value[name]);
    }
    if is_refused {
        spec.forbidden(refusal);
    }
}
