//! Validates the annotations of a pod that Kubernetes reads.
//!
//! Most of them are older than the fields for the same thing, such as those for seccomp and
//! AppArmor profiles. Where a pod has both, they must agree.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::{Value, json};

use super::{CONTAINER_LISTS, each_container, placement};
use crate::field::Field;
use crate::json::{self, Json};
use crate::kinds::validate::{relative_path, warn_of_annotation};

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";
pub(super) const SECCOMP_OF_POD: &str = "seccomp.security.alpha.kubernetes.io/pod";
pub(super) const SECCOMP_PREFIX: &str = "container.seccomp.security.alpha.kubernetes.io/";
pub(crate) const APP_ARMOR_PREFIX: &str = "container.apparmor.security.beta.kubernetes.io/";
const TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/tolerations";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The `appArmorProfile` that an annotation's value stands for.
pub(crate) fn app_armor_profile(text: &str) -> Option<Value> {
    match text {
        "unconfined" => Some(json!({"type": "Unconfined"})),
        "runtime/default" => Some(json!({"type": "RuntimeDefault"})),
        _ => {
            Some(json!({"type": "Localhost", "localhostProfile": text.strip_prefix("localhost/")?}))
        }
    }
}

/// Seccomp's annotations have the same values, and one more.
fn seccomp_profile(text: &str) -> Option<Value> {
    app_armor_profile(if text == "docker/default" {
        "runtime/default"
    } else {
        text
    })
}

pub(super) fn validate(annotations: &Field, spec: &Value) {
    for (key, annotation) in annotations.entries() {
        let text = annotation.str();
        if key == MIRROR && !spec.has("nodeName") {
            annotation.invalid("must set spec.nodeName if mirror pod annotation is set");
        } else if key == TOLERATIONS && !text.is_empty() {
            match json::parse(text.as_bytes()) {
                Ok(list) => {
                    for each in annotations.child(key).with(&list.value).items() {
                        placement::toleration(&each);
                    }
                }
                Err(cause) => annotations.invalid_value(key, cause),
            }
        } else if key == DELETION_COST && !is_deletion_cost(text) {
            annotation.invalid("must be a 32bit integer");
        } else if key == SECCOMP_OF_POD || key.starts_with(SECCOMP_PREFIX) {
            match seccomp_profile(text) {
                Some(profile) => {
                    relative_path(&annotations.child(key).with(&profile["localhostProfile"]))
                }
                None => annotations
                    .child(key)
                    .invalid("must be a valid seccomp profile"),
            }
        } else if let Some(name) = key.strip_prefix(APP_ARMOR_PREFIX) {
            if !CONTAINER_LISTS
                .iter()
                .flat_map(|list| spec.list(list))
                .any(|container| container["name"] == name)
            {
                annotation.invalid_value(name, "container not found");
            }
            if !text.is_empty() && app_armor_profile(text).is_none() {
                annotation.invalid(format_args!("invalid AppArmor profile name: {text:?}"));
            }
        }
    }
}

fn is_deletion_cost(text: &str) -> bool {
    text.parse::<i32>().is_ok() && (text == "0" || !text.starts_with(['0', '+']))
}

/// AppArmor's annotations and the mark of a mirror pod stay as they were created.
pub(super) fn validate_change(annotations: &Field, old: &Value) {
    let noun = |key: &str| match key {
        MIRROR => Some("mirror pod annotation"),
        _ => key
            .starts_with(APP_ARMOR_PREFIX)
            .then_some("AppArmor annotations"),
    };
    for (key, _) in old
        .entries("")
        .filter(|(key, former)| annotations.value[key] != **former)
    {
        if let Some(noun) = noun(key) {
            annotations
                .key(key)
                .forbidden(format_args!("may not remove or update {noun}"));
        }
    }
    for (key, annotation) in annotations
        .entries()
        .filter(|(key, _)| old.get(key).is_none())
    {
        if let Some(noun) = noun(key) {
            annotation.forbidden(format_args!("may not add {noun}"));
        }
    }
}

/// Where a pod or template names a profile both in an annotation and in a field, the two must
/// agree.
pub(super) fn match_fields(holder: &Field) {
    if !holder.has("metadata.annotations") {
        return;
    }
    let spec = holder.get("spec");
    let annotated = |key: &str| holder.value.annotation(key);
    if let Some(text) = annotated(SECCOMP_OF_POD) {
        match_profile(
            &spec.get("securityContext.seccompProfile"),
            seccomp_profile(text),
            "seccomp",
        );
    }
    each_container(&spec, |container| {
        let name = container.text("name");
        if let Some(text) = annotated(&format!("{SECCOMP_PREFIX}{name}")) {
            match_profile(
                &container.get("securityContext.seccompProfile"),
                seccomp_profile(text),
                "seccomp",
            );
        }
        let is_windows = spec.text("os.name") == "windows";
        if !is_windows && let Some(text) = annotated(&format!("{APP_ARMOR_PREFIX}{name}")) {
            let own = container.get("securityContext.appArmorProfile");
            let inherited = own.with(spec.value.at("securityContext.appArmorProfile"));
            match_profile(
                if own.is_set() { &own } else { &inherited },
                app_armor_profile(text),
                "apparmor",
            );
        }
    });
}

fn match_profile(profile: &Field, annotated: Option<Value>, noun: &str) {
    // An annotation that names no profile becomes null, which matches no field.
    let annotated = annotated.unwrap_or_default();
    if !matches!(
        profile.text("type"),
        "Localhost" | "RuntimeDefault" | "Unconfined"
    ) {
        return;
    }
    if annotated["type"] != profile.value["type"] {
        profile.get("type").forbidden(format_args!(
            "{noun} type in annotation and field must match"
        ));
    } else if annotated["type"] == "Localhost" && annotated != *profile.value {
        profile.get("localhostProfile").forbidden(format_args!(
            "{noun} profile in annotation and field must match"
        ));
    }
}

/// Warns of AppArmor annotations in a template. A pod gets this warning when its annotation is
/// copied to the field.
pub(super) fn warn_of_app_armor(template: &Field) {
    let of_pod = template.value.at("spec.securityContext.appArmorProfile");
    each_container(&template.get("spec"), |container| {
        let key = format!("{APP_ARMOR_PREFIX}{}", container.text("name"));
        let annotated = template.value.annotation(&key).and_then(app_armor_profile);
        if !container.has("securityContext.appArmorProfile") && annotated.as_ref() != Some(of_pod) {
            warn_of_annotation(
                template,
                &key,
                r#"deprecated since v1.30; use the "appArmorProfile" field instead"#,
            );
        }
    });
}
