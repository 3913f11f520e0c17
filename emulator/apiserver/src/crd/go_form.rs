//! Parts of a definition as an error quotes them: the server's internal Go structs, written as JSON.
//!
//! Those have every field, in the order of its declaration and under its Go name.

use serde_json::Value;

use crate::golang::escape_json;
use crate::json::Json;

/// Each field is its Go name, then its JSON name after a `=` unless that is the same in lower camel case, and then
/// after a `:` what Go writes when it is unset, unless that is null.
const SCHEMA: &str = r#"ID=id:"" Schema=$schema:"" Ref=$ref Description:"" Type:"" Nullable:false Format:"" Title:""
    Default Maximum ExclusiveMaximum:false Minimum ExclusiveMinimum:false MaxLength MinLength Pattern:"" MaxItems
    MinItems UniqueItems:false MultipleOf Enum MaxProperties MinProperties Required Items AllOf OneOf AnyOf Not
    Properties AdditionalProperties PatternProperties Dependencies AdditionalItems Definitions ExternalDocs Example
    XPreserveUnknownFields=x-kubernetes-preserve-unknown-fields XEmbeddedResource=x-kubernetes-embedded-resource:false
    XIntOrString=x-kubernetes-int-or-string:false XListMapKeys=x-kubernetes-list-map-keys
    XListType=x-kubernetes-list-type XMapType=x-kubernetes-map-type XValidations=x-kubernetes-validations"#;
const RULE: &str = r#"Rule:"" Message:"" MessageExpression:"" Reason FieldPath:"" OptionalOldSelf"#;
const VERSION: &str = r#"Name:"" Served:false Storage:false Deprecated:false DeprecationWarning Schema Subresources
    AdditionalPrinterColumns SelectableFields"#;
const COLUMN: &str = r#"Name:"" Type:"" Format:"" Description:"" Priority:0 JSONPath=jsonPath:"""#;
const SCALE: &str = r#"SpecReplicasPath:"" StatusReplicasPath:"" LabelSelectorPath"#;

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
        let parts = ["schema", "subresources", "additionalPrinterColumns", "selectableFields"];
        parts.into_iter().filter(|key| is_shared(all, key)).for_each(|key| drop(own.unset(key)));
        own
    };
    if all.is_empty() { "null".to_owned() } else { write_list(VERSION, &all.iter().map(own).collect()) }
}

fn write_struct(fields: &str, value: &Value) -> String {
    let fields = fields.split_whitespace().map(|field| {
        let (names, unset) = field.split_once(':').unwrap_or((field, "null"));
        let (name, key) = match names.split_once('=') {
            Some((name, key)) => (name, key.to_owned()),
            None => (names, names[..1].to_lowercase() + &names[1..]),
        };
        let text = value.get(&key).map_or_else(|| unset.to_owned(), |value| write_field(&key, value));
        format!("{name:?}:{text}")
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}

fn write_list(fields: &str, items: &Value) -> String {
    format!("[{}]", items.list("").iter().map(|item| write_struct(fields, item)).collect::<Vec<_>>().join(","))
}

fn write_field(key: &str, value: &Value) -> String {
    match key {
        "schema" => write_struct("OpenAPIV3Schema=openAPIV3Schema", value),
        "openAPIV3Schema" | "not" => schema(value),
        "allOf" | "anyOf" | "oneOf" => write_list(SCHEMA, value),
        "items" if value.is_array() => format!(r#"{{"Schema":null,"JSONSchemas":{}}}"#, write_list(SCHEMA, value)),
        "items" => format!(r#"{{"Schema":{},"JSONSchemas":null}}"#, schema(value)),
        "additionalProperties" if value.is_object() => format!(r#"{{"Allows":true,"Schema":{}}}"#, schema(value)),
        "additionalProperties" => format!(r#"{{"Allows":{value},"Schema":null}}"#),
        "properties" => {
            let properties = value.entries("").map(|(name, each)| format!("{}:{}", Value::from(&**name), schema(each)));
            format!("{{{}}}", properties.collect::<Vec<_>>().join(","))
        }
        "x-kubernetes-validations" => write_list(RULE, value),
        "subresources" => write_struct("Status Scale", value),
        "scale" => write_struct(SCALE, value),
        "additionalPrinterColumns" => write_list(COLUMN, value),
        "selectableFields" => write_list(r#"JSONPath=jsonPath:"""#, value),
        _ => escape_json(&value.to_string()),
    }
}
