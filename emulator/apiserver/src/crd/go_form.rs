//! Parts of a definition as an error quotes them: the server's internal Go structs, written as
//! JSON.
//!
//! Those have every field, in the order of its declaration and under its Go name.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/types.go`,
//! `types_jsonschema.go`.

use serde_json::Value;

use crate::golang::escape_json;
use crate::json::Json;

/// A field of an internal struct: its name in Go, its name in the served JSON, and what Go writes
/// when it is unset.
type GoField = (&'static str, &'static str, &'static str);

const NULL: &str = "null";
const EMPTY: &str = r#""""#;
const FALSE: &str = "false";

const SCHEMA: &[GoField] = &[
    ("ID", "id", EMPTY),
    ("Schema", "$schema", EMPTY),
    ("Ref", "$ref", NULL),
    ("Description", "description", EMPTY),
    ("Type", "type", EMPTY),
    ("Nullable", "nullable", FALSE),
    ("Format", "format", EMPTY),
    ("Title", "title", EMPTY),
    ("Default", "default", NULL),
    ("Maximum", "maximum", NULL),
    ("ExclusiveMaximum", "exclusiveMaximum", FALSE),
    ("Minimum", "minimum", NULL),
    ("ExclusiveMinimum", "exclusiveMinimum", FALSE),
    ("MaxLength", "maxLength", NULL),
    ("MinLength", "minLength", NULL),
    ("Pattern", "pattern", EMPTY),
    ("MaxItems", "maxItems", NULL),
    ("MinItems", "minItems", NULL),
    ("UniqueItems", "uniqueItems", FALSE),
    ("MultipleOf", "multipleOf", NULL),
    ("Enum", "enum", NULL),
    ("MaxProperties", "maxProperties", NULL),
    ("MinProperties", "minProperties", NULL),
    ("Required", "required", NULL),
    ("Items", "items", NULL),
    ("AllOf", "allOf", NULL),
    ("OneOf", "oneOf", NULL),
    ("AnyOf", "anyOf", NULL),
    ("Not", "not", NULL),
    ("Properties", "properties", NULL),
    ("AdditionalProperties", "additionalProperties", NULL),
    ("PatternProperties", "patternProperties", NULL),
    ("Dependencies", "dependencies", NULL),
    ("AdditionalItems", "additionalItems", NULL),
    ("Definitions", "definitions", NULL),
    ("ExternalDocs", "externalDocs", NULL),
    ("Example", "example", NULL),
    (
        "XPreserveUnknownFields",
        "x-kubernetes-preserve-unknown-fields",
        NULL,
    ),
    ("XEmbeddedResource", "x-kubernetes-embedded-resource", FALSE),
    ("XIntOrString", "x-kubernetes-int-or-string", FALSE),
    ("XListMapKeys", "x-kubernetes-list-map-keys", NULL),
    ("XListType", "x-kubernetes-list-type", NULL),
    ("XMapType", "x-kubernetes-map-type", NULL),
    ("XValidations", "x-kubernetes-validations", NULL),
];
const RULE: &[GoField] = &[
    ("Rule", "rule", EMPTY),
    ("Message", "message", EMPTY),
    ("MessageExpression", "messageExpression", EMPTY),
    ("Reason", "reason", NULL),
    ("FieldPath", "fieldPath", EMPTY),
    ("OptionalOldSelf", "optionalOldSelf", NULL),
];
const VERSION: &[GoField] = &[
    ("Name", "name", EMPTY),
    ("Served", "served", FALSE),
    ("Storage", "storage", FALSE),
    ("Deprecated", "deprecated", FALSE),
    ("DeprecationWarning", "deprecationWarning", NULL),
    ("Schema", "schema", NULL),
    ("Subresources", "subresources", NULL),
    ("AdditionalPrinterColumns", "additionalPrinterColumns", NULL),
    ("SelectableFields", "selectableFields", NULL),
];
const COLUMN: &[GoField] = &[
    ("Name", "name", EMPTY),
    ("Type", "type", EMPTY),
    ("Format", "format", EMPTY),
    ("Description", "description", EMPTY),
    ("Priority", "priority", "0"),
    ("JSONPath", "jsonPath", EMPTY),
];
const SCALE: &[GoField] = &[
    ("SpecReplicasPath", "specReplicasPath", EMPTY),
    ("StatusReplicasPath", "statusReplicasPath", EMPTY),
    ("LabelSelectorPath", "labelSelectorPath", NULL),
];

pub(super) fn schema(value: &Value) -> String {
    write_struct(SCHEMA, value)
}

pub(super) fn rule(value: &Value) -> String {
    write_struct(RULE, value)
}

/// The versions, without the parts that they share.
pub(super) fn versions(all: &[Value], is_shared: fn(&[Value], &str) -> bool) -> String {
    let own = |version: &Value| {
        let mut own = version.clone();
        let parts = [
            "schema",
            "subresources",
            "additionalPrinterColumns",
            "selectableFields",
        ];
        for key in parts.into_iter().filter(|key| is_shared(all, key)) {
            own.unset(key);
        }
        own
    };
    if all.is_empty() {
        "null".to_owned()
    } else {
        write_list(VERSION, &all.iter().map(own).collect())
    }
}

fn write_struct(fields: &[GoField], value: &Value) -> String {
    let fields = fields.iter().map(|&(name, key, unset)| {
        let text = value
            .get(key)
            .map_or_else(|| unset.to_owned(), |value| write_field(key, value));
        format!("{name:?}:{text}")
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}

fn write_list(fields: &[GoField], items: &Value) -> String {
    format!(
        "[{}]",
        items
            .list("")
            .iter()
            .map(|item| write_struct(fields, item))
            .collect::<Vec<_>>()
            .join(",")
    )
}

fn write_field(key: &str, value: &Value) -> String {
    match key {
        "schema" => write_struct(&[("OpenAPIV3Schema", "openAPIV3Schema", NULL)], value),
        "openAPIV3Schema" | "not" => schema(value),
        "allOf" | "anyOf" | "oneOf" => write_list(SCHEMA, value),
        "items" if value.is_array() => format!(
            r#"{{"Schema":null,"JSONSchemas":{}}}"#,
            write_list(SCHEMA, value)
        ),
        "items" => format!(r#"{{"Schema":{},"JSONSchemas":null}}"#, schema(value)),
        "additionalProperties" if value.is_object() => {
            format!(r#"{{"Allows":true,"Schema":{}}}"#, schema(value))
        }
        "additionalProperties" => format!(r#"{{"Allows":{value},"Schema":null}}"#),
        "properties" => {
            let properties = value
                .entries("")
                .map(|(name, each)| format!("{}:{}", Value::from(&**name), schema(each)));
            format!("{{{}}}", properties.collect::<Vec<_>>().join(","))
        }
        "x-kubernetes-validations" => write_list(RULE, value),
        "subresources" => write_struct(
            &[("Status", "status", NULL), ("Scale", "scale", NULL)],
            value,
        ),
        "scale" => write_struct(SCALE, value),
        "additionalPrinterColumns" => write_list(COLUMN, value),
        "selectableFields" => write_list(&[("JSONPath", "jsonPath", EMPTY)], value),
        _ => escape_json(&value.to_string()),
    }
}
