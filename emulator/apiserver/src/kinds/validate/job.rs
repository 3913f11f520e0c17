//! Validates a Job's spec, which a CronJob's template shares.
//!
//! Unless its selector is manual, a Job must have the labels and the selector that the server
//! generated. Most of the spec is immutable. `job_status` checks the status.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/batch/validation/validation.go`.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::workloads::{POD_NAMES, matches_template};
use super::{
    CONDITION_STATUSES, domain_prefixed_path, is_new_generation, non_negative, passes, pod, repeats,
};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;
use crate::selector::LabelSelector;

/// Above this many completions, the list of failed indexes has to be kept short.
const MANY_COMPLETIONS: i64 = 100_000;
const COUNTS: [&str; 7] = [
    "parallelism",
    "completions",
    "activeDeadlineSeconds",
    "backoffLimit",
    "ttlSecondsAfterFinished",
    "backoffLimitPerIndex",
    "maxFailedIndexes",
];

/// Why a text such as `1,3-5` is not a list of indexes.
#[derive(Debug, thiserror::Error)]
pub(super) enum IndexError {
    #[error(
        "the fragment {0:?} violates the requirement that an index interval can have at most two parts separated by '-'"
    )]
    Parts(String),
    #[error("cannot convert string to integer for index: {0:?}")]
    Number(String),
    #[error("too large index: {0:?}")]
    TooLarge(String),
    #[error("non-increasing order, previous: {0}, current: {1}")]
    Order(i64, i64),
}

/// Reads a list such as `1,3-5`, whose indexes must rise and stay below `completions`.
pub(super) fn parse_indexes(
    text: &str,
    completions: i64,
) -> Result<Vec<RangeInclusive<i64>>, IndexError> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let index = |text: &str| match text.parse::<i64>() {
        Ok(index) if index < completions => Ok(index),
        Ok(_) => Err(IndexError::TooLarge(text.to_owned())),
        Err(_) => Err(IndexError::Number(text.to_owned())),
    };
    let increasing = |low: i64, high: i64| {
        if low < high {
            Ok(())
        } else {
            Err(IndexError::Order(low, high))
        }
    };
    let mut intervals: Vec<RangeInclusive<i64>> = Vec::new();
    for fragment in text.split(',') {
        let interval = match fragment.split('-').collect::<Vec<_>>()[..] {
            [only] => index(only)?..=index(only)?,
            [first, last] => {
                let first = index(first)?;
                let last = index(last)?;
                increasing(first, last)?;
                first..=last
            }
            _ => return Err(IndexError::Parts(fragment.to_owned())),
        };
        if let Some(previous) = intervals.last() {
            increasing(*previous.end(), *interval.start())?;
        }
        intervals.push(interval);
    }
    Ok(intervals)
}

pub(crate) fn job(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let selector = spec.get("selector");
    let is_readable = passes(&selector, meta::label_selector);
    if !spec.value.flag("manualSelector") && selector.is_set() {
        generated_selector(object, old, is_readable);
    }
    self::spec(&spec);
    selector.require();
    if is_readable {
        matches_template(selector.value, &spec.get("template"));
    }
    let completions = spec.value.int("completions");
    let longest_hostname = format!("{}-{}", object.value.name(), completions - 1);
    if spec.text("completionMode") == "Indexed"
        && completions > 0
        && !names::dns_label(&longest_hostname).is_empty()
    {
        let problem =
            format!("will not able to create pod with invalid DNS label: {longest_hostname}");
        object.get("metadata.name").invalid(problem);
    }
    match old {
        Some(old) => update(&spec, old),
        None => super::warn_of_odd_name(object, POD_NAMES),
    }
    if is_new_generation(object, old) {
        warn(&spec);
    }
}

