//! OpenAPI documents, put together on request from the generated schemas and those of definitions.

use std::collections::BTreeMap;

use http::Response;
use kubestage_sim::Body;
use serde_json::{Value, json};

use crate::discovery::{self, GroupVersion};
use crate::json::{self, Json, Map};
use crate::registry::{Kind, Resource};
use crate::schema::Shape;
use crate::schema::builtin::table_lines;
use crate::schema::protobuf::Writer;
use crate::server::Server;
use crate::web::format::{JSON, response};

const V3_PREFIX: &str = "#/components/schemas/";
const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";
const GVK: &str = "x-kubernetes-group-version-kind";

pub(crate) fn path_of(kind: &Kind) -> String {
    format!("{}/{}", if kind.group.is_empty() { "api" } else { "apis" }, kind.api_version)
}

pub(crate) fn serve(server: &Server, segments: &[&str], accept: &str) -> Option<Response<Body>> {
    let versions: Vec<GroupVersion> = discovery::groups(server).into_iter().flatten().collect();
    let document = match segments {
        ["v3"] => {
            let paths = versions.iter().map(|version| path_of(&version[0].kind));
            json!({
                "paths": paths.map(|path| (path.clone(), json!({"serverRelativeURL": format!("/openapi/v3/{path}")}))).collect::<Value>(),
            })
        }
        ["v3", path @ ..] => {
            let resources = versions.iter().find(|version| path_of(&version[0].kind) == path.join("/"))?;
            let (paths, schemas) = describe(resources.iter().map(|resource| &**resource));
            json!({
                "openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "1.34"}, "paths": paths,
                "components": {"schemas": schemas},
            })
        }
        ["v2"] => {
            let (paths, schemas) = describe(versions.iter().flatten().map(|resource| &**resource));
            let definitions: Value = schemas.iter().map(|(name, schema)| (name.clone(), to_v2(schema))).collect();
            if accept.contains("protobuf") {
                let content_type = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
                return Some(response(200, content_type, v2_protobuf(&paths, &definitions)));
            }
            let paths: Value = paths.entries("").map(|(path, item)| (path.clone(), v2_path(item))).collect();
            json!({
                "swagger": "2.0", "info": {"title": "Kubernetes", "version": "v1.34.3"}, "paths": paths,
                "definitions": definitions,
            })
        }
        _ => return None,
    };
    Some(response(200, JSON, json::to_bytes(&document)))
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("{V3_PREFIX}{name}")})
}

fn gvk(kind: &Kind) -> Value {
    json!({"group": kind.group, "version": kind.version, "kind": kind.name})
}

fn schema_name(kind: &Kind) -> Option<String> {
    match kind.custom() {
        Some(_) => Some(kind.group.rsplit('.').chain([&*kind.version, &*kind.name]).collect::<Vec<_>>().join(".")),
        None => {
            if let Shape::Named(named, _) = kind.shape() {
                Some(named.name.to_owned())
            } else {
                None
            }
        }
    }
}

/// The paths of some resources, and every schema that they lead to.
fn describe<'a>(resources: impl Iterator<Item = &'a Resource>) -> (Value, Map) {
    let (mut paths, mut schemas) = (json!({}), Map::new());
    for resource in resources {
        add_paths(resource, &mut paths);
        schemas.extend(custom_schemas(resource).into_iter().flatten());
    }
    let table: BTreeMap<_, _> = table_lines(include_str!("../generated/openapi.jsonl")).collect();
    let mut wanted = Vec::new();
    schemas.values().chain([&paths]).for_each(|value| references(value, &mut wanted));
    while let Some(name) = wanted.pop() {
        if let Some(line) = table.get(name.as_str()).filter(|_| !schemas.contains_key(&name)) {
            let schema = serde_json::from_str(line).expect("the generated table is well formed");
            references(&schema, &mut wanted);
            schemas.insert(name, schema);
        }
    }
    (paths, schemas)
}

fn references(value: &Value, found: &mut Vec<String>) {
    found.extend(value.text("$ref").strip_prefix(V3_PREFIX).map(str::to_owned));
    value.list("").iter().chain(value.entries("").map(|(_, child)| child)).for_each(|child| references(child, found));
}

