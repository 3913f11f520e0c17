//! What the server sets on an object of a given kind before it is validated.
//!
//! Each function is the `prepare` or `prepare_status` of a strategy, and is named after its kind.
//! Upstream calls these `PrepareForCreate` and `PrepareForUpdate`, in a `strategy` file for each
//! kind.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/pod/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/batch/job/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/certificates/certificates/strategy.go`.

use serde_json::{Value, json};

use super::validate::device_claims::device_id;
use super::validate::pod::{APP_ARMOR_PREFIX, CONTAINER_LISTS, app_armor_profile};
use crate::aggregation::local_service_status;
use crate::call::Call;
use crate::field::{FieldError, Reason};
use crate::helpers::{TEMPLATE_GENERATION, qos_class, set_condition};
use crate::json::Json;
use crate::status::{ApiError, Result};

pub(crate) fn pod(call: &Call, pod: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        None => new_pod(call, pod),
        Some(old) if !call.subresource.is_empty() => {
            keep_to_subresource(call.subresource, pod, old)
        }
        Some(_) => {}
    }
    Ok(())
}

fn new_pod(call: &Call, pod: &mut Value) {
    pod["status"] = json!({"phase": "Pending", "qosClass": qos_class(pod)});
    match_label_keys(pod);
    app_armor_from_annotations(call, pod);
    if pod.has("spec.schedulingGates") {
        let condition = json!({
            "type": "PodScheduled", "status": "False", "lastProbeTime": null, "reason": "SchedulingGated",
            "message": "Scheduling is blocked due to non-empty scheduling gates",
        });
        set_condition(pod, condition, &call.server.now());
    }
}

/// A write to `ephemeralcontainers` or `resize` changes its own part of the pod and nothing else.
fn keep_to_subresource(subresource: &str, pod: &mut Value, old: &Value) {
    let sent = std::mem::replace(pod, old.clone());
    if subresource == "ephemeralcontainers" {
        pod.copy_from(&sent, "spec.ephemeralContainers");
        return;
    }
    for path in ["spec.containers", "spec.initContainers"] {
        let names = |pod: &Value| {
            pod.list(path)
                .iter()
                .map(|container| container["name"].clone())
                .collect::<Vec<_>>()
        };
        if names(&sent) != names(old) {
            // Keep the changed list, so that validation refuses it and says why.
            pod.copy_from(&sent, path);
        }
        for (container, sent) in pod.list_mut(path).iter_mut().zip(sent.list(path)) {
            container.copy_from(sent, "resources");
            container.copy_from(sent, "resizePolicy");
        }
    }
}

/// Copies the old annotations for AppArmor to the fields that have replaced them.
fn app_armor_from_annotations(call: &Call, pod: &mut Value) {
    if !pod.has("metadata.annotations") || pod.text("spec.os.name") == "windows" {
        return;
    }
    let annotations = pod.at("metadata.annotations").clone();
    let of_pod = pod.at("spec.securityContext.appArmorProfile").clone();
    for list in CONTAINER_LISTS {
        for container in pod["spec"]
            .list_mut(list)
            .iter_mut()
            .filter(|each| !each.has("securityContext.appArmorProfile"))
        {
            let key = format!("{APP_ARMOR_PREFIX}{}", container.text("name"));
            let Some(text) = annotations[&key].as_str() else {
                continue;
            };
            let is_usable = |profile: &Value| {
                profile["localhostProfile"]
                    .as_str()
                    .is_none_or(|name| !name.is_empty() && name == name.trim())
            };
            let profile = app_armor_profile(text).filter(is_usable);
            if profile.as_ref() != Some(&of_pod) {
                container.set("securityContext.appArmorProfile", profile);
                call.warn(format!(
                    r#"metadata.annotations[{key}]: deprecated since v1.30; use the "appArmorProfile" field instead"#
                ));
            }
        }
    }
}