/// Unless its selector is manual, a Job selects its pods by labels that the server has added.
fn generated_selector(object: &Field, old: Option<&Value>, is_readable: bool) {
    let labels = object.get("spec.template.metadata.labels");
    let mut generated = json!({});
    let has_prefixed = |job: &Value| {
        let keys = [
            "batch.kubernetes.io/controller-uid",
            "batch.kubernetes.io/job-name",
        ];
        keys.iter()
            .all(|key| job.at("spec.template.metadata.labels").get(key).is_some())
    };
    // A Job from before the prefixed labels existed is not required to gain them.
    let prefixes: &[_] = if old.is_none_or(has_prefixed) {
        &["", "batch.kubernetes.io/"]
    } else {
        &[""]
    };
    for prefix in prefixes {
        for (name, expected) in [
            ("controller-uid", object.text("metadata.uid")),
            ("job-name", object.value.name()),
        ] {
            let key = format!("{prefix}{name}");
            match labels.key(&key) {
                label if !label.is_set() => label.required(format_args!("must be '{expected}'")),
                label if label.str() != expected => label
                    .with(labels.value)
                    .invalid(format_args!("must be '{expected}'")),
                _ => {}
            }
            generated["metadata"]["labels"][key] = expected.into();
        }
    }
    let selector = object.get("spec.selector");
    if is_readable && !LabelSelector::from_json(selector.value).selects(&generated) {
        selector.invalid("`selector` not auto-generated");
    }
}