fn custom_schemas(resource: &Resource) -> Option<[(String, Value); 2]> {
    let (kind, name) = (&resource.kind, schema_name(&resource.kind)?);
    let mut schema: Value = serde_json::from_slice(&kind.custom()?.source).ok()?;
    let mut list = json!({
        "type": "object", "required": ["items"], "properties": {"items": {"type": "array", "items": reference(&name)}},
    });
    for (schema, meta, kind_name) in
        [(&mut schema, "ObjectMeta", &kind.name), (&mut list, "ListMeta", &resource.list_kind)]
    {
        schema.set("type", "object");
        schema.set("properties.apiVersion", json!({"type": "string"}));
        schema.set("properties.kind", json!({"type": "string"}));
        schema.set("properties.metadata", json!({"allOf": [reference(&format!("{META}.{meta}"))]}));
        schema.set(GVK, json!([{"group": kind.group, "version": kind.version, "kind": kind_name}]));
    }
    Some([(format!("{name}List"), list), (name, schema)])
}

fn add_paths(resource: &Resource, paths: &mut Value) {
    let root = path_of(&resource.kind);
    let collection =
        format!("/{root}{}/{}", if resource.namespaced { "/namespaces/{namespace}" } else { "" }, resource.plural);
    let subresources = resource.subresources.iter().map(|sub| (format!("/{}", sub.name), &sub.kind, &sub.verbs));
    for (suffix, kind, verbs) in [(String::new(), &resource.kind, &resource.verbs)].into_iter().chain(subresources) {
        for verb in verbs {
            let Some((method, operation)) = operation(resource, kind, verb) else { continue };
            if verb == "list" {
                paths[format!("/{root}/{}", resource.plural)][method] = operation.clone();
            }
            let on_collection = suffix.is_empty() && ["list", "create", "deletecollection"].contains(&verb.as_str());
            let path = if on_collection { collection.clone() } else { format!("{collection}/{{name}}{suffix}") };
            let names = ["name", "namespace"].into_iter().filter(|name| path.contains(&format!("{{{name}}}")));
            paths[&path]["parameters"] = names
                .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
                .collect();
            paths[&path][method] = operation;
        }
    }
}

fn operation(resource: &Resource, kind: &Kind, verb: &str) -> Option<(&'static str, Value)> {
    const WRITE: &[&str] = &["dryRun", "fieldManager", "fieldValidation"];
    const DELETE: &[&str] = &["dryRun", "gracePeriodSeconds", "orphanDependents", "propagationPolicy"];
    const LIST: &[&str] =
        &["continue", "fieldSelector", "labelSelector", "limit", "resourceVersion", "timeoutSeconds", "watch"];
    let name = schema_name(kind)?;
    let (method, action, parameters, answer) = match verb {
        "get" => ("get", "get", &[][..], name.clone()),
        "list" => ("get", "list", LIST, format!("{name}List")),
        "create" => ("post", "post", WRITE, name.clone()),
        "update" => ("put", "put", WRITE, name.clone()),
        "patch" => ("patch", "patch", &["dryRun", "fieldManager", "fieldValidation", "force"][..], name.clone()),
        "delete" | "deletecollection" => ("delete", verb, DELETE, format!("{META}.Status")),
        _ => return None,
    };
    let parameters = parameters.iter().map(|name| {
        let of_type = match *name {
            "force" | "watch" | "orphanDependents" => "boolean",
            "limit" | "timeoutSeconds" | "gracePeriodSeconds" => "integer",
            _ => "string",
        };
        json!({"name": name, "in": "query", "schema": {"type": of_type, "uniqueItems": true}})
    });
    let mut operation = json!({
        "parameters": parameters.collect::<Value>(),
        "responses": {"200": {"description": "OK", "content": {JSON: {"schema": reference(&answer)}}}},
        "x-kubernetes-action": action, GVK: gvk(kind),
    });
    let patches = ["apply-patch+yaml", "json-patch+json", "merge-patch+json", "strategic-merge-patch+json"];
    let (media, body) = match method {
        "patch" => (&patches[..if resource.definition.is_some() { 3 } else { 4 }], format!("{META}.Patch")),
        "post" | "put" => (&["json"][..], name),
        "delete" => (&["json"][..], format!("{META}.DeleteOptions")),
        _ => (&[][..], name),
    };
    for media in media {
        operation["requestBody"]["content"][format!("application/{media}")] = json!({"schema": reference(&body)});
    }
    Some((method, operation))
}

