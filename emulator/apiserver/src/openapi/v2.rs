//! Writes the whole API as one Swagger 2.0 document.
//!
//! Version 2 cannot say "one of" or "nullable". Where a schema needs them it says less, so that a
//! client which validates by it never refuses what the server would take.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2/conversion.go`.
//!
//! Differences: Shared parameters are repeated in each operation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::operations::{Operation, Parameter, PathItem};
use super::{Section, info, schemas, security_schemes};
use crate::json::{Json, Map};

const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

pub(super) fn document<'a>(sections: impl Iterator<Item = &'a Section>) -> Value {
    let mut paths = Vec::new();
    let mut schemas = Map::new();
    for section in sections {
        paths.extend(section.paths());
        schemas.extend(schemas::custom(section.resources()));
    }
    schemas::add_builtin(&paths, &mut schemas);
    let mut document = json!({
        "swagger": "2.0", "info": info(), "securityDefinitions": security_schemes(), "security": [{"BearerToken": []}],
    });
    document["paths"] = paths
        .iter()
        .map(|item| (&item.path, path_item(item)))
        .collect();
    document["definitions"] = schemas
        .iter()
        .map(|(name, schema)| (name, definition(schema)))
        .collect();
    document
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

fn path_item(item: &PathItem) -> Value {
    let mut described: Value = item
        .operations
        .iter()
        .map(|each| (each.method, operation(each)))
        .collect();
    add_parameters(&mut described, &item.parameters);
    described
}

fn add_parameters(holder: &mut Value, parameters: &BTreeSet<Parameter>) {
    for (place, of_type) in parameters.iter().map(|parameter| parameter.describe()) {
        let fields = place.entries("").chain(of_type.entries(""));
        holder.push(
            "parameters",
            fields
                .map(|(key, value)| (key, value.clone()))
                .collect::<Value>(),
        );
    }
}

fn operation(operation: &Operation) -> Value {
    let answer = operation
        .answer
        .as_deref()
        .map_or_else(|| json!({"type": "string"}), reference);
    let mut described = operation.describe(&json!({"schema": answer}));
    described["schemes"] = json!(["https"]);
    described["produces"] = operation.produces.into();
    described.set(
        "consumes",
        Some(operation.consumes).filter(|media| !media.is_empty()),
    );
    if let Some(name) = &operation.body {
        let mut body = json!({"name": "body", "in": "body", "schema": reference(name)});
        body.set("required", operation.needs_body().then_some(true));
        described.push("parameters", body);
    }
    add_parameters(&mut described, &operation.parameters);
    described
}

fn definition(schema: &Value) -> Value {
    if !schema.flag(PRESERVES) {
        return convert(schema);
    }
    // A kind that takes any field is described only as an object.
    let kept = [super::GVK, "x-kubernetes-selectable-fields"];
    let mut vague: Value = kept
        .into_iter()
        .filter_map(|key| Some((key, schema.get(key)?.clone())))
        .collect();
    vague["type"] = "object".into();
    vague
}

fn convert(schema: &Value) -> Value {
    let is_nullable = schema.flag("nullable");
    let is_vague = is_nullable || schema.flag(PRESERVES);
    let entries = schema.entries("").filter_map(|(key, value)| {
        let value = match key.as_str() {
            "allOf" | "oneOf" | "anyOf" | "not" | "nullable" | "default" => return None,
            "properties" | "items" if is_vague => return None,
            "type" if is_nullable || (is_vague && (value == "object" || value == "array")) => {
                return None;
            }
            "properties" => value
                .entries("")
                .map(|(name, property)| (name, convert(property)))
                .collect(),
            "items" | "additionalProperties" if value.is_object() => convert(value),
            _ => value.clone(),
        };
        Some((key, value))
    });
    let mut converted: Value = entries.collect();
    // Clients of version 2 take a null for a missing field, so a nullable field cannot be required.
    converted.retain("required", |name| {
        !schema["properties"][name.text("")].flag("nullable")
            && !schema.flag("additionalProperties.nullable")
    });
    let target = schema["$ref"]
        .as_str()
        .or(schema["allOf"][0]["$ref"].as_str());
    converted.set(
        "$ref",
        target.map(|target| target.replace(schemas::PREFIX, "#/definitions/")),
    );
    // Only a quantity or an int-or-string gets here, as a custom resource's branches cannot have
    // types.
    if schema
        .list("oneOf")
        .iter()
        .any(|branch| branch["type"] == "string")
    {
        converted.set("type", "string");
    }
    converted
}
