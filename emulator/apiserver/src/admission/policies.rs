//! ValidatingAdmissionPolicies: CEL checks that run inside the server.
//!
//! Each policy that matches a write is run once for each of its bindings that does, and for each
//! object of parameters that the binding selects. All of them run, for their warnings, and the
//! first denial is the answer.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/policy/validating/dispatcher.go`,
//! `validator.go`.
//!
//! Differences: There is no audit log, so the `Audit` action does nothing.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Attributes;
use super::expressions::{self, Budget, RunError};
use super::matching::may_match;
use super::plugins::forbidden;
use crate::call::Call;
use crate::cel::environment::Environment;
use crate::cel::{Expression, REQUEST_LIMIT, Type, Val};
use crate::convert;
use crate::json::{Json, NULL};
use crate::registry::{ServedResource, split_api_version};
use crate::selector::LabelSelector;
use crate::status::{ApiError, Result};
use crate::store::Stored;

pub(super) const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
const BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";
/// The groups whose resources are reviews, which are never stored. No policy applies to them, nor
/// to policies and bindings.
const REVIEW_GROUPS: [&str; 2] = ["authentication.k8s.io", "authorization.k8s.io"];
const MAX_MESSAGE: usize = 5 << 10;

/// A stored policy. It has been validated, so every expression compiles.
struct Policy {
    spec: Value,
    variables: Vec<(String, Expression)>,
    conditions: Vec<Expression>,
    validations: Vec<Validation>,
    /// The audit annotations. There is no audit log, but one that fails to evaluate denies the
    /// request.
    annotations: Vec<Expression>,
}

struct Validation {
    expression: Expression,
    message_expression: Option<Expression>,
    message: String,
    reason: String,
}

impl From<&Value> for Policy {
    fn from(policy: &Value) -> Self {
        let spec = &policy["spec"];
        let mut environment = Environment::new(spec.has("paramKind")).with_variables();
        let mut variables = Vec::new();
        for variable in spec.list("variables") {
            let name = variable.text("name");
            if let Ok(expression) = environment.define(name, variable.text("expression")) {
                variables.push((name.to_owned(), expression));
            }
        }
        let compile = |holder: &Value, key, wanted: &[Type]| {
            environment.compile(holder[key].as_str()?, wanted).ok()
        };
        let validations = spec.list("validations").iter().filter_map(|validation| {
            let fallback = format!(
                "failed expression: {}",
                validation.text("expression").trim()
            );
            Some(Validation {
                expression: compile(validation, "expression", &[Type::Bool])?,
                message_expression: compile(validation, "messageExpression", &[Type::String]),
                message: validation["message"]
                    .as_str()
                    .map_or(fallback, |message| message.trim().to_owned()),
                reason: validation.text("reason").to_owned(),
            })
        });
        let conditions = spec
            .list("matchConditions")
            .iter()
            .filter_map(|each| compile(each, "expression", &[Type::Bool]));
        let annotations = spec.list("auditAnnotations").iter();
        let annotations = annotations
            .filter_map(|each| compile(each, "valueExpression", &[Type::String, Type::Null]));
        Self {
            spec: spec.clone(),
            variables,
            conditions: conditions.collect(),
            validations: validations.collect(),
            annotations: annotations.collect(),
        }
    }
}

/// A validation that does not hold, or an error that the failure policy does not ignore.
struct Refusal {
    message: String,
    /// Empty for `Invalid`.
    reason: String,
    /// Whether it denies the request even if the binding only warns or audits.
    always_denies: bool,
}

#[derive(Debug, thiserror::Error)]
enum ParameterError {
    #[error(
        "cannot use namespaced paramRef in policy binding that matches cluster-scoped resources"
    )]
    NoNamespace,
    #[error("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")]
    SurplusNamespace,
    #[error("no params found for policy binding with `Deny` parameterNotFoundAction")]
    NotFound,
}

/// The policies that may apply to a call.
pub(super) fn configured(call: &Call) -> Vec<Arc<Stored>> {
    let applies = |policy: &&Arc<Stored>| {
        ![POLICIES, BINDINGS].contains(&call.resource.collection.as_str())
            && !REVIEW_GROUPS.contains(&call.resource.kind.group.as_str())
            && may_match(
                policy
                    .typed::<Policy>()
                    .spec
                    .list("matchConstraints.resourceRules"),
                call,
            )
    };
    call.server
        .store
        .lock()
        .all(POLICIES, "")
        .filter(applies)
        .cloned()
        .collect()
}