/// Version 2 cannot say "one of" or "nullable", so such a schema says less.
fn to_v2(schema: &Value) -> Value {
    let target = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
    let vague = schema.flag("nullable") || schema.flag("x-kubernetes-preserve-unknown-fields");
    let entries = schema.entries("").filter_map(|(key, value)| {
        let value = match key.as_str() {
            "allOf" | "oneOf" | "anyOf" | "not" | "nullable" | "default" => return None,
            "properties" | "items" | "additionalProperties" if vague => return None,
            "type" if vague && (value != "object" || schema.flag("nullable")) => return None,
            "properties" => value.entries("").map(|(name, property)| (name.clone(), to_v2(property))).collect(),
            "items" | "additionalProperties" if value.is_object() => to_v2(value),
            _ => value.clone(),
        };
        Some((key.clone(), value))
    });
    let mut converted: Value = entries.collect();
    converted.set("$ref", target.map(|target| target.replace(V3_PREFIX, "#/definitions/")));
    if schema.list("oneOf").iter().any(|branch| branch["type"] == "string") {
        converted.set("type", "string");
    }
    converted
}

fn v2_path(item: &Value) -> Value {
    let parameters = |list: &Value| -> Value {
        let convert = |each: &Value| {
            json!({
                "name": each["name"], "in": each["in"], "required": each.flag("required"), "type": each["schema"]["type"],
            })
        };
        list.list("").iter().map(convert).collect()
    };
    let entries = item.entries("").map(|(key, value)| match key.as_str() {
        "parameters" => (key.clone(), parameters(value)),
        _ => {
            let operation = json!({
                "parameters": parameters(&value["parameters"]), "responses": {"200": {"description": "OK"}},
                "x-kubernetes-action": value["x-kubernetes-action"], GVK: value[GVK],
            });
            (key.clone(), operation)
        }
    });
    entries.collect()
}

/// The parts of gnostic's `openapi.v2.Document` that kubectl and helm read: definitions, and what a patch takes.
fn v2_protobuf(paths: &Value, definitions: &Value) -> Vec<u8> {
    let mut document = Writer::default();
    document.bytes(1, "2.0");
    document.message(8, |all| {
        for (path, patch) in paths.entries("").filter_map(|(path, item)| Some((path, item.get("patch")?))) {
            named(all, 2, path, |item| {
                item.message(8, |operation| {
                    for name in patch.list("parameters").iter().map(|parameter| parameter.text("name")) {
                        // ParametersItem, Parameter, NonBodyParameter, QueryParameterSubSchema.
                        operation.message(8, |a| {
                            a.message(1, |b| b.message(2, |c| c.message(3, |query| query.bytes(4, name))))
                        });
                    }
                    extensions(operation, 13, patch);
                });
            });
        }
    });
    document.message(9, |all| named_schemas(all, definitions));
    document.0
}

fn named(parent: &mut Writer, field: u32, name: &str, write: impl FnOnce(&mut Writer)) {
    parent.message(field, |entry| {
        entry.bytes(1, name);
        entry.message(2, write);
    });
}

fn extensions(parent: &mut Writer, field: u32, source: &Value) {
    for (key, value) in source.entries("").filter(|(key, _)| key.starts_with("x-")) {
        named(parent, field, key, |any| any.bytes(2, value.to_string()));
    }
}

fn named_schemas(parent: &mut Writer, schemas: &Value) {
    schemas.entries("").for_each(|(name, schema)| named(parent, 1, name, |out| schema_protobuf(out, schema)));
}

fn schema_protobuf(out: &mut Writer, schema: &Value) {
    for (key, value) in schema.entries("") {
        match key.as_str() {
            "$ref" => out.bytes(1, value.text("")),
            "format" => out.bytes(2, value.text("")),
            "description" => out.bytes(4, value.text("")),
            "required" => value.texts("").for_each(|name| out.bytes(19, name)),
            "additionalProperties" if value.is_object() => {
                out.message(21, |item| item.message(1, |inner| schema_protobuf(inner, value)))
            }
            "type" => out.message(22, |item| item.bytes(1, value.text(""))),
            "items" => out.message(23, |item| item.message(1, |inner| schema_protobuf(inner, value))),
            "properties" => out.message(25, |all| named_schemas(all, value)),
            _ => {}
        }
    }
    extensions(out, 31, schema);
}
