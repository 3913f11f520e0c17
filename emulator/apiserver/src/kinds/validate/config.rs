//! Config maps, secrets, events, leases, quotas and limit ranges.

use serde_json::Value;

use super::{non_negative, resource_quantity};
use crate::field::{Field, Path};
use crate::json::{self, Json};
use crate::kinds::quantity;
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
    let (data, binary) = (object.get("data"), object.get("binaryData"));
    for (key, entry) in data.entries().filter(|(key, _)| binary.value.get(key).is_some()) {
        entry.invalid_value(key, "duplicate of key present in binaryData");
    }
    if data_size(&data, false) + data_size(&binary, true) > MAX_DATA {
        Field { path: Path::ROOT.key(""), ..*object }.too_long(MAX_DATA);
    }
}

pub(crate) fn secret(object: &Field, old: Option<&Value>) {
    old.inspect(|old| object.immutable("type", old));
    frozen(object, old);
    let data = object.get("data");
    if data_size(&data, true) > MAX_DATA {
        data.too_long(MAX_DATA);
    }
    let require = |keys: &[&str]| {
        keys.iter().map(|key| data.key(key)).filter(|entry| !entry.is_set()).for_each(|entry| entry.required(""))
    };
    match object.text("type").strip_prefix("kubernetes.io/").unwrap_or_default() {
        "service-account-token" => {
            _ = object.get("metadata.annotations").key("kubernetes.io/service-account.name").require()
        }
        "tls" => {
            require(&["tls.crt", "tls.key"]);
            let is_pem = |key| {
                json::decode_base64(data.key(key).str())
                    .is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains("-----BEGIN "))
            };
            if let Some((_, input)) =
                [("tls.crt", "certificate"), ("tls.key", "key")].into_iter().find(|(key, _)| !is_pem(key))
            {
                object.get("tls").warn(format_args!("failed to find any PEM data in {input} input"));
            }
        }
        "ssh-auth" => require(&["ssh-privatekey"]),
        "basic-auth" if !data.has("username") && !data.has("password") => require(&["username", "password"]),
        format @ ("dockercfg" | "dockerconfigjson") => {
            let key = format!(".{format}");
            require(&[&key]);
            let entry = data.key(&key);
            if let (true, Err(cause)) =
                (entry.is_set(), json::decode_base64(entry.str()).and_then(|bytes| json::parse(&bytes)))
            {
                entry.invalid_value("<secret contents redacted>", cause);
            }
        }
        _ => {}
    }
}

/// Errors name the fields of a core Event, in either version.
pub(crate) fn event(object: &Field, old: Option<&Value>) {
    let is_core = object.text("apiVersion") == "v1";
    let field = |core: &'static str, new: &'static str| {
        object.get(core).with(object.value.at(if is_core { core } else { new }))
    };
    let (subject, own) = (field("involvedObject.namespace", "regarding.namespace"), object.value.namespace());
    let at_home = if subject.is_empty() {
        own == "default" || (own == "kube-system" && object.has("eventTime"))
    } else {
        subject.str() == own || object.has("eventTime")
    };
    if !at_home {
        subject.invalid_value(subject.str(), "does not match event.namespace");
    }
    if object.has("eventTime") {
        let controller = field("reportingComponent", "reportingController");
        controller.require();
        controller.check(names::qualified_name);
        for text in ["reportingInstance", "action", "reason"].map(|key| object.get(key)) {
            if text.require() && text.len() > 128 {
                text.invalid_value("", "can have at most 128 characters");
            }
        }
        if field("message", "note").len() > 1024 {
            object.get("message").invalid_value("", "can have at most 1024 characters");
        }
    }
    if is_core {
        return;
    }
    if let Some(series) = object.find("series").filter(|series| old.is_none_or(|old| old["series"] != *series.value)) {
        if series.value.int("count") < 2 {
            series.get("count").invalid_value("", "should be at least 2");
        }
        series.get("lastObservedTime").require();
    }
    if let Some(old) = old {
        for key in ["reason", "type", "eventTime", "action", "related", "reportingController", "reportingInstance"] {
            object.immutable(key, old);
        }
        let renamed = [("involvedObject", "regarding"), ("message", "note"), ("count", "deprecatedCount")];
        renamed
            .into_iter()
            .filter(|(_, new)| object.value[new] != old[new])
            .for_each(|(core, new)| field(core, new).invalid("field is immutable"));
        return;
    }
    object.get("eventTime").require();
    if !["Normal", "Warning"].contains(&object.text("type")) {
        object.get("type").invalid_value("", format_args!("has invalid value: {}", object.text("type")));
    }
    let legacy = [
        ("firstTimestamp", "deprecatedFirstTimestamp"),
        ("lastTimestamp", "deprecatedLastTimestamp"),
        ("count", "deprecatedCount"),
        ("source", "deprecatedSource"),
    ];
    for legacy in
        legacy.map(|(core, new)| field(core, new)).iter().filter(|field| !field.is_empty() || field.int() != 0)
    {
        legacy.invalid_value("", "needs to be unset");
    }
}

