//! Requests that are answered and not stored: token requests, and token and access reviews.
//!
//! The body passes admission like any other. The response is the same object, with a status that
//! `auth` works out.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/authentication/tokenreview/storage.go`,
//! `k8s.io/kubernetes/pkg/registry/authorization/subjectaccessreview/rest.go`,
//! `k8s.io/kubernetes/pkg/registry/core/serviceaccount/storage/token.go`.

use http::Response;
use kubestage_sim::Body;
use serde_json::{Value, json};

use super::Payload;
use super::decode::Sent;
use super::pods::admitted;
use crate::auth::{rbac, tokens};
use crate::call::Call;
use crate::field::{FieldError, Report};
use crate::json::Json;
use crate::request::{Target, User};
use crate::signing::ISSUER;
use crate::status::{ApiError, Result, Subject};

pub(super) async fn serve(call: Call<'_>, payload: Payload<'_>) -> Result<Response<Body>> {
    let sent = Sent {
        value: admitted(call, payload).await?,
        managed: None,
    };
    let mut review = call.record(None, sent).to_json();
    review["status"] = match call.kind().name.as_str() {
        "TokenRequest" => request_token(&call, &mut review)?,
        "TokenReview" => review_token(&call, &review["spec"])?,
        "SelfSubjectReview" => {
            review["metadata"] = json!({"creationTimestamp": call.server.now()});
            json!({"userInfo": call.user.to_json()})
        }
        "SelfSubjectRulesReview" => match review.text("spec.namespace") {
            "" => return Err(ApiError::bad_request("no namespace on request")),
            namespace => {
                let status = rbac::rules_review(call.server, call.user, namespace);
                review["metadata"] = json!({});
                review["spec"] = json!({});
                status
            }
        },
        _ => review_access(&call, &review)?,
    };
    Ok(call.format.value(201, call.kind().shape(), &review))
}

fn request_token(call: &Call, request: &mut Value) -> Result<Value> {
    if !["", call.name].contains(&request.name()) {
        let detail = "must match the service account name if specified";
        let error = FieldError::invalid("metadata.name", request.name(), detail);
        return Err(call.kind().subject(call.name).invalid(&[error]));
    }
    let account = call.require()?.value();
    let asked = request.text("metadata.uid");
    let actual = account.text("metadata.uid");
    if !["", actual].contains(&asked) {
        return Err(call.kind().subject(call.name).conflict(format_args!(
            "the UID in the token request ({asked}) does not match the UID of the service account ({actual})"
        )));
    }
    let report = Report::default();
    let root = report.root(request);
    let seconds = root.get("spec.expirationSeconds");
    if seconds.int() < 600 {
        seconds.invalid("may not specify a duration less than 10 minutes");
    } else if seconds.int() > 1 << 32 {
        seconds.invalid("may not specify a duration larger than 2^32 seconds");
    }
    call.kind().subject("").check(&report.errors.take())?;
    request.set("metadata.name", call.name);
    request.copy_from(&account, "metadata.uid");
    request.set("metadata.creationTimestamp", call.server.now());
    request.set_default("spec.audiences", json!([ISSUER]));
    tokens::issue(call.server, &account, &request["spec"])
}

fn review_token(call: &Call, spec: &Value) -> Result<Value> {
    if !spec.has("token") {
        return Err(ApiError::bad_request(
            "token is required for TokenReview in authentication",
        ));
    }
    let audiences = if spec.has("audiences") {
        spec.texts("audiences").collect()
    } else {
        vec![ISSUER]
    };
    Ok(
        match tokens::review(call.server, spec.text("token"), &audiences) {
            Ok((user, audiences)) => {
                json!({"authenticated": true, "user": user.to_json(), "audiences": audiences})
            }
            Err(rejection) => json!({"user": {}, "error": rejection.to_string()}),
        },
    )
}

fn validate_access_review(call: &Call, review: &Value) -> Result<()> {
    let kind = call.kind();
    let report = Report::default();
    let root = report.root(review);
    let spec = root.get("spec");
    let own = kind.name == "SelfSubjectAccessReview";
    let resource = spec.get("resourceAttributes");
    let other = spec.get("nonResourceAttributes");
    match (resource.is_set(), other.is_set()) {
        (true, true) => other.invalid("cannot be specified in combination with resourceAttributes"),
        (false, false) => resource.invalid(
            "exactly one of nonResourceAttributes or resourceAttributes must be specified",
        ),
        _ => {}
    }
    if !own && !spec.has("user") && !spec.has("groups") {
        spec.get("user")
            .invalid_value("", "at least one of user or group must be specified");
    }
    if review
        .entries("metadata")
        .any(|(key, _)| key != "managedFields" && key != "namespace")
    {
        root.get("metadata").invalid(if call.namespace.is_empty() {
            "must be empty"
        } else {
            "must be empty except for namespace"
        });
    }
    if !call.namespace.is_empty() {
        if resource.is_set() && resource.text("namespace") != call.namespace {
            resource
                .get("namespace")
                .invalid_value(resource.text("namespace"), "must match metadata.namespace");
        }
        if other.is_set() {
            other.invalid("disallowed on this kind of request");
        }
    }
    Subject::new(&kind.group, "", "").check(&report.errors.take())
}

fn review_access(call: &Call, review: &Value) -> Result<Value> {
    validate_access_review(call, review)?;
    let spec = &review["spec"];
    let resource = &spec["resourceAttributes"];
    let other = &spec["nonResourceAttributes"];
    let named = User::new(spec.text("user"), spec.texts("groups"));
    let user = if call.kind().name == "SelfSubjectAccessReview" {
        call.user
    } else {
        &named
    };
    let target = match !resource.is_null() {
        true => Target {
            verb: resource.text("verb"),
            group: resource.text("group"),
            resource: resource.text("resource"),
            subresource: resource.text("subresource"),
            namespace: resource.text("namespace"),
            name: resource.text("name"),
            ..Target::default()
        },
        false => Target {
            verb: other.text("verb"),
            path: other.text("path"),
            ..Target::default()
        },
    };
    let decision = rbac::decide(call.server, user, &target);
    let mut status = json!({"allowed": decision.allowed});
    status.set_non_empty("reason", &decision.reason);
    Ok(status)
}
