//! Validates ValidatingAdmissionPolicies and their bindings.
//!
//! Each expression is compiled with the variables that it will have when it runs, so a policy whose
//! expressions have the wrong types is refused. The rules that select resources are checked by
//! `webhooks`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/admissionregistration/validation/validation.go`.
//!
//! Differences: the `fieldRef` of a warning in the status is not parsed as a path.

use std::collections::BTreeSet;

use serde_json::Value;

use super::webhooks::{match_conditions, report_compilation, rule};
use crate::cel::environment::Environment;
use crate::cel::{self, Type};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const MAX_AUDIT_ANNOTATIONS: usize = 20;
const MAX_AUDIT_EXPRESSION: usize = 5 << 10;

pub(crate) fn policy(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    spec.get("failurePolicy").one_of(&["Fail", "Ignore"]);
    spec.if_set("paramKind", parameter_kind);
    let constraints = spec.get("matchConstraints");
    if constraints.require() {
        match_resources(&constraints);
        constraints.get("resourceRules").require();
    }
    let mut environment = Environment::new(spec.has("paramKind"));
    match_conditions(&spec, &environment);
    if spec.has("variables") {
        environment = environment.with_variables();
    }
    spec.each("variables", |each| variable(each, &mut environment));
    if !spec.has("validations") && !spec.has("auditAnnotations") {
        for key in ["validations", "auditAnnotations"] {
            spec.get(key)
                .required("validations or auditAnnotations must contain at least one item");
        }
    }
    spec.each("validations", |each| validation(each, &environment));
    let annotations = spec.get("auditAnnotations");
    if annotations.len() > MAX_AUDIT_ANNOTATIONS {
        annotations.invalid(format_args!(
            "must not have more than {MAX_AUDIT_ANNOTATIONS} auditAnnotations"
        ));
    }
    let mut keys = BTreeSet::new();
    for annotation in annotations.items() {
        audit_annotation(&annotation, object.value.name(), &environment);
        if !keys.insert(annotation.text("key")) {
            annotation.get("key").duplicate();
        }
    }
}

pub(crate) fn policy_status(object: &Field, _: &Value) {
    object.each("status.typeChecking.expressionWarnings", |warning| {
        warning.get("warning").require();
        if warning.text("fieldRef").trim().is_empty() {
            warning.get("fieldRef").required("");
        }
    });
    super::conditions(&object.get("status.conditions"));
}

/// Applies `rule` to a part of the field's text, and joins all its complaints into one error.
fn check_joined(field: &Field, part: &str, rule: names::Rule) {
    let problems = rule(part);
    if !problems.is_empty() {
        field.invalid_value(part, problems.join(","));
    }
}

fn parameter_kind(parameters: &Field) {
    let api_version = parameters.get("apiVersion");
    let (group, version) = api_version
        .str()
        .split_once('/')
        .unwrap_or(("", api_version.str()));
    if version.contains('/') {
        api_version.invalid(format_args!(
            "unexpected GroupVersion string: {}",
            api_version.str()
        ));
    } else if api_version.require() {
        if !group.is_empty() {
            check_joined(&api_version, group, names::dns_subdomain);
        }
        match version {
            "" => api_version.invalid("version must be specified"),
            _ => check_joined(&api_version, version, names::dns_1035_label),
        }
    }
    let kind = parameters.get("kind");
    let problems = names::dns_1035_label(&kind.str().to_lowercase());
    if kind.require() && !problems.is_empty() {
        kind.invalid(format_args!(
            "may have mixed case, but should otherwise match: {}",
            problems.join(",")
        ));
    }
}

fn match_resources(resources: &Field) {
    resources
        .get("matchPolicy")
        .one_of(&["Equivalent", "Exact"]);
    meta::label_selector(&resources.get("namespaceSelector"));
    meta::label_selector(&resources.get("objectSelector"));
    for key in ["resourceRules", "excludeResourceRules"] {
        resources.each(key, |each| {
            let mut seen = BTreeSet::new();
            for name in each.get("resourceNames").items() {
                name.check(names::path_segment);
                if !seen.insert(name.str()) {
                    name.duplicate();
                }
            }
            rule(each);
        });
    }
}

