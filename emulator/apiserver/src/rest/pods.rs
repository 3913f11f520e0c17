//! Binds a pod to a node, and evicts a pod within its disruption budget.
//!
//! Both requests carry an object that is admitted but not stored. A binding then writes the pod's
//! node. An eviction takes one disruption from the budget, marks the pod and deletes it.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/pod/storage/storage.go`, `eviction.go`.

use http::Response;
use kubestage_sim::Body;
use serde_json::{Value, json};

use super::{Payload, delete};
use crate::admission::{self, Operation};
use crate::call::Call;
use crate::field::{Report, aggregate};
use crate::helpers::set_condition;
use crate::json::Json;
use crate::ownership::Object;
use crate::registry::stored_as;
use crate::selector::LabelSelector;
use crate::state::Author;
use crate::status::{self, ApiError, Result, Subject};
use crate::store::{ChangeKind, Stored};

const BUDGETS: &str = "poddisruptionbudgets.policy";

/// Decodes the body of a request that stores no object of its own kind, and has it admitted.
pub(super) async fn admitted(call: Call<'_>, payload: Payload<'_>) -> Result<Value> {
    let mut object = Object::new(call.decode(payload)?.value);
    let none = Object::default();
    admission::mutate(call, Operation::Create, &mut object, &none).await?;
    admission::validate(call, Operation::Create, &object, &none).await?;
    Ok(object.value)
}

fn created(call: &Call) -> Response<Body> {
    let mut status = status::success();
    status["code"] = 201.into();
    call.format.status(201, &status)
}

pub(super) async fn bind(call: Call<'_>, payload: Payload<'_>) -> Result<Response<Body>> {
    let binding = admitted(call, payload).await?;
    if !call.name.is_empty() && call.name != binding.name() {
        return Err(ApiError::bad_request(
            "name in URL does not match name in Binding object",
        ));
    }
    let report = Report::default();
    let target = report.root(&binding);
    if !["", "Node"].contains(&target.text("target.kind")) {
        target.get("target.kind").unsupported(&["Node", "<empty>"]);
    }
    target.get("target.name").require();
    if report.count() > 0 {
        return Err(ApiError::unclassified(aggregate(report.errors.take())));
    }
    let call = Call {
        resource: stored_as("pods"),
        name: binding.name(),
        subresource: "binding",
        ..call
    };
    loop {
        let current = call.require()?;
        let mut pod = current.object();
        assign(&call, &mut pod.value, &binding)?;
        if call
            .commit(
                ChangeKind::Modified,
                &Stored::encode(&pod, 0),
                current.resource_version,
            )
            .is_some()
        {
            return Ok(created(&call));
        }
    }
}

fn assign(call: &Call, pod: &mut Value, binding: &Value) -> Result<()> {
    let name = call.name;
    let subject = Subject::new("", "pods/binding", call.name);
    let differs = |path| binding.has(path) && binding.at(path) != pod.at(path);
    if differs("metadata.uid") {
        return Err(call.uid_conflict(binding.text("metadata.uid"), pod.text("metadata.uid")));
    } else if differs("metadata.resourceVersion") {
        return Err(call.subject().modified());
    } else if pod.is_terminating() {
        return Err(subject.conflict(format_args!(
            "pod {name} is being deleted, cannot be assigned to a host"
        )));
    } else if let Some(node) = pod.at("spec.nodeName").as_str() {
        return Err(subject.conflict(format_args!(
            "pod {name} is already assigned to node {node:?}"
        )));
    } else if pod.has("spec.schedulingGates") {
        return Err(subject.conflict(format_args!(
            "pod {name} has non-empty .spec.schedulingGates"
        )));
    }
    pod.set("spec.nodeName", binding.text("target.name"));
    for (key, value) in binding.entries("metadata.annotations") {
        pod["metadata"]["annotations"][key] = value.clone();
    }
    set_condition(
        pod,
        json!({"type": "PodScheduled", "status": "True", "lastProbeTime": null}),
        &call.server.now(),
    );
    Ok(())
}

