//! The ways to say what an object should become: a replacement, a patch or a server-side apply.
//!
//! An [`Edit`] turns the live object into the new one, and records who then owns its fields. It can
//! do so more than once, since an update starts over after a conflict.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/update.go`, `patch.go`.

use std::fmt::Display;

use serde_json::Value;

use super::WriteKind;
use super::decode::{Payload, Sent, take_managed, unsupported_media};
use crate::call::Call;
use crate::field::FieldError;
use crate::json::{self, Duplicate, Json};
use crate::ownership::{Manager, Object};
use crate::registry::split_api_version;
use crate::schema::structural::Coercion;
use crate::status::{ApiError, Result, Subject};
use crate::{patch, strategy};

const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const MAX_OPERATIONS: usize = 10_000;

/// The body of a PUT or of a PATCH.
pub(super) enum Edit<'a> {
    Replace(Sent),
    Patch(Payload<'a>),
    Apply(Payload<'a>),
}

impl<'a> Edit<'a> {
    pub(super) fn replace(call: &Call, payload: Payload) -> Result<Self> {
        call.check_options(WriteKind::Update)?;
        let sent = call.decode(payload)?;
        call.check_name(&sent.value)?;
        Ok(Self::Replace(sent))
    }

    pub(super) fn patch(call: &Call, payload: Payload<'a>) -> Result<Self> {
        let builtin = [JSON_PATCH, MERGE_PATCH, STRATEGIC, APPLY];
        let accepted = if call.resource.definition.is_some() {
            &[JSON_PATCH, MERGE_PATCH, APPLY][..]
        } else {
            &builtin
        };
        if !accepted.contains(&payload.content_type) {
            let bare = ApiError::new(415, "UnsupportedMediaType", "415: Unsupported Media Type");
            return Err(match call.resource.definition {
                Some(_) => unsupported_media(accepted),
                None => ApiError {
                    details: serde_json::json!({}),
                    ..bare
                },
            });
        }
        if payload.content_type == APPLY {
            call.check_options(WriteKind::Apply)?;
            Ok(Self::Apply(payload))
        } else {
            call.check_options(WriteKind::Patch)?;
            Ok(Self::Patch(payload))
        }
    }

    /// The object that results from this edit of `live`.
    pub(super) fn produce(&self, call: &Call, live: Option<&Object>) -> Result<Object> {
        let object = match (self, live) {
            (Self::Replace(sent), _) => return Ok(call.record(live, sent.clone())),
            (Self::Patch(_), None) => return Err(call.subject().not_found()),
            (Self::Patch(payload), Some(live)) => {
                call.record(Some(live), patched(call, live, *payload)?)
            }
            (Self::Apply(payload), _) => applied(call, live, *payload)?,
        };
        call.check_name(&object.value)?;
        Ok(object)
    }
}

impl Call<'_> {
    fn field_manager<'a>(&'a self, time: &'a str) -> Manager<'a> {
        let kind = self.kind();
        let ignored = match self.subresource {
            "" if self.resource.subresource("status").is_some() => &["status"][..],
            "" | "scale" => &[],
            "status" | "approval" => strategy::of(self.resource).status_ignores,
            _ => &["status"],
        };
        let api_version = &*kind.api_version;
        let shape = kind.shape();
        Manager {
            name: self.manager,
            api_version,
            subresource: self.subresource,
            shape,
            ignored,
            time,
        }
    }

    /// Gives the request's manager the fields in which `sent` differs from `live`.
    pub(super) fn record(&self, live: Option<&Object>, sent: Sent) -> Object {
        let asked = sent.managed.filter(|_| self.subresource.is_empty());
        let mut managed = asked
            .or_else(|| live.map(|live| live.managed.clone()))
            .unwrap_or_default();
        // Once an object's ownership has been cleared, only an apply starts it again.
        if live.is_none() || !managed.is_empty() {
            let old = live.map_or(self.kind().zero(), |live| &live.value);
            self.field_manager(&self.server.now())
                .update(old, &sent.value, &mut managed);
        }
        Object {
            value: sent.value,
            managed,
        }
    }
}

