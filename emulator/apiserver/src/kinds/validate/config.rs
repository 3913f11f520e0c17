//! ConfigMaps, Secrets, ServiceAccounts and Leases. After the `validation` packages of `core` and `coordination`.

use serde_json::Value;

use super::warn_of_annotation;
use crate::field::Field;
use crate::json::{self, Json};
use crate::kinds::certificates;
use crate::names;

const MAX_DATA: usize = 1 << 20;

fn data_size(data: &Field, is_base64: bool) -> usize {
    let sizes = data.entries().map(|(key, entry)| {
        entry.check_text(key, names::config_key);
        if is_base64 { entry.str().trim_end_matches('=').len() * 3 / 4 } else { entry.len() }
    });
    sizes.sum()
}

fn frozen(object: &Field, old: Option<&Value>) {
    let Some(old) = old.filter(|old| old.flag("immutable")) else { return };
    for key in ["immutable", "data", "binaryData"].into_iter().filter(|key| object.value[key] != old[key]) {
        object.get(key).forbidden("field is immutable when `immutable` is set");
    }
}

pub(crate) fn config_map(object: &Field, old: Option<&Value>) {
    frozen(object, old);
    let data = object.get("data");
    let binary = object.get("binaryData");
    for (key, entry) in data.entries().filter(|(key, _)| binary.value.get(key).is_some()) {
        entry.invalid_value(key, "duplicate of key present in binaryData");
    }
    if data_size(&data, false) + data_size(&binary, true) > MAX_DATA {
        object.moved_to("[]").too_long(MAX_DATA);
    }
}

pub(crate) fn secret(object: &Field, old: Option<&Value>) {
    if let Some(old) = old {
        object.immutable("type", old);
    }
    frozen(object, old);
    let data = object.get("data");
    if data_size(&data, true) > MAX_DATA {
        data.too_long(MAX_DATA);
    }
    // The keys must be there, but may be empty.
    let require = |keys: &[&str]| {
        keys.iter().map(|key| data.key(key)).filter(|entry| !entry.is_set()).for_each(|entry| entry.required(""));
    };
    let bytes = |key: &str| json::decode_base64(data.key(key).str()).unwrap_or_default();
    match object.text("type").strip_prefix("kubernetes.io/").unwrap_or_default() {
        "service-account-token" => {
            _ = object.get("metadata.annotations").key("kubernetes.io/service-account.name").require()
        }
        "ssh-auth" => _ = data.key("ssh-privatekey").require(),
        "basic-auth" if !data.has("username") && !data.has("password") => require(&["username", "password"]),
        "tls" => {
            require(&["tls.crt", "tls.key"]);
            if let Err(problem) = certificates::check_key_pair(&bytes("tls.crt"), &bytes("tls.key")) {
                object.report.warn(problem);
            }
        }
        format @ ("dockercfg" | "dockerconfigjson") => {
            let key = format!(".{format}");
            require(&[&key]);
            if let Some(problem) = fault_of_json_object(&bytes(&key)).filter(|_| data.key(&key).is_set()) {
                data.key(&key).invalid_value("<secret contents redacted>", problem);
            }
        }
        _ => {}
    }
}

fn fault_of_json_object(bytes: &[u8]) -> Option<String> {
    let found = match json::parse(bytes).map(|parsed| parsed.value) {
        Err(cause) => return Some(cause.to_string()),
        Ok(Value::Object(_) | Value::Null) => return None,
        Ok(Value::Array(_)) => "array",
        Ok(Value::String(_)) => "string",
        Ok(Value::Number(_)) => "number",
        Ok(Value::Bool(_)) => "bool",
    };
    Some(format!("json: cannot unmarshal {found} into Go value of type map[string]interface {{}}"))
}

pub(crate) fn service_account(object: &Field, old: Option<&Value>) {
    let key = "kubernetes.io/enforce-mountable-secrets";
    if old.is_none_or(|old| old.annotation(key).is_none()) {
        let advice = "deprecated in v1.32+; prefer separate namespaces to isolate access to mounted secrets";
        warn_of_annotation(object, key, advice);
    }
}

pub(crate) fn lease(object: &Field, _: Option<&Value>) {
    if let Some(seconds) = object.find("spec.leaseDurationSeconds") {
        seconds.at_least(1, "must be greater than 0");
    }
    object.get("spec.leaseTransitions").non_negative();
}