pub(super) async fn validate(attributes: Attributes<'_>, policies: &[Arc<Stored>]) -> Result<()> {
    let all_bindings = attributes.call.server.values(BINDINGS, "");
    let mut first_denial = None;
    for stored in policies {
        let bindings: Vec<_> = all_bindings
            .iter()
            .filter(|binding| binding.text("spec.policyName") == stored.name())
            .collect();
        let denial = run_policy(attributes, stored, &bindings).await?;
        first_denial = first_denial.or(denial);
    }
    first_denial.map_or(Ok(()), Err)
}

/// The version of the resource in which a policy's `matchConstraints` or a binding's
/// `matchResources` select the write.
fn matched_resource(attributes: &Attributes, config: &Value) -> Option<Arc<ServedResource>> {
    let version = |key| attributes.matching_version(config.list(key), config.text("matchPolicy"));
    let included = if config.has("resourceRules") {
        version("resourceRules")
    } else {
        Some(attributes.call.resource.clone())
    };
    included.filter(|_| attributes.is_selected(config) && version("excludeResourceRules").is_none())
}

/// Runs one policy for each of its `bindings`, and returns its first denial.
async fn run_policy(
    attributes: Attributes<'_>,
    stored: &Stored,
    bindings: &[&Value],
) -> Result<Option<ApiError>> {
    let call = &attributes.call;
    let policy = stored.typed::<Policy>();
    if bindings.is_empty() {
        return Ok(None);
    }
    let Some(resource) = matched_resource(&attributes, &policy.spec["matchConstraints"]) else {
        return Ok(None);
    };
    let source = format!("ValidatingAdmissionPolicy '{}'", stored.name());
    let kind = &policy.spec["paramKind"];
    let of_parameters = call
        .server
        .registry
        .read()
        .by_kind(kind.text("apiVersion"), kind.text("kind"));
    if !kind.is_null() && of_parameters.is_none() {
        let (group, version) = split_api_version(kind.text("apiVersion"));
        let problem = "failed to configure policy: failed to find resource referenced by paramKind";
        let refusal = policy.failure(
            format_args!("{problem}: '{group}/{version}, Kind={}'", kind.text("kind")),
            true,
        );
        return Ok(refusal.map(|refusal| deny(&attributes, &source, &refusal)));
    }
    let request = attributes.request(&resource).await?;
    let mut denial = None;
    for binding in bindings {
        if matched_resource(&attributes, binding.at("spec.matchResources")).is_none() {
            continue;
        }
        let refusals =
            match parameters(call, of_parameters.as_deref(), binding.at("spec.paramRef")).await? {
                Ok(all) => all
                    .iter()
                    .flat_map(|parameters| policy.judge(call, &request, parameters))
                    .collect(),
                Err(cause) => Vec::from_iter(
                    policy.failure(format_args!("failed to configure binding: {cause}"), true),
                ),
            };
        let source = format!("{source} with binding '{}'", binding.name());
        for refusal in refusals {
            if refusal.always_denies || binding.lists("spec.validationActions", "Deny") {
                denial.get_or_insert_with(|| deny(&attributes, &source, &refusal));
            } else if binding.lists("spec.validationActions", "Warn") {
                call.warn(format!(
                    "Validation failed for {source}: {}",
                    refusal.message
                ));
            }
        }
    }
    Ok(denial)
}

fn deny(attributes: &Attributes, source: &str, refusal: &Refusal) -> ApiError {
    let (code, reason) = match refusal.reason.as_str() {
        reason @ "Forbidden" => (403, reason),
        reason @ "RequestEntityTooLarge" => (413, reason),
        _ => (422, "Invalid"),
    };
    let message = format!("{source} denied request: {}", refusal.message);
    let error = forbidden(&attributes.call, &attributes.object.value, &message);
    ApiError {
        code,
        reason: reason.to_owned(),
        ..error
    }
    .with_cause(json!({"message": message}))
}

