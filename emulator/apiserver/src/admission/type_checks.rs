//! Fills in a policy's `status.typeChecking`: what is wrong with its expressions, given the schemas
//! of the kinds it matches.
//!
//! On a real cluster kube-controller-manager does this, with the API server's own checker. Here the
//! checker is in this crate, so the server does it, and only if it is told that it has controllers
//! around it.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/policy/validating/typechecking.go`,
//! `k8s.io/kubernetes/pkg/controller/validatingadmissionpolicystatus/controller.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::policies::POLICIES;
use crate::builtin::builtin_definition;
use crate::cel::environment::Environment;
use crate::cel::{Declared, Type};
use crate::json::Json;
use crate::registry::{Kind, KindSchema, ServedResource};
use crate::schema::Shape;
use crate::schema::structural::Schema;
use crate::state::Server;
use crate::store::{ChangeKind, Stored};

/// The most kinds that are checked.
const MAX_KINDS: usize = 10;

pub(crate) fn policy_written(
    server: &Server,
    resource: &ServedResource,
    _: ChangeKind,
    written: &Arc<Stored>,
) {
    if !server.checks_policy_types {
        return;
    }
    let Some(policy) = server.get(POLICIES, "", written.name()) else {
        return;
    };
    let policy = policy.value();
    let generation = policy.int("metadata.generation");
    if policy.int("status.observedGeneration") >= generation {
        return;
    }
    let warnings = warnings(server, &policy["spec"]);
    let checked = if warnings.is_empty() {
        json!({})
    } else {
        json!({"expressionWarnings": warnings})
    };
    server.rewrite(resource, "", written.name(), |policy| {
        policy.set("status.observedGeneration", generation);
        policy.set("status.typeChecking", checked.clone());
    });
}

fn warnings(server: &Server, spec: &Value) -> Vec<Value> {
    let parameters = server.registry.read().by_kind(
        spec.text("paramKind.apiVersion"),
        spec.text("paramKind.kind"),
    );
    let parameters = parameters.and_then(|resource| type_of(&resource.kind));
    let environment = |kind: Arc<Kind>| {
        let typed = Environment::typed(type_of(&kind)?, parameters.clone());
        let mut environment = typed.without("authorizer.requestResource").with_variables();
        for variable in spec.list("variables") {
            // The real checker does not report a variable that fails to compile.
            _ = environment.define(variable.text("name"), variable.text("expression"));
        }
        Some((kind.gvk(), environment))
    };
    let environments: Vec<_> = matched_kinds(server, spec)
        .into_iter()
        .filter_map(environment)
        .collect();
    let mut warnings = Vec::new();
    for (index, validation) in spec.list("validations").iter().enumerate() {
        for key in ["expression", "messageExpression"]
            .into_iter()
            .filter(|key| validation.has(key))
        {
            let problems = environments.iter().filter_map(|(kind, environment)| {
                environment
                    .check(validation.text(key))
                    .err()
                    .map(|error| format!("{kind}: {error}\n"))
            });
            let warning = problems.collect::<Vec<_>>().join("\n");
            if !warning.is_empty() {
                warnings.push(json!({
                    "fieldRef": format!("spec.validations[{index}].{key}"),
                    "warning": warning
                }));
            }
        }
    }
    warnings
}

/// The kinds that the policy names without wildcards, in the order of their groups, versions and
/// names.
fn matched_kinds(server: &Server, spec: &Value) -> Vec<Arc<Kind>> {
    let is_named = |resource: &&Arc<ServedResource>| {
        spec.list("matchConstraints.resourceRules")
            .iter()
            .any(|rule| {
                rule.lists("apiGroups", &resource.kind.group)
                    && rule.lists("apiVersions", &resource.kind.version)
                    && rule.lists("resources", &resource.plural)
            })
    };
    let registry = server.registry.read();
    let kinds = registry
        .all()
        .filter(is_named)
        .map(|resource| &resource.kind);
    let sorted: BTreeMap<_, _> = kinds
        .map(|kind| ((&kind.group, &kind.version, &kind.name), kind.clone()))
        .collect();
    sorted.into_values().take(MAX_KINDS).collect()
}

/// The type of a kind's objects, from the schema that the server publishes for it.
fn type_of(kind: &Kind) -> Option<Type> {
    let mut published = match &kind.schema {
        KindSchema::Builtin(Shape::Named(named, _)) => {
            without_references(builtin_definition(named.name)?, &[named.name])
        }
        KindSchema::Builtin(_) => return None,
        KindSchema::Custom(version) => serde_json::from_slice(&version.source).ok()?,
    };
    let metadata = builtin_definition("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta")?;
    published.set("properties.metadata", without_references(metadata, &[]));
    for path in ["properties.apiVersion.type", "properties.kind.type"] {
        published.set(path, "string");
    }
    Some(Declared::of(&Schema::deserialize(published).ok()?, &kind.name)?.of_type)
}

/// A built-in schema with each reference replaced by its definition. A definition that contains
/// itself becomes an object without fields there.
fn without_references(schema: &Value, outer: &[&str]) -> Value {
    if let Some(reference) = schema["$ref"]
        .as_str()
        .or(schema["allOf"][0]["$ref"].as_str())
    {
        let name = reference.rsplit('/').next().unwrap_or_default();
        return match builtin_definition(name).filter(|_| !outer.contains(&name)) {
            Some(definition) => without_references(definition, &[outer, &[name]].concat()),
            None => json!({"type": "object"}),
        };
    }
    let mut resolved = json!({"x-kubernetes-int-or-string": schema["format"] == "int-or-string"});
    for key in ["type", "format"] {
        resolved.copy_from(schema, key);
    }
    for key in ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| schema[key].is_object())
    {
        resolved[key] = without_references(&schema[key], outer);
    }
    for (name, property) in schema.entries("properties") {
        resolved["properties"][name] = without_references(property, outer);
    }
    resolved
}
