//! What the server sets on an object of a given kind before it is validated.

use serde_json::{Value, json};

use super::{quantity, set_condition};
use crate::json::Json;
use crate::rest::Call;
use crate::status::Result;

pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub(super) fn pod(call: &Call, pod: &mut Value, old: Option<&Value>) -> Result<()> {
    let Some(old) = old else {
        pod["status"] = json!({"phase": "Pending", "qosClass": qos_class(pod)});
        match_label_keys(pod);
        if pod.has("spec.schedulingGates") {
            let condition = json!({
                "type": "PodScheduled", "status": "False", "lastProbeTime": null, "reason": "SchedulingGated",
                "message": "Scheduling is blocked due to non-empty scheduling gates",
            });
            set_condition(pod, condition, &call.server.now());
        }
        return Ok(());
    };
    if call.subresource.is_empty() {
        return Ok(());
    }
    // Each subresource changes its own part and nothing else.
    let sent = std::mem::replace(pod, old.clone());
    if call.subresource == "ephemeralcontainers" {
        pod.copy_from(&sent, "spec.ephemeralContainers");
        return Ok(());
    }
    for path in ["spec.containers", "spec.initContainers"] {
        for (container, sent) in pod.list_mut(path).iter_mut().zip(sent.list(path)) {
            container.copy_from(sent, "resources");
            container.copy_from(sent, "resizePolicy");
        }
    }
    Ok(())
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into requirements on the pod's own values of those labels.
fn match_label_keys(pod: &mut Value) {
    if !pod.has("spec.affinity") && !pod.has("spec.topologySpreadConstraints") {
        return;
    }
    let labels = pod.at("metadata.labels").clone();
    let extend = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in term.at(list).clone().texts("").filter(|key| labels.get(key).is_some()) {
                if term.has("labelSelector") {
                    term.push(
                        "labelSelector.matchExpressions",
                        json!({"key": key, "operator": operator, "values": [labels[key]]}),
                    );
                }
            }
        }
    };
    pod.list_mut("spec.topologySpreadConstraints").iter_mut().for_each(extend);
    for path in ["spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"] {
        let Some(affinity) = pod.at_mut(path) else { continue };
        affinity.list_mut("requiredDuringSchedulingIgnoredDuringExecution").iter_mut().for_each(extend);
        let preferred = affinity.list_mut("preferredDuringSchedulingIgnoredDuringExecution");
        preferred.iter_mut().for_each(|term| extend(&mut term["podAffinityTerm"]));
    }
}

pub(super) fn pod_status(_: &Call, pod: &mut Value, old: &Value) {
    for path in ["status.qosClass", "status.observedGeneration"] {
        if !pod.has(path) {
            pod.copy_from(old, path);
        }
    }
}

pub(crate) fn qos_class(pod: &Value) -> &'static str {
    let holders: Vec<_> = match pod.has("spec.resources.limits") || pod.has("spec.resources.requests") {
        true => vec![&pod["spec"]],
        false => pod.list("spec.containers").iter().chain(pod.list("spec.initContainers")).collect(),
    };
    let amounts = holders.iter().flat_map(|holder| {
        ["cpu", "memory"].map(|name| ["requests", "limits"].map(|side| quantity(&holder["resources"][side][name])))
    });
    match amounts.fold((true, true), |(none, exact), [request, limit]| {
        (none && request.is_zero() && limit.is_zero(), exact && !limit.is_zero() && request == limit)
    }) {
        (true, _) => "BestEffort",
        (_, true) => "Guaranteed",
        _ => "Burstable",
    }
}

pub(super) fn daemon_set(_: &Call, set: &mut Value, old: Option<&Value>) -> Result<()> {
    let generation =
        |set: &Value| set.annotation(TEMPLATE_GENERATION).and_then(|text| text.parse::<i64>().ok()).unwrap_or(0);
    let next = match old {
        Some(old) => generation(old) + i64::from(set.at("spec.template") != old.at("spec.template")),
        None => generation(set).max(1),
    };
    set["metadata"]["annotations"][TEMPLATE_GENERATION] = next.to_string().into();
    Ok(())
}