/// Turns `matchLabelKeys` and `mismatchLabelKeys` into requirements on the pod's own values of
/// those labels.
fn match_label_keys(pod: &mut Value) {
    if !pod.has("spec.affinity") && !pod.has("spec.topologySpreadConstraints") {
        return;
    }
    let labels = pod.at("metadata.labels").clone();
    let extend = |term: &mut Value| {
        for (list, operator) in [("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")] {
            for key in term
                .at(list)
                .clone()
                .texts("")
                .filter(|key| labels.get(key).is_some())
            {
                if term.has("labelSelector") {
                    term.push(
                        "labelSelector.matchExpressions",
                        json!({"key": key, "operator": operator, "values": [labels[key]]}),
                    );
                }
            }
        }
    };
    for constraint in pod.list_mut("spec.topologySpreadConstraints") {
        extend(constraint);
    }
    for path in ["spec.affinity.podAffinity", "spec.affinity.podAntiAffinity"] {
        let Some(affinity) = pod.at_mut(path) else {
            continue;
        };
        for term in affinity.list_mut("requiredDuringSchedulingIgnoredDuringExecution") {
            extend(term);
        }
        let preferred = affinity.list_mut("preferredDuringSchedulingIgnoredDuringExecution");
        for term in preferred {
            extend(&mut term["podAffinityTerm"]);
        }
    }
}

pub(crate) fn pod_status(_: &Call, pod: &mut Value, old: &Value) -> Result<()> {
    for path in ["status.qosClass", "status.observedGeneration"] {
        if !pod.has(path) {
            pod.copy_from(old, path);
        }
    }
    // A writer that does not know of `observedGeneration` must not wipe it.
    let mut former: Vec<_> = old.list("status.conditions").iter().collect();
    for condition in pod.list_mut("status.conditions") {
        if let Some(index) = former
            .iter()
            .position(|each| each["type"] == condition["type"])
        {
            condition.set_default(
                "observedGeneration",
                former.remove(index)["observedGeneration"].clone(),
            );
        }
    }
    Ok(())
}

pub(crate) fn daemon_set(_: &Call, set: &mut Value, old: Option<&Value>) -> Result<()> {
    let sent = set.annotation(TEMPLATE_GENERATION).unwrap_or("0");
    if sent.parse::<i64>().is_err() {
        let cause = format!("strconv.ParseInt: parsing {sent:?}: invalid syntax");
        return Err(ApiError::bad_request(format_args!(
            "DaemonSet in version \"v1\" cannot be handled as a DaemonSet: {cause}"
        )));
    }
    let generation = |set: &Value| {
        set.annotation(TEMPLATE_GENERATION)
            .and_then(|text| text.parse::<i64>().ok())
            .unwrap_or(0)
    };
    let next = match old {
        Some(old) => {
            generation(old) + i64::from(set.at("spec.template") != old.at("spec.template"))
        }
        None => generation(set).max(1),
    };
    set["metadata"]["annotations"][TEMPLATE_GENERATION] = next.to_string().into();
    Ok(())
}

/// Kubernetes keeps the template's generation in the spec, so a write to `status` cannot change it.
pub(crate) fn daemon_set_status(_: &Call, set: &mut Value, old: &Value) -> Result<()> {
    set["metadata"]["annotations"][TEMPLATE_GENERATION] =
        old.annotation(TEMPLATE_GENERATION).into();
    Ok(())
}

/// Generates a new Job's selector, and the labels of its template that match it.
pub(crate) fn job(_: &Call, job: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_some() || job.flag("spec.manualSelector") {
        return Ok(());
    }
    let name = job.name().to_owned();
    let uid = job.text("metadata.uid").to_owned();
    // The defaults leave a job sharing one map of labels with its template.
    let shares_labels = job.has("metadata.labels")
        && job.at("metadata.labels") == job.at("spec.template.metadata.labels");
    for prefix in ["", "batch.kubernetes.io/"] {
        for (key, value) in [("job-name", &name), ("controller-uid", &uid)] {
            let label =
                &mut job["spec"]["template"]["metadata"]["labels"][format!("{prefix}{key}")];
            if label.is_null() {
                *label = value.as_str().into();
            }
        }
    }
    let selected =
        &mut job["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"];
    if selected.is_null() {
        *selected = uid.into();
    }
    if shares_labels {
        job.set(
            "metadata.labels",
            job.at("spec.template.metadata.labels").clone(),
        );
    }
    Ok(())
}

