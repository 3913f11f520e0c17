//! ValidatingAdmissionPolicies: CEL checks that run inside the server.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Attributes;
use super::matching::may_match;
use super::plugins::forbidden;
use crate::cel::Expression;
use crate::json::Json;
use crate::rest::Call;
use crate::selector::LabelSelector;
use crate::status::{ApiError, Result};
use crate::store::Stored;

const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
const BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";

struct Policy {
    spec: Value,
    /// Every expression of the policy, by its source.
    programs: BTreeMap<String, Expression>,
}

impl From<&Value> for Policy {
    fn from(policy: &Value) -> Self {
        let spec = policy["spec"].clone();
        let entries = ["matchConditions", "variables", "validations"].into_iter().flat_map(|key| spec.list(key));
        let sources = entries.flat_map(|entry| [entry.text("expression"), entry.text("messageExpression")]);
        Self {
            programs: sources.filter_map(|source| Some((source.to_owned(), Expression::parse(source).ok()?))).collect(),
            spec,
        }
    }
}

/// A message, and the reason to give for it.
type Refusal = (String, String);

pub(super) fn configured(call: &Call) -> Vec<Arc<Stored>> {
    let applies = |policy: &&Arc<Stored>| {
        ![POLICIES, BINDINGS].contains(&call.resource.collection.as_str())
            && may_match(policy.typed::<Policy>().spec.list("matchConstraints.resourceRules"), call)
    };
    call.server.store.lock().all(POLICIES, "").filter(applies).cloned().collect()
}

pub(super) async fn validate(attributes: Attributes<'_>, policies: &[Arc<Stored>]) -> Result<()> {
    let call = &attributes.call;
    let matches = |config: &Value| {
        let version = |key| attributes.matching_version(config.list(key), config.text("matchPolicy"));
        let included = if config.has("resourceRules") { version("resourceRules") } else { Some(call.resource.clone()) };
        included.filter(|_| attributes.is_selected(config) && version("excludeResourceRules").is_none())
    };
    for stored in policies {
        let (policy, name) = (stored.typed::<Policy>(), stored.name());
        let Some(resource) = matches(&policy.spec["matchConstraints"]) else { continue };
        let request = attributes.request(&resource).await?;
        for binding in call.server.values(BINDINGS, "") {
            if binding.text("spec.policyName") != name || matches(binding.at("spec.matchResources")).is_none() {
                continue;
            }
            let refusals = match policy.parameters(call, binding.at("spec.paramRef")) {
                Ok(all) => all.iter().flat_map(|parameters| policy.judge(call, &request, parameters)).collect(),
                Err(cause) => Vec::from_iter(policy.failure(cause)),
            };
            let source = format!("ValidatingAdmissionPolicy '{name}' with binding '{}'", binding.name());
            for (message, reason) in refusals {
                if binding.lists("spec.validationActions", "Deny") {
                    return Err(denial(&attributes, format!("{source} denied request: {message}"), &reason));
                } else if binding.lists("spec.validationActions", "Warn") {
                    call.warn(format!("Validation failed for {source}: {message}"));
                }
            }
        }
    }
    Ok(())
}

fn denial(attributes: &Attributes, message: String, reason: &str) -> ApiError {
    let (code, reason) = match reason {
        "Forbidden" => (403, reason),
        "RequestEntityTooLarge" => (413, reason),
        _ => (422, "Invalid"),
    };
    let error = forbidden(&attributes.call, &attributes.object.value, &message);
    ApiError { code, reason: reason.to_owned(), ..error }.with_cause(json!({"message": message}))
}

impl Policy {
    fn failure(&self, cause: String) -> Option<Refusal> {
        (self.spec["failurePolicy"] != "Ignore").then_some((cause, String::new()))
    }

    fn parameters(&self, call: &Call, reference: &Value) -> Result<Vec<Value>, String> {
        let kind = &self.spec["paramKind"];
        if kind.is_null() || reference.is_null() {
            return Ok(vec![Value::Null]);
        }
        let resource = call.server.registry.read().by_kind(kind.text("apiVersion"), kind.text("kind"));
        let resource = resource.ok_or_else(|| {
            format!(
                "failed to configure policy: failed to find resource referenced by paramKind: '{}'",
                kind.text("kind")
            )
        })?;
        let namespace =
            if resource.namespaced { reference["namespace"].as_str().unwrap_or(call.namespace) } else { "" };
        let selector = LabelSelector::from_json(&reference["selector"]);
        let mut found = call.server.values(&resource.collection, namespace);
        found.retain(|object| {
            selector.selects(object) && reference["name"].as_str().is_none_or(|name| name == object.name())
        });
        if found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
            return Err(
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"
                    .to_owned(),
            );
        }
        Ok(found)
    }

    fn judge(&self, call: &Call, request: &Value, parameters: &Value) -> Vec<Refusal> {
        let namespace =
            call.server.get("namespaces", "", call.namespace).map(|namespace| namespace.value()).unwrap_or_default();
        let run = |source: &str, variables: &Value| {
            let Some(program) = self.programs.get(source) else { return Ok(Value::Null) };
            let objects = [("object", &request["object"]), ("oldObject", &request["oldObject"]), ("request", request)];
            let context = [("params", parameters), ("namespaceObject", &namespace), ("variables", variables)];
            program
                .evaluate(&[objects, context].concat())
                .map_err(|error| format!("expression '{source}' resulted in error: {error}"))
        };
        let mut variables = json!({});
        for variable in self.spec.list("variables") {
            // One that fails is missed only by an expression that uses it.
            if let Ok(value) = run(variable.text("expression"), &variables) {
                variables[variable.text("name")] = value;
            }
        }
        let conditions: Vec<_> =
            self.spec.list("matchConditions").iter().map(|each| run(each.text("expression"), &variables)).collect();
        if conditions.contains(&Ok(false.into())) {
            return Vec::new();
        } else if let Some(cause) = conditions.into_iter().find_map(Result::err) {
            return Vec::from_iter(self.failure(cause));
        }
        let refusals = self.spec.list("validations").iter().filter_map(|validation| {
            match run(validation.text("expression"), &variables) {
                Ok(Value::Bool(true)) => None,
                Ok(_) => {
                    let computed = run(validation.text("messageExpression"), &variables).unwrap_or_default();
                    let fallback = format!("failed expression: {}", validation.text("expression").trim());
                    Some((
                        computed.as_str().or(validation["message"].as_str()).unwrap_or(&fallback).to_owned(),
                        validation.text("reason").to_owned(),
                    ))
                }
                Err(cause) => self.failure(cause),
            }
        });
        refusals.collect()
    }
}
