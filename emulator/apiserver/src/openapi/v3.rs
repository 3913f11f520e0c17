//! Writes one section of the API as an OpenAPI 3.0 document.
//!
//! The document has only the schemas that its own paths lead to.
//!
//! Upstream: `k8s.io/kube-openapi/pkg/builder3/openapi.go`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::operations::{Operation, Parameter, PathItem};
use super::{Section, info, schemas, security_schemes};
use crate::json::Json;

pub(super) fn document(section: &Section) -> Value {
    let paths = section.paths();
    let mut schemas = schemas::custom(section.resources());
    let is_custom = !schemas.is_empty();
    schemas::add_builtin(&paths, &mut schemas);
    let paths: Value = paths
        .iter()
        .map(|item| (&item.path, path_item(item)))
        .collect();
    let mut document = json!({"openapi": "3.0.0", "info": info()});
    document["paths"] = paths;
    document.set(
        "components.schemas",
        Some(schemas).filter(|schemas| !schemas.is_empty()),
    );
    if is_custom {
        document["info"] = json!({"title": "Kubernetes CRD Swagger", "version": "v0.1.0"});
    } else {
        document.set("components.securitySchemes", security_schemes());
    }
    document
}

fn path_item(item: &PathItem) -> Value {
    let mut described: Value = item
        .operations
        .iter()
        .map(|each| (each.method, operation(each)))
        .collect();
    described.set("parameters", parameters(&item.parameters));
    described
}

fn parameters(parameters: &BTreeSet<Parameter>) -> Option<Value> {
    let described = parameters.iter().map(|parameter| {
        let (mut place, of_type) = parameter.describe();
        place["schema"] = of_type;
        place
    });
    (!parameters.is_empty()).then(|| described.collect())
}

fn content(media: &[&str], schema: Option<&String>) -> Value {
    let schema = schema.map_or_else(
        || json!({"type": "string"}),
        |name| schemas::reference(name),
    );
    json!({"content": media.iter().map(|media| (*media, json!({"schema": schema}))).collect::<Value>()})
}

fn operation(operation: &Operation) -> Value {
    let mut described = operation.describe(&content(operation.produces, operation.answer.as_ref()));
    described.set("parameters", parameters(&operation.parameters));
    if operation.body.is_some() {
        described["requestBody"] = content(operation.consumes, operation.body.as_ref());
        described.set(
            "requestBody.required",
            operation.needs_body().then_some(true),
        );
    }
    described
}
