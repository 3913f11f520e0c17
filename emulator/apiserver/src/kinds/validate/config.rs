//! Validates ConfigMaps, Secrets, ServiceAccounts and Leases.
//!
//! The first two have rules for their keys and their total size, and can be marked immutable. Each
//! built-in type of Secret also requires certain keys.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/coordination/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/registry/core/secret/strategy.go` (`warningsForSecret`).
//!
//! Differences: the private key of a TLS Secret is not parsed, so a broken or mismatched key gets
//! no warning.

use serde_json::Value;

use super::warn_of_annotation;
use crate::field::Field;
use crate::json::{self, Json};
use crate::kinds::certificates;
use crate::names;

const MAX_DATA: usize = 1 << 20;

fn keys(data: &Field) {
    for (key, entry) in data.entries() {
        entry.check_text(key, names::config_key);
    }
}

/// How many bytes the base64 values of a map stand for.
fn decoded_size(data: &Field) -> usize {
    data.entries()
        .map(|(_, entry)| entry.str().trim_end_matches('=').len() * 3 / 4)
        .sum()
}

/// Once an object is marked `immutable`, neither that mark nor its data may change.
fn immutable_data(object: &Field, old: Option<&Value>) {
    let Some(old) = old.filter(|old| old.flag("immutable")) else {
        return;
    };
    for key in ["immutable", "data", "binaryData"]
        .into_iter()
        .filter(|key| object.value[key] != old[key])
    {
        object
            .get(key)
            .forbidden("field is immutable when `immutable` is set");
    }
}

pub(crate) fn config_map(object: &Field, old: Option<&Value>) {
    immutable_data(object, old);
    let data = object.get("data");
    let binary = object.get("binaryData");
    for (key, entry) in data
        .entries()
        .filter(|(key, _)| binary.value.get(key).is_some())
    {
        entry.invalid_value(key, "duplicate of key present in binaryData");
    }
    keys(&data);
    keys(&binary);
    let text_size: usize = data.entries().map(|(_, entry)| entry.len()).sum();
    if text_size + decoded_size(&binary) > MAX_DATA {
        object.moved_to("[]").too_long(MAX_DATA);
    }
}

pub(crate) fn secret(object: &Field, old: Option<&Value>) {
    if let Some(old) = old {
        object.immutable("type", old);
    }
    immutable_data(object, old);
    let data = object.get("data");
    keys(&data);
    if decoded_size(&data) > MAX_DATA {
        data.too_long(MAX_DATA);
    }
    secret_of_type(object, &data);
}

/// Checks the keys that each built-in type of Secret must have.
fn secret_of_type(object: &Field, data: &Field) {
    // The keys must be there, but may be empty.
    let require = |keys: &[&str]| {
        for key in keys {
            let entry = data.key(key);
            if !entry.is_set() {
                entry.required("");
            }
        }
    };
    // Decoding the object has already refused bad base64.
    let bytes = |key: &str| json::decode_base64(data.key(key).str()).unwrap_or_default();
    match object
        .text("type")
        .strip_prefix("kubernetes.io/")
        .unwrap_or_default()
    {
        "service-account-token" => {
            _ = object
                .get("metadata.annotations")
                .key("kubernetes.io/service-account.name")
                .require()
        }
        "ssh-auth" => _ = data.key("ssh-privatekey").require(),
        "basic-auth" if !data.has("username") && !data.has("password") => {
            require(&["username", "password"])
        }
        "tls" => {
            require(&["tls.crt", "tls.key"]);
            if let Err(problem) = certificates::check_key_pair(&bytes("tls.crt"), &bytes("tls.key"))
            {
                object.report.warn(problem);
            }
        }
        format @ ("dockercfg" | "dockerconfigjson") => {
            let key = format!(".{format}");
            require(&[&key]);
            if data.key(&key).is_set()
                && let Some(problem) = fault_of_json_object(&bytes(&key))
            {
                data.key(&key)
                    .invalid_value("<secret contents redacted>", problem);
            }
        }
        _ => {}
    }
}

/// Go's error for decoding these bytes into a map, if it has one.
fn fault_of_json_object(bytes: &[u8]) -> Option<String> {
    match json::parse(bytes).map(|parsed| parsed.value) {
        Err(cause) => Some(cause.to_string()),
        Ok(Value::Object(_) | Value::Null) => None,
        Ok(other) => Some(json::mismatch(
            &other,
            "value of type map[string]interface {}",
        )),
    }
}

pub(crate) fn service_account(object: &Field, old: Option<&Value>) {
    let key = "kubernetes.io/enforce-mountable-secrets";
    if old.is_none_or(|old| old.annotation(key).is_none()) {
        let advice =
            "deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets";
        warn_of_annotation(object, key, advice);
    }
}

pub(crate) fn lease(object: &Field, _: Option<&Value>) {
    if let Some(seconds) = object.find("spec.leaseDurationSeconds") {
        seconds.at_least(1, "must be greater than 0");
    }
    object.get("spec.leaseTransitions").non_negative();
}