/// What a Job and a CronJob's template have in common.
pub(super) fn spec(spec: &Field) {
    non_negative(spec, &COUNTS);
    if spec.has("maxFailedIndexes") {
        spec.get("backoffLimitPerIndex")
            .require_because("when maxFailedIndexes is specified");
    }
    if let Some(manager) = spec.find("managedBy") {
        domain_prefixed_path(&manager);
        manager.at_most_bytes(63);
    }
    let mode = spec.get("completionMode");
    mode.optional_one_of(&["NonIndexed", "Indexed"]);
    if mode.str() == "Indexed" {
        indexed(spec);
    } else {
        if !mode.is_set() || mode.str() == "NonIndexed" {
            for field in spec.find_all(&["backoffLimitPerIndex", "maxFailedIndexes"]) {
                field.invalid("requires indexed completion mode");
            }
        }
        spec.if_set("successPolicy", |policy| {
            policy.invalid("requires indexed completion mode")
        });
    }
    let has_policy = spec.has("podFailurePolicy");
    spec.get("podFailurePolicy.rules").at_most_items(20);
    spec.each("podFailurePolicy.rules", |rule| {
        failure_rule(rule, spec.value)
    });
    let replacements: &[_] = if has_policy {
        &["Failed"]
    } else {
        &["Failed", "TerminatingOrFailed"]
    };
    spec.get("podReplacementPolicy")
        .optional_one_of(replacements);
    pod::template(&spec.get("template"));
    match spec.get("template.spec.restartPolicy") {
        policy if policy.str() == "Always" => {
            policy.required(r#"valid values: "OnFailure", "Never""#)
        }
        policy if policy.str() == "OnFailure" && has_policy => {
            policy.invalid(r#"only "Never" is supported when podFailurePolicy is specified"#);
        }
        policy => policy.one_of(&["OnFailure", "Never"]),
    }
}

pub(super) fn warn(spec: &Field) {
    let is_vast =
        spec.value.int("completions") > MANY_COMPLETIONS && spec.value.int("parallelism") > 10_000;
    if spec.text("completionMode") == "Indexed" && is_vast {
        spec.warn(
            "In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, \
             Kubernetes might not be able to track completedIndexes when a big number of indexes fail",
        );
    }
    pod::warn_of_template(&spec.get("template"));
}

fn indexed(spec: &Field) {
    let completions = spec.get("completions");
    let parallelism = spec.get("parallelism");
    let failures = spec.get("maxFailedIndexes");
    completions.require_because("when completion mode is Indexed");
    parallelism.at_most(
        100_000,
        "must be less than or equal to 100000 when completion mode is Indexed",
    );
    if completions.is_set() && failures.is_set() {
        failures.at_most(
            completions.int(),
            "must be less than or equal to completions",
        );
    }
    failures.at_most(100_000, "must be less than or equal to 100000");
    if completions.int() > MANY_COMPLETIONS && spec.has("backoffLimitPerIndex") {
        failures.require_because("must be specified when completions is above 100000");
        let problem = "must be less than or equal to 10000 when completions are above 100000 and used with backoff limit per index";
        parallelism.at_most(10_000, problem);
        failures.at_most(10_000, problem);
    }
    if spec.has("successPolicy") {
        let rules = spec.get("successPolicy.rules");
        rules.require_because(
            "at least one rules must be specified when the successPolicy is specified",
        );
        rules.at_most_items(20);
        for rule in rules.items() {
            success_rule(&rule, completions.int());
        }
    }
}

fn success_rule(rule: &Field, completions: i64) {
    if rule.is_empty() {
        rule.required("at least one of succeededCount or succeededIndexes must be specified");
    }
    let indexes = rule.get("succeededIndexes");
    indexes.at_most_bytes(64 << 10);
    let intervals = match parse_indexes(indexes.str(), completions) {
        Ok(intervals) => intervals,
        Err(cause) => {
            indexes.invalid(format_args!("error parsing succeededIndexes: {cause}"));
            Vec::new()
        }
    };
    let Some(count) = rule.find("succeededCount") else {
        return;
    };
    let at_most = |highest: i64, what: &str| {
        count.at_most(
            highest,
            format_args!("must be less than or equal to {highest} (the number of {what})"),
        );
    };
    count.non_negative();
    at_most(completions, "specified completions");
    if indexes.is_set() {
        let listed = intervals
            .iter()
            .map(|interval| interval.end() - interval.start() + 1)
            .sum();
        at_most(listed, "indexes in the specified succeededIndexes field");
    }
}

/// Requires one of `supported`. The error for a missing value lists them too.
fn choice(field: &Field, supported: &[&str]) {
    if field.is_empty() {
        field.required(format_args!(
            "valid values: [\"{}\"]",
            supported.join("\" \"")
        ));
    } else {
        field.one_of(supported);
    }
}

fn failure_rule(rule: &Field, spec: &Value) {
    let action = rule.get("action");
    choice(&action, &["Count", "FailIndex", "FailJob", "Ignore"]);
    if action.str() == "FailIndex" && !spec.has("backoffLimitPerIndex") {
        action.invalid("requires the backoffLimitPerIndex to be set");
    }
    if let Some(requirement) = rule.find("onExitCodes") {
        exit_codes(&requirement, &spec["template"]["spec"]);
    }
    rule.get("onPodConditions").at_most_items(20);
    rule.each("onPodConditions", |pattern| {
        pattern.get("type").check(names::qualified_name);
        choice(&pattern.get("status"), &CONDITION_STATUSES);
    });
    match (rule.has("onExitCodes"), rule.has("onPodConditions")) {
        (true, true) => {
            rule.refuse("specifying both OnExitCodes and OnPodConditions is not supported")
        }
        (false, false) => {
            rule.refuse("specifying one of OnExitCodes and OnPodConditions is required")
        }
        _ => {}
    }
}

fn exit_codes(requirement: &Field, pod_spec: &Value) {
    choice(&requirement.get("operator"), &["In", "NotIn"]);
    if let Some(name) = requirement.find("containerName") {
        let mut containers = pod_spec
            .list("containers")
            .iter()
            .chain(pod_spec.list("initContainers"));
        if !containers.any(|container| container["name"] == *name.value) {
            name.invalid("must be one of the container or initContainer names in the pod template");
        }
    }
    let codes = requirement.get("values");
    if codes.is_empty() {
        codes.invalid("at least one value is required");
    }
    codes.at_most_items(255);
    for zero in codes
        .items()
        .filter(|code| code.int() == 0 && requirement.text("operator") == "In")
    {
        zero.invalid("must not be 0 for the In operator");
    }
    for code in repeats(&codes, Value::as_i64) {
        code.duplicate();
    }
    if !codes.items().is_sorted_by_key(|code| code.int()) {
        codes.invalid("must be ordered");
    }
}

fn update(spec: &Field, old: &Value) {
    let completions = spec.get("completions");
    let mut former = old["spec"].clone();
    if spec.text("completionMode") != "Indexed" {
        spec.immutable("completions", &former);
    } else if completions.is_set()
        && *completions.value != former["completions"]
        && *completions.value != spec.value["parallelism"]
    {
        completions.invalid("can only be modified in tandem with spec.parallelism");
    }
    // A suspended Job that has never started may still change where its pods will run.
    if former.flag("suspend") && !old.has("status.startTime") {
        let template = &spec.value["template"];
        let placement = [
            "metadata.labels",
            "metadata.annotations",
            "spec.nodeSelector",
            "spec.tolerations",
            "spec.schedulingGates",
        ];
        for path in placement {
            former["template"].copy_from(template, path);
        }
        if template.has("spec.affinity") {
            former.set_default("template.spec.affinity", json!({}));
        }
        pod::update::restore_node_affinity(&mut former["template"]["spec"], &template["spec"]);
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