/// The objects that a binding gives its policy as `params`, in the version that the policy names.
async fn parameters(
    call: &Call<'_>,
    resource: Option<&ServedResource>,
    reference: &Value,
) -> Result<Result<Vec<Value>, ParameterError>> {
    let Some(resource) = resource.filter(|_| !reference.is_null()) else {
        return Ok(Ok(vec![Value::Null]));
    };
    let namespace = match (resource.namespaced, reference["namespace"].as_str()) {
        (true, None) if call.namespace.is_empty() => return Ok(Err(ParameterError::NoNamespace)),
        (true, namespace) => namespace.unwrap_or(call.namespace),
        (false, Some(_)) => return Ok(Err(ParameterError::SurplusNamespace)),
        (false, None) => "",
    };
    let selector = LabelSelector::from_json(&reference["selector"]);
    let mut found = call.server.values(&resource.collection, namespace);
    found.retain(|object| {
        selector.selects(object)
            && reference["name"]
                .as_str()
                .is_none_or(|name| name == object.name())
    });
    if found.is_empty() && reference["parameterNotFoundAction"] == "Deny" {
        return Ok(Err(ParameterError::NotFound));
    }
    let mut in_other_versions: Vec<_> = found
        .iter_mut()
        .filter(|object| object["apiVersion"] != *resource.kind.api_version)
        .collect();
    convert::convert(
        call.server,
        resource,
        &mut in_other_versions,
        &resource.kind,
    )
    .await?;
    Ok(Ok(found))
}

impl Policy {
    /// The refusal that an error leads to, unless the failure policy ignores errors.
    fn failure(&self, cause: impl Display, always_denies: bool) -> Option<Refusal> {
        (self.spec["failurePolicy"] != "Ignore").then(|| Refusal {
            message: cause.to_string(),
            reason: String::new(),
            always_denies,
        })
    }

    fn judge(&self, call: &Call, request: &Value, parameters: &Value) -> Vec<Refusal> {
        self.try_judge(call, request, parameters)
            .unwrap_or_else(|cause| Vec::from_iter(self.failure(cause, false)))
    }

    fn try_judge(
        &self,
        call: &Call,
        request: &Value,
        parameters: &Value,
    ) -> Result<Vec<Refusal>, RunError> {
        let namespace = call
            .server
            .get("namespaces", "", call.namespace)
            .map(|found| found.value())
            .unwrap_or_default();
        let inputs = |namespace| {
            expressions::inputs(request, parameters, namespace).with_variables(&self.variables)
        };
        // Match conditions do not get the namespace, and only they and the validations get the
        // authorizer.
        if !expressions::conditions_hold(&self.conditions, &inputs(&NULL).with_authorizer(call))? {
            return Ok(Vec::new());
        }
        let mut budget = Budget(REQUEST_LIMIT);
        let expressions = self
            .validations
            .iter()
            .map(|validation| &validation.expression);
        let outcomes = budget.run_all(&inputs(&namespace).with_authorizer(call), expressions)?;
        let inputs = inputs(&namespace);
        let mut refusals = Vec::new();
        for (validation, outcome) in self.validations.iter().zip(outcomes) {
            match outcome {
                Ok(Val::Bool(true)) => {}
                Ok(_) => {
                    let computed = budget
                        .run_all(&inputs, &validation.message_expression)
                        .ok()
                        .and_then(|mut one| one.pop());
                    let message = match &computed {
                        Some(Ok(Val::String(text))) if is_fit_to_show(text.trim()) => text.trim(),
                        _ => &validation.message,
                    };
                    refusals.push(Refusal {
                        message: message.to_owned(),
                        reason: validation.reason.clone(),
                        always_denies: false,
                    });
                }
                Err(cause) => refusals.extend(self.failure(cause, false)),
            }
        }
        let annotations = Budget(REQUEST_LIMIT).run_all(&inputs, &self.annotations)?;
        refusals.extend(
            annotations
                .into_iter()
                .filter_map(|outcome| self.failure(outcome.err()?, true)),
        );
        Ok(refusals)
    }
}

fn is_fit_to_show(message: &str) -> bool {
    (1..=MAX_MESSAGE).contains(&message.len()) && !message.contains('\n')
}
