//! Validates a container's probes and lifecycle hooks.
//!
//! Each has exactly one handler. If there are several, the first in Kubernetes' order is checked
//! and the others are refused.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::Value;

use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::{non_negative, port_or_name};
use crate::names;

const TIMINGS: [&str; 5] = [
    "initialDelaySeconds",
    "timeoutSeconds",
    "periodSeconds",
    "successThreshold",
    "failureThreshold",
];

pub(super) fn validate_all(container: &Field, spec: &Value) {
    for hook in container.find_all(&["lifecycle.postStart", "lifecycle.preStop"]) {
        handler(&hook, spec);
    }
    for key in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let Some(probe) = container.find(key) else {
            continue;
        };
        handler(&probe, spec);
        non_negative(&probe, &TIMINGS);
        if let Some(grace) = probe.find("terminationGracePeriodSeconds") {
            grace.at_least(1, "must be greater than 0");
            if key == "readinessProbe" {
                grace.invalid("must not be set for readinessProbes");
            }
        }
        if key != "readinessProbe" && probe.value.int("successThreshold") != 1 {
            probe.get("successThreshold").invalid("must be 1");
        }
    }
}

fn handler(handler: &Field, spec: &Value) {
    let mut kinds = ["exec", "httpGet", "tcpSocket", "grpc", "sleep"]
        .into_iter()
        .filter(|kind| handler.has(kind));
    let Some(kind) = kinds.next() else {
        return handler.required("must specify a handler type");
    };
    let action = handler.get(kind);
    match kind {
        "exec" => action.require_all(&["command"]),
        "sleep" => sleep(&action, spec.int("terminationGracePeriodSeconds")),
        _ => {
            port_or_name(&action.get("port"));
            action.get("scheme").optional_one_of(&["HTTP", "HTTPS"]);
            action.each("httpHeaders", |header| {
                header
                    .on_parent()
                    .check_text(header.text("name"), names::header_name)
            });
        }
    }
    for surplus in kinds {
        handler
            .get(surplus)
            .forbidden("may not specify more than 1 handler type");
    }
}

fn sleep(action: &Field, grace: i64) {
    let seconds = action.value.int("seconds");
    if !(0..=grace).contains(&seconds) {
        let problem =
            format!("must be non-negative and less than terminationGracePeriodSeconds ({grace})");
        action.invalid_value(seconds, problem);
    }
}