fn variable(variable: &Field, environment: &mut Environment) {
    let name = variable.get("name");
    if name.str().trim().is_empty() {
        name.required("name is not specified");
    } else if !cel::is_identifier(name.str()) {
        name.invalid("must be a valid CEL identifier");
    }
    let expression = variable.get("expression");
    if expression.str().trim().is_empty() {
        expression.required("expression is not specified");
    } else {
        report_compilation(
            &expression,
            expression.str(),
            environment.define(name.str(), expression.str()),
        );
    }
}

fn validation(validation: &Field, environment: &Environment) {
    let expression = validation.get("expression");
    if expression.str().trim().is_empty() {
        expression.required("expression is not specified");
    } else {
        report_compilation(
            &expression,
            expression.str(),
            environment.compile(expression.str(), &[Type::Bool]),
        );
    }
    match validation.find("messageExpression") {
        Some(message) if message.str().trim().is_empty() => {
            message.invalid("must be non-empty if specified")
        }
        Some(message) => {
            let compiled = environment
                .without("authorizer")
                .compile(message.str(), &[Type::String]);
            report_compilation(&message, message.str(), compiled);
        }
        None => {}
    }
    match validation.find("message") {
        Some(message) if message.str().trim().is_empty() => {
            message.invalid("must be non-empty if specified")
        }
        Some(message) if message.str().trim().contains(['\n', '\r']) => {
            message.invalid("must not contain line breaks")
        }
        _ => {}
    }
    validation
        .get("reason")
        .optional_one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
}

fn audit_annotation(annotation: &Field, policy: &str, environment: &Environment) {
    let key = annotation.get("key");
    match policy {
        "" => key.invalid("requires metadata.name be non-empty"),
        _ => key.check_text(&format!("{policy}/{}", key.str()), names::qualified_name),
    }
    let expression = annotation.get("valueExpression");
    match expression.str().trim() {
        "" => expression.required("valueExpression is not specified"),
        long if long.len() > MAX_AUDIT_EXPRESSION => {
            expression.required(format_args!(
                "must not exceed {MAX_AUDIT_EXPRESSION} bytes in length"
            ));
        }
        source => report_compilation(
            &expression,
            expression.str(),
            environment.compile(source, &[Type::String, Type::Null]),
        ),
    }
}

pub(crate) fn binding(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    spec.get("policyName").check_required(names::dns_subdomain);
    spec.if_set("paramRef", parameter_reference);
    spec.if_set("matchResources", match_resources);
    let actions = spec.get("validationActions");
    let mut seen = BTreeSet::new();
    for action in actions.items() {
        action.one_of(&["Audit", "Deny", "Warn"]);
        if !seen.insert(action.str()) {
            action.duplicate();
        }
    }
    if seen.is_empty() {
        actions.required("at least one validation action is required");
    } else if seen.contains("Deny") && seen.contains("Warn") {
        actions.invalid(
            "must not contain both Deny and Warn (repeating the same validation failure information \
             in the API response and headers serves no purpose)",
        );
    }
}

fn parameter_reference(reference: &Field) {
    let name = reference.get("name");
    let selector = reference.get("selector");
    name.check_optional(names::path_segment);
    if name.is_set() && selector.is_set() {
        name.forbidden("name and selector are mutually exclusive");
    }
    meta::label_selector(&selector);
    if name.is_set() && selector.is_set() {
        selector.forbidden("name and selector are mutually exclusive");
    } else if !name.is_set() && !selector.is_set() {
        reference.required("one of name or selector must be specified");
    }
    reference
        .get("parameterNotFoundAction")
        .required_one_of(&["Deny", "Allow"]);
}