fn patched(call: &Call, live: &Object, payload: Payload) -> Result<Sent> {
    let prefix = if payload.content_type == STRATEGIC {
        ""
    } else {
        "error decoding patch: "
    };
    let undecodable = |cause: String| ApiError::bad_request(format_args!("{prefix}{cause}"));
    let parsed = json::parse(payload.bytes).map_err(|cause| undecodable(cause.to_string()))?;
    // Putting `managedFields` back into the tree is costly, so only a patch that names them gets
    // them.
    let mentions_owners =
        str::from_utf8(payload.bytes).is_ok_and(|text| text.contains("managedFields"));
    let mut value = if mentions_owners {
        live.to_json()
    } else {
        live.value.clone()
    };
    match (payload.content_type, &parsed.value) {
        (JSON_PATCH, Value::Array(operations)) if operations.len() > MAX_OPERATIONS => {
            let limit =
                format!("The allowed maximum operations in a JSON patch is {MAX_OPERATIONS}");
            return Err(ApiError::too_large(format_args!(
                "{limit}, got {}",
                operations.len()
            )));
        }
        (JSON_PATCH, Value::Array(operations)) => {
            patch::apply_operations(&mut value, operations).map_err(|_| ApiError::rejected())?;
        }
        (JSON_PATCH, other) => {
            return Err(undecodable(json::mismatch(
                other,
                "value of type []handlers.jsonPatchOp",
            )));
        }
        (MERGE_PATCH, patch @ Value::Object(_)) => json_patch::merge(&mut value, patch),
        (_, patch @ Value::Object(_)) => {
            patch::strategic::apply(call.kind().shape(), &mut value, patch)?
        }
        (_, other) => {
            return Err(undecodable(json::mismatch(
                other,
                "value of type map[string]interface {}",
            )));
        }
    }
    let managed = take_managed(&mut value);
    let invalid = |value: &Value, cause: &dyn Display| {
        Subject::new("", "", "").invalid(&[FieldError::invalid("patch", value.to_string(), cause)])
    };
    let unknown = call
        .kind()
        .normalize(&mut value)
        .map_err(|cause| invalid(&value, &cause))?;
    call.judge_fields(&parsed.duplicates, &unknown, payload.bytes)
        .map_err(|cause| invalid(&value, &cause))?;
    if call.kind().custom().is_none() {
        let differs = |field| value.has(field) && value[field] != live.value[field];
        if differs("kind") || differs("apiVersion") {
            let cause = format!(
                "no kind {} is registered for version {}",
                value["kind"], value["apiVersion"]
            );
            return Err(invalid(&value, &cause));
        }
        call.kind().label(&mut value);
    }
    call.place(&mut value)?;
    Ok(Sent { value, managed })
}

/// Reads the body of a server-side apply.
fn applied_configuration(call: &Call, payload: Payload) -> Result<Value> {
    let kind = call.kind();
    let refusal = |how: &str, cause: &dyn Display| {
        ApiError::bad_request(format_args!(
            "error {how} YAML: error converting YAML to JSON: {cause}"
        ))
    };
    let mut parsed =
        json::parse_yaml(payload.bytes).map_err(|cause| refusal("decoding", &cause))?;
    if let [Duplicate::JsonField(_), ..] = parsed.duplicates[..] {
        parsed.duplicates = json::repeated_yaml_keys(payload.bytes);
    }
    call.judge_fields(&parsed.duplicates, &[], payload.bytes)
        .map_err(|strict| refusal("strict decoding", &strict.problems))?;
    let config = parsed.value;
    let (group, version) = split_api_version(config.text("apiVersion"));
    if config["kind"] != *kind.name || config["apiVersion"] != *kind.api_version {
        return Err(ApiError::bad_request(format_args!(
            "invalid object type: {group}/{version}, Kind={}",
            config.text("kind")
        )));
    }
    if config.has("metadata.managedFields") {
        return Err(ApiError::bad_request("metadata.managedFields must be nil"));
    }
    Ok(config)
}

fn applied(call: &Call, live: Option<&Object>, payload: Payload) -> Result<Object> {
    let kind = call.kind();
    let config = applied_configuration(call, payload)?;
    let time = call.server.now();
    let manager = call.field_manager(&time);
    let mut base = live
        .cloned()
        .unwrap_or_else(|| Object::new(kind.zero().clone()));
    // An object without owners gets one for all that it has, so that the apply conflicts where it
    // changes something.
    if live.is_some() && base.managed.is_empty() {
        Manager {
            name: "before-first-apply",
            ..manager
        }
        .update(kind.zero(), &base.value, &mut base.managed);
    }
    let mut object = manager.apply(&base, config, call.query.flag("force"))?;
    kind.coerce(&mut object.value, Coercion::KeepNulls)
        .map_err(|cause| {
            let object = format!("{}/{}; {}", call.namespace, call.name, kind.gvk());
            ApiError::unclassified(format_args!(
                "failed to convert new object ({object}) to proper version: {cause}"
            ))
        })?;
    if live.is_none() && object.value.has("metadata.uid") {
        return Err(call.subject().conflict(format_args!(
            "uid mismatch: the provided object specified UID {}, and no existing object was found",
            object.value.text("metadata.uid")
        )));
    }
    call.place(&mut object.value)?;
    Ok(object)
}