pub(super) fn job(_: &Call, job: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_some() || job.flag("spec.manualSelector") {
        return Ok(());
    }
    let (name, uid) = (job.name().to_owned(), job.text("metadata.uid").to_owned());
    // The defaults leave a job sharing one map of labels with its template.
    let shares_labels = job.at("metadata.labels") == job.at("spec.template.metadata.labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        for (key, value) in [("job-name", &name), ("controller-uid", &uid)] {
            let label = &mut job["spec"]["template"]["metadata"]["labels"][format!("{prefix}{key}")];
            if label.is_null() {
                *label = value.as_str().into();
            }
        }
    }
    let selected = &mut job["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"];
    if selected.is_null() {
        *selected = uid.into();
    }
    if shares_labels {
        job.set("metadata.labels", job.at("spec.template.metadata.labels").clone());
    }
    Ok(())
}

pub(super) fn namespace(call: &Call, namespace: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        Some(_) if call.subresource == "finalize" => {}
        Some(old) => namespace.copy_from(old, "spec.finalizers"),
        None => {
            namespace.set("status.phase", "Active");
            namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = namespace.name().into();
            if !namespace.lists("spec.finalizers", "kubernetes") {
                namespace.push("spec.finalizers", "kubernetes");
            }
        }
    }
    Ok(())
}

pub(super) fn service_account(_: &Call, account: &mut Value, _: Option<&Value>) -> Result<()> {
    for secret in account.list_mut("secrets") {
        *secret = secret
            .entries("")
            .filter(|(key, _)| *key == "name")
            .map(|(key, name)| (key.clone(), name.clone()))
            .collect();
    }
    Ok(())
}

pub(super) fn volume(call: &Call, volume: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_none() {
        volume["status"] = json!({"phase": "Pending", "lastPhaseTransitionTime": call.server.now()});
    }
    Ok(())
}

pub(super) fn volume_status(call: &Call, volume: &mut Value, old: &Value) {
    const TIME: &str = "status.lastPhaseTransitionTime";
    if !volume.has(TIME) {
        volume.copy_from(old, TIME);
    }
    if volume.at("status.phase") != old.at("status.phase") && volume.at(TIME) == old.at(TIME) {
        volume.set(TIME, call.server.now());
    }
}

pub(super) fn claim(_: &Call, claim: &mut Value, _: Option<&Value>) -> Result<()> {
    claim.set_default("status.phase", "Pending");
    claim.set_default("spec.dataSourceRef", claim.at("spec.dataSource").clone());
    if !claim.has("spec.dataSourceRef.namespace") {
        claim.set_default("spec.dataSource", claim.at("spec.dataSourceRef").clone());
    }
    Ok(())
}

pub(super) fn signing_request(call: &Call, request: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        None => {
            let user = call.user.to_json();
            ["username", "uid", "groups", "extra"].into_iter().for_each(|key| request["spec"].copy_from(&user, key));
        }
        Some(old) => {
            request.copy_from(old, "spec");
            request.copy_from(old, "status.certificate");
            stamp_conditions(call, request);
        }
    }
    Ok(())
}

/// Only the `approval` subresource approves and denies.
pub(super) fn signing_status(call: &Call, request: &mut Value, old: &Value) {
    let is_verdict = |condition: &Value| ["Approved", "Denied"].contains(&condition.text("type"));
    let verdicts = old.list("status.conditions").iter().filter(|condition| is_verdict(condition));
    let others = request.list("status.conditions").iter().filter(|condition| !is_verdict(condition));
    let conditions: Vec<_> = verdicts.chain(others).cloned().collect();
    request.set("status.conditions", Some(conditions).filter(|conditions| !conditions.is_empty()));
    stamp_conditions(call, request);
}

fn stamp_conditions(call: &Call, request: &mut Value) {
    for condition in request.list_mut("status.conditions") {
        condition.set_default("lastUpdateTime", call.server.now());
        condition.set_default("lastTransitionTime", call.server.now());
    }
}

pub(super) fn api_service(call: &Call, service: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_none() && !service.has("spec.service") {
        service["status"] = crate::bootstrap::local_service_status(call.server);
    }
    Ok(())
}
