//! Webhook configurations, and admission policies with their bindings.

use serde_json::Value;

use super::unique;
use crate::cel::Expression;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const REQUEST_VARIABLES: [&str; 4] = ["object", "oldObject", "request", "authorizer"];
const POLICY_VARIABLES: [&str; 7] =
    ["object", "oldObject", "request", "authorizer", "params", "namespaceObject", "variables"];

pub(crate) fn configuration(object: &Field, _: Option<&Value>) {
    unique(&object.get("webhooks"), "name");
    object.each("webhooks", |hook| {
        let name = hook.get("name");
        name.check_required(names::dns_subdomain);
        if !name.is_empty() && name.str().split('.').count() < 3 {
            name.invalid("should be a domain with at least three segments separated by dots");
        }
        hook.each("rules", rule);
        selection(hook);
        hook.get("failurePolicy").one_of(&["Fail", "Ignore"]);
        match hook.get("sideEffects") {
            effects if effects.is_set() => effects.one_of(&["None", "NoneOnDryRun"]),
            effects => effects.required("must specify one of None, NoneOnDryRun"),
        }
        if !(1..=30).contains(&hook.value.int("timeoutSeconds")) {
            hook.get("timeoutSeconds").invalid("the timeout value must be between 1 and 30 seconds");
        }
        hook.get("reinvocationPolicy").optional_one_of(&["IfNeeded", "Never"]);
        client_config(&hook.get("clientConfig"));
        review_versions(&hook.get("admissionReviewVersions"));
        match_conditions(hook, &REQUEST_VARIABLES);
    });
}

fn selection(config: &Field) {
    config.get("matchPolicy").optional_one_of(&["Equivalent", "Exact"]);
    ["namespaceSelector", "objectSelector"].into_iter().for_each(|key| meta::label_selector(&config.get(key)));
}

fn rule(rule: &Field) {
    for (key, noun) in [("operations", "operations"), ("apiGroups", "API groups"), ("apiVersions", "API versions")] {
        let list = rule.get(key);
        if list.require() && list.len() > 1 && list.value.lists("", "*") {
            list.invalid(format_args!("if '*' is present, must not specify other {noun}"));
        }
    }
    rule.each("operations", |operation| operation.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"]));
    let resources = rule.get("resources");
    if resources.require() && resources.len() > 1 && resources.value.lists("", "*/*") {
        resources.invalid("if '*/*' is present, must not specify other resources");
    } else if resources.value.lists("", "*") && resources.value.texts("").any(|each| each != "*" && !each.contains('/'))
    {
        resources.invalid("if '*' is present, must not specify other resources without subresources");
    }
    rule.get("scope").one_of(&["*", "Cluster", "Namespaced"]);
}

pub(crate) fn review_versions(versions: &Field) {
    if versions.is_empty() {
        versions.required("must specify one of v1, v1beta1");
    } else if !versions.value.texts("").any(|version| version == "v1" || version == "v1beta1") {
        versions.invalid("must include at least one of v1, v1beta1");
    }
}

pub(crate) fn client_config(config: &Field) {
    match (config.find("url"), config.find("service")) {
        (Some(url), None) => {
            let form = "; desired format: https://host[/path]";
            let (scheme, rest) = url.str().split_once("://").unwrap_or_default();
            let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
            let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
            let host = rest.split('/').next().unwrap_or_default();
            if scheme != "https" {
                url.invalid_value(scheme, format_args!("'https' is the only allowed URL scheme{form}"));
            }
            if host.is_empty() {
                url.invalid_value("", format_args!("host must be specified{form}"));
            }
            let user = host.rsplit_once('@').map_or("", |(user, _)| user);
            for (part, what) in
                [(user, "user information is"), (fragment, "fragments are"), (query, "query parameters are")]
            {
                if !part.is_empty() {
                    url.invalid_value(part, format_args!("{what} not permitted in the URL"));
                }
            }
        }
        (None, Some(service)) => {
            ["name", "namespace"].into_iter().for_each(|key| _ = service.get(key).require());
            if !(1..=65535).contains(&service.value.int("port")) {
                service.get("port").invalid("port is not valid: must be between 1 and 65535, inclusive");
            }
            service
                .find("path")
                .filter(|path| !path.is_empty() && !path.str().starts_with('/'))
                .inspect(|path| path.invalid("must start with a '/'"));
        }
        _ => config.required("exactly one of url or service is required"),
    }
}

fn expression(field: &Field, variables: &[&str]) {
    if field.require() {
        field.check(|source| {
            Expression::compile(source, variables)
                .err()
                .map(|error| format!("compilation failed: {error}"))
                .into_iter()
                .collect()
        });
    }
}

fn match_conditions(config: &Field, variables: &[&str]) {
    unique(&config.get("matchConditions"), "name");
    config.each("matchConditions", |condition| {
        expression(&condition.get("expression"), variables);
        condition.get("name").check_required(names::qualified_name);
    });
}

pub(crate) fn policy(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    spec.get("failurePolicy").one_of(&["Fail", "Ignore"]);
    let constraints = spec.get("matchConstraints");
    if constraints.require() {
        selection(&constraints);
        constraints.get("resourceRules").require();
        constraints.each("resourceRules", rule);
    }
    match_conditions(&spec, &POLICY_VARIABLES);
    spec.each("variables", |variable| expression(&variable.get("expression"), &POLICY_VARIABLES));
    if !spec.has("validations") && !spec.has("auditAnnotations") {
        for key in ["validations", "auditAnnotations"] {
            spec.get(key).required("validations or auditAnnotations must contain at least one item");
        }
    }
    spec.each("validations", |validation| {
        expression(&validation.get("expression"), &POLICY_VARIABLES);
        validation.find("messageExpression").inspect(|message| expression(message, &POLICY_VARIABLES));
        validation.get("reason").optional_one_of(&["Forbidden", "Invalid", "RequestEntityTooLarge"]);
    });
}

pub(crate) fn policy_binding(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    spec.get("policyName").check_required(names::dns_subdomain);
    selection(&spec.get("matchResources"));
    let actions = spec.get("validationActions");
    actions.items().for_each(|action| action.one_of(&["Audit", "Deny", "Warn"]));
    if actions.is_empty() {
        actions.required("at least one validation action is required");
    } else if actions.value.lists("", "Deny") && actions.value.lists("", "Warn") {
        actions.invalid(
            "must not contain both Deny and Warn (repeating the same validation failure information \
             in the API response and headers serves no purpose)",
        );
    }
    spec.find("paramRef")
        .inspect(|reference| reference.get("parameterNotFoundAction").required_one_of(&["Deny", "Allow"]));
}