pub(super) async fn evict(call: Call<'_>, payload: Payload<'_>) -> Result<Response<Body>> {
    let eviction = admitted(call, payload).await?;
    if call.name != eviction.name() {
        return Err(ApiError::bad_request(
            "name in URL does not match name in Eviction object",
        ));
    }
    let mut options = delete::check_options(eviction["deleteOptions"].clone())?;
    let call = Call {
        dry_run: call.dry_run || options.has("dryRun"),
        ..call
    };
    let pod = call.require()?.value();
    if !pod.is_terminating()
        && !["Succeeded", "Failed", "Pending"].contains(&pod.text("status.phase"))
    {
        // Try again whenever another write to the budget comes first.
        while !spend_budget(&call, &pod)? {}
    }
    if !call.dry_run
        && options
            .entries("preconditions")
            .all(|(key, wanted)| pod["metadata"][key] == *wanted)
    {
        mark_as_evicted(&call);
    }
    // The mark has given the pod a new version, so a precondition that held before it must not fail
    // on that.
    if options.at("preconditions.resourceVersion") == pod.at("metadata.resourceVersion") {
        options.unset("preconditions.resourceVersion");
    }
    delete::delete(call, &options).await?;
    Ok(created(&call))
}

/// Gives the pod the `DisruptionTarget` condition.
fn mark_as_evicted(call: &Call) {
    let condition = json!({
        "type": "DisruptionTarget", "status": "True", "lastProbeTime": null,
        "reason": "EvictionByEvictionAPI", "message": "Eviction API: evicting",
    });
    while let Some(current) = call.current() {
        let mut pod = current.object();
        set_condition(&mut pod.value, condition.clone(), &call.server.now());
        let marked = Stored::encode(&pod, 0);
        if marked.equals_but_for_version(&current) {
            return;
        }
        if call
            .commit(ChangeKind::Modified, &marked, current.resource_version)
            .is_some()
        {
            return;
        }
    }
}
/// Counts the eviction against the pod's budget. False means that the budget changed meanwhile.
fn spend_budget(call: &Call, pod: &Value) -> Result<bool> {
    let covers = |budget: &Value| {
        budget.has("spec.selector")
            && LabelSelector::from_json(budget.at("spec.selector")).selects(pod)
    };
    let budgets: Vec<_> = call
        .server
        .all(BUDGETS, call.namespace)
        .into_iter()
        .filter(|budget| covers(&budget.value()))
        .collect();
    let current = match &budgets[..] {
        [] => return Ok(true),
        [only] => only,
        _ => {
            let message = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
            return Err(ApiError::unclassified(message));
        }
    };
    let mut budget = current.object();
    let value = &mut budget.value;
    let healthy = value.int("status.currentHealthy");
    let desired = value.int("status.desiredHealthy");
    // The budget does not count a pod that is not ready, so its eviction is free if the policy
    // allows it.
    if pod.condition("Ready")["status"] != "True"
        && (value.text("spec.unhealthyPodEvictionPolicy") == "AlwaysAllow"
            || (healthy >= desired && desired > 0))
    {
        return Ok(true);
    }
    let refusal = |cause: String| {
        ApiError::new(
            429,
            "TooManyRequests",
            "Cannot evict pod as it would violate the pod's disruption budget.",
        )
        .with_cause(json!({
            "reason": "DisruptionBudget", "message": format!(
                "The disruption budget {} {cause}",
                current.name()
            ),
        }))
    };
    let allowed = value.int("status.disruptionsAllowed");
    if value.int("status.observedGeneration") < value.int("metadata.generation") {
        return Err(refusal("is still being processed by the server.".to_owned()).retry_after(10));
    } else if allowed <= 0 {
        return Err(refusal(format!(
            "needs {desired} healthy pods and has {healthy} currently"
        )));
    } else if call.dry_run {
        return Ok(true);
    }
    let now = call.server.now();
    value.set("status.disruptionsAllowed", allowed - 1);
    value["status"]["disruptedPods"][call.name] = now.as_str().into();
    if allowed == 1 {
        let generation = value.int("status.observedGeneration");
        let condition = json!({
            "type": "DisruptionAllowed", "status": "False", "reason": "InsufficientPods",
            "message": "", "observedGeneration": generation,
        });
        set_condition(value, condition, &now);
    }
    let author = Author {
        subresource: "status",
        ..Author::SERVER
    };
    let spent = Stored::encode(&budget, 0);
    Ok(call
        .server
        .commit(
            stored_as(BUDGETS),
            author,
            ChangeKind::Modified,
            &spent,
            current.resource_version,
        )
        .is_some())
}
