//! Service account tokens: JSON Web Tokens that only this server can sign and check.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::hmac;
use serde_json::{Value, json};

use super::User;
use crate::https;
use crate::json::{self, Json};
use crate::server::Server;
use crate::status::{ApiError, Result, Subject};

/// Also the audience of the API itself.
pub(crate) const ISSUER: &str = "https://localhost";
const CLAIMS: &str = "kubernetes.io";

/// A token can open a real socket, so its key never comes from the seed.
fn key(server: &Server) -> &hmac::Key {
    server.token_key.get_or_init(|| hmac::Key::new(hmac::HMAC_SHA256, https::new_secret().as_bytes()))
}

/// The status of a TokenRequest.
pub(crate) fn issue(server: &Server, account: &Value, spec: &Value) -> Result<Value> {
    let reference = |object: &Value| json!({"name": object.name(), "uid": object.at("metadata.uid")});
    let mut private = json!({"namespace": account.namespace(), "serviceaccount": reference(account)});
    if let bound @ Value::Object(_) = &spec["boundObjectRef"] {
        let (kind, name) = (bound.text("kind"), bound.text("name"));
        if !["Pod", "Secret", "Node"].contains(&kind) || bound["apiVersion"] != "v1" {
            let (group, version) = crate::registry::split_api_version(bound.text("apiVersion"));
            return Err(ApiError::bad_request(format_args!(
                "cannot bind token to object of type {group}/{version}, Kind={kind}"
            )));
        }
        let (claim, namespace) = (kind.to_lowercase(), if kind == "Node" { "" } else { account.namespace() });
        let plural = format!("{claim}s");
        let object =
            server.get(&plural, namespace, name).ok_or_else(|| Subject::new("", &plural, name).not_found())?.value();
        if kind == "Pod" && object.text("spec.serviceAccountName") != account.name() {
            let message = "to pod running with different serviceaccount name.";
            return Err(ApiError::bad_request(format_args!(
                "cannot bind token for serviceaccount {:?} {message}",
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
        private[claim] = reference(&object);
    }
    let now = server.clock.now().as_second();
    let expiry = now + spec.int("expirationSeconds");
    let claims = json!({
        "iss": ISSUER, "sub": User::service_account(account.namespace(), account.name()).name, "aud": spec["audiences"],
        "iat": now, "nbf": now, "exp": expiry, "jti": server.new_uid(), CLAIMS: private,
    });
    let signed = format!("{}.{}", BASE64.encode(r#"{"alg":"HS256"}"#), BASE64.encode(claims.to_string()));
    Ok(json!({
        "token": format!("{signed}.{}", BASE64.encode(hmac::sign(key(server), signed.as_bytes()))),
        "expirationTimestamp": json::timestamp(jiff::Timestamp::from_second(expiry).unwrap_or(jiff::Timestamp::MAX)),
    }))
}

/// The bearer of a token, and which of `audiences` it is for. The error says why a genuine token is refused.
pub(crate) fn verify(server: &Server, token: &str, audiences: &[&str]) -> Result<(User, Vec<String>), Option<String>> {
    let (signed, signature) = token.rsplit_once('.').ok_or(None)?;
    hmac::verify(key(server), signed.as_bytes(), &BASE64.decode(signature).or(Err(None))?).or(Err(None))?;
    let claims = BASE64.decode(signed.split_once('.').ok_or(None)?.1).or(Err(None))?;
    let claims: Value = serde_json::from_slice(&claims).or(Err(None))?;
    let shared: Vec<_> =
        claims.texts("aud").filter(|audience| audiences.contains(audience)).map(str::to_owned).collect();
    if shared.is_empty() {
        let quoted = |list: Vec<&str>| list.iter().map(|each| format!("{each:?}")).collect::<Vec<_>>().join(" ");
        let (own, target) = (quoted(claims.texts("aud").collect()), quoted(audiences.to_vec()));
        return Err(Some(format!("token audiences [{own}] is invalid for the target audiences [{target}]")));
    }
    if server.clock.now().as_second() > claims.int("exp") + 60 {
        return Err(Some("service account token has expired".to_owned()));
    }
    let private = &claims[CLAIMS];
    let namespace = private.text("namespace");
    let mut user = User::service_account(namespace, private.text("serviceaccount.name"));
    user.uid = private.text("serviceaccount.uid").to_owned();
    let mut extra = |key: &str, value: &str| {
        user.extra.insert(format!("authentication.kubernetes.io/{key}"), vec![value.to_owned()])
    };
    extra("credential-id", &format!("JTI={}", claims.text("jti")));
    for (claim, reference) in private.entries("").filter(|(_, reference)| reference.is_object()) {
        let (name, uid) = (reference.text("name"), reference.text("uid"));
        let object = server.get(&format!("{claim}s"), if claim == "node" { "" } else { namespace }, name);
        if object.is_none_or(|object| object.value().text("metadata.uid") != uid) {
            return Err(Some("service account token has been invalidated".to_owned()));
        }
        if claim == "pod" || claim == "node" {
            extra(&format!("{claim}-name"), name);
            extra(&format!("{claim}-uid"), uid);
        }
    }
    Ok((user, shared))
}
