//! Validates Events, in the core group and in `events.k8s.io`.
//!
//! The newer group has stricter rules, and makes most fields immutable. Errors name the fields of a
//! core Event in either group.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/events.go`.

use serde_json::Value;

use crate::field::Field;
use crate::json::Json;
use crate::names;
use crate::versions::EVENT_NAMES;

/// The field of an Event in `events.k8s.io` that has this name in a core Event.
fn by_core_name<'a>(event: &'a Field<'a>, core: &'a str) -> Field<'a> {
    event.get(new_name(core)).renamed(core)
}

fn new_name(core: &str) -> &str {
    EVENT_NAMES
        .iter()
        .find(|(name, _)| *name == core)
        .map_or(core, |(_, new)| new)
}

pub(crate) fn core(event: &Field, _: Option<&Value>) {
    shared(
        event,
        &event.get("involvedObject"),
        &event.get("message"),
        &event.get("reportingComponent"),
    );
}

pub(crate) fn event(event: &Field, old: Option<&Value>) {
    let controller = event.get("reportingController");
    shared(
        event,
        &by_core_name(event, "involvedObject"),
        &by_core_name(event, "message"),
        &controller,
    );
    if let Some(series) = event
        .find("series")
        .filter(|series| old.is_none_or(|old| old["series"] != *series.value))
    {
        if series.value.int("count") < 2 {
            series
                .get("count")
                .invalid_value("", "should be at least 2");
        }
        series.get("lastObservedTime").require();
    }
    // These fields exist only so that a core Event can be read through this group.
    let legacy = ["firstTimestamp", "lastTimestamp", "count", "source"];
    let Some(old) = old else {
        event.get("eventTime").require();
        if !["Normal", "Warning"].contains(&event.text("type")) {
            event.get("type").invalid_value(
                "",
                format_args!("has invalid value: {}", event.text("type")),
            );
        }
        for core in legacy {
            let field = by_core_name(event, core);
            if !field.is_empty() || field.int() != 0 {
                field.invalid_value("", "needs to be unset");
            }
        }
        return;
    };
    let fixed = [
        "involvedObject",
        "reason",
        "message",
        "type",
        "eventTime",
        "action",
        "related",
        "reportingInstance",
    ];
    for core in fixed.into_iter().chain(legacy) {
        let field = by_core_name(event, core);
        if *field.value == old[new_name(core)] {
            continue;
        }
        match core {
            "message" => field.invalid_value(field.str(), "field is immutable"),
            _ => field.invalid("field is immutable"),
        }
    }
    controller.unchanged_from(&old["reportingController"]);
}

/// The rules for Events of both groups. One with an `eventTime` is of the new style, and is held to
/// more of them.
fn shared(event: &Field, subject: &Field, message: &Field, controller: &Field) {
    let has_time = event.has("eventTime");
    let is_at_home = match (subject.text("namespace"), event.value.namespace()) {
        ("", own) => own == "default" || (own == "kube-system" && has_time),
        (namespace, own) => namespace == own || has_time,
    };
    if !is_at_home {
        subject
            .get("namespace")
            .invalid_value(subject.text("namespace"), "does not match event.namespace");
    }
    if !has_time {
        return;
    }
    controller.require();
    controller.check(names::qualified_name);
    for text in ["reportingInstance", "action", "reason"].map(|key| event.get(key)) {
        if text.require() && text.len() > 128 {
            text.invalid_value("", "can have at most 128 characters");
        }
    }
    if message.len() > 1024 {
        message.invalid_value("", "can have at most 1024 characters");
    }
}
