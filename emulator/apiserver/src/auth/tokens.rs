//! Bearer tokens: issuing those of service accounts, and finding out whose a token is.
//!
//! A service account's token names the account, and perhaps a pod, Secret or node that it is bound
//! to. It stops working when one of them goes.
//!
//! Upstream: `k8s.io/kubernetes/pkg/serviceaccount/claims.go`,
//! `k8s.io/kubernetes/pkg/registry/core/serviceaccount/storage/token.go`.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::same_secret;
use crate::json::{self, Json};
use crate::registry::split_api_version;
use crate::request::User;
use crate::signing::{ISSUER, SigningKey};
use crate::state::Server;
use crate::status::{ApiError, Result, Subject};

/// The claim that holds Kubernetes' private claims.
const CLAIMS: &str = "kubernetes.io";
/// How long a token outlives its expiry, or the deadline of a deletion.
const LEEWAY_SECONDS: i64 = 60;
/// The lifetime that a pod's automatic token asks for. Such a token gets a year instead, for
/// programs that never read their token again.
const AUTOMATIC_SECONDS: i64 = 3607;
const YEAR_SECONDS: i64 = 365 * 24 * 3600;

/// Why a token is refused, in the words of a TokenReview.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("invalid bearer token")]
    Unknown,
    #[error(
        "[invalid bearer token, token audiences {own} is invalid for the target audiences {wanted}]"
    )]
    Audience { own: String, wanted: String },
    #[error("[invalid bearer token, service account token has expired]")]
    Expired,
    #[error("[invalid bearer token, service account token has been invalidated]")]
    Invalidated,
}

pub(crate) fn key(server: &Server) -> &SigningKey {
    server.token_key.get_or_init(SigningKey::generate)
}

fn reference(object: &Value) -> Value {
    json!({"name": object.name(), "uid": object.at("metadata.uid")})
}

/// The status of a TokenRequest.
pub(crate) fn issue(server: &Server, account: &Value, spec: &Value) -> Result<Value> {
    let mut private =
        json!({"namespace": account.namespace(), "serviceaccount": reference(account)});
    if spec.has("boundObjectRef") {
        let object = bound_object(server, account, &spec["boundObjectRef"])?;
        private[object.text("kind").to_lowercase()] = reference(&object);
        if let Some(name) = object.at("spec.nodeName").as_str() {
            let node = server.get("nodes", "", name);
            private["node"] =
                node.map_or_else(|| json!({"name": name}), |node| reference(&node.value()));
        }
    }
    let now = server.clock.now().as_second();
    let seconds = spec.int("expirationSeconds");
    let mut expiry = now + seconds;
    let promised = Timestamp::from_second(expiry).unwrap_or(Timestamp::MAX);
    if seconds == AUTOMATIC_SECONDS
        && private.has("pod")
        && spec.texts("audiences").all(|each| each == ISSUER)
    {
        private["warnafter"] = expiry.into();
        expiry = now + YEAR_SECONDS;
    }
    let claims = json!({
        "iss": ISSUER, "sub": User::service_account(account.namespace(), account.name()).name, "aud": spec["audiences"],
        "iat": now, "nbf": now, "exp": expiry, "jti": server.new_uid(), CLAIMS: private,
    });
    Ok(json!({
        "token": key(server).sign(&claims),
        "expirationTimestamp": json::timestamp(promised)
    }))
}

fn bound_object(server: &Server, account: &Value, bound: &Value) -> Result<Value> {
    let name = bound.text("name");
    let kind = bound.text("kind");
    let (group, version) = split_api_version(bound.text("apiVersion"));
    let (plural, namespace) = match (group, kind) {
        ("", "Pod") => ("pods", account.namespace()),
        ("", "Secret") => ("secrets", account.namespace()),
        ("", "Node") => ("nodes", ""),
        _ => {
            let message =
                format!("cannot bind token to object of type {group}/{version}, Kind={kind}");
            return Err(ApiError::bad_request(message));
        }
    };
    let object = server
        .get(plural, namespace, name)
        .ok_or_else(|| Subject::new("", plural, name).not_found())?
        .value();
    if kind == "Pod" && object.text("spec.serviceAccountName") != account.name() {
        return Err(ApiError::bad_request(format_args!(
            "cannot bind token for serviceaccount {:?} to pod running with different serviceaccount name.",
            account.name()
        )));
    }
    if bound.has("uid") && bound["uid"] != *object.at("metadata.uid") {
        return Err(Subject::new("", kind, name).conflict(format_args!(
            "the UID in the bound object reference ({}) does not match the UID in record. \
             The object might have been deleted and then recreated",
            bound.text("uid")
        )));
    }
    Ok(object)
}

