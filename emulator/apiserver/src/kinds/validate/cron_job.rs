//! Validates CronJobs.
//!
//! The schedule and the time zone must parse with the code that the controller uses. `job` checks
//! the spec in the template.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/batch/validation/validation.go`.

use kubestage_sim::cron::Schedule;
use serde_json::Value;

use super::workloads::POD_NAMES;
use super::{is_new_generation, job, non_negative};
use crate::field::Field;
use crate::json::Json;

pub(crate) fn cron_job(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    schedule(&spec.get("schedule"));
    non_negative(
        &spec,
        &[
            "startingDeadlineSeconds",
            "successfulJobsHistoryLimit",
            "failedJobsHistoryLimit",
        ],
    );
    spec.if_set("timeZone", time_zone);
    spec.get("concurrencyPolicy")
        .required_one_of(&["Allow", "Forbid", "Replace"]);
    let job = spec.get("jobTemplate.spec");
    job::spec(&job);
    if let Some(selector) = job.find("selector") {
        selector.invalid("`selector` will be auto-generated");
    }
    if job.value.flag("manualSelector") {
        job.get("manualSelector").unsupported(&["nil", "false"]);
    }
    if old.is_none() {
        // The controller adds eleven characters to name a Job, whose name may have 63.
        if object.value.name().len() > 52 {
            object
                .get("metadata.name")
                .invalid("must be no more than 52 characters");
        }
        super::warn_of_odd_name(object, POD_NAMES);
    }
    if is_new_generation(object, old) {
        job::warn(&job);
    }
}

fn schedule(schedule: &Field) {
    if !schedule.require() {
        return;
    }
    if let Err(problem) = Schedule::parse(schedule.str()) {
        schedule.invalid(problem);
    }
    if schedule.str().contains("TZ") {
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead");
    }
}

fn time_zone(zone: &Field) {
    if zone.is_empty() {
        return zone.invalid("timeZone must be nil or non-empty string");
    }
    if zone.str().eq_ignore_ascii_case("Local") {
        zone.invalid(
            "timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones",
        );
    }
    if kubestage_sim::time_zone(zone.str()).is_none() {
        zone.invalid(format_args!("unknown time zone {}", zone.str()));
    }
}
