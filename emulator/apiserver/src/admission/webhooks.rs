//! Mutating and validating admission webhooks.
//!
//! Each webhook that matches a write gets an AdmissionReview. A mutating one may answer with a JSON
//! patch, after which the object is normalized again. A call that fails refuses the write, unless
//! the failure policy says to ignore it.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/webhook/mutating/dispatcher.go`,
//! `k8s.io/apiserver/pkg/admission/plugin/webhook/validating/dispatcher.go`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::expressions::{self, RunError};
use super::matching::may_match;
use super::{Attributes, Operation, plugins};
use crate::call::Call;
use crate::cel::environment::Environment;
use crate::cel::{Expression, Type};
use crate::json::{self, Json};
use crate::ownership::Object;
use crate::registry::ServedResource;
use crate::status::{ApiError, Result};
use crate::store::Stored;
use crate::{convert, patch, webhook};

pub(super) const MUTATING: &str = "mutatingwebhookconfigurations.admissionregistration.k8s.io";
pub(super) const VALIDATING: &str = "validatingwebhookconfigurations.admissionregistration.k8s.io";

struct Configuration(Vec<Hook>);

struct Hook {
    spec: Value,
    conditions: Vec<Expression>,
}

impl From<&Value> for Configuration {
    fn from(configuration: &Value) -> Self {
        let hooks = configuration.list("webhooks").iter().map(|spec| {
            let sources = spec
                .list("matchConditions")
                .iter()
                .map(|condition| condition.text("expression"));
            Hook {
                spec: spec.clone(),
                conditions: sources
                    .filter_map(|source| {
                        Environment::new(false).compile(source, &[Type::Bool]).ok()
                    })
                    .collect(),
            }
        });
        Self(hooks.collect())
    }
}

fn hooks(configurations: &[Arc<Stored>]) -> Vec<&Hook> {
    configurations
        .iter()
        .flat_map(|configuration| &configuration.typed::<Configuration>().0)
        .collect()
}

/// The configurations that may apply to a call. None apply to the objects of
/// `admissionregistration.k8s.io`.
pub(super) fn configured(call: &Call, collection: &str) -> Vec<Arc<Stored>> {
    let applies = |configuration: &&Arc<Stored>| {
        call.resource.kind.group != "admissionregistration.k8s.io"
            && configuration
                .typed::<Configuration>()
                .0
                .iter()
                .any(|hook| may_match(hook.spec.list("rules"), call))
    };
    call.server
        .store
        .lock()
        .all(collection, "")
        .filter(applies)
        .cloned()
        .collect()
}

/// Calls all the validating webhooks at once. The first refusal in their order is the answer.
pub(super) async fn validate(
    attributes: Attributes<'_>,
    configurations: &[Arc<Stored>],
) -> Result<()> {
    let reviews: Vec<_> = hooks(configurations)
        .into_iter()
        .map(|hook| hook.review(attributes, false))
        .collect();
    futures::future::join_all(reviews)
        .await
        .into_iter()
        .try_for_each(|answer| answer.map(drop))
}

/// Calls the mutating webhooks in turn. If any changes the object, the built-in plugins run again,
/// and so do the webhooks that ask for reinvocation.
pub(super) async fn mutate(
    call: Call<'_>,
    operation: Operation<'_>,
    object: &mut Object,
    old: &Object,
    configurations: &[Arc<Stored>],
) -> Result<()> {
    // A deletion has not read its object yet, but the webhooks must see it.
    let to_delete = match operation {
        Operation::Delete(_) => Some(call.read().await?),
        _ => None,
    };
    let old = to_delete.as_ref().unwrap_or(old);
    let hooks = hooks(configurations);
    // For each hook that was called, how many changes had been made when it returned.
    let mut seen = vec![None; hooks.len()];
    let mut changes = 0;
    for again in [false, true] {
        if again && changes > 0 {
            plugins::mutate(&call, operation, &mut object.value, &old.value)?;
        }
        for (hook, seen) in hooks.iter().zip(&mut seen) {
            let wants_reinvocation = hook.spec["reinvocationPolicy"] == "IfNeeded"
                && seen.is_some_and(|seen| seen < changes);
            if again && !wants_reinvocation {
                continue;
            }
            let attributes = Attributes {
                call,
                operation,
                object,
                old,
            };
            let Some(answer) = hook.review(attributes, true).await? else {
                continue;
            };
            if let Some(patched) = hook.patched(attributes, answer).await? {
                changes += usize::from(patched.value != object.value);
                *object = patched;
            }
            *seen = Some(changes);
        }
    }
    Ok(())
}

/// The response of a webhook that allows the write, with the object as the webhook saw it.
struct Answer {
    resource: Arc<ServedResource>,
    object: Value,
    response: Value,
}

impl Hook {
    fn name(&self) -> &str {
        self.spec.text("name")
    }

