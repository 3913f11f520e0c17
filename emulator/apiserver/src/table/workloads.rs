//! The cells of Jobs, autoscalers and revisions.
//!
//! Each function computes one column that `builtin` names.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::{NONE, abridged};
use super::{age, duration};
use crate::json::Json;
use crate::registry::split_api_version;
use crate::status::Subject;

pub(super) fn job_status(job: &Value, _: Timestamp) -> Value {
    let holds = |of_type: &&str| job.condition(of_type)["status"] == "True";
    let ended = ["Complete", "Failed"].into_iter().find(holds);
    let terminating = job.is_terminating().then_some("Terminating");
    let interim = ["Suspended", "FailureTarget", "SuccessCriteriaMet"]
        .into_iter()
        .find(holds);
    ended
        .or(terminating)
        .or(interim)
        .unwrap_or("Running")
        .into()
}

pub(super) fn job_completions(job: &Value, _: Timestamp) -> Value {
    let succeeded = job.int("status.succeeded");
    match (
        job.at("spec.completions").as_i64(),
        job.int("spec.parallelism"),
    ) {
        (Some(wanted), _) => format!("{succeeded}/{wanted}"),
        (None, parallelism @ 2..) => format!("{succeeded}/1 of {parallelism}"),
        (None, _) => format!("{succeeded}/1"),
    }
    .into()
}

pub(super) fn job_duration(job: &Value, now: Timestamp) -> Value {
    let time = |path| job.text(path).parse::<Timestamp>().ok();
    let end = time("status.completionTime").unwrap_or(now);
    time("status.startTime")
        .map(|start| duration(end.as_second() - start.as_second()))
        .unwrap_or_default()
        .into()
}

pub(super) fn suspended(cron_job: &Value, _: Timestamp) -> Value {
    if cron_job.flag("spec.suspend") {
        "True"
    } else {
        "False"
    }
    .into()
}

pub(super) fn last_schedule(cron_job: &Value, now: Timestamp) -> Value {
    cron_job["status"]
        .get("lastScheduleTime")
        .map_or(NONE.into(), |time| age(time, now).into())
}

pub(super) fn revision_owner(revision: &Value, _: Timestamp) -> Value {
    let Some(owner) = revision
        .list("metadata.ownerReferences")
        .iter()
        .find(|owner| owner.flag("controller"))
    else {
        return NONE.into();
    };
    let kind = Subject::new(
        split_api_version(owner.text("apiVersion")).0,
        owner.text("kind"),
        "",
    )
    .qualified();
    format!("{}/{}", kind.to_lowercase(), owner.text("name")).into()
}

/// Each metric's reading and target. A metric and its reading have the same index in their lists.
pub(super) fn autoscaler_targets(autoscaler: &Value, _: Timestamp) -> Value {
    let readings = autoscaler.at("status.currentMetrics");
    let metrics = autoscaler.list("spec.metrics").iter().enumerate();
    abridged(
        &Vec::from_iter(metrics.map(|(place, metric)| target(metric, &readings[place]))),
        2,
        ", ",
        NONE,
    )
}

fn target(metric: &Value, reading: &Value) -> String {
    let source = match metric.text("type") {
        "Resource" => "resource",
        "ContainerResource" => "containerResource",
        "Pods" => "pods",
        "Object" => "object",
        "External" => "external",
        _ => return "<unknown type>".to_owned(),
    };
    let is_resource = matches!(source, "resource" | "containerResource");
    let measure = match metric[source].has("target.averageValue") {
        true => "averageValue",
        false if is_resource => "averageUtilization",
        false => "value",
    };
    let show = |side: &Value, fallback: &str| match &side[measure] {
        Value::Number(percent) => format!("{percent}%"),
        amount => amount.as_str().unwrap_or(fallback).to_owned(),
    };
    let pair = format!(
        "{}/{}",
        show(&reading[source]["current"], "<unknown>"),
        show(&metric[source]["target"], "<auto>")
    );
    match source {
        _ if is_resource => format!("{}: {pair}", metric[source].text("name")),
        "object" | "external" if measure == "averageValue" => format!("{pair} (avg)"),
        _ => pair,
    }
}
