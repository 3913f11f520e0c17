//! The schemas of fields whose Rust types say less than the CRDs must.
//!
//! Such a field is plain JSON in Rust, or lives in a type's `other`. The functions and the unused
//! structs here exist only to give schemars its schema.

use k8s_openapi::api::core::v1::ObjectReference;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// Go writes a config that is not there as `null`.
pub(super) fn ignition(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

pub(super) fn tls_security_profile(_: &mut SchemaGenerator) -> Schema {
    let empty = json_schema!({"type": "object", "nullable": true});
    let versions = [
        "VersionTLS10",
        "VersionTLS11",
        "VersionTLS12",
        "VersionTLS13",
    ];
    json_schema!({
        "type": "object",
        "properties": {
            "type": {"type": "string", "enum": ["Old", "Intermediate", "Modern", "Custom"]},
            "old": empty,
            "intermediate": empty,
            "modern": empty,
            "custom": {
                "type": "object",
                "nullable": true,
                "properties": {
                    "ciphers": {"type": "array", "items": {"type": "string"}},
                    "minTLSVersion": {"type": "string", "enum": versions},
                },
            },
        },
    })
}

fn quantity(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": pattern})
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Sizes {
    /// The most that a container's log may hold. A negative size is no limit.
    #[schemars(
        schema_with = "quantity",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    log_size_max: Option<String>,
    /// The most that a container may write to its own layer.
    #[schemars(
        schema_with = "quantity",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    overlay_size: Option<String>,
}

/// A rendered config and what it was merged from. Of the reference, only the name is ever set.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct PoolConfiguration {
    #[schemars(flatten)]
    reference: ObjectReference,
    /// The MachineConfigs that went into it.
    source: Option<Vec<ObjectReference>>,
}