/// As [`verify`], but it knows the administrator's tokens too. They are only for the API itself.
pub(crate) fn review(
    server: &Server,
    token: &str,
    audiences: &[&str],
) -> Result<(User, Vec<String>), Rejection> {
    if audiences.contains(&ISSUER)
        && server
            .admin_tokens
            .lock()
            .iter()
            .any(|known| same_secret(known, token))
    {
        return Ok((User::admin(), vec![ISSUER.to_owned()]));
    }
    verify(server, token, audiences)
}

/// The service account that bears a token, and which of `audiences` the token is for.
pub(crate) fn verify(
    server: &Server,
    token: &str,
    audiences: &[&str],
) -> Result<(User, Vec<String>), Rejection> {
    let claims = server
        .token_key
        .get()
        .and_then(|key| key.verify(token))
        .ok_or(Rejection::Unknown)?;
    let shared: Vec<_> = claims
        .texts("aud")
        .filter(|each| audiences.contains(each))
        .map(str::to_owned)
        .collect();
    if shared.is_empty() {
        let as_go = |list: &[&str]| format!("{list:?}").replace("\", \"", "\" \"");
        let own = as_go(&Vec::from_iter(claims.texts("aud")));
        return Err(Rejection::Audience {
            own,
            wanted: as_go(audiences),
        });
    }
    if server.clock.now().as_second() > claims.int("exp") + LEEWAY_SECONDS {
        return Err(Rejection::Expired);
    }
    let private = &claims[CLAIMS];
    if !bindings_hold(server, private) {
        return Err(Rejection::Invalidated);
    }
    Ok((account_user(&claims), shared))
}

/// The user that a service account's token stands for.
fn account_user(claims: &Value) -> User {
    let private = &claims[CLAIMS];
    let mut user = User::service_account(
        private.text("namespace"),
        private.text("serviceaccount.name"),
    );
    user.uid = private.text("serviceaccount.uid").to_owned();
    let credential = format!("JTI={}", claims.text("jti"));
    for (key, value) in [
        ("credential-id", credential.as_str()),
        ("pod-name", private.text("pod.name")),
        ("pod-uid", private.text("pod.uid")),
        ("node-name", private.text("node.name")),
        ("node-uid", private.text("node.uid")),
    ] {
        if !value.is_empty() {
            user.extra.insert(
                format!("authentication.kubernetes.io/{key}"),
                vec![value.to_owned()],
            );
        }
    }
    user
}

/// Whether every object that a token is bound to is still there. A pod's node is named only for
/// information.
fn bindings_hold(server: &Server, private: &Value) -> bool {
    let namespace = private.text("namespace");
    let holds = |claim: &str, collection, namespace| {
        let Some(reference) = private.get(claim) else {
            return true;
        };
        let Some(object) = server.get(collection, namespace, reference.text("name")) else {
            return false;
        };
        let object = object.value();
        let deadline = object
            .text("metadata.deletionTimestamp")
            .parse::<Timestamp>();
        let is_overdue = deadline
            .is_ok_and(|at| at.as_second() + LEEWAY_SECONDS < server.clock.now().as_second());
        *object.at("metadata.uid") == reference["uid"] && !is_overdue
    };
    holds("serviceaccount", "serviceaccounts", namespace)
        && holds("secret", "secrets", namespace)
        && holds("pod", "pods", namespace)
        && (private.has("pod") || holds("node", "nodes", ""))
}
