//! Validates a container's environment variables, and references to the downward API.
//!
//! A variable has a value or exactly one source. Volumes use the same references, with another list
//! of supported fields.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/core/pods/helpers.go`.

use crate::field::Field;
use crate::names;

const ENV_FIELDS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
/// Fields that the downward API knows, but does not give to a variable.
const OTHER_FIELDS: [&str; 5] = [
    "metadata.annotations",
    "metadata.labels",
    "spec.restartPolicy",
    "spec.schedulerName",
    "status.phase",
];
const RESOURCE_FIELDS: [&str; 6] = [
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const BYTE_DIVISORS: [&str; 13] = [
    "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei",
];

pub(super) fn variable(variable: &Field) {
    variable.get("name").check_required(names::env_name);
    let Some(source) = variable.find("valueFrom") else {
        return;
    };
    if let Some(reference) = source.find("fieldRef") {
        field_reference(&reference, &ENV_FIELDS);
    }
    source.if_set("resourceFieldRef", resource_reference);
    for reference in source.find_all(&["configMapKeyRef", "secretKeyRef"]) {
        reference.get("name").check(names::dns_subdomain);
        reference.get("key").check_required(names::config_key);
    }
    let problem = match source.len() {
        0 => {
            "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`"
        }
        _ if variable.has("value") => "may not be specified when `value` is not empty",
        1 => return,
        _ => "may not have more than one field specified at a time",
    };
    source.invalid_value("", problem);
}

/// An item of `envFrom`.
pub(super) fn source(source: &Field) {
    source.get("prefix").check_optional(names::env_name);
    let references: Vec<_> = source.find_all(&["configMapRef", "secretRef"]).collect();
    for reference in &references {
        reference
            .get("name")
            .check_required(names::prefix_of(names::dns_subdomain));
    }
    match references.len() {
        0 => source
            .on_parent()
            .invalid_value("", "must specify one of: `configMapRef` or `secretRef`"),
        1 => {}
        _ => source
            .on_parent()
            .invalid_value("", "may not have more than one field specified at a time"),
    }
}

pub(super) fn field_reference(reference: &Field, supported: &[&str]) {
    let path = reference.get("fieldPath");
    if !path.require() {
        return;
    }
    let cannot_convert = |why: &str, what: &str| {
        path.invalid(format_args!("error converting fieldPath: {why}: {what}"))
    };
    if reference.text("apiVersion") != "v1" {
        return cannot_convert("unsupported pod version", reference.text("apiVersion"));
    }
    // A path may have a subscript, as in `metadata.labels['app']`.
    match path
        .str()
        .strip_suffix("']")
        .and_then(|rest| rest.split_once("['"))
        .filter(|(map, _)| !map.is_empty())
    {
        Some(("metadata.annotations", key)) => {
            reference.check_text(&key.to_lowercase(), names::qualified_name)
        }
        Some(("metadata.labels", key)) => reference.check_text(key, names::qualified_name),
        Some(_) => cannot_convert("field label does not support subscript", path.str()),
        None if path.str() == "spec.host" => path.with(&"spec.nodeName".into()).one_of(supported),
        None if OTHER_FIELDS.contains(&path.str()) || ENV_FIELDS.contains(&path.str()) => {
            path.one_of(supported)
        }
        None => cannot_convert("field label not supported", path.str()),
    }
}

pub(super) fn resource_reference(reference: &Field) {
    let resource = reference.get("resource");
    let name = resource
        .str()
        .strip_prefix("limits.")
        .or_else(|| resource.str().strip_prefix("requests."));
    let is_huge_pages = name.is_some_and(|name| name.starts_with("hugepages-"));
    if !is_huge_pages {
        resource.required_one_of(&RESOURCE_FIELDS);
    }
    let (divisors, noun): (&[&str], _) = match name {
        Some("cpu") => (&["1m", "1"], "cpu"),
        Some("memory") => (&BYTE_DIVISORS, "memory"),
        Some("ephemeral-storage") => (&BYTE_DIVISORS, "local ephemeral storage"),
        _ if is_huge_pages => (&BYTE_DIVISORS, "hugepages"),
        _ => return,
    };
    let divisor = reference.get("divisor");
    if divisor.str() != "0" && !divisors.contains(&divisor.str()) {
        let listed = divisors.join(if noun == "cpu" { " and " } else { ", " });
        let problem =
            format!("only divisor's values {listed} are supported with the {noun} resource");
        divisor.invalid_value(resource.str(), problem);
    }
}
