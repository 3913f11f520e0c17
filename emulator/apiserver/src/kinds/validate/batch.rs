//! Jobs and cron jobs.

use serde_json::Value;

use super::workloads::matches_template;
use super::{cron, non_negative, pod};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

fn job_spec(spec: &Field) {
    let counts = [
        "parallelism",
        "completions",
        "activeDeadlineSeconds",
        "backoffLimit",
        "ttlSecondsAfterFinished",
        "backoffLimitPerIndex",
    ];
    non_negative(spec, &counts);
    spec.get("completionMode").optional_one_of(&["NonIndexed", "Indexed"]);
    if spec.text("completionMode") != "Indexed" {
        let indexed_only =
            ["backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"].into_iter().filter_map(|key| spec.find(key));
        indexed_only.for_each(|field| field.invalid("requires indexed completion mode"));
    } else if !spec.has("completions") {
        spec.get("completions").required("when completion mode is Indexed");
    }
    if let Some(manager) = spec.find("managedBy").filter(|manager| !manager.str().contains('/')) {
        manager.invalid("must be a domain-prefixed path (such as \"acme.io/foo\")");
    }
    let has_policy = spec.has("podFailurePolicy");
    spec.get("podReplacementPolicy").optional_one_of(if has_policy {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    });
    spec.each("podFailurePolicy.rules", |rule| {
        rule.get("action").one_of(&["Count", "FailIndex", "FailJob", "Ignore"]);
        match (rule.has("onExitCodes"), rule.has("onPodConditions")) {
            (true, true) => rule.invalid("specifying both OnExitCodes and OnPodConditions is not supported"),
            (false, false) => rule.invalid("specifying one of OnExitCodes and OnPodConditions is required"),
            _ => {}
        }
    });
    pod::template_spec(&spec.get("template"));
    match spec.get("template.spec.restartPolicy") {
        policy if policy.str() == "Always" => policy.required(r#"valid values: "OnFailure", "Never""#),
        policy if policy.str() == "OnFailure" && has_policy => {
            policy.invalid(r#"only "Never" is supported when podFailurePolicy is specified"#)
        }
        policy => policy.one_of(&["OnFailure", "Never"]),
    }
}

pub(crate) fn job(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let (selector, template) = (spec.get("selector"), spec.get("template"));
    job_spec(&spec);
    selector.require();
    meta::label_selector(&selector);
    matches_template(selector.value, &template);
    let Some(old) = old.map(|old| &old["spec"]) else {
        super::warn_of_odd_name(object, "Pod names and hostnames");
        let generated = |(key, _): (&String, _)| key.ends_with("controller-uid") || key.ends_with("job-name");
        if !spec.value.flag("manualSelector") && !selector.value.entries("matchLabels").all(generated) {
            selector.invalid("`selector` not auto-generated");
        }
        return;
    };
    if spec.text("completionMode") != "Indexed" {
        spec.immutable("completions", old);
    } else if spec.value["completions"] != old["completions"] && spec.value["completions"] != spec.value["parallelism"]
    {
        spec.get("completions").invalid("can only be modified in tandem with spec.parallelism");
    }
    // A job that has never started may still be told where to run.
    let mut former = old.clone();
    if old.flag("suspend") && !object.has("status.startTime") {
        for path in [
            "metadata.labels",
            "metadata.annotations",
            "spec.nodeSelector",
            "spec.tolerations",
            "spec.schedulingGates",
            "spec.affinity",
        ] {
            former["template"].copy_from(template.value, path);
        }
    }
    for key in [
        "selector",
        "template",
        "completionMode",
        "podFailurePolicy",
        "backoffLimitPerIndex",
        "managedBy",
        "successPolicy",
    ] {
        spec.immutable(key, &former);
    }
}

pub(crate) fn job_status(object: &Field, old: &Value) {
    let status = object.get("status");
    non_negative(&status, &["active", "succeeded", "failed", "ready", "terminating"]);
    if status.value == &old["status"] {
        return;
    }
    let holds = |job: &Value, of_type| job.condition(of_type)["status"] == "True";
    let (complete, failed, conditions) =
        (holds(object.value, "Complete"), holds(object.value, "Failed"), status.get("conditions"));
    let refusals = [
        (complete && failed, "cannot set Complete=True and Failed=true conditions"),
        (
            failed && !holds(object.value, "FailureTarget"),
            "cannot set Failed=True condition without the FailureTarget=true condition",
        ),
        (
            complete && !holds(object.value, "SuccessCriteriaMet"),
            "cannot set Complete=True condition without the SuccessCriteriaMet=true condition",
        ),
        (holds(old, "Complete") && !complete, "cannot disable the terminal Complete=True condition"),
        (holds(old, "Failed") && !failed, "cannot disable the terminal Failed=True condition"),
    ];
    for (_, refusal) in refusals.iter().filter(|(applies, _)| *applies) {
        conditions.error(crate::field::Reason::Invalid, None, refusal);
    }
    match (complete, status.get("completionTime")) {
        (true, time) if !time.is_set() => time.required("completionTime is required for Complete jobs"),
        (false, time) if time.is_set() => {
            time.invalid("cannot set completionTime when there is no Complete=True condition")
        }
        _ => {}
    }
    if (complete || failed) && status.value.int("active") > 0 {
        status.get("active").invalid("active>0 is invalid for finished job");
    }
    if (complete || failed) && !status.has("startTime") && object.value.at("spec.completions") != 0 {
        status.get("startTime").required("startTime is required for finished job");
    }
    if status.value.int("ready") > status.value.int("active") {
        status.get("ready").invalid("cannot set more ready pods than active");
    }
    for key in ["failed", "succeeded"].into_iter().filter(|key| status.value.int(key) < old["status"].int(key)) {
        status.get(key).invalid_value(status.value.int(key), format_args!("cannot decrease the {key} counter"));
    }
}

pub(crate) fn cron_job(object: &Field, old: Option<&Value>) {
    let (spec, schedule) = (object.get("spec"), object.get("spec.schedule"));
    if schedule.require() {
        schedule.check(|text| cron::check(text).err().into_iter().collect());
    }
    if schedule.str().contains("TZ") && old.is_none() {
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    }
    non_negative(&spec, &["startingDeadlineSeconds", "successfulJobsHistoryLimit", "failedJobsHistoryLimit"]);
    let areas = [
        "Africa",
        "America",
        "Antarctica",
        "Arctic",
        "Asia",
        "Atlantic",
        "Australia",
        "Etc",
        "Europe",
        "Indian",
        "Pacific",
        "US",
    ];
    let is_plausible =
        |zone: &str| zone.split_once('/').map_or(zone == zone.to_uppercase(), |(area, _)| areas.contains(&area));
    match spec.get("timeZone") {
        zone if zone.is_set() && zone.is_empty() => zone.invalid("timeZone must be nil or non-empty string"),
        zone if zone.str() == "Local" => {
            zone.invalid("timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones")
        }
        zone if !is_plausible(zone.str()) => zone.invalid(format_args!("unknown time zone {}", zone.str())),
        _ => {}
    }
    spec.get("concurrencyPolicy").required_one_of(&["Allow", "Forbid", "Replace"]);
    let job = spec.get("jobTemplate.spec");
    job_spec(&job);
    job.find("selector").inspect(|selector| selector.invalid("`selector` will be auto-generated"));
    if old.is_none() {
        super::warn_of_odd_name(object, "Pod names and hostnames");
    }
    let name = object.get("metadata.name");
    if name.len() > 52 && old.is_none() && names::dns_subdomain(name.str()).is_empty() {
        name.invalid("must be no more than 52 characters");
    }
}
