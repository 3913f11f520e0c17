//! Converts the two built-in kinds that are served in two versions: Event and
//! HorizontalPodAutoscaler.
//!
//! The versions of an Event differ only in the names of some fields. An autoscaler takes more work,
//! which is in `autoscaler_v1`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/events/v1/conversion.go`.

mod autoscaler_v1;

use serde_json::Value;

use crate::json::Json;
use crate::registry::Kind;

/// A field of a core Event, and its name in `events.k8s.io`.
pub(crate) const EVENT_NAMES: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
    ("count", "deprecatedCount"),
];

/// Converts an object of either kind to the version of `target`.
pub(crate) fn convert(object: &mut Value, target: &Kind) {
    match target.api_version.as_str() {
        same if object["apiVersion"] == same => return,
        "v1" => {
            for (core, new) in &EVENT_NAMES {
                rename(object, new, core);
            }
        }
        "events.k8s.io/v1" => {
            for (core, new) in &EVENT_NAMES {
                rename(object, core, new);
            }
        }
        "autoscaling/v1" => autoscaler_v1::from_v2(object),
        _ => autoscaler_v1::to_v2(object),
    }
    target.label(object);
    // Only a hand-edited annotation can fail to fit, and validation then reports what it left.
    let _ = target.normalize(object);
}

fn rename(object: &mut Value, from: &str, to: &str) {
    let value = object.unset(from);
    object.set(to, value);
}
