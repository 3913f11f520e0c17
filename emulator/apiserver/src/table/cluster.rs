//! The cells of nodes, events, quotas, and the kinds that configure the control plane.
//!
//! Each function computes one column that `builtin` names.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{NONE, UNSET, join, plain};
use super::{age, duration};
use crate::json::{Json, NULL};

pub(super) fn node_status(node: &Value, _: Timestamp) -> Value {
    let ready = match node.condition("Ready").text("status") {
        "True" => "Ready",
        "" => "Unknown",
        _ => "NotReady",
    };
    join(
        [ready].into_iter().chain(
            node.flag("spec.unschedulable")
                .then_some("SchedulingDisabled"),
        ),
        "",
    )
}

pub(super) fn node_roles(node: &Value, _: Timestamp) -> Value {
    let roles = node
        .entries("metadata.labels")
        .filter_map(|(key, value)| match key.as_str() {
            "kubernetes.io/role" => value.as_str(),
            key => key.strip_prefix("node-role.kubernetes.io/"),
        });
    join(
        roles
            .filter(|role| !role.is_empty())
            .collect::<BTreeSet<_>>()
            .into_iter(),
        NONE,
    )
}

pub(super) fn node_address(node: &Value, of_type: &str) -> Value {
    let address = node
        .list("status.addresses")
        .iter()
        .find(|address| address["type"] == of_type);
    address
        .map_or(NONE, |address| address.text("address"))
        .into()
}

fn first_of<'a>(object: &'a Value, paths: &[&str]) -> &'a Value {
    paths
        .iter()
        .map(|path| object.at(path))
        .find(|value| !value.is_null() && *value != "")
        .unwrap_or(&NULL)
}

pub(super) fn first_seen(event: &Value, now: Timestamp) -> Value {
    age(first_of(event, &["firstTimestamp", "eventTime"]), now).into()
}

pub(super) fn last_seen(event: &Value, now: Timestamp) -> Value {
    age(
        first_of(
            event,
            &[
                "series.lastObservedTime",
                "lastTimestamp",
                "firstTimestamp",
                "eventTime",
            ],
        ),
        now,
    )
    .into()
}

pub(super) fn event_count(event: &Value, _: Timestamp) -> Value {
    first_of(event, &["series.count", "count"])
        .as_i64()
        .unwrap_or(1)
        .into()
}

pub(super) fn event_object(event: &Value, _: Timestamp) -> Value {
    let object = &event["involvedObject"];
    format!(
        "{}/{}",
        object.text("kind").to_lowercase(),
        object.text("name")
    )
    .trim_end_matches('/')
    .into()
}

pub(super) fn event_source(event: &Value, _: Timestamp) -> Value {
    let parts = [
        ["source.component", "reportingComponent"],
        ["source.host", "reportingInstance"],
    ];
    parts
        .map(|paths| first_of(event, &paths).text(""))
        .join(", ")
        .trim_end_matches(", ")
        .into()
}

pub(super) fn quota_usage(quota: &Value, limits: bool) -> Value {
    let entries = quota
        .entries("status.hard")
        .filter(|(name, _)| name.starts_with("limits.") == limits);
    let entries = entries.map(|(name, hard)| {
        format!(
            "{name}: {}/{}",
            plain(&quota["status"]["used"][name]),
            plain(hard)
        )
    });
    entries.collect::<Vec<_>>().join(", ").into()
}

pub(super) fn subjects(binding: &Value, kind: &str) -> Value {
    let names = binding
        .list("subjects")
        .iter()
        .filter(|subject| subject["kind"] == kind)
        .map(|subject| match kind {
            "ServiceAccount" => format!("{}/{}", subject.text("namespace"), subject.text("name")),
            _ => subject.text("name").to_owned(),
        });
    names.collect::<Vec<_>>().join(", ").into()
}

pub(super) fn requested_duration(request: &Value, _: Timestamp) -> Value {
    request
        .at("spec.expirationSeconds")
        .as_i64()
        .map_or(NONE.into(), |seconds| duration(seconds).into())
}

pub(super) fn request_condition(request: &Value, _: Timestamp) -> Value {
    let has = |of_type: &&str| !request.condition(of_type).is_null();
    let decision = ["Denied", "Approved"]
        .into_iter()
        .find(has)
        .unwrap_or("Pending");
    let issued = request.has("status.certificate").then_some("Issued");
    join(
        [decision]
            .into_iter()
            .chain(Some("Failed").filter(has))
            .chain(issued),
        "",
    )
}

pub(super) fn component_health(component: &Value, _: Timestamp) -> Value {
    if component["conditions"][0]["status"] == "True" {
        "Healthy"
    } else {
        "Unhealthy"
    }
    .into()
}

pub(super) fn api_backend(api_service: &Value, _: Timestamp) -> Value {
    let Some(service) = api_service["spec"].get("service") else {
        return "Local".into();
    };
    format!("{}/{}", service.text("namespace"), service.text("name")).into()
}

pub(super) fn api_availability(api_service: &Value, _: Timestamp) -> Value {
    let condition = api_service.condition("Available");
    match (
        condition["status"].as_str().unwrap_or("Unknown"),
        condition.text("reason"),
    ) {
        (status @ "True", _) | (status, "") => status.into(),
        (status, reason) => format!("{status} ({reason})").into(),
    }
}

pub(super) fn param_kind(policy: &Value, _: Timestamp) -> Value {
    let Some(kind) = policy["spec"].get("paramKind") else {
        return UNSET.into();
    };
    format!("{}/{}", kind.text("apiVersion"), kind.text("kind")).into()
}

pub(super) fn param_ref(binding: &Value, _: Timestamp) -> Value {
    let reference = binding.at("spec.paramRef");
    match (reference["name"].as_str(), reference.get("selector")) {
        (Some(name), _) => {
            format!("{}/{name}", reference["namespace"].as_str().unwrap_or("*")).into()
        }
        (None, Some(selector)) => selector_as_go(selector).into(),
        (None, None) => UNSET.into(),
    }
}

/// This one column shows a selector as Go prints the struct.
fn selector_as_go(selector: &Value) -> String {
    let labels: String = selector
        .entries("matchLabels")
        .map(|(key, value)| format!("{key}: {},", value.text("")))
        .collect();
    let terms = selector.list("matchExpressions").iter().map(|term| {
        let values = term.texts("values").collect::<Vec<_>>().join(" ");
        format!(
            "LabelSelectorRequirement{{Key:{},Operator:{},Values:[{values}],}},",
            term.text("key"),
            term.text("operator")
        )
    });
    let terms: String = terms.collect();
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},MatchExpressions:[]LabelSelectorRequirement{{{terms}}},}}"
    )
}
