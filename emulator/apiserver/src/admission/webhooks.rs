//! Mutating and validating admission webhooks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::expressions::{self, Environment, RunError};
use super::matching::may_match;
use super::{Attributes, Operation, plugins};
use crate::cel::{Expression, Type};
use crate::json::{self, Json};
use crate::registry::Resource;
use crate::rest::{Call, convert};
use crate::status::{ApiError, Result};
use crate::store::{Object, Stored};
use crate::{patch, webhook};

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
            let sources = spec.list("matchConditions").iter().map(|condition| condition.text("expression"));
            Hook {
                spec: spec.clone(),
                conditions: sources
                    .filter_map(|source| Environment::new(false).compile(source, &[Type::Bool]).ok())
                    .collect(),
            }
        });
        Self(hooks.collect())
    }
}

fn hooks(configurations: &[Arc<Stored>]) -> Vec<&Hook> {
    configurations.iter().flat_map(|configuration| &configuration.typed::<Configuration>().0).collect()
}

/// The configurations that may apply to a call. None apply to admission's own objects.
pub(super) fn configured(call: &Call, collection: &str) -> Vec<Arc<Stored>> {
    let applies = |configuration: &&Arc<Stored>| {
        call.resource.kind.group != "admissionregistration.k8s.io"
            && configuration.typed::<Configuration>().0.iter().any(|hook| may_match(hook.spec.list("rules"), call))
    };
    call.server.store.lock().all(collection, "").filter(applies).cloned().collect()
}

pub(super) async fn validate(attributes: Attributes<'_>, configurations: &[Arc<Stored>]) -> Result<()> {
    let reviews: Vec<_> = hooks(configurations).into_iter().map(|hook| hook.review(attributes, false)).collect();
    futures::future::join_all(reviews).await.into_iter().try_for_each(|answer| answer.map(drop))
}

pub(super) async fn mutate(
    call: Call<'_>,
    operation: Operation<'_>,
    object: &mut Object,
    old: &Object,
    configurations: &[Arc<Stored>],
) -> Result<()> {
    // A deletion has not read its object yet.
    let doomed = match operation {
        Operation::Delete(_) => Some(call.read().await?),
        _ => None,
    };
    let old = doomed.as_ref().unwrap_or(old);
    let hooks = hooks(configurations);
    // For each hook that was called, how many changes had been made when it returned.
    let mut seen = vec![None; hooks.len()];
    let mut changes = 0;
    for again in [false, true] {
        if again && changes > 0 {
            plugins::mutate(&call, operation, &mut object.value, &old.value)?;
        }
        for (hook, seen) in hooks.iter().zip(&mut seen) {
            if again && !(hook.spec["reinvocationPolicy"] == "IfNeeded" && seen.is_some_and(|seen| seen < changes)) {
                continue;
            }
            let attributes = Attributes { call, operation, object, old };
            let Some(answer) = hook.review(attributes, true).await? else { continue };
            if let Some(patched) = hook.patched(attributes, answer).await? {
                changes += usize::from(patched.value != object.value);
                *object = patched;
            }
            *seen = Some(changes);
        }
    }
    Ok(())
}

