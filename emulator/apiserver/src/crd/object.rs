//! Validates a custom resource against its definition.
//!
//! The schema's keywords come first, then embedded objects and the uniqueness of items, and the CEL
//! rules last. A write to `status` is checked only against the keywords for the status.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/registry/customresource/strategy.go`,
//! `validator.go`.

use serde_json::Value;

use super::correlation::Pair;
use super::{identities, rules, values};
use crate::field::{Field, Reason};
use crate::json::Json;
use crate::registry::Kind;
use crate::schema::custom::CustomVersion;

/// Validates an object in one `version` of its definition. Returns the warnings that hold even if
/// the object is refused.
pub(crate) fn validate_object(
    version: &CustomVersion,
    kind: &Kind,
    object: &Field,
    old: Option<&Value>,
    status_only: bool,
) -> Vec<String> {
    for (key, expected) in [("kind", &kind.name), ("apiVersion", &kind.api_version)] {
        if object.text(key) != expected {
            object
                .get(key)
                .invalid_value(object.text(key), format_args!("must be {expected}"));
            return Vec::new();
        }
    }
    let schema = version.schema();
    let pair = old.map(|old| Pair {
        schema,
        new: object.value,
        old,
    });
    if !status_only {
        values::validate(schema, object, pair);
        validate_replicas(version, object, "specReplicasPath");
    } else if let Some(schema) = schema
        .properties
        .get("status")
        .filter(|_| object.value.get("status").is_some())
    {
        values::validate_part(
            schema,
            &object.get("status"),
            pair.and_then(|pair| pair.member("status")),
        );
    }
    validate_replicas(version, object, "statusReplicasPath");
    if version.needs().embedded_objects && !status_only {
        identities::check_embedded_below(schema, object);
    }
    if version.needs().unique_items {
        identities::check_unique_items(schema, object, old);
    }
    if !version.needs().rules {
        return Vec::new();
    }
    // Rules count on the types and sizes that the schema promises.
    let blocks = |reason| {
        !matches!(
            reason,
            Reason::Invalid | Reason::Forbidden | Reason::Duplicate
        )
    };
    if object
        .report
        .errors
        .borrow()
        .iter()
        .any(|error| blocks(error.reason))
    {
        let detail = "some validation rules were not checked because the object was invalid; \
                          correct the existing errors to complete validation";
        object.invalid_value(Value::Null, detail);
        return Vec::new();
    }
    rules::validate(schema, object, old)
}

/// Checks the field that `key` of the `scale` subresource points at.
fn validate_replicas(version: &CustomVersion, object: &Field, key: &str) {
    let Some(path) = version.spec["subresources"]["scale"][key].as_str() else {
        return;
    };
    let replicas = Field {
        value: object.value.at(path.trim_start_matches('.')),
        ..object.child(path)
    };
    let go_type = match replicas.value {
        Value::String(_) => Some("string"),
        Value::Bool(_) => Some("bool"),
        number => number.is_f64().then_some("float64"),
    };
    if let Some(go_type) = go_type {
        let shown = replicas
            .value
            .as_str()
            .map_or_else(|| replicas.value.to_string(), str::to_owned);
        replicas.invalid_value(
            0,
            format_args!("{path} accessor error: {shown} is of the type {go_type}, expected int64"),
        );
    } else if replicas.int() < 0 {
        replicas.invalid("should be a non-negative integer");
    } else if replicas.int() > i32::MAX.into() {
        replicas.invalid(format_args!("should be less than or equal to {}", i32::MAX));
    }
}
