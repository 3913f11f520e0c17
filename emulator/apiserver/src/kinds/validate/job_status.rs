//! Validates a Job's status.
//!
//! Another controller may manage a Job, so the server holds every writer to the life cycle of
//! Kubernetes' own. Most rules are checked only when a field that they are about changes.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/batch/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/registry/batch/job/strategy.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::job::parse_indexes;
use super::non_negative;
use crate::field::Field;
use crate::json::Json;

/// The conditions that say how a Job ends.
#[derive(Clone, Copy)]
struct Outcome {
    complete: bool,
    failed: bool,
    will_succeed: bool,
    will_fail: bool,
}

impl Outcome {
    fn of(job: &Value) -> Self {
        Self {
            complete: has_condition(job, "Complete", "True"),
            failed: has_condition(job, "Failed", "True"),
            will_succeed: has_condition(job, "SuccessCriteriaMet", "True"),
            will_fail: has_condition(job, "FailureTarget", "True"),
        }
    }

    fn is_finished(self) -> bool {
        self.complete || self.failed
    }
}

fn has_condition(job: &Value, of_type: &str, status: &str) -> bool {
    job.list("status.conditions")
        .iter()
        .any(|condition| condition["type"] == of_type && condition["status"] == status)
}

/// One update of a Job's status.
struct Change<'a> {
    status: Field<'a>,
    spec: &'a Value,
    old_status: &'a Value,
    now: Outcome,
    before: Outcome,
    is_resuming: bool,
}

pub(crate) fn validate(object: &Field, old: &Value) {
    let change = Change {
        status: object.get("status"),
        spec: &object.value["spec"],
        old_status: &old["status"],
        now: Outcome::of(object.value),
        before: Outcome::of(old),
        is_resuming: has_condition(old, "Suspended", "True")
            && has_condition(object.value, "Suspended", "False"),
    };
    change.counts();
    change.conditions();
    change.times();
    change.indexes();
}