    /// `None` if the hook does not apply, or failed and may be ignored.
    async fn review(&self, attributes: Attributes<'_>, mutating: bool) -> Result<Option<Answer>> {
        let call = attributes.call;
        let ignore_failure = self.spec["failurePolicy"] == "Ignore";
        let resource =
            attributes.matching_version(self.spec.list("rules"), self.spec.text("matchPolicy"));
        let Some(resource) = resource.filter(|_| attributes.is_selected(&self.spec)) else {
            return Ok(None);
        };
        let mut request = attributes.request(&resource).await?;
        match self.conditions_hold(&call, &request) {
            Ok(true) => {}
            Err(cause) if !ignore_failure => return Err(call.subject().forbidden(cause)),
            _ => return Ok(None),
        }
        request["uid"] = call.server.new_uid().into();
        let version = self
            .spec
            .texts("admissionReviewVersions")
            .find(|version| ["v1", "v1beta1"].contains(version));
        let mut review = json!({
            "kind": "AdmissionReview",
            "apiVersion": format!("admission.k8s.io/{}", version.unwrap_or("v1"))
        });
        review["request"] = request;
        let seconds = self.spec.int("timeoutSeconds").unsigned_abs();
        let answer = webhook::call(call.server, &self.spec["clientConfig"], seconds, &review).await;
        let response = answer
            .map_err(HookError::Call)
            .and_then(|answer| verified(&review, answer, mutating).map_err(HookError::Response));
        let response = match response {
            Ok(response) => response,
            Err(_) if ignore_failure => return Ok(None),
            Err(cause) => {
                return Err(ApiError::internal(format_args!(
                    "failed calling webhook {:?}: {cause}",
                    self.name()
                )));
            }
        };
        for warning in response.texts("warnings") {
            call.warn(warning);
        }
        if !response.flag("allowed") {
            return Err(self.denial(&response["status"]));
        }
        Ok(Some(Answer {
            resource,
            object: review["request"]["object"].take(),
            response,
        }))
    }

    fn conditions_hold(&self, call: &Call, request: &Value) -> Result<bool, RunError> {
        let inputs = expressions::inputs(request, &json::NULL, &json::NULL).with_authorizer(call);
        expressions::conditions_hold(&self.conditions, &inputs)
    }

    fn denial(&self, status: &Value) -> ApiError {
        let denied = format!("admission webhook {:?} denied the request", self.name());
        let message = match [status.text("message"), status.text("reason")]
            .into_iter()
            .find(|text| !text.is_empty())
        {
            Some(explanation) => format!("{denied}: {explanation}"),
            None => format!("{denied} without explanation"),
        };
        let code = status.int("code").clamp(400, 999) as u16;
        ApiError {
            details: status["details"].clone(),
            ..ApiError::new(code, status.text("reason"), message)
        }
    }

    async fn patched(&self, attributes: Attributes<'_>, answer: Answer) -> Result<Option<Object>> {
        let call = attributes.call;
        let Answer {
            resource,
            object: mut value,
            response,
        } = answer;
        if response.text("patch").is_empty() {
            return Ok(None);
        }
        let bytes = json::decode_base64(response.text("patch")).map_err(ApiError::internal)?;
        let operations = json::parse(&bytes).map_err(ApiError::internal)?.value;
        if operations.list("").is_empty() {
            return Ok(None);
        } else if value.is_null() {
            let cause = "attempted to modify the object, which is not supported for this operation";
            return Err(ApiError::internal(format_args!(
                "admission webhook {:?} {cause}",
                self.name()
            )));
        }
        patch::apply_operations(&mut value, operations.list("")).map_err(ApiError::internal)?;
        let mut object = Object::from_json(value);
        let kind = attributes.kind_in(&resource);
        kind.normalize(&mut object.value)
            .map_err(ApiError::internal)?;
        if kind.api_version != call.kind().api_version {
            convert::convert(
                call.server,
                &resource,
                &mut [&mut object.value],
                call.kind(),
            )
            .await?;
        }
        call.place(&mut object.value)?;
        Ok(Some(object))
    }
}

/// A failure that the webhook's failure policy decides about.
#[derive(Debug, thiserror::Error)]
enum HookError {
    #[error("failed to call webhook: {0}")]
    Call(webhook::CallError),
    #[error("received invalid webhook response: {0}")]
    Response(ResponseError),
}

/// How an answer fails to fit its review.
#[derive(Debug, thiserror::Error)]
enum ResponseError {
    #[error("webhook response was absent")]
    Absent,
    #[error("expected response.uid={expected:?}, got {got:?}")]
    WrongUid { expected: String, got: String },
    #[error(
        "expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview, got {api_version}, Kind={kind}"
    )]
    WrongKind { api_version: String, kind: String },
    #[error("webhook returned response.patch but not response.patchType")]
    PatchWithoutType,
    #[error("webhook returned response.patchType but not response.patch")]
    TypeWithoutPatch,
    #[error("validating webhook may not return response.patch")]
    PatchNotAllowed,
    #[error("validating webhook may not return response.patchType")]
    PatchTypeNotAllowed,
}

/// The `response` of an answer that fits the review. In `v1beta1` any response fits.
fn verified(review: &Value, mut answer: Value, mutating: bool) -> Result<Value, ResponseError> {
    let response = answer
        .unset("response")
        .filter(Value::is_object)
        .ok_or(ResponseError::Absent)?;
    if review["apiVersion"] != "admission.k8s.io/v1" {
        return Ok(response);
    }
    let uid = review.text("request.uid");
    if response["uid"] != uid {
        return Err(ResponseError::WrongUid {
            expected: uid.to_owned(),
            got: response.text("uid").to_owned(),
        });
    }
    if answer["apiVersion"] != review["apiVersion"] || answer["kind"] != review["kind"] {
        let api_version = answer["apiVersion"].as_str().unwrap_or("/").to_owned();
        return Err(ResponseError::WrongKind {
            api_version,
            kind: answer.text("kind").to_owned(),
        });
    }
    let has_patch = !response.text("patch").is_empty();
    match (mutating, has_patch, response.has("patchType")) {
        (true, true, false) => Err(ResponseError::PatchWithoutType),
        (true, false, true) => Err(ResponseError::TypeWithoutPatch),
        (false, true, _) => Err(ResponseError::PatchNotAllowed),
        (false, _, true) => Err(ResponseError::PatchTypeNotAllowed),
        _ => Ok(response),
    }
}