/// A Job without labels shows those of its template, the generated ones too.
pub(crate) fn job_labels(job: &mut Value) {
    job.set_default(
        "metadata.labels",
        job.at("spec.template.metadata.labels").clone(),
    );
}

pub(crate) fn namespace(call: &Call, namespace: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        Some(_) if call.subresource == "finalize" => {}
        Some(old) => namespace.copy_from(old, "spec.finalizers"),
        None => {
            namespace.set("status.phase", "Active");
            namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] =
                namespace.name().into();
            if !namespace.lists("spec.finalizers", "kubernetes") {
                namespace.push("spec.finalizers", "kubernetes");
            }
        }
    }
    Ok(())
}

/// Keeps only the name of each reference to a Secret.
pub(crate) fn service_account(_: &Call, account: &mut Value, _: Option<&Value>) -> Result<()> {
    for secret in account.list_mut("secrets") {
        *secret = secret
            .entries("")
            .filter(|(key, _)| *key == "name")
            .map(|(key, name)| (key.clone(), name.clone()))
            .collect();
    }
    Ok(())
}

pub(crate) fn volume(call: &Call, volume: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_none() {
        volume["status"] =
            json!({"phase": "Pending", "lastPhaseTransitionTime": call.server.now()});
    }
    Ok(())
}

pub(crate) fn volume_status(call: &Call, volume: &mut Value, old: &Value) -> Result<()> {
    const TIME: &str = "status.lastPhaseTransitionTime";
    if !volume.has(TIME) {
        volume.copy_from(old, TIME);
    }
    if volume.at("status.phase") != old.at("status.phase") && volume.at(TIME) == old.at(TIME) {
        volume.set(TIME, call.server.now());
    }
    Ok(())
}

pub(crate) fn claim(_: &Call, claim: &mut Value, old: Option<&Value>) -> Result<()> {
    claim.set_default("status.phase", "Pending");
    let had_source = old.is_some_and(|old| old.has("spec.dataSourceRef"));
    // Sources in other namespaces are a feature that is off.
    if !had_source && !claim.text("spec.dataSourceRef.namespace").is_empty() {
        claim.unset("spec.dataSourceRef");
    }
    // The older field takes only these two kinds, and forgets any other.
    let source = (
        claim.text("spec.dataSource.apiGroup"),
        claim.text("spec.dataSource.kind"),
    );
    let is_known = matches!(
        source,
        ("", "PersistentVolumeClaim") | ("snapshot.storage.k8s.io", "VolumeSnapshot")
    );
    if !had_source && !is_known && !claim.has("spec.dataSourceRef") {
        claim.unset("spec.dataSource");
    }
    claim.set_default("spec.dataSourceRef", claim.at("spec.dataSource").clone());
    if claim.text("spec.dataSourceRef.namespace").is_empty() {
        claim.set_default("spec.dataSource", claim.at("spec.dataSourceRef").clone());
        claim.unset("spec.dataSource.namespace");
    }
    Ok(())
}

pub(crate) fn limit_range(call: &Call, range: &mut Value, _: Option<&Value>) -> Result<()> {
    if range.name().is_empty() {
        range.set("metadata.name", call.server.new_uid());
    }
    Ok(())
}

/// A CSIDriver has no generation until its spec first changes.
pub(crate) fn csi_driver(_: &Call, driver: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_none() {
        driver.unset("metadata.generation");
    }
    Ok(())
}