impl Change<'_> {
    fn touches(&self, key: &str) -> bool {
        self.status.value[key] != self.old_status[key]
    }

    /// Whether the Job is finished, and this update either finishes it or changes `key`.
    fn is_finished_with_new(&self, key: &str) -> bool {
        self.now.is_finished() && (!self.before.is_finished() || self.touches(key))
    }

    fn counts(&self) {
        let status = &self.status;
        non_negative(
            status,
            &["active", "succeeded", "failed", "ready", "terminating"],
        );
        let uncounted = status.get("uncountedTerminatedPods");
        let mut seen = BTreeSet::new();
        for list in uncounted.find_all(&["succeeded", "failed"]) {
            for uid in list.items() {
                if uid.is_empty() {
                    uid.invalid("must not be empty");
                } else if !seen.insert(uid.str().to_owned()) {
                    uid.duplicate();
                }
            }
        }
        if self.is_finished_with_new("uncountedTerminatedPods") && !uncounted.is_empty() {
            uncounted.invalid("must be empty for finished job");
        }
        for key in ["active", "terminating"]
            .into_iter()
            .filter(|key| self.is_finished_with_new(key))
        {
            status
                .get(key)
                .at_most(0, format_args!("{key}>0 is invalid for finished job"));
        }
        if status.has("ready") && (self.touches("ready") || self.touches("active")) {
            status.get("ready").at_most(
                status.value.int("active"),
                "cannot set more ready pods than active",
            );
        }
        status.get("failed").at_least(
            self.old_status.int("failed"),
            "cannot decrease the failed counter",
        );
        // An elastic Job loses successes when it is scaled down.
        let is_elastic = self.spec["completionMode"] == "Indexed"
            && self.spec["completions"] == self.spec["parallelism"];
        if !is_elastic {
            status.get("succeeded").at_least(
                self.old_status.int("succeeded"),
                "cannot decrease the succeeded counter",
            );
        }
    }

    fn conditions(&self) {
        let Self { now, before, .. } = *self;
        let newly_complete = now.complete && !before.complete;
        let refusals = [
            (
                now.complete && now.failed && !(before.complete && before.failed),
                "cannot set Complete=True and Failed=true conditions",
            ),
            (
                now.complete && now.will_fail && !(before.complete && before.will_fail),
                "cannot set Complete=True and FailureTarget=true conditions",
            ),
            (
                now.failed && !now.will_fail && (!before.failed || self.touches("failedIndexes")),
                "cannot set Failed=True condition without the FailureTarget=true condition",
            ),
            (
                now.complete && !now.will_succeed && (newly_complete || before.will_succeed),
                "cannot set Complete=True condition without the SuccessCriteriaMet=true condition",
            ),
            (
                now.will_succeed && now.failed,
                "cannot set SuccessCriteriaMet=True and Failed=true conditions",
            ),
            (
                now.will_succeed && now.will_fail,
                "cannot set SuccessCriteriaMet=True and FailureTarget=true conditions",
            ),
            (
                self.spec.has("successPolicy") && now.complete && !now.will_succeed,
                "cannot set Complete=True for Job with SuccessPolicy unless SuccessCriteriaMet=True",
            ),
            (
                before.failed && !now.failed,
                "cannot disable the terminal Failed=True condition",
            ),
            (
                before.complete && !now.complete,
                "cannot disable the terminal Complete=True condition",
            ),
            (
                before.will_fail && !now.will_fail,
                "cannot disable the terminal FailureTarget=True condition",
            ),
            (
                before.will_succeed && !now.will_succeed,
                "cannot disable the SuccessCriteriaMet=True condition",
            ),
            (
                before.complete && !before.will_succeed && now.will_succeed,
                "cannot set SuccessCriteriaMet=True for Job already has Complete=true conditions",
            ),
        ];
        for (_, refusal) in refusals.iter().filter(|(applies, _)| *applies) {
            self.status.get("conditions").refuse(refusal);
        }
    }

    fn times(&self) {
        let start = self.status.get("startTime");
        let end = self.status.get("completionTime");
        if self.now.complete != self.before.complete || self.touches("completionTime") {
            if self.now.complete {
                end.require_because("completionTime is required for Complete jobs");
            } else if end.is_set() {
                end.invalid("cannot set completionTime when there is no Complete=True condition");
            }
        }
        // Decoding has put times in canonical form, so their texts sort as the times do.
        if (self.touches("startTime") || self.touches("completionTime"))
            && end.is_set()
            && end.str() < start.str()
        {
            end.invalid("must be equal to or after `startTime`");
        }
        let has_nothing_to_start = self.spec.flag("suspend") && self.spec["completions"] == 0;
        if self.is_finished_with_new("startTime") && !has_nothing_to_start {
            start.require_because("startTime is required for finished job");
        }
        if end.is_set() && self.old_status.has("completionTime") {
            self.status.immutable("completionTime", self.old_status);
        }
        if self.old_status.has("startTime")
            && self.touches("startTime")
            && !self.spec.flag("suspend")
            && !self.is_resuming
        {
            start.required("startTime cannot be removed for unsuspended job");
        }
    }

    fn indexes(&self) {
        let completed = self.status.get("completedIndexes");
        let failed = self.status.get("failedIndexes");
        let has_limit_per_index = self.spec.has("backoffLimitPerIndex");
        if self.touches("completedIndexes")
            && completed.is_set()
            && self.spec["completionMode"] != "Indexed"
        {
            completed
                .invalid("cannot set non-empty completedIndexes when non-indexed completion mode");
        }
        if self.touches("failedIndexes") && failed.is_set() && !has_limit_per_index {
            failed.invalid("cannot set non-null failedIndexes when backoffLimitPerIndex is null");
        }
        let Some(completions) = self.spec["completions"].as_i64() else {
            return;
        };
        let parse = |key: &str, is_checked: bool| {
            parse_indexes(self.status.text(key), completions).unwrap_or_else(|cause| {
                if is_checked && self.touches(key) {
                    self.status
                        .get(key)
                        .invalid(format_args!("error parsing {key}: {cause}"));
                }
                Vec::new()
            })
        };
        let successes = parse("completedIndexes", true);
        let failures = parse("failedIndexes", has_limit_per_index);
        let overlaps = failures.iter().flat_map(|failure| {
            let touching = successes
                .iter()
                .filter(|each| each.start() <= failure.end() && failure.start() <= each.end());
            touching.map(|success| success.start().max(failure.start()))
        });
        let is_touched = self.touches("completedIndexes") || self.touches("failedIndexes");
        if is_touched && let Some(index) = overlaps.min() {
            failed.invalid(format_args!(
                "failedIndexes and completedIndexes overlap at index: {index}"
            ));
        }
    }
}
