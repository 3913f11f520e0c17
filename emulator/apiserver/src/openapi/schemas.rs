//! The schemas of a document, in the form of version 3: those of its custom resources, and each
//! built-in one in use.
//!
//! A custom resource's schema is published with its `apiVersion`, `kind` and `metadata` added.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder/builder.go`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::operations::PathItem;
use super::{GVK, META};
use crate::builtin::builtin_definition;
use crate::json::{Json, Map};
use crate::registry::{Kind, ServedResource};
use crate::schema::Shape;

pub(super) const PREFIX: &str = "#/components/schemas/";

pub(super) fn reference(name: &str) -> Value {
    json!({"$ref": format!("{PREFIX}{name}")})
}

fn custom_name(kind: &Kind, name: &str) -> String {
    kind.group
        .rsplit('.')
        .chain([&*kind.version, name])
        .collect::<Vec<_>>()
        .join(".")
}

pub(super) fn name_of(kind: &Kind) -> Option<String> {
    match kind.shape() {
        _ if kind.custom().is_some() => Some(custom_name(kind, &kind.name)),
        Shape::Named(named, _) => Some(named.name.to_owned()),
        _ => None,
    }
}

pub(super) fn list_name_of(resource: &ServedResource) -> Option<String> {
    match resource.definition {
        Some(_) => Some(custom_name(&resource.kind, &resource.list_kind)),
        None => Some(name_of(&resource.kind)? + "List"),
    }
}

/// The schemas of the custom ones among `resources`, and of their lists.
pub(super) fn custom(resources: &[Arc<ServedResource>]) -> Map {
    resources
        .iter()
        .filter_map(|resource| publish(resource))
        .flatten()
        .collect()
}

/// Adds the built-in schemas that `paths` and `schemas` lead to.
pub(super) fn add_builtin(paths: &[PathItem], schemas: &mut Map) {
    let operations = paths.iter().flat_map(|item| &item.operations);
    let mut wanted: Vec<_> = operations
        .flat_map(|each| each.body.iter().chain(&each.answer))
        .cloned()
        .collect();
    for schema in schemas.values() {
        references(schema, &mut wanted);
    }
    while let Some(name) = wanted.pop() {
        if let Some(schema) = builtin_definition(&name).filter(|_| !schemas.contains_key(&name)) {
            references(schema, &mut wanted);
            schemas.insert(name, schema.clone());
        }
    }
}

fn references(value: &Value, found: &mut Vec<String>) {
    found.extend(value.text("$ref").strip_prefix(PREFIX).map(str::to_owned));
    for child in value
        .list("")
        .iter()
        .chain(value.entries("").map(|(_, child)| child))
    {
        references(child, found);
    }
}

fn publish(resource: &ServedResource) -> Option<[(String, Value); 2]> {
    let kind = &resource.kind;
    let version = kind.custom()?;
    let name = name_of(kind)?;
    let mut object: Value = serde_json::from_slice(&version.source).ok()?;
    spell_out(&mut object);
    let mut list = json!({
        "required": ["items"],
        "properties": {"items": {"type": "array", "items": reference(&name)}}
    });
    let selectable = version.spec.list("selectableFields").iter();
    let selectable: Vec<_> = selectable
        .map(|it| json!({"fieldPath": it.text("jsonPath").trim_start_matches('.')}))
        .collect();
    for (schema, meta, kind_name) in [
        (&mut object, "ObjectMeta", &kind.name),
        (&mut list, "ListMeta", &resource.list_kind),
    ] {
        schema.set("type", "object");
        add_identity(schema, meta);
        schema.set(
            GVK,
            json!([{"group": kind.group, "version": kind.version, "kind": kind_name}]),
        );
        schema.set(
            "x-kubernetes-selectable-fields",
            (!selectable.is_empty()).then(|| selectable.clone()),
        );
    }
    Some([(list_name_of(resource)?, list), (name, object)])
}

fn add_identity(schema: &mut Value, meta: &str) {
    schema.set("properties.apiVersion", json!({"type": "string"}));
    schema.set("properties.kind", json!({"type": "string"}));
    schema.set(
        "properties.metadata",
        json!({"allOf": [reference(&format!("{META}.{meta}"))]}),
    );
}

/// Says in plain OpenAPI what Kubernetes' extensions imply, for clients that do not know them.
fn spell_out(schema: &mut Value) {
    if let Some(Value::Object(properties)) = schema.at_mut("properties") {
        for property in properties.values_mut() {
            spell_out(property);
        }
    }
    for key in ["items", "additionalProperties"] {
        if let Some(part) = schema.at_mut(key) {
            spell_out(part);
        }
    }
    if schema.flag("x-kubernetes-embedded-resource") {
        add_identity(schema, "ObjectMeta");
        for field in ["kind", "apiVersion"] {
            if !schema.lists("required", field) {
                schema.push("required", field);
            }
        }
    }
    if schema.flag("x-kubernetes-int-or-string") {
        let either = json!([{"type": "integer"}, {"type": "string"}]);
        if !schema.has("anyOf") {
            schema["anyOf"] = either;
        } else if schema["anyOf"] != either {
            schema["allOf"] = [&[json!({"anyOf": either})], schema.list("allOf")]
                .concat()
                .into();
        }
    }
}