pub(crate) fn lease(object: &Field, _: Option<&Value>) {
    object
        .find("spec.leaseDurationSeconds")
        .filter(|seconds| seconds.int() <= 0)
        .inspect(|seconds| seconds.invalid("must be greater than 0"));
    non_negative(object, &["spec.leaseTransitions"]);
}

pub(crate) fn quota(object: &Field, old: Option<&Value>) {
    let plain = ["cpu", "memory", "ephemeral-storage", "storage"];
    let counted = [
        "pods",
        "services",
        "services.nodeports",
        "services.loadbalancers",
        "replicationcontrollers",
        "resourcequotas",
        "secrets",
        "configmaps",
        "persistentvolumeclaims",
    ];
    for (name, amount) in object.get("spec.hard").entries() {
        amount.check_text(name, names::qualified_name);
        let resource = name.trim_start_matches("requests.").trim_start_matches("limits.");
        if !(name.contains('/')
            || plain.contains(&resource)
            || resource.starts_with("hugepages-")
            || counted.contains(&name))
        {
            amount.invalid_value(name, "must be a standard resource type or fully qualified");
            amount.invalid_value(name, "must be a standard resource for quota");
        }
        resource_quantity(name, &amount);
    }
    let scopes = [
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ];
    if object.value.texts("spec.scopes").any(|scope| !scopes.contains(&scope)) {
        object.get("spec.scopes").invalid("unsupported scope");
    }
    old.inspect(|old| object.immutable("spec.scopes", old));
}

pub(crate) fn limit_range(object: &Field, _: Option<&Value>) {
    super::unique(&object.get("spec.limits"), "type");
    object.each("spec.limits", |limit| {
        let of_type = limit.get("type");
        if !of_type.str().contains('/') && !["Pod", "Container", "PersistentVolumeClaim"].contains(&of_type.str()) {
            of_type.invalid("must be a standard limit type or fully qualified");
        }
        for defaults in ["default", "defaultRequest"]
            .into_iter()
            .filter_map(|key| limit.find(key))
            .filter(|_| of_type.str() == "Pod")
        {
            defaults.forbidden("may not be specified when `type` is 'Pod'");
        }
        let label = |key: &str| key.replace("defaultRequest", "default request");
        // The lower bound, the upper one, and which of the two the error is about.
        for (low, high, blamed) in [
            ("min", "max", "min"),
            ("min", "defaultRequest", "defaultRequest"),
            ("defaultRequest", "max", "defaultRequest"),
            ("defaultRequest", "default", "defaultRequest"),
            ("min", "default", "default"),
            ("default", "max", "default"),
        ] {
            for (name, lower) in limit.value.entries(low) {
                let Some(upper) = limit.value[high].get(name).filter(|upper| quantity(lower) > quantity(upper)) else {
                    continue;
                };
                let upper_label =
                    if (low, high) == ("defaultRequest", "default") { "default limit".to_owned() } else { label(high) };
                let problem = format!(
                    "{} value {} is greater than {upper_label} value {}",
                    label(low),
                    lower.text(""),
                    upper.text("")
                );
                limit.get(blamed).key(name).invalid(problem);
            }
        }
    });
}