/// A webhook's consent, with the object as it was shown.
struct Answer {
    resource: Arc<Resource>,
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
        let resource = attributes.matching_version(self.spec.list("rules"), self.spec.text("matchPolicy"));
        let Some(resource) = resource.filter(|_| attributes.is_selected(&self.spec)) else { return Ok(None) };
        let mut request = attributes.request(&resource).await?;
        match self.conditions_hold(&call, &request) {
            Ok(true) => {}
            Err(cause) if !ignore_failure => return Err(call.subject().forbidden(cause)),
            _ => return Ok(None),
        }
        request["uid"] = call.server.new_uid().into();
        let version = self.spec.texts("admissionReviewVersions").find(|version| ["v1", "v1beta1"].contains(version));
        let mut review =
            json!({"kind": "AdmissionReview", "apiVersion": format!("admission.k8s.io/{}", version.unwrap_or("v1"))});
        review["request"] = request;
        let seconds = self.spec.int("timeoutSeconds").unsigned_abs();
        let answer = webhook::call(call.server, &self.spec["clientConfig"], seconds, &review).await;
        let response = answer.map_err(|cause| format!("failed to call webhook: {cause}")).and_then(|answer| {
            verified(&review, answer, mutating).map_err(|cause| format!("received invalid webhook response: {cause}"))
        });
        let response = match response {
            Ok(response) => response,
            Err(_) if ignore_failure => return Ok(None),
            Err(cause) => {
                return Err(ApiError::internal(format_args!("failed calling webhook {:?}: {cause}", self.name())));
            }
        };
        response.texts("warnings").for_each(|warning| call.warn(warning));
        if !response.flag("allowed") {
            return Err(self.denial(&response["status"]));
        }
        Ok(Some(Answer { resource, object: review["request"]["object"].take(), response }))
    }

    fn conditions_hold(&self, call: &Call, request: &Value) -> Result<bool, RunError> {
        let inputs = expressions::inputs(request, &json::NULL, &json::NULL).with_authorizer(call);
        expressions::conditions_hold(&self.conditions, &inputs)
    }

    fn denial(&self, status: &Value) -> ApiError {
        let denied = format!("admission webhook {:?} denied the request", self.name());
        let message = match [status.text("message"), status.text("reason")].into_iter().find(|text| !text.is_empty()) {
            Some(explanation) => format!("{denied}: {explanation}"),
            None => format!("{denied} without explanation"),
        };
        let code = status.int("code").clamp(400, 999) as u16;
        ApiError { details: status["details"].clone(), ..ApiError::new(code, status.text("reason"), message) }
    }

    async fn patched(&self, attributes: Attributes<'_>, answer: Answer) -> Result<Option<Object>> {
        let call = attributes.call;
        let Answer { resource, object: mut value, response } = answer;
        if response.text("patch").is_empty() {
            return Ok(None);
        }
        let operations = json::decode_base64(response.text("patch"))
            .and_then(|bytes| json::parse(&bytes))
            .map_err(ApiError::internal)?
            .value;
        if operations.list("").is_empty() {
            return Ok(None);
        } else if value.is_null() {
            let cause = "attempted to modify the object, which is not supported for this operation";
            return Err(ApiError::internal(format_args!("admission webhook {:?} {cause}", self.name())));
        }
        patch::apply_operations(&mut value, operations.list("")).map_err(ApiError::internal)?;
        let mut object = Object::from_json(value);
        let kind = attributes.kind_in(&resource);
        kind.normalize(&mut object.value).map_err(ApiError::internal)?;
        if kind.api_version != call.kind().api_version {
            convert::convert(call.server, &resource, &mut [&mut object.value], call.kind()).await?;
        }
        call.place(&mut object.value)?;
        Ok(Some(object))
    }
}

/// The `response` of an answer that fits the review.
fn verified(review: &Value, mut answer: Value, mutating: bool) -> Result<Value, String> {
    let response = answer.unset("response").filter(Value::is_object).ok_or("webhook response was absent")?;
    if review["apiVersion"] != "admission.k8s.io/v1" {
        return Ok(response);
    }
    let uid = review.text("request.uid");
    let patches = !response.text("patch").is_empty();
    if response["uid"] != uid {
        return Err(format!("expected response.uid={uid:?}, got {:?}", response.text("uid")));
    } else if answer["apiVersion"] != review["apiVersion"] || answer["kind"] != review["kind"] {
        let got = format!("{}, Kind={}", answer["apiVersion"].as_str().unwrap_or("/"), answer.text("kind"));
        return Err(format!("expected webhook response of admission.k8s.io/v1, Kind=AdmissionReview, got {got}"));
    }
    Err(match (mutating, patches, response.has("patchType")) {
        (true, true, false) => "webhook returned response.patch but not response.patchType",
        (true, false, true) => "webhook returned response.patchType but not response.patch",
        (false, true, _) => "validating webhook may not return response.patch",
        (false, _, true) => "validating webhook may not return response.patchType",
        _ => return Ok(response),
    }
    .to_owned())
}