/// Checks whether a new claim, or a template of one, may ask for admin access.
pub(crate) fn resource_claim(call: &Call, claim: &mut Value, old: Option<&Value>) -> Result<()> {
    let mut requests = claim
        .list("spec.devices.requests")
        .iter()
        .chain(claim.list("spec.spec.devices.requests"));
    match requests.position(|request| request.flag("exactly.adminAccess")) {
        Some(index) if old.is_none() => admin_access(
            call,
            claim,
            &format!("spec.devices.requests[{index}].adminAccess"),
        ),
        _ => Ok(()),
    }
}

/// Only a namespace with a label for it may have admin access to devices.
fn admin_access(call: &Call, claim: &Value, path: &str) -> Result<()> {
    const LABEL: &str = "resource.kubernetes.io/admin-access";
    let namespace = call.server.get("namespaces", "", call.namespace);
    if namespace.is_some_and(|namespace| namespace.value()["metadata"]["labels"][LABEL] == "true") {
        return Ok(());
    }
    let detail = format!(
        "admin access to devices requires the `{LABEL}: true` label on the containing namespace"
    );
    Err(call
        .resource
        .kind
        .subject(claim.name())
        .invalid(&[FieldError::new(Reason::Forbidden, path, None, detail)]))
}

/// Drops a driver's report on each device that is no longer allocated to the claim.
pub(crate) fn resource_claim_status(call: &Call, claim: &mut Value, old: &Value) -> Result<()> {
    const RESULTS: &str = "status.allocation.devices.results";
    let is_kept = |former: &&Value| {
        claim
            .list(RESULTS)
            .iter()
            .any(|result| device_id(result) == device_id(former))
    };
    let released: Vec<_> = old
        .list(RESULTS)
        .iter()
        .filter(|former| !is_kept(former))
        .map(device_id)
        .collect();
    claim.retain("status.devices", |report| {
        !released.iter().any(|id| *id == device_id(report))
    });
    let for_admin = |claim: &Value| {
        claim
            .list(RESULTS)
            .iter()
            .position(|result| result.flag("adminAccess"))
    };
    match (for_admin(claim), for_admin(old)) {
        (Some(index), None) => {
            admin_access(call, claim, &format!("{RESULTS}[{index}].adminAccess"))
        }
        _ => Ok(()),
    }
}

pub(crate) fn signing_request(call: &Call, request: &mut Value, old: Option<&Value>) -> Result<()> {
    match old {
        None => {
            let user = call.user.to_json();
            for key in ["username", "uid", "groups", "extra"] {
                request["spec"].copy_from(&user, key);
            }
        }
        Some(old) => {
            request.copy_from(old, "spec");
            request.copy_from(old, "status.certificate");
            stamp_conditions(call, request, old);
        }
    }
    Ok(())
}

/// Only the `approval` subresource changes a verdict. Validation refuses one that is added or
/// removed here.
pub(crate) fn signing_status(call: &Call, request: &mut Value, old: &Value) -> Result<()> {
    for verdict in ["Approved", "Denied"] {
        let former = old.condition(verdict);
        let mut current = request
            .list_mut("status.conditions")
            .iter_mut()
            .filter(|each| each["type"] == verdict);
        if let (Some(only), None, false) = (current.next(), current.next(), former.is_null()) {
            only.clone_from(former);
        }
    }
    stamp_conditions(call, request, old);
    Ok(())
}

fn stamp_conditions(call: &Call, request: &mut Value, old: &Value) {
    for condition in request.list_mut("status.conditions") {
        let former = old.condition(condition.text("type"));
        if former["status"] == condition["status"] {
            condition.set_default("lastTransitionTime", former["lastTransitionTime"].clone());
        }
        condition.set_default("lastUpdateTime", call.server.now());
        condition.set_default("lastTransitionTime", call.server.now());
    }
}

pub(crate) fn api_service(call: &Call, service: &mut Value, old: Option<&Value>) -> Result<()> {
    if old.is_none() && !service.has("spec.service") {
        service["status"] = local_service_status(call.server);
    }
    Ok(())
}
